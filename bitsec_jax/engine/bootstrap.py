"""One stage of a bootstrap: replicates from any model and value, all from the same noise."""

from collections.abc import Collection, Sequence
from typing import Any

import jax
import numpy as np

from bitsec_jax.engine import kernels
from bitsec_jax.engine.contest import Contest, Trials, derive
from bitsec_jax.engine.kernels import Refit
from bitsec_jax.model import Params


class Stage:
    """Replicates for a block of trials. Stages with different numbers are independent."""

    def __init__(self, contest: Contest, trials: Trials, number: int, replicates: int) -> None:
        self.contest, self.replicates = contest, replicates
        self.noise_keys, self.score_keys = (derive(trials.keys, 2 * number + i) for i in (0, 1))
        self.estimates = [
            where_finite(fit.params, model.start)
            for fit, model in zip(trials.fits, contest.models, strict=False)
        ]
        self._noise: dict[Any, Any] = {}

    def refit(self, source: int, params: Params, keep: Collection[int] = ()) -> list[Refit]:
        """Simulate from `source` and refit every model. Those in `keep` keep their parameters."""
        width = self.contest.layout.width
        if self.replicates == width:
            return self._refit_from(0, source, params)
        parts = []
        for first in range(0, self.replicates, width):
            fits = self._refit_from(first, source, params)
            parts.append(
                jax.device_get(
                    [fit if i in keep else fit._replace(params={}) for i, fit in enumerate(fits)]
                )
            )
        return jax.tree.map(lambda *part: np.concatenate(part, 1)[:, : self.replicates], *parts)

    def differences(self, fits: Sequence[Refit], one: int, other: int) -> tuple[Any, Any, Any]:
        """The `delta` of two models in every replicate, and the count of failures."""
        rest = [fit.score for index, fit in enumerate(fits) if index not in (one, other)]
        return self.contest.run(kernels.differences, None, fits[one].score, fits[other].score, rest)

    def _refit_from(self, first: int, source: int, params: Params) -> list[Refit]:
        contest = self.contest
        firsts = np.full(len(self.noise_keys), first, np.uint32)
        kind = contest.models[source].noise, first
        if kind not in self._noise:
            # Only the latest replicates are kept, which bounds the memory.
            self._noise = {held: noise for held, noise in self._noise.items() if held[1] == first}
            self._noise[kind] = contest.noise(source, self.noise_keys, firsts)
        y = contest.run(kernels.simulate, contest.placed[source], self._noise[kind], params)
        return contest.refit(y, self.estimates, self.score_keys, firsts)


def where_finite(params: Params, fallback: Params, usable: Any = True) -> Params:
    """For each trial: `params` if they are usable and all finite, and otherwise `fallback`."""
    for values in params.values():
        usable = usable & np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
    return {
        name: np.where(np.reshape(usable, (-1,) + (1,) * (values.ndim - 1)), values, fallback[name])
        for name, values in params.items()
    }
