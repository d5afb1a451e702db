"""The grades of a Moodle quiz: a row for each attempt, and a column for each question."""

import re
from collections.abc import Container
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from cat_sim.data.readers.ids import MOODLE_QUESTION
from cat_sim.data.readers.log import Log
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.scores import Scoring, number_in
from cat_sim.data.readers.table import Table
from cat_sim.data.readers.wide import log_of_rows, naming_columns
from cat_sim.errors import InputError


def moodle_questions(table: Table) -> dict[int, float]:
    """The marks of each column that is headed like `Q. 1 /2.00`."""
    matches = {at: MOODLE_QUESTION.fullmatch(name) for at, name in enumerate(table.header)}
    return {at: marks for at, match in matches.items() if match and (marks := number_in(match[2]))}


def moodle_log(table: Table, options: ReadOptions) -> Log:
    questions = moodle_questions(table)
    table = _without_averages(table, questions)
    naming = naming_columns(table, options, gapless=True) or _email_column(table)
    scores = [Scoring(options, marks).scores(table, [at]) for at, marks in questions.items()]
    headed = replace(table, header=[MOODLE_QUESTION.sub(r"\1", name) for name in table.header])
    items = headed.labels(list(questions), "question")
    return log_of_rows(table, options, naming, items, np.hstack(scores))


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
