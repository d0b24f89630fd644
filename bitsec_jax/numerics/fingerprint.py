"""A digest of a Python value and all that it refers to, which is the same in every process.

A user's function is its code, with the globals, closures, objects and helper modules that it
reads. An installed library's function is only its name.
"""

import dis
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import jax
import numpy as np

_LIBRARIES = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    *(str(Path(library.__file__ or "").parents[1]) for library in (jax, np)),
    sysconfig.get_path("stdlib"),
    f"{Path(__file__).parents[1]}{os.sep}",
    "<frozen ",
)


def fingerprint(value: object) -> str:
    return hashlib.sha256(repr(_Walk().describe(value)).encode()).hexdigest()


def is_library(file: str | None) -> bool:
    """Whether a source file is Python's, an installed package's or ours, and so not a user's."""
    return file is None or file.startswith(_LIBRARIES)


def is_ours(value: object) -> bool:
    """Whether bitsec_jax defines a function, or the class of an object."""
    return (getattr(value, "__module__", None) or "").partition(".")[0] == "bitsec_jax"


def array_digest(values: object) -> str:
    """Every element counts, where printing an array would leave most of them out."""
    if isinstance(values, jax.Array) and jax.dtypes.issubdtype(values.dtype, jax.dtypes.prng_key):
        values = jax.random.key_data(values)
    array = np.asarray(values)
    return f"{array.dtype.str}{array.shape}{hashlib.sha256(array.tobytes()).hexdigest()}"


class _Walk:
    """Describes values as nested lists of text."""

    def __init__(self) -> None:
        # Holding each object keeps its id from being used again.
        self.seen: dict[tuple[int, tuple[str, ...]], tuple[object, str]] = {}

    def describe(self, value: object, names: tuple[str, ...] = ()) -> object:
        """`names` are those in the function that holds the value: all that it reads of a module."""
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return repr(value)
        key = id(value), names if isinstance(value, ModuleType) else ()
        if key not in self.seen:
            self.seen[key] = value, "a circular reference"
            parts = repr(self._parts(value, names))
            self.seen[key] = value, hashlib.sha256(parts.encode()).hexdigest()
        return self.seen[key][1]

    def _parts(self, value: object, names: tuple[str, ...]) -> object:
        match value:
            case np.ndarray() if value.dtype.hasobject:
                return self.describe(value.tolist())
            case _ if value is os.environ or isinstance(value, jax.core.Tracer):
                return "never the same twice"
            case np.ndarray() | np.generic() | jax.Array():
                return array_digest(value)
            case list() | tuple():
                return [self.describe(type(value)), *map(self.describe, value)]
            case set() | frozenset():
                return sorted(str(self.describe(item)) for item in value)
            case dict():
                return [(self.describe(k), self.describe(v, names)) for k, v in [*value.items()]]
            case CodeType():
                return value.co_code, value.co_names, self.describe(value.co_consts)
            case FunctionType() if not is_library(value.__code__.co_filename):
                return self._function(value)
            case FunctionType():
                return value.__qualname__, self.describe(getattr(value, "__wrapped__", None))
            case ModuleType() | type():
                return value.__name__, self.describe(_users_attributes(value, names), names)
            case property():
                return self.describe(value.fget)
            case partial():
                return self.describe((value.func, value.args, value.keywords))
        return self._object(value)

    def _function(self, function: FunctionType) -> object:
        names, scope = _names(function.__code__), function.__globals__
        read = {name: scope[name] for name in names if name in scope} | dict(_imports(function))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # not yet assigned
                read[f"{name} in closure"] = cell.cell_contents
        own = function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        return self.describe(own), self.describe(read, names)

    def _object(self, value: object) -> object:
        """An object is what pickling would keep of it, which leaves out its caches."""
        if wrapped := _attributes(value).get("__wrapped__", getattr(value, "__func__", None)):
            # A method, or the work of a decorator such as `jit`, `cache` or `custom_jvp`.
            held = [it for it in _attributes(value).values() if isinstance(it, FunctionType)]
            return self.describe((wrapped, held, getattr(value, "__self__", None)))
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # an open file, a lock, or whatever else refuses to be pickled
            return self.describe(type(value))
        if isinstance(reduced, str):
            return reduced
        return self.describe([list(it) if isinstance(it, Iterator) else it for it in reduced])


def _attributes(value: object) -> Mapping[str, object]:
    return getattr(value, "__dict__", {})


def _users_attributes(owner: ModuleType | type, names: tuple[str, ...]) -> dict[str, object]:
    """What a user's module or class holds. A library's has nothing to tell."""
    if isinstance(owner, ModuleType):
        wanted = names or [name for name in vars(owner) if not name.startswith("__")]
        found = vars(owner) if _is_users(owner) else {}
        return {name: found[name] for name in wanted if name in found}
    return {
        name: value
        for base in reversed(owner.__mro__)
        if _is_users(sys.modules.get(base.__module__))
        for name, value in sorted(vars(base).items())
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
    }


def _is_users(module: ModuleType | None) -> bool:
    """A notebook has no file, and a folder without an `__init__.py` has only a path."""
    held = _attributes(module)
    places = [held["__file__"]] if held.get("__file__") else held.get("__path__", ())
    return module is None or module.__name__ == "__main__" or not all(map(is_library, places))  # type: ignore[call-overload]


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that code may read, itself or in the functions that it defines."""
    inner = [name for it in code.co_consts if isinstance(it, CodeType) for name in _names(it)]
    return tuple(dict.fromkeys([*code.co_names, *inner]))


def _imports(function: FunctionType) -> Iterator[tuple[str, ModuleType]]:
    """The modules that a function imports as it runs."""
    for name in _imported_names(function.__code__):
        with suppress(ImportError):
            absolute = resolve_name(name, function.__globals__.get("__package__"))
            yield f"import {name}", import_module(absolute)


@lru_cache(maxsize=1024)
def _imported_names(code: CodeType) -> list[str]:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    # Two steps before an import, Python loads the number of its leading dots.
    own = [
        "." * dots.argval + step.argval
        for dots, step in zip(steps, steps[2:], strict=False)
        if step.opname == "IMPORT_NAME"
    ]
    return own + [
        n for it in code.co_consts if isinstance(it, CodeType) for n in _imported_names(it)
    ]
