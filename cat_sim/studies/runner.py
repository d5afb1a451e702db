"""Running the cells of a sweep, into a run folder or in memory."""

import pkgutil
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cat_sim.config.loading import Cell, Document
from cat_sim.config.scenario import Scenario
from cat_sim.data.read_options import option_hints
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.errors import collect_notes
from cat_sim.runs import RunFolder, RunWriter
from cat_sim.studies.identity import identify, source_key, user_modules
from cat_sim.studies.replication import Fit
from cat_sim.studies.study import Study, Task
from cat_sim.studies.tables import TIMINGS, NamedTable, published_table
from cat_sim.studies.workers import FATAL, Outcome, Workers, describe_error, open_workers

STUDIES = {
    "cold_start": "cat_sim.studies.cold_start.study:ColdStartStudy",
    "diagnosis": "cat_sim.studies.diagnosis:DiagnosisStudy",
    "new_items": "cat_sim.studies.new_items.study:NewItemsStudy",
    "platform": "cat_sim.studies.platform.study:PlatformStudy",
}
"""Only the study that a scenario names is imported."""

Progress = Callable[[str, float], None]
"""A callback that gets what is going on, and the share of the run that is done."""
_Span = tuple[float, float]
"""The part of the whole run that a step stands for."""


def run_document(
    document: Document,
    out: Path,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = lambda doing, share: None,
) -> RunFolder:
    """Run the cells that `out` does not hold yet. A cell that fails is noted in the manifest."""
    with collect_notes() as notes:
        cells = document.cells()
        studies = dict(enumerate(open_studies(document, cells)))
    writer, failures = RunWriter(out, identify(document, cells), overwrite), dict[int, str]()
    with open_workers(jobs, scheduler, user_modules(cells)) as workers, writer.writing() as pending:
        runner = Runner(workers, progress)
        # Waves keep every worker busy, and still save finished cells long before the sweep ends.
        size = 1 if workers.count == 1 else 4 * workers.count
        for start in range(0, len(pending), size):
            numbers = pending[start : start + size]
            # Popping a study lets its splits be freed once its cell is done.
            wave = [Job(n, cells[n], studies.pop(n), in_sweep=True) for n in numbers]
            span = start / len(pending), (start + len(wave)) / len(pending)
            _run_wave(wave, writer, runner, span)
            writer.check_tables()
            failures |= {job.number: job.error for job in wave if job.error is not None}
        return writer.finish(notes, failures)


def open_studies(
    document: Document,
    cells: list[Cell],
    read_before: dict[Hashable, Inputs] | None = None,
    reseed: bool = False,
) -> list[Study[Any]]:
    """Read the data and check every cell against it. Nothing is fitted.

    With `reseed`, a study keeps its data and its bank, and takes other students and other draws.
    """
    read, studies = {} if read_before is None else read_before, []
    for cell in cells:
        scenario, data = cell.scenario, cell.scenario.data
        seed = scenario.seed if data.responses is None or data.bank is not None else None
        key = source_key(data), seed, repr(scenario.saved_models), scenario.trains_on_scored
        if key not in read:
            with option_hints("In a scenario, `{}` goes under `data`."):
                read[key] = scenario.inputs()
        with document.locate_errors():
            scenario, inputs = _reseed(scenario, read[key]) if reseed else (scenario, read[key])
            study = pkgutil.resolve_name(STUDIES[scenario.study])
            studies.append(study(scenario, scenario.hide_new_items(inputs)))
    return studies


