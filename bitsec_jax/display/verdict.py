"""A selection's verdict, in words that a reader with no statistics can act on."""

import math
from collections.abc import Mapping

from bitsec_jax.display import many_models
from bitsec_jax.errors import listing
from bitsec_jax.evidence.results import Diagnosis
from bitsec_jax.problem.data import Problem
from bitsec_jax.selection.results import Selection

# The rules whose statistic is the best model's delta, and not each rival's own.
THESIS_RULES = "thesis", "random_rival"
_CRITERIA = {"aicc": "AICc", "aicc2": "AICc2", "marginal": "-2 log marginal likelihood"}
_ENOUGH = 0.1  # the largest margin at which a special case is called enough
_MOST_MARGINS = 4
_FAULTS = {
    "independence": "neighbouring residuals are correlated",
    "constant_variance": "the residuals' spread is not constant",
    "distribution": "the residuals do not have the distribution that it assumes",
    "random_effects": "the groups' effects are not normal",
    "runs": "its residuals change sign too seldom or too often",
    "fixed_variance": "its residuals grow or shrink with time",
    "net_change": "the series changes more from first to last than it would",
}
# The candidate to add, for continuous values and for counts.
_CURES = {
    "independence": (
        "a candidate with dependent errors (ar=1), or with what the order of the rows follows",
        "a candidate with what the order of the rows follows, such as a time or a group",
    ),
    "constant_variance": (
        "a candidate whose spread varies (sd= with a formula, or a logarithm of the response)",
        "a candidate whose spread varies (a negative binomial or a beta-binomial)",
    ),
    "distribution": (
        "a candidate with other tails (a logarithm of the response, a gamma or a Student's t)",
        "a candidate with more spread or zeros (a negative binomial, a beta-binomial or "
        "zero_inflated)",
    ),
    "random_effects": ("a candidate with a predictor that explains the outlying groups",) * 2,
    "runs": ("a candidate with another mode of change, or a shift",) * 2,
    "fixed_variance": ("a candidate whose rate of change varies, or a logarithm of the trait",) * 2,
    "net_change": ("a candidate with a trend, or a shift",) * 2,
}
_IN_SERIES = {"independence": "runs", "constant_variance": "fixed_variance", "distribution": "runs"}


def criterion_name(name: str) -> str:
    return _CRITERIA.get(name, name.upper() if name in ("aic", "bic", "eic", "dic") else name)


def recorded(problem: Problem) -> str:
    """How the response was censored or truncated, in brackets; or nothing."""
    if problem.scheme is None:
        return ""
    return f" ({problem.scheme})".replace("right-", f"{(~problem.events).sum():,} right-")


def status(result: Selection, name: str) -> str:
    if name == result.decision:
        return "decided"
    if name not in result.plausible:
        return "ruled out"
    return "best" if name == result.best else "plausible"


def keeps_replicates(result: Selection) -> bool:
    """Under `closest` there are none to keep, and a sweep only counts them."""
    return any(len(it.differences) for it in result.rivals.values())


def replicates(result: Selection) -> str:
    return f"{'up to ' * (result.stopped_early and result.risk is None)}{result.replicates:,}"


def finding(result: Selection) -> str:
    """The sentences for a paper: what the data show, and on what conditions."""
    if many_models.are_many(result):
        return _of_many(result)
    out = [name for name in result.table().index if name not in result.plausible]
    ruled_out = f"Ruled out: {with_p_values(result, out)}." if out else ""
    said = _claim(result), *_margins(result), ruled_out, many_models.on_terms(result)
    return " ".join(filter(None, [*said, _conditions(result), *_misfit(result)]))


def _of_many(result: Selection) -> str:
    said = (
        [_claim(result)]
        if len(result.plausible) < 2
        else [
            f"Of {len(result.scores):,} models, {len(result.plausible):,} cannot be ruled out. The "
            f"simplest of them is {result.simplest}, "
            + (
                "which also scores best."
                if result.simplest == result.best
                else f"and {result.best} scores best."
            )
        ]
    )
    if result.margins:
        said.append(
            "What any one larger model adds to the simplest accounts for at most "
            f"{share(max(result.margins.values()))} of the variation "
            f"({100 * (1 - result.alpha):g}% bound)."
        )
    said += [many_models.on_terms(result), _conditions(result), *_misfit(result)]
    return " ".join(filter(None, said))


def _claim(result: Selection) -> str:
    left, simplest = result.plausible, result.simplest
    as_closest = result.rule == "closest" or (result.rule == "strict" and result.adequate is False)
    if result.decision:
        role = " as the model that is closest to the truth" * as_closest
        return f"The data decide for {result.decision}{role}."
    if len(left) < 2:
        return (
            f"No model can be named, though {left[0]} is the only one left."
            if left
            else "No model is left."
        )
    if set(left) - set(result.margins) != {simplest} or result.adequate is False:
        return f"The data cannot separate {listing(left)}, of which the simplest is {simplest}."
    if max(result.margins.values()) <= _ENOUGH:
        return f"The simplest plausible model, {simplest}, is enough."
    return f"The data need no more than {simplest}, but leave room for more."


def _margins(result: Selection) -> list[str]:
    level, said = f"{100 * (1 - result.alpha):g}%", []
    for name, margin in list(result.margins.items())[:_MOST_MARGINS]:
        bound = f"{level} bound"
        if name in result.extras:
            parameter, low, high = result.extras[name]
            bound += f"; {level} interval for {parameter}: {low:.3g} to {high:.3g}"
        said.append(
            f"What {name} adds to {result.simplest} accounts for at most {share(margin)} of the "
            f"variation ({bound})."
        )
    if rest := list(result.margins.values())[_MOST_MARGINS:]:
        said.append(f"For {len(rest)} more, the bound is at most {share(max(rest))}.")
    return said


