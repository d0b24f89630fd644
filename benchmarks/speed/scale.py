"""Start-up, growth with size, memory, sweeps and workers."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import bitsec_jax as bj
from benchmarks import thesis
from benchmarks.families import gaussian
from benchmarks.speed.timing import duration, figure, in_fresh_process, once, peak_megabytes

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
COMMANDS = {
    "three walks": "nile.csv -y flow -m stasis -m random_walk -m directed_walk",
    "two regressions": "nile.csv -y flow -m level=linear:1 -m trend=linear:year",
    "three distributions": "nile.csv -y flow -m gamma -m weibull -m lognormal",
    "three fossil models": "fossil_series.csv -m paleo",
}
STUDIES = {
    "three normals": (gaussian.NORMALS, thesis.NORMAL_TRUTH),
    "three walks": (gaussian.WALKS, thesis.WALK_TRUTH),
}


def command(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """`bitsec select` on a small file, as a multiple of importing JAX and pandas."""
    for name, arguments in list(COMMANDS.items())[: 1 if args.quick else None]:
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
            run = partial(_python, environment, "-m", "bitsec_jax", "select", *arguments.split())
            first, repeats = run(), range(1 if args.quick else 3)
            cached = min(run() for _ in repeats)
            imports = min(_python(environment, "-c", "import jax, pandas") for _ in repeats)
        yield {
            "Models": name,
            "Imports alone": duration(imports),
            "First time (target 5x)": _at_most(first, imports, 5),
            "Cached (target 2.5x)": _at_most(cached, imports, 2.5),
        }


def _python(environment: dict[str, str], *arguments: str) -> float:
    options = {"cwd": EXAMPLES, "env": environment, "check": True, "capture_output": True}
    return once(partial(subprocess.run, [sys.executable, *arguments], **options))[0]


def _at_most(seconds: float, unit: float, limit: float) -> str:
    return f"{duration(seconds)}, {figure(seconds / unit)}x" + " (short)" * (seconds > limit * unit)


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
        result = f"first call {_at_most(first, warm, 2)} the {duration(warm)} of computing"
        yield {"Run": f"20 values of n from 10 to 200, 1,000 trials each, {name}", "Result": result}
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


def _sweep(name: str, trials: int) -> list[float]:
    candidates, truth = STUDIES[name]
    run = partial(bj.study, candidates, **truth, n=range(10, 201, 10), trials=trials)
    return [once(run)[0] for _ in range(2)]


def _pin(core: int) -> None:
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def _on_workers(count: int) -> float:
    from dask.distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=count, **local) as cluster, Client(cluster) as client:
        for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(_pin, core, workers=[worker])
        _normals(trials=4 * 4096, executor=client)
        return _normals(trials=24 * 4096, executor=client)
