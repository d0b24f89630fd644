from functools import partial

import numpy as np
from scipy import stats

from bitsec_jax.models import paleo
from tests.contract import Row
from tests.dense_fossils import dense_loglik, design

# Uneven times with a tie, and rows out of order.
TABLE = design(30).assign(tt=lambda t: 5 + 2 * t.tt.where(t.index != 4, t.tt[3]))
TABLE = TABLE.iloc[np.r_[29, :29]].reset_index(drop=True)
STASIS, WALK, SHIFT = {"theta": 3, "omega": 0.2}, {"anc": 1, "vstep": 1.5}, {"shift1": 16}
VSTEPS = "vstep", "vstep_trait", "vstep_opt"
TRUTHS = {
    "strict_stasis": {"theta": 3},
    "stasis": STASIS,
    "urw": WALK,
    "grw": {**WALK, "mstep": 2},
    "ou": {**WALK, "theta": 6, "alpha": 2},
    "punctuation": {"theta1": 1, "theta2": 3, "omega": 0.2, **SHIFT},
    "stasis_urw": {**STASIS, "vstep": 4, **SHIFT},
    "stasis_grw": {**STASIS, "mstep": 5, "vstep": 4, **SHIFT},
    "urw_stasis": {**WALK, **STASIS, **SHIFT},
    "grw_stasis": {**WALK, "mstep": -2, **STASIS, **SHIFT},
    "accelerating": {**WALK, "r": 1.5},
    "decelerating": {**WALK, "vstep": 30, "r": -2},
    "moving_optimum": {"anc": 1, "alpha": 4, "vstep_trait": 0.5, "vstep_opt": 30},
}


def logpdf(name, y, params, table):
    """The dense likelihood, for variances that pooling leaves as they are."""
    if min(params.get(it, 0) for it in ("omega", "alpha", *VSTEPS)) < 0:
        return -np.inf
    if not 7 <= params.get("shift1", 7) <= len(y) - 7:
        return -np.inf
    order = np.argsort(table.tt.to_numpy(), kind="stable")
    t, error = (table.tt - table.tt.min()).to_numpy(), (table.vv / table.nn).to_numpy()
    return dense_loglik(name, np.asarray(y)[order], t[order], error[order], params)


def rescale(params, s):
    powers = dict.fromkeys(["omega", "evar", *VSTEPS], 2) | {"alpha": 0, "r": 0, "shift1": 0}
    return {name: value * s ** powers.get(name, 1) for name, value in params.items()}


def rescale_table(table, s):
    return table.assign(vv=table.vv * s**2)


ROWS = [
    Row(
        f"paleo.{name}",
        getattr(paleo, name)(),
        params,
        TABLE,
        partial(logpdf, name),
        rescale,
        rescale_table,
    )
    for name, params in TRUTHS.items()
]


def tracking(y, p, t):
    sd = np.sqrt(p["evar"] + t.vv / t.nn)
    return stats.norm.logpdf(y, p["b0"] + p["b1"] * t.z, sd).sum() if p["evar"] >= 0 else -np.inf


ROWS.append(
    Row(
        "paleo.covariate",
        paleo.covariate("z"),
        {"b0": 1, "b1": 2, "evar": 0.3},
        TABLE.assign(z=np.cos(np.arange(30))),
        tracking,
        rescale,
        rescale_table,
    )
)
