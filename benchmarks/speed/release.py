"""The time to a verdict, side by side with the released code. It needs git and this history."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from benchmarks.speed import workloads
from benchmarks.speed.timing import duration, figure

RELEASE = "a1ce692"
ROOT = Path(__file__).parents[2]


def release(args: argparse.Namespace) -> Iterator[dict[str, object]]:
    """Each set of models gets a fresh process on each side, and the two take turns."""
    names = [] if args.quick else [it for it in workloads.WORKLOADS if re.search(args.only, it)]
    for _, group in groupby(names, lambda name: name.partition(" (")[0]):
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            archive = subprocess.check_output(["git", "archive", RELEASE, "bitsec_jax"], cwd=ROOT)
            subprocess.run(["tar", "-xC", folder], input=archive, check=True)
            sides = [stack.enter_context(_process(it)) for it in (folder, ROOT)]
            for index, name in enumerate(group):
                first = [] if index else [_run(side, name, 0)[0] for side in sides]
                (before, _, _), (now, finding, drawn) = (_run(side, name, 1) for side in sides)
                is_timed = first and not name.startswith("`study`")
                yield {
                    "Analysis": name,
                    "Finding": finding,
                    "Data sets": f"{drawn:,}" if drawn else "",
                    "Warm": duration(now),
                    "Release": duration(before),
                    "Ratio": f"{figure(before / now)}x",
                    "First call": duration(first[1]) if is_timed else "",
                    "Its ratio": f"{figure(first[0] / first[1])}x" if is_timed else "",
                }


def _process(package: Path | str) -> subprocess.Popen:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(package)}
    return subprocess.Popen([sys.executable, "-P", workloads.__file__], env=environment, **pipes)


def _run(process: subprocess.Popen, name: str, seed: int) -> list:
    print(json.dumps([name, seed]), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())
