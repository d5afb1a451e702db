"""What a metric is shown: a batch of students after their test."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.answers import Answers, most_similar
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError
from cat_sim.metrics.exposure import ExposureCounts
from cat_sim.metrics.forecast import Forecast, true_probabilities
from cat_sim.metrics.levels import Levels
from cat_sim.metrics.metric import Metric
from cat_sim.metrics.model_output import checked_mastery, estimates_from, probabilities_from
from cat_sim.metrics.tally import Tally, Terms
from cat_sim.protocols import Cohort, Diagnoser, Tracker, View, traits

_MAX_STUDENTS_MATCHED = 10_000
"""Finding everyone's most similar student takes time by the square of their number."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """A cohort and the models that score it. It keeps what all the cohort's tests share."""

    cohort: Cohort
    students: Ints
    """A number for each of the cohort's students; equal numbers are one person."""
    bank: Bank
    """The items, and the scale of the true abilities."""
    tracker: Tracker | None = None
    diagnoser: Diagnoser | None = None
    cut: float = 0.0
    release: int = 0
    """Equal for students who are tested under the same fitted models."""

    @property
    def pool(self) -> ItemPool:
        return self.bank.pool

    @cached_property
    def covariates(self) -> Attributes | None:
        return getattr(self.cohort, "covariates", None)

    @cached_property
    def everyone(self) -> Levels:
        return Levels(self.students, np.zeros(len(self.students), int), 1)

    @cached_property
    def scored(self) -> Answers:
        return self.cohort.scored()

    @cached_property
    def wanted(self) -> Answers:
        return self.scored.blanked()

    @cached_property
    def truth(self) -> tuple[Floats, bool]:
        return true_probabilities(self.cohort, self.scored, self.pool)

    @cached_property
    def from_all_answers(self) -> Floats:
        return self.estimates(self.cohort.visible(), self.covariates)

    @cached_property
    def from_answers_alone(self) -> Floats:
        """The estimate from every answer that could have been asked, without covariates."""
        return self.estimates(self.cohort.visible(), None)

    @cached_property
    def lookalikes(self) -> Ints:
        """For each of the first 10,000 students, the one among them with the most alike answers."""
        matched = self.cohort.visible().take(slice(_MAX_STUDENTS_MATCHED))
        return most_similar(matched, None, len(self.pool))[0]

    @cached_property
    def scores_by_covariates(self) -> bool:
        assert self.tracker is not None
        informed, plain = (
            self.tracker.reported(self.tracker.prior(len(self.students), known)).mean
            for known in (self.covariates, None)
        )
        return not np.array_equal(informed, plain)

    def diagnosing_by(self, diagnoser: Diagnoser) -> "Scorer":
        """With another diagnoser. What is already worked out does not depend on it, and is kept."""
        other = replace(self, diagnoser=diagnoser)
        vars(other).update(vars(self) | vars(other))
        return other

    def estimates(self, answers: Answers, covariates: Attributes | None) -> Floats:
        assert self.tracker is not None
        return estimates_from(self.tracker, answers, covariates)


