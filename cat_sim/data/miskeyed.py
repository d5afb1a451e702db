"""Finding items whose key looks wrong, from the answers alone."""

import numpy as np

from cat_sim.arrays import Floats, Mask
from cat_sim.data.answers import Answers

_STANDARD_ERRORS = 2.0


def look_miskeyed(answers: Answers, items: int) -> Mask:
    """The items that weaker students get right more often than stronger ones, beyond chance."""
    return _rest_evidence(answers, items) < -_STANDARD_ERRORS


def _rest_evidence(answers: Answers, items: int) -> Floats:
    """The correlation of each item with how students did on their others, in standard errors."""
    answers = answers.where(answers.counts[answers.student] > 1)
    asked = np.bincount(answers.item, minlength=items)

    def means(values: Floats) -> Floats:
        return np.bincount(answers.item, values, minlength=items) / np.maximum(asked, 1)

    # Against each item's own mean, so that students who met harder items do not look weaker.
    surprise = answers.correct - means(answers.correct.astype(float))[answers.item]
    others = answers.counts[answers.student] - 1
    rest = (answers.sums(surprise)[answers.student] - surprise) / others
    rest -= means(rest)[answers.item]
    spread = np.sqrt(means(surprise**2) * means(rest**2))
    return means(surprise * rest) / np.maximum(spread, 1e-9) * np.sqrt(np.maximum(asked - 1, 0))
