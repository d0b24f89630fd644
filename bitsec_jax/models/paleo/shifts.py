"""Fit two regimes and the shift between them.

For each variance on a grid, one pass of the filter from each end scores every shift. The most
promising shifts are then fitted exactly.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.errors import InputError
from bitsec_jax.model import Design, Model, Params
from bitsec_jax.models.paleo import search
from bitsec_jax.models.paleo.family import fossil_model, with_arrays
from bitsec_jax.models.paleo.kalman import TINY, Filter, eliminate
from bitsec_jax.models.paleo.regimes import Regime, Regimes
from bitsec_jax.models.paleo.series import Samples, in_time_order

MINB = 7
_GRID = 16
_STARTS = 3


class _Segment(NamedTuple):
    """A regime's fit on one side of each shift (rows), at each variance (columns)."""

    deviance: Array
    level: Array
    uncertainty: Array  # the variance of that level


def build(
    family: str,
    parts: tuple[Regime, Regime],
    pool: bool | int,
    minb: int,
    fixed: Mapping[str, float],
) -> Model:
    if not isinstance(minb, Integral) or minb < 3:
        raise InputError(f"minb must be a whole number of at least 3, not {minb!r}.")
    process = Regimes(parts, int(minb))
    settings = {} if minb == MINB else {"minb": int(minb)}
    model = fossil_model(family, process.names, process, fit, _allow, pool, fixed, **settings)
    return replace(model, start={**model.start, "shift1": minb}, uncorrected=("shift1",))


def _allow(model: Model) -> Model:
    """Mark the shifts that are allowed, among those that the padded series has room for."""
    design, minb = model.design, model.design.options.minb
    if design.n < 2 * minb:
        raise InputError(
            f"a shift needs at least {2 * minb} samples, {minb} on each side, but there are "
            f"{design.n}. Leave the model out, or lower minb."
        )
    capacity = len(design["order"])
    shifts = np.arange(minb, capacity - minb + 1)
    allowed = (shifts <= design.n - minb) & (shifts == design.fixed.get("shift1", shifts))
    if not allowed.any():
        raise InputError(
            f"shift1 must be a whole number from {minb} to {design.n - minb}, not "
            f"{design.fixed['shift1']:g}. Lower minb to allow a shift nearer an end."
        )
    uncorrected = () if "shift1" in design.fixed else model.uncorrected
    model = replace(model, workspace=capacity * _GRID, uncorrected=uncorrected)
    return with_arrays(model, shifts=allowed)


def fit(y: Array, design: Design) -> tuple[Params, Array]:
    y, process = in_time_order(y, design), design.options
    names = process.variances
    # The grids reach as far as these data could need.
    spacings = [jnp.log(3 + _top(v, y, design) / design["units"][v]) / (_GRID - 1) for v in names]
    grids = {
        name: design["units"][name] * jnp.expm1(spacing * np.arange(_GRID))
        for name, spacing in zip(names, spacings, strict=True)
    }
    params = {**grids, **design.fixed}
    first, second = (_segment(side, params, y, design) for side in (0, 1))
    if len(names) == 1:
        x, deviance = search.valley(first.deviance + second.deviance, spacings[0])
        start = jnp.stack([x, 0 * x])
    else:
        level = process.parts[0].level
        shared = level == process.parts[1].level and level not in design.fixed
        tables, overlap = _joined(first, second) if shared else ((first[0], second[0]), 0)
        (x0, low0), (x1, low1) = map(search.valley, tables, spacings)
        start, deviance = jnp.stack([x0, x1]), low0 + low1 - overlap
    chosen = search.lowest(jnp.where(design["shifts"], deviance, jnp.inf), _STARTS)

    def lanes(x: Array, which: np.ndarray) -> Params:
        variances = {name: design["units"][name] * jnp.expm1(x[i]) for i, name in enumerate(names)}
        return {**variances, "shift1": (chosen[which] + process.minb).astype(float)}

    return search.descend(lanes, start[:, chosen], (0.0, np.inf), y, design)


