"""A model's residuals, which are independent standard normals if it is true."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtri

from bitsec_jax.bound import Bound
from bitsec_jax.engine.kernels import kernel, replicate_keys
from bitsec_jax.model import Params
from bitsec_jax.numerics import random
from bitsec_jax.numerics.arrays import DataSet
from bitsec_jax.numerics.censoring import values_of
from bitsec_jax.numerics.monte_carlo import Budget, accumulate
from bitsec_jax.numerics.programs import compiled

_DRAWS_FOR_RANKS = 99


@kernel
def of_block(
    model: Bound, y: DataSet, params: Params, words: Array, first: Array
) -> tuple[Array, Array | None]:
    """Each data set's residuals at its own parameters, and its standardised random effects."""
    shared = random.fold_in(random.as_key(words), np.uint32(2**32 - 1))  # no replicate's number

    def one(key: Array, y: DataSet, params: Params) -> tuple[Array, Array | None]:
        arguments = {**params, **model.design.fixed}, y, model.design
        if model.residuals:
            own = model.residuals(key, *arguments)
        else:
            own = _ranks(key, shared, model, params, y)
        return own, model.effects(*arguments) if model.effects else None

    return jax.vmap(one)(replicate_keys(words, first, len(values_of(y))), y, params)


@compiled
def with_medians(model: Bound, y: Array, params: Params) -> tuple[Array, Array]:
    """For a model whose noise is its normal errors: its residuals, and its values with none."""
    assert model.residuals
    residuals = model.residuals(None, {**params, **model.design.fixed}, y, model.design)
    return residuals, model.from_noise(jnp.zeros_like(y), params)


def _ranks(key: Array, shared: Array, model: Bound, params: Params, y: Array) -> Array:
    """Quantile residuals for a model that declares none: the ranks of y among simulated values.

    The data and all their replicates take those values from one `shared` key. That treats them
    alike, and `vmap` draws its random numbers once for a whole block.
    """

    def compare(key: Array) -> tuple[Array, Array]:
        other = model.sample(key, params)
        return (other < y).astype(float), (other == y).astype(float)

    budget = Budget(_DRAWS_FOR_RANKS, _DRAWS_FOR_RANKS, 1)
    below, equal = accumulate(shared, compare, budget)
    within = random.uniform(key, y.shape)
    return ndtri((below + (equal + 1) * within) / (_DRAWS_FOR_RANKS + 1))
