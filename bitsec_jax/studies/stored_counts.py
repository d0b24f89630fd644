"""`read_checkpoint`: all that a checkpoint holds, as a table."""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from os import PathLike
from pathlib import Path

import pandas as pd

from bitsec_jax.errors import InputError
from bitsec_jax.studies.checkpoint import Json, Section, read_sections
from bitsec_jax.studies.counting import add

_LEADING = ["method", "section", "cell", "truth", "n", "alpha", "rule", "criterion"]


def read_checkpoint(path: str | PathLike[str]) -> pd.DataFrame:
    """A checkpoint's counts of trials, for every version of the method in it.

    There is a row for each combination of n, parameters, criterion, alpha and rule in each
    `section` of the file. Counts from different sections must not be added together.
    """
    try:
        sections = read_sections(Path(path).expanduser())
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    # Format 1 knew a cell only by its digest, which a later section may explain.
    about = {cell: it for section in sections for cell, it in section.about.items() if it}
    table = pd.DataFrame(
        {"method": section.method, "section": number, "cell": cell, **row}
        for number, section in enumerate(sections, 1)
        for cell in section.ranges
        for row in _rows(section, cell, about.get(cell, {}))
    )
    first = dict.fromkeys([*_LEADING, *table.filter(regex="^true_"), "trials", *table])
    return table.reindex(columns=list(first))


def _rows(section: Section, cell: str, about: Json) -> Iterator[Json]:
    settings = section.settings
    totals = reduce(add, (counts for _, counts in section.finished(cell)))
    criterion = settings["criterion"][0] if len(settings["criterion"]) == 1 else None
    for (j, alpha), (i, rule) in product(enumerate(settings["alpha"]), enumerate(settings["rule"])):
        row = {"alpha": alpha, "rule": rule, "criterion": criterion, **about}
        for name, count in totals.items():
            if count.ndim == 3:  # truths outside the candidates come last, and have no count
                by_model = zip(settings["models"], count[i, j], strict=False)
                row |= {f"{name}_{model}": value for model, value in by_model}
            else:
                row[name] = count[i, j] if count.ndim else int(count)
        yield row
