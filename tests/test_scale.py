"""Every route to a study gives one table, and no failure loses or repeats finished work."""

import errno
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.engine import cores
from bitsec_jax.storage.checkpoint import Checkpoint
from bitsec_jax.studies import resuming
from bitsec_jax.studies.counting import Counter
from tests.sets import NORMALS, THESIS_TRUTH

ROOT = Path(__file__).parents[1]


def run(**changes):
    options = {**THESIS_TRUTH, "n": [20, 50], "trials": 500, "replicates": 99, "batch": 1}
    return bj.study(changes.pop("models", NORMALS), **options | changes).table()


def with_own_model(spread=2.0, **changes):
    own = bj.Model(
        lambda key, p, d: p["mean"] + spread * jax.random.normal(key, (d.n,)),
        lambda p, y, d: jax.scipy.stats.norm.logpdf(y, p["mean"], spread),
        start={"mean": 0},
        fit=lambda y, d: {"mean": jnp.mean(y)},
    )
    return run(**{"models": {"own": own, "N2": models.normal()}, "n": 20} | changes)


expected, expected_own = cache(run), cache(with_own_model)


def in_subprocess(call, **environment):
    program = f"from tests.test_scale import *; {call}"
    return subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, env=os.environ | environment)


@pytest.fixture
def counted(monkeypatch):
    """The numbers of trials that this process computes, but for the few that check a checkpoint."""
    sizes, count, reproduces = [], Counter.count, resuming.reproduces

    def uncounted(*arguments):
        before, found = len(sizes), reproduces(*arguments)
        del sizes[before:]
        return found

    monkeypatch.setattr(Counter, "count", lambda s, c, r: sizes.append(len(r)) or count(s, c, r))
    monkeypatch.setattr(resuming, "reproduces", uncounted)
    return sizes


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "c"
    with_own_model(checkpoint=path, trials=10)
    return path.read_bytes()


def stored_trials(path):
    entries = [
        json.loads(line) for line in path.read_text().splitlines(True)[1:] if line[-1] == "\n"
    ]
    return sum(entry["stop"] - entry["first"] for entry in entries)


@pytest.mark.parametrize("batch", [7, None])
@pytest.mark.slow
def test_batch_size(batch):
    assert run(batch=batch).equals(expected())
    assert with_own_model(batch=batch).equals(expected_own())


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.slow
def test_cores(monkeypatch, count):
    def p_values():
        y = np.random.default_rng(0).gamma(2, size=100)
        return bj.select(y, {"gamma": models.gamma(), "weibull": models.weibull()}).table().p_value

    usual = expected(), p_values()
    monkeypatch.setattr(cores, "count", lambda: count)
    assert run().equals(usual[0])
    assert p_values().equals(usual[1])


@pytest.mark.slow
def test_a_users_rule_stays_on_the_callers_thread(monkeypatch):
    def rule(evidence, alpha):
        threads.add(threading.current_thread())
        rival = evidence.rivals[0]
        (sample,) = evidence.samples(rival, "mimic")
        assert sample.rival.shape == sample.best.shape == (len(evidence.scores), 99)
        return evidence.strict <= alpha

    threads, usual = set(), expected()
    monkeypatch.setattr(cores, "count", lambda: 3)
    assert run(rule=rule).error.equals(usual.error)
    assert threads == {threading.current_thread()}


@pytest.mark.slow
def test_several_devices(tmp_path):
    call = (
        "assert jax.local_device_count() == 3; "
        f"pd.to_pickle([run(batch=None), with_own_model(batch=5)], {str(tmp_path / 'out')!r})"
    )
    assert in_subprocess(call, JAX_NUM_CPU_DEVICES="3", JAX_PLATFORMS="cpu").wait() == 0
    fast, general = pd.read_pickle(tmp_path / "out")
    assert fast.equals(expected())
    assert general.equals(expected_own())


@pytest.mark.slow
def test_threads_and_processes():
    with ThreadPoolExecutor(2) as pool:
        assert run(executor=pool).equals(expected())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert with_own_model(executor=pool).equals(expected_own())


