"""`strict` from as few replicates as each verdict needs. docs/method.md has this in words.

Whether a sample goes on depends on its own trial alone, so batching changes no result.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import call

import numpy as np

from bitsec_jax.engine import cores
from bitsec_jax.engine.bootstrap import Bootstrap, Deltas, Place
from bitsec_jax.engine.candidates import CandidateSet, Trials, rows_of
from bitsec_jax.engine.method import Evidence, Settings, places
from bitsec_jax.engine.samples import Open, Samples, Values
from bitsec_jax.engine.stages import Source, Stage
from bitsec_jax.engine.stopping import Stopping

# Replicates for stage one, whose means then err by a fifth of a standard error or so.
FEW = 128
# Of the risk that a rival wrongly stands: its estimate's share, and each further value's.
_FIRST_SHARE, _FURTHER_SHARE = 1 / 2, 1 / 64


class Search:
    """Which models stand in some trials, at each alpha.

    Attributes:
        simulated, failed: the replicates that each trial took, and those with a failed fit.
    """

    keeps_deltas = False

    def __init__(
        self, candidates: CandidateSet, trials: Trials, settings: Settings, stopping: Stopping
    ) -> None:
        self.candidates, self.trials, self.settings = candidates, trials, settings
        self.stopping, self._shelters = stopping, settings.shelters(len(trials.fits))
        self._stage = Stage(candidates, trials, 1, stopping.replicates)
        self._testable = np.isfinite(trials.scores)
        self.stands = np.zeros((*self._testable.shape, len(stopping.alphas)), bool)
        for model, tied in enumerate(trials.tied.T):
            self._let_stand(model, tied, len(stopping.alphas))
        self.simulated, self.failed = np.zeros((2, len(trials.best)), int)

    def matters(self, trials: np.ndarray, rival: int) -> np.ndarray | bool:
        """For these trials and each alpha, whether anyone needs to know the rival's fate."""
        return True

    def run(self, first: np.ndarray | bool = False) -> np.ndarray:
        """Return p-values that lie on the right side of each alpha, and mean no more than that.

        The rivals that are true in `first` go before the others, which they may spare.
        """
        # A box turns each value into one for each of its faces, and they share that value's risk.
        faces = max((2 * len(box) for box in self.settings.boxes.values()), default=1)
        for turn in (first, np.logical_not(first)):
            self._settle(self._estimates(self._in_doubt() & turn), _FIRST_SHARE / faces)
        wanted, threads = self._in_doubt(), self.candidates.layout.threads
        rivals = np.flatnonzero(wanted.any(axis=0)).tolist()
        wanted[:, rivals] &= ~np.array(cores.each(self._needs_one_value, rivals, threads), bool)
        self._settle(self._from_evidence(wanted, slice(1, None)), _FURTHER_SHARE / faces)
        return np.where(self.stands, 1.0, self.stopping.alphas).min(axis=-1)

    def _needs_one_value(self, rival: int) -> bool:
        pivots = self.settings.pivots
        return not self.candidates.models[rival].k or bool(pivots and pivots.is_pivotal(rival))

    def _in_doubt(self) -> np.ndarray:
        """For each trial and model."""
        every, models = np.arange(len(self.stands)), range(self.stands.shape[1])
        doubts = [self._open(every, model).any(axis=1) for model in models]
        return self._testable & np.array(doubts).T

    def _open(self, trials: np.ndarray, rival: int) -> np.ndarray:
        return ~self.stands[trials, rival] & self.matters(trials, rival)

    def _let_stand(self, model: int, trials: np.ndarray, alphas: int) -> None:
        """At the lowest so many alphas; and with it, by coherence, each model that contains it."""
        for other in (model, *np.flatnonzero(self._shelters[model])):
            self.stands[trials, other, :alphas] = True

    # The values at which each rival is tried.

    def _estimates(self, wanted: np.ndarray) -> list[list[Values]]:
        if self.settings.boxes:
            return self._from_evidence(wanted, slice(1))
        return [
            [Values("estimate", rows, rows_of(estimate, rows))] if len(rows) else []
            for estimate, rows in zip(
                self.trials.estimates, map(np.flatnonzero, wanted.T), strict=True
            )
        ]

    def _from_evidence(self, wanted: np.ndarray, which: slice) -> list[list[Values]]:
        """Some of each rival's places. A block's trials share their best model and their rivals."""
        layout, models = self.candidates.layout, self.candidates.models

        def of_block(rows: np.ndarray) -> list[tuple[int, Values]]:
            rivals = np.flatnonzero(wanted[rows[0]]).tolist()
            chosen = [at for it in rivals for at in places(it, models[it].k)[which]]
            return list(self.values(rows, chosen))

        found: list[list[Values]] = [[] for _ in self.trials.fits]
        for block in cores.each(of_block, self._blocks(wanted), layout.threads):
            for rival, values in block:
                found[rival].append(values)
        return found

    def _blocks(self, wanted: np.ndarray) -> Iterator[np.ndarray]:
        rows = np.flatnonzero(wanted.any(axis=1))
        packed = np.ascontiguousarray(np.packbits(wanted[rows], axis=1))
        _, kinds = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
        for kind in np.unique(kinds):
            yield from self.trials.blocks(rows[kinds == kind], self.candidates.layout.trials)

    def values(self, rows: np.ndarray, chosen: list[Place]) -> Iterator[tuple[int, Values]]:
        """Stage one, for a block of trials."""
        block = self.trials.take(rows, self.candidates.layout.trials)
        # A mimic averages all of the best model's replicates; a correction only a part of its own.
        bootstrap = Bootstrap(self.candidates, block, self.stopping.replicates, FEW, FEW // 4)
        yield from values_at(Evidence(bootstrap, self.settings), rows, chosen)
        self.simulated[rows] += bootstrap.simulated[: len(rows)]
        self.failed[rows] += bootstrap.failed[: len(rows)]

    # Stage two.

    def _settle(self, values: Sequence[list[Values]], share: float) -> None:
        """Take every sample from look to look, until it is settled or no longer matters."""
        alphas = len(self.stopping.alphas)
        groups = [
            Samples(self._stage, rival, own, alphas, self.keeps_deltas)
            for rival, own in enumerate(values)
            if own
        ]
        for look, drawn in enumerate(self.stopping.looks):
            if not (groups := [it for it in groups if len(it.open.trial)]):
                break
            work = [it.blocks(drawn) for it in groups]
            blocks = iter(cores.each(call, chain(*work), self.candidates.layout.threads))
            for samples, own in zip(groups, work, strict=True):
                hits = samples.look(drawn, list(islice(blocks, len(own))))
                self._judge(samples, *self.stopping.verdicts(look, hits, share))
            for samples in groups:
                doubt = samples.open.in_doubt & self._open(samples.open.trial, samples.rival)
                if (done := ~doubt.any(axis=1) | (drawn == self.stopping.replicates)).any():
                    self.close(samples, samples.stop(done), drawn)

    def _judge(self, samples: Samples, below: np.ndarray, above: np.ndarray) -> None:
        trials, in_doubt = samples.open.trial, samples.open.in_doubt
        for alpha, stands in enumerate((above & in_doubt).T):
            self._let_stand(samples.rival, trials[stands], alpha + 1)
        in_doubt &= ~(below | above)

    def close(self, samples: Samples, stopped: Open, drawn: int) -> None:
        np.add.at(self.simulated, stopped.trial, drawn)
        np.add.at(self.failed, stopped.trial, stopped.counts[:, 1].astype(int))


def values_at(
    evidence: Evidence, rows: np.ndarray, chosen: list[Place]
) -> Iterator[tuple[int, Values]]:
    """The values at these places, less any that only repeat the estimate."""
    evidence.prepare(chosen)
    for rival, at in chosen:
        estimate = evidence.trials.estimates[rival]
        for source in evidence.values(rival, at):
            new = np.full(
                len(evidence.scores), at == "estimate" or rival in evidence.settings.boxes
            )
            for name, values in source.params.items():
                new |= (values != estimate[name]).reshape(len(new), -1).any(axis=1)
            if len(own := np.flatnonzero((new & source.needed)[: len(rows)])):
                yield rival, Values(at, rows[own], rows_of(source.params, own))


class _ForOneTrial(Search):
    """It leaves its samples with the evidence, from which the p-values follow as usual."""

    keeps_deltas = True

    def __init__(self, evidence: Evidence, stopping: Stopping) -> None:
        super().__init__(evidence.candidates, evidence.trials, evidence.settings, stopping)
        self.evidence, self.bootstrap = evidence, evidence.bootstrap
        self.samples: dict[Place, list[Deltas]] = {}
        self.unsettled: set[int] = set()

    def values(self, rows: np.ndarray, chosen: list[Place]) -> Iterator[tuple[int, Values]]:
        return values_at(self.evidence, rows, chosen)

    def close(self, samples: Samples, stopped: Open, drawn: int) -> None:
        rival, stage = samples.rival, Stage(self.candidates, self.trials, 1, drawn)
        for origin, counts, deltas in zip(
            stopped.origin, stopped.counts, stopped.deltas, strict=True
        ):
            at, _, params = samples.values[origin]
            self.samples.setdefault((rival, at), []).append(Deltas(*deltas[:, None, :drawn]))
            self.bootstrap.count(stage, Source(rival, params), counts[1:])
            self.bootstrap.tick()
        if stopped.in_doubt.any():
            self.unsettled.add(rival)


def draw_until_settled(evidence: Evidence, stopping: Stopping) -> None:
    """For one trial: draw stage two of `strict` beforehand, and no more of it than is needed."""
    search = _ForOneTrial(evidence, stopping)
    search.run()
    standing, found = search.stands[0, :, -1], search.samples
    for rival in evidence.rivals:
        every = places(rival, evidence.candidates.models[rival].k)
        shown = every[:2][-1]  # the corrected estimate, at which a result describes each rival
        if not standing[rival]:  # then it was left out only if the estimate serves for it
            found.setdefault(shown, found.get(every[0], []))
        found |= {place: [] for place in every if place not in found and place != shown}
    evidence.bootstrap.adopt(found)
    if stopping.endless:
        evidence.bootstrap.unsettled = {it for it in search.unsettled if not standing[it]}
