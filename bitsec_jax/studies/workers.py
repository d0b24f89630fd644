"""Hand units of work to this process, or to any executor, and yield them as they finish."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import lru_cache
from itertools import islice
from queue import SimpleQueue
from typing import NamedTuple
from uuid import uuid4

import cloudpickle

from bitsec_jax.engine import method
from bitsec_jax.engine.precision import in_float64
from bitsec_jax.errors import InputError
from bitsec_jax.problem.unchanged import Code, changes, code_of
from bitsec_jax.studies.clusters import Cluster
from bitsec_jax.studies.counting import Counter, Counts
from bitsec_jax.studies.scenario import Scenario
from bitsec_jax.studies.setup import Cell

# Enough to keep a large cluster busy, and few enough that memory stays flat.
_MOST_PENDING = 2048
_JOBS_TO_SHARE = 32
_SECONDS_A_JOB = 5


class Job(NamedTuple):
    index: int  # type: ignore[assignment]
    cell: Cell
    rows: range


class Pace:
    """Cuts trials into jobs: long enough to be efficient, short enough to store and share out."""

    def __init__(self, trials: int, local: bool) -> None:
        self.local, self.size = local, 0 if local else trials // _JOBS_TO_SHARE

    def split(self, rows: range, scenario: Scenario, sample: int) -> Iterator[range]:
        """A cell's first `sample` trials are a job of their own."""
        if sample and rows and rows.start == 0:
            yield rows[:sample]
            rows = rows[sample:]
        least = self._least(scenario)
        while rows:
            size = (
                min(max(self.size, least), scenario.chunk)
                if scenario.bootstraps
                else scenario.chunk
            )
            job, rows, start = rows[:size], rows[size:], time.perf_counter()
            yield job
            if self.local:  # the job has run by now
                self.size = int(len(job) * _SECONDS_A_JOB / (time.perf_counter() - start))

    def _least(self, scenario: Scenario) -> int:
        """Enough trials that few of a job's blocks are part empty."""
        rows = scenario.candidates.layout.trials
        if not scenario.stopping:
            return (4 if self.local else 16) * rows
        # A trial takes dozens of rows, and blocks of few rows are those of slow fits.
        return (min(max(rows // 2, 2), 16) if self.local else 4) * rows


def code_in(counter: Counter, cell: Cell) -> Code:
    """The digests of the user's JAX functions, as a cell runs them."""
    scenario = counter.scenario(cell)
    return code_of(scenario.bound, scenario.candidates.scorers, counter.setup.preference)


def run(
    counter: Counter, jobs: Iterable[Job], cluster: Cluster | None
) -> Iterator[tuple[Job, Counts]]:
    if cluster is None:
        yield from ((job, counter.count(job.cell, job.rows)) for job in jobs)
        return
    order = _Order(cloudpickle.dumps(counter.setup), method.VERSION, uuid4().hex)

    def submit(job: Job) -> Future[Counts]:
        return cluster.executor.submit(_work, order, code_in(counter, job.cell), job.cell, job.rows)

    with cluster.explaining():
        yield from _as_finished(cluster, submit, iter(jobs))


def _as_finished(
    cluster: Cluster, submit: Callable[[Job], Future[Counts]], jobs: Iterator[Job]
) -> Iterator[tuple[Job, Counts]]:
    pending: dict[Future[Counts], Job] = {}
    done: SimpleQueue[Future[Counts]] = SimpleQueue()
    try:
        while True:
            for job in islice(jobs, _MOST_PENDING - len(pending)):
                future = submit(job)
                pending[future] = job
                future.add_done_callback(done.put)
            if not pending:
                return
            future = cluster.next_done(done)
            yield pending.pop(future), future.result()
    except (Exception, KeyboardInterrupt):
        # Whatever has finished is handed over, and so stored, before the error goes on.
        for future, job in pending.items():
            if future.done() and not future.cancelled() and future.exception() is None:
                yield job, future.result()
        raise
    finally:
        cluster.cancel(pending)


class _Order(NamedTuple):
    """What the jobs of one run share."""

    setup: bytes
    method: int
    run: str  # unique, so that a worker traces a user's functions afresh for each run


@in_float64
def _work(order: _Order, code: Code, cell: Cell, rows: range) -> Counts:
    if order.method != method.VERSION:
        raise InputError(
            f"A worker has version {method.VERSION} of the method, and this process has "
            f"{order.method}. Install the same bitsec-jax on every machine."
        )
    counter = _counter(order)
    if changed := changes(code, code_in(counter, cell)):
        raise InputError(
            f"On a worker, {changed} does not compute what it does here. A worker imports your "
            "modules once, for itself: make any change in their files, and restart the workers."
        )
    return counter.count(cell, rows)


@lru_cache(maxsize=2)
def _counter(order: _Order) -> Counter:
    """Unpickle and bind the models once, however many jobs a worker takes."""
    return Counter(cloudpickle.loads(order.setup))
