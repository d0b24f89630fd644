"""Files that the command writes: checked before the work, and replaced only when whole."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from bitsec_jax.errors import InputError


def check_writable(path: Path, inputs: Iterable[str | Path | None]) -> None:
    if any(path.resolve() == Path(other).resolve() for other in inputs if other):
        raise InputError(f"Writing {path} would overwrite an input. Choose another name.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only or not a plain file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write(path: Path, save: Callable[[Path], object]) -> None:
    """Have `save` write a draft, so that a full disk leaves an older file as it was."""
    try:
        with tempfile.TemporaryDirectory(dir=path.resolve().parent) as folder:
            save(draft := Path(folder, path.name))
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
