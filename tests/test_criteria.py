"""Criteria against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as jstats
from scipy import special, stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.numerics.edges import find_edges
from tests.sets import LINE, LINE_CUBIC, NORMALS, counting, margin, sample

DATA = {"x": np.linspace(0, 4, 20)}
Y = sample(0, 20) + DATA["x"]
CONJUGATE = {"N0": NORMALS["N0"], "N1": NORMALS["N1"], "line": models.linear("x")}


def normal_inverse_gamma(p):
    """Coefficients N(0, 4 sd^2) and a variance InvGamma(3, 2), as a density of sd."""
    variance = p["sd"] ** 2
    coefficients = jstats.norm.logpdf(jnp.array([p["Intercept"], p["x"]]), 0, 2 * p["sd"]).sum()
    return coefficients + jnp.log(4 * variance**-4 * 2 * p["sd"]) - 2 / variance


PRIORS = {"N1": lambda p: jstats.norm.logpdf(p["mean"], 0, 0.5), "line": normal_inverse_gamma}
X = np.column_stack([np.ones(20), DATA["x"]])


def test_marginal_likelihoods_of_conjugate_models():
    result = bj.compare(Y, CONJUGATE, data=DATA, criterion="marginal", priors=PRIORS)
    exact = [
        stats.norm.logpdf(Y).sum(),
        stats.multivariate_normal(cov=np.eye(20) + 0.25).logpdf(Y),
        stats.multivariate_t(shape=2 / 3 * (np.eye(20) + 4 * X @ X.T), df=6).logpdf(Y),
    ]
    table = result.table().loc[list(CONJUGATE)]
    assert (table.score_se <= 0.05).all()
    assert (np.abs(table.score + 2 * np.array(exact)) <= 4 * table.score_se + 1e-9).all()
    assert np.log(result.bayes_factor("line", "N1")) == pytest.approx(exact[2] - exact[1], abs=0.05)
    odds = result.weights({"N1": 1e3})
    assert odds["line"] / odds["N1"] == pytest.approx(result.bayes_factor("line", "N1") / 1e3)


@pytest.mark.slow
def test_dic_of_conjugate_models():
    table = bj.compare(Y, CONJUGATE, data=DATA, criterion="dic", priors=PRIORS).table()
    table = table.loc[list(CONJUGATE)]
    shrunk = -2 * stats.norm.logpdf(Y, Y.sum() / 24).sum()
    precision = X.T @ X + np.eye(2) / 4
    mean = np.linalg.solve(precision, X.T @ Y)
    shape, rate = 13, 2 + (Y @ Y - mean @ precision @ mean) / 2
    mean_deviance = (
        20 * (np.log(2 * np.pi * rate) - special.digamma(shape))
        + np.sum((Y - X @ mean) ** 2) * shape / rate
        + np.trace(np.linalg.solve(precision, X.T @ X))
    )
    mean_sd = np.sqrt(rate) * special.poch(shape, -0.5)
    p_d = mean_deviance + 2 * stats.norm.logpdf(Y, X @ mean, mean_sd).sum()
    exact = [-2 * stats.norm.logpdf(Y).sum(), shrunk + 2 * 20 / 24, mean_deviance + p_d]
    assert (table.score_se <= 0.05).all()
    assert (np.abs(table.score - exact) <= 4 * table.score_se + 1e-9).all()
    assert list(table.p_d) == pytest.approx([0, 20 / 24, p_d], abs=0.05)


def test_a_prior_with_edges_that_cut_off_the_estimate():
    y, pair = sample(0, 20, 1.0), {name: NORMALS[name] for name in ("N0", "N1")}
    prior = {"N1": lambda p: jstats.uniform.logpdf(p["mean"], -0.5, 1)}
    inside = np.diff(stats.norm.cdf([-0.5, 0.5], y.mean(), 20**-0.5))[0]
    exact = stats.norm.logpdf(y, y.mean()).sum() + np.log(inside * np.sqrt(2 * np.pi / 20))
    score = bj.compare(y, pair, criterion="marginal", priors=prior).scores["N1"]
    assert -score / 2 == pytest.approx(exact, abs=0.05)


def box(p):
    return jstats.uniform.logpdf(p["mean"], -1, 8) + jstats.uniform.logpdf(p["sd"], 0, 30)


@pytest.mark.parametrize(("mean", "sd"), [(9, 6), (7.2, 0.3), (-2, 0.1), (3, 40), (50, 40)])
@pytest.mark.slow
def test_a_posterior_that_piles_up_at_the_edges_of_its_prior(mean, sd):
    y, pair = sample(1, 30, mean, sd), {name: NORMALS[name] for name in ("N0", "N2")}
    means, sds = np.linspace(-1, 7, 4001)[:, None], np.geomspace(0.05, 30, 1001)
    squares = y.var() + (y.mean() - means) ** 2
    loglik = -30 * (np.log(sds * np.sqrt(2 * np.pi)) + squares / 2 / sds**2)
    mass, *moments = (
        np.trapezoid(np.trapezoid(term * np.exp(loglik - loglik.max()), sds), means[:, 0])
        for term in (1, loglik, means, sds)
    )
    mean_loglik, *centre = np.divide(moments, mass)
    for criterion, most_error, exact in (
        ("marginal", 0.03, -2 * (loglik.max() + np.log(mass / 8 / 30))),
        ("dic", 0.05, -4 * mean_loglik + 2 * stats.norm.logpdf(y, *centre).sum()),
    ):
        found = bj.compare(y, pair, criterion=criterion, priors={"N2": box}).table().loc["N2"]
        assert found.score_se < most_error
        assert found.score == pytest.approx(exact, abs=4 * found.score_se)


def test_edges_are_those_of_a_box_alone():
    def ordered(x):
        return jnp.log((x[0] < x[1]) * (abs(x[2] - 3) < 2) * (x[3] > -40))

    with jax.enable_x64(True):
        low, high = find_edges(ordered, 4)
    assert list(low) == pytest.approx([-np.inf, -np.inf, 1, -40])
    assert list(high) == pytest.approx([np.inf, np.inf, 5, np.inf])


def test_eics_penalty_is_aiccs_for_linear_models():
    eic, aicc = (bj.compare(Y, LINE_CUBIC, data=DATA, criterion=c).table() for c in ("eic", "aicc"))
    assert (eic.score_se <= 0.5).all()
    assert (np.abs(eic.score - aicc.score) <= 4 * eic.score_se).all()


def test_aicc2_uses_the_unbiased_precision():
    residuals = Y - X @ np.linalg.lstsq(X, Y)[0]
    exact = -2 * stats.norm.logpdf(residuals, 0, np.sqrt(residuals @ residuals / 16)).sum() + 6
    assert bj.compare(Y, LINE_CUBIC, data=DATA, criterion="aicc2").scores["line"] == pytest.approx(
        exact
    )


def test_evidence_ratios_and_bands():
    result = bj.compare(Y, NORMALS, criterion=lambda loglik, k, n: 100 + 4 * k**2 + k)
    assert result.evidence_ratio("N0", "N1") == pytest.approx(np.exp(2.5))
    assert list(result.support()) == ["substantial", "considerably less", "essentially none"]
    with pytest.raises(bj.InputError, match="'marginal' or 'bic'"):
        result.bayes_factor("N0", "N1")


@pytest.mark.parametrize("criterion", ["eic", "dic", "marginal"])
@pytest.mark.slow(keep=[0])
def test_simulated_criteria_hold_the_error_rate(criterion):
    pair = {name: NORMALS[name] for name in ("N0", "N1")}
    shared = {"criterion": criterion, "priors": {"N1": PRIORS["N1"]}, "replicates": 39}
    options = {"n": 20, "trials": 600, "batch": 1, "errors_only": True}
    error = bj.study(pair, truth="N0", params={}, **shared, **options).table().error[0]
    assert error == pytest.approx(0.05, abs=margin(0.05, 600, 3))
    assert bj.select(Y, pair, **shared).plausible == ["N1"]


def test_a_penalty_changes_no_p_value_between_two_nested_models():
    options = {"data": counting(35), "criterion": ["aic", "aicc", "aicc2", "bic"], "rule": "thesis"}
    table = bj.study(LINE_CUBIC, truth="line", params=LINE, alpha=0.01, **options).table()
    assert table.error.nunique() == 1
