"""Content balancing: the next item comes from the category that is furthest behind its share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.assembly.blueprint import BoundCheck
from cat_sim.data.options import Options, Share
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, listing, note, suggestion
from cat_sim.jit import kernel


class Balance(Options):
    """Content balancing: each category of items gets its share of the test."""

    by: str
    """The item attribute that holds the categories."""
    shares: Annotated[dict[str, Share], Field(min_length=1)]
    """Category -> its share of a test. Items of other categories are never asked."""

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if abs((total := sum(self.shares.values())) - 1) > 0.005 * len(self.shares):
            raise ValueError(f"the shares add up to {total:g}. Make them add up to 1.")
        return self


@dataclass(frozen=True, eq=False)
class Balancer:
    """A `Balance` for one pool. The items that have no share form one more category, the last."""

    labels: list[str]
    shares: Floats
    category: Ints
    """Each item's category."""

    @classmethod
    def of(cls, pool: ItemPool, balance: Balance) -> "Balancer":
        values = pool.attribute(balance.by, "balance.by")
        members = {name: _members(values, name, balance.by) for name in balance.shares}
        listed = {name: share for name, share in balance.shares.items() if share > 0}
        shares = np.array([*listed.values()]) / sum(listed.values())
        category = np.full(len(pool), len(listed))
        for number, name in enumerate(listed):
            category[members[name]] = number
        if (unlisted := ~np.any([*members.values()], axis=0)).any():
            names = listing(dict.fromkeys(value or "(empty)" for value in values[unlisted]))
            note(
                f"`balance` gives no share to {balance.by} {names}, so {unlisted.sum():,} items "
                "are never asked."
            )
        return cls([f"{balance.by} {name}" for name in listed], shares, category)

    @property
    def categories(self) -> int:
        return len(self.shares) + 1

    @property
    def sizes(self) -> Ints:
        """How many items each listed category has."""
        return np.bincount(self.category, minlength=self.categories)[:-1]

    def check_length(self, length: int) -> None:
        needs = (self.shares * length).astype(int)
        for label, size, needed in zip(self.labels, self.sizes, needs, strict=True):
            if size < needed:
                raise InputError(
                    f"only {size} items have {label}, and a test of {length} needs {needed}. "
                    "Lower its share, or shorten the test.",
                    key="balance.shares",
                )

    def listed(self, students: int) -> Mask:
        """Mark, for each student, every category that has a share."""
        return np.tile(np.arange(self.categories) < len(self.shares), (students, 1))

    def counts(self, asked: Ints) -> Ints:
        """Count the items of each category in (B, n) tests."""
        return _counts(self.category, self.categories, np.ascontiguousarray(asked, np.int32))

    def furthest_behind(self, asked: Ints, skipped: Mask) -> Mask:
        """Mark each student's next category that is not `skipped`. The first listed wins a tie."""
        return _furthest_behind(self.counts(asked), self.shares, asked.shape[1] + 1, skipped)

    def quota(self, asked: Ints, more: int) -> Ints:
        """Find the counts that `more` items would bring, if they were chosen one by one."""
        counts = self.counts(asked)
        for length in range(asked.shape[1] + 1, asked.shape[1] + more + 1):
            counts += _furthest_behind(counts, self.shares, length, np.zeros(counts.shape, bool))
        return counts

    def audit(self, items: Ints) -> Iterator[BoundCheck]:
        """Check that each category of (B, n) tests is no more than one item from its share."""
        lengths = (items != NO_ITEM).sum(axis=1)
        for label, share, counts in zip(
            self.labels, self.shares, self.counts(items).T[:-1], strict=True
        ):
            due = lengths * share
            low, high = np.ceil(due - 1 - 1e-9).clip(0), np.floor(due + 1 + 1e-9)
            yield BoundCheck(label, f"{share:.0%} items with {label}", counts, low, high)


def _members(values: Labels, name: str, column: str) -> Mask:
    # YAML reads `1.0` and `true` as values, which are then spelt otherwise than in the file.
    members = values == name
    if not members.any():
        members = np.array([_as_value(value) == _as_value(name) for value in values])
    if not members.any():
        advice = suggestion(name, set(values) - {""})
        raise InputError(f"no item has {column} '{name}'. {advice}", key="balance.shares")
    return members


def _as_value(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text.casefold()


@kernel
def _counts(category: Ints, categories: int, asked: Ints) -> Ints:
    counts = np.zeros((len(asked), categories), np.int64)
    for row in range(len(asked)):
        for column in range(asked.shape[1]):
            if asked[row, column] >= 0:
                counts[row, category[asked[row, column]]] += 1
    return counts


@kernel
def _furthest_behind(counts: Ints, shares: Floats, length: int, skipped: Mask) -> Mask:
    wanted = np.zeros(counts.shape, np.bool_)
    for row in range(len(counts)):
        furthest, chosen = -np.inf, 0
        for category in range(len(shares)):
            behind = shares[category] * length - counts[row, category]
            if behind > furthest + 1e-9 and not skipped[row, category]:
                furthest, chosen = behind, category
        wanted[row, chosen] = True
    return wanted
