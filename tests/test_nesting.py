"""Which models contain which: the verdict heeds it, and a likelihood-ratio test needs it."""

from itertools import combinations, permutations

import numpy as np
import pytest

import bitsec_jax as bj
from bitsec_jax import models
from tests.sets import rayleigh, rayleigh_fit

DATA = {
    "x": np.arange(1, 13),
    "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8],
    "y": [2.9, 2.1, 3.4, 3.9, 6.1, 8.2, 12.5, 15.9, 21.3, 25.2, 32.8, 38.1],
}
PARABOLA = models.linear("x + I(x**2)")


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (models.linear("z"), PARABOLA),
        (models.linear("log(x)"), models.linear("x + I(x**2) + I(x**3)")),
        (models.exponential(), models.lognormal()),
    ],
    ids=repr,
)
def test_models_that_are_not_nested_are_refused(small, large):
    with pytest.raises(bj.InputError, match="not nested, use select or vuong"):
        bj.likelihood_ratio("y", small, large, data=DATA, replicates=299)


def test_a_study_refuses_them_too():
    pair = {"z": models.linear("z"), "parabola": PARABOLA}
    truth = {"truth": "z", "params": {"Intercept": 0, "z": 0, "sd": 1}}
    with pytest.raises(bj.InputError, match="not nested"):
        bj.study(pair, **truth, data=DATA, rule="chi_square", trials=50, replicates=299)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (models.linear("I(2 * x + 1)"), PARABOLA),
        (models.linear("x"), models.nonlinear("a + b*exp(c*x)", {"a": 0, "b": 1, "c": 0.1})),
        (rayleigh(fit=rayleigh_fit), models.weibull()),
    ],
    ids=["renamed", "in the limit", "own"],
)
@pytest.mark.slow(keep=[0])
def test_nested_models_are_tested(small, large):
    result = bj.likelihood_ratio("y", small, large, data=DATA, replicates=299)
    gain = bj.fit("y", large, data=DATA).loglik - bj.fit("y", small, data=DATA).loglik
    assert result.statistic == pytest.approx(2 * gain)


def test_a_line_that_fits_suspiciously_well_is_not_decided():
    y = [1.3, 1.9, 3.2, 3.8, 5.1, 5.9, 7.1, 7.9, 9.2, 9.8, 11.1, 11.7]
    pair = {"line": models.linear("x"), "parabola": PARABOLA}
    result = bj.select(y, pair, data={"x": DATA["x"]})
    assert (result.decision, result.plausible, result.simplest) == (None, list(pair), "line")


@pytest.mark.parametrize(
    ("small", "large", "params"),
    [
        (models.poisson(), models.negative_binomial(), {"rate": 3}),
        (models.glm("1", "binomial"), models.glm("x", "binomial"), {"Intercept": 0}),
        (models.linear("1"), models.linear("1", ar=1), {"Intercept": 0, "sd": 1}),
        (rayleigh(fit=rayleigh_fit), models.weibull(), {"scale": 2}),
    ],
    ids=repr,
)
@pytest.mark.slow(keep=[0])
def test_a_special_case_is_never_decided(small, large, params):
    options = {"data": {"x": np.arange(30.0)}, "alpha": 0.3, "trials": 100, "replicates": 39}
    found = bj.study({"small": small, "large": large}, truth="small", params=params, **options)
    assert found.table().decided_small[0] == 0


@pytest.mark.slow
def test_plausible_is_closed_under_containment():
    subsets = [set(it) for size in range(4) for it in combinations("abc", size)]
    candidates = {" + ".join(["1", *sorted(it)]): it for it in subsets}
    linear = {name: models.linear(name) for name in candidates}
    for seed in range(15):
        rng = np.random.default_rng(seed)
        data = dict(zip("abc", rng.normal(size=(3, 20)), strict=True))
        y = rng.normal(size=20) + 0.5 * data["a"]
        result = bj.select(y, linear, data=data, alpha=0.3, replicates=99, check=False)
        for small, large in permutations(candidates, 2):
            if candidates[small] < candidates[large]:
                assert result.p_values[large] >= result.p_values[small]
        for name, rival in result.rivals.items():
            assert rival.contains_best == (candidates[result.best] < candidates[name])
