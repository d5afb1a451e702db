"""The score that each code in a file stands for, under the user's options. None is guessed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cat_sim.data.bank import MAX_SCORE
from cat_sim.data.numerals import code_of, number_in
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.tables import names
from cat_sim.data.tables.ids import normalize_text
from cat_sim.data.tables.table import Table

UNKNOWN, NO_ANSWER, WRONG, RIGHT = -2, -1, 0, 1
USUAL_TOP = 10
"""Few scales go higher than this."""


@dataclass(frozen=True)
class Scoring:
    """The rules by which one file's cells become scores."""

    options: ReadOptions
    polytomous: bool = False
    """Whether whole numbers are scores. Otherwise an answer is right or wrong."""
    layout_codes: Mapping[str, int] = field(default_factory=dict)
    """The codes of the program that exported the file."""
    marks: float | None = None
    """What a question is out of, where its header says so."""
    bounded: bool = False
    """Whether a bank or a model says how high each item's scores go."""

    def score(self, text: str) -> int:
        """Return a cell's score from 0, or `NO_ANSWER` or `UNKNOWN`."""
        if (code := _code(text)) in self._codes:
            return self._codes[code]
        if self.options.scores:
            return UNKNOWN
        number, lowest = number_in(code), self.options.lowest_score
        if number is None or number < lowest:
            # Without marks, a negative number is more often a code for no answer than a penalty.
            return WRONG if number is not None and self.marks else UNKNOWN
        if self.polytomous:
            is_score = number % 1 == 0 and number - lowest <= MAX_SCORE
            return int(number - lowest) if is_score else UNKNOWN
        return UNKNOWN if self.options.pass_mark is None else self._passes(number)

    def is_listed(self, text: str) -> bool:
        """Tell whether a text has a meaning of its own, which is not worked out from its number."""
        return _code(text) in self._codes

    def fits(self, table: Table, column: int) -> bool:
        """Tell whether a column's content looks like answers, whatever its header says."""
        texts = table.unique(column)[:100]
        numbers = [number_in(text) or 0 for text in texts if not self.is_listed(text)]
        scores = {self.score(text) for text in texts} - {NO_ANSWER}
        counts_rows = bool(numbers) and len(texts) == len(table) > 1
        small = max(numbers, default=0) <= USUAL_TOP
        return bool(scores) and UNKNOWN not in scores and small and not counts_rows

    @cached_property
    def _codes(self) -> dict[str, int]:
        options, lowest = self.options, self.options.lowest_score
        codes = dict.fromkeys(names.MISSING, NO_ANSWER) | dict(self.layout_codes)
        if options.scores:
            cut = options.pass_mark is not None and not self.polytomous
            for score, word in enumerate(options.scores):
                codes[_code(word)] = self._passes(score + lowest) if cut else score
        # Where 1 is not right, 0 may well stand for an item that was left out.
        elif not options.right or "1" in map(code_of, options.right):
            codes |= {"true": RIGHT, "false": WRONG}
            if options.pass_mark is None and not self.polytomous:
                codes |= {code_of(str(self.marks or lowest + 1)): RIGHT, str(lowest): WRONG}
        given = {RIGHT: options.right, WRONG: options.wrong, NO_ANSWER: options.missing}
        return codes | {_code(code): score for score, texts in given.items() for code in texts}

    def _passes(self, number: float) -> int:
        return int(number / (self.marks or 1) >= (self.options.pass_mark or 0) - 1e-9)


def _code(text: str) -> str:
    # Moodle guards a penalty with an apostrophe, as if it were a formula.
    return code_of(normalize_text(text).removeprefix("'"))
