"""What `cat-sim drive` tells the load generator, and what it hears back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from cat_sim.live.students import DrivenStudents
from cat_sim.serving.options import Platform

Ending = Literal["finished", "interrupted", "unreachable", "broken"]
"""`broken` means that a process of the generator was lost."""

REQUEST_COLUMNS = (
    *("arrival", "step", "kind", "outcome", "sent", "latency"),
    *("attempts", "refused", "timeouts"),
)
SESSION_COLUMNS = (
    *("arrival", "student", "outcome", "arrived", "finished", "diagnosed", "left"),
    *("length", "reconnects"),
)
ANSWER_COLUMNS = ("arrival", "student", "step", "item", "score")

SPEC_FILE, RECORDS_FILE = "spec.pickle", "records.jsonl"


@dataclass(frozen=True, eq=False)
class LoadSpec:
    """The load to send, and where to send it."""

    url: str
    students: DrivenStudents
    platform: Platform
    """It says what a student's browser does: timeouts, retries, reconnections and autosaves."""
    first_kind: str
    """The kind of a test's first request."""
    length: int
    """The most items of the scenario's test. A request after that many is for the diagnosis."""
    until: float | None
    client: str | None
    """The user's `module:Class`."""
    import_paths: list[str]
    workers: int
    """The Locust workers to wait for. With 0, the one process sends all the load."""
    listen: tuple[str, int]
    unreachable_after: float
    """The seconds without any connection after which the server is given up."""


@dataclass
class Records:
    """A batch of what happened. Rows have the columns above, and times count from the start."""

    requests: list[Any] = field(default_factory=list)
    sessions: list[Any] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)
    """How late each arrival, and each end of a pause, was."""
    failures: list[str] = field(default_factory=list)
    """The cause of each failed attempt."""
    notes: list[str] = field(default_factory=list)
    stand_ins: int = 0
    """How many items were answered as another, since the student had no answer to them."""
    out_of_sockets: int = 0
    """How many attempts failed because this machine ran out of sockets."""
    ending: Ending | None = None
    refusal: str | None = None
    """The message about any bad input that kept the load from starting."""
