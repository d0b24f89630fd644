"""Linear regression from a formula."""

from dataclasses import replace
from functools import partial

import pandas as pd

from bitsec_jax.model import Model, describe
from bitsec_jax.models.formula import Formula, parse
from bitsec_jax.models.gaussian import Response, gaussian
from bitsec_jax.models.predictor import with_formula


def linear(formula: str, **fixed: float) -> Model:
    """Linear regression with normal errors: a coefficient for each column, sd.

    `formula` is a right side such as "x + I(x**2)", or has the response or a transformation
    of it on the left, such as "log(y) ~ x", whose Jacobian is then counted.
    """
    parsed = parse(formula)
    label = describe("linear", formula, **fixed)
    model = gaussian(partial(_prepare, parsed), fixed, Response(parsed.transform), label)
    return replace(model, columns=parsed.columns, response=parsed.response)


def _prepare(formula: Formula, model: Model, table: pd.DataFrame) -> Model:
    return with_formula(model, formula, table)
