"""From constraints to rows of a 0/1 programme, with a variable for each item and each passage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.columns import Column, item_columns, passage_columns
from cat_sim.assembly.conditions import matching, not_numbers
from cat_sim.assembly.constraints import BOUNDED, Constraint
from cat_sim.assembly.programme import Programme
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError

_LARGEST_VALUE = 1e9


@dataclass(frozen=True, eq=False)
class Requirement:
    """A constraint, worked out for one pool."""

    name: str
    text: str
    rows: Programme
    weights: csr_array
    """What a test has of it is `weights @ chosen`: one figure, or one for each group."""
    bounds: tuple[float, float] | None = None
    """On each figure, where they say all."""
    groups: Sequence[str] | None = ("",)
    """A name for each figure. None where there is one for each passage."""
    over: csr_array | None = None
    """What each figure is divided by. Where that is 0, the figure does not apply."""
    ranks: Ints | None = None
    """Of an order: each item's place, or that of its passage."""
    of_passages: bool = False


class Variables:
    """The items of a pool, and after them its passages."""

    def __init__(self, pool: ItemPool) -> None:
        self.pool, self.items, passages = pool, len(pool), pool.passages
        self.passage = np.full(len(pool), NO_ITEM) if passages is None else passages.of_item
        """Of each item, or -1."""
        self.width = self.items + (0 if passages is None else len(passages.ids))
        self.in_passage = np.flatnonzero(self.passage != NO_ITEM)

    @cached_property
    def item_columns(self) -> Attributes:
        return item_columns(self.pool)

    def chosen(self, items: Ints) -> Mask:
        """(B, variables) from (B, n) items that are padded with -1."""
        chosen = np.zeros((len(items), self.width), bool)
        rows, columns = np.nonzero(items != NO_ITEM)
        asked = items[rows, columns]
        chosen[rows, asked] = True
        passages = self.passage[asked]
        chosen[rows[passages != NO_ITEM], self.items + passages[passages != NO_ITEM]] = True
        return chosen

    def links(self) -> Programme:
        """A passage is chosen if and only if one of its items is."""
        # A row for each item makes the linear relaxation far tighter than one for each passage.
        items = self.in_passage
        each = self._each(items) - self._each(self.items + self.passage[items])
        some = self._by_passage(np.ones(self.items)) - self._passages()
        return Programme.joined([Programme.of(each, -1, 0), Programme.of(some, 0, self.items)])

    def counted(
        self, name: str, text: str, items: Ints, least: float, most: float | None
    ) -> Requirement:
        """Bounds on how many of some items a test has."""
        weights = self._grouped(np.zeros_like(items), items, np.ones(len(items)), 1)
        bounds = least, (np.inf if most is None else most)
        rows = Programme.of(weights, min(least, len(items) + 1), bounds[1])
        return Requirement(name, text, rows, weights, bounds)

    def passage_sizes(self) -> Requirement | None:
        """What the columns LB and UB of the passages ask for, if they have them."""
        table = self.pool.passages and self.pool.passages.attributes
        if not table or not {"LB", "UB"} <= {name.upper() for name in table.names}:
            return None
        least, most = (_numbers(table, name, "data.passages") for name in ("LB", "UB"))
        weights = self._by_passage(np.ones(self.items))
        rows = self._scaled(
            weights, self._passages(), np.nan_to_num(least), np.nan_to_num(most, nan=self.items)
        )
        text = "LB to UB items for each passage"
        return Requirement("data.passages", text, rows, weights)

    def requirement(self, constraint: Constraint, name: str, place: str) -> Requirement:
        of_passages = constraint.of == "passages"
        table, first = self.item_columns, 0
        if of_passages or constraint.per_passage:
            if self.pool.passages is None:
                raise InputError(
                    f"{place}: this is about passages, and the items have none. Give the items a "
                    "column STID in `data.attributes`, and the passages as `data.passages`."
                )
            if of_passages:
                table, first = passage_columns(self.pool.passages), self.items
        if constraint.order is not None:
            ranks = Column.of(table, constraint.order, place).ranks
            ranks = np.append(ranks, len(ranks))[self.passage] if of_passages else ranks
            none = csr_array((0, self.width))
            rows = Programme.of(none, 0, 0)
            return Requirement(
                name, constraint.text, rows, none, ranks=ranks, of_passages=of_passages
            )
        if constraint.kind in BOUNDED:
            return self._bounded(constraint, name, table, first, place)
        matches = first + _matches(constraint, getattr(constraint, constraint.kind), table, place)
        count = len(matches)
        if constraint.kind == "all_or_none":
            alike = Programme.of(self._each(matches[1:]) - self._each(matches[:-1]), 0, 0)
            weights = self.counted(name, "", matches, 0, None).weights
            return Requirement(name, constraint.text, alike, weights)
        bounds = {"include": (count, count), "exclude": (0, 0), "enemies": (0, 1)}
        return self.counted(name, constraint.text, matches, *bounds[constraint.kind])

    def _bounded(
        self, constraint: Constraint, name: str, table: Attributes, first: int, place: str
    ) -> Requirement:
        values = np.zeros(len(table))
        matches = _matches(constraint, constraint.where, table, place)
        values[matches] = 1
        if summed := constraint.sum or constraint.average:
            values[matches] = _numbers(table, summed, place)[matches]
            if (gaps := np.isnan(values)).any():
                raise InputError(
                    f"{place}: {table.column('ID', place)[gaps.argmax()]} has no {summed}. Fill it "
                    f"in, or add the condition !is.na({summed})."
                )
        variables: Ints = first + np.arange(len(table))
        groups: Ints = np.zeros(len(table), int)
        names: list[str] | None = [""]
        if constraint.per and not constraint.per_passage:
            column = Column.of(table, constraint.per, place)
            if column.missing.all():
                raise InputError(f"{place}: the column '{constraint.per}' is empty. Fill it in.")
            known = np.flatnonzero(~column.missing)
            variables, groups, values = first + known, column.groups[known], values[known]
            texts = column.texts[known[np.unique(groups, return_index=True)[1]]]
            names = [f"{constraint.per} {text}" for text in texts]
        weights, over = self._grouped(groups, variables, values, groups.max() + 1), None
        if constraint.per_passage:
            weights, over, names = self._by_passage(values), self._passages(), None
        elif constraint.average:
            over = self._grouped(groups, variables, np.ones(len(values)), groups.max() + 1)
        least, most = constraint.min, constraint.max
        floor = -np.inf if summed else 0
        bounds = (floor if least is None else least), (np.inf if most is None else most)
        # The solver takes a huge bound for infinity. One that is just out of reach says the same.
        reach = float(np.abs(values).sum()) + 1
        least, most = (one and min(max(one, -reach), reach) for one in (least, most))
        if over is None:
            rows = Programme.of(
                weights, floor if least is None else least, np.inf if most is None else most
            )
        else:
            rows = self._scaled(weights, over, least, most)
        return Requirement(name, constraint.text, rows, weights, bounds, names, over)

    def _scaled(
        self,
        weights: csr_array,
        over: csr_array,
        least: Floats | float | None,
        most: Floats | float | None,
    ) -> Programme:
        """least * over <= weights <= most * over."""
        sides = [(least, 0, np.inf), (most, -np.inf, 0)]
        return Programme.joined(
            [
                Programme.of(weights - over * np.reshape(bound, (-1, 1)), low, high)
                for bound, low, high in sides
                if bound is not None
            ]
        )

    def _by_passage(self, values: Floats) -> csr_array:
        items = self.in_passage
        return self._grouped(self.passage[items], items, values[items], self.width - self.items)

    def _passages(self) -> csr_array:
        return self._each(np.arange(self.items, self.width))

    def _each(self, variables: Ints) -> csr_array:
        count = len(variables)
        return self._grouped(np.arange(count), variables, np.ones(count), count)

    def _grouped(self, groups: Ints, variables: Ints, values: Floats, count: int) -> csr_array:
        matrix = csr_array((values, (groups, variables)), (count, self.width))
        matrix.eliminate_zeros()
        return matrix


def _matches(constraint: Constraint, condition: str | None, table: Attributes, place: str) -> Ints:
    if not condition:
        return np.arange(len(table))
    matches = np.flatnonzero(matching(condition, table, place))
    if len(matches) < (2 if constraint.kind in ("enemies", "all_or_none") else 1):
        raise InputError(
            f"{place}: `{condition}` matches {'only one' if len(matches) else 'none'} of the "
            f"{constraint.of}. Check its values, whose case matters, or remove the constraint."
        )
    return matches


def _numbers(table: Attributes, name: str, place: str) -> Floats:
    column = Column.of(table, name, place)
    if column.numbers is None:
        raise InputError(f"{place}: the column '{name}' must hold numbers. {not_numbers(column)}")
    if (huge := np.abs(column.numbers) > _LARGEST_VALUE).any():
        raise InputError(
            f"{place}: the column '{name}' holds {column.texts[huge.argmax()]}, which is too large "
            "to add up exactly. Correct it, or use a larger unit."
        )
    return column.numbers
