"""Chi-squares: drawing them by inversion, and the distribution of their weighted sums."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

# The polynomial covers every value that `random.normal` can take.
_REACH = 5.5
_DEGREE = 28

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


def quantile_polynomial(freedom: int) -> np.ndarray:
    """Coefficients with which `from_normal` turns a standard normal into a chi-square.

    Inversion needs no rejection loop, and so costs one normal and no more.
    """
    from scipy.special import gammainccinv, gammaincinv, ndtr  # slow to import

    if freedom == 0:
        return np.append(-np.inf, np.zeros(_DEGREE))

    def log_quantile(x: np.ndarray) -> np.ndarray:
        tail = ndtr(-_REACH * np.abs(x))
        halves = np.where(x < 0, gammaincinv(freedom / 2, tail), gammainccinv(freedom / 2, tail))
        return np.log(2 * halves)

    return np.polynomial.chebyshev.chebinterpolate(log_quantile, _DEGREE)


def from_normal(z: Array, coefficients: Array) -> Array:
    """The chi-square quantile at the normal quantile z, to 3e-6 of its value (1e-10 from 5 df)."""
    x, last, before = z / _REACH, 0.0, 0.0
    for index in range(_DEGREE, 0, -1):  # Clenshaw's recurrence
        last, before = coefficients[index] + 2 * x * last - before, last
    return jnp.exp(coefficients[0] + x * last - before)
