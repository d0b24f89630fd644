"""Growth with trials, replicates and candidates; memory, sweeps and workers."""

import argparse
import os
from collections.abc import Iterator
from functools import partial

import numpy as np

import bitsec_jax as bj
from benchmarks import thesis
from benchmarks.families import gaussian
from benchmarks.speed.timing import at_most, duration, in_fresh_process, once, peak_megabytes, pin
from bitsec_jax import models

STUDIES = {
    "three normals": (gaussian.NORMALS, thesis.NORMAL_TRUTH),
    "three walks": (gaussian.WALKS, thesis.WALK_TRUTH),
}
# No two of these share a compiled program.
TWENTY = {
    "linear models": models.linear,
    "logistic regressions": partial(models.glm, family="binomial"),
}


def scale(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Memory, growth, compiling across a sweep, and a second worker."""
    small = 100 if args.quick else 1
    for size in (10_000, 100_000, 1_000_000)[: 1 if args.quick else None]:
        for what, measure in (
            ("trials of three normals", _trials),
            ("replicates of three walks", _replicates),
        ):
            seconds, memory = in_fresh_process(measure, size // small)
            yield {
                "Run": f"{size:,} {what}",
                "Result": f"{duration(seconds)} warm, peak {memory} MB",
            }
    for name in list(STUDIES)[: 1 if args.quick else None]:
        first, warm = in_fresh_process(_sweep, name, 1000 // small)
        result = f"first call {at_most(first, warm, 2)} the {duration(warm)} of computing"
        yield {"Run": f"20 values of n from 10 to 200, 1,000 trials each, {name}", "Result": result}
    for name in () if args.quick else TWENTY:
        seconds = duration(in_fresh_process(_twenty, name))
        yield {"Run": f"Twenty {name}, of 1 to 20 columns", "Result": f"first `select` {seconds}"}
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


def _twenty(name: str) -> float:
    table = gaussian.scattered(19, 100)
    formulas = [" + ".join(["1", *table.columns[:width]]) for width in range(20)]
    candidates = {formula: TWENTY[name](formula) for formula in formulas}
    y = np.random.default_rng(0).integers(2, size=100)
    return once(partial(bj.select, y, candidates, data=table, replicates=19))[0]


def _sweep(name: str, trials: int) -> list[float]:
    candidates, truth = STUDIES[name]
    run = partial(bj.study, candidates, **truth, n=range(10, 201, 10), trials=trials)
    return [once(run)[0] for _ in range(2)]


def _on_workers(count: int) -> float:
    from dask.distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
        for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(pin, {core}, workers=[worker])
        _normals(trials=4 * 4096, executor=client)
        return _normals(trials=24 * 4096, executor=client)
