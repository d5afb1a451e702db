"""Bounds on concepts and groups of enemy items, kept by counting ahead and without a solver."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Ints, Mask
from cat_sim.assembly.blueprint import BoundCheck
from cat_sim.data.options import Options
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, listing


class ContentBound(Options):
    """How many of a test's items may need one concept."""

    min: Annotated[int, Field(ge=0)] = 0
    """The least."""
    max: Annotated[int, Field(ge=0)] | None = None
    """The most."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise ValueError(f"max is below min. Raise it to {self.min} or more.")
        return self


@dataclass(frozen=True, eq=False)
class ContentRules:
    """Groups of items with bounds on each. A group of enemies is one with a maximum of 1."""

    labels: list[str]
    members: csr_array
    """(groups, J) ones where an item is in a group."""
    least: Ints
    most: Ints
    deadline: int
    """The step by which every minimum is to be met."""

    @classmethod
    def of(
        cls,
        pool: ItemPool,
        content: dict[str, ContentBound],
        enemies: list[list[str]],
        deadline: int,
    ) -> "ContentRules":
        groups = [_items_of(pool, concept, bound.min) for concept, bound in content.items()]
        groups += [np.unique(pool.numbers(group, "enemies")) for group in enemies]
        bounds = [*content.values(), *[ContentBound(max=1)] * len(enemies)]
        items = np.concatenate(groups)
        starts = np.cumsum([0, *map(len, groups)])
        members = csr_array(
            (np.ones(len(items), np.int32), items, starts), (len(groups), len(pool))
        )
        least = np.array([bound.min for bound in bounds])
        most = np.array([len(pool) if bound.max is None else bound.max for bound in bounds])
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
        """Count the (B, groups) items that are still needed to reach each minimum."""
        return np.maximum(self.least - self._counts(asked), 0)

    def audit(self, items: Ints) -> Iterator[BoundCheck]:
        most = np.where(self.most >= self.members.shape[1], np.inf, self.most)
        return map(BoundCheck, self.labels, self.labels, self._counts(items).T, self.least, most)

    def narrow(self, available: Mask, asked: Ints) -> Mask:
        """Keep the items that break no maximum and, once the deadline is near, serve a minimum."""
        open_items = available & ((self._counts(asked) >= self.most) @ self.members == 0)
        owed = self.owed(asked)
        minimums_served = np.where(open_items, (owed > 0) @ self.members, 0)
        # Count as if no item served two minimums; if even that is too late, ask those that do.
        slack = self.deadline - asked.shape[1] - owed.sum(axis=1)
        needed = np.minimum(1 - slack, minimums_served.max(axis=1))
        return open_items & (minimums_served >= needed[:, None])

    def _counts(self, asked: Ints) -> Ints:
        rows, columns = np.nonzero(asked != NO_ITEM)
        shape = len(asked), self.members.shape[1]
        marks = csr_array((np.ones(len(rows), np.int32), (rows, asked[rows, columns])), shape)
        return (marks @ self.members.T).toarray()


def _items_of(pool: ItemPool, concept: str, least: int) -> Ints:
    items = np.flatnonzero(pool.needs[:, pool.concept_number(concept, "content")])
    if len(items) < least:
        raise InputError(f"only {len(items)} items need '{concept}'. Lower its min.", key="content")
    return items
