"""What a terminal, a notebook and a report all show of a result."""

from collections.abc import Iterable
from functools import singledispatch
from typing import NamedTuple

import numpy as np
import pandas as pd

from bitsec_jax.display import many_models, verdict
from bitsec_jax.result import Result
from bitsec_jax.selection.checking import ModelCheck
from bitsec_jax.selection.results import Comparison, Fit, Selection


class Summary(NamedTuple):
    """The table's cells are text. Its index labels the rows, if it has a name."""

    heading: str
    table: pd.DataFrame
    paragraphs: list[str]
    lead: str = ""  # what comes before all else
    terms: pd.DataFrame | None = None  # a second table


def formatted(table: pd.DataFrame, default: str = ".4g", **formats: str) -> pd.DataFrame:
    """A table's numbers as text, in their column's format or the default. NaN is left blank."""

    def cell(value: object, spec: str) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else format(value, spec)
        return "" if value is None else str(value)

    columns = {
        name: [cell(value, formats.get(name, default)) for value in table[name]] for name in table
    }
    return pd.DataFrame(columns, index=table.index)


@singledispatch
def summary(result: Result) -> Summary:
    """Summarise a result. Each kind registers how, here or in a module beside this one."""
    raise NotImplementedError(type(result))


@summary.register
def _(result: ModelCheck) -> Summary:
    return Summary(result.heading, formatted(result.table()), result.conclusion)


@summary.register
def _(result: Fit) -> Summary:
    heading = f"{_size(result)}, k = {result.k}, log-likelihood = {result.loglik:.4f}"
    return Summary(heading, formatted(result.table(), estimate=".6g"), note_lines(result.notes))


@summary.register
def _(result: Comparison) -> Summary:
    heading = f"{verdict.criterion_name(result.criterion)}, {_size(result)}"
    best = f"{result.best} scores best. A comparison has no error rate: select gives one."
    said = [best, *many_models.the_rest(result), *note_lines(result.notes)]
    table = result.table().loc[many_models.leading(result)]
    return Summary(heading, _scores(table), said, terms=_if_apt(result))


@summary.register
def _(result: Selection) -> Summary:
    table = result.table().loc[many_models.leading(result)]
    table = table.drop(columns=["evidence_ratio", "replicates"], errors="ignore")
    heading = f"{verdict.criterion_name(result.criterion)}, {_size(result)}, rule {result.rule}"
    if result.rivals:
        heading += f", alpha = {result.alpha:g}, {verdict.replicates(result)} replicates"
        table = table.drop(columns=["threshold"] * (not verdict.keeps_replicates(result)))
    else:
        table = table.drop(columns=["p_value", "p_value_se", "threshold"])
    if many_models.are_many(result):  # their names are long, and need the room
        table = table.drop(columns=["loglik", "p_value_se", "threshold"], errors="ignore")
    table["status"] = [verdict.status(result, name) for name in table.index]
    notes = [*result.notes, *(result.checks.notes if result.checks else ())]
    return Summary(
        heading,
        _scores(table),
        [*many_models.the_rest(result), *verdict.sentences(result), *note_lines(notes)],
        verdict.finding(result),
        _if_apt(result),
    )


def _if_apt(result: Comparison) -> pd.DataFrame | None:
    return None if many_models.terms(result) is None else terms_table(result)


def terms_table(result: Comparison) -> pd.DataFrame:
    table = result.terms()
    if "needed" in table:
        table["needed"] = np.where(table["needed"], "yes", "")
    return formatted(table, weight=".3f", p_value=".4f")


def _size(result: Fit | Comparison) -> str:
    return f"n = {result.n}{verdict.recorded(result.problem)}"


def note_lines(notes: Iterable[str]) -> list[str]:
    return [f"Note: {note}" for note in notes]


def _scores(table: pd.DataFrame) -> pd.DataFrame:
    two = dict.fromkeys(["loglik", "score", "delta", "threshold"], "z.2f")
    return formatted(
        table.replace({"threshold": np.inf}, np.nan),
        **two,
        weight=".3f",
        p_value=".4f",
        p_value_se=".4f",
    )
