"""A request log as visits: each student's requests, with their retries joined up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.data.readers.requests import Requests
from cat_sim.draws import Draws
from cat_sim.errors import InputError, note
from cat_sim.live.logs.kinds import BLOCKING, IGNORED, kinds_of, without_ids
from cat_sim.live.measurement import Measurement

_MAX_OVERLAP = 0.05
_OF_STUDENTS = ("arrivals", "completion_rate", "retries")
_OF_LATENCY = ("latency_mean", "latency_p50", "latency_p95", "latency_p99")


@dataclass(frozen=True, eq=False)
class LoggedVisits:
    log: Requests
    kinds: dict[str, str]
    """Path -> kind."""
    rows: pd.DataFrame
    """Every row of the log, with `student`, `kind`, `sent`, `latency` and `failed`."""

    @classmethod
    def of(
        cls, log: Requests, chosen: Mapping[str, str], expected: Collection[str] = ()
    ) -> "LoggedVisits":
        """`expected` are the kinds of request of the scenario that the log is compared with."""
        if log.kind is None and log.latency is None and log.status is None:
            raise InputError(
                f"{log.source} has no paths, latencies or statuses, so it seems to be no request "
                "log. Name its columns, as in --set columns.kind=HEADER. If each row is a student, "
                "give it to a scenario as `arrivals: {use: trace, file: ...}`."
            )
        latency = np.zeros(len(log.time)) if log.latency is None else log.latency
        sent = _spread_out(log.time, log.resolution) - np.nan_to_num(latency) * log.logged_at_end
        rows = pd.DataFrame({"sent": sent - sent.min(), "latency": latency})
        rows["student"] = "" if log.student is None else np.asarray(log.student)
        rows["path"] = "request" if log.kind is None else np.asarray(log.kind)
        rows["path"] = without_ids(rows["path"])
        rows["failed"] = False if log.failed is None else log.failed
        rows["latency"] = rows["latency"].fillna(
            rows.groupby("path")["latency"].transform("median")
        )
        rows["latency"] = rows["latency"].fillna(0.0)
        kinds = kinds_of(rows, chosen, expected)
        rows["kind"] = rows["path"].map(kinds)
        if not rows["kind"].isin(["first_stage", "next_item"]).any():
            raise InputError(
                f"{log.source}: none of its requests seems to ask for an item. Say which does, as "
                f"in --kind {next(iter(kinds))}=next_item."
            )
        takers = rows.loc[rows["kind"].isin(BLOCKING), "student"]
        if (takers != "").any():
            rows.loc[~rows["student"].isin(takers[takers != ""]), "kind"] = IGNORED
            _check_students(log.source, rows, log.resolution)
            _tell_visits_apart(rows)
            _tell_ends_apart(rows, set(kinds.values()), expected)
        else:
            rows["student"] = ""
        return cls(log, kinds, rows)

    @property
    def has_students(self) -> bool:
        return bool((self.rows["student"] != "").any())

    def requests(self) -> pd.DataFrame:
        """As in requests.parquet. A student's row after a failure of the same kind is a retry."""
        rows = self.rows[self.rows["kind"] != IGNORED]
        rows = rows.assign(ended=rows["sent"] + rows["latency"])
        own = [rows["student"], rows["kind"]]
        retry = rows["failed"].groupby(own).shift(fill_value=False) & self.has_students
        number = pd.Series(np.arange(len(rows)), rows.index).mask(retry).groupby(own).ffill()
        requests = rows.groupby(number).agg(
            student=("student", "first"),
            kind=("kind", "last"),
            sent=("sent", "min"),
            ended=("ended", "max"),
            failed=("failed", "last"),
            attempts=("sent", "size"),
        )
        return requests.reset_index(drop=True).assign(
            outcome=lambda table: np.where(table["failed"], "abandoned", "completed"),
            latency=lambda table: table["ended"] - table["sent"],
        )

    def measurement(self) -> Measurement:
        requests = self.requests()
        sessions = _sessions(requests[requests["student"] != ""])
        if self.has_students:
            requests["arrival"] = requests["student"].map(sessions.set_index("student")["arrival"])
        unknown = (
            "timeouts",
            *(() if self.has_students else _OF_STUDENTS),
            *(_OF_LATENCY if self.log.latency is None else ()),
            *(("error_rate", "retries") if self.log.failed is None else ()),
        )
        columns = ["arrival", "kind", "outcome", "sent", "latency", "attempts"]
        return Measurement(sessions, requests.filter(columns), unknown=unknown)


def _spread_out(times: Floats, resolution: float) -> Floats:
    """Rounded times get a place within their second, in the order of their rows."""
    within = resolution * Draws().generator("log").random(len(times))
    return np.sort(times + within)


def _check_students(source: str, rows: pd.DataFrame, resolution: float) -> None:
    asking = rows[rows["kind"].isin(["first_stage", "next_item"]) & ~rows["failed"]]
    gaps = asking.groupby("student")["sent"].diff()
    if (
        gaps < asking.groupby("student")["latency"].shift() - resolution - 1e-3
    ).mean() > _MAX_OVERLAP:
        note(
            f"{source}: one student's requests for items often overlap. Several people may share "
            "an id, or the log may hold several runs. Choose another column with --set "
            "columns.student=HEADER, or some of the rows with --set where.HEADER=VALUE."
        )


def _tell_visits_apart(rows: pd.DataFrame) -> None:
    """Whoever asks for items after their diagnosis has come again, as a load test's threads do."""
    ended = (rows["kind"] == "diagnosis") & ~rows["failed"]
    earlier = ended.groupby(rows["student"]).cumsum() - ended
    asks = rows["kind"].isin(["first_stage", "next_item"])
    is_a_test = asks.groupby([rows["student"], earlier]).transform("any")
    visit = earlier.where(is_a_test).groupby(rows["student"]).ffill().fillna(0).astype(int)
    rows.loc[visit > 0, "student"] += "#" + (visit[visit > 0] + 1).astype(str)


def _tell_ends_apart(rows: pd.DataFrame, logged: set[str], expected: Collection[str]) -> None:
    """Where one path serves the whole test, its first and last requests are kinds of their own."""
    asking = rows[rows["kind"] == "next_item"]
    served = (~asking["failed"]).groupby(asking["student"])
    step, steps = served.cumsum() - ~asking["failed"], served.transform("sum")
    if "diagnosis" not in logged:
        ended_well = served.transform("last") & (steps > 1)
        rows.loc[asking.index[ended_well & (step == steps - 1)], "kind"] = "diagnosis"
    if "first_stage" in expected and "first_stage" not in logged:
        rows.loc[asking.index[step == 0], "kind"] = "first_stage"


def _sessions(requests: pd.DataFrame) -> pd.DataFrame:
    waited_for = requests[requests["kind"].isin(BLOCKING)]
    visits = waited_for.groupby("student")
    last = waited_for[waited_for["kind"] == "diagnosis"]
    sessions = visits.agg(arrived=("sent", "min"), left=("ended", "max"))
    sessions["finished"] = last.groupby("student")["sent"].min()
    completed = sessions.index.isin(last.loc[~last["failed"], "student"])
    sessions["outcome"] = np.select(
        [completed, visits["failed"].last().to_numpy(bool)],
        ["completed", "abandoned"],
        "unfinished",
    )
    sessions = sessions.sort_values("arrived").reset_index()
    sessions.insert(0, "arrival", np.arange(1, len(sessions) + 1))
    return sessions
