"""Fit one regime in a basis where its covariance is diagonal for every process variance.

The covariance is S + v K, and the design is the same in every replicate. So the host finds
contrasts that ignore the mean and diagonalise both S and K. The deviance on a whole grid of v is
then one matrix product, and a few Newton steps from its lowest point finish the search.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.model import Design, Model, Params
from bitsec_jax.models.paleo.family import fossil_model, with_arrays
from bitsec_jax.models.paleo.kalman import LOG_TWO_PI
from bitsec_jax.models.paleo.regimes import Regime, Regimes
from bitsec_jax.models.paleo.series import in_time_order

_GRID = 64
_NEWTON_STEPS = 3


def build(family: str, regime: Regime, pool: bool | int, fixed: Mapping[str, float]) -> Model:
    process = Regimes((regime,))
    return fossil_model(family, process.names, process, fit, _factor, pool, fixed)


def _factor(model: Model) -> Model:
    design = model.design
    (regime,), n, samples = design.options.parts, design.n, design["samples"]
    link = design.options.link({"omega": 0.0}, samples, design)
    free = [column[:n] for name, column in link.columns.items() if name not in design.fixed]
    columns = np.reshape(free, (len(free), n)).T
    time, error = samples.time[:n], samples.error[:n]
    kernel = np.minimum.outer(time, time) if regime.walks else np.eye(n)
    metric = np.diag(error) + kernel * design["typical_error"] / kernel.max()

    q, r = np.linalg.qr(columns, "complete")
    least_squares = np.linalg.solve(r[: len(free)], q[:, : len(free)].T)
    contrasts, of_contrasts = _diagonalise(q[:, len(free) :].T, error, kernel, metric)
    whole, of_whole = _diagonalise(np.eye(n), error, kernel, metric)
    capacity = len(samples.real)
    arrays = {
        "offset": link.predictor({name: design.fixed.get(name, 0.0) for name in link.columns}),
        "contrasts": _padded(contrasts, capacity, capacity),
        "of_contrasts": _padded_spectrum(of_contrasts, capacity),
        "of_whole": _padded_spectrum(of_whole, capacity),
        "constant": n * LOG_TWO_PI - 2 * np.linalg.slogdet(whole)[1],
        "least_squares": _padded(least_squares, len(free), capacity),
        # The covariance of those coefficients with the contrasts, from S and from K.
        "leverage": [
            _padded(part @ contrasts.T, len(free), capacity)
            for part in (least_squares * error, least_squares @ kernel)
        ],
    }
    if regime.variance:
        # Where the process dwarfs the error in every direction there is one peak at most.
        top = 100 * error.max() * (4 / design["least_gap"] if regime.walks else 1)
        unit = design["units"][regime.variance]
        spacing = np.log1p(top / unit) / (_GRID - 1)
        grid = unit * np.expm1(spacing * np.arange(_GRID))[:, None]
        arrays["spacing"] = spacing
        arrays["grid_weights"] = 1 / _variances(arrays["of_contrasts"], grid)
        arrays["grid_log_det"] = np.log(_variances(arrays["of_whole"], grid)).sum(axis=1)
    return with_arrays(model, **arrays)


def _diagonalise(
    rows: np.ndarray, error: np.ndarray, kernel: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Combine `rows` so that they are uncorrelated, and give their variances from S and from K."""
    rows = np.linalg.solve(np.linalg.cholesky(rows @ metric @ rows.T), rows)
    rows = np.linalg.eigh(rows @ kernel @ rows.T)[1].T @ rows
    return rows, (rows**2 @ error, np.maximum(np.sum(rows @ kernel * rows, axis=1), 0))


def _padded(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return np.pad(matrix, ((0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])))


def _padded_spectrum(spectrum: tuple[np.ndarray, np.ndarray], capacity: int) -> list[np.ndarray]:
    padding = 0, capacity - len(spectrum[0])
    return [np.pad(spectrum[0], padding, constant_values=1), np.pad(spectrum[1], padding)]


def _variances(spectrum: list[np.ndarray], variance: Array | np.ndarray) -> np.ndarray:
    return spectrum[0] + variance * spectrum[1]


def fit(y: Array, design: Design) -> tuple[Params, Array]:
    name = design.options.parts[0].variance
    y = in_time_order(y, design) - design["offset"]
    contrasts = design["contrasts"] @ y
    if name is None or name in design.fixed:
        variance = design.fixed.get(name, 0.0)
        deviance = _deviance(variance, contrasts**2, design)
    else:
        variance, deviance = _search(contrasts**2, design["units"][name], design)
    weighted = contrasts / _variances(design["of_contrasts"], variance)
    from_error, from_process = (part @ weighted for part in design["leverage"])
    values = design["least_squares"] @ y - from_error - variance * from_process
    free = [name for name in design.options.coefficients(design) if name not in design.fixed]
    params = {name: variance, **dict(zip(free, values, strict=True))}
    return params, -(design["constant"] + deviance) / 2


def _deviance(variance: Array, squares: Array, design: Design) -> Array:
    log_det = jnp.log(_variances(design["of_whole"], variance))
    return jnp.sum(log_det + squares / _variances(design["of_contrasts"], variance))


def _search(squares: Array, unit: Array, design: Design) -> tuple[Array, Array]:
    """The best variance and its deviance, searching in x = log(1 + variance / unit)."""
    on_grid = design["grid_weights"] @ squares + design["grid_log_det"]
    best, spacing = jnp.argmin(on_grid), design["spacing"]
    low = jnp.maximum(best - 1, 0) * spacing
    high = jnp.where(best == _GRID - 1, jnp.inf, (best + 1) * spacing)

    def improve(_: int, x: Array) -> Array:
        """Newton's method on log(fall / rise), which is linear in x where the process dominates."""
        scale = unit * jnp.exp(x)
        whole = design["of_whole"][1] / _variances(design["of_whole"], scale - unit)
        weights = 1 / _variances(design["of_contrasts"], scale - unit)
        shares = design["of_contrasts"][1] * weights
        falls = squares * weights * shares
        rise, fall = jnp.sum(whole), jnp.sum(falls)
        slope = scale * (2 * jnp.sum(falls * shares) / fall - jnp.sum(whole**2) / rise)
        return jnp.clip(x + jnp.log(fall / rise) / jnp.maximum(slope, 1e-3), low, high)

    x = jax.lax.fori_loop(0, _NEWTON_STEPS, improve, best * spacing)
    deviance = _deviance(unit * jnp.expm1(x), squares, design)
    x = jnp.where(deviance <= on_grid[best], x, best * spacing)
    return unit * jnp.expm1(x), jnp.fmin(deviance, on_grid[best])
