"""Responses with a row for each student and a column for each item.

In a plain sheet, names and content tell the items from the other columns. In a platform's export
of a quiz, the headers mark out the questions.
"""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress
from string import digits

import numpy as np

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.bank import numbered
from cat_sim.data.numerals import number_in
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.answers.attempts import Attempts, oldest_first
from cat_sim.data.readers.answers.codes import read_scores
from cat_sim.data.readers.answers.keys import (
    Key,
    find_key_row,
    read_wide_key,
    resolve_key,
    right_options,
    score_choices,
)
from cat_sim.data.readers.answers.layouts import ExportLayout, without_averages
from cat_sim.data.readers.answers.scoring import NO_ANSWER, UNKNOWN, USUAL_TOP, WRONG, Scoring
from cat_sim.data.tables import names, roles
from cat_sim.data.tables.ids import normalize_text
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note, suggestion

FEW_STUDENTS = 5
"""With more students than this, what holds for all of them is no accident."""

_IRW_COVARIATE = re.compile(r"(?i)cov_\w+")


def read_wide(
    table: Table,
    scoring: Scoring,
    layout: ExportLayout,
    pool: ItemPool | None,
    key_rows: Table | None,
) -> Attempts:
    """Read a plain sheet, whose items must be told from its ids, totals and covariates."""
    options = scoring.options
    listed = [table.named(name) for name in options.columns.get("items", ())]
    exact, picked = _pick(table.source, [[name] for name in table.header], options.only_columns)
    key = resolve_key(options, read_wide_key(key_rows) if key_rows else None)
    # These are the slugs of the columns that are items, whatever they look like.
    known = set() if pool is None else set(map(names.slugify, pool.items)) - {""}
    known |= {table.slugs[at] for at in (*listed, *exact)}
    if key and key_rows is None:
        known |= set(compress(table.slugs, right_options(key, table.header))) - names.ABOUT_STUDENTS

    ids = _id_columns(table, scoring) or _first_column_as_ids(table, scoring, known)
    candidates = sorted(picked - _columns_with_roles(table, scoring, ids))
    excluded = _columns_without_answers(table, scoring, candidates, key)
    if layout.no_items:
        excluded |= {at for at in candidates if re.fullmatch(layout.no_items, table.header[at])}
    columns = _item_columns(table, scoring, candidates, known, excluded)
    items = table.labels(columns, "item")

    if key is not None:
        scores, key = score_choices(table, columns, np.arange(len(items)), items, key, options)
    else:
        scores = read_scores(scoring, table, columns)
        if row := find_key_row(table):  # Options in numbers pass for scores.
            raise InputError(
                f"{table.source} has a row {row!r}. If it holds the right options, set "
                f"`key: {row}`. Otherwise remove it, or give it another id.",
                option="key",
            )
    if not options.only_columns:
        _note_odd_items(table, scoring, [at for at in columns if table.slugs[at] not in known])
    only_right = scores.max() == 1 and WRONG not in scores
    if len(table) > FEW_STUDENTS and only_right and NO_ANSWER in scores:
        note(f"{table.source} has no wrong answer. If empty cells are wrong, set `wrong: ''`.")

    attempts, student = _to_attempts(table, ids, columns, items, scores)
    if ids and len(attempts.students) < len(table):
        table.note(
            f"these students have several rows, of which the {options.attempts} counts: "
            f"{listing(attempts.students[np.bincount(student) > 1])}. If they are different "
            "people, give each an id, and name it in `columns`."
        )
    headers = frozenset(table.header[at] for at in (*ids, *columns))
    return replace(attempts, student_of_row=student, headers=headers, key=key)


