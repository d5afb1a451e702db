"""One piece of a study of new items: a model learns them after k answers each, and is scored."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.dataset import Dataset
from cat_sim.data.new_items import with_typical_items
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.banks.write import parameter_table
from cat_sim.engine import Release, SessionRecords
from cat_sim.errors import InputError, collect_notes
from cat_sim.metrics.model_output import Forecast, one_hot
from cat_sim.metrics.new_items import NEW_ITEM_METRICS, PREDICTION_METRICS
from cat_sim.metrics.tally import GROUPS, Z_95, Tally
from cat_sim.models import GDM, ICDM
from cat_sim.models.gdm import FittedGDM
from cat_sim.models.gdm.evidence.tables import gather_evidence
from cat_sim.plugins import built_ins
from cat_sim.protocols import Model
from cat_sim.studies.cold_start.logs import answer_log
from cat_sim.studies.new_items.pretest import PretestStudents, PretestWaves
from cat_sim.studies.study import TaskResult
from cat_sim.studies.tables import Row
from cat_sim.tracking import IRT, Tracker

_CANNOT_LEARN = (
    "this model cannot take a new item. "
    "Use `gdm`, `icdm`, or a tracker of your own that has a method `extended(data)`."
)

_Sums = dict[str, tuple[Floats, Floats]]
"""For each metric, the numerator and the denominator of each new item."""
_Learned = tuple[Tracker, pd.DataFrame | None]
"""A tracker for all the items, and perhaps a table with each parameter's error as `NAME_se`."""


@dataclass(frozen=True, eq=False)
class Learner:
    """A model that was fitted to the old items, and can be extended to the new ones."""

    key: str
    options: Model
    fitted: Any
    pool: ItemPool
    item_model: str | None

    def __post_init__(self) -> None:
        if not (isinstance(self.fitted, FittedGDM) or hasattr(self.fitted, "extended")):
            raise InputError(_CANNOT_LEARN, key=self.key)

    @staticmethod
    def check(key: str, model: Model) -> None:
        """Refuse a built-in model that cannot take a new item. A user's shows it once fitted."""
        can = isinstance(model, GDM) or (isinstance(model, ICDM) and model.variant != "paper")
        if not can and type(model) in built_ins()["diagnoser"].values():
            raise InputError(_CANNOT_LEARN, key=key)

    def learn(self, answers: Answers, with_errors: bool = False) -> _Learned:
        whole = self.pool.including_new
        data = Dataset(numbered(len(answers)), whole, answers, item_model=self.item_model)
        # Notes such as "all answers were right" are no news when there is only a handful.
        with collect_notes():
            if isinstance(self.fitted, FittedGDM):
                return self._calibrate(self.fitted, data.on_items(whole), with_errors)
            return self.fitted.extended(data.on_items(whole)), None

    def _calibrate(self, fitted: FittedGDM, data: Dataset, with_errors: bool) -> _Learned:
        """Calibrate as `cat-sim fit --anchor` does. Students keep the old population's prior."""
        old = fitted.bank.with_details_of(self.pool)
        if not len(data.answers.item):
            return replace(fitted, bank=with_typical_items(old)), None
        model = self.options if isinstance(self.options, GDM) else GDM()
        model = model.model_copy(update={"covariates": ()})
        estimate = model.estimate(data, model.specify(data, old))
        bank = replace(estimate.bank, mean=old.mean, sd=old.sd, correlation=old.correlation)
        errors = gather_evidence(estimate, data.answers).items if with_errors else None
        return replace(fitted, bank=bank), errors


