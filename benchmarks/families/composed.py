"""Censored times, extra zeros, extremes, tails, mixtures, a varying sd, shares and levels."""

import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import bitsec_jax as bj
from benchmarks.families import Grid, Race, no_covariates
from bitsec_jax import models

SIZES = 30, 200
TIMES = "weibull", "lognormal", "loglogistic"
LOW = 3.0


def covariate(n):
    return pd.DataFrame({"x": stats.norm.ppf((np.arange(n) + 0.5) / n)})


def followed(n):
    """Follow-up times that censor about 40% of times whose median is 1."""
    return covariate(n).assign(
        until=np.random.default_rng(0).permutation(np.linspace(0.35, 2.5, n))
    )


def with_zeros(build):
    plain = {"poisson": build("poisson"), "spread": build("negative_binomial")}
    return plain | {f"zeros, {name}": models.zero_inflated(it) for name, it in plain.items()}


def survival_truths():
    for shape in (0.8, 2, 4):
        yield "weibull", {"shape": shape, "scale": np.log(2) ** (-1 / shape)}
        yield "lognormal", {"meanlog": 0, "sdlog": 1.2 / shape}
        yield "loglogistic", {"shape": 1.4 * shape, "scale": 1}


def zero_truths(n):
    """Each model where it is plain, and within about a standard error of its special cases."""
    se = 1 / np.sqrt(n)
    yield from (("poisson", {"rate": rate}) for rate in (0.7, 3))
    yield from (("spread", {"mean": 2, "size": size}) for size in (1, 1.5 / se, 100))
    yield from (("zeros, poisson", {"rate": 2, "zero": zero}) for zero in (0.005, se / 2, 0.3))
    for size, zero in (100, 0.005), (1.5 / se, se / 2), (2, 0.02), (50, 0.3), (2, 0.3):
        yield "zeros, spread", {"mean": 3, "size": size, "zero": zero}


def mixture_truths():
    yield "1", {"mean": 0, "sd": 1}
    for gap, weight in (0.5, 0.5), (1.5, 0.5), (2, 0.15), (4, 0.4):
        yield "2", {"mean1": 0, "mean2": gap, "weight1": weight, "sd": 1}
    for first, second in (0.7, 0.7), (1.5, 1.5), (4, 1), (3, 3):
        means = {"mean1": -first, "mean2": 0, "mean3": second}
        yield "3", {**means, "weight1": 0.3, "weight2": 0.4, "sd": 1}


SURVIVAL = {name: getattr(models, name)() for name in TIMES}
EXTREMES = {"gumbel": models.gumbel(), "gev": models.gev()}
TAILS = {"pareto": models.pareto(scale=LOW), "lognormal": models.lognormal()}
MIXTURES = {str(count): models.mixture(count) for count in (1, 2, 3)}
SPREADS = {"constant": models.linear("x"), "varying": models.linear("x", sd="x")}
LINE = {"Intercept": 0.5, "x": 0.5}


def regressions(family, **options):
    return {formula: models.glm(formula, family, **options) for formula in ("1", "x")}


def grids(n):
    se = 1 / np.sqrt(n)
    censored, truncated = {"response": bj.censored(at="until")}, {"response": bj.truncated(low=LOW)}
    yield Grid(
        "Weibull, lognormal, log-logistic, 40% censored",
        SURVIVAL,
        list(survival_truths()),
        followed(n),
        options=censored,
    )
    counts = with_zeros(lambda family: getattr(models, family)())
    yield Grid(
        "Poisson, negative binomial, and with extra zeros",
        counts,
        list(zero_truths(n)),
        no_covariates(n),
        replicates=99,
    )
    standard = {"location": 0, "scale": 1}
    shapes = [("gev", {**standard, "shape": shape}) for shape in (-0.5, -se, -0.01, 0.01, se, 0.5)]
    yield Grid("Gumbel, GEV", EXTREMES, [("gumbel", standard), *shapes], no_covariates(n))
    lognormals = [
        ("lognormal", {"meanlog": np.log(LOW) - z, "sdlog": 1}) for z in (-1, 0, 1, 2, 4, 10)
    ]
    yield Grid(
        "Pareto and lognormal tails",
        TAILS,
        [("pareto", {"shape": 1.5}), *lognormals],
        no_covariates(n),
        options=truncated,
    )
    yield Grid(
        "one, two and three components",
        MIXTURES,
        list(mixture_truths()),
        no_covariates(n),
        replicates=99,
    )
    slopes = [("varying", {**LINE, "sd:Intercept": 0, "sd:x": it}) for it in (0.01, se / 2, se, 1)]
    yield Grid(
        "constant and varying sd", SPREADS, [("constant", {**LINE, "sd": 1}), *slopes], covariate(n)
    )


