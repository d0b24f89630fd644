"""Each family's `study` on a GPU, against the same study on two of this machine's CPU cores."""

import argparse
import os
from collections.abc import Iterator
from functools import partial

import jax
import pandas as pd

import bitsec_jax as bj
from benchmarks.families import find
from benchmarks.speed import timing
from benchmarks.speed.families import chosen
from benchmarks.speed.timing import duration, figure, ratio

_COUNTED = "decided_|no_decision|coverage"


def gpu(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Trials a second on each device, and whether they reach the same verdicts."""
    if timing.in_fresh_process(_backend) == "cpu" and not args.quick:
        print("There is no GPU, so its table is left as it is.")
        return
    for race in chosen(args):
        for n in [n for n in args.sizes or [race.n] if n <= race.largest]:
            yield _row(race.name, n, args.seconds)


def _row(name: str, n: int, seconds: float) -> dict[str, object]:
    with timing.fresh_process() as device, timing.fresh_process(_use_two_cores) as cpu:
        # They compile side by side, but each is timed while the other is idle.
        first, _ = [it.result() for it in [on.submit(_first, name, n) for on in (device, cpu)]]
        slow, trials, expected = cpu.submit(_warm, name, n, seconds).result()
        fast, _, _ = device.submit(_warm, name, n, seconds).result()
        found = device.submit(_study, name, n, trials).result()
    gap = (found - expected).abs().max().max()
    return {
        "Models": name,
        "n": f"{n:,}",
        "First call": duration(first),
        "GPU a second": figure(1 / fast),
        "Two cores a second": figure(1 / slow),
        "Ratio": ratio(slow, fast, 100),
        "Counts differ by": f"{gap * trials:,.0f} in {trials:,}",
    }


def _backend() -> str:
    return jax.default_backend()


def _use_two_cores() -> None:
    """The first and the last, which are least likely to be two threads of one core."""
    jax.config.update("jax_platforms", "cpu")
    if hasattr(os, "sched_getaffinity"):  # as on Linux, where JAX's GPU builds run
        usable = os.sched_getaffinity(0)
        timing.pin({min(usable), max(usable)})


def _study(name: str, n: int, trials: int, **more) -> pd.DataFrame:
    """The shares of a study's outcomes."""
    race = find(name)
    options = {"truth": race.truth, "params": race.params, "criterion": race.criterion, **more}
    options |= {"data": race.table(n), "replicates": min(race.replicates, 999), "trials": trials}
    return bj.study(race.models, **options).table().filter(regex=_COUNTED)


def _first(name: str, n: int) -> float:
    """With two rules it cannot stop early, so everything compiles."""
    return timing.once(partial(_study, name, n, 8, rule=["strict", "thesis"]))[0]


def _warm(name: str, n: int, seconds: float) -> tuple[float, int, pd.DataFrame]:
    """The best time for a trial, in studies that last `seconds`; their size and their result."""
    trials = 8
    while (run := timing.once(partial(_study, name, n, trials)))[0] < seconds:
        trials = int(trials * min(1.5 * seconds / run[0], 16))
    again = timing.once(partial(_study, name, n, trials))[0]
    return min(run[0], again) / trials, trials, run[1]