def test_a_forking_executor_is_refused():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with pool, pytest.raises(bj.InputError, match="spawn"):
        run(executor=pool)


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(tmp_path, monkeypatch):
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        victims, store = list(client.run(os.getpid).values())[:1], Checkpoint.store

        def store_then_kill(*arguments):
            store(*arguments)
            if victims:
                os.kill(victims.pop(), signal.SIGKILL)

        monkeypatch.setattr(Checkpoint, "store", store_then_kill)
        table = with_own_model(executor=client, checkpoint=tmp_path / "c")
    assert not victims
    assert table.equals(expected_own())
    assert stored_trials(tmp_path / "c") == 500


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow(keep=[0])
def test_a_killed_run_resumes(tmp_path, counted, stop):
    path = tmp_path / "c"
    listen = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = in_subprocess(f"{listen}; run(checkpoint={str(path)!r}, trials=100_000)")
    while process.poll() is None and not (path.exists() and stored_trials(path) >= 128):
        time.sleep(0.01)
    process.send_signal(stop)
    assert process.wait() != 0
    table = run(checkpoint=path, batch=None)
    assert sum(counted) <= 1000 - 128
    assert table.equals(expected())


def test_an_interrupt_during_garbage_collection_stops_a_run(tmp_path, monkeypatch):
    def interrupt(phase, info):
        gc.callbacks.remove(interrupt)
        raise KeyboardInterrupt

    def count_and_collect(*arguments):
        gc.callbacks.append(interrupt)
        gc.collect()
        return count(*arguments)

    count, hook = Counter.count, sys.unraisablehook
    monkeypatch.setattr(Counter, "count", count_and_collect)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "c")
    assert 0 < stored_trials(tmp_path / "c") < 1000
    assert sys.unraisablehook is hook


def test_more_trials_extend_a_checkpoint_and_fewer_reuse_it(tmp_path, counted):
    shorter = run(checkpoint=tmp_path / "c", trials=130)
    longer = run(checkpoint=tmp_path / "c", batch=3)
    assert run(checkpoint=tmp_path / "c", trials=130).equals(shorter)
    assert sum(counted) == 1000
    assert longer.equals(expected())


@pytest.mark.parametrize("kept", [0, 0.005, 0.5, 0.999])
@pytest.mark.slow(keep=[0])
def test_a_checkpoint_that_was_cut_off(tmp_path, counted, kept):
    path = tmp_path / "c"
    run(checkpoint=path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    whole = stored_trials(path)
    counted.clear()
    tables = run(checkpoint=path), run(checkpoint=path)
    assert sum(counted) == 1000 - whole
    assert all(table.equals(expected()) for table in tables)


def test_two_runs_on_one_checkpoint(tmp_path, counted):
    with ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(lambda b: run(checkpoint=tmp_path / "c", batch=b), (1, 3)))
    counted.clear()
    tables.append(run(checkpoint=tmp_path / "c"))
    assert sum(counted) == 0
    assert all(table.equals(expected()) for table in tables)


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, counted):
    calls, append = [], Checkpoint._append

    def full_for_a_while(self, lines):
        calls.append(lines)
        if 4 <= len(calls) <= 8:
            append(self, lines[:25])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        append(self, lines)

    monkeypatch.setattr(Checkpoint, "_append", full_for_a_while)
    with pytest.warns(UserWarning, match="No space left"):
        assert run(checkpoint=tmp_path / "c").equals(expected())
    counted.clear()
    assert run(checkpoint=tmp_path / "c").equals(expected())
    assert not counted


@pytest.mark.parametrize(
    "changes",
    [{"seed": 1}, {"alpha": 0.1}, {"n": 21}, {"params": {"mean": 0, "sd": 1}}, {"spread": 3.0}],
    ids=str,
)
def test_another_studys_checkpoint_is_refused_and_untouched(tmp_path, finished, changes):
    path = tmp_path / "c"
    path.write_bytes(finished)
    with pytest.raises(bj.InputError, match="different study"):
        with_own_model(checkpoint=path, **changes)
    assert path.read_bytes() == finished


@pytest.mark.parametrize("content", ["x,y\n1,2\n", "\nnotes\n", "{}", '{"format": "other"}\n'])
def test_another_file_is_refused_and_untouched(tmp_path, content):
    (tmp_path / "c").write_text(content)
    with pytest.raises(bj.InputError, match="not a checkpoint"):
        run(checkpoint=tmp_path / "c")
    assert (tmp_path / "c").read_text() == content
