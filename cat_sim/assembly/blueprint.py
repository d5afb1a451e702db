"""A blueprint: all the constraints on a test, worked out for a pool and known to be possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.constraints import Constraint, bounds_in_words
from cat_sim.assembly.programme import MAX_NODES, TOLERANCE, Programme
from cat_sim.assembly.requirements import Requirement, Variables
from cat_sim.errors import InputError


class BoundCheck(NamedTuple):
    """How each of B finished tests stands against one pair of bounds."""

    label: str
    description: str
    values: Floats | Ints
    """(B,) each test's count or sum."""
    low: Floats | float = 0
    """One bound for all tests or, where it depends on their lengths, one for each."""
    high: Floats | float = 0

    @property
    def kept(self) -> Mask:
        return (self.low <= self.values) & (self.values <= self.high)


@dataclass(frozen=True, eq=False)
class Blueprint:
    """What every test must keep. Made by `Blueprint.of`."""

    variables: Variables
    requirements: list[Requirement]
    example: Mask
    """The variables of one test that keeps the blueprint, and is as long as a shadow test."""
    fixes_length: bool
    """The constraints allow no other length."""

    @classmethod
    def of(
        cls,
        variables: Variables,
        constraints: dict[str, Constraint],
        others: Sequence[Requirement] = (),
        stop: tuple[int, int] | None = None,
        usual_length: int | None = None,
    ) -> "Blueprint":
        """Work out the constraints, whose keys name them in messages, and refuse impossible ones.

        `stop` is the least and the greatest length that a stop rule allows. Without one, the test
        is as near to `usual_length` as the constraints allow.
        """
        requirements = [
            variables.requirement(constraint, constraint.name or f"constraint {number}", place)
            for number, (place, constraint) in enumerate(constraints.items(), 1)
        ]
        sized = any(one.per_passage and one.kind == "count" for one in constraints.values())
        if not sized and (sizes := variables.passage_sizes()):
            requirements.append(sizes)
        requirements += others

        example = shortest = _find_test(variables, requirements, longest=False)
        if not any(one.is_length and one.min == one.max for one in constraints.values()):
            example = _find_test(variables, requirements)
        least, most = (int(test[: variables.items].sum()) for test in (shortest, example))
        if stop is not None:
            limit = variables.length(*stop, "stop", f"{bounds_in_words(*stop)} items")
            example = _find_test(variables, [*requirements, limit])
        elif least == most:
            example = shortest
        elif usual_length is None:
            raise InputError(
                f"a test may have {bounds_in_words(least, most)} items. Fix its length with "
                "a constraint such as {min: 30, max: 30}, or give `stop`."
            )
        else:
            limit = variables.length(0, max(usual_length, least))
            example = _find_test(variables, [*requirements, limit])
        return cls(variables, requirements, example, fixes_length=least == most)

    @cached_property
    def length(self) -> int:
        """A shadow test's length. A stop rule may end a test once it keeps every constraint."""
        return int(self.example[: self.variables.items].sum())

    @cached_property
    def programme(self) -> Programme:
        """A shadow test's programme. Its first row is the length."""
        length = self.variables.length(self.length, self.length)
        rows = [one.rows for one in (length, *self.requirements)]
        return Programme.stack([*rows, self.variables.links()])

    @cached_property
    def passage_ranks(self) -> Ints:
        """For each item, its passage's rank under the `order` constraints on passages."""
        return self._ranks(of_passages=True)

    @cached_property
    def item_ranks(self) -> Ints:
        """Each item's rank under the `order` constraints on items."""
        return self._ranks(of_passages=False)

    @cached_property
    def included(self) -> Mask:
        """The items that a single row of the programme puts into every test."""
        positive = self.programme.matrix.maximum(0)
        needs_all = positive.sum(axis=1) <= self.programme.lower
        return (needs_all @ positive)[: self.variables.items] > 0

    @cached_property
    def excluded(self) -> Mask:
        """The items that a single row of the programme keeps out of every test."""
        matrix = self.programme.matrix
        allows_none = (self.programme.upper <= 0) & (matrix.minimum(0).sum(axis=1) == 0)
        return (allows_none @ matrix)[: self.variables.items] > 0

    @cached_property
    def forced(self) -> Mask:
        """The items that are in every test, by `include` or because the counts leave no choice."""
        forced = np.arange(self.variables.width) < self.variables.items
        # Avoid as many of the remaining items as possible, until no more can be avoided.
        while (shares := self.programme.best_relaxed(-1.0 * forced)) is not None:
            if not (avoided := forced & (shares < 1 - 1e-6)).any():
                break
            forced &= ~avoided
        return forced[: self.variables.items]

    def plainly_broken(self, items: Ints) -> Mask:
        """Mark the (B, n) unfinished tests that a single row shows to be impossible to complete."""
        programme, (least, most) = self.programme, self._range_per_item
        totals = programme.totals(self.variables.chosen(items))
        left = self.length - (items != NO_ITEM).sum(axis=1, keepdims=True)
        too_high = totals + left * least > programme.upper + TOLERANCE
        too_low = totals + left * most < programme.lower - TOLERANCE
        return (too_high | too_low).any(axis=1)

    def audit(self, items: Ints) -> Iterator[BoundCheck]:
        """Check (B, n) tests, padded with -1. A constraint with groups has a check for each."""
        chosen = self.variables.chosen(items)
        for one in self.requirements:
            if one.ranks is not None:
                breaches = self._times_out_of_order(items, one.of_passages)
                yield BoundCheck(one.name, f"{one.text} (times out of order)", breaches)
            elif one.bounds is None:
                broken = ~one.rows.kept(chosen).all(axis=1)
                yield BoundCheck(one.name, f"{one.text} (1 if broken)", broken.astype(int))
            else:
                yield from _check_bounds(one, chosen, *one.bounds)

    def _ranks(self, of_passages: bool) -> Ints:
        ranks: Ints = np.zeros(self.variables.items, int)
        for one in self.requirements:
            if one.ranks is not None and one.of_passages == of_passages:
                # A later order breaks the ties that the earlier ones leave.
                ranks = np.unique(ranks * (one.ranks.max() + 1) + one.ranks, return_inverse=True)[1]
        return ranks

    @cached_property
    def _range_per_item(self) -> tuple[Floats, Floats]:
        """The least and the most that one more item, with its passage, can add to each row."""
        matrix = self.programme.matrix
        lows, highs = matrix.minimum(0).min(axis=1), matrix.maximum(0).max(axis=1)
        variables = 2 if self.variables.has_passages else 1
        return variables * lows.toarray().ravel(), variables * highs.toarray().ravel()

    def _times_out_of_order(self, items: Ints, of_passages: bool) -> Ints:
        """Count how often an item follows one of a higher rank. Items rank within their passage."""
        compared = items != NO_ITEM
        ranks = (self.passage_ranks if of_passages else self.item_ranks)[items]
        if not of_passages:
            groups = np.where(compared, self.variables.passage_of[items], self.variables.width)
            together = np.argsort(groups, axis=1, kind="stable")
            ranks, groups = (np.take_along_axis(one, together, axis=1) for one in (ranks, groups))
            compared = compared & (np.diff(groups, axis=1, prepend=0) == 0)
        return ((np.diff(ranks, axis=1) < 0) & compared[:, 1:]).sum(axis=1)


