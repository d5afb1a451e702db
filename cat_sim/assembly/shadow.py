"""Shadow tests, the method of van der Linden and Reese.

Before each item, the best whole test that keeps the blueprint and holds the items asked so far is
assembled. The next item is one of its others, so no choice can leave the rest impossible.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.blueprint import Blueprint, advice_on_slow_search
from cat_sim.assembly.programme import TOLERANCE, Programme
from cat_sim.assembly.solver import Solution, Solver, fits
from cat_sim.draws import StudentDraws
from cat_sim.errors import note

_RANGE = 1000.0
"""Scores are spread over this range, which puts the solver's tolerance at 1e-10 of it."""
_TIE = 1e-11 * _RANGE
_JITTER = 1e-7 * _RANGE


@dataclass(frozen=True, eq=False)
class Shadow:
    """A student's latest shadow test."""

    solution: Solution
    programme: Programme
    """The blueprint's own, or a looser one for a student who cannot be asked enough items."""
    tied: bool
    """Some scores were tied, so the student's own draws may have decided this test."""


@dataclass(frozen=True, eq=False)
class ShadowTests:
    """Assembles the shadow tests of a blueprint, for one student at a time. It keeps no history."""

    blueprint: Blueprint

    def assemble(
        self,
        scores: Floats,
        asked: Ints,
        last: Shadow | None,
        draws: StudentDraws,
        allowed: Mask | None = None,
        eligible: Mask | None = None,
    ) -> Shadow:
        """Find the test with the highest total score that begins with the items `asked`.

        Its other items are all `allowed`, and as many of them as possible are `eligible`.
        """
        blueprint, width = self.blueprint, self.blueprint.variables.width
        items = slice(blueprint.variables.items)
        required, possible, gains = np.zeros(width, bool), np.ones(width, bool), np.zeros(width)
        required[asked] = True
        free = self.still_open(asked, last) & ~required[items]
        if allowed is not None:
            free &= allowed
        possible[items] = free | required[items]
        gains[items][free], tied = _scale_scores(scores[free], np.flatnonzero(free), draws)
        programme = blueprint.programme if last is None else last.programme
        start, solution = last.solution if last else None, None
        if eligible is not None and (free & ~eligible).any():
            unwanted = np.zeros(width, bool)
            unwanted[items] = free & ~(eligible | blueprint.included)
            # A penalty weakens the bounds of the search, so first try to do without such items.
            if start is None or not (start.chosen & unwanted).any():
                solution = self._solver.best(
                    gains, required, possible & ~unwanted, start, programme
                )
            gains[unwanted] -= _RANGE * (blueprint.length + 1)
        solution = solution or self._solver.best(gains, required, possible, start, programme)
        if solution is None:
            # Fall back on the test that was found before the run, or else loosen the blueprint.
            fallback = blueprint.example
            if not fits(fallback, required, possible):
                programme, fallback = programme.loosen(required, possible)
            solution = self._solver.best(gains, required, possible, None, programme)
            solution = solution or Solution(fallback, proven=False)
        if not solution.proven and (start is None or start.proven):
            note(
                "Some shadow tests keep every constraint, but may not be the best that do: the "
                f"search ran out of effort. {advice_on_slow_search(blueprint.requirements)}"
            )
        return Shadow(solution, programme, tied)

    def candidates(self, shadow: Shadow, asked: Ints, scores: Floats) -> Ints:
        """List the items of a shadow test that may come next. A passage that has begun goes on."""
        blueprint, left = self.blueprint, self._unasked(shadow, asked)
        if len(left) and blueprint.variables.has_passages:
            passage_of = blueprint.variables.passage_of
            current = passage_of[asked[-1]] if len(asked) else NO_ITEM
            if current == NO_ITEM or current not in passage_of[left]:
                left = _first_in_order(left, blueprint.passage_ranks)
                means = _passage_means(scores[left], passage_of[left])
                current = passage_of[left[means.argmax()]]
            left = left[passage_of[left] == current]
        return _first_in_order(left, blueprint.item_ranks) if len(left) else left

    def unmet(self, shadow: Shadow | None, asked: Ints) -> bool:
        """Whether the test would break a constraint, other than its length, if it ended here."""
        programme = self.blueprint.programme if shadow is None else shadow.programme
        return not programme.kept(self.blueprint.variables.chosen(asked[None])[0])[1:].all()

    def most_needed(self, shadow: Shadow, asked: Ints, candidates: Ints, deadline: int) -> Ints:
        """Keep the candidates that serve an unmet minimum, once it cannot wait past `deadline`."""
        programme = shadow.programme
        totals = programme.totals(self.blueprint.variables.chosen(asked[None])[0])
        owed = np.where(totals < programme.lower - TOLERANCE, programme.lower - totals, 0)
        owed[0] = 0
        if len(asked) + owed.sum() < deadline:
            return candidates
        serving = ((owed > 0) @ programme.matrix)[candidates] > 0
        return candidates[serving] if serving.any() else candidates

    def still_open(self, asked: Ints, last: Shadow | None) -> Mask:
        """Mark the items that are neither in a finished passage nor passed by in an `order`."""
        blueprint = self.blueprint
        passage_of, ranks = blueprint.variables.passage_of, blueprint.item_ranks
        if last is None or not len(asked):
            return np.ones(len(ranks), bool)
        if not blueprint.variables.has_passages:
            return ranks >= ranks[asked[-1]]
        # These arrays have an entry for each passage, and a last one for the items outside any.
        highest_rank = np.zeros(passage_of.max() + 2, int)
        np.maximum.at(highest_rank, passage_of[asked], ranks[asked])
        finished = np.zeros(len(highest_rank), bool)
        finished[passage_of[asked]] = True
        finished[passage_of[self._unasked(last, asked)]] = finished[-1] = False
        not_earlier = blueprint.passage_ranks >= blueprint.passage_ranks[asked[-1]]
        return not_earlier & (ranks >= highest_rank[passage_of]) & ~finished[passage_of]

    def open_within(self, steps: int, asked: Ints, last: Shadow | None) -> Mask:
        """Mark the items that the blueprint does not plainly keep out of the next few steps."""
        blueprint, ranks = self.blueprint, self.blueprint.item_ranks
        open_items = self.still_open(asked, last) & ~blueprint.excluded
        if ranks.any() and not blueprint.variables.has_passages:
            left = self._any_test if last is None else self._unasked(last, asked)
            open_items &= ranks <= np.sort(ranks[left])[:steps].max(initial=0)
        return open_items

    @cached_property
    def _solver(self) -> Solver:
        return Solver(self.blueprint.programme, self.blueprint.variables.passage_of)

    @cached_property
    def _any_test(self) -> Ints:
        blueprint, variables = self.blueprint, self.blueprint.variables
        chosen = blueprint.programme.best(np.zeros(variables.width)).chosen
        return np.flatnonzero((blueprint.example if chosen is None else chosen)[: variables.items])

    def _unasked(self, shadow: Shadow, asked: Ints) -> Ints:
        left = shadow.solution.chosen[: self.blueprint.variables.items].copy()
        left[asked] = False
        return np.flatnonzero(left)


