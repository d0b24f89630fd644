"""The worst error of `strict` over each family's grid of truths, beside the plain criterion's."""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bitsec_jax as bj
from benchmarks.families import Grid, collect
from benchmarks.tables import publish

ALPHAS = [0.01, 0.05, 0.10]


def measure(grid: Grid, trials: int, folder: Path | None = None) -> pd.DataFrame:
    tables, stem = [], re.sub(r"\W+", "_", f"{grid.name} {len(grid.table)}")
    for seed, (truth, params) in enumerate(grid.truths):
        table = bj.study(
            grid.models,
            truth=truth,
            params=params,
            data=grid.table,
            criterion=grid.criterion,
            alpha=[it for it in ALPHAS if it * (grid.replicates + 1) >= 1],
            rule=["strict", "best"],
            trials=trials,
            replicates=grid.replicates,
            seed=seed,
            errors_only=True,
            checkpoint=folder and folder / f"{stem}_{seed}.checkpoint",
            **grid.options,
        ).table()
        tables.append(table.assign(truth=truth))
        row = table.query("rule == 'strict' and alpha == 0.05").iloc[0]
        values = ", ".join(f"{name} {value:.3g}" for name, value in params.items())
        print(
            f"{grid.name}: {truth} ({values}): error {row.error:.4f}, "
            f"missed {1 - row.coverage:.4f}, failed {row.failed:.4f}",
            file=sys.stderr,
        )
    return pd.concat(tables, ignore_index=True)


def summarise(grid: Grid, table: pd.DataFrame, trials: int) -> dict[str, object]:
    strict = table.query("rule == 'strict'")
    worst = strict.groupby("alpha").error.max()
    usual = strict.query("alpha == 0.05")
    error, missed = usual.error.max(), 1 - usual.coverage.min()
    return {
        "Models": grid.name,
        "n": len(grid.table),
        "Truths": len(grid.truths),
        "Trials": f"{trials:,}",
        "Replicates": grid.replicates,
        "Lowest score": f"{table.error[table.rule == 'best'].max():.3f}",
        **{f"{a:.2f}": f"{worst[a]:.3f}" if a in worst else "" for a in ALPHAS},
        "Missed": f"{missed:.3f}",
        "SE": f"{np.sqrt(0.05 * 0.95 / trials):.3f}",
        "Holds": "yes" if error <= 0.055 + 3 * np.sqrt(0.055 * 0.945 / trials) else "**no**",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the grids whose names match")
    parser.add_argument("--trials", type=int, help="for each truth, in place of the grid's own")
    parser.add_argument("--write", action="store_true", help="update docs/error-rates.md")
    parser.add_argument("--keep", type=Path, help="a folder for checkpoints, to resume from")
    args = parser.parse_args()
    for grid in collect("GRIDS"):
        if re.search(args.pattern, grid.name):
            trials = args.trials or grid.trials
            row = summarise(grid, measure(grid, trials, args.keep), trials)
            publish("error-rates.md", "grids", pd.DataFrame([row]), args.write, keys=2)


if __name__ == "__main__":
    main()
