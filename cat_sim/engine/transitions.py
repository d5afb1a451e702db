"""The steps of a test: `start`, and then `select` and `record` in turn. The caller has the loop."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.release import Release
from cat_sim.engine.state import State, StopReason, fill_rows


class Offer(NamedTuple):
    """How the items in `State.offered` came about."""

    opens: Mask
    """(B,) the student's items were chosen just now, and are not the rest of an earlier stage."""
    tied: bool = False
    """A random draw broke a tie, so students with equal histories need not get equal items."""


def start(
    release: Release,
    draws: StudentDraws,
    past: Answers | None = None,
    covariates: Attributes | None = None,
    askable: Mask | None = None,
) -> State:
    """Start a test for each row of `draws`. The students are all new, or all have a `past`."""
    students = len(draws.keys)
    items, scores = (Answers.none(students) if past is None else past).table()
    return State(
        draws,
        items,
        scores,
        step=0,
        posterior=release.tracker.prior(students, covariates),
        columns_in_posterior=0,
        offered=np.full((students, 1), NO_ITEM, np.int32),
        askable=None if askable is None else np.require(askable, bool, ["C", "W"]),
        askable_row=np.arange(students),
        memory=release.selector.initial_memory(students),
    )


def select(release: Release, state: State) -> tuple[State, Offer]:
    """Offer a new stage to each student who has finished theirs, or end their test."""
    opens = state.offered[:, 0] == NO_ITEM
    if not opens.any():
        return state, Offer(opens)
    offered = state.offered.copy()
    if state.step >= release.length:
        offered[opens, 0] = StopReason.LENGTH
    if release.stop is not None:
        state = state.update_posterior(release.tracker)
        offered[opens & _may_stop(release, state), 0] = StopReason.STOP_RULE
    rows = np.flatnonzero(offered[:, 0] == NO_ITEM)
    if not len(rows):
        return replace(state, offered=offered), Offer(opens)

    state = state.update_posterior(release.tracker)
    everyone = len(rows) == len(state)
    items, memory, tied = release.selector.choose(release, state if everyone else state.take(rows))
    items = items[:, : release.length - state.step].astype(np.int32)
    items[items[:, 0] == NO_ITEM, 0] = StopReason.BANK_EXHAUSTED
    if not everyone:
        items = fill_rows(offered, rows, items)
        if memory is not None and state.memory is not None:
            memory, changed = state.memory.copy(), memory
            memory[rows] = changed
    state = replace(state, offered=items, memory=state.memory if memory is None else memory)
    return state, Offer(opens, tied)


def record(state: State, scores: Ints) -> State:
    """Record each student's score on the first item on offer. No test may have ended yet."""
    return state.after(state.offered[:, 0], scores)


def _may_stop(release: Release, state: State) -> Mask:
    """Mark the tests that the stop rule would end, and that owe no constraint an item."""
    assert release.stop is not None
    # A stop rule makes a promise about the result, so it sees the posterior that is reported.
    reported = release.tracker.reported(state.posterior)
    done = picking.finished(release.stop, replace(release.view(state), belief=reported))
    if release.content is not None:
        done = done & ~release.content.owed(state.asked).any(axis=1)
    return done & np.logical_not(release.selector.must_go_on(state))
