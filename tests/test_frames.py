"""The data that are fitted are the ones that were meant, in whatever container they come."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import bitsec_jax as bj
from bitsec_jax import models

TABLE = pd.DataFrame(
    {
        "x": np.arange(1, 13),
        "y": [2.9, 2.1, 3.4, 3.9, 6.1, 8.2, 12.5, 15.9, 21.3, 25.2, 32.8, 38.1],
        "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8],
        "w": [5.1, 4.8, 5.3, 5.0, 7.2, 6.8, 7.1, 7.4, 9.3, 8.7, 9.0, 9.1],
    }
)
LINE, THREE_MEANS = -32.501400, 1.981359
SORTED = TABLE.sort_values("z")
LEVELS = ["low", "mid", "high"]
DOSE = np.repeat(LEVELS, 4).tolist()
PAIR = {"flat": models.linear("1"), "line": models.linear("x")}


def own_line(column):
    return bj.Model(
        lambda key, p, design: p["b"] * design[column] + jax.random.normal(key, (design.n,)),
        lambda p, y, design: -jnp.square(y - p["b"] * design[column]) / 2,
        start={"b": 0.0},
    )


@pytest.mark.parametrize(
    ("y", "data"),
    [
        (TABLE.y, SORTED),
        (SORTED.y, TABLE),
        (TABLE.y[1:], TABLE[:-1]),
        (TABLE.y.drop(11), TABLE.drop(3)),
        (TABLE.y[:6].set_axis(range(20, 26)), TABLE[6:]),
        (TABLE.y, {"x": SORTED.x}),
        ("y", {"y": TABLE.y, "x": SORTED.x}),
        (TABLE.set_index(["z", "x"]).y, SORTED.set_index(["z", "x"], drop=False)),
    ],
)
def test_row_labels_that_conflict_are_refused(y, data):
    with pytest.raises(bj.InputError, match=r"row labels.*to_numpy"):
        bj.fit(y, models.linear("x"), data=data)


@pytest.mark.parametrize(
    ("y", "data"),
    [
        (SORTED.y, SORTED[["x"]]),
        (SORTED.y, SORTED.reset_index(drop=True)),
        (SORTED.y.to_numpy(), SORTED[["x"]]),
        (SORTED.y, {"x": SORTED.x.to_numpy()}),
        (SORTED.y, pl.DataFrame({"x": SORTED.x.to_numpy()})),
        (TABLE.y, TABLE[["x"]].set_axis(range(1990, 2002))),
        ("y", {"y": SORTED.y, "x": SORTED.x.tolist()}),
        ("y", TABLE.set_axis(pd.Index(list("abcdefghijkl"), name="row"))),
        ("y", pd.concat([TABLE, TABLE.z], axis=1)),
        (TABLE.y, pd.concat([TABLE, TABLE.z], axis=1)),
        ("y", pa.table([TABLE.y, TABLE.x, TABLE.z, TABLE.z], names=list("yxzz"))),
        (pl.Series(TABLE.y), {"x": pl.Series(TABLE.x)}),
        (pa.array(TABLE.y), {"x": pa.chunked_array([TABLE.x])}),
    ],
)
def test_rows_that_agree_are_paired(y, data):
    assert bj.fit(y, models.linear("x"), data=data).loglik == pytest.approx(LINE)


def test_select_many_refuses_conflicting_labels():
    mixed_up = {"y": TABLE.y, "x": SORTED.x}
    assert "row labels" in bj.select_many({"a": mixed_up}, PAIR, y="y").errors["a"]
    with pytest.raises(bj.InputError, match="row labels"):
        bj.select_many({**mixed_up, "g": DOSE}, PAIR, y="y", by="g")
    with pytest.raises(bj.InputError, match="by must name a column"):
        bj.select_many(TABLE, PAIR, y="y", by=SORTED.z)


def frames():
    pandas = TABLE.assign(g=pd.Categorical(DOSE, LEVELS))
    polars = pl.from_pandas(TABLE).with_columns(g=pl.Series(DOSE, dtype=pl.Enum(LEVELS)))
    arrow = pa.Table.from_pandas(pandas)
    return {
        "pandas": pandas,
        "pandas on arrow": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": polars,
        "lazy": polars.lazy(),
        "arrow": arrow,
        "arrow from polars": polars.to_arrow(),
        "batch": arrow.to_batches()[0],
        "polars series": polars.to_dict(),
        "arrow series": {name: arrow[name] for name in "wg"},
    }


@pytest.mark.parametrize("kind", frames())
def test_every_frame_keeps_the_order_of_its_levels(kind):
    found = bj.fit("w", models.linear("g"), data=frames()[kind])
    assert found.loglik == pytest.approx(THREE_MEANS)
    assert found.params["Intercept"] == pytest.approx(TABLE.w[:4].mean())


def test_a_polars_categorical_is_sorted_and_nulls_are_missing():
    data = pl.DataFrame({"w": TABLE.w, "g": pl.Series([None, *DOSE[1:]], dtype=pl.Categorical)})
    found = bj.fit("w", models.linear("g"), data=data)
    assert (found.n, found.params["Intercept"]) == (11, pytest.approx(TABLE.w[8:].mean()))


SLIPS = {
    "n.d.": ([*(TABLE.z[:11] + 0.5).astype(str), "n.d."], "Row 12, column 'g': 'n.d.'"),
    "mixed": ([*TABLE.z[:11], "<1"], "Row 12, column 'g': '<1'"),
    "units": ([f"{z} kg" for z in TABLE.z], "Row 1, column 'g': '3 kg'"),
    "text": ((TABLE.z + 0.5).astype(str), "numbers as text"),
    "commas": ([f"{z},5" for z in TABLE.z], "decimal mark"),
    "dates": (["2020-01-01", "2020-02-01"] * 6, "2020-01-01"),
    "case": (["Low", *DOSE[1:]], "'Low' is spelt 'low'"),
}


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_in_a_column_is_refused_by_every_call(slip):
    values, cause = SLIPS[slip]
    data, pair = TABLE.assign(g=values), {"flat": models.linear("1"), "g": models.linear("g")}
    for call in (
        lambda: bj.fit("w", own_line("g"), data=data),
        lambda: bj.select("w", pair, data=data),
        lambda: bj.study(pair, truth="flat", params={"Intercept": 0, "sd": 1}, data=data),
    ):
        with pytest.raises(bj.InputError, match=cause):
            call()
    assert cause in bj.select_many({"a": data}, pair, y="w").errors["a"]


@pytest.mark.parametrize(
    ("formula", "levels"),
    [
        ("C(g)", ["1.1", "1.10", "1.2"]),
        ("C(g)", ["control", 10, 20]),
        ("C(g)", pd.date_range("2020-01-01", periods=3)),
        ("g", ["01", "1", "2"]),
        ("g", ["0", "1-5", "6+"]),
        ("g", ["<30", "30-40", ">40"]),
        ("g", ["5 mg", "10 mg", "20 mg"]),
        ("g", ["NA", "EU", "AS"]),
        ("g", ["AABB", "AaBb", "aabb"]),
    ],
)
def test_labels_are_levels(formula, levels):
    data = TABLE.assign(g=pd.Series(levels).repeat(4).to_numpy())
    assert bj.fit("w", models.linear(formula), data=data).loglik == pytest.approx(THREE_MEANS)


def test_spaces_make_no_level_and_a_blank_is_missing():
    found = bj.fit("w", models.linear("g"), data=TABLE.assign(g=["low ", "", *DOSE[2:]]))
    assert (found.n, found.k) == (11, 4)


def test_counts_may_be_computed_from_shares():
    counts = np.array([7, 14, 28, 29, 55, 57])
    assert (counts / 100 * 100 != counts).any()
    expected = stats.poisson.logpmf(counts, counts.mean()).sum()
    for y in (counts / 100 * 100, np.float32(counts / 100) * 100):
        assert bj.fit(y, models.poisson()).loglik == pytest.approx(expected)
    found = bj.fit(counts - 3, models.binomial("n"), data={"n": counts / 100 * 100})
    expected = stats.binom.logpmf(counts - 3, counts, 1 - 18 / counts.sum()).sum()
    assert found.loglik == pytest.approx(expected)
    with pytest.raises(bj.InputError, match=r"whole numbers.*7\.0001 in row 1"):
        bj.fit(counts + 1e-4, models.poisson())


@pytest.mark.parametrize(
    ("y", "formula"),
    [
        (TABLE.y, "z ~ x"),
        (TABLE.y.tolist(), "log(z) ~ x"),
        (np.log(TABLE.y), "y ~ x"),
        ("w", "y ~ x"),
        ("w", "weight ~ x"),
    ],
)
def test_a_left_side_is_never_ignored(y, formula):
    with pytest.raises(bj.InputError, match="explains"):
        bj.fit(y, models.linear(formula), data=TABLE)


def test_a_left_side_may_name_values_that_no_column_holds():
    data = TABLE[["x"]]
    for name in ("y", "mass"):
        found = bj.fit(TABLE.y.tolist(), models.linear(f"{name} ~ x"), data=data)
        assert found.loglik == pytest.approx(LINE)
    with pytest.raises(bj.InputError, match="explains 'b'"):
        bj.compare(TABLE.y, {it: models.linear(f"{it} ~ x") for it in "ab"}, data=data)


@pytest.mark.parametrize("y", ["z", TABLE.z, TABLE.z.to_numpy(float), pl.Series(TABLE.z)])
@pytest.mark.parametrize(
    "build",
    [
        lambda: models.linear("x + sqrt(z)"),
        lambda: models.glm("x", "poisson", offset="log(z)"),
        lambda: models.nonlinear("a * x + b * z**2", {"a": 1, "b": 1}),
        lambda: models.mixed("x", "z"),
        lambda: models.segmented("z", 1),
        lambda: own_line("z"),
    ],
)
def test_the_response_is_no_predictor(y, build):
    with pytest.raises(bj.InputError, match="the response, 'z'"):
        bj.fit(y, build(), data=TABLE)


def test_a_column_is_recognised_in_single_precision():
    found = bj.fit(TABLE.y.to_numpy(np.float32), models.linear("y ~ x"), data=TABLE)
    assert found.loglik == pytest.approx(LINE)


def test_a_dot_never_stands_for_the_response():
    data = TABLE[["x", "y"]]
    for y in ("y", data.y, data.y.tolist()):
        assert bj.fit(y, models.linear("."), data=data).loglik == pytest.approx(LINE)
    with pytest.raises(bj.InputError, match="unclear whether"):
        bj.fit(np.log(data.y), models.linear("."), data=data)


def test_a_predictor_may_share_only_its_name_with_the_response():
    data = pd.DataFrame({"y": TABLE.x})
    assert bj.fit(TABLE.y, models.linear("y"), data=data).loglik == pytest.approx(LINE)


def test_a_response_in_another_order_than_its_own_column_is_refused():
    frame = pd.DataFrame({"x": np.arange(8.0), "y": [3.1, 1, 4, 1.5, 5, 9, 2, 6]})
    moved = frame.sort_values("y").reset_index(drop=True)
    with pytest.raises(bj.InputError, match="in another order"):
        bj.fit(frame.y, models.linear("x"), data=moved)
    assert bj.fit(frame.y.to_numpy(), models.linear("x"), data=moved).n == 8


@pytest.mark.parametrize("change", [np.log, np.log10, np.sqrt, lambda y: 100 / y])
def test_a_transformed_response_is_known_among_the_predictors(change):
    frame = pd.DataFrame({"x": np.arange(8.0), "y": [3.1, 1, 4, 1.5, 5, 9, 2, 6]})
    with pytest.raises(bj.InputError, match="uses the response"):
        bj.fit(change(frame.y), models.linear("x + y"), data=frame)
    noisy = change(frame.y) + np.random.default_rng(0).normal(0, 1e-3, 8)  # which keeps the name
    assert bj.fit(noisy, models.linear("x + y"), data=frame).k == 4
