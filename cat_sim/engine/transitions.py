"""The engine: `start`, then `select` and `record` in turn. The caller owns the loop."""

from dataclasses import replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.release import Release
from cat_sim.engine.state import Offer, State, StopReason


def start(
    release: Release,
    draws: StudentDraws,
    past: Answers | None = None,
    covariates: Attributes | None = None,
    askable: Mask | None = None,
) -> State:
    """A student for each row of `draws`. They are all newcomers, or all have a `past`."""
    students = len(draws.keys)
    items, scores = (Answers.none(students) if past is None else past).table()
    return State(
        draws,
        items,
        scores,
        step=0,
        posterior=release.tracker.prior(students, covariates),
        digested=0,
        offered=np.full((students, 1), NO_ITEM, np.int32),
        askable=None if askable is None else np.require(askable, bool, ["C", "W"]),
        seat=np.arange(students),
        memory=release.selector.memory(students),
    )


def select(release: Release, state: State) -> tuple[State, Offer]:
    """What is left of each student's stage, or else their next stage, or the end of their test."""
    opens = state.offered[:, 0] == NO_ITEM
    if not opens.any():
        return state, Offer(state.offered, opens)
    state, stopping = _stopping(release, state)
    offered = state.offered.copy()
    if state.step >= release.length:
        offered[opens, 0] = StopReason.LENGTH
    if stopping is not None:
        offered[opens & stopping, 0] = StopReason.STOP_RULE
    rows = np.flatnonzero(offered[:, 0] == NO_ITEM)
    if not len(rows):
        return replace(state, offered=offered), Offer(offered, opens)

    state = state.informed(release.tracker)
    everyone = len(rows) == len(state)
    items, memory, drawn = release.selector.choose(release, state if everyone else state.take(rows))
    items = items[:, : release.length - state.step].astype(np.int32)
    items[items[:, 0] == NO_ITEM, 0] = StopReason.BANK_EXHAUSTED
    if not everyone:
        items = merged(offered, rows, items)
        if memory is not None and state.memory is not None:
            memory, theirs = state.memory.copy(), memory
            memory[rows] = theirs
    state = replace(state, offered=items, memory=state.memory if memory is None else memory)
    return state, Offer(items, opens, drawn)


def record(state: State, scores: Ints) -> State:
    """After each student's score on the first item on offer. Those who have ended must be gone."""
    return state.after(state.offered[:, 0], scores)


def _stopping(release: Release, state: State) -> tuple[State, Mask | None]:
    """Whom the stop rule would let go, unless a constraint is still owed an item."""
    if (stop := release.stop) is None:
        return state, None
    state = state.informed(release.tracker)
    # A stop rule makes a promise about the result, so it sees the posterior that is reported.
    reported = release.tracker.reported(state.posterior)
    done = picking.finished(stop, replace(release.view(state), belief=reported))
    if release.blueprint is not None:
        done = done & ~release.blueprint.owed(state.asked).any(axis=1)
    owed = release.selector.owes(release, state)
    return state, done if owed is None else done & ~owed


def merged(offered: Ints, rows: Ints, items: Ints) -> Ints:
    """`offered`, with `items` for the students in `rows`, who had none."""
    both = np.full((len(offered), max(offered.shape[1], items.shape[1])), NO_ITEM, np.int32)
    both[:, : offered.shape[1]] = offered
    both[rows, : items.shape[1]] = items
    return both
