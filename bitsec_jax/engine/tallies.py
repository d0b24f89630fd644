"""What the method counts and averages, over arrays with a row for each trial."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bitsec_jax.model import Params
from bitsec_jax.numerics.programs import compiled

# Scores closer than this are tied. It is absolute, because units shift every score alike.
TIE = 1e-6
# In place of a model's index: whichever model wins.
ANY = -2


def tally(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run `function(xp, ...)` compiled, or in NumPy where the dispatch would outlast the work."""
    program = compiled(partial(function, jnp))

    @wraps(function)
    def run(*arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        if len(leaves[0]) > 1 and isinstance(leaves[0], jax.Array):
            return program(*arguments)
        with np.errstate(invalid="ignore"):
            return function(np, *jax.tree.unflatten(structure, map(np.asarray, leaves)))

    return run


@tally
def winners(xp: ModuleType, scores: Sequence[Any], preferred: Any) -> Any:
    """Each replicate's best model, or -1 where a fit failed or none can produce the data.

    The best is the `preferred` one, or if that is None the first with the lowest score.
    """
    least = reduce(xp.minimum, scores)
    if preferred is None:
        preferred = 0
        for index in reversed(range(len(scores))):  # XLA's `argmin` is slow on short rows
            preferred = xp.where(scores[index] == least, index, preferred)
    return xp.where(least < np.inf, preferred, -1)


@tally
def lost(xp: ModuleType, winner: Any) -> Any:
    """The number of replicates without a winner."""
    return _count(xp, winner < 0)


@tally
def average(xp: ModuleType, score: Any, params: Params, winner: Any, among: int) -> tuple[Any, Any]:
    """The mean and number of a model's refits that exist, in the replicates that `among` wins."""
    kept = xp.isfinite(score) & ((winner == among) | (among == ANY))
    count = _count(xp, kept)

    def mean(values: Any) -> Any:
        rows = values.reshape(*kept.shape, math.prod(values.shape[2:])).transpose(2, 0, 1)
        means = xp.where(kept, rows.copy(), 0).sum(axis=-1) / count  # NumPy sums rows fastest
        return means.T.reshape(len(kept), *values.shape[2:])

    return {name: mean(values) for name, values in params.items()}, count


@tally
def deltas(xp: ModuleType, one: Any, other: Any, rest: Sequence[Any]) -> tuple[Any, Any]:
    """Each of two models' scores less the best of all the others: NaN where a fit failed."""
    least = reduce(xp.minimum, rest, np.inf)
    return one - xp.minimum(least, other), other - xp.minimum(least, one)


@tally
def failures(xp: ModuleType, delta: Any) -> Any:
    return _count(xp, xp.isnan(delta))


@tally
def hits(xp: ModuleType, delta: Any, observed: Any, sign: int) -> Any:
    """How often `sign * delta >= sign * observed`. Ties are hits, and so are failures."""
    return _count(xp, ~(sign * delta < sign * observed[:, None] - TIE))


def _count(xp: ModuleType, flags: Any) -> Any:
    return xp.sum(flags, axis=1, dtype=float)  # XLA sums floats several times faster
