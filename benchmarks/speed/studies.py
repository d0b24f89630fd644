"""Whole studies of the thesis's experiments, against the method in NumPy."""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np

import bitsec_jax as bj
from benchmarks import thesis
from benchmarks.families import gaussian
from benchmarks.speed import timing
from benchmarks.speed.timing import figure, per_unit, ratio
from tests import baseline

RNG = np.random.default_rng(0)
X = gaussian.counting(50)
STEPS = RNG.normal(size=(20, 50))
EXPERIMENTS = {
    "three normals": (
        gaussian.NORMALS,
        thesis.NORMAL_TRUTH,
        baseline.normals(50),
        0.214 + 1.124 * STEPS,
        20,
    ),
    "line, cubic": (
        gaussian.LINE_CUBIC,
        thesis.LINE_TRUTH,
        gaussian.line_and_cubic(X),
        167 + 1.9 * X.x.to_numpy() + 1.77 * STEPS,
        10,
    ),
    "three walks": (
        gaussian.WALKS,
        thesis.WALK_TRUTH,
        baseline.walks(50),
        (0.1 + 1.1 * STEPS).cumsum(axis=1),
        5,
    ),
}


def studies(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Selections a second in a study: n = 50, 999 replicates, alpha = 0.05."""
    for name, (candidates, truth, theirs, data, target) in EXPERIMENTS.items():
        for rule in ("strict", "thesis"):
            ours = _study_time(args, candidates, **truth, data=X, rule=rule)
            run = partial(baseline.study, theirs, data, [0.05], rule, 999, 0)
            yield _rates(
                f"{name}, `{rule}`", "baseline.py", ours, _each(run, args) / len(data), target
            )
    ours = _study_time(args, gaussian.NORMALS, **thesis.NORMAL_TRUTH, n=50)
    harder = _each(partial(_three_normals, EXPERIMENTS["three normals"][3]), args) / 20
    yield _rates("three normals, `strict`", "sufficient statistics", ours, harder, 2)
    # With a clear truth, no trial is settled by its first p-values.
    ours = _study_time(args, gaussian.NORMALS, truth="N2", params={"mean": 1, "sd": 2}, n=50)
    run = partial(baseline.study, baseline.normals(50), 1 + 2 * STEPS, [0.05], "strict", 999, 0)
    yield _rates("three normals, `strict`, power 1", "baseline.py", ours, _each(run, args) / 20, 20)


def _three_normals(data: np.ndarray) -> list:
    return [three_normals(y, RNG) for y in data]


def _rates(name: str, rival: str, ours: float, theirs: float, target: float) -> dict[str, object]:
    return {
        "Study": name,
        "NumPy version": rival,
        "Ours a second": figure(1 / ours),
        "NumPy a second": figure(1 / theirs),
        "Ratio": ratio(theirs, ours, target),
        "Target": f"{target}x",
    }


def _study_time(args: argparse.Namespace, candidates: dict, **options) -> float:
    """Warm seconds for each trial, from a study long enough to fill the device."""
    trials = 16
    bj.study(candidates, trials=256, **options)
    while (
        elapsed := timing.once(partial(bj.study, candidates, trials=trials, **options))[0]
    ) < args.seconds:
        trials *= 4
    return (
        min(elapsed, _each(partial(bj.study, candidates, trials=trials, **options), args)) / trials
    )


def _each(call, args: argparse.Namespace) -> float:
    return per_unit(lambda: (call(), 1)[1], args.seconds)


def three_normals(y, rng, replicates=999):
    """`strict` for the three normal models, on sufficient statistics and shared noise."""
    n = len(y)

    def score(mean, squares):
        return np.array([squares + n * mean**2, squares + 2, n * np.log(squares / n) + n + 4])

    def simulate(noise, mean, sd):
        means, squares = mean + sd * noise[0], sd**2 * noise[1]
        return means, squares, score(means, squares)

    def delta(scores, j):
        return scores[j] - np.minimum(scores[j - 1], scores[j - 2])

    first, second = (
        (rng.standard_normal(replicates) / np.sqrt(n), rng.chisquare(n - 1, replicates))
        for _ in range(2)
    )
    estimates = np.array([(0, 1), (y.mean(), 1), (y.mean(), y.std())])
    observed = score(y.mean(), n * y.var())
    best, p = observed.argmin(), 0
    from_best = simulate(first, *estimates[best])

    def mean_refit(j, means, squares):
        return np.array([means.mean(), np.sqrt(squares / n).mean() if j == 2 else 1])

    for j in {0, 1, 2} - {best}:
        values = [estimates[j]]
        if j:
            means, squares, scores = simulate(first, *estimates[j])
            won = delta(scores, best) < 0
            values.append(mean_refit(j, *from_best[:2]))
            if won.any():
                values.append(2 * estimates[j] - mean_refit(j, means[won], squares[won]))
        for value in values:
            hits = np.count_nonzero(delta(simulate(second, *value)[2], j) >= delta(observed, j))
            p = max(p, (1 + hits) / (1 + replicates))
    return best, p
