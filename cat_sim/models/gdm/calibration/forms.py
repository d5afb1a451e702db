"""Finding linked forms that groups of unequal ability took, from the answers alone."""

from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers

_MIN_STUDENTS = 30
_MAX_FORMS = 100
_MAX_MISSES = 8
_MIN_COVERED = 0.8
_FALSE_ALARMS = 0.01

_ROUTED = 0.95
"""If a student of one form beats one of another so often on the items that they share, those items
chose the form. Groups would have to lie more than two SDs apart to do the same."""


def unequal_groups(answers: Answers, anchored: Mask) -> Ints:
    """Each student's group: their form, or 0 for all where one population is the right model.

    It is where the groups are alike, where nothing links them, and where the answers chose the
    form, as in a multistage test. There a mean for each form would count those answers twice.
    """
    asked = answers.matrix(np.ones(len(answers.item)), len(anchored))
    forms, one = _forms(asked), np.zeros(len(answers), np.int64)
    sharing = forms.astype(float) @ forms.T > 0
    has_anchor = forms @ anchored
    if len(forms) < 2 or not _connected(sharing | np.outer(has_anchor, has_anchor)):
        return one
    group = (asked @ forms.T.astype(float)).argmax(axis=1)
    takers = [answers.take(np.flatnonzero(group == form)) for form in range(len(forms))]
    contrasts = []
    for first, second in combinations(range(len(forms)), 2):
        if sharing[first, second]:
            pair = Answers.stack([takers[first], takers[second]])
            scores, in_first = _shared_scores(
                pair, forms[first] & forms[second], len(takers[first])
            )
            if in_first.all() or not in_first.any():
                continue
            if abs(_superiority(scores[in_first], scores[~in_first]) - 0.5) > _ROUTED - 0.5:
                return one
            contrasts += [_contrast(scores, in_first), _contrast(np.abs(scores), in_first)]
    unequal = max(contrasts, default=0) > -ndtri(_FALSE_ALARMS / 2 / max(len(contrasts), 1))
    # Forms that only anchors link cannot be compared before the fit.
    return np.unique(group, return_inverse=True)[1] if unequal or not _connected(sharing) else one


def _forms(asked: csr_array) -> Mask:
    """(forms, items), or no rows unless most students took one. A student may skip items."""
    counts = np.diff(asked.indptr)
    forms: list[Mask] = []
    left, untried, misses = counts > 0, counts > 0, 0
    while misses < _MAX_MISSES and len(forms) < _MAX_FORMS and untried.sum() >= _MIN_STUDENTS:
        # The longest record left, and those most like it, outline a form.
        longest = asked[[np.argmax(counts * untried)]].toarray()[0]
        alike = np.argsort(-(asked @ longest) * left, kind="stable")[:_MIN_STUDENTS]
        form = asked[alike].sum(axis=0) > _MIN_STUDENTS / 3
        takers = left & (asked @ ~form == 0)
        if takers.sum() >= _MIN_STUDENTS:
            forms.append(form)
            left &= ~takers
        else:
            untried[alike], misses = False, misses + 1
        untried &= left
    covered = left.sum() <= (1 - _MIN_COVERED) * np.count_nonzero(counts)
    return np.array(forms if covered else [], bool).reshape(-1, asked.shape[1])


def _connected(links: Mask) -> bool:
    return bool(connected_components(links)[0] == 1)


def _shared_scores(pair: Answers, shared: Mask, first: int) -> tuple[Floats, Mask]:
    """Students' mean scores on `shared` items, less the items' means, and who is of the `first`."""
    pair = pair.where(shared[pair.item])
    means = np.bincount(pair.item, pair.correct) / np.maximum(np.bincount(pair.item), 1)
    seen = np.flatnonzero(pair.counts)
    scores = pair.sums(pair.correct - means[pair.item])[seen] / pair.counts[seen]
    return scores.round(9), seen < first


def _superiority(first: Floats, second: Floats) -> float:
    """The probability that one of `first` is above one of `second`. A tie counts half."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.mean()) / 2 / len(second)


def _contrast(values: Floats, in_first: Mask) -> float:
    """How many standard errors apart the two groups' means lie."""
    error = np.sqrt(values.var() * (1 / in_first.sum() + 1 / (~in_first).sum()))
    return float(abs(values[in_first].mean() - values[~in_first].mean()) / max(error, 1e-9))