def read_quiz(
    table: Table, scoring: Scoring, layout: ExportLayout, pool: ItemPool | None
) -> Attempts:
    """Read a platform's export of a quiz, in which the headers mark out the questions."""
    questions, shift = questions_in(table, layout), int(layout.scores_beside)
    if not questions:
        raise InputError(f"{table.source} has no question that is worth any marks. Give them some.")
    if scoring.options.key is not None:
        raise InputError(
            f"{table.source} comes from {layout.name}, and is scored already. Remove `key`.",
            option="key",
        )
    spellings = [(table.header[at - shift], item) for at, (item, _) in questions.items()]
    _, picked = _pick(table.source, spellings, scoring.options.only_columns)
    table = without_averages(table, questions)
    questions = {at: questions[at] for number, at in enumerate(questions) if number in picked}
    table.read_as("items", *(at - shift for at in questions))
    marked = [at for at, name in enumerate(table.header) if re.search(r"\d.*/\s*[\d.,]+$", name)]
    if left_out := table.listed(at for at in marked if at + shift not in questions):
        table.note(f"these columns are not read as items: {left_out}.")

    emails = [at for at in range(len(table.header)) if table.all_match(at, r"\S+@\S+")]
    ids = _id_columns(table, scoring, complete=True) or emails[:1]
    scores = [
        read_scores(replace(scoring, marks=marks), table, [at])
        for at, (_, marks) in questions.items()
    ]
    header = [questions[at][0] if at in questions else name for at, name in enumerate(table.header)]
    items = replace(table, header=header).labels([*questions], "question")
    items, by_version = _separate_versions(table, layout, items, np.hstack(scores), pool)
    return _to_attempts(table, ids, [*questions], items, by_version)[0]


def questions_in(table: Table, layout: ExportLayout) -> dict[int, tuple[str, float | None]]:
    """Map the column of each question's scores to its id, and its marks if the header has them."""
    matches = [re.fullmatch(layout.question, name, re.DOTALL) for name in table.header]
    found = {at: match.groupdict() for at, match in enumerate(matches) if match}
    found = {at: groups for at, groups in found.items() if groups.get("sure")} or found
    for at, name in enumerate(table.header[1:] if layout.scores_beside else ()):
        if number_in(name) is not None and at not in found:
            raise InputError(
                f"{table.source}, row {table.header_row}: the column before the marks "
                f"{name!r} is called {table.header[at][:60]!r}. Restore the "
                "question's header, such as '7: Half of 8?', or remove both columns."
            )
    questions = {}
    for at, groups in found.items():
        column = min(at + layout.scores_beside, len(table.header) - 1)
        marks = number_in(table.header[column] if layout.scores_beside else groups.get("marks", ""))
        if marks != 0:
            questions[column] = groups["item"].strip(), marks
    return questions


def _separate_versions(
    table: Table, layout: ExportLayout, items: Labels, scores: Ints, pool: ItemPool | None
) -> tuple[Labels, Ints]:
    """Give each version of a quiz items of its own: question 1 of version B is `B-1`."""
    if not layout.version or (column := table.column("version", [layout.version])) is None:
        return items, scores
    which, versions = table.factorize(column)
    ids = [f"{version}-{item}".removeprefix("-") for version in versions for item in items]
    if len(versions) == 1 and (pool is None or pool.position.keys().isdisjoint(ids)):
        return items, scores
    by_version = np.full((len(table), len(versions), len(items)), NO_ANSWER, np.int8)
    by_version[np.arange(len(table)), which] = scores
    return np.array(ids, object), by_version.reshape(len(table), -1)


def _to_attempts(
    table: Table, ids: list[int], columns: list[int], items: Labels, scores: Ints
) -> tuple[Attempts, Ints]:
    """Turn (rows, items) of scores into attempts. Also return each row's student."""
    table.read_as("items", *columns)
    if ids:
        table.read_as("student", *ids)
        student, students = table.joined(ids).ids(len(table.header), "student")
    else:
        # An empty row is a student without answers, so that the numbers match the user's rows.
        student = table.rows - table.header_row - 1
        students = numbered(student[-1] + 1)
    dates = table.column("order", names.ORDER, lambda at: at not in columns)
    order = oldest_first(table, student, dates)
    scores = scores[order]
    row, item = np.nonzero(scores != NO_ANSWER)
    answers = student[order][row], item, scores[row, item]
    return Attempts(table.source, students, items, *answers), student


