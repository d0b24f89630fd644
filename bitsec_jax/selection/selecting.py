"""`select`: name the best model only when every rival can be ruled out."""

from collections.abc import Mapping
from dataclasses import replace

from bitsec_jax.engine import batching, rules, sequential
from bitsec_jax.engine.bootstrap import Bootstrap
from bitsec_jax.engine.candidates import CandidateSet, first_row
from bitsec_jax.engine.method import Evidence
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.errors import InputError
from bitsec_jax.family import Candidate
from bitsec_jax.problem import options, progress, scoring
from bitsec_jax.problem.data import checked_models, prepare
from bitsec_jax.problem.failures import failure_notes
from bitsec_jax.problem.fitting import observe
from bitsec_jax.problem.options import Criterion, Frame, Negligible, Preference, Priors, Values
from bitsec_jax.problem.subsets import prepare_subsets, refuse_too_many
from bitsec_jax.problem.unchanged import code_of
from bitsec_jax.selection import effort, sweeping
from bitsec_jax.selection.judging import judge
from bitsec_jax.selection.results import Selection

_FEW = 150  # data sets at once, for a rule that draws them only to find special cases or to check


@in_float64
def select(
    y: Values,
    models: Mapping[str, Candidate],
    *,
    data: Frame = None,
    criterion: Criterion = "aic",
    alpha: float = 0.05,
    rule: str | rules.Rule = "strict",
    replicates: int | None = None,
    negligible: Negligible | None = None,
    priors: Priors | None = None,
    seed: int = 0,
    preference: Preference | None = None,
    smooth: bool = False,
    risk: float | None = None,
    check: bool = True,
) -> Selection:
    """Choose among models, and decide only when the chance of a wrong decision is at most alpha.

    Args:
        y: the response: an array or list, or the name of a column of `data`.
        models: the candidates, by name.
        data: a DataFrame or a mapping of columns.
        criterion: "aic", "aicc", "aicc2", "bic", "eic", "dic", "marginal", or a function of
            `(loglik, k, n)`. Lower scores are better.
        alpha: the error rate to hold.
        rule: "strict", which holds the error rate if a candidate is true; "closest", which needs
            none to be; "thesis", "random_rival", "best", "delta10"; or a function of
            `(evidence, alpha)`.
        replicates: data sets simulated for each rival and parameter value. If None there are
            1,999; but where that would be slow, `strict` stops once the rest could hardly matter.
        negligible: what is too small to matter, which lets a special case be decided. It is a
            share of the variation, such as 0.05; or, for a rival, intervals of its parameters,
            as in `{"directed": {"drift": (-0.2, 0.2)}}`.
        priors: for "dic" and "marginal": each model's log prior density, a function of `params`.
        seed: the same seed gives the same result.
        preference: a JAX function from the scores to the index of the best; the lowest if None.
        smooth: spread each replicate over a normal kernel before counting.
        risk: if given, `strict` stops sampling a rival once its verdict is settled, and draws up
            to 100 times `replicates` near alpha. With probability 1 - risk, every verdict that
            is called settled is the one that endless replicates would give.
        check: diagnose the best model. If it does not fit, `strict` does not name it as true.
    """
    alpha, decide = options.share("alpha", alpha), options.checked_rule(rule)
    tests = rules.bootstraps(decide)
    may_stop = replicates is None and decide is rules.strict and not smooth
    replicates = options.checked_replicates(replicates, alpha if tests else None)
    if risk is not None and (decide is not rules.strict or smooth):
        raise InputError("risk works with the rule strict, and without smooth.")
    models = checked_models(models, subsets=True)
    chosen: options.Options = {
        "alpha": alpha,
        "rule": options.name_of(rule),
        "replicates": replicates,
        "risk": risk,
        "seed": options.checked_seed(seed),
        "negligible": negligible,
        "options": {"criterion": criterion, "rule": rule, "priors": priors}
        | {"preference": preference, "smooth": smooth},
    }
    is_plain = not (preference or smooth or isinstance(negligible, Mapping)) and risk is None
    if is_plain and decide in sweeping.RULES and scoring.is_penalty(criterion):
        sweeping.refuse_too_many_to_test(len(models))
        if subsets := prepare_subsets(y, models, data):
            gain = options.settings(negligible, False, {}, [decide]).gain
            swept = sweeping.compare(subsets, criterion, seed, replicates if tests else 1)
            fields = swept.fields | sweeping.judge(swept, decide, alpha, replicates, gain)
            fields |= sweeping.checked(fields, alpha, seed, decide) if check else {}
            return Selection(**fields, **chosen)
    refuse_too_many(models)
    problem = prepare(y, models, data)
    bound = list(problem.bound.values())
    settings = options.settings(negligible, smooth, problem.bound, [decide])
    scorers = scoring.scorers(criterion, problem.bound, priors)
    scoring.check_preference(preference, len(bound))
    simulates = tests and decide is not rules.closest
    width = replicates if simulates else _FEW if tests or check else 1
    like, whole = problem.observed if tests or check else None, decide is rules.closest
    candidates = CandidateSet.of(
        bound, scorers, preference, replicates=width, whole_data=whole, like=like
    )
    if stopping := effort.stopping(candidates, alpha, replicates, risk, may_stop):
        layout = batching.plan(candidates.models, scorers[0].draws, replicates, 1, None, True)
        candidates = replace(candidates, layout=layout)
    trials, comparison = observe(problem, candidates, seed, criterion, replicated=simulates)
    few, values = sequential.FEW if stopping else None, first_row(trials.estimates)
    if tests:
        settings = settings.with_nesting(candidates, trials, values, few or replicates)
    if stopping:
        settings = settings.with_pivots(candidates, trials, values)
    bootstrap = Bootstrap(candidates, trials, replicates, few)
    evidence = Evidence(bootstrap, settings)
    # Each model is simulated once in stage one, and at about three values in stage two.
    with progress.ticking(4 * len(bound) * len(bootstrap.second.firsts)) as bootstrap.tick:
        verdict = judge(problem, evidence, decide, alpha, check, stopping)
    comparison["notes"] += failure_notes(bootstrap, problem.bound)
    return Selection(
        **comparison,
        **verdict,
        **chosen,
        simulated=int(bootstrap.simulated[0]),
        failed=int(bootstrap.failed[0]),
        rounding=candidates.rounding,
        code=code_of(problem.bound, scorers, preference),
    )
