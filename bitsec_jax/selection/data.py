"""The user's response and covariates, checked once and tied to the models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bitsec_jax.errors import InputError, blaming, listing, unknown
from bitsec_jax.model import Model, bind
from bitsec_jax.selection.own_models import with_traced_columns

MOST_OBSERVATIONS = 10_000_000
MOST_MODELS = 200


@dataclass(frozen=True)
class Problem:
    """One data set and its candidates, as the user gave them (`models`) and bound to it."""

    y: np.ndarray
    response: str
    table: pd.DataFrame
    models: dict[str, Model]
    bound: dict[str, Model]
    notes: tuple[str, ...]


def checked_models(models: Any, least: int = 2) -> dict[str, Model]:
    """Check that `models` maps names to models."""
    if not isinstance(models, Mapping):
        raise InputError("models must map names to models, as in {'line': models.linear('x')}.")
    if len(models) < least:
        raise InputError(
            f"Give at least two models to choose between, not {len(models)}. For one, use fit."
        )
    if len(models) > MOST_MODELS:
        raise InputError(f"{len(models)} models are more than the limit of {MOST_MODELS}.")
    for name, model in models.items():
        if not isinstance(name, str):
            raise InputError(f"A model's name must be text, not {name!r}.")
        if not isinstance(model, Model):
            hint = f" Call it: {model.__name__}()." if hasattr(model, "__code__") else ""
            raise InputError(f"{name!r} is a {type(model).__name__}, not a model.{hint}")
    return dict(models)


def as_table(data: Any) -> pd.DataFrame:
    """A pandas table from pandas, Polars or a mapping of columns, with rows numbered from 1."""
    if not isinstance(data, pd.DataFrame):
        if not isinstance(data, Mapping) and not hasattr(data, "columns"):
            kind = type(data).__name__
            raise InputError(f"data must be a DataFrame or a mapping of columns, not a {kind}.")
        names = data if isinstance(data, Mapping) else data.columns
        columns = {name: _as_column(data[name], f"Column {name!r}") for name in names}
        if len({len(column) for column in columns.values()}) > 1:
            lengths = listing(f"{name} has {len(column)}" for name, column in columns.items())
            raise InputError(f"The columns of data differ in length: {lengths}.")
        data = pd.DataFrame(columns)
    check_size(len(data))
    if data.index.name == "row" and data.index.is_unique:  # a file's rows, for the messages
        return data
    return data.set_axis(pd.RangeIndex(1, len(data) + 1))


def resizer(table: pd.DataFrame) -> Callable[[int], pd.DataFrame]:
    """A function from n to a table that repeats or thins these rows evenly, in their order."""
    return lambda n: table.iloc[(2 * np.arange(n) + 1) * len(table) // (2 * n)]


def check_size(n: int) -> None:
    if n > MOST_OBSERVATIONS:
        raise InputError(f"{n:,} observations are more than the limit of {MOST_OBSERVATIONS:,}.")


def _as_column(values: Any, what: str) -> pd.Series:
    if not isinstance(values, pd.Series | pd.Categorical | np.ma.MaskedArray):
        values = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if values.ndim != 1:
        raise InputError(f"{what} must be one-dimensional, but has the shape {values.shape}.")
    return pd.Series(values).infer_objects().reset_index(drop=True)


def numbers(column: pd.Series, what: str) -> pd.Series:
    """A column as floats, or an error that names the first cell that is not a number."""
    if column.dtype.kind in "biuf":
        return column.astype(float)
    converted = pd.to_numeric(column.astype(object), errors="coerce")
    wrong = column.notna() & (converted.isna() | (column.dtype.kind == "c"))
    if wrong.any():
        row = wrong.idxmax()
        raise InputError(f"{what} must hold numbers, but row {row} is {column[row]!r}.")
    return converted.astype(float)


def prepare(y: Any, models: dict[str, Model], data: Any) -> Problem:
    """Check the data, drop incomplete rows for all models alike, and bind the models."""
    response, table = _response(y, models, data)
    traced = traced_models(models, table)
    table = covariates(traced, table)
    complete, notes = _complete_rows(response, table, traced)
    values = response[complete].to_numpy()
    table = table[complete]
    if len(values) > 1 and np.ptp(values) == 0:
        raise InputError(
            f"{response.name} is constant (every value is {values[0]:g}): with no variation there "
            "is nothing to tell the models apart."
        )
    bound = bind_all(traced, table)
    check_comparable(bound)
    for name, model in bound.items():
        _check_support(name, model, response[complete])
        notes += [f"{name}: {note}" for note in model.notes]
    return Problem(values, str(response.name), table, models, bound, tuple(notes))


def _response(y: Any, models: dict[str, Model], data: Any) -> tuple[pd.Series, pd.DataFrame]:
    table = None if data is None else as_table(data)
    if isinstance(y, str):
        if table is None:
            raise InputError(f"y is the name {y!r}, so give the table that holds it as data.")
        response = _column(table, y)
        for name, model in models.items():
            if model.response not in (None, y) and model.response in table:
                raise InputError(
                    f"The formula of {name!r} explains {model.response!r}, but y is {y!r}. "
                    "Models can be compared only on the same response."
                )
    else:
        response = _as_column(y, "y").rename("y")
        check_size(len(response))
        if table is None or table.columns.empty:
            table = pd.DataFrame(index=response.index + 1)
        if len(table) != len(response):
            raise InputError(f"y has {len(response)} values, but data has {len(table)} rows.")
        response.index = table.index
    return numbers(response, str(response.name)), table


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table:
        raise unknown("column", name, table.columns)
    if table[name].ndim > 1:
        raise InputError(f"Several columns are named {name!r}. Rename all but one.")
    return table[name]


def traced_models(models: dict[str, Model], table: pd.DataFrame) -> dict[str, Model]:
    """The models, with the columns that users' own ones read made known."""
    return {name: with_traced_columns(name, model, table) for name, model in models.items()}