def _id_columns(table: Table, scoring: Scoring, complete: bool = False) -> list[int]:
    """Find the column of ids, or else those that make up a name. A `complete` one has no gaps."""

    def holds_ids(column: int) -> bool:
        answers = scoring.fits(table, column) and len(table) > len(table.unique(column)) + 1
        return not answers and (not complete or bool(table.has_value(column).all()))

    column = table.column("student", names.STUDENT + names.FULL_NAME, holds_ids)
    parts = [table.slugs.index(slug) for slug in names.NAME_PARTS if slug in table.slugs]
    parts = [at for at in parts if not scoring.fits(table, at)]
    if column is None:
        return parts
    # Beside a lone first name or surname, `Name` is the other one.
    is_part = len(parts) == 1 and table.slugs[column] == "name"
    return sorted([*parts, column]) if is_part else [column]


def _first_column_as_ids(table: Table, scoring: Scoring, known: set[str]) -> list[int]:
    """Return `[0]` if the first column's name says nothing, and it is unlike an item's."""
    options, slug, texts = scoring.options, table.slugs[0], table.unique(0)
    if names.is_unnamed(table.header[0]) or (
        slug in names.ROW_NUMBER and not scoring.fits(table, 0)
    ):
        return [0]
    stems = [slug.rstrip(digits) for slug in table.slugs[:2]]
    # R calls a column of row names X, X1 or V1, also where its items are X2, X3 and so on.
    all_differ = len(texts) == len(table)
    row_names = all_differ and all(len(text) > 1 and number_in(text) is None for text in texts)
    in_series = stems[1:] == stems[:1] and stems[0] != slug
    in_series &= not (row_names and options.key is None) and not _counts_rows(table, 0)
    if (table.headed and (slug in known or in_series)) or slug in names.ABOUT_STUDENTS:
        return []
    # With a pass mark, every number would look like a score.
    plain = Scoring(options.model_copy(update={"pass_mark": None}))
    unknown = [text for text in texts[:100] if plain.score(text) == UNKNOWN]
    no_scores = len(unknown) == len(texts[:100]) > FEW_STUDENTS and not scoring.fits(table, 0)
    # Beside the items that the user picked, any other question may come first.
    no_scores &= not (options.only_columns or options.scores)
    if not ((all_differ and unknown) or no_scores):
        return []
    table.note(f"the column {table.header[0]!r} is read as the students' ids.")
    return [0]


def _pick(
    source: str, spellings: Sequence[Sequence[str]], wanted: Sequence[str]
) -> tuple[set[int], set[int]]:
    """Return the columns that `only_columns` names in full, and all that it picks.

    `spellings` holds the names that each column goes by.
    """
    exact: set[int] = set()
    picked = set() if wanted else set(range(len(spellings)))
    folded = [[normalize_text(name).casefold() for name in own] for own in spellings]
    for name in wanted:
        plain = normalize_text(name).casefold()
        # A question's text may hold brackets, so only * and ? stand for anything.
        pattern = re.compile(fnmatch.translate(plain.replace("[", "[[]")))
        same = {at for at, own in enumerate(folded) if plain in own}
        found = same or {at for at, own in enumerate(folded) if any(map(pattern.match, own))}
        if not found:
            raise InputError(
                f"{source} has no column '{name}', which `only_columns` names. "
                f"{suggestion(name, (own[0] for own in spellings))}",
                option="only_columns",
            )
        exact, picked = exact | same, picked | found
    return exact, picked


def _columns_with_roles(table: Table, scoring: Scoring, ids: list[int]) -> set[int]:
    parts = chain.from_iterable(scoring.options.named("student", "order").values())
    row_names = [0] if names.is_unnamed(table.header[0]) else []
    return {*ids, *table.chosen.values(), *map(table.named, parts), *row_names}


def _columns_without_answers(
    table: Table, scoring: Scoring, columns: list[int], key: Key | None
) -> set[int]:
    """Find the columns that the key lacks, or in which no cell is one of the `scores`."""
    if key is not None:
        keyed = set(compress(columns, right_options(key, [table.header[at] for at in columns])))
        # Beside Q1 and Q2, a Q3 without a key is a mistake that the user must hear of.
        series = {table.slugs[at].rstrip(digits) for at in keyed}
        found = {at for at in columns if table.slugs[at].rstrip(digits) not in series}
    elif scoring.options.scores and not scoring.options.only_columns:
        found = {at for at in columns if max(map(scoring.score, table.unique(at)[:100])) < WRONG}
        found = {at for at in found if table.has_value(at).any()}
    else:
        return set()
    # If that leaves no item, the option is at fault, and scoring will say so.
    leaves_items = any(table.slugs[at] not in names.ABOUT_STUDENTS for at in {*columns} - found)
    return found if leaves_items else set()


