"""BITSEC itself: the bias correction and the p-values. docs/method.md is this file in words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bitsec_jax.engine import (
    closest,
    negligible,
    nesting,
    plausible,
    statistic,
    tallies,
    unrounding,
)
from bitsec_jax.engine.bootstrap import Bootstrap, Deltas, Place
from bitsec_jax.engine.candidates import CandidateSet, Trials, on_host
from bitsec_jax.engine.margins import Margins
from bitsec_jax.engine.memo import once
from bitsec_jax.engine.parameters import held_inside, where_finite
from bitsec_jax.engine.pivots import Pivots
from bitsec_jax.engine.stages import Pilot, Source
from bitsec_jax.model import Params
from bitsec_jax.numerics.arrays import Numbers

# Raise this with any change that alters a study's counts, so that checkpoints keep them apart.
VERSION = 5

_LEAST_TO_AVERAGE = 5


@dataclass(frozen=True)
class Settings:
    """What the rules need beside the replicates.

    Attributes:
        boxes, gain: what is negligible: values of a rival's parameters, or a margin.
        inside: true at [small, large] where one candidate is a special case of another.
    """

    boxes: Mapping[int, negligible.Box] = field(default_factory=dict)
    smooth: bool = False
    gain: float | None = None
    inside: np.ndarray | None = None
    margins: Margins | None = None
    pivots: Pivots | None = None

    def with_nesting(
        self, candidates: CandidateSet, trial: Trials, values: Sequence[Params], replicates: int
    ) -> "Settings":
        """Find the special cases, from one data set's fits and a value for each candidate."""
        margins = Margins(Pilot(candidates, trial, min(max(replicates, 500), 1000)), values)
        return replace(
            self, inside=nesting.special_cases(candidates, trial, values), margins=margins
        )

    def with_pivots(
        self, candidates: CandidateSet, trial: Trials, values: Sequence[Params]
    ) -> "Settings":
        """Prepare to tell, from the same, which rivals need be tried at one value only."""
        return replace(self, pivots=Pivots(candidates, trial, values))

    def shelters(self, count: int) -> np.ndarray:
        """`inside`, less the rivals with a box, in which their special cases are taken to lie."""
        inside = np.zeros((count, count), bool) if self.inside is None else self.inside
        return inside & ~np.isin(np.arange(count), list(self.boxes))


def places(rival: int, k: float) -> list[Place]:
    """Where `strict` tries a rival."""
    every = "estimate", "corrected", "mimic", "unrounded", "ends"
    return [(rival, at) for at in every[: None if k else 1]]


