"""Write a checkpoint of each kind of study: `python -m tests.stored.checkpointing FOLDER`.

Run it with a release's code, to guard that release.
"""

import sys
from pathlib import Path

import bitsec_jax as bj
from bitsec_jax import models
from tests.sets import NORMALS, rayleigh, rayleigh_fit

SMALL = {"trials": 100, "replicates": 39, "batch": 1}
TYPICAL = {"N1": {"mean": 0.5}, "N2": {"mean": 0.5, "sd": 2}}
OWN = {"own": rayleigh(fit=rayleigh_fit, support=(0, None)), "normal": models.normal()}


def penalty(loglik, k, n):
    return -2 * loglik + 3 * k


STUDIES = {
    "own": lambda **more: bj.study(
        OWN,
        truth="own",
        params={"scale": [1, 2]},
        n=20,
        criterion=["aic", penalty],
        rule=["strict", "best"],
        alpha=[0.05, 0.1],
        **SMALL | more,
    ),
    "confusion": lambda **more: bj.confusion(NORMALS, params=TYPICAL, n=20, **SMALL | more),
    "sample_size": lambda **more: bj.sample_size(
        NORMALS, truth="N2", params=TYPICAL["N2"], n=(20, 20), power=0.5, **SMALL | more
    ),
}

if __name__ == "__main__":
    for name, run in STUDIES.items():
        run(checkpoint=Path(sys.argv[1]) / f"checkpoint-1-{name}.jsonl")
