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
from itertools import chain
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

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
# Python's stack would not hold a long chain of objects, so what lies deeper is left out.
_DEEPEST = 60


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
        self.depth = 0

    def describe(self, value: object, names: tuple[str, ...] = ()) -> object:
        """`names` are those in the function that holds the value: all that it reads of a module."""
        if value is None or isinstance(value, bool | int | float | complex | str | bytes):
            return repr(value)
        key = id(value), names if isinstance(value, ModuleType) else ()
        if key not in self.seen:
            self.seen[key] = value, "a circular reference"
            self.depth += 1
            parts = repr(self._parts(value, names) if self.depth < _DEEPEST else None)
            self.depth -= 1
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
            case dict() if type(value) is dict:
                return [(self.describe(k), self.describe(v, names)) for k, v in [*value.items()]]
            case CodeType():
                return value.co_code, value.co_names, self.describe(value.co_consts)
            case FunctionType() if not is_library(value.__code__.co_filename):
                return self._function(value)
            case FunctionType():
                return value.__qualname__, self.describe(getattr(value, "__wrapped__", None))
            case ModuleType() | type():
                return value.__name__, self.describe(_users_attributes(value, names), names)
            case MethodType() | staticmethod() | classmethod():
                return self.describe((value.__func__, getattr(value, "__self__", None)))
            case property():
                return self.describe(value.fget)
            case partial():
                return self.describe((value.func, value.args, value.keywords))
        return self._object(value)

    def _function(self, function: FunctionType) -> object:
        uses, scope = _uses(function.__code__), function.__globals__
        read = {name: scope[name] for name in uses.globals if name in scope}
        for name in uses.imports:
            with suppress(ImportError):
                read[f"import {name}"] = import_module(resolve_name(name, scope.get("__package__")))
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with suppress(ValueError):  # not yet assigned
                read[f"{name} in closure"] = cell.cell_contents
        own = function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        return self.describe(own), self.describe(read, uses.names)

    def _object(self, value: object) -> object:
        """An object is what pickling would keep of it, which leaves out its caches."""
        held = _attributes(value)
        if "__wrapped__" in held:  # by a decorator, such as `jit`, `cache` or `custom_jvp`
            functions = [it for it in held.values() if isinstance(it, FunctionType)]
            return self.describe((held["__wrapped__"], functions))
        if is_ours(type(value)):  # a model pickles to bytes, which hide its functions
            return self.describe(held)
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


class _Uses(NamedTuple):
    """What code refers to, itself or in the functions that it defines."""

    names: tuple[str, ...]  # of globals and attributes alike
    globals: tuple[str, ...]
    imports: tuple[str, ...]


@lru_cache(maxsize=1024)
def _uses(code: CodeType) -> _Uses:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    loaded = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    # Two steps before an import, Python loads the number of its leading dots.
    pairs = zip(steps, steps[2:], strict=False)
    imported = ["." * dots.argval + it.argval for dots, it in pairs if it.opname == "IMPORT_NAME"]
    inner = [_uses(it) for it in code.co_consts if isinstance(it, CodeType)]
    together = zip((code.co_names, loaded, imported), *inner, strict=True)
    return _Uses(*(tuple(dict.fromkeys(chain(*lists))) for lists in together))
