"""Nonlinear regression, from an expression or a JAX function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from bitsec_jax.errors import InputError, unknown
from bitsec_jax.model import Design, Interval, Model, Params, checked_fixed, describe, limits
from bitsec_jax.models import gaussian, predictor, transforms
from bitsec_jax.models.formula import split
from bitsec_jax.models.keywords import refuse_unknown_options
from bitsec_jax.models.regression import curve_checks, expression, normal_errors, separable, shapes
from bitsec_jax.models.regression.normal_errors import Structure
from bitsec_jax.models.regression.separable import Curve
from bitsec_jax.numerics.levenberg import Limits
from bitsec_jax.numerics.programs import compiled
from bitsec_jax.numerics.tracing import Identified, identify
from bitsec_jax.reads import Preparation

# The numbers that the trial shapes' bases may take up.
_SCREEN_NUMBERS = 2**24


def nonlinear(
    expression_or_function: str | Callable[[Params, Design], Any],
    start: Mapping[str, float],
    bounds: Mapping[str, Interval] | None = None,
    **fixed: float,
) -> Model:
    """A curve with normal errors, such as "a * exp(-b * x)": the parameters in start, sd.

    Args:
        expression_or_function: the mean, as text whose other names are columns, or as a JAX
            function `(params, design) -> mean`. Text may transform the response: "log(y) ~ ...".
        start: a rough value for each parameter of the mean.
        bounds: `(low, high)` for any of them, with None for no limit.
    """
    refuse_unknown_options(nonlinear, fixed)
    _check_start(start, bounds or {})
    values = checked_fixed(fixed, None, positive=["sd"])
    parameters = [name for name in {**start, **values} if name != "sd"]
    function, response, transform, columns = _read(expression_or_function, parameters)
    shown = expression_or_function
    prepare: Callable[[Model, pd.DataFrame], Model] = partial(_prepare, dict(bounds or {}))
    if isinstance(shown, str):
        prepare = Preparation(prepare, partial(function.reads, tuple(parameters)))
    else:
        shown = getattr(shown, "__name__", type(shown).__name__)
    return normal_errors.regression(
        Structure(transform, function),
        values,
        start={**{name: float(value) for name, value in start.items()}, "sd": 1.0},
        label=describe("nonlinear", shown, start=dict(start), bounds=bounds, **fixed),
        columns=columns,
        response=response,
        prepare=prepare,
    )


def _check_start(start: Any, bounds: Mapping[str, Interval]) -> None:
    if not isinstance(start, Mapping):
        raise InputError(
            "start must map each parameter's name to a value, as in {'a': 1, 'b': 0.1}."
        )
    if "sd" in start:
        raise InputError("sd names the errors' spread and needs no start. Rename the parameter.")
    for name, value in start.items():
        if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf" or not np.isfinite(value):
            raise InputError(f"The start of {name} must be a finite number, not {value!r}.")
    for name, interval in bounds.items():
        if name not in start:
            raise unknown("parameter in bounds", name, start)
        if not isinstance(interval, tuple | list) or len(interval) != 2:
            raise InputError(f"The bounds of {name} must be (low, high), not {interval!r}.")
        low, high = limits(interval)
        if not low <= start[name] <= high:
            raise InputError(f"The start of {name} must lie within its bounds {interval}.")


def _read(
    mean: Any, parameters: Sequence[str]
) -> tuple[Any, str | None, transforms.Transform, tuple[str, ...] | None]:
    """The mean function, the response and its transformation, and the columns, if known."""
    if callable(mean):
        return mean, None, (), None
    response, transform, text = split(mean)
    parsed = expression.parse(text)
    for name in parameters:
        if name not in parsed.names:
            raise unknown("parameter", name, parsed.names)
    return parsed, response, transform, tuple(it.column for it in parsed.reads(parameters))


def _prepare(bounds: Mapping[str, Interval], model: Model, table: pd.DataFrame) -> Model:
    transform, function, *_ = model.design.options
    constants = {name: value for name, value in model.design.fixed.items() if name != "sd"}
    names = [name for name in model.start if name not in [*constants, "sd"]]
    # A function's columns have been read already.
    columns = model.design.arrays or {
        name: normal_errors.numeric(table, name) for name in model.columns or ()
    }
    fixed = {name: value for name, value in model.design.fixed.items() if name == "sd"}
    design = Design(len(table), {"columns": columns, "constants": constants}, fixed)
    if not isinstance(function, expression.Expression):
        function = _identified(function, names, constants, Design(len(table), columns))
    curve = separable.separate(function, names, tuple(bounds), design)
    model = replace(model, design=design, given=model.design.fixed)
    if not curve.shape:
        return _as_linear(model, curve, transform)

    start = np.array([model.start[name] for name in curve.shape])
    ends = np.array([limits(bounds.get(name, (None, None))) for name in curve.shape], float).T
    scale = np.where(start == 0, 1, abs(start))
    design = replace(design, options=Structure(transform, shapes.mean, settings=curve)).with_arrays(
        limits=Limits(ends[0], ends[1], scale),
        order=np.array([(curve.linear + curve.shape).index(name) for name in names]),
        reference=np.zeros((len(curve.linear), len(table))),
    )
    return replace(
        model,
        start={"coef": np.zeros(len(curve.linear)), "shape": np.arcsinh(start / scale), "sd": 1.0},
        bounds={"shape": tuple(np.arcsinh(ends / scale)), "sd": (0, None)},
        design=_with_trials(design, start),
        simulate=_simulate,
        fit=_fit,
        report=_report,
        accept=_accept,
        inspect=curve_checks.inspect,
        names=(*names, *([] if fixed else ["sd"])),
        workspace=(1 + len(names) ** 2 // 16) * len(table),
    )


def _identified(
    function: Callable[..., Any], names: Sequence[str], constants: Params, design: Design
) -> Identified:
    """A user's function as it computes now, once it is seen to read all that has been fixed."""
    parameters = sorted([*names, *constants])  # the order of a program's inputs
    identified = identify(function, dict.fromkeys(parameters, 0.0), design)
    program = identified.trace.program.jaxpr
    used = [*program.outvars, *(value for step in program.eqns for value in step.invars)]
    inputs = zip(parameters, program.invars, strict=False)
    read = [name for name, value in inputs if any(value is other for other in used)]
    if unread := [name for name in constants if name not in read]:
        raise unknown("parameter", unread[0], [*read, "sd"])
    return identified