@dataclass(frozen=True, eq=False)
class Tested:
    """B students after some items. Each attribute is worked out when it is first read."""

    __test__ = False

    scorer: Scorer
    asked: Answers
    """The items of this test in the order asked, with their scores."""
    known_posterior: Any = None
    """The tracker's posterior after `asked`, where the caller already has it."""
    stop: Any = None
    """The test's stop rule."""
    within_constraints: Mask | None = None
    passed_again: Mask | None = None
    """`passed` on an independent test, for as many of the first students as took one."""
    stand_in: Floats | None = None
    """What takes the place of unknown true abilities."""
    seconds: Floats | None = None
    """How long each student has thought, for a metric that needs `clock`."""
    out_of_time: Mask | None = None
    """Whose time was up before these items were all answered."""
    _terms: dict[str, Terms | None] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.asked)

    @property
    def pool(self) -> ItemPool:
        return self.scorer.pool

    @property
    def bank(self) -> Bank:
        return self.scorer.bank

    @property
    def cut(self) -> float:
        return self.scorer.cut

    @property
    def covariates(self) -> Attributes | None:
        return self.scorer.covariates

    @property
    def ability(self) -> Floats:
        """(B, D) true abilities, for a metric that needs `ability`."""
        known = self.scorer.cohort.abilities if self.stand_in is None else self.stand_in
        if known is None:
            raise InputError(
                "replayed students have no true ability. Add it to `needs`.", key="metrics"
            )
        return known

    @property
    def tracker(self) -> Tracker:
        if self.scorer.tracker is None:
            raise InputError(
                "a diagnosis study gives no test. Add `test` to `needs`.", key="metrics"
            )
        return self.scorer.tracker

    @cached_property
    def answers(self) -> Answers:
        """A returning student's past, followed by `asked`."""
        return with_past(self.scorer.cohort, self.asked)

    @cached_property
    def posterior(self) -> Any:
        posterior = self.known_posterior
        if posterior is None:
            posterior = self.tracker.posterior(self.answers, self.covariates)
        return self.tracker.reported(posterior)

    @cached_property
    def estimate(self) -> Floats:
        return self.posterior.mean

    @cached_property
    def standard_error(self) -> Floats:
        return self.posterior.error

    @cached_property
    def passed(self) -> Mask:
        """(B, D) decisions: by the estimate, unless the stop rule makes its own at this cut."""
        if not (hasattr(self.stop, "passed") and traits(self.stop).cut == self.cut):
            return self.estimate > self.cut
        view = View(self.tracker.bank, self.posterior, *self.answers.table(), tracker=self.tracker)
        return np.broadcast_to(self.stop.passed(view).reshape(len(self), -1), self.estimate.shape)

    @cached_property
    def mastery(self) -> Floats:
        """(B, D) the diagnosis, from 0 to 1."""
        model = self.scorer.diagnoser or self.tracker
        return checked_mastery(model, self.answers, len(self.pool.concepts), self.covariates)

    @cached_property
    def forecast(self) -> Forecast:
        """The predictions of the diagnoser, or else of the tracker."""
        scorer = self.scorer
        if scorer.diagnoser is None:
            return self.trackers_forecast
        return self._forecast(
            probabilities_from(
                scorer.diagnoser, self.answers, scorer.wanted, self.pool, self.covariates
            )
        )

    @cached_property
    def trackers_forecast(self) -> Forecast:
        return self._forecast(self.tracker.probabilities(self.posterior, self.scorer.wanted))

    @cached_property
    def exposure(self) -> ExposureCounts:
        return ExposureCounts.of(
            self.scorer.students, self.asked, len(self.pool), self.scorer.release
        )

    @cached_property
    def against_all_answers(self) -> "Tested":
        """With the estimate from all of a student's answers in place of the truth."""
        return replace(self, stand_in=self.scorer.from_answers_alone)

    @cached_property
    def lacking(self) -> frozenset[str]:
        """The needs that one test of a study can lack while another has them."""
        scorer = self.scorer
        has = {
            "ability": scorer.cohort.abilities is not None or self.stand_in is not None,
            "diagnoser": scorer.diagnoser is not None,
            "constraints": self.within_constraints is not None,
            "precision": hasattr(self.stop, "error"),
            "retest": self.passed_again is not None,
        }
        return lacked_by(scorer.tracker) | {need for need, had in has.items() if not had}

    def terms(self, metric: Metric) -> Terms | None:
        """None where the metric lacks something here."""
        if metric.name not in self._terms:
            assert metric.measure is not None
            possible = self.lacking.isdisjoint(metric.needs)
            found = self._as_terms(metric, metric.measure(self)) if possible else None
            self._terms[metric.name] = found
        return self._terms[metric.name]

    def tallies(self, metrics: Iterable[Metric]) -> dict[str, Tally]:
        found = ((metric, self.terms(metric)) for metric in metrics)
        everyone = self.scorer.everyone
        return {one.name: everyone.whole(one, terms) for one, terms in found if terms is not None}

    def _forecast(self, predicted: Floats) -> Forecast:
        return Forecast(self.scorer.scored, predicted, *self.scorer.truth, self.pool.top_scores)

    def _as_terms(self, metric: Metric, found: Any) -> Terms:
        if isinstance(found, Terms):
            return found
        values = np.asarray(found, float)
        # The usual case, in one pass: the sum is finite only if every value is.
        if values.ndim in (1, 2) and len(values) == len(self) and np.isfinite(values.sum()):
            return Terms(values)
        if values.ndim not in (1, 2) or len(values) != len(self) or np.isinf(values).any():
            given = "infinity" if np.isinf(values).any() else f"the shape {values.shape}"
            raise InputError(
                f"{metric.name} returned {given}. It must return a finite number for "
                f"each of the {len(self)} students, or NaN for one who does not count.",
                key="metrics",
            )
        unknown = np.isnan(values)
        return Terms(np.where(unknown, 0.0, values), 1.0 - unknown)


def lacked_by(tracker: Any) -> frozenset[str]:
    """The needs that a tracker cannot meet. Options that state no `offers` may yet meet all."""
    offers = getattr(tracker, "offers", None)
    if offers is None or not {"irt", "ability"}.isdisjoint(offers):
        return frozenset()
    return frozenset({"scale"} if "profiles" in offers else {"scale", "profiles"})


def with_past(cohort: Cohort, answers: Answers) -> Answers:
    return cohort.past.followed_by(answers) if len(cohort.past.item) else answers
