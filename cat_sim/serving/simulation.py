"""One run of a platform: SimPy's processes round the kernel, and the history that they leave."""

from dataclasses import dataclass
from math import inf

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.serving.kernel import actions
from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.kernel.initial_state import initial_state
from cat_sim.serving.kernel.state import NONE
from cat_sim.serving.options import Platform
from cat_sim.serving.processes.controllers import controller_processes
from cat_sim.serving.processes.monitor import Monitor
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.processes.retraining import Retrainer
from cat_sim.serving.processes.scaling import Scaler
from cat_sim.serving.records import OUTCOMES, UNFINISHED, VISIT, LogEntry, Records, Traffic
from cat_sim.serving.workload.distributions import sample
from cat_sim.serving.workload.scripts import Scripts
from cat_sim.serving.workload.sessions import ArrivingStudents, ModelVersion, Releases, Retrain
from cat_sim.serving.workload.think_times import ThinkTimeModel

BLOCK = 8192
"""The most sessions that are simulated at once. No result depends on it."""


@dataclass(frozen=True, eq=False)
class History(Traffic):
    """All that a simulated run leaves behind: its traffic, and what only a simulator can see."""

    students: ArrivingStudents
    readings: Records
    """The monitor's running totals, with a column of `pools` for each pool of the network."""
    events: list[LogEntry]
    releases: Releases
    scripts: Scripts
    unloaded_length: Ints
    """The items that each arrival would answer, under the same deadlines, if nothing queued."""

    def unloaded(self, arrivals: Ints) -> Answers:
        """Return what some arrivals would have answered without load, under the main strategy."""
        return self.releases.stores[0].answers(arrivals, self.unloaded_length[arrivals])


