"""Why a blueprint is impossible, or too hard to solve."""

from collections.abc import Sequence

import numpy as np

from cat_sim.assembly.programme import MAX_NODES, Programme
from cat_sim.assembly.requirements import Requirement
from cat_sim.errors import InputError


def impossible(links: Programme, requirements: Sequence[Requirement]) -> InputError:
    """The refusal. It names constraints that conflict, and would not without any one of them."""
    conflict = _conflict(links, [], list(requirements))
    named = _named([one for one in requirements if one in conflict])
    if len(conflict) == 1:
        return InputError(f"no test from this pool can keep {named}. Loosen it.")
    return InputError(
        f"no test from this pool can keep these {len(conflict)} constraints together: "
        f"{named}. Loosen or remove one of them."
    )


def too_hard(requirements: Sequence[Requirement]) -> InputError:
    return InputError(
        f"a search of {MAX_NODES:,} branches found no test that keeps the constraints, and there "
        f"may be none. {narrowness(requirements)}"
    )


def narrowness(requirements: Sequence[Requirement]) -> str:
    """Which constraints make the search long, and the cure. Counts seldom do."""
    sums = [one for one in requirements if one.bounds and (one.weights.data != 1).any()]
    narrow = [one for one in sums if _width(one) < one.weights.data.std()]
    return f"Widen the narrow bounds of {_named(narrow or sums or requirements)}."


def _width(one: Requirement) -> float:
    assert one.bounds is not None
    return one.bounds[1] - one.bounds[0]


def _named(requirements: Sequence[Requirement]) -> str:
    return "; ".join(f"{one.name} ({one.text})" for one in requirements)


def _conflict(
    links: Programme, held: list[Requirement], suspects: list[Requirement]
) -> list[Requirement]:
    """QuickXplain: the suspects that are needed to make `held` impossible, found by halving."""

    def within(added: list[Requirement], rest: list[Requirement]) -> list[Requirement]:
        rows = Programme.joined([links, *(one.rows for one in held + added)])
        conflicts = rows.best(np.zeros(rows.width)).impossible
        return [] if conflicts else _conflict(links, held + added, rest)

    if len(suspects) == 1:
        return suspects
    earlier, later = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    needed = within(earlier, later)
    return within(needed, earlier) + needed
