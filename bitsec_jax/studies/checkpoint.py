"""Finished ranges of trials, appended to a file of JSON lines. docs/studies.md has the format.

Nothing is ever rewritten. A line that was cut off is not valid JSON and is passed over, and two
runs that store the same trials store the same counts, of which `finished` takes one.

A file holds one study, in sections. Counts add up only within a section, and a study begins a new
one when the stored counts are not those that it would compute, as under a new method.
"""

import json
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bitsec_jax.errors import InputError
from bitsec_jax.selection.unchanged import Code, changes
from bitsec_jax.studies.counting import Counts
from bitsec_jax.studies.identity import digest

FORMAT = "bitsec-checkpoint"
VERSION = 2

_HEADER_BEGINS = json.dumps({"format": FORMAT}).encode()[:-1]

Json = dict[str, Any]


@dataclass
class Section:
    """A header, and the counts under it. The defaults are those of format 1.

    Attributes:
        study: the name of the section, which each of its lines repeats.
        settings: the options, for people to read.
        method: `engine.method.VERSION`.
        question: a digest of the settings and data.
        code: digests of the user's functions.
        ranges, about: by cell, its finished trials, and what it simulates.
    """

    study: str
    settings: Json
    method: int = 1
    question: str = ""
    code: Code = field(default_factory=dict)
    ranges: dict[str, list[tuple[range, Counts]]] = field(default_factory=lambda: defaultdict(list))
    about: dict[str, Json] = field(default_factory=dict)

    def finished(self, cell: str, trials: float = np.inf) -> list[tuple[range, Counts]]:
        """Stored ranges among the first `trials`, in order and without overlap."""
        taken: list[tuple[range, Counts]] = []
        for rows, counts in sorted(
            self.ranges.get(cell, []), key=lambda s: (s[0].start, -s[0].stop)
        ):
            if rows.stop <= trials and (not taken or rows.start >= taken[-1][0].stop):
                taken.append((rows, counts))
        return taken


_HEADER_KEYS = "study", "method", "question", "code", "settings"


def read_sections(path: Path) -> list[Section]:
    """Every section of a checkpoint, oldest first."""
    sections: dict[str, Section] = {}
    with path.open("rb") as file:
        for line in file:
            entry = _parse(line)
            if entry.get("format") == FORMAT:
                if entry.get("version") not in range(1, VERSION + 1):
                    needs = f"has format version {entry.get('version')}, which needs a newer"
                    raise _refusal(path, f"{needs} bitsec-jax")
                header = {key: entry[key] for key in _HEADER_KEYS if key in entry}
                sections.setdefault(entry["study"], Section(**header))
            elif entry.get("study") in sections and "counts" in entry:
                section, rows = sections[entry["study"]], range(entry["first"], entry["stop"])
                counts = {name: np.array(count) for name, count in entry["counts"].items()}
                section.ranges[entry["cell"]].append((rows, counts))
                section.about[entry["cell"]] = entry.get("about", {})
            elif not sections and not _HEADER_BEGINS.startswith(
                line.strip()[: len(_HEADER_BEGINS)]
            ):
                raise _refusal(path, "is not a checkpoint")
    return list(sections.values())


class Checkpoint:
    """The section of a file that a study resumes or begins.

    Args:
        wanted: the header that the study would write, but for its name.
        reproduces: whether the study still gets a section's counts, in a few of its trials.
    """

    def __init__(
        self, path: str | os.PathLike[str], wanted: Section, reproduces: Callable[[Section], bool]
    ) -> None:
        self.path, self._unsaved = Path(path).expanduser(), b""
        sections = self._sections_for(wanted)
        alike = [it for it in sections if (it.method, it.code) == (wanted.method, wanted.code)]
        self.section = next(filter(reproduces, reversed(alike)), wanted)
        if self.section is wanted:
            if stored := [section for section in sections if section.ranges]:
                warnings.warn(self._why_recomputing(stored[-1], wanted), stacklevel=2)
            wanted.study = digest([wanted.question, wanted.method, wanted.code, len(alike)])
            header = {key: getattr(wanted, key) for key in _HEADER_KEYS}
            # It reads again, since another study may have begun this file at the same moment.
            self._sections_for(wanted, _line(format=FORMAT, version=VERSION, **header))

    def store(self, cell: str, rows: range, counts: Counts, about: Json) -> None:
        """Store a range. If the disk is full, keep it and try again with the next one."""
        lists = {name: count.tolist() for name, count in counts.items()}
        warned = bool(self._unsaved)
        place = {"study": self.section.study, "cell": cell, "first": rows.start, "stop": rows.stop}
        self._unsaved += _line(**place, counts=lists, about=about)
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

    def _sections_for(self, wanted: Section, header: bytes = b"") -> list[Section]:
        """Write any header, then read the file, and refuse it if it is another study's."""
        try:
            if header:
                self._append(header)
            sections = read_sections(self.path) if self.path.exists() else []
        except OSError as error:
            raise InputError(f"Cannot use the checkpoint {self.path}: {error.strerror}.") from None
        # The first section under this method says whose file it is, or failing that the very first.
        owners = [section for section in sections if section.method == wanted.method] or sections
        if owners and (cause := _difference(owners[0], wanted)):
            raise _refusal(self.path, f"is the checkpoint of a different study: {cause}")
        return [
            it for it in sections if it.method != wanted.method or it.question == wanted.question
        ]

    def _why_recomputing(self, stored: Section, wanted: Section) -> str:
        if stored.method != wanted.method:
            cause = f"are from version {stored.method} of the method, and this is {wanted.method}"
        elif stored.code != wanted.code:
            cause = (
                "are from your functions under other versions of Python or JAX, or another device"
            )
        else:
            cause = "differ from what a few of the same trials give now"
        return (
            f"The counts in {self.path} {cause}, so the study is recomputing them. The file keeps "
            "the old counts too, and read_checkpoint shows both."
        )


def _difference(stored: Section, wanted: Section) -> str:
    if stored.method == wanted.method:
        if stored.question != wanted.question:
            return "only the number of trials may change"
        changed = changes(stored.code, wanted.code)
        return changed and f"there has been a change to {changed}, or to something that it reads"
    # Another release makes its digests in another way, but writes the same settings.
    shared = [name for name in stored.settings if name in wanted.settings]
    others = [it for it in shared if _text(stored.settings[it]) != _text(wanted.settings[it])]
    return f"it has another value for {others[0]}" if others else ""


def _text(setting: object) -> str:
    """Format 1 named a criterion that is an object by its address, too."""
    return re.sub(r" at 0x\w+", "", json.dumps(setting, sort_keys=True))


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(f"{path} {cause}. It is untouched: give another path.")


def _line(**entry: object) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _parse(line: bytes) -> Json:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}
