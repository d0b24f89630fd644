"""The `Model` record: all that the engine knows of a family."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from hashlib import sha256
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.errors import InputError, unknown
from bitsec_jax.numerics.lbfgs import maximise
from bitsec_jax.numerics.linalg import total

if TYPE_CHECKING:
    import pandas as pd

Params = dict[str, Any]
Interval = tuple[float | None, float | None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Design:
    """What is the same in every replicate. `design["x"]` is a column, or any array of a family.

    Attributes:
        n: the length of a data set.
        arrays: data, which may change without recompiling.
        fixed: the values of the parameters that the user fixed.
        options: a family's settings. Other options compile another program.
        start: where an optimiser may begin. In a replicate it is the estimate from the data.
    """

    n: int = field(default=0, metadata={"static": True})
    arrays: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)
    options: Any = field(default=None, metadata={"static": True})
    start: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        if name not in self.arrays:
            raise unknown("column", name, self.arrays)
        return self.arrays[name]

    def with_arrays(self, **arrays: Any) -> Design:
        return replace(self, arrays={**self.arrays, **arrays})


class Reduction(NamedTuple):
    """Models that fit a summary of the data as the originals fit the data, and more cheaply."""

    models: Sequence[Model]
    summarise: Callable[[np.ndarray], Any]
    # For a summary that cannot be rounded as data can: y -> the step below which that is harmless.
    harmless_step: Callable[[np.ndarray], float] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A statistical model: pure JAX functions, written for one data set.

    Args:
        simulate: `(key, params, design) -> y`.
        loglik: `(params, y, design) -> log-likelihood`, whole or one term for each observation,
            with all constants. NaN marks a failure, and -inf data that the model cannot produce.
        start: a value for each estimated parameter. It names them, and starts the optimiser.
        bounds: `(low, high)` for the parameters that have limits, with None for no limit.
        fit: `(y, design) -> params`, or `(params, loglik)`, with NaN for a failure. Without
            it, L-BFGS finds the maximum.
        support: `(low, high)`, the limits of y. Only a discrete model can reach them.
        discrete: whether the likelihood is a probability and not a density.
        ordered: whether the order of the rows matters, so that none may be dropped.
        residuals: `(key, params, y, design) ->` values that are independent standard normals
            under the model, for `diagnose`.
        restarts: further starts for L-BFGS, where the likelihood may have several peaks. Each
            gives the values in which it differs from `start`.

    The other fields are for the authors of families: see docs/architecture.md.
    """

    simulate: Callable[..., Any]
    loglik: Callable[..., Any]
    start: Mapping[str, Any] = field(default_factory=dict)
    bounds: Mapping[str, Interval] = field(default_factory=dict)
    fit: Callable[..., Any] | None = None
    support: Interval = (None, None)
    discrete: bool = False
    ordered: bool = False
    residuals: Callable[..., Any] | None = None
    restarts: Sequence[Mapping[str, Any]] = ()

    # (params, y, design) -> standardised random effects, for `diagnose`.
    effects: Callable[..., Any] | None = None
    # (key, design) -> noise, which `simulate` then takes in place of the key. Candidates with
    # the same function share one draw, so it may read only what all of them have in common.
    noise: Callable[..., Any] | None = None
    # (params, design) -> further parameter values at which `strict` simulates this rival.
    probes: Callable[..., Any] | None = None
    # For a family that computes in coordinates of its own: (params, design) -> the values of
    # `names`, and its inverse. The bias correction is linear in the family's coordinates.
    report: Callable[..., Any] | None = None
    accept: Callable[..., Any] | None = None
    design: Design = field(default_factory=Design)
    # Estimated parameters and observations, for the criteria. Filled in by `bind`.
    k: Any = None
    n: Any = None

    # The rest stays on the host, and so never causes a recompile.
    label: str = ""  # the call that built the model; it identifies it in a checkpoint
    code: str = ""  # a digest of what a user's functions compute, once they have been traced
    names: tuple[str, ...] = ()  # of the estimated parameters, as users know them
    given: Mapping[str, float] = field(default_factory=dict)  # fixed values, if not design.fixed
    columns: tuple[str, ...] | None = None  # read from the data; None: trace to find them
    uncorrected: tuple[str, ...] = ()  # discrete parameters, whose average means nothing
    response: str | None = None  # the name that a formula gives to y
    notes: tuple[str, ...] = ()  # what users should know about the design
    least_squares: bool = False  # Gaussian and linear, with an estimated sd
    workspace: int = 0  # numbers that one fit holds at once, where that exceeds n
    # (model, table) -> the model with its design. Factor matrices here, once.
    prepare: Callable[[Model, pd.DataFrame], Model] | None = None
    # (model, y, params) -> notes on a fit to the user's data. It may raise `InputError`.
    inspect: Callable[[Model, np.ndarray, Params], Sequence[str]] | None = None
    # (models) -> a `Reduction`, or None. Used when all the candidates name the same function.
    reduce: Callable[[Sequence[Model]], Reduction | None] | None = None

    def with_arrays(self, **arrays: Any) -> Model:
        """The model with more in its design, for `prepare` to return."""
        return replace(self, design=self.design.with_arrays(**arrays))

    def sample(self, key: Array, params: Params) -> Any:
        """Simulate one data set."""
        return self.from_noise(self.noise(key, self.design) if self.noise else key, params)

    def from_noise(self, noise: Any, params: Params) -> Any:
        """Turn noise, or a key if the model declares no noise, into one data set."""
        return self.simulate(noise, {**params, **self.design.fixed}, self.design)

    def evaluate(self, params: Params, y: Any) -> Array:
        """The log-likelihood of one data set."""
        terms = self.loglik({**params, **self.design.fixed}, y, self.design)
        return self.within_support(total(jnp.ravel(terms)), y)

    def estimate(self, y: Any, start: Params) -> tuple[Params, Array]:
        """The maximum-likelihood parameters and the maximum, which is NaN if the fit failed."""
        if not self.start:
            found: Any = {}
        elif self.fit is None:
            first = dict(self.start)
            starts = [start, *([first, *map(dict, self.restarts)] if self.restarts else [])]
            found = maximise(lambda params: self.evaluate(params, y), starts, first, self.bounds)
        else:
            found = self.fit(y, replace(self.design, start=start))
        params, loglik = found if isinstance(found, tuple) else (found, None)
        params = {name: jnp.asarray(params[name], float) for name in self.start}
        if loglik is None:
            finite = [jnp.all(jnp.isfinite(value)) for value in params.values()]
            loglik = jnp.where(jnp.all(jnp.array(finite)), self.evaluate(params, y), jnp.nan)
        return params, self.within_support(jnp.where(loglik < jnp.inf, loglik, jnp.nan), y)

    def within_support(self, loglik: Array, y: Any) -> Array:
        """Make `loglik` -inf where the model cannot produce y: a loss, and not a failure."""
        if all(limit is None for limit in self.support):
            return loglik
        return jnp.where(jnp.any(self.outside(y)), -jnp.inf, loglik)

    def out_of_bounds(self, params: Params) -> Array:
        """Whether any parameter lies beyond its bounds."""
        ends = ((params[name], *limits(interval)) for name, interval in self.bounds.items())
        return jnp.any(
            jnp.array([jnp.any((it < low) | (it > high)) for it, low, high in ends], bool)
        )

    def outside(self, y: Any) -> Any:
        """Which values lie outside the support."""
        low, high = limits(self.support)
        return (y < low) | (y > high) if self.discrete else (y <= low) | (y >= high)

    def named(self, params: Params) -> Params:
        """The estimated parameters under the names that users know."""
        if self.report is None:
            return {name: params[name] for name in self.names}
        values = self.report({**params, **self.design.fixed}, self.design)
        return dict(zip(self.names, values, strict=True))

    def unnamed(self, named: Params) -> Params:
        """The inverse of `named`."""
        if self.accept is not None:
            named = self.accept([named[name] for name in self.names], self.design)
        # A reduction may carry idle parameters, which have no name and keep their start.
        return {name: named.get(name, idle) for name, idle in self.start.items()}

    def shape_of(self, name: str) -> tuple[int, ...]:
        """The shape of a named parameter. Only users' own models have arrays among them."""
        return () if self.report else np.shape(self.start.get(name, 0))

    def __repr__(self) -> str:
        return self.label or f"Model({', '.join(self.start)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Users write lambdas, which plain pickle refuses, and results and workers need them.
        return _unpickle, (cloudpickle.dumps(vars(self)), _code_digest())


