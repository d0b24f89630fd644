"""The case against each rival of one selection: thresholds and bootstrap distributions."""

import math

import numpy as np

from bitsec_jax.bound import Bound
from bitsec_jax.engine import rules
from bitsec_jax.engine.candidates import first_row
from bitsec_jax.engine.method import Evidence, places
from bitsec_jax.engine.statistic import TIE
from bitsec_jax.problem.parameters import plain
from bitsec_jax.selection.results import Rival


def describe_rival(
    evidence: Evidence, index: int, model: Bound, rule: rules.Rule, alpha: float, out: np.ndarray
) -> Rival:
    """Describe a rival by the thesis's statistic under its rules, and otherwise by `strict`'s."""
    of_best = [sample.best for sample in evidence.samples(index, "corrected")]
    thesis_deltas, thesis_threshold = _hardest(evidence, index, of_best, evidence.best, -1, alpha)
    thesis_threshold = min(thesis_threshold, 0.0)
    if rule in (rules.thesis, rules.random_rival):
        p, deltas, threshold = evidence.thesis[0, index], thesis_deltas, thesis_threshold
        observed = evidence.delta(evidence.best)[0]
    else:
        # A rival that contains the best is not tested. One sample still shows where it would lie.
        tried = (
            [(index, "corrected")]
            if evidence.shelters[evidence.best, index]
            else places(index, model.k)
        )
        own = [sample.rival for _, sample in evidence.drawn(tried)]
        deltas, threshold = _hardest(evidence, index, own, index, 1, alpha)
        p, observed = evidence.beyond_negligible(alpha)[0, index], evidence.delta(index)[0]
        if np.any(evidence.shelters[:, index] & (evidence.strict[0] > alpha)):
            # No delta rules it out while its special case stands, though a margin may.
            threshold = math.nan if p <= alpha else math.inf
    conditional = thesis_deltas[thesis_deltas < -TIE]
    p_best_wins = len(conditional) / len(thesis_deltas)
    drawn = len(deltas)
    if rule is rules.strict and drawn != evidence.bootstrap.replicates:
        drawn = _replicates_behind(evidence, index) or drawn
    error = math.sqrt(p * (1 - p) / drawn)
    settled = abs(p - alpha) >= 2 * error
    if evidence.bootstrap.unsettled is not None:
        settled = index not in evidence.bootstrap.unsettled
    return Rival(
        settled=bool(settled),
        replicates=drawn,
        p_value=float(p),
        p_value_se=error,
        ruled_out=bool(out[index]),
        threshold=threshold,
        observed=float(observed),
        differences=deltas,
        corrected=plain(model, first_row(evidence.corrected(index))),
        p_best_wins=p_best_wins,
        alpha_prime=alpha / max(p_best_wins, alpha),
        thesis_threshold=thesis_threshold,
        thesis_p_value=float(evidence.thesis[0, index]),
        thesis_differences=thesis_deltas,
        conditional_differences=conditional,
        contains_best=bool(evidence.inside[evidence.best, index]),
    )


def unsimulated(p: float, draws: int, alpha: float, delta: float, contains_best: bool) -> Rival:
    """A rival under `closest`, or in a sweep, which has a p-value but keeps no replicates."""
    error, none = math.sqrt(p * (1 - p) / draws), np.empty(0)
    return Rival(
        p_value=float(p),
        p_value_se=error,
        ruled_out=bool(p <= alpha),
        threshold=math.nan,
        observed=float(delta),
        differences=none,
        corrected={},
        p_best_wins=math.nan,
        alpha_prime=math.nan,
        thesis_threshold=math.nan,
        thesis_p_value=math.nan,
        thesis_differences=none,
        conditional_differences=none,
        contains_best=bool(contains_best),
        settled=bool(abs(p - alpha) >= 2 * error),
        replicates=int(draws),
    )


def _replicates_behind(evidence: Evidence, index: int) -> int:
    """Where samples differ in length. By coherence, a p-value may be that of a special case."""
    if evidence.shelters[evidence.best, index]:
        return 0
    kin = [index, *np.flatnonzero(evidence.shelters[:, index]).tolist()]
    tried = [at for it in kin for at in places(it, evidence.candidates.models[it].k)]
    samples = [(sample.rival, evidence.delta(it)) for it, sample in evidence.drawn(tried)]
    return max(samples, key=lambda it: evidence.tail(it[0], it[1], 1)[0])[0].shape[1]


def _hardest(
    evidence: Evidence, rival: int, samples: list, model: int, sign: int, alpha: float
) -> tuple[np.ndarray, float]:
    """The sample with the largest p-value, and the threshold that the delta must pass in all."""
    observed = evidence.delta(model)
    hardest = max(samples, key=lambda deltas: evidence.tail(deltas, observed, sign)[0])
    critical = max(_critical(evidence, deltas, sign, alpha) for deltas in samples)
    if evidence.tied[0, rival]:
        critical = max(critical, sign * observed[0])
    return np.array(hardest)[0], float(sign * critical)


def _critical(evidence: Evidence, deltas: np.ndarray, sign: int, alpha: float) -> float:
    """The value of `sign * delta` beyond which the p-value is at most alpha."""
    values = sign * np.asarray(deltas)[0]
    values[np.isnan(values)] = np.inf
    rank = len(values) - math.floor(alpha * (len(values) + 1) + 1e-9)
    critical = np.partition(values, rank)[rank] + TIE if rank < len(values) else np.inf
    if not evidence.settings.smooth or not np.isfinite(critical):
        return critical
    from scipy.optimize import brentq  # slow to import, and seldom needed

    def excess(value: float) -> float:
        return evidence.tail(deltas, np.array([sign * value]), sign)[0] - alpha

    finite = values[np.isfinite(values)]
    reach = 10 * (np.ptp(finite) + TIE)
    return brentq(excess, finite.min() - reach, finite.max() + reach)
