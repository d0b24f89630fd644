"""Nonlinear, segmented, mixed and autoregressive regression."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.families import Grid, Race
from bitsec_jax import models

# Data sets that a vectorised alternative fits at once, at n = 50.
BATCH = 2000
GROUP_SIZE = 5


def times(n):
    """n times from 1 to 25, in groups of five."""
    return pd.DataFrame({"t": np.linspace(1, 25, n), "g": np.arange(n) % (n // GROUP_SIZE)})


def noise(rng, table):
    return rng.normal(size=(max(BATCH * 50 // len(table), 8), len(table)))


def line(table):
    return np.column_stack([np.ones(len(table)), table.t])


def looped(fit, sample, count):
    """An alternative that fits data sets one at a time."""

    def run(rng, table):
        sets = max(count * 50 // len(table), 1)
        with warnings.catch_warnings(action="ignore"):
            for _ in range(sets):
                fit(sample(rng, table), table)
        return sets

    return run


def zoom(profile, low, high, count):
    """Maximise a profile for `count` data sets at once: a grid, then five parabolic steps."""
    grid = np.linspace(low, high, 12)
    best = grid[np.argmax([profile(np.full(count, x)) for x in grid], axis=0)]
    width = grid[1] - grid[0]
    for _ in range(5):
        width /= 4
        below, at, above = (profile(best + step) for step in (-width, 0, width))
        step = width * (above - below) / (2 * abs(2 * at - above - below))
        best = np.clip(best + np.clip(step, -4 * width, 4 * width), low, high)
    return profile(best)


def line_squares(moments):
    """The residual sum of squares, from the cross products of (1, t, y) along the last axes."""
    (a, b, c), (_, d, e), (*_, f) = np.moveaxis(moments, (-2, -1), (0, 1))
    return f - c**2 / a - (e - b * c / a) ** 2 / (d - b**2 / a)


def cross_products(x, y, lagged_x=None, lagged_y=None):
    """For each row of y, the symmetric products of (x, y) with themselves or their lags."""
    u, v = (x, y) if lagged_x is None else (lagged_x, lagged_y)
    products = np.empty((len(y), 3, 3))
    products[:, :2, :2] = (x.T @ u + u.T @ x) / 2
    products[:, :2, 2] = products[:, 2, :2] = (y @ u + v @ x) / 2
    products[:, 2, 2] = np.einsum("ij,ij->i", y, v)
    return products


# a + b exp(c t)

GROWTH = {"a": 0.0, "b": 0.07, "c": 0.2}
exponential = models.nonlinear("a + b * exp(c * t)", GROWTH)


def growth(t, a, b, c):
    return a + b * np.exp(c * t)


def sample_growth(rng, table):
    return growth(table.t.to_numpy(), **GROWTH) + rng.normal(size=len(table))


def curve_fit(y, table):
    from scipy.optimize import curve_fit

    curve_fit(growth, table.t.to_numpy(), y, list(GROWTH.values()), maxfev=10_000)
    np.linalg.lstsq(line(table), y)


def numpy_growth(rng, table):
    """Gauss-Newton on c, with a and b solved for, until every data set has converged."""
    t = table.t.to_numpy()
    y = growth(t, **GROWTH) + noise(rng, table)
    line_squares(cross_products(line(table), y))
    y -= y.mean(axis=1, keepdims=True)
    c, gain = np.full((len(y), 1), GROWTH["c"]), np.inf

    def dot(a, b):
        return np.einsum("ij,ij->i", a, b)[:, None]

    while np.max(gain) > 1e-8:
        column = np.exp(c * t)
        slope = column * t
        column -= column.mean(axis=1, keepdims=True)
        squares = dot(column, column)
        b = dot(column, y) / squares
        slope -= slope.mean(axis=1, keepdims=True) + dot(slope, column) / squares * column
        descent, curvature = dot(slope, y), dot(slope, slope)
        c, gain = c + descent / (b * curvature), descent**2 / curvature
    return len(y)


# Broken lines

BENT = {"intercept": 0, "slope": 0.1, "change1": 0.6, "break1": 9, "sd": 1}
BENT_TWICE = BENT | {"change2": -0.9, "break2": 18}


def bent(table, params):
    t = table.t.to_numpy()
    hinges = [
        params[f"change{k}"] * np.maximum(t - params[f"break{k}"], 0)
        for k in (1, 2)
        if f"break{k}" in params
    ]
    return params["intercept"] + params["slope"] * t + sum(hinges)


def sample_bent(params):
    return lambda rng, table: bent(table, params) + rng.normal(size=len(table))


def piecewise(breaks):
    def fit(y, table):
        import piecewise_regression

        piecewise_regression.Fit(table.t.to_numpy(), y, n_breakpoints=breaks)
        np.linalg.lstsq(line(table), y)

    return fit


def numpy_one_break(rng, table):
    """The exact search, from running sums over separate lines on the left and the right."""
    t = table.t.to_numpy()
    y = bent(table, BENT) + noise(rng, table)
    line_squares(cross_products(line(table), y))
    knot, before = t[3:-2], t[2:-3]

    def pieces(t, y):
        count = np.arange(1, len(t) + 1)
        centre = t.cumsum() / count
        total = y.cumsum(axis=1)
        return count, centre, (t**2).cumsum() - count * centre**2, total, (y * t).cumsum(axis=1)

    sides = (
        [part[..., 2:-3] for part in pieces(t, y)],
        [part[..., ::-1][..., 3:-2] for part in pieces(t[::-1], y[:, ::-1])],
    )
    explained = jump = change = variance = 0
    for sign, (count, centre, squares, total, moment) in zip((-1, 1), sides, strict=True):
        slope = (moment - centre * total) / squares
        explained = explained + total**2 / count + slope**2 * squares
        jump = jump + sign * (total / count + slope * (knot - centre))
        change, variance = (
            change + sign * slope,
            variance + 1 / count + (knot - centre) ** 2 / squares,
        )
    crossing = jump * (jump + change * (before - knot)) < 0
    np.max(explained - ~crossing * jump**2 / variance, axis=1)
    return len(y)


# A random intercept

GROUPED = {"Intercept": 1, "t": 0.1, "sd_group": 0.7, "sd": 1}


def grouped(rng, table, z):
    effects = rng.normal(size=(*z.shape[:-1], table.g.max() + 1))
    return 1 + 0.1 * table.t.to_numpy() + 0.7 * effects[..., table.g.to_numpy()] + z


def sample_grouped(rng, table):
    return grouped(rng, table, rng.normal(size=len(table)))


def mixed_lm(y, table):
    import statsmodels.api as sm

    sm.MixedLM(y, line(table), table.g.to_numpy()).fit(reml=False)
    sm.OLS(y, line(table)).fit()


def numpy_mixed(rng, table):
    """The profile likelihood of groups of one size, from sums within and between them."""
    y, x, n = grouped(rng, table, noise(rng, table)), line(table), len(table)
    groups = n // GROUP_SIZE
    total = cross_products(x, y)
    sums = (
        x.reshape(GROUP_SIZE, groups, 2).sum(axis=0),
        y.reshape(-1, GROUP_SIZE, groups).sum(axis=1),
    )
    between = cross_products(*sums) / GROUP_SIZE
    line_squares(total)

    def profile(log_inflation):
        squares = line_squares(total + np.expm1(-log_inflation)[:, None, None] * between)
        return -n * np.log(squares) - groups * log_inflation

    return len(zoom(profile, 0, 6, len(y)))


# AR(1) errors

CORRELATED = {"Intercept": 1, "t": 0.1, "ar1": 0.5, "sd": 1}


def correlated(table, z):
    from scipy.signal import lfilter

    z[..., 0] /= np.sqrt(1 - 0.5**2)
    return 1 + 0.1 * table.t.to_numpy() + lfilter([1], [1, -0.5], z)


def sample_correlated(rng, table):
    return correlated(table, rng.normal(size=len(table)))


def arima(y, table):
    import statsmodels.api as sm

    sm.tsa.ARIMA(y, table.t.to_numpy(), order=(1, 0, 0)).fit()
    sm.OLS(y, line(table)).fit()


def numpy_autoregressive(rng, table):
    """The exact profile likelihood, from lagged cross products."""
    y, x = correlated(table, noise(rng, table)), line(table)
    total, inner = cross_products(x, y), cross_products(x[1:-1], y[:, 1:-1])
    lagged = cross_products(x[1:], y[:, 1:], x[:-1], y[:, :-1])
    line_squares(total)

    def profile(z):
        a = np.tanh(z)[:, None, None]
        squares = line_squares(total - 2 * a * lagged + a**2 * inner)
        return -len(table) * np.log(squares) + np.log(1 - a[:, 0, 0] ** 2)

    return len(zoom(profile, -4, 4, len(y)))


def race(name, model, params, sample, alternatives, **options):
    """A model against a straight line, with the model true."""
    candidates = {"line": models.linear("t"), "model": model}
    return Race(name, candidates, sample, alternatives, "model", params, times, **options)


RACES = [
    race(
        "nonlinear",
        exponential,
        GROWTH | {"sd": 1},
        sample_growth,
        {"SciPy curve_fit": looped(curve_fit, sample_growth, 200), "NumPy": numpy_growth},
    ),
    race(
        "segmented, one break",
        models.segmented("t", 1),
        BENT,
        sample_bent(BENT),
        {
            "piecewise-regression": looped(piecewise(1), sample_bent(BENT), 1),
            "NumPy": numpy_one_break,
        },
    ),
    race(
        "segmented, two breaks",
        models.segmented("t", 2),
        BENT_TWICE,
        sample_bent(BENT_TWICE),
        {"piecewise-regression": looped(piecewise(2), sample_bent(BENT_TWICE), 1)},
        largest=5_000,
    ),
    race(
        "mixed",
        models.mixed("t", "g"),
        GROUPED,
        sample_grouped,
        {"statsmodels": looped(mixed_lm, sample_grouped, 10), "NumPy": numpy_mixed},
    ),
    race(
        "AR(1) errors",
        models.linear("t", ar=1),
        CORRELATED,
        sample_correlated,
        {"statsmodels": looped(arima, sample_correlated, 10), "NumPy": numpy_autoregressive},
    ),
]


def grids(n):
    """Truths near where the models meet. Effects shrink with n, so that they stay hard to see."""
    table, unit = times(n), (20 / n) ** 0.5
    straight = {"intercept": 0, "slope": 0.3, "sd": 1}

    def once(change, at=13):
        return straight | {"change1": change * unit, "break1": at}

    def twice(first, second, at=(9, 18)):
        return once(first, at[0]) | {"change2": second * unit, "break2": at[1]}

    def curve(rise, c):
        return {"a": 0, "b": rise * unit / (np.exp(25 * c) - np.exp(c)), "c": c, "sd": 1}

    yield Grid(
        "no break, one, two",
        {name: models.segmented("t", k) for k, name in enumerate(["none", "one", "two"])},
        [
            ("none", straight),
            *(("one", params) for params in [once(0.05), once(0.3), once(1.5), once(1.5, 21)]),
            *(
                ("two", params)
                for params in [twice(0.05, -0.05), twice(1.5, 0.05), twice(0.5, -0.5)]
            ),
        ],
        table,
        replicates=199 if n < 100 else 99,
    )
    yield Grid(
        "two breaks, a + b exp(c t)",
        {"breaks": models.segmented("t", 2), "exponential": exponential},
        [
            *(("exponential", curve(*shape)) for shape in [(7, 0.01), (10, 0.2), (40, 0.15)]),
            *(
                ("breaks", params)
                for params in [
                    twice(0.02, 0.02),
                    twice(0.15, 0.9, (12, 20)),
                    twice(0.7, 3, (12, 20)),
                ]
            ),
        ],
        table,
        replicates=199 if n < 100 else 99,
    )
    level = {"Intercept": 0, "t": 0.1, "sd": 1}
    yield Grid(
        "with and without a random intercept",
        {"without": models.linear("t"), "with": models.mixed("t", "g")},
        [("without", level), *(("with", level | {"sd_group": sd}) for sd in (0.05, 0.3, 0.6))],
        table,
    )
    yield Grid(
        "AR(1), random walk, trend",
        {"ar": models.linear("1", ar=1), "walk": models.random_walk(), "trend": models.linear("t")},
        [
            *(
                ("ar", {"Intercept": 0, "ar1": a, "sd": 1})
                for a in (0, 0.4, 1 - 4 / n, 1 - 0.2 / n)
            ),
            ("walk", {"start": 0, "sd": 1}),
            *(("trend", level | {"t": slope * unit}) for slope in (0, 0.05, 0.2)),
        ],
        table,
    )


GRIDS = [grid for n in (20, 100) for grid in grids(n)]
