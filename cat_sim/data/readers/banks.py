"""Item parameters as the R packages mirt and catR write them.

mirt has slopes a1..aK, an intercept d and asymptotes g and u; with IRTpars, a difficulty b takes
the place of d. catR has a, b and asymptotes c and d. So d is an asymptote only beside b.
"""

import re
from pathlib import Path
from typing import IO, Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from cat_sim.arrays import Floats, Mask
from cat_sim.data.bank import Bank, numbered
from cat_sim.data.csv_out import unguarded, write_csv
from cat_sim.data.readers import limits, names
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.qmatrix import distinct_items, item_column
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note

_SPELLINGS = {
    "a": ("a", "discrimination", "slope", "alpha", "discrim", "dscrmn"),
    "b": ("b", "difficulty", "dffclt"),
    "d": ("d", "intercept"),
    "lower": ("g", "c", "guessing", "guess", "gussng", "lower"),
    "upper": ("u", "upper", "inattention"),
}
_FORMS = "Give the columns item, a1..aK, d as in mirt, or item, a, b, c, d as in catR."
_LARGEST = 1e6


def bank_of(table: Table, options: ReadOptions) -> Bank:
    found = {name: table.find(keys) for name, keys in _SPELLINGS.items()}
    columns = {name: column for name, column in found.items() if column is not None}
    slope_columns = _slope_columns(table, columns)
    if not {"b", "d"} & set(columns) or not (slope_columns or "b" in columns):
        raise InputError(
            f"{table.source} is not a bank of right-or-wrong items: its columns are "
            f"{listing(map(repr, table.header))}. {_FORMS}"
        )
    slopes = _slopes(table, slope_columns)
    if _d_is_asymptote(table, columns, slopes):
        columns["upper"] = columns.pop("d")

    used = {*columns.values(), *slope_columns}
    naming = item_column(table, options)
    naming = table.find(("name", "label")) if naming is None else naming
    naming = 0 if naming is None and 0 not in used else naming
    items = numbered(len(table)) if naming is None else distinct_items(table, naming)
    others = (name for at, name in enumerate(table.header) if at not in used and at != naming)
    if unread := [name for name in others if not names.is_unnamed(name)]:
        rasch = "" if slope_columns else " No column is called a, so every slope is 1."
        note(f"{table.source}: these columns are not read as parameters: {listing(unread)}.{rasch}")

    intercepts = _intercepts(table, columns, slopes)
    lower, upper = _asymptotes(table, columns)
    return Bank.of(
        options.scaling * slopes,
        options.scaling * intercepts,
        lower=lower,
        upper=upper,
        items=[unguarded(item) for item in items],
    )


def write_bank(
    bank: Bank,
    target: str | Path | IO[str],
    *,
    form: Literal["mirt", "catr"] = "mirt",
    scaling: float = 1.0,
) -> None:
    """Write `item, a1..aK, d`, with `g, u` if any item has them, or catR's `item, a, b, c, d`.

    The parameters are those of a model whose constant D is `scaling`.
    """
    slopes, intercepts = bank.slopes / scaling, bank.intercepts / scaling
    if form == "mirt":
        columns = {f"a{number}": slope for number, slope in enumerate(slopes.T, 1)}
        columns["d"] = intercepts
        columns |= {"g": bank.lower, "u": bank.upper} if bank.has_asymptotes else {}
    elif form == "catr" and bank.dimensions == 1 and slopes.all():
        slope = slopes[:, 0]
        columns = {"a": slope, "b": -intercepts / slope, "c": bank.lower, "d": bank.upper}
    else:
        raise InputError(
            f"a bank of {bank.dimensions} concepts cannot be written in the form '{form}'. "
            "Use 'mirt', or 'catr' for one concept and no slope of 0."
        )
    write_csv(pd.DataFrame({"item": bank.items, **columns}), target)


