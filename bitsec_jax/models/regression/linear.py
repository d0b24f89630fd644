"""Linear regression from a formula."""

from dataclasses import replace
from functools import partial

import pandas as pd

from bitsec_jax.errors import InputError
from bitsec_jax.model import Model, describe
from bitsec_jax.models.formula import Formula, parse, reads
from bitsec_jax.models.gaussian import Response, gaussian
from bitsec_jax.models.predictor import with_formula
from bitsec_jax.models.regression.autoregressive import autoregressive
from bitsec_jax.reads import Preparation


def linear(formula: str, ar: int = 0, **fixed: float) -> Model:
    """Linear regression with normal errors: a coefficient for each column, sd.

    `formula` is a right side such as "x + I(x**2)", or has the response or a transformation
    of it on the left, such as "log(y) ~ x", whose Jacobian is then counted.

    With `ar=1` the errors are a stationary autoregression in the order of the rows, with the
    coefficient `ar1`, and `sd` is that of its innovations.
    """
    if ar not in (0, 1):
        raise InputError(f"ar must be 0 for independent errors or 1 for AR(1), not {ar!r}.")
    parsed = parse(formula)
    label = describe("linear", formula, ar=1 if ar else None, **fixed)
    if ar:
        return autoregressive(parsed, fixed, label)
    prepare = Preparation(partial(_prepare, parsed), partial(reads, parsed, ()))
    model = gaussian(prepare, fixed, Response(parsed.transform), label)
    return replace(model, columns=parsed.columns, response=parsed.response)


def _prepare(formula: Formula, model: Model, table: pd.DataFrame) -> Model:
    return with_formula(model, formula, table)
