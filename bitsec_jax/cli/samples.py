"""The data sets that `bitsec select` was pointed at: one for each file, or each value of --by."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import click
import pandas as pd

from bitsec_jax.cli import columns
from bitsec_jax.errors import InputError, listing
from bitsec_jax.reading import fossils
from bitsec_jax.reading.source import name_of
from bitsec_jax.reading.table import Table, naming, read_table


class Sample(NamedTuple):
    response: str
    data: pd.DataFrame


@dataclass(frozen=True)
class Reader:
    """Reads files for a set of candidates, and says on standard error how."""

    candidates: columns.Candidates
    response: str | None
    text: Collection[str]
    by: str | None
    fossil_columns: dict[str, str | None]
    direction: str | None
    file_options: dict[str, Any]

    def __post_init__(self) -> None:
        kinds = {it.is_fossil for it in self.candidates.values()}
        given = {**self.fossil_columns, "direction": self.direction}
        if True not in kinds and (stray := [f"--{name}" for name, it in given.items() if it]):
            raise InputError(f"Only fossil series take {listing(stray)}. Add -m paleo.")

    @property
    def is_fossil(self) -> bool:
        return any(it.is_fossil for it in self.candidates.values())

    def one(self, file: str) -> Sample:
        table = self._table(file)
        with naming(file):
            return self._sample(table, name_of(file))

    def many(self, files: Sequence[str]) -> dict[str, Sample | InputError]:
        """Each series by name, or why it could not be read."""
        if repeated := [file for file, count in Counter(files).items() if count > 1]:
            raise InputError(f"{name_of(repeated[0])} is given twice.")
        found: dict[str, Sample | InputError] = {}
        for file in files:
            try:
                parts = self._parts(file, prefix=f"{name_of(file)}: " if len(files) > 1 else "")
            except InputError as error:
                found[name_of(file)] = error
                continue
            for name, table in parts.items():
                try:
                    found[name] = self._sample(table, name)
                except InputError as error:
                    found[name] = error
        return found

    def _parts(self, file: str, prefix: str) -> dict[str, Table]:
        table = self._table(file)
        if self.by is None:
            return {name_of(file): table}
        as_spelt = table.find(self.by) in map(table.find, self.text)
        return {prefix + label: part for label, part in table.groups(self.by, as_spelt).items()}

    def _table(self, file: str) -> Table:
        wanted = [self.response, self.by, *self.fossil_columns.values()]
        wanted += [*columns.used(self.candidates), *columns.responses(self.candidates)]
        wanted += fossils.USUAL_NAMES if self.is_fossil else []
        table = read_table(file, filter(None, wanted), **self.file_options)
        _tell(name_of(file), table.notes)
        return table

    def _sample(self, table: Table, name: str) -> Sample:
        if self.is_fossil:
            named = {**self.fossil_columns, "trait": self.response}
            series = fossils.as_series(table, named, self.direction)
            _tell(name, series.attrs["notes"])
            return Sample("mm", series)
        response = columns.response(table, self.candidates, self.response)
        values = table.numbers(response)
        data, notes = columns.covariates(table, self.candidates, self.text, response)
        if self.response is None:
            notes.insert(0, f"The response is {response!r}.")
        _tell(name, notes)
        data[response] = values
        # Another column on a formula's left must not pass for a mere name of the response.
        for left in set(columns.responses(self.candidates)) & set(table.names) - set(data):
            data[left] = table.cells[table.find(left)]
        return Sample(response, data)


def _tell(name: str, notes: Collection[str]) -> None:
    for note in notes:
        click.echo(f"{name}: {note}", err=True)
