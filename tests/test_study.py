"""What studies measure."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.engine import rules, sequential
from tests import gaussian_sets
from tests.sets import LINE, LINE_CUBIC, NORMALS, THESIS_TRUTH, WALKS, counting, margin, sample

PAIR = {name: NORMALS[name] for name in ("N0", "N1")}


def test_the_table_has_a_row_for_each_combination():
    table = bj.study(
        NORMALS,
        truth="N2",
        params={"mean": [0, 0.5], "sd": 1.2},
        n=[20, 30],
        alpha=[0.05, 0.1],
        rule=["strict", "best"],
        criterion=["aic", "bic"],
        trials=60,
    ).table()
    decided = ["decided_N0", "decided_N1", "decided_N2", "no_decision"]
    keys = ["n", "alpha", "rule", "criterion", "true_mean"]
    rest = ["error", "power", "sensitivity", "coverage", "error_se", "power_se", "failed"]
    rest += ["failed_trials", "failed_replicates"]
    assert list(table) == keys + decided + rest
    assert len(table.drop_duplicates(keys)) == len(table) == 32
    assert table[decided].sum(axis=1).to_numpy() == pytest.approx(1)
    assert (table.error + table.power + table.no_decision).to_numpy() == pytest.approx(1)
    assert (table.query("rule == 'best'").sensitivity == 1).all()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("best", [346, 333, 321]), ("thesis", [13, 15, 194]), ("strict", [None, None, 146])],
)
def test_the_thesiss_experiment(rule, expected):
    row = bj.study(NORMALS, **THESIS_TRUTH, n=50, rule=rule, trials=6000).table().iloc[0]
    for name, count in zip(NORMALS, expected, strict=True):
        if count:
            share = count / 1000
            assert row[f"decided_{name}"] == pytest.approx(share, abs=margin(share, 4000))


def test_spanoss_example_has_the_error_of_its_f_test():
    exact = stats.f.sf((np.exp(4 / 35) - 1) * 31 / 2, 2, 31)
    options = {"data": counting(35), "rule": "best", "trials": 200_000}
    row = bj.study(LINE_CUBIC, truth="line", params=LINE, **options).table().iloc[0]
    assert row.error == pytest.approx(exact, abs=margin(exact, 200_000))


@pytest.mark.parametrize("grid", gaussian_sets.GRIDS, ids=lambda grid: grid[0])
def test_strict_holds_its_error_rate(grid):
    _, candidates, truths, table = grid
    for truth, params in truths[1::4]:
        options = {"data": table, "trials": 1500, "replicates": 199, "errors_only": True}
        row = bj.study(candidates, truth=truth, params=params, **options).table().iloc[0]
        assert row.error <= 0.055 + margin(0.055, 1500, 3)


def test_smoothing_holds_the_error_rate():
    options = {"data": counting(35), "trials": 4000, "smooth": True, "errors_only": True}
    error = bj.study(LINE_CUBIC, truth="line", params=LINE, **options).table().error[0]
    assert error == pytest.approx(0.05, abs=margin(0.05, 4000, 3))


@pytest.mark.parametrize("truth", ["N1", models.normal(sd=1.3)], ids=["candidate", "outsider"])
def test_stopping_early_changes_no_share(truth, monkeypatch):
    """A rule of one's own gets every p-value in full, here from the same stage one."""
    monkeypatch.setattr(sequential, "FEW", 4 * 999)
    options = {"truth": truth, "params": {"mean": 0.1}, "n": 50, "alpha": [0.05, 0.2]}
    screened = bj.study(NORMALS, **options).table()
    full = bj.study(NORMALS, **options, rule=lambda *given: rules.strict(*given)).table()
    errors = bj.study(NORMALS, **options, errors_only=True).table()
    pd.testing.assert_frame_equal(screened.drop(columns="rule"), full.drop(columns="rule"))
    pd.testing.assert_frame_equal(errors, screened[errors.columns])


