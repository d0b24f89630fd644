"""Clocks, fresh processes, and figures fit to print."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def per_unit(call: Callable[[], float], seconds: float) -> float:
    """The least time for each unit of work that `call` reports, over repeats for `seconds`."""
    first, units = once(call)
    # A first call may import or compile, so the repeats follow it, unless it alone is very long.
    start, times = time.perf_counter(), [first / units]
    while first < 15 * seconds and time.perf_counter() - start < seconds:
        elapsed, units = once(call)
        times.append(elapsed / units)
    return min(times)


def fresh_process(initializer: Callable[[], None] | None = None) -> ProcessPoolExecutor:
    """So that first calls are really first, and peak memory is the call's own.

    A spawned process would inherit its parent's peak.
    """
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), initializer)


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with fresh_process() as process:
        return process.submit(function, *arguments).result()


def pin(cores: set[int]) -> None:
    """Keep every thread of this process on these cores. It needs Linux."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), cores)


def peak_megabytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)


def figure(value: float) -> str:
    """Two significant digits below 100, and whole numbers from there."""
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def duration(seconds: float) -> str:
    unit, scale = next(
        (unit, scale)
        for unit, scale in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9))
        if seconds >= 0.9995 * scale or unit == "ns"
    )
    return f"{figure(seconds / scale)} {unit}"


def ratio(theirs: float, ours: float, target: float = 2) -> str:
    """How many times faster we are, marked where that misses the target."""
    return f"{figure(theirs / ours)}x" + ("" if theirs / ours >= target else " (short)")
