"""All subsets: one program fits them as each would be fitted alone, and tests their terms."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.engine.stages import Source, Stage
from bitsec_jax.problem import progress
from bitsec_jax.problem.subsets import prepare_subsets
from bitsec_jax.selection import sweeping
from tests.sets import margin

TERMS = "a + b + c + d + e"


def table(n=80, seed=0):
    rng = np.random.default_rng(seed)
    found = pd.DataFrame(rng.normal(size=(n, 5)) + rng.normal(size=(n, 1)), columns=list("abcde"))
    eta = 0.7 * found.a - 0.4 * found.b
    return found.assign(
        g=np.resize(["u", "v", "w"], n),
        w=rng.uniform(1, 3, n),
        y=eta + rng.normal(size=n),
        size=rng.gamma(4, np.exp(eta / 2)),
        hit=rng.random(n) < 1 / (1 + np.exp(-2 * eta)),
        count=rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta / 2))) * (rng.random(n) < 0.8),
    )


DATA = table()


def test_names_and_rules():
    assert list(models.subsets(models.linear("a*b"))) == ["1", "a", "b", "a + b", "a + b + a:b"]
    kept = models.subsets(models.linear("a*b + c + d"), keep="b:a", most=4)
    assert list(kept) == ["a + b + a:b", "a + b + c + a:b", "a + b + d + a:b"]
    assert len(models.subsets(models.linear(" + ".join(f"x{i}" for i in range(30))), most=2)) == 466
    rates = models.subsets(models.glm("count ~ `body mass` + offset(log(t))", "poisson"))
    assert repr(rates["1"]) == "glm('count ~ 1 + offset(log(t))', 'poisson', 'log')"
    assert list(rates) == ["1", "`body mass`"]


@pytest.mark.parametrize(
    ("model", "without"),
    [
        (models.mixed("a + b", "g"), models.mixed("b", "g")),
        (models.linear("a + b", ar=1), models.linear("b", ar=1)),
        (models.linear("a + b", sd="c"), models.linear("b", sd="c")),
        (models.gumbel(location="a + b"), models.gumbel(location="b")),
        (models.hurdle(models.glm("a + b", "poisson")), models.hurdle(models.glm("b", "poisson"))),
    ],
    ids=repr,
)
def test_every_model_with_a_formula_has_subsets(model, without):
    found = models.subsets(model)
    assert (len(found), repr(found["b"])) == (4, repr(without))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: models.subsets(models.gamma()), "with a formula"),
        (lambda: models.subsets(models.linear("y ~ .")), "Write the terms out"),
        (lambda: models.subsets(models.linear("age + sex"), keep="ages"), "Did you mean 'age'"),
        (lambda: models.subsets(models.linear("a + b"), keep="a + b", most=1), "are kept"),
        (lambda: models.subsets(models.linear("+".join(f"x{i}" for i in range(40)))), "most="),
        (
            lambda: bj.select(
                "y", models.subsets(models.linear("+".join(f"x{i}" for i in range(14))))
            ),
            "use compare",
        ),
        (
            lambda: bj.select(
                "y", models.subsets(models.mixed("+".join("abcdefhi"), "g")), rule="closest"
            ),
            "limit of 200",
        ),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(bj.InputError, match=cause):
        call()


@pytest.mark.parametrize(
    ("y", "build", "terms"),
    [
        ("y", models.linear, "a + g*b + c + poly(d, 2)"),
        ("y", models.linear, "a + b + I(a - b) + c + d"),
        ("y", models.linear, "0 + " + TERMS),
        ("size", lambda it: models.linear(f"log(size) ~ {it}", weights="w"), TERMS),
        ("hit", lambda it: models.glm(it, "binomial"), "a + b + c + d + g"),
        ("size", lambda it: models.glm(it, "gamma"), TERMS),
        ("count", lambda it: models.glm(it, "negative_binomial", offset="log(w)"), TERMS),
        ("count", lambda it: models.zero_inflated(models.glm(it, "poisson")), TERMS),
        (bj.censored("size", event="w > 1.5"), lambda it: models.glm(it, "weibull"), TERMS),
    ],
    ids=[
        "levels",
        "aliased",
        "no intercept",
        "weighted",
        "logistic",
        "gamma",
        "nb",
        "zeros",
        "censored",
    ],
)
@pytest.mark.slow(keep=[0, 3])
def test_a_sweep_gives_each_models_own_fit(y, build, terms):
    candidates = models.subsets(build(terms))
    swept = bj.compare(y, candidates, data=DATA, criterion="aicc")
    assert prepare_subsets(y, candidates, DATA)
    for name in [it for it in candidates if it.count("+") == 2][:6]:
        alone = bj.fit(y, build(name), data=DATA)
        assert (swept.k[name], swept.loglik[name]) == (
            alone.k,
            pytest.approx(alone.loglik, abs=1e-6),
        )
        assert swept.params[name] == pytest.approx(alone.params, abs=1e-4, rel=1e-4)


def test_weights_terms_and_averages_match_statsmodels():
    candidates = models.subsets(models.linear(TERMS))
    fits = {name: smf.ols(f"y ~ {name}", DATA).fit() for name in candidates}
    aic = pd.Series({name: it.aic for name, it in fits.items()})
    weights = np.exp(-aic / 2) / np.exp(-aic / 2).sum()
    coefficients = pd.DataFrame({name: it.params for name, it in fits.items()})
    result = bj.select("y", candidates, data=DATA)
    assert result.weights().to_dict() == pytest.approx(weights.to_dict())
    assert result.terms().weight.to_dict() == pytest.approx(
        (coefficients.notna() @ weights).drop("Intercept").to_dict()
    )
    averaged = result.averaged().drop("sd")
    assert averaged.fit.to_dict() == pytest.approx((coefficients.fillna(0) @ weights).to_dict())
    assert result.derive("c").to_dict() == pytest.approx(averaged.loc["c"].to_dict())
    whole = fits[TERMS].conf_int()
    assert (averaged.low <= whole[0] + 1e-9).all() and (averaged.high >= whole[1] - 1e-9).all()
    predicted = sum(weights[name] * it.predict(DATA[:5]) for name, it in fits.items())
    assert list(result.predict(DATA[:5]).fit) == pytest.approx(list(predicted))
    for term, row in result.terms().iterrows():
        without = [it for it in candidates if term not in it]
        assert row.p_value == max(result.p_values[it] for it in without)
        assert row.needed == (not set(without) & set(result.plausible))


@in_float64
@pytest.mark.parametrize(("y", "family"), [("y", None), ("hit", "binomial")])
def test_the_shortcuts_count_the_same_hits_as_fitting_every_subset(y, family):
    candidates = models.subsets(models.glm(TERMS, family) if family else models.linear(TERMS))
    swept = sweeping.compare(prepare_subsets(y, candidates, DATA[:30]), "aic", 0, 40)
    sweep, penalties = swept.sweep, swept.scores + 2 * swept.loglik
    stage = Stage(sweep.candidates, sweep.trials, 1, 40)
    for rival in 3, 7, 17:
        at = Source(0, {name: it[[rival]] for name, it in swept.params.items()})
        drawn = np.asarray(stage.simulate(at, 0)[0]) if family else None
        if family:
            scores = np.array(
                [list(bj.compare(it, candidates, data=DATA[:30]).scores.values()) for it in drawn]
            )
        else:
            whole = stage.block(at, 0).fits[0].params
            z, n = np.asarray(whole["coef"][0]), 30
            fitted = [
                np.linalg.lstsq(x, z.T)[1]
                for x in (sweep.columns.coordinates[:, it] for it in sweep.chosen)
            ]
            squares = np.array([it if it.size else np.zeros(40) for it in fitted]).T
            scores = n * np.log(squares + n * np.asarray(whole["sd"][0])[:, None] ** 2) + penalties
        deltas = scores[:, rival] - np.delete(scores, rival, axis=1).min(axis=1)
        for gap in 0.5, 2.5, 5.0:
            assert list(sweep.loses_by(gap, rival, penalties, stage, at, 0)) == list(deltas >= gap)


@pytest.mark.slow
def test_a_sweep_agrees_with_the_general_engine_on_clear_verdicts():
    candidates = models.subsets(models.linear(TERMS))
    swept = bj.select("y", candidates, data=DATA)
    general = bj.select("y", {it: models.linear(it) for it in candidates}, data=DATA)
    assert len(swept.plausible) > 1
    for name, p in general.p_values.items():
        assert 0.025 < p < 0.1 or (swept.p_values[name] > 0.05) == (p > 0.05)
    assert (swept.largest, swept.margins) == (general.largest, pytest.approx(general.margins))
    pd.testing.assert_frame_equal(swept.estimates(), general.estimates())


@pytest.mark.slow
def test_a_needless_term_is_seldom_needed():
    candidates, rng = models.subsets(models.linear(TERMS)), np.random.default_rng(1)
    draws = 0.3 * DATA.a.to_numpy()[:30] + rng.normal(size=(200, 30))
    found = [bj.select(it, candidates, data=DATA[:30], replicates=99, check=False) for it in draws]
    assert np.mean([it.terms().needed.drop("a").any() for it in found]) < 0.05 + margin(
        0.05, 200, 2
    )
    assert np.mean([it.p_values["a"] <= 0.05 for it in found]) < 0.05 + margin(0.05, 200, 2)
    assert np.mean([it.best not in ("1", "a") for it in found]) > 0.3


@pytest.mark.slow
def test_a_thousand_subsets_fit_a_page_and_a_pickle(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(100, 10))).add_prefix("x")
    y = data.x0 + data.x1 + data.x2 + rng.normal(size=100)
    result = bj.select(y, models.subsets(models.linear(" + ".join(data))), data=data, replicates=99)
    assert list(result.terms().query("needed").index.sort_values()) == ["x0", "x1", "x2"]
    assert len(str(result).splitlines()) < 50
    assert result.methods().startswith("Of 1,024 models") and len(result.methods()) < 1500
    assert max(result.plot(it).figure.get_figheight() for it in (None, "weights", "fits")) < 6
    result.report(path := tmp_path / "report.html")
    assert "Averaged by weight" in path.read_text()
    opened = pickle.loads(pickle.dumps(result))
    assert str(opened) == str(result)
    assert opened.predict(data[:2]).equals(result.predict(data[:2]))


def test_a_slow_select_shows_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setattr(progress, "watched", lambda: True)
    for terms in TERMS, "a + b":
        bj.select("y", models.subsets(models.linear(terms)), data=DATA)
        assert "left" in capsys.readouterr().err


def test_a_few_from_a_large_set_are_their_own_models():
    large = models.subsets(models.glm("a + b + c + d + e + g + w + I(a**2)", "ordinal"))
    grades = pd.qcut(DATA.y, 3, labels=False)
    assert bj.compare(grades, {it: large[it] for it in ("a", "a + b")}, data=DATA).k == {
        "a": 3,
        "a + b": 4,
    }


def test_a_negligible_gain_decides_among_subsets():
    data = table(2000)
    result = bj.select("y", models.subsets(models.linear(TERMS)), data=data, negligible=0.02)
    assert result.decision == "a + b"


@pytest.mark.slow
def test_limits_do_not_move_with_the_seed():
    pair = {it: models.glm(it, "binomial") for it in ("a", "a + b", "a + c")}
    tables = [
        bj.select("hit", pair, data=DATA[:40], seed=it, check=False).estimates() for it in (0, 1)
    ]
    moved = (tables[0] - tables[1])[["lower", "upper"]].abs().max(axis=1)
    assert (moved < (tables[0].upper - tables[0].lower) / 10).all()


@pytest.mark.slow
def test_conditional_limits_cover_when_their_model_wins():
    x, rng = DATA[:30], np.random.default_rng(0)
    pair = {it: models.linear(it) for it in ("a", "b", "a + b")}
    covered, usual = [], []
    for y in 0.1 * x.b.to_numpy() + x.a.to_numpy() + rng.normal(size=(400, 30)):
        if (result := bj.select(y, pair, data=x, rule="best", check=False)).best == "a + b":
            for hits, found in (covered, result), (usual, bj.fit(y, pair["a + b"], data=x)):
                row = found.estimates().loc["b"]
                hits.append(row.lower < 0.1 < row.upper)
    assert np.mean(covered) == pytest.approx(0.95, abs=margin(0.95, len(covered), 3))
    assert np.mean(usual) < 0.88
