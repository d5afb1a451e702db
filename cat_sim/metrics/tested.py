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
from cat_sim.metrics.exposure import ItemUsage
from cat_sim.metrics.levels import Levels
from cat_sim.metrics.metric import Metric
from cat_sim.metrics.model_output import (
    Forecast,
    checked_mastery,
    checked_probabilities,
    one_hot,
    posteriors_in_blocks,
)
from cat_sim.metrics.tally import Tally, Terms
from cat_sim.protocols import Cohort, Diagnoser, View, traits
from cat_sim.tracking import Tracker

_MAX_STUDENTS_MATCHED = 10_000
"""The time to find everyone's most similar student grows with the square of their number."""


@dataclass(frozen=True, eq=False)
class Tested:
    """A batch of students after some items, which a metric's `measure(tested)` is given.

    `measure` returns an array of shape (students,) or (students, concepts), with NaN for a student
    who does not count. A student's value must not depend on the others, and `measure` must not
    change the arrays that it reads. Each property is computed when it is first read.

    Attributes:
        scorer: The cohort and the models that score it.
        asked: The items of this test in the order asked, with their scores.
        known_posterior: The tracker's posterior after `asked`, where the caller already has it.
        stop: The test's stop rule.
        within_constraints: (students,) whose test keeps the strategy's constraints.
        passed_again: `passed` on an independent test, for the first students, who took one.
        proxy_ability: What stands in for true abilities that are not known.
        seconds: (students,) how long each has thought, for a metric that needs `clock`.
        out_of_time: (students,) whose time was up before they had answered all these items.

    Example:
        >>> class ShareRight:
        ...     def measure(self, tested):
        ...         return tested.asked.sums(tested.asked.correct) / tested.asked.counts.clip(1)
        >>> cat_sim.check_component(ShareRight())
    """

    __test__ = False

    scorer: "CohortScorer"
    asked: Answers
    known_posterior: Any = None
    stop: Any = None
    within_constraints: Mask | None = None
    passed_again: Mask | None = None
    proxy_ability: Floats | None = None
    seconds: Floats | None = None
    out_of_time: Mask | None = None
    _terms: dict[str, Terms | None] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.asked)

    @property
    def pool(self) -> ItemPool:
        """The items and their concepts."""
        return self.scorer.bank.pool

    @property
    def cut(self) -> float:
        """The ability above which a student passes."""
        return self.scorer.cut

    @property
    def covariates(self) -> Attributes | None:
        """What is known of the students beforehand, if anything."""
        return self.scorer.covariates

    @property
    def ability(self) -> Floats:
        """(students, concepts) the true abilities, for a metric that needs `ability`."""
        known = self.scorer.cohort.abilities if self.proxy_ability is None else self.proxy_ability
        if known is None:
            problem = "replayed students have no true ability. Add it to `needs`."
            raise InputError(problem, key="metrics")
        return known

    @property
    def tracker(self) -> Tracker:
        """The model that steered the test, for a metric that needs `test`."""
        if self.scorer.tracker is None:
            problem = "a diagnosis study gives no test. Add `test` to `needs`."
            raise InputError(problem, key="metrics")
        return self.scorer.tracker

    @cached_property
    def answers(self) -> Answers:
        """A returning student's past answers, followed by `asked`."""
        return with_past(self.scorer.cohort, self.asked)

    @cached_property
    def posterior(self) -> Any:
        """The posterior that the tracker reports after `answers`."""
        posterior = self.known_posterior
        if posterior is None:
            posterior = self.tracker.posterior(self.answers, self.covariates)
        return self.tracker.reported(posterior)

    @cached_property
    def estimate(self) -> Floats:
        """(students, concepts) the estimated abilities."""
        return self.posterior.mean

    @cached_property
    def standard_error(self) -> Floats:
        """(students, concepts) the standard errors of `estimate`."""
        return self.posterior.error

    @cached_property
    def passed(self) -> Mask:
        """(students, concepts) who passes: by the estimate, unless the stop rule decides itself."""
        if not (hasattr(self.stop, "passed") and traits(self.stop).cut == self.cut):
            return self.estimate > self.cut
        view = View(self.tracker.bank, self.posterior, *self.answers.table(), tracker=self.tracker)
        return np.broadcast_to(self.stop.passed(view).reshape(len(self), -1), self.estimate.shape)

    @cached_property
    def mastery(self) -> Floats:
        """(students, concepts) the diagnosis, from 0 to 1, by the diagnoser or else the tracker."""
        model = self.scorer.diagnoser or self.tracker
        return checked_mastery(model, self.answers, len(self.pool.concepts), self.covariates)

    @cached_property
    def forecast(self) -> Forecast:
        """The predictions of the diagnoser, or else of the tracker."""
        if (diagnoser := self.scorer.diagnoser) is None:
            return self.tracker_forecast
        given = self.answers, self.scorer.wanted, self.pool, self.covariates
        return self._forecast(checked_probabilities(diagnoser, *given))

    @cached_property
    def tracker_forecast(self) -> Forecast:
        """The predictions of the tracker."""
        return self._forecast(self.tracker.probabilities(self.posterior, self.scorer.wanted))

    @cached_property
    def usage(self) -> ItemUsage:
        """How many of the students met each item."""
        return ItemUsage.of(self.scorer.students, self.asked, len(self.pool), self.scorer.release)

    @cached_property
    def against_all_answers(self) -> "Tested":
        """The same students, with the estimate from all their answers in place of the truth."""
        return replace(self, proxy_ability=self.scorer.estimate_without_covariates)

    @cached_property
    def lacking(self) -> frozenset[str]:
        """The needs that this test lacks, of those that differ between the tests of a study."""
        scorer = self.scorer
        has = {
            "ability": scorer.cohort.abilities is not None or self.proxy_ability is not None,
            "diagnoser": scorer.diagnoser is not None,
            "constraints": self.within_constraints is not None,
            "precision": hasattr(self.stop, "error"),
            "retest": self.passed_again is not None,
        }
        return needs_lacked_by(scorer.tracker) | {need for need, had in has.items() if not had}

    def terms(self, metric: Metric) -> Terms | None:
        """Measure a metric once, or return None if this test lacks something that it needs."""
        if metric.name not in self._terms:
            possible = self.lacking.isdisjoint(metric.needs)
            self._terms[metric.name] = self._measure(metric) if possible else None
        return self._terms[metric.name]

    def tallies(self, metrics: Iterable[Metric]) -> dict[str, Tally]:
        """Return the tally of each metric that this test can give, by its name."""
        found = ((metric, self.terms(metric)) for metric in metrics)
        everyone = self.scorer.everyone
        return {one.name: everyone.total(one, terms) for one, terms in found if terms is not None}

    def _forecast(self, predicted: Floats) -> Forecast:
        return Forecast(self.scorer.scored, predicted, *self.scorer.truth, self.pool.top_scores)

    def _measure(self, metric: Metric) -> Terms:
        assert metric.measure is not None
        if isinstance(found := metric.measure(self), Terms):
            return found
        values = np.asarray(found, float)
        fits = values.ndim in (1, 2) and len(values) == len(self)
        if fits and np.isfinite(values.sum()):  # One pass settles the usual case.
            return Terms(values)
        if not fits or np.isinf(values).any():
            given = "infinity" if np.isinf(values).any() else f"the shape {values.shape}"
            raise InputError(
                f"{metric.name} returned {given}. It must return a finite number for "
                f"each of the {len(self)} students, or NaN for one who does not count.",
                key="metrics",
            )
        unknown = np.isnan(values)
        return Terms(np.where(unknown, 0.0, values), 1.0 - unknown)


