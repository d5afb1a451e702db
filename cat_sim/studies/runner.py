"""Running the cells of a sweep, into a run folder or in memory."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cat_sim.config.loading import Cell, Document
from cat_sim.config.scenario import Scenario
from cat_sim.data.read_options import option_hints
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.errors import CellError, collect_notes
from cat_sim.runs import RunFolder, RunWriter
from cat_sim.studies.identity import identify, source_key, user_modules
from cat_sim.studies.published import beside_published
from cat_sim.studies.study import Fit, Study, Task, open_study
from cat_sim.studies.workers import FATAL, Outcome, Workers, described, every_outcome, open_workers

Progress = Callable[[str, float], None]
"""Is told what is going on, and the share of the run that is done."""

Table = tuple[str, pd.DataFrame]

_FITTING_SHARE = 0.5


@dataclass
class Runner:
    """The workers of one command, and its models, each fitted once however many cells need it."""

    workers: Workers
    worker_count: int = 1
    progress: Progress = lambda doing, share: None
    _fitted: dict[str, Outcome] = field(default_factory=dict)
    _inputs: dict[Hashable, Inputs] = field(default_factory=dict)

    def evaluate(self, document: Document, aside: bool = False) -> list["Evaluated"]:
        """Run a scenario, and give each cell's tables in memory.

        `aside` keeps the data and the bank, and takes other students and other draws.
        """
        jobs = self.prepare(document, aside)
        outcomes = iter([*self.run([*chain(*(job.tasks for job in jobs))], "Simulating", (0, 1))])
        evaluated = []
        for job in jobs:
            with collect_notes(job.notes.append):
                evaluated.append(Evaluated(job, [*job.tables(islice(outcomes, len(job.tasks)))]))
        return evaluated

    def prepare(
        self, document: Document, aside: bool = False, adjust: Callable[[Any], None] | None = None
    ) -> list["Job"]:
        """Each cell with its models fitted and its tasks ready. `adjust` sees each study first."""
        cells = document.cells()
        studies = open_studies(document, cells, self._inputs, aside)
        jobs = [Job(n, *pair) for n, pair in enumerate(zip(cells, studies, strict=True))]
        for job in jobs:
            if adjust:
                adjust(job.study)
            job.fits = dict(job.study.fits())
        self.fit([fit for job in jobs for fit in job.fits.values()])
        for job in jobs:
            with collect_notes(job.notes.append):
                job.cut_up(self, timed=job.fits.values())
        return jobs

    def fit(self, fits: Sequence[Fit], span: tuple[float, float] = (0, 0)) -> list[Fit]:
        """Do the fits that have not been done, and say which those were."""
        new = list({fit.key: fit for fit in fits if fit.key not in self._fitted}.values())
        for fit, outcome in zip(new, self.run(new, "Fitting", span), strict=True):
            self._fitted[fit.key] = outcome
        return new

    def run(
        self, tasks: Sequence[Task], doing: str, span: tuple[float, float]
    ) -> Iterator[Outcome]:
        self.progress(doing, span[0])
        for done, outcome in enumerate(every_outcome(self.workers, tasks), start=1):
            self.progress(doing, span[0] + (span[1] - span[0]) * done / len(tasks))
            yield outcome

    def models(self, fits: dict[Hashable, Fit], notes: list[str]) -> dict[Hashable, Any]:
        return {
            key: fit.adapted(value_of(self._fitted[fit.key], notes)) for key, fit in fits.items()
        }

    def outcome(self, fit: Fit) -> Outcome:
        return self._fitted[fit.key]


def value_of(outcome: Outcome, notes: list[str]) -> Any:
    notes += outcome.notes
    if outcome.error is not None:
        raise CellError(outcome.error)
    return outcome.value


def open_studies(
    document: Document,
    cells: list[Cell],
    read_before: dict[Hashable, Inputs] | None = None,
    aside: bool = False,
) -> list[Study]:
    """Read the data and check every cell against it. Nothing is fitted."""
    inputs_read = {} if read_before is None else read_before
    studies = []
    for cell in cells:
        data = cell.scenario.data
        drawn = data.responses is None or data.bank is not None
        key = (
            source_key(data),
            drawn and cell.scenario.seed,
            repr(cell.scenario.saved_models),
            cell.scenario.trains_on_scored,
        )
        if key not in inputs_read:
            with option_hints("In a scenario, `{}` goes under `data`."):
                inputs_read[key] = cell.scenario.inputs()
        given = cell.scenario, inputs_read[key]
        with document.locating():
            studies.append(open_study(*(_aside(*given) if aside else given)))
    return studies


def _aside(scenario: Scenario, inputs: Inputs) -> tuple[Scenario, Inputs]:
    """An unrelated seed for all that comes after the data, which includes a pilot."""
    draws = Draws(scenario.seed).aside("search")
    if scenario.data.calibration and inputs.generating is not None:
        inputs = replace(inputs, dataset=scenario.data.pilot(inputs.generating, draws))
    return scenario.model_copy(update={"seed": draws.seed}), inputs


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
        studies = open_studies(document, cells)
    writer = RunWriter(out, identify(document, cells), overwrite)
    with open_workers(jobs, scheduler, user_modules(cells)) as (workers, count):
        return _run_cells(cells, studies, writer, Runner(workers, count, progress), notes)


def _run_cells(
    cells: list[Cell], studies: list[Study], writer: RunWriter, session: Runner, notes: list[str]
) -> RunFolder:
    """Empties `studies` as it goes, to free each cell's splits."""
    failures: dict[int, str] = {}
    waiting = dict(enumerate(studies))
    studies.clear()
    # Waves keep every worker busy, and still save finished cells long before the sweep ends.
    size = 1 if session.worker_count == 1 else 4 * session.worker_count
    with writer.writing() as pending:
        for start in range(0, len(pending), size):
            wave = [Job(n, cells[n], waiting.pop(n)) for n in pending[start : start + size]]
            span = start / len(pending), (start + len(wave)) / len(pending)
            _run_wave(wave, writer, session, span)
            writer.check_tables()
            failures |= {job.number: job.error for job in wave if job.error is not None}
        return writer.finish(notes, failures)


