"""Responses with a row for each answer: tidy files, tutors' logs, the Item Response Warehouse."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.readers.answers.attempts import Attempts, oldest_first, read_order
from cat_sim.data.readers.answers.codes import read_scores
from cat_sim.data.readers.answers.keys import read_long_key, resolve_key, score_choices
from cat_sim.data.readers.answers.scoring import NO_ANSWER, Scoring
from cat_sim.data.readers.qmatrix import pool_from_tags, pool_from_ticks
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import durations, unit_of
from cat_sim.errors import InputError, listing

_STUDENT = names.STUDENT + names.FULL_NAME
_TRIPLE = {"student": ["1"], "item": ["2"], "correct": ["3"]}
_NO_ITEM_ID = [text for text in names.NO_VALUE if text != "null"]  # That may be a test's word.
_IRW_CONCEPT = re.compile(r"(?i)qmatrix[\W_]*\w+")
_NEARLY_ALL = 0.9


def is_long(table: Table, scoring: Scoring) -> bool:
    """Tell whether each row is one answer.

    Headers such as `item` suggest it, but in a test of words they may as well be items.
    """
    if scoring.options.layout:
        return scoring.options.layout == "long"
    if {"item", "correct"} & set(table.chosen):
        return True
    if not table.headed:
        return _starts_with_triples(table, scoring)
    item = table.find(names.ITEM)
    if item is not None and not scoring.fits(table, item):
        return True
    if item is None and table.find(names.CLEARLY_CORRECT) is None:
        return False
    student = table.find(_STUDENT) or 0
    students = len(table.unique(student))
    if students < len(table) and not scoring.fits(table, student):
        return item is not None or students <= len(table) / 2
    named = {student, item, table.find(names.CORRECT)}
    other_items = any(scoring.fits(table, at) for at in range(len(table.slugs)) if at not in named)
    if item is None:
        return not other_items
    # In a log, student, item and attempt tell the rows apart. Three columns of scores do not.
    attempts = _count_combinations(table, student, item, table.find(names.ORDER))
    if other_items:
        return attempts > max(students, _NEARLY_ALL * len(table))
    return len(table) <= 2 * attempts


def read_long(
    table: Table, scoring: Scoring, with_concepts: bool, key_rows: Table | None
) -> Attempts:
    """Read a row for each answer. `with_concepts` reads any Q-matrix in the rows too."""
    options = scoring.options
    table = table if table.headed else table.with_roles(_TRIPLE)
    student_column = _student_column(table)
    student, students = table.ids(student_column, "student")
    item_column = _require(table, "item", names.ITEM)
    item, items = table.ids(item_column, "item", _NO_ITEM_ID)
    if options.key is None:
        answers = _require(table, "correct", names.CORRECT, partial(scoring.fits, table))
        scores, key = read_scores(scoring, table, [answers]), None
    else:
        answers = _require(table, "correct", names.CHOSEN + names.CORRECT)
        in_rows = read_long_key(key_rows, item_column, answers) if key_rows else None
        key = resolve_key(options, in_rows)
        scores, key = score_choices(table, [answers], item[:, None], items, key or {}, options)
    if len(students) == len(table) > len(items) > 1 and "student" not in table.chosen:
        table.note(
            "every student has only one row. If the ids number the rows, "
            "name the students' column with `columns: {student: HEADER}`."
        )
    scores, cell = scores[:, 0], student.astype(np.int64) * len(items) + item
    counted = scores != NO_ANSWER

    concept, pool = table.column("concept", names.CONCEPT), None
    ticks = [at for at, name in enumerate(table.header) if _IRW_CONCEPT.fullmatch(name)]
    if concept is not None:
        counted &= _starts_attempt(table, cell * 256 + scores, concept)
        if with_concepts:
            pool = pool_from_tags(table, item, items, concept, allow_untagged=True)
    elif ticks and with_concepts:
        pool = pool_from_ticks(table, item, items, ticks)

    order = table.column("order", names.ORDER)
    rows = np.arange(len(table), dtype=np.int32)[oldest_first(table, cell, order)]
    rows = rows[counted[rows]]
    seconds = table.column("seconds", names.SECONDS)
    read = (student_column, item_column, answers, concept, order, seconds, *ticks)
    return Attempts(
        table.source,
        students,
        items,
        student[rows],
        item[rows],
        scores[rows],
        seconds=None if seconds is None else _read_seconds(table, seconds, options.time_unit)[rows],
        pool=pool,
        in_file_order=order is None,
        student_of_row=student,
        headers=frozenset(table.header[at] for at in read if at is not None),
        key=key,
        read_order=partial(read_order, table, order, rows),
    )


def _starts_with_triples(table: Table, scoring: Scoring) -> bool:
    """Tell whether the first columns of a file without a header are student, item and score."""
    width, rows = len(table.header), len(table)
    if width < len(_TRIPLE) or (width == len(_TRIPLE) and not scoring.fits(table, 1)):
        return width == len(_TRIPLE)
    pairs_differ = _count_combinations(table, 0, 1) > max(4, _NEARLY_ALL * rows)
    return pairs_differ and len(table.unique(0)) <= rows / 2 and scoring.fits(table, 2)


def _count_combinations(table: Table, *columns: int | None) -> int:
    cells = {at: table.factorize(at)[0] for at in columns if at is not None}
    return len(pd.DataFrame(cells).drop_duplicates())


def _student_column(table: Table) -> int:
    if {*_STUDENT, *names.CORRECT, *names.CHOSEN}.isdisjoint(table.slugs):
        raise InputError(
            f"{table.source} has items but no students or answers: its columns are "
            f"{listing(table.header)}. If it is a Q-matrix or a bank, give the responses in its "
            "place. If it has a column for each student, transpose it. Or name the columns with "
            "`columns: {student: HEADER, correct: HEADER}`.",
            option="columns",
        )
    half = len(table) / 2
    return _require(table, "student", _STUDENT, lambda at: 1 < len(table.unique(at)) <= half)


def _require(
    table: Table, role: str, usual: tuple[str, ...], fits: Callable[[int], bool] | None = None
) -> int:
    """Find the column of a role. Content decides only among several with vague usual names."""
    # One of the most telling names always stands, so that a stray code below it is pointed out.
    vague = fits and table.find(usual[:4]) is None and len(set(usual) & set(table.slugs)) > 1
    column = table.column(role, usual, fits) if fits and vague else None
    column = table.column(role, usual) if column is None else column
    if column is None:
        raise InputError(
            f"{table.source} has no column '{role}'. Name one of {listing(table.header, 30)} with "
            f"`columns: {{{role}: HEADER}}` or, if there is a row for each student, set "
            "`layout: wide`.",
            option="columns",
        )
    return column


def _starts_attempt(table: Table, answer: Ints, concept: int) -> Mask:
    """Mark the first row of each attempt, which may have a row for each of its concepts.

    `answer` is a number for each combination of student, item and score.
    """
    slugs = [*map(names.slugify, table.header)]
    if "orderid" in slugs:
        attempt = table.factorize(slugs.index("orderid"))[0]
    else:
        tags = table.factorize(concept)[0]
        attempt = pd.Series(tags).groupby([answer, tags], sort=False).cumcount().to_numpy()
    order = np.lexsort((attempt, answer))
    starts = np.ones(len(table), bool)
    starts[order[1:]] = (np.diff(answer[order]) != 0) | (np.diff(attempt[order]) != 0)
    return starts


def _read_seconds(table: Table, column: int, unit: str | None) -> Floats:
    seconds = durations(table, column, unit or unit_of(table, column))
    # Logs hold negative times where a clock was changed.
    return np.where(seconds < 0, np.nan, seconds)
