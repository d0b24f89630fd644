"""A study's candidates at one size under one criterion, and the truths that it simulates."""

from copy import copy
from functools import partial

import jax
import numpy as np
import pandas as pd

from bitsec_jax.bound import Bound
from bitsec_jax.engine import rules
from bitsec_jax.engine.candidates import CandidateSet
from bitsec_jax.engine.kernels import Refit
from bitsec_jax.engine.memo import once
from bitsec_jax.engine.stages import Pilot, Source
from bitsec_jax.engine.stopping import Stopping
from bitsec_jax.errors import InputError, blaming
from bitsec_jax.evidence import pair_rules
from bitsec_jax.model import Params
from bitsec_jax.numerics.censoring import values_of, without_censoring
from bitsec_jax.numerics.programs import compiled
from bitsec_jax.numerics.random import as_key
from bitsec_jax.problem import data, options, scoring
from bitsec_jax.problem.parameters import checked_params
from bitsec_jax.problem.tables import Covariates
from bitsec_jax.studies.setup import Setup

PILOT = 200  # data sets drawn to see how the models fit one another


# The rules that take no notice of special cases.
_BLIND = {rules.best, rules.delta10, rules.thesis, rules.random_rival}


class Scenario:
    """Bound models on the device. `outsider` names a truth that is not a candidate."""

    def __init__(
        self, setup: Setup, covariates: Covariates, criterion: str, outsider: str | None
    ) -> None:
        models = {**setup.models, **({outsider: setup.outside[outsider]} if outsider else {})}
        self.bound = data.bind_for_study(models, covariates.table, setup.response)
        self.names = list(self.bound)
        compared = {name: self.bound[name] for name in setup.models}
        data.check_comparable(compared)
        if outsider and not self.bound[outsider].discrete and self.bound[self.names[0]].discrete:
            raise InputError(
                f"The truth {outsider!r} is continuous: models of counts cannot fit it."
            )
        chosen = list(setup.rules.values())
        self.settings = options.settings(setup.negligible, setup.smooth, compared, chosen)
        self._setup, self._table = setup, covariates.table
        self.bootstraps = any(map(rules.bootstraps, setup.rules.values()))
        self.needs_nesting = not set(chosen) <= _BLIND or bool(setup.negligible)
        stops = rules.strict in chosen and not setup.smooth
        alphas = tuple(sorted(set(setup.alphas)))
        self.stopping = Stopping(alphas, setup.replicates) if stops else None
        self._lay_out = partial(
            CandidateSet.of,
            list(self.bound.values()),
            scoring.scorers(setup.criteria[criterion], compared, setup.priors),
            setup.preference,
            replicates=setup.replicates,
            batch=setup.batch,
            trials=setup.trials,
            stepwise=stops,
            whole_data=bool(setup.check or {pair_rules.vuong, rules.closest} & set(chosen)),
        )
        self.candidates = self._lay_out(like=setup.rounding)

    def as_recorded(self, truth: str, given: Params) -> "Scenario":
        """If the truth gives values on a grid, the scenario that rounds to it, as `select` does."""
        model, first = self.bound[truth], self.candidates.models[0]
        if self.candidates.rounding or not (model.code or model.discrete > first.discrete):
            return self
        with blaming(truth):
            y = np.asarray(
                values_of(_one_data_set(without_censoring(model), checked_params(model, given)))
            )
        if not np.isfinite(y).all() or (candidates := self._lay_out(like=y)).rounding is None:
            return self
        scenario = copy(self)
        scenario.candidates = candidates
        return scenario

    @property
    def chunk(self) -> int:
        """The most trials to handle at once: enough that few blocks are part empty."""
        layout = self.candidates.layout
        return min(layout.size, 64 * layout.trials) if self.bootstraps else layout.size

    def params(self, truth: str, given: Params) -> Params:
        """Checked parameters, with any idle ones that the truth's reduction carries."""
        with blaming(truth):
            checked = checked_params(self.bound[truth], given)
        return {**self.candidates.models[self.names.index(truth)].start, **checked}

    @once
    def columns_of(self, index: int) -> pd.DataFrame:
        """The covariates that a candidate reads."""
        name = self.names[index]
        family = data.as_families({name: self._setup.models[name]}, self._table)
        return data.covariates(family, self._table)

    def pilot(self, source: str, params: Params) -> list[Refit]:
        """Every candidate's fits to a few data sets from one truth, the same on every route."""
        index, every = self.names.index(source), range(len(self.candidates.scorers))
        pilot = Pilot.at(self.candidates, index, params, PILOT)
        return list(pilot.fits(Source(index, params), every).values())


@compiled
def _one_data_set(model: Bound, params: Params) -> jax.Array:
    return model.sample(as_key(np.zeros(2, np.uint32)), params)


def mean_refit(fit: Refit, model: Bound) -> Params:
    """The mean of the refits that exist, or the model's start if none does."""
    exists = np.isfinite(fit.score)
    if not exists.any():
        return dict(model.start)
    mean = {name: values[exists].mean(axis=0) for name, values in fit.params.items()}
    return mean | {name: fit.params[name][exists][0] for name in model.uncorrected}
