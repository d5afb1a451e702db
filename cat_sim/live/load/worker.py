"""The part that sends students. `python -m cat_sim.live.load.worker HOST:PORT` joins a drive."""

import locust  # First, since it patches the standard library.

# isort: split
import gc
import pickle
import sys
import time
from typing import Any

import gevent
from gevent.event import Event
from gevent.pool import Group
from locust.env import Environment

from cat_sim.live.load.client import tls_context
from cat_sim.live.load.messages import Ending, LoadSpec, Records
from cat_sim.live.load.visit import Visit
from cat_sim.live.requirements import allow_many_sockets
from cat_sim.live.students import Student

HALT = "halt"
"""The message that ends the load. Locust keeps "stop" for itself, and would not pass it on."""
SILENCE_SECONDS = 15
"""A master or a worker that has said nothing for this long is lost."""

_REPORT_SECONDS = 0.5


class Worker:
    """Obeys the messages `plan`, `go` and `halt`, and answers with `ready` and `records`."""

    plan: LoadSpec

    def __init__(self, runner: Any) -> None:
        self._runner, self.requests = runner, runner.environment.events.request
        self.records, self.greenlets = Records(), Group()
        self._ended = Event()
        self._ending: Ending = "finished"
        self._failing_since: float | None = None
        runner.register_message("plan", lambda msg, **_: self._prepare(*msg.data))
        runner.register_message("go", lambda **_: gevent.spawn(self._run))
        runner.register_message(HALT, lambda **_: self._end("interrupted"))

    def now(self) -> float:
        return time.perf_counter() - self._started

    def sleep_until(self, moment: float) -> None:
        gevent.sleep(max(0.0, moment - self.now()))
        self.records.lags.append(max(0.0, self.now() - moment))

    def heard(self, connected: bool) -> None:
        if connected:
            self._failing_since = None
        elif self._failing_since is None:
            self._failing_since = self.now()
        elif self.now() - self._failing_since > self.plan.unreachable_after:
            self._end("unreachable")

    def _prepare(self, pickled: bytes, share: int, shares: int) -> None:
        self.plan, self.client_class = pickle.loads(pickled)
        students = self.plan.students
        self._arrivals = range(share, len(students.ids), shares)
        Student(students, 0).take(students.items[:1])  # Loads the kernels.
        tls_context()
        allow_many_sockets()
        gc.freeze()  # A sweep of the libraries' objects would hold everyone up.
        self._runner.send_message("ready")

    def _run(self) -> None:
        self._started = time.perf_counter()
        reporting = gevent.spawn(self._keep_reporting)
        arriving = gevent.spawn(self._arrive)
        self._ended.wait(self.plan.until)
        arriving.kill()
        self.greenlets.kill()
        reporting.kill()
        is_gone = self._ending == "finished" and self._failing_since is not None
        self.records.ending = "unreachable" if is_gone else self._ending
        self._report()

    def _arrive(self) -> None:
        """Students come on time however slow the server is, which Locust's own users do not."""
        for arrival in self._arrivals:
            self.sleep_until(float(self.plan.students.times[arrival]))
            self.greenlets.spawn(self._visit, arrival)
        self.greenlets.join()
        self._end("finished")

    def _visit(self, arrival: int) -> None:
        try:
            Visit(self, arrival)()
        except Exception as error:
            self.records.notes.append(f"A visit failed with {type(error).__name__}: {error}")
            self._end("broken")

    def _end(self, ending: Ending) -> None:
        if not self._ended.is_set():
            self._ending = ending
            self._ended.set()

    def _keep_reporting(self) -> None:
        while True:
            gevent.sleep(_REPORT_SECONDS)
            self._report()
            heartbeat = getattr(self._runner, "last_heartbeat_timestamp", None)
            if heartbeat and min(time.time() - heartbeat, self.now()) > SILENCE_SECONDS:
                self._end("broken")  # Nobody is left who could stop the load.

    def _report(self) -> None:
        records, self.records = self.records, Records()
        self._runner.send_message("records", vars(records))


def environment() -> Environment:
    return Environment(events=locust.events)


if __name__ == "__main__":
    host, _, port = "".join(sys.argv[1:]).rpartition(":")
    if not (host and port.isdigit()):
        sys.exit("Give the address that `cat-sim drive --workers N` printed, as HOST:PORT.")
    runner = environment().create_worker_runner(host, int(port))
    Worker(runner)
    try:
        runner.greenlet.join()
    except KeyboardInterrupt:
        sys.exit(130)
