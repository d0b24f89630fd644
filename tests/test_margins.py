"""How much a larger model could still matter, and the decisions that `negligible` makes of it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import bitsec_jax as bj
from bitsec_jax import models
from tests.sets import NORMALS, WALKS, margin, sample

# R's `cars` (Ezekiel 1930).
SPEED = (
    "4 4 7 7 8 9 10 10 10 11 11 12 12 12 12 13 13 13 13 14 14 14 14 15 15 15 16 16 17 17 17 18 18 "
    "18 18 19 19 19 20 20 20 20 20 22 23 24 24 24 24 25"
)
DIST = (
    "2 10 4 22 16 10 18 26 34 17 28 14 20 24 28 26 34 34 46 26 36 60 80 20 26 54 32 40 32 40 50 42 "
    "56 76 84 36 46 68 32 48 52 56 64 66 54 70 92 93 120 85"
)
CARS = pd.DataFrame({"speed": SPEED.split(), "dist": DIST.split()}).astype(float)
STEPS = {name: WALKS[name] for name in ("random", "directed")}


def test_the_parabola_for_cars():
    pair = {"line": models.linear("speed"), "parabola": models.linear("speed + I(speed**2)")}
    result = bj.select("dist", pair, data=CARS, check=False)
    assert result.margins == {"parabola": pytest.approx(0.173783, abs=1e-5)}
    _, *limits = result.extras["parabola"]
    exact = smf.ols("dist ~ speed + I(speed**2)", CARS).fit().conf_int().iloc[2]
    assert limits == pytest.approx(list(exact))
    assert "at most 18% of the variation" in " ".join(str(result).split("\n\n")[0].split())


@pytest.mark.parametrize("seed", range(4))
def test_linear_margins_are_the_noncentral_fs(seed):
    rng, alpha, n = np.random.default_rng(seed), (0.05, 0.01)[seed % 2], 40
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["y", "a", "b", "c"])
    small, large = (smf.ols(f"y ~ {it}", data).fit() for it in ("a", "a + b + c"))
    f = large.compare_f_test(small)[0]

    def excess(gain):
        return stats.ncf.cdf(f, 2, n - 4, n * gain / (1 - gain)) / stats.f.cdf(f, 2, n - 4) - alpha

    pair = {"small": models.linear("a"), "large": models.linear("a + b + c")}
    result = bj.select("y", pair, data=data, alpha=alpha)
    assert result.margins["large"] == pytest.approx(optimize.brentq(excess, 1e-6, 0.9), abs=1e-5)
    assert not result.extras


def test_the_interval_where_the_extra_parameter_is_an_sd():
    y = sample(0, sd=1)
    result = bj.select(y + 1, {name: NORMALS[name] for name in ("N1", "N2")}, replicates=9999)
    name, low, high = result.extras["N2"]
    assert (name, low < y.std() < high) == ("sd", True)
    assert high - low == pytest.approx(2 * 1.96 * y.std() / 10, rel=0.1)


@pytest.mark.slow
def test_simulated_margins_cover_the_gain():
    """Negative binomial counts, of which the nearest Poisson has the same mean."""
    truth, counts = stats.nbinom(6, 6 / 11), np.arange(200)
    divergence = truth.pmf(counts) @ (truth.logpmf(counts) - stats.poisson.logpmf(counts, 5))
    pair = {"poisson": models.poisson(), "spread": models.negative_binomial()}
    draws = truth.rvs((80, 30), np.random.default_rng(0))
    found = [bj.select(y, pair, replicates=199, check=False).margins for y in draws]
    assert sum(map(bool, found)) > 10
    missed = [it.get("spread", 1) < -np.expm1(-2 * divergence) for it in found]
    assert np.mean(missed) < 0.05 + margin(0.05, 80, 2)


def test_negligible_is_met_exactly_at_the_margin():
    y = sample(1, 200, 0, 1).cumsum()
    reach = bj.select(y, STEPS).margins["directed"]
    decisions = [bj.select(y, STEPS, negligible=it * reach).decision for it in (0.99, 1.01)]
    assert decisions == [None, "random"]


def test_negligible_gives_power_and_holds_at_the_edge():
    options = {"n": 300, "negligible": 0.05, "trials": 2000, "replicates": 199}
    walk = bj.study(STEPS, truth="random", params={"sd": 1}, **options).table()
    assert walk.power[0] == pytest.approx(0.95, abs=margin(0.95, 2000))
    edge = {"drift": np.sqrt(0.05 / 0.95), "sd": 1}
    found = bj.study(STEPS, truth="directed", params=edge, **options).table()
    assert 0 < found.decided_random[0] < 0.05 + margin(0.05, 2000, 2)


def test_sample_size_needs_negligible_for_a_special_case():
    options = {"truth": "random", "params": {"sd": 1}, "power": 0.8, "replicates": 199}
    assert "special case" in bj.sample_size(STEPS, **options).reason

    def power(n):
        """The margin is under 0.05 when F is under the value that gives alpha."""

        def excess(f):
            return stats.ncf.cdf(f, 1, n - 1, n / 19) / stats.f.cdf(f, 1, n - 1) - 0.05

        return stats.f.cdf(optimize.brentq(excess, 1e-6, 50), 1, n - 1)

    assert power(bj.sample_size(STEPS, negligible=0.05, **options).n) == pytest.approx(
        0.8, abs=0.05
    )


@pytest.mark.parametrize("given", [0, 1, 5, -0.1, True, "5%"])
def test_negligible_must_be_a_share(given):
    with pytest.raises(bj.InputError, match="negligible"):
        bj.select(sample(0), STEPS, negligible=given)
