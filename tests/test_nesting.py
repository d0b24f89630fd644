"""A likelihood-ratio test takes only nested models."""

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
def test_nested_models_are_tested(small, large):
    result = bj.likelihood_ratio("y", small, large, data=DATA, replicates=299)
    gain = bj.fit("y", large, data=DATA).loglik - bj.fit("y", small, data=DATA).loglik
    assert result.statistic == pytest.approx(2 * gain)
