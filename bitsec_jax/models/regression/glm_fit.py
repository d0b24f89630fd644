"""Maximum likelihood for generalised linear models, by Newton steps."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bitsec_jax.model import Design, Params
from bitsec_jax.models import predictor
from bitsec_jax.models.distributions import binomial, gamma, negative_binomial
from bitsec_jax.models.regression.glm_restarts import highest_peak
from bitsec_jax.models.regression.links import LINKS, Curve, Link, limits
from bitsec_jax.numerics import counts, frequencies, newton
from bitsec_jax.numerics.elementary import exp, log, polynomial
from bitsec_jax.numerics.linalg import matvec, total
from bitsec_jax.numerics.loops import choose

# Under links such as the identity, the maximum is often where a mean meets its limit. These
# pseudo-counts, used in turn, are a barrier that keeps each mean just inside.
_PSEUDO_COUNTS = np.logspace(-1, -9, 5)
# The most products of pairs of columns that are worth keeping, so that a batch of information
# matrices is one matrix product.
_MOST_PRODUCTS = 2**22


class Kind(NamedTuple):
    """A GLM's `design.options`."""

    family: str
    link: str

    @property
    def functions(self) -> Link:
        return LINKS[self.link]

    @property
    def limits(self) -> tuple[float, float]:
        return limits(*self)

    @property
    def limited(self) -> bool:
        """Whether some values of the predictor give no valid mean."""
        return bool(np.isfinite(self.limits).any())


def fit(y: Array, design: Design) -> Params | tuple[Params, Array]:
    family = design.options.family
    if family == "binomial":
        return _fit_binomial(y, design)
    if family == "gamma":
        return _fit_gamma(y, design)
    if family == "poisson":
        return _fit_coefficients(_poisson, y, design)[0]
    if "dispersion" in design.fixed:
        terms = partial(_negative_binomial, design.fixed["dispersion"])
        return _fit_coefficients(terms, y, design)[0]
    return _fit_negative_binomial(y, design)


def _fit_coefficients(
    terms: Callable[..., Curve], y: Array, design: Design
) -> tuple[Params, Array]:
    climb = partial(_climb, partial(_expand, terms, y, design), design=design)
    coef, maximum = highest_peak(climb, _start(y, design), y, design)
    return {"coef": jnp.where(jnp.isnan(maximum), jnp.nan, coef)}, maximum


def _fit_binomial(y: Array, design: Design) -> Params | tuple[Params, Array]:
    # A rival's count may exceed the trials. That scores -inf, and must not fail the search.
    params, maximum = _fit_coefficients(
        _binomial, jnp.minimum(y, binomial.trials_of(design)), design
    )
    if "trials" in design.arrays or design.options.limited:
        return params
    return params, jnp.where(y.max() > 1, -jnp.inf, maximum)


def _fit_gamma(y: Array, design: Design) -> tuple[Params, Array]:
    # NaN ends the search at once, where a rival's negative value would leave it no maximum.
    params, _ = _fit_coefficients(_gamma, jnp.where(y > 0, y, jnp.nan), design)
    logs = log(y)
    excess = logs - design.options.functions.log_mean(predictor.predict(params, design))[0]
    # Near zero this is a series, as `expm1` is slow and the difference would lose its digits.
    series = polynomial([0.0, 0.0, 1 / 2, 1 / 6, 1 / 24, 1 / 120], excess)
    spread = total(jnp.where(abs(excess) < 0.003, series, exp(excess) - 1 - excess)) / design.n
    params["shape"], maximum = gamma.fit_shape(spread, design)
    return params, maximum - total(logs)


