"""What is measured for each family. A module here lists its `RACES` and its `GRIDS`."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from bitsec_jax.family import Candidate
from bitsec_jax.schemes import Scheme


def no_covariates(n: int) -> pd.DataFrame:
    return pd.DataFrame(index=range(n))


@dataclass(frozen=True)
class Race:
    """Our time for each replicate, simulated and fitted by every model, against another tool's.

    Attributes:
        sample: `(rng, table) -> y`, one data set in NumPy.
        alternatives: by name, the usual tool first, `(rng, table) -> count`. Each simulates some
            data sets, fits every model to each, and returns how many, in under a second.
        n: the usual size.
        largest: the largest n that the family allows.
        replicates: for a `select` up to n = 200. Larger sizes use fewer.
        truth, params: what `study` simulates.
        response: how it records the data. `sample` then gives a response recorded so.
    """

    name: str
    models: dict[str, Candidate] | Callable[[int], dict[str, Candidate]]
    sample: Callable[[np.random.Generator, pd.DataFrame], np.ndarray]
    alternatives: dict[str, Callable[[np.random.Generator, pd.DataFrame], int]]
    truth: str
    params: dict[str, float]
    table: Callable[[int], pd.DataFrame] = no_covariates
    n: int = 50
    largest: int = 20_000
    criterion: str = "aic"
    replicates: int = 1999
    response: Scheme | None = None

    def candidates(self, n: int) -> dict[str, Candidate]:
        """Those on a tree depend on its size."""
        return self.models(n) if callable(self.models) else self.models


@dataclass(frozen=True)
class Grid:
    """Truths, each a model's name and its parameters, over which the error rate must hold."""

    name: str
    models: dict[str, Candidate]
    truths: Sequence[tuple[str, dict[str, float]]]
    table: pd.DataFrame
    criterion: str = "aic"
    trials: int = 5300  # for a standard error of 0.003
    replicates: int = 199
    options: dict[str, Any] = field(default_factory=dict)  # more arguments of `study`


def collect(kind: str) -> list[Any]:
    """Every module's `RACES` or `GRIDS`."""
    modules = [
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    ]
    return [entry for module in modules for entry in getattr(module, kind, [])]


def find(name: str) -> Race:
    (race,) = (race for race in collect("RACES") if race.name == name)
    return race
