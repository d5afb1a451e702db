"""Responses with a row for each answer: tidy files, tutors' logs, the Item Response Warehouse."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.data.readers.answers.attempts import Attempts, oldest_first, times_of
from cat_sim.data.readers.answers.keys import Key, key_of_rows, marked, settled_key
from cat_sim.data.readers.answers.layouts import NO_ANSWER
from cat_sim.data.readers.answers.scoring import Scoring
from cat_sim.data.readers.qmatrix import tagged_qmatrix, ticked_qmatrix
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import durations, unit_of
from cat_sim.errors import InputError, listing, note

_PEOPLE = names.STUDENT + names.FULL_NAME
_TRIPLE = {"student": ["1"], "item": ["2"], "correct": ["3"]}
_NEARLY_ALL = 0.9


def is_long(table: Table, scoring: Scoring) -> bool:
    """A header's names suggest it, but in a test of words they may as well be items."""
    if scoring.options.layout:
        return scoring.options.layout == "long"
    if {"item", "correct"} & set(table.chosen):
        return True
    if not table.headed:
        return _starts_with_triples(table, scoring)
    item = table.find(names.ITEM)
    if item is not None and not scoring.fits(table, item):
        return True
    if item is None and table.find(names.CORRECT[:4]) is None:
        return False
    person = table.find(_PEOPLE) or 0
    students = _combinations(table, person)
    if students < len(table) and not scoring.fits(table, person):
        return item is not None or students <= len(table) / 2
    named = {person, item, table.find(names.CORRECT)}
    other_items = any(scoring.fits(table, at) for at in range(len(table.slugs)) if at not in named)
    if item is None:
        return not other_items
    # In a log, student, item and attempt tell the rows apart. Three columns of scores do not.
    attempts = _combinations(table, person, item, table.find(names.ORDER))
    if other_items:
        return attempts > max(students, _NEARLY_ALL * len(table))
    return len(table) <= 2 * attempts


def _starts_with_triples(table: Table, scoring: Scoring) -> bool:
    width, rows = len(table.header), len(table)
    if width < len(_TRIPLE) or (width == len(_TRIPLE) and not scoring.fits(table, 1)):
        return width == len(_TRIPLE)
    apart = _combinations(table, 0, 1) > max(4, _NEARLY_ALL * rows)
    return apart and _combinations(table, 0) <= rows / 2 and scoring.fits(table, 2)


def _combinations(table: Table, *columns: int | None) -> int:
    cells = {at: table.distinct(at)[0] for at in columns if at is not None}
    return len(pd.DataFrame(cells).drop_duplicates())


def long_log(
    table: Table, scoring: Scoring, with_concepts: bool, key_rows: Table | None = None
) -> Attempts:
    table = table if table.headed else table.with_roles(_TRIPLE)
    if {*_PEOPLE, *names.CORRECT, *names.CHOSEN}.isdisjoint(table.slugs):
        raise InputError(
            f"{table.source} has items but no students or answers: its columns are "
            f"{listing(table.header)}. If it is a Q-matrix or a bank, give the responses in its "
            "place. If it has a column for each student, transpose it. Or name the columns with "
            "`columns: {student: HEADER, correct: HEADER}`.",
            option="columns",
        )

    def repeats(column: int) -> bool:
        return 1 < _combinations(table, column) <= len(table) / 2

    student, students = table.ids(people := _needed(table, "student", _PEOPLE, repeats), "student")
    things = _needed(table, "item", names.ITEM)
    item, items = table.ids(things, "item", names.NO_VALUE[:-1])
    answers, scores, key = _answers(table, scoring, things, item, items, key_rows)
    if len(students) == len(table) > len(items) > 1 and "student" not in table.chosen:
        note(
            f"{table.source}: every student has only one row. If the ids number the rows, "
            "name the students' column with `columns: {student: HEADER}`."
        )
    counted = scores != NO_ANSWER
    cell = student.astype(np.int64) * len(items) + item

    concept, qmatrix = table.column("concept", names.CONCEPT), None
    ticks = [at for at, name in enumerate(table.header) if names.IRW_CONCEPT.fullmatch(name)]
    if concept is not None:
        counted &= _opens_attempt(table, cell * 256 + scores, concept)
        if with_concepts:
            qmatrix = tagged_qmatrix(table, item, items, concept, untagged="untagged")
    elif ticks and with_concepts:
        qmatrix = ticked_qmatrix(table, item, items, ticks)

    order = table.column("order", names.ORDER)
    rows = np.arange(len(table), dtype=np.int32)[oldest_first(table, cell, order)]
    rows = rows[counted[rows]]
    seconds = _seconds(table, scoring.options.time_unit)
    seconds = None if seconds is None else seconds[rows]
    answered = student[rows], item[rows], scores[rows]
    log = Attempts(table.source, students, items, *answered, seconds, qmatrix, order is None)
    usual = (table.column("seconds", names.SECONDS), people, things, answers, concept, order)
    read = {table.header[at] for at in (*usual, *ticks) if at is not None}
    times = partial(times_of, table, order, rows)
    return replace(log, owners=student, read=frozenset(read), key=key, times=times)


def _answers(
    table: Table, scoring: Scoring, things: int, item: Ints, items: Labels, key_rows: Table | None
) -> tuple[int, Ints, Key | None]:
    """The column of answers, its scores, and the key that they were scored with."""
    options = scoring.options
    if options.key is None:
        column = _needed(table, "correct", names.CORRECT, lambda at: scoring.fits(table, at))
        return column, scoring.scores(table, [column])[:, 0], None
    column = _needed(table, "correct", names.CHOSEN + names.CORRECT)
    key = settled_key(options, key_of_rows(key_rows, things, column) if key_rows else None)
    scores, key = marked(table, [column], item[:, None], items, key or {}, options)
    return column, scores[:, 0], key


def _needed(
    table: Table, role: str, usual: tuple[str, ...], agrees: Callable[[int], bool] | None = None
) -> int:
    """Content decides only among several columns with usual names."""
    # The most telling name stands, so that a stray code in its column is pointed out.
    doubtful = agrees and table.find(usual[:4]) is None and len(set(usual) & set(table.slugs)) > 1
    column = table.column(role, usual, agrees) if agrees and doubtful else None
    column = table.column(role, usual) if column is None else column
    if column is None:
        raise InputError(
            f"{table.source} has no column '{role}'. Name one of {listing(table.header, 30)} with "
            f"`columns: {{{role}: HEADER}}` or, if there is a row for each student, set "
            "`layout: wide`.",
            option="columns",
        )
    return column


def _opens_attempt(table: Table, answer: Ints, concept: int) -> Mask:
    """An attempt may have a row for each of its concepts. Only the first is an answer."""
    keys = [names.slugify(name) for name in table.header]
    if "orderid" in keys:
        attempt = table.distinct(keys.index("orderid"))[0]
    else:
        tags = table.distinct(concept)[0]
        attempt = pd.Series(tags).groupby([answer, tags], sort=False).cumcount().to_numpy()
    order = np.lexsort((attempt, answer))
    opens = np.ones(len(table), bool)
    opens[order[1:]] = (np.diff(answer[order]) != 0) | (np.diff(attempt[order]) != 0)
    return opens


def _seconds(table: Table, unit: str | None) -> Floats | None:
    if (column := table.column("seconds", names.SECONDS)) is None:
        return None
    times = durations(table, column, unit or unit_of(table, column))
    # Logs hold negative times where a clock was changed.
    return np.where(times < 0, np.nan, times)