def _with_trials(design: Design, start: np.ndarray) -> Design:
    """Add the trial shapes that every fit screens, and the start's basis as the reference."""
    most = max(_SCREEN_NUMBERS // (design.n * (len(design["reference"]) + 1)), 1)
    # A start of zero is often a degenerate curve, which has no direction.
    trials = [
        np.where(start == 0, 1e-4, start),
        *separable.trial_shapes(start, design["columns"], most),
    ]
    placed = jax.device_put(design)
    positions = np.arcsinh(trials / design["limits"].scale)
    views = jax.tree.map(
        lambda *parts: np.stack(parts), *(shapes.view(at, placed) for at in positions)
    )
    screen = separable.screen(design.options.settings, views.offset, views.basis)
    first = np.argmax(screen["trial_squares"] < np.inf)  # the start, if the curve is defined there
    return design.with_arrays(
        reference=views.basis[first],
        trial_reference=positions[first],
        trial_shapes=views.shape,
        **screen,
    )


def _as_linear(model: Model, curve: Curve, transform: transforms.Transform) -> Model:
    """A curve with no shape to find is a linear model, and can share their shortcuts."""
    offset, columns = jax.device_get(_columns(curve, model.design))
    if not np.isfinite([offset, *columns]).all():
        raise InputError("the curve is infinite or undefined in some rows. Remove those rows.")
    plain = gaussian.gaussian(None, model.design.fixed, gaussian.Response(transform), model.label)  # type: ignore[arg-type]
    matrix = pd.DataFrame(
        dict(zip(curve.linear, columns, strict=True)), range(len(offset)), dtype=float
    )
    plain = predictor.with_columns(plain, matrix)
    design = replace(plain.design.with_arrays(offset=offset), n=len(offset))
    return replace(
        plain, design=design, given=model.given, columns=model.columns, response=model.response
    )


@partial(compiled, static=0)
def _columns(curve: Curve, design: Design) -> tuple[Array, list[Array]]:
    return separable.columns(curve, jnp.zeros(0), design)


def _simulate(z: Array, params: Params, design: Design) -> Array:
    # The bias correction can leave the domain of a curve such as log(x - c), which has no stated
    # bound. The same coordinates at the reference shape are still a curve of this model.
    defined = jnp.all(jnp.isfinite(shapes.mean(params, design)))
    shape = jnp.where(defined, params["shape"], design["trial_reference"])
    return normal_errors.simulate(z, {**params, "shape": shape}, design)


@normal_errors.on_response
def _fit(z: Array, design: Design) -> tuple[Params, Array]:
    start = shapes.shape_at(design.start["shape"], design)
    found = separable.least_squares(design.options.settings, z, start, design)
    sd, maximum = normal_errors.profile(jnp.where(found.converged, found.squares, jnp.nan), design)
    shape = jnp.where(found.converged, jnp.arcsinh(found.x / design["limits"].scale), jnp.nan)
    return {"coef": found.extra, "shape": shape, "sd": sd}, maximum


def _report(params: Params, design: Design) -> list[Any]:
    view = shapes.view(params["shape"], design)
    values = _in_order(view.to_linear, params["coef"], view.shape, design["order"])
    return values + ([] if design.fixed else [params["sd"]])


@compiled
def _in_order(to_linear: Array, coef: Array, shape: Array, order: Array) -> list[Array]:
    return list(jnp.concatenate([to_linear @ coef, shape])[order])


@compiled
def _accept(values: Sequence[Any], design: Design) -> Params:
    order = design["order"]
    ordered = jnp.array(values[: len(order)])[jnp.argsort(order)]
    linear, shape = jnp.split(ordered, [len(design["reference"])])
    position = jnp.arcsinh(shape / design["limits"].scale)
    coef = shapes.view(position, design).from_linear @ linear
    return {"coef": coef, "shape": position, "sd": values[-1]}