def near_null(name, candidates, own, n=30, intercept=True):
    """A regression on x, with no slope and with slopes of up to a few standard errors."""
    level = {"Intercept": 0.5} if intercept else {}
    slopes = [("x", {**level, "x": slope, **own}) for slope in (0.01, 0.15, 0.5)]
    return Grid(name, candidates, [("1", {**level, **own}), *slopes], covariate(n))


CUTS = {"1|2": -1, "2|3": 0, "3|4": 1.5}
ORDINAL = regressions("ordinal", levels=[1, 2, 3, 4])
HURDLES = {name: models.hurdle(it) for name, it in regressions("negative_binomial").items()}
GRIDS = [
    *(grid for n in SIZES for grid in grids(n)),
    near_null("beta regressions", regressions("beta"), {"precision": 5}),
    near_null(
        "beta-binomial regressions", regressions("beta_binomial", trials=10), {"precision": 5}
    ),
    near_null("ordinal regressions", ORDINAL, CUTS, intercept=False),
    near_null("hurdle regressions", HURDLES, {"size": 2, "zero": 0.3}),
    Grid(
        "exponential, generalised Pareto",
        {"exponential": models.exponential(), "pareto": models.generalized_pareto(0)},
        [
            ("exponential", {"rate": 1}),
            *(("pareto", {"scale": 1, "shape": it}) for it in (-0.4, -0.1, 0.01, 0.2)),
        ],
        no_covariates(30),
    ),
]


def loop(sample, fit, rng, table):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for _ in range(3):
            fit(sample(rng, table), table)
    return 3


def race(name, candidates, sample, tool, fit, truth, table=no_covariates, **more):
    alternatives = {tool: partial(loop, sample, fit)}
    return Race(name, candidates, sample, alternatives, *truth, table, n=100, **more)


def times(rng, table):
    y = np.exp(0.5 * table.x.to_numpy()) * rng.weibull(1.5, len(table))
    return bj.censored(np.minimum(y, table.until.to_numpy()), y <= table.until.to_numpy())


def by_lifelines(y, table):
    import lifelines

    frame = table[["x"]].assign(y=y.y, event=y.event)
    fitters = (
        lifelines.WeibullAFTFitter,
        lifelines.LogNormalAFTFitter,
        lifelines.LogLogisticAFTFitter,
    )
    return [fitter().fit(frame, "y", "event").log_likelihood_ for fitter in fitters]


def inflated(rng, table):
    rate = rng.gamma(3, np.exp(0.5 + 0.5 * table.x.to_numpy()) / 3)
    return rng.poisson(rate) * (rng.random(len(table)) > 0.3)


def design(table):
    return np.column_stack([np.ones(len(table)), table.x])


def inflated_by_statsmodels(y, table):
    import statsmodels.api as sm

    kinds = (
        sm.Poisson,
        sm.NegativeBinomial,
        sm.ZeroInflatedPoisson,
        sm.ZeroInflatedNegativeBinomialP,
    )
    return [kind(y, design(table)).fit(disp=False, maxiter=200).llf for kind in kinds]


def hurdles_by_statsmodels(y, table):
    import statsmodels.api as sm

    zeros = sm.Logit(y == 0, np.ones(len(y))).fit(disp=False).llf
    rest = (sm.TruncatedLFNegativeBinomialP(y, design(table)[:, :width]) for width in (1, 2))
    return [zeros + model.fit(disp=False, maxiter=200).llf for model in rest]


def extremes_by_scipy(y, table):
    gumbel = stats.gumbel_r.fit(y)
    gev = stats.genextreme.fit(y, 0, loc=gumbel[0], scale=gumbel[1])
    return [stats.gumbel_r.logpdf(y, *gumbel).sum(), stats.genextreme.logpdf(y, *gev).sum()]


def tail(rng, table):
    normal = stats.truncnorm.rvs(np.log(LOW), np.inf, size=len(table), random_state=rng)
    return bj.truncated(np.exp(normal), low=LOW)


def tails_by_scipy(y, table):
    z = np.log(y.y)

    def loss(p):
        mean, sd = p[0], np.exp(p[1])
        return -np.sum(stats.norm.logpdf(z, mean, sd) - z) + len(z) * stats.norm.logsf(
            np.log(LOW), mean, sd
        )

    pareto = stats.pareto.logpdf(y.y, *stats.pareto.fit(y.y, floc=0, fscale=LOW)).sum()
    return [pareto, -optimize.minimize(loss, [z.mean(), np.log(z.std())]).fun]


def two_peaks(rng, table):
    return rng.normal(size=len(table)) + 3 * (rng.random(len(table)) > 0.4)


