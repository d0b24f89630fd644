import datetime
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from bitsec_jax import InputError
from bitsec_jax.reading import source
from bitsec_jax.reading.study_file import read_study
from bitsec_jax.reading.table import read_table

PLAIN = "x,site,y\n1.5,wet,10\n2.25,dry,1200\n3,wet,-7\n4.5,dry,8\n"
SEMICOLONS = PLAIN.replace(",", ";")
TABS = PLAIN.replace(",", "\t")
HEADER, ROWS = PLAIN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, *wanted, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, wanted, **options)

    return read


def workbook(**sheets):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def assert_plain(table):
    assert table.numbers("x").tolist() == [1.5, 2.25, 3, 4.5]
    assert table.numbers("y").tolist() == [10, 1200, -7, 8]
    assert table.covariate("site").tolist() == ["wet", "dry", "wet", "dry"]


SAVED = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": TABS.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + TABS).encode("utf-16-be"),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and tabs": TABS.replace(".", ","),
    "decimal commas and spaces": PLAIN.replace(",", " ").replace(".", ","),
    "decimal commas in quotes": HEADER + '\n"1,5",wet,10\n"2,25",dry,1200\n3,wet,-7\n"4,5",dry,8\n',
    "thousands commas": PLAIN.replace("1200", '"1,200.0"'),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200,0"),
    "thousands spaces": SEMICOLONS.replace("1200", "1\xa0200"),
    "typeset minus": PLAIN.replace("-", "\u2212"),
    "aligned": "".join(f"  {line.replace(',', '    ')} \n" for line in PLAIN.splitlines()),
    "pipes": PLAIN.replace(",", "|"),
    "padded": PLAIN.replace(",", " , "),
    "capitals": "X ,Site, Y\n" + ROWS,
    "title": "Field data, 2019\n\n" + PLAIN,
    "title from a spreadsheet": "Field data;;\n;;\n" + SEMICOLONS,
    "title with a comma": "Field data, by us\n" + SEMICOLONS.replace(".", ","),
    "details": "Exported,2019\nBy:,us\n" + PLAIN,
    "comments": "# a, b, c, d\n" + PLAIN.replace("3,wet", "# new day\n3,wet"),
    "numpy's header": "# " + PLAIN.replace(",", " "),
    "groups above": "Inputs,,Outputs\n" + PLAIN,
    "units": HEADER + "\ncm,,kg\n" + ROWS,
    "separator declared": "sep=;\n" + SEMICOLONS,
    "blank rows": "\n\n" + PLAIN.replace("10\n", "10\n\n  \n") + ",,\n,,\n",
    "empty columns": "".join(f",{line},,\n" for line in PLAIN.splitlines()),
    "total": PLAIN + "Total,,1211\n",
    "footnote": PLAIN + "\nSource: our notebooks\n",
    "fence": f"```csv\n{PLAIN}```\n",
    "row names": '"x" "site" "y"\n'
    + "".join(f'"{i}" {row.replace(",", " ")}\n' for i, row in enumerate(ROWS.split(), 1)),
    "semicolons in a cell": "x,site,y,by\n" + ROWS.replace("\n", ",A; B\n"),
    "break in a cell": "x,site,y,by\n" + ROWS.replace("\n", ',"A,\nB"\n'),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(read, way):
    assert_plain(read(SAVED[way]))
    assert_plain(read(SAVED[way], "x", "y"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "£", "Länge (µm)", "größe °C"])
def test_one_accent_among_numbers(read, encoding, name):
    text = f"{name};y\n" + "".join(f"{i},5;{i}\n" for i in range(30))
    assert read(text.encode(encoding)).names == [name, "y"]


def test_a_short_file_in_utf_8_is_not_taken_for_windows_text(read):
    assert read("δ13C;y\n1;2\n3;4\n").names == ["δ13C", "y"]


def test_other_encodings_are_named(read):
    assert read("длина\n1\n2\n".encode("cp1251"), encoding="cp1251").names == ["длина"]
    with pytest.raises(InputError, match="--encoding"):
        read(PLAIN.encode("utf-16-le"))
    with pytest.raises(InputError, match="unknown encoding"):
        read(PLAIN, encoding="klingon")


@pytest.mark.parametrize(
    "text",
    [
        "1.5\n2.25\n1200\n",
        "body mass\n1.5\n2.25\n1200\n",
        "mass\n1,5\n2,25\n1200\n",
        "mass\n1,5\n2,25\n1200,0\n",
        "mass\n1,5\n2,25\n1 200,0\n",
        "Mass, g\n1,5\n2,25\n1200\n",
        "1,5\n2,25\n1200\n",
        "Our title\nmass\n1.5\n2.25\n1200\n",
        "Title\n\nbody mass\n1.5\n2.25\n1200\n",
        'Our title\n""\nmass\n1.5\n2.25\n1200\n',
        "mass\n----\n1.5\n2.25\n1200\n",
        "mass\n(g)\n1.5\n2.25\n1200\n",
        "1.5, 2.25, 1200\n",
    ],
)
def test_one_column(read, text):
    table = read(text)
    (name,) = table.names
    assert table.numbers(name).tolist() == [1.5, 2.25, 1200]


