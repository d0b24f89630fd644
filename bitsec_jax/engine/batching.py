"""How many trials and replicates go on the devices at once."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from bitsec_jax.bound import Bound
from bitsec_jax.engine import cores, footprints
from bitsec_jax.engine.stopping import STEP
from bitsec_jax.errors import InputError
from bitsec_jax.numerics import device, memory, programs

_CPU_NUMBERS = 2**18
_CPU_DATA_SETS = 64
_CPU_MOST_NUMBERS = 2**19
_CPU_MOST_STATISTICS = 2**16
# A short study that stops early leaves most of a large block empty, which is costly for slow fits.
_SHORT_STUDY, _CPU_SHORT_BLOCK = 10_000, 2**11  # trials, and data sets
# A GPU's blocks come in few sizes, since each compiles anew. The least costs little but its launch.
_GPU_NUMBERS = 2**19, 2**22, 2**25
_GPU_THREADS = 4  # which keep it busy while one of them counts, or waits to hear if a loop goes on
_LEAST_TO_SHARE = 2**16  # numbers that are worth handing to another thread
# Bytes in use for each number in a block, allowing for a fit's temporaries.
_BYTES_PER_NUMBER = 8 * 32
# The same for a user's largest array. The gradient of a Cholesky factor was measured at 8 * 54.
_BYTES_PER_TRACED = 8 * 64
# Bytes for each parameter and score of a data set's refits, in the blocks that are live together.
_BYTES_PER_REFIT = 8 * 4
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


def footprint(models: Sequence[Bound]) -> int:
    """The numbers that one data set occupies while it is fitted."""
    return footprints.footprint(models).fitting


def place(models: Sequence[Bound], where: jax.Device) -> list[Bound]:
    """The models, with copies of their arrays on the device."""
    needed = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(list(models)))
    memory.require("The models' designs", needed, memory.FEWER_MODELS, memory.free_on_device())
    with jax.default_device(where):  # which leaves them free to be spread over a mesh
        return jax.block_until_ready(jax.device_put(list(models)))  # so that `plan` sees less free


def plan(
    models: Sequence[Bound],
    draws: int,
    replicates: int,
    batch: int | None,
    trials: int | None,
    stepwise: bool = False,
) -> Layout:
    """Lay out `batch` trials, or as many as suit the device. No result depends on the layout.

    Each score takes `draws` evaluations of a model. A study's `trials` are spread over the devices.
    With None there is one data set, whose replicates must fill the cores.
    `stepwise` rows are short, and a power of two, so that a sample can stop after any step.
    Where memory is short, blocks shrink and then threads go, so no refusal depends on the cores.
    """
    _keep_heap()
    sizes, on_host = footprints.footprint(models), memory.free_on_host()
    on_device = memory.free_on_device() or on_host
    programs.begin(on_host)
    devices = device.devices() if trials else device.devices()[:1]
    room, threads = _room(models, on_device, cores.count() if len(devices) == 1 else 1)
    most_trials = _most_trials(len(models), replicates, on_host)
    if batch and batch > (limit := min(room * len(devices), most_trials)):
        raise InputError(
            f"A batch of {batch:,} trials does not fit in the {memory.size(on_device)} that are "
            f"free: the limit for these models is {limit:,}. Lower batch, or leave it out."
        )
    blocks = 1
    row = (STEP if trials else 2 * STEP) if device.on_cpu() else 4 * STEP
    if stepwise and not (trials and batch):
        replicates = min(row, 2 * replicates - 1)
    if not device.on_cpu():
        threads = min(threads, _GPU_THREADS)
        # The trials of a block share their best model, so each model's share should fill one.
        share = (trials or 1) / len(models) / len(devices)
        suited = _gpu_size(sizes.fitting * min(draws, 8), replicates * math.ceil(share))
    else:
        suited = _cpu_size(models, sizes.fitting)
        if not trials:
            threads, blocks = _sharing(models, replicates * sizes.fitting * draws, threads)
        elif stepwise and trials < _SHORT_STUDY and not _are_summaries(models):
            suited = min(suited, _CPU_SHORT_BLOCK)
    size = max(min(suited, _power_of_two(room // threads)), 1)
    each = math.ceil((batch or 1) / len(devices))  # trials on each device
    width = math.ceil(replicates / max(blocks, math.ceil(replicates / min(size, room // each))))
    if stepwise:
        width = _power_of_two(max(min(replicates, size // each, room // each), 1))
    if not batch:
        each = _power_of_two(max(min(size // width, most_trials // len(devices)), 1))
    together = each * len(devices)
    threads = min(threads, room // (each * width))
    if trials:  # each thread keeps the scores of trials of its own
        threads = max(min(threads, most_trials // together), 1)
    mesh = Mesh(np.array(devices), ("trials",)) if len(devices) > 1 else None
    return Layout(together, width, mesh, threads)


def _room(models: Sequence[Bound], free: int, threads: int) -> tuple[int, int]:
    """How many data sets fit at once, and on how many of the threads."""
    sizes = footprints.footprint(models)
    # A traced array may need few temporaries or many: `programs` checks once it is compiled.
    least = max(_BYTES_PER_NUMBER * sizes.declared, 8 * sizes.most, 8 * sizes.shared)
    memory.require("Fitting one data set", least, memory.FEWER_ROWS, free)
    each = sizes.most * (_BYTES_PER_TRACED if sizes.most > sizes.declared else _BYTES_PER_NUMBER)
    # One model is fitted at a time, but the refits of all of them are kept.
    each += _BYTES_PER_REFIT * sum(int(model.k) + 2 for model in models)
    # A power of two, so that small changes in free memory compile nothing anew.
    room = max(_power_of_two(free // each), 1)
    return room, max(min(threads, room, free // (_BYTES_PER_NUMBER * sizes.shared + 1)), 1)


def _most_trials(models: int, replicates: int, free: int) -> int:
    """The trials whose scores the host can keep at once."""
    each = _BYTES_PER_SCORE * models
    if each * replicates > free:
        cure = f"Lower replicates to {free // each * 9 // 10:,} at most, or give fewer models."
        what = f"{replicates:,} replicates of {models} models"
        raise memory.too_large(what, each * replicates, free, cure)
    return _power_of_two(free // (each * replicates))


def _are_summaries(models: Sequence[Bound]) -> bool:
    """Whether a reduction has left a few statistics in place of the observations."""
    return models[0].design.n == 0


def _sharing(models: Sequence[Bound], work: int, threads: int) -> tuple[int, int]:
    """For one trial whose replicates take `work` numbers: its threads, and its fewest blocks."""
    if _are_summaries(models) and work * len(models) < 2 * _LEAST_TO_SHARE:
        return 1, 1  # fitting a few statistics takes less time than waking a thread
    return threads, min(threads, work // _LEAST_TO_SHARE)


def _cpu_size(models: Sequence[Bound], numbers: int) -> int:
    """Data sets that stay in the cache; or enough to be worth reading a large design for."""
    if _are_summaries(models):  # each call to a kernel has a fixed cost, so these blocks are large
        return min(_CPU_NUMBERS * max(4 // len(models), 1) // numbers, _CPU_MOST_STATISTICS)
    largest = max(map(np.size, jax.tree.leaves([model.design for model in models])), default=0)
    worthwhile = min(4 * largest // numbers, _CPU_DATA_SETS, _CPU_MOST_NUMBERS // numbers)
    return max(_CPU_NUMBERS // numbers, worthwhile)


def _gpu_size(numbers: int, wanted: int) -> int:
    """The largest block that the wanted data sets fill, as a small study pays for all of one."""
    least, *larger = (block // numbers for block in _GPU_NUMBERS)
    return max([least, *(size for size in larger if size <= wanted)])


@cache
def _keep_heap() -> None:
    """Free one large array, after which glibc reuses smaller ones (M_MMAP_THRESHOLD in mallopt(3)).

    Otherwise it returns each block to the system, and page faults double the time on a CPU.
    """
    np.empty(30 * 2**20, np.uint8)


def _power_of_two(most: int) -> int:
    return 1 << most.bit_length() >> 1
