"""Settings of the whole process, which the command may change and the library may not."""

import atexit
import gc
import io
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

MOST_CACHE_BYTES = 200 * 2**20
# JAX names each entry of its cache PROGRAM-HASH-cache, and warns so of one that it cannot read.
_UNREADABLE = "Error reading persistent compilation cache entry for '([^']+)'"


def keep_compiled_programs() -> None:
    """Turn on JAX's persistent compilation cache. JAX reads these variables when imported."""
    if "jax" in sys.modules:
        return
    own = user_cache_dir("bitsec-jax", False)
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR", own)
    try:
        if "://" not in folder:  # JAX also takes a bucket
            Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    else:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
        # By default JAX keeps only what took a second to compile, and ours are many and small.
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        show_warnings_by(warnings.showwarning)
        if folder == own:  # any other folder may hold other programs' work
            atexit.register(trim, Path(folder), MOST_CACHE_BYTES)


def trim(folder: Path, most_bytes: int) -> None:
    """Delete the entries that were used longest ago, until the rest fit.

    JAX's own limit rereads the whole folder for each program that it stores, and stores none
    while the folder has an entry written without the limit.
    """
    with suppress(OSError):  # another run may be trimming too
        entries = [(path.stat(), path) for path in folder.glob("*-cache")]
        entries.sort(key=lambda entry: max(entry[0].st_atime, entry[0].st_mtime), reverse=True)
        for status, path in entries:
            most_bytes -= status.st_size
            if most_bytes < 0:
                path.unlink()


def show_warnings_by(show: Callable[..., None]) -> None:
    """Show every warning so, except one that an entry of the cache cannot be read.

    That entry, which a killed run left truncated, is deleted: JAX would never write over it.
    """
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR")

    def delete_or_show(message: Warning | str, *where: object, **more: object) -> None:
        if folder and (unreadable := re.match(_UNREADABLE, str(message))):
            with suppress(OSError):
                for path in Path(folder).glob(f"{unreadable[1]}-*-cache"):
                    path.unlink()
        else:
            show(message, *where, **more)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = delete_or_show


def collect_garbage_seldom() -> None:
    """Importing and tracing make millions of lasting objects, which Python would keep rereading."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def print_any_text() -> None:
    """Escape what the terminal's encoding lacks, rather than lose a result to it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