def workspace(n: int, columns: int) -> int:
    """The numbers that one fit holds at once, beyond its data."""
    return max(columns**2, 0 if n * columns**2 <= _MOST_PRODUCTS else n * columns // 8)


# Each family's log-likelihood terms, less constants, as functions of the linear predictor.


def _binomial(y: Array, eta: Array, pseudo: Any, design: Design) -> Curve:
    link, failures = design.options.functions, binomial.trials_of(design) - y
    value, slope, curvature = (
        (y + pseudo) * of_mean + (failures + pseudo) * of_complement
        for of_mean, of_complement in zip(link.log_mean(eta), link.log_complement(eta), strict=True)
    )
    return value, slope, curvature


def _poisson(y: Array, eta: Array, pseudo: Any, design: Design) -> Curve:
    curve = design.options.functions.log_mean(eta)
    mean, y = exp(curve[0]), y + pseudo
    return _chain(curve, y * curve[0] - mean, y - mean, -mean)


def _gamma(y: Array, eta: Array, pseudo: Any, design: Design) -> Curve:
    curve = design.options.functions.log_mean(eta)
    ratio = y * exp(-curve[0])
    return _chain(curve, -curve[0] - ratio, ratio - 1, -ratio)


def _negative_binomial(dispersion: Any, y: Array, eta: Array, pseudo: Any, design: Design) -> Curve:
    curve = design.options.functions.log_mean(eta)
    mean, y = exp(curve[0]), y + pseudo
    shrink = 1 / (1 + dispersion * mean)
    value = counts.misfit(y, mean, dispersion)[0]
    return _chain(curve, value, (y - mean) * shrink, -mean * (1 + dispersion * y) * shrink**2)


def _chain(log_mean: Curve, value: Array, slope: Array, curvature: Array) -> Curve:
    """Turn derivatives with respect to the log mean into those with respect to the predictor."""
    return value, slope * log_mean[1], slope * log_mean[2] + curvature * log_mean[1] ** 2


def _expand(
    terms: Callable[..., Curve], y: Array, design: Design, pseudo: Any, coef: Array
) -> tuple[Array, Array, Array]:
    basis = design["basis"]
    value, slope, curvature = terms(y, predictor.predict({"coef": coef}, design), pseudo, design)
    n, columns = basis.shape
    if n * columns**2 <= _MOST_PRODUCTS:
        products = (basis[:, :, None] * -basis[:, None]).reshape(n, columns**2)
        information = (curvature @ products).reshape(columns, columns)
    else:
        information = (basis.T * -curvature) @ basis
    return total(value), slope @ basis, information


def _climb(expand: Callable[..., Any], start: Array, design: Design, **box: Any) -> Any:
    """Maximise `expand(pseudo, x)`, behind a shrinking barrier if the maximum may be on a limit."""
    if len(start) == 0:
        return start, expand(0.0, start)[0]
    if not design.options.limited or design.options.family == "gamma":
        return newton.maximise(partial(expand, 0.0), start, **box)

    def stage(found: tuple[Array, Array], pseudo: Any) -> tuple[Any, None]:
        return newton.maximise(partial(expand, pseudo), found[0], **box, barrier=True), None

    return jax.lax.scan(stage, (start, jnp.zeros(())), _PSEUDO_COUNTS)[0]


def _start(y: Array, design: Design) -> Array:
    """Least squares on the link of the data, drawn in from its limits."""
    kind, basis, offset = design.options, design["basis"], design["offset"]
    if kind.family == "binomial":
        trials = binomial.trials_of(design)
        level = (y.sum() + 0.5) / (jnp.sum(jnp.broadcast_to(trials, y.shape)) + 1)
        means = (y + level / 3) / (trials + 1 / 3)
    else:
        level = y.mean() + (0 if kind.family == "gamma" else 0.5 / design.n)
        means = y if kind.family == "gamma" else y + level / (1 + 2 * level)
    start = matvec(basis.T, kind.functions.rough(means) - offset)
    if not kind.limited:
        return start
    # A nearly constant mean, where it is valid, is further from the limits.
    (low, high), flat = kind.limits, kind.functions.rough(level)
    for shift in (offset.min() if low == 0 else offset.max(), offset):
        other = matvec(basis.T, jnp.broadcast_to(flat - shift, y.shape))
        eta = predictor.predict({"coef": other}, design)
        start = jnp.where(jnp.all((low < eta) & (eta < high)), other, start)
    return start


def _fit_negative_binomial(y: Array, design: Design) -> Params | tuple[Params, Array]:
    # The Poisson fit may be a peak of its own, so the search comes down from a dispersion
    # that is too large, and the better of the two wins. Few residuals can understate it badly.
    start = _start(y, design)
    poisson, _ = _climb(partial(_expand, _poisson, y, design), start, design)
    eta = predictor.predict({"coef": poisson}, design)
    mean = exp(design.options.functions.log_mean(eta)[0])
    unit = jnp.maximum(y.mean(), 1 / design.n)
    guess = total(((y - mean) / (mean + 1)) ** 2) / design.n * (1 + 40 / design.n)
    free, over_sample = np.full(len(start), np.inf), frequencies.summation(y)
    at_poisson = -total(counts.divergence(y, mean))
    # Where large counts make Poisson a peak and its deviance still hints at overdispersion, a
    # long step could pass over a second peak.
    two_peaks = (total((y - mean) ** 2 - y) < 0) & (-2 * at_poisson > design.n)
    climb = partial(
        _climb,
        partial(_expand_jointly, y, over_sample, unit, design),
        design=design,
        bounds=(np.append(-free, 0), np.inf),
        reach=jnp.append(free, jnp.where(two_peaks, 0.3, 2)),
    )
    first = jnp.append(start if design.options.limited else poisson, jnp.log1p(guess * unit))
    x, maximum = highest_peak(climb, first, y, design)
    # Comparisons with NaN are false, so a failure of the search stays one.
    plain = at_poisson > maximum - 1e-7
    dispersion = jnp.where(
        jnp.isnan(maximum), jnp.nan, negative_binomial.dispersion_at(x[-1], unit)
    )
    params, maximum = choose(
        plain,
        ({"coef": poisson, "dispersion": 0.0}, at_poisson),
        ({"coef": x[:-1], "dispersion": dispersion}, maximum),
    )
    if design.options.limited:  # behind a barrier, the maximum is not quite the log-likelihood
        return params
    return params, maximum + total(counts.saturated(y))


def _expand_jointly(
    y: Array, over_sample: frequencies.Summation, unit: Array, design: Design, pseudo: Any, x: Array
) -> tuple[Array, Array, Array]:
    """The negative binomial's expansion in the coefficients and, last, the dispersion's excess."""
    coef, dispersion = x[:-1], negative_binomial.dispersion_at(x[-1], unit)
    log_mean, link_slope, _ = design.options.functions.log_mean(
        predictor.predict({"coef": coef}, design)
    )
    mean = exp(log_mean)
    misfit, gradient, information = _expand(
        partial(_negative_binomial, dispersion), y, design, pseudo, coef
    )
    slopes = map(total, counts.misfit(y + pseudo, mean, dispersion)[1:])
    widening = over_sample(lambda k: counts.widening(k + pseudo, dispersion), 3)
    both = [one + other for one, other in zip([misfit, *slopes], widening, strict=True)]
    value, slope, curvature = negative_binomial.in_excess(both, dispersion, unit)
    mixed = link_slope * mean * (y + pseudo - mean) * (1 / (1 + dispersion * mean)) ** 2
    cross = (mixed @ design["basis"]) * (dispersion + 1 / unit)
    information = jnp.block([[information, cross[:, None]], [cross, -curvature]])
    return value, jnp.append(gradient, slope), information
