"""Monte Carlo sums inside a criterion, drawn a batch at a time in bounded memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bitsec_jax.numerics.random import fold_in


class Budget(NamedTuple):
    """Draw `least` values, `batch` at once, and more up to `most` while the error is too large."""

    least: int
    most: int
    batch: int


def accumulate(
    key: Array,
    terms: Callable[[Array], Any],
    budget: Budget,
    precise: Callable[[Any], Array] = lambda _: jnp.array(True),
) -> Any:
    """Sum a pytree of terms over independent keys, until `precise(sums)` or the budget ends."""

    def add_batch(state: tuple[Array, Any]) -> tuple[Array, Any]:
        drawn, sums = state
        keys = jax.vmap(fold_in, (None, 0))(key, drawn + jnp.arange(budget.batch))
        more = jax.vmap(terms)(keys)
        return drawn + budget.batch, jax.tree.map(lambda s, m: s + m.sum(axis=0), sums, more)

    def going(state: tuple[Array, Any]) -> Array:
        drawn, sums = state
        if budget.least == budget.most:  # the same for every replicate, so no masking under vmap
            return drawn < budget.least
        return (drawn < budget.least) | ((drawn < budget.most) & ~precise(sums))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(terms, key))
    return jax.lax.while_loop(going, add_batch, (jnp.array(0), zeros))[1]
