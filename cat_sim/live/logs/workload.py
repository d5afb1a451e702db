"""What a log's students do: when they come, how long they think, and what else they send."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri

from cat_sim.arrays import Floats
from cat_sim.draws import Draws
from cat_sim.live.logs.kinds import DIAGNOSIS, FIRST_STAGE, ITEM_KINDS, LONGEST_PAUSE, NEXT_ITEM
from cat_sim.live.logs.paths import sample_rows
from cat_sim.live.logs.students import NOBODY
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.serving.records import KINDS, LOGIN

ASSUMED_THINK = (25.0, 0.6)
"""The median and the sigma of a lognormal."""

_ASSUMED_LENGTH = 20
_TESTS_DRAWN = 2000
_SHORTEST_PAUSE = 0.05
"""A pause below this share of the mean think time is the browser's, and not the student's."""


@dataclass(frozen=True, eq=False)
class LoggedWorkload:
    """The arrivals, the test's length and the think times, as a log shows or suggests them."""

    arrivals: Floats
    length: int
    stage: int
    """The items that a `first_stage` request gives, or 0."""
    think: Floats
    """The observed think times. It is empty if the log shows none."""
    pauses: dict[str, Floats] = field(default_factory=dict)
    """Kind -> the pauses that follow it, before the test or after it."""

    @classmethod
    def of(cls, visits: LoggedVisits) -> "LoggedWorkload":
        return _measure(visits) if visits.has_students else _assume(visits.requests)

    def fit_timer(self, senders: pd.Series) -> tuple[float, float]:
        """Find an interval and a share of students that give as many requests as the log has.

        `senders` has the student of each of the log's requests of one background kind.
        """
        students, named = len(self.arrivals), senders[senders != NOBODY]
        distinct_senders = min(students, named.nunique() + len(senders) - len(named))
        think = self.think
        if not len(think):
            median, sigma = ASSUMED_THINK
            think = median * np.exp(sigma * ndtri((np.arange(1000) + 0.5) / 1000))
        drawn = Draws().generator("tests").choice(think, (_TESTS_DRAWN, min(self.length, 200)))
        thinking = drawn.mean(axis=1) * self.length
        # One goes out each time that a student has thought for another interval.
        intervals = np.geomspace(1, max(1.0, 0.98 * thinking.max()), 1500)
        made = (thinking // intervals[:, None]).mean(axis=1)
        at = max(0, int((made * distinct_senders >= len(senders)).sum()) - 1)
        return float(intervals[at]), min(1.0, len(senders) / students / max(made[at], 1e-9))


def _measure(visits: LoggedVisits) -> LoggedWorkload:
    sessions, requests, steps = visits.sessions, visits.requests, visits.shape.steps
    rows = requests[sample_rows(requests["student"].to_numpy())]
    rows = rows[rows["kind"].isin(visits.shape.waited_for)]
    # On a clock that stands still while the student waits, what is left between requests is theirs.
    clock = rows["sent"] - (rows.groupby("student")["latency"].cumsum() - rows["latency"])

    def pauses_after(kind: str, among: pd.Series) -> Floats:
        """Return the student's own time from each served request of a kind to their next."""
        pause = (clock[among].groupby(rows["student"]).shift(-1) - clock[among]).clip(lower=0)
        is_served = (rows["kind"] == kind) & ~rows["failed"]
        return pause[is_served[among] & (pause < LONGEST_PAUSE)].to_numpy()

    of_the_test = rows["kind"].isin(KINDS)
    think, after_first_stage = (pauses_after(k, of_the_test) for k in (NEXT_ITEM, FIRST_STAGE))
    per_test = _requests_a_test(rows, sessions)
    next_items, stage = per_test.get(NEXT_ITEM, 0), int((rows["kind"] == FIRST_STAGE).any())
    # A first stage's size shows in the answers that are saved, or else in the time that it takes.
    if stage and (saves := steps.get("answer")):
        stage = max(1, round(per_test[saves[0]] / saves.count(saves[0]) - next_items))
    elif len(after_first_stage) and think.sum() > 0:
        stage = max(1, round(after_first_stage.mean() / think.mean()))
    think = think if len(think) else after_first_stage

    mean_think = think.mean() if len(think) else 0
    shortest = max(_SHORTEST_PAUSE * mean_think, visits.stamps.resolution / 2)
    students, pauses = sessions.index.isin(rows["student"]).sum(), {}
    for kind in (LOGIN, *steps.get("start", ()), DIAGNOSIS, *steps.get("end", ())):
        seconds = pauses_after(kind, rows["kind"].notna())
        if len(seconds) > students / 2 and np.median(seconds) > shortest:
            pauses[kind] = seconds
    arrivals = np.sort(sessions.loc[~sessions["under_way"], "arrived"].to_numpy())
    return LoggedWorkload(arrivals, max(1, stage + round(next_items)), stage, think, pauses)


def _requests_a_test(rows: pd.DataFrame, sessions: pd.DataFrame) -> pd.Series:
    """Count each kind's served requests in a mean test, among the whole tests if there are any."""
    served = rows[~rows["failed"]]
    is_whole = (sessions["outcome"] == "completed") & ~sessions["under_way"]
    of_whole_tests = served[served["student"].isin(sessions.index[is_whole])]
    tests = of_whole_tests if len(of_whole_tests) else served
    return tests["kind"].value_counts() / max(1, tests["student"].nunique())


def _assume(requests: pd.DataFrame) -> LoggedWorkload:
    """Guess at a log without students: each login is an arrival, or else every nth request."""
    served = requests if requests["failed"].all() else requests[~requests["failed"]]
    by_kind = served[served["kind"].isin([LOGIN, *KINDS])].groupby("kind", observed=True)["sent"]
    sent = {kind: np.sort(times.to_numpy()) for kind, times in by_kind}
    stage, asking = int(FIRST_STAGE in sent), sent.get(NEXT_ITEM, np.empty(0))
    arrivals = sent.get(LOGIN, sent.get(FIRST_STAGE))
    if arrivals is None:
        asking = np.sort(requests.loc[requests["kind"].isin(ITEM_KINDS), "sent"].to_numpy())
        each = round(len(asking) / len(sent[DIAGNOSIS])) if DIAGNOSIS in sent else 0
        arrivals = asking[:: each or _ASSUMED_LENGTH + 1]
    length = stage + round(len(asking) / len(arrivals)) - (DIAGNOSIS not in sent)
    return LoggedWorkload(arrivals, max(1, length), stage, np.empty(0))
