"""Users' tables and columns, in whatever container they come, as plain pandas."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from bitsec_jax.errors import InputError, listing, unknown

MOST_OBSERVATIONS = 10_000_000


@dataclass(frozen=True, eq=False)
class Covariates:
    """A table with a row for each observation, which equals any other with the same contents."""

    table: pd.DataFrame

    @cached_property
    def _contents(self) -> Hashable:
        rows = self.table.index.to_numpy(int).tobytes()  # a model's messages may name them
        return rows, *((name, _contents(x)) for name, x in self.table.items())

    @cached_property
    def without_unused_levels(self) -> pd.DataFrame:
        used = {
            str(name): self.table[name].cat.remove_unused_categories()
            for name, kind in self.table.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype)
        }
        return self.table.assign(**used) if used else self.table

    def __hash__(self) -> int:
        return hash(self._contents)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Covariates) and self._contents == other._contents


def _contents(column: pd.Series) -> Hashable:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(map(repr, column.cat.categories)), _contents(column.cat.codes)
    values = column.to_numpy()
    return tuple(map(repr, values)) if values.dtype == object else (values.dtype, values.tobytes())


def as_table(data: object) -> pd.DataFrame:
    """A pandas table from any frame or a mapping of columns, with rows numbered from 1."""
    return numbered(as_frame(data))


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    rows = frame.index
    if rows.name == "row" and rows.dtype.kind == "i" and rows.is_unique:
        return frame  # a file's rows, for the messages
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def as_frame(data: object) -> pd.DataFrame:
    """A pandas table that keeps the user's row labels, if there are any."""
    if isinstance(data, pa.Table | pa.RecordBatch):  # narwhals refuses a repeated name
        frame = data.to_pandas(ignore_metadata=True)
    elif isinstance(data, Mapping):
        frame = _from_mapping(data)
    else:
        frame = data if isinstance(data, pd.DataFrame) else _from_other_library(data)
    check_size(len(frame))
    return frame


def _from_other_library(data: object) -> pd.DataFrame:
    frame: object = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.head(MOST_OBSERVATIONS + 1).collect()
    if not isinstance(frame, nw.DataFrame):
        kind = type(data).__name__
        raise InputError(f"data must be a DataFrame or a mapping of columns, not a {kind}.")
    return pd.DataFrame({column.name: _to_pandas(column) for column in frame.iter_columns()})


def _to_pandas(column: nw.Series) -> pd.Series:
    if column.dtype == nw.Int128:  # pandas has no such type
        column = column.cast(nw.Float64)
    # The order of a Polars Categorical's levels is an accident, unlike that of an Enum's.
    if column.implementation.is_polars() and column.dtype == nw.Categorical:
        return column.cast(nw.String).to_pandas().astype("category")
    return column.to_pandas()


def _from_mapping(data: Mapping[str, object]) -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name, values in data.items():
        parts = matrix_columns(name, pd.DataFrame(values)) if _is_matrix(values) else {name: values}
        columns |= {key: as_column(part, f"Column {key!r}") for key, part in parts.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = listing(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"The columns of data differ in length: {lengths}.")
    frame = pd.DataFrame(columns)
    labels = {
        f"data[{name!r}]": it.index
        for name, it in data.items()
        if isinstance(it, pd.Series | pd.DataFrame)
    }
    return frame.set_axis(shared_labels(labels)) if labels else frame


def _is_matrix(values: object) -> bool:
    rows = values[:1] if isinstance(values, list | tuple) else values
    return getattr(rows, "ndim", None) == 2 or (
        isinstance(rows, list | tuple) and np.ndim(rows) == 2
    )


def matrix_columns(name: str, matrix: pd.DataFrame) -> dict[str, pd.Series]:
    """A table holds the matrix X as the columns X[0], X[1] and so on, or X[age] and X[dose]."""
    return {f"{name}[{label}]": column for label, column in matrix.items()}


def columns_behind(name: str, names: Collection[str]) -> list[str]:
    """The column of this name, or else those of the matrix."""
    if name in names:
        return [name]
    return [
        it for it in names if isinstance(it, str) and it.startswith(f"{name}[") and it[-1] == "]"
    ]


def has_labels(data: object) -> bool:
    """Whether a table has row labels of its own, as only pandas objects do."""
    if isinstance(data, Mapping):
        return any(isinstance(column, pd.Series) for column in data.values())
    return isinstance(data, pd.DataFrame)


def shared_labels(labels: Mapping[str, pd.Index]) -> pd.Index:
    """The row labels of objects that are paired by position, which must not contradict that.

    Aligning them would be a guess: after `reset_index`, the positions are right and the labels
    are not. The labels 0, 1, 2, ... may be mere positions, so they only conflict with their like.
    """
    (first, shared), *others = labels.items()
    for name, index in others:
        if index.equals(shared):
            continue
        plain = [it.equals(pd.RangeIndex(len(it))) for it in (shared, index)]
        if not any(plain) or index.to_flat_index().isin(shared.to_flat_index()).any():
            raise InputError(
                f"The row labels of {first} and {name} differ: {listing(shared, most=4)}, against "
                f"{listing(index, most=4)}. To pair rows by label, put the columns in one "
                "DataFrame. To pair them by position, call .to_numpy() on each Series."
            )
        if plain[0]:
            first, shared = name, index
    return shared


def resizer(table: pd.DataFrame) -> Callable[[int], pd.DataFrame]:
    """A function from n to a table that repeats or thins these rows evenly, in their order."""
    return lambda n: table.iloc[(2 * np.arange(n) + 1) * len(table) // (2 * n)]


def check_size(n: int) -> None:
    if n > MOST_OBSERVATIONS:
        raise InputError(f"{n:,} observations are more than the limit of {MOST_OBSERVATIONS:,}.")


def as_column(values: object, what: str) -> pd.Series:
    """object kind of series, array or list as a pandas Series, without its name or row labels."""
    if isinstance(values, pa.Array | pa.ChunkedArray):  # narwhals loses a dictionary's order
        values = values.to_pandas()
    elif not isinstance(values, pd.Series | pd.Categorical | np.ma.MaskedArray):
        if nw.dependencies.is_into_series(values):
            values = _to_pandas(nw.from_native(values, series_only=True))
        else:
            values = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if len(shape := np.shape(values)) != 1:  # type: ignore[call-overload]
        raise InputError(f"{what} must be one-dimensional, but has the shape {shape}.")
    column = pd.Series(values.array if isinstance(values, pd.Series) else values)
    return column.infer_objects() if column.dtype == object else column


def column_of(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise unknown("column", name, table.columns)
    if (column := table[name]).ndim > 1:
        raise InputError(f"Several columns are named {name!r}. Rename all but one.")
    if isinstance(column.dtype, pd.ArrowDtype):  # so that a dictionary becomes categories
        return pa.array(column).to_pandas().set_axis(table.index).rename(name)
    return column
