"""Trials: what a search asks of a study, and how a cold start answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cat_sim.config.loading import Document
from cat_sim.config.targets import Targeted
from cat_sim.errors import InputError
from cat_sim.metrics.verdicts import TargetResult
from cat_sim.runs import Journal, RunWriter
from cat_sim.studies import targets
from cat_sim.studies.planning.pace import Pace
from cat_sim.studies.planning.question import Question, keep_strategies
from cat_sim.studies.runner import Evaluated, Runner

Changes = Mapping[str, Any]


class Draw(NamedTuple):
    """The luck of one trial. Every value and alternative meets the same draws."""

    number: int
    shares: tuple[float, ...] | None = None
    """How far along its range each `uncertain` key lies, if not where `number` puts it."""


class Miss(NamedTuple):
    """A target of one strategy in one cell. A design that cannot be built misses `Miss()`."""

    cell: int = 0
    name: str = ""
    metric: str = ""
    risk: float = 0.0


class Reading(NamedTuple):
    """How a trial did against one bound of a target."""

    target: Miss
    evidence: TargetResult


@dataclass(frozen=True)
class Trial:
    """What one draw gave: a replication of a platform, or a whole run of a cold start."""

    readings: list[Reading] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    """Costs and loads: of each, the highest among the cells and strategies."""
    replications: int = 1
    refused: str | None = None
    """Why the design cannot be built."""

    @property
    def misses(self) -> set[Miss]:
        if self.refused:
            return {Miss()}
        return {target for target, found in self.readings if found.verdict != "met"}

    @property
    def shortfall(self) -> float:
        return max((found.shortfall for _, found in self.readings), default=math.inf)


class Effort(NamedTuple):
    """How hard a value is tested."""

    screening: list[Draw]
    """The draws that the search tries. The first ones find the boundary."""
    confirming: int
    """How many other draws confirm it."""
    typical: list[Draw]
    """The draws on which alternatives are compared for cost."""
    is_hard: bool = False
    """Whether the screening has draws that were picked for their bad `uncertain` values."""


class FolderRun(NamedTuple):
    """The run that the folder will hold, if it confirms the answer. It runs as it is read."""

    document: Document
    trials: Callable[[str | None], Iterator[tuple[Draw, Trial]]]
    """Those of an alternative, by its name."""
    save: Callable[[RunWriter], None]


class Trials(ABC):
    """Runs a plan's trials, or finds them in the journal of the plan that was interrupted."""

    def __init__(self, question: Question, session: Runner, journal: Journal, pace: Pace) -> None:
        self._question, self._session, self._journal, self._pace = question, session, journal, pace
        self._known: dict[str, Trial] = {}
        self._in_confirmations = 0
        self._scenarios: list[Any] = [cell.scenario for cell in question.document.cells()]
        self._own = max(scenario.replications for scenario in self._scenarios)

    @property
    def replications(self) -> int:
        """All that the plan has needed. Spare workers may have run a few more."""
        return self._in_confirmations + sum(trial.replications for trial in self._known.values())

    def run(self, changes: Changes, name: str | None, draws: Sequence[Draw]) -> Iterator[Trial]:
        """Each draw's trial, in order, so that nothing depends on the number of workers."""
        keys = [repr((changes, name, draw)) for draw in draws]
        for at, key in enumerate(keys):
            if key not in self._known and self._journal.read(key) is None:
                wave = dict([*zip(keys, draws, strict=True)][at : at + self._at_once()])
                wave = {k: draw for k, draw in wave.items() if self._journal.read(k) is None}
                with self._pace.searching(len(wave)):
                    trials = self._fresh(changes, name, [*wave.values()])
                for done in zip(wave, trials, strict=True):
                    self._journal.write(*done)
            if key not in self._known:
                self._known[key] = self._journal.read(key)
            yield self._known[key]

    def prepare(self, at: Callable[[float], Changes], safe: float, find: str) -> None:
        """Learn what the search needs to know first, from the first alternative."""
        return

    def guess(self, trial: Trial, safe: float, find: str) -> float | None:
        """Where the boundary may lie, from a trial at the safe end."""
        return None

    @abstractmethod
    def effort(self, changes: Changes) -> Effort: ...

    @abstractmethod
    def pooled(self, trials: Sequence[Trial]) -> list[Reading]:
        """What several trials of one value say together."""

    @abstractmethod
    def for_folder(
        self, changes: Changes, names: list[Any], confirming: bool, first: Sequence[Draw]
    ) -> FolderRun:
        """The whole run of these strategies. The `first` draws are the likeliest to miss."""

    @abstractmethod
    def _fresh(self, changes: Changes, name: str | None, draws: Sequence[Draw]) -> list[Trial]: ...

    def _at_once(self) -> int:
        return 1

    def _lean(self, document: Document) -> Document:
        """With only the metrics that the plan judges by, and no logs."""
        scenario: Targeted = self._scenarios[0]
        own = [one for one in scenario.metrics or () if not isinstance(one, str)]
        own_names = {metric.name for metric in scenario.own_metrics}
        aims = [name for name in scenario.aims if name not in own_names]
        return document.with_changes({"metrics": [*aims, *own], "keep": []})


