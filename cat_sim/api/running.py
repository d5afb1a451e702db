"""Running a scenario from Python."""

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
from cat_sim.studies.runner import run_document

_HANDED_OUT: set["Result"] = set()
"""Results whose paths the user holds. Their temporary folders last until Python exits."""


class Result:
    """A run folder, opened. `Result(folder)` opens one that was written earlier."""

    def __init__(self, folder: str | Path) -> None:
        self._run = RunFolder.open(folder)

    @property
    def folder(self) -> Path:
        _HANDED_OUT.add(self)
        return self._run.path

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The table in summary.csv."""
        return self.table("summary")

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return self._run.tables

    def table(self, name: str) -> pd.DataFrame:
        return self._run.table(name)

    @property
    def notes(self) -> list[str]:
        return list(self._run.manifest.notes)

    @property
    def report(self) -> Path:
        """The report's page, which is drawn if it is not there yet."""
        page = self.folder / "report.html"
        if not page.is_file():
            from cat_sim.report import write_report

            write_report(self._run)
        return page

    def save(self, folder: str | Path) -> "Result":
        """Copy the run, with its report, to a folder that does not exist yet."""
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
    """Some cells of a sweep failed. `result` holds the others."""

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
    """Run a scenario: a file, a shipped name or a mapping. `changes` takes dotted keys.

    Without `out`, the run lives in a temporary folder for as long as its result is in use.
    """
    document = Document.open(scenario, changes)
    folder = Path(tempfile.mkdtemp(prefix="cat-sim-") if out is None else out)
    owner: object = document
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
    """Give the test to every student at once. The result has a row for each.

    Students answer a strategy's pretest slots if their own bank, or data, has the release's new
    items after its old ones. `as_shown()` of the result then has those answers too.
    """
    students, pool = population.students, release.tracker.pool
    theirs = getattr(population, "bank", getattr(population, "data", None))
    knows_new = theirs is not None and np.array_equal(theirs.pool.items, pool.whole.items)
    cohort, draws_of = population.cohort(students), draws.of("selection", students)
    return run_sessions(release, cohort, draws_of, knows_new_items=knows_new)