def _check_bounds(one: Requirement, chosen: Mask, low: float, high: float) -> Iterator[BoundCheck]:
    values = one.weights @ chosen.T.astype(float)
    if one.divisors is not None:
        divisors = one.divisors @ chosen.T.astype(float)
        values = np.divide(values, divisors, out=np.full(values.shape, np.nan), where=divisors > 0)
    if one.groups is None:
        values = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    # A value that is only a rounding error out, or that does not apply, is put within the bounds.
    nearest = np.nan_to_num(values).clip(low, high)
    values = np.where(np.abs(values - nearest) > TOLERANCE, values, nearest)
    for group, row in zip(one.groups or ("least", "most"), values, strict=True):
        yield BoundCheck(f"{one.name}, {group}" if group else one.name, one.text, row, low, high)


def _find_test(variables: Variables, requirements: list[Requirement], longest: bool = True) -> Mask:
    """Find the longest or the shortest test that keeps the requirements, or say why none does."""
    links, is_item = variables.links(), np.arange(variables.width) < variables.items
    programme = Programme.stack([links, *(one.rows for one in requirements)])
    chosen, proven = programme.best((1.0 if longest else -1.0) * is_item)
    if chosen is not None:
        return chosen
    if not proven:
        raise InputError(
            f"a search of {MAX_NODES:,} branches found no test that keeps the constraints, and "
            f"there may be none. {advice_on_slow_search(requirements)}"
        )
    conflict = _minimal_conflict(links, [], requirements)
    named = _describe([one for one in requirements if one in conflict])
    if len(conflict) == 1:
        raise InputError(f"no test from this pool can keep {named}. Loosen it.")
    raise InputError(
        f"no test from this pool can keep these {len(conflict)} constraints together: "
        f"{named}. Loosen or remove one of them."
    )


def _minimal_conflict(
    links: Programme, held: list[Requirement], suspects: list[Requirement]
) -> list[Requirement]:
    """Find the suspects that are needed to make `held` impossible, by Junker's QuickXplain."""

    def needed_beside(added: list[Requirement], rest: list[Requirement]) -> list[Requirement]:
        rows = Programme.stack([links, *(one.rows for one in held + added)])
        chosen, proven = rows.best(np.zeros(rows.width))
        return [] if chosen is None and proven else _minimal_conflict(links, held + added, rest)

    if len(suspects) == 1:
        return suspects
    earlier, later = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    needed = needed_beside(earlier, later)
    return needed_beside(needed, earlier) + needed


def advice_on_slow_search(requirements: list[Requirement]) -> str:
    """Name the constraints that make a search long: sums with narrow bounds, and seldom counts."""
    sums = [one for one in requirements if one.bounds and (one.weights.data != 1).any()]
    narrow = [one for one in sums if one.bounds and np.ptp(one.bounds) < one.weights.data.std()]
    return f"Widen the narrow bounds of {_describe(narrow or sums or requirements)}."


def _describe(requirements: list[Requirement]) -> str:
    return "; ".join(f"{one.name} ({one.text})" for one in requirements)
