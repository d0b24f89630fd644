"""Distributions without covariates."""

import numpy as np
from scipy import optimize, special, stats

from benchmarks.families import Grid, Race, no_covariates
from bitsec_jax import models

SKEWED = {"gamma": models.gamma(), "weibull": models.weibull(), "lognormal": models.lognormal()}
COUNTS = {"poisson": models.poisson(), "negative binomial": models.negative_binomial()}
SYMMETRIC = {"t": models.student_t(), "logistic": models.logistic(), "laplace": models.laplace()}
TAILS = {"exponential": models.exponential(), "pareto": models.pareto(), "gamma": models.gamma()}
SHARES = {
    "beta": models.beta(),
    "symmetric": models.beta(shape1=2, shape2=2),
    "normal": models.normal(),
}
SUCCESSES = {"binomial": models.binomial(10), "poisson": models.poisson()}


def truths(name, parameter, values, **others):
    return [(name, {parameter: value, **others}) for value in values]


# The gamma and the Weibull meet at a shape of 1, and the gamma nears the lognormal as it grows.
SKEWED_TRUTHS = [
    *truths("gamma", "shape", (0.3, 0.8, 1, 1.3, 3, 50), scale=1),
    *truths("weibull", "shape", (0.5, 0.9, 1.1, 2, 8), scale=1),
    *truths("lognormal", "sdlog", (0.05, 0.4, 1.5), meanlog=0),
]
COUNT_TRUTHS = [
    *truths("poisson", "rate", (0.3, 3, 300)),
    *truths("negative binomial", "size", (1, 30), mean=0.3),
    *truths("negative binomial", "size", (3, 15, 300), mean=3),
]
GRIDS = [
    *(
        Grid("gamma, Weibull, lognormal", SKEWED, SKEWED_TRUTHS, no_covariates(n))
        for n in (20, 100)
    ),
    *(
        Grid("Poisson, negative binomial", COUNTS, COUNT_TRUTHS, no_covariates(n))
        for n in (20, 100)
    ),
    Grid(
        "normal, t, logistic, Laplace",
        {"normal": models.normal(), **SYMMETRIC},
        [
            ("normal", {"mean": 0, "sd": 1}),
            *truths("t", "df", (2, 6, 100), location=0, scale=1),
            *((name, {"location": 0, "scale": 1}) for name in ("logistic", "laplace")),
        ],
        no_covariates(30),
        replicates=99,
    ),
    Grid(
        "exponential, Pareto, gamma",
        TAILS,
        [
            ("exponential", {"rate": 1}),
            *truths("pareto", "shape", (0.5, 3), scale=1),
            *truths("gamma", "shape", (0.9, 1.05, 30), scale=1),
        ],
        no_covariates(20),
    ),
    Grid(
        "beta, beta(2, 2), normal",
        SHARES,
        [
            ("symmetric", {}),
            *truths("beta", "shape1", (0.5, 2.1, 3), shape2=2),
            ("beta", {"shape1": 10, "shape2": 10}),
            ("normal", {"mean": 0.5, "sd": 0.12}),
        ],
        no_covariates(30),
    ),
    Grid(
        "binomial, Poisson",
        SUCCESSES,
        [*truths("binomial", "prob", (0.03, 0.2, 0.5)), *truths("poisson", "rate", (0.3, 2, 4))],
        no_covariates(30),
    ),
]


def skewed(rng, table, *batch):
    return rng.gamma(2.5, 2, (*batch, len(table)))


def overdispersed(rng, table, *batch):
    return rng.negative_binomial(5, 0.5, (*batch, len(table))).astype(float)


def heavy(rng, table, *batch):
    return rng.standard_t(5, (*batch, len(table)))


def shares(rng, table, *batch):
    return rng.beta(2, 3, (*batch, len(table)))


def successes(rng, table, *batch):
    return rng.binomial(10, 0.3, (*batch, len(table))).astype(float)


def one_by_one(sample, fit):
    def run(rng, table):
        for _ in range(5):
            fit(sample(rng, table))
        return 5

    return run


