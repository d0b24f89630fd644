"""Finished ranges of trials, appended to a file of JSON lines. docs/studies.md has the format.

Nothing is ever rewritten. A line that was cut off is not valid JSON and is passed over, and two
runs that store the same trials store the same counts, of which `finished` takes one.
"""

import json
import os
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from bitsec_jax.errors import InputError
from bitsec_jax.studies.counting import Counts

FORMAT = "bitsec-checkpoint"
VERSION = 1


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], study: str, settings: dict[str, Any]) -> None:
        self.path, self.study = Path(path).expanduser(), study
        self._stored: dict[str, list[tuple[range, Counts]]] = defaultdict(list)
        self._unsaved = b""
        header = _line(format=FORMAT, version=VERSION, study=study, settings=settings)
        try:
            if not (self.path.exists() and self._load(header)):
                self._append(header)
                self._load(header)  # another study may have begun this file at the same moment
        except OSError as error:
            raise InputError(f"Cannot use the checkpoint {self.path}: {error.strerror}.") from None

    def finished(self, cell: str, trials: int) -> list[tuple[range, Counts]]:
        """Stored ranges among the first `trials`, in order and without overlap."""
        taken: list[tuple[range, Counts]] = []
        for rows, counts in sorted(self._stored[cell], key=lambda s: (s[0].start, -s[0].stop)):
            if rows.stop <= trials and (not taken or rows.start >= taken[-1][0].stop):
                taken.append((rows, counts))
        return taken

    def store(self, cell: str, rows: range, counts: Counts) -> None:
        """Store a range. If the disk is full, keep it and try again with the next one."""
        lists = {name: count.tolist() for name, count in counts.items()}
        warned = bool(self._unsaved)
        self._unsaved += _line(
            study=self.study, cell=cell, first=rows.start, stop=rows.stop, counts=lists
        )
        try:
            self._append(self._unsaved)
            self._unsaved = b""
        except OSError as error:
            if not warned:
                warnings.warn(
                    f"Cannot write to the checkpoint {self.path}: {error.strerror}. What it holds "
                    "is safe. The study goes on, and stores the rest as soon as it can.",
                    stacklevel=2,
                )

    def _append(self, lines: bytes) -> None:
        with self.path.open("a+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            file.write(lines if file.read(1) in (b"", b"\n") else b"\n" + lines)
            file.flush()
            os.fsync(file.fileno())

    def _load(self, header: bytes) -> bool:
        """Read the file, and say whether it has a whole header."""
        self._stored.clear()
        found = False
        with self.path.open("rb") as file:
            for line in file:
                entry = _parse(line)
                if not found and not header[:-2].startswith(line.strip()):
                    self._check(entry)
                    found = True
                elif entry.get("study") == self.study and "counts" in entry:
                    counts = {name: np.array(count) for name, count in entry["counts"].items()}
                    self._stored[entry["cell"]].append(
                        (range(entry["first"], entry["stop"]), counts)
                    )
        return found

    def _check(self, header: dict[str, Any]) -> None:
        if header.get("format") != FORMAT:
            cause = "is not a checkpoint of this study"
        elif header.get("version") != VERSION:
            cause = f"has format version {header.get('version')}, which needs a newer bitsec-jax"
        elif header.get("study") != self.study:
            cause = "is the checkpoint of a different study: only the number of trials may change"
        else:
            return
        raise InputError(f"{self.path} {cause}. It is untouched: give another path.")


def _line(**entry: Any) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parse(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}