def covariates(models: dict[str, Model], table: pd.DataFrame) -> pd.DataFrame:
    """The columns that the models read, as floats, integers, booleans or categories."""
    columns = {}
    for name, model in models.items():
        for column in model.columns or ():
            if table.columns.empty:
                raise InputError(f"{name!r} needs the column {column!r}: give a table as data.")
            columns[column] = _plain(_column(table, column))
    return pd.DataFrame(columns, index=table.index)


def bind_for_study(models: dict[str, Model], table: pd.DataFrame) -> dict[str, Model]:
    """Bind models to covariates alone. Dropping a row would change n, so a gap is an error."""
    models = traced_models(models, table)
    table = covariates(models, table)
    for name, column in table.items():
        _refuse_infinite(column)
        if column.hasnans:
            raise InputError(f"{name} is missing in row {column.isna().idxmax()}. Remove that row.")
    return bind_all(models, table)


def _plain(column: pd.Series) -> pd.Series:
    kind = column.dtype.kind
    if kind in "mM":
        raise InputError(
            f"Column {column.name!r} holds dates or durations. Turn it into numbers, such as days "
            "since the first, or into text if its values are categories."
        )
    if kind == "f" or (kind in "biu" and column.hasnans):
        return column.astype(float)
    if kind in "biu":
        return column.astype(bool if kind == "b" else int)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    held = pd.api.types.infer_dtype(column)
    if held == "string":
        return column.astype("category")
    return numbers(column, f"Column {column.name!r} mixes text and numbers. It")


def _complete_rows(
    response: pd.Series, table: pd.DataFrame, models: dict[str, Model]
) -> tuple[np.ndarray, list[str]]:
    missing = np.zeros(len(response), bool)
    gaps = []
    for column in [response, *(column for _, column in table.items())]:
        _refuse_infinite(column)
        if column.hasnans:
            missing |= column.isna().to_numpy()
            gaps.append(column.name)
    if not missing.any():
        return ~missing, []
    rows = f"{'rows' if missing.sum() > 1 else 'row'} {listing(response.index[missing])}"
    where = listing(dict.fromkeys(gaps))
    if ordered := [name for name, model in models.items() if model.ordered]:
        raise InputError(
            f"A value of {where} is missing in {rows}, and {ordered[0]!r} depends on the order of "
            "the rows, so none can be dropped. Fill the gap, or use an unbroken stretch."
        )
    return ~missing, [f"Dropped {rows} for all models: a value of {where} is missing."]


def _refuse_infinite(column: pd.Series) -> None:
    if column.dtype.kind == "f" and (infinite := np.isinf(column.to_numpy())).any():
        row = column.index[infinite][0]
        raise InputError(f"{column.name} is infinite in row {row}. Correct or remove that row.")


def bind_all(models: dict[str, Model], table: pd.DataFrame) -> dict[str, Model]:
    """Bind each model to the table, and refuse a set that cannot be compared on it."""
    if len(table) == 0:
        raise InputError("There are too few observations: no complete row is left.")
    for name in table.select_dtypes("category"):
        table = table.assign(**{str(name): table[name].cat.remove_unused_categories()})
    bound = {}
    for name, model in models.items():
        with blaming(name):
            bound[name] = bind(model, table)
    if large := [f"{name!r} (k = {m.k:.0f})" for name, m in bound.items() if m.k > len(table)]:
        raise InputError(
            f"There are too few observations: {len(table)}, fewer than the parameters of "
            f"{listing(large)}. Add data or leave those models out."
        )
    return bound


def check_comparable(models: Mapping[str, Model]) -> None:
    counts = [repr(name) for name, model in models.items() if model.discrete]
    if 0 < len(counts) < len(models):
        densities = [repr(name) for name, model in models.items() if not model.discrete]
        raise InputError(
            f"The likelihoods are not comparable: probabilities of counts for {listing(counts)}, "
            f"but densities for {listing(densities)}. Compare only discrete models, or only "
            "continuous ones."
        )


def _check_support(name: str, model: Model, response: pd.Series) -> None:
    y = response.to_numpy()
    fractional = model.discrete & (y != np.round(y))
    if (wrong := model.outside(y) | fractional).any():
        low, high = model.support
        above, below = ("at least", "at most") if model.discrete else ("above", "below")
        ends = [f"{word} {end:g}" for word, end in ((above, low), (below, high)) if end is not None]
        needs = " ".join(["whole numbers" if model.discrete else "values", listing(ends)]).strip()
        raise InputError(
            f"{name!r} supports only {needs}, but {response.name} is {y[wrong][0]:g} in row "
            f"{response.index[wrong][0]}. Leave that model out, or correct the value."
        )
