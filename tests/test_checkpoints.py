"""A checkpoint never gives old counts for new code or a new method, and never loses any."""

import importlib
import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import bitsec_jax as bj
from bitsec_jax.engine import method
from bitsec_jax.studies.counting import Counter
from tests.sets import NORMALS, THESIS_TRUTH
from tests.stored.checkpointing import STUDIES

ROOT = Path(__file__).parents[1]

HELPER = """
from types import SimpleNamespace

import numpy as np

PENALTY, MARGIN, SHIFT, SLOPE = 2.0, 1.0, 0.0, 0.1
WEIGHTS = np.ones(2000)
NOISE = SimpleNamespace(sd=1.0)


def lead():
    return MARGIN


class Truth:
    SD = 1.5
"""

STUDY = """
import os

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

import bitsec_jax as bj
import study_helper as helper


class Criterion:
    def __call__(self, loglik, k, n):
        return -2 * loglik + helper.PENALTY * k * jnp.mean(helper.WEIGHTS)


def rule(evidence, alpha):
    from study_helper import lead

    least = lead() + float(os.environ.get("TEST_LEAD", 0))
    return evidence.scores - evidence.scores[:, [evidence.best]] > least


def normal(sd):
    return bj.Model(
        lambda key, p, d: p["mean"] + sd() * jax.random.normal(key, (d.n,)),
        lambda p, y, d: norm.logpdf(y, p["mean"], sd()),
        start={"mean": 0.0},
        fit=lambda y, d: {"mean": jnp.mean(y)},
    )


def run(**options):
    line = bj.models.nonlinear(lambda p, d: p["a"] + helper.SLOPE * d["x"], {"a": 0})
    settings = {
        "truth": normal(lambda: helper.Truth.SD),
        "params": {"mean": 0.5},
        "data": {"x": range(12)},
        "criterion": Criterion(),
        "rule": rule,
        "preference": lambda scores: jnp.argmin(scores.at[0].add(helper.SHIFT)),
        "trials": 200,
        "batch": 4,
    }
    candidates = {"own": normal(lambda: helper.NOISE.sd), "line": line}
    return bj.study(candidates, **settings | options).table()
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A user's two files, and the checkpoint and table that another process made with them."""
    folder = tmp_path_factory.mktemp("user")
    (folder / "study_helper.py").write_text(HELPER)
    (folder / "own_study.py").write_text(STUDY)
    program = "import own_study; own_study.run(checkpoint='c', batch=3).to_pickle('table')"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture
def load(folder, tmp_path, monkeypatch):
    """A function that edits the helper, imports both files afresh, and returns the study."""
    (tmp_path / "c").write_bytes((folder / "c").read_bytes())
    monkeypatch.syspath_prepend(tmp_path)

    def edited(old="", new=""):
        (tmp_path / "study_helper.py").write_text(HELPER.replace(old, new))
        (tmp_path / "own_study.py").write_text(STUDY)
        importlib.invalidate_caches()
        return importlib.import_module("own_study")

    yield edited
    del sys.modules["own_study"], sys.modules["study_helper"]


