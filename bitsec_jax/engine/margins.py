"""How much a larger model could still matter, given how little it gained over its special case.

Its *gain* is 1 - exp(-2 KL / n), where KL is its divergence from the nearest special case. A gain
is ruled out when so small a likelihood ratio is at most alpha times as likely with that gain as
with none. The *margin* is the least gain that is ruled out.
"""

import math
from collections.abc import Callable, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np

from bitsec_jax.engine.kernels import Refit
from bitsec_jax.engine.stages import Pilot, Source
from bitsec_jax.model import Params
from bitsec_jax.numerics.arrays import Numbers

# The roots of the values of 2 KL at which a larger model is simulated.
_RUNGS = 2.2, 3.0, 3.8, 4.8, 6.2, 8.0, 11.0, 15.0, 21.0, 30.0
_PARENTS, _HIDDEN = 40, 5  # the values that a rung tries, and those that it keeps
_MOST_GAIN = 1 - 1e-6
_LEAST_RATIO = 1e-8  # at 0, both chances vanish


def usual_p_value(
    ratio: np.ndarray,
    gain: Numbers | float,
    n: float,
    df: Numbers | float,
    k: Numbers | float,
    exact: bool,
) -> np.ndarray:
    """`Margins.p_value` by the noncentral F, which is `exact` for linear models, or chi-square."""
    from scipy import special  # slow to import

    ratio, left = np.maximum(ratio, _LEAST_RATIO), n - k + 1
    if exact:
        f = np.expm1(ratio / n) * left / df
        chance = special.ncfdtr(df, left, np.minimum(n * gain / (1 - gain), 1e6), f)
        return np.nan_to_num(chance / special.fdtr(df, left, f))
    return np.nan_to_num(special.chndtr(ratio, df, -n * np.log1p(-gain)) / special.chdtr(df, ratio))


def least_gains(
    p_values: Callable[[np.ndarray], np.ndarray], count: int, n: float, alpha: float
) -> np.ndarray:
    """The margins of some pairs. They are found from below, so that little need be simulated."""

    def stand(shifts: np.ndarray) -> np.ndarray:
        gains = np.minimum(-np.expm1(-shifts / n), _MOST_GAIN)
        return (gains < _MOST_GAIN) & (p_values(gains) > alpha)

    low, high = np.zeros(count), np.full(count, 6.0)
    while (rising := stand(high)).any():
        low, high = np.where(rising, [high, 1.5 * high], [low, high])
    for _ in range(22):
        middle = (low + high) / 2
        low, high = np.where(stand(middle), [middle, high], [low, middle])
    return -np.expm1(-high / n)


class _Rung(NamedTuple):
    """Data sets from values of the larger model at about one divergence, and its fits to them."""

    root: float
    ratios: np.ndarray
    fit: Refit


