import numpy as np
import pandas as pd
from scipy import special, stats

from bitsec_jax import models
from tests.contract import Row
from tests.contract.distributions import scipy_loglik

TABLE = pd.DataFrame({"x": np.linspace(-1, 2, 120), "t": [1, 5, 400] * 40})


def line(params, table):
    return params["Intercept"] + params["x"] * table.x.to_numpy()


def logistic(y, p, table):
    return stats.bernoulli.logpmf(y, special.expit(line(p, table))).sum()


def poisson(y, p, table):
    return stats.poisson.logpmf(y, table.t * np.exp(line(p, table))).sum()


def gamma(y, p, table):
    scale = np.exp(line(p, table)) / p["shape"]
    return scipy_loglik("gamma", y, {"shape": p["shape"], "scale": scale})


def negative_binomial(y, p, table):
    return scipy_loglik("negative_binomial", y, {"mean": np.exp(line(p, table)), "size": p["size"]})


LINE = {"Intercept": 0.5, "x": -0.8}
ROWS = [
    Row("glm-binomial", models.glm("x", "binomial"), LINE, TABLE, logistic),
    Row("glm-poisson", models.glm("x + offset(log(t))", "poisson"), LINE, TABLE, poisson),
    Row(
        "glm-gamma",
        models.glm("x", "gamma"),
        {**LINE, "shape": 3},
        TABLE,
        gamma,
        lambda p, s: {**p, "Intercept": p["Intercept"] + np.log(s)},
    ),
    Row(
        "glm-negative_binomial",
        models.glm("x", "negative_binomial"),
        {"Intercept": 2, "x": 0.5, "size": 2},
        TABLE,
        negative_binomial,
    ),
]
