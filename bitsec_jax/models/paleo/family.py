"""What the fossil models have in common, as a `Bound`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from bitsec_jax.bound import Bound, Reduction
from bitsec_jax.errors import InputError
from bitsec_jax.family import Family, called, checked_fixed, reading
from bitsec_jax.model import Design, Params
from bitsec_jax.models.paleo import adequacy, kalman, series
from bitsec_jax.models.paleo.unbounded import refuse_unbounded

_VARIANCES = "omega", "vstep", "evar"
_SORTED = "the samples were sorted by tt, read as elapsed time: the smallest is the oldest."
_SOURCES = dict.fromkeys(
    ["strict_stasis", "stasis", "urw", "grw"], "Hunt (2006, Paleobiology 32:578-601)"
)
_SOURCES |= dict.fromkeys(
    ["accelerating", "decelerating", "moving_optimum"], "K. L. Voje's R package evoTS"
)
_SOURCES |= {
    "ou": "Hunt, Bell and Travis (2008, Evolution 62:700-710)",
    "punctuation": "Hunt (2008, Paleobiology 34:360-377)",
    "covariate": "Hunt et al. (2010, Palaeontology 53:1255-1268)",
}
_OF_SHIFTS = "Hunt, Hopkins and Lidgard (2015)"

Finish = Callable[[Bound], Bound]


def fossil_model(
    family: str,
    names: Sequence[str],
    process: Hashable,
    fit: Callable[[Array, Design], tuple[Params, Array]],
    finish: Finish,
    pool: bool | int,
    fixed: Mapping[str, float],
    **settings: object,
) -> Family:
    """A model of the `process` that gives its moves. `finish` adds what `fit` needs to it."""
    if not isinstance(pool, Integral | np.bool_) or pool < 0:
        raise InputError(f"pool is True, False or a number of specimens, not {pool!r}.")
    pool = bool(pool) if isinstance(pool, bool | np.bool_) else int(pool)
    values = checked_fixed(fixed, names, positive=["alpha"])
    for name in _VARIANCES:
        if values.get(name, 0) < 0:
            raise InputError(f"{name} is a variance, so it cannot be {values[name]:g}.")

    def bind(table: pd.DataFrame) -> Bound:
        arrays = series.arrays(table, pool)
        model = Bound(
            kalman.simulate,
            kalman.loglik,
            start=dict.fromkeys(names, 0.0),
            bounds={name: (0, None) for name in _VARIANCES if name in names},
            fit=fit,
            residuals=kalman.residuals,
            noise=kalman.noise,
            probes=probes,
            design=Design(len(table), arrays, values, process),
            notes=(_SORTED,) if np.any(np.diff(arrays["rank"]) < 0) else (),
            inspect=inspect,
            irregular="is a model of a series",
            reduce=reduce,
            checks=adequacy.statistics,
        )
        model = finish(model)
        refuse_unbounded(model.design)
        return model

    call = called(f"paleo.{family}", pool=None if pool is True else pool, **settings, **fixed)
    return Family(
        call,
        bind,
        reading("vv", "nn", "tt"),
        fossil=True,
        about=_about(pool),
        cite=_SOURCES.get(family, _OF_SHIFTS),
    )


def _about(pool: bool | int) -> tuple[str, ...]:
    how = f"pooled where a sample had under {pool} specimens"
    if isinstance(pool, bool):
        how = "pooled" if pool else "not pooled"
    return (
        "Likelihoods are the joint ones of the sample means, as in paleoTS.",
        f"Variances within samples were {how}.",
    )


def reduce(models: Sequence[Bound]) -> Reduction:
    """The same models in forms that share programs, among lengths of series and each other."""
    summarise = partial(series.in_time_order, design=models[0].design)
    return Reduction([*map(_padded, models)], summarise)


def _padded(model: Bound) -> Bound:
    """The model of a series that is already in time order and padded."""
    design, start = model.design, model.start
    arrays = {name: it for name, it in design.arrays.items() if name not in ("order", "rank")}
    design = replace(design, n=len(design["order"]), arrays=arrays)
    # With their idle coefficients, the four models that shift to or from a walk are one program.
    if not design.fixed and (idle := getattr(design.options, "absent", ())):
        start = {**start, **dict.fromkeys(idle, np.zeros(()))}
        design = replace(design, options=replace(design.options, absent=()))
    return replace(model, start=start, design=design)


def probes(params: Params, design: Design) -> list[Params]:
    """The process variances near the upper and the lower end of what the data allow.

    Near the sampling error a variance is poorly estimated, often as zero, and yet it changes
    how badly the model can lose.
    """
    hidden = {
        "omega": 3 * design["typical_error"] / jnp.sqrt(design["count"]),
        "vstep": 60 * design["units"]["vstep"],
    }
    hidden["evar"] = hidden["omega"]
    free = [name for name in _VARIANCES if name in params and name not in design.fixed]
    upper = {name: 2 * params[name] + hidden[name] for name in free}
    lower = {name: jnp.maximum(params[name] / 2 - hidden[name], 0) for name in free}
    return [{**params, **upper}, {**params, **lower}] if free else []


def inspect(model: Bound, y: np.ndarray, params: Params) -> list[str]:
    refuse_unbounded(model.design, series.in_time_order(y, model.design))
    return []