def all_at_once(sample, fit):
    def run(rng, table):
        count = max(100_000 // len(table), 10)
        fit(sample(rng, table, count))
        return count

    return run


def scipy_fits(*families):
    """Each family is a SciPy distribution, and the parameters to hold in its `fit`."""
    return lambda y: [dist.logpdf(y, *dist.fit(y, **held)).sum() for dist, held in families]


def scipy_counts(y):
    mean = y.mean()

    def loss(log_size):
        size = np.exp(log_size)
        return -stats.nbinom.logpmf(y, size, size / (size + mean)).sum()

    return stats.poisson.logpmf(y, mean).sum(), -optimize.minimize_scalar(loss, bounds=(-5, 15)).fun


def gamma_shape(spread):
    shape = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    for _ in range(2):
        excess = np.log(shape) - special.digamma(shape) - spread
        shape = 1 / (1 / shape + excess / (shape - shape**2 * special.polygamma(1, shape)))
    return shape


def numpy_gamma(y, mean_log):
    """Here and below: the maximum log-likelihood for each observation, in each row."""
    mean = y.mean(1)
    shape = gamma_shape(np.log(mean) - mean_log)
    return (shape - 1) * mean_log - shape * (1 + np.log(mean / shape)) - special.gammaln(shape)


def numpy_skewed(y):
    x = np.log(y)
    mean_log = x.mean(1)
    x -= mean_log[:, None]
    sd = np.sqrt(np.mean(x * x, 1))
    shape, step = 1.28 / sd, np.inf
    while np.max(abs(step / shape)) > 1e-5:
        powers = np.exp(shape[:, None] * x)
        total, weighted = powers.sum(1), powers * x
        first, second = weighted.sum(1) / total, np.einsum("ij,ij->i", weighted, x) / total
        step = (1 / shape - first) / (shape**-2 + second - first**2)
        shape = shape + step
    weibull = np.log(shape / np.exp(shape[:, None] * x).mean(1)) - 1 - mean_log
    return numpy_gamma(y, mean_log), weibull, -np.log(sd * np.sqrt(2 * np.pi * np.e)) - mean_log


def numpy_tails(y):
    mean_log = np.log(y).mean(1)
    pareto = -np.log(mean_log - np.log(y.min(1))) - 1 - mean_log
    return -np.log(y.mean(1)) - 1, pareto, numpy_gamma(y, mean_log)


def numpy_counts(y):
    mean = y.mean(1, keepdims=True)
    excess = y.var(1, keepdims=True) - mean
    size = mean**2 / np.maximum(excess, 1e-3)
    for _ in range(4):
        score = np.mean(special.digamma(y + size), 1, keepdims=True) - special.digamma(size)
        slope = np.mean(special.zeta(2, y + size), 1, keepdims=True) - special.zeta(2, size)
        step = (score - np.log1p(mean / size)) / (size * slope + mean / (size + mean))
        size = size * np.exp(np.clip(-step, -1, 1) * (excess > 0))
    shared = y * np.log(mean) - special.gammaln(y + 1)
    rest = special.gammaln(y + size) - special.gammaln(size) - y * np.log(size)
    return np.mean(shared - mean, 1), np.mean(shared + rest - (y + size) * np.log1p(mean / size), 1)


def numpy_successes(y):
    mean, factorial = y.mean(1), special.gammaln(y + 1).mean(1)
    ways = special.gammaln(11) - factorial - special.gammaln(11 - y).mean(1)
    binomial = ways + mean * np.log(mean / 10) + (10 - mean) * np.log1p(-mean / 10)
    return binomial, mean * np.log(mean) - mean - factorial


FROM_ZERO = {"floc": 0}
RACES = [
    Race(
        "gamma, Weibull, lognormal",
        SKEWED,
        skewed,
        {
            "SciPy": one_by_one(
                skewed,
                scipy_fits(
                    *((d, FROM_ZERO) for d in (stats.gamma, stats.weibull_min, stats.lognorm))
                ),
            ),
            "NumPy": all_at_once(skewed, numpy_skewed),
        },
        "gamma",
        {"shape": 2.5, "scale": 2},
    ),
    Race(
        "Poisson, negative binomial",
        COUNTS,
        overdispersed,
        {
            "SciPy": one_by_one(overdispersed, scipy_counts),
            "NumPy": all_at_once(overdispersed, numpy_counts),
        },
        "negative binomial",
        {"mean": 5, "size": 5},
    ),
    Race(
        "t, logistic, Laplace",
        SYMMETRIC,
        heavy,
        {
            "SciPy": one_by_one(
                heavy, scipy_fits((stats.t, {}), (stats.logistic, {}), (stats.laplace, {}))
            )
        },
        "t",
        {"location": 0, "scale": 1, "df": 5},
    ),
    Race(
        "exponential, Pareto, gamma",
        TAILS,
        skewed,
        {
            "SciPy": one_by_one(
                skewed,
                scipy_fits(*((d, FROM_ZERO) for d in (stats.expon, stats.pareto, stats.gamma))),
            ),
            "NumPy": all_at_once(skewed, numpy_tails),
        },
        "gamma",
        {"shape": 2.5, "scale": 2},
    ),
    Race(
        "beta, normal",
        {name: SHARES[name] for name in ("beta", "normal")},
        shares,
        {
            "SciPy": one_by_one(
                shares, scipy_fits((stats.beta, {"floc": 0, "fscale": 1}), (stats.norm, {}))
            )
        },
        "beta",
        {"shape1": 2, "shape2": 3},
    ),
    Race(
        "binomial, Poisson",
        SUCCESSES,
        successes,
        {"NumPy": all_at_once(successes, numpy_successes)},
        "binomial",
        {"prob": 0.3},
    ),
]
