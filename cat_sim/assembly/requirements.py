"""From constraints to rows of a 0/1 programme, with a variable for each item and each passage."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.columns import Column, item_columns, passage_columns
from cat_sim.assembly.conditions import explain_not_numeric, matching
from cat_sim.assembly.constraints import BOUNDED, Constraint
from cat_sim.assembly.programme import Programme
from cat_sim.data.attributes import Attributes
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError

_LARGEST_VALUE = 1e9


@dataclass(frozen=True, eq=False)
class Requirement:
    """A constraint as rows of the programme for one pool, and what its audit needs."""

    name: str
    text: str
    rows: Programme
    weights: csr_array
    """`weights @ chosen` is a test's count or sum: one value, or one for each group."""
    bounds: tuple[float, float] | None = None
    """The bounds on each value, or None for a constraint that is not a pair of bounds."""
    groups: Sequence[str] | None = ("",)
    """A name for each value, or None where there is a value for each passage."""
    divisors: csr_array | None = None
    """Each value is divided by `divisors @ chosen`, and does not apply where that is 0."""
    ranks: Ints | None = None
    """For an `order`: each item's rank, or the rank of its passage."""
    of_passages: bool = False


class Variables:
    """The variables of a pool's programmes: first its items, and then its passages."""

    def __init__(self, pool: ItemPool) -> None:
        self.pool, self.items, passages = pool, len(pool), pool.passages
        self.width = self.items + (0 if passages is None else len(passages.ids))
        self.passage_of = np.full(len(pool), NO_ITEM) if passages is None else passages.of_item
        """Each item's passage, or -1."""
        self._in_passage = np.flatnonzero(self.passage_of != NO_ITEM)
        self.has_passages = len(self._in_passage) > 0

    def chosen(self, items: Ints) -> Mask:
        """Turn (B, n) tests, padded with -1, into (B, variables) values."""
        chosen = np.zeros((len(items), self.width), bool)
        rows, columns = np.nonzero(items != NO_ITEM)
        asked = items[rows, columns]
        chosen[rows, asked] = True
        passages = self.passage_of[asked]
        chosen[rows[passages != NO_ITEM], self.items + passages[passages != NO_ITEM]] = True
        return chosen

    def links(self) -> Programme:
        """Make the rows by which a passage is chosen if and only if one of its items is."""
        # A row for each item makes the linear relaxation far tighter than one for each passage.
        items = self._in_passage
        each = self._unit_rows(items) - self._unit_rows(self.items + self.passage_of[items])
        some = self._passage_sums(np.ones(self.items)) - self._passage_rows()
        return Programme.stack([Programme.of(each, -1, 0), Programme.of(some, 0, self.items)])

    def count(
        self, name: str, text: str, members: Ints, least: float, most: float | None
    ) -> Requirement:
        """Bound how many of the variables `members` a test has."""
        weights = self._sums(np.zeros_like(members), members, np.ones(len(members)), 1)
        bounds = least, (np.inf if most is None else most)
        rows = Programme.of(weights, min(least, len(members) + 1), bounds[1])
        return Requirement(name, text, rows, weights, bounds)

    def length(self, least: int, most: int, name: str = "", text: str = "") -> Requirement:
        """Bound a test's number of items."""
        return self.count(name, text, np.arange(self.items), least, most)

    def passage_sizes(self) -> Requirement | None:
        """Bound the items of each passage by the passages' columns LB and UB, if there are such."""
        table = self.pool.passages and self.pool.passages.attributes
        if not table or not {"LB", "UB"} <= {name.upper() for name in table.names}:
            return None
        least, most = (_numbers(table, name, "data.passages") for name in ("LB", "UB"))
        least, most = np.nan_to_num(least), np.nan_to_num(most, nan=self.items)
        weights = self._passage_sums(np.ones(self.items))
        rows = _ratio_rows(weights, self._passage_rows(), least, most)
        return Requirement("data.passages", "LB to UB items for each passage", rows, weights)

    def requirement(self, constraint: Constraint, name: str, place: str) -> Requirement:
        """Work a constraint out for this pool. Errors begin with `place`."""
        of_passages = constraint.of == "passages"
        table, first = self._item_columns, 0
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
            ranks = np.append(ranks, len(ranks))[self.passage_of] if of_passages else ranks
            rows = Programme.of(csr_array((0, self.width)), 0, 0)
            return Requirement(
                name, constraint.text, rows, rows.matrix, ranks=ranks, of_passages=of_passages
            )
        if constraint.kind in BOUNDED:
            return self._bounded_requirement(constraint, name, table, first, place)
        matches = first + _matches(constraint, getattr(constraint, constraint.kind), table, place)
        if constraint.kind == "all_or_none":
            differences = self._unit_rows(matches[1:]) - self._unit_rows(matches[:-1])
            weights = self.count(name, "", matches, 0, None).weights
            return Requirement(name, constraint.text, Programme.of(differences, 0, 0), weights)
        bounds = {"include": (len(matches), len(matches)), "exclude": (0, 0), "enemies": (0, 1)}
        return self.count(name, constraint.text, matches, *bounds[constraint.kind])

    def _bounded_requirement(
        self, constraint: Constraint, name: str, table: Attributes, first: int, place: str
    ) -> Requirement:
        """Work out a count, a sum or an average. The table's first row is variable `first`."""
        values = _row_values(constraint, table, place)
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
        weights, divisors = self._sums(groups, variables, values, groups.max() + 1), None
        if constraint.per_passage:
            weights, divisors, names = self._passage_sums(values), self._passage_rows(), None
        elif constraint.average:
            divisors = self._sums(groups, variables, np.ones(len(values)), groups.max() + 1)

        least, most = constraint.min, constraint.max
        floor = 0 if constraint.kind == "count" else -np.inf
        bounds = (floor if least is None else least), (np.inf if most is None else most)
        # HiGHS takes a huge bound for infinity, so move it to just beyond any test's total.
        limit = float(np.abs(values).sum()) + 1
        least, most = (bound and min(max(bound, -limit), limit) for bound in (least, most))
        if divisors is None:
            low, high = floor if least is None else least, np.inf if most is None else most
            rows = Programme.of(weights, low, high)
        else:
            rows = _ratio_rows(weights, divisors, least, most)
        return Requirement(name, constraint.text, rows, weights, bounds, names, divisors)

    @cached_property
    def _item_columns(self) -> Attributes:
        return item_columns(self.pool)

    def _sums(self, groups: Ints, variables: Ints, values: Floats, count: int) -> csr_array:
        """Make a row for each of `count` groups, which adds up the values of its variables."""
        matrix = csr_array((values, (groups, variables)), (count, self.width))
        matrix.eliminate_zeros()
        return matrix

    def _passage_sums(self, values: Floats) -> csr_array:
        """Make a row for each passage, which adds up the values of its items."""
        items = self._in_passage
        return self._sums(self.passage_of[items], items, values[items], self.width - self.items)

    def _unit_rows(self, variables: Ints) -> csr_array:
        """Make a row for each of `variables`, which holds that one alone."""
        count = len(variables)
        return self._sums(np.arange(count), variables, np.ones(count), count)

    def _passage_rows(self) -> csr_array:
        return self._unit_rows(np.arange(self.items, self.width))