def by_scikit_learn(y, table):
    """With the fewest starts and the loosest tolerance that mostly reach our maxima."""
    from sklearn.mixture import GaussianMixture

    fitter = partial(
        GaussianMixture, covariance_type="tied", tol=1e-8, max_iter=10_000, reg_covar=0
    )
    fits = [
        fitter(count, n_init=starts).fit(y[:, None]) for count, starts in ((1, 1), (2, 1), (3, 3))
    ]
    return [len(y) * it.score(y[:, None]) for it in fits]


def fanning(rng, table):
    return (
        0.5
        + 0.5 * table.x.to_numpy()
        + np.exp(0.3 * table.x.to_numpy()) * rng.normal(size=len(table))
    )


def spreads_by_scipy(y, table):
    import statsmodels.api as sm

    x = design(table)
    line = sm.OLS(y, x).fit()

    def loss(p):
        return -stats.norm.logpdf(y, x @ p[:2], np.exp(x @ p[2:])).sum()

    return [line.llf, -optimize.minimize(loss, [*line.params, np.log(line.resid.std()), 0]).fun]


def shares(rng, table):
    mean = special.expit(0.5 + 0.5 * table.x.to_numpy())
    return rng.beta(5 * mean, 5 * (1 - mean))


def shares_by_statsmodels(y, table):
    from statsmodels.othermod.betareg import BetaModel

    return [BetaModel(y, design(table)[:, :width]).fit(disp=False).llf for width in (1, 2)]


def successes_by_scipy(y, table):
    def loss(x, p):
        mean, precision = special.expit(x @ p[1:]), np.exp(p[0])
        return -stats.betabinom.logpmf(y, 10, mean * precision, (1 - mean) * precision).sum()

    return [
        -optimize.minimize(partial(loss, design(table)[:, :width]), np.ones(1 + width)).fun
        for width in (1, 2)
    ]


def ratings(rng, table):
    return 1 + np.searchsorted(
        [*CUTS.values()], 0.5 * table.x.to_numpy() + rng.logistic(size=len(table))
    )


def ratings_by_statsmodels(y, table):
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    fitted = OrderedModel(y, table[["x"]].to_numpy(), distr="logit").fit(method="bfgs", disp=False)
    return [fitted.llnull, fitted.llf]


SPREAD = {"size": 3, "zero": 0.3}
RACES = [
    race(
        "regressions with extra zeros",
        with_zeros(partial(models.glm, "x")),
        inflated,
        "statsmodels",
        inflated_by_statsmodels,
        ("zeros, spread", LINE | SPREAD),
        covariate,
    ),
    race(
        "hurdle regressions",
        HURDLES,
        inflated,
        "statsmodels",
        hurdles_by_statsmodels,
        ("x", LINE | SPREAD),
        covariate,
    ),
    race(
        "Gumbel, GEV",
        EXTREMES,
        lambda rng, table: rng.gumbel(size=len(table)),
        "SciPy",
        extremes_by_scipy,
        ("gumbel", {"location": 0, "scale": 1}),
    ),
    race(
        "Pareto and lognormal tails",
        TAILS,
        tail,
        "SciPy",
        tails_by_scipy,
        ("lognormal", {"meanlog": 0, "sdlog": 1}),
        response=bj.truncated(low=LOW),
    ),
    race(
        "one to three components",
        MIXTURES,
        two_peaks,
        "scikit-learn",
        by_scikit_learn,
        ("2", {"mean1": 0, "mean2": 3, "weight1": 0.4, "sd": 1}),
        replicates=199,
    ),
    race(
        "constant and varying sd",
        SPREADS,
        fanning,
        "SciPy",
        spreads_by_scipy,
        ("varying", {**LINE, "sd:Intercept": 0, "sd:x": 0.3}),
        covariate,
    ),
    race(
        "beta regressions",
        regressions("beta"),
        shares,
        "statsmodels",
        shares_by_statsmodels,
        ("x", {**LINE, "precision": 5}),
        covariate,
    ),
    race(
        "beta-binomial regressions",
        regressions("beta_binomial", trials=10),
        lambda rng, table: rng.binomial(10, shares(rng, table)),
        "SciPy",
        successes_by_scipy,
        ("x", {**LINE, "precision": 5}),
        covariate,
    ),
    race(
        "ordinal regressions",
        ORDINAL,
        ratings,
        "statsmodels",
        ratings_by_statsmodels,
        ("x", {"x": 0.5, **CUTS}),
        covariate,
    ),
]
if find_spec("lifelines"):
    RACES.append(
        race(
            "censored regressions",
            {name: models.glm("x", name) for name in TIMES},
            times,
            "lifelines",
            by_lifelines,
            ("weibull", {"Intercept": 0, "x": 0.5, "shape": 1.5}),
            followed,
            response=bj.censored(at="until"),
        )
    )
