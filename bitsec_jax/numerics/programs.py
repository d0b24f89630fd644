"""Compiled programs, of which only those most recently used are kept.

`jax.jit` keeps a program for each shape, thousands of them, and cannot be made to drop just one.
A process that met a few hundred lengths would run out of memory, or of the 65,530 memory maps that
Linux allows it. So what is called from the host with arrays that grow with n uses `compiled`.
"""

import gc
import itertools
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Sequence
from contextvars import Context, ContextVar
from dataclasses import dataclass, field
from functools import cache, update_wrapper

import jax
from jax.extend.backend import register_backend_cache
from jax.sharding import NamedSharding
from jax.tree_util import PyTreeDef

from bitsec_jax.errors import InputError
from bitsec_jax.numerics import memory

# Programs are weighed in fused loops. On a CPU each takes three memory maps and this many bytes.
_BYTES_PER_LOOP = 170_000
MOST_LOOPS = 6_000
MOST_LOOPS_IN_USE = memory.most_maps() * 5 // 18  # for a set that needs more: 5/6 of the maps
MOST_EXEMPT = 300  # of one function: more than a set can have candidates
MOST_LITTER = 2_000  # dropped programs, whose traces JAX still holds, and strays
_LOOPS_PER_STRAY = 6

_JITTED = type(jax.jit(abs))
_NUMBERS = {bool, int, float, complex}

# Whether JAX is working for us on this thread, and not for the caller.
OUR_CALL = ContextVar("our_call", default=False)


@dataclass
class _Program:
    run: Callable[..., object] | None = None
    loops: int = 0
    used: int = 0  # when, by the store's clock
    compiling: threading.Lock = field(default_factory=threading.Lock)


class _Store:
    def __init__(self) -> None:
        self.programs: dict[tuple[object, ...], _Program] = {}
        self.clock = itertools.count(1)
        self.beginnings = deque([0], maxlen=2)
        self.dropped: Counter[Hashable] = Counter()  # since the last beginning
        self.litter = 0
        self.free = 0  # bytes on the host, at the last beginning
        self.lock = threading.Lock()

    def entry(self, key: tuple[object, ...]) -> _Program:
        with self.lock:
            if self.dropped[key] > 2:  # it would be compiled again for every block of replicates
                raise InputError(
                    "These candidates compile to more code than one process can hold. Give fewer "
                    "candidates, or in a study fewer sizes, at a time."
                )
            return self.programs.setdefault(key, _Program(used=next(self.clock)))

    def trim(self) -> int:
        """Drop the least recently used programs that are over the limit. Return their loops."""
        with self.lock:
            loops = before = sum(program.loops for program in self.programs.values())
            for key, program in sorted(self.programs.items(), key=lambda item: item[1].used):
                in_use = program.used > self.beginnings[0]
                if loops <= (MOST_LOOPS_IN_USE if in_use else MOST_LOOPS):
                    break
                loops -= self.programs.pop(key).loops
                self.dropped[key] += 1
            return before - loops

    def cache_clear(self) -> None:
        """`jax.clear_caches` calls this."""
        with self.lock:
            self.programs, self.litter = {}, 0


_store = _Store()
register_backend_cache(_store, "bitsec_jax")


def begin(free: int) -> None:
    """Mark the start of work on a set of candidates. It and the set before count as in use."""
    with _store.lock:
        _store.beginnings.append(next(_store.clock))
        _store.dropped.clear()
        _store.free = free


def compiled[R](
    function: Callable[..., R],
    static: int | None = None,
    exempt: Callable[..., bool] | None = None,
) -> Callable[..., R]:
    """`jax.jit` for positional arguments, with its programs in the store.

    Args:
        static: the index of an argument that is not an array.
        exempt: given the arguments, whether their program is one of a few that serve every n.
            Those are left to `jax.jit`, which finds a program 10 microseconds sooner, and all go
            at once if there are ever more than `MOST_EXEMPT`.
    """
    return _Compiled(function, static, exempt)


def is_ready(function: Callable[..., object], *arguments: object) -> bool:
    """Whether the store has a `compiled` function's program for these arguments."""
    return isinstance(function, _Compiled) and function.is_ready(*arguments)


