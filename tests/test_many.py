import json
import pickle

import numpy as np
import pandas as pd
import pytest

import bitsec_jax as bj
from bitsec_jax import models

CANDIDATES = {"level": models.stasis(), "walk": models.random_walk()}
RNG = np.random.default_rng(0)
SERIES = {
    "noisy": pd.DataFrame({"mm": RNG.normal(size=40)}),
    "flat": pd.DataFrame({"mm": np.ones(9)}),
    "wandering": pd.DataFrame({"mm": RNG.normal(size=60).cumsum()}),
}
LONG = pd.concat(SERIES, names=["species"]).reset_index(level=0)


@pytest.fixture(scope="module")
def many():
    return bj.select_many(SERIES, CANDIDATES, replicates=99, seed=3)


def test_each_result_is_that_of_select_alone(many):
    alone = bj.select("mm", CANDIDATES, data=SERIES["wandering"], replicates=99, seed=3)
    pd.testing.assert_frame_equal(many.results["wandering"].table(), alone.table())
    assert many.table().loc[["noisy", "wandering"], "decision"].tolist() == ["level", "walk"]


def test_a_failure_is_reported_and_the_rest_go_on(many):
    assert many.table()["status"].to_dict() == {
        "noisy": "decided",
        "flat": "failed",
        "wandering": "decided",
    }
    assert "constant" in many.errors["flat"]
    assert "flat failed: mm is constant" in str(many)
    assert "<NA>" not in str(many)


def test_a_long_table_gives_the_same_table(many):
    found = bj.select_many(LONG, CANDIDATES, by="species", replicates=99, seed=3)
    pd.testing.assert_frame_equal(found.table(), many.table())


def test_messages_count_the_rows_of_the_long_table():
    table = LONG.assign(mm=np.where(np.arange(len(LONG)) == 99, np.inf, LONG["mm"]))
    found = bj.select_many(table, CANDIDATES, by="species", replicates=99)
    assert "row 100" in found.errors["wandering"]


def test_a_table_that_cannot_be_loaded_is_a_failure(tmp_path):
    loaders = {"gone": lambda: pd.read_csv(tmp_path / "gone.csv"), "here": lambda: SERIES["noisy"]}
    found = bj.select_many(loaders, CANDIDATES, replicates=99)
    assert "gone.csv" in found.errors["gone"]
    assert list(found.results) == ["here"]


def test_it_pickles_and_exports(many):
    assert str(pickle.loads(pickle.dumps(many))) == str(many)
    exported = json.loads(many.to_json())
    assert exported["results"]["noisy"]["decision"] == "level"
    assert list(exported["errors"]) == ["flat"]
    assert len(many.to_csv().splitlines()) == 1 + len(SERIES)


@pytest.mark.parametrize(
    ("series", "options", "message"),
    [
        (SERIES, {"alpha": 2}, "alpha must lie"),
        (SERIES, {"replicates": 9}, "at least 19"),
        (SERIES, {"criterion": "aicx"}, "Unknown criterion"),
        (SERIES, {"replicate": 99}, "Did you mean 'replicates'"),
        (SERIES, {"y": [1, 2]}, "y must name a column"),
        ({}, {}, "no series"),
        (LONG, {}, "by="),
        (LONG, {"by": "specie"}, "Did you mean 'species'"),
        (LONG.replace("flat", None), {"by": "species"}, "missing in row 41"),
    ],
)
def test_what_would_fail_for_every_series_is_refused(series, options, message):
    with pytest.raises(bj.InputError, match=message):
        bj.select_many(series, CANDIDATES, **options)
