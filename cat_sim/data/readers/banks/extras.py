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
from cat_sim.data.readers.banks.parameters import ParameterTable
from cat_sim.data.tables.names import slugify
from cat_sim.errors import InputError, listing

_CORRELATION = "ability_correlation"
_SLOPE_AND_CONCEPT = re.compile(r"ability[\W_]*correlation[\W_]*([0-9]+)[\W_](.+)", re.I | re.S)
_CODING = {name: f"coding.{name}" for name in vars(Coding())}
_LISTS = ("right", "wrong", "missing", "scores")
_ROUNDING = 0.006
"""How far two copies of a correlation may differ, if one was rounded to two decimals."""


def is_extra(header: str) -> bool:
    """Tell whether a header would be read as one of these columns."""
    slug = slugify(header)
    return slug.startswith(slugify(_CORRELATION)) or slug in map(slugify, _CODING.values())


def extra_columns(bank: Bank) -> dict[str, Any]:
    """Return the cells under each header. A column that would change nothing is left out."""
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
    """Choose whose correlations each row holds: a concept of its item, or one that has no row."""
    needs = bank.pool.needs
    chosen = (needs / np.maximum(needs.sum(axis=0), 1)).argmax(axis=1)
    spare = np.setdiff1d(np.arange(len(bank)), np.unique(chosen, return_index=True)[1])
    left = np.setdiff1d(np.arange(bank.dimensions), chosen)[: len(spare)]
    chosen[spare[: len(left)]] = left
    return chosen


def _as_text(codes: tuple[str, ...]) -> str:
    return json.dumps(codes, ensure_ascii=False)


def read_concepts(params: ParameterTable, dimensions: int) -> tuple[Labels | None, Floats]:
    """Read the concepts' names and correlations. A row is about the concept where it has a 1."""
    table = params.table
    present = [at for at, slug in enumerate(table.slugs) if slug.startswith(slugify(_CORRELATION))]
    if not present:
        return None, np.eye(dimensions)
    advice = f"Restore the columns {_CORRELATION}1.CONCEPT and so on, or remove them all."
    matches = ((at, _SLOPE_AND_CONCEPT.fullmatch(table.header[at])) for at in present)
    named = sorted((int(match[1]), match[2], at) for at, match in matches if match)
    slopes, columns = [slope for slope, _, _ in named], [at for _, _, at in named]
    concepts = np.array([concept for _, concept, _ in named], object)
    if slopes != [*range(1, dimensions + 1)] or len(set(concepts)) != len(present):
        raise InputError(
            f"{table.source} has slopes on {dimensions} concepts, but the correlations "
            f"{listing(table.header[at] for at in present)}. {advice}"
        )
    params.use("correlations", *columns)
    rows = params.matrix(columns)
    filled, concept = ~np.isnan(rows).all(axis=1), np.nan_to_num(rows).argmax(axis=1)
    valid = np.isclose(rows.max(axis=1), 1) & (rows.min(axis=1) >= -1)
    problem = "the row needs a correlation with each concept, and one of them must be 1."
    params.refuse(filled & ~valid, columns[0], f"{problem} {advice}")
    matrix = np.full((dimensions, dimensions), np.nan)
    matrix[concept[filled]] = rows[filled]
    known = ~np.isnan(matrix[:, 0])
    matrix[~known] = matrix.T[~known]
    matrix = (matrix + matrix.T) / 2
    differs = filled & (abs(rows - matrix[concept]) > _ROUNDING).any(axis=1)
    problem = f"its correlations differ from those of another row. {advice}"
    params.refuse(differs, columns[0], problem)
    if np.count_nonzero(~known) > 1:
        table.note(
            f"no row has the correlations among {listing(concepts[~known])}, so "
            "they are taken to be related only through the other concepts."
        )
        through = matrix[~known][:, known]
        implied = through @ np.linalg.pinv(matrix[known][:, known]) @ through.T
        matrix[np.ix_(~known, ~known)] = implied
    np.fill_diagonal(matrix, 1)
    try:
        return concepts, correlation_matrix(matrix, dimensions)
    except InputError:
        problem = f"{table.source}: no abilities can have these correlations. {advice}"
        raise InputError(problem) from None


def find_coding_columns(params: ParameterTable) -> dict[str, int]:
    """Find the column of each field of `Coding` that the file has."""
    found = {name: params.table.find([slugify(header)]) for name, header in _CODING.items()}
    columns = {name: column for name, column in found.items() if column is not None}
    params.use("coding", *columns.values())
    return columns


def read_coding(params: ParameterTable, columns: dict[str, int], items: list[str]) -> Coding | None:
    """Read each field of the coding from its column."""
    parts: dict[str, Any] = {}
    for name, column in columns.items():
        if name == "reverse":
            marks = np.nan_to_num(params.values(column))
            invalid = ~np.isin(marks, (0, 1))
            params.refuse(invalid, column, "write 1 for a reversed item, or else 0.")
            parts[name] = tuple(item for item, mark in zip(items, marks, strict=True) if mark)
        elif name == "key":
            options = zip(items, _read_lists(params, column), strict=True)
            parts[name] = tuple((item, right) for item, right in options if right)
        elif name in _LISTS:
            lists = [codes or None for codes in _read_lists(params, column)]
            parts[name] = _common_value(params, column, lists)
        elif name == "lowest_score":
            numbers = params.values(column)
            invalid = (numbers % 1 > 0) | (abs(numbers) > 100)
            params.refuse(invalid, column, "write a whole number from -100 to 100.")
            values = [None if np.isnan(number) else int(number) for number in numbers]
            parts[name] = _common_value(params, column, values)
        elif name == "pass_mark":
            numbers = params.values(column)
            params.refuse(numbers <= 0, column, "write a number above 0.")
            pass_marks = [None if np.isnan(number) else float(number) for number in numbers]
            parts[name] = _common_value(params, column, pass_marks)
    return Coding(**{name: part for name, part in parts.items() if part is not None}) or None


def _read_lists(params: ParameterTable, column: int) -> list[tuple[str, ...]]:
    which, texts = params.table.factorize(column)
    lists: list[Any] = [None] * len(texts)
    for at, text in enumerate(texts):
        with suppress(ValueError, RecursionError):
            if isinstance(codes := json.loads(text or "[]"), list):
                lists[at] = tuple(map(str, codes))
    unread = np.array([one is None for one in lists])[which] & params.table.has_value(column)
    params.refuse(unread, column, 'write a list of codes, such as ["8", "9"].')
    return [lists[at] or () for at in which]


def _common_value(params: ParameterTable, column: int, values: list[Any]) -> Any:
    """Return the one value of a column. The row of an item that a user has added may be empty."""
    first = next((value for value in values if value is not None), None)
    differs = np.array([value not in (None, first) for value in values])
    params.refuse(differs, column, "all items share one coding. Give every row the same.")
    return first
