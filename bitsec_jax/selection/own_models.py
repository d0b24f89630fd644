"""Users' own models: trace them once, to find the columns that they read and explain errors."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from bitsec_jax.errors import InputError, blaming, unknown
from bitsec_jax.model import Design, Model, bind, limits
from bitsec_jax.numerics.random import as_key

_CURE = """JAX cannot trace its {part} function: {reason}
JAX calls it with placeholders and not numbers, so write
  jnp.log(y)           for np.log(y) or math.log(y), after `import jax.numpy as jnp`
  jnp.where(x > 0, a, b)  for `a if x > 0 else b`, and for y[x > 0]
  jax.scipy.stats      for scipy.stats
  jax.random.normal(key, (design.n,))  for np.random
and leave out float(), int() and .item()."""


def with_traced_columns(name: str, model: Model, table: pd.DataFrame) -> Model:
    """Check a user's model, and make it read its columns. Built-in models pass through."""
    if model.columns is not None:
        return model
    with blaming(name):
        _check_parameters(model)
        columns = _Recorder(table)
        bound = bind(replace(model, prepare=None), table)
        dtype = _trace(replace(bound, design=replace(bound.design, arrays=columns)))
    discrete = model.discrete or dtype.kind in "biu"
    prepare = partial(_read_columns, model.prepare)
    return replace(model, columns=tuple(columns.read), discrete=discrete, prepare=prepare)


def _read_columns(prepare: Any, model: Model, table: pd.DataFrame) -> Model:
    arrays = {name: _as_array(table[name]) for name in model.columns or ()}
    model = replace(model, design=replace(model.design, arrays=arrays))
    return prepare(model, table) if prepare else model


def _as_array(column: pd.Series) -> np.ndarray:
    """Numbers as they are, and text as the index of its level in sorted order."""
    if column.dtype.kind in "biuf":
        whole = column.dtype.kind in "biu" and not column.hasnans
        return column.to_numpy(int if whole else float)
    return column.astype("category").cat.codes.to_numpy(int)


class _Recorder(Mapping[str, Any]):
    """The columns of a table, noting which are read."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self.read: dict[str, None] = {}

    def __getitem__(self, name: str) -> Any:
        values = _as_array(self.table[name])
        self.read[name] = None
        return jax.lax.optimization_barrier(values)  # a placeholder, as it is under jit

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.columns)

    def __len__(self) -> int:
        return len(self.table.columns)


def _check_parameters(model: Model) -> None:
    if not isinstance(model.start, Mapping):
        raise InputError("start must map each parameter's name to a value, as in {'scale': 1.0}.")
    for name, value in model.start.items():
        if np.asarray(value).dtype.kind not in "iuf" or not np.all(np.isfinite(value)):
            raise InputError(f"the start of {name} must be a finite number, not {value!r}.")
    for name, interval in model.bounds.items():
        if name not in model.start:
            raise unknown("parameter in bounds", name, model.start)
        if not isinstance(interval, tuple | list) or len(interval) != 2:
            raise InputError(f"the bounds of {name} must be (low, high), not {interval!r}.")
        low, high = limits(interval)
        if not np.all((low < np.asarray(model.start[name])) & (model.start[name] < high)):
            raise InputError(f"the start of {name} must lie strictly inside its bounds {interval}.")


def _trace(model: Model) -> np.dtype:
    """Trace the triple, and return the type of what it simulates."""
    n, key = model.design.n, as_key(np.zeros(2, np.uint32))
    with explaining("simulate"):
        program, simulated = jax.make_jaxpr(model.sample, return_shape=True)(key, model.start)
    steps = program.jaxpr.eqns
    if not any(used is program.jaxpr.invars[0] for step in steps for used in step.invars):
        raise InputError(
            "simulate does not use its key, so every replicate would be the same. Draw with "
            "jax.random, as in jax.random.normal(key, (design.n,)), and not with NumPy."
        )
    if (shape := getattr(simulated, "shape", type(simulated).__name__)) != (n,):
        raise InputError(f"simulate must return design.n = {n} values, but returned {shape}.")
    y = jax.ShapeDtypeStruct((n,), float)

    def loglik(params: dict[str, Any], y: Any) -> Any:
        return model.loglik({**params, **model.design.fixed}, y, model.design)

    with explaining("loglik"):
        terms = jax.eval_shape(loglik, model.start, y)
    if (shape := getattr(terms, "shape", type(terms).__name__)) not in ((), (n,)):
        raise InputError(f"loglik must return one number, or one for each of y, not {shape}.")
    if model.fit is not None:
        _check_fit(model, model.design, y)
    return simulated.dtype


def _check_fit(model: Model, design: Design, y: jax.ShapeDtypeStruct) -> None:
    with explaining("fit"):
        found = jax.eval_shape(lambda y: model.fit(y, replace(design, start=model.start)), y)  # type: ignore[misc]
    params = found[0] if isinstance(found, tuple) else found
    wanted = {name: value.shape for name, value in model.start.items()}
    if not isinstance(params, Mapping) or any(
        name not in params or params[name].shape != shape for name, shape in wanted.items()
    ):
        raise InputError(f"fit must return a dict with the names and shapes of start: {wanted}.")


@contextmanager
def explaining(part: str) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(_CURE.format(part=part, reason=reason)) from error
    except KeyError as error:
        raise InputError(
            f"its {part} function reads {error}, which is not among its parameters."
        ) from error
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(_CURE.format(part=part, reason=error)) from error
