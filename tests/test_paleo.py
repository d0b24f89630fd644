import json
import logging
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import bitsec_jax as bj
from bitsec_jax.models import paleo
from tests.contract.paleo import TABLE, TRUTHS, logpdf
from tests.dense_fossils import candidates, design, moments, sample

EXAMPLE = pd.read_csv(Path(__file__).parents[1] / "examples/fossil_series.csv")
THREE = candidates("three")
WITH_OU = {"stasis": paleo.stasis(), "ou": paleo.ou()}


def series(mm, vv=1.0, nn=20, tt=None):
    return pd.DataFrame({"mm": mm, "vv": vv, "nn": nn, "tt": range(len(mm)) if tt is None else tt})


def select(data, models=THREE):
    return bj.select("mm", models, data=data, criterion="aicc", replicates=99)


def simulated(name, seed, **changes):
    """A series drawn with NumPy from the dense covariance."""
    table = TABLE.sort_values("tt", kind="stable").reset_index(drop=True)
    t = (table.tt - table.tt.min()).to_numpy()
    mean, covariance = moments(name, t, **TRUTHS[name] | changes)
    factor = np.linalg.cholesky(covariance + np.diag(table.vv / table.nn))
    return table.assign(mm=mean + factor @ np.random.default_rng(seed).standard_normal(len(t)))


@pytest.mark.parametrize("name", paleo.__all__)
@pytest.mark.slow(keep=[1, 3, 4])
def test_reference_fits(name, reference_data):
    folder = reference_data / "fossils"
    rows = [r for r in json.loads((folder / "reference.json").read_text()) if r["model"] == name]
    assert len(rows) >= 30
    for row in rows:
        data = pd.read_csv(folder / f"series/{row['series']}.csv")
        model, shifts = getattr(paleo, name)(pool=row["pool"]), "shift1" in TRUTHS[name]
        # In both series with exact samples, some shift lets the mean pass through them all.
        # Only paleoTS's floor keeps its figure finite.
        exact = not row["pool"] and (data.vv == 0).any()
        if exact if shifts else row["max_loglik"] is None:
            with pytest.raises(bj.InputError, match="unbounded"):
                bj.fit("mm", model, data=data)
            continue
        fit = bj.fit("mm", model, data=data)
        assert row["k"] in (fit.k, None)
        if shifts:
            assert fit.loglik >= row["paleots_loglik"] - 1e-6, row
        else:
            assert fit.loglik == pytest.approx(row["max_loglik"], abs=1e-5), row


@pytest.mark.parametrize("name", ["grw", "ou", "stasis_grw", "urw_stasis"])
def test_simulation_has_the_dense_mean_and_covariance(name):
    """Simulation is linear in the noise, so unit vectors reveal both exactly."""
    with jax.enable_x64(True):
        model = getattr(paleo, name)().bound(TABLE)
        params = model.unnamed({key: np.float64(value) for key, value in TRUTHS[name].items()})
        draws = jax.jit(jax.vmap(model.from_noise, (0, None)))(np.eye(33, 32), params)
    order = np.argsort(TABLE.tt.to_numpy(), kind="stable")
    draws, table = np.asarray(draws)[:, order], TABLE.iloc[order]
    mean, covariance = moments(name, (table.tt - table.tt.min()).to_numpy(), **TRUTHS[name])
    factor = draws[:-1] - draws[-1]
    assert draws[-1] == pytest.approx(mean)
    assert factor.T @ factor == pytest.approx(covariance + np.diag(table.vv / table.nn))


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("stasis", {"omega": 0.5}),
        ("grw", {"anc": 0.0}),
        ("ou", {"theta": 5.0, "vstep": 1.0}),
        ("ou", {"anc": 0.5, "alpha": 3.0}),
        ("stasis_grw", {"mstep": 3.0, "theta": 2.5}),
        ("grw_stasis", {"shift1": 12, "omega": 1.0}),
    ],
)
@pytest.mark.slow(keep=[0, 3])
def test_fixed_parameters_give_the_constrained_maximum(name, fixed):
    data = simulated(name, 1)
    fit = bj.fit("mm", getattr(paleo, name)(**fixed), data=data)
    assert fit.k == len(TRUTHS[name]) - len(fixed)
    assert fit.loglik == pytest.approx(logpdf(name, data.mm, fit.params, data), abs=1e-6)
    free = [it for it in TRUTHS[name] if it not in (*fixed, "shift1")]
    bounds = [(1e-9 if it in ("omega", "vstep", "alpha") else None, None) for it in free]

    def loss(values, shift):
        params = dict(zip(free, values, strict=True)) | shift | fixed
        return -logpdf(name, data.mm, params, data)

    searched = "shift1" in TRUTHS[name] and "shift1" not in fixed
    for shift in [{"shift1": k} for k in range(7, 24)] if searched else [{}]:
        found = optimize.minimize(loss, [TRUTHS[name][it] for it in free], (shift,), bounds=bounds)
        assert fit.loglik >= -found.fun - 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_larger_models_fit_at_least_as_well(seed):
    data = simulated("urw", seed, vstep=10.0 ** (2 * seed - 4))
    found = bj.compare("mm", candidates("ten"), data=data).loglik
    nested = [("strict_stasis", "stasis"), ("strict_stasis", "urw"), ("urw", "grw"), ("grw", "ou")]
    nested += [
        ("stasis", "punctuation"),
        ("stasis_urw", "stasis_grw"),
        ("urw_stasis", "grw_stasis"),
    ]
    assert [pair for pair in nested if found[pair[1]] < found[pair[0]] - 1e-6] == []


