"""Responses with a row for each answer: tidy files, ASSISTments and the Item Response Warehouse."""

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.readers import names
from cat_sim.data.readers.log import Log
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.order import oldest_first
from cat_sim.data.readers.qmatrix import tagged_qmatrix
from cat_sim.data.readers.scores import NO_ANSWER, Scoring
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note


def is_long(table: Table, options: ReadOptions) -> bool:
    if options.layout:
        return options.layout == "long"
    keys = {*names.ITEM, "correct", "iscorrect", "answeredcorrectly", "resp"} & set(table.keys)
    chosen = options.item_column and names.key_of(options.item_column) in table.keys
    return bool(keys or chosen or options.correct_column)


def long_log(table: Table, options: ReadOptions, with_concepts: bool) -> Log:
    if _describes_items(table, options):
        raise InputError(
            f"{table.source} has items but no students or answers: its columns are "
            f"{listing(table.header)}. If it is a Q-matrix or a bank, give the responses in its "
            "place. If it has a column for each student, transpose it. Or name the columns with "
            "`student_column` and `correct_column`."
        )
    people = names.STUDENT + names.FULL_NAME
    student, students = table.ids(_needed(table, people, options, "student"), "student")
    item, items = table.ids(_needed(table, names.ITEM, options, "item"), "item")
    correct = Scoring(options).scores(table, [_needed(table, names.CORRECT, options, "correct")])
    if len(students) == len(table) > len(items) > 1 and not options.student_column:
        note(
            f"{table.source}: every student has only one row. If the ids number the rows, "
            "name the students' column with `student_column`."
        )
    counted = correct[:, 0] != NO_ANSWER
    cell = student.astype(np.int64) * len(items) + item

    chosen = options.concept_column if with_concepts else None
    concept, qmatrix = table.find(names.CONCEPT, chosen, "concept_column"), None
    if concept is not None:
        counted &= _opens_attempt(table, cell * 2 + (correct[:, 0] > 0), concept)
        if with_concepts:
            qmatrix = tagged_qmatrix(table, item, items, concept, untagged="untagged")

    rows = np.arange(len(table), dtype=np.int32)[oldest_first(table, options, cell)]
    rows = rows[counted[rows]]
    seconds = _seconds(table, options)
    seconds = None if seconds is None else seconds[rows]
    return Log(
        table.source, students, items, student[rows], item[rows], correct[rows, 0], seconds, qmatrix
    )


def _describes_items(table: Table, options: ReadOptions) -> bool:
    named = options.student_column or options.correct_column
    return not named and {*names.STUDENT, *names.FULL_NAME, *names.CORRECT}.isdisjoint(table.keys)


def _needed(table: Table, usual: tuple[str, ...], options: ReadOptions, what: str) -> int:
    option = f"{what}_column"
    column = table.find(usual, getattr(options, option), option)
    if column is None:
        raise InputError(
            f"{table.source} has no column '{what}'. Name one of {listing(table.header)} with "
            f"`{option}` or, if there is a row for each student, set `layout: wide`."
        )
    return column


def _opens_attempt(table: Table, answer: Ints, concept: int) -> Mask:
    """An attempt may have a row for each of its concepts. Only the first is an answer."""
    if "orderid" in table.keys:
        attempt = table.distinct(table.keys.index("orderid"))[0]
    else:
        tags = table.distinct(concept)[0]
        attempt = pd.Series(tags).groupby([answer, tags], sort=False).cumcount().to_numpy()
    order = np.lexsort((attempt, answer))
    opens = np.ones(len(table), bool)
    opens[order[1:]] = (np.diff(answer[order]) != 0) | (np.diff(attempt[order]) != 0)
    return opens


def _seconds(table: Table, options: ReadOptions) -> Floats | None:
    column = table.find(names.SECONDS, options.seconds_column, "seconds_column")
    if column is None:
        return None
    times = table.numbers(column, "Give seconds, or put the column under `ignore_columns`.")
    # Logs hold negative times where a clock was changed.
    return np.where(times < 0, np.nan, times * names.SECONDS.get(table.keys[column], 1.0))
