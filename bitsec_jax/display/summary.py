"""What a terminal, a notebook and a report all show of a result."""

from functools import singledispatch
from typing import Any, NamedTuple

import pandas as pd

from bitsec_jax.display import conclusions, verdict
from bitsec_jax.evidence.results import CrossFit, Diagnosis, LikelihoodRatio, Vuong, Williams
from bitsec_jax.selection.results import Comparison, Fit, Selection, assignments
from bitsec_jax.studies.results import Audit, Confusion, Regions, SampleSize, Simulation, Study

_SETTINGS = "n", "alpha", "rule", "criterion"
_AUDIT_ROWS = 8


class Summary(NamedTuple):
    """The table's cells are text. Its index labels the rows, if it has a name."""

    heading: str
    table: pd.DataFrame
    paragraphs: list[str]


def formatted(table: pd.DataFrame, default: str = ".4g", **formats: str) -> pd.DataFrame:
    """A table's numbers as text, in their column's format or the default. NaN is left blank."""

    def cell(value: Any, spec: str) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else format(value, spec)
        return "" if value is None else str(value)

    columns = {
        name: [cell(value, formats.get(name, default)) for value in table[name]] for name in table
    }
    return pd.DataFrame(columns, index=table.index)


def settings_of(rows: pd.DataFrame) -> list[str]:
    """The columns of a study's table that say what was simulated."""
    outcomes = "true_positive", "true_negative"
    return [
        name
        for name in rows
        if name in ("truth", *_SETTINGS) or (name.startswith("true_") and name not in outcomes)
    ]


def varied(rows: pd.DataFrame) -> list[str]:
    return [name for name in settings_of(rows) if len(set(map(str, rows[name]))) > 1]


@singledispatch
def summary(result: Any) -> Summary:
    """Summarise a result. One with a `heading` and a `conclusion` needs no rule of its own."""
    return Summary(result.heading, formatted(result.table()), list(result.conclusion))


@summary.register
def _(result: Fit) -> Summary:
    heading = f"n = {result.n}, k = {result.k}, log-likelihood = {result.loglik:.4f}"
    return Summary(heading, formatted(result.table(), estimate=".6g"), notes(result))


@summary.register
def _(result: Comparison) -> Summary:
    heading = f"{verdict.criterion_name(result.criterion)}, n = {result.n}"
    best = f"{result.best} scores best. A comparison has no error rate: select gives one."
    return Summary(heading, _scores(result.table()), [best, *notes(result)])


@summary.register
def _(result: Selection) -> Summary:
    table = result.table().drop(columns="evidence_ratio")
    heading = f"{verdict.criterion_name(result.criterion)}, n = {result.n}, rule {result.rule}"
    if result.rivals:
        heading += f", alpha = {result.alpha:g}, {result.replicates:,} replicates"
    else:
        table = table.drop(columns=["p_value", "p_value_se", "threshold"])
    table["status"] = [verdict.status(result, name) for name in table.index]
    return Summary(heading, _scores(table), [*verdict.sentences(result), *notes(result)])


@summary.register
def _(result: Study) -> Summary:
    heading = _heading(f"Study of {result.truth}", result)
    return Summary(heading, _shares(result.rows), conclusions.study(result))


@summary.register
def _(result: Confusion) -> Summary:
    rows = result.rows.drop(columns=["power", "sensitivity"])
    return Summary(_heading("Confusion", result), _shares(rows), conclusions.confusion(result))


@summary.register
def _(result: Audit) -> Summary:
    rows = result.rows
    worst = rows[rows["stage"] != "final"].nlargest(_AUDIT_ROWS - 1, "error")
    rows = pd.concat([rows[rows["stage"] == "final"], worst]).set_index(["stage", "truth"])
    shown = rows.filter(regex="^true_|^error|^trials$").dropna(axis=1, how="all")
    table = formatted(rows[[*shown, *_failed(rows)]], error=".4f", error_se=".4f")
    return Summary(_heading("Audit", result), table, conclusions.audit(result))


