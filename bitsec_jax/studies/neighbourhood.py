"""How a study's candidates stand to one another, and to one truth."""

import math
from functools import cached_property

import numpy as np

from bitsec_jax.engine import negligible
from bitsec_jax.engine.candidates import Trials, root_key
from bitsec_jax.engine.method import Settings
from bitsec_jax.engine.stages import Pilot, Source
from bitsec_jax.model import Params
from bitsec_jax.studies.scenario import PILOT, Scenario, mean_refit

_MANY = 2000  # data sets from which a divergence is estimated
_AS_NEAR = 0.1  # in log-likelihood, since a mean of refits is not quite the nearest value


class Neighbourhood:
    """The candidates at their mean fits to one truth. Each part is found when first needed."""

    def __init__(self, scenario: Scenario, truth: str, given: Params) -> None:
        self.scenario, self.given = scenario, given
        self.truth, self.params = scenario.names.index(truth), scenario.params(truth, given)
        self.models = scenario.candidates.models[: len(scenario.candidates.scorers)]

    @cached_property
    def _trial(self) -> Trials:
        return self.scenario.candidates.generate(self.truth, self.params, root_key(), range(1))

    @cached_property
    def values(self) -> list[Params]:
        pilot = Pilot(self.scenario.candidates, self._trial, PILOT)
        fits = pilot.fits(Source(self.truth, self.params), range(len(self.models)))
        return [mean_refit(fits[index], model) for index, model in enumerate(self.models)]

    @cached_property
    def settings(self) -> Settings:
        scenario, settings = self.scenario, self.scenario.settings
        if scenario.stopping:
            settings = settings.with_pivots(scenario.candidates, self._trial, self.values)
        if not scenario.needs_nesting or len({model.k for model in self.models}) == 1:
            return settings
        return settings.with_nesting(scenario.candidates, self._trial, self.values, _MANY)

    def contains(self, large: int, small: int) -> bool:
        return self.settings.inside is not None and bool(self.settings.inside[small, large])

    @cached_property
    def _shortfalls(self) -> np.ndarray:
        """Each candidate's log-likelihood less the truth's, in many data sets. Its mean is -KL."""
        values = dict(enumerate(self.values)) | {self.truth: self.params}
        found = Pilot(self.scenario.candidates, self._trial, _MANY).logliks(
            Source(self.truth, self.params), values
        )
        return np.nan_to_num(
            [found[it] - found[self.truth] for it in range(len(self.models))],
            nan=-1e100,
            neginf=-1e100,
        )

    @cached_property
    def acceptable(self) -> np.ndarray:
        """The candidates that are no error: the truth, and what it differs from negligibly."""
        right = np.arange(len(self.models)) == self.truth
        box, gain = self.settings.boxes.get(self.truth), self.settings.gain
        for small in range(len(self.models)) if right.any() else ():
            if not self.contains(self.truth, small):
                continue
            model, smaller = self.models[self.truth], self.models[small]
            if gain:  # it must be clearly inside, so that a truth on the edge counts its errors
                lost = -self._shortfalls[small]
                divergence = lost.mean() + 3 * lost.std() / math.sqrt(len(lost))
                right[small] = divergence < -model.n * math.log1p(-gain) / 2
            # As given, since in the family's coordinates an edge could round to just inside.
            elif box and negligible.inside(dict(self.given), box):
                # Only the negligible parameters may be missing from it.
                right[small] = model.k - smaller.k <= len(set(box) - set(smaller.names))
        return right

    @cached_property
    def nearest(self) -> np.ndarray:
        """The candidates that are as near to a truth outside them as any, for all that is seen."""
        gaps = self._shortfalls[self._shortfalls.mean(axis=1).argmax()] - self._shortfalls
        return gaps.mean(axis=1) <= 3 * gaps.std(axis=1) / math.sqrt(_MANY) + _AS_NEAR
