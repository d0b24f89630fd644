"""A study's candidates at one size under one criterion, and the truths that it simulates."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from bitsec_jax.engine import negligible, rules
from bitsec_jax.engine.bootstrap import Stage
from bitsec_jax.engine.contest import Contest, root_key
from bitsec_jax.engine.kernels import Refit
from bitsec_jax.engine.method import Settings
from bitsec_jax.errors import InputError, blaming, listing, unknown
from bitsec_jax.evidence import pair_rules
from bitsec_jax.model import Model, Params, limits
from bitsec_jax.numerics.random import as_key
from bitsec_jax.selection import data, options
from bitsec_jax.selection.rivals import contains
from bitsec_jax.studies.setup import Covariates, Setup

_PILOT = 200  # data sets drawn to see how the models fit one another


class Arena:
    """Bound models on the device. `outsider` names a truth that is not a candidate."""

    def __init__(
        self, setup: Setup, covariates: Covariates, criterion: str, outsider: str | None
    ) -> None:
        models = {**setup.models, **({outsider: setup.outside[outsider]} if outsider else {})}
        models = data.traced_models(models, covariates.table)
        self.bound = data.bind_all(models, data.complete_covariates(models, covariates.table))
        self.names = list(self.bound)
        candidates = {name: self.bound[name] for name in setup.models}
        data.check_comparable(candidates)
        if outsider and not self.bound[outsider].discrete and self.bound[self.names[0]].discrete:
            raise InputError(
                f"The truth {outsider!r} is continuous: models of counts cannot fit it."
            )
        boxes = options.boxes(setup.negligible, candidates)
        self.settings = Settings(setup.replicates, boxes, setup.smooth)
        self.bootstraps = any(map(rules.bootstraps, setup.rules.values()))
        self.contest = Contest.of(
            list(self.bound.values()),
            options.scorers(setup.criteria[criterion], candidates, setup.priors),
            setup.preference,
            replicates=setup.replicates,
            batch=setup.batch,
            spread=True,
            whole_data=pair_rules.vuong in setup.rules.values(),
        )

    @property
    def chunk(self) -> int:
        """Trials in one unit of work: enough that few blocks are part empty."""
        layout = self.contest.layout
        return min(layout.size, 64 * layout.trials) if self.bootstraps else layout.size

    def params(self, truth: str, given: Mapping[str, Any]) -> Params:
        """Check a truth's parameters, and put them in its family's coordinates."""
        model = self.bound[truth]
        with blaming(truth):
            named = _checked(model, given)
            with np.errstate(all="ignore"):
                params = {name: np.asarray(v, float) for name, v in model.unnamed(named).items()}
            _check_possible(model, params, named)
        return params

    def pilot(self, source: str, params: Params) -> list[Refit]:
        """Every candidate's fits to a few data sets from one truth, the same on every route."""
        contest, index = self.contest, self.names.index(source)
        trial = contest.generate(index, params, root_key(), range(1))
        block = trial.take(np.zeros(contest.layout.trials, int))
        stage = Stage(contest, block, 0, _PILOT)
        fits = stage.refit(index, contest.for_each_trial(params), keep=range(len(self.names)))
        return jax.tree.map(lambda values: np.asarray(values)[0], fits)

    def acceptable(self, truth: str, params: Params) -> np.ndarray:
        """The candidates that are no error: the truth, and what it differs from negligibly."""
        index, model = self.names.index(truth), self.bound[truth]
        right = np.arange(len(self.contest.scorers)) == index
        box = self.settings.boxes.get(index)
        if box and negligible.inside(model.named(params), box):
            for other, fit in enumerate(self.pilot(truth, params)):
                smaller = self.bound[self.names[other]]
                # Only the negligible parameters may be missing from it.
                if 0 < model.k - smaller.k <= len(set(box) - set(smaller.names)):
                    right[other] = self.nested(self.names[other], mean_refit(fit, smaller), truth)
        return right

    def nested(self, small: str, params: Params, large: str) -> bool:
        """Whether one model, at these parameters, is a special case of another."""
        fits = dict(zip(self.names, self.pilot(small, params), strict=False))
        return self.bound[large].k > self.bound[small].k and contains(fits[large], fits[small])


def mean_refit(fit: Refit, model: Model) -> Params:
    """The mean of the refits that exist, or the model's start if none does."""
    exists = np.isfinite(fit.score)
    if not exists.any():
        return dict(model.start)
    mean = {name: values[exists].mean(axis=0) for name, values in fit.params.items()}
    return mean | {name: fit.params[name][exists][0] for name in model.uncorrected}


def _checked(model: Model, given: Mapping[str, Any]) -> Params:
    for name, value in given.items():
        if name not in model.names and name not in model.given:
            raise unknown("parameter", name, model.names)
        if np.asarray(value).dtype.kind not in "iuf" or np.isnan(value).any():
            raise InputError(f"{name} must be a number, not {value!r}.")
        if name in model.given and value != model.given[name]:
            raise InputError(f"{name} is fixed at {model.given[name]:g}, so it cannot be {value}.")
        if np.shape(value) != model.shape_of(name):
            raise InputError(f"{name} must have the shape {model.shape_of(name)}.")
    if missing := [name for name in model.names if name not in given]:
        raise InputError(f"params needs a value for {listing(missing)}.")
    return {name: np.asarray(given[name], float)[()] for name in model.names}


def _check_possible(model: Model, params: Params, named: Params) -> None:
    """Refuse values beyond a bound, and those on a bound that the model cannot reach."""
    for name, value in params.items():
        low, high = limits(model.bounds.get(name, (None, None)))
        inside = np.all(np.isfinite(value) & (low <= value) & (value <= high))
        if not inside or (np.any((value == low) | (value == high)) and not _reaches(model, params)):
            shown = {name: named[name]} if name in named else named
            values = listing(f"{parameter} = {number}" for parameter, number in shown.items())
            raise InputError(f"{values} is outside the values that its parameters can take.")


@jax.jit
def _reaches(model: Model, params: Params) -> jax.Array:
    y = model.sample(as_key(np.zeros(2, np.uint32)), params)
    return jax.numpy.isfinite(model.evaluate(params, y.astype(float)))
