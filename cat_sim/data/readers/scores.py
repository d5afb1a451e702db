"""From the codes in a file to scores. No code is guessed at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cat_sim.arrays import Ints, Labels
from cat_sim.data.bank import MAX_SCORE
from cat_sim.data.readers import names
from cat_sim.data.readers.layouts import NO_ANSWER, RIGHT, WRONG
from cat_sim.data.readers.options import ReadOptions, code_of, number_in
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, listing, note

UNKNOWN = -2
_USUAL_TOP = 10
_NO_ANSWER_CODES = {8, 9, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999, 9999}


@dataclass(frozen=True)
class Scoring:
    options: ReadOptions
    polytomous: bool = False
    """Whole numbers are scores. Otherwise an answer is right or wrong."""
    usual: Mapping[str, int] = field(default_factory=dict)
    """The codes of the file's layout."""
    marks: float | None = None
    """What a question is out of, where its header says so."""

    @cached_property
    def _codes(self) -> dict[str, int]:
        options = self.options
        codes = dict.fromkeys(names.MISSING, NO_ANSWER) | dict(self.usual)
        # Where 1 is not right, 0 may well stand for an item that was left out.
        if not options.right or "1" in map(code_of, options.right):
            codes |= {"true": RIGHT, "false": WRONG}
            if options.pass_mark is None and not self.polytomous:
                lowest = options.lowest_score
                codes |= {code_of(str(self.marks or lowest + 1)): RIGHT, str(lowest): WRONG}
        given = {RIGHT: options.right, WRONG: options.wrong, NO_ANSWER: options.missing}
        return codes | {code_of(code): score for score, texts in given.items() for code in texts}

    def score(self, text: str) -> int:
        # Moodle guards a penalty with an apostrophe, as if it were a formula.
        if (code := code_of(text.removeprefix("'"))) in self._codes:
            return self._codes[code]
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
        if self.options.pass_mark is None:
            return UNKNOWN
        return int(number / (self.marks or 1) >= self.options.pass_mark - 1e-9)

    def fits(self, table: Table, column: int) -> bool:
        """Whether a column's content looks like answers, whatever its header says."""
        texts = table.distinct(column)[1][:100]
        numbers = [number_in(text) or 0 for text in texts if code_of(text) not in self._codes]
        scores = {self.score(text) for text in texts} - {NO_ANSWER}
        counts_rows = bool(numbers) and len(texts) == len(table) > 1
        small = max(numbers, default=0) <= _USUAL_TOP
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
        if not len(unknown := texts[meanings == UNKNOWN]):
            if not self.marks:
                self._note_stray_code(table, texts)
            return scores
        row, at = divmod(int((scores == UNKNOWN).argmax()), len(columns))
        known_as = "a score" if self.polytomous else "right or wrong"
        problem = f"{table.quoted(row, columns[at])} is not known as {known_as}"
        if table.headed and [cells[row].as_py() for cells in table.columns] == table.header:
            raise table.error(row, columns[at], "the header comes again. Remove this row.")
        unknowns = scores == UNKNOWN
        if len(columns) > 2 and unknowns[0].all() and unknowns[1:].sum() < unknowns[1:].size / 2:
            problem += ", nor is anything else in this row. If it is a second header, remove it"
            raise table.error(row, columns[at], f"{problem}.")
        if len(unknown) > 1:
            problem += f" (the unknown codes are {listing(repr(text[:20]) for text in unknown)})"
        cure = self._cure(unknown, {code_of(text) for text in texts})
        if len(columns) > 1:
            cure += _columns_cure(table, columns, scores)
        raise table.error(row, columns[at], f"{problem}. {cure}", "missing")

    def _note_stray_code(self, table: Table, texts: Labels) -> None:
        """A 9 among scores of 0 to 2 is more likely to stand for no answer."""
        numbers = (number_in(text) for text in texts if code_of(text) not in self._codes)
        found = {1.0, *filter(None, numbers)}
        usual = max(found - _NO_ANSWER_CODES)
        if (stray := sorted(n for n in found if n > usual)) and stray[0] > 1.5 * usual:
            codes = listing(f"{code:g}" for code in stray)
            note(
                f"{table.source}: {codes} counts as a score. If it is no answer, set "
                f"`missing: [{codes}]`."
            )

    def _cure(self, unknown: Labels, codes: set[str]) -> str:
        # A stray code is most often no answer, so that cure comes first.
        cure = "List each code under `missing`, `wrong` or `right`"
        numbers = [number for text in unknown if (number := number_in(text) or 0) > 0]
        scale = sorted(value for code in codes if (value := number_in(code)) is not None)
        if not self.marks and len(scale) > 2 and scale == [*range(1, len(scale) + 1)] and numbers:
            return (
                f"For ratings or marks from 1 to {len(scale)}, set `item_model: graded` and "
                "`lowest_score: 1`, or set `pass_mark` to the least that counts as right. "
                f"Otherwise l{cure[1:]}."
            )
        if self.marks:
            cure = f"The question is out of {self.marks:g}. {cure}"
        elif {"1", "2"} == codes - set(names.MISSING):
            cure = f"Answers coded 1 and 2 may need `right: 2` and `wrong: 1`. {cure}"
        if numbers and self.options.pass_mark is None:
            least = "share of the marks" if self.marks else "least score"
            cure += f". For partial credit, set `pass_mark` to the {least} that counts as right"
            if self.polytomous:
                cure += f", or recode the scores as whole numbers up to {MAX_SCORE}"
            elif not any(number % 1 for number in numbers):
                cure += ", or keep the scores with `item_model: graded` or `item_model: gpcm`"
                cure += "" if "0" in codes else ", and `lowest_score: 1`"
        if {"a", "b", "c"} <= codes:
            cure += ". If these are the options that students chose, score them first"
        return f"{cure}."


def _columns_cure(table: Table, columns: Sequence[int], scores: Ints) -> str:
    """For a wide file, whose unknown codes may lie in columns that are no items."""
    unknown, known = (scores == UNKNOWN).sum(axis=0), (scores >= WRONG).sum(axis=0)
    strange = [*np.asarray(columns)[unknown > 19 * known]]
    if np.median(unknown) > np.median(known):  # Among ratings, a column of high ones is an item.
        strange = [at for at in strange if not table.all_match(at, "[0-9]")]
    odd = [table.header[at] for at in strange]
    if not odd or len(odd) == len(columns):
        return ""
    long = (
        " For a row for each answer, set `columns: {student: HEADER, item: HEADER, correct: "
        "HEADER}`."
    )
    # Leaving columns out of a log would make a test of the few that remain.
    returning = len(table) > 2 * len(table.distinct(0)[1])
    if returning and (0 not in columns or table.header[0] in odd) and len(columns) - len(odd) < 6:
        return long
    cure = f" If columns are no items, set `ignore_columns: {odd}`."
    return cure + long * (len(columns) - len(odd) == 1)
