"""How many trials and replicates go on the devices at once."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
import psutil
from jax.sharding import Mesh

from bitsec_jax.errors import InputError
from bitsec_jax.model import Model

# On a CPU, blocks that stay in the cache beat larger ones; but products need a few rows.
_CPU_NUMBERS = 2**18
_CPU_DATA_SETS = 64
_CPU_MOST_NUMBERS = 2**22
_GPU_NUMBERS = 2**25
# Bytes in use for each number in a block, allowing for a fit's temporaries.
_BYTES_PER_NUMBER = 8 * 32
# Bytes kept on the host for each model and replicate, over all the values that `strict` tries.
_BYTES_PER_SCORE = 8 * 16


class Layout(NamedTuple):
    """A block holds `trials` by `width` data sets, with the trials split over `mesh`."""

    trials: int
    width: int
    mesh: Mesh | None = None

    @property
    def size(self) -> int:
        return self.trials * self.width


def footprint(models: Sequence[Model]) -> int:
    """The numbers that one data set occupies while it is fitted."""
    return max(max(model.design.n, model.workspace, int(model.k), 2) for model in models)


def free_memory() -> int:
    """Bytes free on the first device."""
    statistics = jax.local_devices()[0].memory_stats()
    if statistics and "bytes_limit" in statistics:
        return statistics["bytes_limit"] - statistics["bytes_in_use"]
    return psutil.virtual_memory().available


def plan(models: Sequence[Model], replicates: int, batch: int | None, spread: bool) -> Layout:
    """Lay out `batch` trials, or as many as suit the device. No result depends on the layout."""
    numbers = footprint(models)
    _keep_heap()
    # A power of two, so that small changes in free memory compile nothing anew.
    room = _power_of_two(free_memory() // _BYTES_PER_NUMBER // numbers)
    if jax.default_backend() == "cpu":
        preferred = max(_CPU_NUMBERS // numbers, min(_CPU_DATA_SETS, _CPU_MOST_NUMBERS // numbers))
    else:
        preferred = _GPU_NUMBERS // numbers
    size = max(min(preferred, room), 1)
    width = math.ceil(replicates / math.ceil(replicates / size))
    devices = jax.local_devices() if spread else jax.local_devices()[:1]
    each = math.ceil(batch / len(devices)) if batch else _power_of_two(size // width)
    if each * width > room:
        raise InputError(
            f"A batch of {each * len(devices):,} trials does not fit in the "
            f"{free_memory() / 1e9:.1f} GB that are free: the limit for these models is "
            f"{room // width * len(devices):,}. Lower batch or n."
        )
    held = _BYTES_PER_SCORE * len(models) * each * len(devices)
    if replicates > width and held * replicates > psutil.virtual_memory().available:
        raise InputError(
            f"{replicates:,} replicates of {len(models)} models do not fit in memory: the limit "
            f"here is {psutil.virtual_memory().available // held:,}."
        )
    mesh = Mesh(np.array(devices), ("trials",)) if len(devices) > 1 else None
    return Layout(each * len(devices), width, mesh)


@cache
def _keep_heap() -> None:
    """Free one large array, after which glibc reuses smaller ones (M_MMAP_THRESHOLD in mallopt(3)).

    Otherwise it returns each block to the system, and page faults double the time on a CPU.
    """
    np.empty(30 * 2**20, np.uint8)


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() >> 1
