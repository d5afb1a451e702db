"""Learning the priors from the items themselves (empirical Bayes), under a hyperprior.

The hyperprior is worth a few items. It decides where a bank is small or its answers are few.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from cat_sim.arrays import Floats, Ints
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.calibration.priors import FEATURES, GUESS, INTERCEPT, SLOPE, ItemPrior

# Each has an entry for the slopes, the intercepts, the gaps and the logits of guessing.
_USUAL_SDS = np.array([0.35, 1.25, 0.5, 0.5])
"""That of the slopes is a share of their mean, if that is above 1."""
_SD_OF_LOG_SDS = np.array([0.3, 0.5, 0.7, 0.3])
_SD_OF_MEANS = np.array([1.0, 2.0, 2.0, 0.3])
_SD_BETWEEN_KINDS = np.array([0.3, 0.5, 1.0, 0.0])
_SD_OF_TAKERS_TERM = 2.0

_ADAPTIVE = 0.5
"""A log is adaptive if the takers' abilities explain this much of the intercepts' variance."""
_NEGLIGIBLE = 1e-3
_DAMPING = 0.5
_HELD = 0.02
"""The SD of a prior that holds the slopes."""

Covariances = Iterable[tuple[Ints, Floats]]
"""For the items of each width, the positions of their features, and their posterior covariances."""


class Hyperprior:
    """Normal for the means of the kinds, and log-normal for the SDs."""

    def __init__(self, prior: ItemPrior) -> None:
        features, feature, sds = prior.features, prior.features.of_term[:-1], _SD_OF_MEANS.copy()
        if not (features.informative & ~features.free)[features.feature == GUESS].any():
            # Less guessing lets the other parameters fit more noise, so a mean that was learned
            # from estimates would sink towards 0. Only anchors can move it.
            sds[GUESS] = 1e-4
        alike = (feature[:, None] == feature) * sds[feature] ** 2
        of_kinds = alike + np.diag(_SD_BETWEEN_KINDS[feature] ** 2)
        self.centres = np.append(prior.asked.means[feature], 0)
        self.precision = np.linalg.inv(block_diag(of_kinds, _SD_OF_TAKERS_TERM**2))

    def first_guess(
        self, prior: ItemPrior, design: Design, values: Floats, abilities: Floats
    ) -> ItemPrior:
        """Where learning starts. `abilities` are the (items, concepts) means of items' takers."""
        takers = (abilities * design.slope_table(values)).sum(axis=1)[design.item]
        features = prior.features.given_takers(takers)
        at = features.informative & (features.feature == INTERCEPT)
        moments = np.cov(takers[at], (features.matrix @ values)[at]) if at.sum() > 2 else np.eye(2)
        explained = moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1] + _NEGLIGIBLE)
        tether = 0.0 if design.anchors else float(explained) ** 2
        if explained > _ADAPTIVE and design.free[design.slopes].any():
            features = features.at_takers(design, abilities)
        prior = replace(prior, features=features, sds=_USUAL_SDS, tether=tether)
        return self.with_best_means(prior, values)[0]

    def next_means(self, prior: ItemPrior, values: Floats, spread: Covariances) -> Floats:
        """A Newton step, which allows for how the items will follow their means."""
        pulls = prior.features.regressors * self._weights(prior)[:, None]
        followed = np.empty_like(pulls)
        for at, covariance in spread:
            followed[at] = covariance @ pulls[at]
        curvature = self._curvature(prior) - pulls.T @ followed
        step = np.linalg.solve(curvature, self._pull(prior, values))
        return prior.means + step / max(1.0, 2 * float(np.abs(step).max()))

    def with_best_means(self, prior: ItemPrior, values: Floats) -> tuple[ItemPrior, float]:
        """The likeliest means if the items were known to be `values`, and their log density."""
        means = prior.means + np.linalg.solve(self._curvature(prior), self._pull(prior, values))
        away = means - self.centres
        return replace(prior, means=means), -float(away @ self.precision @ away) / 2

    def with_next_sds(
        self, prior: ItemPrior, design: Design, values: Floats, spread: Covariances, students: int
    ) -> ItemPrior:
        """A step towards the SDs under which the answers are likeliest."""
        features, weights = prior.features, self._weights(prior)
        known = features.informative.astype(float)
        for at, covariance in spread:
            known[at] -= weights[at] * np.diagonal(covariance, 0, 1, 2)
        # Each mean that is learned uses up some of what the answers show.
        of_means = features.products(known * weights)
        used = np.diag(np.linalg.solve(of_means + self.precision, of_means))
        squares = weights * prior.deviations(values) ** 2
        usual = _USUAL_SDS.copy()
        usual[SLOPE] *= np.abs(prior.means[features.of_term == SLOPE]).max(initial=1)
        pull = np.bincount(features.feature, squares - known, len(FEATURES))
        pull += np.bincount(features.of_term, used, len(FEATURES))
        # Fisher scoring, with a damping term because the items follow an SD a round late.
        bends = known * (squares + known + _DAMPING)
        curvature = np.bincount(features.feature, bends, len(FEATURES))
        pull -= np.log(prior.sds / usual) / _SD_OF_LOG_SDS**2
        sds = prior.sds * np.exp(np.clip(pull / (curvature + _SD_OF_LOG_SDS**-2), -0.7, 0.7))
        # Each item of an adaptive log meets a narrow band of abilities, which hides its slope.
        sds[SLOPE] = max(sds[SLOPE], prior.tether * _USUAL_SDS[SLOPE])
        fitted = (known * design.free)[design.slopes]
        by_concept = np.bincount(design.layout.concept, fitted, len(prior.restraint))
        return replace(prior, sds=sds, restraint=by_concept / students)

    def slack(self, prior: ItemPrior) -> Floats:
        """What the means' own uncertainty takes off the prior's precision matrix."""
        features, weights = prior.features, prior.precisions * prior.features.informative
        pulls = features.transposed @ (features.regressors * weights[:, None])
        return pulls @ np.linalg.solve(self._curvature(prior), pulls.T)

    def _weights(self, prior: ItemPrior) -> Floats:
        return prior.features.informative / prior.sds[prior.features.feature] ** 2

    def _curvature(self, prior: ItemPrior) -> Floats:
        return self.precision + prior.features.products(self._weights(prior))

    def _pull(self, prior: ItemPrior, values: Floats) -> Floats:
        """The gradient of the log posterior in the means."""
        from_items = prior.features.totals(self._weights(prior) * prior.deviations(values))
        return from_items - self.precision @ (prior.means - self.centres)


def holding_slopes(prior: ItemPrior, values: Floats) -> ItemPrior:
    """A prior that holds the slopes near `values`, while the intercepts spread out.

    A platform that adapts gives all items a similar share of right answers, so they start alike.
    """
    features, sds = prior.features, prior.sds.copy()
    sds[SLOPE] = _HELD
    means = np.where(features.of_term == SLOPE, features.means_of(values), prior.means)
    return replace(prior, means=means, sds=sds)


def moved_with(prior: ItemPrior, change: Floats) -> ItemPrior:
    """The means, after a change of scale has added `change` to the items' parameters."""
    return replace(prior, means=prior.means + prior.features.means_of(change))


def with_own_slope_mean(prior: ItemPrior, values: Floats) -> ItemPrior:
    """Fixed priors are centred on the items' mean slope, for all but a plain 2PL.

    Rating items often have slopes near 3, and a prior about 1 would shrink their whole scale.
    """
    features = prior.features
    sums, counts = features.totals(features.matrix @ values), features.totals(np.ones(len(values)))
    own = np.abs(sums + 1) / (counts + 1)
    return replace(prior, means=np.where(features.of_term == SLOPE, own, prior.means))
