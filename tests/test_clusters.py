"""A cluster that fails says why, keeps finished work, and is never waited for in silence."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from dask.distributed import Client, LocalCluster

import bitsec_jax as bj
from bitsec_jax.cli.commands import main
from bitsec_jax.engine import method
from bitsec_jax.storage.checkpoint import Checkpoint
from bitsec_jax.studies import clusters
from tests.sets import NORMALS, THESIS_TRUTH

PENALTY = 2


def run(**changes):
    options = {**THESIS_TRUTH, "n": [20, 50], "trials": 500, "replicates": 99, "batch": 1}
    return bj.study(NORMALS, **options | changes).table()


def criterion(loglik, k, n):
    return -2 * loglik + PENALTY * k


@pytest.fixture
def cluster(monkeypatch):
    """A scheduler with no workers yet, in this process."""
    monkeypatch.setattr(clusters, "_SECONDS_BETWEEN_CHECKS", 0.1)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **local) as cluster:
        yield cluster


def after_the_first_job(monkeypatch, action):
    store, actions = Checkpoint.store, [action]

    def store_then_act(*arguments):
        store(*arguments)
        if actions:
            actions.pop()()

    monkeypatch.setattr(Checkpoint, "store", store_then_act)


def test_the_command_says_that_there_are_no_workers_and_then_stops(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "_SECONDS_OF_PATIENCE", 0.6)
    file = tmp_path / "study.toml"
    file.write_text(
        'models = ["normal", "laplace"]\ntruth = "normal"\nn = 9\n[params]\nmean=0\nsd=1'
    )
    result = CliRunner().invoke(
        main, ["study", str(file), "--scheduler", cluster.scheduler_address]
    )
    assert result.exit_code == 2
    waiting, _, stopped = result.stderr.partition("Error: ")
    assert f"{cluster.scheduler_address} has no workers. Waiting for up to" in waiting
    assert "has no workers, so the study has stopped waiting" in stopped


@pytest.mark.slow
def test_workers_that_come_late_do_the_work(cluster, monkeypatch):
    monkeypatch.setattr(clusters.warnings, "warn", lambda *_, **__: cluster.scale(1))
    with Client(cluster) as client:
        assert run(executor=client).equals(run())


@pytest.mark.parametrize("lost", ["scheduler", "workers"])
@pytest.mark.slow
def test_a_cluster_that_dies_midway(cluster, tmp_path, monkeypatch, lost):
    cluster.scale(1)
    if lost == "scheduler":
        after_the_first_job(monkeypatch, cluster.close)
    else:
        after_the_first_job(monkeypatch, lambda: cluster.scale(0))
        monkeypatch.setattr(clusters, "_SECONDS_OF_PATIENCE", 0)
    cause = {"scheduler": "connection to the Dask scheduler is lost", "workers": "no workers"}[lost]
    with Client(cluster.scheduler_address, timeout=2) as client:
        client.wait_for_workers(1)
        with pytest.raises(bj.InputError, match=f"{cause}.*resumes"):
            run(executor=client, checkpoint=tmp_path / "c", trials=100_000)
    assert bj.read_checkpoint(tmp_path / "c").trials.sum() >= 16
    assert run(checkpoint=tmp_path / "c").equals(run())


def test_a_client_or_a_pool_that_was_closed(cluster):
    with Client(cluster) as client, ThreadPoolExecutor(1) as pool:
        pass
    for executor, cause in ((client, "lost or closed"), (pool, "was shut down")):
        with pytest.raises(bj.InputError, match=cause):
            run(executor=executor)


@pytest.mark.slow
def test_a_process_that_runs_other_code_and_is_then_killed(monkeypatch):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with monkeypatch.context() as later, pytest.raises(bj.InputError, match="same bitsec-jax"):
            later.setattr(method, "VERSION", method.VERSION + 1)
            run(executor=pool)
        monkeypatch.setattr(sys.modules[__name__], "PENALTY", 5)
        with pytest.raises(bj.InputError, match=r"On a worker, the criterion .* restart"):
            run(executor=pool, criterion=criterion)
        os.kill(pool.submit(os.getpid).result(), signal.SIGKILL)
        with pytest.raises(bj.InputError, match="Workers died"):
            run(executor=pool)


def test_threads_follow_a_changed_global(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        for penalty in (2, 9):
            monkeypatch.setattr(sys.modules[__name__], "PENALTY", penalty)
            options = {"criterion": criterion, "rule": "best", "trials": 50}
            assert run(executor=pool, **options).equals(run(**options))
