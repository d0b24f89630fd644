"""The smoothed bootstrap: each replicate spread over a normal kernel before it is counted."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtr

from bitsec_jax.engine.kernels import TIE, kernel


def bandwidth(delta: Array) -> Array:
    """0.5 sd n^(-1/3): narrow, because a wide kernel biases a tail probability."""
    finite = jnp.isfinite(delta)
    return jnp.nan_to_num(0.5 * jnp.std(delta, where=finite) * jnp.sum(finite) ** (-1 / 3))


@kernel
def smoothed_hits(_: None, delta: Array, observed: Array, sign: Array) -> Array:
    """`kernels.hits`, with a fractional count for near misses. Ties and failures count whole."""
    margin = sign * (delta - observed)
    return jnp.sum(jnp.where(jnp.abs(margin) > TIE, ndtr(margin / bandwidth(delta)), 1.0))
