"""Whole calls as users make them, with every default: in Python, and through the command."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import bitsec_jax as bj
from benchmarks.speed.timing import duration, in_fresh_process, once
from bitsec_jax import models
from bitsec_jax.cli import specs
from tests.contract.trees import random_tree

SMALL, LARGE = 200, 2000
CURVES = ["linear:x", "linear:x + I(x**2)"]
GAMMAS = ["glm:x, gamma", "glm:x + z, gamma"]


def table(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(n)
    data = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("xzabcd"))
    return data.assign(
        y=data.x + rng.normal(size=n),
        time=rng.gamma(3, np.exp(data.x / 2)),
        died=(rng.random(n) < 0.7).astype(int),
        count=rng.poisson(4, n) * (rng.random(n) < 0.7),
        site=np.arange(n) // 20,
        grade=np.digitize(data.x + rng.logistic(size=n), [-1, 0, 1]),
        species=[f"s{i}" for i in range(n)],
    )


def _many(data):
    pair = {"level": models.linear("1"), "line": models.linear("x")}
    return bj.select_many(data, pair, y="y", by="site").prevalence()


@cache
def _tree(n):
    return random_tree(n)[0]


def _on_tree(data):
    pair = {it: getattr(models.phylo, it)(_tree(len(data)), "x") for it in ("brownian", "pagel")}
    return bj.select("y", pair, data=data)


def _with_intervals(result):
    return result.estimates(), result.derive("a * exp(b)", model=result.best)


def _row(y, candidates, *flags, then=lambda result: result, **options):
    """The call in Python, and the command's arguments for the same."""

    def call(data):
        return then(bj.select(y, specs.candidates(candidates), data=data, **options))

    words = [word for spec in candidates for word in ("-m", spec)]
    return call, ["-y", getattr(y, "y", y), *words, *flags]


CALLS = {
    "Line and parabola, with margins and the check": _row("y", CURVES),
    "The same under `closest`": _row("y", CURVES, "--rule", "closest", rule="closest"),
    "Gamma regressions, and `predict`": _row(
        "time", GAMMAS, "--predict", "data.csv", then=lambda it: it.predict()
    ),
    "64 linear subsets, and `terms`": _row(
        "y", ["subsets:linear:x + z + a + b + c + d"], "--terms", then=lambda it: it.terms()
    ),
    "Three censored regressions": _row(
        bj.censored("time", event="died"),
        [f"glm:x, {it}" for it in ("weibull", "lognormal", "loglogistic")],
        *("--event", "died"),
    ),
    "Extra zeros, or a negative binomial": _row(
        "count", ["zero_inflated:poisson", "negative_binomial"]
    ),
    "A step, or a line": _row("y", ["steps:x", "linear:x"]),
    "Two curves, `estimates` and `derive`": _row(
        "time",
        [f"nonlinear:a * {it}, start={{a=3, b=0.5}}" for it in ("exp(b * x)", "(1 + b * x)")],
        then=_with_intervals,
    ),
    "Three truncated distributions": _row(
        bj.truncated("time", low=0.05),
        ["exponential", "weibull", "lognormal"],
        *("--truncated", "0.05,"),
    ),
    "A constant or a varying sd": _row("time", ["linear:x", "linear:x, sd=x"]),
    "Two ordinal regressions": _row("grade", ["glm:x, ordinal", "glm:x + z, ordinal"]),
    "Independent, AR(1) or MA(1) errors": _row(
        "y", ["linear:x", "linear:x, ar=1", "linear:x, ma=1"]
    ),
    "With and without a random slope": _row("y", ["mixed:x, site", "mixed:x, site, random=x"]),
    "Two models on a tree": (
        _on_tree,
        ["-y", "y", "-m", "phylo.brownian:x", "-m", "phylo.pagel:x", "--tree", "tree.nwk"],
    ),
    "Series of 20, and `prevalence`": (
        _many,
        ["-y", "y", "-m", "linear:1", "-m", "linear:x", "--by", "site"],
    ),
}


def calls(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    for name in list(CALLS)[:1] if args.quick else [it for it in CALLS if re.search(args.only, it)]:
        first, small, large = in_fresh_process(_in_python, name)
        with tempfile.TemporaryDirectory() as folder:
            table(SMALL).to_csv(Path(folder, "data.csv"), index=False)
            Path(folder, "tree.nwk").write_text(_tree(SMALL))
            cold, cached = (_command(folder, CALLS[name][1]) for _ in range(2))
        times = {"First": first, "Warm": small, f"Warm, n = {LARGE:,}": large}
        times |= {"Command": cold, "Command again": cached}
        yield {"Call": name} | {column: duration(it) for column, it in times.items()}


def _in_python(name: str) -> tuple[float, float, float]:
    times = [once(partial(CALLS[name][0], table(n)))[0] for n in (SMALL, SMALL, LARGE, LARGE)]
    return times[0], times[1], times[3]


def _command(folder: str, arguments: list[str]) -> float:
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(Path(folder, "cache"))}
    options = {"env": environment, "cwd": folder, "check": True, "capture_output": True}
    command = [sys.executable, "-m", "bitsec_jax", "select", "data.csv", *arguments]
    return once(partial(subprocess.run, command, **options))[0]
