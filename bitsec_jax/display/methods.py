"""A selection's methods and outcome, as a paragraph for a paper."""

from collections.abc import Collection

from bitsec_jax import __version__
from bitsec_jax.display import verdict
from bitsec_jax.errors import listing
from bitsec_jax.evidence.results import Diagnosis
from bitsec_jax.family import Candidate, whole_of
from bitsec_jax.problem.data import Problem
from bitsec_jax.selection.results import Selection

CITATION = (
    "Cullan, M. J. (2018), Bootstrapped Information-Theoretic Model Selection with Error Control "
    "(BITSEC), M.S. thesis, Arizona State University."
)

_RULES = {
    "strict": "which rules out a rival that, if true, would seldom lose by as much as it did",
    "closest": "which rules out a model that a rival leads by more than it could if both were as "
    "near the truth",
    "thesis": "which rules out a rival under which the best model would seldom win by as much",
    "random_rival": "which tests the best model's lead against one rival picked at random",
    "best": "which takes the lowest score",
    "delta10": "which rules out a model that scores more than 10 above the best",
}


def methods(result: Selection, diagnosis: Diagnosis | None = None) -> str:
    """What was found and done, with every setting that is needed to repeat it."""
    models = result.problem.models
    candidates = listing((f"{name} [{model!r}]" for name, model in models.items()), len(models))
    if whole := whole_of(models):
        candidates = f"subsets of the terms of {whole!r}"
    said = [
        verdict.finding(result),
        f"We fitted {len(models):,} models to {result.n:,} "
        f"observations{verdict.recorded(result.problem)} "
        f"by maximum likelihood and scored them by {verdict.criterion_name(result.criterion)}: "
        f"{candidates}.",
        *_of_source(result.problem),
        *_about(models.values()),
        _procedure(result),
    ]
    if (scheme := result.problem.scheme) and scheme.censored:
        how = (
            "at each row's known time"
            if scheme.at is not None
            else "by the conditional Kaplan-Meier bootstrap"
        )
        said.append(f"Simulated data were censored {how}.")
    if result.rounding:
        said.append(f"Simulated data were rounded like the observed data, to {result.rounding}.")
    if result.failed:
        said.append(
            f"A fit failed in {result.failed:,} of {result.simulated:,} simulated data sets; "
            "these were counted in favour of the rival."
        )
    return " ".join(said + ([_checks(result, diagnosis)] if diagnosis else []))


def _of_source(problem: Problem) -> list[str]:
    if not (source := problem.source):
        return []
    meaning = "ages, the largest the oldest" if source["direction"] == "age" else "elapsed time"
    return [
        f"The series is {source['trait']} from {source['file']}, with {source['time']} read as "
        f"{meaning}."
    ]


def _about(models: Collection[Candidate]) -> list[str]:
    """What the families say of themselves, and whom to cite for them."""
    said = dict.fromkeys(it for model in models for it in getattr(model, "about", ()))
    cited = dict.fromkeys(filter(None, (getattr(it, "cite", "") for it in models)))
    return [*said, *[f"For the models, see {'; '.join(cited)}."] * bool(cited)]


def _procedure(result: Selection) -> str:
    rule = ", ".join(filter(None, [f"the rule {result.rule}", _RULES.get(result.rule)]))
    software = f"bitsec-jax {__version__}"
    if not result.rivals:
        return f"We chose among them by {rule} ({software}). This does not control the error rate."
    kind = "multiplier" if result.rule == "closest" else "parametric"
    settings = [
        f"alpha = {result.alpha:g}, {verdict.replicates(result)} {kind} bootstrap replicates"
    ]
    if result.risk is not None:
        settings.append(f"sequential stopping at a resampling risk of {result.risk:g}")
    elif result.stopped_early:
        settings.append("stopped once the rest had under 1 chance in 100,000 to change a verdict")
    if result.options["smooth"]:
        settings.append("kernel smoothing")
    if result.options["preference"] is not None:
        settings.append("our own preference function")
    return (
        f"We chose among them by BITSEC (Cullan 2018) in {software}, with {rule} "
        f"({', '.join(settings)}, seed {result.seed})."
    )


def _checks(result: Selection, diagnosis: Diagnosis) -> str:
    failed = diagnosis.rejected(result.alpha)
    checks = listing(
        f"{check.replace('_', ' ')} (p = {diagnosis.p_values[check]:.2g})"
        for check in failed or diagnosis.table()["p_value"].dropna().index
    )
    level = f"each at a Bonferroni level of {result.alpha / len(diagnosis.p_values):.2g}"
    outcome = "failed" if failed else "passed"
    return f"The residuals of {result.best} {outcome} checks of {checks}, {level}."
