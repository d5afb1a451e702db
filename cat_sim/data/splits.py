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
"""The share of hidden answers that may be to items which then have few others to train on."""
_FEW_SHOWN = 0.1


@dataclass(frozen=True, eq=False)
class Split:
    new: Mask
    """For each student: the models never see them."""
    held_out: Mask
    """For each answer: only the scoring sees it."""
    past: Mask
    """For each answer: a known student gave it before, so the models train on it."""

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
        lots = draws.of("held out", answers.student).at(answers.item)
        ranks = answers.ranks(lots)
        if order is not None:
            from_last = answers.ranks(lots - np.unique(order, return_inverse=True)[1])
            if not _leaves_items_untrained(answers.item, from_last < withheld):
                ranks = from_last
        if listed is not None:
            spared = listed[answers.item] & ~known
            ranks = np.where(spared, counts, answers.ranks(ranks + spared * counts.astype(float)))
        return cls(new, ranks < hidden, known & (ranks >= withheld))

    def training(self, data: Dataset) -> Dataset:
        return data.where(self.past).take(np.flatnonzero(~self.new))


def _leaves_items_untrained(items: Ints, withheld: Mask) -> bool:
    """True of a fixed form, whose last items are the same for everyone."""
    untrained = np.bincount(items, ~withheld) < _FEW_SHOWN * np.bincount(items)
    return bool(untrained[items[withheld]].sum() > _MAX_UNTRAINED * withheld.sum())


def held_out_count(items: Ints, held_out: float) -> Ints:
    """How many of a student's items are held out: the nearest number that leaves one to ask."""
    return np.minimum(np.floor(held_out * items + 0.5).astype(int), items - 1)


def random_new_students(students: int, p_n: float, draws: Draws) -> Mask:
    """Whoever is new at one p_n is also new at every higher one."""
    return draws.of("new", np.arange(students)).uniform(1)[:, 0] < p_n


def stratified_new_students(answers: Answers, p_n: float, draws: Draws) -> Mask:
    """Like `newcomers`, with the share `p_n` of the students at every level of score."""
    # Multiples of the golden ratio fill the unit interval evenly along any run of ranks.
    start = draws.generator("new").random()
    turns = (start + _ranks_by_score(answers, draws) * (np.sqrt(5) - 1) / 2) % 1
    return turns.argsort().argsort() < round(p_n * len(answers))


def stratified_folds(answers: Answers, folds: int, draws: Draws) -> Ints:
    """Each student's fold. Students are dealt out in order of score, so the folds are alike."""
    return _ranks_by_score(answers, draws) % folds


def _ranks_by_score(answers: Answers, draws: Draws) -> Ints:
    score = answers.sums(answers.correct) / np.maximum(answers.counts, 1)
    ties = draws.of("fold", np.arange(len(answers))).uniform(1)[:, 0]
    return np.lexsort((ties, score)).argsort()
