"""Fossil series against SciPy on the dense likelihood, and their error rates on real designs."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from benchmarks.families import Grid, Race
from bitsec_jax.models import paleo
from tests.dense_fossils import SETS, candidates, dense_loglik, design, sample

SERIES = Path(__file__).resolve().parents[3] / "shared/data/fossils/series"
TRIALS = 1900  # for a standard error of 0.005
WALK = {"anc": 0.0, "vstep": 1.0}


def scipy_loop(size, most_fits=8):
    """What paleoTS does: L-BFGS-B from moment estimates, for every model and every shift.

    Ten models take hundreds of fits, so a call makes a random few and returns their share.
    """
    models = {name: model.bound(design(20)) for name, model in candidates(size).items()}

    def run(rng, table):
        y, t, error = sample(rng, table), table["tt"].values, 1 / table["nn"].values
        fits = [
            (name, shift)
            for name, model in models.items()
            for shift in (range(7, len(y) - 6) if "shift1" in model.names else [0])
        ]
        chosen = rng.permutation(len(fits))[:most_fits]
        for name, shift in (fits[index] for index in chosen):
            names = models[name].names
            _climb(name, [it for it in names if it != "shift1"], shift, y, t, error)
        return len(chosen) / len(fits)

    return run


def _climb(name, free, shift, y, t, error):
    def loss(values):
        return -dense_loglik(name, y, t, error, dict(zip(free, values, strict=True), shift1=shift))

    positive = {"omega": y.var(), "vstep": np.sum(np.diff(y) ** 2), "alpha": 3.0}
    positive |= dict.fromkeys(["vstep_trait", "vstep_opt"], positive["vstep"] / 2)
    guess = {"anc": y[0], "mstep": y[-1] - y[0], "r": 0.0, **positive}
    paces = (0, 50) if name == "accelerating" else (-500, 0)
    bounds = [paces if it == "r" else (1e-6 if it in positive else None, None) for it in free]
    return optimize.minimize(loss, [guess.get(it, y.mean()) for it in free], bounds=bounds)


@cache
def diagonalised(n):
    table = design(n)
    t, error = table["tt"].values, np.diag(1 / table["nn"].values)
    return linalg.eigh(np.eye(n), error), linalg.eigh(np.minimum.outer(t, t), error)


def vectorised(rng, table, count=500):
    """The three models in NumPy: diagonalise once, score a grid, and zoom in by parabolas."""
    y, t = sample(rng, table, count), table["tt"].values
    white, steps = diagonalised(len(table))
    for (spectrum, basis), degree in ((white, 0), (steps, 0), (steps, 1)):
        _profile(y @ basis, basis.T @ np.vander(t, degree + 1), spectrum)
    return count


def _profile(z, columns, spectrum):
    """The least deviance over x = log(1 + variance * largest eigenvalue), for each row of z."""
    p = columns.shape[1]
    pairs = (columns[:, :, None] * columns[:, None]).reshape(len(columns), -1)

    def weights(x):
        return 1 / (1 + np.expm1(x)[..., None] * spectrum / spectrum.max())

    def deviance(x):
        w = weights(x)
        cross = (w * z) @ columns
        solved = np.linalg.solve((w @ pairs).reshape(*x.shape, p, p), cross[..., None])[..., 0]
        return np.sum(w * z**2 - np.log(w), axis=-1) - np.sum(cross * solved, axis=-1)

    grid = np.linspace(0, 16, 48)
    w = weights(grid)
    whitener = np.linalg.inv(np.linalg.cholesky((w @ pairs).reshape(-1, p, p)))
    fitted = z @ (whitener @ columns.T * w[:, None]).reshape(-1, len(columns)).T
    table = z**2 @ w.T - np.log(w).sum(axis=1) - (fitted**2).reshape(len(z), -1, p).sum(axis=-1)
    x = grid[table.argmin(axis=1)]
    for h in (0.1, 0.01):
        left, centre, right = deviance(x + h * np.array([[-1], [0], [1]]))
        step = h * (left - right) / (2 * np.maximum(left - 2 * centre + right, 1e-12))
        x = np.maximum(x + step.clip(-grid[1], grid[1]), 0)
    return deviance(x)


def _race(size, alternatives, **options):
    return Race(
        f"fossil series, {size} models",
        candidates(size),
        sample,
        {"SciPy loop": scipy_loop(size), **alternatives},
        "urw",
        WALK,
        design,
        n=63,
        largest=1000,
        criterion="aicc",
        **options,
    )


RACES = [_race("three", {"NumPy": vectorised}), _race("ten", {}, replicates=199)]
RACES += [_race(size, {}, replicates=199) for size in ("paced", "moving")]


def truths(table):
    """For each model, processes from far below the sampling error to far above it."""
    pooled = np.average(table["vv"], weights=table["nn"] - 1)
    error, duration = np.median(pooled / table["nn"]), np.ptp(table["tt"])
    sd, rate = np.sqrt(error), error / duration

    def steps(size, trend=None):
        return {"vstep": size * rate} | ({} if trend is None else {"mstep": trend * sd / duration})

    def level(size):
        return {"theta": 0.0, "omega": size * error}

    def pulled(size, pull, distance):
        alpha = pull / duration
        return {"anc": 0.0, "vstep": size * rate, "theta": distance * sd, "alpha": alpha}

    start, shift = {"anc": 0.0}, {"shift1": len(table) // 2}
    jump = {"theta1": 0.0, "theta2": 2 * sd}
    return {
        "strict_stasis": [{"theta": 0.0}],
        "stasis": [level(size) for size in (0.03, 1, 100)],
        "urw": [start | steps(size) for size in (0.1, 5, 1000)],
        "grw": [start | steps(*it) for it in ((0.1, 0.3), (3, 4), (20, 10), (1000, 10))],
        "ou": [pulled(*it) for it in ((0.1, 3, 1), (30, 0.3, 0), (1000, 10, 30))],
        "accelerating": [
            start | steps(size) | {"r": it / duration} for size, it in ((3, 2), (1, 7))
        ],
        "decelerating": [
            start | steps(size) | {"r": -it / duration} for size, it in ((30, 2), (1000, 7))
        ],
        "moving_optimum": [
            start | {"alpha": it / duration, "vstep_trait": own * rate, "vstep_opt": 300 * rate}
            for it, own in ((2, 3), (50, 1000))
        ],
        "punctuation": [jump | {"omega": size * error} | shift for size in (0.1, 30)],
        "stasis_urw": [level(it) | steps(10 * it) | shift for it in (0.1, 30)],
        "stasis_grw": [level(it) | steps(10 * it, 4) | shift for it in (0.1, 30)],
        "urw_stasis": [start | steps(10 * it) | level(it) | shift for it in (0.1, 30)],
        "grw_stasis": [start | steps(10 * it, 4) | level(it) | shift for it in (0.1, 30)],
    }


def _grid(size, series):
    table = pd.read_csv(SERIES / f"{series}.csv")[["vv", "nn", "tt"]]
    chosen = [(name, params) for name in SETS[size] for params in truths(table)[name]]
    name = f"fossil series, {size} models"
    return Grid(
        name,
        candidates(size),
        chosen,
        table,
        "aicc",
        trials=2000 if size == "three" else TRIALS,
        replicates=99,
    )


DESIGNS = "mandarina_aperture", "pleuriocardia_ribs", "stephanodiscus_ribs"
PLAN = [
    *((size, series) for size in ("three", "five") for series in DESIGNS),
    ("ten", DESIGNS[0]),
    ("paced", DESIGNS[1]),
    ("moving", DESIGNS[0]),
]
# The real series are not ours to ship.
GRIDS = [_grid(*entry) for entry in PLAN] if SERIES.is_dir() else []
LEVELS = {"theta1": 0, "theta2": 0.3, "omega": 0.02, "shift1": 12}
GRIDS.append(
    Grid(
        "fossil series, jumps and a covariate",
        {
            "stasis": paleo.stasis(),
            "one": paleo.punctuation(),
            "two": paleo.punctuation(2),
            "covariate": paleo.covariate("z"),
        },
        [
            *(("stasis", {"theta": 0, "omega": it}) for it in (0.002, 1)),
            ("one", LEVELS),
            ("two", LEVELS | {"theta3": 0.6, "shift2": 24}),
            *(("covariate", {"b0": 0, "b1": it, "evar": 0.02}) for it in (0.1, 0.3)),
        ],
        design(36).assign(z=np.sin(np.linspace(-2, 2, 36))),
        "aicc",
        TRIALS,
        99,
    )
)
