"""Calibration by variational EM, with a full normal posterior for each student.

Its cost does not grow exponentially with the concepts, and long tests only make it more exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cat_sim.arrays import Floats
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank, correlation_matrix, correlation_of
from cat_sim.models.gdm.calibration.e_step import ItemSums, StudentPosteriors
from cat_sim.models.gdm.calibration.empirical_bayes import Hyperprior
from cat_sim.models.gdm.calibration.linked_forms import Groups
from cat_sim.models.gdm.calibration.m_step import ItemSolver
from cat_sim.models.gdm.calibration.priors import MAX_FREE_CONCEPTS, ItemPrior, PriorSettings
from cat_sim.models.gdm.calibration.specification import Specification

FACTORS = 3
"""Above `MAX_FREE_CONCEPTS`, the correlations are modelled by so many common factors."""

_MAX_ROUNDS, _MAX_ROUNDS_WITH_FACTORS = 200, 30
_TOLERANCE, _TOLERANCE_WITH_FACTORS = 2e-3, 0.03
_MIN_UNIQUENESS = 0.02


@dataclass(frozen=True, eq=False)
class Estimate:
    """The result of a calibration."""

    spec: Specification
    values: Floats
    """The items' parameters, on the standard scale."""
    groups: Groups
    correlation: Floats
    """The correlations within a group."""
    correlated: bool
    """Whether those were estimated."""
    prior: ItemPrior
    method: Literal["marginal", "variational"]
    iterations: int
    converged: bool

    @cached_property
    def bank(self) -> Bank:
        """The calibrated bank. Its population is all the students, whatever their groups."""
        return self.bank_at(self.values)

    @cached_property
    def standard_bank(self) -> Bank:
        """The bank on the scale on which a typical group has the mean 0 and the SD 1."""
        return self.spec.standard_bank(self.values, self.correlation)

    @property
    def unit(self) -> float:
        """The length of one unit of the standard scale, on the bank's."""
        return self.bank.sd / float(np.sqrt(np.mean(self._overall_sds**2)))

    def bank_at(self, values: Floats) -> Bank:
        if len(self.groups) == 1:
            return self.spec.bank(values, self.correlation)
        rescaled, correlation = values.copy(), self.correlation
        rescaled[self.spec.slopes] *= self._overall_sds[self.spec.layout.concept]
        if self.correlated:
            correlation = correlation_of(self.groups.overall_covariance(correlation))
        return self.spec.bank(rescaled, correlation)

    @cached_property
    def _overall_sds(self) -> Floats:
        return np.sqrt(np.diag(self.groups.overall_covariance(self.correlation)))


