"""Responses with a row for each student and a column for each item."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import replace
from string import digits

import numpy as np

from cat_sim.arrays import Ints, Labels
from cat_sim.data.bank import numbered
from cat_sim.data.numerals import number_in
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers.answers.attempts import Attempts, oldest_first
from cat_sim.data.readers.answers.codes import USUAL_TOP, key_row_in
from cat_sim.data.readers.answers.keys import Key, key_of_rows, keys_for, marked, settled_key
from cat_sim.data.readers.answers.layouts import NO_ANSWER, UNKNOWN, WRONG, Layout, without_averages
from cat_sim.data.readers.answers.scoring import Scoring
from cat_sim.data.tables import names, roles
from cat_sim.data.tables.ids import as_seen
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note, suggestion

A_CLASS = 5
"""With more rows than this, what holds for all of them is no accident."""


def wide_log(
    table: Table, scoring: Scoring, qmatrix: ItemPool | None, layout: Layout, key_rows: Table | None
) -> Attempts:
    options = scoring.options
    known = set() if qmatrix is None else set(map(names.slugify, qmatrix.items)) - {""}
    listed = [table.named(name) for name in options.columns.get("items", ())]
    exact, picked = _picked(table.source, [[name] for name in table.header], options.only_columns)
    known |= {table.slugs[at] for at in (*listed, *exact)}
    key = settled_key(options, key_of_rows(key_rows) if key_rows else None)
    if key and key_rows is None:
        keyed = (
            name for name, own in zip(table.slugs, keys_for(key, table.header), strict=True) if own
        )
        known |= {*keyed} - names.ABOUT_STUDENTS
    naming = _naming_columns(table, scoring) or _first_column_of_ids(table, scoring, known)
    candidates = _candidates(table, scoring, naming, picked)
    ruled_out = {
        at
        for at in candidates
        if layout.no_items and re.fullmatch(layout.no_items, table.header[at])
    }
    ruled_out |= _without_answers(table, scoring, candidates, key)
    columns = _item_columns(table, scoring, candidates, known, ruled_out)
    items = table.labels(columns, "item")
    if key is None:
        scores = scoring.scores(table, columns)
        _check_no_key(table)
    else:
        scores, key = marked(table, columns, np.arange(len(items)), items, key, options)
    if not options.only_columns:
        _note_odd_items(table, scoring, [at for at in columns if table.slugs[at] not in known])
    if len(table) > A_CLASS and NO_ANSWER in scores and scores.max() == 1 and WRONG not in scores:
        note(f"{table.source} has no wrong answer. If empty cells are wrong, set `wrong: ''`.")

    log = _log_of_rows(table, naming, columns, items, scores)
    read = frozenset(table.header[at] for at in (*naming, *columns))
    owners, _ = _students(table, naming)
    if naming and len(log.students) < len(table):
        repeated = log.students[np.bincount(owners) > 1]
        note(
            f"{table.source}: these students have several rows, of which the "
            f"{scoring.options.attempts} counts: {listing(repeated)}. If they are different "
            "people, give each an id, and name it in `columns`."
        )
    return replace(log, owners=owners, read=read, key=key)


def _check_no_key(table: Table) -> None:
    """Options in numbers pass for scores, and their key for a student."""
    if row := key_row_in(table):
        raise InputError(
            f"{table.source} has a row {row!r}. If it holds the right options, set `key: {row}`. "
            "Otherwise remove it, or give it another id.",
            option="key",
        )


def _picked(
    source: str, spellings: Sequence[Sequence[str]], wanted: Sequence[str]
) -> tuple[set[int], set[int]]:
    """The columns that `only_columns` names, and all that it picks. Each has some `spellings`."""
    exact: set[int] = set()
    picked = set() if wanted else set(range(len(spellings)))
    folded = [[as_seen(name).casefold() for name in own] for own in spellings]
    for name in wanted:
        plain = as_seen(name).casefold()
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


def questions_in(table: Table, layout: Layout) -> dict[int, tuple[str, float | None]]:
    """The column of each question's scores -> its id, and its marks if the header has them."""
    matches = [re.fullmatch(layout.question, name, re.DOTALL) for name in table.header]
    found = {at: match.groupdict() for at, match in enumerate(matches) if match}
    found = {at: groups for at, groups in found.items() if groups.get("sure")} or found
    for at in range(1, len(table.header) * layout.scores_beside):
        if number_in(table.header[at]) is not None and at - 1 not in found:
            raise InputError(
                f"{table.source}, row {table.header_row}: the column before the marks "
                f"{table.header[at]!r} is called {table.header[at - 1][:60]!r}. Restore the "
                "question's header, such as '7: Half of 8?', or remove both columns."
            )
    questions = {}
    for at, groups in found.items():
        column = min(at + layout.scores_beside, len(table.header) - 1)
        marks = number_in(table.header[column] if layout.scores_beside else groups.get("marks", ""))
        if marks != 0:
            questions[column] = groups["item"].strip(), marks
    return questions


