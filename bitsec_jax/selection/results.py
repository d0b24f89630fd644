"""What `fit`, `compare` and `select` return: plain Python and NumPy values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike

import numpy as np
import pandas as pd

from bitsec_jax.engine.precision import in_float64
from bitsec_jax.errors import InputError, unknown
from bitsec_jax.evidence.diagnosing import diagnosis_of
from bitsec_jax.evidence.results import Diagnosis
from bitsec_jax.model import Params
from bitsec_jax.numerics.rounding import Rounding
from bitsec_jax.problem import scoring
from bitsec_jax.problem.data import Problem
from bitsec_jax.problem.options import Frame, Negligible, Options, share
from bitsec_jax.problem.parameters import elements
from bitsec_jax.problem.tables import resizer
from bitsec_jax.problem.unchanged import Code, code_of, refuse_changes
from bitsec_jax.result import Result, display
from bitsec_jax.selection import averaging, forecasting, intervals, terms
from bitsec_jax.selection.averaging import Fitted
from bitsec_jax.selection.uncertainty import Uncertainty
from bitsec_jax.storage.records import saved
from bitsec_jax.studies import auditing, planning, studying
from bitsec_jax.studies.results import Audit, SampleSize, Study


class _Predicts(ABC):
    """What follows from fitted models. With no `model`, it is averaged by their weights."""

    @abstractmethod
    def _fitted(self, model: str | None) -> Fitted: ...

    @in_float64
    def predict(
        self,
        data: Frame = None,
        model: str | None = None,
        level: float = 0.95,
        interval: str = "confidence",
        quantile: float | None = None,
    ) -> pd.DataFrame:
        """`fit`, `low` and `high` for each of some new rows; by default, for the data's own.

        Args:
            model: one candidate, with its usual interval. With none, the weighted average, and an
                interval that allows for the choice of model.
            interval: "confidence" for the mean, or "prediction" for a new observation.
            quantile: a share, such as 0.99, for that quantile of the response in place of its mean.
        """
        return forecasting.predict(self._fitted(model), data, level, interval, quantile)

    @in_float64
    def derive(
        self,
        expression_or_function: str | Callable[[Params], object],
        model: str | None = None,
        level: float = 0.95,
    ) -> pd.Series | pd.DataFrame:
        """`fit`, `low` and `high` for a function of the parameters, such as "-Intercept / dose".

        A function takes the parameters by name. If it returns several values, each has a row.
        """
        return averaging.derive(self._fitted(model), expression_or_function, share("level", level))


@dataclass(frozen=True, repr=False, eq=False)
class Fit(_Predicts, Result):
    """One model's maximum-likelihood fit. `params` includes those that the user fixed."""

    loglik: float
    k: int
    n: int
    params: Params
    notes: tuple[str, ...]
    problem: Problem

    def table(self) -> pd.DataFrame:
        """The estimates, indexed by parameter."""
        (labels,) = (self.problem.labels or {"": {}}).values()
        return pd.DataFrame({"estimate": elements(self.params, labels)}).rename_axis("parameter")

    @in_float64
    def estimates(self, level: float = 0.95) -> pd.DataFrame:
        """The estimates, with standard errors and intervals."""
        return intervals.usual(Uncertainty(self.problem, self.params), level)

    def _fitted(self, model: str | None) -> Fitted:
        (name,) = self.problem.models
        if model not in (None, name):
            raise InputError("A fit has one model, so leave model out.")
        self.problem.check_unchanged()
        return Fitted.of(self.problem, {name: self.params}, pd.Series({name: 1.0}), ())


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(_Predicts, Result):
    """Every model's fit and score. Mappings are keyed by the models' names.

    `details` holds what a criterion adds to the table, such as a Monte Carlo error.
    """

    best: str
    n: int
    criterion: str
    k: dict[str, int]
    loglik: dict[str, float]
    scores: dict[str, float]
    params: dict[str, Params]
    details: dict[str, dict[str, float]]
    notes: tuple[str, ...]
    problem: Problem

    def table(self) -> pd.DataFrame:
        """A row for each model, the best first. `delta` is its score less the best score."""
        table = pd.DataFrame({"k": self.k, "loglik": self.loglik, "score": self.scores})
        table["delta"] = table["score"] - self.scores[self.best]
        table["weight"] = self.weights()
        table["evidence_ratio"] = [self.evidence_ratio(self.best, name) for name in self.scores]
        if any(self.details.values()):
            table = table.join(pd.DataFrame(self.details).T)
        return table.rename_axis("model").sort_values("score", kind="stable")

    def weights(self, prior_odds: Mapping[str, float] | None = None) -> pd.Series:
        """Akaike weights; or, under BIC and `marginal`, posterior probabilities.

        `prior_odds` gives models' relative prior probabilities, with 1 for those left out.
        """
        odds = pd.Series(1.0, index=list(self.scores))
        for name, value in (prior_odds or {}).items():
            if not 0 < value < np.inf:
                raise InputError(f"The prior odds of {name!r} must be positive, not {value!r}.")
            odds[self.known(name)] = value
        scores = pd.Series(self.scores)
        relative = odds * np.exp((scores.min() - scores) / 2)
        return relative / relative.sum()

    def evidence_ratio(self, first: str, second: str) -> float:
        """How many times the weight of `first` is that of `second`."""
        difference = self.scores[self.known(second)] - self.scores[self.known(first)]
        with np.errstate(over="ignore"):
            return float(np.exp(difference / 2))

    def bayes_factor(self, first: str, second: str) -> float:
        """The Bayes factor for `first` over `second`; under BIC, Schwarz's approximation to it."""
        if self.criterion not in ("marginal", "bic"):
            raise InputError(
                f"Bayes factors need the criterion 'marginal' or 'bic', not {self.criterion!r}. "
                "For the others, use evidence_ratio."
            )
        return self.evidence_ratio(first, second)

    def support(self) -> pd.Series:
        """Burnham and Anderson's bands. They name none for differences of 2 to 4 or 7 to 10."""
        bands = {
            2: "substantial",
            4: "between substantial and considerably less",
            7: "considerably less",
            10: "between considerably less and essentially none",
            np.inf: "essentially none",
        }
        return pd.cut(self.table()["delta"], [-np.inf, *bands], labels=list(bands.values()))

    def terms(self) -> pd.DataFrame:
        """For regressions, by term: the summed `weight` of the models that have it."""
        return terms.table(self.problem, self.weights(), {}, None)

    @in_float64
    def averaged(self, level: float = 0.95) -> pd.DataFrame:
        """For regressions, by parameter: its weighted average, `fit`, with `low` and `high`.

        A coefficient is 0 in a model that lacks it. The interval allows for the choice of model.
        """
        return averaging.coefficients(self._fitted(None), share("level", level))

    @in_float64
    def estimates(self, model: str | None = None, level: float = 0.95) -> pd.DataFrame:
        """A candidate's estimates, by default the best's, as if it had been chosen beforehand."""
        name = self.best if model is None else model
        return intervals.usual(self._fitted(name).uncertainty(name), level)

    def _fitted(self, model: str | None) -> Fitted:
        self.problem.check_unchanged()
        if model is None:
            return Fitted.of(self.problem, self.params, self.weights(), self._largest())
        name = self.known(model)
        return Fitted.of(self.problem, {name: self.params[name]}, pd.Series({name: 1.0}), ())

    def _largest(self) -> list[str]:
        """With no test to go by: the models that score within 10 of the best, or fit as well."""
        near = [
            name
            for name, score in self.scores.items()
            if score <= self.scores[self.best] + 10 or self.loglik[name] >= self.loglik[self.best]
        ]
        return terms.maximal(self.problem, near)

    def known(self, name: str) -> str:
        """The name, if it is a candidate's."""
        if not isinstance(name, str):
            raise InputError(
                f"A model is given by its name, not as {name!r}. Name other options, as in "
                "level=0.9."
            )
        if name not in self.scores:
            raise unknown("model", name, self.scores)
        return name