def _item_columns(
    table: Table, scoring: Scoring, candidates: list[int], known: set[str], excluded: set[int]
) -> list[int]:
    """Choose the items among the candidates, and note which columns are left out."""
    some_known = not known.isdisjoint(table.slugs)

    def is_no_item(at: int) -> bool:
        usual = table.slugs[at] in names.ABOUT_STUDENTS or table.header[at] in ("%", "#")
        usual |= bool(_IRW_COVARIATE.fullmatch(table.header[at])) or at in excluded
        words = some_known and scoring.options.key is None and _holds_words(table, at, scoring)
        return table.slugs[at] not in known and (usual or words or _counts_rows(table, at))

    dropped = [at for at in candidates if is_no_item(at)]
    like_items = [at for at in dropped if at not in excluded and scoring.fits(table, at)]
    items = sorted({*candidates} - {*dropped})
    # Among Q1 and Q2 a column `class` is no item. Among `river` and `candle` it is one more word.
    in_series = len(_unnumbered(table, items)) < len(items) / 2
    if not (some_known or in_series) and (words := _word_items(table, like_items, items)):
        table.note(
            f"these columns hold answers, so they are read as items: {table.listed(words)}. "
            "If not, put them in `ignore_columns`."
        )
        items, dropped = sorted(items + words), [at for at in dropped if at not in words]
    if dropped:
        table.read_as(roles.UNUSED, *dropped)
        could_keep = not set(like_items).isdisjoint(dropped)
        advice = " To keep any, set `columns: {items: [HEADER]}`." if could_keep else ""
        table.note(f"these columns are not read as items: {table.listed(dropped)}.{advice}")
    if not items:
        raise InputError(
            f"{table.source} has no column for an item, only {listing(map(repr, table.header))}. "
            "Give it a column for each item, or the columns student, item and correct."
        )
    return items


def _word_items(table: Table, columns: list[int], items: list[int]) -> list[int]:
    """Keep those of the columns that are neither a flag, a covariate nor the sum of the `items`."""

    def numbers(column: int) -> Floats:
        return table.apply(lambda text: number_in(text) or 0, column)

    def is_total(column: int) -> bool:
        named_so = table.slugs[column] in (*names.TOTAL, "correct")
        return named_so and bool((numbers(column) == sum(map(numbers, items))).all())

    columns = [at for at in columns if not _IRW_COVARIATE.fullmatch(table.header[at])]
    return [at for at in columns if table.slugs[at] not in names.FLAGS and not is_total(at)]


def _note_odd_items(table: Table, scoring: Scoring, columns: list[int]) -> None:
    """Point out items that may be an age, a flag or a total under a name of the user's own."""
    unnumbered = _unnumbered(table, columns)
    odd = {*unnumbered} if len(unnumbered) < len(columns) / 2 else set()
    if scoring.polytomous or scoring.options.pass_mark:
        large = [at for at in columns if table.has_value(at).any() and not scoring.fits(table, at)]
        odd |= {*large} if len(large) < len(columns) and len(table) > FEW_STUDENTS else set()
    if odd:
        table.note(
            "these columns are read as items, though their names or values are unlike the "
            f"others: {table.listed(sorted(odd))}. If they are no items, put them in "
            "`ignore_columns`."
        )


def _unnumbered(table: Table, columns: list[int]) -> list[int]:
    return [at for at in columns if not any(map(str.isdigit, table.slugs[at]))]


def _counts_rows(table: Table, column: int) -> bool:
    """Tell whether a column numbers the rows, and more of them than a scale has scores."""
    first = [number_in(text) for text in table.columns[column].slice(0, USUAL_TOP + 2).to_pylist()]
    return first in ([*range(USUAL_TOP + 2)], [*range(1, USUAL_TOP + 3)])


def _holds_words(table: Table, column: int, scoring: Scoring) -> bool:
    given = [text for text in table.unique(column)[:100] if scoring.score(text) != NO_ANSWER]
    return bool(given) and all(scoring.score(t) == UNKNOWN and number_in(t) is None for t in given)