class _Compiled[R]:
    def __init__(
        self, function: Callable[..., R], static: int | None, exempt: Callable[..., bool] | None
    ) -> None:
        update_wrapper(self, function)
        self._function, self._static, self._exempt = function, static, exempt
        self._traces = 0

        def counted(*arguments: object) -> R:
            self._traces += 1
            return function(*arguments)

        counted.__name__ = self._name = getattr(function, "__name__", "program")
        self._jitted = jax.jit(counted, static_argnums=static)

    def __call__(self, *arguments: object) -> R:
        if self._traces > MOST_EXEMPT:
            self._traces = 0
            self._jitted.clear_cache()  # type: ignore[attr-defined]
        if self._exempt and self._exempt(*arguments):
            return self._jitted(*arguments)
        setting, leaves, structure = self._flattened(arguments)
        if _has_tracer(frozenset(map(type, leaves))):  # it is part of another program
            return self._jitted(*arguments)
        key = self, setting, structure, *_signature(leaves)
        program = _store.programs.get(key) or _store.entry(key)
        program.used = next(_store.clock)
        if program.run is None:
            with program.compiling:
                if program.run is None:
                    program.run, program.loops = _compile(self._flat(setting, structure), leaves)
                    _add_litter(_store.trim())
        return program.run(*leaves)  # type: ignore[return-value]

    def _flattened(self, arguments: Sequence[object]) -> tuple[object, list[jax.Array], PyTreeDef]:
        arrays = list(arguments)
        setting = None if self._static is None else arrays.pop(self._static)
        return setting, *jax.tree_util.tree_flatten(arrays)

    def is_ready(self, *arguments: object) -> bool:
        setting, leaves, structure = self._flattened(arguments)
        return (self, setting, structure, *_signature(leaves)) in _store.programs

    def _flat(self, setting: object, structure: PyTreeDef) -> Callable[..., object]:
        """A new function each time: JAX keeps its bulky trace and lowering only while it lives."""

        def flat(*leaves: object) -> object:
            arguments = jax.tree.unflatten(structure, leaves)
            if self._static is not None:
                arguments.insert(self._static, setting)
            return self._function(*arguments)

        flat.__name__ = self._name
        return flat

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def _cache_size(self) -> int:
        """How many programs it has, as for a function under `jax.jit`."""
        return self._traces + sum(key[0] is self for key in list(_store.programs))


@cache
def _has_tracer(types: frozenset[type]) -> bool:
    return any(issubclass(kind, jax.core.Tracer) for kind in types)


def _signature(leaves: list[jax.Array]) -> list[object]:
    """The shapes, types, devices and settings that a program is for. `jax.typeof` is too slow."""
    found: list[object] = [
        type(leaf) if type(leaf) in _NUMBERS else (leaf.shape, leaf.dtype) for leaf in leaves
    ]
    if _has_several_devices():
        shardings = (getattr(leaf, "sharding", None) for leaf in leaves)
        found += [it if isinstance(it, NamedSharding) else None for it in shardings]
    return [*found, jax.config.jax_default_device, jax.config.jax_enable_x64]  # type: ignore[attr-defined]


@cache
def _has_several_devices() -> bool:
    return jax.local_device_count() > 1


def _compile(
    function: Callable[..., object], leaves: list[jax.Array]
) -> tuple[Callable[..., object], int]:
    """A program, and its weight in loops."""
    traced = jax.jit(function).trace(*leaves)
    program = Context().run(traced.lower().compile)  # outside OUR_CALL, as it is no stray
    _check_room(program)
    constants = sum(getattr(values, "nbytes", 0) for values in traced.jaxpr.consts)
    loops = (program.as_text() or "").count(" fusion(")
    return program, 1 + loops + 2 * constants // _BYTES_PER_LOOP


def _check_room(program: jax.stages.Compiled) -> None:
    """Refuse a program that the system would kill us for running. A GPU raises an error itself."""
    sizes = program.memory_analysis()
    if sizes is None or memory.free_on_device() is not None:
        return
    # Half as much again, because XLA does not count what LAPACK and its other libraries take.
    needed = sizes.temp_size_in_bytes * 3 // 2 + sizes.output_size_in_bytes
    # What our other programs hold just now is no reason to refuse.
    free = max(_store.free, memory.free_on_host())
    memory.require("Computing these models", needed, memory.FEWER_ROWS, free)


def _add_litter(loops: int) -> None:
    """Now and then, empty the `jit` functions of JAX and of this package, but not the caller's.

    Even `jnp.where` keeps a trace for each shape that it meets inside a program, without limit.
    """
    with _store.lock:
        _store.litter += loops
        if _store.litter <= MOST_LITTER:
            return
        _store.litter = 0
    for function in [it for it in gc.get_objects() if type(it) is _JITTED]:
        home = str(vars(function).get("__module__"))
        if home.partition(".")[0] in ("jax", "bitsec_jax") and home != __name__:  # see MOST_EXEMPT
            function.clear_cache()  # type: ignore[attr-defined]


def _count_strays(event: str, duration_secs: float, **details: str | int) -> None:
    """Count what else our calls compile, such as a single operation outside any program."""
    if event == "/jax/core/compile/backend_compile_duration" and OUR_CALL.get():
        _add_litter(_LOOPS_PER_STRAY)


jax.monitoring.register_event_duration_secs_listener(_count_strays)
