"""The normal priors of a calibration, on the standard scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import logit

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.models.gdm.calibration.design import Design

MAX_FREE_CONCEPTS = 24
"""Above it there are more correlations, and more slopes an item, than data to learn them."""

FEATURES = ("slope", "intercept", "gap", "guessing")
SLOPE, INTERCEPT, GAP, GUESS = range(len(FEATURES))

_GUESSING_SD = 0.5
"""Of the logit of a lower asymptote. About 0.2, it is close to the customary Beta(5, 17)."""

_LOWEST_GUESS = -5.0
"""An anchor whose guessing has a lower logit has in effect none, and says nothing of its prior."""


class Priors(NamedTuple):
    """What the user asked for."""

    slope_sd: float
    intercept_sd: float
    correlation_weight: float
    """The log prior of the correlations is this times their log determinant (LKJ)."""
    guessing: float = 0.2
    learned: bool = False
    """Whether the means and the SDs are learned from the items."""

    @property
    def means(self) -> Floats:
        """Of each feature. The slopes' is positive, so that in each dimension more is better."""
        return np.array([1.0, 0.0, 1.0, logit(self.guessing)])


FLAT = Priors(1e3, 1e3, 0.0)
"""Wide enough to move no estimate that exists, and to keep finite one that does not."""


@dataclass(frozen=True, eq=False)
class Features:
    """The items' parameters, recombined into as many numbers with independent priors.

    The steps of one item rise and fall together. So where priors are learned, they become their
    mean, which is the item's intercept, and the gaps between them.
    """

    matrix: csr_array
    """Gives the numbers from the parameters."""
    feature: Ints
    """Of each number: its position in `FEATURES`. A feature has one SD."""
    regressors: Floats
    """(numbers, terms). A number's prior mean is its row times the terms' coefficients.

    Each kind of number is a term, such as the slopes of items that need two concepts. So is the
    mean ability of an item's takers, which comes last.
    """
    of_term: Ints
    """The feature of each term."""
    free: Mask
    informative: Mask
    """Whether a number says something of its prior: its item has answers, or is an anchor."""

    @classmethod
    def of(cls, design: Design, answers: Answers, learned: bool) -> "Features":
        size, top = len(design.free), design.layout.top[design.item]
        feature, factors = np.full(size, INTERCEPT), np.ones(size)
        feature[design.slopes], feature[design.guesses] = SLOPE, GUESS
        factors[design.slopes] = _sharing(design)
        factors[design.steps] /= top[design.steps]
        matrix, kinds = csr_array(diags_array(factors)), feature[:, None]
        informative = np.bincount(answers.item, minlength=len(design.pool))[design.item] > 0
        if learned:
            place = np.zeros(size, np.int64)
            place[design.slopes] = _widths(design) // _sharing(design)
            place[design.steps] = np.nonzero(design.has_step)[1]
            later = design.steps[place[design.steps] > 0]
            feature[later], factors[later] = GAP, -1
            rows, columns = np.append(later, later - place[later]), np.append(later - 1, later)
            others = np.append(np.ones(len(later)), 1 / top[later]), (rows, columns)
            matrix = csr_array(others, shape=(size, size)) + diags_array(factors)
            kinds = np.column_stack([feature, top, place])
            informative |= design.anchored[design.item]
            informative[design.guesses] &= design.fixed[design.guesses] > _LOWEST_GUESS
        codes = np.ravel_multi_index(tuple(kinds.T), kinds.max(axis=0) + 1)
        terms, first = np.unique(codes, return_index=True)
        regressors = (codes[:, None] == np.append(terms, -1)).astype(float)
        of_term = np.append(feature[first], INTERCEPT)
        return cls(matrix, feature, regressors, of_term, design.free, informative)

    def given_takers(self, abilities: Floats) -> "Features":
        """With, for each parameter, the mean ability of the students who were asked its item.

        A platform that adapts gives hard items to able students. A prior that ignored this would
        pull all items together, and the answers to such a platform could not pull them apart.
        """
        takers = np.where(self.free & (self.feature == INTERCEPT), abilities, 0)
        return replace(self, regressors=np.column_stack([self.regressors[:, :-1], takers]))

    def at_takers(self, design: Design, abilities: Floats) -> "Features":
        """With each item's logit at its takers' mean (items, concepts) ability as its intercept.

        That is what an adaptive platform holds alike. A prior that held the intercepts to a line
        in the takers' ability would hold the slopes alike too.
        """
        intercepts = np.flatnonzero(self.free & (self.feature == INTERCEPT))
        size, items, of_slope = len(self.free), len(design.pool), design.item[design.slopes]
        own = csr_array(
            (np.ones(len(intercepts)), (intercepts, design.item[intercepts])), (size, items)
        )
        weights = abilities[of_slope, design.layout.concept]
        slopes = csr_array((weights, (of_slope, np.arange(size)[design.slopes])), (items, size))
        return replace(self, matrix=csr_array(self.matrix + own @ slopes))

    @cached_property
    def transposed(self) -> csr_array:
        return csr_array(self.matrix.T)

    def totals(self, numbers: Floats) -> Floats:
        """For each term, the sum of the informative numbers, times their regressors."""
        return numbers * self.informative @ self.regressors

    def products(self, weights: Floats) -> Floats:
        """(terms, terms) weighted sums of the informative numbers' products of regressors."""
        return self.regressors.T * (weights * self.informative) @ self.regressors

    def means_of(self, values: Floats) -> Floats:
        """For each kind, the mean of the informative numbers that parameters give."""
        counts = self.totals(np.ones(len(values)))[:-1]
        return np.append(self.totals(self.matrix @ values)[:-1] / np.maximum(counts, 1), 0)


