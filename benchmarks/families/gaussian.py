"""The Gaussian sets of the thesis, and larger ones."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.families import Grid, Race
from bitsec_jax import models
from tests import baseline, gaussian_sets
from tests.gaussian_sets import LINE_CUBIC, NORMALS, WALKS, counting

GRIDS = [Grid(*it, trials=20_000, replicates=999) for it in gaussian_sets.GRIDS]


def scattered(width, n):
    values = np.random.default_rng(width).normal(size=(n, width))
    return pd.DataFrame(values, columns=[f"x{i}" for i in range(width)])


def line_and_cubic(table):
    x = table.x / table.x.max()
    return [baseline.linear(np.vander(x, 4)), baseline.linear(np.vander(x, 2))]


def twenty(table):
    pairs = (table.iloc[:, [i % 5, 5 + i // 5]] for i in range(20))
    return [baseline.linear(np.column_stack([np.ones(len(table)), pair])) for pair in pairs]


def vectorised(build):
    """`baseline.py` on whole data sets, with its designs factored beforehand."""
    built = {}

    def run(rng, table):
        candidates = built.setdefault(len(table), None) or build(table)
        built[len(table)] = candidates
        params = np.ones(candidates[-1].basis.shape[1] + 1)
        replicates = min(1999, 2_000_000 // len(table))
        baseline.fit_all(candidates, candidates[-1].simulate(rng, params, replicates))
        return replicates

    return {"NumPy": run}


def noise(rng, table):
    return rng.normal(0.1, 1.1, len(table))


RACES = [
    Race(
        "three normals",
        NORMALS,
        noise,
        vectorised(lambda table: baseline.normals(len(table))),
        "N2",
        {"mean": 0.1, "sd": 1.1},
    ),
    Race(
        "three walks",
        WALKS,
        lambda rng, table: noise(rng, table).cumsum(),
        vectorised(lambda table: baseline.walks(len(table))),
        "directed",
        {"drift": 0.1, "sd": 1.1},
    ),
    Race(
        "line, cubic",
        LINE_CUBIC,
        noise,
        vectorised(line_and_cubic),
        "line",
        {"Intercept": 0, "x": 1, "sd": 1},
        counting,
    ),
    Race(
        "twenty regressions",
        {f"x{i}": models.linear(f"x{i % 5} + x{5 + i // 5}") for i in range(20)},
        noise,
        vectorised(twenty),
        "x0",
        {"Intercept": 0, "x0": 0.2, "x5": 0.2, "sd": 1},
        partial(scattered, 9),
    ),
]
