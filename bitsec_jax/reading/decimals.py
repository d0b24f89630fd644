"""Which of the point and the comma is a column's decimal mark. 1,234 alone does not tell."""

import math
import re
from collections.abc import Callable, Iterable
from itertools import islice
from statistics import median

from bitsec_jax.columns import number
from bitsec_jax.reading.cells import Stored

_AMBIGUOUS = re.compile(r"[+\-\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_OTHER = {".": ",", ",": "."}
_SAMPLE = 2000


def value_of(cell: str, mark: str) -> float | None:
    return float(cell) if isinstance(cell, Stored) else number(cell, mark)


def is_ambiguous(cell: str) -> bool:
    return not isinstance(cell, Stored) and bool(_AMBIGUOUS.fullmatch(cell))


def evident_mark(cells: Iterable[str]) -> str | None:
    """The mark under which more of the cells are numbers, if either."""
    marked = list(islice((cell for cell in cells if "." in cell or "," in cell), _SAMPLE))
    lead = sum((value_of(it, ",") is None) - (value_of(it, ".") is None) for it in marked)
    return None if lead == 0 else "." if lead > 0 else ","


def decimal_mark(cells: list[str], of_file: Callable[[], str | None]) -> str | None:
    """The decimal mark of a column, or None where a guess could be wrong a thousandfold.

    `of_file` gives the mark that the rest of the file suggests.
    """
    own = evident_mark(cells)
    ambiguous = [cell for cell in cells if is_ambiguous(cell)]
    if not ambiguous:
        return own or "."
    mark = own or of_file()
    if mark is None:
        return None
    thousands = [cell for cell in ambiguous if mark not in cell]
    if own and not thousands:
        return mark
    clear = _size([cell for cell in cells if not is_ambiguous(cell)], mark)
    if math.isnan(clear):
        return None if thousands and not own else mark
    doubtful = thousands or ambiguous
    gap, other_gap = (abs(_size(doubtful, it) - clear) for it in (mark, _OTHER[mark]))
    return mark if gap <= other_gap else None


def _size(cells: list[str], mark: str) -> float:
    """The typical order of magnitude."""
    values = [value_of(cell, mark) for cell in cells[:_SAMPLE]]
    return median([math.log10(abs(value)) for value in values if value] or [math.nan])
