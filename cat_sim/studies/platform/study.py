"""Cutting a platform study into tasks, and joining its replications."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.config.platform import PlatformScenario
from cat_sim.config.scenario import LogName
from cat_sim.data.source import Inputs
from cat_sim.draws import Draws
from cat_sim.errors import note
from cat_sim.metrics.platform import PLATFORM_LACKS, platform_metric
from cat_sim.metrics.tally import mean_of_replications
from cat_sim.metrics.verdicts import replications_needed, risk_upper_bound
from cat_sim.serving.workload.arrivals import expected_total, is_steady
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.platform import checks
from cat_sim.studies.platform.task import PlatformResult, PlatformTask
from cat_sim.studies.platform.uncertainty import Uncertainty
from cat_sim.studies.preflight import check_design
from cat_sim.studies.replication import think_time_model
from cat_sim.studies.study import Study
from cat_sim.studies.tables import (
    INTERVAL,
    PAIR,
    Audits,
    NamedTable,
    Totals,
    constraints_table,
    frame,
)
from cat_sim.studies.targets import ValuesByStrategy, judge_replications, targets_table, values_of

_Piece = tuple[str, int, pd.DataFrame]
"""A strategy, a replication, and their rows of a table."""


class PlatformStudy(Study[PlatformScenario]):
    def __init__(self, scenario: PlatformScenario, inputs: Inputs) -> None:
        super().__init__(scenario, inputs)
        first, longest, constrained = self.replications[0], 0, False
        arrivals = expected_total(scenario.arrivals, scenario.until, Draws(scenario.seed))
        for key, strategy in scenario.strategies_by_key().items():
            design = check_design(first, key, scenario.with_cut(strategy))
            longest = max(longest, length := min(design.length, len(self.bank)))
            constrained |= design.has_constraints
            checks.check_answers(key, arrivals, length)
        self.thinking = think_time_model(scenario, inputs)
        others = checks.count_other_requests(scenario, self.thinking, arrivals, longest)
        self.requests = arrivals * (longest + 1 + others)
        """The most that one replication of one strategy is expected to make."""
        runs = scenario.replications * len(scenario.strategies)
        self._log_rows: dict[LogName, float] = {
            "sessions": runs * arrivals,
            "answers": runs * arrivals * longest,
            "requests": runs * self.requests,
        }
        self.kept = scenario.kept_logs(self._log_rows)
        lacks = PLATFORM_LACKS if constrained else (*PLATFORM_LACKS, "constraints")
        self.metric_set = MetricSet.of(first, lacks)
        predicts = self.metric_set.may_predict() or "log_loss_change" in scenario.wanted_metrics
        if not (predicts or "sessions" in self.kept):
            self.diagnoser = None  # No metric and no log would ask it, so it is not fitted.
        self.uncertainty = Uncertainty(scenario, inputs)
        checks.check_returning(scenario, self.replications)
        checks.check_retraining(scenario, inputs.bank is not None, arrivals)
        checks.check_closing(scenario)

    def tasks(self, models: Mapping[Hashable, Any]) -> list[PlatformTask]:
        """Where a plan has cut `replications` short, later ones borrow the earlier ones' models."""
        fitted, tasks = [one.fitted(models) for one in self.replications], []
        self.metric_set = self.metric_set.on_scale_of(self.replications[0], fitted[0])
        for name in self.scenario.strategies:
            for number in range(self.scenario.replications):
                replication, its = self.replications[at := number % len(fitted)], fitted[at]
                task = PlatformTask(
                    scenario=self.scenario,
                    name=name,
                    replication=replication,
                    tracker=its.trackers[name],
                    diagnoser=its.diagnoser,
                    truth=its.truth,
                    metric_set=self.metric_set,
                    thinking=self.thinking,
                    kept=self.kept,
                    draws=replication.draws,
                )
                task = task if number == at else task.for_replication(number)
                tasks.append(self.uncertainty.apply(task, self.uncertainty.quantiles(number)))
        return tasks

    def tables(self, results: Iterator[PlatformResult]) -> Iterator[NamedTable]:
        scenario, found, judged = self.scenario, defaultdict(list), defaultdict(list)
        overloads: dict[str, str] = {}
        audits: Audits = Totals()
        small: dict[str, list[_Piece]] = defaultdict(list)
        for result in results:
            found[result.name].append(result.metrics)
            judged[result.name].append(result.judged)
            audits.add_all(result.audits)
            if result.overload:
                overloads.setdefault(result.name, result.overload)
            for name, table in result.all_tables():
                piece = result.name, result.replication, table
                if name in self.kept:  # A log may not fit in memory.
                    yield name, _join([piece])
                elif len(table):
                    small[name].append(piece)
        yield from ((name, _join(pieces)) for name, pieces in small.items())
        own_metrics = filter(None, map(platform_metric, scenario.wanted_metrics))
        yield "metrics", self.metric_set.descriptions(own_metrics)
        yield "summary", _summary_table(found, scenario)
        yield "differences", _differences_table(found, scenario)
        yield "replications", _replications_table(found, scenario)
        if scenario.targets:
            yield "targets", targets_table(judge_replications(judged, scenario))
        yield from self.uncertainty.tables(found)
        yield "constraints", constraints_table(audits)
        self._note(overloads)

    def _note(self, overloads: Mapping[str, str]) -> None:
        scenario, workers = self.scenario, self.scenario.platform.workers
        for name, cause in overloads.items():
            setting = f"With `workers: {workers}`" if workers else "On these pools"
            note(f"{setting}, {name} is overloaded: {cause}.")
        if overloads:
            whole = ", and `warm_up` leaves nothing out of them" if scenario.warm_up else ""
            note(f"Latencies under overload grow while it lasts. They are no steady state{whole}.")
        if scenario.warm_up and not is_steady(scenario.arrivals):
            note("`warm_up` is ignored: only Poisson arrivals at one rate reach a steady state.")
        if scenario.replications == 1 and any(not one.risk for one in scenario.targets.values()):
            note("One replication gives no interval, so targets are judged on its value alone.")
        for metric, target in scenario.targets.items():
            if target.risk and scenario.replications < (n := replications_needed(target.risk)):
                note(
                    f"targets.{metric}: a risk of {target.risk:g} can only be shown with "
                    f"`replications: {n}` or more."
                )
        scenario.note_skipped_logs(self._log_rows)


