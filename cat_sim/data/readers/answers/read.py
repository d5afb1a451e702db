"""Tell which layout a file of responses has, and find the concepts that go with it."""

from dataclasses import replace
from string import digits

import numpy as np

from cat_sim.arrays import NO_ITEM
from cat_sim.data.dataset import Dataset
from cat_sim.data.numerals import number_in
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.readers.answers.attempts import Attempts
from cat_sim.data.readers.answers.keys import without_key_rows
from cat_sim.data.readers.answers.layouts import RESPONSES, Layout, knowledge_components, layout_of
from cat_sim.data.readers.answers.long import is_long, long_log
from cat_sim.data.readers.answers.model_coding import matched, reading_for
from cat_sim.data.readers.answers.scoring import Scoring
from cat_sim.data.readers.answers.wide import A_CLASS, export_log, wide_log
from cat_sim.data.readers.attributes import covariates_in, join_item_tables, join_student_table
from cat_sim.data.readers.qmatrix import named_after, one_concept, qmatrix_of
from cat_sim.data.tables import names
from cat_sim.data.tables.files import Source, read_table
from cat_sim.data.tables.ids import positions
from cat_sim.data.tables.sequences import unfolded
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note


def read_responses(
    responses: Source,
    qmatrix: Source | ItemPool | None,
    options: ReadOptions,
    model: ItemPool | None = None,
    ordered: bool = False,
) -> tuple[Attempts, Dataset]:
    """Every attempt, and the answers that count, with the students who gave none.

    The answers are coded as were those to the items of `qmatrix`, if it is a pool, or of `model`.
    If `ordered`, they come with any order that the file gives them. Answers to a pool's new items
    count for nothing, and are left out.
    """
    if isinstance(qmatrix, ItemPool) and qmatrix.new_items:
        log, whole = read_responses(responses, qmatrix.whole, options, model, ordered)
        return log, whole.on_items(replace(qmatrix, coding=whole.qmatrix.coding))
    model = qmatrix if isinstance(qmatrix, ItemPool) else model
    with reading_for(model, options) as merged:
        return _read(responses, qmatrix, merged, model, ordered)


def _read(
    responses: Source,
    qmatrix: Source | ItemPool | None,
    options: ReadOptions,
    model: ItemPool | None,
    ordered: bool,
) -> tuple[Attempts, Dataset]:
    headers: list[str] = []

    without_ids, pool = None, qmatrix if isinstance(qmatrix, ItemPool) else None
    if qmatrix is not None and not isinstance(qmatrix, ItemPool):
        table = read_table(qmatrix, "qmatrix", options)
        pool, has_ids = qmatrix_of(table.without(options.ignore_columns), options)
        headers = table.header
        without_ids = None if has_ids else table.source
    table = read_table(responses, "responses", options)
    present = {name.casefold() for name in (*headers, *table.header)}
    if absent := [n for n in options.ignore_columns if n.strip().casefold() not in present]:
        note(f"{table.source} has no column {listing(absent)}, which `ignore_columns` names.")

    table = unfolded(table, options)
    layout = layout_of(table.header, RESPONSES)
    table, key_rows = without_key_rows(layout.tidy(table), options)
    log, wide = _log_of(table, key_rows, layout, options, pool, model)
    if pool is not None and without_ids:
        pool = named_after(pool, log.items, without_ids, options.first_id, wide)
    if not isinstance(qmatrix, ItemPool) or pool is None:
        pool = _without_ignored(pool, log, options) if pool else log.qmatrix
        pool = log.scoring(pool or one_concept(log.items), _top_of_scale(options))
        pool = join_item_tables(pool, options)
        if pool.polytomous and not layout.question and model is None:
            _check_lowest(log, options)
    pool, reverse = matched(log, pool, model, options)
    options = options.model_copy(update={"reverse": reverse})
    if options.pass_mark and not pool.polytomous:
        _check_cut(log, options)
    log = log.reversing(options.reverse, pool) if options.reverse else log
    dataset = log.dataset(pool, options.attempts, ordered)
    if log.owners is not None:
        others = table.only(_no_items(table, log))
        dataset = replace(dataset, covariates=covariates_in(others, log.owners, log.students))
    if log.in_file_order and len(dataset.answers.item) < len(log.item):
        note(
            f"{log.source}: the order of the rows decides which of a student's attempts at an item "
            f"is the {options.attempts}. If a column tells, set `columns: {{order: HEADER}}`."
        )
    if options.scores and pool.polytomous and not isinstance(qmatrix, ItemPool):
        options = options.model_copy(update={"item_model": options.item_model or "graded"})
    return log, join_student_table(dataset, options)


