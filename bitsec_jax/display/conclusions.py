"""What a study, a test or a diagnosis shows, in plain words."""

from typing import Any

import pandas as pd

from bitsec_jax.display.verdict import percent
from bitsec_jax.errors import listing
from bitsec_jax.evidence.results import CrossFit, Diagnosis, LikelihoodRatio, Vuong, Williams
from bitsec_jax.selection.results import assignments
from bitsec_jax.studies.results import Audit, Confusion, SampleSize, Study

# For the tests that take no alpha.
USUAL_LEVEL = 0.05

_FAULTS = {
    "independence": "neighbouring residuals are correlated",
    "constant_variance": "the residuals' spread is not constant",
    "distribution": "the residuals do not have the distribution that it assumes",
    "random_effects": "the groups' effects are not normal",
}


def study(result: Study) -> list[str]:
    rows = result.rows
    if result.truth not in _candidates(result):
        said = "The truth is not a candidate, so every decision is an error and no rule can "
        said += f"promise a rate. A model was decided in {_span(rows['error'])} of data sets."
        return [said, *_precision(rows)]
    said = f"A wrong model was decided in {_span(rows['error'])} of data sets"
    if "power" in rows:
        said += f", and the truth, {result.truth}, in {_span(rows['power'])}"
    return [f"{said}.", *_excess(rows), *_precision(rows)]


def confusion(result: Confusion) -> list[str]:
    inside = result.rows["truth"].isin(_candidates(result))
    rows = result.rows[inside]
    worst = rows.loc[rows["error"].idxmax()]
    said = [
        f"The truth was decided in {_span(rows['power'])} of data sets. A wrong model was decided "
        f"most often when {worst['truth']} was true: in {percent(worst['error'])}."
    ]
    if not inside.all():
        outside = listing(result.rows["truth"][~inside].unique())
        said.append(f"Every decision is an error for a truth outside the candidates: {outside}.")
    return [*said, *_excess(rows), *_precision(result.rows)]


def audit(result: Audit) -> list[str]:
    truth = f"{result.worst_truth} ({assignments(result.worst_params)})".removesuffix(" ()")
    reading = (
        f"That is clearly above alpha = {result.alpha:g}: this rule does not hold its error here."
        if _exceeds(result.worst_error, result.worst_error_se, result.alpha)
        else f"That is not clearly above alpha = {result.alpha:g}."
    )
    return [
        f"The worst error found is {result.worst_error:.4f} (standard error "
        f"{result.worst_error_se:.4f}), when the truth is {truth}. {reading}",
        "The search may have missed a worse truth. table() holds all that it tried.",
        *_failures(result.rows),
    ]


def sample_size(result: SampleSize) -> list[str]:
    if result.n is None or result.interval is None:
        return [result.reason, *_failures(result.rows)]
    low, high = result.interval
    return [
        f"With n = {result.n:,}, {result.truth} is decided in about {100 * result.power:g}% of "
        f"data sets. Allowing for Monte Carlo error, the least such n is {low:,} to {high:,}.",
        *_failures(result.rows),
    ]


def likelihood_ratio(result: LikelihoodRatio) -> list[str]:
    p = f"(bootstrap p = {result.p_value:.2g})"
    if result.p_value <= USUAL_LEVEL:
        return [f"At the 5% level, the large model fits better than chance would allow {p}."]
    return [f"At the 5% level, the small model is not rejected {p}. That does not prove it true."]


def vuong(result: Vuong) -> list[str]:
    if not result.distinguishable_p_value <= USUAL_LEVEL:
        return [
            "At the 5% level, these data cannot tell the two models apart "
            f"(p = {result.distinguishable_p_value:.2g}), so the statistic favours neither."
        ]
    closer = "the first model" if result.statistic > 0 else "the second model"
    closer = closer if result.p_value <= USUAL_LEVEL else "neither"
    return [
        f"At the 5% level, the models can be told apart, and {closer} is shown to be closer to "
        f"the truth (p = {result.p_value:.2g})."
    ]


def cross_fit(result: CrossFit) -> list[str]:
    side = "below" if result.decision == "first" else "not below"
    return [
        f"Decision: the {result.decision} model, as the difference in scores is {side} the "
        f"threshold. That threshold names the right model in {percent(result.accuracy)} of "
        "simulated data sets. Cross-fitting always decides, so it holds no error rate."
    ]


def williams(result: Williams) -> list[str]:
    if result.outcome == "both":
        return ["No decision: neither model is rejected, so these data cannot tell them apart."]
    if result.outcome == "neither":
        return ["No decision: both models are rejected. Consider others."]
    return [f"Decision: the {result.outcome} model. It stands, and the other is rejected."]


def diagnosis(result: Diagnosis, alpha: float = USUAL_LEVEL, model: str = "The model") -> list[str]:
    faults = [
        f"{_FAULTS[check]} (p = {result.p_values[check]:.2g})" for check in result.rejected(alpha)
    ]
    each = alpha / len(result.p_values)
    level = f"A check fails when p is at most {each:.2g}, so that together they hold {alpha:g}."
    if faults:
        said = [
            f"{model} does not fit: {listing(faults)}. {level} A selection's error rate assumes "
            "that one candidate is true, so consider other models."
        ]
    else:
        said = [f"{model} passes every check. {level} A small sample can hide a poor fit."]
    if result.failed:
        said.append(f"A fit failed in {result.failed:,} replicates, which raises the p-values.")
    return said


def _candidates(result: Study | Confusion) -> list[str]:
    """A truth outside the candidates has no column of decisions, and is never covered."""
    rows = result.rows
    decided = [name.removeprefix("decided_") for name in rows if name.startswith("decided_")]
    return decided or [name for name in result.record["models"] if rows["coverage"].any()]


def _span(shares: pd.Series) -> str:
    return " to ".join(dict.fromkeys([percent(shares.min()), percent(shares.max())]))


def _exceeds(error: Any, standard_error: Any, alpha: Any) -> Any:
    return error - 3 * standard_error > alpha


def _excess(rows: pd.DataFrame) -> list[str]:
    above = _exceeds(rows["error"], rows["error_se"], rows["alpha"])
    if not above.any():
        return ["The error is nowhere clearly above alpha."]
    return [f"The error is clearly above alpha under {listing(rows['rule'][above].unique())}."]


def _precision(rows: pd.DataFrame) -> list[str]:
    largest = rows.filter(["error_se", "power_se"]).max(axis=None)
    return [f"Standard errors of error and power are at most {largest:.2g}.", *_failures(rows)]


def _failures(rows: pd.DataFrame) -> list[str]:
    meanings = {
        "failed_trials": "the trials' own data sets. Those trials decide nothing, which lowers "
        "both error and power: try each candidate with check_model",
        "failed_replicates": "the replicates, which raises the p-values",
    }
    if "failed_trials" not in rows:  # a result saved by 0.1.0
        meanings = {"failed": "simulated data"}
    return [
        f"A fit failed in up to {100 * rows[column].max():.3g}% of {meaning}."
        for column, meaning in meanings.items()
        if rows[column].any()
    ]
