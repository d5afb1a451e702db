"""One piece of a platform study: one strategy, in one replication."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.config import platform_metrics
from cat_sim.config.platform import PlatformScenario
from cat_sim.draws import Draws
from cat_sim.engine.audit import AuditResult
from cat_sim.errors import note
from cat_sim.protocols import Diagnoser, Tracker
from cat_sim.serving.demand import Demand
from cat_sim.serving.records import ALWAYS
from cat_sim.serving.simulation import BLOCK, History, Simulation
from cat_sim.serving.workload.arrivals import (
    ArrivalCurve,
    arrival_times,
    end_of_arrivals,
    fit_rate_steps,
    is_steady,
)
from cat_sim.serving.workload.sessions import ArrivingStudents
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.studies import targets
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.platform import measurement, pools
from cat_sim.studies.platform.logs import Logs, example_visits
from cat_sim.studies.platform.overload import Overload, overload
from cat_sim.studies.platform.timeline import timelines
from cat_sim.studies.platform.wiring import Publisher, draw_students
from cat_sim.studies.replication import Replication

_TIMINGS = ["stage", "seconds", "steps", "distinct_steps"]

Values = dict[str, float]


@dataclass(frozen=True, eq=False)
class Result:
    name: str
    replication: int
    metrics: Values
    judged: Values
    """The values that targets are held to."""
    overload: str | None
    """Its cause."""
    tables: dict[str, pd.DataFrame]
    logs: Logs
    audits: dict[tuple[str, int | None], AuditResult]


@dataclass(frozen=True, eq=False)
class PlatformTask:
    scenario: PlatformScenario
    name: str
    replication: Replication
    tracker: Tracker
    diagnoser: Diagnoser | None
    truth: Tracker | None
    measuring: MetricSet
    thinking: ThinkTimeModel
    kept: frozenset[str]
    draws: Draws
    """Of the arrivals, the times and the selection."""
    block: int = BLOCK

    def __call__(self) -> Result:
        scenario, started = self.scenario, time.perf_counter()
        history = self.simulate()
        simulated = time.perf_counter()
        self._note_what_never_happened(history)
        demand = self._demand(history)
        load = overload(history, scenario.platform, demand, scenario.window)
        metrics, judged = self._metrics(history, load, scenario.wanted_metrics)
        logs, tables = (
            Logs.of(history, self.measuring, self.kept),
            timelines(history, scenario, demand),
        )
        events = pd.DataFrame(history.events, columns=["time", "event", "pool"])
        tables["events"] = events.astype({"time": float})
        number = self.draws.replication
        if number == 0:
            tables["visits"] = example_visits(history, scenario.platform.every)
        stores = history.releases.stores
        steps = sum(one.steps for one in stores), sum(one.distinct_steps for one in stores)
        stages = [
            ("simulation", simulated - started, *steps),
            ("scoring", time.perf_counter() - simulated, 0, 0),
        ]
        tables["timings"] = pd.DataFrame(stages, columns=_TIMINGS)
        audits = measurement.audits(history, self.name)
        return Result(self.name, number, metrics, judged, load.cause, tables, logs, audits)

    def trial(self, wanted: Collection[str]) -> Values:
        """Only the values that some metrics are judged by, as cheaply as they can be had."""
        scenario, history, load = self.scenario, self.simulate(), None
        bare = {metric.partition(".")[0] for metric in wanted}
        if scenario.warm_up or bare & {"overload", *platform_metrics.OF_PEAKS}:
            load = overload(history, scenario.platform, self._demand(history), scenario.window)
        return self._metrics(history, load, wanted)[1]

    def for_replication(self, number: int) -> "PlatformTask":
        """Another replication with the same fitted models: new students, on another day."""
        draws = Draws(self.scenario.seed, number)
        # The past of a returning student is what the models were fitted on, so it must stay.
        if self.scenario.students.returning:
            return replace(self, draws=draws)
        return replace(self, draws=draws, replication=replace(self.replication, draws=draws))

    def students(self) -> tuple[Floats, ArrivingStudents]:
        """When each student arrives, and who they are."""
        times = arrival_times(self.scenario.arrivals, self.draws)
        times = times[times < (self.scenario.until or math.inf)]
        return times, draw_students(self.replication, self.truth, len(times))

    def simulate(self) -> History:
        scenario, replication = self.scenario, self.replication
        times, students = self.students()
        strategy, pilot = scenario.strategies[self.name], replication.pilot(self.truth)
        publisher = Publisher(scenario, replication, strategy, students, pilot)
        simulation = Simulation(
            scenario.platform,
            times,
            students,
            self.thinking,
            publisher.first(self.tracker, self.diagnoser),
            publisher.retrain,
            self.draws,
            self.block,
        )
        return simulation.run(end_of_arrivals(scenario.arrivals), scenario.until)

    def _demand(self, history: History) -> Demand:
        arrivals = ArrivalCurve.of(self.scenario.arrivals, self.draws)
        admitted = history.visits["admitted"]
        if self.scenario.platform.waiting_room and not np.allclose(admitted, history.times, rtol=0):
            # The load is what the waiting room lets in.
            arrivals = ArrivalCurve([fit_rate_steps(admitted[~np.isnan(admitted)])])
        return Demand(history, self.scenario.platform, arrivals)

    def _note_what_never_happened(self, history: History) -> None:
        platform, end = self.scenario.platform, history.readings["time"][-1]
        for name, pool in platform.network.pools.items():
            place = f"platform.pools.{name}" if platform.pools else "platform"
            for key in ("outages", "stalls", "schedule"):
                for at in (one.at for one in getattr(pool, key) if one.at >= end):
                    note(f"{place}.{key}: the one at {at:,g} s comes after everyone has left.")

    def _metrics(
        self, history: History, load: Overload | None, wanted: Collection[str]
    ) -> tuple[Values, Values]:
        """As they are reported, and as they are judged."""
        scenario, span, wanted = self.scenario, ALWAYS, {*wanted, *self.scenario.targets}
        if scenario.warm_up and is_steady(scenario.arrivals) and load and load.cause is None:
            span = scenario.warm_up, end_of_arrivals(scenario.arrivals)
        by_pool = pools.usage(history.readings, scenario.platform, span)
        metrics = {
            **history.metrics(scenario.window, span, wanted),
            **pools.flattened(by_pool, scenario.platform),
            "retrainings": len(history.releases.versions) - 1,
            **measurement.usage(history, scenario.window, wanted),
            **measurement.scores(history, self.measuring, wanted),
        }
        if load is not None:
            metrics |= pools.flattened(load.peaks, scenario.platform)
            metrics["overload"] = float(load.cause is not None)
        if not scenario.targets:
            return metrics, metrics
        judged = metrics | history.metrics_for_targets(scenario.window, span, wanted)
        missed = targets.missed_targets(judged, scenario.targets_of(self.name))
        return metrics | {"miss_rate": float(bool(missed))}, judged
