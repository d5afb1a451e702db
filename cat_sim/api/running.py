"""Running simulations from Python: a whole scenario, or one test for a population."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.config.loading import Document, ScenarioSource
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.engine import Release, SessionRecords, run_sessions
from cat_sim.errors import InputError
from cat_sim.protocols import Population
from cat_sim.runs import RunFolder
from cat_sim.runs.manifest import REPORT
from cat_sim.studies.runner import run_document

_HANDED_OUT: set["Result"] = set()
"""Results whose paths the user holds. Their temporary folders last until Python exits."""


class Result:
    """A finished run, with its tables, its notes and its report.

    Args:
        folder: A run folder that `run` or `cat-sim run` wrote.
    """

    def __init__(self, folder: str | Path) -> None:
        self._run = RunFolder.open(folder)

    @property
    def folder(self) -> Path:
        """The run folder. Once its path was asked for, a temporary one lasts until Python exits."""
        _HANDED_OUT.add(self)
        return self._run.path

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The table in summary.csv, with the mean and the 95% interval of each metric."""
        return self.table("summary")

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return self._run.tables

    def table(self, name: str) -> pd.DataFrame:
        """Read one of the run's tables.

        Args:
            name: One of `tables`, such as `differences` or `targets`.

        Returns:
            The table, with the rows of all the cells of a sweep.
        """
        return self._run.table(name)

    @property
    def notes(self) -> list[str]:
        """What the run found worth knowing about its data and its results."""
        return list(self._run.manifest.notes)

    @property
    def report(self) -> Path:
        """The path of report.html, which is drawn now if it is not there yet."""
        page = self.folder / REPORT
        if not page.is_file():
            from cat_sim.report import write_report

            write_report(self._run)
        return page

    def save(self, folder: str | Path) -> "Result":
        """Copy the run, with its report.

        Args:
            folder: Where to put it. It must not exist yet.

        Returns:
            The copy, opened.
        """
        if Path(folder).exists():
            raise InputError(f"{folder}: this exists already. Name a new folder.")
        shutil.copytree(self.report.parent, folder)
        return Result(folder)

    def __repr__(self) -> str:
        return f"<Result of {self._run.manifest.name}: tables {', '.join(self.tables)}>"

    def _repr_html_(self) -> str:
        from cat_sim.report import notebook_html

        return notebook_html(self._run)


class CellsFailed(RuntimeError):
    """Some cells of a sweep failed.

    Attributes:
        result: The run, with the cells that did not fail.
    """

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type, tuple[str, Result]]:
        return type(self), (str(self), self.result)


def run(
    scenario: ScenarioSource,
    *,
    out: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> Result:
    """Run a scenario, as `cat-sim run` does.

    Args:
        scenario: A YAML file, the name of a shipped scenario, or a mapping. In a mapping, tables of
            data may be DataFrames, and components may be objects.
        out: The run folder to write, or to resume. Without it, the run lives in a temporary folder
            for as long as its result is in use.
        changes: Dotted key -> the value that replaces the scenario's, as with `--set`.
        jobs: How many processes share the work. The results do not depend on it.
        scheduler: The address of a Dask scheduler, whose cluster then does the work.
        overwrite: Replace the run of another scenario in `out`.

    Returns:
        The finished run. A missed target raises nothing: read `result.table("targets")`.

    Raises:
        InputError: If the scenario or its data is wrong.
        CellsFailed: If some cells of a sweep fail. Its `result` holds the others.

    Example:
        >>> scenario = {
        ...     "study": "cold_start",
        ...     "data": {"bank": {"items": 30}},
        ...     "population": {"use": "synthetic", "students": 50},
        ...     "strategies": {"cat": {"then": "d_rule"}},
        ... }
        >>> result = cat_sim.run(scenario, changes={"k": [2, 10]})
        >>> after_2, after_10 = result.summary.query("metric == 'rmse'")["mean"]
        >>> after_10 < after_2
        True
    """
    document = Document.open(scenario, changes)
    folder = Path(tempfile.mkdtemp(prefix="cat-sim-") if out is None else out)
    owner: object = document  # A temporary folder is removed with its owner.
    try:
        finished = run_document(
            document, folder, jobs=jobs, scheduler=scheduler, overwrite=overwrite
        )
        owner = result = Result(folder)
    finally:
        if out is None:
            weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    if out is not None and "summary" in result.tables:
        from cat_sim.report import write_report

        write_report(finished)
    if failures := finished.manifest.failures:
        raise CellsFailed("\n".join(map(str, failures)), result)
    return result


def administer(
    release: Release, population: Population, draws: Draws = SEED_ZERO
) -> SessionRecords:
    """Give one test to every student of a simulated population, without a scenario.

    Students answer a strategy's pretest slots if their own bank, or data, has the release's new
    items after its old ones. `as_shown()` of the result then has those answers too.

    Args:
        release: The test, from `prepare_release` or `load_release`.
        population: The students, such as `SyntheticStudents` or `ReplayedStudents`.
        draws: The seed of the strategy's random choices.

    Returns:
        The finished tests, with a row for each student.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=np.ones(20), intercepts=np.linspace(-2, 2, 20))
        >>> strategy = cat_sim.Strategy(then="d_rule", stop={"length": 5})
        >>> release = cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy)
        >>> students = cat_sim.SyntheticStudents(bank, 100, cat_sim.Draws(seed=1))
        >>> cat_sim.administer(release, students).items.shape
        (100, 5)
    """
    students, pool = population.students, release.tracker.pool
    source = getattr(population, "bank", getattr(population, "data", None))
    knows_new = source is not None and np.array_equal(source.pool.items, pool.including_new.items)
    cohort, student_draws = population.cohort(students), draws.of("selection", students)
    return run_sessions(release, cohort, student_draws, knows_new_items=knows_new)
