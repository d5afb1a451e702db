"""The item pool: all that is known of the items, apart from their parameters."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cat_sim.arrays import Ints, Labels, Mask, Rows
from cat_sim.data.attributes import Attributes
from cat_sim.errors import InputError, listing, suggestion


@dataclass(frozen=True)
class Coding:
    """The reading options of the same names, as far as the user gave them."""

    lowest_score: int | None = None
    reverse: tuple[str, ...] = ()
    pass_mark: float | None = None
    right: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    key: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each item's id, with its right options."""

    def __bool__(self) -> bool:
        return self != Coding()


@dataclass(frozen=True, eq=False)
class Passages:
    """Stimuli that several items share."""

    ids: Labels
    of_item: Ints
    """The position in `ids` of each item's passage, or -1 for an item that stands alone."""
    attributes: Attributes | None = None
    """A row for each passage."""


@dataclass(frozen=True, eq=False)
class ItemPool:
    """The Q-matrix `needs[j, k]` says whether `items[j]` needs `concepts[k]`. Ids are text."""

    items: Labels
    concepts: Labels
    needs: Mask
    categories: Ints | None = None
    """How many scores each item has, from 0 up. None: every item is right or wrong."""
    attributes: Attributes | None = None
    passages: Passages | None = None
    coding: Coding | None = None
    """How the answers to these items were read."""
    new_items: "ItemPool | None" = None
    """Further items, which have no parameters yet. Only pretest slots ask them."""

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def top_scores(self) -> Ints:
        return np.ones(len(self), np.int8) if self.categories is None else self.categories - 1

    @cached_property
    def polytomous(self) -> bool:
        return bool((self.top_scores > 1).any())

    @cached_property
    def position(self) -> dict[str, int]:
        """Item id -> item number."""
        return {item: number for number, item in enumerate(self.items)}

    @cached_property
    def whole(self) -> "ItemPool":
        """These items, and after them the new ones."""
        if (new := self.new_items) is None:
            return self
        items, tops = np.append(self.items, new.items), np.append(self.top_scores, new.top_scores)
        return ItemPool(
            items,
            self.concepts,
            np.vstack([self.needs, new.needs]),
            tops.astype(np.int64) + 1 if tops.max() > 1 else None,
            merged_attributes(items, self, new),
            coding=self.coding,
        )

    def with_new(self, items: Ints) -> "ItemPool":
        """The pool in which these of its items are the new ones."""
        new = replace(self.take(items), passages=None, coding=None, new_items=None)
        old = self.take(np.setdiff1d(np.arange(len(self)), items))
        return replace(old, new_items=new if len(new) else None)

    def take(self, items: Rows) -> "ItemPool":
        """Some of the items, in the order given."""
        passages = self.passages
        return replace(
            self,
            items=self.items[items],
            needs=self.needs[items],
            categories=None if self.categories is None else self.categories[items],
            attributes=None if self.attributes is None else self.attributes.take(items),
            passages=passages and replace(passages, of_item=passages.of_item[items]),
        )

    def twin_concepts(self) -> list[list[str]]:
        """Groups of concepts that exactly the same items need."""
        groups = defaultdict(list)
        for concept, needed in zip(self.concepts, self.needs.T, strict=True):
            if needed.any():
                groups[needed.tobytes()].append(concept)
        return [group for group in groups.values() if len(group) > 1]

    def numbers(self, ids: list[str], place: str) -> Ints:
        """The positions of the items that the user named at `place`."""
        if unknown := [item for item in ids if item not in self.position]:
            if new := [item for item in unknown if item in self.whole.position]:
                raise InputError(
                    f"the new item {listing(new)} has no parameters yet, so only `pretest` can ask "
                    "it. Name another item.",
                    key=place,
                )
            raise InputError(
                f"the bank has no item {listing(unknown)}. "
                f"Use its ids, such as {listing(self.items[:3])}.",
                key=place,
            )
        return np.array([self.position[item] for item in ids], np.int32)

    def concept_number(self, concept: str, place: str) -> int:
        if concept not in self.concepts:
            cure = suggestion(concept, self.concepts)
            raise InputError(f"there is no concept '{concept}'. {cure}", key=place)
        return list(self.concepts).index(concept)

    def attribute(self, name: str, place: str) -> Labels:
        """Each item's text in the column that the user named at `place`."""
        if self.attributes is None:
            raise InputError(
                f"the items have no attributes, so there is no '{name}'. Add that column "
                "to the bank, or give a table of them as `data.attributes`.",
                key=place,
            )
        return self.attributes.column(name, place)


def merged_attributes(items: Labels, *pools: ItemPool) -> Attributes | None:
    """A row for each of `items`. Where several pools describe an item, the last one holds."""
    position = {item: number for number, item in enumerate(items)}
    columns: dict[str, tuple[str, Labels]] = {}
    for pool in pools:
        if pool.attributes is not None:
            rows = np.array([position[item] for item in pool.items], np.int64)
            for name, texts in zip(pool.attributes.names, pool.attributes.values.T, strict=True):
                _, column = columns.setdefault(
                    name.casefold(), (name, np.full(len(items), "", object))
                )
                column[rows[texts != ""]] = texts[texts != ""]
    if not columns:
        return None
    names, values = zip(*columns.values(), strict=True)
    return Attributes(np.array(names, object), np.column_stack(values))
