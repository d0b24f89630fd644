"""Time the product against its alternatives. Run it on a quiet machine, with or without a GPU."""

import argparse
import os

import pandas as pd

from benchmarks.speed import calls, families, gpu, release, scale, studies
from benchmarks.tables import publish

# For each table: what measures its rows, and how many leading cells identify a row.
TABLES = {
    "release": (release.release, 1),
    "studies": (studies.studies, 2),
    "families": (families.families, 2),
    "calls": (calls.calls, 1),
    "scale": (scale.scale, 1),
    "gpu": (gpu.gpu, 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--only", default="", help="a pattern for the rows to run")
    parser.add_argument(
        "--sizes", type=int, nargs="+", help="values of n, in place of the usual ones"
    )
    parser.add_argument("--quick", action="store_true", help="only check that everything runs")
    parser.add_argument("--write", action="store_true", help="update docs/benchmarks.md")
    args = parser.parse_args()
    args.seconds = 0.0 if args.quick else 0.7
    args.sizes = [20] if args.quick else args.sizes
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # our processes share a GPU
    if not args.quick:
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # a first call must compile
    for name in args.tables or TABLES:
        measure, keys = TABLES[name]
        for row in measure(args):
            publish("benchmarks.md", name, pd.DataFrame([row]), args.write, keys)


if __name__ == "__main__":
    main()
