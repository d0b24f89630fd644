import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.engine import kernels
from bitsec_jax.numerics import programs
from tests import baseline
from tests.sets import LINE_CUBIC, NORMALS, WALKS, counting, margin, sample

X = counting(50)


def curved(seed, bend):
    return sample(seed) + bend * ((X.x.to_numpy() - 25) / 25) ** 2


def f_test(y):
    line, cubic = (np.polyfit(X.x, y, degree, full=True)[1][0] for degree in (1, 3))
    return stats.f.sf((line - cubic) / 2 / (cubic / 46), 2, 46)


@pytest.mark.parametrize("rule", ["strict", "thesis"])
@pytest.mark.parametrize("seed", range(4))
def test_the_smaller_models_p_value_is_the_f_tests(rule, seed):
    y = curved(seed, 1.9)
    result = bj.select(y, LINE_CUBIC, data=X, rule=rule, replicates=20_000, seed=seed)
    assert result.best == "cubic"
    assert result.p_value == pytest.approx(f_test(y), abs=margin(f_test(y), 20_000) + 1e-4)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_model_that_contains_the_best_is_never_ruled_out(seed):
    y = curved(seed, 0)
    result = bj.select(y, LINE_CUBIC, data=X, seed=seed)
    assert (result.best, result.p_value, result.decision) == ("line", 1, None)
    assert result.rivals["cubic"].contains_best
    assert "line is a special case of cubic" in str(result)


@pytest.mark.parametrize("rule", ["strict", "thesis"])
@pytest.mark.parametrize(
    ("candidates", "build", "y"),
    [(NORMALS, baseline.normals, sample(5)), (WALKS, baseline.walks, sample(6, 15).cumsum())],
    ids=["normals", "walks"],
)
def test_p_values_match_the_numpy_reference(rule, candidates, build, y):
    best, expected = baseline.p_values(y, build(len(y)), rule, 20_000, np.random.default_rng(0))
    result = bj.select(y, candidates, rule=rule, replicates=20_000)
    assert result.best == list(candidates)[best]
    for name, p in zip(candidates, expected, strict=True):
        if name != result.best:
            assert result.rivals[name].p_value == pytest.approx(p, abs=margin(p, 10_000) + 1e-4)


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("rule", ["strict", "thesis"])
def test_thresholds_p_values_and_verdicts_agree(rule, smooth):
    for seed in range(12):
        alpha = [0.01, 0.05, 0.2][seed % 3]
        result = bj.select(sample(seed), NORMALS, rule=rule, alpha=alpha, seed=seed, smooth=smooth)
        for name, rival in result.rivals.items():
            beyond = (rival.observed - rival.threshold) * (1 if rule == "strict" else -1) > 0
            assert beyond == (rival.p_value <= alpha) == (name not in result.plausible)
        assert (result.plausible == [result.best]) == (result.p_value <= alpha)
        assert result.simplest == min(result.plausible, key=result.k.get)


def test_the_thesiss_threshold_is_the_alpha_prime_quantile_given_a_win():
    rival = bj.select(sample(3, mean=1, sd=1.6), NORMALS, rule="thesis").rivals["N1"]
    assert rival.p_best_wins == len(rival.conditional_differences) / 1999
    assert rival.p_best_wins == pytest.approx(stats.chi2.sf(2, 1), abs=0.04)
    assert rival.alpha_prime == pytest.approx(0.05 / rival.p_best_wins)
    below = np.mean(rival.conditional_differences < rival.thesis_threshold)
    assert below == pytest.approx(rival.alpha_prime, abs=2 / len(rival.conditional_differences))


def test_the_correction_matches_the_truncated_normal():
    """With sd known, N0 wins when |z| < sqrt(2), so the mean refit is a truncated normal's."""
    y = sample(0)
    y += 0.1 - y.mean()
    pair = {name: NORMALS[name] for name in ("N0", "N1")}
    corrected = bj.select(y, pair, replicates=20_000).rivals["N1"].corrected["mean"]
    se, z = 50**-0.5, 0.1 * 50**0.5
    refits = stats.truncnorm(-(2**0.5) - z, 2**0.5 - z, 0.1, se)
    assert corrected == pytest.approx(0.2 - refits.mean(), abs=4 * refits.std() / 14_000**0.5)


def test_rules_without_a_bootstrap():
    y = sample(0, mean=0.45)
    best, delta10 = (bj.select(y, NORMALS, rule=rule) for rule in ("best", "delta10"))
    assert (best.decision, best.simulated) == (best.best, 0)
    assert (delta10.decision, delta10.plausible) == (None, ["N1", "N2"])
    assert bj.select(3 * y, NORMALS, rule="delta10").decision == "N2"


def test_a_users_criterion_preference_and_decision():
    y = sample(0, mean=0.45)
    own = bj.select(y, NORMALS, criterion=lambda loglik, k, n: -2 * loglik + k * jnp.log(n))
    assert own.table().equals(bj.select(y, NORMALS, criterion="bic").table())
    result = bj.select(
        y,
        NORMALS,
        preference=lambda scores: jnp.argmax(scores <= scores.min() + 100),
        rule=lambda evidence, alpha: evidence.delta(evidence.best) > 0,
    )
    assert result.best == result.decision == "N0"
    assert pickle.loads(pickle.dumps(result)).table().equals(result.table())


