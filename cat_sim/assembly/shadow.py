"""Shadow tests: before each item, the best whole test that keeps the blueprint is assembled.

It holds the items asked so far, and the next item is one of the others. So no choice can leave the
rest of the test impossible.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.conflicts import narrowness
from cat_sim.assembly.programme import SLACK, Programme
from cat_sim.assembly.solver import Solution, Solver
from cat_sim.draws import StudentDraws
from cat_sim.errors import note

# Scores are spread over this range, which puts the solver's tolerance at 1e-10 of it.
_RANGE = 1000.0
_LEVEL = 1e-11 * _RANGE
_JITTER = 1e-7 * _RANGE


@dataclass(frozen=True, eq=False)
class Shadow:
    """A student's latest shadow test."""

    solution: Solution
    programme: Programme
    """The blueprint's own, or a looser one for a student who cannot be asked enough items."""
    drawn: bool
    """Scores were level, so that the student's own draws may have settled it."""


@dataclass(frozen=True, eq=False)
class ShadowTests:
    """Works on one student at a time, and keeps nothing about them."""

    assembly: Blueprint

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.assembly.programme, self.assembly.variables.passage)

    def assemble(
        self,
        scores: Floats,
        asked: Ints,
        last: Shadow | None,
        draws: StudentDraws,
        allowed: Mask | None = None,
        eligible: Mask | None = None,
    ) -> Shadow:
        """The test with the highest total score that holds the items `asked`, in that order.

        It has only `allowed` items besides, and as few as can be that are not `eligible`.
        """
        variables = self.assembly.variables
        items = slice(variables.items)
        low, high = np.zeros(variables.width, bool), np.ones(variables.width, bool)
        low[asked] = True
        free = self.still_open(asked, last) & ~low[items]
        if allowed is not None:
            free &= allowed
        gains = np.zeros(variables.width)
        gains[items][free], drawn = _gains(scores[free], np.flatnonzero(free), draws)
        high[items] = free | low[items]
        programme = self.assembly.programme if last is None else last.programme
        start, solution = last.solution if last else None, None
        if eligible is not None and (free & ~eligible).any():
            unwanted = np.zeros(variables.width, bool)
            unwanted[items] = free & ~(eligible | self.assembly.included)
            # A penalty weakens the bounds of the search, so first try to do without such items.
            if start is None or not (start.chosen & unwanted).any():
                solution = self.solver.best(gains, low, high & ~unwanted, start, programme)
            gains[unwanted] -= _RANGE * (self.assembly.length + 1)
        solution = solution or self.solver.best(gains, low, high, start, programme)
        if solution is None:
            programme, some_test = self._fallback(programme, low, high)
            solution = self.solver.best(gains, low, high, None, programme)
            solution = solution or Solution(some_test, proven=False)
        if not solution.proven and (start is None or start.proven):
            note(
                "Some shadow tests keep every constraint, but may not be the best that do: the "
                f"search ran out of effort. {narrowness(self.assembly.requirements)}"
            )
        return Shadow(solution, programme, drawn)

    def _fallback(self, programme: Programme, low: Mask, high: Mask) -> tuple[Programme, Mask]:
        """The test that was found before the run if it will do, and else a looser blueprint."""
        example = self.assembly.example
        if ((low <= example) & (example <= high)).all():
            return programme, example
        return programme.loosened(low, high)

    def candidates(self, shadow: Shadow, asked: Ints, scores: Floats) -> Ints:
        """The items of a shadow test that may come next. A passage that has begun goes on."""
        passage_of, (passage_ranks, item_ranks) = (
            self.assembly.variables.passage,
            self.assembly.ranks,
        )
        left = self._unasked(shadow, asked)
        if len(left) and len(self.assembly.variables.in_passage):
            current = passage_of[asked[-1]] if len(asked) else NO_ITEM
            if current == NO_ITEM or current not in passage_of[left]:
                left = left[passage_ranks[left] == passage_ranks[left].min()]
                current = passage_of[
                    left[_mean_by_passage(scores[left], passage_of[left]).argmax()]
                ]
            left = left[passage_of[left] == current]
        return left[item_ranks[left] == item_ranks[left].min()] if len(left) else left

    def unmet(self, shadow: Shadow | None, asked: Ints) -> Mask:
        """Which rows of the programme the test would break if it ended here."""
        programme = self.assembly.programme if shadow is None else shadow.programme
        unmet = ~programme.kept(self.assembly.variables.chosen(asked[None])[0])
        unmet[0] = False
        return unmet

    def most_needed(self, shadow: Shadow, asked: Ints, candidates: Ints, deadline: int) -> Ints:
        """The candidates that serve an unmet minimum, once too few steps are left to wait."""
        programme = shadow.programme
        totals = programme.matrix @ self.assembly.variables.chosen(asked[None])[0]
        owed = np.where(totals < programme.lower - SLACK, programme.lower - totals, 0)
        owed[0] = 0
        if len(asked) + owed.sum() < deadline:
            return candidates
        serving = ((owed > 0) @ programme.matrix)[candidates] > 0
        return candidates[serving] if serving.any() else candidates

    def soon(self, last: Shadow | None, asked: Ints, steps: int) -> Mask:
        """The items that the blueprint does not plainly keep out of the next few steps."""
        soon, ranks = (
            self.still_open(asked, last) & ~self.assembly.excluded,
            self.assembly.ranks[1],
        )
        if ranks.any() and not len(self.assembly.variables.in_passage):
            left = self._any_test if last is None else self._unasked(last, asked)
            soon &= ranks <= np.sort(ranks[left])[:steps].max(initial=0)
        return soon

    @cached_property
    def _any_test(self) -> Ints:
        variables = self.assembly.variables
        chosen = self.assembly.programme.best(np.zeros(variables.width)).chosen
        return np.flatnonzero(
            (self.assembly.example if chosen is None else chosen)[: variables.items]
        )

    def _unasked(self, shadow: Shadow, asked: Ints) -> Ints:
        left = shadow.solution.chosen[: self.assembly.variables.items].copy()
        left[asked] = False
        return np.flatnonzero(left)

    def still_open(self, asked: Ints, last: Shadow | None) -> Mask:
        """Without the rest of a passage that has ended, and what the order has left behind."""
        passage_of, (passage_ranks, item_ranks) = (
            self.assembly.variables.passage,
            self.assembly.ranks,
        )
        if last is None or not len(asked):
            return np.ones(len(passage_of), bool)
        if not len(self.assembly.variables.in_passage):
            return item_ranks >= item_ranks[asked[-1]]
        # The last entry is for the items that stand alone.
        reached = np.zeros(passage_of.max() + 2, int)
        np.maximum.at(reached, passage_of[asked], item_ranks[asked])
        ended = np.zeros(len(reached), bool)
        ended[passage_of[asked]] = True
        ended[passage_of[self._unasked(last, asked)]] = ended[-1] = False
        in_order = (item_ranks >= reached[passage_of]) & (passage_ranks >= passage_ranks[asked[-1]])
        return in_order & ~ended[passage_of]


