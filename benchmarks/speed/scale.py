"""Growth of time and memory with trials and replicates, and with a second worker."""

import argparse
import os
from collections.abc import Iterator
from functools import partial

import numpy as np

import bitsec_jax as bj
from benchmarks import thesis
from benchmarks.families import gaussian
from benchmarks.speed.timing import duration, in_fresh_process, once, peak_megabytes, pin


def scale(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Each in a fresh process."""
    small = 100 if args.quick else 1
    for size in (100_000, 1_000_000)[: 1 if args.quick else None]:
        for what, measure in (
            ("trials of three normals", _trials),
            ("replicates of three walks", _replicates),
        ):
            seconds, memory = in_fresh_process(measure, size // small)
            yield {
                "Run": f"{size:,} {what}",
                "Result": f"{duration(seconds)} warm, peak {memory} MB",
            }
    if hasattr(os, "sched_setaffinity") and not args.quick:
        one, two = (_on_workers(count) for count in (1, 2))
        result = f"{duration(one)} and {duration(two)}: {one / two:.2f}x" + " (short)" * (
            one < 1.7 * two
        )
        yield {"Run": "One and two Dask workers, a core each (target 1.7x)", "Result": result}


def _normals(**options) -> float:
    return once(partial(bj.study, gaussian.NORMALS, **thesis.NORMAL_TRUTH, n=50, **options))[0]


def _trials(trials: int) -> tuple[float, int]:
    _normals(trials=500)
    return _normals(trials=trials), peak_megabytes()


def _replicates(replicates: int) -> tuple[float, int]:
    y = np.random.default_rng(0).normal(size=50).cumsum()
    run = partial(bj.select, y, gaussian.WALKS, replicates=replicates)
    run()
    return once(run)[0], peak_megabytes()


def _on_workers(count: int) -> float:
    from dask.distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
        for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(pin, {core}, workers=[worker])
        _normals(trials=4 * 4096, executor=client)
        return _normals(trials=24 * 4096, executor=client)
