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

from cat_sim.errors import InputError, collect_notes
from cat_sim.models.neural.options import record_gpus
from cat_sim.studies.cluster import ClusterLost, OtherVersion, open_cluster
from cat_sim.studies.study import Task

FATAL = (ClusterLost, OtherVersion)
"""What ends the whole run, and not only the cells under way."""


@dataclass(frozen=True)
class Outcome:
    value: Any
    notes: list[str]
    seconds: float
    error: str | None = None
    gpus: frozenset[str] = frozenset()


Workers = Callable[[Iterable[Task]], Iterator[Outcome]]
"""Runs tasks, and gives their outcomes in the tasks' order."""


def attempt(task: Task) -> Outcome:
    """Run a task on one thread, whose sums round the same way wherever it runs."""
    value, error, started = None, None, time.perf_counter()
    with collect_notes() as notes, record_gpus() as gpus, threadpool_limits(1):
        try:
            value = task()
        except Exception as raised:
            error = described(raised)
    return Outcome(value, notes, time.perf_counter() - started, error, frozenset(gpus))


def described(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    where = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({where.filename}, line {where.lineno})"


def every_outcome(workers: Workers, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """One for each task. If the workers break down, the tasks that are left fail."""
    left = len(tasks)
    try:
        for outcome in workers(tasks) if tasks else ():
            left -= 1
            yield outcome
    except FATAL:
        raise
    except BrokenExecutor:
        problem = (
            "a worker process died, perhaps for lack of memory. Run it again with fewer --jobs."
        )
    except Exception as error:
        problem = described(error)
    for _ in range(left):
        yield Outcome(None, [], 0.0, problem)


@contextmanager
def open_workers(
    jobs: int = 1, scheduler: str | None = None, travelling: Iterable[ModuleType] = ()
) -> Iterator[tuple[Workers, int]]:
    """Workers and their number. The code of the `travelling` modules is sent with each task."""
    if jobs < 1:
        raise InputError(f"--jobs: {jobs} processes can do nothing. Give 1 or more.")
    if jobs == 1 and scheduler is None:
        yield lambda tasks: map(attempt, tasks), 1
        return
    with ExitStack() as stack:
        for module in travelling:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield stack.enter_context(_cluster(scheduler) if scheduler else _processes(jobs))


def _attempt_pickled(task: bytes) -> Outcome:
    return attempt(lambda: pickle.loads(task)())


def _start_process() -> None:
    """Unpickling this imports the package: in all processes at once, not in one after another."""
    gc.freeze()


@contextmanager
def _processes(jobs: int) -> Iterator[tuple[Workers, int]]:
    with joblib.Parallel(
        jobs, return_as="generator", batch_size=1, initializer=_start_process
    ) as parallel:
        call = joblib.delayed(_attempt_pickled)
        yield lambda tasks: parallel(call(cloudpickle.dumps(task)) for task in tasks), jobs


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Workers, int]]:
    killed = Outcome(None, [], 0.0, "its workers kept dying. Give them more memory.")
    with open_cluster(address) as cluster:

        def run(tasks: Iterable[Task]) -> Iterator[Outcome]:
            calls = (partial(_attempt_pickled, cloudpickle.dumps(task)) for task in tasks)
            return cluster.run(map(pickle.dumps, calls), killed)

        yield run, cluster.threads
