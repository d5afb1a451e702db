"""Content bounds and enemy items, as a mask on what may be asked next."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.data.bank import Bank
from cat_sim.data.options import Options
from cat_sim.engine.constraint import Audit
from cat_sim.errors import InputError, listing


class ContentBound(Options):
    """How many of a test's items may need one concept."""

    min: Annotated[int, Field(ge=0)] = 0
    """The least."""
    max: Annotated[int, Field(ge=0)] | None = None
    """The most."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise ValueError(f"max is below min. Raise it to {self.min} or more.")
        return self


@dataclass(frozen=True, eq=False)
class ContentRules:
    """Groups of items with bounds on each. A group of enemies is one with a maximum of 1."""

    labels: list[str]
    members: csr_array
    least: Ints
    most: Ints
    deadline: int
    """The step by which every minimum is to be met."""

    @classmethod
    def of(
        cls, bank: Bank, content: dict[str, ContentBound], enemies: list[list[str]], deadline: int
    ) -> "ContentRules":
        groups = [_items_of(bank, concept, bound.min) for concept, bound in content.items()]
        groups += [np.unique(bank.numbers(group, "enemies")) for group in enemies]
        bounds = [*content.values(), *[ContentBound(max=1)] * len(enemies)]
        items = np.concatenate(groups)
        starts = np.cumsum([0, *map(len, groups)])
        members = csr_array(
            (np.ones(len(items), np.int32), items, starts), (len(groups), len(bank))
        )
        least = np.array([bound.min for bound in bounds])
        most = np.array([len(bank) if bound.max is None else bound.max for bound in bounds])
        labels = [*content, *(f"enemies {listing(group)}" for group in enemies)]
        return cls(labels, members, least, most, deadline)

    def check_length(self, length: int) -> None:
        most_at_once = max(1, self.members[self.least > 0].sum(axis=0).max())
        needed = max(self.least.max(), -(-self.least.sum() // most_at_once))
        if needed > length:
            raise InputError(
                f"the minimums need at least {needed} items, and the test has {length}. "
                "Lower them, or lengthen the test.",
                key="content",
            )

    def owed(self, asked: Ints) -> Ints:
        """(B, groups) items still needed to reach each minimum."""
        return np.maximum(self.least - self._counts(asked), 0)

    def audit(self, items: Ints) -> Audit:
        unbounded = self.most >= self.members.shape[1]
        most = np.where(unbounded, np.inf, self.most)
        return Audit(self.labels, self._counts(items), self.least, most)

    def narrow(self, available: Mask, asked: Ints) -> Mask:
        """The available items that break no maximum and, once time is short, serve a minimum."""
        open_items = available & ((self._counts(asked) >= self.most) @ self.members == 0)
        owed = self.owed(asked)
        gains = np.where(open_items, (owed > 0) @ self.members, 0)
        # Count as if no item served two minimums; if even that is too late, ask those that do.
        slack = self.deadline - asked.shape[1] - owed.sum(axis=1)
        needed = np.minimum(1 - slack, gains.max(axis=1))
        return open_items & (gains >= needed[:, None])

    def _counts(self, asked: Ints) -> Ints:
        rows, columns = np.nonzero(asked != NO_ITEM)
        shape = len(asked), self.members.shape[1]
        marks = csr_array((np.ones(len(rows), np.int32), (rows, asked[rows, columns])), shape)
        return (marks @ self.members.T).toarray()


def _items_of(bank: Bank, concept: str, least: int) -> Ints:
    items = np.flatnonzero(bank.pool.needs[:, bank.concept_number(concept, "content")])
    if len(items) < least:
        raise InputError(f"only {len(items)} items need '{concept}'. Lower its min.", key="content")
    return items
