"""Stopping early gives the verdict of all the replicates, from far fewer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.engine import cores, sequential
from bitsec_jax.engine.stopping import Stopping
from bitsec_jax.selection import effort
from tests.sets import LINE_CUBIC, NORMALS, WALKS, counting, margin, sample


def chances_of_stopping(plan, p, share):
    """For each look: the replicates, and the chance to stop there with each number of hits."""
    going, last = np.ones(1), 0
    for look, drawn in enumerate(plan.looks):
        going = np.convolve(going, stats.binom.pmf(np.arange(drawn - last + 1), drawn - last, p))
        below, above = (it[:, 0] for it in plan.verdicts(look, np.arange(drawn + 1), share))
        yield drawn, going * below, going * above
        going, last = going * ~(below | above), drawn


@pytest.mark.parametrize("replicates", [19, 199, 499, 999, 1999, 4999])
@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.1, 0.3])
def test_the_rest_would_change_a_verdict_less_than_once_in_100_000(alpha, replicates):
    plan = Stopping((alpha,), replicates)
    most = np.sum((1 + np.arange(replicates + 1)) / (1 + replicates) <= alpha) - 1
    for p in alpha * (1 + np.linspace(-2, 2, 9) / np.sqrt(alpha * replicates)).clip(0.1, 3):
        changed = stopped = 0
        for drawn, below, above in chances_of_stopping(plan, p, 1 / 2):
            rest, room = stats.binom(replicates - drawn, p), most - np.arange(drawn + 1)
            changed += below @ rest.sf(room) + above @ rest.cdf(room)
            stopped += below.sum() + above.sum()
        assert changed < 1e-5
        assert stopped == pytest.approx(1)


@pytest.mark.parametrize("risk", [0.1, 1e-3])
def test_a_risk_bounds_the_chance_of_either_verdict_at_alpha(risk):
    plan = Stopping((0.05,), 5000, risk=risk, endless=True)
    ends = [(low.sum(), high.sum()) for _, low, high in chances_of_stopping(plan, 0.05, 1)]
    assert np.all((risk / 10 < np.sum(ends, axis=0)) & (np.sum(ends, axis=0) <= risk))


@pytest.fixture
def always_slow(monkeypatch):
    monkeypatch.setattr(effort, "_QUICK", 0)


def series(seed):
    rng = np.random.default_rng(seed)
    return np.cumsum(rng.normal(rng.uniform(0, 0.8), size=20)) + rng.normal(0, 2, 20)


@pytest.mark.parametrize(
    "options", [{}, {"negligible": 0.3}, {"negligible": {"directed": {"drift": (-0.7, 0.7)}}}]
)
@pytest.mark.slow(keep=[0, 1])
def test_select_reaches_the_verdict_of_all_the_replicates(always_slow, monkeypatch, options):
    monkeypatch.setattr(sequential, "FEW", 1999)  # so that both try the same values
    monkeypatch.setattr(effort, "FEW", 32)
    for seed in range(15):
        early, full = (
            bj.select(series(seed), WALKS, replicates=it, seed=seed, check=False, **options)
            for it in (None, 1999)
        )
        assert early.plausible == full.plausible
        assert (early.table().p_value > 0.1).equals(full.table().p_value > 0.1) or options
        assert not full.stopped_early
        for rival in early.rivals.values():
            assert rival.ruled_out == (not rival.observed <= rival.threshold)


def test_a_p_value_says_how_precise_it_is(always_slow):
    result = bj.select(sample(0, mean=2, sd=3), NORMALS)
    rival = result.rivals["N1"]
    assert rival.replicates == len(rival.differences) == result.table().replicates["N1"] < 300
    assert rival.p_value == 1 / (rival.replicates + 1)
    assert rival.p_value_se == pytest.approx(rival.p_value, rel=0.01)
    assert "replicates can give" in " ".join(str(result).split()) and "up to 1,999" in str(result)
    assert "1 chance in 100,000" in result.methods()


@pytest.mark.slow
def test_a_p_value_from_a_special_case_has_its_precision(always_slow):
    found = (bj.select(sample(seed, mean=0, sd=1.2), NORMALS).rivals for seed in range(60))
    shared = [it for it in found if "N2" not in it and it["N0"].p_value == it["N1"].p_value]
    assert shared and all(it["N0"].p_value_se == it["N1"].p_value_se for it in shared)


def test_the_check_stops_only_once_it_is_sure_to_pass(always_slow):
    pair = {"gamma": models.gamma(), "lognormal": models.lognormal()}
    drawn = {True: [], False: []}
    for seed in range(24):
        rng = np.random.default_rng(seed)
        y = rng.gamma(3, size=60) if seed % 2 else rng.uniform(1, 2, 60) ** np.linspace(1, 2.5, 60)
        early, full = (bj.select(y, pair, replicates=it).checks for it in (None, 99))
        assert early.rejected() == full.rejected()
        assert full.replicates == 499
        for check, p in full.p_values.items():
            assert early.p_values[check] == pytest.approx(p, abs=2 / np.sqrt(early.replicates))
        drawn[bool(full.rejected())].append(early.replicates)
    assert set(drawn[True]) == {499}
    assert np.median(drawn[False]) < 130


def test_quick_sets_draw_every_replicate_and_slow_ones_stop():
    y = np.random.default_rng(0).gamma(3, size=2000)
    assert not bj.select(y, NORMALS).stopped_early
    assert bj.select(y, {"gamma": models.gamma(), "lognormal": models.lognormal()}).stopped_early


def test_one_sample_serves_a_rival_whose_values_do_not_matter():
    def replicates(candidates, truth, params):
        found = bj.study(candidates, truth=truth, params=params, data=counting(20), trials=50)
        assert found.table().power[0] == 1
        return found.record["simulated"] / 50 - 1

    least = next(
        drawn
        for look, drawn in enumerate(Stopping((0.05,), 999).looks)
        if Stopping((0.05,), 999).verdicts(look, np.zeros(1), 1)[0].all()
    )
    cubic = {"Intercept": 0, "x": 0, "I(x ** 2)": 1, "I(x ** 3)": 0, "sd": 1}
    assert replicates(LINE_CUBIC, "cubic", cubic) == least
    pair = {name: WALKS[name] for name in ("stasis", "directed")}
    assert replicates(pair, "directed", {"drift": 5, "sd": 1}) > 2 * least


def test_the_f_tests_power_is_kept():
    bend = {"Intercept": 0, "x": 0, "I(x ** 2)": 0.007, "I(x ** 3)": 0, "sd": 1}
    x = counting(35).x.to_numpy()
    left = x**2 - np.polyval(np.polyfit(x, x**2, 1), x)
    exact = stats.ncf.sf(stats.f.isf(0.05, 2, 31), 2, 31, np.sum((0.007 * left) ** 2))
    found = bj.study(LINE_CUBIC, truth="cubic", params=bend, data=counting(35), trials=4000)
    assert found.table().power[0] == pytest.approx(exact, abs=margin(exact, 4000))


def test_batching_and_cores_change_nothing(always_slow, monkeypatch):
    options = {"truth": "directed", "params": {"drift": 0.5, "sd": 1}, "n": 15, "trials": 70}
    options |= {"alpha": [0.01, 0.1], "replicates": 700}
    study, selection = bj.study(WALKS, **options), bj.select(series(3), WALKS)
    monkeypatch.setattr(cores, "count", lambda: 1)
    for batch in (1, 12):
        other = bj.study(WALKS, **options, batch=batch)
        pd.testing.assert_frame_equal(other.table(), study.table())
        assert other.record["simulated"] == study.record["simulated"]
    pd.testing.assert_frame_equal(bj.select(series(3), WALKS).table(), selection.table())
