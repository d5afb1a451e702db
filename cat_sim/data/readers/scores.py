"""From the codes in a file to right, wrong or no answer. No code is guessed at."""

import math
from collections.abc import Sequence

import numpy as np

from cat_sim.arrays import Ints, Labels
from cat_sim.data.readers import names
from cat_sim.data.readers.options import ReadOptions, code_of
from cat_sim.data.readers.table import Table
from cat_sim.errors import listing, note

WRONG, RIGHT, NO_ANSWER, UNKNOWN = 0, 1, -1, -2

_UNMARKED = ("-", "requires grading", "not yet graded")


class Scoring:
    """The meaning of codes. With `marks`, a number is a score out of that many, as in Moodle."""

    def __init__(self, options: ReadOptions, marks: float | None = None) -> None:
        self._pass_mark, self._marks = options.pass_mark, marks
        self._codes = dict.fromkeys(names.MISSING + (_UNMARKED if marks else ()), NO_ANSWER)
        # Where 1 is not right, 0 may well stand for an item that was left out.
        if not options.right or "1" in map(code_of, options.right):
            self._codes |= {"true": RIGHT, "false": WRONG}
            if options.pass_mark is None:
                self._codes |= {code_of(str(marks or 1)): RIGHT, "0": WRONG}
        given = {RIGHT: options.right, WRONG: options.wrong, NO_ANSWER: options.missing}
        self._codes |= {code_of(code): score for score, codes in given.items() for code in codes}

    def score(self, text: str) -> int:
        if (code := code_of(text)) in self._codes:
            return self._codes[code]
        number = number_in(code)
        # Outside Moodle, a negative number is more often a code for no answer than a penalty.
        if self._pass_mark is None or number is None or (number < 0 and not self._marks):
            return UNKNOWN
        return int(number / (self._marks or 1) >= self._pass_mark - 1e-9)

    def scores(self, table: Table, columns: Sequence[int]) -> Ints:
        """(rows, columns) of `RIGHT`, `WRONG` and `NO_ANSWER`."""
        which, texts = table.distinct(*columns)
        meanings = np.array([self.score(text) for text in texts], np.int8)
        scores = meanings[which].reshape(len(columns), len(table)).T
        if not len(unknown := texts[meanings == UNKNOWN]):
            if self._pass_mark and not self._marks:
                self._note_stray_code(table, texts)
            return scores
        row, at = divmod(int((scores == UNKNOWN).argmax()), len(columns))
        problem = f"{table.quoted(row, columns[at])} is not known as right or wrong"
        if [cells[row].as_py() for cells in table.columns] == table.header:
            raise table.error(row, columns[at], "the header comes again. Remove this row.")
        if len(unknown) > 1:
            problem += f" (the unknown codes are {listing(repr(text[:20]) for text in unknown)})"
        cure = self._cure(unknown, {code_of(text) for text in texts})
        if len(columns) > 1:
            cure += _columns_cure(table, columns, scores)
        raise table.error(row, columns[at], f"{problem}. {cure}")

    def _note_stray_code(self, table: Table, texts: Labels) -> None:
        """A 9 among scores of 0 to 2 is more likely to stand for no answer."""
        numbers = (number_in(text) for text in texts if code_of(text) not in self._codes)
        *lower, top = sorted({0.0, *filter(None, numbers)})
        if top in (9, 99, 999) and lower[-1] < top / 2:
            note(f"{table.source}: {top:g} counts as a score. If it is no answer, set `missing`.")

    def _cure(self, unknown: Labels, codes: set[str]) -> str:
        if self._marks:
            return (
                f"The question is out of {self._marks:g}. For partial credit, set `pass_mark` to "
                "the share of the marks that counts as right. List other codes under `right`, "
                "`wrong` or `missing`."
            )
        # A stray code is most often no answer, so that cure comes first.
        cure = "List each code under `missing`, `wrong` or `right`"
        if "2" in codes and "0" not in codes:
            cure = f"Answers coded 1 and 2 may need `right: 2` and `wrong: 1`. {cure}"
        if self._pass_mark is None and any((number_in(text) or 0) > 0 for text in unknown):
            cure += ". For partial credit, set `pass_mark` to the least score that counts as right"
        if {"a", "b", "c"} <= codes:
            cure += ". If these are the options that students chose, score them first"
        return f"{cure}."


def _columns_cure(table: Table, columns: Sequence[int], scores: Ints) -> str:
    """For a wide file, whose unknown codes may lie in columns that are no items."""
    unknown, known = (scores == UNKNOWN).sum(axis=0), (scores >= WRONG).sum(axis=0)
    odd = [table.header[at] for at in np.asarray(columns)[unknown > 19 * known]]
    if not odd or len(odd) == len(columns):
        return ""
    cure = f" If columns are no items, set `ignore_columns: [{listing(map(repr, odd), 20)}]`."
    if len(columns) - len(odd) == 1:
        cure += " For a row for each answer, set `student_column`, `item_column`, `correct_column`."
    return cure


def number_in(text: str) -> float | None:
    try:
        number = float(code_of(text))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