@dataclass(frozen=True, eq=False)
class NewItemsTask:
    """The strategies that share a learner, in one replication."""

    replication: int
    replications: int
    students: PretestStudents
    learner: Learner
    releases: dict[str, Release]
    ks: list[int]
    metrics: tuple[str, ...]
    logs_answers: bool

    def __call__(self) -> TaskResult:
        result, students = TaskResult(self.replication), self.students
        with_errors = students.truth is not None and "parameter_coverage" in self.metrics
        well_known = self._predicts and self.learner.learn(students.all_answers(self.ks[-1]))
        for name, release in self.releases.items():
            started, pretest = time.perf_counter(), PretestWaves(release, students, self.ks[-1])
            for k in self.ks:
                answers, needed = pretest.run_until(k)
                tracker, errors = self.learner.learn(answers, with_errors)
                if self.learner.fitted is release.tracker and release.tracker.offers >= IRT:
                    pretest.publish(tracker.bank)
                self._score(result, name, k, tracker, errors)
                self._tally(result, Row(name, k, "students_needed"), np.array([needed]), np.ones(1))
            if well_known:
                self._score(result, name, None, *well_known)
            for wave, shown, audit in pretest.waves:
                result.audits.add((name, None), audit)
                if self.logs_answers:
                    self._log(result, "answers", name, self._answer_log(wave, shown))
            seconds = time.perf_counter() - started
            result.timings.append((name, self.replication, "pretest", seconds))
        return result

    @property
    def _predicts(self) -> bool:
        return any(metric in self.metrics for metric in PREDICTION_METRICS)

    def _score(
        self,
        result: TaskResult,
        name: str,
        k: int | None,
        tracker: Tracker,
        errors: pd.DataFrame | None,
    ) -> None:
        sums = self._prediction_sums(tracker) if self._predicts else {}
        if isinstance(tracker, FittedGDM):
            first_new, truth = len(self.students.pool), self.students.truth
            parameters = _new_parameters(tracker.bank, first_new, errors, truth)
            sums |= _parameter_sums(parameters)
            parameters.insert(0, "k", pd.array([k] * len(parameters), "Int64"))
            self._log(result, "new_items", name, parameters)
        for metric, (above, below) in sums.items():
            self._tally(result, Row(name, k, metric), above, below)

    def _prediction_sums(self, tracker: Tracker) -> _Sums:
        """Predict the scored students' answers to the new items from those to the old ones."""
        students, pool = self.students, self.students.pool.including_new
        first, everyone, totals = len(students.pool), students.scored.students, np.zeros((3, 1))
        for rows in blocks(len(everyone), len(pool) + len(pool.concepts) ** 2):
            cohort = students.scored.cohort(everyone[rows])
            records = students.records(cohort, everyone[rows])
            old, new = records.where(records.item < first), records.where(records.item >= first)
            posterior = tracker.posterior(old, getattr(cohort, "covariates", None))
            predicted = tracker.probabilities(tracker.reported(posterior), new.without_scores())
            singly = Answers(np.arange(len(new.item) + 1), new.item, new.correct)
            forecast = Forecast(singly, predicted, one_hot(new, pool), False, pool.top_scores)
            losses, hits, _ = forecast.sums
            by_item = [np.bincount(new.item, one, len(pool)) for one in (losses, hits, None)]
            totals = totals + np.array(by_item)[:, first:]
        return {"log_loss": (totals[0], totals[2]), "accuracy": (totals[1], totals[2])}

    def _tally(self, result: TaskResult, row: Row, above: Floats, below: Floats) -> None:
        """Make each entry an independent unit, apart from those of the other replications."""
        if row.metric in self.metrics and below.any():
            metric = NEW_ITEM_METRICS[row.metric]
            width = min(self.replications * len(above), GROUPS)
            groups = (self.replication * len(above) + np.arange(len(above))) % width
            units = int(np.count_nonzero(below))
            above, below = (np.bincount(groups, one, width).astype(float) for one in (above, below))
            result.tallies["summary"][row] = Tally(above, below, units, metric.limits, metric.root)

    def _answer_log(self, wave: Ints, shown: SessionRecords) -> pd.DataFrame:
        pool = self.students.pool
        log = answer_log(shown, pd.Index(self.students.takers.ids(wave)), pool.including_new)
        return log.astype({"student": str}).assign(new=log["item"].cat.codes >= len(pool))

    def _log(self, result: TaskResult, table: str, name: str, rows: pd.DataFrame) -> None:
        rows.insert(0, "name", name)
        rows.insert(1, "replication", self.replication)
        result.logs[table].append(rows)


def _new_parameters(
    bank: Bank, first_new: int, errors: pd.DataFrame | None, truth: Bank | None
) -> pd.DataFrame:
    """Make a row for each parameter of each new item."""
    table = parameter_table(bank).filter(regex="^[adg]")
    table.iloc[:, : bank.dimensions] = np.where(bank.pool.needs, bank.slopes, np.nan)
    rows, columns = np.nonzero(table[first_new:].notna())
    if errors is not None:
        errors = errors.filter(like="_se").rename(columns=lambda name: name.removesuffix("_se"))
    sources = {
        "estimate": table,
        "standard_error": errors,
        "truth": truth and parameter_table(truth),
    }
    found = {"item": bank.items[first_new + rows], "parameter": table.columns[columns]}
    for name, source in sources.items():
        values = table * np.nan if source is None else source.reindex(columns=table.columns)
        found[name] = values.to_numpy(float)[first_new + rows, columns]
    return pd.DataFrame(found)


def _parameter_sums(parameters: pd.DataFrame) -> _Sums:
    """Sum the parameters' errors. They count for nothing where the truth is not known."""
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
