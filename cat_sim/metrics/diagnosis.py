"""Whether mastery agrees with answers: the two interpretability measures of the ICDM paper."""

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.metrics.metric import metric
from cat_sim.metrics.tally import SHARE, Terms
from cat_sim.metrics.tested import Tested

_NEEDS = ("everyone", "right_or_wrong")


@metric("DOA", "", "higher", SHARE, _NEEDS)
def doa(tested: Tested) -> Terms:
    return _degree_of_agreement(tested.scorer.scored, tested.mastery, tested.pool.needs)


@metric("DOA@10", "", "higher", SHARE, _NEEDS)
def doa_at_10(tested: Tested) -> Terms:
    top = most_answered(tested.answers, tested.pool.needs, 10)
    mastery, needs = tested.mastery[:, top], tested.pool.needs[:, top]
    return _degree_of_agreement(tested.scorer.scored, mastery, needs)


@metric("inconsistency", "", "lower", SHARE, _NEEDS)
def inconsistency(tested: Tested) -> Floats:
    """Measure the gap in mastery between a student and the one whose answers are most alike."""
    mastery, closest = tested.mastery, tested.scorer.nearest_neighbors
    rows = np.flatnonzero(closest != np.arange(len(closest)))
    gaps = np.full(len(mastery), np.nan)
    gaps[rows] = np.abs(mastery[rows] - mastery[closest[rows]]).mean(axis=1)
    return gaps


def most_answered(answers: Answers, needs: Mask, count: int) -> Ints:
    """Return the `count` concepts with the most answers."""
    answered = np.bincount(answers.item, minlength=len(needs)) @ needs
    return np.argsort(-answered, kind="stable")[:count]


def _degree_of_agreement(scored: Answers, mastery: Floats, needs: Mask) -> Terms:
    """Measure the share of agreeing pairs, averaged over the concepts that have any pair.

    A concept's pairs are two students of unequal mastery with opposite answers to one of its items.
    A pair agrees if the one who was right has the higher mastery.
    """
    from scipy.sparse import csr_array  # Slow to import, and only this study needs it.

    links = csr_array(needs)[scored.item].tocoo()
    student, concept = scored.student[links.row], links.col
    item_concept = scored.item[links.row] * np.int64(needs.shape[1]) + concept
    right = scored.correct[links.row].astype(bool)
    agreeing, pairs = _count_pairs(item_concept, mastery[student, concept], right)
    totals = np.bincount(concept, pairs, needs.shape[1])
    if not totals.any():
        return Terms(np.zeros(len(scored)), 0.0)
    shares = np.bincount(concept, agreeing, len(totals)) / totals.clip(1)
    # Each pair is in the totals twice, and moves the share once for each of its students.
    moves = 2 * (agreeing - shares[concept] * pairs) / totals[concept].clip(1)
    influence = np.bincount(student, moves, len(scored)) / np.count_nonzero(totals)
    counted = scored.counts > 0
    portions = counted * shares[totals > 0].mean() + counted.sum() * influence
    return Terms(portions, counted.astype(float))


def _count_pairs(group: Ints, mastery: Floats, right: Mask) -> tuple[Ints, Ints]:
    """Count each entry's agreeing pairs, and all its pairs, with the entries of its group."""
    order = np.lexsort((mastery, group))
    group, mastery, right = group[order], mastery[order], right[order]
    starts_group = np.diff(group, prepend=-1) != 0
    first, end = _runs(starts_group)
    first_tied, end_tied = _runs(starts_group | (np.diff(mastery, prepend=0) != 0))
    # before[0] counts the right answers before each place, and before[1] the wrong ones.
    before = np.pad(np.cumsum([right, ~right], axis=1), [(0, 0), (1, 0)])
    side = right.astype(int)
    below = before[side, first_tied] - before[side, first]
    above = before[side, end] - before[side, end_tied]
    unsorted = np.argsort(order)
    return np.where(right, below, above)[unsorted], (below + above)[unsorted]


def _runs(starts: Mask) -> tuple[Ints, Ints]:
    """Return where the run of each place starts, and where it ends."""
    bounds, run = np.append(np.flatnonzero(starts), len(starts)), np.cumsum(starts) - 1
    return bounds[run], bounds[run + 1]