def test_negligible_drift_lets_a_random_walk_be_decided():
    steps = sample(0, 300, 0, 1)
    y = (steps - steps.mean() + 0.03).cumsum()
    assert bj.select(y, WALKS).decision is None
    result = bj.select(y, WALKS, negligible={"directed": {"drift": (-0.16, 0.16)}})
    z, edge = np.sqrt(300) * np.array([0.03, 0.16]) / steps.std()
    exact = stats.norm.cdf(z - edge) - stats.norm.cdf(-z - edge)
    assert result.decision == "random"
    assert result.p_value == pytest.approx(exact, abs=margin(exact, 1999))


def test_sequential_sampling_spends_its_replicates_near_alpha():
    results = {}
    for bend in (1.9, 9):
        y = curved(3, bend)
        result = results[bend] = bj.select(y, LINE_CUBIC, data=X, alpha=0.05, risk=1e-3)
        assert result.rivals["line"].settled
        assert (result.decision == "cubic") == (f_test(y) <= 0.05)
    near = bj.select(
        curved(3, 1.9), LINE_CUBIC, data=X, alpha=1.2 * f_test(curved(3, 1.9)), risk=1e-3
    )
    assert len(results[9].rivals["line"].differences) < 500
    assert len(near.rivals["line"].differences) > 1999
    assert near.decision == "cubic"


@pytest.mark.parametrize(("scale", "offset"), [(1e9, 0), (1e-9, 0), (3, 1e6)])
def test_units_and_offsets_change_nothing(scale, offset):
    walks = {"s": models.stasis(), "r": models.random_walk(), "d": models.directed_walk()}
    for candidates, y in ((walks, sample(1).cumsum()), (LINE_CUBIC, curved(0, 1.5))):
        plain = bj.select(y, candidates, data=X).table()
        moved = bj.select(scale * y + offset, candidates, data=12 * X + 1990).table()
        columns = ["delta", "p_value", "threshold"]
        pd.testing.assert_frame_equal(plain[columns], moved[columns], atol=1e-5)


def test_the_seed_and_only_the_seed_decides():
    first, again, other = (bj.select(sample(0), NORMALS, seed=s).table() for s in (5, 5, 2**32 + 5))
    assert first.equals(again)
    assert not first.equals(other)


def test_new_data_alpha_values_and_rebuilt_models_compile_nothing(monkeypatch):
    monkeypatch.setattr(programs, "MOST_LOOPS", 10**6)  # so that no other test's are dropped

    def run(seed, n, sd):
        rebuilt = {"a": models.linear("x", sd=sd), "b": models.linear("x + I(x**2)")}
        data = {"x": sample(seed, n) + 3}
        for bend in (0, 5):  # so that each model is the rival once
            y = sample(seed + 1, n, sd=sd) + bend * data["x"] ** 2
            bj.select(y, rebuilt, data=data, alpha=0.1 / sd, seed=seed)
        bj.study(rebuilt, truth="a", params={"Intercept": sd, "x": seed}, data=data, trials=50 * sd)

    def traces():
        return {k: f._cache_size() for k, f in vars(kernels).items() if hasattr(f, "_cache_size")}

    run(0, 40, 1)
    before = traces()
    run(7, 77, 2)
    assert traces() == before
    assert before["refit"] > 0


def test_the_callers_jax_settings_are_left_alone():
    program = """
import jax
before = dict(jax.config.values)
import bitsec_jax as bj
bj.compare([1, 2, 4], {"a": bj.models.normal(), "b": bj.models.normal(sd=1)})
assert jax.config.values == before and jax.numpy.ones(1).dtype == "float32"
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_callers_jax_settings_change_no_result():
    expected = bj.select(sample(0), NORMALS).table()
    with jax.default_prng_impl("rbg"), jax.numpy_rank_promotion("raise"):
        assert bj.select(sample(0), NORMALS).table().equals(expected)


def test_data_in_every_container_give_one_answer():
    y = np.round(10 * sample(0, 12))
    columns = {"höhe (m)": np.arange(12), "wet": [True, False, False] * 4, "site": list("aabb") * 3}
    model = models.linear("`höhe (m)` + wet + site")
    expected = bj.fit(y, model, data=columns).loglik
    frame = pd.DataFrame({**columns, "y": y.astype(int)}, index=list("abcdefghijkl"))
    for response, data in [
        (list(y), columns),
        (jnp.asarray(y), frame),
        (frame.y, frame.astype({"site": "category"})),
        ("y", frame.convert_dtypes()),
        ("y", pl.DataFrame({**columns, "y": y}).cast({"site": pl.Categorical})),
        (pl.Series(y), pl.DataFrame(columns)),
    ]:
        assert bj.fit(response, model, data=data).loglik == pytest.approx(expected)
