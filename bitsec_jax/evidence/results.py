"""What the tests and checks return: plain Python and NumPy values."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bitsec_jax.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class LikelihoodRatio(Result):
    """Twice the gain in log-likelihood, and the same in data simulated from the small model."""

    statistic: float
    df: int
    p_value: float
    asymptotic_p_value: float
    simulated_statistics: np.ndarray
    failed: int
    notes: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        return _one_row(self, "statistic", "df", "p_value", "asymptotic_p_value")


@dataclass(frozen=True, repr=False, eq=False)
class Vuong(Result):
    """A positive `statistic` favours the first model. `p_value` is two-sided."""

    statistic: float
    p_value: float
    distinguishable_p_value: float
    adjust: str | None
    notes: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        return _one_row(self, "statistic", "p_value", "distinguishable_p_value")


@dataclass(frozen=True, repr=False, eq=False)
class Mimicry(Result):
    """The first model's score less the second's: observed, and simulated from each model.

    `decision` is "first", "second" or None. A failed replicate is NaN.
    """

    decision: str | None
    difference: float
    from_first: np.ndarray
    from_second: np.ndarray
    notes: tuple[str, ...]


@dataclass(frozen=True, repr=False, eq=False)
class CrossFit(Mimicry):
    """A difference below `threshold` decides for the first, rightly in `accuracy` of replicates."""

    threshold: float
    accuracy: float
    informed: bool

    def table(self) -> pd.DataFrame:
        return _one_row(self, "difference", "threshold", "accuracy", "decision")


@dataclass(frozen=True, repr=False, eq=False)
class Williams(Mimicry):
    """`outcome` names the models that stand: "first", "second", "both" or "neither"."""

    outcome: str
    p_values: dict[str, float]
    alpha: float

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame({"p_value": self.p_values}).rename_axis("model")
        return table.assign(rejected=table["p_value"] <= self.alpha)


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """A p-value for each check. `residuals` are standard normal and independent if the model fits.

    `fitted` is each observation's median under the model, found by simulation. `replicates` is the
    number of draws behind each p-value.
    """

    statistics: dict[str, float]
    p_values: dict[str, float]
    residuals: np.ndarray
    fitted: np.ndarray
    failed: int
    notes: tuple[str, ...]
    replicates: int | None = None  # a result saved by 0.1.0 does not say

    def table(self) -> pd.DataFrame:
        table = pd.DataFrame({"statistic": self.statistics, "p_value": self.p_values})
        return table.rename_axis("check")

    def rejected(self, alpha: float = 0.05) -> list[str]:
        """The checks that fail. A true model fails any of them in at most alpha of data sets."""
        return [check for check, fails in failing(self.p_values, alpha).items() if fails]


def failing(p_values: Mapping[str, float | np.ndarray], alpha: float) -> dict[str, np.ndarray]:
    """Whether each check fails, at a level that it shares with the others (Bonferroni)."""
    return {check: np.atleast_1d(p) * len(p_values) <= alpha for check, p in p_values.items()}


def _one_row(result: Result, *names: str) -> pd.DataFrame:
    return pd.DataFrame({name: [getattr(result, name)] for name in names})
