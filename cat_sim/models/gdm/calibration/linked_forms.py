"""Groups of unequal ability that took linked forms: their distributions, and how they are found."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers

# Weak normal priors, for what the answers leave open, such as a concept that a form lacks.
MEAN_PRECISION, LOG_SD_PRECISION = 1.0, 4.0

_MIN_STUDENTS = 30
_MAX_FORMS = 100
_MAX_FAILED_TRIES = 8
_MIN_SHARE_ON_FORMS = 0.8
_SIGNIFICANCE = 0.01

_ROUTED = 0.95
"""If a student of one form beats one of another so often on the items that they share, those items
chose the form. Groups would have to lie more than two SDs apart to do the same."""


@dataclass(frozen=True, eq=False)
class Groups:
    """Groups of students, of which number g is N(means[g], sds[g]^2 correlation).

    Over the students, the means and the logarithms of the SDs average 0. So the standard scale is
    that of a typical group, and a lone group is standard normal.
    """

    member: Ints
    """The group of each student."""
    means: Floats
    """(groups, D)"""
    sds: Floats

    @classmethod
    def standard(cls, member: Ints, concepts: int) -> "Groups":
        count = member.max(initial=0) + 1
        return cls(member, np.zeros((count, concepts)), np.ones(count))

    def __len__(self) -> int:
        return len(self.sds)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.member, minlength=len(self))

    @property
    def shares(self) -> Floats:
        return self.sizes / self.sizes.sum()

    def students(self) -> list[Ints]:
        return [np.flatnonzero(self.member == group) for group in range(len(self))]

    def overall_covariance(self, correlation: Floats) -> Floats:
        return self.shares @ self.sds**2 * correlation + self.means.T * self.shares @ self.means

    def refit(
        self, means: Floats, moments: Floats, correlation: Floats
    ) -> tuple["Groups", Floats, Floats]:
        """Estimate the groups from their students' mean posterior means and summed second moments.

        Also return the mean of all students, and their scatter matrix within the groups. The new
        groups' means are counted from that mean, but are not yet divided by the new SDs.
        """
        centre, sizes = self.shares @ means, self.sizes
        scatters = moments - sizes[:, None, None] * (means[:, :, None] * means[:, None, :])
        if len(self) == 1:
            return self, centre, scatters[0]
        squares = np.einsum("gab,ab->g", scatters, np.linalg.inv(correlation))
        prior_count = LOG_SD_PRECISION / 2
        log_sds = np.log((squares + prior_count) / (sizes * len(correlation) + prior_count)) / 2
        sds = np.exp(log_sds - self.shares @ log_sds)
        means = (means - centre) * (sizes / (sizes + MEAN_PRECISION * sds**2))[:, None]
        groups = replace(self, means=means - self.shares @ means, sds=sds)
        return groups, centre, np.tensordot(sds**-2, scatters, 1)


def find_unequal_groups(answers: Answers, anchored: Mask) -> Ints:
    """Return the form that each student took, or 0 for all if one population is the right model.

    That is so where the groups are alike, where nothing links them, and where the answers chose the
    form, as in a multistage test. There a mean for each form would count those answers twice.
    """
    asked = answers.matrix(np.ones(len(answers.item)), len(anchored))
    forms, one_group = _find_forms(asked), np.zeros(len(answers), np.int64)
    overlap, has_anchor = forms.astype(float) @ forms.T > 0, forms @ anchored
    if len(forms) < 2 or not _is_connected(overlap | np.outer(has_anchor, has_anchor)):
        return one_group
    group = (asked @ forms.T.astype(float)).argmax(axis=1)
    takers = [answers.take(np.flatnonzero(group == form)) for form in range(len(forms))]
    contrasts = []
    for one, other in combinations(range(len(forms)), 2):
        if overlap[one, other]:
            first, second = _shared_scores(takers[one], takers[other], forms[one] & forms[other])
            if not (len(first) and len(second)):
                continue
            if abs(_superiority(first, second) - 0.5) > _ROUTED - 0.5:
                return one_group
            # The first test is of the groups' means, and the second of their spreads.
            contrasts += [_z_statistic(first, second), _z_statistic(abs(first), abs(second))]
    unequal = max(contrasts, default=0) > -ndtri(_SIGNIFICANCE / 2 / max(len(contrasts), 1))
    # Forms that only anchors link cannot be compared before the fit.
    if unequal or not _is_connected(overlap):
        return np.unique(group, return_inverse=True)[1]
    return one_group


def _find_forms(asked: csr_array) -> Mask:
    """Return (forms, J) masks, or none unless most students took one. Students may skip items."""
    counts = np.diff(asked.indptr)
    forms: list[Mask] = []
    left, untried, failures = counts > 0, counts > 0, 0
    while (
        failures < _MAX_FAILED_TRIES and len(forms) < _MAX_FORMS and untried.sum() >= _MIN_STUDENTS
    ):
        # The longest record left, and those most like it, outline a form.
        longest = asked[[np.argmax(counts * untried)]].toarray()[0]
        alike = np.argsort(-(asked @ longest) * left, kind="stable")[:_MIN_STUDENTS]
        form = asked[alike].sum(axis=0) > _MIN_STUDENTS / 3
        takers = left & (asked @ ~form == 0)
        if takers.sum() >= _MIN_STUDENTS:
            forms.append(form)
            left &= ~takers
        else:
            untried[alike], failures = False, failures + 1
        untried &= left
    covered = left.sum() <= (1 - _MIN_SHARE_ON_FORMS) * np.count_nonzero(counts)
    return np.array(forms if covered else [], bool).reshape(-1, asked.shape[1])


def _is_connected(links: Mask) -> bool:
    """Whether a chain of links joins every two forms. Each form is linked to itself."""
    return bool(np.linalg.matrix_power(links, len(links)).all())


def _shared_scores(first: Answers, second: Answers, shared: Mask) -> tuple[Floats, Floats]:
    """Return two groups' mean scores on the `shared` items, counted from the items' means."""
    both = Answers.stack([first, second])
    both = both.where(shared[both.item])
    means = np.bincount(both.item, both.correct) / np.maximum(np.bincount(both.item), 1)
    seen = np.flatnonzero(both.counts)
    scores = (both.sums(both.correct - means[both.item])[seen] / both.counts[seen]).round(9)
    return scores[seen < len(first)], scores[seen >= len(first)]


def _superiority(first: Floats, second: Floats) -> float:
    """Return the probability that one of `first` is above one of `second`. A tie counts half."""
    ordered = np.sort(second)
    below = np.searchsorted(ordered, first, "left") + np.searchsorted(ordered, first, "right")
    return float(below.mean()) / 2 / len(second)


def _z_statistic(first: Floats, second: Floats) -> float:
    """Return how many standard errors apart two groups' means lie."""
    error = np.sqrt(np.append(first, second).var() * (1 / len(first) + 1 / len(second)))
    return float(abs(first.mean() - second.mean()) / max(error, 1e-9))
