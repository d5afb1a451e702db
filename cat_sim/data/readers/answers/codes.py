"""What to tell the user about codes that have no meaning yet. Each cure works as it is written."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from string import digits
from typing import TYPE_CHECKING

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.bank import MAX_SCORE
from cat_sim.data.numerals import number_in
from cat_sim.data.readers.answers.layouts import NO_ANSWER, UNKNOWN, WRONG
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing

if TYPE_CHECKING:
    from cat_sim.data.readers.answers.scoring import Scoring


USUAL_TOP = 10
"""Few scales go higher."""
_NO_ANSWER_CODES = {8, 9, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999, 9999}
_SEVERAL = 5

Cure = tuple[str, str]
"""A reading option, and the sentence that advises it."""


def unknown_codes(
    scoring: "Scoring", table: Table, columns: Sequence[int], scores: Ints
) -> InputError:
    """The error for (rows, columns) of `scores`, some of which are `UNKNOWN`."""
    unknown = scores == UNKNOWN
    row, at = divmod(int(unknown.argmax()), len(columns))
    odd = _unlike_answers(scoring, table, columns, scores)
    known_as = "a score" if scoring.polytomous or scoring.options.scores else "right or wrong"
    if table.headed and [cells[row].as_py() for cells in table.columns] == table.header:
        return table.error(row, columns[at], "the header comes again. Remove this row.")
    if len(columns) > 2 and unknown[0].all() and unknown[1:].sum() < unknown[1:].size / 2:
        texts = [table.columns[column][0].as_py() for column in columns]
        if all(number_in(text) is None for text in texts):
            problem = (
                f"{table.quoted(row, columns[at])} is not known as {known_as}, nor is anything "
                "else in this row. If it is a second header, remove it."
            )
            return table.error(row, columns[at], problem)

    if odd:
        at = columns.index(odd[0])
        row = int(unknown[:, at].argmax())
    problem = f"{table.quoted(row, columns[at])} is not known as {known_as}"
    items = sorted({*columns} - {*odd})
    cures = [*_column_cures(scoring, table, odd, items)]
    elsewhere = bool(odd) and unknown[:, np.isin(columns, items)].any()
    texts = table.distinct(*(items if elsewhere else columns))[1].tolist()
    strange = [text for text in texts if scoring.score(text) == UNKNOWN]
    codes = listing(repr(text[:30]) for text in strange)
    if elsewhere:
        cures.append(("missing", f"The other columns have the unknown codes {codes}."))
    elif len(strange) > 1 and not (odd and len(strange) > _SEVERAL):
        problem += f" (the unknown codes are {codes})"
    cures += _code_cures(scoring, table, strange, texts, bool(odd) and not elsewhere)
    advice = " ".join(sentence for _, sentence in cures)
    return table.error(row, columns[at], f"{problem}. {advice}", cures[0][0])


def check_stray_codes(
    scoring: "Scoring", table: Table, columns: Sequence[int], which: Ints, texts: Labels
) -> None:
    """Refuse a number that stands apart above the scale, such as a 9 among ratings of 1 to 5.

    `which` and `texts` are the columns' cells, as `Table.distinct` gives them.
    """
    options = scoring.options
    numbers = np.array([None if scoring.is_coded(t) else number_in(t) for t in texts], float)
    for found in _scales(numbers, which.reshape(len(columns), len(table))):
        if stray := _usual_missing_codes(found) or _above_a_gap(found):
            break
    else:
        return
    top = found[-len(stray) - 1]
    cells = np.isin(numbers, stray)[which].reshape(len(columns), len(table))
    if not _usual_missing_codes(found):
        # An item that is marked 0 or 5 leaves a gap too, and so does the thin end of a scale.
        at_top = (numbers == top)[which].reshape(cells.shape)
        shared = at_top.any(axis=1) & cells.any(axis=1)
        if max(at_top[shared].sum(), cells[shared].sum()) < _SEVERAL:
            return
    if scoring.polytomous:
        last = stray[-1] if stray[-1] <= 2 * USUAL_TOP else top
        scale = sorted({*range(options.lowest_score, int(last) + 1), *stray})
        kept = _setting("scores", scale)
    else:
        passing = [code for code in stray if scoring.score(f"{code:g}") > WRONG]
        sides = {"right": passing, "wrong": [code for code in stray if code not in passing]}
        kept = " and ".join(
            _setting(side, [*getattr(options, side), *codes])
            for side, codes in sides.items()
            if codes
        )
    between = ((numbers > top) & (numbers < stray[0]))[which].reshape(cells.shape).any(axis=1)
    longer = listing(table.header[columns[at]] for at in np.flatnonzero(between).tolist())
    longer = (
        longer and f" Either holds for every item, and so also for the longer scale of {longer}."
    )
    row, at = divmod(int(cells.T.argmax()), len(columns))
    raise table.error(
        row,
        columns[at],
        f"{table.quoted(row, columns[at])} stands apart from the other scores, which go from "
        f"{found[0]:g} to {top:g}. If it is no answer, set "
        f"{_setting('missing', [*options.missing, *stray])}. If it is a score, set {kept}.{longer}",
        "missing",
    )


def _scales(numbers: Floats, cells: Ints) -> Iterator[list[float]]:
    """All the numbers, and then those that are common, since one longer scale would hide a gap.

    `cells` is (columns, rows) of places among `numbers`.
    """
    given = ~np.isnan(numbers)
    yield sorted({*numbers[given].tolist()})
    columns, rows = cells.shape
    if _SEVERAL < given.sum() <= MAX_SCORE and columns > 3 and rows >= _SEVERAL * USUAL_TOP:
        used_by = np.sum([np.bincount(own, minlength=len(numbers)) > 0 for own in cells], axis=0)
        yield sorted({*numbers[given & (used_by > columns / 4)].tolist()})


def _usual_missing_codes(numbers: Collection[float]) -> list[float]:
    """Those such as 9 and 99, if they lie well above all the others."""
    others = {*numbers} - _NO_ANSWER_CODES
    above = sorted(number for number in numbers if number > max(others, default=0))
    return above if len(others) > 1 and above and above[0] > 1.5 * max(others) else []


def _above_a_gap(numbers: list[float]) -> list[float]:
    """The few of these sorted numbers that follow an unbroken scale."""
    unbroken = sum(number == numbers[0] + place for place, number in enumerate(numbers))
    above = numbers[unbroken:]
    whole = all(number % 1 == 0 for number in numbers)
    return above if whole and unbroken >= 3 and len(above) <= 3 else []


def _setting(option: str, values: Collection[str | float]) -> str:
    return f"`{option}: [{', '.join(map(_spelt, values))}]`"


def _spelt(value: str | float) -> str:
    """As YAML reads it back."""
    if not isinstance(value, str):
        return f"{value:g}"
    return value if re.fullmatch("-?[0-9]+", value) else "'{}'".format(value.replace("'", "''"))


def _unlike_answers(
    scoring: "Scoring", table: Table, columns: Sequence[int], scores: Ints
) -> list[int]:
    """The columns that hold times, means or free text, where the others hold answers."""
    cells = {column: table.distinct(column) for column in columns}
    short = (texts for _, texts in cells.values() if len(texts) <= USUAL_TOP + 2)
    used_by = Counter(text for texts in short for text in texts)
    unknown, known = (scores == UNKNOWN).sum(axis=0), (scores >= WRONG).sum(axis=0)
    mostly_scored = known.sum() > unknown.sum()
    some_scored = ((unknown == 0) & (known > 0)).mean() >= 1 / 3

    def like_answer(text: str) -> bool:
        if (number := number_in(text)) is None:
            return used_by[text] > 1 and not some_scored
        rating = abs(number) <= USUAL_TOP and not mostly_scored
        shared = used_by[text] > len(columns) / 2
        return (rating or shared) if number % 1 == 0 else number in (0.25, 0.5, 0.75)

    odd = []
    for at, (which, texts) in enumerate(cells.values()):
        strange = scores[:, at] == UNKNOWN
        # An item that few students reached has mostly a code for that.
        if unknown[at] > known[at] and not (known[at] and len(np.unique(which[strange])) <= 2):
            strange &= ~np.array([like_answer(text) for text in texts])[which]
            odd += [columns[at]] * bool(strange.sum() > (unknown[at] + known[at]) / 2)
    return odd if len(odd) < len(columns) else []


def _column_cures(
    scoring: "Scoring", table: Table, odd: list[int], items: list[int]
) -> Iterator[Cure]:
    if not odd:
        return
    long = (
        "columns",
        "For a row for each answer, set `columns: {student: HEADER, item: HEADER, correct: "
        "HEADER}`.",
    )
    # Leaving columns out of a log would make a test of the few that remain.
    returning = len(table) > 2 * len(table.distinct(0)[1])
    if returning and 0 not in items and len(items) < 6:
        yield long
        return
    people = {*names.STUDENT, *names.FULL_NAME, *names.NAME_PARTS}
    differing = [at for at in odd if len(table.distinct(at)[1]) == len(table) > _SEVERAL]
    texts = [table.header[at] for at in differing if not table.all_match(at, "[-0-9.,: ]+")]
    if len(texts) == 1 and people.isdisjoint(table.slugs):
        ids = _spelt(texts[0])
        yield "columns", f"If {ids} holds the students' ids, set `columns: {{student: {ids}}}`."
    unwanted = [table.header[at] for at in odd]
    ignoring = _setting("ignore_columns", [*scoring.options.ignore_columns, *unwanted])
    stems = Counter(name.rstrip(digits) for name in (table.header[at] for at in items))
    series = [stem for stem, count in stems.items() if stem and count > 1]
    picking = ""
    if series and not any(
        name.casefold().startswith(s.casefold()) for name in unwanted for s in series
    ):
        patterns = _setting("only_columns", [f"{stem}*" for stem in series])
        picking = f", or pick the items with {patterns}"
    yield "ignore_columns", f"If columns are no items, set {ignoring}{picking}."
    repeating = any(len(table.distinct(at)[1]) <= len(table) / 2 for at in odd)
    if len(items) <= 1 + repeating:
        yield long


def _code_cures(
    scoring: "Scoring", table: Table, unknown: list[str], texts: list[str], second: bool
) -> Iterator[Cure]:
    """`second` says that another cure, which would be enough alone, comes before these."""
    options = scoring.options
    if options.scores:
        yield "scores", "Put each code in its place in `scores`, or list it under `missing`."
        return
    given = [text for text in texts if scoring.score(text) != NO_ANSWER]
    numbers = sorted({number for text in given if (number := number_in(text)) is not None})
    if scoring.marks:
        cures = [("missing", f"The question is out of {scoring.marks:g}.")]
    elif second:
        cures = []
    elif numbers:
        cures = [*_number_cures(scoring, numbers)]
    else:
        cures = [_word_cure(table, unknown)]
    yield from cures
    otherwise = second or (cures and not scoring.marks)
    listed = "each code under `missing`, `wrong` or `right`."
    yield "missing", f"Otherwise list {listed}" if otherwise else f"List {listed}"

    partial = [number for text in unknown if (number := number_in(text) or 0) > 0]
    if partial and options.pass_mark is None and not (cures and otherwise):
        least = "share of the marks" if scoring.marks else "least score"
        cure = f"For partial credit, set `pass_mark` to the {least} that counts as right"
        if scoring.polytomous:
            cure += f", or recode the scores as whole numbers up to {MAX_SCORE}"
        elif not any(number % 1 for number in partial):
            cure += ", or keep the scores with `item_model: graded` or `item_model: gpcm`"
            cure += "" if 0 in numbers or options.lowest_score else ", and `lowest_score: 1`"
        yield "pass_mark", f"{cure}."


def _number_cures(scoring: "Scoring", numbers: list[float]) -> Iterator[Cure]:
    options = scoring.options
    centred = {-2, -1, 0, 1} <= {*numbers}
    apart = [n for n in numbers if n < 0 and (not centred or n < -numbers[-1])]
    apart += _usual_missing_codes([n for n in numbers if n not in apart])
    scale = [number for number in numbers if number not in apart]
    if apart and scale:
        yield (
            "missing",
            f"If {listing(f'{code:g}' for code in apart)} is no answer, set "
            f"{_setting('missing', [*options.missing, *apart])}.",
        )
    if all(scoring.score(f"{number:g}") != UNKNOWN for number in scale):
        return
    lowest, unbroken = scale[0], scale == [scale[0] + step for step in range(len(scale))]
    if scoring.polytomous or options.pass_mark:
        if lowest < options.lowest_score and lowest % 1 == 0:
            yield (
                "missing",
                f"If {lowest:g} is no answer, set "
                f"{_setting('missing', [*options.missing, *apart, lowest])}. If the scale starts "
                f"there, set `lowest_score: {lowest:g}`.",
            )
    elif scale == [1, 2]:
        yield "right", "Answers coded 1 and 2 may need `right: 2` and `wrong: 1`."
    elif unbroken and len(scale) > 2 and lowest % 1 == 0 and 0 != lowest <= 1:
        start = f" and `lowest_score: {lowest:g}`" * (lowest != options.lowest_score)
        yield (
            "item_model",
            f"For ratings or marks from {lowest:g} to {scale[-1]:g}, set `item_model: graded`"
            f"{start}, or set `pass_mark` to the least that counts as right.",
        )


def _word_cure(table: Table, unknown: list[str]) -> Cure:
    letters = sum(len(text) == 1 for text in unknown)
    if (row := key_row_in(table)) or (letters > 2 and letters > len(unknown) / 2):
        how = f"`key: {row}`" if row else "`key` to the id of the row, or to a file, that has them"
        return "key", f"To score the options that students chose against the right ones, set {how}."
    return "scores", (
        "For answers in words, list them from the lowest to the highest, as in "
        "`scores: [LOWEST, ..., HIGHEST]`. For the options that students chose, set `key`."
    )


def key_row_in(table: Table) -> str | None:
    """The id of a first or last row that calls itself the key."""
    cells = (column[row].as_py() for row in (0, len(table) - 1) for column in table.columns[:3])
    return next((text for text in cells if names.slugify(text) in names.KEY_ROW), None)
