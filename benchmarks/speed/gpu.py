"""Each family's `study` on a GPU, against the same study on two of this machine's CPU cores."""

import argparse
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import jax
import pandas as pd

import bitsec_jax as bj
from benchmarks.families import find
from benchmarks.speed import timing
from benchmarks.speed.families import chosen
from benchmarks.speed.timing import duration, figure, ratio
from bitsec_jax.engine import cores

_COUNTED = "decided_|no_decision|coverage"
_TOGETHER = 6  # sets that compile at once, which is most of the time that this takes
_MORE_TRIALS = 64  # on the GPU, for each that two cores run


def gpu(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Trials a second on each device, and whether they reach the same verdicts."""
    if timing.in_fresh_process(_backend) == "cpu" and not args.quick:
        print("There is no GPU, so its table is left as it is.")
        return
    sets = [(it.name, n) for it in chosen(args) for n in args.sizes or [it.n] if n <= it.largest]
    together = min(_TOGETHER, cores.count())
    for first in range(0, len(sets), together):
        yield from _rows(sets[first : first + together], args.seconds)


def _rows(sets: list[tuple[str, int]], seconds: float) -> Iterator[dict[str, object]]:
    """All compile side by side, but each is timed while the others are idle."""
    with ExitStack() as stack:
        start = timing.fresh_process
        gpus = [stack.enter_context(start()) for _ in sets]
        cpus = [stack.enter_context(start(partial(_use_two_cores, i))) for i in range(len(sets))]
        firsts = [on.submit(_first, *it) for on, it in zip(gpus, sets, strict=True)]
        sized = [on.submit(_sized, *it, seconds) for on, it in zip(cpus, sets, strict=True)]
        sizes = [it.result() for it in sized]
        ready = [
            on.submit(_ready, *it, trials) for on, it, trials in zip(gpus, sets, sizes, strict=True)
        ]
        found = [it.result() for it in ready]
        for i, ((name, n), trials) in enumerate(zip(sets, sizes, strict=True)):
            slow, expected = cpus[i].submit(_timed, name, n, trials).result()
            fast, _ = gpus[i].submit(_timed, name, n, trials * _MORE_TRIALS, seconds).result()
            gap = (found[i] - expected).abs().max().max()
            yield {
                "Models": name,
                "n": f"{n:,}",
                "First call": duration(firsts[i].result()),
                "GPU a second": figure(1 / fast),
                "Two cores a second": figure(1 / slow),
                "Ratio": ratio(slow, fast, 100),
                "Counts differ by": f"{gap * trials:,.0f} in {trials:,}",
            }


def _backend() -> str:
    return jax.default_backend()


def _use_two_cores(pair: int) -> None:
    """One from each end, as those are least likely to be two threads of one core."""
    jax.config.update("jax_platforms", "cpu")
    if hasattr(os, "sched_getaffinity"):  # as on Linux, where JAX's GPU builds run
        usable = sorted(os.sched_getaffinity(0))
        timing.pin({usable[pair], usable[-1 - pair]})


def _study(name: str, n: int, trials: int, **more) -> pd.DataFrame:
    """The shares of a study's outcomes."""
    race = find(name)
    options = {"truth": race.truth, "params": race.params, "criterion": race.criterion, **more}
    options |= {"data": race.table(n), "replicates": min(race.replicates, 999), "trials": trials}
    return (
        bj.study(race.candidates(n), response=race.response, **options)
        .table()
        .filter(regex=_COUNTED)
    )


def _first(name: str, n: int) -> float:
    """`thesis` draws every stage however the trials fall, so nearly everything compiles."""
    return timing.once(partial(_study, name, n, 8, rule=["strict", "thesis"]))[0]


def _sized(name: str, n: int, seconds: float) -> int:
    """The trials of a study that lasts `seconds`."""
    _first(name, n)
    trials = 8
    while (elapsed := timing.once(partial(_study, name, n, trials))[0]) < seconds:
        trials = int(trials * min(1.5 * seconds / elapsed, 16))
    return trials


def _ready(name: str, n: int, trials: int) -> pd.DataFrame:
    """The result to compare with the CPU's. A larger study follows, to compile its blocks."""
    found = _study(name, n, trials)
    _study(name, n, trials * _MORE_TRIALS)
    return found


def _timed(name: str, n: int, trials: int, seconds: float = 0) -> tuple[float, pd.DataFrame]:
    """The best time for a trial and the result, in a study made larger until it lasts a while."""
    while True:
        elapsed, found = timing.once(partial(_study, name, n, trials))
        if elapsed < 5:
            elapsed = min(elapsed, timing.once(partial(_study, name, n, trials))[0])
        if elapsed >= seconds / 2:
            return elapsed / trials, found
        trials = int(trials * seconds / elapsed)
