import numpy as np
import pandas as pd
from scipy import stats

from bitsec_jax import models
from tests.contract import Row, rows, scaling

TABLE = pd.DataFrame({"x": np.linspace(0, 5, 120), "g": ["a", "b", "c"] * 40})


def level(y, p, _):
    return stats.norm.logpdf(y, p["mean"], p["sd"]).sum()


def walk(y, p, _):
    return stats.norm.logpdf(np.diff(y, prepend=p["start"]), p.get("drift", 0), p["sd"]).sum()


def groups(y, p, t):
    mean = p["Intercept"] + p["x"] * t.x + p["g[T.b]"] * (t.g == "b") + p["g[T.c]"] * (t.g == "c")
    return stats.norm.logpdf(y, mean, p["sd"]).sum()


def logged(y, p, t):
    return stats.lognorm.logpdf(y, p["sd"], scale=np.exp(p["Intercept"] + p["x"] * t.x)).sum()


def everything(params, s):
    return scaling(*params)(params, s)


ROWS = [
    Row("normal", models.normal(), {"mean": 3, "sd": 2}, rows(120), level, everything),
    Row("stasis", models.stasis(), {"mean": -1, "sd": 0.2}, rows(120), level, everything),
    Row("random_walk", models.random_walk(), {"start": 5, "sd": 2}, rows(120), walk, everything),
    Row(
        "directed_walk",
        models.directed_walk(),
        {"start": 5, "drift": 0.4, "sd": 2},
        rows(120),
        walk,
        everything,
    ),
    Row(
        "linear",
        models.linear("x + g"),
        {"Intercept": 1, "x": 2, "g[T.b]": -1, "g[T.c]": 3, "sd": 0.5},
        TABLE,
        groups,
        everything,
    ),
    Row(
        "linear-log",
        models.linear("log(y) ~ x"),
        {"Intercept": 1, "x": 0.3, "sd": 0.5},
        TABLE,
        logged,
        lambda p, s: {**p, "Intercept": p["Intercept"] + np.log(s)},
    ),
]
