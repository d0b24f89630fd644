"""What a study must know of `strict` in a trial: whether it decides, and if the truth stands."""

import numpy as np

from bitsec_jax.engine.candidates import Trials
from bitsec_jax.engine.sequential import Search
from bitsec_jax.studies.neighbourhood import Neighbourhood
from bitsec_jax.studies.setup import Setup


class TrialSearch(Search):
    """Once one rival stands nothing is decided, and only the truth's fate is still of interest."""

    def __init__(self, setup: Setup, near: Neighbourhood, trials: Trials) -> None:
        assert near.scenario.stopping
        super().__init__(near.scenario.candidates, trials, near.settings, near.scenario.stopping)
        self._errors_only, count = setup.errors_only, len(trials.fits)
        self._is_truth = np.arange(count) == near.truth  # none is, if the truth is no candidate
        # The truth stands if one of its special cases does.
        self._kin = self._is_truth | near.settings.shelters(count)[:, self._is_truth].any(axis=1)

    @property
    def first(self) -> np.ndarray:
        """In each trial the rival that is likeliest to stand: the truth, or else the runner-up."""
        scores = np.where(self.trials.tied, np.inf, self.trials.scores)
        scores[:, self._is_truth] -= np.where(self.trials.tied[:, self._is_truth], 0, 1e300)
        return scores.argmin(axis=1)[:, None] == np.arange(scores.shape[1])

    def matters(self, trials: np.ndarray, rival: int) -> np.ndarray | bool:
        if self.settings.gain:  # a margin may yet rule out a model that stands
            return True
        stands = self.stands[trials]
        undecided, safe = stands.sum(axis=1) > 1, stands[:, self._is_truth].any(axis=1)
        return (self._kin[rival] & ~safe) | ~(undecided | (self._errors_only & safe))
