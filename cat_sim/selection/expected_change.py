"""Selection by expected model change, which asks a tracker only for updates and predictions."""

from typing import ClassVar

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask, blocks
from cat_sim.data.answers import Answers
from cat_sim.data.options import Count
from cat_sim.draws import StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.base import Rule
from cat_sim.tracking import Tracker, as_tracker

_POSTERIOR_CELLS = 256
"""A guess at the size of an opaque posterior, which bounds how many are held at once."""


@register("rule", "expected_change")
class ExpectedChange(Rule):
    """Expected model change: the item whose answer is expected to move the predictions most.

    An item's score is the variance of a prediction over the item's possible scores, averaged over
    the watched predictions. It works with any tracker.
    """

    deterministic: ClassVar[bool] = True

    candidates: Count = 100
    """The most items to try. Of a larger bank, those with the least certain scores are tried."""
    targets: Count = 32
    """The predictions of at most this many items, spread evenly over the bank, are watched."""

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        tracker, items = as_tracker(view.tracker), len(view.bank)
        count = min(self.targets, items)
        targets, scores = np.arange(count) * items // count, np.zeros((len(view), items))
        tries = min(self.candidates, items) * (int(tracker.pool.top_scores.max()) + 1)
        for block in blocks(len(view), items + tries * (count + _POSTERIOR_CELLS)):
            some = view.take(block)
            wanted = _each_asked(len(some), np.arange(items))
            probabilities = tracker.probabilities(some.posterior, wanted)
            probabilities = probabilities.reshape(len(some), items, -1)
            tried = self._tried(probabilities, some.available)
            scores[block][tried] = _changes(tracker, some, tried, probabilities[tried], targets)
        return scores

    def _tried(self, probabilities: Floats, available: Mask) -> Mask:
        """Mark the available items with the least certain scores, up to `candidates` of them."""
        if available.shape[1] <= self.candidates:
            return available
        certainty = np.where(available, np.square(probabilities).sum(axis=2), np.inf)
        last = np.partition(certainty, self.candidates - 1, axis=1)[:, self.candidates - 1]
        return available & (certainty <= last[:, None])


def _changes(
    tracker: Tracker, view: View, tried: Mask, probabilities: Floats, targets: Ints
) -> Floats:
    """Score each tried pair of a student and an item. `probabilities` is (pairs, categories)."""
    (student, item), (pair, score) = np.nonzero(tried), np.nonzero(probabilities)
    if not len(pair):
        return np.empty(0)
    answers = Answers(np.arange(len(pair) + 1), item[pair], score)
    after = tracker.update(view.posterior.take(student[pair]), answers)
    predictions = np.zeros((*probabilities.shape, len(targets)))
    watched = tracker.chance(after, _each_asked(len(pair), targets))
    predictions[pair, score] = watched.reshape(len(pair), -1)
    # Measure changes from their mean, not from today's predictions. For a Bayesian tracker the two
    # are equal, but ICDM's predictions also drift with the mere number of answers.
    predictions -= np.einsum("pk,pkt->pt", probabilities, predictions)[:, None]
    return np.einsum("pk,pk->p", probabilities, np.square(predictions).mean(axis=2))


def _each_asked(students: int, items: Ints) -> Answers:
    table = np.tile(items, (students, 1))
    return Answers.from_table(table, np.zeros(table.shape, np.int8))
