"""One piece of a study of new items: the strategies that share a model, in one replication."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, blocks
from cat_sim.data.answers import Answers
from cat_sim.engine import Release
from cat_sim.engine.audit import AuditResult
from cat_sim.metrics.forecast import Forecast
from cat_sim.metrics.new_items import NEW_ITEM_METRICS, PREDICTION_METRICS
from cat_sim.metrics.tally import GROUPS, Z_95, Tally
from cat_sim.protocols import Tracker
from cat_sim.studies.cold_start.logs import answer_log
from cat_sim.studies.new_items.learning import Learned, Learner
from cat_sim.studies.new_items.pretesting import Pretesting
from cat_sim.studies.new_items.students import Students
from cat_sim.studies.tables import Row
from cat_sim.tracking import IRT

_Sums = dict[str, tuple[Floats, Floats]]
"""Metric -> the numerator and the denominator of each new item."""


@dataclass
class Result:
    tallies: dict[Row, Tally] = field(default_factory=dict)
    constraints: dict[tuple[str, int | None], AuditResult] = field(default_factory=dict)
    tables: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True, eq=False)
class Task:
    replication: int
    replications: int
    students: Students
    learner: Learner
    releases: dict[str, Release]
    ks: list[int]
    metrics: tuple[str, ...]
    logs_answers: bool

    def __call__(self) -> Result:
        result, students = Result(), self.students
        with_errors = students.truth is not None and "parameter_coverage" in self.metrics
        well_known = self._predicts and self.learner.after(students.well_known(self.ks[-1]))
        for name, release in self.releases.items():
            started, pretesting = time.perf_counter(), Pretesting(release, students, self.ks[-1])
            for k in self.ks:
                answers, needed = pretesting.until(k)
                learned = self.learner.after(answers, with_errors)
                if self.learner.fitted is release.tracker and release.tracker.offers >= IRT:
                    pretesting.publish(learned.tracker.bank)
                self._score(result, name, k, learned)
                self._tally(result, Row(name, k, "students_needed"), np.array([needed]), np.ones(1))
            if well_known:
                self._score(result, name, None, well_known)
            if pretesting.findings:
                result.constraints[name, None] = reduce(add, pretesting.findings)
            for log in self._logs(pretesting) if self.logs_answers else ():
                self._keep(result, "answers", log, name=name)
            timing = pd.DataFrame({"stage": ["pretest"], "seconds": time.perf_counter() - started})
            self._keep(result, "timings", timing, name=name)
        return result

    @property
    def _predicts(self) -> bool:
        return any(metric in self.metrics for metric in PREDICTION_METRICS)

    def _score(self, result: Result, name: str, k: int | None, learned: Learned) -> None:
        sums = self._predictions(learned.tracker) if self._predicts else {}
        parameters = learned.parameters(len(self.students.pool), self.students.truth)
        if parameters is not None:
            sums |= _errors(parameters)
            self._keep(result, "new_items", parameters, name=name, k=k)
        for metric, (above, below) in sums.items():
            self._tally(result, Row(name, k, metric), above, below)

    def _predictions(self, tracker: Tracker) -> _Sums:
        """Of the scored students' answers to the new items, from their answers to the old ones."""
        students, pool = self.students, self.students.pool.whole
        first, everyone, totals = len(students.pool), students.scored.students, np.zeros((3, 1))
        for rows in blocks(len(everyone), len(pool) + len(pool.concepts) ** 2):
            cohort = students.scored.cohort(everyone[rows])
            records = students.records(cohort, everyone[rows])
            old, new = records.where(records.item < first), records.where(records.item >= first)
            posterior = tracker.posterior(old, getattr(cohort, "covariates", None))
            predicted = tracker.probabilities(tracker.reported(posterior), new.blanked())
            singly = Answers(np.arange(len(new.item) + 1), new.item, new.correct)
            given = np.eye(int(pool.top_scores.max()) + 1)[new.correct]
            losses, hits, _ = Forecast(singly, predicted, given, False, pool.top_scores).sums
            by_item = [np.bincount(new.item, one, len(pool)) for one in (losses, hits, None)]
            totals = totals + np.array(by_item)[:, first:]
        return {"log_loss": (totals[0], totals[2]), "accuracy": (totals[1], totals[2])}

    def _tally(self, result: Result, row: Row, above: Floats, below: Floats) -> None:
        """Each entry is a unit of its own, as are those of the other replications."""
        if row.metric in self.metrics and below.any():
            metric = NEW_ITEM_METRICS[row.metric]
            width = min(self.replications * len(above), GROUPS)
            groups = (self.replication * len(above) + np.arange(len(above))) % width
            sums = (np.bincount(groups, one, width).astype(float) for one in (above, below))
            units = int(np.count_nonzero(below))
            result.tallies[row] = Tally(next(sums), next(sums), units, metric.limits, metric.root)

    def _logs(self, pretesting: Pretesting) -> Iterator[pd.DataFrame]:
        pool = self.students.pool
        for wave, shown in pretesting.waves:
            log = answer_log(shown, pd.Index(self.students.pretested.ids(wave)), pool.whole)
            yield log.astype({"student": str}).assign(new=log["item"].cat.codes >= len(pool))

    def _keep(self, result: Result, table: str, rows: pd.DataFrame, **keys: object) -> None:
        named = pd.DataFrame({"name": "", "replication": self.replication} | keys, rows.index)
        named = named.astype({"k": "Int64"}) if "k" in keys else named
        result.tables[table].append(pd.concat([named, rows], axis=1))


def _errors(parameters: pd.DataFrame) -> _Sums:
    """Each is empty where the truth, or the standard error, is not known."""
    item = pd.factorize(parameters["item"])[0]
    kind = parameters["parameter"].str[0]
    error = parameters["estimate"] - parameters["truth"]
    distance = error.abs() / parameters["standard_error"]
    values = {
        "slope_rmse": error.where(kind == "a") ** 2,
        "intercept_rmse": error.where(kind == "d") ** 2,
        "parameter_coverage": (distance <= Z_95).astype(float).where(distance.notna()),
    }
    return {
        metric: (one.groupby(item).sum().to_numpy(), one.groupby(item).count().to_numpy(float))
        for metric, one in values.items()
    }
