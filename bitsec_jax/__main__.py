"""`python -m bitsec_jax` is the `bitsec` command."""

from bitsec_jax.cli import main

if __name__ == "__main__":
    main(prog_name="bitsec")
