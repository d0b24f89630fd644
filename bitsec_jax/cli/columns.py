"""From a file's table to the response and the covariates that the models read."""

from collections.abc import Collection, Mapping

import pandas as pd

from bitsec_jax.cli.specs import Candidate
from bitsec_jax.errors import InputError, listing
from bitsec_jax.reading.cells import folded
from bitsec_jax.reading.table import Table

Candidates = Mapping[str, Candidate]


def used(candidates: Candidates) -> list[str]:
    """The covariates, as the SPECs spell them."""
    return list(
        dict.fromkeys(name for it in candidates.values() for name in it.model.columns or ())
    )


def responses(candidates: Candidates) -> list[str]:
    """What the formulas have on their left."""
    return [it.model.response for it in candidates.values() if it.model.response]


def covariates(
    table: Table, candidates: Candidates, text: Collection[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The columns that the models read, under the SPECs' spelling of their names; and notes."""
    as_text = {table.find(name) for name in text}
    columns, notes = {}, []
    for name in used(candidates):
        declared = any(it.has_categories(name) for it in candidates.values())
        column = table.labels(name) if table.find(name) in as_text else None
        columns[name] = column = table.covariate(name, declared) if column is None else column
        if column.dtype == "category":
            levels = listing(map(repr, column.cat.categories), most=6)
            notes.append(f"Column {name!r} holds categories: {levels}.")
    return pd.DataFrame(columns, index=table.cells.index), notes


def response(table: Table, candidates: Candidates, given: str | None) -> str:
    """The response's name: given, or on the left of a formula, or the only one possible."""
    named = responses(candidates)
    if given is not None:
        # As a formula spells it, so that the two are known to be the same.
        return next((name for name in named if folded(name) == folded(given)), given)
    if named:
        return named[0]
    taken = set(map(table.find, used(candidates)))
    left = [name for name in table.names if name not in taken]
    if len(table.unnamed) < len(table.names):
        left = [name for name in left if name not in table.unnamed] or left  # row numbers
    possible = [name for name in left if table.is_numeric(name)] or left
    if len(possible) != 1:
        choices = listing(map(repr, possible or table.names), most=30)
        raise InputError(f"Which column is the response? Name it with -y. There are {choices}.")
    return possible[0]
