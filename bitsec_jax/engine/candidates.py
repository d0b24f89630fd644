"""A set of candidates on the device: fit and score them on observed or simulated data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from bitsec_jax.bound import Bound, Reduction
from bitsec_jax.criteria.penalties import Scorer
from bitsec_jax.engine import batching, cores, kernels, recording, statistic, tallies
from bitsec_jax.engine.kernels import Refit, Static
from bitsec_jax.engine.parameters import where_finite
from bitsec_jax.errors import InputError
from bitsec_jax.model import Params
from bitsec_jax.numerics import programs
from bitsec_jax.numerics.arrays import DataSet, Numbers, Tree
from bitsec_jax.numerics.device import devices, on_cpu
from bitsec_jax.numerics.random import threefry
from bitsec_jax.numerics.rounding import Rounding
from bitsec_jax.numerics.tracing import identify


def root_key(*seeds: int) -> np.ndarray:
    """The two words of a key, from any whole numbers."""
    return np.random.SeedSequence([len(seeds), *seeds]).generate_state(2)


def derive(words: np.ndarray, index: np.ndarray | int) -> np.ndarray:
    """Independent keys from keys, on the host."""
    # One key is hashed as NumPy scalars, which are much quicker, but warn when they wrap round.
    with np.errstate(over="ignore"):
        halves = threefry(words.squeeze(), np.asarray(index, np.uint32).squeeze())
    return np.array(halves).T.reshape(-1, 2)


def on_host[T](tree: T) -> T:
    """`jax.device_get`, with less overhead for small arrays."""
    return jax.tree.map(np.asarray, tree)


def first_row[T](tree: T) -> T:
    """The first trial's part of a block."""
    return jax.tree.map(lambda values: values[0], tree)


def rows_of[T](tree: T, rows: np.ndarray) -> T:
    return jax.tree.map(lambda values: values.take(rows, axis=0), tree)


def _fetch[T](block: T, count: int) -> T:
    """A block's first data sets, on the host, with a row for each."""
    if not on_cpu():
        # Copying a whole block from a GPU takes longer than its bootstrap, so it is cut first.
        # Each size of cut is a program of its own, and rounding up to a power of 16 keeps them few.
        block = kernels.leading(block, 16 ** math.ceil(math.log2(count) / 4))
    return jax.tree.map(
        lambda v: np.asarray(v).reshape(math.prod(v.shape[:2]), *v.shape[2:])[:count], block
    )


def repeated(rows: np.ndarray, size: int | None) -> np.ndarray:
    """The rows, repeated up to a size. A few of them recur at a period that divides it."""
    size = period = size or len(rows)
    while period % 2 == 0 and period // 2 >= len(rows):
        period //= 2
    return np.resize(np.resize(rows, period), size)


