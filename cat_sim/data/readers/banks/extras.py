"""The columns by which a bank file keeps the rest of its model: concepts and the coding.

Each row says all that concerns its item, so a user may sort the rows and delete some.
"""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.bank import Bank, correlation_matrix, numbered
from cat_sim.data.pool import Coding
from cat_sim.data.readers.banks.parameters import Parameters
from cat_sim.data.tables.names import slugify
from cat_sim.errors import InputError, listing, note

_CORRELATION = "ability_correlation"
_SLOPE_AND_CONCEPT = re.compile(r"ability[\W_]*correlation[\W_]*([0-9]+)[\W_](.+)", re.I | re.S)
_CODING = {name: f"coding.{name}" for name in vars(Coding())}
_LISTS = ("right", "wrong", "missing", "scores")
_ROUNDING = 0.006


def is_extra(header: str) -> bool:
    key = slugify(header)
    return key.startswith(slugify(_CORRELATION)) or key in map(slugify, _CODING.values())


def extra_columns(bank: Bank) -> dict[str, Any]:
    """Header -> cells. A column is left out where a file without it is read the same."""
    columns: dict[str, Any] = {}
    unnamed = [*bank.concepts] in (["ability"], [*numbered(bank.dimensions, "concept")])
    if not unnamed or np.count_nonzero(bank.correlation) > bank.dimensions:
        rows = bank.correlation[_concept_of_each_row(bank)]
        for at, concept in enumerate(bank.concepts):
            columns[f"{_CORRELATION}{at + 1}.{concept}"] = rows[:, at]
    for name, value in vars(bank.coding or Coding()).items():
        if value in (None, ()):
            continue
        if name == "reverse":
            value = np.isin(bank.items, np.array(value, object)).astype(int)
        elif name == "key":
            key = dict(value)
            value = [_as_text(key[item]) if item in key else "" for item in bank.items]
        columns[_CODING[name]] = _as_text(value) if name in _LISTS else value
    return columns


def _concept_of_each_row(bank: Bank) -> Ints:
    """One that its item needs, unless another concept would then have no row at all."""
    needs = bank.pool.needs
    chosen = (needs / np.maximum(needs.sum(axis=0), 1)).argmax(axis=1)
    spare = np.setdiff1d(np.arange(len(bank)), np.unique(chosen, return_index=True)[1])
    left = np.setdiff1d(np.arange(bank.dimensions), chosen)[: len(spare)]
    chosen[spare[: len(left)]] = left
    return chosen


def _as_text(codes: tuple[str, ...]) -> str:
    return json.dumps(codes, ensure_ascii=False)


def concepts_in(found: Parameters, dimensions: int) -> tuple[Labels | None, Floats]:
    """The concepts' names and correlations. A row is about the concept in whose column it has 1."""
    table = found.table
    present = [at for at, key in enumerate(table.slugs) if key.startswith(slugify(_CORRELATION))]
    if not present:
        return None, np.eye(dimensions)
    cure = f"Restore the columns {_CORRELATION}1.CONCEPT and so on, or remove them all."
    matches = ((at, _SLOPE_AND_CONCEPT.fullmatch(table.header[at])) for at in present)
    named = sorted((int(match[1]), match[2], at) for at, match in matches if match)
    concepts, columns = np.array([one[1] for one in named], object), [one[2] for one in named]
    slopes = [one[0] for one in named]
    if slopes != [*range(1, dimensions + 1)] or len(set(concepts)) != len(present):
        raise InputError(
            f"{table.source} has slopes on {dimensions} concepts, but the correlations "
            f"{listing(table.header[at] for at in present)}. {cure}"
        )
    table.read_as("correlations", *columns)
    found.used |= {*columns}
    rows = found.matrix(columns)
    filled, concept = ~np.isnan(rows).all(axis=1), np.nan_to_num(rows).argmax(axis=1)
    whole = np.isclose(rows.max(axis=1), 1) & (rows.min(axis=1) >= -1)
    problem = "the row needs a correlation with each concept, and one of them must be 1."
    found.refuse(filled & ~whole, columns[0], f"{problem} {cure}")
    matrix = np.full((dimensions, dimensions), np.nan)
    matrix[concept[filled]] = rows[filled]
    known = ~np.isnan(matrix[:, 0])
    matrix[~known] = matrix.T[~known]
    matrix = (matrix + matrix.T) / 2
    unlike = filled & (abs(rows - matrix[concept]) > _ROUNDING).any(axis=1)
    found.refuse(unlike, columns[0], f"its correlations differ from those of another row. {cure}")
    if np.count_nonzero(~known) > 1:
        note(
            f"{table.source}: no row has the correlations among {listing(concepts[~known])}, so "
            "they are taken to be related only through the other concepts."
        )
        through = matrix[~known][:, known]
        implied = through @ np.linalg.pinv(matrix[known][:, known]) @ through.T
        matrix[np.ix_(~known, ~known)] = implied
    np.fill_diagonal(matrix, 1)
    try:
        return concepts, correlation_matrix(matrix, dimensions)
    except InputError:
        raise InputError(
            f"{table.source}: no abilities can have these correlations. {cure}"
        ) from None


def coding_columns(found: Parameters) -> dict[str, int]:
    """The column of each part of the coding that the file has."""
    places = {name: found.table.find([slugify(header)]) for name, header in _CODING.items()}
    columns = {name: column for name, column in places.items() if column is not None}
    found.table.read_as("coding", *columns.values())
    found.used |= {*columns.values()}
    return columns


def coding_in(found: Parameters, columns: dict[str, int], items: list[str]) -> Coding | None:
    parts: dict[str, Any] = {}
    for name, column in columns.items():
        if name == "reverse":
            marks = np.nan_to_num(found.values(column))
            found.refuse(~np.isin(marks, (0, 1)), column, "write 1 for a reversed item, or else 0.")
            parts[name] = tuple(item for item, mark in zip(items, marks, strict=True) if mark)
        elif name == "key":
            options = zip(items, _lists(found, column), strict=True)
            parts[name] = tuple((item, right) for item, right in options if right)
        elif name in _LISTS:
            parts[name] = _shared(found, column, [one or None for one in _lists(found, column)])
        else:
            numbers = found.values(column)
            if name == "lowest_score":
                unfit = (numbers % 1 > 0) | (abs(numbers) > 100)
                found.refuse(unfit, column, "write a whole number from -100 to 100.")
            else:
                found.refuse(numbers <= 0, column, "write a number above 0.")
            kind = int if name == "lowest_score" else float
            parts[name] = _shared(found, column, [None if n != n else kind(n) for n in numbers])
    return Coding(**{name: part for name, part in parts.items() if part is not None}) or None


def _lists(found: Parameters, column: int) -> list[tuple[str, ...]]:
    which, texts = found.table.distinct(column)
    lists: list[Any] = [None] * len(texts)
    for at, text in enumerate(texts):
        with suppress(ValueError, RecursionError):
            if isinstance(codes := json.loads(text or "[]"), list):
                lists[at] = tuple(map(str, codes))
    unread = np.array([one is None for one in lists])[which] & found.table.has_value(column)
    found.refuse(unread, column, 'write a list of codes, such as ["8", "9"].')
    return [lists[at] or () for at in which]


def _shared(found: Parameters, column: int, values: list[Any]) -> Any:
    """The one value of a column. The row of an item that the user has added may be empty."""
    first = next((value for value in values if value is not None), None)
    unlike = np.array([value not in (None, first) for value in values])
    found.refuse(unlike, column, "all items share one coding. Give every row the same.")
    return first
