"""From a file of responses, and perhaps a Q-matrix, to a `Dataset`."""

from dataclasses import replace
from string import digits

import numpy as np

from cat_sim.arrays import NO_ITEM
from cat_sim.data.dataset import Dataset
from cat_sim.data.numerals import number_in
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import DEFAULTS, ReadOptions
from cat_sim.data.readers.answers.attempts import Attempts
from cat_sim.data.readers.answers.keys import split_key_rows
from cat_sim.data.readers.answers.layouts import (
    RESPONSES,
    ExportLayout,
    default_kc_model,
    layout_of,
)
from cat_sim.data.readers.answers.long import is_long, read_long
from cat_sim.data.readers.answers.model_coding import options_for_model, record_coding
from cat_sim.data.readers.answers.scoring import Scoring
from cat_sim.data.readers.answers.wide import FEW_STUDENTS, read_quiz, read_wide
from cat_sim.data.readers.attributes import join_item_tables, join_student_table, read_covariates
from cat_sim.data.readers.qmatrix import name_items, read_qmatrix, unidimensional_pool
from cat_sim.data.tables import names
from cat_sim.data.tables.files import Source, read_table
from cat_sim.data.tables.ids import match_ids
from cat_sim.data.tables.sequences import explode_lists
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

_MANY_ONES = 10
"""Where so many answers have the second score, a scale from 0 nearly always has a 0 too."""


def read_dataset(
    responses: Source, qmatrix: Source | ItemPool | None = None, options: ReadOptions | None = None
) -> Dataset:
    """Read students' answers, and the concepts that their items need.

    Args:
        responses: The path of a CSV, xlsx, Parquet, JSON or SPSS file, or a DataFrame. It has a
            row for each student or for each answer, or is the export of a known program.
        qmatrix: A path or a DataFrame with each item's concepts. By default these come from the
            responses, or else there is one concept. It may also be the `ItemPool` of a model or a
            bank. Then the items keep its order, its coding fills in what `options` leave out, and
            students without answers are kept.
        options: How to read the files, where they leave doubt.

    Returns:
        One answer for each student and item that they answered. Students and items are in natural
        order, in which `Q2` comes before `Q10`. Students without answers are left out.

    Raises:
        InputError: If a file cannot be read with certainty. The message names the place, and the
            option or the correction that settles it.

    Example:
        >>> import pandas as pd
        >>> marks = pd.DataFrame({"student": ["ann", "bo"], "Q1": [1, 0], "Q2": [1, 9]})
        >>> data = cat_sim.read_dataset(marks, options=cat_sim.ReadOptions(missing=9))
        >>> data.pool.items.tolist(), data.answers.counts.tolist()
        (['Q1', 'Q2'], [2, 1])
    """
    attempts, dataset = read_responses(responses, qmatrix, options or DEFAULTS)
    return dataset if isinstance(qmatrix, ItemPool) else attempts.answered(dataset)


def read_responses(
    responses: Source,
    qmatrix: Source | ItemPool | None,
    options: ReadOptions,
    model: ItemPool | None = None,
    ordered: bool = False,
) -> tuple[Attempts, Dataset]:
    """Return every attempt, and the dataset of those that count, which has every student.

    The coding is that of `qmatrix`, if it is a pool, or else that of `model`. If `ordered`, the
    dataset has any order that the file gives. Answers to a pool's new items are left out.
    """
    if isinstance(qmatrix, ItemPool) and qmatrix.new_items:
        attempts, dataset = read_responses(
            responses, qmatrix.including_new, options, model, ordered
        )
        return attempts, dataset.on_items(replace(qmatrix, coding=dataset.pool.coding))
    model = qmatrix if isinstance(qmatrix, ItemPool) else model
    with options_for_model(model, options) as merged:
        return _read(responses, qmatrix, merged, model, ordered)


