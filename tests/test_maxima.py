"""A reported fit is the maximum, or there is an error that gives the cure."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.scipy import stats as jstats
from jax.scipy.special import gammaln
from scipy import optimize, stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.problem.data import bind_for_study
from tests.sets import sample

POSITIVE = (0, None)
T = np.arange(1.0, 13)
GROWTH = np.array([6.2, 6.4, 8.1, 9.3, 12.6, 17.0, 25.3, 38.0, 59.8, 94.9, 153.6, 249.5])
START = {"a": 0, "b": 1, "c": 0.1}
YEAR = np.arange(1871.0, 1971)
FLOW = np.where(YEAR < 1899, 1100, 850) + sample(0, 100, 0, 125)


def normal_loglik(residuals):
    return stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2))).sum()


def least_squares(curve, x, y, start):
    return normal_loglik(y - curve(x, *optimize.curve_fit(curve, x, y, start)[0]))


def unused(key, params, design):
    return jax.random.normal(key, (design.n,))


def replicate_fits(model, y, start):
    """The fits of a bootstrap, which get no check but the optimiser's own."""
    with jax.enable_x64(True):
        bound = bind_for_study({"": model}, pd.DataFrame(index=range(y.shape[1])))[""]
        start = {name: np.float64(value) for name, value in start.items()}
        return np.asarray(jax.jit(jax.vmap(bound.estimate, (0, None)))(y, start)[1])


@pytest.mark.parametrize("y", [GROWTH, GROWTH[::-1]], ids=["overflow", "underflow"])
@pytest.mark.slow
def test_a_curve_in_calendar_years_is_refused_with_a_cure_that_works(y):
    data = {"x": T + 2010}
    with pytest.raises(bj.InputError, match=r"write \(x - 2011\)"):
        bj.fit(y, models.nonlinear("a + b*exp(c*x)", START), data=data)
    cured = bj.fit(y, models.nonlinear("a + b*exp(c*(x - 2011))", START), data=data)
    assert cured.loglik == pytest.approx(2.021615, abs=1e-6)


def test_a_curve_finds_a_peak_far_from_its_start():
    x = np.arange(100.0)
    y = 2 * np.sin(0.9 * x + 1) + sample(0, 100, 0)
    best = least_squares(lambda x, b, w, p: b * np.sin(w * x + p), x, y, [2, 0.9, 1])
    fit = bj.fit(y, models.nonlinear("b*sin(w*x + p)", {"b": 1, "w": 0.1, "p": 0}), data={"x": x})
    assert fit.loglik == pytest.approx(best, abs=1e-6)


def level(params, design):
    return jnp.where(design["year"] < params["tau"], params["a"], params["b"])


STEP = bj.Model(
    lambda key, p, d: level(p, d) + p["sd"] * jax.random.normal(key, (d.n,)),
    lambda p, y, d: jstats.norm.logpdf(y, level(p, d), p["sd"]),
    start={"a": 1000, "b": 800, "tau": 1920.5, "sd": 100},
    bounds={"sd": POSITIVE},
)


@pytest.mark.slow
def test_a_parameter_with_no_gradient_is_refused_with_a_cure_that_works():
    with pytest.raises(bj.InputError, match=r"steps with tau.*restarts"):
        bj.fit(FLOW, STEP, data={"year": YEAR})
    cured = replace(STEP, restarts=[{"tau": tau} for tau in YEAR[1:] - 0.5])
    parts = (np.split(FLOW, [at]) for at in range(1, 100))
    best = max(normal_loglik(np.r_[a - a.mean(), b - b.mean()]) for a, b in parts)
    assert bj.fit(FLOW, cured, data={"year": YEAR}).loglik == pytest.approx(best, abs=1e-6)


@pytest.mark.slow
def test_check_model_finds_a_parameter_with_no_gradient():
    check = bj.check_model(STEP, data={"year": YEAR})
    assert not check.ok
    assert "steps with tau" in check.table().detail["fit is the maximum"]


def negative_binomial_loglik(params, y, design):
    size, mean = params["size"], params["mean"]
    ways = gammaln(y + size) - gammaln(size) - gammaln(y + 1)
    return ways + size * jnp.log(size / (size + mean)) + y * jnp.log(mean / (size + mean))


NEGATIVE_BINOMIAL = bj.Model(
    unused,
    negative_binomial_loglik,
    start={"mean": 1, "size": 1},
    bounds={"mean": POSITIVE, "size": POSITIVE},
    discrete=True,
)


def test_rounding_error_is_not_taken_for_a_maximum():
    y = np.random.default_rng(21).poisson(2, 900)
    poisson = stats.poisson.logpmf(y, y.mean()).sum()
    assert bj.fit(y, NEGATIVE_BINOMIAL).loglik == pytest.approx(poisson, abs=1e-3)


