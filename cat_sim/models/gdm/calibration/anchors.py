"""Anchor items: those whose parameters are taken from an existing bank, and set the scale."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, listing, note

_ENOUGH = 5
"""So many anchors on one concept make a sound link."""
_MIN_ANSWERS_FOR_SPREAD = 1000


@dataclass(frozen=True, eq=False)
class Anchors:
    """The items of a dataset that a known bank has too."""

    items: Ints
    """The anchors' numbers in the data."""
    bank: Bank
    """The known bank with only those items, on the data's concepts."""

    @classmethod
    def of(cls, known: Bank, data: Dataset) -> "Anchors":
        """Find the items of `data` that `known` has, by id."""
        pool, position = data.pool, known.pool.position
        items = np.array([at for at, item in enumerate(pool.items) if item in position], np.int64)
        asked = np.bincount(data.answers.item, minlength=len(pool)) > 0
        if not asked[items].any():
            raise InputError(
                f"nobody answered an item of this bank, such as {listing(known.items[:3])}"
                f", so nothing links the scales. The answers are to {listing(pool.items, 3)}. "
                "Give the shared items the same ids in both.",
                key="anchor",
            )
        shared = known.take(np.array([position[one] for one in pool.items[items]]))
        bank = _on_concepts(shared, pool)
        _check_scores(bank, items, data)
        links = (bank.slopes != 0)[asked[items]].sum(axis=0)
        if (links == 0).any():
            note(
                "No anchor item that was answered needs these concepts, so their scale is that of "
                f"the students at hand: {listing(pool.concepts[links == 0])}."
            )
        if links.max() < _ENOUGH:
            note(f"Fewer than {_ENOUGH} anchor items link the scales, so the link is a weak one.")
        return cls(items, bank)

    @property
    def item_model(self) -> str:
        """The item model that most of the anchors follow."""
        models, slopes = self.bank.item_models, self.bank.packed.slope
        if (graded := np.count_nonzero(models == "graded")) > np.count_nonzero(models == "gpcm"):
            return "graded"
        if len(self.bank) > 1 and len(np.unique(slopes)) == 1 and not (graded or self.guessed):
            return "rasch"
        return "gpcm" if self.bank.polytomous else "3pl" if self.guessed else "2pl"

    @property
    def guessed(self) -> bool:
        """Whether at least half of the right-or-wrong anchors have a lower asymptote."""
        lower = self.bank.lower[self.bank.pool.top_scores == 1]
        return len(lower) > 0 and bool(np.mean(lower > 0) >= 0.5)

    def determine_spread(self, answers: Answers) -> bool:
        """Whether their answers are enough to estimate each concept's SD and the correlations.

        From too few, an SD can fall to 0, and the new items' slopes then run off to infinity.
        """
        needs = self.bank.pool.needs
        asked = np.bincount(answers.item, minlength=self.items.max() + 1)[self.items]
        has_new_concept = not needs.any(axis=0).all()
        return has_new_concept or bool(np.median(asked @ needs) >= _MIN_ANSWERS_FOR_SPREAD)

    def impose_on(self, pool: ItemPool) -> ItemPool:
        """Give each anchor in a pool the concepts and the scores that it has in its own bank."""
        needs, top = pool.needs.copy(), pool.top_scores.astype(np.int64)
        needs[self.items], top[self.items] = self.bank.pool.needs, self.bank.pool.top_scores
        return replace(pool, needs=needs).with_top_scores(top)


def _on_concepts(bank: Bank, pool: ItemPool) -> Bank:
    """Restate a bank on a pool's concepts, which are matched by name unless there is just one."""
    if bank.dimensions == len(pool.concepts) == 1:
        return replace(bank, concepts=pool.concepts)
    same = bank.concepts[:, None] == pool.concepts
    if (lost := bank.pool.needs.any(axis=0) & ~same.any(axis=1)).any():
        raise InputError(
            f"its items need {listing(bank.concepts[lost])}, and the answers' concepts are "
            f"{listing(pool.concepts)}. Give a Q-matrix that names the concepts as the bank does.",
            key="anchor",
        )
    correlation = same.T @ bank.correlation @ same
    np.fill_diagonal(correlation, 1)
    return replace(bank, concepts=pool.concepts, slopes=bank.slopes @ same, correlation=correlation)


def _check_scores(bank: Bank, items: Ints, data: Dataset) -> None:
    highest = np.zeros(len(data.pool), np.int8)
    np.maximum.at(highest, data.answers.item, data.answers.correct)
    if len(above := np.flatnonzero(highest[items] > bank.pool.top_scores)):
        first = above[0]
        raise InputError(
            f"its item {bank.items[first]} has the scores 0 to "
            f"{bank.pool.top_scores[first]}, but the answers have a {highest[items[first]]}. "
            "Correct the answers, or set `lowest_score` if they are counted from 1.",
            key="anchor",
            option="lowest_score",
        )
