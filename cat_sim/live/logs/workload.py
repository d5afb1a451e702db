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
        """Find the interval and the share of students that make one request for each sender."""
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
        pause = (clock[among].groupby(rows["student"]).shift(-1) - clock[among]).clip(lower=0)
        counts = (rows["kind"] == kind) & ~rows["failed"]
        return pause[counts[among] & (pause < LONGEST_PAUSE)].to_numpy()

    think, first = (pauses_after(k, rows["kind"].isin(KINDS)) for k in (NEXT_ITEM, FIRST_STAGE))
    # Those who did not get from the start to the end say little about the test's length.
    whole = (sessions["outcome"] == "completed") & ~sessions["under_way"]
    tests = rows[~rows["failed"] & rows["student"].isin(whole.index[whole])]
    tests = tests if len(tests) else rows[~rows["failed"]]
    each = tests["kind"].value_counts() / max(1, tests["student"].nunique())
    asked, stage = each.get(NEXT_ITEM, 0), int((rows["kind"] == FIRST_STAGE).any())
    if stage and (answer := steps.get("answer")):
        stage = max(1, round(each[answer[0]] / answer.count(answer[0]) - asked))
    elif len(first) and think.sum() > 0:
        stage = max(1, round(first.mean() / think.mean()))
    think = think if len(think) else first

    around = [LOGIN, *steps.get("start", ()), DIAGNOSIS, *steps.get("end", ())]
    pauses = {kind: pauses_after(kind, rows["kind"].notna()) for kind in around}
    mean_think = think.mean() if len(think) else 0
    shortest = max(_SHORTEST_PAUSE * mean_think, visits.stamps.resolution / 2)
    sampled_students = whole.index.isin(rows["student"]).sum()
    return LoggedWorkload(
        arrivals=np.sort(sessions.loc[~sessions["under_way"], "arrived"].to_numpy()),
        length=max(1, stage + round(asked)),
        stage=stage,
        think=think,
        pauses={
            kind: seconds
            for kind, seconds in pauses.items()
            if len(seconds) > sampled_students / 2 and np.median(seconds) > shortest
        },
    )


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