def share(margin: float) -> str:
    """A percentage to two digits, rounded up because it is an upper bound."""
    step = 10.0 ** (math.floor(math.log10(margin)) - 1)
    return f"{100 * step * math.ceil(margin / step - 1e-9):.3g}%"


def _conditions(result: Selection) -> str:
    rate = f"{100 * result.alpha:g}% of data sets"
    if result.rule == "closest" or (
        result.decision and result.rule == "strict" and result.adequate is False
    ):
        return (
            f"If the rows are independent, the closest model is ruled out in about {rate} at most."
        )
    if result.rule != "strict":
        return f"Unlike strict, the rule {result.rule} does not guarantee the error rate."
    assumed = listing(["one of these models is true", *assumptions(result)])
    promise = "this rule names a wrong model" if result.decision else "this rule rules it out"
    if (terms := many_models.terms(result)) is not None and terms["needed"].any():
        promise = "this rule names a term that is not in it"
    return f"If {assumed}, {promise} in at most {rate}."


def _misfit(result: Selection) -> list[str]:
    """What failed, and which candidate might fit."""
    if result.checks is None or result.adequate:
        return []
    failed, discrete = result.checks.rejected(result.alpha), result.problem.discrete
    if "runs" in result.checks.p_values:  # a model of a series, to which ar= and sd= do not apply
        failed_as = [_IN_SERIES.get(it, it) for it in failed]
    else:
        failed_as = failed
    cures = [_CURES[check][discrete] for check in failed_as]
    said = [
        f"The best model, {result.best}, does not fit: {faults(result.checks, failed)}.",
        f"Add {'; and '.join(dict.fromkeys(cures))}.",
    ]
    if "independence" in failed and result.rule == "closest":
        said.insert(1, "The rule closest needs independent rows, so it does not apply.")
    return said


def faults(checks: Diagnosis, failed: list[str]) -> str:
    return listing(f"{_FAULTS[check]} (p = {checks.p_values[check]:.2g})" for check in failed)


def sentences(result: Selection) -> list[str]:
    """What follows the table: the decision, what blocks one, and what could be done."""
    said = [f"Decision: {result.decision}." if result.decision else _no_decision(result)]
    is_open = many_models.are_many(result) and len(result.plausible) > 1 and not result.tied
    if result.adequate:
        said.append(f"The best model, {result.best}, passes every check.")
    return (
        said[1:] + _cautions(result)
        if is_open
        else said + _special_case(result) + _cautions(result)
    )


def assumptions(result: Selection) -> list[str]:
    """A clause for each thing that the user called negligible."""

    def interval(low: object, high: object) -> str:
        if low is None or high is None:
            return f"below {high}" if low is None else f"above {low}"
        return f"between {low} and {high}"

    if not isinstance(result.negligible, Mapping | None):
        return [f"{100 * result.negligible:g}% of the variation is negligible"]
    return [
        f"{model}'s {name} is negligible {interval(*ends)}"
        for model, box in (result.negligible or {}).items()
        for name, ends in box.items()
    ]


def _no_decision(result: Selection) -> str:
    if result.tied:
        tied = listing([result.best, *result.tied])
        return f"No decision: {tied} tie for the best score, so these data cannot tell them apart."
    if not result.plausible:
        return f"No decision: the rule {result.rule} rules out every model."
    if len(result.plausible) == 1:
        return (
            f"No decision: it is withheld because {result.best} does not fit. The models that are "
            "ruled out stay so. To skip the check, give check=False (--no-check)."
        )
    blocking = [name for name in result.plausible if name != result.best]
    left = with_p_values(result, blocking)
    return f"No decision: {result.best} scores best, but {left} cannot be ruled out."


def with_p_values(result: Selection, names: list[str]) -> str:
    def described(name: str) -> str:
        p, drawn = result.p_values[name], getattr(result.rivals.get(name), "replicates", None)
        if drawn and drawn < result.replicates and p <= 1 / (drawn + 1):
            return f"{name} (p = {p:.2g}, the least that {drawn:,} replicates can give)"
        return f"{name} (p = {p:.2g})"

    return listing(described(name) if name in result.p_values else name for name in names)


def _special_case(result: Selection) -> list[str]:
    larger = [name for name, rival in result.rivals.items() if rival.contains_best]
    if result.rule in THESIS_RULES and larger and result.decision:
        return [
            f"{result.best} is a special case of {listing(larger)}, so read this decision as luck "
            "of the draw, not as proof."
        ]
    small = result.simplest if result.margins else result.best
    if result.decision or result.negligible or not (larger := list(result.margins) or larger):
        return []
    return [
        f"{small} is a special case of {listing(larger)}. A larger model whose extra parameters "
        "are tiny gives the same data, so a special case is not decided at any sample size. Report "
        "the simplest plausible model, or say what is too small to matter, as in negligible=0.05."
    ]


def _cautions(result: Selection) -> list[str]:
    said = []
    close = [name for name, rival in result.rivals.items() if not rival.settled]
    if close:
        said.append(
            f"The p-value of {listing(close, 3)} is within Monte Carlo error of alpha: more "
            "replicates would settle it."
        )
    if result.failed:
        said.append(
            f"A fit failed in {result.failed:,} of {result.simulated:,} simulated data sets. "
            "Each failure counts for the rival, which makes the result more cautious."
        )
    return said