def _unpickle(state: bytes, code: str | None = None) -> Model:
    """Saved results name this function, so it must stay here."""
    if code == _code_digest():
        return Model(**cloudpickle.loads(state))
    return import_module("bitsec_jax.models.rebuilding").reopen(state)


@cache
def _code_digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    versions = f"{sys.version_info[:2]} {jax.__version__}".encode()
    return sha256(b"".join([versions, *(file.read_bytes() for file in files)])).hexdigest()


_DATA = ["start", "restarts", "bounds", "support", "design", "k", "n"]
_CODE = ["simulate", "loglik", "fit", "discrete", "residuals", "effects", "noise", "probes"]
_CODE += ["report", "accept"]
_HOST = [entry.name for entry in fields(Model) if entry.name not in _DATA + _CODE]
jax.tree_util.register_dataclass(Model, _DATA, _CODE, drop_fields=_HOST)


def limits(interval: Sequence[Any]) -> tuple[Any, Any]:
    """An interval with infinities in place of None."""
    low, high = interval
    return -np.inf if low is None else low, np.inf if high is None else high


def describe(family: str, *arguments: Hashable, **keywords: object) -> str:
    """Write the call that built a model, leaving out keywords that are None."""
    given = [f"{name}={value!r}" for name, value in keywords.items() if value is not None]
    return f"{family}({', '.join([*map(repr, arguments), *given])})"


