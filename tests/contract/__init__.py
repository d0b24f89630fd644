"""A row for each family, which test_contract.py puts through the same tests."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from bitsec_jax import Model


@dataclass(frozen=True)
class Row:
    """A model, a truth, and an independent account of its likelihood.

    Attributes:
        params: the truth, by name, for the estimated parameters.
        table: covariates, with a row for each observation (a few hundred at most).
        logpdf: `(y, params, table) -> log-likelihood`, written with SciPy.
        rescale: `(params, s) -> params` for data multiplied by s; None for counts and shares.
        rescale_table: `(table, s) -> table`, where the covariates carry the units of y.
    """

    name: str
    model: Model
    params: dict[str, float]
    table: pd.DataFrame
    logpdf: Callable
    rescale: Callable | None = None
    rescale_table: Callable = lambda table, s: table


def rows(n):
    return pd.DataFrame(index=range(n))


def scaling(*names):
    """The `rescale` of a model whose named parameters are in the units of y."""
    return lambda params, s: {k: v * s if k in names else v for k, v in params.items()}
