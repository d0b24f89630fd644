"""Where `strict` tries a rival: a box's faces, an interval's ends, and only where defined."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.engine import negligible
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.evidence.pairs import observed
from bitsec_jax.problem.data import prepare

FIRST, SECOND = np.random.default_rng(0).normal(size=(2, 30))
CORRELATED = pd.DataFrame({"a": FIRST, "b": 0.9 * FIRST + 0.19**0.5 * SECOND})
GROUPS = pd.DataFrame({"g": np.repeat([0, 1, 2], 10), "x": np.repeat([0.0, 1, 2], 10)})
MIXED = {"level": models.mixed("1", "g"), "slope": models.mixed("x", "g")}
SERIES = pd.DataFrame({"t": np.arange(15.0)})
AR = {"level": models.linear("1", ar=1), "slope": models.linear("t", ar=1)}


def assert_holds(candidates, truth, params, data, trials, **options):
    options |= {"trials": trials, "replicates": 99, "errors_only": True}
    table = bj.study(candidates, truth=truth, params=params, data=data, **options).table()
    assert table.error.max() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / trials)


def alone(y, model, data):
    return observed(prepare(y, {"model": model}, data), 199, 0, "aic", False)[0]


@in_float64
def faces(y, model, data, box):
    evidence = alone(y, model, data)
    candidates, trials = evidence.candidates, evidence.trials
    found = negligible.outside(candidates, trials, 0, trials.estimates[0], box, True)
    return [{k: v[0] for k, v in candidates.named(0, value).items()} for value, _ in found]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.slow
def test_a_face_has_the_best_fit_with_its_parameter_held(family):
    noise = np.random.default_rng(1).normal(size=30)
    y = noise if family == "gaussian" else (noise > 0) * 1.0
    model = models.linear("a + b") if family == "gaussian" else models.glm("a + b", family)
    reference = sm.families.Gaussian() if family == "gaussian" else sm.families.Binomial()
    for edge, found in zip((-3, 4), faces(y, model, CORRELATED, {"a": (-3, 4)}), strict=True):
        rest = sm.add_constant(CORRELATED.b)
        held = sm.GLM(y, rest, reference, offset=edge * CORRELATED.a).fit()
        expected = [edge, *held.params]
        assert [found[name] for name in ("a", "Intercept", "b")] == pytest.approx(
            expected, abs=1e-4
        )
        if family == "gaussian":
            assert found["sd"] == pytest.approx(np.sqrt(held.deviance / 30), 1e-4)


@pytest.mark.slow
def test_a_face_is_fitted_through_a_loop_that_has_no_reverse_gradient():
    def loglik(params, y, design):
        mean = jax.lax.while_loop(lambda it: it > 1e9, lambda it: it / 2, params["mean"])
        return jax.scipy.stats.norm.logpdf(y, mean, params["sd"])

    model = bj.Model(
        lambda key, p, design: p["mean"] + p["sd"] * jax.random.normal(key, (design.n,)),
        loglik,
        start={"mean": 0.0, "sd": 1.0},
        bounds={"sd": (0, None)},
        fit=lambda y, design: {"mean": y.mean(), "sd": y.std()},
    )
    (found,) = faces(FIRST, model, None, {"mean": (-np.inf, 1)})
    assert found["sd"] == pytest.approx(np.sqrt(np.mean((FIRST - 1) ** 2)), 1e-4)


@pytest.mark.slow
def test_an_infinite_estimate_lies_inside_a_box_that_is_open_above():
    y = np.random.default_rng(3).binomial(40, 0.1, 100)
    pair = {"poisson": models.poisson(), "spread": models.negative_binomial()}
    result = bj.select(y, pair, negligible={"spread": {"size": (4, None)}}, replicates=199)
    assert (result.params["spread"]["size"], result.decision) == (np.inf, "poisson")


@pytest.mark.slow
def test_negligible_holds_its_error_with_correlated_coefficients():
    pair = {"none": models.linear("1"), "both": models.linear("a + b")}
    params = {"Intercept": 0, "a": [0.51, 1], "b": [-0.5, -1], "sd": [0.5, 1]}
    box = {"both": {"a": (-0.5, 0.5), "b": (-0.5, 0.5)}}
    assert_holds(pair, "both", params, CORRELATED, 1000, negligible=box)


@pytest.mark.slow
def test_the_error_holds_with_three_groups():
    assert_holds(MIXED, "level", {"Intercept": 0, "sd_group": 3, "sd": 1}, GROUPS, 4000)


@pytest.mark.slow
def test_the_error_holds_near_a_unit_root():
    assert_holds(AR, "level", {"Intercept": 0, "ar1": 0.995, "sd": 1}, SERIES, 4000)


@in_float64
def ends(y, model, data):
    evidence = alone(y, model, data)
    return [evidence.candidates.named(0, it.params) for it in evidence.ends(0) if it.needed[0]]


def test_the_ends_are_those_of_the_profile_likelihood():
    y = np.array([-3.0, 1, 4])[GROUPS.g] + FIRST
    same = np.equal.outer(*[GROUPS.g.to_numpy()] * 2)

    def profile(sd_group):
        def loss(sd):
            covariance = sd_group**2 * same + sd**2 * np.eye(30)
            return -stats.multivariate_normal.logpdf(y - y.mean(), cov=covariance)

        return -optimize.minimize_scalar(loss, bounds=(0.1, 5)).fun

    best = bj.fit(y, MIXED["level"], data=GROUPS)
    low, high = (end["sd_group"][0] for end in ends(y, MIXED["level"], GROUPS))
    assert low < best.params["sd_group"] < high
    drops = [best.loglik - profile(end) for end in (low, high)]
    assert drops == pytest.approx([stats.chi2.ppf(0.95, 1) / 2] * 2, abs=0.05)


def test_parameters_that_the_data_fix_have_no_ends_to_try():
    assert ends(np.random.default_rng(2).gamma(3, size=100), models.gamma(), None) == []


@pytest.mark.slow
def test_a_study_counts_the_same_in_any_batch():
    options = {"params": {"Intercept": 0, "ar1": 0.3, "sd": 1}, "trials": 60, "replicates": 99}
    data = pd.DataFrame({"t": np.arange(30.0)})  # at this length only some trials have ends
    one, many = (bj.study(AR, truth="level", data=data, batch=b, **options) for b in (1, 16))
    pd.testing.assert_frame_equal(one.table(), many.table())
    assert one.record["simulated"] == many.record["simulated"]


def retention(curve):
    """Recall out of 100, with a chance that passes 1 for some values inside its bounds."""
    return bj.Model(
        lambda key, p, design: jax.random.binomial(key, 100, curve(p, design["t"])),
        lambda p, y, design: jax.scipy.stats.binom.logpmf(y, 100, curve(p, design["t"])),
        start={"a": 0.5, "b": 0.2},
        bounds={"a": (0, None), "b": (0, None)},
        discrete=True,
    )


@pytest.mark.slow
def test_a_rival_is_never_simulated_where_it_is_undefined():
    pair = {
        "power": retention(lambda p, t: p["a"] * t ** -p["b"]),
        "exponential": retention(lambda p, t: p["a"] * jnp.exp(-p["b"] * t)),
    }
    data = {"t": [1, 3, 6, 9, 12, 18], "y": [94, 77, 40, 26, 24, 16]}
    results = [bj.select("y", pair, data=data, replicates=199, seed=seed) for seed in range(8)]
    assert len({result.decision for result in results}) == 1
    assert max(result.p_value for result in results) < 0.05
    assert not any(np.isnan(it.differences).all() for r in results for it in r.rivals.values())


def test_a_report_of_failures_names_the_model_and_the_values():
    def fit(y, design):
        return {"mean": jnp.where(y[0] > y.mean() + 0.5, jnp.nan, y.mean())}

    fragile = bj.Model(
        lambda key, p, design: p["mean"] + jax.random.normal(key, (design.n,)),
        lambda p, y, design: jax.scipy.stats.norm.logpdf(y, p["mean"]),
        start={"mean": 0.0},
        fit=fit,
    )
    y = np.sort(FIRST) + 5
    result = bj.select(y, {"fragile": fragile, "zero": models.normal(mean=0, sd=1)}, replicates=199)
    said = " ".join(str(result).split())
    assert "The fit of fragile failed in" in said
    assert f"of 199 data sets simulated from fragile at mean = {y.mean():.4g}." in said
    assert "simulated from zero at mean = 0, sd = 1." in said
