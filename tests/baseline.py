"""BITSEC in vectorised NumPy: the reference for results and the baseline for speed.

This is what a capable user would write instead of installing the package: float64,
whole data sets simulated as one array, least squares by a QR factored once.
docs/method.md defines the rules. `python baseline.py` prints a block of the thesis's Table 5.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Gaussian:
    """Gaussian regression of the data, or of its steps from zero, on an orthonormal basis.

    A parameter vector holds the coefficients on that basis, then the standard deviation.
    """

    basis: Array
    sd: float | None = None
    on_steps: bool = False

    def contains(self, other: "Gaussian") -> bool:
        """Whether `other` is a special case."""
        spanned = np.allclose(self.basis @ (self.basis.T @ other.basis), other.basis)
        return self.on_steps == other.on_steps and self.sd in (None, other.sd) and spanned

    def simulate(self, rng: np.random.Generator, params: Array, replicates: int) -> Array:
        noise = rng.standard_normal((replicates, len(self.basis)))
        draws = self.basis @ params[:-1] + params[-1] * noise
        return draws.cumsum(axis=1) if self.on_steps else draws

    def fit(self, y: Array) -> tuple[Array, Array]:
        """Return the parameters and the AIC for each row of `y`."""
        n, width = self.basis.shape
        if self.on_steps:
            y = np.diff(y, axis=1, prepend=0.0)
        coefficients = y @ self.basis
        sse = np.einsum("ij,ij->i", y, y) - np.einsum("ij,ij->i", coefficients, coefficients)
        variance = sse / n if self.sd is None else np.full_like(sse, self.sd**2)
        deviance = n * np.log(2 * np.pi * variance) + sse / variance
        k = width + (self.sd is None)
        return np.column_stack([coefficients, np.sqrt(variance)]), deviance + 2 * k


def linear(design: Array, sd: float | None = None, on_steps: bool = False) -> Gaussian:
    return Gaussian(np.linalg.qr(design)[0], sd, on_steps)


def normals(n: int) -> list[Gaussian]:
    """N(0, 1), N(mean, 1) and N(mean, sd)."""
    return [linear(np.ones((n, 0)), sd=1), linear(np.ones((n, 1)), sd=1), linear(np.ones((n, 1)))]


def walks(n: int) -> list[Gaussian]:
    """Stasis, a random walk and a directed walk, the walks starting at zero."""
    none, constant = np.ones((n, 0)), np.ones((n, 1))
    return [linear(constant), linear(none, on_steps=True), linear(constant, on_steps=True)]


def fit_all(models: list[Gaussian], y: Array) -> tuple[list[Array], Array]:
    params, scores = zip(*(model.fit(y) for model in models), strict=True)
    return list(params), np.column_stack(scores)


def delta(scores: Array, index: int) -> Array:
    """A model's score less the best of the others: negative where it wins."""
    return scores[:, index] - np.delete(scores, index, axis=1).min(axis=1)


def p_values(
    y: Array, models: list[Gaussian], rule: str, replicates: int, rng: np.random.Generator
) -> tuple[int, Array]:
    """Return the best model's index and a p-value for each rival (0 for the best itself)."""

    def bootstrap(index: int, params: Array) -> tuple[list[Array], Array]:
        return fit_all(models, models[index].simulate(rng, params, replicates))

    def tail(hits: NDArray[np.bool_]) -> float:
        return float(1 + hits.sum()) / (replicates + 1)

    fitted, observed = fit_all(models, y[None])
    best = int(observed.argmin())
    mimics = bootstrap(best, fitted[best][0])[0] if rule == "strict" else []
    p = np.zeros(len(models))
    for rival in range(len(models)):
        if rival == best:
            continue
        if rule == "strict" and models[rival].contains(models[best]):
            p[rival] = 1
            continue
        estimate = fitted[rival][0]
        refits, scores = bootstrap(rival, estimate)
        won = scores.argmin(axis=1) == best
        corrected = 2 * estimate - (refits[rival][won].mean(axis=0) if won.any() else estimate)
        corrected[-1] = max(corrected[-1], 0.1 * estimate[-1])
        if rule == "thesis":
            p[rival] = tail(delta(bootstrap(rival, corrected)[1], best) <= delta(observed, best))
        else:
            p[rival] = max(
                tail(delta(bootstrap(rival, params)[1], rival) >= delta(observed, rival))
                for params in (estimate, corrected, mimics[rival].mean(axis=0))
            )
    if rule == "strict":  # no model is ruled out while a special case of it stands
        p = np.array([p[[it.contains(other) for other in models]].max() for it in models])
        p[best] = 0
    return best, p


def study(
    models: list[Gaussian], data: Array, alphas: list[float], rule: str, replicates: int, seed: int
) -> Array:
    """Return the share of the rows of `data` decided for each model, one row for each alpha."""
    rng = np.random.default_rng(seed)
    counts = np.zeros((len(alphas), len(models)))
    for y in data:
        best, p = p_values(y, models, rule, replicates, rng)
        counts[:, best] += p.max() <= np.asarray(alphas)
    return counts / len(data)


if __name__ == "__main__":
    samples = np.random.default_rng(1).normal(0.214, 1.124, (1000, 50))
    print(study(normals(50), samples, [0.01, 0.05, 0.1], "thesis", replicates=999, seed=0))