def _log_of(
    table: Table,
    key_rows: Table | None,
    layout: Layout,
    options: ReadOptions,
    pool: ItemPool | None,
    model: ItemPool | None,
) -> tuple[Attempts, bool]:
    """The log, and whether each item had a column."""
    table = _with_roles(table, layout, options, pool)
    key_rows = key_rows and _with_roles(key_rows, layout, options, pool)
    options = options.model_copy(update={"time_unit": options.time_unit or layout.time_unit})

    bounded = bool(pool and pool.polytomous)
    graded = options.item_model in ("graded", "gpcm", "rasch") or len(options.scores) > 2
    graded = (graded or bool(model and model.polytomous)) and options.pass_mark is None
    scoring = Scoring(options, graded or bounded, layout.codes, bounded=bounded)
    if layout.question and options.layout != "long":
        return export_log(table, scoring, layout, pool), True
    if (layout.no_items and not options.layout) or not is_long(table, scoring):
        return wide_log(table, scoring, pool, layout, key_rows), True
    if options.only_columns:
        raise InputError(
            f"{table.source} has a row for each answer, so `only_columns` has no columns to pick. "
            "Remove it or, if there is a row for each student, set `layout: wide`.",
            option="layout",
        )
    if table.find(names.ITEM) is None:
        table = table.with_roles(options.named("item"))
    return long_log(table, scoring, pool is None, key_rows), False


def _with_roles(table: Table, layout: Layout, options: ReadOptions, pool: ItemPool | None) -> Table:
    """The columns in use, with the roles that the user gives them, and then the layout."""
    named = options.named("student", "item", "correct", "seconds", "order", "concept")
    # The items' ids and concepts may have been named for the Q-matrix or the bank.
    table = table.without(options.ignore_columns)
    table = table.with_roles(named, optional=("item", "concept") if pool else ())
    usual = {role: header.split(" + ") for role, header in layout.columns.items()}
    if "concept" not in table.chosen and layout.columns and (kc := knowledge_components(table)):
        usual["concept"] = [kc]
    return table.with_roles(usual, optional=usual)


def _top_of_scale(options: ReadOptions) -> int:
    """Every item has all the answers in words. Marks in numbers may differ from item to item."""
    in_words = any(number_in(text) is None for text in options.scores)
    return len(options.scores) - 1 if in_words and options.pass_mark is None else 1


def _check_lowest(log: Attempts, options: ReadOptions) -> None:
    """A scale that is coded from 1 would give every item a score that no one can get."""
    if options.lowest_score or options.scores or len(log.students) <= A_CLASS:
        return
    if (lowest := log.correct.min()) > 0:
        raise InputError(
            f"{log.source}: no one has the score 0 on any item. If the scores are coded from "
            f"{lowest}, set `lowest_score: {lowest}`. If they start at 0 all the same, set "
            f"`scores: {[*range(int(log.correct.max()) + 1)]}`.",
            option="lowest_score",
        )


def _no_items(table: Table, log: Attempts) -> list[int]:
    """The columns that were not read. Beside Q1 and Q2, a Q7 that was left out is still an item."""
    stems = {item.rstrip(digits) for item in log.items if item[-1].isdigit()}
    unread = [(at, name) for at, name in enumerate(table.header) if name not in log.read]
    return [at for at, name in unread if name.rstrip(digits) not in stems]


def _check_cut(log: Attempts, options: ReadOptions) -> None:
    if options.reverse:
        raise InputError(
            f"{log.source}: `reverse` cannot go with `pass_mark`, which has already cut the scores "
            "in two. Reverse these items in the file, or remove `pass_mark` and keep the "
            "scores with `item_model: graded`.",
            option="item_model",
        )
    asked, right = np.bincount(log.item), np.bincount(log.item, log.correct)
    if len(unreached := np.flatnonzero((asked > A_CLASS) & (right == 0))):
        note(
            f"{log.source}: no one reaches the `pass_mark` of {options.pass_mark:g} on these "
            f"items, so all their answers count as wrong: {listing(log.items[unreached])}. If "
            "they have fewer marks, lower it, or keep the scores with `item_model: gpcm`."
        )


def _without_ignored(qmatrix: ItemPool, log: Attempts, options: ReadOptions) -> ItemPool:
    """An item whose column is left out must not come back, uncalibrated, on a worksheet."""
    if options.only_columns:
        place = positions(log.items, qmatrix.items)
        if len(picked := np.unique(place[place != NO_ITEM])):
            qmatrix = qmatrix.take(picked)
            used = qmatrix.needs.any(axis=0)
            return replace(qmatrix, concepts=qmatrix.concepts[used], needs=qmatrix.needs[:, used])
    ignored = {name.strip().casefold() for name in options.ignore_columns}
    ignored -= {item.casefold() for item in log.items}
    return qmatrix.take(np.flatnonzero([item.casefold() not in ignored for item in qmatrix.items]))
