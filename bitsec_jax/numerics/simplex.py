"""Nelder and Mead's search, which needs no gradient and so gets past kinks and along walls."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# Points whose losses differ by less than this are equally good.
_LEVEL = 1e-9
_STEPS_FOR_EACH_PARAMETER = 300
# The moves of a vertex, as multiples of its distance from the centre of the others.
_STAY, _REFLECT = 1.0, -1.0


class _Simplex(NamedTuple):
    vertices: Array
    losses: Array  # NaN for a vertex that is yet to be evaluated
    moving: Array  # the vertex to move next
    move: Array
    steps: Array


def minimise(loss: Callable[[Array], Array], point: Array, edges: Array) -> tuple[Array, Array]:
    """The best point found and its loss, from a simplex with the rows of `edges` at `point`.

    A simplex can collapse short of the minimum, so repeat this until it gains nothing.
    """
    size = len(point)
    # Gao and Han's (2012) gentler moves keep a simplex in many dimensions from collapsing.
    expand, contract = 1 + 2 / max(size, 2), 0.75 - 0.5 / max(size, 2)

    def advance(old: _Simplex) -> _Simplex:
        # One evaluation for each turn of the loop, so that under vmap no replicate waits.
        moving = jnp.arange(size + 1) == old.moving
        vertex, before = old.vertices[old.moving], old.losses[old.moving]
        centre = (old.vertices.sum(axis=0) - vertex) / size
        trial = jnp.where(old.move == _STAY, vertex, centre + old.move * (vertex - centre))
        value = jnp.nan_to_num(loss(trial), nan=jnp.inf, posinf=jnp.inf, neginf=jnp.inf)
        taken = moving & ~(value >= before)
        vertices = jnp.where(taken[:, None], trial, old.vertices)
        losses = jnp.where(taken, value, old.losses)

        shrinks, best = (old.move == contract) & (value >= before), jnp.argmin(losses)
        vertices = jnp.where(shrinks, (vertices + vertices[best]) / 2, vertices)
        losses = jnp.where(shrinks & (jnp.arange(size + 1) != best), jnp.nan, losses)

        leads = (old.move == _REFLECT) & (value < old.losses.min())
        lags = (old.move == _REFLECT) & (value >= jnp.where(moving, -jnp.inf, losses).max())
        fresh = jnp.where(jnp.isnan(losses).any(), _STAY, _REFLECT)
        move = jnp.where(leads, expand, jnp.where(lags, contract, fresh))
        following = jnp.where(leads | lags, old.moving, jnp.argmax(losses))  # a NaN comes first
        return _Simplex(vertices, losses, following, move, old.steps + 1)

    def going(last: _Simplex) -> Array:
        return ~(jnp.ptp(last.losses) <= _LEVEL) & (last.steps < _STEPS_FOR_EACH_PARAMETER * size)

    vertices, zero = jnp.vstack([point, point + edges]), jnp.array(0)
    first = _Simplex(vertices, jnp.full(size + 1, jnp.nan), zero, jnp.array(_STAY), zero)
    last = jax.lax.while_loop(going, advance, first)
    best = jnp.nanargmin(last.losses)
    return last.vertices[best], last.losses[best]
