"""`diagnose`: does a model fit at all? BITSEC assumes that one of its candidates does."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import jax
import numpy as np
import pandas as pd

from bitsec_jax.bound import Bound
from bitsec_jax.engine import closest, statistic, unrounding
from bitsec_jax.engine.candidates import derive, first_row, on_host
from bitsec_jax.engine.method import Evidence
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.engine.stages import Source, Stage
from bitsec_jax.engine.stopping import STEP, Stopping
from bitsec_jax.evidence import misfit, residuals
from bitsec_jax.evidence.misfit import Statistics
from bitsec_jax.evidence.pairs import observed
from bitsec_jax.evidence.results import Diagnosis
from bitsec_jax.family import Candidate
from bitsec_jax.model import Params
from bitsec_jax.numerics.arrays import DataSet
from bitsec_jax.numerics.censoring import values_of, without_censoring
from bitsec_jax.problem.data import Problem, checked_models, prepare
from bitsec_jax.problem.options import Frame, Values

_DRAWS_FOR_MEDIANS = 400
_VALUES_FOR_MEDIANS = 2**22  # long data sets get fewer draws
_VALUES_AT_ONCE = 2**18
# From this many rows or groups, if the parameters are few, the statistics are near their limits.
_LARGE = 500
_STAGE = 5
_SORTED = "the rows are sorted by the response, so their independence could not be checked."


@in_float64
def diagnose(
    y: Values, model: Candidate, *, data: Frame = None, replicates: int = 1999, seed: int = 0
) -> Diagnosis:
    """Check a model's residuals for independence, constant variance and their distribution.

    Each p-value compares the residuals with those of data simulated from the fitted model and
    fitted again, so it allows for the estimation. A small one says that the model does not fit.
    """
    return diagnosis_of(prepare(y, checked_models({"model": model}, 1), data), replicates, seed)


@in_float64
def diagnosis_of(problem: Problem, replicates: int, seed: int) -> Diagnosis:
    """The diagnosis of a problem's one model."""
    (name,) = problem.models
    evidence, notes = observed(problem, replicates, seed, "aic", whole_data=True)
    found = check_of_best(problem, evidence, evidence.bootstrap.replicates, limits=False)
    return replace(found, notes=(*(it.removeprefix(f"{name}: ") for it in notes), *found.notes))


def replicates_for(alpha: float) -> int:
    """Enough for a check to fail at its share of alpha, and no more than is useful."""
    return math.ceil(25 / alpha) - 1


def check_of_best(
    problem: Problem,
    evidence: Evidence,
    replicates: int,
    limits: bool = True,
    stop_at: float | None = None,
) -> Diagnosis:
    """For one trial. With `limits`, a large sample is not bootstrapped.

    With `stop_at`, an alpha, sampling stops once the model is sure to pass at that level.
    """
    name, model = list(problem.bound.items())[evidence.best]
    table = problem.table[problem.columns_of(name)]
    by_order = model.ordered or not misfit.is_sorted(problem.y, table)
    if evidence.candidates.models[evidence.best].design.n == 0:
        found = _of_normal_errors(model, problem.y, evidence, table, replicates, by_order)
    else:
        found = check_trials(evidence, table, replicates, limits, by_order, stop_at)
    p_values = {check: float(p[0]) for check, p in found.p_values.items()}
    return Diagnosis(
        statistics={check: float(value[0, 0]) for check, value in found.observed.items()},
        p_values=p_values | ({} if by_order else {"independence": math.nan}),
        residuals=np.clip(found.residuals[0, 0], -8, 8),
        fitted=found.fitted[0],
        failed=int(np.isnan(found.simulated["distribution"]).sum()),
        notes=() if by_order else (_SORTED,),
        replicates=found.simulated["distribution"].shape[1],
    )


class Checks(NamedTuple):
    """Arrays have a row for each trial."""

    residuals: np.ndarray
    fitted: np.ndarray
    observed: Statistics
    simulated: Statistics

    @property
    def p_values(self) -> dict[str, np.ndarray]:
        return {
            check: statistic.p_value(self.simulated[check], own[:, 0], 1)
            for check, own in self.observed.items()
        }


