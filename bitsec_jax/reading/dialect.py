"""Split text into rows of cells."""

import csv
import io
import re
from contextlib import suppress
from itertools import takewhile

from bitsec_jax.errors import InputError
from bitsec_jax.reading.cells import cleaned, is_number

# In order of preference: a comma or a space may well be part of a value.
_SEPARATORS = "\t;|, "
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_NONE = "\x1f"  # the separator of a file with one column
_FOR_EXCEL = re.compile(r'\A"?sep=(.)"?$', re.MULTILINE)
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


def split(text: str, separator: str | None, decimal: str | None) -> tuple[list[list[str]], str]:
    """The rows, blank ones included so that they keep their numbers, and the separator."""
    if declared := _FOR_EXCEL.match(text):
        separator, text = separator or declared[1], text[declared.end() :]
    text = _FENCE.sub("", text)
    separator = _NAMED.get(separator, separator) if separator else _sniff(text, decimal)
    if len(separator) != 1 or separator in '"\n\r':
        raise InputError(f"The separator must be one character, tab or space, not {separator!r}.")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in text.split("\n"))
        text = "\n".join(re.sub("^# +", "#", line) for line in lines)
    # A lone "" is how a file with one column tells a missing value from a blank row.
    if separator == _NONE and (first := re.search(r'(?m)^[-+"]*\d', text)):
        text = text[: first.start()] + re.sub(r'(?m)^""$', "NA", text[first.start() :])
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise InputError(f"Near line {reader.line_num}: {error}. Is a quote left open?") from None
    if '"' in text:
        _refuse_open_quotes(rows, separator)
    return [[cleaned(cell) for cell in row] for row in rows], separator


def _sniff(text: str, decimal: str | None) -> str:
    """Sniff the middle of the file's first lines, where there are no titles or footnotes."""
    unquoted = re.sub(r'"[^"]*"', "x", text[:200_000])
    lines = [line.strip(" ") for line in unquoted.split("\n")[:200] if line.strip()]
    lines = [line for line in lines if not line.startswith(("# ", "##"))] or ["x"]
    if _is_one_column(lines, decimal):
        return _NONE
    lines = [re.sub(r""" *([\t;|, ]) *|['"]""", r"\1", line) for line in lines]
    headings = [line for line in lines[:30] if not re.search(r"\b\d", line)]
    rows = [line for line in lines if re.search(r"\b\d", line)] or lines
    rows = rows[len(rows) // 3 : len(rows) - len(rows) // 4][:40]
    present = [mark for mark in _SEPARATORS if sum(mark in row for row in rows) >= len(rows) / 2]
    if present == [",", " "] and not any("," in heading for heading in headings[-1:]):
        with_commas = [cell for row in rows for cell in row.split() if "," in cell]
        present = [" "] if all(map(is_number, with_commas)) else present
    hard = [mark for mark in present if mark != " "]
    headed = [mark for mark in hard if any(mark in heading for heading in headings)]
    candidates = "".join(headed or hard or present) or _NONE
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with suppress(csv.Error):  # raised for rows of unequal length, which are judged later
        return sniffer.sniff("\n".join(rows), candidates).delimiter
    return candidates[0]


def _is_one_column(lines: list[str], decimal: str | None) -> bool:
    """Whether the lines are single numbers. It takes the header to tell 1,5 from two cells."""
    headings = list(takewhile(lambda line: not is_number(line), lines))
    numbers = list(filter(is_number, lines))
    if len(numbers) <= (len(lines) - min(len(headings), 3)) / 2:
        return False
    mark = "," if any("," in line for line in numbers) else " "
    marked = [mark in line for line in numbers]
    if mark == decimal or not any(marked):
        return True
    heading = headings[-1] if headings else "#"
    if mark in heading.replace(", ", " "):
        return mark == " " and not all(marked)
    return not all(marked) or not (mark in heading or heading.startswith("#"))


def _refuse_open_quotes(rows: list[list[str]], separator: str) -> None:
    """A stray quote swallows the rows up to the next one."""
    for position, row in enumerate(rows, 1):
        for cell in row:
            if "\n" in cell and separator in cell:
                swallowed = cell.split("\n")[1].split(separator)
                if len(swallowed) >= len(row) and any(is_number(it.strip()) for it in swallowed):
                    raise InputError(f"A quote opens in row {position} and is not closed there.")
