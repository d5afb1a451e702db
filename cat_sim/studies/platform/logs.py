"""A platform's logs. They travel as compact records, and become tables a piece at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints, Labels, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.pool import ItemPool
from cat_sim.serving.records import OUTCOMES, Traffic
from cat_sim.serving.simulation import History
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.platform.measurement import items_lost, student_columns
from cat_sim.studies.tables import NamedTable

MAX_CONCEPTS_LOGGED = 32
_COLUMNS = 8
"""About how wide a log is, for cutting it into pieces."""
_VISIT_COLUMNS = [
    *("arrival", "student", "arrived", "outcome", "step", "item", "correct"),
    *("kind", "request_outcome", "sent", "latency", "score"),
]


@dataclass(frozen=True, eq=False)
class Logs:
    """The logs of one replication that are to be kept."""

    sessions: pd.DataFrame | None
    answers: tuple[Answers, Labels, ItemPool] | None
    """The answers of each arrival, their ids, and the items."""
    traffic: Traffic | None

    @classmethod
    def of(cls, history: History, metric_set: MetricSet, kept: Collection[str]) -> "Logs":
        pool = history.releases.stores[0].release.tracker.pool
        everyone = np.arange(len(history.times))
        ids = history.students.ids(everyone if {"sessions", "answers"} & {*kept} else everyone[:0])
        sessions = answers = None
        if "sessions" in kept:
            sessions = _sessions(history, ids, metric_set)
        if "answers" in kept and len(everyone):
            pieces = blocks(len(everyone), history.releases.stores[0].release.length)
            served = Answers.stack([history.releases.served(everyone[rows]) for rows in pieces])
            answers = served, ids, pool
        traffic = Traffic(history.kinds, history.times, history.visits, history.requests)
        return cls(sessions, answers, traffic if "requests" in kept else None)

    def pieces(self) -> Iterator[NamedTable]:
        if self.sessions is not None:
            yield "sessions", self.sessions
        if self.answers is not None:
            yield from (("answers", piece) for piece in _answers(*self.answers))
        if self.traffic is not None:
            for rows in blocks(len(self.traffic.requests), _COLUMNS):
                yield "requests", self.traffic.request_table(rows)


def example_visits(history: History, background: Collection[str]) -> pd.DataFrame:
    """Show the steps of those who waited least, typically and most, of all who made a request."""
    if not len(history.requests):
        return pd.DataFrame()
    chosen, rows = _choose_examples(history, background), []
    for arrival, student in zip(chosen, history.students.ids(chosen), strict=True):
        outcome = OUTCOMES[history.visits["outcome"][arrival]]
        who = arrival + 1, student, history.times[arrival], outcome
        answers = _answers_by_step(history, arrival)
        requests = _requests_by_step(history, arrival, background)
        for step in sorted({*answers, *requests}):
            item, correct, score = answers.get(step, (None,) * 3)
            for request in requests.get(step, [(None,) * 4]):
                rows.append((*who, step, item, correct, *request, score))
    return pd.DataFrame(rows, columns=_VISIT_COLUMNS).astype({"correct": "Int8", "score": "Int8"})


def _answers_by_step(history: History, arrival: int) -> dict[int, tuple[Any, ...]]:
    """Return each item shown, whether it got the top score, and its score. A new item has none."""
    pool, answers = history.releases.stores[0].release.tracker.pool, {}
    served = history.releases.served(np.array([arrival]), with_new=True)
    for step, (item, score) in enumerate(zip(served.item, served.correct, strict=True), 1):
        marks = (int(score == pool.top_scores[item]), score) if item < len(pool) else (None, None)
        answers[step] = str(pool.including_new.items[item]), *marks
    return answers


def _requests_by_step(
    history: History, arrival: int, background: Collection[str]
) -> dict[int, list[tuple[Any, ...]]]:
    """Return the kind, outcome, time sent and latency of each request that a student awaited."""
    theirs, requests = history.requests[history.requests["arrival"] == arrival], defaultdict(list)
    for one in sorted(theirs, key=lambda one: one["ended"] - one["latency"]):
        if (kind := history.kinds[one["kind"]]) not in background:
            times = one["ended"] - one["latency"], one["latency"]
            requests[int(one["step"]) + 1].append((kind, OUTCOMES[one["outcome"]], *times))
    return requests


def _choose_examples(history: History, background: Collection[str]) -> Ints:
    requests, students = history.requests, len(history.times)
    waited, has_requests = np.zeros(students), np.zeros(students, bool)
    awaited = np.array([kind not in background for kind in history.kinds])
    for rows in blocks(len(requests), _COLUMNS):
        whose = np.ascontiguousarray(requests["arrival"][rows])
        np.add.at(waited, whose, requests["latency"][rows] * awaited.take(requests["kind"][rows]))
        has_requests[whose] = True
    by_wait = np.flatnonzero(has_requests)[np.argsort(waited[has_requests], kind="stable")]
    return by_wait[np.unique([0, len(by_wait) // 2, len(by_wait) - 1])]


def _sessions(history: History, ids: Labels, metric_set: MetricSet) -> pd.DataFrame:
    visits, by_concept = history.visits, metric_set.bank.dimensions <= MAX_CONCEPTS_LOGGED
    return pd.DataFrame(
        {
            "arrival": np.arange(1, len(ids) + 1),
            "student": ids,
            "new": history.students.new,
            "outcome": pd.Categorical.from_codes(visits["outcome"], OUTCOMES),
            "arrived": history.times,
            **{name: visits[name] for name in ("admitted", "finished", "left")},
            "length": history.releases.scored(),
            "items_lost": items_lost(history),
            "fallback": visits["fallback"],
            "release": visits["release"],
            **student_columns(history, metric_set, by_concept),
            "stopped_by": pd.Categorical(history.releases.stopped_by()),
            "reconnects": visits["reconnects"].astype(np.int16),
        }
    )


def _answers(served: Answers, ids: Labels, pool: ItemPool) -> Iterator[pd.DataFrame]:
    for rows in blocks(len(served), _COLUMNS * int(served.counts.max())):
        piece = served.take(rows)
        items = pd.Categorical.from_codes(piece.item, pool.items).remove_unused_categories()
        yield pd.DataFrame(
            {
                "arrival": rows.start + piece.student + 1,
                "student": pd.Categorical(ids[rows])[piece.student],
                "step": np.arange(len(piece.item)) - piece.starts[piece.student] + 1,
                "item": items,
                "correct": (piece.correct == pool.top_scores[piece.item]).astype(np.int8),
                "score": piece.correct,
            }
        )
