"""The students who take a test: replayed from a log, or made up from a bank.

Both kinds follow `protocols.Population`, and their cohorts follow `protocols.Cohort`.
"""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cat_sim.arrays import Floats, Index, Ints, Keys, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.response_models.packed import PackedBank, logit_at, probability_at, score_at
from cat_sim.data.splits import Split, held_out_count
from cat_sim.data.synthetic import draw_abilities, draw_covariate, draw_scores
from cat_sim.draws import Draws, StudentDraws, uniform_at
from cat_sim.errors import InputError
from cat_sim.jit import inlined, kernel

_SCORED_ITEMS = 32
"""A synthetic student is scored on this many items. More would hardly narrow an interval, since
most of its width comes from the differences between students."""


@dataclass(frozen=True, eq=False)
class ReplayedStudents:
    """Students who give their recorded answers, and can be asked nothing else. Make them with `of`.

    Attributes:
        data: The recorded answers.
        students: The numbers in `data` of the students who take the test.
        held_out: (answers,) The answers that are never asked for, and only score predictions.
        past: (answers,) The answers that returning students gave before the test.
    """

    data: Dataset
    students: Ints
    held_out: Mask
    past: Mask

    @classmethod
    def of(cls, data: Dataset, split: Split | None = None) -> "ReplayedStudents":
        """Replay the students of a dataset.

        Args:
            data: The recorded answers.
            split: Replay only its new students, and hold out the answers that it hides. By
                default every student is replayed, and nothing is held out.

        Returns:
            A population for `administer`.
        """
        if split is None:
            nothing = np.zeros(len(data.answers.item), bool)
            return cls(data, np.arange(len(data.students)), nothing, nothing)
        return cls(data, np.flatnonzero(split.new), split.held_out, split.past)

    def ids(self, students: Ints) -> Labels:
        """Return the ids of the students with these numbers."""
        return self.data.students[students]

    def cohort(self, students: Ints) -> "_ReplayedCohort":
        """Return the students with these numbers as a `Cohort`, which answers a test's items."""
        positions = self.data.answers.positions(students)
        return _ReplayedCohort(
            self.data.answers.take(students),
            self.held_out[positions] if self._holds_out else None,
            self.past[positions],
            len(self.data.pool),
            None if self.data.abilities is None else self.data.abilities[students],
            None if self.data.covariates is None else self.data.covariates.take(students),
        )

    @cached_property
    def _holds_out(self) -> bool:
        return bool(self.held_out.any())


@dataclass(frozen=True, eq=False)
class _ReplayedCohort:
    recorded: Answers
    held_out: Mask | None
    is_past: Mask
    items: int
    abilities: Floats | None
    covariates: Attributes | None

    def __len__(self) -> int:
        return len(self.recorded)

    @cached_property
    def askable(self) -> Mask | None:
        askable = self._scores >= 0
        return None if askable.all() else askable

    @cached_property
    def past(self) -> Answers:
        return self.recorded.where(self.is_past)

    def answer(self, rows: Ints, items: Ints) -> Ints:
        return self._scores[rows, items]

    def visible(self) -> Answers:
        return self.recorded if self.held_out is None else self.recorded.where(~self.held_out)

    def scored(self) -> Answers:
        return self.recorded if self.held_out is None else self.recorded.where(self.held_out)

    @cached_property
    def _scores(self) -> Ints:
        """(students, items) The visible scores, with -1 where there is none."""
        visible = self.visible()
        table = np.full((len(self), self.items), -1, np.int8)
        table[visible.student, visible.item] = visible.correct
        return table


