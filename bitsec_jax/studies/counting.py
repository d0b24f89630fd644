"""Run a range of one cell's trials, and count the outcomes. Counts add across ranges."""

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from bitsec_jax.engine import cores, rules
from bitsec_jax.engine.bootstrap import Bootstrap
from bitsec_jax.engine.candidates import Trials, repeated, root_key
from bitsec_jax.engine.memo import once
from bitsec_jax.engine.method import Evidence
from bitsec_jax.evidence import diagnosing
from bitsec_jax.evidence.results import failing
from bitsec_jax.storage.checkpoint import Counts
from bitsec_jax.studies.identity import digest
from bitsec_jax.studies.neighbourhood import Neighbourhood
from bitsec_jax.studies.scenario import Scenario
from bitsec_jax.studies.searching import TrialSearch
from bitsec_jax.studies.setup import RULES, Cell, Setup


class Outcomes(NamedTuple):
    ruled_out: np.ndarray  # trials x rules x alphas x models
    simulated: np.ndarray
    failed: np.ndarray
    withheld: np.ndarray  # trials x rules x alphas


class Counter:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._scenario = lru_cache(maxsize=32)(lambda *key: Scenario(setup, *key))
        self._near: dict[Hashable, Neighbourhood] = {}

    def scenario(self, cell: Cell) -> Scenario:
        outsider = cell.truth if cell.truth in self.setup.outside else None
        return self._scenario(cell.covariates, cell.criterion, outsider)

    def near(self, cell: Cell) -> Neighbourhood:
        """The last few are kept, since a cell's trials come in many jobs."""
        key = cell.covariates, cell.criterion, digest([cell.truth, cell.params])
        if (found := self._near.get(key)) is None:
            scenario = self.scenario(cell).as_recorded(cell.truth, cell.params)
            found = Neighbourhood(scenario, cell.truth, cell.params)
            self._near = dict(list(self._near.items())[-7:]) | {key: found}
        return found

    def count(self, cell: Cell, rows: range) -> Counts:
        near, key = self.near(cell), root_key(self.setup.seed, cell.n, *cell.stream)
        scenario, total = near.scenario, cast(Counts, {})
        # For `closest`, the nearest candidates stand in for a truth that is not one.
        stands_in = [
            rule is rules.closest and cell.truth in self.setup.outside
            for rule in self.setup.rules.values()
        ]
        acceptable = np.array([near.nearest if it else near.acceptable for it in stands_in])
        for first in range(0, len(rows), scenario.chunk):
            trials = scenario.candidates.generate(
                near.truth, near.params, key, rows[first : first + scenario.chunk]
            )
            total = add(total, _tally(trials, self._decide(near, trials), near.truth, acceptable))
        return total

    def _decide(self, near: Neighbourhood, trials: Trials) -> Outcomes:
        """Apply every rule at every alpha. A trial whose own fit failed decides nothing."""
        setup, usable, scenario = self.setup, trials.best >= 0, near.scenario
        shape = len(usable), len(setup.rules), len(setup.alphas), len(trials.fits)
        ruled_out = np.broadcast_to(usable[:, None, None, None], shape).copy("F")  # sums faster
        outcomes = Outcomes(
            ruled_out, np.ones(len(usable), int), 1 - usable, np.zeros(shape[:3], bool)
        )
        strict = None
        if scenario.stopping and usable.any():
            rows, strict = np.flatnonzero(usable), np.ones((len(usable), len(trials.fits)))
            search = TrialSearch(setup, near, trials.take(rows))
            strict[rows] = search.run(search.first)
            outcomes.simulated[rows] += search.simulated
            outcomes.failed[rows] += search.failed
        self._apply(near, trials, strict, outcomes)
        return outcomes

    def _apply(
        self, near: Neighbourhood, trials: Trials, strict: np.ndarray | None, outcomes: Outcomes
    ) -> None:
        """Let stand each model that a rule cannot rule out. `strict` may be known already."""
        setup, scenario, layout = self.setup, near.scenario, near.scenario.candidates.layout
        chosen = list(setup.rules.values())
        known = [strict is not None and rule is rules.strict for rule in chosen]
        draws = (rules.bootstraps(rule) and not it for rule, it in zip(chosen, known, strict=True))
        size = layout.trials if setup.check or any(draws) else None

        def decide(rows: np.ndarray) -> None:
            bootstrap = Bootstrap(scenario.candidates, trials.take(rows, size), setup.replicates)
            usual, settled = (Evidence(bootstrap, near.settings) for _ in range(2))
            if strict is not None:
                settled.strict = strict[repeated(rows, size)]
            for i, rule in enumerate(chosen):
                evidence = settled if known[i] else usual
                for j, alpha in enumerate(setup.alphas):
                    ruled_out = rules.ruled_out(rule, evidence, alpha)
                    outcomes.ruled_out[rows, i, j] &= ruled_out[: len(rows)]
                    if setup.check:
                        outcomes.withheld[rows, i, j] = self._withheld(
                            scenario, evidence, rule, ruled_out, alpha
                        )[: len(rows)]
            outcomes.simulated[rows] += bootstrap.simulated[: len(rows)]
            outcomes.failed[rows] += bootstrap.failed[: len(rows)]

        blocks = trials.blocks(np.flatnonzero(trials.best >= 0), size)
        # A user's rule may keep state, and so sees one block at a time, in order.
        ours = all(rule in RULES.values() for rule in chosen)
        cores.each(decide, blocks, layout.threads if ours and size else 1)

    def _withheld(
        self,
        scenario: Scenario,
        evidence: Evidence,
        rule: rules.Rule,
        out: np.ndarray,
        alpha: float,
    ) -> np.ndarray:
        if rule not in (rules.strict, rules.closest) or not np.any((~out).sum(axis=1) == 1):
            return np.zeros(len(out), bool)
        replicates = diagnosing.replicates_for(min(self.setup.alphas))
        failed = failing(_checks(evidence, scenario, replicates), alpha)
        return (
            diagnosing.withheld(evidence, failed, out, alpha)
            if rule is rules.strict
            else failed["independence"]
        )


@once
def _checks(evidence: Evidence, scenario: Scenario, replicates: int) -> dict[str, np.ndarray]:
    return diagnosing.check_trials(
        evidence, scenario.columns_of(evidence.best), replicates
    ).p_values


def _tally(trials: Trials, outcomes: Outcomes, truth: int, acceptable: np.ndarray) -> Counts:
    left = ~outcomes.ruled_out
    decided = left & ((left.sum(axis=-1) == 1) & ~outcomes.withheld)[..., None]
    is_truth = np.arange(left.shape[-1]) == truth
    covered = left[..., truth] if is_truth.any() else np.any(left & acceptable[:, None], axis=-1)
    truth_best = (trials.tied.sum(axis=1) == 1) & (trials.best == truth)
    return {
        "trials": np.array(len(left)),
        "decided": decided.sum(axis=0),
        "wrong": np.sum(decided.sum(axis=0) * ~acceptable[:, None], axis=-1),
        "covered": covered.sum(axis=0),
        "missed": (~decided[truth_best].any(axis=-1)).sum(axis=0),
        "truth_best": truth_best.sum(),
        "unusable": np.sum(trials.best < 0),
        "simulated": outcomes.simulated.sum(),
        "failed": outcomes.failed.sum(),
    }


def add(total: Counts, more: Counts) -> Counts:
    return {name: total.get(name, 0) + count for name, count in more.items()}
