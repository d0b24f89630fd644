"""Which kind of device programs are compiled for. What is fast on one can be slow on the other."""

import jax


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"
