"""The normal priors on the items' parameters, on the standard scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import logit

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers
from cat_sim.models.gdm.calibration.specification import Specification

MAX_FREE_CONCEPTS = 24
"""With more concepts, there are too many correlations and slopes to learn each on its own."""

ROLES = ("slope", "intercept", "gap", "guessing")
SLOPE, INTERCEPT, GAP, GUESS = range(len(ROLES))

_GUESSING_SD = 0.5
"""The SD of a lower asymptote's logit. Centred on 0.2, it is close to the customary Beta(5, 17)."""

_LOWEST_GUESS = -5.0
"""An anchor whose guessing has a lower logit has in effect none, and says nothing of its prior."""


class PriorSettings(NamedTuple):
    """The priors that the user asked for."""

    slope_sd: float
    intercept_sd: float
    correlation_weight: float
    """The log prior of the correlations is this times their log determinant (LKJ)."""
    guessing: float = 0.2
    learned: bool = False
    """Whether the means and the SDs are learned from the items."""

    @property
    def means(self) -> Floats:
        """The mean for each role. That of slopes is positive, so that more ability is better."""
        return np.array([1.0, 0.0, 1.0, logit(self.guessing)])


FLAT = PriorSettings(1e3, 1e3, 0.0)
"""Priors too wide to move a finite estimate, which only keep an infinite one in range."""


@dataclass(frozen=True, eq=False)
class PriorFeatures:
    """The items' parameters, recombined into as many *features* that have independent priors.

    The steps of one item rise and fall together. So where priors are learned, the features are the
    steps' mean, which is the item's intercept, and the gaps between them.

    A feature's prior SD is that of its role. Its prior mean is a regression on *terms*. Each kind
    of feature has a term, such as the slopes of items that need two concepts. The last term is the
    mean ability of an item's takers, the students who answered it.
    """

    matrix: csr_array
    """The features are this matrix times the parameters."""
    role: Ints
    """Each feature's position in `ROLES`."""
    regressors: Floats
    """(features, terms)"""
    term_role: Ints
    free: Mask
    informative: Mask
    """Whether a feature says something of its prior: its item has answers, or is an anchor."""

    @classmethod
    def of(cls, spec: Specification, answers: Answers, learned: bool) -> "PriorFeatures":
        size, top = len(spec.free), spec.layout.top[spec.item]
        widths = np.diff(spec.layout.slope_starts)[spec.item[spec.slopes]]
        # With very many concepts, an item's tags are near synonyms and share one prior. With a
        # prior each, the item would seem as many times steeper as it has tags.
        sharing = widths if len(spec.pool.concepts) > MAX_FREE_CONCEPTS else np.ones_like(widths)
        role, diagonal = np.full(size, INTERCEPT), np.ones(size)
        role[spec.slopes], role[spec.guesses] = SLOPE, GUESS
        diagonal[spec.slopes] = sharing
        diagonal[spec.steps] /= top[spec.steps]
        matrix, kinds = csr_array(diags_array(diagonal)), role[:, None]
        informative = np.bincount(answers.item, minlength=len(spec.pool))[spec.item] > 0
        if learned:
            variant = np.zeros(size, np.int64)
            variant[spec.slopes] = widths // sharing
            variant[spec.steps] = np.nonzero(spec.has_step)[1]
            # An item's first step becomes the mean of all its steps, and each later one a gap.
            later = spec.steps[variant[spec.steps] > 0]
            role[later], diagonal[later] = GAP, -1
            rows, columns = np.append(later, later - variant[later]), np.append(later - 1, later)
            off_diagonal = np.append(np.ones(len(later)), 1 / top[later]), (rows, columns)
            matrix = csr_array(off_diagonal, shape=(size, size)) + diags_array(diagonal)
            kinds = np.column_stack([role, top, variant])
            informative |= spec.anchored[spec.item]
            informative[spec.guesses] &= spec.fixed[spec.guesses] > _LOWEST_GUESS
        codes = np.ravel_multi_index(tuple(kinds.T), kinds.max(axis=0) + 1)
        terms, first = np.unique(codes, return_index=True)
        regressors = (codes[:, None] == np.append(terms, -1)).astype(float)
        term_role = np.append(role[first], INTERCEPT)
        return cls(matrix, role, regressors, term_role, spec.free, informative)

    def with_takers_term(self, abilities: Floats) -> "PriorFeatures":
        """Fill in the last term, from the takers' mean ability for each parameter's item.

        A platform that adapts gives hard items to able students. A prior that ignored this would
        pull all items together, and the answers to such a platform could not pull them apart.
        """
        takers = np.where(self.free & (self.role == INTERCEPT), abilities, 0)
        return replace(self, regressors=np.column_stack([self.regressors[:, :-1], takers]))

    def centred_on_takers(self, spec: Specification, abilities: Floats) -> "PriorFeatures":
        """Replace each intercept by the item's logit at its takers' (J, D) mean `abilities`.

        That logit is what an adaptive platform holds alike. A prior that held the intercepts to a
        line in the takers' ability would hold the slopes alike too.
        """
        size, items = len(self.free), len(spec.pool)
        intercepts = np.flatnonzero(self.free & (self.role == INTERCEPT))
        owners = intercepts, spec.item[intercepts]
        item_of_intercept = csr_array((np.ones(len(intercepts)), owners), (size, items))
        cells = spec.item[spec.slopes], np.arange(size)[spec.slopes]
        to_z = csr_array((abilities[cells[0], spec.layout.concept], cells), (items, size))
        return replace(self, matrix=csr_array(self.matrix + item_of_intercept @ to_z))

    @cached_property
    def transposed(self) -> csr_array:
        return csr_array(self.matrix.T)

    def term_sums(self, by_feature: Floats) -> Floats:
        """Return X'y for the regression, over the informative features."""
        return by_feature * self.informative @ self.regressors

    def term_products(self, weights: Floats) -> Floats:
        """Return X'WX for the regression, over the informative features."""
        return self.regressors.T * (weights * self.informative) @ self.regressors

    def term_means(self, values: Floats) -> Floats:
        """Return the mean of the informative features of each kind, and 0 for the takers' term."""
        counts = self.term_sums(np.ones(len(values)))[:-1]
        return np.append(self.term_sums(self.matrix @ values)[:-1] / np.maximum(counts, 1), 0)