class Margins:
    """For the nested pairs of one set. `values` holds each candidate's parameters."""

    def __init__(self, pilot: Pilot, values: Sequence[Params]) -> None:
        self._pilot, self._values, self._models = pilot, values, pilot.candidates.models
        self._ladders: dict[tuple[int, int], list[_Rung]] = {}
        self._lock = Lock()  # a study's threads share it

    def p_value(self, small: int, large: int, ratio: np.ndarray, gain: float) -> np.ndarray:
        """The chance of a likelihood ratio as small as each of these with this gain, over none."""
        n, k, exact = self._models[large].n, self._models[large].k, self.is_exact(small, large)
        usual = usual_p_value(ratio, gain, n, k - self._models[small].k, k, exact)
        if exact:
            return usual
        # The chi-square is too narrow where the extra parameter is a variance, or is barely fixed.
        root = math.sqrt(-n * math.log1p(-gain))
        return np.maximum(usual, self._simulated(small, large, ratio, root))

    def is_exact(self, small: int, large: int) -> bool:
        return self._models[small].least_squares and self._models[large].least_squares

    def margin(self, small: int, large: int, ratio: float, alpha: float) -> float:
        def chance(gains: np.ndarray) -> np.ndarray:
            return self.p_value(small, large, np.array([ratio]), gains.item())

        return least_gains(chance, 1, self._models[large].n, alpha).item()

    def under_special_case(self, small: int, large: int) -> tuple[np.ndarray, Refit]:
        """Likelihood ratios in data from the small model, and the large one's fits to them."""
        first = self._rung(small, large, 0)
        return first.ratios, first.fit

    def refits(self, model: int) -> Refit:
        """A model's fits to data from its own value."""
        return self._pilot.fits(Source(model, self._values[model]), [model])[model]

    def _simulated(self, small: int, large: int, ratio: np.ndarray, root: float) -> np.ndarray:
        """Between rungs, the probit of the chance is taken as linear in the root."""
        from scipy.special import ndtr, ndtri

        last = self._rung(small, large, 0)
        # Below the median, both chances would be too small to count. This can only raise the ratio.
        ratio = np.maximum(ratio, np.median(last.ratios)) + 1e-6
        at_zero = before = _share_below(last, ratio)
        for number in range(1, len(_RUNGS) + 1):
            if not before.any() or (rung := self._rung(small, large, number)).root <= last.root:
                break
            after = np.minimum(_share_below(rung, ratio), before)
            if root < rung.root:
                near, far = ndtri(np.clip([before, after], 0.5 / len(rung.ratios), 0.9999))
                between = ndtr(near + (far - near) * (root - last.root) / (rung.root - last.root))
                return np.where(before > 0, between, 0) / at_zero
            last, before = rung, after
        # The gain can grow no further that way. Half of what other ways add is taken to show.
        beyond = _share_below(last, ratio - (root**2 - last.root**2) / 2)
        return np.minimum(beyond, before) / at_zero

    def _rung(self, small: int, large: int, number: int) -> _Rung:
        with self._lock:
            ladder = self._ladders.setdefault((small, large), [])
            while len(ladder) <= number:
                ladder.append(self._next_rung(small, large, ladder))
            return ladder[number]

    def _next_rung(self, small: int, large: int, ladder: list[_Rung]) -> _Rung:
        """A fit's own likelihood ratio is about its 2 KL, so each rung's fits give the next values.

        Several extra parameters hide better in some directions than in others, as autocorrelation
        does beside an odd first value. So a trial run picks the values that hide best.
        """
        if not ladder:
            return self._simulate(small, large, 0.0, Source(small, self._values[small]), 0)
        _, ratios, fit = ladder[-1]

        def from_fits(parents: np.ndarray, stream: int) -> _Rung:
            each = np.resize(parents, len(ratios))
            source = Source(large, {name: it[each] for name, it in fit.params.items()}, each=True)
            return self._simulate(small, large, np.sqrt(ratios[each]).mean(), source, stream)

        distance = abs(np.sqrt(ratios) - _RUNGS[len(ladder) - 1])
        distance = np.where(np.isfinite(fit.loglik), distance, np.inf)
        parents = np.argsort(distance, kind="stable")[:_PARENTS]
        if self._models[large].k - self._models[small].k > 1:
            trial = np.sqrt(from_fits(parents, 2 * len(ladder) - 1).ratios)
            trial = trial[: len(trial) // _PARENTS * _PARENTS].reshape(-1, _PARENTS)
            shown = trial.mean(axis=0) - trial.std(axis=0) - np.sqrt(ratios[parents])
            parents = parents[np.argsort(shown, kind="stable")[:_HIDDEN]]
        return from_fits(parents, 2 * len(ladder))

    def _simulate(self, small: int, large: int, root: float, source: Source, stream: int) -> _Rung:
        fits = self._pilot.fits(source, [small, large], stream)
        with np.errstate(invalid="ignore"):  # a failed fit counts as no gain, which is cautious
            ratios = np.nan_to_num(2 * (fits[large].loglik - fits[small].loglik), posinf=1e6)
        return _Rung(root, ratios.clip(0), fits[large])


def _share_below(rung: _Rung, ratio: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(rung.ratios), ratio, side="right") / len(rung.ratios)
