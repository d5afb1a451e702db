"""Whose each request of a log is, and where one visit of theirs ends and the next begins."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints
from cat_sim.data.request_logs.requests import Requests
from cat_sim.live.logs.kinds import DIAGNOSIS, ITEM_KINDS
from cat_sim.live.logs.paths import LAST_NAME, STATIC, TIMER_NAME, ids_in
from cat_sim.serving.records import LOGIN

NOBODY = -1
BY_COLUMN = "their ids"

_LONGEST_ABSENCE = 4 * 3600
_LONGEST_LOGIN = 600


def identities(log: Requests) -> Iterator[tuple[str, pd.Categorical]]:
    """Yield what may tell students apart, the surest first, with each row's value or ''."""
    if log.student is not None:
        yield BY_COLUMN, log.student
    if log.client is not None:
        yield "their addresses", log.client
    if log.kind is not None:
        yield "the id in their paths", ids_in(log.kind)


def numbers_of(ids: pd.Categorical) -> Ints:
    return np.where(ids == "", NOBODY, ids.codes).astype(np.int32)


def stands_for_students(rows: pd.DataFrame) -> bool:
    """Return whether each `student` logs in or hands in about once, unlike a school's address."""
    served = rows[(rows["student"] != NOBODY) & ~rows["failed"]]
    takers = served.loc[served["kind"].isin(ITEM_KINDS), "student"].unique()
    ends = served[served["student"].isin(takers)]["kind"].value_counts()
    most = ends[ends.index.isin([LOGIN, DIAGNOSIS])].max()
    return len(takers) > 1 and 0.5 <= most / len(takers) <= 1.1


def visit_numbers(rows: pd.DataFrame, chosen: Mapping[str, str]) -> Ints:
    """Number the visits in rows that are in the order of their students.

    Whoever starts again after a test, as a load test's threads do, makes another visit.
    """
    student, path = rows["student"].to_numpy(), rows["path"].array
    is_first = np.diff(student, prepend=NOBODY) != 0
    begins = is_first | (np.diff(rows["sent"].to_numpy(), prepend=0) > _LONGEST_ABSENCE)
    counts = path[student != NOBODY].value_counts()
    counts = counts[[not (TIMER_NAME.search(p) or STATIC.search(p)) for p in counts.index]]
    # A path that is as common as the items is the saving of an answer, whatever it is called.
    once = counts[(counts >= is_first.sum() / 10) & (counts <= counts.max() / 1.9)].index
    if last := [one for one in once if LAST_NAME.search(chosen.get(one, one))]:
        firsts = path[is_first].value_counts()
        restarts = np.flatnonzero(path.isin(firsts.index[firsts >= firsts.max() / 2]))
        ended = np.cumsum(path.isin(last) & ~rows["failed"].to_numpy(), dtype=np.int32)
        begins[restarts[1:][np.diff(ended[restarts]) > 0]] = True
    numbers = np.cumsum(begins & (student != NOBODY)) - 1
    return np.where(student == NOBODY, NOBODY, numbers).astype(np.int32)


def assign_logins(rows: pd.DataFrame) -> pd.DataFrame:
    """Give each login that has no student to one whose first request comes soon after it."""
    student, is_login = rows["student"].to_numpy().copy(), (rows["kind"] == LOGIN).to_numpy()
    anonymous = np.flatnonzero(is_login & (student == NOBODY) & ~rows["failed"].to_numpy())
    without = (student != NOBODY) & ~np.isin(student, student[is_login])
    firsts = rows[without & (np.diff(student, prepend=NOBODY) != 0)].sort_values("sent")
    if not len(anonymous) or firsts.empty:
        return rows
    anonymous = anonymous[np.argsort(rows["sent"].to_numpy()[anonymous], kind="stable")]
    sent, first = rows["sent"].to_numpy()[anonymous], firsts["sent"].to_numpy()
    rank = np.arange(len(firsts))
    # Each student takes the latest login before them that no later student has taken.
    latest = np.searchsorted(sent, first, "right") - 1
    taken = np.minimum.accumulate((latest - rank)[::-1])[::-1] + rank
    near = (taken >= 0) & (first - sent[np.maximum(taken, 0)] < _LONGEST_LOGIN)
    student[anonymous[taken[near]]] = firsts["student"].to_numpy()[near]
    return sort_by_student(rows.assign(student=student))


def sort_by_student(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort rows by student, and keep their order otherwise. Rows without one come first."""
    return rows.take(np.argsort(rows["student"].to_numpy(), kind="stable")).reset_index(drop=True)
