import numpy as np
import pandas as pd
import pytest

import bitsec_jax as bj

SERIES = pd.DataFrame(
    {"mm": [1.0, 1.4, 0.9, 1.2], "vv": [0.25, 1.0, 4.0, 0.25], "nn": [4, 9, 16, 25]}
).assign(tt=[0.0, 1.0, 3.0, 4.0])


@pytest.fixture
def read(tmp_path):
    def read(table, header=True, **options):
        table.to_csv(tmp_path / "series.txt", sep="\t", index=False, header=header)
        return bj.read_fossils(tmp_path / "series.txt", **options)

    return read


def assert_same(series, expected=SERIES):
    pd.testing.assert_frame_equal(series, expected, check_dtype=False, atol=1e-12)


def with_time(name, values):
    return SERIES.drop(columns="tt").assign(**{name: values})


@pytest.mark.parametrize(
    "names",
    [
        "mm,vv,nn,tt",
        "MM,VV,N,Time",
        "Mean,Variance,Sample size,Elapsed (Myr)",
        "trait_mean,trait_var,n_specimens,years",
        "length,var,n,t",
    ],
)
def test_usual_names_in_any_order(read, names):
    assert_same(read(SERIES.set_axis(names.split(","), axis=1).iloc[:, [2, 0, 3, 1]]))


def test_options_name_the_columns(read):
    table = SERIES.set_axis(list("abcd"), axis=1)
    assert_same(read(table, trait="a", variance="b", n="c", time="D", direction="elapsed"))
    with pytest.raises(bj.InputError, match="Which column holds the time"):
        read(table)
    with pytest.raises(bj.InputError, match=r"Which column holds the trait.*'mm' or 'mean'"):
        read(SERIES.assign(mean=SERIES.mm * 2))
    with pytest.raises(bj.InputError, match="--variance"):
        read(SERIES.drop(columns="vv"))


def test_standard_deviations_and_errors(read):
    assert_same(read(SERIES.assign(SD=SERIES.vv**0.5).drop(columns="vv")))
    assert_same(read(SERIES.assign(se=(SERIES.vv / SERIES.nn) ** 0.5).drop(columns="vv")))


def test_the_direction_is_printed_and_kept(read, capsys):
    series = read(with_time("age", [10, 9, 7, 6]))
    assert_same(series)
    printed = capsys.readouterr()
    assert "larger is older" in printed.err
    assert not printed.out
    assert any("from 10 to 6" in note for note in series.attrs["notes"])


def test_a_name_that_leaves_no_doubt_settles_either_order(read):
    assert_same(read(with_time("Age (Ma)", [10, 9, 7, 6])[::-1]))
    assert_same(read(with_time("elapsed", [2, 3, 5, 6])[::-1]))


@pytest.mark.parametrize(
    ("table", "direction"),
    [
        (with_time("age", [0, 1, 3, 4]), "elapsed"),
        (with_time("age", [10, 9, 7, 6])[::-1], "age"),
        (with_time("time", [10, 9, 7, 6]), "age"),
        (SERIES[::-1], "elapsed"),
    ],
)
def test_an_unsettled_direction_is_asked_for(read, table, direction):
    with pytest.raises(bj.InputError, match="Which way does time run"):
        read(table)
    assert_same(read(table, direction=direction))
    with pytest.raises(bj.InputError, match="Unknown direction"):
        read(table, direction="up")


def test_no_header(read):
    assert_same(read(SERIES[["nn", "mm", "vv", "tt"]], header=False))
    assert_same(read(SERIES[["nn", "mm", "vv"]].assign(age=10 - SERIES.tt), header=False))
    with pytest.raises(bj.InputError, match="--trait V1"):
        read(SERIES, header=False)


def test_times_out_of_order_are_sorted(read):
    table = pd.DataFrame({"mm": np.arange(8.0), "vv": 1, "nn": 20, "tt": [0, 1, 2, 4, 3, 5, 6, 7]})
    series = read(table)
    assert series.mm.tolist() == [0, 1, 2, 4, 3, 5, 6, 7]
    assert "row 6" in series.attrs["notes"][-1]


def test_empty_levels_and_single_specimens(read):
    extra = pd.DataFrame({"mm": [np.nan, 2], "vv": np.nan, "nn": [0, 1], "tt": [-1, 5]})
    series = read(pd.concat([extra[:1], SERIES, extra[1:]]))
    assert_same(series[:4])
    assert series.iloc[4].tolist() == [2, 0, 1, 5]
    assert "Dropped empty levels: row 2." in series.attrs["notes"]


@pytest.mark.parametrize(
    ("column", "value"), [("vv", -1), ("vv", None), ("tt", None), ("nn", -3), ("mm", np.inf)]
)
def test_impossible_values_are_named(read, column, value):
    table = SERIES.astype(float)
    table.loc[1, column] = value
    with pytest.raises(bj.InputError, match=f"Row 3, column '{column}'"):
        read(table)


def test_a_row_for_each_specimen(read):
    table = pd.DataFrame({"specimen": range(6), "age": [9, 9, 9, 7, 4, 4]})
    table["length"] = [1, 2, 6, 5, 7, 9]
    expected = pd.DataFrame({"mm": [3, 5, 8], "vv": [7, 0, 2], "nn": [3, 1, 2], "tt": [0, 2, 5]})
    assert_same(read(table), expected)
    table["width"] = 2 * table.length
    with pytest.raises(bj.InputError, match="'length' or 'width'"):
        read(table)
    assert_same(read(table, trait="length"), expected)


@pytest.mark.parametrize(
    ("raw", "answers", "tidy"),
    [
        ("kellogg_1976.txt", {}, "eucyrtidium_calvertense"),
        ("lister_1993.txt", {}, "mammuthus_lamellae"),
        ("mammuthus_no_header.txt", {}, "mammuthus_lamellae"),
        ("dorsal_spines_empty_levels.csv", {}, None),
        ("cheetham_nsp09.txt", {"direction": "age"}, "metrarabdotos_nsp09"),
        ("bell_2006.txt", {"time": "age", "direction": "elapsed"}, None),
        ("bornemann_2006.txt", {"direction": "elapsed"}, None),
        ("clyde_1994.txt", {"time": "age.in.MY", "direction": "elapsed"}, None),
    ],
)
def test_files_as_their_authors_saved_them(reference_data, raw, answers, tidy):
    folder = reference_data / "fossils"
    path = folder / "raw" / raw
    for given in range(len(answers)):
        with pytest.raises(bj.InputError, match="Which"):
            bj.read_fossils(path, **dict(list(answers.items())[:given]))
    series = bj.read_fossils(path, **answers)
    if tidy:
        assert_same(series, pd.read_csv(folder / "series" / f"{tidy}.csv"))
    else:
        ends = {"be": (1.3526, 0.809, 14750), "bo": (2.6921, 2.8087, 0.159)}
        ends |= {"cl": (0.146, 0.137, 1.944), "do": (0.6931, 0.809, 19)}
        assert (series.mm[0], series.mm.iloc[-1], series.tt.iloc[-1]) == ends[raw[:2]]
        assert series.tt.is_monotonic_increasing


def test_tidy_series_are_unchanged(reference_data):
    paths = list((reference_data / "fossils" / "series").glob("*.csv"))
    assert paths
    for path in paths:
        assert_same(bj.read_fossils(path), pd.read_csv(path))
