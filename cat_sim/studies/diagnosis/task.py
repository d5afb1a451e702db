"""One replication of a diagnosis study: every model meets the same students and answers."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.metrics.tally import Tally
from cat_sim.metrics.tested import Tested
from cat_sim.protocols import Diagnoser, Population
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.tables import Row

_PORTRAIT_QUANTILES = (0.5, 0.15, 0.85)
"""By share of right answers: a middling, a weak and a strong student."""


@dataclass(frozen=True, eq=False)
class AmongKnown:
    """Picks the tested students out of a fit that diagnoses all its training students at once."""

    model: Diagnoser
    everyone: Answers
    rows: Ints

    def mastery(self, answers: Answers) -> Floats:
        return self.model.mastery(self.everyone)[self.rows]

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        counts = np.zeros(len(self.everyone), int)
        counts[self.rows] = wanted.counts
        spread = Answers.from_counts(counts, wanted.item, wanted.correct)
        return self.model.predict(self.everyone, spread)


@dataclass
class Result:
    tallies: dict[Row, Tally] = field(default_factory=dict)
    timings: list[tuple[Any, ...]] = field(default_factory=list)
    mastery: list[tuple[Any, ...]] = field(default_factory=list)

    def add(self, name: str, k: int | None, tallies: Mapping[str, Tally]) -> None:
        self.tallies |= {Row(name, k, metric): tally for metric, tally in tallies.items()}


@dataclass(frozen=True, eq=False)
class Task:
    diagnosers: Mapping[str, Diagnoser]
    population: Population
    measuring: MetricSet
    draws: Draws
    lengths: Sequence[int]
    first_number: int
    """Added to the students' numbers, where each replication has its own people."""

    def __call__(self) -> Result:
        return _Examination(self).result()


class _Examination:
    def __init__(self, task: Task) -> None:
        self.task, self.students = task, task.population.students
        self.cohort = task.population.cohort(self.students)
        self.visible = self.cohort.visible()

    def result(self) -> Result:
        task, found = self.task, Result()
        metrics, replication = task.measuring.metrics.values(), task.draws.replication
        scorer = task.measuring.scorer(self.cohort, self.students + task.first_number, None, None)
        for name, diagnoser in task.diagnosers.items():
            scorer = scorer.diagnosing_by(diagnoser)
            # A first call may compile a kernel or build a table, which is not the diagnosis.
            diagnoser.mastery(self.visible.take(slice(1)))
            tested, started = Tested(scorer, self.visible), time.perf_counter()
            mastery = tested.mastery
            found.timings.append((name, replication, "diagnosis", time.perf_counter() - started))
            found.add(name, None, tested.tallies(metrics))
            for k in () if isinstance(diagnoser, AmongKnown) else task.lengths:
                some = Tested(scorer, self.visible.where(self._order < k))
                found.add(name, k, some.tallies(m for m in metrics if "everyone" not in m.needs))
            if replication == 0:
                found.mastery += self._portraits(name, mastery)
        return found

    def _portraits(self, name: str, mastery: Floats) -> Iterator[tuple[Any, ...]]:
        visible, qmatrix = self.visible, self.task.measuring.bank.pool
        order = np.argsort(visible.sums(visible.correct) / visible.counts.clip(1), kind="stable")
        for row in dict.fromkeys(order[int(share * len(order))] for share in _PORTRAIT_QUANTILES):
            own = visible.take(np.array([row]))
            needs = qmatrix.needs[own.item]
            (student,) = self.task.population.ids(self.students[[row]])
            counts = (
                needs.sum(axis=0),
                needs[own.correct == qmatrix.top_scores[own.item]].sum(axis=0),
            )
            for values in zip(qmatrix.concepts, mastery[row], *counts, strict=True):
                yield name, student, *values

    @cached_property
    def _order(self) -> Ints:
        """When each visible answer is seen, so that a shorter test is part of a longer one."""
        draws = self.task.draws.of("answers seen", self.students[self.visible.student])
        return self.visible.ranks(draws.at(self.visible.item))