def coherent(p: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """No model's p-value is below that of a special case, which would be luck and not evidence."""
    of_special = np.broadcast_to(p[:, :, None], (*p.shape, len(inside)))
    return np.maximum(p, np.max(of_special, axis=1, where=inside, initial=0))


def without_negligible(p: np.ndarray, simplest: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Coherence once margins have lowered p: only the simplest model shelters no others."""
    others = np.where(np.arange(p.shape[1]) == simplest[:, None], 0, p)
    return np.maximum(p, coherent(others, inside))


class Evidence:
    """What a rule may ask about a block of trials that share their best model.

    Arrays have a row for each trial. Nothing is simulated until a rule needs it.
    """

    def __init__(self, bootstrap: Bootstrap, settings: Settings | None = None) -> None:
        self.bootstrap, self.settings = bootstrap, settings or Settings()
        self.candidates, self.trials, self.best = (
            bootstrap.candidates,
            bootstrap.trials,
            bootstrap.best,
        )
        self.scores, self.tied, self.delta = self.trials.scores, self.trials.tied, self.trials.delta
        self.rivals = [index for index in range(len(self.trials.fits)) if index != self.best]
        count, inside = len(self.trials.fits), self.settings.inside
        self.inside = np.zeros((count, count), bool) if inside is None else inside

    # Stage one: the parameter values at which to try each rival.

    @once
    def corrected(self, model: int) -> Params:
        """The estimate, less the bias that comes of looking only when the best model has won."""
        estimate = self.trials.estimates[model]
        if not self.candidates.models[model].k:
            return estimate
        mean = self._mean_refit(model, source=model, among=self.best)
        reflected = {name: 2 * estimate[name] - mean[name] for name in estimate}
        return self._defined(model, held_inside(self.candidates.models[model], reflected, estimate))

    def mimic(self, rival: int) -> Params:
        """Where the rival best mimics the best model: its mean refit to that model's data."""
        return self._defined(rival, self._mean_refit(rival, source=self.best, among=tallies.ANY))

    @once
    def unrounded(self, model: int) -> Params:
        """The estimate, less the bias that comes of coarse rounding."""
        return unrounding.unrounded(
            self.candidates, self.trials, model, partial(self._defined, model)
        )

    def ends(self, rival: int) -> list[Source]:
        """The ends of what the data allow, for parameters that they barely fix.

        A family whose likelihood has ridges names these values itself, as its `probes`.
        """
        if self.candidates.models[rival].probes:
            probes = self.candidates.probes(rival, self.trials.estimates[rival])
            return [Source(rival, value) for value in probes]
        ((fits, _),) = self.bootstrap.explore([rival])
        ends = plausible.interval_ends(self.candidates, self.trials, rival, fits[rival])
        return [Source(rival, self._defined(rival, end), needed=found) for end, found in ends]

    def _defined(self, model: int, value: Params) -> Params:
        return plausible.where_defined(self.candidates, self.trials, model, value)

    def _mean_refit(self, model: int, source: int, among: int) -> Params:
        ((fits, winner),) = self.bootstrap.explore([source])
        found = tallies.average(fits[model].score, fits[model].params, winner, among)
        (mean, count), estimate = on_host(found), self.trials.estimates[model]
        mean |= {name: estimate[name] for name in self.candidates.models[model].uncorrected}
        return where_finite(mean, estimate, count >= _LEAST_TO_AVERAGE)

    def prepare(self, wanted: list[Place]) -> None:
        """Draw, side by side, the stage one that these places need."""
        sources = [self.best for _, at in wanted if at == "mimic"]
        self.bootstrap.explore(sources + [rival for rival, at in wanted if at == "corrected"])

    def values(self, rival: int, at: str) -> list[Source]:
        if at == "ends":
            sources = self.ends(rival)
        elif at == "unrounded":
            coarse = unrounding.are_coarse(self.candidates, self.trials)
            sources = [Source(rival, self.unrounded(rival), needed=coarse)]
        else:
            value = self.trials.estimates[rival] if at == "estimate" else getattr(self, at)(rival)
            sources = [Source(rival, value)]
        if box := self.settings.boxes.get(rival):
            sources = [
                Source(rival, self._defined(rival, value), needed=new & source.needed)
                for source in sources
                for value, new in negligible.outside(
                    self.candidates, self.trials, rival, source.params, box, at == "estimate"
                )
            ]
        return [source for source in sources if np.any(source.needed)]

    # Stage two: how often each rival would give a result like the one observed.

    @cached_property
    def strict(self) -> np.ndarray:
        """How often would each rival, if true, lose this badly? The largest over its values."""
        p = np.zeros(self.scores.shape)
        tested = [it for it in self.rivals if not self.shelters[self.best, it]]
        every = [place for it in tested for place in places(it, self.candidates.models[it].k)]
        for rival, sample in self.drawn(every):
            p[:, rival] = np.maximum(p[:, rival], self.tail(sample.rival, self.delta(rival), 1))
        return coherent(self._settle(p), self.shelters)

    @cached_property
    def shelters(self) -> np.ndarray:
        return self.settings.shelters(len(self.inside))

    @once
    def beyond_negligible(self, alpha: float) -> np.ndarray:
        """`strict`, where a model that contains the simplest stands only if its margin matters."""
        p, (gain, margins) = self.strict.copy(), (self.settings.gain, self.settings.margins)
        if gain is None or margins is None:
            return p
        simplest = self.simplest(p <= alpha)
        for small, large in np.argwhere(self.inside).tolist():
            if (rows := (simplest == small) & (p[:, large] > alpha)).any():
                found = margins.p_value(small, large, self.ratio(small, large)[rows], gain)
                p[rows, large] = np.minimum(p[rows, large], found)
        return without_negligible(p, simplest, self.inside)

    def simplest(self, out: np.ndarray) -> np.ndarray:
        """Among the models left, that with the fewest parameters and then the best score."""
        k = np.where(out, np.inf, [model.k for model in self.candidates.models[: out.shape[1]]])
        return np.where(k == k.min(axis=1, keepdims=True), self.scores, np.inf).argmin(axis=1)

    def ratio(self, small: int, large: int) -> np.ndarray:
        """Twice the larger model's gain in log-likelihood."""
        return np.maximum(
            2 * np.asarray(self.trials.fits[large].loglik - self.trials.fits[small].loglik), 0
        )

    @cached_property
    def closest(self) -> np.ndarray:
        """How often would its rivals lead a model by as much, were it as near the truth?"""
        p = closest.p_values(self.candidates, self.trials, self.inside, self.bootstrap.replicates)
        return coherent(p, self.inside)

    @cached_property
    def thesis(self) -> np.ndarray:
        """How often would the best model win this well, if each rival were true?"""
        p, observed = np.zeros(self.scores.shape), self.delta(self.best)
        for rival, sample in self.drawn([(rival, "corrected") for rival in self.rivals]):
            p[:, rival] = np.maximum(p[:, rival], self.tail(sample.best, observed, -1))
        return self._settle(p)

    def tail(self, deltas: Numbers, observed: np.ndarray, sign: int) -> np.ndarray:
        """The p-value of the upper (1) or lower (-1) tail. Ties and failures count as hits."""
        return statistic.p_value(deltas, observed, sign, self.settings.smooth)

    def _settle(self, p: np.ndarray) -> np.ndarray:
        """A tie for best is never ruled out; a model that cannot produce the data always is."""
        return np.where(self.tied, 1.0, np.where(self.scores == np.inf, 0.0, p))

    def samples(self, rival: int, at: str) -> list[Deltas]:
        """Replicates from the rival at its "estimate", "corrected" estimate or "mimic"."""
        return [sample for _, sample in self.drawn([(rival, at)])]

    def drawn(self, wanted: list[Place]) -> list[tuple[int, Deltas]]:
        """The samples at these places, after all the stage one that they need."""
        wanted = [(it, at if self.candidates.models[it].k else "estimate") for it, at in wanted]
        self.prepare(wanted)
        return self.bootstrap.samples(wanted, self.values)