def _gains(scores: Floats, items: Ints, draws: StudentDraws) -> tuple[Floats, bool]:
    """Scores from 0 to `_RANGE`, with jitter added to those that are level; and whether any are.

    The length is fixed, so neither shifting nor scaling changes which test is best.
    """
    if not len(scores):
        return scores, False
    scores = finite(scores)
    if (least := scores.min()) == (most := scores.max()):
        return _RANGE * draws.at(items[None])[0], True
    gains = (scores - least) * (_RANGE / (most - least))
    ascending = np.sort(gains)
    level = np.flatnonzero(ascending[1:] - ascending[:-1] <= _LEVEL)
    if len(level):
        tied = np.isin(gains, ascending[np.append(level, level + 1)])
        gains[tied] += _JITTER * draws.at(items[None, tied])[0]
    return gains, bool(len(level))


def finite(scores: Floats) -> Floats:
    """With an infinite score brought in to lie well beyond the others."""
    if (usual := np.isfinite(scores)).all():
        return scores
    least, most = scores.min(where=usual, initial=0), scores.max(where=usual, initial=0)
    margin = 100 * (most - least or 1)
    return scores.clip(least - margin, most + margin)


def _mean_by_passage(scores: Floats, passages: Ints) -> Floats:
    """For each item, the mean score of its passage, or its own score if it stands alone."""
    scores = finite(scores)
    means = np.bincount(passages + 1, scores) / np.bincount(passages + 1).clip(min=1)
    return np.where(passages == NO_ITEM, scores, means[passages + 1])
