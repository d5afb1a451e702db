"""A request log as visits: each student's requests, with their retries joined up."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints, Mask
from cat_sim.data.request_logs.requests import Requests, path_of
from cat_sim.errors import InputError, listing, note, suggestion
from cat_sim.live.comparison import Measurement
from cat_sim.live.logs import students
from cat_sim.live.logs.kinds import (
    DIAGNOSIS,
    FIRST_STAGE,
    IGNORED,
    ITEM_KINDS,
    NEXT_ITEM,
    VisitShape,
    infer_shape,
)
from cat_sim.live.logs.paths import path_templates, rename_categories, sample_rows
from cat_sim.live.logs.replay import Stamps
from cat_sim.live.logs.students import NOBODY
from cat_sim.serving.records import LOGIN, OUTCOMES

_MAX_OVERLAP = 0.05
_RETRY_SECONDS, _BACKGROUND_RETRY_SECONDS = 60, 5
_MAX_ATTEMPTS = 200
_EDGE_SECONDS = 600
"""A visit this near to either end of the log may have been cut off by it."""
_STUDENT_METRICS = ("arrivals", "completion_rate", "retries")
_LATENCY_METRICS = ("latency_mean", "latency_p50", "latency_p95", "latency_p99")


@dataclass(frozen=True, eq=False)
class LoggedVisits:
    """A request log, with a student and a kind for each of its requests."""

    source: str
    layout: str
    stamps: Stamps
    shape: VisitShape
    rows: pd.DataFrame
    """The log's rows that count, with `student`, `kind`, `sent`, `latency` and `failed`.

    They are in the order of their students, who are numbered from 0, or else `NOBODY`.
    """
    logged: pd.Series
    """The number of the log's rows for each path."""
    has_latencies: bool
    has_statuses: bool

    @classmethod
    def of(
        cls, log: Requests, chosen: Mapping[str, str], expected: Collection[str] = ()
    ) -> "LoggedVisits":
        """Find the visits in a log.

        `chosen` maps paths to the kinds that the user gave. `expected` are the kinds of request of
        a scenario that the log is to be compared with.
        """
        if log.kind is None and log.latency is None and log.status is None:
            raise InputError(
                f"{log.source} has no paths, latencies or statuses, so it seems to be no request "
                "log. Name its columns, as in --set columns.kind=HEADER. If each row is a student, "
                "give it to a scenario as `arrivals: {use: trace, file: ...}`."
            )
        stamps = Stamps(log.resolution, log.logged_at_end)
        for identified_by, ids in students.identities(log):
            rows, shape = _classify_rows(log, stamps, students.numbers_of(ids), chosen, expected)
            if identified_by == students.BY_COLUMN:
                break
            if students.stands_for_students(rows):
                note(f"{log.source} names no students, so they are told apart by {identified_by}.")
                break
        else:
            nobody = np.full(len(log.time), NOBODY, np.int32)
            rows, shape = _classify_rows(log, stamps, nobody, chosen, expected)
        for path in chosen:
            if not _resolve_chosen({path: ""}, shape.kinds):
                advice = suggestion(path, shape.kinds)
                raise InputError(f"--kind {path}: the log has no such path. {advice}")
        if not rows["kind"].isin(ITEM_KINDS).any():
            raise InputError(
                f"{log.source}: none of its requests seems to ask for an item. Say which does, as "
                f"in --kind {next(iter(shape.kinds))}=next_item."
            )
        logged = rows["path"].value_counts()
        rows = _rows_of_tests(log.source, students.assign_logins(rows), shape)
        if rows["student"].max() != NOBODY:
            _note_shared_ids(log.source, rows, log.resolution)
            _mark_first_and_last(rows, set(shape.kinds.values()), expected)
        rows["sent"] -= rows["sent"].min()
        timed, failed = log.latency is not None, log.failed is not None
        return cls(log.source, log.layout, stamps, shape, rows, logged, timed, failed)

    @property
    def kinds(self) -> dict[str, str]:
        return self.shape.kinds

    @property
    def has_students(self) -> bool:
        return bool(self.rows["student"].iloc[-1] != NOBODY)

    @cached_property
    def requests(self) -> pd.DataFrame:
        """The requests with their `attempts`. A row soon after a failure of its kind is a retry."""
        rows = self.rows.assign(attempts=np.uint8(1))
        failed = rows[rows["failed"] & (rows["student"] != NOBODY)]
        if failed.empty:
            return rows
        near = rows[rows["student"].isin(failed["student"])]
        near = near.assign(ended=near["sent"] + near["latency"])
        near = near.sort_values(["student", "kind"], kind="stable")
        last = near.groupby(["student", "kind"], observed=True)[["failed", "ended"]].shift()
        waited_for = near["kind"].isin(self.shape.waited_for)
        longest = np.where(waited_for, _RETRY_SECONDS, _BACKGROUND_RETRY_SECONDS)
        retry = last["failed"].eq(True) & (near["sent"] - last["ended"] < longest)
        joined = near.groupby((~retry).cumsum()).agg(
            ended=("ended", "max"), failed=("failed", "last"), attempts=("ended", "size")
        )
        first, rows = near.index[~retry], rows.copy()
        rows.loc[first, "latency"] = joined["ended"].to_numpy() - near.loc[first, "sent"]
        rows.loc[first, "failed"] = joined["failed"].to_numpy()
        attempts = joined["attempts"].clip(upper=_MAX_ATTEMPTS)
        rows.loc[first, "attempts"] = attempts.to_numpy(np.uint8)
        return rows.drop(near.index[retry]).reset_index(drop=True)

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """A row for each student's number. A test that is `under_way` began before the log."""
        requests, count = self.requests, self.rows["student"].iloc[-1] + 1
        waited = requests["kind"].isin(self.shape.waited_for) & (requests["student"] != NOBODY)
        student, sent, latency, failed = (
            requests[name].to_numpy()[waited] for name in ("student", "sent", "latency", "failed")
        )
        arrived, left, finished = np.full(count, np.inf), np.zeros(count), np.full(count, np.nan)
        np.minimum.at(arrived, student, sent)
        np.maximum.at(left, student, sent + latency)
        handing_in = (requests["kind"] == DIAGNOSIS).to_numpy()[waited]
        np.fmin.at(finished, student[handing_in], sent[handing_in])
        outcome = np.full(count, "unfinished", object)
        outcome[student[failed & (np.diff(student, append=count) > 0)]] = "abandoned"
        outcome[student[handing_in & ~failed]] = "completed"
        opened = np.zeros(count, bool)
        first_kinds = [LOGIN, FIRST_STAGE, *self.shape.steps.get("start", ())]
        opened[student[requests["kind"].isin(first_kinds).to_numpy()[waited]]] = True
        under_way = ~opened & (arrived < _EDGE_SECONDS) & (opened.sum() >= count / 4)
        if under_way.any():
            note(
                f"{self.source}: {under_way.sum():,} students were in mid-test when the log began, "
                "and do not count as arrivals."
            )
        order = np.argsort(np.where(under_way, np.inf, arrived), kind="stable")
        arrival = np.where(under_way, 0, np.argsort(order) + 1).astype(np.int32)
        times = {"arrived": arrived, "left": left, "finished": finished}
        return pd.DataFrame(
            {"arrival": arrival, **times, "outcome": outcome, "under_way": under_way}
        )

    def measurement(self) -> Measurement:
        """Return the log in the tables of a simulated run."""
        requests = self.requests
        outcome = requests["failed"].to_numpy(np.int8) * OUTCOMES.index("abandoned")
        requests = requests.assign(
            kind=requests["kind"].cat.remove_unused_categories(),
            outcome=pd.Categorical.from_codes(outcome, OUTCOMES),
        )
        if self.has_students:
            numbers = np.append(self.sessions["arrival"], np.int32(0))
            requests["arrival"] = numbers[requests["student"]]
        # Without students, a test's last request cannot be told from the others on its path.
        has_ends = self.has_students or DIAGNOSIS in self.kinds.values()
        unknown = (
            "timeouts",
            *(() if has_ends else (f"requests.{NEXT_ITEM}", f"requests.{DIAGNOSIS}")),
            *(() if self.has_students else _STUDENT_METRICS),
            *(() if self.has_latencies else _LATENCY_METRICS),
            *(() if self.has_statuses else ("error_rate", "retries")),
        )
        columns = ["arrival", "kind", "outcome", "sent", "latency", "attempts"]
        sessions = self.sessions.query("~under_way").drop(columns="under_way")
        return Measurement(
            sessions.sort_values("arrival"), requests.filter(columns), unknown=unknown
        )