@dataclass
class Job:
    """One cell, on its way from its study to its tables."""

    number: int
    cell: Cell
    study: Any
    in_sweep: bool = False
    """The cells of a sweep fail one by one, and list only the fits that were done for them."""
    fits: dict[Hashable, Fit] = field(default_factory=dict)
    tasks: Sequence[Any] = ()
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    _gpus: set[str] = field(default_factory=set)
    _fit_times: list[tuple[object, ...]] = field(default_factory=list)

    def step(self, action: Callable[[], None]) -> None:
        """Do the next step unless an earlier one failed. A failing disk or cluster ends the run."""
        if self.error is not None:
            return
        try:
            with collect_notes(self.notes.append):
                action()
        except Exception as error:
            if not self.in_sweep or isinstance(error, (OSError, *FATAL)):
                raise
            self.error = describe_error(error)

    def list_fits(self) -> None:
        self.fits = self.study.fits()

    def make_tasks(self, fitted: Mapping[str, Outcome], just_fitted: Collection[Fit]) -> None:
        models = {key: fit.adapt(self._unpack(fitted[fit.key])) for key, fit in self.fits.items()}
        self.tasks = self.study.tasks(models)
        self._fit_times = [
            (fit.name, fit.draws.replication, "fit", fitted[fit.key].seconds)
            for fit in self.fits.values()
            if fit in just_fitted or not self.in_sweep
        ]

    def tables(self, outcomes: Iterable[Outcome]) -> Iterator[NamedTable]:
        yield "timings", pd.DataFrame(self._fit_times, columns=TIMINGS)
        for name, table in self.study.tables(map(self._unpack, outcomes)):
            yield name, table
            if name == "summary":
                yield "published", published_table(self.cell, table)

    def save(self, writer: RunWriter, tables: Iterable[NamedTable]) -> None:
        with writer.cell(self.number) as cell, collect_notes() as notes:
            for name, table in tables:
                cell.add(name, table)
            cell.index.notes, cell.index.gpus = self.notes + notes, sorted(self._gpus)

    def _unpack(self, outcome: Outcome) -> Any:
        self._gpus |= outcome.gpus
        return outcome.result()


class CellTables(NamedTuple):
    """A cell's tables in memory, in the pieces in which its study gave them."""

    job: Job
    pieces: list[NamedTable]

    def table(self, name: str) -> pd.DataFrame:
        return pd.concat([piece for its, piece in self.pieces if its == name])


@dataclass
class Runner:
    """The workers of one command. It reads each input and fits each model only once."""

    workers: Workers
    progress: Progress = lambda doing, share: None
    _fitted: dict[str, Outcome] = field(default_factory=dict)
    _inputs: dict[Hashable, Inputs] = field(default_factory=dict)

    def evaluate(self, document: Document, reseed: bool = False) -> list[CellTables]:
        """Run a scenario, and return each cell's tables in memory."""
        jobs = self.make_tasks(self.open_jobs(document, reseed))
        outcomes, cells = iter([*self.run([task for job in jobs for task in job.tasks])]), []
        for job in jobs:
            with collect_notes(job.notes.append):
                cells.append(CellTables(job, [*job.tables(islice(outcomes, len(job.tasks)))]))
        return cells

    def open_jobs(self, document: Document, reseed: bool = False) -> list[Job]:
        cells = document.cells()
        studies = open_studies(document, cells, self._inputs, reseed)
        return [Job(n, *pair) for n, pair in enumerate(zip(cells, studies, strict=True))]

    def make_tasks(self, jobs: list[Job], span: _Span = (0, 0)) -> list[Job]:
        """Fit the jobs' models, and let each job cut up its work. Returns the same jobs."""
        for job in jobs:
            job.step(job.list_fits)
        fits = (fit for job in jobs for fit in job.fits.values())
        new = {fit.key: fit for fit in fits if fit.key not in self._fitted}
        self._fitted.update(zip(new, self.run([*new.values()], "Fitting", span), strict=True))
        for job in jobs:
            job.step(partial(job.make_tasks, self._fitted, set(new.values())))
        return jobs

    def run(
        self, tasks: Sequence[Task], doing: str = "Simulating", span: _Span = (0, 1)
    ) -> Iterator[Outcome]:
        self.progress(doing, span[0])
        for done, outcome in enumerate(self.workers.run(tasks), start=1):
            self.progress(doing, span[0] + (span[1] - span[0]) * done / len(tasks))
            yield outcome


def _run_wave(wave: list[Job], writer: RunWriter, runner: Runner, span: _Span) -> None:
    middle = sum(span) / 2
    runner.make_tasks(wave, (span[0], middle))
    outcomes = runner.run([task for job in wave for task in job.tasks], span=(middle, span[1]))
    for job in wave:
        own = islice(outcomes, len(job.tasks))
        job.step(partial(job.save, writer, job.tables(own)))
        for _ in own:  # The rest of a failed cell's outcomes are not the next cell's.
            pass
    next(outcomes, None)  # Lets the workers finish.


def _reseed(scenario: Scenario, inputs: Inputs) -> tuple[Scenario, Inputs]:
    """Take an unrelated seed for all that comes after the data, which includes a pilot."""
    draws = Draws(scenario.seed).aside("search")
    if scenario.data.calibration and inputs.generating is not None:
        inputs = replace(inputs, dataset=scenario.data.pilot(inputs.generating, draws))
    return scenario.model_copy(update={"seed": draws.seed}), inputs
