"""Rivals whose delta has one distribution at every value of their parameters.

That holds for a line among polynomials, or among families of location and scale. Like a special
case, it is found by behaviour: the same noise gives the same differences in score at two values.
"""

from collections.abc import Sequence

import numpy as np

from bitsec_jax.engine.candidates import CandidateSet, Trials
from bitsec_jax.engine.memo import once
from bitsec_jax.engine.parameters import Coordinates, held_inside
from bitsec_jax.engine.stages import Pilot, Source
from bitsec_jax.model import Params

_DATA_SETS = 32
_SAME = 1e-4  # in score, which allows for an optimiser's error
_DISTANCE = 3  # times as far as a refit that lies well away in every parameter


class Pivots:
    """For one set. `values` holds each candidate's parameters."""

    def __init__(self, candidates: CandidateSet, trial: Trials, values: Sequence[Params]) -> None:
        self._pilot, self._values = Pilot(candidates, trial, _DATA_SETS), values

    @once
    def is_pivotal(self, rival: int) -> bool:
        candidates, value = self._pilot.candidates, self._values[rival]
        model = candidates.models[rival]
        # Counts and rounded values can agree by chance, and a family's probes lie further off.
        if candidates.rounding or model.discrete or model.probes or model.uncorrected:
            return False
        near, refits = self._differences(rival, value)
        if (other := self._elsewhere(rival, refits)) is None:
            return False
        with np.errstate(invalid="ignore"):
            return bool(np.all(abs(self._differences(rival, other)[0] - near) < _SAME))

    def _differences(self, rival: int, value: Params) -> tuple[np.ndarray, Params]:
        """Every candidate's score less the rival's, and the rival's refits."""
        fits = self._pilot.fits(Source(rival, value), range(len(self._pilot.candidates.scorers)))
        with np.errstate(invalid="ignore"):
            differences = np.array([it.score - fits[rival].score for it in fits.values()])
        return differences, fits[rival].params

    def _elsewhere(self, rival: int, refits: Params) -> Params | None:
        """A value at which every parameter is far from where it was, if the refits show one."""
        model, value = self._pilot.candidates.models[rival], self._values[rival]
        space = Coordinates(model)
        with np.errstate(invalid="ignore"):
            moves = abs(space.vector(refits) - space.vector(value))
            least = np.min(moves / moves.mean(axis=0), axis=1)
        if not 0.1 < least.max() < np.inf:
            return None
        far = {it: v + _DISTANCE * (refits[it][least.argmax()] - v) for it, v in value.items()}
        return held_inside(model, far, value)
