"""Which students are new, and which answers are hidden."""

from dataclasses import dataclass

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.draws import Draws

RECORDED_HELD_OUT = 0.2
"""The share of recorded answers that is hidden, unless a scenario says otherwise."""

_MAX_UNTRAINED = 0.25
"""At most this share of the hidden answers may be to items that are left untrained."""
_MIN_TRAINED = 0.1
"""An item is untrained if less than this share of its answers is left to train on."""


@dataclass(frozen=True, eq=False)
class Split:
    """A division of a dataset into what the models train on and what they are tested on.

    Attributes:
        new: (students,) The new students, whom no model sees in training. The others are known.
        held_out: (answers,) The answers that only score predictions.
        past: (answers,) The earlier answers of known students, which the models train on.
    """

    new: Mask
    held_out: Mask
    past: Mask

    @classmethod
    def draw(
        cls,
        answers: Answers,
        new: Mask,
        held_out: float,
        draws: Draws,
        past: float | None = None,
        order: Floats | None = None,
        listed: Mask | None = None,
    ) -> "Split":
        """Hold out a share of each new student's answers, and leave the known students' whole.

        With `past`, the known students have answers held out too, and that share of theirs is
        their past. With the answers' `order`, the last ones are held out and the first are the
        past: a platform chose each item from the answers before it, so a likelihood is valid
        only on a record without gaps. The `listed` items of forms and panels are never held out
        from a new student.
        """
        counts, known = answers.counts[answers.student], ~new[answers.student]
        hidden = held_out_count(counts, held_out) * (past is not None or ~known)
        withheld = hidden
        if past is not None:
            withheld = np.maximum(hidden, known * (counts - np.rint(past * counts)))
        uniforms = draws.of("held out", answers.student).at(answers.item)
        ranks = answers.ranks(uniforms)
        if order is not None:
            from_last = answers.ranks(uniforms - np.unique(order, return_inverse=True)[1])
            if not _leaves_items_untrained(answers.item, from_last < withheld):
                ranks = from_last
        if listed is not None:
            spared = listed[answers.item] & ~known
            ranks = np.where(spared, counts, answers.ranks(ranks + spared * counts.astype(float)))
        return cls(new, ranks < hidden, known & (ranks >= withheld))

    def training(self, data: Dataset) -> Dataset:
        """Select the known students, with their past answers."""
        return data.where(self.past).take(np.flatnonzero(~self.new))


def _leaves_items_untrained(items: Ints, withheld: Mask) -> bool:
    """Tell whether many hidden answers are to items that nobody trains, as on a fixed form."""
    untrained = np.bincount(items, ~withheld) < _MIN_TRAINED * np.bincount(items)
    return bool(untrained[items[withheld]].sum() > _MAX_UNTRAINED * withheld.sum())


def held_out_count(items: Ints, held_out: float) -> Ints:
    """Round the share `held_out` of a student's items to a count that leaves one to ask."""
    return np.minimum(np.floor(held_out * items + 0.5).astype(int), items - 1)


def random_new_students(students: int, p_n: float, draws: Draws) -> Mask:
    """Make each student new with probability `p_n`. They stay new at any higher `p_n`."""
    return draws.of("new", np.arange(students)).uniform(1)[:, 0] < p_n


def stratified_new_students(answers: Answers, p_n: float, draws: Draws) -> Mask:
    """Make the share `p_n` of the students new at every level of score."""
    # Multiples of the golden ratio fill the unit interval evenly along any run of ranks.
    start = draws.generator("new").random()
    turns = (start + _ranks_by_score(answers, draws) * (np.sqrt(5) - 1) / 2) % 1
    return turns.argsort().argsort() < round(p_n * len(answers))


def stratified_folds(answers: Answers, folds: int, draws: Draws) -> Ints:
    """Deal the students into folds in order of their scores, so that the folds are alike."""
    return _ranks_by_score(answers, draws) % folds


def _ranks_by_score(answers: Answers, draws: Draws) -> Ints:
    score = answers.sums(answers.correct) / np.maximum(answers.counts, 1)
    ties = draws.of("fold", np.arange(len(answers))).uniform(1)[:, 0]
    return np.lexsort((ties, score)).argsort()