def checked_fixed(
    fixed: Mapping[str, Any], names: Sequence[str] | None, positive: Sequence[str] = ()
) -> dict[str, float]:
    """Check the parameters that a user fixes. `names` is None until the data settle them."""
    fixed = {name: value for name, value in fixed.items() if value is not None}
    for name, value in fixed.items():
        if names is not None and name not in names:
            raise unknown("parameter", name, names)
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(f"Fix {name} at a finite number, not {value!r}.")
        if name in positive and value <= 0:
            raise InputError(f"{name} must be positive, not {value!r}.")
    return {name: float(value) for name, value in fixed.items()}


def bind(model: Model, table: pd.DataFrame) -> Model:
    """Tie a model to a table of covariates with a row for each observation."""
    model = replace(model, design=replace(model.design, n=len(table)))
    if model.prepare is not None:
        model = model.prepare(model, table)
    free = [name for name in model.start if name not in model.design.fixed]
    # One dtype for every value, because 1 and 1.0 compile separately.
    start = {name: np.asarray(model.start[name], float) for name in free}
    return replace(
        model,
        start=start,
        restarts=[
            {name: np.asarray(other.get(name, start[name]), float) for name in free}
            for other in model.restarts
        ],
        bounds={name: _floats(model.bounds[name]) for name in free if name in model.bounds},
        support=_floats(model.support),
        given=model.given or model.design.fixed,
        names=model.names if model.report else tuple(free),
        k=float(sum(value.size for value in start.values()) if model.k is None else model.k),
        n=float(len(table)),
    )


def _floats(interval: Interval) -> Any:
    return tuple(
        None if limit is None or np.all(np.isinf(limit)) else np.asarray(limit, float)
        for limit in interval
    )