def test_a_row_does_not_depend_on_what_else_is_swept():
    alone = bj.study(NORMALS, **THESIS_TRUTH, n=30, trials=300).table()
    swept = bj.study(
        NORMALS,
        **THESIS_TRUTH,
        n=[20, 30],
        alpha=[0.01, 0.05],
        rule=["thesis", "strict"],
        trials=300,
    ).table()
    pd.testing.assert_frame_equal(alone, swept[-1:].reset_index(drop=True))


@pytest.mark.slow
def test_negligible_drift_gives_power_and_holds_at_the_edges():
    options = {"n": 300, "negligible": {"directed": {"drift": (-0.16, 0.16)}}}
    walk = bj.study(WALKS, truth="random", params={"sd": 1}, trials=1000, **options).table()
    assert walk.power[0] >= 0.70 - margin(0.70, 1000, 2)
    options["replicates"] = 199
    params = {"drift": [-0.16, 0.16, 0.05], "sd": 1}
    drifting = bj.study(WALKS, truth="directed", params=params, trials=1500, **options).table()
    assert list(drifting.error[:2]) == pytest.approx([0.05, 0.05], abs=margin(0.05, 1500, 3))
    assert drifting.decided_random[2] > 0.4
    assert drifting.error[2] == drifting.decided_stasis[2]


def test_confusion_matches_the_normal_distribution():
    result = bj.confusion(
        PAIR,
        params={"N1": {"mean": 0.3}, "wide": {}},
        outside={"wide": models.normal(mean=0, sd=2)},
        n=50,
        rule=["best", "strict"],
        trials=3000,
    )
    picks_n1 = [stats.ncx2.sf(2, 1, 4.5), stats.chi2.sf(2, 1), stats.chi2.sf(0.5, 1)]
    found = result.matrix(rule="best").loc[["N1", "N0", "wide"], "N1"]
    assert list(found) == pytest.approx(picks_n1, abs=margin(0.5, 3000))
    table = result.table().set_index(["truth", "rule"])
    assert table.filter(regex="_(posi|nega)tive").sum(axis=1).to_numpy() == pytest.approx(1)
    row = table.loc["N1", "strict"]
    assert row.true_positive + row.false_negative == pytest.approx(found["N1"])
    assert table.error["wide", "best"] == 1


@pytest.mark.slow
def test_audit_finds_where_the_thesiss_rule_errs():
    around = {"N1": {"mean": 0.5}, "N2": {"mean": 0.5, "sd": 1.5}}
    result = bj.audit(NORMALS, around=around, n=50, rule="thesis", replicates=199)
    assert result.worst_error == pytest.approx(0.09, abs=margin(0.09, 5000))
    assert abs(result.worst_params["mean"]) < 0.15
    assert result.table().iloc[-1][["stage", "error"]].tolist() == ["final", result.worst_error]


def test_sample_size_matches_the_z_test():
    exact = ((stats.norm.isf(0.025) + stats.norm.ppf(0.8)) / 0.25) ** 2
    result = bj.sample_size(PAIR, truth="N1", params={"mean": 0.25})
    low, high = result.interval
    assert low <= result.n <= high < 1.15 * low
    assert result.n == pytest.approx(exact, abs=high - low)


def test_sample_size_says_when_no_n_will_do():
    special = bj.sample_size(PAIR, truth="N0", params={})
    assert special.n is None
    assert "special case of N1" in special.reason
    faint = bj.sample_size(PAIR, truth="N1", params={"mean": 0.001}, n=(10, 80), trials=200)
    assert faint.n is None
    assert "No n up to 80" in faint.reason


def test_studies_start_from_a_selection():
    data = counting(50)
    y = sample(0) + 2 * ((data.x - 25) / 25) ** 2
    result = bj.select(y, LINE_CUBIC, data=data, criterion="bic", alpha=0.1)
    options = {"data": data, "criterion": "bic", "alpha": 0.1, "trials": 200}
    direct = bj.study(LINE_CUBIC, truth=result.best, params=result.params[result.best], **options)
    pd.testing.assert_frame_equal(result.study(trials=200).table(), direct.table())
    planned = result.sample_size("cubic", trials=200)
    assert planned.table().set_index("n").power[planned.n] == pytest.approx(0.8, abs=0.12)
    assert result.audit(trials=500).worst_error <= 0.1 + margin(0.1, 500)
