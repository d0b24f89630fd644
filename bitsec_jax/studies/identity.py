"""Digests that tell one study from another, across processes and releases."""

import hashlib
import inspect
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from numbers import Real
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from bitsec_jax.model import Model


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_plain(value, ())).encode()).hexdigest()[:20]


def _plain(value: Any, seen: tuple[Any, ...]) -> Any:
    """A value as JSON's types, with nothing in it that varies from run to run."""
    match value:
        case None | bool() | str():
            return value
        case Real():
            return math.floor(value) if float(value).is_integer() else float(value)
        case Model():
            own = [value.start, value.bounds, value.support, value.discrete]
            return _plain([value.label or own, list(_users_functions(value))], seen)
        case object(id=str() as known):  # a cell
            return known
        case pd.DataFrame():
            columns = [
                [str(name), _levels(x), _plain(x.tolist(), seen)] for name, x in value.items()
            ]
            return [len(value), columns]
        case Mapping():
            return sorted([str(name), _plain(item, seen)] for name, item in value.items())
        case list() | tuple():
            return [_plain(item, seen) for item in value]
        case set() | frozenset():
            return sorted(map(repr, value))
        case partial():
            return _plain([value.func, value.args, value.keywords], seen)
        case FunctionType():
            return _function(value, seen)
        case CodeType():
            return [value.co_code.hex(), value.co_names, _plain(value.co_consts, seen)]
        case ModuleType() | type():
            return value.__name__
    if hasattr(value, "__array__"):
        return _plain(np.asarray(value).tolist(), seen)
    if hasattr(value, "__wrapped__"):
        return _plain(value.__wrapped__, seen)
    return re.sub(r" at 0x\w+", "", repr(value))


def _levels(column: pd.Series) -> list[str]:
    return list(map(str, column.cat.categories)) if column.dtype == "category" else []


def _function(function: FunctionType, seen: tuple[Any, ...]) -> Any:
    """A user's function is its code and the values that it refers to; a library's, its name."""
    foreign = bool(seen) and function.__module__ != seen[0].__module__
    if foreign or function in seen or _is_ours(function):
        return function.__name__
    found = inspect.getclosurevars(function)
    parts = [function.__code__, function.__defaults__, found.nonlocals, found.globals]
    return _plain(parts, (*seen, function))


def _is_ours(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] == "bitsec_jax"


def _users_functions(value: Any) -> Iterator[Any]:
    """The functions that a model holds and that are not ours. Its label speaks for the rest."""
    if isinstance(value, partial) and _is_ours(value.func):
        yield from _users_functions((*value.args, *value.keywords.values()))
    elif is_dataclass(value) and _is_ours(value):
        yield from _users_functions(tuple(getattr(value, entry.name) for entry in fields(value)))
    elif isinstance(value, tuple):
        for item in value:
            yield from _users_functions(item)
    elif callable(value) and not _is_ours(value):
        yield value
