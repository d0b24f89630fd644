"""From the evidence on one data set to the fields of its verdict."""

from functools import partial

import numpy as np

from bitsec_jax.engine import closest, cores, rules, sequential
from bitsec_jax.engine.bootstrap import Bootstrap
from bitsec_jax.engine.candidates import CandidateSet, first_row
from bitsec_jax.engine.method import Evidence
from bitsec_jax.engine.stopping import Stopping
from bitsec_jax.evidence import diagnosing
from bitsec_jax.evidence.results import Diagnosis, failing
from bitsec_jax.problem.data import Problem
from bitsec_jax.problem.options import Options
from bitsec_jax.problem.parameters import plain
from bitsec_jax.selection.extras import extra_parameter
from bitsec_jax.selection.rivals import describe_rival, unsimulated


def judge(
    problem: Problem,
    evidence: Evidence,
    rule: rules.Rule,
    alpha: float,
    check: bool,
    stopping: Stopping | None,
) -> Options:
    def unchecked() -> Options:
        if stopping:
            sequential.draw_until_settled(evidence, stopping)
        return _unchecked(problem, evidence, rule, alpha)

    if not check:
        return unchecked()
    replicates, stop_at = diagnosing.replicates_for(alpha), alpha if stopping else None
    # The check's program compiles while the bootstrap's do.
    checks = cores.begun(
        partial(diagnosing.check_of_best, problem, evidence, replicates, stop_at=stop_at),
        evidence.candidates.layout.threads,
    )
    verdict = unchecked()
    return verdict | _checked(problem, evidence, checks(), verdict["decision"], rule, alpha)


def _unchecked(problem: Problem, evidence: Evidence, rule: rules.Rule, alpha: float) -> Options:
    names, bound = list(problem.bound), list(problem.bound.values())
    out = rules.ruled_out(rule, evidence, alpha)
    plausible = [names[i] for i in np.argsort(evidence.scores[0], kind="stable") if not out[0, i]]
    rivals, corrected, p = {}, {}, np.ones(len(names))
    if rule is rules.closest:
        p = evidence.closest[0]
        draws, contains = evidence.bootstrap.replicates, evidence.inside[evidence.best]
        rivals = {
            names[i]: unsimulated(p[i], draws, alpha, evidence.delta(i)[0], contains[i])
            for i in evidence.rivals
        }
    elif rules.bootstraps(rule):
        rivals = {
            names[i]: describe_rival(evidence, i, bound[i], rule, alpha, out[0])
            for i in evidence.rivals
        }
        corrected = {
            name: plain(bound[i], first_row(evidence.corrected(i))) for i, name in enumerate(names)
        }
        p = evidence.beyond_negligible(alpha)[0] if rule is rules.strict else p
    p_values = {
        name: rivals[name].p_value if name in rivals else float(p[i])
        for i, name in enumerate(names)
    }
    simplest, contained = int(evidence.simplest(out)[0]), evidence.inside[:, ~out[0]].any(axis=1)
    return {
        "decision": plausible[0] if len(plausible) == 1 else None,
        "plausible": plausible,
        "simplest": names[simplest] if plausible else None,
        "p_value": sorted(p_values.values())[-2] if rivals else np.nan,
        "p_values": p_values if rivals else {},
        "rivals": rivals,
        "largest": [names[i] for i in np.flatnonzero(~out[0] & ~contained)] if rivals else None,
        "corrected": corrected,
        "tied": [names[index] for index in evidence.rivals if evidence.tied[0, index]],
    } | (_margins(problem, evidence, simplest, alpha) if rule is rules.strict else {})


def _margins(problem: Problem, evidence: Evidence, small: int, alpha: float) -> Options:
    """For each model that contains the simplest, and stands unless by a negligible margin."""
    names, bound, found = (
        list(problem.bound),
        list(problem.bound.values()),
        evidence.settings.margins,
    )
    assert found
    margins, extras = {}, {}
    for large in np.flatnonzero(evidence.inside[small] & (evidence.strict[0] > alpha)).tolist():
        margins[names[large]] = found.margin(
            small, large, float(evidence.ratio(small, large)[0]), alpha
        )
        if extra := extra_parameter(evidence, bound, small, large, alpha):
            extras[names[large]] = extra
    return {"margins": margins, "extras": extras}


def _checked(
    problem: Problem,
    evidence: Evidence,
    checks: Diagnosis,
    decision: str | None,
    rule: rules.Rule,
    alpha: float,
) -> Options:
    """What a failure of the best model's diagnosis does to the decision."""
    failed = failing(checks.p_values, alpha)
    withheld = rule is rules.closest and failed["independence"][0]
    if rule is rules.strict and decision and checks.rejected(alpha):
        out = np.array([[name != decision for name in problem.bound]])
        withheld = diagnosing.withheld(_on_whole_data(problem, evidence), failed, out, alpha)[0]
    return {"checks": checks, "decision": None if withheld else decision}


def _on_whole_data(problem: Problem, evidence: Evidence) -> Evidence:
    """`closest` needs each row's terms, which sufficient statistics do not keep."""
    bound, candidates = list(problem.bound.values()), evidence.candidates
    if candidates.models[0].design.n or any(map(closest.obstacle, bound)):
        return evidence
    whole = CandidateSet.of(bound, candidates.scorers, whole_data=True)
    trials = evidence.trials._replace(y=problem.y[None])
    return Evidence(Bootstrap(whole, trials, evidence.bootstrap.replicates), evidence.settings)
