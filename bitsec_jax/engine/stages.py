"""One stage of a bootstrap: replicates from any model and value, all from the same noise."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, product, starmap
from typing import NamedTuple

import jax
import numpy as np

from bitsec_jax.engine import cores, kernels, statistic
from bitsec_jax.engine.candidates import CandidateSet, Trials, derive, first_row, on_host, root_key
from bitsec_jax.engine.kernels import Refit
from bitsec_jax.model import Params
from bitsec_jax.numerics.arrays import DataSet, Numbers, Tree

_NOISE_BYTES = 2**27
_FIRST_OF_PILOTS = 100  # the numbers of other stages lie below it


class Source(NamedTuple):
    """A model to simulate, at a value for every trial or, with `each`, for every replicate.

    `needed` marks the trials that ask for it. The others in a block repeat a value of their own.
    """

    model: int
    params: Params
    each: bool = False
    needed: np.ndarray | bool = True


class Replicates(NamedTuple):
    """Simulated data and every candidate's fits to them, from the replicate numbered `first`."""

    source: int
    first: int
    y: DataSet
    fits: list[Refit]

    def deltas(self, *models: int) -> list[Numbers]:
        return statistic.deltas([fit.score for fit in self.fits], *models)


class Stage:
    """Replicates for a block of trials. Stages with different numbers are independent.

    Where a block repeats a few trials, as `Trials.take` makes it, the copies share out the work.
    """

    def __init__(
        self, candidates: CandidateSet, trials: Trials, number: int, replicates: int
    ) -> None:
        self.candidates, self.trials, self.replicates = candidates, trials, replicates
        self.noise_keys, self.score_keys = (derive(trials.keys, 2 * number + i) for i in (0, 1))
        self._period = trials.period
        self._copies = len(trials.best) // self._period
        self.firsts = range(0, replicates, candidates.layout.width * self._copies)
        self._drawn: dict[tuple[object, int], Tree] = {}
        self._room = _NOISE_BYTES

    def gather[T](self, sources: Sequence[Source], keep: Callable[[Replicates], T]) -> list[T]:
        """For each source: the arrays that `keep` takes from a block, over all the replicates."""
        whole = self.replicates == self.candidates.layout.width and self._copies == 1

        def finish(block: Replicates) -> T:
            return keep(block) if whole else on_host(keep(block))

        jobs, threads = product(sources, self.firsts), self.candidates.layout.threads
        if threads > 1:
            parts = cores.each(lambda job: finish(self.block(*job)), jobs, threads)
        else:
            parts = list(map(finish, _one_ahead(starmap(self.block, jobs))))
        if whole:
            return parts
        blocks = len(self.firsts)
        return [
            jax.tree.map(self.join, *parts[i : i + blocks]) for i in range(0, len(parts), blocks)
        ]

    def collect[T](self, compute: Callable[[int], T]) -> T:
        """The arrays that `compute(first)` gives for a block, on the host, over all the blocks."""
        threads = self.candidates.layout.threads
        return jax.tree.map(
            self.join, *cores.each(lambda first: on_host(compute(first)), self.firsts, threads)
        )

    def block(self, source: Source, first: int) -> Replicates:
        """One block of replicates. The last may run past their number."""
        y = self.simulate(source, first)
        fits = self.candidates.refit(
            y, self.trials.estimates, self.score_keys, self.numbered(first)
        )
        return Replicates(source.model, first, y, fits)

    def simulate(self, source: Source, first: int, rounded: bool = True) -> DataSet:
        model, params, each, _ = source
        if each:
            block = self.numbered(first)[:, None] + np.arange(self.candidates.layout.width)
            rows = np.arange(len(block))[:, None]
            params = {
                name: np.asarray(v)[rows, block.clip(0, v.shape[1] - 1)]
                for name, v in params.items()
            }
        y = self.candidates.simulate(model, self._noise(model, first), params, each)
        return self.candidates.rounded(y) if rounded else y

    def _noise(self, model: int, first: int) -> Tree:
        """Noise is kept for the next rival or value while there is room, and else drawn again."""
        kind = self.candidates.models[model].noise, first
        if kind in self._drawn:
            return self._drawn[kind]
        noise = self.candidates.noise(model, self.noise_keys, self.numbered(first))
        if self._room > 0:
            self._drawn[kind] = noise
            self._room -= sum(values.nbytes for values in jax.tree.leaves(noise))
        return noise

    def numbered(self, first: int) -> np.ndarray:
        """The number of a block's first replicate, for each trial."""
        copy = np.arange(len(self.noise_keys)) // self._period
        return (first + copy * self.candidates.layout.width).astype(np.uint32)

    def join(self, *parts: np.ndarray) -> np.ndarray:
        """One array for all the blocks, in which each copy of a trial has all its replicates."""
        needed = math.ceil(self.replicates / self.candidates.layout.width)
        starts = range(0, len(self.noise_keys), self._period)[:needed]
        runs = [part[start : start + self._period] for part in parts for start in starts]
        joined = np.concatenate(runs, axis=1)[:, : self.replicates]
        if self._copies == 1:
            return joined
        repeated = np.broadcast_to(joined, (self._copies, *joined.shape))
        return repeated.reshape(len(self.noise_keys), *joined.shape[1:])


