"""Running the load generator against a real server, and gathering what it measured."""

import json
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import cloudpickle
import numpy as np
import pandas as pd

from cat_sim.errors import CellError, InputError, listing, note
from cat_sim.live.comparison import Measurement
from cat_sim.live.load.messages import (
    ANSWER_COLUMNS,
    RECORDS_FILE,
    REQUEST_COLUMNS,
    SESSION_COLUMNS,
    SPEC_FILE,
    LoadSpec,
    Records,
)
from cat_sim.live.scenario import students_of
from cat_sim.studies.platform.task import PlatformTask

MAX_LAG_SECONDS = 0.025
MAX_LAG_SHARE = 0.1
"""A drive is sound if its p95 lag is within the seconds above, or this share of the p95 latency."""
UNREACHABLE_SECONDS = 10.0
"""A server that has taken no connection for this long is given up."""

_CONNECT_SECONDS = 10
_STOP_SECONDS = 20
_ENDINGS = ("broken", "unreachable", "interrupted", "finished")
"""The worst comes first. A drive's ending is the worst of its workers'."""


@dataclass(frozen=True)
class TargetServer:
    """The server that is to be driven."""

    url: str

    def __post_init__(self) -> None:
        with suppress(ValueError):
            parts = urlsplit(self.url)
            is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            if is_whole and not (parts.query or parts.fragment):
                return
        raise InputError(
            "--url: give the server's whole address, as in http://127.0.0.1:8000, without ? or #."
        )

    def __str__(self) -> str:
        """Return the address without any user name and password."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def check(self) -> None:
        """Refuse a server that takes no connection."""
        parts = urlsplit(self.url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        try:
            socket.create_connection((parts.hostname, port), _CONNECT_SECONDS).close()
        except (OSError, UnicodeError) as error:
            raise InputError(
                f"--url {self}: the server is unreachable ({error}), and nothing was sent. "
                "Check the address, and that the server is running."
            ) from error


def load_spec(
    task: PlatformTask,
    target: TargetServer,
    client: str | None = None,
    workers: int = 0,
    listen: str = "127.0.0.1:0",
) -> LoadSpec:
    """Describe a task's load for the generator. The last three arguments are `drive`'s options."""
    scenario, students = task.scenario, students_of(task)
    host, _, port = listen.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--listen {listen}: write HOST:PORT, as in 127.0.0.1:5557.")
    if not len(students.times):
        raise InputError("with this seed nobody arrives. Raise the rate.", key="arrivals")
    strategy, pools = scenario.strategies[task.name], scenario.platform.network.pools
    # A scenario's outage may be staged for real, and the students should wait it out.
    outage = max((one.duration for pool in pools.values() for one in pool.outages), default=0.0)
    slots = strategy.pretest.slots if strategy.pretest else 0
    return LoadSpec(
        url=target.url,
        students=students,
        platform=scenario.platform,
        first_kind=scenario.kinds_of(strategy)[0],
        length=min(strategy.longest or len(students.items), len(students.items)) + slots,
        until=scenario.until,
        client=client,
        import_paths=list(sys.path),
        workers=workers,
        listen=(host, int(port)),
        unreachable_after=UNREACHABLE_SECONDS + outage,
    )


def send_load(spec: LoadSpec) -> Measurement:
    """Run the load generator, and return what it measured. Ctrl-C ends the load early."""
    with tempfile.TemporaryDirectory(prefix="cat-sim-drive-") as folder:
        spec_file, records_file = Path(folder, SPEC_FILE), Path(folder, RECORDS_FILE)
        spec_file.write_bytes(cloudpickle.dumps(spec))
        records_file.touch()
        command = [sys.executable, "-m", "cat_sim.live.load.master", folder]
        # In a session of its own, Ctrl-C reaches only this process, which passes it on in order.
        process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        interrupted = True
        try:
            with suppress(KeyboardInterrupt):
                process.wait()
                interrupted = False
            with suppress(KeyboardInterrupt, subprocess.TimeoutExpired):
                process.communicate(timeout=_STOP_SECONDS)
        finally:
            process.kill()
            process.wait()
        return _measurement(list(_read_records(records_file)), interrupted)


def _read_records(file: Path) -> Iterator[Records]:
    with file.open(encoding="utf-8") as lines:
        # The last line of a killed process may be cut off.
        yield from (Records(**json.loads(line)) for line in lines if line.endswith("\n"))


def _measurement(batches: list[Records], interrupted: bool) -> Measurement:
    for batch in batches:
        if batch.refusal:
            raise InputError(batch.refusal)

    def table(name: str, columns: tuple[str, ...]) -> pd.DataFrame:
        rows = [row for batch in batches for row in getattr(batch, name)]
        return pd.DataFrame(rows, columns=columns)

    endings = {batch.ending for batch in batches}
    ending = next((one for one in _ENDINGS if one in endings), "broken")
    notes = list(dict.fromkeys(text for batch in batches for text in batch.notes))
    if (requests := table("requests", REQUEST_COLUMNS)).empty:
        if interrupted:
            raise KeyboardInterrupt
        raise CellError(" ".join(["the load generator ended before it sent a request.", *notes]))
    for text in notes:
        note(text)
    _note_trouble(batches)
    lags = np.array([lag for batch in batches for lag in batch.lags])
    lag = float(np.percentile(lags, 95))
    allowed = max(MAX_LAG_SECONDS, MAX_LAG_SHARE * requests["latency"].quantile(0.95))
    had_sockets = not any(batch.out_of_sockets for batch in batches)
    answers = table("answers", ANSWER_COLUMNS).sort_values(["arrival", "step"])
    return Measurement(
        sessions=table("sessions", SESSION_COLUMNS).sort_values("arrival"),
        requests=requests.sort_values("sent"),
        answers=answers,
        drive_metrics={
            "lag_p95": lag,
            "lag_max": float(lags.max()),
            "sound": float(lag <= allowed and had_sockets and ending != "broken"),
            "interrupted": float(interrupted),
            "unreachable": float(ending == "unreachable"),
            "broken": float(ending == "broken"),
        },
    )


def _note_trouble(batches: list[Records]) -> None:
    if causes := Counter(cause for batch in batches for cause in batch.failures):
        counted = (f"{cause} ({count:,})" for cause, count in causes.most_common())
        note(f"Attempts failed with: {listing(counted, most=5)}.")
    if count := sum(batch.out_of_sockets for batch in batches):
        note(f"{count:,} attempts failed because this machine ran out of sockets. Add --workers.")
    if count := sum(batch.stand_ins for batch in batches):
        note(
            f"{count:,} times the server asked an item that the scenario's student has no answer "
            "to. They answered as to another item. Give `data` the server's own bank to avoid that."
        )
    if any(batch.ending == "broken" for batch in batches):
        note("A process of the load generator failed, so some students were never sent.")
