"""The replicates of a block of trials: drawn when first needed, kept, and counted."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bitsec_jax.engine import tallies
from bitsec_jax.engine.candidates import CandidateSet, Trials
from bitsec_jax.engine.kernels import Refit
from bitsec_jax.engine.memo import once
from bitsec_jax.engine.stages import Replicates, Source, Stage
from bitsec_jax.numerics.arrays import Numbers

# A rival, and the name of the parameter values at which it is tried.
Place = tuple[int, str]

# The first stage only estimates means, which more replicates would not visibly change.
_MOST_TO_AVERAGE = 20_000


class Explored(NamedTuple):
    """Replicates from one model at its estimate, and each one's winner.

    `fits` holds that model's refits and, if it is the best, every other model's too.
    """

    fits: dict[int, Refit]
    winner: Numbers


class Deltas(NamedTuple):
    """Replicates from one rival at one parameter value: its delta, and the best model's."""

    rival: Numbers
    best: Numbers


class Failures(NamedTuple):
    """For each trial, the replicates from one source in which a fit failed."""

    stage: Stage
    source: Source
    counts: np.ndarray


class Bootstrap:
    """For trials that share their best model. What is asked for together is drawn side by side.

    `few` takes the place of `replicates` in both stages, where p-values are drawn by `sequential`.
    `of_best` is the most replicates of the best model in stage one.
    """

    def __init__(
        self,
        candidates: CandidateSet,
        trials: Trials,
        replicates: int,
        few: int | None = None,
        of_best: int = _MOST_TO_AVERAGE,
    ) -> None:
        self.candidates, self.trials, self.replicates = candidates, trials, replicates
        self._drawn, self._of_best = min(replicates, few or replicates), of_best
        self.unsettled: set[int] | None = None  # rivals, if endless replicates are the standard
        self.best = int(trials.best[0])
        self.simulated, self.failed = np.zeros((2, len(trials.best)), int)
        self.failures: list[Failures] = []
        self.tick: Callable[[], object] = lambda: None  # called for each block that is drawn
        self._explored: dict[int, Explored] = {}
        self._samples: dict[Place, list[Deltas]] = {}

    def _first_for(self, model: int) -> Stage:
        return self._first(
            min(self._drawn, self._of_best if model == self.best else _MOST_TO_AVERAGE)
        )

    @once
    def _first(self, replicates: int) -> Stage:
        return Stage(self.candidates, self.trials, 0, replicates)

    @cached_property
    def second(self) -> Stage:
        return Stage(self.candidates, self.trials, 1, self._drawn)

    def explore(self, models: Sequence[int]) -> list[Explored]:
        """Stage one: simulate from each model at its estimate, and refit every candidate."""

        def keep(block: Replicates) -> Explored:
            self.tick()
            kept = range(len(block.fits)) if block.source == self.best else [block.source]
            return Explored({it: block.fits[it] for it in kept}, self.candidates.prefer(block.fits))

        new = [model for model in dict.fromkeys(models) if model not in self._explored]
        for stage, those in groupby(new, self._first_for):
            sources = [Source(model, self.trials.estimates[model]) for model in those]
            for source, explored in zip(sources, stage.gather(sources, keep), strict=True):
                self.count(stage, source, tallies.lost(explored.winner))
                self._explored[source.model] = explored
        return [self._explored[model] for model in models]

    def samples(
        self, places: Sequence[Place], values: Callable[[int, str], list[Source]]
    ) -> list[tuple[int, Deltas]]:
        """Stage two: a sample, with its rival, for each of the `values` at each place."""
        if new := {place: values(*place) for place in places if place not in self._samples}:
            drawn = iter(self._draw([source for place in new for source in new[place]]))
            self._samples |= {place: [next(drawn) for _ in new[place]] for place in new}
        return [(place[0], sample) for place in places for sample in self._samples[place]]

    def adopt(self, samples: Mapping[Place, list[Deltas]]) -> None:
        """Take these as the samples at their places."""
        self._samples |= samples

    def _draw(self, sources: Sequence[Source]) -> list[Deltas]:
        def keep(block: Replicates) -> Deltas:
            self.tick()
            return Deltas(*block.deltas(block.source, self.best))

        samples = self.second.gather(sources, keep)
        for source, sample in zip(sources, samples, strict=True):
            self.count(self.second, source, tallies.failures(sample.rival))
        return samples

    def count(self, stage: Stage, source: Source, failed: Numbers) -> None:
        """Add a stage's replicates from one source to the numbers drawn, and failed."""
        counted = np.isfinite(self.trials.fits[source.model].score) & source.needed
        failed = counted * np.asarray(failed, int)
        self.simulated += counted * stage.replicates
        self.failed += failed
        if failed.any():
            self.failures.append(Failures(stage, source, failed))