def test_two_columns_of_integers_are_not_decimals(read):
    assert read("x,y\n1,5\n2,25\n").numbers("y").tolist() == [5, 25]
    assert read("1,5 2,5\n2,25 3,5\n").numbers("V1").tolist() == [1.5, 2.25]
    assert read("1,5\n2,25\n").names == ["V1", "V2"]
    assert read("1,5\n2,25\n", decimal=",").numbers("V1").tolist() == [1.5, 2.25]


@pytest.mark.parametrize(
    "text",
    [
        "y\n1,234\n2,500\n",
        'x,y\n1,"1,234"\n2,"2,500"\n',
        "x;y\n1;1.234\n2;2.500\n",
        "y\n1.234\n2.500\n963\n",
    ],
)
def test_ambiguous_numbers_are_asked_about(read, text):
    with pytest.raises(InputError, match=r"Row 2, column 'y'.*--decimal"):
        read(text).numbers("y")
    assert {read(text, decimal=mark).numbers("y")[2] for mark in ".,"} == {1.234, 1234}


def test_other_cells_settle_an_ambiguous_number(read):
    assert read("y\n1.234\n2.500\n").numbers("y")[2] == 1.234
    assert read("y\n1,234\n0,500\n").numbers("y")[2] == 1.234
    assert read("x;y\n1,5;1,234\n2;2,500\n").numbers("y")[2] == 1.234
    assert read("x;y\n1,5;1.234\n2;963\n").numbers("y")[2] == 1234


@pytest.mark.parametrize("cell", ["abc", "<0.1", "12 kg", "#DIV/0!", "1_000", "10²", "=1+1", "2,5"])
@pytest.mark.parametrize("row", [4, 6, 8])
def test_a_cell_that_is_not_a_number_is_named(read, cell, row):
    lines = ["Title", "", "x\ty", *(f"{i}\t{i}.5" for i in range(5))]
    lines[row - 1] = f"9\t{cell}"
    table = read("\n".join(lines))
    assert len(table.numbers("x")) == 5
    for convert in (table.numbers, table.covariate):
        with pytest.raises(InputError, match=f"Row {row}, column 'y'"):
            convert("y")


@pytest.mark.parametrize("text", ["y\nabc\n1\n2\n", "y\n1\n2\nabc\n", "12 kg\n1\n2\n"])
def test_a_spoilt_cell_is_no_title_or_footnote(read, text):
    table = read(text)
    with pytest.raises(InputError, match="not a number"):
        table.numbers(table.names[0])


def test_headers_that_look_like_data_and_data_that_look_like_headers(read):
    assert read(",0\n0,1.5\n1,2.5\n").numbers("0").tolist() == [1.5, 2.5]
    assert read("Na\n1\n2\n").names == ["Na"]
    assert read("day 1 mass\n1,5\n2,5\n3,5\n").names == ["day 1 mass"]
    assert read("yes\nno\nyes\n").numbers("V1").tolist() == [1, 0, 1]
    assert read("x,y\n1,2\n3\n5,6\n7,8\n").numbers("x").tolist() == [1, 3, 5, 7]


def test_missing_values(read):
    spellings = ["", "NA", "n/a", "NaN", "#N/A", "NULL", ".", "-", "?", "-999.0"]
    text = "x,y\n" + "".join(f"1,{cell}\n" for cell in [*spellings, "2"])
    assert read(text, missing=["-999"]).numbers("y").dropna().to_dict() == {12: 2}
    assert read('y\n1\n""\n3\n').numbers("y").isna().tolist() == [False, True, False]
    assert read("y\n1\n\n3\n4\n\n").numbers("y").isna().tolist() == [False, True, False, False]
    assert read("y\n\n1\n\n3\n\n4\n").numbers("y").tolist() == [1, 3, 4]
    assert "row 3" in read("x,y\n1,2\n\n3,4\n4,5\n").notes[0]


