"""What one cell says. Cells are matched against patterns, and never evaluated."""

import re
import unicodedata

_NO_LABEL = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null"])
# These can be a category's name, so they are missing only among numbers.
_NO_NUMBER = {"n.a.", "-nan", "none", "missing", "\\n", ".", "..", "?", "-", "--"}
_NO_NUMBER |= {"\N{EN DASH}", "\N{EM DASH}"}

_INVISIBLE = re.compile("[\0\x1a\u200b\ufeff]")
_PLAIN = str.maketrans("\u2212\u2013\uff0d\uff0b\uff0e\xa0\u202f\u2009\u2019", "---+.   '")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((([1-9]\d{{0,2}}([{thousands} ']\d{{3}})+|\d+)(\{mark}\d*)?|\{mark}\d+)"
        r"(e[+-]?\d+)?|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    for mark, thousands in ((".", ","), (",", "."))
}
_DIGITS = {
    ".": str.maketrans("", "", ", '"),
    ",": str.maketrans(",", ".", ". '"),
}
_FULL_WIDTH_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}
_DAMAGED_NUMBER = re.compile(
    r"""[<>=~≈≤≥$€£(]*\s*[+-]?\d[\d.,]*\s*([%$€£)*]|\s\S+)?  # <0.1, 12%, 3 kg
      | -?\d[\d.,]*(?:[µmck]?[mgl]|°C?)
      | (?:about|approx\.?|circa|ca?\.)\s*\d[\d.,]*
      | \d+([-/.])\d+\2\d+([ T].*)?                          # a date
      | \#[A-Z/0]+[!?]                                       # a spreadsheet's error""",
    re.VERBOSE,
)


class Stored(str):
    """A number that a workbook stores as a number, so that its point is surely a decimal point."""


def cleaned(cell: str) -> str:
    """Without surrounding spaces or invisible marks, and with accents in one form."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    return cell.strip()


def folded(name: str) -> str:
    """The form in which names that differ only in letter case or spacing are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).lstrip("# ")


def is_missing_number(cell: str) -> bool:
    return is_missing_label(cell) or cell.lower() in _NO_NUMBER


def is_missing_label(cell: str) -> bool:
    return cell.lower() in _NO_LABEL and cell != "Na"  # sodium


def number(cell: str, decimal: str) -> float | None:
    """The cell's value when `decimal` is the decimal mark, or None if it has none."""
    if isinstance(cell, Stored):
        return float(cell)
    if not cell.isascii():
        cell = cell.translate(_PLAIN | _FULL_WIDTH_DIGITS)
    return float(cell.translate(_DIGITS[decimal])) if _NUMBER[decimal].fullmatch(cell) else None


def is_number(cell: str) -> bool:
    return number(cell, ".") is not None or number(cell, ",") is not None


def resembles_number(cell: str) -> bool:
    """Whether the cell is a number, or stands where one was meant."""
    return is_number(cell) or bool(_DAMAGED_NUMBER.fullmatch(cell))


def is_word(cell: str) -> bool:
    return bool(cell) and not is_missing_label(cell) and not resembles_number(cell)
