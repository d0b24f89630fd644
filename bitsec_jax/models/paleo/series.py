"""The design of a fossil series: its samples checked, pooled, put in time order and padded."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from bitsec_jax.errors import InputError
from bitsec_jax.model import Design
from bitsec_jax.numerics.arrays import Numbers, Tree, padded
from bitsec_jax.numerics.peaks import Axis

MOST_SAMPLES = 1000
_LEAST_CAPACITY = 16
# A sampling variance of zero becomes this share of the smallest other one. That keeps every
# division finite, and is lost in rounding wherever the likelihood has a maximum.
_EXACT = 1e-12
# How far below the smallest other sampling variance a search then has to resolve.
_RESOLUTION = 1e-4


class Samples(NamedTuple):
    """One sample or all, oldest first. Padding has `real` 0 and `error` 1, and so no weight."""

    number: Numbers  # from 0
    time: Numbers  # since the first sample
    gap: Numbers  # since the previous sample
    error: Numbers  # the sampling variance of the mean
    real: Numbers


def arrays(table: pd.DataFrame, pool: bool | int) -> dict[str, Tree]:
    """What every model needs of a series. Only `order` and `rank` show its true length."""
    columns = np.array([*_checked_columns(table), table.index.to_numpy()], float)
    return dict(_arrays(columns.tobytes(), pool))


@lru_cache(maxsize=2, typed=True)  # the models of one series share them
def _arrays(columns: bytes, pool: bool | int) -> dict[str, Tree]:
    vv, nn, tt, rows = np.frombuffer(columns).reshape(4, -1)
    order = np.argsort(tt, kind="stable")
    error, time = _pooled(vv[order], nn[order], pool) / nn[order], tt[order] - tt.min()
    if not error.any():
        raise InputError(
            "every sampling variance is zero. Give the variances within samples as vv; for values "
            "without sampling error, use models.stasis, random_walk and directed_walk."
        )
    least, n = error[error > 0].min(), len(tt)
    capacity = max(_LEAST_CAPACITY, 1 << (n - 1).bit_length())

    def filled(values: np.ndarray, filler: float = 0) -> np.ndarray:
        return padded(values, capacity, filler)

    gap = np.diff(time, prepend=0.0)
    precision = 1 / np.where(error > 0, error, _RESOLUTION * least)
    return {
        "samples": Samples(
            np.arange(capacity, dtype=float),
            filled(time, time[-1]),
            filled(gap),
            filled(np.maximum(error, _EXACT * least), 1),
            filled(np.ones(n)),
        ),
        "count": np.float64(n),
        "duration": time[-1],
        "least_gap": gap[gap > 0].min(),
        "typical_error": np.median(error[error > 0]),
        # Process variances too small to change the likelihood much. Searches count in these.
        "units": {
            "omega": 1 / precision.max(),
            "evar": 1 / precision.max(),
            "vstep": 1 / (precision @ time),
            "spread": 1 / precision.sum(),
        },
        "exact": filled(error == 0),
        "order": filled(order),
        "rows": filled(rows[order].astype(int)),  # their numbers, for messages
        "rank": np.argsort(order),
    }


def _checked_columns(table: pd.DataFrame) -> list[np.ndarray]:
    if len(table) > MOST_SAMPLES:
        raise InputError(
            f"{len(table):,} samples are more than the limit of {MOST_SAMPLES:,} for a fossil "
            "series. Merge neighbouring levels, or split the series."
        )
    columns = {}
    for name in ("vv", "nn", "tt"):
        if (column := table[name]).dtype.kind not in "iuf":
            raise InputError(f"{name} must hold numbers, not values like {column.iloc[0]!r}.")
        columns[name] = column.to_numpy(float)
    for name, least, meaning in (("vv", 0, "a variance"), ("nn", 1, "a count of specimens")):
        if (wrong := columns[name] < least).any():
            raise InputError(
                f"{name} is {columns[name][wrong][0]:g} in row {table.index[wrong][0]}, but "
                f"{meaning} is at least {least}. Correct that row, or leave its mean empty to "
                "drop it."
            )
    if np.ptp(columns["tt"]) == 0:
        raise InputError("a series needs samples from at least two times, but tt is constant.")
    return list(columns.values())


def _pooled(vv: np.ndarray, nn: np.ndarray, pool: bool | int) -> np.ndarray:
    common = np.average(vv, weights=nn - 1 if np.any(nn > 1) else None)
    return np.where(pool if isinstance(pool, bool) else nn < pool, common, vv)


def in_time_order[A: (np.ndarray, Array)](y: A, design: Design) -> A:
    """Values for the user's rows as values for the samples, with zeros as padding."""
    return y[design["order"]] * design["samples"].real if "order" in design.arrays else y


def in_row_order[A: (np.ndarray, Array)](values: A, design: Design) -> A:
    """The inverse of `in_time_order`."""
    return values[design["rank"]] if "rank" in design.arrays else values * design["samples"].real


def variance_axis(
    y: Array, shares: np.ndarray, design: Design
) -> tuple[Axis, Callable[[Array], Array]]:
    """For a process variance: a grid of shares of the series' own, and the map back from it."""
    real, unit = design["samples"].real, design["units"]["spread"]
    spread = jnp.var(y, where=real > 0)
    return Axis(jnp.log1p(shares * spread / unit), 0), lambda x: unit * jnp.expm1(x)
