"""Fit one regime: score a grid of its variance in a diagonal basis, then take Newton steps."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.bound import Bound
from bitsec_jax.family import Family
from bitsec_jax.model import Design, Params
from bitsec_jax.models.paleo.family import fossil_model
from bitsec_jax.models.paleo.regimes import Regime, Regimes, names_of
from bitsec_jax.models.paleo.series import in_time_order
from bitsec_jax.models.paleo.spectrum import Spectrum, VarianceGrid, factor
from bitsec_jax.numerics.arrays import padded
from bitsec_jax.numerics.elementary import log
from bitsec_jax.numerics.linalg import argmin, total

_GRID = 64
_NEWTON_STEPS = 3


def build(family: str, regime: Regime, pool: bool | int, fixed: Mapping[str, float]) -> Family:
    return fossil_model(family, names_of([regime]), Regimes((regime,)), fit, factored, pool, fixed)


def factored(model: Bound) -> Bound:
    """The model with the arrays that `fit` needs."""
    design = model.design
    (regime,), n, samples = design.options.parts, design.n, design["samples"]
    move = design.options.move({regime.variance: 0.0}, samples, design)
    free = [column[:n] for name, column in move.columns.items() if name not in design.fixed]
    time, error = samples.time[:n], samples.error[:n]
    kernel = np.minimum.outer(time, time) if regime.walks else np.eye(n)
    spectrum = factor(free, kernel, design)
    q, r = np.linalg.qr(np.reshape(free, (len(free), n)).T)
    least_squares = np.linalg.solve(r, q.T)
    arrays = {
        "spectrum": spectrum,
        "offset": move.predictor({name: design.fixed.get(name, 0.0) for name in move.columns}),
        "least_squares": padded(least_squares, (len(free), len(samples.real))),
        # How those estimates covary with the contrasts, through S and through K.
        "leverage": [
            part @ spectrum.contrasts[:, :n].T
            for part in (least_squares * error, least_squares @ kernel)
        ],
    }
    if regime.variance:
        # Where the process dwarfs the error in every direction there is one peak at most.
        top = 100 * error.max() * (4 / design["least_gap"] if regime.walks else 1)
        unit = design["units"][regime.variance]
        arrays["spacing"] = spacing = np.log1p(top / unit) / (_GRID - 1)
        arrays["grid"] = VarianceGrid.of(spectrum, unit * np.expm1(spacing * np.arange(_GRID)))
    return model.with_arrays(**arrays)


def fit(y: Array, design: Design) -> tuple[Params, Array]:
    name, spectrum = design.options.parts[0].variance, design["spectrum"]
    y = in_time_order(y, design) - design["offset"]
    contrasts = y @ spectrum.contrasts.T
    if name is None or name in design.fixed:
        variance = design.fixed.get(name, 0.0)
        deviance = _deviance(variance, contrasts**2, spectrum)
    else:
        variance, deviance = _search(contrasts**2, design["units"][name], design)
    # Generalised least squares is ordinary least squares less what the contrasts predict of it.
    weighted = contrasts / spectrum.of_contrasts.at(variance)
    from_error, from_process = (weighted @ part.T for part in design["leverage"])
    values = y @ design["least_squares"].T - from_error - variance * from_process
    free = [name for name in design.options.coefficients(design) if name not in design.fixed]
    return {name: variance, **dict(zip(free, values, strict=True))}, -deviance / 2


def _deviance(variance: Array, squares: Array, spectrum: Spectrum) -> Array:
    terms = log(spectrum.whole.at(variance)) + squares / spectrum.of_contrasts.at(variance)
    return total(terms) + spectrum.constant


def _search(squares: Array, unit: Array, design: Design) -> tuple[Array, Array]:
    """The best variance and its deviance, searching in x = log(1 + variance / unit)."""
    spectrum, spacing = design["spectrum"], design["spacing"]
    on_grid = design["grid"].deviances(squares)
    best = argmin(on_grid)
    low = jnp.maximum(best - 1, 0) * spacing
    high = jnp.where(best == _GRID - 1, jnp.inf, (best + 1) * spacing)

    def improve(_: int, x: Array) -> Array:
        """Balance the determinant's rise and the squares' fall, whose log ratio is near linear."""
        scale = unit * jnp.exp(x)
        rises = spectrum.whole.process / spectrum.whole.at(scale - unit)
        weights = 1 / spectrum.of_contrasts.at(scale - unit)
        shares = spectrum.of_contrasts.process * weights
        falls = squares * weights * shares
        rise, fall = total(rises), total(falls)
        slope = scale * (2 * total(falls * shares) / fall - total(rises**2) / rise)
        return jnp.clip(x + jnp.log(fall / rise) / jnp.maximum(slope, 1e-3), low, high)

    x = jax.lax.fori_loop(0, _NEWTON_STEPS, improve, best * spacing)
    deviance = _deviance(unit * jnp.expm1(x), squares, spectrum)
    x = jnp.where(deviance <= on_grid[best], x, best * spacing)
    return unit * jnp.expm1(x), jnp.fmin(deviance, on_grid[best])
