"""A population whose students take time to think, and may have behaviours."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.behaviors.built_in import Preknowledge, names_of
from cat_sim.behaviors.response import UNSET, Response
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine import Release
from cat_sim.engine.batch import run_in_cohorts
from cat_sim.errors import InputError
from cat_sim.plugins import dump_component
from cat_sim.protocols import Cohort, Population
from cat_sim.serving.workload.think_times import ThinkTimeModel

_NO_DRAWS = StudentDraws(np.empty(0, np.uint64))
_EARLIER_TESTS: WeakKeyDictionary[Release, tuple["BehavingStudents", Ints]] = WeakKeyDictionary()
"""Under each release, the students whose items leak and their tests, which all cohorts share."""


def needs_time(behaviors: Iterable[Any]) -> bool:
    """Whether any behaviour uses thinking times. A user's does, unless it says `timed = False`."""
    return any(getattr(one, "timed", True) for one in behaviors)


@dataclass(frozen=True, eq=False)
class BehavingStudents:
    """The students of `inner`, who take time to think, and some of whom have behaviours.

    A behaviour belongs to the test. Abilities, and the answers that predictions are scored on, stay
    those of `inner`.
    """

    inner: Population
    bank: Bank
    """Only its items and their highest scores are read."""
    draws: Draws
    thinking: ThinkTimeModel | None
    """None where nothing depends on time."""
    behaviors: tuple[Any, ...] = ()
    earlier: "BehavingStudents | None" = None
    """The students who took the test before, and whose items leak under `preknowledge`."""
    attempt: int = 0
    """How many times these students have taken a test before."""

    @classmethod
    def timed(
        cls, students: Population, bank: Bank, draws: Draws, thinking: ThinkTimeModel
    ) -> "BehavingStudents":
        """Give any population thinking times."""
        if isinstance(students, BehavingStudents):
            return replace(students, thinking=thinking)
        return cls(students, bank, draws, thinking)

    @property
    def students(self) -> Ints:
        return self.inner.students

    @property
    def answers_any_item(self) -> bool:
        return getattr(self.inner, "answers_any_item", False)

    @cached_property
    def names(self) -> list[str]:
        return names_of(dump_component("behavior", one)["use"] for one in self.behaviors)

    def ids(self, students: Ints) -> Labels:
        return self.inner.ids(students)

    def cohort(self, students: Ints) -> "BehavingCohort":
        return BehavingCohort(self, self.inner.cohort(students), students, students)

    def retested(self) -> "BehavingStudents | None":
        """Return the same students with the same behaviours, for a second test."""
        again = getattr(self.inner, "retested", lambda: None)()
        return None if again is None else replace(self, inner=again, attempt=self.attempt + 1)

    def behaviors_under(self, release: Release | None) -> list[Any]:
        """List the behaviours, with preknowledge of the items that this release leaks."""
        tests = self._earlier_tests(release) if self.earlier and release else None
        return [
            one.leak(self.bank, tests) if isinstance(one, Preknowledge) else one
            for one in self.behaviors
        ]

    def _earlier_tests(self, release: Release) -> Ints:
        earlier, known = self.earlier, _EARLIER_TESTS.get(release)
        assert earlier is not None
        if known is not None and known[0] is earlier:
            return known[1]
        most = max(one.sources or 0 for one in self.behaviors if isinstance(one, Preknowledge))
        numbers = np.arange(release.pilot_students + most)
        tests = [answers for _, answers in run_in_cohorts(release, earlier, numbers, earlier.draws)]
        _EARLIER_TESTS[release] = earlier, (table := Answers.stack(tests).table()[0])
        return table


