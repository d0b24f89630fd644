"""The `bitsec` command. Its modules import JAX and pandas only once there is work to do."""

from bitsec_jax.cli.commands import main

__all__ = ["main"]
