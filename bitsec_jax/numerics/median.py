"""The median by counting, which on the CPU is several times faster than XLA's sort."""

import jax
import jax.numpy as jnp
from jax import Array


def median(y: Array) -> Array:
    """`jnp.median` of a vector."""
    half = len(y) / 2

    def narrow(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = low / 2 + high / 2
        left = y <= jnp.where(middle < high, middle, low)
        count = jnp.sum(jnp.where(left, 1.0, 0.0))
        # Moving an end onto the nearest value drops at least one value in every pass.
        below, above = jnp.max(jnp.where(left, y, low)), jnp.min(jnp.where(left, high, y))
        found = jnp.where(count == half, below / 2 + above / 2, jnp.nan)
        return (
            jnp.where(count > half, low, jnp.fmin(found, above)),
            jnp.where(count < half, high, jnp.fmax(found, below)),
        )

    return jax.lax.while_loop(lambda ends: ends[0] < ends[1], narrow, (y.min(), y.max()))[0]
