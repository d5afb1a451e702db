"""Calling a rule, a first stage or a stop, and checking what it returns. It may be a user's."""

from dataclasses import replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Keys, Mask, blocks
from cat_sim.data.availability import Availability
from cat_sim.draws import StudentDraws, uniform_at
from cat_sim.errors import InputError
from cat_sim.jit import kernel
from cat_sim.protocols import TIE, FirstStage, ItemRule, StopRule, View, traits

_STRATEGY, _TIES, _ORDER = range(3)
_TEMPORARIES = 16
"""Blocks leave room for so many tables of scores, which then stay in the processor's cache."""


class BadResult(InputError):
    """A part of a strategy returned what the engine cannot use."""

    def __init__(self, part: object, found: str, wanted: str) -> None:
        self.problem = f"{found}. It must return {wanted}."
        super().__init__(f"{type(part).__module__}:{type(part).__qualname__} {self.problem}")

    def __reduce__(self) -> tuple[type, tuple[str, ...]]:
        return InputError, self.args


def best_items(
    rule: ItemRule, view: View, availability: Availability, draws: StudentDraws
) -> tuple[Ints, bool]:
    """Pick each student's best available item or -1, and say whether a draw broke any tie."""
    rule_draws, ties = draws.fork(_STRATEGY), draws.fork(_TIES).keys
    if (search := traits(rule).search) and (found := search(view, availability, rule_draws, ties)):
        return found
    items, any_tie = np.empty(len(view), np.int32), False
    for block in blocks(len(view), _TEMPORARIES * len(view.bank)):
        rows = np.arange(block.start, block.stop)
        part = replace(view.take(rows), allowed=availability.mask(rows, len(view.bank)))
        scores = checked_scores(rule, part, rule_draws.take(rows))
        items[rows], tied = _highest(scores, part.available, ties[rows])
        any_tie |= tied
    return items, any_tie


def scores_of(rule: ItemRule, view: View, draws: StudentDraws) -> Floats:
    """Return the scores by which `best_items` would pick, given the same draws."""
    return checked_scores(rule, view, draws.fork(_STRATEGY))


def bundles(stage: FirstStage, view: View, k: int, draws: StudentDraws) -> Ints:
    """Draw a stage of (B, k) items, padded with -1.

    The items are shuffled, so that the first few are a random part of them. Only a fixed form
    with `order: listed` keeps its order.
    """
    items = np.empty((len(view), k), np.int32)
    for rows in blocks(len(view), _TEMPORARIES * len(view.bank)):
        items[rows] = _checked_bundle(stage, view.take(rows), k, draws.take(rows).fork(_STRATEGY))
    positions = 0.0 if traits(stage).form_order == "listed" else draws.fork(_ORDER).uniform(k)
    order = np.argsort(positions + (items == NO_ITEM), axis=1, kind="stable")
    return np.take_along_axis(items, order, axis=1)


def random_items(available: Mask, draws: StudentDraws) -> Ints:
    """Pick an available item at random for each student, or -1."""
    return _highest(np.zeros(available.shape), available, draws.fork(_TIES).keys)[0]


def finished(stop: StopRule, view: View) -> Mask:
    done = np.asarray(stop.done(view))
    if done.shape != (len(view),) or done.dtype != bool:
        raise BadResult(stop, f"returned {done.dtype} of shape {done.shape}", "one bool a student")
    return done


def checked_scores(rule: ItemRule, view: View, draws: StudentDraws) -> Floats:
    scores = np.asarray(rule.scores(view, draws))
    if scores.shape != view.available.shape or scores.dtype.kind not in "fiub":
        found = f"returned {scores.dtype} of shape {scores.shape}"
        raise BadResult(rule, found, f"(students, items) = {view.available.shape} numbers")
    if (np.isnan(scores) & view.available).any():
        raise BadResult(rule, "returned NaN", "a number for every available item")
    return np.require(scores, float, ["C", "W"])


def _checked_bundle(stage: FirstStage, view: View, k: int, draws: StudentDraws) -> Ints:
    items = np.asarray(stage.choose(view, k, draws))
    if items.shape != (len(view), k) or items.dtype.kind not in "iu":
        found = f"returned {items.dtype} of shape {items.shape}"
        raise BadResult(stage, found, f"(students, k) = {(len(view), k)} item numbers")
    if ((items < NO_ITEM) | (items >= len(view.bank))).any():
        raise BadResult(stage, "chose an item outside the bank", f"numbers below {len(view.bank)}")
    ordered = np.sort(items, axis=1)
    if ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_ITEM)).any():
        raise BadResult(stage, "chose an item twice", "distinct items")
    if view.restricted:
        rows, columns = np.nonzero(items != NO_ITEM)
        if not view.available[rows, items[rows, columns]].all():
            wanted = "items of `view.available`, and -1 where too few are left"
            raise BadResult(stage, "chose an item that cannot be asked", wanted)
    return items


@kernel
def _highest(scores: Floats, available: Mask, keys: Keys) -> tuple[Ints, bool]:
    """Pick each row's highest score. Of tied items, the one with the highest uniform wins."""
    picks = np.full(len(scores), NO_ITEM, np.int32)
    any_tie = False
    for row in range(len(scores)):
        best = -np.inf
        for item in range(scores.shape[1]):
            if available[row, item] and scores[row, item] > best:
                best = scores[row, item]
        threshold = best - TIE * abs(best) if np.isfinite(best) else best
        highest = 0.0
        for item in range(scores.shape[1]):
            if available[row, item] and scores[row, item] >= threshold:
                any_tie |= highest > 0
                drawn = uniform_at(keys[row], item)
                if drawn > highest:
                    highest, picks[row] = drawn, item
    return picks, any_tie