def _top(name: str, y: Array, design: Design) -> Array:
    """About the largest variance that any segment could call for."""
    samples = design["samples"]
    if name == "omega":
        return jnp.max(samples.real * (y - y[0]) ** 2)
    rates = jnp.diff(y, prepend=y[0]) ** 2 / jnp.where(samples.gap > 0, samples.gap, jnp.inf)
    return jnp.sum(rates) / design.options.minb


def _segment(side: int, params: Params, y: Array, design: Design) -> _Segment:
    """Filter from the first sample forwards (side 0), or from the last backwards (side 1)."""
    regime, minb, samples = design.options.parts[side], design.options.minb, design["samples"]
    variance, slope = params[regime.variance], design.fixed.get(regime.slope, 0.0)
    sloped = regime.slope is not None and regime.slope not in design.fixed
    anchored = side == 1 and regime.walks  # it leaves from its level at the time of the shift
    gaps = jnp.roll(samples.gap, -1) if side else samples.gap

    def advance(state: Filter, row: tuple[Samples, Array, Array]) -> tuple[Filter, _Segment]:
        sample, gap, value = row
        link = Regimes((regime,)).link(params, sample._replace(gap=gap), design)
        columns = [sample.real, sample.real * sample.time][: 1 + sloped]
        state = state.advance(link, [*columns, sample.real * (value - slope * sample.time)])
        origin = sample.time - sample.gap if anchored else 0.0
        target = [1.0, origin, -slope * origin] if sloped else [1.0, -slope * origin]
        if not anchored:
            return state, _level(state, target, 0.0)
        target = [value - known for value, known in zip(target, state.states, strict=True)]
        return state, _level(state, target, state.variance + variance * sample.gap)

    start = Filter.empty(2 + sloped, _GRID)
    _, found = jax.lax.scan(advance, start, (samples, gaps, y - y[0]), reverse=side == 1)
    found = _Segment(*(table[minb - 1 + side : len(y) - minb + side] for table in found))
    if regime.level not in design.fixed:
        return found
    miss = found.level + y[0] - design.fixed[regime.level]
    return found._replace(deviance=found.deviance + miss**2 / found.uncertainty)


def _level(state: Filter, target: list[Any], unexplained: Any) -> _Segment:
    """Eliminate the coefficients, and predict the level from the columns' values `target`.

    A walk filtered backwards has a free value at its far end. Integrating that out, where the
    filter would maximise, gives the likelihood of a walk that starts at the predicted level.
    """
    gram, uncertainty = state.gram, unexplained
    log_det = state.log_det + jnp.log(gram[0][0] * unexplained + target[0] ** 2)
    while len(gram) > 1:
        first, *rest = target
        uncertainty = uncertainty + first**2 / (gram[0][0] + TINY)
        slopes, gram = eliminate(gram)
        target = [value - first * slope for value, slope in zip(rest, slopes, strict=True)]
    return _Segment(log_det + gram[0][0], -target[0], uncertainty)


def _joined(first: _Segment, second: _Segment) -> tuple[tuple[Array, Array], Array]:
    """For segments with one level: the deviance along each variance through the best pair."""

    def total(one: _Segment, other: _Segment) -> Array:
        mismatch = (one.level - other.level) ** 2 / (one.uncertainty + other.uncertainty)
        return one.deviance + other.deviance + mismatch

    def at_best(segment: _Segment, table: Array) -> _Segment:
        best = search.argmin(table)[:, None]
        return _Segment(*(jnp.take_along_axis(part, best, -1) for part in segment))

    pairs = total(
        _Segment(*(part[..., None] for part in first)),
        _Segment(*(part[:, None] for part in second)),
    )
    along_second = total(at_best(first, pairs.min(axis=-1)), second)
    return (total(first, at_best(second, along_second)), along_second), along_second.min(axis=-1)
