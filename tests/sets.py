"""Model sets and helpers that several test files use."""

import jax
import jax.numpy as jnp
import numpy as np

import bitsec_jax as bj
from tests.gaussian_sets import LINE_CUBIC, NORMALS, WALKS, counting

__all__ = ["LINE_CUBIC", "NORMALS", "WALKS", "counting"]

THESIS_TRUTH = {"truth": "N2", "params": {"mean": 0.214, "sd": 1.124}}
LINE = {"Intercept": 167.115, "x": 1.907, "sd": 1.77}


def margin(share, trials, errors=4):
    """That many standard errors of a share."""
    return errors * np.sqrt(share * (1 - share) / trials)


def sample(seed, n=50, mean=0.3, sd=1.1):
    return np.random.default_rng(seed).normal(mean, sd, n)


def rayleigh(**changes):
    return bj.Model(
        **{
            "simulate": _rayleigh_draws,
            "loglik": _rayleigh_loglik,
            "start": {"scale": 1.0},
            "bounds": {"scale": (0, None)},
            **changes,
        }
    )


def _rayleigh_draws(key, params, design):
    return jax.random.rayleigh(key, params["scale"], (design.n,))


def _rayleigh_loglik(params, y, design):
    return jnp.sum(jnp.log(y / params["scale"] ** 2) - y**2 / (2 * params["scale"] ** 2))


def rayleigh_fit(y, design):
    return {"scale": jnp.sqrt(jnp.mean(y**2) / 2)}