class Simulation:
    """A platform with its students, who arrive at `times`. It can be run once."""

    def __init__(
        self,
        options: Platform,
        times: Floats,
        students: ArrivingStudents,
        thinking: ThinkTimeModel,
        version: ModelVersion,
        retrain: Retrain,
        draws: Draws,
        block: int = BLOCK,
    ) -> None:
        self._options, self._students = options, students
        items, think_time = version.releases[0].length, sample(thinking.base, np.array([0.5]))[0]
        initial = initial_state(options, times, students.new, draws, items, think_time)
        self._kernel = kernel = Kernel(options, initial, draws)
        self._events: list[LogEntry] = []
        self._releases = Releases(version, retrain, students, draws, initial.visits, block)
        self._scripts = Scripts(self._releases.stores, thinking, draws, bool(options.retraining))
        pools = [
            RunningPool(kernel, row, name, pool)
            for row, (name, pool) in enumerate(options.network.pools.items())
        ]
        self._monitor = Monitor(kernel, pools)
        self._script_writer = self._write_scripts()
        processes = [self._monitor.watch(), self._script_writer]
        for pool in pools:
            processes += [pool.follow_outages(), *Scaler(pool, self._events).processes()]
        if retraining := options.retraining:
            processes += Retrainer(kernel, retraining, self._events, self._publish).processes()
        for process in [*processes, *controller_processes(options.controllers, kernel, pools)]:
            kernel.env.process(process)

    def run(self, arrivals_end: float, until: float | None = None) -> History:
        """Run until the arrivals have ended and everyone has left, or to `until` if earlier."""
        kernel, releases, scripts = self._kernel, self._releases, self._scripts
        env, progress = kernel.env, kernel.state.progress
        is_empty = kernel.when(lambda: not (progress.remaining or progress.background))
        is_over = is_empty & env.timeout(arrivals_end)
        try:
            kernel.run(is_over if until is None else is_over | env.timeout(until))
        except Exception as copy:
            # SimPy raises a copy of a process's error, without its attributes and its traceback.
            raise copy.__cause__ or copy from None
        readings = self._monitor.close()
        self._end_what_is_under_way()
        releases.visits = visits = self._final_visits()
        unloaded, events = self._unloaded_length(visits), self._event_log(visits)
        traffic = self._options.network.kinds, kernel.state.arrivals, visits, kernel.close()
        # SimPy's waiting processes keep this object alive, and must not keep the history too.
        del self._scripts, self._releases, self._monitor
        self._script_writer.close()
        return History(*traffic, self._students, readings, events, releases, scripts, unloaded)

    def _write_scripts(self) -> Process:
        """Write the next block of scripts whenever the kernel admits a student who has none.

        It also lets a strategy's exposure table learn from its ended tests, after every so many
        admissions.
        """
        kernel, releases = self._kernel, self._releases
        progress, strategies = kernel.state.progress, kernel.state.strategies
        caps = [store.release.strategy.exposure for store in releases.stores]
        refresh_every = [cap.refresh if cap and cap.refresh else NONE for cap in caps]
        strategies["refresh_at"], learnt = refresh_every, [0] * len(caps)
        while True:
            yield kernel.when(lambda: progress.needs_script != NONE)
            arrival, chosen = progress.needs_script, progress.script_strategy
            progress.needs_script = NONE
            if strategies[chosen].admissions == strategies[chosen].refresh_at:
                strategies[chosen].refresh_at += refresh_every[chosen]
                ended = kernel.state.ended[learnt[chosen] : progress.ended]
                learnt[chosen] = progress.ended
                if len(ended := ended[releases.visits["fallback"][ended] == chosen]):
                    releases.refresh_exposure(chosen, ended)
                    strategies[chosen].scripted = 0
            for strategy in range(chosen + 1):
                if arrival >= strategies[strategy].scripted:
                    block = releases.stores[strategy].next_block(arrival)
                    self._scripts.write(strategy, block)
                    strategies[strategy].scripted = block[-1] + 1
            kernel.use_scripts(self._scripts)

    def _publish(self, arrivals: Ints) -> int:
        """Retrain, and drop the scripts of those who have not been admitted yet."""
        self._kernel.state.strategies["scripted"] = 0
        return self._releases.retrain(arrivals)

    def _end_what_is_under_way(self) -> None:
        kernel, visits = self._kernel, self._kernel.state.visits
        inside = np.isnan(visits["left"]) & ~np.isnan(visits["admitted"])
        for arrival in np.flatnonzero(inside).tolist():
            kernel.do(actions.END_VISIT, arrival)
        requests = kernel.used_rows("requests")
        background = np.flatnonzero(requests["attempts"])
        oldest_first = np.argsort(requests["first_sent"][background], kind="stable")
        for row in background[oldest_first].tolist():
            kernel.do(actions.CANCEL, row)
        outside = np.isnan(visits["left"])
        visits["left"][outside], visits["outcome"][outside] = kernel.now, UNFINISHED

    def _final_visits(self) -> Records:
        """Return the visits as records. Those who were never admitted get the last release."""
        tables = self._kernel.state
        visits = np.zeros(len(tables.visits), VISIT)
        for name in VISIT.names or ():
            visits[name] = tables.visits[name]
        outside = np.flatnonzero(np.isnan(visits["admitted"]))
        for start in range(0, len(outside), BLOCK):
            self._scripts.write(0, outside[start : start + BLOCK])
        visits["release"][outside] = tables.retraining.release
        visits["diagnosed_by"] = np.maximum(visits["diagnosed_by"], visits["release"])
        return visits

    def _unloaded_length(self, visits: Records) -> Ints:
        lengths = self._releases.stores[0].length.copy()
        if self._options.time_limit or self._options.closes:
            self._kernel.use_scripts(self._scripts)
            cut_short = np.flatnonzero(visits["fallback"] | (visits["answered"] < lengths))
            self._kernel.count_unloaded_answers(cut_short, lengths)
        return lengths

    def _event_log(self, visits: Records) -> list[LogEntry]:
        """Return the rows of events.csv, in the order of time."""
        first_times, closes = self._kernel.state.first_times, self._options.closes or inf
        firsts = {name: first_times[name] for name in first_times.dtype.names}
        firsts["fallback"] = visits["admitted"][visits["fallback"]].min(initial=inf)
        deadlines = visits["finished"][visits["timed_out"]]
        firsts["time_limit"] = deadlines[deadlines < closes].min(initial=inf)
        for code, outcome in enumerate(OUTCOMES[1:], 1):
            firsts[outcome] = visits["left"][visits["outcome"] == code].min(initial=inf)
        events = [(float(time), f"first_{name}", "") for name, time in firsts.items()]
        events += self._events
        if closes in deadlines:
            events.append((closes, "closes", ""))
        for name, pool in self._options.network.pools.items():
            for kind, troubles in (("outage", pool.outages), ("stall", pool.stalls)):
                events += [(trouble.at, f"{kind}_start", name) for trouble in troubles]
                events += [(trouble.end, f"{kind}_end", name) for trouble in troubles]
        happened = (event for event in events if event[0] <= self._kernel.now)
        return sorted(happened, key=lambda event: event[0])