def export_log(
    table: Table, scoring: Scoring, layout: Layout, qmatrix: ItemPool | None
) -> Attempts:
    """A quiz as a platform exports it, in which the header marks out the questions."""
    questions = questions_in(table, layout)
    if not questions:
        raise InputError(f"{table.source} has no question that is worth any marks. Give them some.")
    if scoring.options.key is not None:
        raise InputError(
            f"{table.source} comes from {layout.name}, and is scored already. Remove `key`.",
            option="key",
        )
    spellings = [
        (table.header[at - layout.scores_beside], item) for at, (item, _) in questions.items()
    ]
    _, picked = _picked(table.source, spellings, scoring.options.only_columns)
    table = without_averages(table, questions)
    questions = {at: questions[at] for place, at in enumerate(questions) if place in picked}
    table.read_as("items", *(at - layout.scores_beside for at in questions))
    worth = (at for at, name in enumerate(table.header) if re.search(r"\d.*/\s*[\d.,]+$", name))
    if left_out := listing(
        table.header[at] for at in worth if at + layout.scores_beside not in questions
    ):
        note(f"{table.source}: these columns are not read as items: {left_out}.")
    emails = [at for at in range(len(table.header)) if table.all_match(at, r"\S+@\S+")]
    naming = _naming_columns(table, scoring, gapless=True) or emails[:1]
    scores = [
        replace(scoring, marks=marks).scores(table, [at]) for at, (_, marks) in questions.items()
    ]
    header = [questions[at][0] if at in questions else name for at, name in enumerate(table.header)]
    items = replace(table, header=header).labels([*questions], "question")
    items, by_version = _versions_apart(table, layout, items, np.hstack(scores), qmatrix)
    return _log_of_rows(table, naming, [*questions], items, by_version)


def _versions_apart(
    table: Table, layout: Layout, items: Labels, scores: Ints, qmatrix: ItemPool | None
) -> tuple[Labels, Ints]:
    """Question 1 of version B is another item than that of version A, and is called `B-1`."""
    if not layout.version or (column := table.column("version", [layout.version])) is None:
        return items, scores
    which, versions = table.distinct(column)
    ids = [f"{version}-{item}".removeprefix("-") for version in versions for item in items]
    if len(versions) == 1 and (qmatrix is None or qmatrix.position.keys().isdisjoint(ids)):
        return items, scores
    apart = np.full((len(table), len(versions), len(items)), NO_ANSWER, np.int8)
    apart[np.arange(len(table)), which] = scores
    return np.array(ids, object), apart.reshape(len(table), -1)


def _log_of_rows(
    table: Table, naming: list[int], columns: list[int], items: Labels, scores: Ints
) -> Attempts:
    table.read_as("items", *columns)
    student, students = _students(table, naming)
    order = oldest_first(
        table, student, table.column("order", names.ORDER, lambda at: at not in columns)
    )
    scores = scores[order]
    row, item = np.nonzero(scores != NO_ANSWER)
    return Attempts(table.source, students, items, student[order][row], item, scores[row, item])


