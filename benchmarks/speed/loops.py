"""A compiled Numba loop for each kind of fitter: a limit to know, and no target.

A loop draws one data set at a time and fits it, with `fastmath` and no safeguards.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from benchmarks.families import glm, regression
from benchmarks.families.paleo import diagonalised

compiled = numba.njit(fastmath=True, cache=True, error_model="numpy")


class Loop(NamedTuple):
    """`draw(rng, design, y)` fills y, and `fit(y, design, out)` each model's log-likelihood."""

    draw: Callable
    fit: Callable
    design: Callable = lambda table: np.zeros(0)

    def logliks(self, y, table, models):
        out = np.zeros(models)
        self.fit(np.asarray(y, float), self.design(table), out)
        return out

    def runner(self, table, models):
        """An alternative in the sense of `Race`, with the design prepared beforehand."""
        design, count = self.design(table), max(100_000 // len(table), 10)
        y, out = np.empty(len(table)), np.empty(models)
        return lambda rng, _: _repeat(self.draw, self.fit, rng, design, y, out, count)


@numba.njit
def _repeat(draw, fit, rng, design, y, out, count):
    for _ in range(count):
        draw(rng, design, y)
        fit(y, design, out)
    return count


@compiled
def dot(a, b):
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def normal_maximum(squares, n):
    return -n / 2 * (math.log(2 * math.pi * squares / n) + 1)


@compiled
def polygammas(x):
    """The digamma and trigamma functions."""
    first = second = 0.0
    while x < 6:
        first, second, x = first - 1 / x, second + 1 / x**2, x + 1
    r = 1 / x**2
    first += math.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252))
    return first, second + 1 / x + r / 2 + r / x * (1 / 6 - r * (1 / 30 - r / 42))


