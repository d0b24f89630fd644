"""Sets of fossil models, a design, and each model's likelihood from its whole covariance."""

import numpy as np
import pandas as pd
from scipy import linalg

from bitsec_jax.models import paleo

SETS = {
    "three": ["stasis", "urw", "grw"],
    "five": ["strict_stasis", "stasis", "urw", "grw", "ou"],
    "ten": paleo.__all__,
    "paced": ["urw", "accelerating", "decelerating"],
    "moving": ["stasis", "urw", "moving_optimum"],
}


def candidates(size):
    return {name: getattr(paleo, name)() for name in SETS[size]}


def design(n):
    """Uneven times from 0 to 1, and 8 to 56 specimens in a sample."""
    rng = np.random.default_rng(n)
    tt = np.cumsum(rng.gamma(3, size=n))
    return pd.DataFrame({"vv": 1.0, "nn": rng.integers(8, 57, n), "tt": (tt - tt[0]) / np.ptp(tt)})


def sample(rng, table, *count):
    steps = np.sqrt(np.diff(table["tt"], prepend=0)) * rng.standard_normal((*count, len(table)))
    return steps.cumsum(axis=-1) + rng.standard_normal(steps.shape) / np.sqrt(table["nn"].values)


def stasis(t, theta, omega):
    return np.full(len(t), theta), omega * np.eye(len(t))


def walk(t, anc, vstep, mstep=0.0):
    return anc + mstep * t, vstep * np.minimum.outer(t, t)


def adaptation(t, anc, vstep, theta, alpha):
    gathered = -np.expm1(-2 * alpha * np.minimum.outer(t, t)) * vstep / (2 * alpha)
    mean = theta + (anc - theta) * np.exp(-alpha * t)
    return mean, gathered * np.exp(-alpha * np.abs(t - t[:, None]))


def paced(t, anc, vstep, r):
    shared = np.minimum.outer(t, t)
    return np.full(len(t), anc), vstep * (np.expm1(r * shared) / r if r else shared)


def moving(t, anc, alpha, vstep_trait, vstep_opt, theta0=None):
    mean, own = adaptation(
        t, anc, vstep_trait + vstep_opt, anc if theta0 is None else theta0, alpha
    )
    shared, kept = np.minimum.outer(t, t), np.exp(-alpha * np.abs(t - t[:, None]))
    return mean, own + vstep_opt * (shared + (1 + kept) * np.expm1(-alpha * shared) / alpha)


def moments(name, t, shift1=0, **p):
    """The mean and process covariance of a model, written out in full."""
    if "shift2" in p:
        counts = np.diff([0, round(shift1), round(p["shift2"]), len(t)])
        return stasis(t, np.repeat([p["theta1"], p["theta2"], p["theta3"]], counts), p["omega"])
    simple = {"stasis": stasis, "urw": walk, "grw": walk, "ou": adaptation}
    simple |= {"accelerating": paced, "decelerating": paced, "moving_optimum": moving}
    if name in simple:
        return simple[name](t, **p)
    if name == "strict_stasis":
        return stasis(t, p["theta"], 0.0)
    k = round(shift1)
    early, late = t[:k], t[k:] - t[k - 1]
    if name == "punctuation":
        parts = stasis(early, p["theta1"], p["omega"]), stasis(late, p["theta2"], p["omega"])
    elif name.startswith("stasis"):
        steps = walk(late, p["theta"], p["vstep"], p.get("mstep", 0))
        parts = stasis(early, p["theta"], p["omega"]), steps
    else:
        steps = walk(early, p["anc"], p["vstep"], p.get("mstep", 0))
        parts = steps, stasis(late, p["theta"], p["omega"])
    means, covariances = zip(*parts, strict=True)
    return np.concatenate(means), linalg.block_diag(*covariances)


def dense_loglik(name, y, t, error, params):
    mean, covariance = moments(name, t, **params)
    factor = linalg.cholesky(covariance + np.diag(error), lower=True)
    z = linalg.solve_triangular(factor, y - mean, lower=True)
    return -z @ z / 2 - np.log(np.diag(factor)).sum() - len(y) * np.log(2 * np.pi) / 2
