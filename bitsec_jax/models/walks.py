"""Evenly spaced series: stasis, a random walk, and a walk with drift."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bitsec_jax.model import Model, describe
from bitsec_jax.models.distributions.normal import normal
from bitsec_jax.models.gaussian import Response, gaussian
from bitsec_jax.models.predictor import with_columns


def stasis(**fixed: float) -> Model:
    """Independent fluctuation about a constant level: mean, sd."""
    return replace(normal(**fixed), label=describe("stasis", **fixed))


def random_walk(**fixed: float) -> Model:
    """Normal steps, the first of them from `start`: start, sd."""
    return _walk("random_walk", ["start"], fixed)


def directed_walk(**fixed: float) -> Model:
    """Normal steps with a mean, the first of them from `start`: start, drift, sd."""
    return _walk("directed_walk", ["start", "drift"], fixed)


def _walk(family: str, terms: list[str], fixed: dict[str, float]) -> Model:
    label = describe(family, **fixed)
    return gaussian(partial(_prepare, terms), fixed, Response(steps=True), label, [*terms, "sd"])


def _prepare(terms: list[str], model: Model, table: pd.DataFrame) -> Model:
    steps = {"start": np.eye(1, len(table))[0], "drift": np.ones(len(table))}
    return with_columns(model, pd.DataFrame({name: steps[name] for name in terms}))