def _classify_rows(
    log: Requests,
    stamps: Stamps,
    student: Ints,
    chosen: Mapping[str, str],
    expected: Collection[str],
) -> tuple[pd.DataFrame, VisitShape]:
    """Return the log's rows with their kinds, and the visits' shape. `student` numbers a visit."""
    one_path = pd.Categorical.from_codes(np.zeros(len(student), np.int8), ["request"])
    path = path_templates(one_path if log.kind is None else log.kind, log.method, student)
    latency = pd.Series(np.zeros(len(student)) if log.latency is None else log.latency, copy=False)
    if latency.hasnans:
        latency = latency.fillna(latency.groupby(path.codes).transform("median")).fillna(0.0)
    sent = stamps.sent(log.time, latency.to_numpy())
    failed = False if log.failed is None else log.failed
    columns = {"student": student, "path": path, "sent": sent, "latency": latency, "failed": failed}
    rows = students.sort_by_student(pd.DataFrame(columns, copy=False))
    del columns, sent
    chosen = _resolve_chosen(chosen, path.categories)
    rows["student"] = students.visit_numbers(rows, chosen)
    shape = infer_shape(rows, chosen, expected, log.resolution)
    kinds = rename_categories(rows["path"].array, map(shape.kinds.__getitem__, path.categories))
    missing = [kind for kind in (FIRST_STAGE, DIAGNOSIS) if kind not in kinds.categories]
    return rows.assign(kind=kinds.add_categories(missing)), shape


