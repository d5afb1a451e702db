"""A table of constraints in the form of the R package TestDesign."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from cat_sim.assembly.constraints import BOUNDED, PER_PASSAGE, Constraint, Kind
from cat_sim.assembly.tables import required
from cat_sim.data.read_options import DEFAULTS
from cat_sim.data.tables.files import read_table
from cat_sim.data.tables.names import MISSING, slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, suggestion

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


def read_constraints(path: Path) -> dict[str, Constraint]:
    """The rows that are not switched off, each under its place in the file."""
    table = read_table(path, "constraints", DEFAULTS)
    name, switch = table.find(("constraintid", "constraint", "id")), table.find(("onoff",))
    kind, what, condition = (
        required(table, [key], _HEADER) for key in ("TYPE", "WHAT", "CONDITION")
    )
    cure = "Write a number, or leave it empty."
    bounds = {
        key: table.numbers(required(table, [header], _HEADER), cure)
        for key, header in (("min", "LB"), ("max", "UB"))
    }
    constraints = {}
    for row, number in enumerate(table.rows):
        if switch is not None and not _choice(table, row, switch, _SWITCHES):
            continue
        its_kind = _choice(table, row, kind, _TYPES)
        keys = _keys(its_kind, _cell(table, row, condition))
        if not all(keys.values()):
            raise table.error(row, condition, "the cell is empty. Say what the row applies to.")
        if its_kind in BOUNDED:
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


def _keys(kind: Kind, condition: str) -> dict[str, Any]:
    """What CONDITION says, which depends on TYPE."""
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
    text = _cell(table, row, column)
    for spelling, meaning in choices.items():
        if slugify(spelling) == slugify(text):
            return meaning
    cure = suggestion(text, filter(None, choices))
    raise table.error(row, column, f"{table.quoted(row, column)} has no meaning here. {cure}")
