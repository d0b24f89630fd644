"""One stage of a bootstrap: replicates from any model and value, all from the same noise."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from bitsec_jax.engine import kernels
from bitsec_jax.engine.contest import Contest, Trials, derive
from bitsec_jax.engine.kernels import Refit
from bitsec_jax.model import Params

_NOISE_BYTES = 2**27


class Stage:
    """Replicates for a block of trials. Stages with different numbers are independent."""

    def __init__(self, contest: Contest, trials: Trials, number: int, replicates: int) -> None:
        self.contest, self.replicates = contest, replicates
        self.noise_keys, self.score_keys = (derive(trials.keys, 2 * number + i) for i in (0, 1))
        self.estimates = [
            where_finite(fit.params, dict(model.start))
            for fit, model in zip(trials.fits, contest.models, strict=False)
        ]
        self._drawn: dict[Any, Any] = {}
        self._room = _NOISE_BYTES

    def refit(
        self, source: int, params: Params, keep: Collection[int] = (), each: bool = False
    ) -> list[Refit]:
        """Every model's fits to data from `source`. Those in `keep` keep their parameters.

        With `each`, `params` has a value for every replicate, and not only for every trial.
        """
        chunks = (fits for _, fits in self.chunks(source, params, each))
        if self.replicates == self.contest.layout.width:
            return next(chunks)
        kept = (
            [fit if i in keep else fit._replace(params={}) for i, fit in enumerate(fits)]
            for fits in chunks
        )
        # Fetched one block behind, so that the device works while the host dispatches.
        parts, last = [], next(kept)
        for fits in kept:
            parts.append(jax.tree.map(np.asarray, last))
            last = fits
        parts.append(last)
        return jax.tree.map(lambda *part: np.concatenate(part, 1)[:, : self.replicates], *parts)

    def chunks(
        self, source: int, params: Params, each: bool = False
    ) -> Iterator[tuple[Any, list[Refit]]]:
        """Data and their fits, a block at a time. The last block may run past the replicates."""
        for first in range(0, self.replicates, self.contest.layout.width):
            y = self.simulate(source, params, first, each)
            yield y, self.contest.refit(y, self.estimates, self.score_keys, self._from(first))

    def simulate(self, source: int, params: Params, first: int, each: bool = False) -> Any:
        """One block of data, from the replicate numbered `first`."""
        if each:
            block = first + np.arange(self.contest.layout.width)
            params = {name: np.take(v, block, axis=1, mode="clip") for name, v in params.items()}
        return self.contest.simulate(source, self._noise(source, first), params, each)

    def differences(self, fits: Sequence[Refit], one: int, other: int) -> tuple[Any, Any, Any]:
        """The `delta` of two models in every replicate, and the count of failures."""
        rest = [fit.score for index, fit in enumerate(fits) if index not in (one, other)]
        return self.contest.run(kernels.differences, None, fits[one].score, fits[other].score, rest)

    def _noise(self, source: int, first: int) -> Any:
        """Noise is kept for the next rival or value while there is room, and else drawn again."""
        kind = self.contest.models[source].noise, first
        if kind in self._drawn:
            return self._drawn[kind]
        noise = self.contest.noise(source, self.noise_keys, self._from(first))
        if self._room > 0:
            self._drawn[kind] = noise
            self._room -= sum(values.nbytes for values in jax.tree.leaves(noise))
        return noise

    def _from(self, first: int) -> np.ndarray:
        return np.full(len(self.noise_keys), first, np.uint32)


def where_finite(params: Params, fallback: Params, usable: Any = True) -> Params:
    """For each trial: `params` if they are usable and all finite, and otherwise `fallback`."""
    for values in params.values():
        usable = usable & np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
    return {
        name: np.where(np.reshape(usable, (-1,) + (1,) * (values.ndim - 1)), values, fallback[name])
        for name, values in params.items()
    }
