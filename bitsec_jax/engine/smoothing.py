"""The smoothed bootstrap: each replicate spread over a normal kernel before it is counted."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr

from bitsec_jax.engine.tallies import TIE
from bitsec_jax.numerics.programs import compiled


@compiled
def smoothed_hits(delta: Array, observed: Array, sign: int) -> Array:
    """`tallies.hits`, with a fractional count for near misses. Ties and failures count whole."""
    margin = sign * (delta - observed[:, None])
    near = ndtr(margin / jax.vmap(_bandwidth)(delta)[:, None])
    return jnp.sum(jnp.where(jnp.abs(margin) > TIE, near, 1.0), axis=1)


def _bandwidth(delta: Array) -> Array:
    """0.5 sd n^(-1/3): narrow, because a wide kernel biases a tail probability."""
    finite = jnp.isfinite(delta)
    return jnp.nan_to_num(0.5 * jnp.std(delta, where=finite) * jnp.sum(finite) ** (-1 / 3))
