"""Every distribution, censored and truncated, against SciPy."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.numerics import incomplete
from bitsec_jax.numerics.censoring import censoring_times, estimated_follow_up
from bitsec_jax.problem.data import bind_for_study
from tests.contract.distributions import ROWS, SCIPY, built

TRUTHS = {row.name: row.params for row in ROWS} | {"normal": {"mean": 3, "sd": 2}}


def frozen(family, params):
    dist, *arguments = SCIPY[family](**params)
    return dist(*arguments)


def loglik(dist, y, event, low, high):
    discrete = hasattr(dist, "pmf")
    terms = dist.logpmf(y) if discrete else dist.logpdf(y)
    terms = np.where(event, terms, np.log(np.maximum(dist.cdf(high) - dist.cdf(y), 1e-300)))
    return np.sum(terms - np.log(dist.cdf(high) - dist.cdf(low - discrete)))


def draw(model, params, scheme, n):
    with jax.enable_x64(True):
        (bound,) = bind_for_study({"": model}, pd.DataFrame(index=range(n)), scheme).values()
        held = bound.unnamed({name: np.float64(value) for name, value in params.items()})
        return jax.device_get(jax.jit(type(bound).sample)(bound, jax.random.key(3), held))


def check(family, shares, censored):
    truth, n = TRUTHS[family], 300
    dist = frozen(family, truth)
    low, high = (
        it if share else end
        for it, share, end in zip(
            dist.ppf([it or 0.5 for it in shares]), shares, (-np.inf, np.inf), strict=True
        )
    )
    at = dist.ppf(np.random.default_rng(0).uniform(0.55, 0.85, n))
    scheme = bj.truncated(low=low, high=high) if any(shares) else None
    scheme = bj.censored(scheme, at=at) if censored else scheme
    drawn = draw(built(family), truth, scheme, n)
    y, event = (drawn.value, drawn.event > 0) if censored else (drawn, np.ones(n, bool))

    # Each row's place in its own distribution is uniform.
    step = hasattr(dist, "pmf")
    first, last = (
        np.where(event, dist.cdf(y - step), dist.cdf(y)),
        np.where(event, dist.cdf(y), dist.cdf(high)),
    )
    places = first + np.random.default_rng(1).random(n) * (last - first)
    assert (
        stats.kstest(
            places, stats.uniform(dist.cdf(low - step), dist.cdf(high) - dist.cdf(low - step)).cdf
        ).pvalue
        > 1e-4
    )

    response = bj.truncated(y, low, high) if any(shares) else y
    fit = bj.fit(bj.censored(response, event) if censored else response, built(family))
    assert fit.k == len(truth)

    def loss(values):
        with np.errstate(all="ignore"):
            found = loglik(
                frozen(family, dict(zip(truth, values, strict=True))), y, event, low, high
            )
        return -found if np.isfinite(found) else np.inf

    ours = [min(fit.params[name], 1e7) for name in truth]
    assert fit.loglik == pytest.approx(-loss(ours), abs=1e-4)
    found = optimize.minimize(
        loss, list(truth.values()), method="Nelder-Mead", options={"maxfev": 120}
    )
    assert fit.loglik > -found.fun - 1e-6


# These are slow to compile, or barely identified, when they are both.
CENSORED, TRUNCATED = (
    ["student_t", "beta", "gamma", "pareto"],
    ["negative_binomial", "beta_binomial", "gev"],
)


@pytest.mark.parametrize("family", [it for it in TRUTHS if it not in CENSORED + TRUNCATED])
@pytest.mark.slow(keep=[0, 5])
def test_censored_and_truncated_below(family):
    check(family, (0.2, None), censored=True)


@pytest.mark.parametrize("family", [*TRUNCATED, "pareto"])
@pytest.mark.slow
def test_truncated_below(family):
    check(family, (0.2, None), censored=False)


@pytest.mark.parametrize("family", ["lognormal", "weibull", "gamma", "poisson"])
@pytest.mark.slow
def test_truncated_at_both_ends(family):
    check(family, (0.3, 0.95), censored=False)


@pytest.mark.parametrize("family", CENSORED)
@pytest.mark.slow
def test_censored_alone(family):
    check(family, (None, None), censored=True)


def test_truncated_above_alone():
    check("normal", (None, 0.7), censored=False)


def test_a_power_law_is_the_limit_of_lognormal_and_weibull_tails():
    rng = np.random.default_rng(0)
    tails = {"lognormal": models.lognormal(), "weibull": models.weibull()}
    at_limit = 0
    for _ in range(12):
        y = 5e6 * (1 + rng.pareto(1.5, 200))
        found = bj.compare(bj.truncated(y, low=5e6), {"pareto": models.pareto(scale=5e6), **tails})
        gains = np.array([found.loglik[name] - found.loglik["pareto"] for name in tails])
        # The logarithms are exponential under a power law, and both rivals narrow their spread.
        is_wide = np.log(y / 5e6).std() > np.log(y / 5e6).mean()
        assert np.all(abs(gains) < 1e-6) if is_wide else np.all(gains > 0)
        assert any("power law" in note for note in found.notes) == is_wide
        at_limit += is_wide
    assert 0 < at_limit < 12


@pytest.mark.slow
def test_a_lognormal_tail_is_not_taken_for_a_power_law():
    rng = np.random.default_rng(1)
    candidates = {"pareto": models.pareto(scale=3), "lognormal": models.lognormal()}
    for _ in range(5):
        y = rng.lognormal(0, 1, 5000)
        y = y[y > 3][:200]
        assert bj.select(bj.truncated(y, low=3), candidates, replicates=199).decision != "pareto"


def test_incomplete_functions_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-2, 4.5, (2, 2000))
    shares = stats.norm.cdf(rng.uniform(-7, 7, 2000))
    x, t = stats.gamma.ppf(shares, a), stats.beta.ppf(shares, a, b)
    with jax.enable_x64(True):
        found = jax.device_get(
            [incomplete.gamma_tails(a, x), incomplete.beta_tails(a, b, t, 1 - t)]
        )
    for tails, dist, at in zip(found, (stats.gamma(a), stats.beta(a, b)), (x, t), strict=True):
        usable = (at > 1e-250) & (abs(at - 1) > 1e-6)
        np.testing.assert_allclose(tails[0][usable], dist.logcdf(at)[usable], rtol=1e-7, atol=1e-10)
        np.testing.assert_allclose(tails[1][usable], dist.logsf(at)[usable], rtol=1e-7, atol=1e-10)


def test_censoring_times_follow_kaplan_meier_beyond_a_rows_own_time():
    rng = np.random.default_rng(0)
    times, events = np.ceil(rng.exponential(10, 40)), rng.random(40) < 0.6
    with jax.enable_x64(True):
        uniform = (np.arange(4000)[:, None] + np.full(40, 0.5)) / 4000
        drawn = np.asarray(censoring_times(uniform, estimated_follow_up(times, events)))
    assert np.all(drawn[:, ~events] == times[~events])
    # An event comes just before a censoring at the same time.
    curve = stats.ecdf(stats.CensoredData.right_censored(times - 0.5 * events, events)).sf
    for row in np.flatnonzero(events):
        later = np.arange(times[row], times.max() + 1)
        expected = curve.evaluate(later) / curve.evaluate(times[row] - 0.5)
        np.testing.assert_allclose(np.mean(drawn[:, [row]] > later, axis=0), expected, atol=1e-3)