class VariationalEM:
    """Variational EM, with its current estimates of the items, the students and the priors."""

    def __init__(
        self,
        spec: Specification,
        answers: Answers,
        groups: Groups,
        settings: PriorSettings,
        correlated: bool,
    ) -> None:
        self.spec, self.groups, self.correlated = spec, groups, correlated
        self.students, self.concepts = len(answers), len(spec.pool.concepts)
        self.factored = self.concepts > MAX_FREE_CONCEPTS
        self.values = spec.starting_values(answers, settings.guessing)
        self.correlation = correlation_matrix(0.6 if correlated else 0.0, self.concepts)
        if spec.fixed_spread and spec.anchors and correlated:
            self.correlation, self.correlated = spec.anchors.bank.correlation, False
        prior = ItemPrior.initial(settings, spec, answers)
        self.prior = prior.holding_slopes(self.values) if settings.learned else prior
        self.solver, self.hyperprior = ItemSolver(spec, prior.features), Hyperprior(prior)
        self.posteriors = [StudentPosteriors(spec, answers.take(one)) for one in groups.students()]

    def run(self, final: bool) -> Estimate:
        """Run EM. Unless it is `final`, the result is only the start of `maximize_marginal`.

        Learned priors take two phases. In the first, the slopes are held until the intercepts have
        spread out. In the second, each round also takes a step on the priors.
        """
        spec, learned, groups = self.spec, self.prior.settings.learned, len(self.groups)
        most = _MAX_ROUNDS_WITH_FACTORS if self.factored else _MAX_ROUNDS
        tolerance = _TOLERANCE_WITH_FACTORS if self.factored and learned else _TOLERANCE
        if groups > 1:
            # A chain of forms settles slowly, so small changes add up. L-BFGS is much quicker.
            tolerance = tolerance / groups if final else 10 * tolerance
        watched = spec.slopes if spec.is_free_2pl and groups == 1 else slice(None)
        rounds, converged, learning = 0, False, False
        while not converged and rounds < most:
            previous = self.values
            self._run_round(learning)
            rounds += 1
            change = np.abs(self.values - previous)
            if learning:
                # Learned priors keep a few items on the move long after the bank has settled. So
                # the largest change is taken to be three times the root mean square.
                converged = bool(3 * np.sqrt(np.mean(change**2)) < tolerance)
            elif learned:
                if not spec.anchors:  # A Rasch model's SD is its slope, so it is held too.
                    self.values = spec.tie(self.values)
                spreading = self.values[spec.steps].std() > 1.01 * previous[spec.steps].std()
                if learning := not spreading or 3 * rounds >= most:
                    self._start_learning()
            else:
                converged = bool(change[watched].max(initial=0) < tolerance)
                if not spec.is_free_2pl:
                    self.prior = self.prior.centred_on_slopes(self.values)
        found = self.values, self.groups, self.correlation, self.correlated, self.prior
        return Estimate(spec, *found, "variational", rounds, converged)

    def _run_round(self, learning: bool) -> None:
        """Take one step on the students, the items, the priors if `learning`, and the scale."""
        sums = ItemSums.zeros(self.spec.layout)
        moments = [
            posteriors.improve(self.values, *self._ability_prior(group), sums)
            for group, posteriors in enumerate(self.posteriors)
        ]
        self.values = values = self.solver.step(self.values, sums, self.prior)
        if learning:
            prior, covariances = self.prior, self.solver.covariances
            means = self.hyperprior.next_means(prior, values, covariances(sums.curvature, prior))
            observed = covariances(sums.information, prior)
            prior = self.hyperprior.with_next_sds(prior, self.spec, values, observed, self.students)
            self.prior = replace(prior, means=means)
        if self.spec.fixed_spread:
            self.prior = replace(self.prior, ability_penalty=np.zeros(self.concepts))
        else:
            self._standardize(np.array(moments))
        if learning:
            self.prior = self.prior.shifted(self.values - values)

    def _start_learning(self) -> None:
        self.prior = self.hyperprior.start(self.prior, self.spec, self.values, self._takers())
        self.solver = ItemSolver(self.spec, self.prior.features)

    def _ability_prior(self, group: int) -> tuple[Floats, Floats]:
        """Return a group's mean and covariance, narrowed by the prior's `ability_penalty`."""
        mean, covariance = self.groups.means[group], self.groups.sds[group] ** 2 * self.correlation
        if not self.prior.ability_penalty.any():
            return mean, covariance
        precision = np.linalg.inv(covariance)
        narrowed = np.linalg.inv(precision + np.diag(self.prior.ability_penalty))
        return narrowed @ precision @ mean, narrowed

    def _standardize(self, moments: Floats) -> None:
        """Estimate the abilities' mean and covariance, and move the mean and SDs into the items.

        This is parameter expansion, which spares EM hundreds of rounds.
        """
        spec, means = self.spec, np.array([one.means.mean(axis=0) for one in self.posteriors])
        groups, centre, scatter = self.groups.refit(means, moments, self.correlation)
        prior_students = 2 * self.prior.settings.correlation_weight + 1e-3
        scatter += prior_students * np.eye(self.concepts)
        sds = np.sqrt(np.diag(scatter) / (self.students + prior_students))
        for posteriors in self.posteriors:
            posteriors.means[:] = (posteriors.means - centre) / sds
        self.groups = replace(groups, means=groups.means / sds)

        values = self.values.copy()
        values[spec.steps] += (spec.slope_table(values) @ centre)[spec.item[spec.steps]]
        values[spec.slopes] *= sds[spec.layout.concept]
        self.values = spec.tie(values, spec.population_at(values))
        if self.correlated:
            correlation = correlation_of(scatter)
            self.correlation = _nearest_factor_model(correlation) if self.factored else correlation

    def _takers(self) -> Floats:
        """Return the (J, D) mean ability of the students who answered each item."""
        pool, anchors = self.spec.pool, self.spec.anchors
        sums, counts = np.zeros(pool.needs.shape), np.ones(len(pool))
        if anchors and anchors.bank.new_items:
            # A pretest assigns its items by these answers alone, so its takers tell nothing more.
            return sums
        for posteriors in self.posteriors:
            asked = posteriors.answers.matrix(np.ones(len(posteriors.answers.item)), len(pool))
            sums += asked.T @ posteriors.means
            counts += asked.sum(axis=0)
        return sums / counts[:, None]


def _nearest_factor_model(correlation: Floats) -> Floats:
    """Keep a few common factors, since many concepts have more correlations than can be learned."""
    values, vectors = np.linalg.eigh(correlation)
    common = values[-FACTORS:] - values[:-FACTORS].mean()
    shared = (vectors[:, -FACTORS:] * common) @ vectors[:, -FACTORS:].T
    return correlation_of(shared + np.diag(np.maximum(1 - np.diag(shared), _MIN_UNIQUENESS)))
