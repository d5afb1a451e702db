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
    """How the answers in a user's files become scores. A saved model or bank keeps it.

    Each field is the option of that name in `ReadOptions`, if the user gave it. `key` pairs each
    item's id with its right options. A coding in which nothing was given is false.
    """

    lowest_score: int | None = None
    reverse: tuple[str, ...] = ()
    pass_mark: float | None = None
    right: tuple[str, ...] = ()
    wrong: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    scores: tuple[str, ...] = ()
    key: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __bool__(self) -> bool:
        return self != Coding()


@dataclass(frozen=True, eq=False)
class Passages:
    """The passages, or other stimuli, that several items share.

    Attributes:
        ids: (passages,) Their ids, as text.
        of_item: (items,) The number of each item's passage, or -1 for an item that stands alone.
        attributes: The user's columns about the passages, if any.
    """

    ids: Labels
    of_item: Ints
    attributes: Attributes | None = None


@dataclass(frozen=True, eq=False)
class ItemPool:
    """The items of a test, without parameters. `len` is the number of items.

    Attributes:
        items: (items,) The items' ids, as text.
        concepts: (concepts,) The names of the abilities that the items measure.
        needs: (items, concepts) The Q-matrix, which says whether an item needs a concept.
        categories: (items,) How many scores each item has. None means two for every item.
        attributes: The user's columns about the items, if any.
        passages: The passages that the items belong to, if any.
        coding: How the answers to these items were read, if any option was needed.
        new_items: Further items, which have no parameters yet. Only pretest slots ask them.
    """

    items: Labels
    concepts: Labels
    needs: Mask
    categories: Ints | None = None
    attributes: Attributes | None = None
    passages: Passages | None = None
    coding: Coding | None = None
    new_items: "ItemPool | None" = None

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def top_scores(self) -> Ints:
        """(items,) Each item's highest score. The lowest is 0."""
        return np.ones(len(self), np.int8) if self.categories is None else self.categories - 1

    @cached_property
    def polytomous(self) -> bool:
        """Whether any item has more than two scores."""
        return bool((self.top_scores > 1).any())

    @cached_property
    def position(self) -> dict[str, int]:
        """Each item's number, by its id."""
        return {item: number for number, item in enumerate(self.items)}

    @cached_property
    def including_new(self) -> "ItemPool":
        """The pool of these items, followed by the `new_items`."""
        if (new := self.new_items) is None:
            return self
        items, needs = np.append(self.items, new.items), np.vstack([self.needs, new.needs])
        attributes = merged_attributes(items, self, new)
        joined = ItemPool(items, self.concepts, needs, attributes=attributes, coding=self.coding)
        return joined.with_top_scores(np.append(self.top_scores, new.top_scores))

    def with_top_scores(self, tops: Ints) -> "ItemPool":
        """Return the pool whose items have these (items,) highest scores."""
        return replace(self, categories=tops.astype(np.int64) + 1 if tops.max() > 1 else None)

    def with_new(self, items: Ints) -> "ItemPool":
        """Return the pool in which the items with these numbers have moved to `new_items`."""
        new = replace(self.take(items), passages=None, coding=None, new_items=None)
        old = self.take(np.setdiff1d(np.arange(len(self)), items))
        return replace(old, new_items=new if len(new) else None)

    def take(self, items: Rows) -> "ItemPool":
        """Select items by their numbers or a slice, in that order."""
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
        """List the groups of concepts that exactly the same items need."""
        groups = defaultdict(list)
        for concept, needed in zip(self.concepts, self.needs.T, strict=True):
            if needed.any():
                groups[needed.tobytes()].append(concept)
        return [group for group in groups.values() if len(group) > 1]

    def numbers(self, ids: list[str], place: str) -> Ints:
        """Return the numbers of items, or raise an `InputError` about the key `place`."""
        if unknown := [item for item in ids if item not in self.position]:
            if new := [item for item in unknown if item in self.including_new.position]:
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
        """Return the number of a concept, or raise an `InputError` about the key `place`."""
        if concept not in self.concepts:
            advice = suggestion(concept, self.concepts)
            raise InputError(f"there is no concept '{concept}'. {advice}", key=place)
        return list(self.concepts).index(concept)

    def attribute(self, name: str, place: str) -> Labels:
        """Return each item's text in a column, or raise an `InputError` about the key `place`."""
        if self.attributes is None:
            raise InputError(
                f"the items have no attributes, so there is no '{name}'. Add that column "
                "to the bank, or give a table of them as `data.attributes`.",
                key=place,
            )
        return self.attributes.column(name, place)


def merged_attributes(items: Labels, *pools: ItemPool) -> Attributes | None:
    """Collect the pools' attributes of `items`. Where several have a value, the last one wins."""
    position = {item: number for number, item in enumerate(items)}
    columns: dict[str, tuple[str, Labels]] = {}
    for pool in pools:
        if pool.attributes is not None:
            rows = np.array([position[item] for item in pool.items], np.int64)
            for name, texts in zip(pool.attributes.names, pool.attributes.values.T, strict=True):
                empty = np.full(len(items), "", object)
                _, column = columns.setdefault(name.casefold(), (name, empty))
                column[rows[texts != ""]] = texts[texts != ""]
    if not columns:
        return None
    names, values = zip(*columns.values(), strict=True)
    return Attributes(np.array(names, object), np.column_stack(values))
