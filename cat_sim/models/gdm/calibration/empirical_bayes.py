"""Learning the priors' means and SDs from the items themselves, under a hyperprior.

The hyperprior is worth a few items. It decides where a bank is small or its answers are few.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from cat_sim.arrays import Floats, Ints
from cat_sim.models.gdm.calibration.priors import GUESS, INTERCEPT, ROLES, SLOPE, ItemPrior
from cat_sim.models.gdm.calibration.specification import Specification

# The hyperprior, with an entry for the slopes, the intercepts, the gaps and the logits of guessing.
# The slopes' usual SD is multiplied by their mean, if that is above 1.
_USUAL_SDS = np.array([0.35, 1.25, 0.5, 0.5])
_SD_OF_LOG_SDS = np.array([0.3, 0.5, 0.7, 0.3])
_SD_OF_MEANS = np.array([1.0, 2.0, 2.0, 0.3])
_SD_BETWEEN_KINDS = np.array([0.3, 0.5, 1.0, 0.0])
_SD_OF_TAKERS_TERM = 2.0

_ADAPTIVE = 0.5
"""A log is adaptive if the takers' abilities explain this much of the intercepts' variance."""
_DAMPING = 0.5

Covariances = Iterable[tuple[Ints, Floats]]
"""For the items of each width, the positions of their features, and their posterior covariances."""


class Hyperprior:
    """The prior on an `ItemPrior`: normal on its `means`, and log-normal on its `sds`."""

    def __init__(self, prior: ItemPrior) -> None:
        features, role, sds = prior.features, prior.features.term_role[:-1], _SD_OF_MEANS.copy()
        if not (features.informative & ~features.free)[features.role == GUESS].any():
            # Less guessing lets the other parameters fit more noise, so a mean that was learned
            # from estimates would sink towards 0. Only anchors can move it.
            sds[GUESS] = 1e-4
        within_roles = (role[:, None] == role) * sds[role] ** 2
        covariance = within_roles + np.diag(_SD_BETWEEN_KINDS[role] ** 2)
        self.centres = np.append(prior.settings.means[role], 0)
        self.precision = np.linalg.inv(block_diag(covariance, _SD_OF_TAKERS_TERM**2))

    def start(
        self, prior: ItemPrior, spec: Specification, values: Floats, abilities: Floats
    ) -> ItemPrior:
        """Return the prior from which learning starts. `abilities` are the takers' (J, D) means."""
        takers = (abilities * spec.slope_table(values)).sum(axis=1)[spec.item]
        features = prior.features.with_takers_term(takers)
        at = features.informative & (features.role == INTERCEPT)
        moments = np.cov(takers[at], (features.matrix @ values)[at]) if at.sum() > 2 else np.eye(2)
        explained = moments[0, 1] ** 2 / (moments[0, 0] * moments[1, 1] + 1e-3)
        adaptivity = 0.0 if spec.anchors else float(explained) ** 2
        if explained > _ADAPTIVE and spec.free[spec.slopes].any():
            features = features.centred_on_takers(spec, abilities)
        prior = replace(prior, features=features, sds=_USUAL_SDS, adaptivity=adaptivity)
        return self.with_best_means(prior, values)[0]

    def with_best_means(self, prior: ItemPrior, values: Floats) -> tuple[ItemPrior, float]:
        """Set the likeliest means if the items were known, and return their log density too."""
        means = prior.means + np.linalg.solve(self._curvature(prior), self._gradient(prior, values))
        away = means - self.centres
        return replace(prior, means=means), -float(away @ self.precision @ away) / 2

    def next_means(self, prior: ItemPrior, values: Floats, covariances: Covariances) -> Floats:
        """Take a Newton step on the means, which allows for how the items will follow them."""
        coupling = prior.features.regressors * _weights(prior)[:, None]
        following = np.empty_like(coupling)
        for at, covariance in covariances:
            following[at] = covariance @ coupling[at]
        curvature = self._curvature(prior) - coupling.T @ following
        step = np.linalg.solve(curvature, self._gradient(prior, values))
        return prior.means + step / max(1.0, 2 * float(np.abs(step).max()))

    def with_next_sds(
        self,
        prior: ItemPrior,
        spec: Specification,
        values: Floats,
        covariances: Covariances,
        students: int,
    ) -> ItemPrior:
        """Take a step towards the SDs under which the answers are likeliest."""
        features, weights = prior.features, _weights(prior)
        # The share of each feature's prior variance that the answers have removed.
        reliability = features.informative.astype(float)
        for at, covariance in covariances:
            reliability[at] -= weights[at] * np.diagonal(covariance, 0, 1, 2)
        # Each mean that is learned uses up some degrees of freedom.
        of_means = features.term_products(reliability * weights)
        used = np.diag(np.linalg.solve(of_means + self.precision, of_means))
        squares = weights * prior.deviations(values) ** 2
        usual = _USUAL_SDS.copy()
        usual[SLOPE] *= np.abs(prior.means[features.term_role == SLOPE]).max(initial=1)
        gradient = np.bincount(features.role, squares - reliability, len(ROLES))
        gradient += np.bincount(features.term_role, used, len(ROLES))
        gradient -= np.log(prior.sds / usual) / _SD_OF_LOG_SDS**2
        # Fisher scoring in the log SDs, damped because the items follow an SD one round late.
        by_feature = reliability * (squares + reliability + _DAMPING)
        curvature = np.bincount(features.role, by_feature, len(ROLES)) + _SD_OF_LOG_SDS**-2
        sds = prior.sds * np.exp(np.clip(gradient / curvature, -0.7, 0.7))
        # Each item of an adaptive log meets a narrow band of abilities, which hides its slope.
        sds[SLOPE] = max(sds[SLOPE], prior.adaptivity * _USUAL_SDS[SLOPE])
        fitted = (reliability * spec.free)[spec.slopes]
        by_concept = np.bincount(spec.layout.concept, fitted, len(spec.pool.concepts))
        return replace(prior, sds=sds, ability_penalty=by_concept / students)

    def lost_precision(self, prior: ItemPrior) -> Floats:
        """Return what the means' own uncertainty takes off the prior's precision matrix."""
        features, weights = prior.features, prior.precisions * prior.features.informative
        coupling = features.transposed @ (features.regressors * weights[:, None])
        return coupling @ np.linalg.solve(self._curvature(prior), coupling.T)

    def _gradient(self, prior: ItemPrior, values: Floats) -> Floats:
        """Return the gradient of the log posterior in the means."""
        from_items = prior.features.term_sums(_weights(prior) * prior.deviations(values))
        return from_items - self.precision @ (prior.means - self.centres)

    def _curvature(self, prior: ItemPrior) -> Floats:
        return self.precision + prior.features.term_products(_weights(prior))


def _weights(prior: ItemPrior) -> Floats:
    """Return each informative feature's precision. Unlike in the prior itself, anchors count."""
    return prior.features.informative / prior.sds[prior.features.role] ** 2
