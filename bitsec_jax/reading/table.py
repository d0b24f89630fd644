"""A file's table, whose columns become numbers or categories only when they are used."""

import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bitsec_jax.errors import InputError, listing, unknown
from bitsec_jax.reading import cells, decimals, dialect, workbooks
from bitsec_jax.reading.layout import Layout, arrange
from bitsec_jax.reading.source import FilePath, decode, name_of, read_bytes

_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


@dataclass(frozen=True)
class Table:
    """The cells under a file's header, indexed by their rows in the file.

    A column with no name is V1, V2 and so on by its position, and is listed in `unnamed`.
    """

    cells: pd.DataFrame
    notes: tuple[str, ...] = ()
    unnamed: tuple[str, ...] = ()
    decimal: str | None = None  # as the user gave it
    usual_decimal: str | None = "."  # where nothing in the file shows it

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        """The column of that name, or else the one that differs only in case or spacing."""
        found = [column for column in self.names if column == name] or [
            column for column in self.names if cells.folded(column) == cells.folded(name)
        ]
        if not found:
            raise unknown("column", name, self.names)
        if len(found) > 1:
            raise InputError(f"Several columns are named {name!r}. Rename all but one.")
        return found[0]

    def is_numeric(self, name: str) -> bool:
        """Whether any cell is a number or was meant as one."""
        column = self.cells[self.find(name)]
        return column.dtype != object or any(map(cells.resembles_number, column))

    def numbers(self, name: str) -> pd.Series:
        """A column as floats, with NaN where a value is missing."""
        column = self.cells[self.find(name)]
        if column.dtype != object:
            return column.astype(float)
        present = column[[not cells.is_missing_number(cell) for cell in column]]
        if present.empty:
            raise InputError(f"Column {column.name!r} has no values.")
        if all(cell.lower() in _TRUTH for cell in present):
            values: list[Any] = [_TRUTH[cell.lower()] for cell in present]
        else:
            mark = self.decimal or self._decimal_mark(present)
            values = [cells.number(cell, mark) for cell in present]
        if None in values:
            raise _not_a_number(present[[value is None for value in values]])
        return pd.Series(values, present.index, float, column.name).reindex(column.index)

    def labels(self, name: str) -> pd.Series:
        """A column as categories, just as they are spelt."""
        column = self.cells[self.find(name)]
        if column.dtype == object:
            column = column.mask([cells.is_missing_label(cell) for cell in column])
        if column.isna().all():
            raise InputError(f"Column {column.name!r} has no values.")
        return column.astype("category")

    def covariate(self, name: str, categorical: bool = False) -> pd.Series:
        """A column as numbers if it has any, and otherwise as categories.

        In a column known to be `categorical`, numbers may stand among words.
        """
        if self.is_numeric(name):
            try:
                values = self.numbers(name)
            except InputError as error:
                if not categorical:
                    hint = f"If the column holds categories, give --text {name!r}."
                    raise InputError(f"{error} {hint}") from None
            else:
                whole = (values % 1 == 0).all() and values.abs().max() < 2**53
                return values.astype(int) if whole else values
        labels = self.labels(name)
        _refuse_stray_spelling(labels)
        return labels

    def groups(self, name: str) -> dict[str, "Table"]:
        """A table for each value of a column, in order of appearance."""
        labels = self.labels(name)
        if labels.hasnans:
            raise InputError(f"Row {labels.isna().idxmax()} has no value of {labels.name!r}.")
        parts = self.cells.drop(columns=labels.name).groupby(labels, sort=False, observed=True)
        usual = self._file_decimal()
        return {
            str(label): replace(self, cells=part, notes=(), usual_decimal=usual)
            for label, part in parts
        }

    def _decimal_mark(self, column: pd.Series) -> str:
        if mark := decimals.decimal_mark(column.tolist(), self._file_decimal):
            return mark
        row, cell = next(item for item in column.items() if decimals.is_ambiguous(item[1]))
        raise InputError(
            f"Row {row}, column {column.name!r}: {cell} could be {cells.number(cell, '.'):g} or "
            f"{cells.number(cell, ','):g}. Give --decimal . for the first, or --decimal , for the "
            "second."
        )

    def _file_decimal(self) -> str | None:
        text = self.cells.head(1000).select_dtypes(object, exclude="number").to_numpy().ravel()
        return decimals.evident_mark(text) or self.usual_decimal


def _not_a_number(wrong: pd.Series) -> InputError:
    row, cell = next(iter(wrong.items()))
    more = f" Nor are those in rows {listing(wrong.index[1:], most=5)}." if len(wrong) > 2 else ""
    cause = "has another decimal mark than the rest" if cells.is_number(cell) else "is not a number"
    return InputError(
        f"Row {row}, column {wrong.name!r}: {cell[:60]!r} {cause}.{more} Correct it, or if it "
        "marks a missing value, name it with --missing."
    )


