"""The process that `cat-sim drive` starts, with the folder of the plan and the records.

It hands out the students, and writes each batch of records as a line of JSON. It stops when its
standard input is closed, so it never outlives the command.
"""

from cat_sim.live.load.worker import HALT, SILENCE_SECONDS, Worker, environment  # First: see there.

# isort: split
import json
import logging
import os
import pickle
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import cloudpickle
import gevent
from gevent.queue import Empty, Queue
from locust.exception import RPCError

from cat_sim.errors import InputError
from cat_sim.live.load.client import Client, takes_covariates
from cat_sim.live.load.messages import PLAN_FILE, RECORDS_FILE, LoadSpec, Records
from cat_sim.serving.records import LOGIN

_JOIN_SECONDS = 300


class Master:
    def __init__(self, plan: LoadSpec, out: IO[str]) -> None:
        self._plan, self._out, self._inbox = plan, out, Queue()
        self._stdin_closed = gevent.get_hub().threadpool.spawn(os.read, 0, 1)

    def run(self) -> None:
        client = _client_class(self._plan)
        self._write(Records(notes=_not_sent(self._plan, client)))
        runner = self._runner()
        try:
            self._drive(runner, client)
        finally:
            runner.quit()  # Also sends away the workers of a drive that never began.

    def _drive(self, runner: Any, client: Any) -> None:
        plan = self._plan
        ready: list[Any] = []
        runner.register_message("ready", lambda msg, **_: ready.append(msg))
        runner.register_message("records", lambda msg, **_: self._inbox.put(msg))
        if plan.workers and not self._wait(lambda: len(runner.clients.ready) >= plan.workers):
            return
        workers = list(runner.clients)[: plan.workers] if plan.workers else ["local"]
        pickled = cloudpickle.dumps((plan, client))
        for share, worker in enumerate(workers):
            runner.send_message("plan", (pickled, share, len(workers)), worker)
        if self._wait(lambda: len(ready) == len(workers)):
            for worker in workers:
                runner.send_message("go", None, worker)
            self._gather(runner, len(workers))

    def _runner(self) -> Any:
        if not self._plan.workers:
            Worker(local := environment().create_local_runner())
            return local
        host, port = self._plan.listen
        try:
            runner = environment().create_master_runner(host, port)
        except (RPCError, SystemExit) as error:
            raise InputError(f"--listen {host}:{port}: it is not free. Give another.") from error
        command = f"python -m cat_sim.live.load.worker {host}:{runner.server.port}"
        print(f"Waiting for {self._plan.workers} workers. Start each with: {command}", flush=True)
        return runner

    def _wait(self, condition: Callable[[], bool]) -> bool:
        """False if the user has stopped the drive first."""
        too_long = InputError(
            f"--workers: they were not all ready within {_JOIN_SECONDS} seconds. Check that each "
            "runs the same version of cat-sim, and can reach the address of --listen."
        )
        with gevent.Timeout(_JOIN_SECONDS, too_long):
            while not (condition() or self._stdin_closed.ready()):
                gevent.sleep(0.05)
        if self._stdin_closed.ready():
            self._write(Records(ending="interrupted"))
        return not self._stdin_closed.ready()

    def _gather(self, runner: Any, workers: int) -> None:
        """Workers report twice a second, so silence means that those still at work are lost."""
        self._stdin_closed.rawlink(lambda _: gevent.spawn(runner.send_message, HALT))
        while workers:
            try:
                records = Records(**self._inbox.get(timeout=SILENCE_SECONDS).data)
            except Empty:
                self._write(Records(ending="broken"))
                return
            self._write(records)
            workers -= records.ending is not None
            if records.ending not in (None, "finished"):
                runner.send_message(HALT)

    def _write(self, records: Records) -> None:
        print(json.dumps(vars(records)), file=self._out, flush=True)


def _client_class(plan: LoadSpec) -> Any:
    if plan.client is None:
        return Client
    sys.path += plan.import_paths
    try:
        client = pkgutil.resolve_name(plan.client)
    except Exception as error:
        raise InputError(
            f"--client {plan.client}: {type(error).__name__}: {error}. Name a class as "
            "module:Class, in a file beside the scenario."
        ) from error
    if not hasattr(client, "next"):
        raise InputError(f"--client {plan.client}: it has no method `next(answers)`. Add that.")
    cloudpickle.register_pickle_by_value(sys.modules[client.__module__])  # Workers need no copy.
    return client


def _not_sent(plan: LoadSpec, client: Any) -> list[str]:
    """Notes on what the scenario has, and the client cannot send."""
    notes = [
        f"The scenario has `{kind}` requests, but the client has no method `{kind}`. They were "
        "predicted, and not sent."
        for kind in plan.platform.network.routes
        if kind in (LOGIN, *plan.platform.every, *plan.platform.pages.kinds)
        and not hasattr(client, kind)
    ]
    if plan.students.covariates and not takes_covariates(client):
        notes.append(
            "The model uses covariates, but the client's `__init__` has no argument `covariates`. "
            "The server may give other tests than were predicted."
        )
    return notes


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Locust warns of a busy CPU. The lag says more.
    with Path(sys.argv[1], RECORDS_FILE).open("w", encoding="utf-8") as file:
        try:
            Master(pickle.loads(Path(sys.argv[1], PLAN_FILE).read_bytes()), file).run()
        except InputError as refusal:
            print(json.dumps({"refusal": str(refusal)}), file=file)
    sys.stdout.flush()
    os._exit(0)  # A thread still waits for the standard input.
