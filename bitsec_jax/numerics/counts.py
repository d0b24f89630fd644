"""Poisson, binomial and negative binomial counts: log probabilities, and samplers by inversion.

All work in float64, and so hold for huge counts. JAX's Poisson sampler does not: its variance
is wrong from a rate of 1e6. Invalid parameters give NaN.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bitsec_jax.numerics import quantiles, random
from bitsec_jax.numerics.elementary import exp, log
from bitsec_jax.numerics.loops import highest, where_needed
from bitsec_jax.numerics.quantiles import LEAST_SD, count_quantile, log_gamma
from bitsec_jax.numerics.random import Shape
from bitsec_jax.numerics.special import (
    divergence,
    log1p_excess,
    stirling_error,
    stirling_series,
    stirling_slopes,
)

Noise = tuple[Array, Array]
# A part of the log probability, and its two derivatives with respect to the dispersion.
Expansion = tuple[Array, Array, Array]

_TERMS_AT_ONCE = 12


@jax.jit
def saturated(y: Any) -> Array:
    """The Poisson log probability of the count y at the rate y."""
    value = -0.5 * log(2 * math.pi * y) - stirling_series(1 / y)
    for small in range(8):
        exact = math.log(small**small / math.factorial(small)) - small
        value = jnp.where(y == small, exact, value)
    return jnp.where(y < 0, 0.0, value)


def poisson_logpmf(y: Any, rate: Any) -> Array:
    return saturated(y) - divergence(y, rate)


def binomial_logpmf(y: Any, trials: Any, log_p: Any, log_q: Any) -> Array:
    """From the logarithms of the chances of success and of failure."""

    def part(count: Any, log_chance: Any) -> Array:
        kept = jnp.maximum(log_chance, -500)  # short of underflow
        rest = jnp.where(count > 0, count * (log_chance - kept), 0.0)
        return poisson_logpmf(count, trials * exp(kept)) + rest

    return part(y, log_p) + part(trials - y, log_q) - saturated(trials)


def negative_binomial_logpmf(y: Any, mean: Any, dispersion: Any) -> Array:
    """The dispersion is 1 / size, and may be 0."""
    return saturated(y) + widening(y, dispersion)[0] + misfit(y, mean, dispersion)[0]


@jax.jit
def widening(y: Any, dispersion: Any) -> Expansion:
    """What the dispersion adds to `saturated(y)`, where the mean is y."""
    shrink = 1 / (1 + dispersion * y)
    at_y, at_zero = stirling_slopes(dispersion * shrink), stirling_slopes(dispersion)
    return (
        0.5 * log(shrink) + stirling_error(dispersion * shrink) - stirling_error(dispersion),
        shrink * (shrink * at_y[0] - y / 2) - at_zero[0],
        shrink**2 * (y**2 / 2 + shrink * (shrink * at_y[1] - 2 * y * at_y[0])) - at_zero[1],
    )


@jax.jit
def misfit(y: Any, mean: Any, dispersion: Any) -> Expansion:
    """What a mean other than y adds in turn: minus half of the negative binomial deviance."""
    shrink = 1 / (1 + dispersion * mean)
    residual, ratio = (y - mean) * shrink, (1 + dispersion * y) * shrink
    excess, third = log1p_excess(dispersion * residual, ratio)
    slope = residual**2 * excess
    curvature = residual**2 * (residual * (2 * third - 1 / ratio) - 2 * mean * excess) * shrink
    return -dispersion * slope - divergence(y, mean * ratio), slope, curvature


def noise(key: Array, shape: Shape) -> Noise:
    """Uniforms for small counts. Normals for large ones are drawn from the key when needed."""
    return key, random.uniform(key, shape)


def poisson(noise: Noise, rate: Any) -> Array:
    """Poisson variates, as floats, for rates that broadcast to the noise."""
    large = rate >= LEAST_SD**2
    small = jnp.where(large, 0.0, rate)
    draws = _or_large(large, noise, _invert(noise[1], exp(-small), 0.0, small), rate)
    return jnp.where(rate >= 0, draws, jnp.nan)


def binomial(noise: Noise, trials: Any, prob: Any) -> Array:
    """Binomial variates, as floats, for parameters that broadcast to the noise."""
    p = jnp.minimum(prob, 1 - prob)
    large = trials * p * (1 - p) >= LEAST_SD**2
    few, odds = jnp.where(large, 0.0, trials), p / (1 - p)
    draws = _invert(noise[1], exp(few * jnp.log1p(-p)), -odds, odds * (few + 1))
    draws = _or_large(large, noise, draws, trials * p, p)
    return jnp.where(p >= 0, jnp.where(prob > 0.5, trials - draws, draws), jnp.nan)


def negative_binomial(noise: tuple[Noise, quantiles.Noise], mean: Any, dispersion: Any) -> Array:
    """Poisson variates with gamma rates. The dispersion is 1 / size, and may be 0."""
    return poisson(noise[0], mean * exp(log_gamma(noise[1], 1 / jnp.asarray(dispersion))))


def _or_large(large: Any, noise: Noise, draws: Array, mean: Any, p: Any = 0.0) -> Array:
    def from_normals() -> Array:
        return count_quantile(random.single_normal(noise[0], draws.shape), mean, p)

    return where_needed(large, from_normals, draws)


def _invert(u: Array, at_zero: Array, a: Any, b: Any) -> Array:
    """Count the values of the distribution function below u, where P(k) / P(k - 1) = a + b / k."""

    def add_terms(state: tuple[Array, ...]) -> tuple[Array, ...]:
        k, term, total, count = state
        values = k + jnp.arange(1, _TERMS_AT_ONCE + 1)
        for value, reciprocal in zip(values, 1 / values, strict=True):
            count = jnp.where(u > total, value, count)
            term *= a + b * reciprocal
            total += term
        return k + _TERMS_AT_ONCE, term, total, count

    def unfinished(state: tuple[Array, ...]) -> Array:
        # One test for the batch, so that replicates with the same parameters share the sums.
        return highest((state[2] < u) & (state[1] > 0))

    first: tuple[Array, ...] = jnp.zeros(()), at_zero, at_zero, jnp.zeros_like(u)
    return jax.lax.while_loop(unfinished, add_terms, first)[3]