@dataclass(frozen=True, eq=False)
class SyntheticStudents:
    """Made-up students, who answer any item with the probabilities that a bank gives them.

    A student's answer to an item depends only on the seed, so every strategy meets the same ones.

    Attributes:
        bank: The true item parameters, and the normal population that abilities are drawn from.
        size: The number of students.
        draws: The source of randomness, such as `Draws(seed=1)`.
        held_out: The share of each student's items that are never asked, and only score
            predictions. With None, predictions are scored on a second, independent attempt.
        listed: (items,) The items of fixed forms and panels, which are never held out.
        shift: How far the mean of every ability lies above the bank's.
        conjunctive: Answer by the DINA model: with an item's upper asymptote if every ability
            that it needs is above the bank's mean, and otherwise with its lower one.
        sd: The standard deviation of every ability. By default it is the bank's.
        grid: Abilities over which the students are split evenly, in place of a normal population.
        covariate: Give the students a covariate that has this correlation with overall ability.
        given_abilities: (size, concepts) Abilities in place of drawn ones, as `of` sets them.
        occasion: The number of a retest. The answers on each occasion are independent.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=[1.0, 1.5], intercepts=[0.0, -0.5])
        >>> cat_sim.SyntheticStudents(bank, 100, cat_sim.Draws(seed=1)).abilities.shape
        (100, 1)
    """

    bank: Bank
    size: int
    draws: Draws
    _: KW_ONLY
    held_out: float | None = 0.0
    listed: Mask | None = None
    shift: float = 0.0
    conjunctive: bool = False
    sd: float | None = None
    grid: tuple[float, ...] = ()
    covariate: float | None = None
    given_abilities: Floats | None = None
    occasion: int = 0

    @classmethod
    def of(cls, bank: Bank, abilities: ArrayLike, draws: Draws) -> "SyntheticStudents":
        """Make students who have the abilities that you choose.

        Args:
            bank: The true item parameters.
            abilities: (students, concepts) on the bank's scale, or (students,) for one concept.
            draws: The source of randomness for their answers.

        Returns:
            A population for `administer`, of which no item is held out.

        Raises:
            InputError: If the abilities have another shape, or are not finite.
        """
        given = np.array(abilities, float, ndmin=1)
        given = given[:, None] if given.ndim == 1 else given
        if given.shape[1:] != (bank.dimensions,) or not np.isfinite(given).all():
            raise InputError(
                f"give {bank.dimensions} finite numbers for each student, one for each "
                "concept of the bank.",
                key="abilities",
            )
        return cls(bank, len(given), draws, held_out=None, given_abilities=given)

    @property
    def students(self) -> Ints:
        """The students' numbers, from 0."""
        return np.arange(self.size)

    @property
    def abilities(self) -> Floats:
        """(students, concepts) The true abilities."""
        return self.cohort(self.students).abilities

    @property
    def answers_any_item(self) -> bool:
        """Whether no item is held out."""
        return not self.held_out

    def ids(self, students: Ints) -> Labels:
        """Return the ids of the students with these numbers: `new1`, `new2` and so on."""
        return np.array([f"new{student + 1}" for student in students.tolist()], object)

    def cohort(self, students: Ints) -> "_SyntheticCohort":
        """Return the students with these numbers as a `Cohort`, which answers a test's items."""
        draws = self.draws.of("answer", students)
        draws = draws.fork(-1 - self.occasion) if self.occasion else draws
        abilities = np.ascontiguousarray(self._abilities(students))
        return _SyntheticCohort(self, students, abilities, draws.keys)

    def retested(self) -> "SyntheticStudents":
        """Return the same students on another day, when their answers are drawn anew."""
        return replace(self, occasion=self.occasion + 1)

    def _abilities(self, students: Ints) -> Floats:
        if self.given_abilities is not None:
            return self.given_abilities[students]
        if points := len(self.grid):
            # Each pass through the grid starts at a random point. Confidence intervals group
            # students by their numbers, so a fixed cycle would fill each group with one ability.
            starts = self.draws.of("grid", students // points).uniform(1)[:, 0] * points
            ability = np.array(self.grid)[(students + starts.astype(int)) % points]
            return ability[:, None].repeat(self.bank.dimensions, axis=1)
        standard = draw_abilities(self.bank.correlation, self.draws.of("ability", students))
        sd = self.bank.sd if self.sd is None else self.sd
        return sd * standard + (self.bank.mean + self.shift)


@dataclass(frozen=True, eq=False)
class _SyntheticCohort:
    population: SyntheticStudents
    students: Ints
    abilities: Floats
    keys: Keys

    def __len__(self) -> int:
        return len(self.students)

    @cached_property
    def askable(self) -> Mask | None:
        items = len(self.population.bank)
        hidden = int(held_out_count(np.array(items), self.population.held_out or 0))
        if not hidden:
            return None
        ranks = self._draws("held out").uniform(items)
        if (listed := self.population.listed) is not None:
            ranks, hidden = ranks + listed, min(hidden, int((~listed).sum()))
        return ranks >= np.partition(ranks, hidden, axis=1)[:, hidden, None]

    @cached_property
    def past(self) -> Answers:
        return Answers.none(len(self))

    @cached_property
    def covariates(self) -> Attributes | None:
        bank, correlation = self.population.bank, self.population.covariate
        if correlation is None:
            return None
        return draw_covariate(bank, self.abilities, correlation, self._draws("covariate"))

    @cached_property
    def expected(self) -> Floats | None:
        """(answers, scores) The true probabilities behind `scored`, if it is a second attempt."""
        if self.population.held_out is not None:
            return None
        bank, items = self.population.bank.packed, self._scored_items
        probabilities = np.zeros((items.size, bank.steps.shape[1] + 1))
        _fill_probabilities(bank, self._mastery_cut, self.abilities, items, probabilities)
        return probabilities

    def answer(self, rows: Ints, items: Ints) -> Ints:
        return self._answer(self.abilities, self.keys, rows, items)

    def answer_weakened(self, rows: Ints, items: Ints, loss: Floats) -> Ints:
        """Answer with the same draws, and every ability of student `rows[i]` lower by `loss[i]`."""
        abilities = self.abilities[rows] - loss[:, None]
        return self._answer(abilities, self.keys[rows], np.arange(len(rows)), items)

    def visible(self) -> Answers:
        every_item = np.ones((len(self), len(self.population.bank)), bool)
        return Answers.from_mask(every_item if self.askable is None else self.askable, self.answer)

    def scored(self) -> Answers:
        if self.expected is not None:
            uniforms = self._draws("second try").uniform(self._scored_items.shape[1]).ravel()
            return Answers.from_table(self._scored_items, draw_scores(self.expected, uniforms))
        if self.askable is None:
            return self.visible()
        return Answers.from_mask(~self.askable, self.answer)

    @property
    def _mastery_cut(self) -> float:
        """The ability above which a DINA student masters a concept. NaN for other students."""
        return self.population.bank.mean if self.population.conjunctive else np.nan

    @cached_property
    def _scored_items(self) -> Ints:
        """(students, n) Distinct items for the second attempt. Every item is equally likely."""
        items = len(self.population.bank)
        if items <= _SCORED_ITEMS:
            return np.tile(np.arange(items, dtype=np.int32), (len(self), 1))
        order = self.population.draws.generator("scored items").permutation(items).astype(np.int32)
        first = (self._draws("scored items").uniform(1) * items).astype(np.intp)
        return np.append(order, order[:_SCORED_ITEMS])[first + np.arange(_SCORED_ITEMS)]

    def _draws(self, purpose: str) -> StudentDraws:
        return self.population.draws.of(purpose, self.students)

    def _answer(self, abilities: Floats, keys: Keys, rows: Ints, items: Ints) -> Ints:
        rows, items = np.ascontiguousarray(rows, np.int64), np.require(items, np.int32, ["C", "W"])
        bank, scores = self.population.bank.packed, np.empty(len(rows), np.int8)
        _fill_scores(bank, self._mastery_cut, abilities, keys, rows, items, scores)
        return scores


@inlined
def _true_logit(bank: PackedBank, cut: float, item: Index, ability: Floats) -> float:
    """Return an item's logit. With a DINA `cut` it is infinite, which leaves an asymptote."""
    if math.isnan(cut):
        return logit_at(bank, item, ability)
    for entry in range(bank.starts[item], bank.starts[item + 1]):
        if ability[bank.concept[entry]] <= cut:
            return -math.inf
    return math.inf


@kernel
def _fill_scores(
    bank: PackedBank, cut: float, abilities: Floats, keys: Keys, rows: Ints, items: Ints, out: Ints
) -> None:
    for at in range(len(rows)):
        row, item = rows[at], items[at]
        logit = _true_logit(bank, cut, item, abilities[row])
        out[at] = score_at(bank, item, logit, uniform_at(keys[row], item))


@kernel
def _fill_probabilities(
    bank: PackedBank, cut: float, abilities: Floats, items: Ints, out: Floats
) -> None:
    at = 0
    for row in range(len(items)):
        ability = abilities[row]
        for item in items[row]:
            logit, left = _true_logit(bank, cut, item, ability), 1.0
            for score in range(1, bank.top[item] + 1):
                out[at, score] = probability_at(bank, item, logit, score)
                left -= out[at, score]
            out[at, 0] = max(left, 0.0)
            at += 1