class Trials(NamedTuple):
    """Data sets and the candidates' fits to them, on the host, with a row for each trial."""

    keys: np.ndarray
    y: DataSet
    fits: list[Refit]
    best: np.ndarray  # -1 where a fit failed
    estimates: list[Params]  # the fits' parameters, or where there are none the model's start

    @property
    def scores(self) -> np.ndarray:
        return np.array([fit.score for fit in self.fits]).T  # by columns, which NumPy reduces fast

    @property
    def tied(self) -> np.ndarray:
        """Which models score as well as the best one does."""
        lowest = np.take_along_axis(self.scores, self.best[:, None], axis=1)
        with np.errstate(invalid="ignore"):  # inf - inf, where no model can produce the data
            return np.abs(self.scores - lowest) <= statistic.TIE

    def delta(self, model: int) -> np.ndarray:
        """A model's score less the best of the others."""
        return np.asarray(statistic.deltas([fit.score for fit in self.fits], model)[0])

    def take(self, rows: np.ndarray, size: int | None = None) -> "Trials":
        """These rows, repeated to fill a block of the size for which the kernels are compiled."""
        return rows_of(self, repeated(rows, size))

    @property
    def period(self) -> int:
        """After how many rows the block repeats itself, or else its length."""
        period = len(self.keys)
        if (self.keys == self.keys[0]).all():
            return 1
        while (
            period % 2 == 0 and (self.keys[: period // 2] == self.keys[period // 2 : period]).all()
        ):
            period //= 2
        return period

    def blocks(self, rows: np.ndarray, size: int | None) -> Iterator[np.ndarray]:
        """Group rows by their best model, which is no rival, up to `size` at a time."""
        bests = self.best[rows]
        for best in range(len(self.fits)):
            group = rows[bests == best]
            for start in range(0, len(group), size or len(rows) or 1):
                yield group[start:][:size]


def _reduce(
    models: tuple[Bound, ...], whole_data: bool, device: jax.Device | None
) -> tuple[Reduction, list[Bound]]:
    """The models' reduction, which may leave them as they are, and its copies on any device."""
    shortcut = None if whole_data else models[0].reduce
    shared = shortcut is not None and all(model.reduce is shortcut for model in models)
    reduction = shortcut(models) if shortcut and shared else None
    reduction = reduction or Reduction(models, on_host)
    return reduction, batching.place(reduction.models, device) if device else list(reduction.models)


_remembered = lru_cache(maxsize=4)(_reduce)
# Observations past which a design is too large to keep between calls.
MOST_REMEMBERED = 20_000
_SMALL = 1000  # observations


@dataclass(frozen=True)
class CandidateSet:
    """Candidates, each with its scorer. `models` may end with one more, which only simulates."""

    models: Sequence[Bound]
    scorers: Sequence[Scorer]
    preference: Callable[[Array], Array] | None
    layout: batching.Layout
    summarise: Callable[[np.ndarray], DataSet]
    placed: Sequence[Bound]  # the same models, with their arrays on the device
    rounding: Rounding | None  # of every simulated data set

    @classmethod
    def of(
        cls,
        models: Sequence[Bound],
        scorers: Sequence[Scorer],
        preference: Callable[[Array], Array] | None = None,
        *,
        replicates: int = 1,
        batch: int | None = 1,
        trials: int | None = None,
        whole_data: bool = False,
        like: np.ndarray | Rounding | float | None = None,
        stepwise: bool = False,
    ) -> "CandidateSet":
        """Take the models' shortcut if they share one, and lay the work out.

        Simulated data are rounded `like` the data that are given, or by a given rounding or step.
        `stepwise` is for replicates that are drawn a few at a time.
        """
        reduce = _remembered if models[0].n <= MOST_REMEMBERED else _reduce
        # For one fit, a program takes in the arrays ten times sooner than `device_put` does.
        device = None if replicates == 1 and not trials and on_cpu() else devices()[0]
        reduction, placed = reduce(tuple(models), whole_data, device)
        recorded = recording.rounding_for(models, reduction, like)
        if recorded and reduction.harmless_step:
            reduction, placed = reduce(tuple(models), True, device)
        reduced = reduction.models
        layout = batching.plan(reduced, scorers[0].draws, replicates, batch, trials, stepwise)
        preference = preference and identify(preference, np.zeros(len(scorers)))
        if layout.mesh:
            placed = jax.device_put(placed, NamedSharding(layout.mesh, PartitionSpec()))
        return cls(reduced, scorers, preference, layout, reduction.summarise, placed, recorded)

    def run[T](self, kernel: Callable[..., T], shared: object, *of_trials: object) -> T:
        return kernel(self.layout.mesh, shared, *of_trials)

    def observe(self, y: DataSet, key: np.ndarray) -> Trials:
        """Fit the user's data, as a block of copies so that the replicates' program serves."""
        return self._trials(self.copies(self.summarise(y)), key, 0, 1)

    def copies[T](self, tree: T) -> T:
        """A block in which every data set is the same."""
        shape, xp = (self.layout.trials, self.layout.width), np if on_cpu() else jnp
        return jax.tree.map(lambda one: xp.full((*shape, *np.shape(one)), np.asarray(one)), tree)

    def generate(self, truth: int, params: Params, key: np.ndarray, rows: range) -> Trials:
        """Simulate and fit the trials with these indices, which must fit in one block."""
        noise = self.noise(truth, self.for_each_trial(derive(key, 0)[0]), self.firsts(rows.start))
        y = self.rounded(self.simulate(truth, noise, self.for_each_trial(params)))
        return self._trials(y, key, rows.start, len(rows))

    def noise(self, source: int, words: np.ndarray, first: np.ndarray) -> Tree:
        """Noise for a block, or just its keys."""
        noise = self.models[source].noise
        # Models that share a noise function all pass the same design, so that it compiles once.
        design = noise and next(model.design for model in self.placed if model.noise is noise)
        return self.run(kernels.draw, (Static((noise, self.layout.width)), design), words, first)

    def simulate(self, source: int, noise: Tree, params: Params, each: bool = False) -> DataSet:
        return self.run(kernels.simulate, (self.placed[source], Static(each)), noise, params)

    def rounded(self, y: DataSet) -> DataSet:
        return self.run(recording.rounded, self.rounding, y) if self.rounding else y

    def refit(
        self, y: DataSet, starts: Sequence[Params], words: np.ndarray, first: np.ndarray
    ) -> list[Refit]:
        calls = [
            (self.layout.mesh, (model, scorer), y, start, words, first)
            for model, scorer, start in zip(self.placed, self.scorers, starts, strict=False)
        ]
        # Threads would help to compile a few small fits, but take longer to wake than those to run.
        is_small = self.layout.size == 1 and self.models[0].n <= _SMALL
        is_quick = is_small and all(programs.is_ready(kernels.refit, *it) for it in calls)
        threads = 1 if is_quick else self.layout.threads
        return cores.each(lambda arguments: kernels.refit(*arguments), calls, threads)

    def refit_one(
        self, index: int, y: DataSet, start: Params, words: np.ndarray, first: np.ndarray
    ) -> Refit:
        shared = self.placed[index], self.scorers[index]
        return self.run(kernels.refit, shared, y, start, words, first)

    def prefer(self, fits: Sequence[Refit]) -> Numbers:
        """The best model in each replicate, or -1 where there is none."""
        scores = [fit.score for fit in fits]
        preferred = self.preference and self.run(kernels.prefer, Static(self.preference), scores)
        return tallies.winners(scores, preferred)

    def probes(self, index: int, params: Params) -> list[Params]:
        """The further values at which a family asks to be tried, for a block of trials."""
        return on_host(self.run(kernels.probes, self.placed[index], params))

    def named(self, index: int, params: Params) -> Params:
        """`Bound.named` for a block of trials."""
        shared = self.placed[index], Static(self.models[index].naming)
        return on_host(self.run(kernels.named, shared, params))

    def unnamed(self, index: int, values: Params) -> Params:
        """`Bound.unnamed` for a block of trials."""
        shared = self.placed[index], Static(self.models[index].naming)
        return on_host(self.run(kernels.unnamed, shared, values))

    def _trials(self, y: DataSet, key: np.ndarray, first: int, count: int) -> Trials:
        starts = [self.for_each_trial(model.start) for model in self.models]
        fits = self.refit(y, starts, self.for_each_trial(derive(key, 1)[0]), self.firsts(first))
        y, fits, best = _fetch((y, fits, cast(np.ndarray, self.prefer(fits))), count)
        if best.max() == len(fits):
            raise InputError(f"A preference must return an index from 0 to {len(fits) - 1}.")
        estimates = [
            where_finite(fit.params, dict(model.start))
            for fit, model in zip(fits, self.models, strict=False)
        ]
        return Trials(derive(derive(key, 2), first + np.arange(count)), y, fits, best, estimates)

    def for_each_trial[T](self, tree: T) -> T:
        return jax.tree.map(
            lambda value: np.asarray(value)[None].repeat(self.layout.trials, 0), tree
        )

    def firsts(self, first: int) -> np.ndarray:
        """Where each row of a block begins, if all the rows make one run of replicates."""
        return (first + self.layout.width * np.arange(self.layout.trials)).astype(np.uint32)