@compiled
def gamma_maximum(spread):
    """For each log(y), given the mean of y / mean - 1 - log(y / mean)."""
    shape = (3 - spread + math.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    first, second = polygammas(shape)
    shape = 1 / (1 / shape + (math.log(shape) - first - spread) / (shape - shape**2 * second))
    return shape * (math.log(shape) - 1 - spread) - math.lgamma(shape)


@compiled
def newton_step(information, gradient, x):
    """Add the step to x, and return twice the gain that it promises. The inputs are spoilt."""
    size, decrement = len(x), 0.0
    for i in range(size):
        information[i, i] = abs(information[i, i]) + 1e-12
        decrement += gradient[i] ** 2 / information[i, i]
        for j in range(i + 1, size):
            factor = information[j, i] / information[i, i]
            gradient[j] -= factor * gradient[i]
            for k in range(i + 1, j + 1):
                information[j, k] -= factor * information[k, i]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            gradient[i] -= information[j, i] * gradient[j]
        gradient[i] /= information[i, i]
        x[i] += gradient[i]
    return decrement


def maximiser(profile):
    """The maximum of `profile(x, data)` within bounds: a grid of 12, then three parabolic steps."""

    @compiled
    def maximum(low, high, data):
        width, best, top = (high - low) / 11, low, -1e300
        for index in range(12):
            value = profile(low + index * width, data)
            best, top = (low + index * width, value) if value > top else (best, top)
        for _ in range(3):
            width /= 4
            below, above = profile(best - width, data), profile(best + width, data)
            step = width * (above - below) / (2 * abs(2 * top - above - below))
            best = min(max(best + min(max(step, -4 * width), 4 * width), low), high)
            top = profile(best, data)
        return top

    return maximum


# Least squares, in closed form.


@compiled
def draw_about(rng, design, y):
    """Standard errors about the mean that leads the design."""
    for i, mean in enumerate(design[0]):
        y[i] = mean + rng.standard_normal()


@compiled
def fit_polynomials(y, design, out):
    squares = dot(y, y)
    for degree, column in enumerate(design[1]):
        squares -= dot(column, y) ** 2
        if degree % 2:
            out[1 - degree // 2] = normal_maximum(squares, len(y))


def polynomial_design(table):
    powers = np.vander(table.x / table.x.max(), 4, increasing=True)
    return np.ones(len(table)), np.linalg.qr(powers).Q.T.copy()


# Newton's method on one parameter.


@compiled
def draw_gamma(rng, design, y):
    for i in range(len(y)):
        y[i] = rng.gamma(2.5, 2.0)


@compiled
def fit_skewed(y, design, out):
    n, x = len(y), np.log(y)
    mean_log = x.mean()
    x -= mean_log
    squares = dot(x, x)
    shape = 1.28 / math.sqrt(squares / n)
    for _ in range(30):
        total = first = second = 0.0
        for value in x:
            power = math.exp(shape * value)
            total, first, second = total + power, first + power * value, second + power * value**2
        slope = 1 / shape - first / total
        step = slope / (shape**-2 + second / total - (first / total) ** 2)
        out[1] = n * (math.log(shape * n / total) - 1 - mean_log + slope * step / 2)
        shape += step
        if n * slope * step < 1e-6:
            break
    out[0] = n * (gamma_maximum(math.log(y.mean()) - mean_log) - mean_log)
    out[2] = normal_maximum(squares, n) - n * mean_log


# Newton's method on coefficients, from the truth.


@compiled
def draw_binary(rng, design, y):
    for i, odds in enumerate(design[1]):
        y[i] = rng.random() < odds / (1 + odds)


@compiled
def fit_logistic(y, design, out):
    for model in range(2):
        x = design[0][: model + 2]
        width, n = x.shape
        coef, gradient = np.array([glm.LEVEL, glm.SLOPE, 0])[:width], np.empty(width)
        information, (eta, odds, score, weight) = np.empty((width, width)), np.empty((4, n))
        for _ in range(30):
            eta[:] = 0
            for j in range(width):
                for i in range(n):
                    eta[i] += coef[j] * x[j, i]
            for i in range(n):
                odds[i] = math.exp(eta[i])
            for i in range(n):
                p = odds[i] / (1 + odds[i])
                score[i], weight[i] = y[i] - p, p * (1 - p)
            for j in range(width):
                gradient[j] = dot(score, x[j])
                for k in range(j + 1):
                    total = 0.0
                    for i in range(n):
                        total += weight[i] * x[j, i] * x[k, i]
                    information[j, k] = total
            decrement = newton_step(information, gradient, coef)
            if decrement < 1e-6:
                break
        out[model] = decrement / 2
        for i in range(n):
            out[model] += y[i] * eta[i] - math.log1p(odds[i])


def logistic_design(table):
    return glm.matrices(table)[1].T.copy(), np.exp(glm.LEVEL + glm.SLOPE * table.x.to_numpy())


# Gauss-Newton.


@compiled
def fit_growth(y, design, out):
    """Gauss-Newton on c from the truth, with a and b solved for."""
    _, t, basis = design
    n, c, z = len(y), 0.2, y - y.mean()
    whole = dot(z, z)
    out[0] = normal_maximum(whole - dot(basis[1], z) ** 2, n)
    for _ in range(50):
        u = v = uu = uv = vv = uz = vz = 0.0
        for i in range(n):
            column = math.exp(c * t[i])
            slope = column * t[i]
            u, v, uz, vz = u + column, v + slope, uz + column * z[i], vz + slope * z[i]
            uu, uv, vv = uu + column**2, uv + column * slope, vv + slope**2
        uu, uv, vv = uu - u * u / n, uv - u * v / n, vv - v * v / n
        descent, curvature = vz - uv * uz / uu, vv - uv**2 / uu
        c += descent * uu / (uz * curvature)
        if descent**2 / curvature < 1e-8:
            break
    out[1] = normal_maximum(whole - uz**2 / uu, n)


def growth_design(table):
    mean = regression.growth(table.t.to_numpy(), **regression.GROWTH)
    return mean, np.array(table.t), np.linalg.qr(regression.line(table)).Q.T.copy()


# A grid and then parabolas, in a basis that makes the covariance diagonal.


@compiled
def draw_walk(rng, design, y):
    level = 0.0
    for i, (step, error) in enumerate(design[0]):
        level += step * rng.standard_normal()
        y[i] = level + error * rng.standard_normal()


@compiled
def _profile(x, data):
    """The log-likelihood, less constants, at x = log(1 + variance * largest eigenvalue)."""
    z, (spectrum, u, t), sloped = data
    variance, log_det = math.expm1(x), 0.0
    uu = ut = tt = uz = tz = zz = 0.0
    for first in range(0, len(z), 32):  # one logarithm for many terms
        product = 1.0
        for i in range(first, min(first + 32, len(z))):
            k = np.uint64(i)  # which spares the test for a negative index
            w = 1 / (1 + variance * spectrum[k])
            product, uu, uz = product * w, uu + w * u[k] ** 2, uz + w * u[k] * z[k]
            ut, tt = ut + w * u[k] * t[k], tt + w * t[k] ** 2
            tz, zz = tz + w * t[k] * z[k], zz + w * z[k] ** 2
        log_det -= math.log(product)
    trend = (tz - ut * uz / uu) ** 2 / (tt - ut**2 / uu) if sloped else 0.0
    return -(log_det + zz - uz**2 / uu - trend) / 2


_maximum = maximiser(_profile)


@compiled
def fit_fossils(y, design, out):
    _, precision, basis, white, steps, constant = design
    out[0] = constant + _maximum(0.0, 12.0, (y * precision, white, False))
    z = basis @ y
    for sloped in range(2):
        out[1 + sloped] = constant + _maximum(0.0, 12.0, (z, steps, sloped == 1))


def fossil_design(table):
    t, nn = table.tt.to_numpy(), table.nn.to_numpy(float)
    (spectrum, basis), root = diagonalised(len(t))[1], np.sqrt(nn)
    return (
        np.column_stack([np.sqrt(np.diff(t, prepend=0)), 1 / root]),
        root,
        basis.T.copy(),
        (nn / nn.max(), root, root * t),
        (spectrum / spectrum.max(), basis.sum(axis=0), t @ basis),
        np.sum(np.log(nn / (2 * np.pi))) / 2,
    )


LOOPS = {
    "line, cubic": Loop(draw_about, fit_polynomials, polynomial_design),
    "gamma, Weibull, lognormal": Loop(draw_gamma, fit_skewed),
    "logistic regressions": Loop(draw_binary, fit_logistic, logistic_design),
    "nonlinear": Loop(draw_about, fit_growth, growth_design),
    "fossil series, three models": Loop(draw_walk, fit_fossils, fossil_design),
}
