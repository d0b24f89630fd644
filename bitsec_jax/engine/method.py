"""BITSEC itself: the bias correction and the p-values. docs/method.md is this file in words."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from bitsec_jax.engine import kernels, negligible
from bitsec_jax.engine.bootstrap import Stage, where_finite
from bitsec_jax.engine.contest import Contest, Trials
from bitsec_jax.engine.kernels import TIE, Refit
from bitsec_jax.engine.smoothing import smoothed_hits
from bitsec_jax.model import Model, Params, limits

_T = TypeVar("_T")

_LEAST_TO_AVERAGE = 5
# The first stage only estimates means, which more replicates would not visibly change.
_MOST_TO_AVERAGE = 20_000


@dataclass(frozen=True)
class Settings:
    replicates: int
    boxes: Mapping[int, negligible.Box] = field(default_factory=dict)
    smooth: bool = False


class Sample(NamedTuple):
    """Score differences in the replicates from one rival at one parameter value."""

    params: Params
    rival: Any  # delta of the rival
    best: Any  # delta of the best model


class Evidence:
    """What a rule may ask about a block of trials that share their best model.

    Arrays have a row for each trial. Nothing is simulated until a rule needs it, and nothing
    twice. With `screen`, only those rivals are tried, at their estimates alone: the p-values
    of `strict` are then lower bounds.
    """

    def __init__(
        self,
        contest: Contest,
        trials: Trials,
        settings: Settings,
        screen: Collection[int] | None = None,
    ) -> None:
        self.contest, self.trials, self.settings, self.screen = contest, trials, settings, screen
        self.scores, self.best = trials.scores, int(trials.best[0])
        self.rivals = [index for index in range(len(trials.fits)) if index != self.best]
        self.tied = np.abs(self.scores - self.scores[:, [self.best]]) <= TIE
        self.simulated, self.failed = np.zeros((2, len(self.scores)), int)
        self._samples: dict[tuple[int, str], list[Sample]] = {}
        self._corrected: dict[int, Params] = {}
        self.memo: dict[Any, Any] = {}

    def delta(self, model: int) -> np.ndarray:
        """A model's observed score less the best of the others."""
        return self.scores[:, model] - np.delete(self.scores, model, axis=1).min(axis=1)

    # Stage one: the parameter values at which to try each rival.

    @cached_property
    def first(self) -> Stage:
        replicates = min(self.settings.replicates, _MOST_TO_AVERAGE)
        return Stage(self.contest, self.trials, 0, replicates)

    @cached_property
    def from_best(self) -> tuple[list[Refit], Any]:
        """Every model's refits to data from the best one, and the winner of each."""
        return self._explore(self.best, keep=range(len(self.trials.fits)))

    def corrected(self, model: int) -> Params:
        """The estimate, less the bias that comes of looking only when the best model has won."""
        if model not in self._corrected:
            estimate = self._corrected[model] = self.second.estimates[model]
            if self.contest.models[model].k:
                fits, winner = self.from_best if model == self.best else self._explore(model)
                mean = self._mean(model, fits[model], winner, self.best)
                reflected = {name: 2 * estimate[name] - mean[name] for name in estimate}
                self._corrected[model] = held_inside(
                    self.contest.models[model], reflected, estimate
                )
        return self._corrected[model]

    def mimic(self, rival: int) -> Params:
        """Where the rival best mimics the best model: its mean refit to that model's data."""
        fits, winner = self.from_best
        return self._mean(rival, fits[rival], winner, None)

    def _explore(self, source: int, keep: Collection[int] = ()) -> tuple[list[Refit], Any]:
        fits = self.first.refit(source, self.second.estimates[source], keep or [source])
        winner = self.contest.prefer(fits)
        self.count(source, self.first.replicates, self.contest.run(kernels.failures, None, winner))
        return fits, winner

    def _mean(self, model: int, fit: Refit, winner: Any, wanted: int | None) -> Params:
        among = np.full(len(self.scores), kernels.ANY if wanted is None else wanted)
        mean, count = jax.device_get(
            self.contest.run(kernels.average, None, fit.params, fit.score, winner, among)
        )
        estimate = self.second.estimates[model]
        mean |= {name: estimate[name] for name in self.contest.models[model].uncorrected}
        return where_finite(mean, estimate, count >= _LEAST_TO_AVERAGE)

    # Stage two: how often each rival would give a result like the one observed.

    @cached_property
    def second(self) -> Stage:
        return Stage(self.contest, self.trials, 1, self.settings.replicates)

    def values(self, rival: int, at: str) -> list[Params]:
        """The rival's "estimate", "corrected" estimate, "mimic" or its family's "probes"."""
        estimate = self.second.estimates[rival]
        if at == "probes":
            values = self.contest.probes(rival, estimate)
        else:
            values = [estimate if at == "estimate" else getattr(self, at)(rival)]
        box = self.settings.boxes.get(rival)
        return negligible.outside(self.contest, rival, values, box) if box else values

    def samples(self, rival: int, at: str) -> list[Sample]:
        """Replicates from the rival at the values that `at` names."""
        at = at if self.contest.models[rival].k else "estimate"
        if (rival, at) not in self._samples:
            self._samples[rival, at] = [self.sample(rival, v) for v in self.values(rival, at)]
        return self._samples[rival, at]

    def strict_places(self, rival: int) -> tuple[str, ...]:
        if self.screen is not None or not self.contest.models[rival].k:
            return ("estimate",)
        return "estimate", "corrected", "mimic", "probes"

    def strict_samples(self, rival: int) -> list[Sample]:
        return [sample for at in self.strict_places(rival) for sample in self.samples(rival, at)]

    @cached_property
    def strict(self) -> np.ndarray:
        """How often would each rival, if true, lose this badly? The largest over its values."""
        p = np.zeros(self.scores.shape)
        for rival in self.rivals:
            if self.screen is None or rival in self.screen:
                deltas = [sample.rival for sample in self.strict_samples(rival)]
                p[:, rival] = np.max([self.tail(d, self.delta(rival), 1) for d in deltas], axis=0)
        return self._settle(p)

    @cached_property
    def thesis(self) -> np.ndarray:
        """How often would the best model win this well, if each rival were true?"""
        p = np.zeros(self.scores.shape)
        for rival in self.rivals:
            deltas = [sample.best for sample in self.samples(rival, "corrected")]
            p[:, rival] = np.max([self.tail(d, self.delta(self.best), -1) for d in deltas], axis=0)
        return self._settle(p)

    def tail(self, deltas: Any, observed: np.ndarray, sign: int) -> np.ndarray:
        """The p-value of the upper (1) or lower (-1) tail. Ties and failures count as hits."""
        if isinstance(deltas, np.ndarray) and not self.settings.smooth:  # already on the host
            hits = kernels.is_hit(deltas, observed[:, None], sign).sum(axis=1)
        else:
            count = smoothed_hits if self.settings.smooth else kernels.hits
            hits = self.contest.run(
                count, None, deltas, observed, np.full(len(observed), 1.0 * sign)
            )
        return (1 + np.asarray(hits)) / (1 + deltas.shape[1])

    def sample(self, rival: int, params: Params) -> Sample:
        fits = self.second.refit(rival, params)
        own, best, failed = self.second.differences(fits, rival, self.best)
        self.count(rival, self.settings.replicates, failed)
        return Sample(params, own, best)

    def _settle(self, p: np.ndarray) -> np.ndarray:
        """A tie for best is never ruled out; a model that cannot produce the data always is."""
        return np.where(self.tied, 1.0, np.where(self.scores == np.inf, 0.0, p))

    def count(self, source: int, simulated: int, failed: Any) -> None:
        """Add to the numbers of data sets drawn, and failed."""
        possible = np.isfinite(self.scores[:, source])
        self.simulated += possible * simulated
        self.failed += possible * np.asarray(failed, int)


def once(compute: Callable[[Evidence], _T]) -> Callable[[Evidence], _T]:
    """Compute something once for a block of trials, however many alphas ask for it."""

    @wraps(compute)
    def remembered(evidence: Evidence) -> _T:
        if compute not in evidence.memo:
            evidence.memo[compute] = compute(evidence)
        return evidence.memo[compute]

    return remembered


def held_inside(model: Model, moved: Params, origin: Params, keep: float = 0.1) -> Params:
    """Moved parameters that keep at least a share of their distance from each bound."""
    held = dict(moved)
    for name, interval in model.bounds.items():
        low, high = limits(interval)
        nearest = ((1 - keep) * limit + keep * origin[name] for limit in (low, high))
        held[name] = np.clip(np.clip(moved[name], *nearest), low, high)  # the second for rounding
    return held
