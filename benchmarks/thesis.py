"""Tables 3 to 8 of Cullan (2018), recomputed and set beside the published figures."""

import argparse

import numpy as np
import pandas as pd

import bitsec_jax as bj
from benchmarks.tables import publish
from tests import gaussian_sets

NORMAL_TRUTH = {"truth": "N2", "params": {"mean": 0.214, "sd": 1.124}}
WALK_TRUTH = {"truth": "directed", "params": {"drift": 0.1, "sd": 1.1}}
LINE_TRUTH = {"truth": "line", "params": {"Intercept": 167.115, "x": 1.907, "sd": 1.77}}
GROWTH_TRUTH = {"truth": "growth", "params": {"Intercept": 0, gaussian_sets.GROWTH: 0.07, "sd": 1}}

# Mean and sd, given that N0, N1 or N2 scored best, at n = 25, 50 and 100.
ESTIMATES = {
    "3, estimate": [
        "0.082, 1.078; 0.410, 1.060; 0.267, 1.288",
        "0.078, 1.075; 0.326, 1.056; 0.243, 1.234",
        "0.069, 1.066; 0.262, 1.050; 0.223, 1.179",
    ],
    "4, corrected": [
        "0.134, 1.118; 0.323, 1.098; 0.251, 1.200",
        "0.117, 1.101; 0.270, 1.086; 0.230, 1.177",
        "0.110, 1.093; 0.236, 1.076; 0.219, 1.144",
    ],
}

# Decisions for each model in 1,000 trials: as published, and from a separate NumPy program.
# The rules are: lowest AIC, a lead of 10, and the thesis's at alpha = 0.01, 0.05 and 0.10.
RULES = [("best", 0.05), ("delta10", 0.05), ("thesis", 0.01), ("thesis", 0.05), ("thesis", 0.10)]
EXPERIMENTS = [
    (
        ("5", gaussian_sets.NORMALS, NORMAL_TRUTH, 25),
        [(512, 285, 203), (0, 0, 2), (0, 5, 28), (25, 15, 117), (51, 53, 173)],
        [(516, 291, 193), None, (3, 3, 26), (25, 16, 94), (51, 48, 160)],
    ),
    (
        ("5", gaussian_sets.NORMALS, NORMAL_TRUTH, 50),
        [(349, 328, 323), (0, 0, 9), (1, 3, 74), (22, 24, 200), (25, 59, 258)],
        [(346, 333, 321), None, (2, 3, 74), (13, 15, 194), (27, 49, 283)],
    ),
    (
        ("5", gaussian_sets.NORMALS, NORMAL_TRUTH, 100),
        [(136, 308, 556), (0, 0, 37), (1, 4, 162), (3, 13, 388), (10, 49, 473)],
        [(147, 321, 533), None, (1, 3, 172), (2, 12, 372), (8, 37, 483)],
    ),
    (
        ("6", gaussian_sets.WALKS, WALK_TRUTH, 50),
        [(2, 737, 261), (0, 0, 0), (0, 12, 32), (0, 48, 129), (1, 94, 169)],
        [(1, 748, 251), None, (1, 9, 26), (1, 40, 96), (1, 82, 169)],
    ),
    (("6", gaussian_sets.WALKS, WALK_TRUTH, 15), [(2, 737, 261)], [(124, 671, 205)]),
    (
        ("7", gaussian_sets.LINE_CUBIC, LINE_TRUTH, 35),
        [(166, 834), (0, 0), None, (44, 82)],
        [(169, 831), None, None, (49, 56)],
    ),
    (
        ("8", gaussian_sets.KNOTS_GROWTH, GROWTH_TRUTH, 25),
        [(198, 802), (0, 0), None, (53, 446)],
        [(161, 839), None, None, (51, 463)],
    ),
]


def estimates(trials: int) -> pd.DataFrame:
    sizes, rows = [25, 50, 100], []
    means = bj.regions(gaussian_sets.NORMALS, **NORMAL_TRUTH, n=sizes, trials=trials).table()
    for table, published in ESTIMATES.items():
        stage = table.split()[-1]
        for n, printed in zip(sizes, published, strict=True):
            pairs = means.loc[means.n == n, [f"{stage}_mean", f"{stage}_sd"]].to_numpy()
            ours = "; ".join(f"{mean:.3f}, {sd:.3f}" for mean, sd in pairs)
            rows.append({"Table": table, "n": n, "Ours": ours, "Published": printed})
    return pd.DataFrame(rows)


def decisions(trials: int) -> pd.DataFrame:
    rows = []
    for (number, candidates, truth, n), published, checks in EXPERIMENTS:
        sweep = {"rule": ["best", "delta10", "thesis"], "alpha": [0.01, 0.05, 0.10]}
        table = bj.study(
            candidates, **truth, data=gaussian_sets.counting(n), trials=trials, **sweep
        ).table()
        shares = table.set_index(["rule", "alpha"]).filter(like="decided_")
        for (rule, alpha), printed, check in zip(RULES, published, checks, strict=False):
            if printed:
                ours = shares.loc[rule, alpha].to_numpy()
                rows.append(
                    {
                        "Table": f"{number}: {', '.join(candidates)}",
                        "n": n,
                        "Rule": f"{rule} {alpha:.2f}" if rule == "thesis" else rule,
                        "Ours": _counts(1000 * ours),
                        "Published": _counts(printed),
                        "NumPy": _counts(check or ()),
                        "Gap": f"{np.abs(1000 * ours - check).max():.0f}" if check else "",
                    }
                )
    return pd.DataFrame(rows)


def _counts(values) -> str:
    return ", ".join(f"{value:.0f}" for value in values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20_000)
    parser.add_argument("--write", action="store_true", help="update docs/thesis.md")
    args = parser.parse_args()
    publish("thesis.md", "estimates", estimates(args.trials), args.write, keys=2)
    publish("thesis.md", "decisions", decisions(args.trials), args.write, keys=3)


if __name__ == "__main__":
    main()
