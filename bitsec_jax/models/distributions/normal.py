"""Independent normal observations."""

import pandas as pd

from bitsec_jax.model import Model, describe
from bitsec_jax.models.gaussian import Response, gaussian
from bitsec_jax.models.predictor import with_columns


def normal(**fixed: float) -> Model:
    """Normal distribution: mean, sd."""
    return gaussian(_prepare, fixed, Response(), describe("normal", **fixed), ["mean", "sd"])


def _prepare(model: Model, table: pd.DataFrame) -> Model:
    return with_columns(model, pd.DataFrame({"mean": 1.0}, index=table.index))