def _refuse_stray_spelling(labels: pd.Series) -> None:
    """One "Wet" among many "wet" is a slip, and would be a category. "AA" and "Aa" are not."""
    counts = Counter(labels.dropna())
    usual: dict[str, str] = {}
    for label, count in counts.most_common():
        common = usual.setdefault(cells.folded(label).rstrip("."), label)
        if count <= counts[common] / 4 and count <= 2:
            raise InputError(
                f"Row {(labels == label).idxmax()}, column {labels.name!r}: {label!r} is spelt "
                f"{common!r} elsewhere. Correct it, or if they differ, give --text {labels.name!r}."
            )


@contextmanager
def naming(path: FilePath) -> Iterator[None]:
    """Say which file an error concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name_of(path)}: {error}") from None


def read_table(
    path: FilePath,
    wanted: Iterable[str] = (),
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Collection[str] = (),
    sheet: str | None = None,
    header: int | None = None,
    last_row: int | None = None,
) -> Table:
    """Read delimited text, Excel or Parquet, told apart by content. The path "-" is standard input.

    Args:
        wanted: names of columns that the caller expects. They help to find the header.
        encoding, separator, decimal, sheet: found from the file if None.
        missing: further spellings of a missing value, such as "-999".
        header: the row of the column names, from 1; or 0 if there is none.
        last_row: the last row of data.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    raw, expected = read_bytes(path), set(map(cells.folded, wanted))
    with naming(path):
        if raw.startswith(b"PAR1") and b"\0" in raw:
            table = Table(_parquet(raw))
        elif raw.startswith((workbooks.XLSX, workbooks.XLS)):
            grid, notes = workbooks.read_sheet(raw, sheet, expected)
            table = _tabulate(arrange(grid, expected, header, last_row, None), notes)
        else:
            grid, separator = dialect.split(decode(raw, encoding), separator, decimal)
            table = _tabulate(arrange(grid, expected, header, last_row, separator), [])
    frame = _without(table.cells, [missing] if isinstance(missing, str) else missing)
    # Semicolons come from the countries that write 1.234 for a thousand and more.
    usual = None if separator == ";" else "."
    return replace(table, cells=frame, decimal=decimal, usual_decimal=usual)


def _tabulate(layout: Layout, notes: list[str]) -> Table:
    names, body = layout.names, layout.body
    width = len(names)
    rows = [row if len(row) == width else (row + [""] * width)[:width] for row in body.values()]
    index = pd.Index(list(body), name="row")
    if len(rows) == 1 and not any(names):  # a list of values on one line
        names, rows, index = [""], [[cell] for cell in rows[0]], pd.RangeIndex(1, width + 1)
    frame = pd.DataFrame(rows, index, dtype=object)
    kept = [i for i, name in enumerate(names) if name or any(frame[i])]
    frame = frame[kept].set_axis([str(names[i]) or f"V{i + 1}" for i in kept], axis=1)
    unnamed = tuple(f"V{i + 1}" for i in kept if not names[i])
    return Table(frame, (*notes, *layout.notes), unnamed)


def _parquet(raw: bytes) -> pd.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        stored = parquet.ParquetFile(io.BytesIO(raw)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read it as Parquet: {error}") from None
    if not stored.num_rows or not stored.num_columns:
        raise InputError("It is empty.")
    columns = []
    for name, column in zip(stored.column_names, stored.columns, strict=True):
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.float64())
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            columns.append(pd.Series(column.to_numpy(), name=name))
        else:
            text = ["" if it is None else cells.cleaned(str(it)) for it in column.to_pylist()]
            columns.append(pd.Series(text, dtype=object, name=name))
    frame = pd.concat(columns, axis=1).drop(columns="__index_level_0__", errors="ignore")
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="row"))


def _without(frame: pd.DataFrame, missing: Collection[str]) -> pd.DataFrame:
    """Empty the cells that the user calls missing. -999 stands for -999.0 too."""
    if not missing:
        return frame
    words = {str(spelling).casefold() for spelling in missing}
    values = {cells.number(word, mark) for word in words for mark in ".,"} - {None}

    def emptied(column: pd.Series) -> pd.Series:
        if column.dtype != object:
            return column.mask(column.isin(values), np.nan)
        hits = [
            cell.casefold() in words or cells.number(cell.replace(",", "."), ".") in values
            for cell in column
        ]
        return column.mask(hits, "")

    return pd.concat([emptied(column) for _, column in frame.items()], axis=1)
