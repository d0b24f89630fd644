"""Chi-squares: drawing them by inversion, and the distribution of their weighted sums."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.numerics.quantiles import log_gamma_quantile

# Abate and Whitt's Euler method: an error of about exp(-_DAMPING).
_DAMPING = 20.0
_TERMS = 60
_AVERAGED = 12


def weighted_chi_square_tail(value: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """P(sum of weights * chi-square(1) > value) within 1e-8, with a row of weights for each value.

    It inverts the Laplace transform of the tail.
    """
    steps = np.arange(_TERMS + _AVERAGED + 1)
    s = _DAMPING / 2 + 1j * np.pi * steps
    scaled = weights[:, None, :] / value[:, None, None]
    transform = -np.expm1(-np.log1p(2 * s[:, None] * scaled).sum(axis=2) / 2) / s
    series = np.cumsum(transform.real * np.where(steps == 0, 0.5, (-1.0) ** steps), axis=1)
    binomial = np.array([math.comb(_AVERAGED, k) for k in range(_AVERAGED + 1)]) / 2**_AVERAGED
    return np.clip(math.exp(_DAMPING / 2) * series[:, _TERMS:] @ binomial, 0, 1)


def from_normal(z: Array, freedom: Array) -> Array:
    """A chi-square from a standard normal, by inversion, which needs no rejection loop."""
    inverted = jnp.exp(log_gamma_quantile(z, jnp.maximum(freedom / 2, 1)))
    return freedom * jnp.where(freedom < 2, z.astype(float) ** 2, inverted)