def _read(
    responses: Source,
    qmatrix: Source | ItemPool | None,
    options: ReadOptions,
    model: ItemPool | None,
    ordered: bool,
) -> tuple[Attempts, Dataset]:
    pool = given = qmatrix if isinstance(qmatrix, ItemPool) else None
    other_headers, without_ids = list[str](), None
    if qmatrix is not None and not isinstance(qmatrix, ItemPool):
        table = read_table(qmatrix, "qmatrix", options)
        pool, has_ids = read_qmatrix(table.without(options.ignore_columns), options)
        other_headers, without_ids = table.header, None if has_ids else table.source
    table = read_table(responses, "responses", options)
    present = {name.casefold() for name in (*other_headers, *table.header)}
    if absent := [n for n in options.ignore_columns if n.strip().casefold() not in present]:
        note(f"{table.source} has no column {listing(absent)}, which `ignore_columns` names.")

    table = explode_lists(table, options)
    layout = layout_of(table.header, RESPONSES)
    table, key_rows = split_key_rows(layout.tidy(table), options)
    attempts, wide = _read_attempts(table, key_rows, layout, options, pool, model)

    if pool is not None and without_ids:
        pool = name_items(pool, attempts.items, without_ids, options.first_id, wide)
    pool = given or _complete_pool(pool, attempts, options)
    if (model or pool).polytomous and (model or not layout.question):
        _check_lowest_score(attempts, options, for_model=model is not None)
    pool, reverse = record_coding(attempts, pool, model, options)
    if options.pass_mark and not pool.polytomous:
        _check_pass_mark(attempts, options.pass_mark, reverse)
    attempts = attempts.with_reversed(reverse, pool) if reverse else attempts

    dataset = attempts.dataset(pool, options.attempts, ordered)
    if attempts.student_of_row is not None:
        others = table.only(_other_columns(table, attempts))
        covariates = read_covariates(others, attempts.student_of_row, attempts.students)
        dataset = replace(dataset, covariates=covariates)
    if attempts.in_file_order and len(dataset.answers.item) < len(attempts.item):
        table.note(
            "the order of the rows decides which of a student's attempts at an item is the "
            f"{options.attempts}. If a column tells, set `columns: {{order: HEADER}}`."
        )
    dataset = join_student_table(dataset, options)
    if options.scores and pool.polytomous and given is None:
        dataset = replace(dataset, item_model=options.item_model or "graded")
    return attempts, dataset


def _read_attempts(
    table: Table,
    key_rows: Table | None,
    layout: ExportLayout,
    options: ReadOptions,
    pool: ItemPool | None,
    model: ItemPool | None,
) -> tuple[Attempts, bool]:
    """Return the attempts, and whether each item had a column."""
    table = _assign_roles(table, layout, options, pool)
    key_rows = key_rows and _assign_roles(key_rows, layout, options, pool)
    options = options.model_copy(update={"time_unit": options.time_unit or layout.time_unit})

    bounded = bool(pool and pool.polytomous)
    graded = options.item_model in ("graded", "gpcm", "rasch") or len(options.scores) > 2
    graded = (graded or bool(model and model.polytomous)) and options.pass_mark is None
    scoring = Scoring(options, graded or bounded, layout.codes, bounded=bounded)
    if layout.question and options.layout != "long":
        return read_quiz(table, scoring, layout, pool), True
    if (layout.no_items and not options.layout) or not is_long(table, scoring):
        return read_wide(table, scoring, layout, pool, key_rows), True
    if options.only_columns:
        raise InputError(
            f"{table.source} has a row for each answer, so `only_columns` has no columns to pick. "
            "Remove it or, if there is a row for each student, set `layout: wide`.",
            option="layout",
        )
    if table.find(names.ITEM) is None:
        table = table.with_roles(options.named("item"))
    return read_long(table, scoring, pool is None, key_rows), False


def _assign_roles(
    table: Table, layout: ExportLayout, options: ReadOptions, pool: ItemPool | None
) -> Table:
    """Drop the ignored columns, and give out the roles: first the user's, then the layout's."""
    named = options.named("student", "item", "correct", "seconds", "order", "concept")
    table = table.without(options.ignore_columns)
    # The items' ids and concepts may have been named for the Q-matrix or the bank.
    table = table.with_roles(named, optional=("item", "concept") if pool else ())
    usual = {role: header.split(" + ") for role, header in layout.columns.items()}
    if "concept" not in table.chosen and layout.columns and (header := default_kc_model(table)):
        usual["concept"] = [header]
    return table.with_roles(usual, optional=usual)


