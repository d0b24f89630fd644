"""Special functions, in forms that keep their digits at huge arguments and at limits.

The pieces of the log densities are those of Loader's (2000) saddle-point form. Unlike
differences of `gammaln`, they lose nothing at a count of 1e12 or an infinite shape.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from numpy.polynomial import Polynomial

from bitsec_jax.numerics.elementary import log, polynomial

# (log(1 + x) - x + x**2 / 2) / x**3
_LOG1P_SERIES = Polynomial([(-1) ** power / (power + 3) for power in range(7)])
_STIRLING_SERIES = Polynomial(
    [0, 1 / 12, 0, -1 / 360, 0, 1 / 1260, 0, -1 / 1680, 0, 1 / 1188, 0, -691 / 360360]
)
_RISING = Polynomial.fromroots(-np.arange(1, 8))
# Past this shape, JAX's incomplete gamma and beta functions are slow or stop short, while the
# cube root of a gamma variate is normal to within 1e-7.
_NEARLY_NORMAL = 1e5


def _polynomial(x: Any, series: Polynomial) -> Any:
    return polynomial(series.coef.tolist(), x)


@jax.jit
def log1p_excess(x: Any, one_plus_x: Any) -> tuple[Array, Array]:
    """E = (x - log(1 + x)) / x**2, and to ten digits (1/2 - E) / x.

    The caller may know 1 + x more exactly than x.
    """
    small = abs(x) < 0.01
    series = _polynomial(x, _LOG1P_SERIES)
    excess = jnp.where(small, 0.5 - x * series, x - log(one_plus_x)) / jnp.where(small, 1, x * x)
    return excess, jnp.where(abs(x) < 1e-5, 1 / 3 - x / 4, (0.5 - excess) / x)


def stirling_series(reciprocal: Any) -> Array:
    """`stirling_error`, more cheaply, where a is at least 8."""
    return _polynomial(reciprocal, _STIRLING_SERIES)


@jax.jit
def stirling_error(reciprocal: Any) -> Array:
    """log(a!) less Stirling's approximation to it, from 1 / a, which may be 0."""
    a, t = 1 / reciprocal, _raised(reciprocal)
    rest = (a + 0.5) * log(1 + 8 * reciprocal) - log(math.prod(1 - j * t for j in range(1, 8))) - 8
    return stirling_series(t) + jnp.where(reciprocal > 1 / 8, rest, 0.0)


@jax.jit
def stirling_slopes(reciprocal: Any) -> tuple[Array, Array]:
    """The two derivatives of `stirling_error`."""
    a, t = 1 / reciprocal, _raised(reciprocal)
    first, second = (_polynomial(t, _STIRLING_SERIES.deriv(order)) for order in (1, 2))
    # With respect to a, from the recurrence of the digamma function.
    inverse = 1 / _polynomial(a, _RISING)
    harmonic, bend = (_polynomial(a, _RISING.deriv(order)) * inverse for order in (1, 2))
    slope = log(1 + 8 * reciprocal) - (t + reciprocal) / 2 - harmonic - t**2 * first
    curvature = t - reciprocal + (t**2 + reciprocal**2) / 2 + harmonic**2 - bend
    curvature += t**3 * (t * second + 2 * first)
    return (
        jnp.where(reciprocal > 1 / 8, -(a**2) * slope, first),
        jnp.where(reciprocal > 1 / 8, a**3 * (a * curvature + 2 * slope), second),
    )


def _raised(reciprocal: Any) -> Array:
    """1 / (a + 8) where a is too small for the series, and otherwise 1 / a."""
    return reciprocal / jnp.where(reciprocal > 1 / 8, 1 + 8 * reciprocal, 1.0)


def divergence(y: Any, mean: Any) -> Array:
    """y log(y / mean) - (y - mean): half of the Poisson deviance, and inf where impossible."""
    ratio = y / mean
    # This is stationary in the ratio, so the ratio's rounding does not matter.
    value = jnp.where(y == 0, mean, y * log(ratio) - mean * (ratio - 1))
    return jnp.where((y < 0) | (mean < 0) | (ratio == jnp.inf), jnp.inf, value)


def gamma_cdf(shape: Any, x: Any) -> Array:
    """The distribution function of a gamma of unit scale. A shape of 0 puts all mass at 0."""
    large = shape > _NEARLY_NORMAL
    z = (jnp.cbrt(x / shape) - 1 + 1 / (9 * shape)) * jnp.sqrt(9 * shape)
    exact = special.gammainc(jnp.where(large, 1.0, shape), x)
    return jnp.where(shape == 0, 1.0, jnp.where(large, special.ndtr(z), exact))


def beta_cdf(a: Any, b: Any, x: Any) -> Array:
    """The distribution function of a beta. a = 0 puts all mass at 0, and b = 0 just past 1."""
    large = jnp.minimum(a, b) > _NEARLY_NORMAL
    first, second = jnp.cbrt(x / a), jnp.cbrt((1 - x) / b)
    gap = first * (1 - 1 / (9 * b)) - second * (1 - 1 / (9 * a))
    z = gap / jnp.sqrt(first**2 / (9 * b) + second**2 / (9 * a))
    exact = special.betainc(jnp.where(large, 1.0, a), jnp.where(large, 1.0, b), x)
    return jnp.select([a == 0, b == 0, large], [1.0, 0.0, special.ndtr(z)], exact)


def normal_score(probability: Any) -> Array:
    """The standard normal quantile, kept finite where the probability has rounded to 0 or 1."""
    return special.ndtri(jnp.clip(probability, 2.0**-53, 1 - 2.0**-53))