def test_ou_reports_each_ridge():
    trend = bj.fit("mm", paleo.ou(), data=EXAMPLE)
    assert trend.loglik == pytest.approx(bj.fit("mm", paleo.grw(), data=EXAMPLE).loglik, abs=1e-6)
    assert any("theta is not identified" in note for note in trend.notes)
    zigzag = series([3, *[0, 1] * 10], vv=0.1)
    noise = bj.fit("mm", paleo.ou(), data=zigzag)
    rest = bj.fit("mm", paleo.stasis(), data=zigzag[1:]).loglik
    assert noise.loglik == pytest.approx(rest - np.log(2 * np.pi * 0.1 / 20) / 2, abs=1e-6)
    assert any("infinity" in note for note in noise.notes)


@pytest.mark.parametrize(("trait", "time"), [(1e-6, 1e6), (1e9, 1e-3)])
@pytest.mark.slow
def test_units_and_origins_change_no_p_value(trait, time):
    data, models = simulated("urw", 2, vstep=0.1), {**THREE, "ou": paleo.ou()}
    changed = data.assign(
        mm=(data.mm + 100) * trait, vv=data.vv * trait**2, tt=(data.tt - 9) * time
    )
    columns = ["delta", "p_value"]
    expected, found = (select(it, models).table()[columns] for it in (data, changed))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)


def test_rows_out_of_order_are_sorted():
    shuffled = select(EXAMPLE.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.table(), select(EXAMPLE).table())
    assert any("sorted by tt" in note for note in shuffled.notes)


def test_empty_levels_are_dropped_and_said_so():
    empty = pd.DataFrame({"mm": [np.nan], "vv": np.nan, "nn": 0, "tt": -1.0})
    result = select(pd.concat([empty, EXAMPLE]))
    pd.testing.assert_frame_equal(result.table(), select(EXAMPLE).table())
    assert "Dropped row 1" in result.notes[0]


def test_other_lengths_compile_nothing(caplog):
    def series(*lengths):
        return {n: design(n).assign(mm=np.sin(range(n))) for n in lengths}

    others = series(17, 25, 32)
    # A model compiles its probes when it is first a rival, and its residuals when it is first best.
    assert len({select(it).best for it in (EXAMPLE, *series(18, 20, 26).values())}) == 3
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        many = bj.select_many(others, candidates("three"), criterion="aicc", replicates=99)
    assert many.table()["n"].tolist() == [17, 25, 32]
    assert "Compiling" not in caplog.text


@pytest.mark.slow
def test_idle_coefficients_of_a_shared_program_never_show():
    pair = {"first": paleo.stasis_urw(), "second": paleo.urw_stasis()}
    data, names = simulated("stasis_urw", 0), [*TRUTHS["stasis_urw"]]
    options = {"replicates": 19, "negligible": {"second": {"vstep": (0, 1e-3)}}}
    result = bj.select("mm", pair, data=data, **options)
    assert list(result.params["first"]) == list(result.corrected["first"]) == names
    assert result.k == {"first": 4, "second": 5}
    assert result.failed == 0
    audit = result.audit(trials=1, replicates=19, batch=1)
    assert audit.worst_params.keys() == result.params[audit.worst_truth].keys()


@pytest.mark.parametrize(("pool", "below"), [(True, np.inf), (20, 20), (False, 0)])
def test_pooling(pool, below):
    pooled = np.sum((EXAMPLE.nn - 1) * EXAMPLE.vv) / np.sum(EXAMPLE.nn - 1)
    table = EXAMPLE.assign(vv=EXAMPLE.vv.where(EXAMPLE.nn >= below, pooled))
    fit = bj.fit("mm", paleo.stasis(pool=pool), data=EXAMPLE)
    assert fit.loglik == pytest.approx(logpdf("stasis", table.mm, fit.params, table))


