"""Reading columns as scores, and refusing codes that have no meaning or an unclear one.

Most of this file works out which option to advise. Each piece of advice works as it is written.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from string import digits

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.bank import MAX_SCORE
from cat_sim.data.numerals import number_in
from cat_sim.data.readers.answers.keys import find_key_row
from cat_sim.data.readers.answers.scoring import NO_ANSWER, UNKNOWN, USUAL_TOP, WRONG, Scoring
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing

_NO_ANSWER_CODES = {8, 9, 77, 88, 96, 97, 98, 99, 777, 888, 997, 998, 999, 9999}
_SEVERAL = 5
_FOR_A_LOG = (
    "For a row for each answer, set `columns: {student: HEADER, item: HEADER, correct: HEADER}`."
)

_Advice = tuple[str, str]
"""A reading option, and the sentence that advises it."""


def read_scores(scoring: Scoring, table: Table, columns: Sequence[int]) -> Ints:
    """Return (rows, columns) of scores from 0, with `NO_ANSWER` where there is none."""
    if scoring.marks and not scoring.polytomous and (scoring.options.pass_mark or 0) > 1:
        raise InputError(
            f"{table.source} gives each question's marks, so `pass_mark` is a share of them. "
            "Set it to 1 or less.",
            option="pass_mark",
        )
    which, texts = table.factorize(*columns)
    cells = which.reshape(len(columns), len(table))
    meanings = np.array([scoring.score(text) for text in texts], np.int8)
    scores = meanings[cells].T
    if (meanings == UNKNOWN).any():
        raise _unknown_code_error(scoring, table, columns, scores)
    if not (scoring.marks or scoring.bounded):
        _refuse_outliers(scoring, table, columns, cells, texts)
    return scores


def _refuse_outliers(
    scoring: Scoring, table: Table, columns: Sequence[int], cells: Ints, texts: Labels
) -> None:
    """Refuse a number that stands apart above the scale, such as a 9 among ratings of 1 to 5.

    `cells` is (columns, rows) of positions among `texts`.
    """
    options = scoring.options
    numbers = np.array([None if scoring.is_listed(t) else number_in(t) for t in texts], float)
    for scale in _candidate_scales(numbers, cells):
        if outliers := _usual_missing_codes(scale) or _above_a_gap(scale):
            break
    else:
        return
    top = scale[-len(outliers) - 1]
    is_outlier = np.isin(numbers, outliers)[cells]
    if not _usual_missing_codes(scale):
        # An item that is marked 0 or 5 leaves a gap too, and so does the thin end of a scale.
        at_top = (numbers == top)[cells]
        has_both = at_top.any(axis=1) & is_outlier.any(axis=1)
        if max(at_top[has_both].sum(), is_outlier[has_both].sum()) < _SEVERAL:
            return
    if scoring.polytomous:
        last = outliers[-1] if outliers[-1] <= 2 * USUAL_TOP else top
        keep = _setting("scores", sorted({*range(options.lowest_score, int(last) + 1), *outliers}))
    else:
        right = [code for code in outliers if scoring.score(f"{code:g}") > WRONG]
        sides = {"right": right, "wrong": [code for code in outliers if code not in right]}
        keep = " and ".join(
            _setting(side, [*getattr(options, side), *codes])
            for side, codes in sides.items()
            if codes
        )
    row, at = divmod(int(is_outlier.T.argmax()), len(columns))
    problem = (
        f"{table.quoted(row, columns[at])} stands apart from the other scores, which go from "
        f"{scale[0]:g} to {top:g}. If it is no answer, set "
        f"{_setting('missing', [*options.missing, *outliers])}. If it is a score, set {keep}."
    )
    fills_gap = ((numbers > top) & (numbers < outliers[0]))[cells].any(axis=1)
    if longer := table.listed(np.array(columns)[fills_gap]):
        problem += f" Either holds for every item, and so also for the longer scale of {longer}."
    raise table.error(row, columns[at], problem, "missing")


def _candidate_scales(numbers: Floats, cells: Ints) -> Iterator[list[float]]:
    """Yield all the numbers, and then the common ones, since one longer scale would hide a gap."""
    given = ~np.isnan(numbers)
    yield sorted({*numbers[given].tolist()})
    columns, rows = cells.shape
    if _SEVERAL < given.sum() <= MAX_SCORE and columns > 3 and rows >= _SEVERAL * USUAL_TOP:
        used_by = np.sum([np.bincount(own, minlength=len(numbers)) > 0 for own in cells], axis=0)
        yield sorted({*numbers[given & (used_by > columns / 4)].tolist()})


def _usual_missing_codes(numbers: Collection[float]) -> list[float]:
    """Return the codes such as 9 and 99, if they lie well above all the other numbers."""
    others = {*numbers} - _NO_ANSWER_CODES
    above = sorted(number for number in numbers if number > max(others, default=0))
    return above if len(others) > 1 and above and above[0] > 1.5 * max(others) else []


def _above_a_gap(numbers: list[float]) -> list[float]:
    """Return those of the sorted numbers that lie beyond an unbroken scale, if they are few."""
    unbroken = sum(number == numbers[0] + step for step, number in enumerate(numbers))
    above = numbers[unbroken:]
    whole = all(number % 1 == 0 for number in numbers)
    return above if whole and unbroken >= 3 and len(above) <= 3 else []


def _unknown_code_error(
    scoring: Scoring, table: Table, columns: Sequence[int], scores: Ints
) -> InputError:
    """Explain why some of the (rows, columns) `scores` are `UNKNOWN`, and what to do."""
    unknown = scores == UNKNOWN
    row, at = divmod(int(unknown.argmax()), len(columns))
    known_as = "a score" if scoring.polytomous or scoring.options.scores else "right or wrong"
    if table.headed and [table.cell(row, n) for n in range(len(table.header))] == table.header:
        return table.error(row, columns[at], "the header comes again. Remove this row.")
    first_row_differs = unknown[0].all() and unknown[1:].sum() < unknown[1:].size / 2
    first_row_is_words = all(number_in(table.cell(0, column)) is None for column in columns)
    if len(columns) > 2 and first_row_differs and first_row_is_words:
        problem = (
            f"{table.quoted(row, columns[at])} is not known as {known_as}, nor is anything "
            "else in this row. If it is a second header, remove it."
        )
        return table.error(row, columns[at], problem)

    non_items = _find_non_items(table, columns, scores)
    items = sorted({*columns} - {*non_items})
    if non_items:
        at = columns.index(non_items[0])
        row = int(unknown[:, at].argmax())
    problem = f"{table.quoted(row, columns[at])} is not known as {known_as}"
    advice = [*_advise_on_columns(scoring, table, non_items, items)] if non_items else []
    among_items_too = bool(non_items) and unknown[:, np.isin(columns, items)].any()
    texts = table.unique(*(items if among_items_too else columns)).tolist()
    codes = [text for text in texts if scoring.score(text) == UNKNOWN]
    listed = listing(repr(code[:30]) for code in codes)
    if among_items_too:
        advice.append(("missing", f"The other columns have the unknown codes {listed}."))
    elif len(codes) > 1 and not (non_items and len(codes) > _SEVERAL):
        problem += f" (the unknown codes are {listed})"
    is_fallback = bool(non_items) and not among_items_too
    advice += _advise_on_codes(scoring, table, codes, texts, is_fallback)
    sentences = " ".join(sentence for _, sentence in advice)
    return table.error(row, columns[at], f"{problem}. {sentences}", option=advice[0][0])


def _find_non_items(table: Table, columns: Sequence[int], scores: Ints) -> list[int]:
    """Find the columns that hold times, means or free text, where the others hold answers."""
    cells = [table.factorize(column) for column in columns]
    used_by = Counter(text for _, texts in cells if len(texts) <= USUAL_TOP + 2 for text in texts)
    unknown, known = (scores == UNKNOWN).sum(axis=0), (scores >= WRONG).sum(axis=0)
    mostly_scored = known.sum() > unknown.sum()
    some_scored = ((unknown == 0) & (known > 0)).mean() >= 1 / 3

    def is_like_answer(text: str) -> bool:
        if (number := number_in(text)) is None:
            return used_by[text] > 1 and not some_scored
        rating = abs(number) <= USUAL_TOP and not mostly_scored
        shared = used_by[text] > len(columns) / 2
        return (rating or shared) if number % 1 == 0 else number in (0.25, 0.5, 0.75)

    found = []
    for at, (which, texts) in enumerate(cells):
        odd = scores[:, at] == UNKNOWN
        # An item that few students reached mostly holds one or two codes that say so.
        if unknown[at] > known[at] and not (known[at] and len(np.unique(which[odd])) <= 2):
            odd &= ~np.array([is_like_answer(text) for text in texts])[which]
            if odd.sum() > (unknown[at] + known[at]) / 2:
                found.append(columns[at])
    return found if len(found) < len(columns) else []


def _advise_on_columns(
    scoring: Scoring, table: Table, non_items: list[int], items: list[int]
) -> Iterator[_Advice]:
    # Leaving columns out of a log would make a test of the few that remain.
    students_repeat = len(table) > 2 * len(table.unique(0))
    if students_repeat and 0 not in items and len(items) < 6:
        yield "columns", _FOR_A_LOG
        return
    all_differ = [at for at in non_items if len(table.unique(at)) == len(table) > _SEVERAL]
    like_ids = [table.header[at] for at in all_differ if not table.all_match(at, "[-0-9.,: ]+")]
    if len(like_ids) == 1 and names.ID_OR_NAME.isdisjoint(table.slugs):
        ids = _as_yaml(like_ids[0])
        yield "columns", f"If {ids} holds the students' ids, set `columns: {{student: {ids}}}`."
    unwanted = [table.header[at] for at in non_items]
    setting = _setting("ignore_columns", [*scoring.options.ignore_columns, *unwanted])
    stems = Counter(table.header[at].rstrip(digits) for at in items)
    series = [stem for stem, count in stems.items() if stem and count > 1]
    prefixes = tuple(map(str.casefold, series))
    if series and not any(name.casefold().startswith(prefixes) for name in unwanted):
        patterns = _setting("only_columns", [f"{stem}*" for stem in series])
        setting += f", or pick the items with {patterns}"
    yield "ignore_columns", f"If columns are no items, set {setting}."
    one_repeats = any(len(table.unique(at)) <= len(table) / 2 for at in non_items)
    if len(items) <= 1 + one_repeats:
        yield "columns", _FOR_A_LOG


def _advise_on_codes(
    scoring: Scoring, table: Table, unknown: list[str], texts: list[str], is_fallback: bool
) -> Iterator[_Advice]:
    """Advise on `unknown` codes. If `is_fallback`, earlier advice would be enough alone."""
    options = scoring.options
    if options.scores:
        yield "scores", "Put each code in its place in `scores`, or list it under `missing`."
        return
    given = [text for text in texts if scoring.score(text) != NO_ANSWER]
    numbers = sorted({number for text in given if (number := number_in(text)) is not None})
    likely: list[_Advice] = []
    if scoring.marks:
        yield "missing", f"The question is out of {scoring.marks:g}."
    elif numbers and not is_fallback:
        likely += _advise_on_numbers(scoring, numbers)
    elif not is_fallback:
        likely += _advise_on_words(table, unknown)
    yield from likely
    verb = "Otherwise list" if is_fallback or likely else "List"
    yield "missing", f"{verb} each code under `missing`, `wrong` or `right`."

    partial = [number for text in unknown if (number := number_in(text) or 0) > 0]
    if partial and options.pass_mark is None and not likely:
        least = "share of the marks" if scoring.marks else "least score"
        advice = f"For partial credit, set `pass_mark` to the {least} that counts as right"
        if scoring.polytomous:
            advice += f", or recode the scores as whole numbers up to {MAX_SCORE}"
        elif not any(number % 1 for number in partial):
            advice += ", or keep the scores with `item_model: graded` or `item_model: gpcm`"
            advice += "" if 0 in numbers or options.lowest_score else ", and `lowest_score: 1`"
        yield "pass_mark", f"{advice}."


def _advise_on_numbers(scoring: Scoring, numbers: list[float]) -> Iterator[_Advice]:
    options = scoring.options
    centred = {-2, -1, 0, 1} <= {*numbers}
    outliers = [n for n in numbers if n < 0 and (not centred or n < -numbers[-1])]
    outliers += _usual_missing_codes([n for n in numbers if n not in outliers])
    scale = [number for number in numbers if number not in outliers]
    if outliers and scale:
        codes = listing(f"{code:g}" for code in outliers)
        setting = _setting("missing", [*options.missing, *outliers])
        yield "missing", f"If {codes} is no answer, set {setting}."
    if all(scoring.score(f"{number:g}") != UNKNOWN for number in scale):
        return
    lowest, unbroken = scale[0], scale == [scale[0] + step for step in range(len(scale))]
    if scoring.polytomous or options.pass_mark:
        if lowest < options.lowest_score and lowest % 1 == 0:
            setting = _setting("missing", [*options.missing, *outliers, lowest])
            yield "missing", f"If {lowest:g} is no answer, set {setting}."
            yield "lowest_score", f"If the scale starts there, set `lowest_score: {lowest:g}`."
    elif scale == [1, 2]:
        yield "right", "Answers coded 1 and 2 may need `right: 2` and `wrong: 1`."
    elif unbroken and len(scale) > 2 and lowest % 1 == 0 and 0 != lowest <= 1:
        start = f" and `lowest_score: {lowest:g}`" * (lowest != options.lowest_score)
        yield (
            "item_model",
            f"For ratings or marks from {lowest:g} to {scale[-1]:g}, set `item_model: graded`"
            f"{start}, or set `pass_mark` to the least that counts as right.",
        )


def _advise_on_words(table: Table, unknown: list[str]) -> Iterator[_Advice]:
    letters = sum(len(text) == 1 for text in unknown)
    if (row := find_key_row(table)) or (letters > 2 and letters > len(unknown) / 2):
        how = f"`key: {row}`" if row else "`key` to the id of the row, or to a file, that has them"
        yield "key", f"To score the options that students chose against the right ones, set {how}."
    else:
        scale = "list them from the lowest to the highest, as in `scores: [LOWEST, ..., HIGHEST]`"
        yield "scores", f"For answers in words, {scale}."
        yield "key", "For the options that students chose, set `key`."


def _setting(option: str, values: Collection[str | float]) -> str:
    return f"`{option}: [{', '.join(map(_as_yaml, values))}]`"


def _as_yaml(value: str | float) -> str:
    if not isinstance(value, str):
        return f"{value:g}"
    return value if re.fullmatch("-?[0-9]+", value) else "'{}'".format(value.replace("'", "''"))
