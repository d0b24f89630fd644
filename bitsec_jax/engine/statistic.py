"""The statistic, and its p-value. The data and their replicates go through the same functions.

A model's *delta* is its score less the best score among the others.
"""

from collections.abc import Sequence
from functools import reduce
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from bitsec_jax.engine.tallies import count, tally
from bitsec_jax.numerics.arrays import Numbers
from bitsec_jax.numerics.programs import compiled

# Scores closer than this are tied. It is absolute, because units shift every score alike.
TIE = 1e-6


def deltas(scores: Sequence[Numbers], *models: int) -> list[Numbers]:
    """The delta of each of these models: NaN where a fit failed."""
    rest = [score for index, score in enumerate(scores) if index not in models]
    return _deltas([scores[model] for model in models], rest)


@tally
def _deltas(xp: ModuleType, own: list[Numbers], rest: list[Numbers]) -> list[Numbers]:
    return [it - reduce(xp.minimum, rest + own[:i] + own[i + 1 :]) for i, it in enumerate(own)]


def p_value(delta: Numbers, observed: np.ndarray, sign: int, smooth: bool = False) -> np.ndarray:
    """For each trial, that of the upper (1) or lower (-1) tail. The data count as a replicate."""
    found = _smoothed_hits(delta, observed, sign) if smooth else hits(delta, observed, sign)
    return (1 + np.asarray(found)) / (1 + delta.shape[1])


@tally
def hits(xp: ModuleType, delta: Numbers, observed: np.ndarray, sign: int) -> Numbers:
    return count(xp, is_hit(delta, observed, sign))


def is_hit(delta: Numbers, observed: np.ndarray, sign: int) -> Numbers:
    """Where `sign * delta >= sign * observed`. Ties are hits, and so are failures."""
    return ~(sign * delta < sign * observed[:, None] - TIE)


@compiled
def _smoothed_hits(delta: Array, observed: Array, sign: int) -> Array:
    """`hits`, with each replicate spread over a normal kernel. Ties and failures count whole."""
    margin = sign * (delta - observed[:, None])
    near = ndtr(margin / jax.vmap(_bandwidth)(delta)[:, None])
    return jnp.sum(jnp.where(jnp.abs(margin) > TIE, near, 1.0), axis=1)


def _bandwidth(delta: Array) -> Array:
    """0.5 sd n^(-1/3): narrow, because a wide kernel biases a tail probability."""
    finite = jnp.isfinite(delta)
    return jnp.nan_to_num(0.5 * jnp.std(delta, where=finite) * jnp.sum(finite) ** (-1 / 3))
