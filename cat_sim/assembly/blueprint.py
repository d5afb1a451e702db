"""A blueprint that has been worked out for a pool, and is known to be possible."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.conflicts import impossible, too_hard
from cat_sim.assembly.constraints import Constraint, bounds_in_words
from cat_sim.assembly.programme import SLACK, Programme
from cat_sim.assembly.requirements import Requirement, Variables
from cat_sim.errors import InputError


@dataclass(frozen=True, eq=False)
class Blueprint:
    """What every test must keep. Made by `Assembly.of`."""

    variables: Variables
    requirements: list[Requirement]
    example: Mask
    """The variables of one shadow test."""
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
        """Refuse what is impossible. Each constraint stands under its place, for messages.

        `stop` is the least and the greatest length that a stop rule allows. Without one, the test
        is as near to `usual_length` as the constraints allow.
        """
        requirements = [
            variables.requirement(constraint, constraint.name or f"constraint {number}", where)
            for number, (where, constraint) in enumerate(constraints.items(), 1)
        ]
        sized = any(one.per_passage and one.kind == "count" for one in constraints.values())
        if not sized and (sizes := variables.passage_sizes()):
            requirements.append(sizes)
        requirements += others
        every = np.arange(variables.items)
        extremes = _extremes(variables, requirements, constraints)
        lengths = int(extremes[0][every].sum()), int(extremes[1][every].sum())
        if stop is not None:
            text = f"{bounds_in_words(*stop)} items"
            limit = variables.counted("stop", text, every, *stop)
            example = _extreme(variables, [*requirements, limit], 1)
        elif lengths[0] == lengths[1]:
            example = extremes[0]
        elif usual_length is None:
            raise InputError(
                f"a test may have {bounds_in_words(*lengths)} items. Fix its length with "
                "a constraint such as {min: 30, max: 30}, or give `stop`."
            )
        else:
            limit = variables.counted("", "", every, 0, max(usual_length, lengths[0]))
            example = _extreme(variables, [*requirements, limit], 1)
        return cls(variables, requirements, example, lengths[0] == lengths[1])

    @cached_property
    def length(self) -> int:
        """Of a shadow test. A stop rule may end a test sooner, once it keeps every constraint."""
        return int(self.example[: self.variables.items].sum())

    @cached_property
    def programme(self) -> Programme:
        """Of a shadow test. Its first row is the length, and the constraints' rows come next."""
        variables = self.variables
        length = variables.counted("", "", np.arange(variables.items), self.length, self.length)
        rows = [one.rows for one in (length, *self.requirements)]
        return Programme.joined([*rows, variables.links()])

    @cached_property
    def ranks(self) -> tuple[Ints, Ints]:
        """For each item, its passage's place in the order of passages, and its own place."""
        ranks = np.zeros((2, self.variables.items), int)
        for one in self.requirements:
            if one.ranks is not None:
                # A later order settles what the earlier ones leave level.
                both = ranks[int(not one.of_passages)]
                both[:] = np.unique(both * (one.ranks.max() + 1) + one.ranks, return_inverse=True)[
                    1
                ]
        return ranks[0], ranks[1]

    def plainly_broken(self, items: Ints) -> Mask:
        """Which of (B, n) beginnings, padded with -1, some row alone shows to lead to no test."""
        programme, (least, most) = self.programme, self._reach
        totals = (programme.matrix @ self.variables.chosen(items).T.astype(float)).T
        left = self.length - (items != NO_ITEM).sum(axis=1, keepdims=True)
        too_high = totals + left * least > programme.upper + SLACK
        return (too_high | (totals + left * most < programme.lower - SLACK)).any(axis=1)

    @cached_property
    def _reach(self) -> tuple[Floats, Floats]:
        """The least and the most that one more item, with its passage, can add to each row."""
        matrix = self.programme.matrix
        lows, highs = matrix.minimum(0).min(axis=1), matrix.maximum(0).max(axis=1)
        variables = 2 if len(self.variables.in_passage) else 1
        return variables * lows.toarray().ravel(), variables * highs.toarray().ravel()

    @cached_property
    def included(self) -> Mask:
        """The items that one constraint puts into every test."""
        positive = self.programme.matrix.maximum(0)
        return ((positive.sum(axis=1) <= self.programme.lower) @ positive)[
            : self.variables.items
        ] > 0

    @cached_property
    def excluded(self) -> Mask:
        """The items that one constraint keeps out of every test."""
        matrix = self.programme.matrix
        empty = (self.programme.upper <= 0) & (matrix.minimum(0).sum(axis=1) == 0)
        return (empty @ matrix)[: self.variables.items] > 0


def _extremes(
    variables: Variables,
    requirements: list[Requirement],
    constraints: dict[str, Constraint],
) -> tuple[Mask, Mask]:
    """The shortest and the longest test that keep the constraints."""
    shortest = _extreme(variables, requirements, -1)
    if any(one.is_length and one.min == one.max for one in constraints.values()):
        return shortest, shortest
    return shortest, _extreme(variables, requirements, 1)


def _extreme(variables: Variables, requirements: list[Requirement], sign: int) -> Mask:
    links, is_item = variables.links(), np.arange(variables.width) < variables.items
    programme = Programme.joined([links, *(one.rows for one in requirements)])
    found = programme.best(sign * 1.0 * is_item)
    if found.chosen is None:
        raise impossible(links, requirements) if found.proven else too_hard(requirements)
    return found.chosen
