"""Trials: what a search asks of a study, and how a cold start answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cat_sim.config.loading import Document
from cat_sim.errors import InputError
from cat_sim.metrics.verdicts import TargetResult
from cat_sim.runs import Journal, RunWriter
from cat_sim.studies.planning.progress import PlanProgress
from cat_sim.studies.planning.search_space import Alternative, SearchSpace, keep_strategies
from cat_sim.studies.runner import CellTables, Runner
from cat_sim.studies.targets import whole_test_rows

Changes = Mapping[str, Any]


class Seed(NamedTuple):
    """The randomness of one trial. Every value and alternative is tried on the same seeds."""

    number: int
    quantiles: tuple[float, ...] | None = None
    """Where in its range each `uncertain` key lies, if that is not to be drawn from `number`."""


class TargetKey(NamedTuple):
    """A target of one strategy in one cell. A design that cannot be built misses `TargetKey()`."""

    cell: int = 0
    name: str = ""
    metric: str = ""
    risk: float = 0.0


TargetResults = list[tuple[TargetKey, TargetResult]]
"""A result for each bound of each target."""


@dataclass(frozen=True)
class Trial:
    """What one seed gave: a replication of a platform, or a whole run of a cold start."""

    results: TargetResults = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    """Costs and loads. Each is the highest among the cells and strategies."""
    replications: int = 1
    refused: str | None = None
    """Why the design cannot be built."""

    @property
    def misses(self) -> set[TargetKey]:
        if self.refused:
            return {TargetKey()}
        return {target for target, result in self.results if result.verdict != "met"}

    @property
    def shortfall(self) -> float:
        return max((result.shortfall for _, result in self.results), default=math.inf)


class Budget(NamedTuple):
    """How thoroughly a value is tested."""

    screening: list[Seed]
    """The seeds that the search tries. The first ones find the boundary."""
    confirming: int
    """How many other seeds confirm the answer."""
    typical: list[Seed]
    """The seeds on which alternatives are compared for cost."""
    has_worst_cases: bool = False
    """Whether the screening has seeds that were picked for their bad `uncertain` values."""


class Confirmation(NamedTuple):
    """A whole run on fresh seeds. The plan's folder holds it, if it confirms the answer."""

    document: Document
    trials: Callable[[str | None], Iterator[tuple[Seed, Trial]]]
    """Gives the trials of an alternative, by its name. They may be run only as they are read."""
    save: Callable[[RunWriter], None]


class Trials(ABC):
    """The source of a plan's trials. It runs each once, and journals it so that a plan resumes."""

    def __init__(
        self, space: SearchSpace, runner: Runner, journal: Journal, progress: PlanProgress
    ) -> None:
        self._space, self._runner, self._journal, self._progress = space, runner, journal, progress
        self._used: dict[str, Trial] = {}
        self._confirming_replications = 0
        self._scenarios: list[Any] = [cell.scenario for cell in space.document.cells()]
        self._own_replications = max(scenario.replications for scenario in self._scenarios)

    @property
    def replications(self) -> int:
        """How many the plan has needed. Spare workers may have run a few more."""
        return self._confirming_replications + sum(one.replications for one in self._used.values())

    def run(self, changes: Changes, name: str | None, seeds: Sequence[Seed]) -> Iterator[Trial]:
        """Yield each seed's trial in order, so that nothing depends on the number of workers."""
        keyed = [(repr((changes, name, seed)), seed) for seed in seeds]
        for at, (key, _) in enumerate(keyed):
            if key not in self._used:
                if self._journal.read(key) is None:
                    self._run_wave(changes, name, dict(keyed[at : at + self._at_once]))
                self._used[key] = self._journal.read(key)
            yield self._used[key]

    def prepare(self, first: Alternative, safe: float, find: str) -> None:
        """Learn from the first alternative whatever the search needs to know beforehand."""
        return

    def guess(self, trial: Trial, safe: float, find: str) -> float | None:
        """Guess where the boundary lies, from a trial at the safe end."""
        return None

    @abstractmethod
    def budget(self, changes: Changes) -> Budget: ...

    @abstractmethod
    def combine(self, trials: Sequence[Trial]) -> TargetResults:
        """Find what several trials of one value say together."""

    @abstractmethod
    def confirmation(
        self, changes: Changes, names: list[Any], has_answer: bool, first: Sequence[Seed]
    ) -> Confirmation:
        """Set up the whole run of these strategies. The `first` seeds are the likeliest to miss."""

    @abstractmethod
    def _simulate(self, changes: Changes, name: str | None, seeds: list[Seed]) -> list[Trial]: ...

    @property
    def _at_once(self) -> int:
        return 1

    def _run_wave(self, changes: Changes, name: str | None, seeds: dict[str, Seed]) -> None:
        due = {key: seed for key, seed in seeds.items() if self._journal.read(key) is None}
        with self._progress.timing(self._progress.search, len(due)):
            trials = self._simulate(changes, name, [*due.values()])
        for key, trial in zip(due, trials, strict=True):
            self._journal.write(key, trial)

    def _stripped(self, document: Document) -> Document:
        """Keep only the metrics that the plan judges by, and no logs."""
        scenario = self._scenarios[0]
        own = [one for one in scenario.metrics or () if not isinstance(one, str)]
        own_names = {metric.name for metric in scenario.own_metrics}
        judged = [name for name in scenario.judged_metrics if name not in own_names]
        return document.with_changes({"metrics": [*judged, *own], "keep": []})


