"""The detailed tables. They travel as compact records, and become frames a piece at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cat_sim.arrays import Ints, Labels, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.pool import ItemPool
from cat_sim.serving.records import OUTCOMES, Traffic
from cat_sim.serving.simulation import History
from cat_sim.studies.metric_set import MetricSet
from cat_sim.studies.platform.measurement import by_student, items_lost

MAX_CONCEPTS_LOGGED = 32
_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Logs:
    sessions: pd.DataFrame | None
    answers: tuple[Answers, Labels, ItemPool] | None
    """With the id of each arrival."""
    traffic: Traffic | None

    @classmethod
    def of(cls, history: History, measuring: MetricSet, kept: Collection[str]) -> "Logs":
        pool = history.releases.stores[0].release.tracker.pool
        everyone = np.arange(len(history.times))
        ids = history.students.ids(everyone if {"sessions", "answers"} & {*kept} else everyone[:0])
        sessions = answers = None
        if "sessions" in kept:
            sessions = _sessions(history, ids, measuring)
        if "answers" in kept and len(everyone):
            pieces = blocks(len(everyone), history.releases.stores[0].release.length)
            served = Answers.stack([history.releases.served(everyone[rows]) for rows in pieces])
            answers = served, ids, pool
        traffic = Traffic(history.kinds, history.times, history.visits, history.requests)
        return cls(sessions, answers, traffic if "requests" in kept else None)

    def pieces(self) -> Iterator[tuple[str, pd.DataFrame]]:
        if self.sessions is not None:
            yield "sessions", self.sessions
        if self.answers is not None:
            yield from (("answers", piece) for piece in _answers(*self.answers))
        if self.traffic is not None:
            for rows in blocks(len(self.traffic.requests), _COLUMNS):
                yield "requests", self.traffic.request_table(rows)


def example_visits(history: History, background: Collection[str]) -> pd.DataFrame:
    """The steps of those who waited least, typically and most, of all who made a request."""
    requests, pool = history.requests, history.releases.stores[0].release.tracker.pool
    if not len(requests):
        return pd.DataFrame()
    students = len(history.times)
    waited, called = np.zeros(students), np.zeros(students, bool)
    awaited = np.array([kind not in background for kind in history.kinds])
    whose = np.ascontiguousarray(requests["arrival"])
    for rows in blocks(len(requests), _COLUMNS):
        latency = requests["latency"][rows] * awaited.take(requests["kind"][rows])
        np.add.at(waited, whose[rows], latency)
        called[whose[rows]] = True
    by_wait = np.flatnonzero(called)[np.argsort(waited[called], kind="stable")]
    chosen = by_wait[np.unique([0, len(by_wait) // 2, len(by_wait) - 1])]
    theirs, visits = history.releases.served(chosen, with_new=True), []
    for row, (arrival, student) in enumerate(
        zip(chosen, history.students.ids(chosen), strict=True)
    ):
        served = theirs.take(np.array([row]))
        answers = pd.DataFrame(_marks(served, pool.whole), dtype="Int8")
        answers.loc[served.item >= len(pool)] = pd.NA
        answers.insert(0, "item", pool.whole.items[served.item])
        own = history.request_table(np.flatnonzero(whose == arrival)).set_index("step")
        own = own[~own["kind"].isin(background)]
        own = own[["kind", "outcome", "sent", "latency"]].astype({"kind": str, "outcome": str})
        steps = answers.set_axis(answers.index + 1).astype({"item": str})
        steps = steps.join(own.rename(columns={"outcome": "request_outcome"}), how="outer")
        who = {
            "arrival": arrival + 1,
            "student": student,
            "arrived": history.times[arrival],
            "outcome": OUTCOMES[history.visits["outcome"][arrival]],
        }
        steps = steps.reset_index(names="step").sort_values(["step", "sent"], kind="stable")
        visits.append(steps.assign(**who)[[*who, *steps.columns.drop("score"), "score"]])
    return pd.concat(visits, ignore_index=True)


def _sessions(history: History, ids: Labels, measuring: MetricSet) -> pd.DataFrame:
    visits, by_concept = history.visits, measuring.bank.dimensions <= MAX_CONCEPTS_LOGGED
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
            **by_student(history, measuring, by_concept),
            "stopped_by": pd.Categorical(history.releases.stopped_by()),
            "reconnects": visits["reconnects"].astype(np.int16),
        }
    )


def _marks(answers: Answers, pool: ItemPool) -> dict[str, Ints]:
    """An answer is `correct` if it has its item's top score."""
    correct = answers.correct == pool.top_scores[answers.item]
    return {"correct": correct.astype(np.int8), "score": answers.correct}


def _answers(served: Answers, ids: Labels, pool: ItemPool) -> Iterator[pd.DataFrame]:
    for rows in blocks(len(served), _COLUMNS * int(served.counts.max())):
        piece = served.take(rows)
        yield pd.DataFrame(
            {
                "arrival": rows.start + piece.student + 1,
                "student": pd.Categorical(ids[rows])[piece.student],
                "step": np.arange(len(piece.item)) - piece.starts[piece.student] + 1,
                "item": pd.Categorical.from_codes(
                    piece.item, pool.items
                ).remove_unused_categories(),
                **_marks(piece, pool),
            }
        )