def test_a_single_specimen_works_when_pooled_and_is_named_when_not():
    data = EXAMPLE.copy()
    data.loc[4, ["vv", "nn"]] = 0, 1
    assert select(data).best == "grw"
    for name in paleo.__all__:
        with pytest.raises(bj.InputError, match=r"zero in row 5 .* unbounded"):
            bj.fit("mm", getattr(paleo, name)(pool=False), data=data)


def test_exact_samples_are_unbounded_only_if_the_mean_can_meet_them():
    data = EXAMPLE.copy()
    data.loc[[4, 9], "vv"] = 0
    fit = bj.fit("mm", paleo.urw(pool=False), data=data)
    assert fit.loglik == pytest.approx(logpdf("urw", data.mm, fit.params, data))
    data.loc[9, "mm"] = data.mm[4]
    with pytest.raises(bj.InputError, match="rows 5 and 10"):
        bj.fit("mm", paleo.urw(pool=False), data=data)


def test_a_variance_of_zero_is_flagged():
    fit = bj.fit("mm", paleo.stasis(), data=series([1, 1.4, 0.9, 1.2]))
    assert fit.params == {"theta": pytest.approx(1.125), "omega": 0}
    assert any("omega is on its bound" in note for note in fit.notes)


def test_steps_lost_in_sampling_error_tie():
    result = select(series([1, 1.1, 1.18, 1.31, 1.4, 1.52, 1.59, 1.7], nn=5))
    assert result.params["urw"]["vstep"] == 0
    assert [result.scores["stasis"], result.scores["urw"]] == pytest.approx([10.362513] * 2)
    assert result.decision is None


@pytest.mark.slow
def test_ou_wins_on_stasis_but_does_not_rule_it_out():
    data = series([1.2, -0.3, 0.4, -0.6, 0.1, 0.5, -0.4, 0.2, -0.1, -0.5, 0.6, 0], vv=0.1, nn=100)
    assert bj.compare("mm", WITH_OU, data=data, criterion="aicc").best == "ou"
    errors = error_rates(WITH_OU, "stasis", {"theta": 0, "omega": 25}, data, trials=200)
    assert errors.error["best"] > 0.3
    assert errors.error["strict"] < 0.055 + 3 * np.sqrt(0.05 * 0.95 / 200)


@pytest.mark.slow
def test_a_trend_with_weak_steps_stays_plausible():
    params = {"anc": 0, "mstep": 0.7, "vstep": 0.1}
    errors = error_rates(THREE, "grw", params, design(20), trials=600)
    assert errors.coverage["strict"] > 0.94 - 3 * np.sqrt(0.05 * 0.95 / 600)
    assert errors.failed["strict"] == 0


def error_rates(models, truth, params, data, trials):
    options = {"criterion": "aicc", "rule": ["strict", "best"], "replicates": 59}
    study = bj.study(
        models, truth=truth, params=params, data=data, trials=trials, errors_only=True, **options
    )
    return study.table().set_index("rule")


@pytest.mark.parametrize(
    ("name", "options", "data", "message"),
    [
        ("punctuation", {}, EXAMPLE[:12], "at least 14 samples"),
        ("punctuation", {"shift1": 3}, EXAMPLE, "from 7 to 13"),
        ("punctuation", {"minb": 1}, EXAMPLE, "minb"),
        ("urw", {"pool": "yes"}, EXAMPLE, "pool is True, False or a number"),
        ("urw", {"vstep": -1}, EXAMPLE, "variance"),
        ("ou", {"alpha": 0}, EXAMPLE, "positive"),
        ("urw", {"omega": 1}, EXAMPLE, "Unknown parameter"),
        ("urw", {}, EXAMPLE.assign(vv=-1), "vv is -1 in row 1"),
        ("urw", {}, EXAMPLE.assign(nn=0), "nn is 0 in row 1"),
        ("urw", {}, EXAMPLE.assign(vv=0), "every sampling variance is zero"),
        ("urw", {}, EXAMPLE.assign(tt=1), "two times"),
        ("urw", {}, EXAMPLE.assign(tt="Miocene"), "tt must hold numbers"),
        ("urw", {}, series(np.arange(1001.0)), "limit of 1,000"),
    ],
)
def test_bad_input_is_refused(name, options, data, message):
    with pytest.raises(bj.InputError, match=message):
        bj.fit("mm", getattr(paleo, name)(**options), data=data)


@pytest.mark.parametrize("seed", [27, 29])
@pytest.mark.slow
def test_a_long_series_finds_its_best_shift(seed):
    """Its valleys are narrow, so a coarse grid of variances would rank the shifts wrongly."""
    table = design(500)
    y = 3 * sample(np.random.default_rng(seed), table)
    fixed = (bj.fit(y, paleo.urw_stasis(shift1=k), data=table).loglik for k in range(7, 494, 3))
    assert bj.fit(y, paleo.urw_stasis(), data=table).loglik > max(fixed) - 1e-3