def clip_infinite(scores: Floats) -> Floats:
    """Replace infinite scores by finite ones that lie well beyond the others."""
    if (finite := np.isfinite(scores)).all():
        return scores
    least, most = scores.min(where=finite, initial=0), scores.max(where=finite, initial=0)
    margin = 100 * (most - least or 1)
    return scores.clip(least - margin, most + margin)


def _scale_scores(scores: Floats, items: Ints, draws: StudentDraws) -> tuple[Floats, bool]:
    """Spread scores from 0 to `_RANGE`, add jitter to tied ones, and say whether any are tied.

    The length is fixed, so neither shifting nor scaling changes which test is best.
    """
    if not len(scores):
        return scores, False
    scores = clip_infinite(scores)
    if (least := scores.min()) == (most := scores.max()):
        return _RANGE * draws.at(items[None])[0], True
    gains = (scores - least) * (_RANGE / (most - least))
    ascending = np.sort(gains)
    ties = np.flatnonzero(ascending[1:] - ascending[:-1] <= _TIE)
    if len(ties):
        tied = np.isin(gains, ascending[np.append(ties, ties + 1)])
        gains[tied] += _JITTER * draws.at(items[None, tied])[0]
    return gains, bool(len(ties))


def _first_in_order(items: Ints, ranks: Ints) -> Ints:
    return items[ranks[items] == ranks[items].min()]


def _passage_means(scores: Floats, passages: Ints) -> Floats:
    """Give each item the mean score of its passage, or its own score if it stands alone."""
    scores = clip_infinite(scores)
    means = np.bincount(passages + 1, scores) / np.bincount(passages + 1).clip(min=1)
    return np.where(passages == NO_ITEM, scores, means[passages + 1])
