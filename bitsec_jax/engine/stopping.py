"""When a sample of replicates may stop: once the rest could hardly change its verdict.

A rival is ruled out if at most some number of all its replicates are hits. Given their total, the
hits among the first replicates are hypergeometric, or binomial if the replicates are endless. A
sample stops when its hits so far would be all but impossible with a total just across the line.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

RISK = 1e-5
STEP = 32  # replicates, of which every look but the last takes a multiple
# An even share of the risk for each look is always safe. But a total is seldom just across the
# line, so each look may take it all while the line's hits times the looks are at most this. The
# tests add up the exact chances.
_FEW = 800


@dataclass(frozen=True)
class Stopping:
    """Stop between `least` and `replicates`, and so change a verdict with a chance under `risk`.

    With `endless`, the verdict to match is that of endless replicates, and may be left open.
    """

    alphas: tuple[float, ...]  # in rising order
    replicates: int
    least: int = STEP
    risk: float = RISK
    endless: bool = False

    @cached_property
    def looks(self) -> list[int]:
        """The numbers of replicates at which to look: up to four for each doubling."""
        looks, drawn = [], STEP
        while drawn < self.replicates:
            looks += [drawn] * (drawn >= self.least)
            drawn += max(STEP, 1 << drawn.bit_length() - 3)
        return [*looks, self.replicates]

    def verdicts(self, look: int, hits: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """For each sample and alpha: whether its p-value is settled as at most alpha, and as above.

        To be ruled out a rival must be so in every sample, but one sample lets it stand. So only on
        that side does a sample have just its `share` of the risk.
        """
        drawn, hits = self.looks[look], hits[:, None]
        below = (1 + hits) / (1 + drawn) <= self.alphas
        if drawn == self.replicates and not self.endless:
            return below, ~below
        few, many = (
            np.array([_tail(self, alpha, look, side, risk) for alpha in self.alphas])
            for side, risk in ((1, self.risk), (-1, self.risk * share))
        )
        return below & (hits < few), ~below & (hits > drawn - many)


@lru_cache(maxsize=4096)
def _tail(plan: Stopping, alpha: float, look: int, side: int, risk: float) -> int:
    """How many of the lowest (1) or highest (-1) counts stop a sample."""
    line = math.floor(alpha * (plan.replicates + 1) + 1e-9)
    share = 1 / len(plan.looks)
    if not plan.endless:
        share = min(share * max(_FEW / line, 1), 1)
    chances = _chances(plan, plan.looks[look], alpha, line - (side < 0))
    return int(np.searchsorted(np.cumsum(chances[::side]), risk * share))


def _chances(plan: Stopping, drawn: int, alpha: float, total: int) -> np.ndarray:
    """Of each number of hits so far. They come from their ratios, as scipy.stats loads slowly."""
    if plan.endless:
        hits = np.arange(drawn + 1)
        odds = np.full(drawn + 1, alpha / (1 - alpha))
    else:
        misses = plan.replicates - total
        hits = np.arange(max(drawn - misses, 0), min(drawn, total) + 1)
        odds = (total - hits) / (misses - drawn + hits + 1)
    logs = np.append(0, np.log((odds * (drawn - hits) / (hits + 1))[:-1]).cumsum())
    chances = np.zeros(drawn + 1)
    chances[hits] = np.exp(logs - logs.max())
    return chances / chances.sum()