def _resolve_chosen(chosen: Mapping[str, str], paths: Collection[str]) -> dict[str, str]:
    """Match the user's paths to the log's. One without a method stands for all its methods."""
    bare = {path_of(path): kind for path, kind in chosen.items()}
    spellings = ((path, (path.partition(" ")[2], path)) for path in paths if bare)
    return {path: bare[one] for path, spelt in spellings for one in spelt if one in bare}


def _rows_of_tests(source: str, rows: pd.DataFrame, shape: VisitShape) -> pd.DataFrame:
    """Keep the rows that a scenario can stand for, with the test takers numbered from 0."""
    student, sent = rows["student"].to_numpy(), rows["sent"].to_numpy()
    dropped = (rows["kind"] == IGNORED).to_numpy()
    _note_left_out(source, rows, dropped, "files, health checks or ignored")
    waited_for = rows["kind"].isin(shape.waited_for).to_numpy()
    # Whoever only logs in is no student, unless that fails or the log ends first.
    cut_short = rows["failed"] | (sent > sent.max() - _EDGE_SECONDS)
    tries = rows["kind"].isin(ITEM_KINDS) | ((rows["kind"] == LOGIN) & cut_short)
    is_taker = np.zeros(student.max() + 2, bool)
    is_taker[student[tries.to_numpy()]] = True
    is_taker[NOBODY] = False
    if not is_taker.any():
        return rows.loc[~dropped].drop(columns="path").assign(student=np.int32(NOBODY))
    student = np.where(is_taker, np.cumsum(is_taker, dtype=np.int32) - 1, NOBODY)[student]
    # Other people's requests load the platform too, as long as a test is under way.
    stray = (student == NOBODY) & ~dropped
    of_takers = student != NOBODY
    spans = pd.Series(sent[of_takers]).groupby(student[of_takers]).agg(["min", "max"])
    began, ended = (np.searchsorted(np.sort(spans[end]), sent[stray]) for end in ("min", "max"))
    stray[stray] = waited_for[stray] | (began == ended)
    _note_left_out(source, rows, stray, "no part of any student's test")
    rows = rows.drop(columns="path").assign(student=student)
    if dropped.any() or stray.any():
        rows = rows[~(dropped | stray)]
    return rows if rows["student"].is_monotonic_increasing else students.sort_by_student(rows)


def _note_left_out(source: str, rows: pd.DataFrame, which: Mask, why: str) -> None:
    if which.any():
        counts = rows.loc[which, "path"].value_counts().loc[lambda count: count > 0]
        paths = listing((f"{path[:60] or '-'} ({count:,})" for path, count in counts.items()), 5)
        note(f"{source}: {which.sum():,} requests are left out as {why}: {paths}.")


def _note_shared_ids(source: str, rows: pd.DataFrame, resolution: float) -> None:
    asking = rows[
        sample_rows(rows["student"].to_numpy()) & rows["kind"].isin(ITEM_KINDS) & ~rows["failed"]
    ]
    before = asking.groupby("student")[["sent", "latency"]].shift()
    early = asking["sent"] < before["sent"] + before["latency"] - resolution - 1e-3
    if early.mean() > _MAX_OVERLAP:
        note(
            f"{source}: one student's requests for items often overlap. Several people may share "
            "an id, or the log may hold several runs. Choose another column with --set "
            "columns.student=HEADER, or some of the rows with --set where.HEADER=VALUE."
        )


def _mark_first_and_last(rows: pd.DataFrame, logged: set[str], expected: Collection[str]) -> None:
    """Where one path serves the whole test, give its first and last requests their own kinds."""
    lacks_first = FIRST_STAGE in expected and FIRST_STAGE not in logged
    if DIAGNOSIS in logged and not lacks_first:
        return
    asking = rows.loc[rows["kind"] == NEXT_ITEM, ["student", "failed"]]
    served = (~asking["failed"]).groupby(asking["student"])
    step, steps = served.cumsum() - ~asking["failed"], served.transform("sum")
    if DIAGNOSIS not in logged:
        ended_well = served.transform("last") & (steps > 1)
        rows.loc[asking.index[ended_well & (step == steps - 1)], "kind"] = DIAGNOSIS
    if lacks_first:
        rows.loc[asking.index[step == 0], "kind"] = FIRST_STAGE
