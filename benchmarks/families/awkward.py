"""Rounded data, negligible boxes, and variances and correlations that the data barely fix."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.families import Grid, no_covariates
from bitsec_jax import models
from tests import gaussian_sets

SHAPES = {"normal": models.normal(), "laplace": models.laplace()}
SKEWED = {"gamma": models.gamma(), "weibull": models.weibull(), "lognormal": models.lognormal()}
MIXED = {"level": models.mixed("1", "g"), "slope": models.mixed("x", "g")}
AR = {"level": models.linear("1", ar=1), "slope": models.linear("x", ar=1)}
LINEAR = {"none": models.linear("1"), "both": models.linear("a + b")}
LOGISTIC = {"none": models.glm("1", "binomial"), "both": models.glm("a + b", "binomial")}


def groups(count):
    """Groups of ten, with the group's number as x."""
    return pd.DataFrame({"g": np.repeat(range(count), 10)}).assign(x=lambda it: it.g * 1.0)


def correlated(n):
    """Two columns of sd 1, with a correlation of 0.9."""
    z = np.random.default_rng(0).normal(size=(n, 2))
    first, second = np.linalg.qr(z - z.mean(axis=0)).Q.T * n**0.5
    return pd.DataFrame({"a": first, "b": 0.9 * first + 0.19**0.5 * second})


def box(edge):
    return {"negligible": {"both": {"a": (-edge, edge), "b": (-edge, edge)}}}


def shapes():
    for centre, sd in product((10, 10.25, 10.45), (0.5, 1, 2)):
        yield "normal", {"mean": centre, "sd": sd}
        yield "laplace", {"location": centre, "scale": sd / 2**0.5}


def rounded():
    units = {"options": {"rounding": 1}}
    for n in (30, 100):
        yield Grid("rounded: normal, Laplace", SHAPES, list(shapes()), no_covariates(n), **units)
    yield Grid(
        "rounded: gamma, Weibull, lognormal",
        SKEWED,
        [
            *(("gamma", {"shape": shape, "scale": 4 / shape}) for shape in (1.5, 8)),
            *(("weibull", {"shape": shape, "scale": 4}) for shape in (1.2, 4)),
            *(("lognormal", {"meanlog": 1.3, "sdlog": sd}) for sd in (0.2, 0.8)),
        ],
        no_covariates(50),
        **units,
    )
    for name, candidates, truths, n in (
        ("three normals", gaussian_sets.NORMALS, gaussian_sets.normal_truths(), 50),
        (
            "stasis, random walk, directed walk",
            gaussian_sets.WALKS,
            gaussian_sets.walk_truths(),
            15,
        ),
    ):
        yield Grid(f"rounded: {name}", candidates, list(truths)[::2], no_covariates(n), **units)


def boxed():
    near = product((0.51, 1), (-0.3, -0.46, -0.5, -1), (0.35, 0.5, 1))
    truths = [("both", {"Intercept": 0, "a": a, "b": b, "sd": sd}) for a, b, sd in near]
    name = "negligible: two correlated slopes"
    yield Grid(name, LINEAR, truths, correlated(30), options=box(0.5))
    truths = [("both", {"Intercept": 0, "a": 1.51, "b": b}) for b in (-1.1, -1.36, -1.51)]
    yield Grid(f"{name}, logistic", LOGISTIC, truths, correlated(90), options=box(1.5))


def barely_fixed():
    for count in (3, 4, 6):
        level = {"Intercept": 0, "sd": 1}
        truths = [("level", level | {"sd_group": sd}) for sd in (0.2, 0.5, 1, 3, 10)]
        truths += [("slope", level | {"x": 0.01, "sd_group": sd}) for sd in (0.3, 3)]
        name = f"a slope across {count} groups of ten"
        yield Grid(name, MIXED, truths, groups(count), trials=10_000)
    for n in (15, 40, 100):
        truths = [("level", level | {"ar1": 1 - gap / n}) for gap in (8, 1.5, 0.075, 0.002)]
        truths += [("slope", level | {"x": 0.001, "ar1": a}) for a in (0, 0.9)]
        yield Grid(
            "a trend with AR(1) errors", AR, truths, gaussian_sets.counting(n), trials=10_000
        )


GRIDS = [*rounded(), *boxed(), *barely_fixed()]