_OF_THE_FOLDER, _OF_THE_SEARCH = Draw(0), Draw(1)


class DesignTrials(Trials):
    """A trial is a run of one strategy. The search tests other students than the folder's run."""

    def effort(self, changes: Changes) -> Effort:
        return Effort([_OF_THE_SEARCH], 1, [_OF_THE_SEARCH])

    def pooled(self, trials: Sequence[Trial]) -> list[Reading]:
        return trials[-1].readings

    def for_folder(
        self, changes: Changes, names: list[Any], confirming: bool, first: Sequence[Draw]
    ) -> FolderRun:
        document, cells = self._document(changes, names, _OF_THE_FOLDER), []
        try:
            with self._pace.confirming(1):
                cells = self._session.evaluate(document)
            trials = {name: self._trial(cells, name) for name in names}
            self._in_confirmations += sum(trial.replications for trial in trials.values())
        except InputError:
            # One of them can be built for the search's students, and not for these.
            trials = {name: next(self.run(changes, name, [_OF_THE_FOLDER])) for name in names}
            if not any(trial.refused for trial in trials.values()):
                raise

        def save(writer: RunWriter) -> None:
            for cell in cells:
                cell.job.save(writer, cell.tables)

        return FolderRun(document, lambda name: iter([(_OF_THE_FOLDER, trials[name])]), save)

    def _fresh(self, changes: Changes, name: str | None, draws: Sequence[Draw]) -> list[Trial]:
        [draw] = draws
        document = self._lean(self._document(changes, [name], draw)).with_changes({"groups": []})
        try:
            return [self._trial(self._session.evaluate(document, draw == _OF_THE_SEARCH), name)]
        except InputError as error:
            return [Trial(replications=0, refused=error.problem)]

    def _document(self, changes: Changes, names: list[Any], draw: Draw) -> Document:
        everyone, count = self._question.document, self._question.search.replications
        others = tuple(f"strategies.{n}." for n in self._scenarios[0].strategies if n not in names)
        own = {key: value for key, value in changes.items() if not key.startswith(others)}
        more = {"replications": max(count, self._own)} if count and draw == _OF_THE_FOLDER else {}
        return keep_strategies(everyone, names).with_changes(own | more)

    def _trial(self, cells: list[Evaluated], name: Any) -> Trial:
        readings, costs, minimize = [], [], self._question.minimize
        for cell in cells:
            ends, rows = targets.at_the_end(cell.table("summary")), cell.table("targets")
            for row in rows[rows["name"] == name].itertuples():
                evidence = TargetResult(*(getattr(row, column) for column in TargetResult._fields))
                readings.append(Reading(Miss(cell.job.number, name, str(row.metric)), evidence))
            costs += [*ends["mean"][(ends["name"] == name) & (ends["metric"] == minimize)]]
        count = max(cell.job.cell.scenario.replications for cell in cells)
        return Trial(readings, {minimize: max(costs)} if costs else {}, count)