@dataclass(frozen=True, eq=False)
class ItemPrior:
    """The priors that are in force."""

    settings: PriorSettings
    features: PriorFeatures
    means: Floats
    """The coefficient of each term."""
    sds: Floats
    """The SD for each role."""
    ability_penalty: Floats
    """For each concept, the precision that the slopes' uncertainty adds to a student's ability.

    Point estimates of the slopes have been fitted to the student's own answers, and so make them
    seem to say more than they do. Without this term abilities spread, and the slopes shrink.
    """
    adaptivity: float = 0.0
    """From 0 to 1, how far the students' abilities chose their items.

    An adaptive log says little of the scale's unit. So each slope has a second prior, with the
    mean 1 and this precision.
    """

    @classmethod
    def initial(cls, settings: PriorSettings, spec: Specification, answers: Answers) -> "ItemPrior":
        features = PriorFeatures.of(spec, answers, settings.learned)
        means = np.append(settings.means[features.term_role[:-1]], 0)
        sds = np.array([settings.slope_sd, settings.intercept_sd, 1.0, _GUESSING_SD])
        return cls(settings, features, means, sds, np.zeros(len(spec.pool.concepts)))

    @cached_property
    def precisions(self) -> Floats:
        """The precision of each feature's prior. A tied feature has none."""
        return self.features.free / self.sds[self.features.role] ** 2

    @cached_property
    def unit_precisions(self) -> Floats:
        """The precision of each feature's second prior: see `adaptivity`."""
        return self.adaptivity * (self.features.role == SLOPE) * self.features.informative

    def deviations(self, values: Floats) -> Floats:
        """Return each feature less its prior mean."""
        return self.features.matrix @ values - self.features.regressors @ self.means

    def log_density(self, values: Floats) -> tuple[float, Floats]:
        """Return the log density up to a constant, and its gradient in the parameters."""
        from_mean, from_one = self.deviations(values), self.features.matrix @ values - 1
        to_mean, to_one = -self.precisions * from_mean, -self.unit_precisions * from_one
        total = float(to_mean @ from_mean + to_one @ from_one) / 2
        return total, self.features.transposed @ (to_mean + to_one)

    def curvature(self) -> csr_array:
        """Return the precision matrix of the parameters."""
        precisions = self.precisions + self.unit_precisions
        return self.features.transposed @ diags_array(precisions) @ self.features.matrix

    def holding_slopes(self, values: Floats) -> "ItemPrior":
        """Return a prior that holds the slopes near `values`, while the intercepts spread out.

        An adaptive platform gives all items a similar share of right answers, so they start alike.
        """
        sds = self.sds.copy()
        sds[SLOPE] = 0.02
        return replace(self._with_slope_means(self.features.term_means(values)), sds=sds)

    def centred_on_slopes(self, values: Floats) -> "ItemPrior":
        """Centre a fixed prior on the items' own mean slope.

        Rating items often have slopes near 3, and a prior about 1 would shrink their whole scale.
        """
        sums = self.features.term_sums(self.features.matrix @ values)
        counts = self.features.term_sums(np.ones(len(values)))
        return self._with_slope_means(np.abs(sums + 1) / (counts + 1))

    def shifted(self, change: Floats) -> "ItemPrior":
        """Move the means along, after a change of scale has added `change` to the parameters."""
        return replace(self, means=self.means + self.features.term_means(change))

    def _with_slope_means(self, means: Floats) -> "ItemPrior":
        return replace(self, means=np.where(self.features.term_role == SLOPE, means, self.means))
