"""One piece of a platform study: one strategy, in one replication."""

import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints
from cat_sim.config.platform import PlatformScenario
from cat_sim.draws import Draws
from cat_sim.errors import note
from cat_sim.metrics.platform import PEAK_METRICS
from cat_sim.protocols import Diagnoser, Population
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
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.platform.logs import Logs, example_visits
from cat_sim.studies.platform.measurement import audit_tests, score_metrics, usage_metrics
from cat_sim.studies.platform.pools import Overload, find_overload, flatten, pool_usage
from cat_sim.studies.platform.publisher import Publisher
from cat_sim.studies.platform.timeline import timeline_tables
from cat_sim.studies.replication import Replication
from cat_sim.studies.tables import Audits, NamedTable
from cat_sim.studies.targets import Values, missed_targets
from cat_sim.tracking import Tracker


@dataclass(frozen=True, eq=False)
class PlatformResult:
    name: str
    replication: int
    metrics: Values
    judged: Values
    """The values that targets are held to, in which a failed request never helps."""
    overload: str | None
    """Why the platform was overloaded, if it was."""
    audits: Audits
    tables: list[NamedTable]
    logs: Logs | None

    def all_tables(self) -> Iterator[NamedTable]:
        yield from self.tables
        yield from self.logs.pieces() if self.logs else ()


@dataclass(frozen=True, eq=False)
class PlatformTask:
    scenario: PlatformScenario
    name: str
    """The strategy's label."""
    replication: Replication
    tracker: Tracker
    diagnoser: Diagnoser | None
    truth: Tracker | None
    metric_set: MetricSet
    thinking: ThinkTimeModel
    kept: frozenset[str]
    """The logs to write."""
    draws: Draws
    """The randomness of the arrivals, the times and the selection."""
    block: int = BLOCK

    def __call__(self) -> PlatformResult:
        scenario, number, started = self.scenario, self.draws.replication, time.perf_counter()
        history = self.simulate()
        simulated = time.perf_counter()
        self._note_late_events(history)
        demand = self._demand(history)
        load = find_overload(history, scenario.platform, demand, scenario.window)
        metrics, judged = self._metrics(history, load, scenario.wanted_metrics)
        logs = Logs.of(history, self.metric_set, self.kept)
        tables = list(timeline_tables(history, scenario, demand))
        if history.events:
            events = pd.DataFrame(history.events, columns=["time", "event", "pool"])
            tables.append(("events", events.astype({"time": float})))
        if number == 0:
            tables.append(("visits", example_visits(history, scenario.platform.every)))
        stores = history.releases.stores
        timings = {
            "stage": ["simulation", "scoring"],
            "seconds": [simulated - started, time.perf_counter() - simulated],
            "steps": [sum(one.steps for one in stores), 0],
            "distinct_steps": [sum(one.distinct_steps for one in stores), 0],
        }
        tables.append(("timings", pd.DataFrame(timings)))
        audits = audit_tests(history, self.name)
        return PlatformResult(self.name, number, metrics, judged, load.cause, audits, tables, logs)

    def trial(self, wanted: Collection[str]) -> Values:
        """Simulate, and find only the values that these metrics are judged by."""
        scenario, history, load = self.scenario, self.simulate(), None
        bare = {metric.partition(".")[0] for metric in wanted}
        if scenario.warm_up or bare & {"overload", *PEAK_METRICS}:
            load = find_overload(history, scenario.platform, self._demand(history), scenario.window)
        return self._metrics(history, load, wanted)[1]

    def for_replication(self, number: int) -> "PlatformTask":
        """Make another replication with the same fitted models: new students, on another day."""
        draws = Draws(self.scenario.seed, number)
        # The past of a returning student is what the models were fitted on, so it must stay.
        if self.scenario.students.returning:
            return replace(self, draws=draws)
        return replace(self, draws=draws, replication=replace(self.replication, draws=draws))

    def students(self) -> tuple[Floats, ArrivingStudents]:
        """Draw when each student arrives, and who they are."""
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

    def _note_late_events(self, history: History) -> None:
        platform, end = self.scenario.platform, history.readings["time"][-1]
        for name, pool in platform.network.pools.items():
            place = f"platform.pools.{name}" if platform.pools else "platform"
            for key in ("outages", "stalls", "schedule"):
                for at in (one.at for one in getattr(pool, key) if one.at >= end):
                    note(f"{place}.{key}: the one at {at:g} s comes after everyone has left.")

    def _metrics(
        self, history: History, load: Overload | None, wanted: Collection[str]
    ) -> tuple[Values, Values]:
        """Return the metrics as they are reported, and as they are judged."""
        scenario, span, wanted = self.scenario, ALWAYS, {*wanted, *self.scenario.targets}
        if scenario.warm_up and is_steady(scenario.arrivals) and load and load.cause is None:
            span = scenario.warm_up, end_of_arrivals(scenario.arrivals)
        metrics = {
            **history.metrics(scenario.window, span, wanted),
            **flatten(pool_usage(history.readings, scenario.platform, span), scenario.platform),
            "retrainings": len(history.releases.versions) - 1,
            **usage_metrics(history, scenario.window, wanted),
            **score_metrics(history, self.metric_set, wanted),
        }
        if load is not None:
            metrics |= flatten(load.peaks, scenario.platform)
            metrics["overload"] = float(load.cause is not None)
        if not scenario.targets:
            return metrics, metrics
        judged = metrics | history.metrics_for_targets(scenario.window, span, wanted)
        missed = missed_targets(judged, scenario.targets_of(self.name))
        return metrics | {"miss_rate": float(bool(missed))}, judged


def draw_students(replication: Replication, truth: Tracker | None, count: int) -> ArrivingStudents:
    """Choose who each arrival is. Nobody comes twice before everyone has come once."""
    scenario, draws = replication.scenario, replication.draws
    new_students, known = replication.new_students(truth), None
    new, students = np.ones(count, bool), np.zeros(count, np.int64)
    if scenario.students.returning:
        known = replication.returning_students()
        new = draws.of("new arrival", np.arange(count)).uniform(1)[:, 0] < scenario.p_n
        students[~new] = _take_turns(known, int((~new).sum()), draws)
    if replication.made_up:
        students[new] = np.arange(new.sum()) % replication.made_up
    else:
        students[new] = _take_turns(new_students, int(new.sum()), draws)
    return ArrivingStudents(students, new, new_students, known)


def _take_turns(population: Population, count: int, draws: Draws) -> Ints:
    students = population.students
    return np.resize(students[draws.of("turn", students).uniform(1)[:, 0].argsort()], count)
