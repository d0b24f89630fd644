"""Formulas: what they name, and their model matrices, built by formulaic."""

import ast
import re
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from bitsec_jax.errors import InputError, listing
from bitsec_jax.models import transforms
from bitsec_jax.reads import Read

_FUNCTIONS = "abs arctan cos log1p maximum minimum pi sin sqrt tan tanh where"
_CONTEXT = {name: getattr(np, name) for name in _FUNCTIONS.split()}
_NOT_COLUMNS = {"np", "pi", "contr", "Treatment", "Poly", "Sum", "Helmert", "Diff"}
_QUOTED = re.compile(r"""`([^`]+)`|\bQ\(["'](.+?)["']\)""")
_BARE_POWER = re.compile(r"(?:^|\+)\s*([\w.]+)\s*(?:\*\*|\^)\s*(\d+)\s*(?:$|\+)")


class Formula(NamedTuple):
    terms: str
    columns: tuple[str, ...]
    response: str | None
    transform: transforms.Transform


def split(text: str) -> tuple[str | None, transforms.Transform, str]:
    """The response's name, its transformation, and the right side of `left ~ right`."""
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"A formula is text, such as 'x + I(x**2)' or '1', not {text!r}.")
    left, _, right = text.rpartition("~")
    left = left.strip()
    if not left:
        return None, (), right
    if re.fullmatch(r"[\w. ]+", left):
        return left, (), right
    transform = transforms.parse(_QUOTED.sub("y", left))
    return variables(left.replace("^", "**"))[0], transform, right


def parse(text: str) -> Formula:
    """Read a right side, or a whole formula, and find the columns that it uses."""
    import formulaic  # slow to import, and many sets have no formula

    response, transform, terms = split(text)
    try:
        factors = [factor for term in formulaic.Formula(terms) for factor in term.factors]
        columns = [
            name
            for factor in factors
            for name in (
                [factor.expr] if factor.eval_method.value == "lookup" else variables(factor.expr)
            )
        ]
    except (formulaic.errors.FormulaicError, SyntaxError, AttributeError) as error:
        raise InputError(
            f"Cannot read the formula {text!r}: {str(error).splitlines()[0]} "
            "Put `backticks` around a column name that has spaces or symbols."
        ) from None
    if power := _BARE_POWER.search(re.sub(r"\(.*?\)|\{.*?\}", "()", terms)):
        name, degree = power.groups()
        raise InputError(f"In a formula, {name}**{degree} means {name}. Write I({name}**{degree}).")
    return Formula(terms, tuple(dict.fromkeys(columns)), response, transform)


def reads(
    formula: Formula, others: Sequence[Read], names: tuple[str, ...], response: str | None
) -> list[Read]:
    """Each use of a column by a formula, and then the `others` of its model."""
    import formulaic

    found = []
    for term in formulaic.Formula(formula.terms):
        for factor in term.factors:
            if factor.eval_method.value == "lookup":
                found.append(Read(factor.expr))
                continue
            for name in variables(factor.expr, names):
                starts = tuple(f"C({it}{end}" for it in (name, f"`{name}`") for end in ",)")
                found.append(Read(name, factor.expr.startswith(starts)))
    return [*found, *others]


def variables(code: str, columns: Sequence[str] = ()) -> list[str]:
    """The names that a Python expression reads as values, quoted ones included."""
    quoted = [first or second for first, second in _QUOTED.findall(code)]
    nodes = list(ast.walk(ast.parse(_QUOTED.sub("(0)", code).strip(), mode="eval")))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    plain = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return quoted + [name for name in plain if name in columns or name not in _NOT_COLUMNS]


def model_matrix(formula: Formula, table: pd.DataFrame) -> pd.DataFrame:
    """The columns of the right side, with a row for each row of the table."""
    from formulaic.errors import FormulaicError

    formula = formula._replace(
        columns=tuple({it.column: None for it in reads(formula, (), tuple(table.columns), None)})
    )
    if not formula.columns:
        return pd.DataFrame(1.0, index=table.index, columns=_constant_columns(formula.terms))
    used = table[list(formula.columns)]
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            matrix = _build(formula.terms, used)
    except (FormulaicError, ValueError, TypeError) as error:
        hint = " Powers are written with **, not ^." if "^" in formula.terms else ""
        raise InputError(f"cannot evaluate {formula.terms.strip()!r}: {error}{hint}") from None
    finite = np.isfinite(matrix.to_numpy()).all(axis=0)
    if not finite.all():
        raise InputError(
            f"{listing(matrix.columns[~finite])} is infinite or undefined in some rows. "
            "Remove those rows or change the term."
        )
    return matrix


def _build(terms: str, table: pd.DataFrame) -> pd.DataFrame:
    import formulaic

    # Powers of integers overflow silently, so compute in floats; but name levels as integers.
    categories = set(re.findall(r"\bC\(\s*`?([^`,()]+?)`?\s*[,)]", terms))
    integers = [name for name in table.select_dtypes("integer") if name not in categories]
    table = table.astype(dict.fromkeys(integers, float))
    matrix = formulaic.model_matrix(terms, table, context=_CONTEXT, na_action="ignore")
    return pd.DataFrame(matrix.to_numpy(float), table.index, matrix.columns)


@lru_cache
def _constant_columns(terms: str) -> pd.Index:
    return _build(terms, pd.DataFrame({"row": [0.0]})).columns