_CONFIRMING, _SEARCHING = Seed(0), Seed(1)


class DesignTrials(Trials):
    """A trial is a run of one strategy. The search tests other students than the confirmation."""

    def budget(self, changes: Changes) -> Budget:
        return Budget([_SEARCHING], 1, [_SEARCHING])

    def combine(self, trials: Sequence[Trial]) -> TargetResults:
        return trials[-1].results

    def confirmation(
        self, changes: Changes, names: list[Any], has_answer: bool, first: Sequence[Seed]
    ) -> Confirmation:
        document, cells = self._document(changes, names, _CONFIRMING), []
        self._progress.expect(0, 1)
        try:
            with self._progress.timing(self._progress.confirmation, 1):
                cells = self._runner.evaluate(document)
            trials = {name: self._trial(cells, name) for name in names}
            self._confirming_replications += sum(trial.replications for trial in trials.values())
        except InputError:
            # One of them could be built for the search's students, and cannot for these.
            trials = {name: next(self.run(changes, name, [_CONFIRMING])) for name in names}
            if not any(trial.refused for trial in trials.values()):
                raise

        def save(writer: RunWriter) -> None:
            for cell in cells:
                cell.job.save(writer, cell.pieces)

        return Confirmation(document, lambda name: iter([(_CONFIRMING, trials[name])]), save)

    def _simulate(self, changes: Changes, name: str | None, seeds: list[Seed]) -> list[Trial]:
        [seed] = seeds
        document = self._stripped(
            self._document(changes, [name], seed).with_changes({"groups": []})
        )
        try:
            return [self._trial(self._runner.evaluate(document, reseed=seed == _SEARCHING), name)]
        except InputError as error:
            return [Trial(replications=0, refused=error.problem)]

    def _document(self, changes: Changes, names: list[Any], seed: Seed) -> Document:
        others = tuple(f"strategies.{n}." for n in self._scenarios[0].strategies if n not in names)
        own = {key: value for key, value in changes.items() if not key.startswith(others)}
        if seed == _CONFIRMING and (count := self._space.options.replications):
            own["replications"] = max(count, self._own_replications)
        return keep_strategies(self._space.document, names).with_changes(own)

    def _trial(self, cells: list[CellTables], name: Any) -> Trial:
        results, costs, minimize = [], [], self._space.minimize
        for cell in cells:
            ends, rows = whole_test_rows(cell.table("summary")), cell.table("targets")
            for row in rows[rows["name"] == name].itertuples():
                result = TargetResult(*(getattr(row, column) for column in TargetResult._fields))
                results.append((TargetKey(cell.job.number, name, str(row.metric)), result))
            costs += [*ends["mean"][(ends["name"] == name) & (ends["metric"] == minimize)]]
        count = max(cell.job.cell.scenario.replications for cell in cells)
        return Trial(results, {minimize: max(costs)} if costs else {}, count)
