"""How many trials and replicates go on the devices at once."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
import psutil
from jax.sharding import Mesh

from bitsec_jax.engine import cores
from bitsec_jax.errors import InputError
from bitsec_jax.model import Model
from bitsec_jax.numerics import programs
from bitsec_jax.numerics.device import on_cpu

_CPU_NUMBERS = 2**18
_CPU_DATA_SETS = 64
_CPU_MOST_NUMBERS = 2**19
_CPU_MOST_STATISTICS = 2**16
_GPU_NUMBERS = 2**25
_GPU_THREADS = 4  # which keep it busy while one of them counts, or waits to hear if a loop goes on
_LEAST_TO_SHARE = 2**16  # numbers that are worth handing to another thread
# Bytes in use for each number in a block, allowing for a fit's temporaries.
_BYTES_PER_NUMBER = 8 * 32
# Bytes kept on the host for each model and replicate, over all the values that `strict` tries.
_BYTES_PER_SCORE = 8 * 16


class Layout(NamedTuple):
    """A block holds `trials` by `width` data sets, with the trials split over `mesh`.

    As many blocks as there are `threads` are worked on at once.
    """

    trials: int
    width: int
    mesh: Mesh | None
    threads: int

    @property
    def size(self) -> int:
        return self.trials * self.width


def footprint(models: Sequence[Model]) -> int:
    """The numbers that one data set occupies while it is fitted."""
    return max(max(model.design.n, model.workspace, int(model.k), 2) for model in models)


def plan(
    models: Sequence[Model], draws: int, replicates: int, batch: int | None, spread: bool
) -> Layout:
    """Lay out `batch` trials, or as many as suit the device. No result depends on the layout.

    Each score takes `draws` evaluations of a model. With `spread` there are many trials, which
    are spread over the devices. Without it there is one, whose replicates must fill the cores.
    """
    _keep_heap()
    programs.begin()
    numbers = footprint(models)
    devices = jax.local_devices() if spread else jax.local_devices()[:1]
    threads, blocks = cores.count() if len(devices) == 1 else 1, 1
    if not on_cpu():
        threads = min(threads, _GPU_THREADS)
    elif not spread:
        threads, blocks = _sharing(models, replicates * numbers * draws, threads)
    on_host, on_device = _free_memory()
    # A power of two, so that small changes in free memory compile nothing anew.
    room = _power_of_two(on_device // _BYTES_PER_NUMBER // numbers // threads)
    size = max(min(_cpu_size(models) if on_cpu() else _gpu_size(numbers, draws), room), 1)
    width = math.ceil(replicates / max(blocks, math.ceil(replicates / size)))
    each = math.ceil(batch / len(devices)) if batch else _power_of_two(size // width)
    if each * width > room:
        raise InputError(
            f"A batch of {each * len(devices):,} trials does not fit in the "
            f"{on_device / 1e9:.1f} GB that are free: the limit for these models is "
            f"{room // width * len(devices):,}. Lower batch or n."
        )
    held = _BYTES_PER_SCORE * len(models) * each * len(devices)
    if replicates > width and held * replicates > on_host:
        raise InputError(
            f"{replicates:,} replicates of {len(models)} models do not fit in memory: the limit "
            f"here is {on_host // held:,}."
        )
    mesh = Mesh(np.array(devices), ("trials",)) if len(devices) > 1 else None
    return Layout(each * len(devices), width, mesh, threads)


def _are_summaries(models: Sequence[Model]) -> bool:
    """Whether a reduction has left a few statistics in place of the observations."""
    return models[0].design.n == 0


def _sharing(models: Sequence[Model], work: int, threads: int) -> tuple[int, int]:
    """For one trial whose replicates take `work` numbers: its threads, and its fewest blocks."""
    if _are_summaries(models) and work * len(models) < 2 * _LEAST_TO_SHARE:
        return 1, 1  # a few sufficient statistics, which are fitted sooner than handed over
    return threads, min(threads, work // _LEAST_TO_SHARE)


def _cpu_size(models: Sequence[Model]) -> int:
    """Data sets that stay in the cache; or enough to be worth reading a large design for."""
    numbers = footprint(models)
    if _are_summaries(models):  # a few models' statistics must be many to be worth a dispatch
        return min(_CPU_NUMBERS * max(4 // len(models), 1) // numbers, _CPU_MOST_STATISTICS)
    largest = max(map(np.size, jax.tree.leaves([model.design for model in models])), default=0)
    worthwhile = min(4 * largest // numbers, _CPU_DATA_SETS, _CPU_MOST_NUMBERS // numbers)
    return max(_CPU_NUMBERS // numbers, worthwhile)


def _gpu_size(numbers: int, draws: int) -> int:
    """Data sets that outweigh a dispatch. A small study pays for them all, so no more."""
    return _GPU_NUMBERS // numbers // min(draws, 8)


def _free_memory() -> tuple[int, int]:
    """Bytes free on the host, and on the first device."""
    host, device = psutil.virtual_memory().available, jax.local_devices()[0].memory_stats() or {}
    return host, device["bytes_limit"] - device["bytes_in_use"] if "bytes_limit" in device else host


@cache
def _keep_heap() -> None:
    """Free one large array, after which glibc reuses smaller ones (M_MMAP_THRESHOLD in mallopt(3)).

    Otherwise it returns each block to the system, and page faults double the time on a CPU.
    """
    np.empty(30 * 2**20, np.uint8)


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() >> 1
