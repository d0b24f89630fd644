"""The four models on a pure-birth tree."""

from functools import cache

import numpy as np
from scipy import linalg, optimize

from benchmarks.families import Grid, Race
from benchmarks.families.regression import looped
from bitsec_jax.models import phylo
from tests.contract import trees

RANGES = {"lambda": (0, 1), "alpha": (1e-6, 100), "rate": (-20, -1e-6)}
tree_of = cache(trees.random_tree)


def candidates(tips):
    return {name: getattr(phylo, name)(tree_of(tips)[0]) for name in phylo.__all__}


def table(tips):
    return trees.species(tips)[["species"]]


@cache
def root_of(tips):
    return np.linalg.cholesky(trees.covariance(tree_of(tips)[1], {"alpha": 1.5}))


def sample(rng, table):
    return root_of(len(table)) @ rng.normal(size=len(table))


def dense(y, table):
    """Brent's method on each profile likelihood, with a Cholesky factor at each value."""

    def deviance(**params):
        root = linalg.cholesky(trees.covariance(tree_of(len(y))[1], params), lower=True)
        ones, z = linalg.solve_triangular(root, np.c_[np.ones(len(y)), y], lower=True).T
        squares = z @ z - (ones @ z) ** 2 / (ones @ ones)
        return len(y) * np.log(squares) + 2 * np.log(np.diag(root)).sum()

    deviance()
    for name, ends in RANGES.items():
        optimize.minimize_scalar(lambda it, name=name: deviance(**{name: it}), bounds=ends)


BROWNIAN = {"Intercept": 0, "sigma2": 1}
RACES = [
    Race(
        "trees",
        candidates,
        sample,
        {"SciPy loop": looped(dense, sample, 40)},
        "ou",
        BROWNIAN | {"alpha": 1.5},
        table,
        n=200,
        largest=2000,
        replicates=199,
    )
]
TRUTHS = [
    ("brownian", BROWNIAN),
    *(("pagel", BROWNIAN | {"lambda": it}) for it in (0.3, 0.7, 0.95)),
    *(("ou", BROWNIAN | {"alpha": it}) for it in (0.7, 3, 12)),
    *(("early_burst", BROWNIAN | {"rate": it}) for it in (-1, -4)),
]
GRIDS = [
    Grid("four models on a tree", candidates(n), TRUTHS, table(n), replicates=99) for n in (20, 80)
]
