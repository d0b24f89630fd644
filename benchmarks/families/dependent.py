"""ARMA errors, random slopes, and counts in groups."""

import numpy as np
import pandas as pd
from scipy import optimize, signal, special

from benchmarks.families import Grid, Race
from benchmarks.families.regression import line, looped
from bitsec_jax import models
from tests.contract.dependent import integrated


def series(n):
    return pd.DataFrame({"t": np.linspace(0, 1, n)})


def groups(n, size=5):
    return pd.DataFrame({"x": np.cos(np.arange(n)), "g": np.arange(n) // size})


def sample_arma(rng, table):
    return signal.lfilter([1, 0.3], [1, -0.6], rng.normal(size=len(table) + 30))[30:]


def arima(y, table):
    from statsmodels.tsa.arima.model import ARIMA

    for order in (1, 0, 1), (2, 0, 0):
        ARIMA(y, line(table)[:, 1], order=order).fit()


def sample_slopes(rng, table):
    level, slope = rng.normal(size=(2, table.g.nunique()))[:, table.g]
    return level + 0.6 * slope * table.x.values + rng.normal(size=len(table))


def mixed_lm(y, table):
    from statsmodels.api import MixedLM

    columns = np.vander(table.x, 2, increasing=True)
    for random in None, columns:
        MixedLM(y, columns, table.g.values, random).fit(reml=False)


def sample_counts(rng, table):
    effects = rng.normal(size=table.g.nunique())[table.g]
    return rng.poisson(np.exp(1 + 0.3 * table.x.values + 0.5 * effects))


def dense_counts(y, table):
    """101 points are about the fewest that give the log-likelihood to 1e-3."""
    loglik = integrated(lambda y, eta, _: y * eta - np.exp(eta) - special.gammaln(y + 1), 101)
    for names in ["Intercept", "sd_group"], ["Intercept", "sd_group", "x"]:

        def loss(values, names=names):
            return -loglik(y, {"x": 0, **dict(zip(names, values, strict=True))}, table)

        optimize.minimize(loss, [np.log(y.mean()), 0.5, 0][: len(names)], method="L-BFGS-B")


SLOPES = {"intercept": models.mixed("x", "g"), "slope": models.mixed("x", "g", random="x")}
LINE = {"Intercept": 1, "x": 0.3}
RACES = [
    Race(
        "ARMA(1, 1), AR(2)",
        {"arma": models.linear("t", ar=1, ma=1), "ar": models.linear("t", ar=2)},
        sample_arma,
        {"statsmodels": looped(arima, sample_arma, 10)},
        "arma",
        {"Intercept": 0, "t": 0, "ar1": 0.6, "ma1": 0.3, "sd": 1},
        series,
        n=100,
        replicates=199,
    ),
    Race(
        "random slopes",
        SLOPES,
        sample_slopes,
        {"statsmodels": looped(mixed_lm, sample_slopes, 6)},
        "slope",
        LINE | {"sd_group": 1, "correlation": 0, "sd_x": 0.6, "sd": 1},
        groups,
        n=100,
        replicates=499,
    ),
    Race(
        "counts in groups",
        {it: models.glm(it, "poisson", group="g") for it in ("1", "x")},
        sample_counts,
        {"SciPy loop": looped(dense_counts, sample_counts, 10)},
        "x",
        LINE | {"sd_group": 0.5},
        groups,
        n=100,
        replicates=199,
    ),
]


def arma_grid(n):
    """Only the largest model can be decided, so errors come from the truths one step below it."""
    candidates = {
        f"{formula} {p}{q}": models.linear(formula, ar=p, ma=q)
        for formula in ("1", "t")
        for p in range(3)
        for q in range(2)
    }
    level, trend = {"Intercept": 0, "sd": 1}, {"Intercept": 0, "t": 12 / np.sqrt(n), "sd": 1}
    truths = [
        ("1 21", level | {"ar1": 1.1, "ar2": -0.6, "ma1": 0.5}),
        ("t 11", trend | {"ar1": 0.5, "ma1": 0.5}),
        ("t 20", trend | {"ar1": 0.6, "ar2": -0.5}),
    ]
    name = "ARMA to (2, 1), with and without a trend"
    return Grid(name, candidates, truths, series(n), replicates=99 if n < 100 else 39)


def grouped_grids(n):
    small = (30 / n) ** 0.25
    yield Grid(
        "Poisson, in groups, negative binomial",
        {
            "plain": models.glm("x", "poisson"),
            "groups": models.glm("x", "poisson", group="g"),
            "spread": models.glm("x", "negative_binomial"),
        },
        [
            ("plain", LINE),
            *(("groups", LINE | {"sd_group": it * small}) for it in (0.15, 0.4, 0.9)),
            *(("spread", LINE | {"size": it / small**2}) for it in (2, 10)),
        ],
        groups(n),
        replicates=99,
    )
    truths = [("intercept", LINE | {"sd_group": it, "sd": 1}) for it in (0, 0.3, 1, 5)]
    truths.append(("slope", truths[2][1] | {"correlation": 0.5, "sd_x": small}))
    yield Grid("with and without a random slope", SLOPES, truths, groups(n), replicates=99)


GRIDS = [grid for n in (30, 100) for grid in (arma_grid(n), *grouped_grids(n))]