@saved
@dataclass(frozen=True, eq=False)
class Rival:
    """The case against one model that did not score best.

    Attributes:
        p_value, p_value_se: under the rule in use, and its Monte Carlo error.
        threshold, observed, differences: the rule's critical value, its statistic, and the
            statistic in the replicates that gave the p-value. Under `strict` it is the rival's
            delta, which must exceed the threshold; under `thesis` it is the best model's delta,
            which must fall below it. A failed replicate is NaN.
        corrected: the bias-corrected parameters, at which the rest are simulated.
        p_best_wins, alpha_prime, thesis_threshold, thesis_p_value: the thesis's quantities.
        thesis_differences, conditional_differences: the best model's delta in every replicate,
            and in those that it wins.
        contains_best: whether the best model is a special case of this one.
        settled: whether the p-value is clearly on one side of alpha: by the sequential test if
            `risk` was given, and otherwise by two standard errors.
        replicates: how many are behind the p-value.
    """

    p_value: float
    p_value_se: float
    ruled_out: bool
    threshold: float
    observed: float
    differences: np.ndarray
    corrected: Params
    p_best_wins: float
    alpha_prime: float
    thesis_threshold: float
    thesis_p_value: float
    thesis_differences: np.ndarray
    conditional_differences: np.ndarray
    contains_best: bool
    settled: bool
    replicates: int | None = None  # None in results saved by release 0.1.0


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Comparison):
    """A comparison and its verdict. `rivals` is empty under rules that need no bootstrap.

    Attributes:
        decision: the one model left, or None. It is also withheld if the best does not fit.
        plausible: the models not ruled out, best first.
        simplest: the plausible model with the fewest parameters.
        largest: the plausible models that no other of them contains; None without a bootstrap.
        p_values: each model's; empty without a bootstrap.
        p_value: the second largest of them, which is at most alpha if one model is left.
        margins: for each plausible model that contains `simplest`, the most of the variation that
            it could account for beyond that, at a level of 1 - alpha. They need the rule `strict`.
        extras: where such a model adds one parameter: its name, and its lower and upper limit.
        checks: the best model's diagnosis, or None if `check` was off.
        corrected: each model's bias-corrected parameters.
        tied: the rivals whose score equals the best.
        simulated, failed: data sets drawn in all, and those with a failed fit.
        rounding: how they were rounded to be like the data, if they were.
    """

    decision: str | None
    plausible: list[str]
    simplest: str | None
    p_value: float
    rivals: dict[str, Rival]
    corrected: dict[str, Params]
    tied: list[str]
    simulated: int
    failed: int
    alpha: float
    rule: str
    replicates: int
    risk: float | None
    seed: int
    negligible: Negligible | None
    options: Options  # as given, so that a study can repeat them
    rounding: Rounding | None = None
    code: Code | None = None  # of the user's functions, as they were
    p_values: dict[str, float] = field(default_factory=dict)
    margins: dict[str, float] = field(default_factory=dict)
    extras: dict[str, tuple[str, float, float]] = field(default_factory=dict)
    checks: Diagnosis | None = None
    largest: list[str] | None = None

    @property
    def adequate(self) -> bool | None:
        """Whether the best model passed its checks, or None if it was not checked."""
        return None if self.checks is None else not self.checks.rejected(self.alpha)

    @property
    def stopped_early(self) -> bool:
        """Whether some p-value comes from fewer than `replicates`, as its verdict was settled."""
        return any(0 < (it.replicates or 0) < self.replicates for it in self.rivals.values())

    def table(self) -> pd.DataFrame:
        """The comparison's table, with the p-value and threshold of the rule in use."""
        table = super().table()
        table["p_value"] = pd.Series(self.p_values, dtype=float)
        for column, of_best in (("p_value_se", 0.0), ("threshold", np.nan)):
            values = {name: getattr(rival, column) for name, rival in self.rivals.items()}
            table[column] = pd.Series({self.best: of_best, **values} if values else {}, dtype=float)
        if self.stopped_early:
            drawn = {name: rival.replicates for name, rival in self.rivals.items()}
            table["replicates"] = pd.Series({self.best: 0, **drawn})
        return table

    def terms(self) -> pd.DataFrame:
        """For regressions, by term: `weight`, `p_value` and whether it is `needed`.

        A term's p-value is the largest among the models without it, and it is needed if every
        plausible model has it. Under `strict`, the chance that any needed term is not is alpha.
        """
        return terms.table(self.problem, self.weights(), self.p_values, self.plausible)

    def estimates(
        self, model: str | None = None, level: float = 0.95, given: str = "best"
    ) -> pd.DataFrame:
        """A candidate's parameters. The best's intervals allow for its having been chosen."""
        return intervals.estimates(self, level, given, model)

    def _largest(self) -> list[str]:
        return super()._largest() if self.largest is None else self.largest

    def diagnose(self, replicates: int = 1999, seed: int | None = None) -> Diagnosis:
        """`diagnose` for the best model; by default, with the selection's seed."""
        self.check_unchanged()
        return diagnosis_of(
            self.problem.of(self.best), replicates, self.seed if seed is None else seed
        )

    def methods(self, diagnosis: Diagnosis | None = None) -> str:
        """A paragraph for a paper: the finding, then the settings and the citation."""
        return display("methods").methods(self, diagnosis or self.checks)

    def report(self, path: str | PathLike[str], diagnosis: Diagnosis | None = None) -> None:
        """Write one self-contained HTML page."""
        display("report").write_report(self, diagnosis or self.checks, path)

    def study(self, truth: str | None = None, **changes: object) -> Study:
        """`study` of these models, design and options; by default, of the best at its estimates."""
        return studying.study(self.problem.models, **self._at(truth, {"n": self.n} | changes))

    def sample_size(self, truth: str | None = None, **changes: object) -> SampleSize:
        """`sample_size` for these models and options; by default, for the best at its estimates."""
        return planning.sample_size(self.problem.models, **self._at(truth, changes))

    def audit(self, **changes: object) -> Audit:
        """`audit` of these models, design and options, around the estimates."""
        given = self._repeat({"around": self.params, "n": self.n} | changes)
        return auditing.audit(self.problem.models, **given)

    @in_float64
    def check_unchanged(self) -> None:
        """Refuse to go on from this result if a function of the user's has changed since."""
        if self.code:
            bound, chosen = self.problem.bind_again(), self.options
            scorers = scoring.scorers(chosen["criterion"], bound, chosen["priors"])
            refuse_changes(self.code, code_of(bound, scorers, chosen["preference"]))

    def _at(self, truth: str | None, more: Options) -> Options:
        truth = self.known(truth or self.best)
        return self._repeat({"truth": truth, "params": self.params[truth], **more})

    def _repeat(self, more: Options) -> Options:
        self.check_unchanged()
        chosen = {name: getattr(self, name) for name in ("alpha", "seed", "negligible", "rounding")}
        return {
            **self.options,
            **chosen,
            "data": resizer(self.problem.table),
            "response": self.problem.scheme,
            **more,
        }