def check_trials(
    evidence: Evidence,
    table: pd.DataFrame,
    replicates: int,
    limits: bool = True,
    by_order: bool = True,
    stop_at: float | None = None,
) -> Checks:
    """Check the best model with the programs that its bootstrap has compiled already."""
    candidates, trials, best, n = evidence.candidates, evidence.trials, evidence.best, len(table)
    stage, keys = Stage(candidates, trials, _STAGE, replicates), derive(trials.keys, 2**28)
    model = candidates.models[best]
    estimate, source = trials.estimates[best], Source(best, evidence.unrounded(best))

    def residuals_of(
        y: DataSet, params: Params, first: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        own, effects = on_host(
            candidates.run(
                residuals.of_block, candidates.placed[best], y, params, keys, stage.numbered(first)
            )
        )
        return np.asarray(own[..., :n]), cast(np.ndarray | None, effects)  # a reduction may pad

    def simulated(first: int) -> Statistics:
        y = stage.simulate(source, first)
        fit = candidates.refit_one(best, y, estimate, stage.score_keys, stage.numbered(first))
        return statistics(y, *residuals_of(y, fit.params, 1 + first))  # the data are 0

    def statistics(y: DataSet, own: np.ndarray, effects: np.ndarray | None) -> Statistics:
        more = model.checks(model, np.asarray(y), own) if model.checks else {}
        return misfit.statistics(own, effects, along) | more

    copies = jax.tree.map(
        lambda it: np.repeat(it[:, None], candidates.layout.width, 1), (trials.y, estimate)
    )
    own, effects = jax.tree.map(lambda it: it[:, :1], residuals_of(copies[0], copies[1], 0))
    fitted = _medians(stage, source, n)
    along = misfit.directions(table, fitted, by_order)
    is_large = (
        _is_large(model, effects)
        and not model.checks
        and not unrounding.are_coarse(candidates, trials).any()
    )
    of_data = statistics(jax.tree.map(lambda it: it[:, None], trials.y), own, effects)
    checks = partial(Checks, own, fitted, of_data)
    if limits and is_large:
        return checks(_limiting(keys, along, replicates))
    if stop_at:
        return checks(_until_passed(stage, simulated, of_data, stop_at))
    return checks(stage.collect(simulated))


def _until_passed(
    stage: Stage, simulated: Callable[[int], Statistics], of_data: Statistics, alpha: float
) -> Statistics:
    """One trial's statistics, up to the first look at which every check is settled as passed."""
    stopping = Stopping((alpha / len(of_data),), stage.replicates, least=2 * STEP)
    width, blocks = stage.candidates.layout.width, list[Statistics]()
    for look, drawn in enumerate(stopping.looks):
        blocks += map(simulated, range(len(blocks) * width, drawn, width))
        null = {it: np.hstack([block[it] for block in blocks])[:, :drawn] for it in of_data}
        hits = np.hstack([statistic.hits(null[it], of_data[it][:, 0], 1) for it in null])
        if stopping.verdicts(look, hits, 1 / len(null))[1].all():
            break
    return null


def _of_normal_errors(
    model: Bound,
    y: np.ndarray,
    evidence: Evidence,
    table: pd.DataFrame,
    replicates: int,
    by_order: bool,
) -> Checks:
    """On sufficient statistics the bootstrap keeps no rows. Their residuals are drawn in NumPy."""
    estimate, keys = (
        first_row(evidence.trials.estimates[evidence.best]),
        derive(evidence.trials.keys, 2**28),
    )
    own, fitted = (np.asarray(it)[None] for it in residuals.with_medians(model, y, estimate))
    along, rng = misfit.directions(table, fitted, by_order), np.random.default_rng(keys[0])

    def simulated(count: int) -> Statistics:
        assert model.null_residuals
        return misfit.statistics(
            model.null_residuals(model, rng.standard_normal((1, count, len(y)))), None, along
        )

    if _is_large(model, None):
        null = _limiting(keys, along, replicates)
    else:
        counts = np.diff([*range(0, replicates, max(_VALUES_AT_ONCE // len(y), 1)), replicates])
        null = jax.tree.map(lambda *parts: np.hstack(parts), *map(simulated, counts))
    return Checks(own[None], fitted, misfit.statistics(own[None], None, along), null)


def _is_large(model: Bound, effects: np.ndarray | None) -> bool:
    """Fitting k parameters moves an autocorrelation by up to k / sqrt(n) standard errors."""
    return model.n >= max(_LARGE, 9 * model.k**2) and (
        effects is None or effects.shape[-1] >= _LARGE
    )


def _limiting(keys: np.ndarray, along: np.ndarray, count: int) -> Statistics:
    each = (
        misfit.limiting(np.random.default_rng(words), own[None], 4 * count + 3)
        for words, own in zip(keys, along, strict=True)
    )
    return jax.tree.map(lambda *parts: np.vstack(parts), *each)


def _medians(stage: Stage, source: Source, n: int) -> np.ndarray:
    """Each observation's median in the first replicates, however many blocks they take."""
    count = min(_DRAWS_FOR_MEDIANS, max(_VALUES_FOR_MEDIANS // n, 1), stage.replicates)
    # Censoring times depend on the outcomes, and so must not shape a direction.
    endless = replace(stage.candidates, placed=without_censoring(stage.candidates.placed))
    stage = Stage(endless, stage.trials, _STAGE + 1, count)
    draws = stage.collect(lambda first: values_of(stage.simulate(source, first, rounded=False)))
    return np.median(np.asarray(draws)[..., :n], axis=1)


def withheld(
    evidence: Evidence, failed: Mapping[str, np.ndarray], out: np.ndarray, alpha: float
) -> np.ndarray:
    """The trials in which a decision of `strict` cannot stand, since the best model does not fit.

    It does stand where `closest`, which needs no true candidate, applies and decides the same.
    """
    in_doubt = np.any(list(failed.values()), axis=0) & ((~out).sum(axis=1) == 1)
    can_stand = in_doubt & ~failed["independence"]
    if can_stand.any() and not any(
        map(closest.obstacle, evidence.candidates.models[: out.shape[1]])
    ):
        with suppress(closest.NotApplicable):
            return in_doubt & ~(can_stand & np.all((evidence.closest <= alpha) == out, axis=1))
    return in_doubt
