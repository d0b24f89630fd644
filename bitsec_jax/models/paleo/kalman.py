"""The Kalman filter that gives every model's likelihood, one sample at a time.

A sample's mean is a linear predictor, plus a hidden state, plus independent error.
`design.options.link(params, sample, design)` says how, as a `Link`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bitsec_jax.model import Design, Params
from bitsec_jax.models.paleo.series import Samples, in_row_order, in_time_order
from bitsec_jax.numerics import random

LOG_TWO_PI = math.log(2 * math.pi)
# Added to a pivot, so that a column of zeros gets a coefficient of zero.
TINY = 1e-150

# The upper half of a symmetric matrix, each row from its diagonal on.
Triangle = list[list[Array]]


class Link(NamedTuple):
    """How one sample follows from the last."""

    decay: Any  # the share of the state that is carried over
    step: Any  # the variance added to the state
    error: Any  # the variance added to this sample alone
    columns: dict[str, Any]  # of the linear predictor, by coefficient

    def predictor(self, coefficients: Params) -> Any:
        return sum(coefficients[name] * column for name, column in self.columns.items())

    def update(self, variance: Any) -> tuple[Any, Any]:
        """From the last state's variance: that of the prediction error, and the gain."""
        prior = self.decay**2 * variance + self.step
        return prior + self.error, prior / (prior + self.error)


class Filter(NamedTuple):
    """A filter run over several columns, with a lane for each of many parameter values.

    Lists of vectors, because XLA runs one loop over a stack of them several times more slowly.
    """

    variance: Array
    states: list[Array]
    gram: Triangle  # the columns' products, weighted by the inverse covariance
    log_det: Array

    @classmethod
    def empty(cls, columns: int, lanes: int) -> "Filter":
        zero = jnp.zeros(lanes)
        return cls(zero, [zero] * columns, [[zero] * size for size in range(columns, 0, -1)], zero)

    def advance(self, link: Link, values: Sequence[Any]) -> "Filter":
        total, gain = link.update(self.variance)
        errors = [new - link.decay * old for new, old in zip(values, self.states, strict=True)]
        return Filter(
            gain * link.error,
            [value - (1 - gain) * error for value, error in zip(values, errors, strict=True)],
            _plus_products(self.gram, errors, [error * (1 / total) for error in errors]),
            self.log_det + jnp.log(total),
        )


def eliminate(gram: Triangle) -> tuple[list[Array], Triangle]:
    """Regress the other columns on the first: their slopes, and the products of what is left."""
    (pivot, *products), *rest = gram
    slopes = [product / (pivot + TINY) for product in products]
    return slopes, _plus_products(rest, [-product for product in products], slopes)


def _plus_products(gram: Triangle, left: Sequence[Array], right: Sequence[Array]) -> Triangle:
    return [
        [entry + left[i] * right[j] for j, entry in enumerate(row, i)] for i, row in enumerate(gram)
    ]


def noise(key: Array, design: Design) -> Array:
    return random.single_normal(key, design["samples"].real.shape)


def simulate(z: Array, params: Params, design: Design) -> Array:
    link, total, gain = _gains(params, design)

    def advance(state: Array, sample: tuple[Array, ...]) -> tuple[Array, Array]:
        decay, gain, error = sample
        return decay * state + gain * error, decay * state + error

    errors = z.astype(float) * jnp.sqrt(total)
    _, deviations = jax.lax.scan(advance, jnp.zeros(()), (link.decay, gain, errors))
    return in_row_order(link.predictor(params) + deviations, design)


def loglik(params: Params, y: Array, design: Design) -> Array:
    errors, total = _prediction_errors(params, y, design)
    return in_row_order(-(LOG_TWO_PI + jnp.log(total) + errors**2 / total) / 2, design)


def residuals(key: Array, params: Params, y: Array, design: Design) -> Array:
    """Standardised prediction errors, oldest first."""
    errors, total = _prediction_errors(params, y, design)
    return (errors / jnp.sqrt(total))[: design.n]


def _gains(params: Params, design: Design) -> tuple[Link, Array, Array]:
    def advance(variance: Array, link: Link) -> tuple[Array, tuple[Array, Array]]:
        total, gain = link.update(variance)
        return gain * link.error, (total, gain)

    link = design.options.link(params, design["samples"], design)
    return link, *jax.lax.scan(advance, jnp.zeros(()), link)[1]


def _prediction_errors(params: Params, y: Array, design: Design) -> tuple[Array, Array]:
    link, total, gain = _gains(params, design)

    def advance(state: Array, sample: tuple[Array, ...]) -> tuple[Array, Array]:
        decay, gain, deviation = sample
        error = deviation - decay * state
        return decay * state + gain * error, error

    deviations = in_time_order(y, design) - link.predictor(params)
    return jax.lax.scan(advance, jnp.zeros(()), (link.decay, gain, deviations))[1], total


def profile(lanes: Params, y: Array, design: Design) -> tuple[Array, Params]:
    """The deviance and the best coefficients, for each lane of the other parameters' values."""
    params = {**lanes, **design.fixed}
    names = design.options.coefficients(design)
    free = [name for name in names if name not in design.fixed]
    # Working from a first guess keeps a large mean from swamping the sums of squares.
    guess = {name: 0.0 if name == "mstep" else y[0] for name in names} | dict(design.fixed)

    def advance(state: Filter, row: tuple[Samples, Array]) -> tuple[Filter, None]:
        sample, value = row
        link = design.options.link(params, sample, design)
        columns = [link.columns[name] for name in free]
        return state.advance(link, [*columns, value - link.predictor(guess)]), None

    start = Filter.empty(len(free) + 1, len(next(iter(lanes.values()))))
    end, _ = jax.lax.scan(advance, start, (design["samples"], y))
    gram, regressions = end.gram, []
    for _ in free:
        slopes, gram = eliminate(gram)
        regressions.append(slopes)
    changes: list[Array] = []
    for *on_later, on_y in reversed(regressions):
        changes.insert(0, on_y - sum(a * b for a, b in zip(on_later, changes, strict=True)))
    deviance = design["count"] * LOG_TWO_PI + end.log_det + gram[0][0]
    return deviance, {name: guess[name] + it for name, it in zip(free, changes, strict=True)}
