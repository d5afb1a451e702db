"""The process that sends students. `python -m cat_sim.live.load.worker HOST:PORT` joins a drive."""

import locust  # First, since it patches the standard library.

# isort: split
import gc
import pickle
import sys
import time
from typing import Any

import gevent
from locust.env import Environment

from cat_sim.live.load.client import tls_context
from cat_sim.live.load.messages import Records
from cat_sim.live.load.visit import DrivenVisit, Load
from cat_sim.live.requirements import allow_many_sockets
from cat_sim.live.students import Student

HALT = "halt"
"""The message that ends the load. Locust keeps "stop" for itself, and would not pass it on."""
SILENCE_SECONDS = 15
"""A master or a worker that has said nothing for this long is lost."""

_REPORT_SECONDS = 0.5


class Worker:
    """Obeys the messages `prepare`, `go` and `halt`, and answers with `ready` and `records`."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        runner.register_message("prepare", lambda msg, **_: self._prepare(*msg.data))

    def _prepare(self, pickled: bytes, share: int, shares: int) -> None:
        """Get ready to send every `shares`th student, from number `share` on."""
        runner, (spec, client_class) = self._runner, pickle.loads(pickled)
        self._load = load = Load(spec, client_class, runner.environment.events.request)
        self._arrivals = range(share, len(spec.students.ids), shares)
        runner.register_message("go", lambda **_: gevent.spawn(self._run))
        runner.register_message(HALT, lambda **_: load.end("interrupted"))
        Student(spec.students, 0).take(spec.students.items[:1])  # Loads the kernels.
        tls_context()
        allow_many_sockets()
        gc.freeze()  # A sweep of the libraries' objects would hold everyone up.
        runner.send_message("ready")

    def _run(self) -> None:
        load = self._load
        load.started = time.perf_counter()
        reporting = gevent.spawn(self._keep_reporting)
        arriving = gevent.spawn(self._send_students)
        load.ended.wait(load.spec.until)
        arriving.kill()
        load.greenlets.kill()
        reporting.kill()
        is_gone = load.ending == "finished" and load.unreachable_since is not None
        load.records.ending = "unreachable" if is_gone else load.ending
        self._report()

    def _send_students(self) -> None:
        """Students come on time however slow the server is, which Locust's own users do not."""
        load = self._load
        for arrival in self._arrivals:
            load.sleep_until(float(load.spec.students.times[arrival]))
            load.greenlets.spawn(self._visit, arrival)
        load.greenlets.join()
        load.end("finished")

    def _visit(self, arrival: int) -> None:
        try:
            DrivenVisit(self._load, arrival).run()
        except Exception as error:
            self._load.records.notes.append(f"A visit failed with {type(error).__name__}: {error}")
            self._load.end("broken")

    def _keep_reporting(self) -> None:
        while True:
            gevent.sleep(_REPORT_SECONDS)
            self._report()
            heartbeat = getattr(self._runner, "last_heartbeat_timestamp", None)
            if heartbeat and min(time.time() - heartbeat, self._load.now()) > SILENCE_SECONDS:
                self._load.end("broken")  # The master is lost, so nobody could stop the load.

    def _report(self) -> None:
        records, self._load.records = self._load.records, Records()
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