@summary.register
def _(result: SampleSize) -> Summary:
    shown = ["power", "power_se", "error", "no_decision", *_failed(result.rows)]
    rows = result.rows.set_index("n")[shown]
    heading = _heading(f"Sample size for {result.truth}", result)
    return Summary(heading, formatted(rows, ".3f"), conclusions.sample_size(result))


@summary.register
def _(result: Regions) -> Summary:
    criterion = verdict.criterion_name(result.record["criterion"][0])
    heading = f"Mean estimates of {result.truth}: {criterion}, {result.record['trials']:,} trials"
    said = (
        f"The truth has {assignments(result.params)}. Each row averages the data sets in "
        "which one model scored best. Looking only at those biases the estimates, and the "
        "correction aims to undo that."
    )
    if (lost := 1 - result.rows.groupby("n")["share"].sum().min()) > 1e-9:
        said += f" A fit failed in up to {100 * lost:.3g}% of the trials, which are left out."
    return Summary(heading, formatted(result.rows.set_index(["n", "best"]), share=".3f"), [said])


@summary.register
def _(result: LikelihoodRatio) -> Summary:
    heading = f"Likelihood-ratio test, {len(result.simulated_statistics):,} replicates"
    return _test(heading, result, conclusions.likelihood_ratio(result))


@summary.register
def _(result: Vuong) -> Summary:
    adjusted = f", adjusted as {verdict.criterion_name(result.adjust)}" if result.adjust else ""
    return _test(f"Vuong's test{adjusted}", result, conclusions.vuong(result))


@summary.register
def _(result: CrossFit) -> Summary:
    form = "data-informed" if result.informed else "data-uninformed"
    heading = f"Cross-fitting, {form}, {len(result.from_first):,} replicates"
    return _test(heading, result, conclusions.cross_fit(result))


@summary.register
def _(result: Williams) -> Summary:
    heading = f"Williams's test, alpha = {result.alpha:g}, {len(result.from_first):,} replicates"
    return _test(heading, result, conclusions.williams(result))


@summary.register
def _(result: Diagnosis) -> Summary:
    heading = f"Checks of the residuals, n = {len(result.residuals)}"
    return _test(heading, result, conclusions.diagnosis(result))


def notes(result: Any) -> list[str]:
    return [f"Note: {note}" for note in result.notes]


def _test(heading: str, result: Any, conclusion: list[str]) -> Summary:
    return Summary(heading, formatted(result.table()), [*conclusion, *notes(result)])


def _scores(table: pd.DataFrame) -> pd.DataFrame:
    two = dict.fromkeys(["loglik", "score", "delta", "threshold"], "z.2f")
    return formatted(table, **two, weight=".3f", p_value=".4f", p_value_se=".4f")


def _heading(title: str, result: Simulation) -> str:
    """The title, and the settings that every row shares."""
    first = result.rows.iloc[0]
    shared = {
        "criterion": verdict.criterion_name(first["criterion"]),
        "n": f"n = {first['n']}",
        "rule": f"rule {first['rule']}",
        "alpha": f"alpha = {first['alpha']:g}",
    }
    said = [words for name, words in shared.items() if result.rows[name].nunique() == 1]
    return f"{title}: {', '.join([*said, format(result.record['trials'], ',')])} trials"


def _failed(rows: pd.DataFrame) -> list[str]:
    """The column of failed trials, if there were any."""
    return [name for name in rows.filter(["failed_trials"]) if rows[name].any()]


def _shares(rows: pd.DataFrame) -> pd.DataFrame:
    """The outcomes, labelled by the settings that vary."""
    outcomes = "^decided_|^(no_decision|error|power|sensitivity|coverage)$"
    table = formatted(rows[[*rows.filter(regex=outcomes), *_failed(rows)]], ".3f")
    labels = formatted(rows[varied(rows) or ["n"]], "g")
    return table.set_axis(pd.MultiIndex.from_frame(labels))
