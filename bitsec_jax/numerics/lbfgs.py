"""The maximum of any smooth log-likelihood, by optax's L-BFGS, for one data set under `vmap`."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

Params = dict[str, Any]

_MOST_STEPS = 200
_MOST_ROUNDS = 8
# A fit has converged when its gradient, in standard errors, promises less log-likelihood than this.
_GAIN = 1e-10
_ACCEPTABLE_GAIN = 1e-6


class _Round(NamedTuple):
    index: Array
    point: Array
    loss: Array
    converged: Array
    finished: Array


def maximise(
    loglik: Callable[[Params], Array],
    starts: list[Params],
    bounds: Mapping[str, tuple[Any, Any]],
) -> tuple[Params, Array]:
    """The best parameters found from any of the starts, and the log-likelihood there.

    The status is in the log-likelihood: NaN if no start converged, or -inf if the data are
    impossible wherever the search began.
    """
    unbounded = [_apply(_unbound, start, bounds) for start in starts]
    unravel = ravel_pytree(unbounded[0])[1]

    def constrain(point: Array) -> Params:
        return _apply(_bound, unravel(point), bounds)

    def loss(point: Array) -> Array:
        return -loglik(constrain(point))

    points = jnp.stack([ravel_pytree(start)[0] for start in unbounded])
    found = jax.lax.map(lambda point: _descend(loss, point), points)
    best = jnp.argmin(jnp.where(found.converged, found.loss, jnp.inf))
    impossible = jnp.all(found.loss == jnp.inf)
    maximum = jnp.where(found.converged[best] | impossible, -found.loss[best], jnp.nan)
    return constrain(found.point[best]), maximum


def _descend(loss: Callable[[Array], Array], point: Array) -> _Round:
    """Run L-BFGS in rounds, each in coordinates that the curvature at its start makes round.

    That frees the search and its tolerance from the units. It ends with a round that finds
    nothing left to gain.
    """

    def one_round(last: _Round) -> _Round:
        axes = _axes(loss, last.point)
        step, value, first_gain, gain = _lbfgs(lambda z: loss(last.point + axes @ z), len(point))
        stalled = ~(last.loss - value > _GAIN) & (last.index > 0)
        finished = (first_gain < _GAIN) | stalled | ~jnp.isfinite(value)
        # At a kink the gradient never vanishes, but a fresh round that gains nothing is a maximum.
        converged = (
            jnp.isfinite(value) & jnp.isfinite(gain) & (finished | (gain < _ACCEPTABLE_GAIN))
        )
        return _Round(last.index + 1, last.point + axes @ step, value, converged, finished)

    def going(last: _Round) -> Array:
        return ~last.finished & (last.index < _MOST_ROUNDS)

    no = jnp.array(False)
    return jax.lax.while_loop(
        going, one_round, _Round(jnp.array(0), point, jnp.array(jnp.inf), no, no)
    )


def _axes(loss: Callable[[Array], Array], point: Array) -> Array:
    """Columns about one standard error long: the inverse root of the Hessian, or of its diagonal."""
    hessian = jax.hessian(loss)(point)
    curvature = jnp.abs(jnp.diag(hessian))
    usable = jnp.isfinite(curvature) & (curvature > 0)
    scale = jnp.where(usable, curvature**-0.5, jnp.maximum(jnp.abs(point), 1))
    axes, rest = jnp.eye(len(point)), hessian * jnp.outer(scale, scale)

    def eliminate(index: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        # Gram-Schmidt in the Hessian's inner product, which costs no call to LAPACK.
        axes, rest = state
        pivot = rest[index, index]
        factors = jnp.where(
            (jnp.arange(len(point)) > index) & (pivot > 1e-12), rest[index] / pivot, 0
        )
        return axes - jnp.outer(axes[:, index], factors), rest - jnp.outer(rest[index], factors)

    axes, rest = jax.lax.fori_loop(0, len(point), eliminate, (axes, rest))
    pivots = jnp.diag(rest)
    return scale[:, None] * jnp.where(
        jnp.all(pivots > 1e-12), axes / jnp.sqrt(pivots), jnp.eye(len(point))
    )


def _lbfgs(loss: Callable[[Array], Array], size: int) -> tuple[Array, Array, Array, Array]:
    """Descend from zero. Return the point, its loss, and the gain promised first and last."""
    import optax  # slow to import, and no built-in family needs it

    direction = optax.scale_by_lbfgs(memory_size=min(2 * size + 2, 10), scale_init_precond=True)
    evaluate = jax.value_and_grad(loss)

    def promise(gradient: Array) -> Array:
        return jnp.sum(gradient**2) / 2

    def attempt(state: tuple[Any, ...]) -> tuple[Any, ...]:
        # One evaluation for each turn of the loop, so that under vmap no replicate waits for
        # another's line search. A step that fails is shortened and tried on the next turn.
        count, point, value, gradient, step, memory, first = state
        new_value, new_gradient = evaluate(point + step)
        falls = (new_value <= value + 1e-4 * jnp.sum(step * gradient)) & jnp.isfinite(
            promise(new_gradient)
        )
        next_step, next_memory = direction.update(new_gradient, memory, point + step)
        # Where the loss is not convex the memory may point uphill: stride on instead.
        downhill = jnp.sum(next_step * new_gradient) > 0
        stride = new_gradient * jnp.sqrt(4 * promise(step) / promise(new_gradient))
        moved = (
            point + step,
            new_value,
            new_gradient,
            -jnp.where(downhill, next_step, stride),
            next_memory,
        )
        stayed = point, value, gradient, step / 4, memory
        chosen = jax.tree.map(lambda a, b: jnp.where(falls | (count == 0), a, b), moved, stayed)
        return count + 1, *chosen, jnp.where(count == 0, promise(new_gradient), first)

    def going(state: tuple[Any, ...]) -> Array:
        count, _, value, gradient, step, _, _ = state
        left = (
            (promise(gradient) > _GAIN)
            & (-jnp.sum(step * gradient) > _GAIN / 100)
            & jnp.isfinite(value)
        )
        return (count == 0) | (left & (count < _MOST_STEPS))

    zero, infinite = jnp.zeros(size), jnp.array(jnp.inf)
    state = 0, zero, infinite, zero, zero, direction.init(zero), infinite
    _, point, value, gradient, _, _, first = jax.lax.while_loop(going, attempt, state)
    return point, value, first, promise(gradient)


def _apply(change: Callable[..., Array], params: Params, bounds: Mapping[str, Any]) -> Params:
    return {name: change(value, *bounds.get(name, (None, None))) for name, value in params.items()}


def _bound(free: Array, low: Any, high: Any) -> Array:
    if low is None:
        return free if high is None else high - jnp.exp(-free)
    return low + jnp.exp(free) if high is None else low + (high - low) * jax.nn.sigmoid(free)


def _unbound(value: Array, low: Any, high: Any) -> Array:
    tiny = np.finfo(float).tiny  # a start that sits on its bound
    above = 0.0 if low is None else jnp.log(jnp.maximum(value - low, tiny))
    below = 0.0 if high is None else jnp.log(jnp.maximum(high - value, tiny))
    return value if low is None and high is None else above - below