class Pilot:
    """A few data sets that stand apart from any bootstrap, and are the same in any batching.

    `trial` has one row. Its keys give the noise, and its estimates are the fits' starts.
    """

    def __init__(self, candidates: CandidateSet, trial: Trials, count: int) -> None:
        self.candidates, self.count = candidates, count
        self._trial = trial.take(np.arange(1), candidates.layout.trials)

    @classmethod
    def at(cls, candidates: CandidateSet, model: int, params: Params, count: int) -> "Pilot":
        """One that starts from a data set of this model's, whatever the seed."""
        return cls(candidates, candidates.generate(model, params, root_key(), range(1)), count)

    def fits(self, source: Source, models: Sequence[int], stream: int = 0) -> dict[int, Refit]:
        """Some candidates' fits to data from one value or, with `each`, from a value each."""

        def refit(stage: Stage, y: DataSet, first: int) -> dict[int, Refit]:
            def one(model: int) -> Refit:
                start, numbers = self._trial.estimates[model], stage.numbered(first)
                return on_host(
                    self.candidates.refit_one(model, y, start, stage.score_keys, numbers)
                )

            fits = cores.each(one, models, self.candidates.layout.threads)
            return dict(zip(models, fits, strict=True))

        return self._over_blocks(source, stream, refit)

    def logliks(self, source: Source, values: Mapping[int, Params]) -> dict[int, np.ndarray]:
        """Each of some models' log-likelihood of those data, at one value of its parameters."""
        run, placed = self.candidates.run, self.candidates.placed
        each = {it: self.candidates.for_each_trial(value) for it, value in values.items()}

        def evaluate(stage: Stage, y: DataSet, first: int) -> dict[int, np.ndarray]:
            return {it: np.asarray(run(kernels.evaluate, placed[it], y, each[it])) for it in each}

        return self._over_blocks(source, 0, evaluate)

    def _over_blocks[T](
        self, source: Source, stream: int, compute: Callable[["Stage", DataSet, int], T]
    ) -> T:
        stage = Stage(self.candidates, self._trial, _FIRST_OF_PILOTS + stream, self.count)
        source = source._replace(params=self.candidates.for_each_trial(source.params))
        return first_row(
            stage.collect(lambda first: compute(stage, stage.simulate(source, first), first))
        )


def _one_ahead(blocks: Iterator[Replicates]) -> Iterator[Replicates]:
    """The same blocks, each once the next is under way, so that the device need not wait."""
    return (block for block, _ in pairwise(chain(blocks, [None])) if block)