@pytest.fixture
def computed(monkeypatch):
    sizes, count = [], Counter.count
    monkeypatch.setattr(Counter, "count", lambda s, c, r: sizes.append(len(r)) or count(s, c, r))
    return sizes


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.endswith("}}")]


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_an_unchanged_study_resumes_in_another_process(folder, load, tmp_path, computed):
    study = load("import numpy", "UNUSED = 1  # a comment\nimport numpy")
    with ThreadPoolExecutor(1) as pool:
        for executor in (None, pool):
            table = study.run(checkpoint=tmp_path / "c", executor=executor)
            assert table.equals(pd.read_pickle(folder / "table"))
    assert computed == [16, 16]
    assert (tmp_path / "c").read_bytes() == (folder / "c").read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("= 2.0,", "= 2.001,", "the criterion Criterion"),
        ("np.ones(2000)", "1 + (np.arange(2000) == 999) / 1e3", "the criterion Criterion"),
        ("return MARGIN", "return MARGIN + 1e-3", "the rule rule"),
        ("1.0, 0.0,", "1.001, 0.0,", "the rule rule"),
        ("0.0, 0.1", "0.001, 0.1", "the preference"),
        ("0.1", "0.1001", "the model 'line'"),
        ("sd=1.0", "sd=1.001", "the model 'own'"),
        ("SD = 1.5", "SD = 1.501", "the model .*outside the set'"),
    ],
)
def test_the_least_edit_to_a_helper_is_seen(folder, load, tmp_path, old, new, culprit):
    with pytest.raises(bj.InputError, match=f"different study.* change to {culprit}, or"):
        load(old, new).run(checkpoint=tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == (folder / "c").read_bytes()


def test_an_edit_to_a_prior_is_seen(tmp_path):
    def run(width):
        bj.study(
            {name: NORMALS[name] for name in ("N0", "N1")},
            truth="N0",
            params={},
            n=10,
            criterion="marginal",
            priors={"N1": lambda p: -((p["mean"] / width) ** 2)},
            rule="best",
            trials=4,
            batch=1,
            checkpoint=tmp_path / "c",
        )

    run(1)
    with pytest.raises(bj.InputError, match="the prior of 'N1'"):
        run(2)


def test_what_no_digest_sees_shows_in_trials_that_are_run_again(
    folder, load, tmp_path, monkeypatch, computed
):
    study, before = load(), pd.read_pickle(folder / "table")
    monkeypatch.setenv("TEST_LEAD", "20")
    with pytest.warns(UserWarning, match="same trials give now, so the study is recomputing"):
        after = study.run(checkpoint=tmp_path / "c")
    assert after.equals(study.run())
    assert not after.equals(before)
    monkeypatch.delenv("TEST_LEAD")
    computed.clear()
    assert study.run(checkpoint=tmp_path / "c").equals(before)
    assert computed == [16, 16]


def test_functions_are_not_compared_across_versions_of_jax(folder, load, tmp_path, computed):
    header, *rest = lines(tmp_path / "c")
    header["code"] = dict.fromkeys(header["code"], "from another JAX")
    (tmp_path / "c").write_text("".join(f"{json.dumps(it)}\n" for it in (header, *rest)))
    with pytest.warns(UserWarning, match="other versions of Python or JAX"):
        assert load().run(checkpoint=tmp_path / "c").equals(pd.read_pickle(folder / "table"))
    assert sum(computed) == 200


def normals(**changes):
    options = {**THESIS_TRUTH, "n": [20, 50], "trials": 60, "replicates": 99, "batch": 1}
    return bj.study(NORMALS, **options | changes)


def test_each_version_of_the_method_has_counts_of_its_own(tmp_path, monkeypatch, computed):
    path, now = tmp_path / "c", method.VERSION
    first = normals(checkpoint=path).table()
    with monkeypatch.context() as later:
        later.setattr(method, "VERSION", now + 1)
        with pytest.warns(UserWarning, match=f"version {now} of the method.*recomputing"):
            assert normals(checkpoint=path, trials=30).record["method"] == now + 1
    computed.clear()
    assert normals(checkpoint=path).table().equals(first)
    assert computed == [16, 16]
    stored = bj.read_checkpoint(path)
    assert stored[["method", "n", "trials"]].to_numpy().tolist() == [
        [version, n, trials] for version, trials in ((now, 60), (now + 1, 30)) for n in (20, 50)
    ]
    assert list(stored.decided_N2[:2] / 60) == list(first.power)
    assert set(stored.true_sd) == {THESIS_TRUTH["params"]["sd"]}


OLD = {"": normals, **{f"-{name}": run for name, run in STUDIES.items()}}


@pytest.mark.parametrize(
    ("name", "cut"), [*((name, 0) for name in OLD), ("", 40), ("-confusion", 1000)]
)
def test_a_checkpoint_of_release_0_1_0_opens_whole_and_is_kept(tmp_path, name, cut):
    path, run = tmp_path / "c", OLD[name]
    content = (ROOT / f"tests/stored/checkpoint-1{name}.jsonl").read_bytes()[: -cut or None]
    path.write_bytes(content)
    header, *entries = lines(path)
    old = bj.read_checkpoint(path)
    assert set(old.method) == {1}
    for count in ("wrong", "covered", "missed"):
        assert old[count].sum() == sum(sum(map(sum, it["counts"][count])) for it in entries)
    each = len(header["settings"]["rule"]) * len(header["settings"]["alpha"])
    assert old.trials.sum() == each * sum(it["stop"] - it["first"] for it in entries)

    with pytest.warns(UserWarning, match="version 1 of the method.*recomputing"):
        table = run(checkpoint=path, trials=20).table()
    with warnings.catch_warnings(action="error"):
        assert run(checkpoint=path, trials=20).table().equals(table)
    assert table.equals(run(trials=20).table())
    assert path.read_bytes().startswith(content)
    both = bj.read_checkpoint(path).groupby("method")
    counts = list(old.loc[:, "trials":])
    assert both.get_group(1)[counts].equals(old[counts])
    assert both.get_group(1)["n"].notna().all()
    assert set(both.get_group(method.VERSION).trials) == {20}


def test_another_studys_old_checkpoint_is_refused(tmp_path):
    content = (ROOT / "tests/stored/checkpoint-1.jsonl").read_bytes()
    (tmp_path / "c").write_bytes(content)
    with pytest.raises(bj.InputError, match="different study: it has another value for seed"):
        normals(checkpoint=tmp_path / "c", seed=1)
    assert (tmp_path / "c").read_bytes() == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        ("x,y\n1,2\n", "not a checkpoint"),
        ('{"format": "bitsec-checkpoint", "version": 99}\n', "newer bitsec-jax"),
    ],
)
def test_reading_what_is_no_checkpoint(tmp_path, content, cause):
    if content:
        (tmp_path / "c").write_text(content)
    with pytest.raises(bj.InputError, match=cause):
        bj.read_checkpoint(tmp_path / "c")


def test_a_checkpoint_with_no_counts_is_an_empty_table(tmp_path):
    (tmp_path / "c").touch()
    assert bj.read_checkpoint(tmp_path / "c").trials.sum() == 0
