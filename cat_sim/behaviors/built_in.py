"""The behaviours that a scenario can name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cat_sim.arrays import NO_ITEM, Ints
from cat_sim.behaviors.response import Response
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count, Options, Share
from cat_sim.draws import StudentDraws
from cat_sim.errors import InputError, listing
from cat_sim.plugins import component, register
from cat_sim.serving.units import Duration


class Behavior(Options):
    """The base of the built-in behaviours."""

    timed: ClassVar[bool] = False
    """Whether it reads or changes thinking times."""

    share: Share = 1.0
    """The share of students who have it."""


@register("behavior", "early_slips")
class EarlySlips(Behavior):
    """Gets the lowest score on the first items."""

    items: Count = 2
    """How many."""

    def respond(self, response: Response, draws: StudentDraws) -> Response:
        return response.scoring(0, where=response.step < self.items)


@register("behavior", "fatigue")
class Fatigue(Behavior):
    """Loses ability with each item that they have answered."""

    drop: Annotated[float, Field(ge=0, le=1000)] = 0.03
    """How much each item takes from every ability."""

    def respond(self, response: Response, draws: StudentDraws) -> Response:
        return response.weakened(self.drop * response.step)


@register("behavior", "rapid_guessing")
class RapidGuessing(Behavior):
    """Answers in a second or two from some time on, and is right by chance alone."""

    timed: ClassVar[bool] = True

    after: Duration
    """They guess at every item that they begin after so much thinking."""
    chance: Share = 0.25
    """The chance that a guess gets the top score. Any other gets the lowest."""

    def respond(self, response: Response, draws: StudentDraws) -> Response:
        late, uniforms = response.elapsed >= self.after, draws.uniform(2)
        right, seconds = uniforms[:, 0] < self.chance, 1 + uniforms[:, 1]
        return response.scoring(response.top * right, late).lasting(seconds, late)


@register("behavior", "preknowledge")
class Preknowledge(Behavior):
    """Gets the top score on the items that have leaked to them."""

    sources: Annotated[int, Field(ge=0, le=1000)] | None = None
    """They know every item that was asked of so many earlier students under the same strategy."""
    items: tuple[str, ...] = ()
    """In place of `sources`: the ids of the leaked items."""

    @model_validator(mode="after")
    def _check_one_leak(self) -> Self:
        if (self.sources is None) != bool(self.items):
            raise ValueError("give either `sources` or `items`, to say which items have leaked.")
        return self

    def check(self, bank: Bank) -> None:
        if unknown := sorted(set(self.items).difference(bank.items)):
            raise InputError(
                f"the bank has no {listing(unknown)}. Use its ids, such as {bank.items[0]}.",
                key="items",
            )

    def respond(self, response: Response, draws: StudentDraws) -> Response:
        """Respond outside a release, where there are no earlier students and only `items` leak."""
        return self.leak(response.bank, None).respond(response, draws)

    def leak(self, bank: Bank, tests: Ints | None) -> "Leak":
        """Work out what has leaked. `tests` has each earlier student's items, padded with -1."""
        if self.sources is None or tests is None:
            return Leak.of(np.array([[bank.pool.position[one] for one in self.items]], int), 1)
        return Leak.of(tests, self.sources)


@dataclass(frozen=True, eq=False)
class Leak:
    """Preknowledge under one release. A student knows a random run of `sources` earlier tests."""

    asked: Ints
    """`item * tests + test` for each item of each test, sorted for a binary search."""
    tests: int
    sources: int

    @classmethod
    def of(cls, tests: Ints, sources: int) -> "Leak":
        test, step = np.nonzero(tests != NO_ITEM)
        asked = np.sort(tests[test, step].astype(np.int64) * len(tests) + test)
        return cls(asked, len(tests), sources)

    def respond(self, response: Response, draws: StudentDraws) -> Response:
        place = response.student_draws.uniform(1)[:, 0] * (self.tests - self.sources + 1)
        first = response.items.astype(np.int64) * self.tests + place.astype(np.int64)
        start, stop = np.searchsorted(self.asked, [first, first + self.sources])
        return response.scoring(response.top, where=start < stop)


def names_of(uses: Iterable[str]) -> list[str]:
    """Turn each behaviour's `use` into its name in tables. A second `fatigue` is `fatigue_2`."""
    names = [re.split("[:.]", use)[-1] for use in uses]
    counts = (names[: at + 1].count(name) for at, name in enumerate(names))
    return [f"{name}_{n}" if n > 1 else name for name, n in zip(names, counts, strict=True)]


def _check_share(behavior: Any) -> Any:
    share: Any = getattr(behavior, "share", 1)
    if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise InputError(f"{share!r} is no share. Give a number from 0 to 1.", key="share")
    return behavior


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Behaviors = Annotated[
    tuple[Annotated[Any, component("behavior", "respond"), AfterValidator(_check_share)], ...],
    BeforeValidator(_as_list),
    Field(max_length=20),
]
"""The type of a scenario's list of behaviours."""
