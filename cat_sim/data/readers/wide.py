"""Responses with a row for each student and a column for each item, Moodle's grades among them."""

import re
from collections.abc import Container
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from cat_sim.arrays import Ints, Labels
from cat_sim.data.bank import numbered
from cat_sim.data.readers import names
from cat_sim.data.readers.ids import MOODLE_QUESTION
from cat_sim.data.readers.log import Log
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.order import oldest_first
from cat_sim.data.readers.scores import NO_ANSWER, UNKNOWN, Scoring, number_in
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note

_ABOUT_STUDENTS = {*names.STUDENT, *names.FULL_NAME, *names.NAME_PARTS, *names.ORDER, *names.TOTAL}

_OTHER_CURES = (
    " If the column is no item, name it in `student_column` or `ignore_columns`. If there is a "
    "row for each answer, set `student_column`, `item_column` and `correct_column`."
)


def wide_log(table: Table, options: ReadOptions) -> Log:
    scoring = Scoring(options)
    naming = _naming_columns(table, options)
    if not naming and (names.is_unnamed(table.header[0]) or _holds_ids(table, scoring)):
        naming = [0]
    rest = [at for at in range(len(table.header)) if at not in naming]
    ordering = table.find((), options.order_column, "order_column")
    aside = {at for at in rest if table.keys[at] in _ABOUT_STUDENTS}
    if aside:
        left_out = listing(table.header[at] for at in sorted(aside))
        note(f"{table.source}: these columns are not read as items: {left_out}.")
    aside |= {0} if names.is_unnamed(table.header[0]) else set()
    columns = [at for at in rest if at not in aside and at != ordering]
    if not columns:
        raise InputError(
            f"{table.source} has no column for an item, only {listing(map(repr, table.header))}. "
            "Give it a column for each item, or the columns student, item and correct."
        )
    items = table.labels(columns, "item")
    return _log(table, options, naming, items, scoring.scores(table, columns, _OTHER_CURES))


def moodle_questions(table: Table) -> dict[int, float]:
    """The marks of each column that is headed like `Q. 1 /2.00`."""
    matches = {at: MOODLE_QUESTION.fullmatch(name) for at, name in enumerate(table.header)}
    return {at: marks for at, match in matches.items() if match and (marks := number_in(match[2]))}


def moodle_log(table: Table, options: ReadOptions) -> Log:
    questions = moodle_questions(table)
    table = _without_averages(table, questions)
    naming = _naming_columns(table, options, gapless=True) or _email_column(table)
    scores = [Scoring(options, marks).scores(table, [at]) for at, marks in questions.items()]
    headed = replace(table, header=[MOODLE_QUESTION.sub(r"\1", name) for name in table.header])
    items = headed.labels(list(questions), "question")
    return _log(table, options, naming, items, np.hstack(scores))


def _log(table: Table, options: ReadOptions, naming: list[int], items: Labels, scores: Ints) -> Log:
    if naming:
        parts = [table.columns[at] for at in naming]
        joined = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " "))
        named = replace(table, header=[table.header[naming[0]]], columns=[joined])
        student, students = named.ids(0, "student")
    else:
        # An empty row is a student without answers, so that numbers match the user's rows.
        student = table.rows - table.header_row - 1
        students = numbered(student[-1] + 1)
    order = oldest_first(table, options, student)
    scores = scores[order]
    row, item = np.nonzero(scores != NO_ANSWER)
    return Log(table.source, students, items, student[order][row], item, scores[row, item])


def _naming_columns(table: Table, options: ReadOptions, gapless: bool = False) -> list[int]:
    """The column of ids, or else those that make up a name."""
    usual = [key for key in names.STUDENT + names.FULL_NAME if key in table.keys]
    if gapless:
        usual = [key for key in usual if table.filled(table.keys.index(key)).all()]
    column = table.find(usual, options.student_column, "student_column")
    if column is not None:
        return [column]
    return [table.keys.index(key) for key in names.NAME_PARTS if key in table.keys]


def _holds_ids(table: Table, scoring: Scoring) -> bool:
    """Whether the first column, whose name says nothing, is unlike an item's."""
    _, texts = table.distinct(0)
    unknown = sum(scoring.score(text) == UNKNOWN for text in texts[:100])
    all_differ = len(texts) == len(table)
    return unknown > 0 if all_differ else unknown == len(texts[:100]) > 5


def _email_column(table: Table) -> list[int]:
    """For an export in another language than English."""
    emails = (pc.all(pc.match_substring(column, "@")).as_py() for column in table.columns)
    return [at for at, found in enumerate(emails) if found][:1]


def _without_averages(table: Table, questions: Container[int]) -> Table:
    which, texts = table.distinct(0)
    average = np.array([bool(re.match(r"(?i)(overall|group) average", t)) for t in texts])[which]
    # In any language, the last row has only a label and a grade where others have a student.
    details = np.sum([table.filled(at) & (at not in questions) for at in range(len(table.keys))], 0)
    average[-1] |= len(table) > 1 and details[-1] <= 2 and details[:-1].min() > 3
    if average.all():
        raise InputError(f"{table.source} has averages but no attempts. Export it again.")
    return table.where(~average)
