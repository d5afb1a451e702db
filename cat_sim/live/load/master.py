"""The process that `cat-sim drive` starts, with the folder of the load's spec and records.

It hands out the students, and writes each batch of records as a line of JSON. It stops when its
standard input is closed, so it never outlives the command.
"""

from cat_sim.live.load.worker import HALT, SILENCE_SECONDS, Worker, environment  # It patches first.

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
from cat_sim.live.load.messages import RECORDS_FILE, SPEC_FILE, LoadSpec, Records
from cat_sim.serving.records import LOGIN

_JOIN_SECONDS = 300


class Master:
    """Locust's master, or its only process where there are no workers to wait for."""

    def __init__(self, spec: LoadSpec, out: IO[str]) -> None:
        self._spec, self._out, self._inbox = spec, out, Queue()
        self._stdin_closed = gevent.get_hub().threadpool.spawn(os.read, 0, 1)

    def run(self) -> None:
        client = _import_client(self._spec)
        self._write(Records(notes=_notes_on_unsent(self._spec, client)))
        runner = self._start_runner()
        try:
            self._drive(runner, client)
        finally:
            runner.quit()  # Also sends away the workers of a drive that never began.

    def _drive(self, runner: Any, client: Any) -> None:
        spec = self._spec
        ready: list[Any] = []
        runner.register_message("ready", lambda msg, **_: ready.append(msg))
        runner.register_message("records", lambda msg, **_: self._inbox.put(msg))
        if spec.workers and not self._wait_until(lambda: len(runner.clients.ready) >= spec.workers):
            return
        workers = list(runner.clients)[: spec.workers] if spec.workers else ["local"]
        pickled = cloudpickle.dumps((spec, client))
        for share, worker in enumerate(workers):
            runner.send_message("prepare", (pickled, share, len(workers)), worker)
        if self._wait_until(lambda: len(ready) == len(workers)):
            for worker in workers:
                runner.send_message("go", None, worker)
            self._gather(runner, len(workers))

    def _start_runner(self) -> Any:
        if not self._spec.workers:
            Worker(local := environment().create_local_runner())
            return local
        host, port = self._spec.listen
        try:
            runner = environment().create_master_runner(host, port)
        except (RPCError, SystemExit) as error:
            raise InputError(f"--listen {host}:{port}: it is not free. Give another.") from error
        command = f"python -m cat_sim.live.load.worker {host}:{runner.server.port}"
        print(f"Waiting for {self._spec.workers} workers. Start each with: {command}", flush=True)
        return runner

    def _wait_until(self, condition: Callable[[], bool]) -> bool:
        """Wait for a condition, and return False if the user stops the drive first."""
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
        """Write the workers' records. They report twice a second, so a silent one is lost."""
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


def _import_client(spec: LoadSpec) -> Any:
    if spec.client is None:
        return Client
    sys.path += spec.import_paths
    try:
        client = pkgutil.resolve_name(spec.client)
    except Exception as error:
        raise InputError(
            f"--client {spec.client}: {type(error).__name__}: {error}. Name a class as "
            "module:Class, in a file beside the scenario."
        ) from error
    if not hasattr(client, "next"):
        raise InputError(f"--client {spec.client}: it has no method `next(answers)`. Add that.")
    cloudpickle.register_pickle_by_value(sys.modules[client.__module__])  # Workers need no copy.
    return client


def _notes_on_unsent(spec: LoadSpec, client: Any) -> list[str]:
    """Return notes on what the scenario has and the client cannot send."""
    notes = [
        f"The scenario has `{kind}` requests, but the client has no method `{kind}`. They were "
        "predicted, and not sent."
        for kind in spec.platform.network.routes
        if kind in (LOGIN, *spec.platform.every, *spec.platform.pages.kinds)
        and not hasattr(client, kind)
    ]
    if spec.students.covariates and not takes_covariates(client):
        notes.append(
            "The model uses covariates, but the client's `__init__` has no argument `covariates`. "
            "The server may give other tests than were predicted."
        )
    return notes


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Locust warns of a busy CPU. The lag says more.
    with Path(sys.argv[1], RECORDS_FILE).open("w", encoding="utf-8") as file:
        try:
            Master(pickle.loads(Path(sys.argv[1], SPEC_FILE).read_bytes()), file).run()
        except InputError as refusal:
            print(json.dumps({"refusal": str(refusal)}), file=file)
    sys.stdout.flush()
    os._exit(0)  # A thread still waits for the standard input.
