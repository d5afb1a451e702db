"""A wrapper that checks a user's population, and supplies the parts that it may leave out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError


@dataclass(frozen=True, eq=False)
class UserPopulation:
    """The population `inner`, whose students are numbered from 0 in place of its own `numbers`."""

    inner: Any
    numbers: Ints
    pool: ItemPool
    name: str

    @classmethod
    def of(cls, inner: Any, pool: ItemPool, name: str) -> "UserPopulation":
        numbers = np.asarray(getattr(inner, "students", ()))
        is_numbered = numbers.ndim == 1 and len(numbers) > 0 and numbers.dtype.kind in "iu"
        if not (is_numbered and hasattr(inner, "cohort")):
            raise InputError(
                f"{name} gives no population. One has `students`, an array of their numbers, "
                "and a method `cohort`. `cat_sim.SyntheticStudents.of` makes one from abilities.",
                key="use",
                option="students",
            )
        bank_or_data = getattr(inner, "bank", getattr(inner, "data", None))
        if not np.array_equal(getattr(bank_or_data, "pool", pool).items, pool.items):
            raise InputError(
                f"{name} has other items than `data`. Give both the same ones.", key="use"
            )
        return cls(inner, numbers, pool, name)

    @property
    def students(self) -> Ints:
        return np.arange(len(self.numbers))

    @property
    def answers_any_item(self) -> bool:
        """Whether its students answer every item, and are scored on a second attempt at some."""
        return getattr(self.inner, "held_out", 0) is None

    def ids(self, students: Ints) -> Labels:
        numbers = self.numbers[students]
        ids = self.inner.ids(numbers) if hasattr(self.inner, "ids") else numbers
        return np.asarray(ids, str).astype(object)

    def cohort(self, students: Ints) -> "_UserCohort":
        return _UserCohort(self.inner.cohort(self.numbers[students]), len(students), self)

    def retested(self) -> "UserPopulation | None":
        retest = getattr(self.inner, "retested", None)
        return None if retest is None else replace(self, inner=retest())


@dataclass(frozen=True, eq=False)
class _UserCohort:
    inner: Any
    size: int
    population: UserPopulation

    def __len__(self) -> int:
        return self.size

    @cached_property
    def askable(self) -> Mask | None:
        return self._check_table("askable", bool, len(self.population.pool))

    @cached_property
    def abilities(self) -> Floats | None:
        return self._check_table("abilities", float, len(self.population.pool.concepts))

    @cached_property
    def past(self) -> Answers:
        return getattr(self.inner, "past", None) or Answers.none(self.size)

    @property
    def covariates(self) -> Attributes | None:
        return getattr(self.inner, "covariates", None)

    @property
    def expected(self) -> Floats | None:
        return getattr(self.inner, "expected", None)

    def answer(self, rows: Ints, items: Ints) -> Ints:
        if self.respond is None or hasattr(self.inner, "answer"):
            return self._check_scores("answer", self.inner.answer(rows, items), items)
        return self._respond(rows, items, np.zeros(len(rows), np.int64), np.zeros(len(rows)))[0]

    @property
    def respond(self) -> Callable[..., tuple[Ints, Floats]] | None:
        return self._respond if hasattr(self.inner, "respond") else None

    @property
    def answer_weakened(self) -> Callable[..., Ints] | None:
        return self._answer_weakened if hasattr(self.inner, "answer_weakened") else None

    def visible(self) -> Answers:
        return self._visible

    def scored(self) -> Answers:
        return self.inner.scored() if hasattr(self.inner, "scored") else self.visible()

    @cached_property
    def _visible(self) -> Answers:
        """The visible answers. They are asked for once, so that every strategy has the same."""
        if hasattr(self.inner, "visible"):
            return self.inner.visible()
        every_item = np.ones((self.size, len(self.population.pool)), bool)
        return Answers.from_mask(every_item if self.askable is None else self.askable, self.answer)

    def _respond(self, rows: Ints, items: Ints, step: Ints, elapsed: Floats) -> tuple[Ints, Floats]:
        given = self.inner.respond(rows, items, step, elapsed)
        seconds = np.asarray(given[1] if type(given) is tuple and len(given) == 2 else None, float)
        if seconds.shape != items.shape or not (np.isfinite(seconds) & (seconds >= 0)).all():
            raise self._error("`respond` must give the scores, and the seconds that each takes")
        return self._check_scores("respond", given[0], items), seconds

    def _answer_weakened(self, rows: Ints, items: Ints, loss: Floats) -> Ints:
        scores = self.inner.answer_weakened(rows, items, loss)
        return self._check_scores("answer_weakened", scores, items)

    def _check_scores(self, method: str, given: Any, items: Ints) -> Ints:
        scores, tops = np.asarray(given), self.population.pool.top_scores
        if scores.shape != items.shape or (scores.astype(int).clip(0, tops[items]) != scores).any():
            rule = f"`{method}` must give a score for each row, from 0 to its item's top"
            raise self._error(rule)
        return scores.astype(np.int8)

    def _check_table(self, name: str, dtype: type, width: int) -> Any:
        if (given := getattr(self.inner, name, None)) is None:
            return None
        if np.shape(given) != (self.size, width) or not np.isfinite(given).all():
            raise self._error(f"`{name}` must be None, or finite in the shape {self.size, width}")
        return np.ascontiguousarray(given, dtype)

    def _error(self, rule: str) -> InputError:
        return InputError(f"in a cohort of {self.population.name}, {rule}. Correct it.", key="use")
