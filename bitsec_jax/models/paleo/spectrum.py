"""A basis in which a covariance S + v K is diagonal for every process variance v.

The design is the same in every replicate, so the host finds once the contrasts that ignore the
mean and diagonalise both S and K. The deviance on a whole grid of v is then one matrix product.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jax import Array

from bitsec_jax.model import Design
from bitsec_jax.models.paleo.kalman import LOG_TWO_PI
from bitsec_jax.numerics.arrays import Numbers, padded


class Diagonal(NamedTuple):
    """The variances of uncorrelated combinations of the samples: from S, and from K."""

    error: Numbers
    process: Numbers

    def at(self, variance: Numbers) -> Numbers:
        return self.error + variance * self.process


class Spectrum(NamedTuple):
    """Contrasts and their variances. The determinant needs those of a `whole` basis."""

    contrasts: np.ndarray
    of_contrasts: Diagonal
    whole: Diagonal
    constant: Numbers  # the part of the deviance that depends on neither the data nor v


class VarianceGrid(NamedTuple):
    """A row for each process variance."""

    weights: Numbers
    log_det: Numbers

    @classmethod
    def of(cls, spectrum: Spectrum, variances: np.ndarray) -> "VarianceGrid":
        log_det = np.log(spectrum.whole.at(variances[:, None])).sum(axis=1) + spectrum.constant
        return cls(1 / spectrum.of_contrasts.at(variances[:, None]), log_det)

    def deviances(self, squared_contrasts: Array) -> Array:
        return squared_contrasts @ self.weights.T + self.log_det


def factor(columns: Sequence[np.ndarray], kernel: np.ndarray, design: Design) -> Spectrum:
    """The spectrum for a mean with these columns and for K, padded as the series is."""
    n, capacity = design.n, len(design["order"])
    error = design["samples"].error[:n]
    basis, log_det = _basis(kernel.tobytes(), error.tobytes(), design["typical_error"])

    def variances(rows: np.ndarray) -> Diagonal:
        process = np.sum(rows @ kernel * rows, axis=1).clip(0)
        return Diagonal(padded(rows**2 @ error, capacity, 1), padded(process, capacity))

    whole = variances(basis)
    complete = np.linalg.qr(basis @ np.reshape(columns, (len(columns), n)).T, "complete")[0]
    rest = complete[:, len(columns) :]
    contrasts = (rest @ np.linalg.eigh(rest.T * whole.process[:n] @ rest)[1]).T @ basis
    constant = np.asarray(n * LOG_TWO_PI + log_det)
    return Spectrum(padded(contrasts, (capacity, capacity)), variances(contrasts), whole, constant)


@lru_cache(maxsize=2)  # the walks of one series share it
def _basis(process: bytes, error: bytes, typical: float) -> tuple[np.ndarray, float]:
    """Rows that make K diagonal and whiten a mixture of S and K; and its log determinant.

    Neither S nor K need be invertible, but the mixture is.
    """
    errors = np.frombuffer(error)
    kernel = np.frombuffer(process).reshape(len(errors), -1)
    root = np.linalg.cholesky(np.diag(errors) + kernel * typical / kernel.max())
    rows = np.linalg.inv(root)
    return np.linalg.eigh(rows @ kernel @ rows.T)[1].T @ rows, 2 * np.log(np.diag(root)).sum()
