"""Each kind of bad input raises an error that names its cause."""

import numpy as np
import pytest

import bitsec_jax as bj
from bitsec_jax import models
from tests.sets import NORMALS, THESIS_TRUTH, WALKS, sample

Y = [1.2, 1.9, 3.4, 3.9, 6.1, 8.2, 12.5, 17.9]
DATA = {"speed": np.arange(1, 9), "dist": Y}
DEGREES = {
    f"degree {d}": models.linear(" + ".join(f"I(speed**{p + 1})" for p in range(d)))
    for d in (1, 2, 3)
}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y": [1, 2, np.nan, 4, 3], "models": WALKS}, "missing in row 3.*order"),
        ({"y": [1, np.inf, 2, 4]}, "infinite in row 2"),
        ({"y": [1, "two", 3]}, "Row 2, column 'y': 'two' is not a number"),
        ({"y": [[1, 2], [3, 4]]}, "one-dimensional"),
        ({"y": [1.5]}, "too few observations"),
        ({"y": []}, "too few observations"),
        ({"y": [3, 3, 3, 3]}, "constant"),
        ({"y": 0.1 * DATA["speed"] + 0.7, "models": DEGREES, "data": DATA}, "perfectly"),
        ({"y": "dsit", "data": DATA}, "column 'dsit'. Did you mean 'dist'"),
        ({"y": "dist"}, "give the table"),
        ({"models": DEGREES}, "needs the column 'speed'"),
        ({"models": DEGREES, "data": {"Speed": Y}}, "Did you mean 'Speed'"),
        ({"models": DEGREES, "data": {"speed": [1, 2]}}, "8 values, but data has 2"),
        ({"models": DEGREES, "data": {"speed": [*range(7), "n/a?"]}}, "Row 8.*'n/a"),
        ({"models": {"a": models.normal()}}, "at least two models"),
        ({"models": [models.normal(), models.stasis()]}, "map names to models"),
        ({"models": {"a": models.normal, "b": models.stasis()}}, r"Call it: normal\(\)"),
        ({"alpha": 0}, "alpha must lie strictly between 0 and 1"),
        ({"alpha": 5}, "alpha must lie strictly between 0 and 1"),
        ({"replicates": 9}, "no p-value could reach alpha.*at least 19"),
        ({"replicates": 10**9}, "limit of 10,000,000"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"rule": "strikt"}, "Did you mean 'strict'"),
        ({"rule": lambda evidence, alpha: evidence.scores}, "A rule returns booleans"),
        ({"preference": "bic"}, "A preference is a function"),
        ({"preference": lambda scores: scores.min()}, "returns one whole number"),
        ({"preference": lambda scores: int(scores.argmin())}, "Preference '<lambda>'"),
        ({"preference": lambda scores: scores.argmin() - 3}, "an index from 0 to 2"),
        ({"preference": lambda scores: 3}, "an index from 0 to 2"),
        ({"criterion": "waic"}, "Unknown criterion"),
        ({"criterion": lambda loglik, k, n: np.log(n)}, "jnp.log"),
        ({"criterion": "marginal"}, "needs a prior for 'N1' and 'N2'"),
        ({"criterion": "aicc2"}, "not for 'N0' and 'N1'"),
        ({"negligible": {"N2": {"mu": (0, 1)}}}, "parameter in negligible 'mu'"),
        ({"negligible": {"N2": {"mean": (1, 0)}}}, "low < high"),
        (
            {"y": Y[:5], "models": DEGREES, "data": {"speed": range(5)}, "criterion": "aicc"},
            "too few for 'degree 2' and 'degree 3'",
        ),
    ],
)
def test_select(changes, cause):
    with pytest.raises(bj.InputError, match=cause):
        bj.select(**{"y": Y, "models": NORMALS, **changes})


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: models.normal(sigma=1), "Unknown parameter 'sigma'"),
        (lambda: models.normal(sd=0), "sd must be positive"),
        (lambda: models.linear("speed +* 2"), "Cannot read the formula"),
        (lambda: models.linear("speed + speed^2"), r"Write I\(speed\*\*2\)"),
        (lambda: models.linear("speed + I(speed^2)"), r"written with \*\*"),
        (lambda: models.linear("log(speed - 1)"), "infinite or undefined"),
        (lambda: models.linear("speed", sped=1), "Did you mean 'speed'"),
        (lambda: models.linear("sin(dist) ~ speed"), "Cannot invert"),
        (lambda: models.linear("sqrt(dist - 2) ~ speed"), "undefined at y = 1.2"),
        (lambda: models.linear("speed ~ dist"), "explains 'speed', but y is 'dist'"),
    ],
)
def test_models(build, cause):
    with pytest.raises(bj.InputError, match=cause):
        bj.fit("dist", build(), data=DATA)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"truth": "N3"}, "Unknown truth 'N3'"),
        ({"params": {"mean": 0}}, "needs a value for sd"),
        ({"params": {"mean": 0, "sd": 1, "df": 2}}, "Unknown parameter 'df'"),
        ({"params": {"mean": 0, "sd": [1, -1]}}, "sd = -1.0 is outside"),
        ({"params": {"mean": 0, "sd": 0}}, "sd = 0.0 is outside"),
        ({"truth": "N1", "params": {"mean": 0, "sd": 2}}, "fixed at 1"),
        ({"n": None}, "Give n"),
        ({"n": 1}, "too few observations"),
        ({"n": 10**10}, "limit of 10,000,000"),
        ({"data": {"x": sample(0, 7)}}, "n is 50, but data has 7 rows"),
        ({"trials": 10**12}, "limit of 1,000,000,000"),
        ({"trials": 10**9, "replicates": 10**7}, "limit of 1e\\+14"),
        ({"batch": 10**9}, "does not fit.*the limit"),
        ({"n": list(range(5, 5000)), "params": {"mean": [0, 1, 2], "sd": 1}}, "limit of 10,000"),
        ({"alpha": []}, "at least 1 value"),
        ({"rule": "vuong"}, "compares two models"),
        ({"executor": 4}, "must be a dask"),
    ],
)
def test_study(changes, cause):
    with pytest.raises(bj.InputError, match=cause):
        bj.study(NORMALS, **{**THESIS_TRUTH, "n": 50, **changes})
