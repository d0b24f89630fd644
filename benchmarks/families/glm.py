"""Generalised linear models: a predictor of x, against one of x and z."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.families import Grid, Race
from benchmarks.families.distributions import gamma_shape
from bitsec_jax import models


def covariates(n):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["x", "z"])


def nested(family, formulas=("x", "x + z"), **options):
    return {formula: models.glm(formula, family, **options) for formula in formulas}


def truth(*coefficients, **own):
    names = ["Intercept", "x", "z"][: len(coefficients)]
    return " + ".join(names[1:]) or "1", {**dict(zip(names, coefficients, strict=True)), **own}


def logistic_truths(n):
    """Effects of up to 2 standard errors, rare events, and slopes that often separate."""
    se = 2 / np.sqrt(n)
    yield from (truth(0), truth(-1.5))
    yield from (truth(0, slope) for slope in (0.01, se, 3))
    yield from (truth(0, 0.01, 0.01), truth(0, se, se), truth(-1.5, 1, 0.01))
    yield from (truth(0, 1, 2 * se), truth(0, 3, 0.01))


GRIDS = [
    *(
        Grid(
            "nested logistic regressions",
            nested("binomial", ("1", "x", "x + z")),
            list(logistic_truths(n)),
            covariates(n),
        )
        for n in (20, 100)
    ),
    Grid(
        "logit, probit, cloglog",
        {
            link: models.glm("x", "binomial", link, trials=20)
            for link in ("logit", "probit", "cloglog")
        },
        [
            (link, {"Intercept": 0, "x": slope})
            for link in ("logit", "probit", "cloglog")
            for slope in (0.3, 1.5)
        ],
        covariates(20),
        replicates=99,
    ),
    Grid(
        "Poisson and negative binomial regressions",
        {"poisson": models.glm("x", "poisson"), "spread": models.glm("x", "negative_binomial")},
        [("poisson", {"Intercept": level, "x": 0.5}) for level in (-1, 2)]
        + [("spread", {"Intercept": 1, "x": 0.5, "size": size}) for size in (3, 15, 300)],
        covariates(20),
        replicates=99,
    ),
    Grid(
        "nested gamma regressions",
        nested("gamma"),
        [truth(0, 0.5, *z, shape=shape) for shape in (0.7, 10) for z in ([], [0.01], [0.1])],
        covariates(20),
    ),
]

DRAWS = {
    "binomial": lambda rng, eta, size: (rng.random(size) < special.expit(eta)).astype(float),
    "poisson": lambda rng, eta, size: rng.poisson(np.exp(eta), size).astype(float),
    "gamma": lambda rng, eta, size: rng.gamma(3, np.exp(eta) / 3, size),
    "negative_binomial": lambda rng, eta, size: rng.poisson(rng.gamma(3, np.exp(eta) / 3, size)),
}
LEVEL, SLOPE = 0.5, 0.5


def sample(family, rng, table, *batch):
    return DRAWS[family](rng, LEVEL + SLOPE * table.x.to_numpy(), (*batch, len(table)))


def matrices(table):
    whole = np.column_stack([np.ones(len(table)), table])
    return whole[:, :2].copy(), whole


def statsmodels_loop(family, rng, table):
    import statsmodels.api as sm

    kinds = sm.families
    kind = {
        "binomial": kinds.Binomial(),
        "poisson": kinds.Poisson(),
        "gamma": kinds.Gamma(kinds.links.Log()),
    }
    designs, logliks = matrices(table), []
    with warnings.catch_warnings(action="ignore"):
        for _ in range(5):
            y = sample(family, rng, table)
            for x in designs:
                if family in kind:
                    logliks.append(sm.GLM(y, x, kind[family]).fit().llf)
                else:
                    logliks.append(sm.NegativeBinomial(y, x).fit(disp=False).llf)
    return 5


def newton_terms(family, y, eta):
    """The score and the weight of each observation."""
    if family == "gamma":
        ratio = y * np.exp(-eta)
        return ratio - 1, ratio
    mean = special.expit(eta) if family == "binomial" else np.exp(eta)
    return y - mean, mean * (1 - mean) if family == "binomial" else mean


def maximum(family, y, eta):
    if family == "binomial":
        return np.sum(y * eta - np.logaddexp(0, eta), 1)
    if family == "poisson":
        return np.sum(y * eta - np.exp(eta) - special.gammaln(y + 1), 1)
    logs = np.log(y)
    spread = np.mean(y * np.exp(-eta) - 1 - logs + eta, 1)
    shape = gamma_shape(spread)
    each = shape * (np.log(shape) - 1 - spread) - special.gammaln(shape)
    return y.shape[1] * each - logs.sum(1)


def numpy_newton(family, rng, table):
    """Plain Newton steps from the truth on all data sets at once, with no safeguards."""
    count = max(100_000 // len(table), 10)
    y = sample(family, rng, table, count)
    for x in matrices(table):
        width = x.shape[1]
        products = (x[:, :, None] * x[:, None]).reshape(len(x), -1)
        coef = np.tile([LEVEL, SLOPE, 0][:width], (count, 1))
        for _ in range(30):
            score, weight = newton_terms(family, y, coef @ x.T)
            gradient, information = score @ x, (weight @ products).reshape(count, width, width)
            step = np.linalg.solve(information + 1e-12 * np.eye(width), gradient[..., None])[..., 0]
            coef += step
            if np.max(np.sum(gradient * step, 1)) < 1e-8:
                break
        maximum(family, y, coef @ x.T)
    return count


def race(name, family, **own):
    alternatives = {"statsmodels": partial(statsmodels_loop, family)}
    if family != "negative_binomial":
        alternatives["NumPy"] = partial(numpy_newton, family)
    true = truth(LEVEL, SLOPE, **own)
    draw = partial(sample, family)
    return Race(name, nested(family), draw, alternatives, *true, covariates)


RACES = [
    race("logistic regressions", "binomial"),
    race("Poisson regressions", "poisson"),
    race("gamma regressions", "gamma", shape=3),
    race("negative binomial regressions", "negative_binomial", size=3),
]
