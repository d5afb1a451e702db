"""From the codes in a file to scores. No code is guessed at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cat_sim.arrays import Ints
from cat_sim.data.bank import MAX_SCORE
from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.readers.answers.codes import USUAL_TOP, check_stray_codes, unknown_codes
from cat_sim.data.readers.answers.layouts import NO_ANSWER, RIGHT, UNKNOWN, WRONG
from cat_sim.data.tables import names
from cat_sim.data.tables.ids import as_seen
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError


@dataclass(frozen=True)
class Scoring:
    options: ReadOptions
    polytomous: bool = False
    """Whole numbers are scores. Otherwise an answer is right or wrong."""
    usual: Mapping[str, int] = field(default_factory=dict)
    """The codes of the file's layout."""
    marks: float | None = None
    """What a question is out of, where its header says so."""
    bounded: bool = False
    """A bank or a model says how high each item's scores go."""

    @cached_property
    def _codes(self) -> dict[str, int]:
        options = self.options
        codes = dict.fromkeys(names.MISSING, NO_ANSWER) | dict(self.usual)
        if options.scores:
            for place, word in enumerate(options.scores):
                cut = options.pass_mark is not None and not self.polytomous
                codes[_code(word)] = self._passes(place + options.lowest_score) if cut else place
        # Where 1 is not right, 0 may well stand for an item that was left out.
        elif not options.right or "1" in map(code_of, options.right):
            codes |= {"true": RIGHT, "false": WRONG}
            if options.pass_mark is None and not self.polytomous:
                lowest = options.lowest_score
                codes |= {code_of(str(self.marks or lowest + 1)): RIGHT, str(lowest): WRONG}
        given = {RIGHT: options.right, WRONG: options.wrong, NO_ANSWER: options.missing}
        return codes | {_code(code): score for score, texts in given.items() for code in texts}

    def is_coded(self, text: str) -> bool:
        """Whether a text has a meaning of its own, which is not worked out from its number."""
        return _code(text) in self._codes

    def score(self, text: str) -> int:
        if (code := _code(text)) in self._codes:
            return self._codes[code]
        if self.options.scores:
            return UNKNOWN
        number, lowest = number_in(code), self.options.lowest_score
        if number is None or number < lowest:
            # Without marks, a negative number is more often a code for no answer than a penalty.
            return WRONG if number is not None and self.marks else UNKNOWN
        if self.polytomous:
            return (
                int(number - lowest)
                if number % 1 == 0 and number - lowest <= MAX_SCORE
                else UNKNOWN
            )
        return UNKNOWN if self.options.pass_mark is None else self._passes(number)

    def _passes(self, number: float) -> int:
        return int(number / (self.marks or 1) >= (self.options.pass_mark or 0) - 1e-9)

    def fits(self, table: Table, column: int) -> bool:
        """Whether a column's content looks like answers, whatever its header says."""
        texts = table.distinct(column)[1][:100]
        numbers = [number_in(text) or 0 for text in texts if not self.is_coded(text)]
        scores = {self.score(text) for text in texts} - {NO_ANSWER}
        counts_rows = bool(numbers) and len(texts) == len(table) > 1
        small = max(numbers, default=0) <= USUAL_TOP
        return bool(scores) and UNKNOWN not in scores and small and not counts_rows

    def scores(self, table: Table, columns: Sequence[int]) -> Ints:
        """(rows, columns) of scores from 0, and `NO_ANSWER`."""
        if self.marks and not self.polytomous and (self.options.pass_mark or 0) > 1:
            raise InputError(
                f"{table.source} gives each question's marks, so `pass_mark` is a share of them. "
                "Set it to 1 or less.",
                option="pass_mark",
            )
        which, texts = table.distinct(*columns)
        meanings = np.array([self.score(text) for text in texts], np.int8)
        scores = meanings[which].reshape(len(columns), len(table)).T
        if (meanings == UNKNOWN).any():
            raise unknown_codes(self, table, columns, scores)
        if not (self.marks or self.bounded):
            check_stray_codes(self, table, columns, which, texts)
        return scores


def _code(text: str) -> str:
    # Moodle guards a penalty with an apostrophe, as if it were a formula.
    return code_of(as_seen(text).removeprefix("'"))
