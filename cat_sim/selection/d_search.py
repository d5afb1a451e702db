"""The D-rule's best item by branch and bound, compiled.

An item scores w * a' C a, which is at most |a|^2 / 4 times a bound on C. So items are tried from
the longest slope vector down, until none that is left can win. The answer is exact, in float64.
"""

from functools import lru_cache

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask, inlined, kernel
from cat_sim.data.bank import Bank, PackedBank, information_at, logit_at, variance_along
from cat_sim.protocols import TIE, TIED, View

_EVERYTHING = np.empty((0, 0), bool)

# Wider than the engine's ties, so that whatever it would call level is left to it.
_NEARLY = 1 - 10 * TIE


def best_by_d_rule(view: View) -> Ints:
    allowed = _EVERYTHING if view.allowed is None else view.allowed
    belief = view.belief
    return _search(*_by_length(view.bank), belief.mean, belief.covariance, view.items, allowed)


@lru_cache(maxsize=8)
def _by_length(bank: Bank) -> tuple[PackedBank, Ints, Floats, int]:
    lengths = (bank.slopes**2).sum(axis=1)
    order = np.argsort(-lengths)
    ordered = Bank.of(
        bank.slopes[order], bank.intercepts[order], lower=bank.lower[order], upper=bank.upper[order]
    )
    return ordered.packed, order, lengths[order], int(np.diff(bank.packed.starts).max())


@inlined
def _largest_variance(covariance: Floats, widest: int) -> float:
    """Gershgorin's bound on a' C a for unit vectors a with at most `widest` entries."""
    bound = 0.0
    for row in range(len(covariance)):
        total = largest = 0.0
        for column in range(len(covariance)):
            size = abs(covariance[row, column]) if column != row else 0.0
            total += size
            largest = max(largest, size)
        bound = max(bound, covariance[row, row] + min(total, (widest - 1) * largest))
    return bound


@kernel
def _search(
    bank: PackedBank,
    order: Ints,
    lengths: Floats,
    widest: int,
    means: Floats,
    covariances: Floats,
    asked: Ints,
    allowed: Mask,
) -> Ints:
    picks = np.full(len(means), NO_ITEM, np.int32)
    asked_by = np.full(len(order), -1)
    for student in range(len(means)):
        mean, covariance = means[student], covariances[student]
        for column in range(asked.shape[1]):
            if asked[student, column] != NO_ITEM:
                asked_by[asked[student, column]] = student
        bound = _largest_variance(covariance, widest) / 4
        best = level = runner_up = -1.0
        for rank in range(np.uint64(len(order))):
            if bound * lengths[rank] < level:
                break
            variance = variance_along(bank, rank, covariance)
            if variance / 4 < level:
                continue
            item = order[rank]
            if asked_by[item] == student or (allowed.size and not allowed[student, item]):
                continue
            score = variance * information_at(bank, rank, logit_at(bank, rank, mean))
            runner_up = max(runner_up, min(best, score))
            if score > best:
                best, level, picks[student] = score, _NEARLY * score, item
        if best >= 0 and runner_up >= level:
            picks[student] = TIED
    return picks