def _join(pieces: list[_Piece]) -> pd.DataFrame:
    names, replications, tables = zip(*pieces, strict=True)
    table, sizes = pd.concat(tables, ignore_index=True), [len(one) for one in tables]
    table.insert(0, "name", pd.Categorical(names).repeat(sizes))
    table.insert(1, "replication", np.repeat(replications, sizes))
    return table


def _summary_table(found: ValuesByStrategy, scenario: PlatformScenario) -> pd.DataFrame:
    rows = []
    for name, runs in found.items():
        for metric in scenario.wanted_metrics:
            if count := _count_known(values := values_of(metric, runs)):
                mean, low, high = mean_of_replications(values, scenario.limits(metric))
                if metric == "miss_rate" and count > 1:
                    # Student's interval has no width without a miss, so this is Clopper-Pearson's.
                    missed = int(values.sum())
                    low = 1 - risk_upper_bound(count - missed, count, 0.975)
                    high = risk_upper_bound(missed, count, 0.975)
                rows.append((name, None, metric, mean, low, high, count))
    return frame(rows, ["name", "k", "metric", *INTERVAL, "n"])


def _differences_table(found: ValuesByStrategy, scenario: PlatformScenario) -> pd.DataFrame:
    """Subtract `versus` from `name`, replication by replication, for every ordered pair."""
    rows = []
    for metric in scenario.wanted_metrics:
        for name, versus in permutations(found, 2):
            gaps = values_of(metric, found[name]) - values_of(metric, found[versus])
            if count := _count_known(gaps):
                rows.append((name, versus, None, metric, *mean_of_replications(gaps), count))
    return frame(rows, [*PAIR, *INTERVAL, "n"])


def _replications_table(found: ValuesByStrategy, scenario: PlatformScenario) -> pd.DataFrame:
    metrics = scenario.wanted_metrics
    rows = [
        (name, number, metric, float(run[metric]))
        for name, runs in found.items()
        for number, run in enumerate(runs)
        for metric in metrics
        if not np.isnan(run.get(metric, np.nan))
    ]
    return frame(rows, ["name", "replication", "metric", "value"])


def _count_known(values: Floats) -> int:
    return int(np.count_nonzero(~np.isnan(values)))
