"""Where tasks run: in this process, on this machine's cores, or on a Dask cluster."""

import gc
import pickle
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import cloudpickle
import joblib
from threadpoolctl import threadpool_limits

from cat_sim.errors import CellError, InputError, collect_notes, note
from cat_sim.models.neural.options import record_gpus
from cat_sim.studies.cluster import ClusterLost, OtherVersion, open_cluster
from cat_sim.studies.study import Task

FATAL = (ClusterLost, OtherVersion)
"""The errors that end the whole run, and not only the cells under way."""


@dataclass(frozen=True)
class Outcome:
    """What running a task gave: its value or its error, and what it noted on the way."""

    value: Any = None
    notes: Sequence[str] = ()
    seconds: float = 0.0
    error: str | None = None
    gpus: frozenset[str] = frozenset()

    def result(self) -> Any:
        """Return the value or raise the error, and repeat the task's notes in this process."""
        for text in self.notes:
            note(text)
        if self.error is not None:
            raise CellError(self.error)
        return self.value


@dataclass(frozen=True)
class Workers:
    """A way to run tasks, `count` at a time."""

    attempt_all: Callable[[Iterable[Task]], Iterator[Outcome]]
    count: int

    def run(self, tasks: Sequence[Task]) -> Iterator[Outcome]:
        """Yield each task's outcome, in order. If the workers break down, the rest fail."""
        left = len(tasks)
        try:
            for outcome in self.attempt_all(tasks) if tasks else ():
                left -= 1
                yield outcome
        except FATAL:
            raise
        except BrokenExecutor:
            problem = (
                "a worker process died, perhaps for lack of memory. Run it again with fewer --jobs."
            )
        except Exception as error:
            problem = describe_error(error)
        for _ in range(left):
            yield Outcome(error=problem)


@contextmanager
def open_workers(
    jobs: int = 1, scheduler: str | None = None, user_modules: Iterable[ModuleType] = ()
) -> Iterator[Workers]:
    """Start the workers. The code of `user_modules` is sent with each task."""
    if jobs < 1:
        raise InputError(f"--jobs: {jobs} processes can do nothing. Give 1 or more.")
    if jobs == 1 and scheduler is None:
        yield Workers(partial(map, attempt), 1)
        return
    with ExitStack() as stack:
        for module in user_modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield stack.enter_context(_cluster(scheduler) if scheduler else _processes(jobs))


def attempt(task: Task) -> Outcome:
    """Run a task on one thread, so that its sums round the same way wherever it runs."""
    value, error, started = None, None, time.perf_counter()
    with collect_notes() as notes, record_gpus() as gpus, threadpool_limits(1):
        try:
            value = task()
        except Exception as raised:
            error = describe_error(raised)
    return Outcome(value, notes, time.perf_counter() - started, error, frozenset(gpus))


def describe_error(error: Exception) -> str:
    if isinstance(error, InputError | CellError):
        return str(error)
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({where.filename}, line {where.lineno})"


def _attempt_pickled(task: bytes) -> Outcome:
    return attempt(lambda: pickle.loads(task)())


def _start_process() -> None:
    """Start a worker. Unpickling this function makes all workers import the package at once."""
    gc.freeze()


@contextmanager
def _processes(jobs: int) -> Iterator[Workers]:
    call = joblib.delayed(_attempt_pickled)
    pool = joblib.Parallel(jobs, return_as="generator", batch_size=1, initializer=_start_process)
    with pool:
        yield Workers(lambda tasks: pool(call(cloudpickle.dumps(task)) for task in tasks), jobs)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    killed = Outcome(error="its workers kept dying. Give them more memory.")
    with open_cluster(address) as cluster:

        def attempt_all(tasks: Iterable[Task]) -> Iterator[Outcome]:
            calls = (partial(_attempt_pickled, cloudpickle.dumps(task)) for task in tasks)
            return cluster.run(map(pickle.dumps, calls), killed)

        yield Workers(attempt_all, cluster.threads)
