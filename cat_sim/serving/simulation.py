"""One run of a platform: SimPy's processes round the kernel, and the history that they leave."""

from dataclasses import dataclass
from math import inf

import numpy as np
from simpy import Environment

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.draws import Draws
from cat_sim.serving.kernel.driver import Kernel, Process
from cat_sim.serving.kernel.state import BREAK_OFF, CUT_SHORT, NONE
from cat_sim.serving.kernel.tables import initial_state
from cat_sim.serving.options import Platform
from cat_sim.serving.processes import controllers, scaling
from cat_sim.serving.processes.monitor import Monitor
from cat_sim.serving.processes.pool import RunningPool
from cat_sim.serving.processes.retraining import Retrainer
from cat_sim.serving.records import OUTCOMES, UNFINISHED, VISIT, LogEntry, Records, Traffic
from cat_sim.serving.workload.distributions import sample
from cat_sim.serving.workload.scripts import Scripts
from cat_sim.serving.workload.sessions import ArrivingStudents, ModelVersion, Releases, Retrain
from cat_sim.serving.workload.think_times import ThinkTimeModel

BLOCK = 8192


@dataclass(frozen=True, eq=False)
class History(Traffic):
    """All that a simulated run leaves behind: its traffic, and what only a simulator can see."""

    students: ArrivingStudents
    readings: Records
    """Running totals, with a column of `pools` for each pool of the network."""
    events: list[LogEntry]
    releases: Releases
    scripts: Scripts
    unloaded_length: Ints
    """The items that each arrival would answer, under the same deadlines, if nothing queued."""

    def unloaded(self, arrivals: Ints) -> Answers:
        """What some arrivals would have answered without load, under the main strategy."""
        return self.releases.stores[0].answers(arrivals, self.unloaded_length[arrivals])


