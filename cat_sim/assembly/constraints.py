"""The constraints of a blueprint, as a scenario lists them or a TestDesign file holds them."""

import re
from pathlib import Path
from typing import Any, Literal, Self, get_args

import numpy as np
from pydantic import ValidationError, model_validator

from cat_sim.data.options import Options
from cat_sim.data.read_options import DEFAULTS
from cat_sim.data.tables.files import read_table
from cat_sim.data.tables.names import MISSING, slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, suggestion

Kind = Literal["count", "sum", "average", "include", "exclude", "enemies", "all_or_none", "order"]

BOUNDED: tuple[Kind, ...] = ("count", "sum", "average")
PER_PASSAGE = "passage"

_NAMED_BY_KEY: tuple[Kind, ...] = get_args(Kind)[1:]
"""The kinds that are written as a key of their own. A constraint with none of them is a count."""

# How a TestDesign file spells things.
_HEADER = "CONSTRAINT_ID, TYPE, WHAT, CONDITION, LB, UB, ONOFF"
_TYPES: dict[str, Kind] = {
    **dict.fromkeys(("Number", "Count"), "count"),
    "Sum": "sum",
    **dict.fromkeys(("Average", "Mean"), "average"),
    "Include": "include",
    **dict.fromkeys(("Exclude", "Not", "Not Include"), "exclude"),
    **dict.fromkeys(("Enemy", "XOR", "Mutually Exclusive"), "enemies"),
    **dict.fromkeys(("AllOrNone", "IIF"), "all_or_none"),
    "Order": "order",
}
_PASSAGE_WORDS = ("Stimulus", "Passage", "Set", "Testlet")
_WHATS = {"Item": "items", **dict.fromkeys(_PASSAGE_WORDS, "passages")}
_SWITCHES = {"": True, "ON": True, "OFF": False}
_WHOLE_TEST = ("", "test", "pertest")
_EACH_PASSAGE = [slugify(f"per {word}") for word in _PASSAGE_WORDS]
_COLUMN = re.compile(r"`([^`]+)`|([^\W\d][\w. ]*)")
_COLUMN_AND_CONDITION = re.compile(r"([^,\[]+)(?:\[(.*)\]|,(.*))", re.DOTALL)


class Constraint(Options):
    """Something that every test must keep. With only `min` and `max`, it is the test's length."""

    name: str | None = None
    """What tables and messages call it. By default, its place in the list."""
    of: Literal["items", "passages"] = "items"
    """What is counted, and whose attributes the conditions and columns name."""
    where: str | None = None
    """A condition such as `LEVEL == 3`. Only what matches is counted, summed or averaged."""
    per: str | None = None
    """A column, for each of whose values the bounds hold; or `passage`, for each one asked."""
    min: float | None = None
    """The least count, sum or average."""
    max: float | None = None
    """The greatest count, sum or average."""
    sum: str | None = None
    """A column of numbers, whose sum is bounded in place of the count."""
    average: str | None = None
    """A column of numbers. Its sum, divided by the number in the whole test, is bounded."""
    include: str | None = None
    """A condition. All that match are in every test."""
    exclude: str | None = None
    """A condition. None that matches is in any test."""
    enemies: str | None = None
    """A condition. A test has at most one that matches."""
    all_or_none: str | None = None
    """A condition. A test has all that match, or none of them."""
    order: str | None = None
    """A column. The test is asked in its ascending order."""

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        kinds = [key for key in _NAMED_BY_KEY if getattr(self, key) is not None]
        if len(kinds) > 1:
            raise ValueError(f"`{kinds[0]}` and `{kinds[1]}` are two constraints. List them apart.")
        if self.kind not in BOUNDED:
            for key in ("where", "per", "min", "max"):
                if getattr(self, key) is not None:
                    raise ValueError(f"`{self.kind}` takes no `{key}`. Remove it.")
        elif self.min is None and self.max is None:
            raise ValueError("nothing is bounded. Give `min`, `max` or both.")
        elif self.min is not None and self.max is not None and self.max < self.min:
            raise ValueError(f"max is below min. Raise it to {self.min:g} or more.")
        elif self.kind == "count" and any(n and (n < 0 or n % 1) for n in (self.min, self.max)):
            raise ValueError("the bounds of a count are whole numbers from 0. Round them.")
        if self.per_passage and (self.of == "passages" or self.kind == "average"):
            raise ValueError("`per: passage` bounds a count or a sum of items. Remove it.")
        return self

    @property
    def kind(self) -> Kind:
        return next((key for key in _NAMED_BY_KEY if getattr(self, key) is not None), "count")

    @property
    def per_passage(self) -> bool:
        return self.per == PER_PASSAGE

    @property
    def is_length(self) -> bool:
        return self.kind == "count" and self.of == "items" and not self.where and not self.per

    @property
    def text(self) -> str:
        """The constraint in words, for tables and messages."""
        subject = "" if self.kind == "count" else getattr(self, self.kind)
        if self.kind not in BOUNDED:
            return {
                "include": f"all {self.of} with {subject}",
                "exclude": f"no {self.of} with {subject}",
                "enemies": f"at most one of the {self.of} with {subject}",
                "all_or_none": f"all or none of the {self.of} with {subject}",
                "order": f"{self.of} in the order of {subject}",
            }[self.kind]
        scope = f"{self.of} with {self.where}" if self.where else self.of
        scope += f" for each {self.per}" if self.per else ""
        bounds = bounds_in_words(self.min, self.max)
        return f"{self.kind} of {subject} {bounds} over {scope}" if subject else f"{bounds} {scope}"


