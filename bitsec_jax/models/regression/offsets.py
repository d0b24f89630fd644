"""Offsets: terms of a linear predictor whose coefficient is 1."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bitsec_jax.errors import InputError
from bitsec_jax.models.formula import Formula, model_matrix, parse


def split_offsets(formula: Formula, offset: Any) -> tuple[Formula, list[Formula | float]]:
    """Take the `offset(...)` terms out of a formula, and list them with the keyword's offset."""
    import formulaic  # slow to import

    terms, written = formula.terms, []
    for term in formulaic.Formula(formula.terms):
        calls = [factor.expr for factor in term.factors if factor.expr.startswith("offset(")]
        if calls and len(term.factors) > 1:
            raise InputError(f"{calls[0]} cannot be part of an interaction. Add it with +.")
        terms += "".join(f" - {call}" for call in calls)
        written += [call.removeprefix("offset") for call in calls]
    if isinstance(offset, str):
        written.append(offset if "(" in offset or "`" in offset else f"`{offset}`")
    offsets: list[Formula | float] = [parse(f"0 + I({text})") for text in written]
    if isinstance(offset, Real) and np.isfinite(float(offset)):
        offsets.append(float(offset))
    elif not isinstance(offset, str | None):
        raise InputError(
            "offset must be a finite number, the name of a column of data, or an expression such "
            "as 'log(exposure)'. Put an array in data, and name it."
        )
    return formula._replace(terms=terms, columns=parse(terms).columns), offsets


def offset_columns(offsets: list[Formula | float]) -> list[str]:
    return [name for offset in offsets if isinstance(offset, Formula) for name in offset.columns]


def total_offset(offsets: list[Formula | float], table: pd.DataFrame) -> np.ndarray:
    """The sum of the offsets in each row."""
    total = np.zeros(len(table))
    for offset in offsets:
        if not isinstance(offset, Formula):
            total += offset
            continue
        if not offset.columns:
            raise InputError("offset(...) must use a column. Give a constant as offset=.")
        matrix = model_matrix(offset, table)
        if not matrix.columns[0].endswith(")"):  # the name of a category's level ends in ]
            raise InputError(f"an offset must be numeric, but {offset.columns[0]} is a category.")
        total += matrix.iloc[:, 0].to_numpy()
    return total
