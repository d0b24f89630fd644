"""Which columns a model reads, where that depends on the columns that there are.

`pi` in a formula is a column if the table has one, and `.` is all of them. So `Model.columns`,
which is set before any table is seen, holds only a first guess for such a model.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from bitsec_jax.model import Model

if TYPE_CHECKING:
    import pandas as pd


class Read(NamedTuple):
    """One use of a column: for its values, or as labels that only say which rows are alike."""

    column: str
    as_labels: bool = False


@dataclass(frozen=True)
class Preparation:
    """A `Model.prepare` that chooses its columns from the table's.

    Attributes:
        prepare: as `Model.prepare`. The model that it gets has its `columns` settled.
        reads: `(the table's names, the response's name or None) ->` each use of a column.
    """

    prepare: Callable[[Model, pd.DataFrame], Model]
    reads: Callable[[tuple[str, ...], str | None], Sequence[Read]]

    def __call__(self, model: Model, table: pd.DataFrame) -> Model:
        return self.prepare(replace(model, columns=columns_read(model, table.columns)), table)


def columns_read(
    model: Model, names: Iterable[Hashable], response: str | None = None
) -> tuple[str, ...]:
    """The columns that a model needs of a table with these names, whether it has them or not.

    The response is among them only if the model uses it as a predictor, which callers refuse.
    """
    return tuple(dict.fromkeys(read.column for read in _reads(model, names, response)))


def label_columns(
    model: Model, names: Iterable[Hashable], response: str | None = None
) -> tuple[str, ...]:
    """Those of `columns_read` that are used only as labels, as in `C(g)`."""
    reads = _reads(model, names, response)
    as_values = {read.column for read in reads if not read.as_labels}
    return tuple(dict.fromkeys(read.column for read in reads if read.column not in as_values))


def _reads(model: Model, names: Iterable[Hashable], response: str | None) -> Sequence[Read]:
    if not isinstance(model.prepare, Preparation):
        return [Read(name) for name in model.columns or ()]
    return model.prepare.reads(tuple(name for name in names if isinstance(name, str)), response)
