"""The area under the ROC curve, from counts that add up over batches."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from cat_sim.arrays import Floats, Ints
from cat_sim.data.answers import Answers
from cat_sim.metrics.tally import SHARE, Tally

_LEVELS = 1 << 16


@dataclass(frozen=True, eq=False)
class _Counts:
    by_level: csr_array
    """A row of wrong answers and a row of right ones, in order of their predicted chance."""

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(self.by_level + other.by_level)

    @property
    def value(self) -> float:
        wrongs, rights = self.by_level.toarray()
        return float(rights @ _share_below(wrongs) / (rights.sum() or np.nan))


def auc(students: Ints, scored: Answers, chances: Floats) -> Tally:
    """Shared out among students by DeLong's placements."""
    right, level = scored.correct.astype(bool), _levels(chances)
    wrongs, rights = (np.bincount(level[side], minlength=_LEVELS) for side in (~right, right))
    counts = _Counts(csr_array(np.stack([wrongs, rights])))
    if right.all() or not right.any():
        return Tally.of(students, np.zeros(len(students)), 0.0, SHARE, pooled=counts)
    area = counts.value
    influence = np.where(
        right,
        (_share_below(wrongs)[level] - area) / right.mean(),
        (1 - _share_below(rights)[level] - area) / (1 - right.mean()),
    )
    return Tally.of(students, scored.sums(area + influence), scored.counts, SHARE, pooled=counts)


def _levels(chances: Floats) -> Ints:
    """Logits in half precision, numbered in order. Those that agree to three digits tie."""
    logits = logit(chances)
    size = np.abs(logits).astype(np.float16).view(np.uint16).astype(np.int32)
    return _LEVELS // 2 + np.where(logits < 0, -size, size)


def _share_below(counts: Ints) -> Floats:
    return (np.cumsum(counts) - counts / 2) / (counts.sum() or np.nan)
