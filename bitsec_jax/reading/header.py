"""Line a header up with its rows. One cell out, every column would take its neighbour's name."""

import re
from statistics import median_low

from bitsec_jax.columns import is_number
from bitsec_jax.errors import InputError

Rows = dict[int, list[str]]  # by their number in the file

_NOT_OVER_NUMBERS = re.compile(r"(?i)|notes?|comments?|remarks?")
_COUNTER = re.compile(r"(?i)[itx]?|.*(id|no|nr|index|row|obs|time|day|week|month|year|trial)\.?")


def quote(row: list[str]) -> str:
    text = ", ".join(filter(None, row))
    return repr(text if len(text) < 60 else f"{text[:57]}...")


def column_names(header: list[str] | None, body: Rows, separator: str | None) -> list[str]:
    """A name for each column, or "" for none. A workbook has no `separator`."""
    rows = list(body.values())
    lengths = [len(row) for row in rows]
    longer = bool(separator and header and set(lengths) == {len(header) + 1})
    if header and longer and _has_row_names(rows, separator):
        return ["", *header]
    if separator is None:  # a workbook's cells cannot slip
        names = (header or []) + [""] * (max(lengths) - len(header or []))
    else:
        names = header or [""] * median_low(lengths)
    for at, row in body.items():
        # Where spaces separate, nothing shows which cell a short row lacks.
        if any(row[len(names) :]) or (separator == " " and len(row) < len(names)):
            raise InputError(
                f"Row {at} has {len(row)} cells, but the table has {len(names)} columns: "
                f"{quote(row)}. Write NA for a missing value, put quotes around a name or value "
                f"that contains {separator!r}, or give another --separator."
            )
    if header and _may_be_one_out(names, rows, longer):
        raise InputError(
            f"Is the header one cell out? It is {quote(names)}, over {quote(rows[0])}. Give each "
            "column one name and each row as many cells. Row numbers need a name too."
        )
    return names


def _has_row_names(rows: list[list[str]], separator: str | None) -> bool:
    """R's write.table gives its first column, of row names, no place in the header."""
    if len({row[0] for row in rows}) < len(rows) or not any(row[-1] for row in rows):
        return False
    # With commas, the extra cell may be the second half of a number.
    tails = [i + 1 for i, cell in enumerate(rows[0][:-1]) if cell.lstrip("-").isdigit()]
    return separator != "," or not any(all(row[i].isdigit() for row in rows) for i in tails)


def _may_be_one_out(names: list[str], rows: list[list[str]], longer: bool) -> bool:
    """Whether row numbers stand under a name, or the header leaves room for some that are absent.

    An empty name or an empty last column can make up the difference in the count of cells.
    """
    if not names[0]:
        return bool(names[-1]) and all(len(row) == len(names) - 1 for row in rows)
    leading = {int(row[0]) for row in rows if row[0].isdecimal() and len(row[0]) < 10}
    if len(rows) < 3 or len(leading) < len(rows) or max(leading) > 3 * len(rows):
        return False
    stray = [i for i, name in enumerate(names) if _NOT_OVER_NUMBERS.fullmatch(name)]
    numbers = (sum(is_number(row[i]) for row in rows if i < len(row)) for i in stray)
    return max(numbers, default=0) > len(rows) / 2 or (longer and not _COUNTER.fullmatch(names[0]))
