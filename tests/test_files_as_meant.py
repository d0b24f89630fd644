"""The command reads what a file shows, and asks where that is in doubt."""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import bitsec_jax as bj
from bitsec_jax.cli import main, process
from bitsec_jax.reading.table import read_table
from tests.test_frames import DOSE, LEVELS, LINE, SLIPS, TABLE, THREE_MEANS


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def select(content, spec, *options, y="w", status=0):
    """The command's JSON for a model against a constant, or its message."""
    content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    Path("data").write_bytes(content.encode() if isinstance(content, str) else content)
    arguments = ["select", "data", "-y", y, "-m", "flat=linear:1", "-m", f"it={spec}", *options]
    arguments += ["--json", "--rule", "best", "--no-diagnose"]
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr if status else json.loads(result.stdout)


def loglik(*arguments, **options):
    return pytest.approx(select(*arguments, **options)["models"]["it"]["loglik"])


def with_levels(*levels):
    return TABLE.assign(g=np.repeat(levels, 4))


@pytest.mark.parametrize(
    "levels",
    [
        ("1.1", "1.10", "1.2"),
        ("01", "1", "2"),
        ("1e3", "1000", "2"),
        ("1", "1.0", "2"),
        tuple(str(10**17 + i) for i in range(3)),
    ],
)
def test_labels_are_never_parsed_as_numbers(levels):
    data = with_levels(*levels)
    assert loglik(data, "linear:C(g)") == THREE_MEANS
    assert loglik(data, "linear:g", "--text", "g") == THREE_MEANS
    grouped = bj.fit("w", bj.models.mixed("1", "g"), data=with_levels("a", "b", "c"))
    assert loglik(data, "mixed:1, group=g") == grouped.loglik
    assert tuple(select(data, "linear:x", "--by", "g")) == levels


def test_a_column_cannot_be_three_labels_and_two_numbers():
    data = with_levels("1.1", "1.10", "1.2")
    assert "'1.1' and '1.10'" in select(data, "linear:C(g)", "-m", "linear:g", status=2)
    assert loglik(with_levels("1.0", "1.50", "2"), "linear:C(g)", "-m", "linear:g") == THREE_MEANS


def test_levels_that_are_numbers_keep_their_order():
    for levels in (("2", "10", "30"), ("2.50", "10.00", "30.00")):
        params = select(with_levels(*levels), "linear:C(g)")["models"]["it"]["params"]
        assert params["Intercept"] == pytest.approx(TABLE.w[:4].mean())
        assert f"C(g)[T.{levels[1]}]" in params


@pytest.mark.parametrize("slip", ["n.d.", "mixed", "units", "dates", "case"])
def test_the_command_refuses_what_python_does(slip):
    data = TABLE.assign(g=SLIPS[slip][0])
    with pytest.raises(bj.InputError) as python:
        bj.fit("w", bj.models.linear("g"), data=data)
    cause = str(python.value).partition(": ")[2].partition(".")[0]
    assert cause in select(data, "linear:g", status=2)


def test_a_region_named_na():
    for data in (with_levels("NA", "EU", "AS"), with_levels("NA", "Europe", "Asia")):
        assert loglik(data, "linear:g", "--text", "g") == THREE_MEANS
        assert "NA" in select(data, "linear:x", "--by", "g")
        assert select(data, "linear:g", "--missing", "NA")["n"] == 8
    assert "is NA a code" in select(with_levels("NA", "EU", "AS"), "linear:C(g)", status=2)
    assert select(with_levels("NA", "none", "10"), "linear:g", "--text", "g")["n"] == 8


def test_an_unused_column_may_be_named_twice():
    data = pd.concat([TABLE[["x", "y"]], *[pd.Series(DOSE, name="note")] * 2], axis=1)
    data.to_csv("data", index=False)
    arguments = ["select", "data", "-m", "linear:1", "-m", "linear:x", "--rule", "best"]
    assert CliRunner().invoke(main, [*arguments, "--no-diagnose"]).exit_code == 0
    Path("series").write_text("mm,vv,nn,tt,bed,bed\n1,1,5,0,1,2\n2,1,5,1,3,4\n")
    assert bj.read_fossils("series").mm.tolist() == [1, 2]


def test_a_dot_may_leave_out_a_column_that_could_not_be_read():
    data = TABLE[["x", "y"]].assign(id=[*range(11), "n.d."])
    assert loglik(data, "linear:. - id", y="y") == LINE
    assert "Unknown column 'ids'" in select(data, "linear:. - ids", y="y", status=2)


def test_columns_win_over_names_and_the_response_is_checked():
    data = with_levels("a", "b", "c").rename(columns={"g": "Treatment"})
    assert loglik(data, "linear:x + C(Treatment)", y="y") == -28.129398
    assert "explains 'y'" in select(TABLE, "linear:y ~ x", status=2)
    assert "as a predictor" in select(TABLE, "linear:x + sqrt(w)", y="W", status=2)


