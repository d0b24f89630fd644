"""Predictions, quantiles, standard errors and derived values, against statsmodels and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bitsec_jax as bj
from bitsec_jax import models
from tests.sets import margin
from tests.test_subsets import DATA

NEW = pd.DataFrame(
    {"a": [-1, 0.5, 4], "b": [0, 1, -2], "g": ["w", "w", "u"], "w": [1, 2, 4]}, [7, 8, 9]
)


def same(found, expected, **tolerance):
    assert np.asarray(found) == pytest.approx(np.asarray(expected), **{"rel": 1e-5} | tolerance)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("left", "y", "back"), [("y", "y", lambda z: z), ("np.log(size)", "size", np.exp)]
)
def test_linear_intervals_are_exact(left, y, back, weighted):
    formula = f"{left} ~ a*g + center(b) + I(b**2)"
    theirs = smf.wls(formula, DATA, weights=DATA.w if weighted else 1).fit()
    ours = bj.fit(y, models.linear(formula, weights="w" if weighted else None), data=DATA)
    frame = back(theirs.get_prediction(NEW, weights=NEW.w if weighted else None).summary_frame(0.1))
    same(
        ours.predict(NEW.drop(columns="w"), level=0.9),
        frame[["mean", "mean_ci_lower", "mean_ci_upper"]],
    )
    same(
        ours.predict(NEW, level=0.9, interval="prediction"),
        frame[["mean", "obs_ci_lower", "obs_ci_upper"]],
    )
    assert list(ours.predict(NEW).index) == [7, 8, 9]
    table = ours.estimates().loc[theirs.params.index]
    same(table, np.column_stack([theirs.params, theirs.bse, theirs.conf_int()]))


@pytest.mark.parametrize(
    ("y", "ours", "family", "tolerance"),
    [
        ("hit", ("binomial",), sm.families.Binomial(), 1e-4),
        ("hit", ("binomial", "probit"), sm.families.Binomial(sm.families.links.Probit()), 1e-3),
        ("count", ("poisson",), sm.families.Poisson(), 1e-4),
    ],
)
@pytest.mark.slow(keep=[0])
def test_glm_intervals_are_the_large_sample_ones(y, ours, family, tolerance):
    data = DATA.astype({"hit": int})
    theirs = smf.glm(f"{y} ~ a + b + g", data, family=family).fit(method="newton")
    fit = bj.fit(y, models.glm("a + b + g", *ours), data=data)
    frame = theirs.get_prediction(NEW).summary_frame()
    same(fit.predict(NEW), frame[["mean", "mean_ci_lower", "mean_ci_upper"]], rel=tolerance)
    expected = np.column_stack([theirs.params, theirs.bse, theirs.conf_int()])
    same(fit.estimates().loc[theirs.params.index], expected, rel=tolerance)


@pytest.mark.parametrize(
    ("y", "model", "frozen"),
    [
        ("size", models.gamma(), lambda p: stats.gamma(p["shape"], scale=p["scale"])),
        ("size", models.weibull(), lambda p: stats.weibull_min(p["shape"], scale=p["scale"])),
        (
            "size",
            models.lognormal(),
            lambda p: stats.lognorm(p["sdlog"], scale=np.exp(p["meanlog"])),
        ),
        ("size", models.loglogistic(), lambda p: stats.fisk(p["shape"], scale=p["scale"])),
        ("size", models.exponential(), lambda p: stats.expon(scale=1 / p["rate"])),
        ("w", models.pareto(), lambda p: stats.pareto(p["shape"], scale=p["scale"])),
        (
            "size",
            models.generalized_pareto(0),
            lambda p: stats.genpareto(p["shape"], 0, p["scale"]),
        ),
        ("size", models.gev(), lambda p: stats.genextreme(-p["shape"], p["location"], p["scale"])),
        ("y", models.gumbel(), lambda p: stats.gumbel_r(p["location"], p["scale"])),
        ("y", models.normal(), lambda p: stats.norm(p["mean"], p["sd"])),
        ("y", models.laplace(), lambda p: stats.laplace(p["location"], p["scale"])),
        ("y", models.student_t(df=4), lambda p: stats.t(4, p["location"], p["scale"])),
        ("count", models.poisson(), lambda p: stats.poisson(p["rate"])),
        ("count", models.binomial(60), lambda p: stats.binom(60, p["prob"])),
        (
            "count",
            models.negative_binomial(),
            lambda p: stats.nbinom(p["size"], p["size"] / (p["size"] + p["mean"])),
        ),
    ],
    ids=lambda it: repr(it) if hasattr(it, "call") else "",
)
@pytest.mark.slow(keep=[0, 6])
def test_means_and_quantiles_of_distributions(y, model, frozen):
    fit = bj.fit(y, model, data=DATA)
    for chance, expected in (None, frozen(fit.params).mean()), (0.99, frozen(fit.params).ppf(0.99)):
        ((value, low, high),) = fit.predict(quantile=chance).to_numpy()
        assert value == pytest.approx(expected, rel=1e-6)
        assert low <= value <= high and low < high


def test_a_return_levels_interval_covers():
    exact, rng = stats.gumbel_r.ppf(0.99), np.random.default_rng(0)
    found = pd.concat(
        bj.fit(y, models.gumbel()).predict(quantile=0.99) for y in rng.gumbel(size=(300, 60))
    )
    assert np.mean((found.low < exact) & (exact < found.high)) == pytest.approx(
        0.95, abs=margin(0.95, 300, 3)
    )


def test_median_survival_is_of_the_true_times():
    fit = bj.fit(bj.censored("size", event="w > 1.5"), models.glm("a", "weibull"), data=DATA)
    scale = np.exp(fit.params["Intercept"] + fit.params["a"] * NEW.a)
    same(fit.predict(NEW, quantile=0.5).fit, scale * np.log(2) ** (1 / fit.params["shape"]))
    exact = stats.weibull_min(fit.params["shape"], scale=scale[8]).interval(0.95)
    same(fit.predict(NEW, interval="prediction").loc[8, ["low", "high"]], exact, rel=0.15)


@pytest.mark.slow
def test_a_truncated_model_predicts_what_could_be_recorded():
    fit = bj.fit(bj.truncated("size", low=3, drop=True), models.lognormal(), data=DATA)
    whole = stats.lognorm(fit.params["sdlog"], scale=np.exp(fit.params["meanlog"]))
    same(fit.predict(quantile=0.9).fit, [whole.isf(0.1 * whole.sf(3))])
    same(fit.predict().fit, [whole.expect(lb=3, conditional=True)], rel=0.02)


def own_line(mean):
    def simulate(key, params, design):
        return mean(params, design) + params["sd"] * jax.random.normal(key, (design.n,))

    def loglik(params, y, design):
        return jax.scipy.stats.norm.logpdf(y, mean(params, design), params["sd"])

    return bj.Model(
        simulate, loglik, {"sd": 1.0}, {"sd": (0, None)}, formulas={"beta": "center(a) + g"}
    )


def line(p, prefix=""):
    return p[f"{prefix}Intercept"] + p[f"{prefix}a"] * NEW.a


CASES = {
    "mixed": ("y", models.mixed("a", "g"), line),
    "ar": ("y", models.linear("a", ar=1), line),
    "varying sd": ("y", models.linear("a", sd="b"), line),
    "fixed": ("y", models.linear("a + offset(b)", a=1), lambda p: line(p) + NEW.b),
    "gev": (
        "y",
        models.gumbel(location="a"),
        lambda p: line(p, "location:") + np.euler_gamma * p["scale"],
    ),
    "offset": (
        "count",
        models.glm("a", "poisson", offset="log(w)"),
        lambda p: NEW.w * np.exp(line(p)),
    ),
    "zeros": (
        "count",
        models.zero_inflated(models.glm("a", "poisson")),
        lambda p: (1 - p["zero"]) * np.exp(line(p)),
    ),
    "hurdle": (
        "count",
        models.hurdle(models.glm("a", "poisson")),
        lambda p: (1 - p["zero"]) * np.exp(line(p)) / -np.expm1(-np.exp(line(p))),
    ),
    "knots": (
        "y",
        models.segmented("a", [0]),
        lambda p: p["intercept"] + p["slope"] * NEW.a + p["change1"] * NEW.a.clip(0),
    ),
    "break": (
        "y",
        models.segmented("a", 1),
        lambda p: (
            p["intercept"] + p["slope"] * NEW.a + p["change1"] * (NEW.a - p["break1"]).clip(0)
        ),
    ),
    "curve by group": (
        "size",
        models.nonlinear("top * exp(k * a)", {"top": 4, "k": 0.1}, top="g"),
        lambda p: (p["top:Intercept"] + p["top:g[T.w]"] * (NEW.g == "w")) * np.exp(p["k"] * NEW.a),
    ),
    "function": (
        "size",
        models.nonlinear(lambda p, d: p["top"] * jnp.exp(p["k"] * d["a"]), {"top": 4, "k": 0.1}),
        lambda p: p["top"] * np.exp(p["k"] * NEW.a),
    ),
    "mixture": ("y", models.mixture(2), lambda p: np.full(3, DATA.y.mean())),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow(keep=[0, 5])
def test_every_family_predicts(name):
    y, model, mean = CASES[name]
    fit = bj.fit(y, model, data=DATA)
    found, wide = fit.predict(NEW), fit.predict(NEW, interval="prediction")
    same(found.fit, mean(fit.params), rel=1e-4)
    assert ((found.low < found.fit) & (found.fit < found.high)).all()
    assert (wide.high - wide.low > found.high - found.low)[:2].all()
    table = fit.estimates()
    assert ((table.lower <= table.estimate) & (table.estimate <= table.upper)).all()


def test_a_curves_standard_errors_are_near_scipys():
    fit = bj.fit("size", models.nonlinear("top * exp(k * a)", {"top": 4, "k": 0.1}), data=DATA)
    _, covariance = optimize.curve_fit(lambda a, top, k: top * np.exp(k * a), DATA.a, DATA["size"])
    same(fit.estimates().se[["top", "k"]], np.sqrt(np.diag(covariance)), rel=0.1)


@pytest.mark.slow
def test_ordered_levels():
    data = DATA.assign(grade=pd.qcut(DATA.y, 3, [1, 2, 5]).astype(int))
    theirs = OrderedModel(data.grade, data[["a", "b"]], distr="logit").fit(method="newton", disp=0)
    fit = bj.fit("grade", models.glm("a + b", "ordinal"), data=data)
    chances = np.asarray(theirs.predict(NEW[["a", "b"]]))
    same(fit.predict(NEW).fit, chances @ [1, 2, 5], rel=1e-4)
    same(fit.predict(NEW, quantile=0.5).fit, np.take([1, 2, 5], (chances.cumsum(1) < 0.5).sum(1)))
    same(fit.estimates().se[["a", "b"]], theirs.bse[["a", "b"]], rel=1e-3)


@pytest.mark.slow
def test_a_users_model_predicts_by_simulation():
    fit = bj.fit("y", own_line(lambda p, d: d["beta"] @ p["beta"]), data=DATA)
    exact = bj.fit("y", models.linear("a + g"), data=DATA).predict(NEW)
    same(fit.predict(NEW), exact, abs=0.06)
    assert fit.estimates().index[-1] == "beta[g[T.w]]"


@pytest.mark.parametrize(
    "model",
    [
        models.nonlinear(lambda p, d: p["k"] * (d["a"] - d["a"].mean()), {"k": 1}),
        models.linear("I(a.rank())"),
    ],
    ids=["a function", "a term"],
)
def test_a_model_that_looks_at_other_rows_is_refused(model):
    with pytest.raises(bj.InputError, match="depends on the other rows"):
        bj.fit("y", model, data=DATA).predict(NEW)


def test_rows_are_predicted_alike_in_any_number_and_a_gap_stays_one():
    fit = bj.fit("y", models.linear("bs(a, df=4) + poly(b, 2) + g"), data=DATA)
    many = pd.concat([DATA] * 4, ignore_index=True)
    many.loc[1, "b"] = np.nan
    found = fit.predict(many)
    assert found.loc[1].isna().all()
    same(found[240:], fit.predict())
    same(found[:1], fit.predict({name: [it] for name, it in DATA.iloc[0].items()}))


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (NEW.assign(g="z"), {}, "g is 'z' in new row 1, a level that the data do not have"),
        (NEW.drop(columns="a"), {}, "lack 'a'"),
        (NEW.assign(a="high"), {}, "holds numbers in the data"),
        (NEW.drop(columns="w"), {"interval": "prediction"}, "depends on w"),
        (NEW, {"interval": "predict"}, "Did you mean 'prediction'"),
        (NEW, {"quantile": 99}, "between 0 and 1"),
    ],
)
def test_bad_rows(rows, options, cause):
    with pytest.raises(bj.InputError, match=cause):
        bj.fit("y", models.linear("a + g", weights="w"), data=DATA).predict(rows, **options)


def test_an_unseen_number_is_no_level():
    fit = bj.fit("y", models.linear("C(k)"), data=DATA.assign(k=np.resize([1, 2], 80)))
    assert fit.predict({"k": [2.0]}).fit[0] == pytest.approx(DATA.y[1::2].mean())
    with pytest.raises(bj.InputError, match="is 3 in a new row, a level that the data do not"):
        fit.predict({"k": [2, 3]})


def test_a_model_with_nothing_to_estimate():
    fit = bj.fit("y", models.normal(mean=0, sd=1), data=DATA)
    same(fit.predict(quantile=0.975), [[1.959964] * 3])
    same(fit.predict(interval="prediction"), [[0, -1.96, 1.96]], abs=0.05)
    assert fit.estimates().empty


def test_separation_leaves_wide_limits():
    fit = bj.fit([0, 0, 0, 1, 1, 1], models.glm("a", "binomial"), data={"a": [1, 2, 3, 4, 5, 6]})
    found = fit.predict({"a": [0, 3.2, 9]})
    assert (found.low < 0.01).all() and (found.high > 0.99).all()


def test_an_ed50_is_near_fiellers():
    theirs = smf.logit("hit ~ a", DATA.astype({"hit": int})).fit(disp=0)
    beta, covariance = theirs.params.to_numpy(), theirs.cov_params().to_numpy()

    def excess(dose):
        return (beta @ [1, dose]) ** 2 - special.ndtri(0.975) ** 2 * (
            [1, dose] @ covariance @ [1, dose]
        )

    ed50 = -beta[0] / beta[1]
    fieller = [ed50, optimize.brentq(excess, -50, ed50), optimize.brentq(excess, ed50, 50)]
    fit = bj.fit("hit", models.glm("a", "binomial"), data=DATA)
    same(fit.derive("-Intercept / a"), fieller, abs=0.05 * (fieller[2] - fieller[1]))
    same(fit.derive(lambda p: [-p["Intercept"] / p["a"], 0]).iloc[0], fit.derive("-Intercept / a"))
    with pytest.raises(bj.InputError, match="Did you mean 'Intercept'"):
        fit.derive("intercept / a")


def test_a_ratio_whose_divisor_may_be_zero_has_no_limits():
    fit = bj.fit("y", models.linear("a + b + c"), data=DATA)
    assert fit.estimates().lower["c"] < 0 < fit.estimates().upper["c"]
    assert list(fit.derive("a / c")[["low", "high"]]) == [-np.inf, np.inf]


@pytest.mark.slow
def test_an_average_of_families_takes_in_each_plausible_ones_interval():
    candidates = {it: getattr(models, it)() for it in ("gamma", "weibull", "lognormal")}
    result = bj.select("size", candidates, data=DATA, replicates=199)
    each = pd.concat({it: result.predict(model=it, quantile=0.99) for it in candidates}).droplevel(
        1
    )
    plausible = each.loc[result.plausible]
    expected = [result.weights() @ each.fit, plausible.low.min(), plausible.high.max()]
    same(result.predict(quantile=0.99).iloc[0], expected)
    with pytest.raises(bj.InputError, match="nothing but their terms"):
        result.averaged()
    with pytest.raises(bj.InputError, match="undefined at the estimates of lognormal"):
        result.derive("shape")