def _naming_columns(table: Table, scoring: Scoring, gapless: bool = False) -> list[int]:
    """The column of ids, or else those that make up a name."""

    def names_students(column: int) -> bool:
        answers = scoring.fits(table, column) and len(table) > len(table.distinct(column)[1]) + 1
        return not answers and (not gapless or bool(table.has_value(column).all()))

    column = table.column("student", names.STUDENT + names.FULL_NAME, names_students)
    parts = [table.slugs.index(key) for key in names.NAME_PARTS if key in table.slugs]
    parts = [at for at in parts if not scoring.fits(table, at)]
    if column is None:
        return parts
    # Beside a lone first name or surname, `Name` is the other one.
    return (
        sorted([*parts, column]) if len(parts) == 1 and table.slugs[column] == "name" else [column]
    )


def _students(table: Table, naming: list[int]) -> tuple[Ints, Labels]:
    if not naming:
        # An empty row is a student without answers, so that numbers match the user's rows.
        student = table.rows - table.header_row - 1
        return student, numbered(student[-1] + 1)
    table.read_as("student", *naming)
    return table.joined(naming).ids(len(table.header), "student")


def _first_column_of_ids(table: Table, scoring: Scoring, known: set[str]) -> list[int]:
    """The first column, if its name says nothing and it is unlike an item's."""
    _, texts = table.distinct(0)
    numbers_rows = table.slugs[0] in names.ROW_NUMBER and not scoring.fits(table, 0)
    if names.is_unnamed(table.header[0]) or numbers_rows:
        return [0]
    stems = [key.rstrip(digits) for key in table.slugs[:2]]
    # R calls a column of row names X, X1 or V1, also where its items are X2, X3 and so on.
    named_rows = len(texts) == len(table) and all(
        len(t) > 1 and number_in(t) is None for t in texts
    )
    in_series = stems[1:] == stems[:1] and stems[0] != table.slugs[0]
    in_series &= not (named_rows and scoring.options.key is None) and not _counts_rows(table, 0)
    if table.headed and (table.slugs[0] in known or in_series):
        return []
    # With a pass mark, every number would look like a score.
    plain = Scoring(scoring.options.model_copy(update={"pass_mark": None}))
    unknown = [text for text in texts[:100] if plain.score(text) == UNKNOWN]
    all_differ = len(texts) == len(table) and unknown
    strange = len(unknown) == len(texts[:100]) > A_CLASS and not scoring.fits(table, 0)
    # Beside the items that the user picked, any other question may come first.
    strange &= not (scoring.options.only_columns or scoring.options.scores)
    if table.slugs[0] in names.ABOUT_STUDENTS or not (all_differ or strange):
        return []
    note(f"{table.source}: the column {table.header[0]!r} is read as the students' ids.")
    return [0]


def _counts_rows(table: Table, column: int) -> bool:
    """Whether a column numbers the rows, and more of them than a scale has scores."""
    first = [number_in(text) for text in table.columns[column].slice(0, USUAL_TOP + 2).to_pylist()]
    return first in ([*range(USUAL_TOP + 2)], [*range(1, USUAL_TOP + 3)])


def _candidates(table: Table, scoring: Scoring, naming: list[int], picked: set[int]) -> list[int]:
    """Those of the `picked` columns that have no other role."""
    parts = [
        name for headers in scoring.options.named("student", "order").values() for name in headers
    ]
    taken = {*naming, *table.chosen.values(), *map(table.named, parts)}
    taken |= {0} if names.is_unnamed(table.header[0]) else set()
    return sorted(picked - taken)


def _without_answers(
    table: Table, scoring: Scoring, columns: list[int], key: Key | None
) -> set[int]:
    """The columns that the key does not have, or in which nothing is among the `scores`."""
    if key is not None:
        right = keys_for(key, [table.header[at] for at in columns])
        unkeyed = {at for at, own in zip(columns, right, strict=True) if not own}
        # Beside Q1 and Q2, a Q3 without a key is a mistake that the user must hear of.
        series = {table.slugs[at].rstrip(digits) for at in {*columns} - unkeyed}
        found = {at for at in unkeyed if table.slugs[at].rstrip(digits) not in series}
    elif scoring.options.scores and not scoring.options.only_columns:
        first = {at: table.distinct(at)[1][:100] for at in columns}
        found = {at for at in columns if max(map(scoring.score, first[at])) < WRONG}
        found = {at for at in found if table.has_value(at).any()}
    else:
        return set()
    # If that leaves nothing, the option is at fault, and scoring will say so.
    return (
        found
        if any(table.slugs[at] not in names.ABOUT_STUDENTS for at in {*columns} - found)
        else set()
    )


