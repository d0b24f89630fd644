"""One rival's samples of stage two, drawn a little at a time for many trials and values at once.

A row of a block is some replicates of any one sample, so samples that have stopped leave no gaps.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import numpy as np

from bitsec_jax.engine import statistic
from bitsec_jax.engine.candidates import on_host, rows_of
from bitsec_jax.engine.stages import Stage
from bitsec_jax.engine.stopping import STEP
from bitsec_jax.engine.tallies import tally
from bitsec_jax.model import Params
from bitsec_jax.numerics.arrays import Numbers


class Values(NamedTuple):
    """A rival's parameters in some trials, and the name of the place that they come from."""

    at: str
    trials: np.ndarray
    params: Params


class Open(NamedTuple):
    """The samples that have not stopped, with a row for each."""

    trial: np.ndarray
    origin: np.ndarray  # which of the `Values`
    params: Params
    in_doubt: np.ndarray  # at each alpha
    counts: np.ndarray  # hits and failures, up to the last look
    ahead: np.ndarray  # the same for each step that has been drawn beyond it
    deltas: np.ndarray  # the rival's and the best model's in every replicate, if they are kept


# For each row of a block: `Open.ahead` and `Open.deltas`.
type Drawn = tuple[np.ndarray, np.ndarray]


class Samples:
    """With `keep`, for trials with one best model, the deltas are kept beside the counts."""

    def __init__(
        self, stage: Stage, rival: int, values: Sequence[Values], alphas: int, keep: bool
    ) -> None:
        self.stage, self.rival, self.values, self._keep = stage, rival, values, keep
        self._layout, self._observed = stage.candidates.layout, stage.trials.delta(rival)
        self._step, self._drawn, self._seen = min(STEP, self._layout.width), 0, 0
        trial = np.concatenate([it.trials for it in values])
        self.open = Open(
            trial,
            np.repeat(np.arange(len(values)), [len(it.trials) for it in values]),
            jax.tree.map(lambda *parts: np.concatenate(parts), *(it.params for it in values)),
            np.ones((len(trial), alphas), bool),
            np.zeros((len(trial), 2)),
            *np.zeros((2, len(trial), 2, 0)),
        )

    def blocks(self, look: int) -> list[Callable[[], Drawn]]:
        """The work that reaches a look. Room to spare in the last block goes to later ones."""
        layout, count = self._layout, len(self.open.trial)
        if (needed := math.ceil((look - self._drawn) / layout.width)) <= 0:
            return []
        room = math.ceil(count * needed / layout.trials) * layout.trials
        each = min(room // count, math.ceil((self.stage.replicates - self._drawn) / layout.width))
        samples, steps = np.divmod(np.arange(room).clip(max=count * each - 1), each)
        firsts = (self._drawn + steps * layout.width).astype(np.uint32)
        self._new, self._drawn = count * each, self._drawn + each * layout.width
        blocks = (it.reshape(-1, layout.trials) for it in (samples, firsts))
        return [partial(self._draw, *block) for block in zip(*blocks, strict=True)]

    def _draw(self, samples: np.ndarray, firsts: np.ndarray) -> Drawn:
        stage, candidates, trials = self.stage, self.stage.candidates, self.open.trial[samples]
        noise = candidates.noise(self.rival, stage.noise_keys[trials], firsts)
        y = candidates.simulate(self.rival, noise, rows_of(self.open.params, samples))
        starts = rows_of(stage.trials.estimates, trials)
        fits = candidates.refit(candidates.rounded(y), starts, stage.score_keys[trials], firsts)
        best = [stage.trials.best[0]] * self._keep
        deltas = statistic.deltas([fit.score for fit in fits], self.rival, *best)
        wanted = stage.replicates - firsts.astype(int)
        counts = _by_step(deltas[0], self._observed[trials], wanted)
        kept = np.stack(on_host(deltas), 1) if self._keep else np.empty((len(samples), 2, 0))
        return np.asarray(counts), kept

    def look(self, look: int, blocks: Sequence[Drawn]) -> np.ndarray:
        """Take in the finished `blocks`, and give each open sample's hits up to this look."""
        ahead, deltas = self.open.ahead, self.open.deltas
        if blocks:
            new = zip((ahead, deltas), zip(*blocks, strict=True), strict=True)
            ahead, deltas = (self._extended(old, np.concatenate(parts)) for old, parts in new)
        steps = math.ceil((look - self._seen) / self._step)
        counts, self._seen = self.open.counts + ahead[..., :steps].sum(axis=-1), look
        self.open = self.open._replace(counts=counts, ahead=ahead[..., steps:], deltas=deltas)
        return counts[:, 0]

    def _extended(self, old: np.ndarray, rows: np.ndarray) -> np.ndarray:
        count, each = len(old), self._new // len(old)
        new = rows[: self._new].reshape(count, each, 2, rows.shape[2]).transpose(0, 2, 1, 3)
        return np.concatenate([old, new.reshape(count, 2, each * rows.shape[2])], axis=-1)

    def stop(self, done: np.ndarray) -> Open:
        """Close these samples, and return them."""
        stopped, self.open = (rows_of(self.open, np.flatnonzero(it)) for it in (done, ~done))
        return stopped


@tally
def _by_step(xp: ModuleType, delta: Numbers, observed: np.ndarray, wanted: np.ndarray) -> Numbers:
    """Each row's hits and failures in each step, among its first `wanted` replicates."""
    rows, width = delta.shape
    flags = xp.stack([statistic.is_hit(delta, observed, 1), xp.isnan(delta)], axis=1)
    flags &= xp.arange(width) < wanted[:, None, None]
    return flags.reshape(rows, 2, -1, min(STEP, width)).sum(axis=-1, dtype=float)