class Simulation:
    """No result depends on `block`, the most sessions that are planned at once."""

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
        env, self._options, self._students = Environment(), options, students
        test = version.releases[0].length, float(sample(thinking.base, np.array([0.5]))[0])
        initial = initial_state(options, times, students.new, draws, test)
        self._kernel = kernel = Kernel(env, options, initial, draws)
        self._events: list[LogEntry] = []
        self._releases = Releases(version, retrain, students, draws, kernel.state.visits, block)
        self._scripts = Scripts(self._releases.stores, thinking, draws, bool(options.retraining))
        named = enumerate(options.network.pools.items())
        pools = [RunningPool(kernel, number, name, own) for number, (name, own) in named]
        self._monitor = Monitor(kernel, pools)
        self._sender = self._send_students()
        env.process(self._sender)
        for pool in pools:
            env.process(scaling.suffer(env, pool, pool.options.outages))
            scaling.Scaler(pool, self._events)
        if options.retraining:
            Retrainer(kernel, options.retraining, self._events, self._publish)
        controllers.start(options.controllers, kernel, pools)

    def run(self, closing: float, until: float | None = None) -> History:
        """Until `closing` has passed and everyone has left, or `until` if that comes first."""
        kernel, releases = self._kernel, self._releases
        env, crowd = kernel.env, kernel.state.crowd
        over = kernel.when(lambda: not (crowd.remaining or crowd.background)) & env.timeout(closing)
        try:
            env.run(over if until is None else over | env.timeout(until))
        except Exception as copy:
            # SimPy raises a copy of a process's error, without its attributes and its traceback.
            raise copy.__cause__ or copy from None
        kernel.finish_instant()
        readings = self._monitor.close()
        self._cut_short()
        state, visits = kernel.state, np.zeros(len(kernel.state.visits), VISIT)
        for name in VISIT.names or ():
            visits[name] = state.visits[name]
        outside = np.flatnonzero(np.isnan(visits["admitted"]))
        for start in range(0, len(outside), BLOCK):
            self._scripts.write(0, outside[start : start + BLOCK])
        visits["release"][outside] = crowd.release
        visits["diagnosed_by"] = np.maximum(visits["diagnosed_by"], visits["release"])
        releases.visits, unloaded = visits, self._unloaded_length(visits)
        events, scripts = self._log(visits), self._scripts
        traffic = self._options.network.kinds, state.arrivals, visits, kernel.close()
        del self._scripts, self._releases, self._monitor
        self._sender.close()
        return History(*traffic, self._students, readings, events, releases, scripts, unloaded)

    def _send_students(self) -> Process:
        """Whenever the kernel admits a student who has no script, write those of the next block.

        A strategy's exposure table learns from its ended tests after every so many admissions.
        """
        kernel, releases, scripts = self._kernel, self._releases, self._scripts
        crowd, supply = kernel.state.crowd, kernel.state.supply
        caps = [store.release.strategy.exposure for store in releases.stores]
        supply["refresh_at"] = [cap.refresh if cap and cap.refresh else NONE for cap in caps]
        every, reported = supply["refresh_at"].tolist(), [0] * len(caps)
        while True:
            yield kernel.when(lambda: crowd.unscripted != NONE)
            arrival, own, crowd.unscripted = crowd.unscripted, int(crowd.falls_back), NONE
            if supply[own].admissions == supply[own].refresh_at:
                supply[own].refresh_at += every[own]
                ended, reported[own] = kernel.state.ended[reported[own] : crowd.ended], crowd.ended
                if len(ended := ended[releases.visits["fallback"][ended] == own]):
                    releases.refresh(own, ended)
                    supply[own].stop = 0
            for strategy in range(own + 1):
                if arrival >= supply[strategy].stop:
                    scripts.write(strategy, block := releases.stores[strategy].next_block(arrival))
                    supply[strategy].stop = block[-1] + 1
            kernel.use_scripts(scripts.first, scripts.steps, scripts.longest)

    def _publish(self, lessons: Ints) -> int:
        """Retrain, and drop the scripts that nobody has claimed."""
        self._kernel.state.supply["stop"] = 0
        return self._releases.retrain(lessons)

    def _cut_short(self) -> None:
        """End whatever is still under way when the run does."""
        kernel = self._kernel
        visits = kernel.state.visits
        staying = np.isnan(visits["left"])
        for arrival in np.flatnonzero(staying & ~np.isnan(visits["admitted"])).tolist():
            kernel.do(CUT_SHORT, arrival)
        requests = kernel.state.requests
        going = np.flatnonzero(requests["attempts"])
        for request in going[np.argsort(requests["since"][going], kind="stable")].tolist():
            kernel.do(BREAK_OFF, request)
        outside = np.isnan(visits["left"])
        visits["left"][outside], visits["outcome"][outside] = kernel.now, UNFINISHED

    def _unloaded_length(self, visits: Records) -> Ints:
        lengths, scripts = self._releases.stores[0].length.copy(), self._scripts
        if self._options.time_limit or self._options.closes:
            self._kernel.use_scripts(scripts.first, scripts.steps, scripts.longest)
            short = np.flatnonzero(visits["fallback"] | (visits["answered"] < lengths))
            self._kernel.answer_unloaded(short, lengths)
        return lengths

    def _log(self, visits: Records) -> list[LogEntry]:
        firsts = self._kernel.state.firsts
        times = {name: firsts[name] for name in firsts.dtype.names}
        times["fallback"] = visits["admitted"][visits["fallback"]].min(initial=inf)
        cut_off, closes = visits["finished"][visits["timed_out"]], self._options.closes or inf
        times["time_limit"] = cut_off[cut_off < closes].min(initial=inf)
        for number, outcome in list(enumerate(OUTCOMES))[1:]:
            times[outcome] = visits["left"][visits["outcome"] == number].min(initial=inf)
        events = [*((float(time), f"first_{name}", "") for name, time in times.items())]
        events += self._events + [(closes, "closes", "")] * (closes in cut_off)
        for name, pool in self._options.network.pools.items():
            events += scaling.troubles(name, pool)
        return sorted((one for one in events if one[0] <= self._kernel.now), key=lambda one: one[0])
