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
from bitsec_jax import models
from bitsec_jax.engine import batching, cores
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.models import paleo
from bitsec_jax.numerics import device, memory
from bitsec_jax.studies.counting import Counter
from bitsec_jax.studies.setup import Setup, covariates_for, sweep
from tests.dense_fossils import design
from tests.sets import NORMALS, counting, margin

TRIALS, REPLICATES = 40, 39
# Between them they reach all the code that asks which device it is on.
PROBLEMS = {
    "three normals": (NORMALS, "N2", {"mean": 0.2, "sd": 1.1}, counting(20)),
    "Poisson regressions": (
        {it: models.glm(it, "poisson") for it in ("1", "x")},
        "x",
        {"Intercept": 0.5, "x": 0.3},
        counting(110) / 110,
    ),
    "AR(1) errors": (
        {"line": models.linear("x"), "ar": models.linear("x", ar=1)},
        "line",
        {"Intercept": 0, "x": 0.1, "sd": 1},
        counting(37),
    ),
    "fossil series": (
        {"stasis": paleo.stasis(), "punctuation": paleo.punctuation()},
        "stasis",
        {"theta": 0, "omega": 1},
        design(20),
    ),
}


def results(name):
    candidates, truth, params, table = PROBLEMS[name]
    truth, options = {"truth": truth, "params": params}, {"data": table, "replicates": REPLICATES}
    rng = np.random.default_rng(0)
    y = rng.poisson(2, len(table)) if "Poisson" in name else rng.normal(size=len(table))
    study = bj.study(candidates, **truth, **options, alpha=0.5, trials=TRIALS, batch=1)
    return bj.select(y, candidates, **options).table(), study.table()


@pytest.fixture(scope="module")
def on_the_other_device(tmp_path_factory):
    path = tmp_path_factory.mktemp("devices") / "results"
    pretend = "device.platform = lambda: 'gpu'; " * (jax.default_backend() == "cpu")
    program = (
        f"from tests.test_devices import *; {pretend}"
        f"pd.to_pickle({{name: results(name) for name in PROBLEMS}}, {str(path)!r})"
    )
    settings = {"cwd": Path(__file__).parents[1], "env": os.environ | {"JAX_PLATFORMS": "cpu"}}
    subprocess.run([sys.executable, "-c", program], check=True, **settings)
    return pd.read_pickle(path)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.slow
def test_devices_agree(name, on_the_other_device):
    """They draw the same replicates, so one standard error is a wide margin."""
    (selection, study), (other_selection, other_study) = results(name), on_the_other_device[name]
    np.testing.assert_allclose(selection.loglik, other_selection.loglik, atol=1e-6)
    np.testing.assert_allclose(
        selection.p_value, other_selection.p_value, atol=margin(0.5, REPLICATES, errors=1)
    )
    shares = study.filter(regex="decided|coverage|failed").columns
    np.testing.assert_allclose(study[shares], other_study[shares], atol=margin(0.5, TRIALS, 1))


@pytest.fixture
def small_gpu(monkeypatch):
    monkeypatch.setattr(device, "platform", lambda: "gpu")
    monkeypatch.setattr(memory, "free_on_device", lambda: 15 * 10**9)


@in_float64
def layout(candidates, data, trials):
    setup = Setup.of(candidates, trials=trials)
    (cell,) = sweep(setup, covariates_for(None, data), next(iter(candidates)), {})
    return Counter(setup).scenario(cell).candidates.layout


def test_the_refits_of_all_candidates_fit_on_the_device(small_gpu):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=list("abcdef"))
    subsets = [[x for i, x in enumerate(data) if mask >> i & 1] for mask in range(64)]
    found = layout({str(it): models.linear("+".join(["1", *it])) for it in subsets}, data, 10**6)
    numbers = sum(len(it) + 4 for it in subsets)  # coefficients, sd, log-likelihood and score
    assert 8 * numbers * found.size * found.threads < 15e9 / 3


def test_a_block_is_cut_to_the_trials(small_gpu):
    normals, data = NORMALS, pd.DataFrame(index=range(50))
    sizes = {trials: layout(normals, data, trials).size for trials in (1000, 2000, 10**6)}
    assert sizes[1000] == sizes[2000] <= 1000 * 999 / 3 < sizes[10**6] / 10


def test_the_chosen_device_reaches_the_threads():
    with jax.default_device(cpu := jax.devices("cpu")[-1]):
        assert cores.each(lambda _: device.chosen(), range(4), 2) == [cpu] * 4
        assert batching.place([np.ones(3)], cpu)[0].devices() == {cpu}
        study = bj.study(NORMALS, truth="N0", params={}, n=20, trials=20)
    assert study.record["device"] == "cpu"


def test_a_device_without_float64_gives_way(monkeypatch):
    monkeypatch.setattr(device, "platform", lambda: device.chosen() or "metal")
    with pytest.warns(UserWarning, match="on the CPU, as metal lacks float64"):
        assert bj.fit([1, 3], models.normal()).params == pytest.approx({"mean": 2, "sd": 1})