def _slope_columns(table: Table, columns: dict[str, int]) -> list[int]:
    keys = [key for key in table.keys if re.fullmatch("a[0-9]+", key)]
    expected = [f"a{number}" for number in range(1, len(keys) + 1)]
    if sorted(keys) != sorted(expected) or (keys and "a" in columns):
        slopes = listing(["a"] * ("a" in columns) + keys)
        raise InputError(f"{table.source} has the slopes {slopes}. Number them a1, a2 and so on.")
    limits.check_concepts(table.source, len(table), len(keys))
    return [columns["a"]] if "a" in columns else [table.keys.index(key) for key in expected]


def _slopes(table: Table, columns: list[int]) -> Floats:
    if not columns:
        return np.ones((len(table), 1))
    slopes = np.nan_to_num(np.column_stack([_values(table, column) for column in columns]))
    problem = "the item has no slope other than 0, so it measures nothing. Give one, or remove it."
    _refuse(table, np.count_nonzero(slopes, axis=1) == 0, columns[0], problem)
    return slopes


def _d_is_asymptote(table: Table, columns: dict[str, int], slopes: Floats) -> bool:
    if "d" not in table.keys or "upper" in columns:
        return False
    d = _values(table, columns["d"])
    if "b" not in columns:
        if {"a", "c"} <= set(table.keys) and ((d > 0.5) & (d <= 1)).all():
            raise InputError(
                f"{table.source} has catR's columns a, c and d, but no difficulty b. Add b or, if "
                "d is an intercept, call it `intercept`."
            )
        return False
    if "c" in table.keys:
        return True
    implied = -slopes.sum(axis=1) * _values(table, columns["b"])
    return "a1" not in table.keys and bool((d == 1).all() or _unlike(d, implied).any())


def _unlike(given: Floats, implied: Floats) -> Mask:
    """Beyond what rounding explains."""
    return abs(given - implied) > 0.02 * (1 + abs(given))


def _intercepts(table: Table, columns: dict[str, int], slopes: Floats) -> Floats:
    """With several concepts and IRTpars, mirt gives b for items with one slope, and else d."""
    difficulties, given = _values(table, columns.get("b")), _values(table, columns.get("d"))
    implied = -slopes.sum(axis=1) * difficulties
    column = columns["b" if "b" in columns else "d"]
    _refuse(table, np.isnan(given) & np.isnan(implied), column, "the value is missing. Give one.")
    several = np.count_nonzero(slopes, axis=1) > 1
    _refuse(table, several & np.isnan(given), column, "an item with several slopes needs d, not b.")
    unlike = ~several & _unlike(given, implied)
    _refuse(table, unlike, column, f"the intercept d is not -a * b. {_FORMS}")
    return np.where(np.isnan(given), implied, given)


def _asymptotes(table: Table, columns: dict[str, int]) -> tuple[Floats, Floats]:
    lower = np.nan_to_num(_values(table, columns.get("lower")), nan=0.0)
    upper = np.nan_to_num(_values(table, columns.get("upper")), nan=1.0)
    # With IRTpars, mirt leaves those of items with several slopes as logits: -999 is 0, 999 is 1.
    logits = (lower == -999) | (upper == 999)
    if {"b", "d", "lower", "upper"} <= set(columns):
        logits |= ~table.valued(columns["b"]) & (lower < 0)
    lower, upper = np.where(logits, expit([lower, upper]), [lower, upper])
    if "lower" in columns:
        problem = "a lower asymptote must be at least 0 and below 1."
        _refuse(table, (lower < 0) | (lower >= 1), columns["lower"], f"{problem} {_FORMS}")
    if "upper" in columns:
        problem = (
            "an upper asymptote must be above the lower one and at most 1. Beside b, d is that "
            "asymptote, as in catR: remove b if d is an intercept. The constant D is `scaling`."
        )
        _refuse(table, (upper <= lower) | (upper > 1), columns["upper"], problem)
    return lower, upper


def _values(table: Table, column: int | None) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    values = table.numbers(column, "Correct it, or remove the item.")
    _refuse(table, abs(values) > _LARGEST, column, "no parameter can be so large. Correct it.")
    return values


def _refuse(table: Table, rows: Mask, column: int, problem: str) -> None:
    if rows.any():
        row = int(rows.argmax())
        raise table.error(row, column, f"{table.quoted(row, column)} cannot be used: {problem}")