def test_categories(read):
    table = read("dose,gene,ok,y\nNone,AA,yes,1\n10,Aa,no,2\n20,aa,yes,3\n10,NA,no,4\n")
    assert table.labels("dose").tolist() == ["None", "10", "20", "10"]
    assert table.covariate("gene").cat.categories.tolist() == ["AA", "Aa", "aa"]
    assert table.numbers("ok").tolist() == [1, 0, 1, 0]
    with pytest.raises(InputError, match="'Wet' is spelt 'wet' elsewhere"):
        read("site,y\n" + "wet,1\n" * 5 + "Wet,2\n").covariate("site")
    assert read("site,y\ncafé,1\ncafe\u0301,2\n").covariate("site").nunique() == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n3,1,234\n5,6\n", "Row 3 has 3 cells"),
        ("x,y\n1,2,5\n2,3,5\n3,4,5\n", "Row 2 has 3 cells"),
        ("x y z\n1 2 3\n4 5\n6 7 8\n", "Row 3 has 2 cells"),
        ('x,y,by\n1,2,"\n3,4,"\n5,6,a\n', "quote opens in row 2"),
        ("y\n3\n4\n5\n6\n7\n25\n", "--last-row 6"),
        (b"PK\x03\x04 cut off", "Excel"),
        (b"\xd0\xcf\x11\xe0 cut off", "Excel"),
        (b"PAR1\0 cut off", "Parquet"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_paths_and_sizes_that_cannot_be_read(read, tmp_path, monkeypatch):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="Cannot read"):
            read_table(path)
    monkeypatch.setattr(source, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="limit"):
        read(PLAIN)


def test_names(read):
    table = read("mass,Mass,x,x,length\n1,2,3,4,5\n")
    assert table.numbers("Mass").tolist() == [2]
    with pytest.raises(InputError, match="Several columns"):
        table.numbers("x")
    with pytest.raises(InputError, match="Did you mean 'length'"):
        table.numbers("lenght")
    assert read("site,2019\na,1\nb,2\n", "2019").numbers("2019").tolist() == [1, 2]


def test_header_and_last_row_can_be_given(read):
    table = read("a,b\nx,y\n1,2\n3,4\n5,6\n", header=2, last_row=4)
    assert table.numbers("y").tolist() == [2, 4]


def test_excel(read):
    rows = [["Title"], [], ["x", "y", "when"], [1.234, 2, datetime.date(2020, 1, 2)]]
    rows += [[963, "#DIV/0!", datetime.date(2020, 1, 3)]]
    book = workbook(Notes=[["Read me"]], Data=rows, More=[["x"], [7], [8], [9]])
    table = read(book, "x", "y", decimal=",")
    assert table.numbers("x").to_dict() == {4: 1.234, 5: 963}
    assert "'Data'" in table.notes[0]
    for name, row in (("y", 5), ("when", 4)):
        with pytest.raises(InputError, match=f"Row {row}, column '{name}'"):
            table.covariate(name)
    assert read(book, sheet="more").numbers("x").tolist() == [7, 8, 9]
    with pytest.raises(InputError, match="Did you mean 'Data'"):
        read(book, sheet="Dta")


def test_parquet(read):
    assert_plain(read(pd.read_csv(io.StringIO(PLAIN)).astype({"site": "category"}).to_parquet()))
    table = read(pd.DataFrame({"y": pd.array([1, None, 3], "Int64")}).to_parquet())
    assert table.numbers("y").isna().tolist() == [False, True, False]


def test_contents_are_never_evaluated(read, tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path / 'ran'}').touch()"
    table = read(f"{code};y\n{code};1\nb;2\n")
    assert table.covariate(code).tolist() == [code, "b"]
    assert not (tmp_path / "ran").exists()


def test_random_tables_survive_every_dialect(read):
    rng = np.random.default_rng(0)
    for _ in range(150):
        separator, decimal = rng.choice([",.", ";.", ";,", "\t.", "\t,", " .", "|."]).item()
        shape = rng.integers(3, 30), rng.integers(1, 5)
        values = (rng.normal(size=shape) * 10.0 ** rng.integers(-1, 5, shape[1])).round(2)
        frame = pd.DataFrame(values).add_prefix("x")
        title = rng.choice(["", "Our data, as of May 2019\n\n", "# by us\n"]).item()
        text = title + frame.to_csv(sep=separator, decimal=decimal, index=False)
        table = read(text)
        assert table.names == list(frame), text
        np.testing.assert_array_equal(np.transpose([table.numbers(x) for x in frame]), values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_study_files(tmp_path, encoding, end):
    path = tmp_path / "study.toml"
    path.write_bytes(f'truth = "dérive"{end}n = [20, 50]{end}'.encode(encoding))
    assert read_study(path) == {"truth": "dérive", "n": [20, 50]}


def test_a_broken_study_file_shows_the_line(tmp_path):
    (path := tmp_path / "study.toml").write_text("a = 1\nn\xa0= 5\n", "utf-8")
    with pytest.raises(InputError, match=r"line 2.*n\\xa0= 5"):
        read_study(path)


def test_reading_does_not_import_jax():
    code = "import sys, bitsec_jax.reading.fossils; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
