"""The Kalman filter that gives every model's likelihood, one sample at a time.

A sample's mean is a linear predictor, plus a hidden state, plus independent error.
`design.options.link(params, sample, design)` says how, as a `Link`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.model import Design, Params
from bitsec_jax.models.paleo.series import Samples, in_row_order, in_time_order
from bitsec_jax.numerics import random

LOG_TWO_PI = math.log(2 * math.pi)
# Added to a pivot, so that a column of zeros gets a coefficient of zero.
TINY = 1e-150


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
    """A filter run over several columns, for many parameter values along the last axis."""

    variance: Array
    states: Array
    gram: Array  # the columns' products, weighted by the inverse covariance
    log_det: Array

    @classmethod
    def empty(cls, columns: int, lanes: int) -> "Filter":
        shapes = (), (columns,), (columns, columns), ()
        return cls(*(jnp.zeros((*shape, lanes)) for shape in shapes))

    def advance(self, link: Link, values: Sequence[Any]) -> "Filter":
        total, gain = link.update(self.variance)
        expected = link.decay * self.states
        # XLA vectorises this sum, but not a `stack`.
        slots = np.eye(len(values))[..., None]
        errors = sum(slot * value for slot, value in zip(slots, values, strict=True)) - expected
        return Filter(
            gain * link.error,
            expected + gain * errors,
            self.gram + errors[:, None] * errors * (1 / total),
            self.log_det + jnp.log(total),
        )


def noise(key: Array, design: Design) -> Array:
    return random.single_normal(key, design["samples"].real.shape)


def simulate(z: Array, params: Params, design: Design) -> Array:
    link, total, gain = _gains(params, design)

    def advance(state: Array, sample: tuple[Array, ...]) -> tuple[Array, Array]:
        decay, gain, error = sample
        return decay * state + gain * error, decay * state + error

    errors = z.astype(float) * jnp.sqrt(total)
    _, deviations = jax.lax.scan(advance, 0.0, (link.decay, gain, errors))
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
    return link, *jax.lax.scan(advance, 0.0, link)[1]


def _prediction_errors(params: Params, y: Array, design: Design) -> tuple[Array, Array]:
    link, total, gain = _gains(params, design)

    def advance(state: Array, sample: tuple[Array, ...]) -> tuple[Array, Array]:
        decay, gain, deviation = sample
        error = deviation - decay * state
        return decay * state + gain * error, error

    deviations = in_time_order(y, design) - link.predictor(params)
    return jax.lax.scan(advance, 0.0, (link.decay, gain, deviations))[1], total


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
    solved = end.gram
    for pivot in range(len(free)):  # Gauss-Jordan elimination
        row = solved[pivot] / (solved[pivot, pivot] + TINY)
        is_pivot = (jnp.arange(len(solved)) == pivot)[:, None, None]
        solved = jnp.where(is_pivot, row, solved - solved[:, pivot, None] * row)
    deviance = design["count"] * LOG_TWO_PI + end.log_det + solved[-1, -1]
    return deviance, {name: guess[name] + solved[index, -1] for index, name in enumerate(free)}
