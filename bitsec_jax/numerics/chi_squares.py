"""The distribution of a weighted sum of chi-squares, for many sums at once."""

import math

import numpy as np

# Abate and Whitt's (1995) Euler method: an error of about exp(-_DAMPING).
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
