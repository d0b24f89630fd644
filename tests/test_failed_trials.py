"""A study shows the trials whose own fit failed, apart from the replicates that did."""

import json

import jax
import jax.numpy as jnp
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from tests.sets import margin

# Under the truth, the first value is a standard normal, and so fails in 30% of the trials.
CUT = stats.norm.ppf(0.3)
FRAGILE = bj.Model(
    lambda key, p, d: p["mean"] + jax.random.normal(key, (d.n,)),
    lambda p, y, d: jax.scipy.stats.norm.logpdf(y, p["mean"]),
    start={"mean": 0.0},
    fit=lambda y, d: {"mean": jnp.where(y[0] < CUT, jnp.nan, jnp.mean(y))},
)
PAIR = {"fragile": FRAGILE, "far": models.normal(mean=9, sd=1)}
OPTIONS = {"n": 10, "trials": 400, "replicates": 39}
TRUTH = {"truth": "fragile", "params": {"mean": 0}}

CALLS = {
    "study": lambda: bj.study(PAIR, **TRUTH, **OPTIONS),
    "confusion": lambda: bj.confusion(PAIR, params={"fragile": {"mean": 0}}, **OPTIONS),
    "sample_size": lambda: bj.sample_size(PAIR, **TRUTH, **OPTIONS | {"n": (10, 10)}),
    "audit": lambda: bj.audit(PAIR, around={"fragile": {"mean": 0}}, **OPTIONS),
}


@pytest.mark.parametrize("call", CALLS)
def test_failed_trials_are_shown(call):
    result = CALLS[call]()
    table = result.table()
    trials = table.get("trials", [400])[0]
    assert table.failed_trials[0] == pytest.approx(0.3, abs=margin(0.3, trials))
    worst = f"{100 * table.failed_trials.max():.3g}% of the trials' own data sets"
    assert worst in " ".join(str(result).split())
    assert json.loads(result.to_json())["table"][0]["failed_trials"] == table.failed_trials[0]
    assert "failed_trials,failed_replicates" in result.to_csv()


def test_replicates_are_counted_without_the_trials():
    row = CALLS["study"]().table().iloc[0]
    plain = bj.study(PAIR, **TRUTH, **OPTIONS, rule="best").table().iloc[0]
    assert (plain.failed_trials, plain.failed_replicates) == (row.failed_trials, 0)
    assert row.failed_replicates < row.failed < row.failed_trials
    assert row.no_decision == pytest.approx(row.failed_trials)


def test_regions_say_how_many_trials_they_leave_out():
    regions = bj.regions(PAIR, **TRUTH, **OPTIONS)
    lost = 100 * (1 - len(regions.estimates) / 400)
    assert f"{lost:.3g}% of the trials" in " ".join(str(regions).split())