def _ratio_rows(
    weights: csr_array,
    divisors: csr_array,
    least: Floats | float | None,
    most: Floats | float | None,
) -> Programme:
    """Bound a ratio by the linear rows `least * divisors <= weights <= most * divisors`."""
    return Programme.stack(
        [
            Programme.of(weights - divisors * np.reshape(bound, (-1, 1)), low, high)
            for bound, low, high in ((least, 0, np.inf), (most, -np.inf, 0))
            if bound is not None
        ]
    )


def _row_values(constraint: Constraint, table: Attributes, place: str) -> Floats:
    """Find what each row of the table adds to a count, a sum or an average."""
    values, matches = np.zeros(len(table)), _matches(constraint, constraint.where, table, place)
    summed = constraint.sum or constraint.average
    values[matches] = _numbers(table, summed, place)[matches] if summed else 1
    if (gaps := np.isnan(values)).any():
        raise InputError(
            f"{place}: {table.column('ID', place)[gaps.argmax()]} has no {summed}. Fill it "
            f"in, or add the condition !is.na({summed})."
        )
    return values


def _matches(constraint: Constraint, condition: str | None, table: Attributes, place: str) -> Ints:
    """List the rows that meet a condition. Too few are most often a typing error."""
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
        raise InputError(
            f"{place}: the column '{name}' must hold numbers. {explain_not_numeric(column)}"
        )
    if (huge := np.abs(column.numbers) > _LARGEST_VALUE).any():
        raise InputError(
            f"{place}: the column '{name}' holds {column.texts[huge.argmax()]}, which is too large "
            "to add up exactly. Correct it, or use a larger unit."
        )
    return column.numbers