def _complete_pool(pool: ItemPool | None, attempts: Attempts, options: ReadOptions) -> ItemPool:
    """Build the pool from any Q-matrix, the scores that were given and the user's item tables."""
    pool = _drop_ignored_items(pool, attempts, options) if pool else attempts.pool
    pool = pool or unidimensional_pool(attempts.items)
    # Every item has all the answers in words. Marks in numbers may differ from item to item.
    in_words = any(number_in(text) is None for text in options.scores)
    least_top = len(options.scores) - 1 if in_words and options.pass_mark is None else 1
    return join_item_tables(attempts.count_categories(pool, least_top), options)


def _drop_ignored_items(pool: ItemPool, attempts: Attempts, options: ReadOptions) -> ItemPool:
    """Drop from a Q-matrix the items whose columns were left out, so that no test asks them."""
    if options.only_columns:
        numbers = match_ids(attempts.items, pool.items)
        if len(picked := np.unique(numbers[numbers != NO_ITEM])):
            pool = pool.take(picked)
            used = pool.needs.any(axis=0)
            return replace(pool, concepts=pool.concepts[used], needs=pool.needs[:, used])
    ignored = {name.strip().casefold() for name in options.ignore_columns}
    ignored -= {item.casefold() for item in attempts.items}
    return pool.take(np.flatnonzero([item.casefold() not in ignored for item in pool.items]))


def _check_lowest_score(attempts: Attempts, options: ReadOptions, for_model: bool) -> None:
    """Question polytomous answers without a 0: coded from 1, every score would be one too high.

    They are refused if chance is no likely reason, and otherwise get a note. A calibration needs
    the lowest score of any class, whereas a few students whom a model scores may all do well.
    """
    scores = attempts.correct
    stated = "lowest_score" in options.model_fields_set or options.scores
    if stated or not len(scores) or scores.min() == 0:
        return
    many_ones = np.count_nonzero(scores == 1) >= _MANY_ONES
    refuse = many_ones if for_model else len(attempts.students) > FEW_STUDENTS
    start = scores.min() if refuse else 1
    problem = (
        f"{attempts.source}: no answer is a 0, which is the lowest score. If the scores are coded "
        f"from {start}, set `lowest_score: {start}`. If not, set `lowest_score: 0`."
    )
    if refuse:
        raise InputError(problem, option="lowest_score")
    note(problem)


def _check_pass_mark(attempts: Attempts, pass_mark: float, reverse: tuple[str, ...]) -> None:
    if reverse:
        raise InputError(
            f"{attempts.source}: `reverse` cannot go with `pass_mark`, which has already cut the "
            "scores in two. Reverse these items in the file, or remove `pass_mark` and keep the "
            "scores with `item_model: graded`.",
            option="item_model",
        )
    asked, right = np.bincount(attempts.item), np.bincount(attempts.item, attempts.correct)
    if len(unreached := np.flatnonzero((asked > FEW_STUDENTS) & (right == 0))):
        note(
            f"{attempts.source}: no one reaches the `pass_mark` of {pass_mark:g} on these items, "
            f"so all their answers count as wrong: {listing(attempts.items[unreached])}. If they "
            "have fewer marks, lower it, or keep the scores with `item_model: gpcm`."
        )


def _other_columns(table: Table, attempts: Attempts) -> list[int]:
    """List the columns that may be covariates. Beside Q1 and Q2, an ignored Q7 is still an item."""
    stems = {item.rstrip(digits) for item in attempts.items if item[-1].isdigit()}
    unread = [(at, name) for at, name in enumerate(table.header) if name not in attempts.headers]
    return [at for at, name in unread if name.rstrip(digits) not in stems]
