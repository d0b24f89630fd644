"""Steps at unknown places, among the other things that look like them."""

from importlib.util import find_spec

import numpy as np

from benchmarks.families import Grid, Race
from benchmarks.families.dependent import series
from benchmarks.families.regression import looped
from bitsec_jax import models

CANDIDATES = {
    "level": models.linear("1"),
    "one": models.steps("t"),
    "two": models.steps("t", 2),
    "trend": models.linear("t"),
    "ar": models.linear("1", ar=1),
}


def truths(n):
    """Steps and trends of up to several standard errors."""
    se = 2 / np.sqrt(n)
    yield "level", {"Intercept": 0, "sd": 1}
    for size, at in (2, 0.5), (5, 0.5), (6, 0.15):
        yield "one", {"level1": 0, "level2": size * se, "step1": at, "sd": 1}
    for first, second in (2, 4), (4, 8), (4, 0), (7, 8):
        levels = {"level1": 0, "level2": first * se, "level3": second * se}
        yield "two", {**levels, "step1": 0.33, "step2": 0.66, "sd": 1}
    yield from (("trend", {"Intercept": 0, "t": it * se, "sd": 1}) for it in (3, 6, 10))
    yield from (("ar", {"Intercept": 0, "ar1": it, "sd": 1}) for it in (0.3, 0.6, 0.9))


GRIDS = [
    Grid(
        "no step, one, two, a trend, AR(1)",
        CANDIDATES,
        list(truths(n)),
        series(n),
    )
    for n in (30, 100)
]


def sample(rng, table):
    return (table.t.values > 0.4) + rng.normal(size=len(table))


def by_ruptures(y, table):
    """Its exact search that is written in C. Dynp, which is not, is far slower."""
    import ruptures

    search = ruptures.KernelCPD("linear", min_size=3).fit(y)
    return search.predict(2), search.predict(1)


def by_dynp(y, table):
    import ruptures

    search = ruptures.Dynp("l2", min_size=3, jump=1).fit(y)
    return search.predict(2), search.predict(1)


RACES = [
    Race(
        f"steps, against {tool}",
        {name: CANDIDATES[name] for name in ("one", "two")},
        sample,
        {f"ruptures' {tool}": looped(fit, sample, 20)},
        "one",
        {"level1": 0, "level2": 1, "step1": 0.4, "sd": 1},
        series,
        n=100,
        largest=5000,
    )
    for tool, fit in [("Dynp", by_dynp), ("KernelCPD", by_ruptures)]
    if find_spec("ruptures")
]