def _item_columns(
    table: Table, scoring: Scoring, rest: list[int], known: set[str], ruled_out: set[int]
) -> list[int]:
    """`known` holds the keys of the items in the Q-matrix, or that the user listed."""
    some_known = not known.isdisjoint(table.slugs)

    def no_item(at: int) -> bool:
        usual = table.slugs[at] in names.ABOUT_STUDENTS or table.header[at] in ("%", "#")
        usual |= bool(names.IRW_COVARIATE.fullmatch(table.header[at])) or at in ruled_out
        words = some_known and scoring.options.key is None and _holds_words(table, at, scoring)
        return table.slugs[at] not in known and (usual or words or _counts_rows(table, at))

    aside = [at for at in rest if no_item(at)]
    like_items = [at for at in aside if at not in ruled_out and scoring.fits(table, at)]
    plain = sorted({*rest} - {*aside})
    # Among Q1 and Q2 a column `class` is no item. Among `river` and `candle` it is one more word.
    in_series = len(_unnumbered(table, plain)) < len(plain) / 2
    if not (some_known or in_series) and (words := _more_words(table, like_items, plain)):
        note(
            f"{table.source}: these columns hold answers, so they are read as items: "
            f"{listing(table.header[at] for at in words)}. If not, put them in `ignore_columns`."
        )
        aside = [at for at in aside if at not in words]
    if aside:
        table.read_as(roles.UNUSED, *aside)
        left_out = listing(table.header[at] or f"column {at + 1}" for at in aside)
        cure = " To keep any, set `columns: {items: [HEADER]}`." * bool({*like_items} & {*aside})
        note(f"{table.source}: these columns are not read as items: {left_out}.{cure}")
    if len(aside) == len(rest):
        raise InputError(
            f"{table.source} has no column for an item, only {listing(map(repr, table.header))}. "
            "Give it a column for each item, or the columns student, item and correct."
        )
    return sorted({*rest} - {*aside})


def _unnumbered(table: Table, columns: list[int]) -> list[int]:
    return [at for at in columns if not any(map(str.isdigit, table.slugs[at]))]


def _note_odd_items(table: Table, scoring: Scoring, columns: list[int]) -> None:
    """An age, a flag or a total under a name of the user's own passes for an item."""
    unnumbered = _unnumbered(table, columns)
    odd = {*unnumbered} if len(unnumbered) < len(columns) / 2 else set()
    if scoring.polytomous or scoring.options.pass_mark:
        large = [at for at in columns if table.has_value(at).any() and not scoring.fits(table, at)]
        odd |= {*large} if len(large) < len(columns) and len(table) > A_CLASS else set()
    if odd:
        note(
            f"{table.source}: these columns are read as items, though their names or values are "
            f"unlike the others: {listing(table.header[at] for at in sorted(odd))}. If they are "
            "no items, put them in `ignore_columns`."
        )


def _more_words(table: Table, columns: list[int], plain: list[int]) -> list[int]:
    """Those of the columns that are neither a flag, nor a total of the `plain` ones."""
    if not columns:
        return []
    totals = sum(_figures(table, at) for at in plain)
    words = [at for at in columns if table.slugs[at] not in names.FLAGS]
    words = [at for at in words if not names.IRW_COVARIATE.fullmatch(table.header[at])]
    summing = {*names.TOTAL, "correct"}
    return [
        at
        for at in words
        if table.slugs[at] not in summing or (_figures(table, at) != totals).any()
    ]


def _figures(table: Table, column: int) -> Ints:
    which, texts = table.distinct(column)
    return np.array([number_in(text) or 0 for text in texts])[which]


def _holds_words(table: Table, column: int, scoring: Scoring) -> bool:
    given = [text for text in table.distinct(column)[1][:100] if scoring.score(text) != NO_ANSWER]
    return bool(given) and all(scoring.score(t) == UNKNOWN and number_in(t) is None for t in given)
