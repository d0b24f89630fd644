"""The Gaussian sets of the thesis and some larger ones, with truths that are hard for them."""

import numpy as np
import pandas as pd

from bitsec_jax import models

NORMALS = {"N0": models.normal(mean=0, sd=1), "N1": models.normal(sd=1), "N2": models.normal()}
WALKS = {
    "stasis": models.stasis(),
    "random": models.random_walk(start=0),
    "directed": models.directed_walk(start=0),
}
POWERS = ["x", "I(x ** 2)", "I(x ** 3)", "I(x ** 4)"]
POLYNOMIALS = {f"degree {d}": models.linear(" + ".join(["1", *POWERS[:d]])) for d in range(5)}
LINE_CUBIC = {"cubic": POLYNOMIALS["degree 3"], "line": POLYNOMIALS["degree 1"]}
KNOTS = ["x", "maximum(x - 10, 0)", "maximum(x - 20, 0)"]
GROWTH = "exp(0.2 * x)"
KNOTS_GROWTH = {"knots": models.linear(" + ".join(KNOTS)), "growth": models.linear(GROWTH)}


def counting(n):
    return pd.DataFrame({"x": np.arange(1.0, n + 1)})


def normal_truths():
    yield "N0", {}
    for mean in (0.01, 0.05, 0.1, 0.2, 0.3, 0.5):
        yield "N1", {"mean": mean}
    for mean in (0, 0.05, 0.214, 0.5):
        for sd in (0.9, 0.99, 1.02, 1.124):
            yield "N2", {"mean": mean, "sd": sd}


def walk_truths():
    yield from (("stasis", {"mean": mean, "sd": 1}) for mean in (0, 0.5, 1, 2, 5))
    yield "random", {"sd": 1}
    for drift in (0.001, 0.03, 0.1, 0.2, 0.4, 0.8):
        yield "directed", {"drift": drift, "sd": 1}


def polynomial(degree, top, lower, n):
    """Coefficients with the given sizes, in standard errors, on orthogonal polynomials."""
    powers = np.vander(counting(n).x, degree + 1, increasing=True)
    coefficients = np.linalg.solve(np.linalg.qr(powers).R, [*[lower] * degree, top])
    return {**dict(zip(["Intercept", *POWERS], coefficients, strict=False)), "sd": 1}


def knotted(b):
    """The knotted line nearest to b exp(0.2 x)."""
    x = counting(25).x
    columns = np.column_stack([np.ones(25), x, np.maximum(x - 10, 0), np.maximum(x - 20, 0)])
    coefficients = np.linalg.lstsq(columns, b * np.exp(0.2 * x))[0]
    return {**dict(zip(["Intercept", *KNOTS], coefficients, strict=True)), "sd": 1}


SIZES = 0.01, 0.5, 1, 2, 3
GROWTHS = 0.001, 0.01, 0.02, 0.05, 0.07, 0.1, 0.2
# Each has a name, its models, truths over which the error rate must hold, and its covariates.
GRIDS = [
    ("three normals", NORMALS, list(normal_truths()), counting(50)),
    ("stasis, random walk, directed walk", WALKS, list(walk_truths()), counting(15)),
    (
        "line, cubic",
        LINE_CUBIC,
        [("line", polynomial(1, 5, 5, 35))]
        + [("cubic", polynomial(3, size, size, 35)) for size in SIZES],
        counting(35),
    ),
    (
        "known knots, exponential growth",
        KNOTS_GROWTH,
        [("knots", knotted(b)) for b in GROWTHS]
        + [("growth", {"Intercept": 0, GROWTH: b, "sd": 1}) for b in GROWTHS],
        counting(25),
    ),
    (
        "polynomials of degree 0 to 4",
        POLYNOMIALS,
        [
            (f"degree {degree}", polynomial(degree, top, lower, 30))
            for degree in range(5)
            for top, lower in ((0.01, 0.01), (0.01, 5), (1, 1), (2, 5))
        ],
        counting(30),
    ),
]