@dataclass(frozen=True, eq=False)
class ItemPrior:
    """The priors that are in force."""

    asked: Priors
    features: Features
    means: Floats
    """The coefficient of each term."""
    sds: Floats
    """Of each feature."""
    restraint: Floats
    """For each concept, the precision that the slopes' uncertainty adds to a student's ability.

    Point estimates of the slopes have been fitted to the student's own answers, and so make them
    seem to say more than they do. Without this term abilities spread, and the slopes shrink.
    """
    tether: float = 0.0
    """The precision of a second prior on each slope, about 1. It grows to 1 as a log gets more
    adaptive, since such answers say little of the unit of the scale."""

    @classmethod
    def initial(cls, asked: Priors, design: Design, answers: Answers) -> "ItemPrior":
        features = Features.of(design, answers, asked.learned)
        means = np.append(asked.means[features.of_term[:-1]], 0)
        sds = np.array([asked.slope_sd, asked.intercept_sd, 1.0, _GUESSING_SD])
        return cls(asked, features, means, sds, np.zeros(len(design.pool.concepts)))

    @cached_property
    def precisions(self) -> Floats:
        """Of each of the features' numbers. A tied one has no prior."""
        return self.features.free / self.sds[self.features.feature] ** 2

    @cached_property
    def tethers(self) -> Floats:
        """Of each of those numbers."""
        return self.tether * (self.features.feature == SLOPE) * self.features.informative

    def deviations(self, values: Floats) -> Floats:
        """Of each of the features' numbers from its mean."""
        return self.features.matrix @ values - self.features.regressors @ self.means

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        """Up to a constant, and its gradient in the parameters."""
        deviations = self.deviations(values)
        pull = -self.precisions * deviations
        from_one = self.features.matrix @ values - 1
        tug = -self.tethers * from_one
        total = float(pull @ deviations + tug @ from_one) / 2
        return total, self.features.transposed @ (pull + tug)

    def curvature(self) -> csr_array:
        """The precision matrix of the parameters."""
        precisions = self.precisions + self.tethers
        return self.features.transposed @ diags_array(precisions) @ self.features.matrix


def _widths(design: Design) -> Ints:
    """For each slope, how many its item has."""
    return np.diff(design.layout.slope_starts)[design.item[design.slopes]]


def _sharing(design: Design) -> Ints:
    """For each slope, how many slopes share one prior.

    With hundreds of concepts an item's several tags are near synonyms, and its answers are few.
    With a prior each, the item would seem as many times sharper as it has tags.
    """
    widths = _widths(design)
    return widths if len(design.pool.concepts) > MAX_FREE_CONCEPTS else np.ones_like(widths)