@dataclass(frozen=True, eq=False)
class CohortScorer:
    """A cohort and the models that score it. It caches what all the cohort's tests share."""

    cohort: Cohort
    students: Ints
    """A number for each of the cohort's students. Equal numbers are one person."""
    bank: Bank
    """The items, and the scale of the true abilities."""
    tracker: Tracker | None = None
    diagnoser: Diagnoser | None = None
    cut: float = 0.0
    release: int = 0
    """Equal for students who are tested under the same fitted models."""

    @cached_property
    def covariates(self) -> Attributes | None:
        return getattr(self.cohort, "covariates", None)

    @cached_property
    def everyone(self) -> Levels:
        return Levels(self.students, np.zeros(len(self.students), int), 1)

    @cached_property
    def scored(self) -> Answers:
        """The answers to predict."""
        return self.cohort.scored()

    @cached_property
    def wanted(self) -> Answers:
        """The answers to predict, without their scores."""
        return self.scored.without_scores()

    @cached_property
    def truth(self) -> tuple[Floats, bool]:
        """The `truth` of a forecast, and whether it is `expected`."""
        if (expected := getattr(self.cohort, "expected", None)) is not None:
            return expected, True
        return one_hot(self.scored, self.bank.pool), False

    @cached_property
    def final_estimate(self) -> Floats:
        """The estimate from every answer that could have been asked."""
        return self.estimate(self.cohort.visible(), self.covariates)

    @cached_property
    def estimate_without_covariates(self) -> Floats:
        """`final_estimate`, for students of whom nothing is known beforehand."""
        return self.estimate(self.cohort.visible(), None)

    @cached_property
    def nearest_neighbors(self) -> Ints:
        """For each of the first 10,000 students, the one among them with the most alike answers."""
        matched = self.cohort.visible().take(slice(_MAX_STUDENTS_MATCHED))
        return most_similar(matched, None, len(self.bank))[0]

    @cached_property
    def uses_covariates(self) -> bool:
        """Whether covariates move the estimates that the tracker reports."""
        assert self.tracker is not None
        informed, plain = (
            self.tracker.reported(self.tracker.prior(len(self.students), known)).mean
            for known in (self.covariates, None)
        )
        return not np.array_equal(informed, plain)

    def with_diagnoser(self, diagnoser: Diagnoser) -> "CohortScorer":
        """Swap the diagnoser, and keep the cached values, none of which depends on it."""
        other = replace(self, diagnoser=diagnoser)
        vars(other).update(vars(self) | vars(other))
        return other

    def estimate(self, answers: Answers, covariates: Attributes | None) -> Floats:
        assert self.tracker is not None
        parts = posteriors_in_blocks(self.tracker, answers, covariates)
        return np.concatenate([posterior.mean for _, posterior in parts])


def needs_lacked_by(tracker: Any) -> frozenset[str]:
    """Return the needs that a tracker cannot meet. A model without `offers` may yet meet all."""
    offers = getattr(tracker, "offers", None)
    if offers is None or not {"irt", "ability"}.isdisjoint(offers):
        return frozenset()
    return frozenset({"scale"} if "profiles" in offers else {"scale", "profiles"})


def with_past(cohort: Cohort, answers: Answers) -> Answers:
    """Put returning students' past answers before these."""
    return cohort.past.followed_by(answers) if len(cohort.past.item) else answers
