"""What every result can do: print, plot and export itself.

These methods only hand the result to `display`, which is imported when first needed. That is
the one import that points up the layers.
"""

from abc import ABC, abstractmethod
from importlib import import_module
from os import PathLike
from typing import Any

import pandas as pd


def display(module: str) -> Any:
    return import_module(f"bitsec_jax.display.{module}")


class Result(ABC):
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """The result as a table."""

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the result with matplotlib, on `ax=` if given, and return the axes."""
        return display("plots").plot(self, *args, **options)

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """The table as CSV, also written to `path` if given."""
        return display("export").to_csv(self, path)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The result as JSON, also written to `path` if given."""
        return display("export").to_json(self, path)

    def __repr__(self) -> str:
        return display("text").render(self)

    def _repr_html_(self) -> str:
        return display("html").render(self)
