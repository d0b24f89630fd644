"""Replicates are recorded as the data were."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models
from bitsec_jax.numerics.rounding import Grid, rounding_of

SHAPES = {"normal": models.normal(), "laplace": models.laplace()}
COARSE = np.repeat(np.arange(8.0, 13), [6, 23, 40, 28, 3])

# Ways to record the same latent values, of sd 1.
EVEN = {
    "units": np.round,
    "halves": lambda y: np.round(2 * y) / 2,
    "tenths": lambda y: np.round(y, 1),
    "thirds": lambda y: np.round(3 * y) / 3,
    "odd numbers": lambda y: 2 * np.round((y - 1) / 2) + 1,
    "midpoints": lambda y: np.floor(y) + 0.5,
    "any origin": lambda y: np.round(y - np.pi) + np.pi,
}
UNITS = {
    "as given": lambda y: y,
    "tiny": lambda y: y * 1e-9,
    "huge": lambda y: y * 5e7,
    "far from zero": lambda y: y + 1e8,
    "inches": lambda y: y * 2.54,
    "negative": lambda y: -y,
}


def margin(share, trials):
    return 3 * np.sqrt(share * (1 - share) / trials)


def applied(rounding, values):
    with jax.enable_x64(True):
        return np.asarray(rounding.apply(values))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("recorded", EVEN)
def test_new_values_are_rounded_as_the_old_were(recorded, unit):
    record, convert = EVEN[recorded], UNITS[unit]
    old, new = np.random.default_rng(1).normal(10, 1, (2, 100))
    found = applied(rounding_of(convert(record(old))), convert(new))
    assert found == pytest.approx(convert(record(new)), abs=1e-5 * np.std(convert(new)))


def test_single_precision_and_sums_do_not_hide_a_grid():
    rng = np.random.default_rng(2)
    before, after = rng.normal(70, 1, (2, 50)).round(1)
    for y in (before.astype(np.float32).astype(float), after - before):
        assert str(rounding_of(y)) == "steps of 0.1"


def test_long_data_that_alternate_keep_their_grid():
    assert str(rounding_of(np.arange(4000.0) % 10)) == "steps of 1"


def test_a_grid_is_found_under_a_steep_trend():
    y = np.round(1000.3 * np.arange(30) + np.random.default_rng(3).normal(0, 0.5, 30))
    assert str(rounding_of(y)) == "steps of 1"


@pytest.mark.parametrize(
    "change",
    [
        lambda y: np.log(y + 20),
        lambda y: np.round((y - 32) / 1.8, 1),
        lambda y: np.round(y * 2.54),
        lambda y: np.append(y, y.mean()),
    ],
    ids=["logged", "to Celsius", "to centimetres", "one imputed"],
)
def test_uneven_ties_are_repeated(change):
    y = change(COARSE)
    near = np.random.default_rng(4).uniform(y.min(), y.max(), 1000)
    levels = np.unique(y[:100])
    nearest = levels[np.abs(near[:, None] - levels).argmin(axis=1)]
    assert applied(rounding_of(y), near) == pytest.approx(nearest)


@pytest.mark.parametrize("n", [3, 5, 30, 5000])
def test_unrounded_values_have_no_grid(n):
    rng = np.random.default_rng(n)
    assert not any(rounding_of(rng.standard_t(2, n)) for _ in range(100))


def test_copied_rows_and_a_pile_of_zeros_are_not_rounding():
    y = np.random.default_rng(5).normal(size=40)
    assert rounding_of(np.tile(y, 3)) is None
    assert rounding_of(np.maximum(y, 0)) is None


def test_a_step_that_may_be_luck_is_not_believed():
    assert rounding_of(np.array([0.0, 0, 0, 0, 3, 0, 3, 0])).step == 1
    assert rounding_of(np.array([10.2, 10.6, 11.8])) == Grid(1, 0, 10)


def test_the_p_value_is_that_of_rounded_replicates():
    result = bj.select(COARSE, SHAPES)
    assert (result.best, result.decision) == ("laplace", None)
    assert "rounded like the observed data, to steps of 1." in result.methods()
    rival = result.rivals["normal"]

    def p_value(mean, sd):
        y = np.random.default_rng(6).normal(mean, sd, (5000, 100)).round()
        spread = np.abs(y - np.median(y, axis=1, keepdims=True)).mean(axis=1)
        delta = 200 * (np.log(y.std(axis=1) / spread) + (np.log(np.pi / 2) - 1) / 2)
        return np.mean(delta >= rival.observed)

    at_estimate = p_value(COARSE.mean(), COARSE.std())
    assert at_estimate - 0.05 < rival.p_value < p_value(10, 0.8) + 0.05


@pytest.mark.parametrize("record", [np.round, lambda y: np.log(np.round(y) + 100)])
@pytest.mark.slow
def test_select_holds_its_error_on_rounded_data(record):
    rng, trials = np.random.default_rng(7), 150
    results = [
        bj.select(record(rng.normal(10, 1, 100)), SHAPES, replicates=99, seed=seed)
        for seed in range(trials)
    ]
    assert np.mean([it.best == "laplace" for it in results]) > 0.4
    assert np.mean([it.decision == "laplace" for it in results]) < 0.05 + margin(0.05, trials)


def test_the_checks_allow_for_rounding():
    rng = np.random.default_rng(8)
    checks = [
        bj.diagnose(rng.normal(10, 0.4, 200).round(), models.normal(), replicates=99, seed=seed)
        for seed in range(60)
    ]
    rejected = np.mean([it.p_values["distribution"] <= 0.05 for it in checks])
    assert rejected < 0.05 + margin(0.05, 60)


def test_gaussian_sets_keep_their_fast_path_unless_the_grid_is_coarse_beside_the_errors():
    x = np.arange(50.0)
    y = 100.3 * x + np.random.default_rng(9).normal(size=50)
    pair = {"line": models.linear("x"), "curve": models.linear("x + I(x**2)")}
    results = [bj.select(y.round(digits), pair, data={"x": x}) for digits in (3, 1, 0)]
    assert [str(it.rounding) for it in results] == ["None", "None", "steps of 1"]


def test_long_data_keep_the_fast_path_unless_an_sd_is_fixed():
    y = np.random.default_rng(12).normal(size=5000).round(1)
    free = {"zero": models.normal(mean=0), "any": models.normal()}
    fixed = {"one": models.normal(sd=1), "any": models.normal()}
    assert bj.select(y, free, replicates=19).rounding is None
    assert str(bj.select(y, fixed, replicates=19).rounding) == "steps of 0.1"


@pytest.mark.parametrize("rival", ["x + I(x**2)", "log(x)"])
@pytest.mark.slow
def test_the_fast_path_holds_its_error_at_the_coarsest_step_that_it_ignores(rival):
    rng, trials, x = np.random.default_rng(13), 600, np.arange(1.0, 31)
    pair = {"line": models.linear("x"), "rival": models.linear(rival)}
    samples = np.round((0.1 * x + rng.normal(size=(trials, 30))) / 0.4) * 0.4
    results = [
        bj.select(y, pair, data={"x": x}, replicates=99, seed=seed)
        for seed, y in enumerate(samples)
    ]
    assert np.mean([it.rounding is None for it in results]) > 0.8
    assert np.mean([it.decision == "rival" for it in results]) < 0.05 + margin(0.05, trials)


@pytest.mark.parametrize(
    ("candidates", "draw"),
    [
        ({"gamma": models.gamma(), "lognormal": models.lognormal()}, stats.gamma(1.5)),
        ({"log": models.linear("log(y) ~ 1"), "root": models.linear("1")}, stats.gamma(1.5)),
        ({"beta": models.beta(), "even": models.beta(shape1=2, shape2=2)}, stats.beta(2, 2)),
    ],
)
@pytest.mark.slow(keep=[0])
def test_no_replicate_is_rounded_out_of_the_support(candidates, draw):
    y = np.clip(draw.rvs(60, random_state=10).round(1), 0.1, draw.support()[1] - 0.1)
    result = bj.select("y", candidates, data=pd.DataFrame({"y": y}), replicates=199)
    assert (str(result.rounding), result.failed) == ("steps of 0.1", 0)


@pytest.mark.slow
def test_counts_are_rounded_only_if_they_come_in_larger_steps():
    pair = {"poisson": models.poisson(), "spread": models.negative_binomial()}
    y = np.random.default_rng(11).poisson(30, 100)
    assert bj.select(y, pair, replicates=99).rounding is None
    assert str(bj.select(np.round(y, -1), pair, replicates=99).rounding) == "steps of 10"


def errors(truth, params, n, trials, **options):
    options |= {"n": n, "trials": trials, "replicates": 59, "rule": ["strict", "best"]}
    table = bj.study(SHAPES, truth=truth, params=params, errors_only=True, **options).table()
    return table.groupby("rule").error.max()


@pytest.mark.parametrize(
    ("truth", "params"),
    [
        ("normal", {"mean": 10, "sd": [0.5, 1]}),
        ("laplace", {"location": 10.45, "scale": [0.4, 0.7]}),  # whose median sticks to the grid
    ],
)
def test_a_study_of_rounded_data_holds_its_error(truth, params):
    found = errors(truth, params, 100, 400, rounding=1)
    assert found["best"] > 0.5
    assert found["strict"] < 0.05 + margin(0.05, 400)


def test_a_study_finds_the_grid_of_a_truth_that_rounds():
    truth = bj.Model(
        lambda key, p, design: (p["mean"] + jax.random.normal(key, (design.n,))).round(),
        lambda p, y, design: jax.scipy.stats.norm.logpdf(y, p["mean"]),
        start={"mean": 0.0},
    )
    options = {"params": {"mean": 10}, "n": 100, "trials": 400, "replicates": 59}
    table = bj.study(SHAPES, truth=truth, **options).table()
    assert table.decided_laplace[0] < 0.05 + margin(0.05, 400)


def test_a_selections_study_is_rounded_as_its_data_were():
    result = bj.select(COARSE, SHAPES, replicates=59)
    study = result.study("normal", rule="best", trials=400, replicates=59)
    assert study.record["rounding"] == "steps of 1"
    assert study.table().error[0] > 0.4  # unrounded, it is under 0.06


@pytest.mark.parametrize("step", [0, -1, "0.1", True, np.inf])
def test_a_step_must_be_a_positive_number(step):
    with pytest.raises(bj.InputError, match="positive step"):
        errors("normal", {"mean": 0, "sd": 1}, 10, 1, rounding=step)
