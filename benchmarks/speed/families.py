"""Each family through `select` and `study`: the time for one data set simulated and fitted."""

import argparse
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

import bitsec_jax as bj
from benchmarks.families import Race, collect
from benchmarks.speed import timing
from benchmarks.speed.timing import duration, per_unit, ratio

SIZES = 20, 200, 2000, 20_000


def targets(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Each family at its usual size, against the usual Python tool."""
    for race in _chosen(args):
        found = timing.in_fresh_process(_measure, race.name, race.n, args.seconds)
        name, theirs = next(iter(found["alternatives"].items()))
        yield {
            "Models": race.name,
            "n": race.n,
            "Ours": duration(found["select"]),
            "Alternative": name,
            "Theirs": duration(theirs),
            "Ratio": ratio(theirs, found["select"], race.target),
            "Target": f"{race.target:,g}x",
            "Fastest alternative": _against_fastest(found),
        }


def sizes(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Each family at every size that it allows, against the fastest alternative."""
    for race in _chosen(args):
        for n in [n for n in args.sizes or SIZES if n <= race.largest]:
            found = timing.in_fresh_process(_measure, race.name, n, args.seconds, True)
            yield {
                "Models": race.name,
                "n": f"{n:,}",
                "First select": duration(found["first"]),
                "select": duration(found["select"]),
                "study": duration(found["study"]),
                "Peak MB": found["memory"],
                "Fastest alternative": _against_fastest(found),
            }


def _chosen(args: argparse.Namespace) -> list[Race]:
    races = [race for race in collect("RACES") if re.search(args.only, race.name)]
    return races[:1] if args.quick else races


def _against_fastest(found: dict) -> str:
    name = min(found["alternatives"], key=found["alternatives"].get)
    return f"{ratio(found['alternatives'][name], found['select'])} {name}"


def _measure(name: str, n: int, seconds: float, with_study: bool = False) -> dict:
    (race,) = (race for race in collect("RACES") if race.name == name)
    rng, table = np.random.default_rng(n), race.table(n)
    shared = {"data": table, "criterion": race.criterion}
    shared["replicates"] = 1999 if n <= 200 else 199 if n <= 2000 else 59

    def select() -> int:
        return bj.select(next(samples), race.models, **shared).simulated

    def study(trials: int) -> int:
        truth = {"truth": race.truth, "params": race.params}
        return bj.study(race.models, **truth, **shared, trials=trials).record["simulated"]

    pool = [race.sample(rng, table) for _ in range(4)]
    samples = (pool[i % len(pool)] for i in range(10**9))
    found = {"first": timing.once(select)[0], "select": per_unit(select, seconds)}
    if with_study:
        trials = max(int(seconds / found["select"] / shared["replicates"] / 3), 4)
        study(1)
        found["study"] = per_unit(partial(study, trials), 0)
    found["memory"] = timing.peak_megabytes()
    # The last is the fastest. The loops before it take minutes at the larger sizes.
    tools = list(race.alternatives.items())[-1 if with_study else 0 :]
    found["alternatives"] = {
        tool: per_unit(partial(run, rng, table), seconds) for tool, run in tools
    }
    return found
