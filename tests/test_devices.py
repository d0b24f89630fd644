"""A GPU gives a CPU's results. Without one, the code that we compile for it runs on the CPU."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import bitsec_jax as bj
from benchmarks.families import find
from bitsec_jax.models import paleo
from tests.sets import margin

TRIALS, REPLICATES = 40, 39
# Between them they reach all the code that asks which device it is on.
SIZES = {
    "three normals": 20,
    "Poisson regressions": 110,
    "AR(1) errors": 37,
    "fossil series, ten models": 20,
}


def results(name):
    race, n = find(name), SIZES[name]
    candidates, truth = race.models, {"truth": race.truth, "params": race.params}
    if name.startswith("fossil"):
        candidates = {"stasis": paleo.stasis(), "punctuation": paleo.punctuation()}
        truth = {"truth": "stasis", "params": {"theta": 0, "omega": 1}}
    options = {"data": race.table(n), "replicates": REPLICATES}
    y = race.sample(np.random.default_rng(0), options["data"])
    study = bj.study(candidates, **truth, **options, alpha=0.5, trials=TRIALS, batch=1)
    return bj.select(y, candidates, **options).table(), study.table()


@pytest.fixture(scope="module")
def on_the_other_device(tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "results"
    pretend = "jax.default_backend = lambda: 'gpu'; " * (jax.default_backend() == "cpu")
    program = (
        f"from tests.test_devices import *; {pretend}"
        f"pd.to_pickle({{name: results(name) for name in SIZES}}, {str(path)!r})"
    )
    settings = {"cwd": Path(__file__).parents[1], "env": os.environ | {"JAX_PLATFORMS": "cpu"}}
    subprocess.run([sys.executable, "-c", program], check=True, **settings)
    return pd.read_pickle(path)


@pytest.mark.parametrize("name", SIZES)
def test_devices_agree(name, on_the_other_device):
    """They draw the same replicates, so one standard error is a wide margin."""
    (selection, study), (other_selection, other_study) = results(name), on_the_other_device[name]
    np.testing.assert_allclose(selection.loglik, other_selection.loglik, atol=1e-6)
    np.testing.assert_allclose(
        selection.p_value, other_selection.p_value, atol=margin(0.5, REPLICATES, errors=1)
    )
    shares = study.filter(regex="decided|coverage|failed").columns
    np.testing.assert_allclose(study[shares], other_study[shares], atol=margin(0.5, TRIALS, 1))