@dataclass(frozen=True, eq=False)
class BehavingCohort:
    """A cohort of `BehavingStudents`. All but `respond` is passed on to the cohort `inner`."""

    population: BehavingStudents
    inner: Cohort
    students: Ints
    arrivals: Ints
    """The numbers that key their thinking times. A platform may see one student several times."""
    release: Release | None = None

    def __len__(self) -> int:
        return len(self.inner)

    @property
    def askable(self) -> Mask | None:
        return self.inner.askable

    @property
    def past(self) -> Answers:
        return self.inner.past

    @property
    def abilities(self) -> Floats | None:
        return self.inner.abilities

    @property
    def covariates(self) -> Attributes | None:
        return getattr(self.inner, "covariates", None)

    @property
    def expected(self) -> Floats | None:
        return getattr(self.inner, "expected", None)

    @cached_property
    def has(self) -> dict[str, Mask]:
        """A behaviour's name -> who has it. A larger share keeps the students of a smaller one."""
        population = self.population
        return {
            name: population.draws.of(f"has {name}", self.students).uniform(1)[:, 0]
            < getattr(behavior, "share", 1)
            for name, behavior in zip(population.names, population.behaviors, strict=True)
        }

    def answer(self, rows: Ints, items: Ints) -> Ints:
        """Answer outside a test, where no behaviour acts."""
        return self.inner.answer(rows, items)

    def visible(self) -> Answers:
        return self.inner.visible()

    def scored(self) -> Answers:
        return self.inner.scored()

    def under_release(self, release: Release) -> "BehavingCohort":
        return replace(self, release=release)

    def arriving(self, arrivals: Ints) -> "BehavingCohort":
        return replace(self, arrivals=arrivals)

    def respond(
        self, rows: Ints, items: Ints, step: Ints, elapsed: Floats
    ) -> tuple[Ints, Floats | None]:
        """Return the scores, and the seconds if time is kept. A new item's score means nothing."""
        response, timed = self._plain_response(rows, items, step, elapsed)
        for place, (behavior, has, student_draws, test_draws) in enumerate(self._behaviors):
            before = replace(response, student_draws=student_draws.take(rows))
            response = _apply(behavior, place, before, test_draws.take(rows).fork(items))
            response = response if has is None else response.only_for(has[rows], before)
        return response.score, response.seconds if timed else None

    def _plain_response(
        self, rows: Ints, items: Ints, step: Ints, elapsed: Floats
    ) -> tuple[Response, bool]:
        """Make the response before any behaviour, and say whether it has times."""
        population, bank, seconds = self.population, self.population.bank, None
        known = np.where(items < len(bank), items, 0)  # Any item stands in for a new one.
        answer = partial(self._answer, rows, known)
        if (respond := getattr(self.inner, "respond", None)) is not None:
            scores, seconds = respond(rows, known, step, elapsed)
            answer = partial(_refuse_loss, scores)
        elif population.thinking is not None:
            key = population.draws, population.attempt
            seconds = population.thinking.seconds(self.arrivals[rows], items[:, None], *key)[:, 0]
        # The arrays are read-only, since a change would reach students without the behaviour.
        read_only = partial(np.broadcast_to, shape=rows.shape)
        response = Response(
            bank,
            read_only(known),
            read_only(bank.pool.top_scores[known]),
            read_only(step),
            read_only(elapsed),
            read_only(0.0 if seconds is None else seconds),
            student_draws=_NO_DRAWS,
            _set_score=np.full(len(rows), UNSET, np.int8),
            _loss=None,
            _answer=answer,
        )
        return response, seconds is not None

    @cached_property
    def _behaviors(self) -> list[tuple[Any, Mask | None, StudentDraws, StudentDraws]]:
        """Each behaviour, who has it (None if all do), and its draws by student and by test."""
        population, listed = self.population, []
        behaviors = population.behaviors_under(self.release)
        for behavior, (name, has) in zip(behaviors, self.has.items(), strict=True):
            student_draws = population.draws.of(f"kind of {name}", self.students)
            test_draws = population.draws.of(name, self.students).fork(population.attempt)
            listed.append((behavior, None if has.all() else has, student_draws, test_draws))
        return listed

    def _answer(self, rows: Ints, items: Ints, loss: Floats | None) -> Ints:
        if loss is None or (weakened := getattr(self.inner, "answer_weakened", None)) is None:
            return _refuse_loss(self.inner.answer(rows, items), loss)
        return weakened(rows, items, loss)


def _refuse_loss(scores: Ints, loss: Floats | None) -> Ints:
    """Pass on the scores of a cohort that cannot answer with lower abilities, or refuse a loss."""
    if loss is not None:
        raise InputError(
            "one of them lowers abilities, and these students cannot answer with a lower one. Give "
            "their cohort `answer_weakened(rows, items, loss)` and no `respond`, or remove it.",
            key="population.behaviors",
        )
    return scores


def _apply(behavior: Any, place: int, response: Response, draws: StudentDraws) -> Response:
    try:
        changed = behavior.respond(response, draws)
        if not isinstance(changed, Response):
            raise InputError("`respond` must return the response, as in `response.scoring(0)`.")
    except InputError as error:
        raise (error if error.key else error.under(f"population.behaviors.{place}")) from None
    return changed
