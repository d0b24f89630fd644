"""One small result of each kind, with names that a page, spreadsheet or plot might obey."""

from functools import cache

import numpy as np

import bitsec_jax as bj
from tests.sets import NORMALS, sample

NAMES = N0, N1, N2 = ["<script>alert(1)</script>", "_$a_$", "=1+1"]
ODD = r"<b>$\cost_$"
MODELS = dict(zip(NAMES, NORMALS.values(), strict=True))
Y = sample(1)
SIZE = {"trials": 100, "replicates": 99}

_TRUTH = {"truth": N2, "params": {"mean": 0.214, "sd": 1.124}}
_EACH = {N1: {"mean": 0.4}, N2: _TRUTH["params"]}
_PAIR = Y, MODELS[N1], MODELS[N2]
_SERIES = {"@a": {"y": Y}, "<b>": {"y": 2 * Y}, "empty": {"z": Y}}
_SWEPT = {"n": [25, 50], "alpha": [0.05, 0.1], "rule": ["strict", "best"]}

KINDS = {
    "fit": lambda: bj.fit(Y, MODELS[N2]),
    "comparison": lambda: bj.compare(Y, MODELS),
    "selection": lambda: bj.select(ODD, MODELS, data={ODD: Y}, replicates=99),
    "selections": lambda: bj.select_many(_SERIES, MODELS, y="y", replicates=99),
    "study": lambda: bj.study(MODELS, **_TRUTH, **_SWEPT, **SIZE),
    "confusion": lambda: bj.confusion(MODELS, params=_EACH, n=[25, 50], **SIZE),
    "audit": lambda: bj.audit(MODELS, around=_EACH, n=50, **SIZE),
    "sample_size": lambda: bj.sample_size(MODELS, truth=N2, params={"mean": 0, "sd": 2}, **SIZE),
    "regions": lambda: bj.regions(MODELS, **_TRUTH, n=[25, 50], **SIZE),
    "likelihood_ratio": lambda: bj.likelihood_ratio(*_PAIR, replicates=99),
    "vuong": lambda: bj.vuong(*_PAIR),
    "cross_fit": lambda: bj.cross_fit(*_PAIR, replicates=99),
    "williams": lambda: bj.williams(*_PAIR, replicates=99),
    "diagnosis": lambda: bj.diagnose(np.exp(Y), MODELS[N2], replicates=99),
}


@cache
def result(kind):
    return KINDS[kind]()