@pytest.mark.parametrize("size", [1e4, 1e7])
@pytest.mark.slow
def test_nor_in_replicates_that_start_near_the_limit(size):
    y = np.random.default_rng(0).poisson(2, (100, 50)).astype(float)
    sizes = np.geomspace(0.3, 1e6, 2000)[:, None]
    best = [stats.nbinom.logpmf(it, sizes, sizes / (sizes + it.mean())).sum(1).max() for it in y]
    found = replicate_fits(NEGATIVE_BINOMIAL, y, {"mean": 2, "size": size})
    assert found == pytest.approx(best, abs=1e-3)


def test_a_wall_does_not_stall_the_other_parameters():
    shifted = bj.Model(
        unused,
        lambda p, y, d: jstats.expon.logpdf(y, p["shift"], p["scale"]),
        start={"shift": 0, "scale": 1},
        bounds={"scale": POSITIVE},
    )
    y = 5 + np.random.default_rng(0).exponential(2, (100, 30))
    best = -30 * np.log(y.mean(axis=1) - y.min(axis=1)) - 30
    assert replicate_fits(shifted, y, shifted.start) == pytest.approx(best, abs=1e-3)


def test_nor_do_kinks():
    x, y = np.column_stack([T**0, T, np.sin(T)]), np.random.default_rng(0).laplace(3, 1, (40, 12))
    median = bj.Model(
        unused,
        lambda p, y, d: jstats.laplace.logpdf(y, p["a"] + p["b"] * T + p["c"] * np.sin(T)),
        start={"a": 0, "b": 0, "c": 0},
    )
    # Least absolute deviations, by the dual linear program.
    dual = [optimize.linprog(it, A_eq=x.T, b_eq=np.zeros(3), bounds=(-1, 1)).fun for it in y]
    assert replicate_fits(median, y, median.start) == pytest.approx(dual - 12 * np.log(2), abs=1e-3)


NORMAL = bj.Model(
    lambda key, p, d: p["mean"] + p["sd"] * jax.random.normal(key, (d.n,)),
    lambda p, y, d: jstats.norm.logpdf(y, p["mean"], p["sd"]),
    start={"mean": 0, "sd": 1},
    bounds={"sd": POSITIVE},
)


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda y, d: {"mean": y.mean(), "sd": y.std(ddof=1)}, "does not give the maximum"),
        (lambda y, d: ({"mean": y.mean(), "sd": y.std()}, -d.n * jnp.log(y.std())), "agree"),
    ],
)
def test_a_closed_form_that_is_not_the_maximum_is_refused(fit, cause):
    with pytest.raises(bj.InputError, match=cause):
        bj.fit(sample(0), replace(NORMAL, fit=fit))


def test_a_closed_form_may_keep_to_whole_numbers():
    def whole(y, design):
        return {"mean": jnp.round(y.mean()), "sd": jnp.sqrt(jnp.mean((y - y.mean().round()) ** 2))}

    y = sample(0, 50, 7.3)
    assert bj.fit(y, replace(NORMAL, fit=whole)).loglik == pytest.approx(normal_loglik(y - 7))


CAUCHY = bj.Model(
    lambda key, p, d: p["at"] + jax.random.cauchy(key, (d.n,)),
    lambda p, y, d: jstats.cauchy.logpdf(y, p["at"]),
    start={"at": 0.0},
)
CLUSTERS = np.r_[sample(0, 10, 0, 0.1), sample(1, 11, 30, 0.1)]


def test_a_higher_second_peak_is_found():
    highest = stats.cauchy.logpdf(CLUSTERS[:, None], np.linspace(29, 31, 20_001)).sum(0).max()
    fit = bj.fit(CLUSTERS, CAUCHY)
    assert fit.loglik == pytest.approx(highest, abs=1e-6)
    assert "wider search" in fit.notes[0]


def test_a_narrow_lead_may_not_rest_on_a_search_that_replicates_lack():
    pair = {"free": CAUCHY, "fixed": models.student_t(location=0, scale=1, df=1)}
    with pytest.raises(bj.InputError, match=r"several peaks.*'at': 29\.9.*restarts"):
        bj.select(CLUSTERS, pair, replicates=19)


def test_a_fit_that_ends_on_a_plateau_is_refused():
    def loglik(p, y, d):
        return jstats.norm.logpdf(y, p["a"] + p["b"] * jnp.exp(p["c"] * d["x"]), p["sd"])

    curve = bj.Model(unused, loglik, start={**START, "sd": 1}, bounds={"sd": POSITIVE})
    with pytest.raises(bj.InputError, match="origin"):
        bj.fit(GROWTH, curve, data={"x": T + 2010})
