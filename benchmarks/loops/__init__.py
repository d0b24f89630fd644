"""Compiled Numba loops, each written for one set of models: the hardest alternatives.

A loop draws one data set at a time and fits it, with `fastmath` and no safeguards. Each module
has a `LOOPS` entry for some races.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numba
import numpy as np

compiled = numba.njit(fastmath=True, cache=True, error_model="numpy")


class Loop(NamedTuple):
    """`draw(rng, design, y)` fills y, and `fit(y, design, out)` each model's log-likelihood."""

    draw: Callable
    fit: Callable
    design: Callable = lambda table: np.zeros(0)

    def logliks(self, y, table, models):
        out = np.zeros(models)
        self.fit(np.asarray(y, float), self.design(table), out)
        return out

    def runner(self, table, models):
        """An alternative in the sense of `Race`, with the design prepared beforehand."""
        design, count = self.design(table), max(100_000 // len(table), 10)
        y, out = np.empty(len(table)), np.empty(models)
        return lambda rng, _: _repeat(self.draw, self.fit, rng, design, y, out, count)


@numba.njit
def _repeat(draw, fit, rng, design, y, out, count):
    for _ in range(count):
        draw(rng, design, y)
        fit(y, design, out)
    return count


def find(race: str) -> Loop | None:
    names = "distributions", "glm", "normal", "paleo", "shifts"
    modules = (import_module(f"{__name__}.{name}") for name in names)
    return next((module.LOOPS[race] for module in modules if race in module.LOOPS), None)
