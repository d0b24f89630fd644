"""Every rule and criterion on the same problems, and the size and coverage of each procedure."""

import argparse
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy import stats as densities
from scipy import stats

import bitsec_jax as bj
from benchmarks.tables import publish
from benchmarks.thesis import LINE_TRUTH
from bitsec_jax import models
from tests.gaussian_sets import LINE_CUBIC, NORMALS, WALKS, counting

X = pd.DataFrame({"x": np.linspace(-1, 1, 35)})
PAIR = {"line": models.linear("x"), "curve": models.linear("x + I(x**2)")}
RIVALS = {"line": models.linear("x"), "wave": models.linear("sin(2.5 * x)")}
PROBLEMS = {
    "Line is true": (PAIR, "line", {"Intercept": 0, "x": 1, "sd": 1}),
    "Curve barely bends": (PAIR, "curve", {"Intercept": 0, "x": 1, "I(x ** 2)": 0.2, "sd": 1}),
    "Curve bends": (PAIR, "curve", {"Intercept": 0, "x": 1, "I(x ** 2)": 1.3, "sd": 1}),
    "Line or wave": (RIVALS, "line", {"Intercept": 0, "x": 1.2, "sd": 1}),
}
CRITERIA = ["aic", "aicc", "aicc2", "bic", "eic", "dic", "marginal"]
TESTS = ["likelihood_ratio", "chi_square", "vuong", "cross_fit", "williams"]
RULES = ["best", "delta10", "strict", "thesis", "random_rival"]


def prior(params):
    """Coefficients N(0, 2^2), and an exponential sd."""
    coefficients = jnp.array([value for name, value in params.items() if name != "sd"])
    return densities.norm.logpdf(coefficients, 0, 2).sum() + densities.expon.logpdf(params["sd"])


def standards(trials: int, criteria: list[str]) -> pd.DataFrame:
    cells = {}
    for problem, (candidates, truth, params) in PROBLEMS.items():
        for criterion in criteria:
            tests = TESTS[2 * (candidates is RIVALS) :] if criterion == "aic" else []
            costly = criterion in CRITERIA[4:]
            table = bj.study(
                candidates,
                truth=truth,
                params=params,
                data=X,
                criterion=criterion,
                priors=dict.fromkeys(candidates, prior),
                rule=(RULES if criterion == "aic" else RULES[:3]) + tests,
                trials=max(trials // 8, 1) if costly else trials,
                replicates=59 if costly else 399,
                batch=8 if costly else None,
            ).table()
            for row in table.itertuples():
                cell = f"{row.error:.3f} / {row.sensitivity:.2f}"
                cells.setdefault((criterion, row.rule), {})[problem] = cell
    table = pd.DataFrame(cells).T.fillna("")
    return table.rename_axis(["Criterion", "Rule"]).reset_index()


def _row(what: str, flags, wanted: str, trials: int | None = None) -> dict[str, str]:
    share, trials = np.mean(flags), trials or len(flags)
    error = np.sqrt(share * (1 - share) / trials)
    return {"Share of data sets": what, "Measured": f"{share:.3f} ± {error:.1g}", "Wanted": wanted}


def spanos(trials: int) -> Iterator[dict[str, str]]:
    table = bj.study(
        LINE_CUBIC, **LINE_TRUTH, data=counting(35), rule="best", trials=250 * trials
    ).table()
    exact = stats.f.sf((np.exp(4 / 35) - 1) * 31 / 2, 2, 31)
    what = "AIC picks a cubic over a true line at n = 35 (Spanos's example)"
    yield _row(what, table.error[0], f"{exact:.4f}, from the F distribution", 250 * trials)


def vuong_size(trials: int) -> Iterator[dict[str, str]]:
    rivals = {"up": models.normal(mean=1), "down": models.normal(mean=-1)}
    truth = {"truth": models.normal(), "params": {"mean": 0, "sd": 1}}
    table = bj.study(rivals, **truth, n=300, rule="vuong", replicates=99, trials=trials).table()
    yield _row(
        "`vuong` decides between equally wrong models, n = 300", table.error[0], "0.05", trials
    )


def negligible(trials: int) -> Iterator[dict[str, str]]:
    options = {"n": 300, "negligible": {"directed": {"drift": (-0.16, 0.16)}}, "trials": trials}
    power = bj.study(WALKS, truth="random", params={"sd": 1}, **options).table().power[0]
    what = "with drift within 0.16 sd negligible, n = 300"
    yield _row(f"A true random walk is decided, {what}", power, "0.70 or more", trials)
    edges = {"truth": "directed", "params": {"drift": [-0.16, 0.16], "sd": 1}, "errors_only": True}
    error = bj.study(WALKS, **edges, **options).table().error.mean()
    yield _row(f"A wrong decision at either edge, {what}", error, "0.05 or less", 2 * trials)


def sequential(trials: int) -> Iterator[dict[str, str]]:
    rng, wrong = np.random.default_rng(0), []
    for seed in range(trials // 2):
        result = bj.select(rng.normal(0.05, 1, 50), NORMALS, risk=0.001, replicates=127, seed=seed)
        wrong.append(result.decision not in (None, "N1"))
    yield _row(
        "A wrong decision with `risk=0.001`: three normals, N(0.05, 1)", wrong, "0.05 or less"
    )


def coverage(trials: int) -> Iterator[dict[str, str]]:
    """Where the mean is small, the usual interval fails in the data sets that choose N1."""
    rng, ours, usual = np.random.default_rng(1), [], []
    while len(ours) < max(trials // 8, 2):
        y = rng.normal(0.05, 1, 50)
        if bj.compare(y, NORMALS).best == "N1":
            row = bj.select(y, NORMALS, seed=len(ours)).estimates().loc["mean"]
            ours.append(row.lower <= 0.05 <= row.upper)
            usual.append(abs(y.mean() - 0.05) <= 1.96 / np.sqrt(50))
    yield _row("`estimates` covers a mean of 0.05 when N1 is best, n = 50", ours, "0.95")
    yield _row("The usual interval covers it", usual, "0.95")


def diagnostics(trials: int) -> Iterator[dict[str, str]]:
    rng, data = np.random.default_rng(2), counting(50)
    errors = {
        "a true line": lambda: rng.normal(size=50),
        "errors with an autocorrelation of 0.5": lambda: np.convolve(
            rng.normal(size=51), [1, 1], "valid"
        ),
        "errors whose sd is proportional to x": lambda: rng.normal(size=50) * data.x,
        "t errors with 2 degrees of freedom": lambda: rng.standard_t(2, 50),
    }
    for what, draw in errors.items():
        rejected = [
            bool(
                bj.diagnose(
                    data.x + draw(), PAIR["line"], data=data, replicates=299, seed=seed
                ).rejected()
            )
            for seed in range(max(trials // (4 if "true" in what else 20), 2))
        ]
        yield _row(
            f"`diagnose` rejects {what}, n = 50",
            rejected,
            "0.05 or less" if "true" in what else "high",
        )


CHECKS = spanos, vuong_size, negligible, sequential, coverage, diagnostics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    parser.add_argument("--criteria", nargs="+", default=CRITERIA)
    parser.add_argument("--write", action="store_true", help="update docs/standards.md")
    args = parser.parse_args()
    for check in CHECKS:
        publish("standards.md", "checks", pd.DataFrame(check(args.trials)), args.write)
    publish("standards.md", "standards", standards(args.trials, args.criteria), args.write, keys=2)


if __name__ == "__main__":
    main()
