"""The sheets of an Excel workbook as rows of cells. Formulas give their stored results."""

import io
import warnings
from collections.abc import Collection
from typing import Any

from bitsec_jax.errors import InputError, listing, unknown
from bitsec_jax.reading.cells import Stored, cleaned, folded, is_number

XLSX, XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how the files begin

Rows = list[list[str]]


def read_sheet(raw: bytes, sheet: str | None, wanted: Collection[str]) -> tuple[Rows, list[str]]:
    """The named sheet, or else the first that has a wanted column or numbers; and notes."""
    try:
        sheets = _xlsx(raw) if raw.startswith(XLSX) else _xls(raw)
    except Exception as error:  # a damaged archive fails in many ways
        raise InputError(
            f"Cannot read it as an Excel workbook ({error}). Save it as .xlsx or CSV, "
            "with no password."
        ) from None
    if sheet is not None:
        named = [rows for name, rows in sheets.items() if folded(name) == folded(sheet)]
        if not named:
            raise unknown("sheet", sheet, sheets)
        return named[0], []
    filled = [name for name, rows in sheets.items() if any(map(any, rows))]
    if len(filled) < 2:
        return sheets[filled[0]] if filled else [], []
    chosen = max(filled, key=lambda name: _promise(sheets[name], wanted))
    others = listing(repr(name) for name in filled if name != chosen)
    return sheets[chosen], [f"Read the sheet {chosen!r}, and not {others}. --sheet picks another."]


def _promise(rows: Rows, wanted: Collection[str]) -> tuple[bool, int]:
    cells = [cell for row in rows[:50] for cell in row]
    return sum(map(is_number, cells)) > 2, len(set(map(folded, cells)).intersection(wanted))


def _xlsx(raw: bytes) -> dict[str, Rows]:
    import openpyxl

    sheets = {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs record them wrongly
                sheets[sheet.title] = [[_cell(value) for value in row] for row in sheet.values]
    return sheets


def _xls(raw: bytes) -> dict[str, Rows]:
    import xlrd

    book = xlrd.open_workbook(file_contents=raw, logfile=io.StringIO())
    convert = {
        xlrd.XL_CELL_BOOLEAN: bool,
        xlrd.XL_CELL_ERROR: xlrd.error_text_from_code.get,
        xlrd.XL_CELL_DATE: lambda days: xlrd.xldate_as_datetime(days, book.datemode),
    }
    return {
        sheet.name: [
            [_cell(convert[it.ctype](it.value) if it.ctype in convert else it.value) for it in row]
            for row in sheet.get_rows()
        ]
        for sheet in book.sheets()
        if sheet.visibility == 0
    }


def _cell(value: Any) -> str:
    if type(value) in (int, float):
        return Stored(repr(value).removesuffix(".0"))
    return "" if value is None else cleaned(str(value))
