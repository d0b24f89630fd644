"""Each family against the usual tool: the time for one data set to be simulated and fitted."""

import argparse
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np

import bitsec_jax as bj
from benchmarks.families import Race, collect, find
from benchmarks.speed import timing
from benchmarks.speed.timing import duration, figure, per_unit, ratio
from bitsec_jax.engine.stages import Pilot


def families(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    for race in chosen(args):
        for n in [n for n in args.sizes or [200] if n <= race.largest]:
            found = timing.in_fresh_process(_measure, race.name, n, args.seconds)
            ours, tool = found["ours"], next(iter(race.alternatives))
            yield {
                "Models": race.name,
                "n": f"{n:,}",
                "Compiling": duration(found["compiling"]),
                "A data set": duration(ours),
                "Usual tool": tool,
                "Ratio": ratio(found[tool], ours),
                "NumPy": ratio(found["NumPy"], ours) if "NumPy" in found else "",
                "Numba": f"{figure(found['Numba'] / ours)}x" if "Numba" in found else "",
            }


def chosen(args: argparse.Namespace) -> list[Race]:
    races = [race for race in collect("RACES") if re.search(args.only, race.name)]
    return races[:1] if args.quick else races


@contextmanager
def _watching_pilots() -> Iterator[list[int]]:
    """The numbers of fits made to find special cases and margins, which `simulated` leaves out."""
    counts, fits = [], Pilot.fits

    def counted(pilot, source, models, stream=0):
        counts.append(pilot.count * len(models))
        return fits(pilot, source, models, stream)

    with mock.patch.object(Pilot, "fits", counted):
        yield counts


class _Ours:
    """A race at one size. Each call returns the number of data sets that it simulated."""

    def __init__(self, name: str, n: int) -> None:
        self.race = find(name)
        self.rng, self.table = np.random.default_rng(n), self.race.table(n)
        self.models = self.race.candidates(n)
        self.replicates = min(self.race.replicates, 1999 if n <= 200 else 199 if n <= 2000 else 59)
        self.options = {
            "data": self.table,
            "criterion": self.race.criterion,
            "replicates": self.replicates,
        }
        self.samples = itertools.cycle([self.race.sample(self.rng, self.table) for _ in range(4)])
        self.logliks = deque(maxlen=4)

    def select(self) -> int:
        with _watching_pilots() as fits:
            result = bj.select(y := next(self.samples), self.models, check=False, **self.options)
        self.logliks.append((y, result.loglik))
        return result.simulated + sum(fits) // len(self.models)

    def time_of(self, alternative: Callable[..., float], seconds: float) -> float:
        return per_unit(partial(alternative, self.rng, self.table), seconds)


def _measure(name: str, n: int, seconds: float) -> dict[str, float]:
    ours = _Ours(name, n)
    first, simulated = timing.once(ours.select)
    found = {"ours": per_unit(ours.select, seconds)}
    found["compiling"] = first - simulated * found["ours"]
    for tool, run in ours.race.alternatives.items():
        found[tool] = ours.time_of(run, seconds)

    from benchmarks.speed.loops import LOOPS  # only now, so that Numba's threads slow nobody

    if loop := LOOPS.get(name):
        _check_agreement(loop, ours)
        run = loop.runner(ours.table, len(ours.models))
        run(ours.rng, ours.table)  # to compile it, however long that takes
        found["Numba"] = ours.time_of(run, seconds)
    return found


def _check_agreement(loop, ours: _Ours) -> None:
    """The loop must do our work: find the same maxima, at least in an easy data set."""
    gaps = (
        np.abs(loop.logliks(y, ours.table, len(found)) - list(found.values())).max()
        for y, found in ours.logliks
    )
    assert any(gap < 0.01 for gap in gaps), f"the loop for {ours.race.name} misses our maxima"
