"""The students who take a test: replayed from a log, or made up from a bank."""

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
from cat_sim.data.synthetic import draw_abilities, draw_covariate
from cat_sim.draws import Draws, StudentDraws, uniform_at
from cat_sim.errors import InputError
from cat_sim.jit import kernel, leaf

SCORED_ITEMS = 32
"""How many items a synthetic student is scored on. The students' own spread outweighs more."""


@dataclass(frozen=True, eq=False)
class ReplayedStudents:
    """Students who give their recorded answers, and can be asked nothing else."""

    data: Dataset
    students: Ints
    held_out: Mask
    past: Mask

    @classmethod
    def of(cls, data: Dataset, split: Split | None = None) -> "ReplayedStudents":
        """The new students of a split. Without one, every student, with nothing hidden."""
        if split is None:
            nothing = np.zeros(len(data.answers.item), bool)
            return cls(data, np.arange(len(data.students)), nothing, nothing)
        return cls(data, np.flatnonzero(split.new), split.held_out, split.past)

    def ids(self, students: Ints) -> Labels:
        return self.data.students[students]

    def cohort(self, students: Ints) -> "_ReplayedCohort":
        positions = self.data.answers.positions(students)
        return _ReplayedCohort(
            self.data.answers.take(students),
            self.held_out[positions] if self._holds_out else None,
            self.past[positions],
            len(self.data.qmatrix.items),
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
    earlier: Mask
    items: int
    abilities: Floats | None
    covariates: Attributes | None

    def __len__(self) -> int:
        return len(self.recorded)

    @cached_property
    def askable(self) -> Mask | None:
        askable = self._table >= 0
        return None if askable.all() else askable

    @cached_property
    def past(self) -> Answers:
        return self.recorded.where(self.earlier)

    def answer(self, rows: Ints, items: Ints) -> Ints:
        return self._table[rows, items]

    def visible(self) -> Answers:
        return self.recorded if self.held_out is None else self.recorded.where(~self.held_out)

    def scored(self) -> Answers:
        return self.recorded if self.held_out is None else self.recorded.where(self.held_out)

    @cached_property
    def _table(self) -> Ints:
        visible = self.visible()
        table = np.full((len(self), self.items), -1, np.int8)
        table[visible.student, visible.item] = visible.correct
        return table


@dataclass(frozen=True, eq=False)
class SyntheticStudents:
    """Students who answer any item of `bank`, which is the truth about them."""

    bank: Bank
    size: int
    draws: Draws
    _: KW_ONLY
    held_out: float | None = 0.0
    """The share of items that only the scoring sees. None scores on a second, independent try."""
    listed: Mask | None = None
    """The items of forms and panels, which are never held out."""
    shift: float = 0.0
    """How far the mean of every ability lies above the bank's."""
    conjunctive: bool = False
    """DINA: the upper asymptote if every needed ability is above the mean, and else the lower."""
    sd: float | None = None
    """Of every ability; the bank's by default."""
    grid: tuple[float, ...] = ()
    """Abilities over which the students are split evenly, in place of a normal distribution."""
    covariate: float | None = None
    """The correlation of a made-up covariate with overall ability."""
    given: Floats | None = None
    """(size, D) abilities, in place of drawn ones."""
    sitting: int = 0
    """Each sitting has independent answers."""

    @classmethod
    def of(cls, bank: Bank, abilities: ArrayLike, draws: Draws) -> "SyntheticStudents":
        """Students with these abilities: a row for each, and a column for each concept."""
        given = np.array(abilities, float, ndmin=1)
        given = given[:, None] if given.ndim == 1 else given
        if given.shape[1:] != (bank.dimensions,) or not np.isfinite(given).all():
            raise InputError(
                f"give {bank.dimensions} finite numbers for each student, one for each "
                "concept of the bank.",
                key="abilities",
            )
        return cls(bank, len(given), draws, held_out=None, given=given)

    @property
    def students(self) -> Ints:
        return np.arange(self.size)

    @property
    def abilities(self) -> Floats:
        """(students, D) true abilities."""
        return self.cohort(self.students).abilities

    @property
    def answers_any_item(self) -> bool:
        return not self.held_out

    def ids(self, students: Ints) -> Labels:
        return np.array([f"new{student + 1}" for student in students.tolist()], object)

    def cohort(self, students: Ints) -> "_SyntheticCohort":
        draws = self.draws.of("answer", students)
        draws = draws.fork(-1 - self.sitting) if self.sitting else draws
        abilities = np.ascontiguousarray(self._abilities(students))
        return _SyntheticCohort(self, students, abilities, draws.keys)

    def retested(self) -> "SyntheticStudents":
        """The same students on another day."""
        return replace(self, sitting=self.sitting + 1)

    def _abilities(self, students: Ints) -> Floats:
        if self.given is not None:
            return self.given[students]
        if points := len(self.grid):
            # Each round of students starts at a point of its own, since intervals group students
            # by their numbers, and a fixed cycle would fill each group with one ability.
            turns = self.draws.of("grid", students // points).uniform(1)[:, 0] * points
            at = np.array(self.grid)[(students + turns.astype(int)) % points]
            return at[:, None].repeat(self.bank.dimensions, axis=1)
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
        bank, strength = self.population.bank, self.population.covariate
        if strength is None:
            return None
        return draw_covariate(bank, self.abilities, strength, self._draws("covariate"))

    @cached_property
    def expected(self) -> Floats | None:
        """The true probabilities of the scores in `scored`, where those are a second try."""
        if self.population.held_out is not None:
            return None
        return _probabilities(self.population.bank.packed, self._line, self.abilities, self._sample)

    def answer(self, rows: Ints, items: Ints) -> Ints:
        return self._answer(self.abilities, self.keys, rows, items)

    def answer_weakened(self, rows: Ints, items: Ints, loss: Floats) -> Ints:
        """With the same luck, and every ability of student `rows[i]` lower by `loss[i]`."""
        abilities = self.abilities[rows] - loss[:, None]
        return self._answer(abilities, self.keys[rows], np.arange(len(rows)), items)

    def visible(self) -> Answers:
        return self._answers_to(self.askable)

    def scored(self) -> Answers:
        if self.expected is None:
            return self._answers_to(None if self.askable is None else ~self.askable)
        uniforms = self._draws("second try").uniform(self._sample.shape[1]).ravel()
        scores, at_least = np.zeros(len(uniforms), np.int8), 0.0
        for probabilities in self.expected.T[:0:-1]:
            at_least += probabilities
            scores += uniforms < at_least
        return Answers.from_table(self._sample, scores)

    @property
    def _line(self) -> float:
        """The ability above which a DINA student masters a concept. NaN for other students."""
        return self.population.bank.mean if self.population.conjunctive else np.nan

    @cached_property
    def _sample(self) -> Ints:
        """(B, n) distinct items to score on. Every item of the bank is equally likely."""
        items = len(self.population.bank)
        if items <= SCORED_ITEMS:
            return np.tile(np.arange(items, dtype=np.int32), (len(self), 1))
        order = self.population.draws.generator("scored items").permutation(items).astype(np.int32)
        first = (self._draws("scored items").uniform(1) * items).astype(np.intp)
        return np.append(order, order[:SCORED_ITEMS])[first + np.arange(SCORED_ITEMS)]

    def _draws(self, purpose: str) -> StudentDraws:
        return self.population.draws.of(purpose, self.students)

    def _answer(self, abilities: Floats, keys: Keys, rows: Ints, items: Ints) -> Ints:
        rows, items = np.ascontiguousarray(rows, np.int64), np.require(items, np.int32, ["C", "W"])
        return _answers(self.population.bank.packed, self._line, abilities, keys, rows, items)

    def _answers_to(self, wanted: Mask | None) -> Answers:
        if wanted is None:
            wanted = np.ones((len(self), len(self.population.bank)), bool)
        rows, items = np.nonzero(wanted)
        return Answers.from_counts(wanted.sum(axis=1), items, self.answer(rows, items))


@leaf
def _true_logit(bank: PackedBank, line: float, item: Index, ability: Floats) -> float:
    """A DINA student is at one end of an item's curve or the other."""
    if math.isnan(line):
        return logit_at(bank, item, ability)
    for entry in range(bank.starts[item], bank.starts[item + 1]):
        if ability[bank.concept[entry]] <= line:
            return -math.inf
    return math.inf


@kernel
def _answers(
    bank: PackedBank, line: float, abilities: Floats, keys: Keys, rows: Ints, items: Ints
) -> Ints:
    scores = np.empty(len(rows), np.int8)
    for at in range(len(rows)):
        row, item = rows[at], items[at]
        logit = _true_logit(bank, line, item, abilities[row])
        scores[at] = score_at(bank, item, logit, uniform_at(keys[row], item))
    return scores


@kernel
def _probabilities(bank: PackedBank, line: float, abilities: Floats, items: Ints) -> Floats:
    out, at = np.zeros((items.size, bank.steps.shape[1] + 1)), 0
    for row in range(len(items)):
        ability = abilities[row]
        for item in items[row]:
            logit, left = _true_logit(bank, line, item, ability), 1.0
            for score in range(1, bank.top[item] + 1):
                out[at, score] = probability_at(bank, item, logit, score)
                left -= out[at, score]
            out[at, 0] = max(left, 0.0)
            at += 1
    return out
