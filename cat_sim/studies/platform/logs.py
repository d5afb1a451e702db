"""The detailed tables. They travel as compact records, and become frames a piece at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Labels, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.serving.history import KINDS, OUTCOMES, Records
from cat_sim.serving.simulation import History
from cat_sim.studies.platform.measurement import mastery

MOST_CONCEPTS_LOGGED = 32
_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Logs:
    sessions: pd.DataFrame | None
    answers: tuple[Answers, Labels, Labels] | None
    """With the id of each arrival, and of each item."""
    requests: Records | None

    @classmethod
    def of(cls, history: History, kept: Collection[str]) -> "Logs":
        bank = history.releases.planners[0].release.tracker.bank
        everyone = np.arange(len(history.times))
        ids = history.callers.ids() if {"sessions", "answers"} & {*kept} else np.empty(0, object)
        sessions = answers = None
        if "sessions" in kept:
            sessions = _sessions(history, ids, bank)
        if "answers" in kept and len(everyone):
            pieces = blocks(len(everyone), history.releases.planners[0].release.length)
            served = Answers.stack([history.releases.served(everyone[rows]) for rows in pieces])
            answers = served, ids, bank.items
        return cls(sessions, answers, history.requests if "requests" in kept else None)

    def pieces(self) -> Iterator[tuple[str, pd.DataFrame]]:
        if self.sessions is not None:
            yield "sessions", self.sessions
        if self.answers is not None:
            yield from (("answers", piece) for piece in _answers(*self.answers))
        if self.requests is not None:
            for rows in blocks(len(self.requests), _COLUMNS):
                yield "requests", _requests(self.requests[rows])


def _sessions(history: History, ids: Labels, bank: Bank) -> pd.DataFrame:
    visits = history.visits
    diagnoses: dict[str, Floats] = {}
    if bank.dimensions <= MOST_CONCEPTS_LOGGED:
        columns = (f"mastery.{concept}" for concept in bank.concepts)
        diagnoses = dict(zip(columns, mastery(history).T, strict=True))
    return pd.DataFrame(
        {
            "arrival": np.arange(1, len(ids) + 1),
            "student": ids,
            "new": history.callers.new,
            "outcome": pd.Categorical.from_codes(visits["outcome"], OUTCOMES),
            "arrived": history.times,
            **{name: visits[name] for name in ("admitted", "finished", "left")},
            "length": visits["answered"],
            "items_lost": history.releases.planners[0].length - visits["answered"],
            "fallback": visits["fallback"],
            "release": visits["release"],
            **diagnoses,
        }
    )


def _answers(served: Answers, ids: Labels, items: Labels) -> Iterator[pd.DataFrame]:
    for rows in blocks(len(served), _COLUMNS * int(served.counts.max())):
        piece = served.take(rows)
        yield pd.DataFrame(
            {
                "arrival": rows.start + piece.student + 1,
                "student": pd.Categorical(ids[rows])[piece.student],
                "step": np.arange(len(piece.item)) - piece.starts[piece.student] + 1,
                "item": pd.Categorical.from_codes(piece.item, items).remove_unused_categories(),
                "correct": piece.correct,
            }
        )


def _requests(requests: Records) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "arrival": requests["arrival"] + 1,
            "step": requests["step"] + 1,
            "kind": pd.Categorical.from_codes(requests["kind"], KINDS),
            "outcome": pd.Categorical.from_codes(requests["outcome"], OUTCOMES),
            "sent": requests["ended"] - requests["latency"],
            **{name: requests[name] for name in ("latency", "wait")},
            **{name: requests[name].astype(np.int16) for name in ("attempts", "refused")},
        }
    )
