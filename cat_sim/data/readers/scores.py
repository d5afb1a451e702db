"""From the codes in a file to right, wrong or no answer. No code is guessed at."""

import math
from collections.abc import Sequence

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.readers import names
from cat_sim.data.readers.options import ReadOptions, code_of
from cat_sim.data.readers.table import Table
from cat_sim.errors import listing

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

    def scores(self, table: Table, columns: Sequence[int], other_cure: str = "") -> Ints:
        """(rows, columns) of `RIGHT`, `WRONG` and `NO_ANSWER`."""
        which, texts = table.distinct(*columns)
        meanings = np.array([self.score(text) for text in texts], np.int8)
        scores = meanings[which].reshape(len(columns), len(table)).T
        if len(unknown := texts[meanings == UNKNOWN]):
            row, at = divmod(int((scores == UNKNOWN).argmax()), len(columns))
            others = f" (the unknown codes are {listing(repr(text[:20]) for text in unknown)})"
            raise table.error(
                row,
                columns[at],
                f"{table.quoted(row, columns[at])} is not known as right or wrong"
                f"{others if len(unknown) > 1 else ''}. {self._cure()}{other_cure}",
            )
        return scores

    def _cure(self) -> str:
        if self._marks:
            return (
                f"The question is out of {self._marks:g}. For partial credit, set `pass_mark` to "
                "the share of the marks that counts as right. List other codes under `right`, "
                "`wrong` or `missing`."
            )
        return (
            "List each code under `right`, `wrong` or `missing`: answers coded 1 and 2 need "
            "`right: 2` and `wrong: 1`. For partial credit, set `pass_mark` to the least score "
            "that counts as right."
        )


def number_in(text: str) -> float | None:
    try:
        number = float(code_of(text))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
