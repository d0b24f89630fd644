"""Results as text: a heading, a table, and a verdict in plain words."""

from functools import singledispatch
from textwrap import fill
from typing import Any, NamedTuple

import pandas as pd

from bitsec_jax.display import verdict
from bitsec_jax.result import Result
from bitsec_jax.selection.results import Comparison, Fit, Selection


class Summary(NamedTuple):
    """What a terminal, a notebook and a report all show. The table's cells are text."""

    heading: str
    table: pd.DataFrame
    paragraphs: list[str]


def render(result: Result) -> str:
    heading, table, paragraphs = summary(result)
    rows = table.rename_axis(None).to_string(index=table.index.name is not None)
    text = [fill(line, 100, break_long_words=False, break_on_hyphens=False) for line in paragraphs]
    return "\n\n".join(filter(None, [heading, rows, "\n".join(text)]))


def formatted(table: pd.DataFrame, **formats: str) -> pd.DataFrame:
    """A table's numbers as text, to 4 digits unless a column has a format. NaN is left blank."""

    def cell(value: Any, spec: str) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else format(value, spec)
        return "" if value is None else str(value)

    columns = {
        name: [cell(value, formats.get(name, ".4g")) for value in table[name]] for name in table
    }
    return pd.DataFrame(columns, index=table.index)


@singledispatch
def summary(result: Any) -> Summary:
    """Summarise a result. One with a `heading` and a `conclusion` needs no rule of its own."""
    return Summary(result.heading, formatted(result.table()), list(result.conclusion))


@summary.register
def _(result: Fit) -> Summary:
    heading = f"n = {result.n}, k = {result.k}, log-likelihood = {result.loglik:.4f}"
    return Summary(heading, formatted(result.table(), estimate=".6g"), _notes(result))


@summary.register
def _(result: Comparison) -> Summary:
    heading = f"{verdict.criterion_name(result)}, n = {result.n}"
    best = f"{result.best} scores best. A comparison has no error rate: select gives one."
    return Summary(heading, _scores(result.table()), [best, *_notes(result)])


@summary.register
def _(result: Selection) -> Summary:
    table = result.table().drop(columns="evidence_ratio")
    heading = f"{verdict.criterion_name(result)}, n = {result.n}, rule {result.rule}"
    if result.rivals:
        heading += f", alpha = {result.alpha:g}, {result.replicates:,} replicates"
    else:
        table = table.drop(columns=["p_value", "p_value_se", "threshold"])
    table["status"] = [verdict.status(result, name) for name in table.index]
    return Summary(heading, _scores(table), [*verdict.sentences(result), *_notes(result)])


def _scores(table: pd.DataFrame) -> pd.DataFrame:
    two = dict.fromkeys(["loglik", "score", "delta", "threshold"], "z.2f")
    return formatted(table, **two, weight=".3f", p_value=".4f", p_value_se=".4f")


def _notes(result: Fit | Comparison) -> list[str]:
    return [f"Note: {note}" for note in result.notes]
