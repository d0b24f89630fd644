"""Further starts for the GLMs whose likelihood can have several peaks in the coefficients.

Under the cauchit link, each peak gives up on other rows as outliers. Under the identity link of
the gamma and the negative binomial, each takes the mean down to other small values of y.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.model import Design
from bitsec_jax.models import predictor
from bitsec_jax.numerics.linalg import matvec
from bitsec_jax.numerics.loops import choose

# A point, which begins with the coefficients, and the log-likelihood there.
Peak = tuple[Array, Array]

_MANY_PEAKS = {("binomial", "cauchit"), ("gamma", "identity"), ("negative_binomial", "identity")}
# With this many rows for each coefficient, a few outliers make few peaks under the cauchit link.
_AMPLE_ROWS = 50
# A smaller gain may be the same peak again.
_LEAST_GAIN = 1e-7


def highest_peak(climb: Callable[[Array], Peak], start: Array, y: Array, design: Design) -> Peak:
    """Climb from `start`, and from other places too if the family and link call for it."""
    n, columns = design["basis"].shape
    if design.options not in _MANY_PEAKS or columns < 2:
        return climb(start)

    def restart(best: Peak, direction: Array) -> tuple[Peak, None]:
        if design.options.link == "cauchit":
            coef = _steeper(best[0], direction, n)
        else:
            coef = _tilted(start[:columns], direction, y, design)
        # The first direction is zero, and stands for `start`, so that `climb` is compiled once.
        found = climb(jnp.where(jnp.any(direction != 0), start.at[:columns].set(coef), start))
        is_higher = (found[1] > best[1] + _LEAST_GAIN) | jnp.isnan(best[1])
        return choose(is_higher, found, best), None

    directions = _directions(_restarts(n, columns, design.options.link), columns)
    return jax.lax.scan(restart, (start, jnp.array(np.nan)), jnp.asarray(directions))[0]


def _restarts(n: int, columns: int, link: str) -> int:
    """Enough to match a search from 60 random starts in all but about 1 of 1,000 hard cases."""
    if link == "cauchit":
        return 4 if n >= _AMPLE_ROWS * columns else min(4 * (columns - 1), 16)
    return min(4 * (columns - 1) ** 2, 32)


def _directions(count: int, columns: int) -> np.ndarray:
    """Zero, and then unit vectors in opposite pairs. They are the same for every data set."""
    half = np.random.default_rng(0).normal(size=(count // 2, columns))
    half /= np.linalg.norm(half, axis=1, keepdims=True)
    return np.vstack([np.zeros(columns), half, -half])


def _steeper(coef: Array, direction: Array, n: int) -> Array:
    """Twice the best predictor so far, turned aside. Adding root n moves even a flat one."""
    return 2 * coef + direction * (2 * jnp.linalg.norm(coef) + np.sqrt(n))


def _tilted(coef: Array, direction: Array, y: Array, design: Design) -> Array:
    """A level predictor, tilted until the mean of some row has come down near its y."""
    basis, means = design["basis"], predictor.predict({"coef": coef}, design)
    level = basis.mean(axis=0)
    tilt = direction - level * (direction @ level) / (level @ level)
    fall, room = -matvec(basis, tilt), means - jnp.clip(y, 0.01 * means, 0.3 * means)
    return coef + tilt * jnp.min(jnp.where(fall > 0, room / fall, jnp.inf))