def bounds_in_words(least: float | None, most: float | None) -> str:
    if least is None or most is None:
        return f"at most {most:g}" if least is None else f"at least {least:g}"
    return f"{least:g}" if least == most else f"{least:g} to {most:g}"


def read_constraints(path: Path) -> dict[str, Constraint]:
    """Read a table of constraints in the form of the R package TestDesign.

    Returns the rows that are not switched off. The key of each names its file and row.
    """
    table = read_table(path, "constraints", DEFAULTS)
    name, switch = table.find(("constraintid", "constraint", "id")), table.find(("onoff",))
    kind, what, condition = (table.require([key], _HEADER) for key in ("TYPE", "WHAT", "CONDITION"))
    advice = "Write a number, or leave it empty."
    bounds = {
        key: table.numbers(table.require([header], _HEADER), advice)
        for key, header in (("min", "LB"), ("max", "UB"))
    }
    constraints = {}
    for row, number in enumerate(table.rows):
        if switch is not None and not _choice(table, row, switch, _SWITCHES):
            continue
        row_kind = _choice(table, row, kind, _TYPES)
        keys = _parse_condition(row_kind, _cell(table, row, condition))
        if not all(keys.values()):
            raise table.error(row, condition, "the cell is empty. Say what the row applies to.")
        if row_kind in BOUNDED:
            keys |= {key: cells[row] for key, cells in bounds.items() if np.isfinite(cells[row])}
        keys["of"] = _choice(table, row, what, _WHATS)
        keys["name"] = (name is not None and _cell(table, row, name)) or f"row {number}"
        place = f"{table.source}, row {number}"
        try:
            constraints[place] = Constraint(**keys)
        except ValidationError as error:
            problem = error.errors()[0]["ctx"]["error"]
            raise InputError(f"{place}: {problem} LB is the min, and UB the max.") from None
    if not constraints:
        raise InputError(f"{table.source}: every row is OFF. Switch one on, or drop `constraints`.")
    return constraints


def _parse_condition(kind: Kind, condition: str) -> dict[str, Any]:
    """Turn a CONDITION cell into keys of a `Constraint`. Its meaning depends on the row's TYPE."""
    if kind == "count":
        if (phrase := "".join(condition.casefold().split())) in _WHOLE_TEST:
            return {}
        if phrase in _EACH_PASSAGE:
            return {"per": PER_PASSAGE}
        column = _COLUMN.fullmatch(condition)
        return {"per": column[1] or column[2]} if column else {"where": condition}
    if kind in BOUNDED and (parts := _COLUMN_AND_CONDITION.fullmatch(condition)):
        return {kind: parts[1].strip(), "where": (parts[2] or parts[3] or "").strip()}
    return {kind: condition}


def _cell(table: Table, row: int, column: int) -> str:
    text = table.columns[column][row].as_py()
    return "" if text.lower() in MISSING else text


def _choice(table: Table, row: int, column: int, choices: dict[str, Any]) -> Any:
    """Look a cell up among `choices`, ignoring case and spaces."""
    text = _cell(table, row, column)
    for spelling, meaning in choices.items():
        if slugify(spelling) == slugify(text):
            return meaning
    advice = suggestion(text, filter(None, choices))
    raise table.error(row, column, f"{table.quoted(row, column)} has no meaning here. {advice}")