@pytest.mark.parametrize(
    ("header", "ending"),
    [
        ("N,mm,vv,age,,note", ",ok"),
        ("N,mm,vv,age,,note", ",,"),
        ("N,mm,vv,age,", ""),
        ("N,mm,vv,age,note", ""),
        ("N,mm,vv,age,bed", ","),
        ("N,mm,vv,age,bed", ""),
    ],
)
def test_a_header_one_cell_out_is_asked_about(header, ending):
    rows = [f"{i + 1},{20 + i % 3},{w},{i + 1}e-2,{30 - i}{ending}" for i, w in enumerate(TABLE.w)]
    Path("series").write_text("\n".join([header, *rows]).replace(",", "\t"))
    with pytest.raises(bj.InputError, match="one cell out"):
        bj.read_fossils("series")


def test_a_header_with_room_for_absent_row_numbers_is_asked_about():
    assert "one cell out" in select("," + TABLE.to_csv(index=False), "linear:x", y="y", status=2)


def test_a_first_column_may_count_the_rows():
    header, *rows = TABLE[["x", "y"]].to_csv(index=False).split()
    for text in ([header, *(f"{row}," for row in rows)], [f"{header},note", *rows]):
        assert loglik("\n".join(text), "linear:x", y="y") == LINE


def workbook(rows, *merged):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_merged_cell_stands_in_each_of_its_rows():
    dose = np.repeat([1, 2, 4, 8, 16, 32], 2)
    rows = [["Our trial"], ["dose", "w"], *zip(dose.tolist(), TABLE.w, strict=True)]
    book = workbook(rows, "A1:B1", *(f"A{row}:A{row + 1}" for row in range(3, 15, 2)))
    found = select(book, "linear:dose")
    assert found["n"] == 12
    assert found["models"]["it"]["params"]["dose"] == pytest.approx(np.polyfit(dose, TABLE.w, 1)[0])


def with_results(book, result):
    """The workbook as saved by a program that stores this result for every formula."""
    with (
        zipfile.ZipFile(io.BytesIO(book)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            part = old.read(name).replace(b"<v />", b"<v></v>").replace(b"<v/>", b"<v></v>")
            new.writestr(name, part.replace(b"<v></v>", b"<v>%d</v>" % result))
    return file.getvalue()


def test_a_formula_needs_its_stored_result():
    rows = [[x, y, x if x % 2 else f"=A{x + 1}"] for x, y in enumerate(TABLE.y, 1)]
    book = workbook([["x", "y", "copy"], *rows])
    for uncomputed in (book, with_results(book, 0)):
        for spec in ("linear:copy", "linear:C(copy)"):
            assert "Row 3, column 'copy': the formula" in select(uncomputed, spec, y="y", status=2)
        assert loglik(uncomputed, "linear:x", y="y") == LINE
    Path("book").write_bytes(with_results(book, 7))
    assert read_table("book").numbers("copy").tolist()[:4] == [1, 7, 3, 7]


def test_parquet_keeps_the_order_of_its_levels():
    data = TABLE.assign(g=pd.Categorical(DOSE, LEVELS, ordered=True))
    params = select(data.to_parquet(), "linear:g")["models"]["it"]["params"]
    assert params["Intercept"] == pytest.approx(TABLE.w[:4].mean())


def test_a_blank_row_is_a_gap_in_a_series_of_one_column():
    text = TABLE[["w"]].to_csv(index=False).replace("7.2", "")
    assert "missing in row 6" in select(text, "random_walk", status=2)
    assert select(text, "gamma")["n"] == 11


def test_a_truncated_cache_entry_is_replaced_in_silence(tmp_path):
    code = "from bitsec_jax.cli import process; process.keep_compiled_programs(); import jax; "
    command = [sys.executable, "-c", code + "jax.jit(lambda x: x + 1)(1)"]
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": str(Path(bj.__file__).parents[1]),
    }
    subprocess.run(command, env=os.environ | settings, check=True)
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    again = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    assert b"cache" not in again.stderr
    assert entry.stat().st_size > 20


@pytest.mark.slow
def test_a_study_too_replaces_truncated_entries_in_silence(tmp_path):
    Path("study.toml").write_text(
        'models = ["zero=normal:mean=0", "free=normal"]\ntruth = "zero"\nparams = {sd = 1}\n'
        'n = 10\ntrials = 4\nrule = "best"\n'
    )
    command = [sys.executable, "-m", "bitsec_jax", "study", "study.toml"]
    settings = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": str(Path(bj.__file__).parents[1]),
    }
    subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    entries = list(tmp_path.glob("*-cache"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:20])
    again = subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    assert entries and b"cache" not in again.stderr
    assert all(entry.stat().st_size > 20 for entry in tmp_path.glob("*-cache"))


def test_the_cache_keeps_what_was_used_last(tmp_path):
    for age, name in enumerate(["new-cache", "recent-cache", "old-cache", "notes.txt"]):
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (1e9 - age, 1e9 - age))
    process.trim(tmp_path, 250)
    assert set(os.listdir(tmp_path)) == {"new-cache", "recent-cache", "notes.txt"}


def test_make_names_a_python_that_is_too_old():
    Path("pyproject.toml").touch()
    Path("old").write_text('#!/bin/sh\necho "Python 3.10.13"; exit 1\n')
    Path("old").chmod(0o755)
    command = ["make", "-f", Path(__file__).parents[1] / "Makefile", "demo", "PYTHON=./old"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "needs Python 3.13 or later" in ran.stderr
    assert not Path(".venv").exists()
