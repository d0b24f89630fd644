"""Whole analyses, in calls that every release has, so that two releases can run them in turn.

As a program, it reads names from its input, and prints the seconds and the finding of each.
"""

import json
import sys
import time
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.models import paleo


def fossil_series(n, seed=0, steps=1.0, scatter=0.0):
    rng = np.random.default_rng([n, seed])
    tt, nn = np.cumsum(rng.gamma(3, size=n)), rng.integers(8, 57, n)
    tt = (tt - tt[0]) / np.ptp(tt)
    walk = np.cumsum(np.sqrt(steps * np.diff(tt, prepend=0)) * rng.normal(size=n))
    mm = walk + np.sqrt(1 / nn + scatter) * rng.normal(size=n)
    return pd.DataFrame({"mm": mm, "vv": 1.0, "nn": nn, "tt": tt})


def covariates(n):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["x", "z"])
    return table.assign(t=np.linspace(1, 25, n))


SKEWED = {it: getattr(models, it)() for it in ("gamma", "weibull", "lognormal")}
LOGISTIC = {it: models.glm(it, "binomial") for it in ("1", "x", "x + z")}
THREE = {it: getattr(paleo, it)() for it in ("stasis", "urw", "grw")}
TEN = {it: getattr(paleo, it)() for it in paleo.__all__}
CURVES = {
    "line": models.linear("t"),
    "growth": models.nonlinear("a + b * exp(c * t)", {"a": 0, "b": 0.1, "c": 0.15}),
    "power": models.nonlinear("a + b * (t / 25) ** c", {"a": 0, "b": 5, "c": 3}),
}
COUNTS = {
    "poisson": models.glm("x", "poisson"),
    "spread": models.glm("x", "negative_binomial"),
}
TAILS = {it: getattr(models, it)() for it in ("normal", "logistic", "laplace")}


def _own(draw, density):
    """A location and a scale with no closed-form fit."""
    return bj.Model(
        simulate=lambda key, p, design: p["location"] + p["scale"] * draw(key, (design.n,)),
        loglik=lambda p, y, design: density((y - p["location"]) / p["scale"]) - jnp.log(p["scale"]),
        start={"location": 0.0, "scale": 1.0},
        bounds={"scale": (0, None)},
    )


def _own_curve(mean, **start):
    return bj.Model(
        simulate=lambda key, p, d: mean(p, d["t"]) + p["sd"] * jax.random.normal(key, (d.n,)),
        loglik=lambda p, y, d: stats.norm.logpdf(y, mean(p, d["t"]), p["sd"]),
        start={**start, "sd": 1.0},
        bounds=dict.fromkeys([*start, "sd"], (0, None)),
    )


OWN = {
    "gumbel": _own(jax.random.gumbel, lambda z: -z - jnp.exp(-z)),
    "logistic": _own(jax.random.logistic, stats.logistic.logpdf),
    "normal": _own(jax.random.normal, stats.norm.logpdf),
}
OWN_CURVES = {
    "hyperbola": _own_curve(lambda p, t: p["top"] * t / (p["half"] + t), top=10.0, half=4.0),
    "asymptote": _own_curve(lambda p, t: -p["top"] * jnp.expm1(-t / p["half"]), top=9.0, half=5.0),
    "power": _own_curve(lambda p, t: p["top"] * t ** p["rise"], top=3.0, rise=0.3),
}


def study(candidates, truth, params, data, seed, **options):
    trials = 500 if seed else 60  # the first call is only to compile
    found = bj.study(
        candidates, truth=truth, params=params, data=data, trials=trials, seed=seed, **options
    )
    return f"power {found.table().power[0]:.2f}", found.record["simulated"]


def select(candidates, make, count, _, **options):
    """The same data sets each time, since another best model compiles another check."""
    found = [bj.select("mm", candidates, data=make(count + i), **options) for i in range(count)]
    left = np.mean([len(it.plausible) for it in found])
    return f"{left:.2g} left", sum(it.simulated for it in found)


@cache
def collection():
    lengths = np.random.default_rng(0).lognormal(3.1, 0.7, 300).clip(8, 200).astype(int)
    return [fossil_series(n, i) for i, n in enumerate(lengths)]


def compare_all(seed):
    best = [bj.compare("mm", THREE, data=it, criterion="aicc").best for it in collection()]
    return f"{best.count('urw')} walks", 0


def _gumbel(seed):
    return pd.DataFrame({"mm": np.random.default_rng(seed).gumbel(3, 2, 100)})


def _saturating(seed):
    table = covariates(40)
    return table.assign(
        mm=10 * table.t / (4 + table.t) + np.random.default_rng(seed).normal(0, 0.4, 40)
    )


def _studies(name, candidates, truth, data, *each, **options):
    return {
        f"`study`: {name} ({level})": partial(study, candidates, truth, params, data, **options)
        for level, params in zip(("weak", "fair", "clear"), each, strict=True)
    }


_FOSSILS = fossil_series(40).drop(columns="mm")
WORKLOADS = {
    **_studies(
        "gamma, Weibull, lognormal",
        SKEWED,
        "weibull",
        covariates(150),
        *({"shape": it, "scale": 1} for it in (1.35, 2.1, 60)),
    ),
    **_studies(
        "logistic regressions",
        LOGISTIC,
        "x + z",
        covariates(100),
        *({"Intercept": 0, "x": 1, "z": it} for it in (0.27, 0.55, 1.4)),
    ),
    **_studies(
        "three fossil models",
        THREE,
        "grw",
        _FOSSILS,
        *({"anc": 0, "vstep": 1, "mstep": it} for it in (2.1, 3.2, 7)),
        criterion="aicc",
    ),
    **_studies(
        "nonlinear curves",
        CURVES,
        "growth",
        covariates(30),
        *({"a": 0, "b": 0.3, "c": 0.15, "sd": it} for it in (0.9, 0.4, 0.12)),
    ),
    "`study`: Poisson and negative binomial regressions": partial(
        study, COUNTS, "spread", {"Intercept": 1, "x": 0.5, "size": 6}, covariates(60)
    ),
    "`study`: normal, logistic, Laplace": partial(
        study, TAILS, "normal", {"mean": 0, "sd": 1}, covariates(300)
    ),
    "`select`: ten fossil models (a walk)": partial(
        select, TEN, partial(fossil_series, 63), 1, criterion="aicc"
    ),
    "`select`: ten fossil models (stasis)": partial(
        select, TEN, partial(fossil_series, 40, steps=0, scatter=0.1), 1, criterion="aicc"
    ),
    "`select`: three distributions of one's own, five times": partial(select, OWN, _gumbel, 5),
    "`select`: three curves of one's own, five times": partial(select, OWN_CURVES, _saturating, 5),
    "`compare`: 300 fossil series, three models": compare_all,
}

if __name__ == "__main__":
    for line in sys.stdin:
        name, seed = json.loads(line)
        start = time.perf_counter()
        finding = WORKLOADS[name](seed)
        print(json.dumps([time.perf_counter() - start, *finding]), flush=True)
