"""The p-values of `strict` for a sweep. Each rival gets only as many replicates as it needs."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from bitsec_jax.engine import cores
from bitsec_jax.engine.stages import Source, Stage
from bitsec_jax.engine.statistic import TIE
from bitsec_jax.engine.stopping import Stopping
from bitsec_jax.engine.sweeps import Sweep
from bitsec_jax.model import Params

FIRST_LOOK = 256  # replicates before the count is first looked at
# Outside linear models, a small sample's likelihood ratio runs high, but not by this much.
_INFLATION = 2.0


class SweepPValues:
    """`p` has each subset's p-value, before coherence, and `drawn` the replicates behind it."""

    def __init__(
        self, sweep: Sweep, params: Params, loglik: np.ndarray, scores: np.ndarray, replicates: int
    ) -> None:
        self._sweep, self._params, self._replicates = sweep, params, replicates
        self._penalties, self.best = scores + 2 * loglik, int(scores.argmin())
        self._gaps = scores - scores[self.best] - TIE
        self._stage = Stage(sweep.candidates, sweep.trials, 1, replicates)
        contains_best = sweep.chosen[:, sweep.chosen[self.best]].all(axis=1)
        self.p = np.where(contains_best | (self._gaps <= 0), 1.0, self._bound())
        self.open = np.flatnonzero(~contains_best & (self._gaps > 0) & (self.p > self._floor))
        self.drawn, self.simulated = np.full(len(scores), replicates), 0

    @property
    def _floor(self) -> float:
        return 1 / (self._replicates + 1)

    def _bound(self) -> np.ndarray:
        """To lose by the gap, a rival's deviance must exceed the whole model's by nearly as much.

        For linear models the chance of that is the F test's.
        """
        from scipy.special import fdtrc  # slow to import

        whole = self._sweep.whole
        ratio = np.maximum(self._gaps - self._penalties + self._penalties.min(), 0)
        ratio /= 1 if whole.least_squares else _INFLATION
        df, left = np.maximum(whole.k - self._sweep.k, 1), max(whole.n - whole.k + 1, 1)
        return np.maximum(fdtrc(df, left, np.expm1(ratio / whole.n) * left / df), self._floor)

    def run(self, alpha: float, tick: Callable[[], object]) -> None:
        """Simulate the rivals that the bound leaves open, the smallest first."""
        sweep = self._sweep

        def test(rival: int) -> tuple[float, int]:
            # Where a special case stands the verdict is known, and a rough p-value will do.
            special = (sweep.k < sweep.k[rival]) & ~sweep.chosen[:, ~sweep.chosen[rival]].any(
                axis=1
            )
            most = FIRST_LOOK if (self.p[special] > alpha).any() else self._replicates
            found = self.p_value(rival, alpha, min(most, self._replicates))
            tick()
            return found

        for size in np.unique(sweep.k[self.open]):
            rivals = self.open[sweep.k[self.open] == size]
            p, drawn = np.array(cores.each(test, rivals, sweep.candidates.layout.threads)).T
            self.p[rivals] = np.minimum(p, self.p[rivals]) if sweep.whole.least_squares else p
            self.drawn[rivals], self.simulated = drawn, self.simulated + int(drawn.sum())

    @cached_property
    def _mimic(self) -> Callable[[int], Params]:
        return self._sweep.mimicking(self._params, self.best)

    def p_value(self, rival: int, alpha: float, most: int) -> tuple[float, int]:
        """One rival's, and its replicates, which stop once the rest could hardly matter."""
        loses = partial(self._sweep.loses_by, self._gaps[rival], rival, self._penalties)
        at = Source(0, self._sweep.candidates.for_each_trial(self._mimic(rival)))
        hits, stopping = np.empty(0, bool), Stopping((alpha,), most, FIRST_LOOK)
        for look, drawn in enumerate(stopping.looks):
            while len(hits) < drawn:
                hits = np.append(hits, loses(self._stage, at, len(hits)))
            count = hits[:drawn].sum(keepdims=True)
            if np.any(stopping.verdicts(look, count, 1)):
                break
        return (1 + count.item()) / (1 + drawn), drawn