@dataclass
class Job:
    """One cell, on its way from its study to its tables."""

    number: int
    cell: Cell
    study: Any
    fits: dict[Hashable, Fit] = field(default_factory=dict)
    tasks: Sequence[Any] = ()
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    _gpus: set[str] = field(default_factory=set)
    _fit_times: list[tuple[object, ...]] = field(default_factory=list)

    def cut_up(self, session: Runner, timed: Collection[Fit]) -> None:
        """Make the tasks, once the fits are done. timings.csv lists those among `timed`."""
        self.tasks = self.study.tasks(session.models(self.fits, self.notes))
        for fit in self.fits.values():
            outcome = session.outcome(fit)
            self._gpus |= outcome.gpus
            if fit in timed:
                self._fit_times.append((fit.name, fit.draws.replication, "fit", outcome.seconds))

    def tables(self, outcomes: Iterable[Outcome]) -> Iterator[Table]:
        def unpacked(outcome: Outcome) -> Any:
            self._gpus |= outcome.gpus
            return value_of(outcome, self.notes)

        columns = ["name", "replication", "stage", "seconds"]
        yield "timings", pd.DataFrame(self._fit_times, columns=columns)
        for name, table in self.study.tables(map(unpacked, outcomes)):
            yield name, table
            if name == "summary":
                yield "published", beside_published(self.cell, table)

    def save(self, writer: RunWriter, tables: Iterable[Table]) -> None:
        with writer.cell(self.number) as cell:
            with collect_notes() as notes:
                for name, table in tables:
                    cell.add(name, table)
            cell.index.notes, cell.index.gpus = self.notes + notes, sorted(self._gpus)

    def step(self, action: Callable[["Job"], None]) -> None:
        """Do the next step unless an earlier one failed. A failing disk or cluster ends the run."""
        if self.error is not None:
            return
        try:
            with collect_notes() as notes:
                action(self)
            self.notes += notes
        except (OSError, *FATAL):
            raise
        except Exception as error:
            self.error = str(error) if isinstance(error, CellError) else described(error)


class Evaluated(NamedTuple):
    """A cell's tables, in the pieces in which its study gave them."""

    job: Job
    tables: list[Table]

    def table(self, name: str) -> pd.DataFrame:
        return pd.concat([piece for its, piece in self.tables if its == name])


def _run_wave(
    wave: list[Job], writer: RunWriter, session: Runner, span: tuple[float, float]
) -> None:
    def ask_for_models(job: Job) -> None:
        job.fits = dict(job.study.fits())

    def write(job: Job) -> None:
        job.save(writer, job.tables(own))

    for job in wave:
        job.step(ask_for_models)
    middle = span[0] + _FITTING_SHARE * (span[1] - span[0])
    fitted_now = session.fit([fit for job in wave for fit in job.fits.values()], (span[0], middle))
    for job in wave:
        job.step(lambda job: job.cut_up(session, fitted_now))
    outcomes = session.run([*chain(*(job.tasks for job in wave))], "Simulating", (middle, span[1]))
    for job in wave:
        own = islice(outcomes, len(job.tasks))
        job.step(write)
        for _ in own:  # The rest of a failed cell's outcomes are not the next cell's.
            pass
    next(outcomes, None)
