"""An interval for the one parameter that a larger model adds to its special case."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bitsec_jax.bound import Bound
from bitsec_jax.engine.candidates import first_row
from bitsec_jax.engine.method import Evidence
from bitsec_jax.model import Params

# How closely a parameter's refits must follow the likelihood ratio, to be the one that is added.
_FOLLOWS = 0.85
_ENDLESS = 1e9


def extra_parameter(
    evidence: Evidence, bound: Sequence[Bound], small: int, large: int, alpha: float
) -> tuple[str, float, float] | None:
    """Its name, and its limits at a level of 1 - alpha; or None if there is not just one."""
    model, new = bound[large], [it for it in bound[large].names if it not in bound[small].names]
    if model.k - bound[small].k != 1 or not new or any(map(model.shape_of, new)):
        return None
    if (name := new[0] if len(new) == 1 else _behind_ratio(evidence, small, large, new)) is None:
        return None
    assert evidence.settings.margins
    if evidence.settings.margins.is_exact(small, large):
        return name, *_exact(model, first_row(evidence.trials.estimates[large]), name, alpha)
    fit = evidence.settings.margins.refits(large)
    if not np.isfinite(fit.score).any():
        return None
    refits = evidence.candidates.named(large, fit.params)[name][np.isfinite(fit.score)]
    low, high = np.quantile(refits, [alpha / 2, 1 - alpha / 2], method="inverted_cdf")
    # The special case is plausible, so its value belongs inside, as a lambda of 1 does on a tree.
    null = evidence.settings.margins.under_special_case(small, large)[1]
    at_null = np.median(
        evidence.candidates.named(large, null.params)[name][np.isfinite(null.loglik)]
    )
    if abs(at_null) > _ENDLESS * (1 + min(abs(low), abs(high))):
        at_null *= np.inf  # the special case is a limit, which a fit only runs towards
    return name, float(np.fmin(low, at_null)), float(np.fmax(high, at_null))


def _behind_ratio(evidence: Evidence, small: int, large: int, new: list[str]) -> str | None:
    """Where the models name a shared parameter differently, as "rate" and "mean"."""
    assert evidence.settings.margins
    ratios, fit = evidence.settings.margins.under_special_case(small, large)
    named = pd.DataFrame(evidence.candidates.named(large, fit.params))[new].rank()
    # From its null value, a parameter may move either way, or only one.
    forms = named, abs(named - named.mean())
    follows = pd.concat(it.corrwith(pd.Series(ratios).rank()).abs() for it in forms).dropna()
    return str(follows.idxmax()) if follows.max() > _FOLLOWS else None


def _exact(model: Bound, estimate: Params, name: str, alpha: float) -> tuple[float, float]:
    """Student's interval for a coefficient."""
    from scipy.special import stdtrit  # slow to import

    named, left = model.named(estimate), model.n - model.k + 1
    length = np.linalg.norm(model.design["to_named"][model.names.index(name)])
    reach = stdtrit(left, 1 - alpha / 2) * named["sd"] * math.sqrt(model.n / left) * length
    return float(named[name] - reach), float(named[name] + reach)
