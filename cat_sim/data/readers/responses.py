"""Tell which layout a file of responses has, and find the concepts that go with it."""

from dataclasses import replace
from string import digits

import numpy as np

from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.data.readers import names
from cat_sim.data.readers.covariates import covariates_in
from cat_sim.data.readers.descriptions import described_dataset, described_pool
from cat_sim.data.readers.formats import Source, read_table
from cat_sim.data.readers.layouts import RESPONSES, layout_of
from cat_sim.data.readers.log import Log
from cat_sim.data.readers.long import is_long, long_log
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.qmatrix import named_after, one_concept, qmatrix_of
from cat_sim.data.readers.scores import Scoring
from cat_sim.data.readers.table import Table
from cat_sim.data.readers.wide import A_CLASS, export_log, wide_log
from cat_sim.errors import InputError, listing, note


def read_responses(
    responses: Source, qmatrix: Source | ItemPool | None, options: ReadOptions
) -> tuple[Log, Dataset]:
    """Every attempt, and the answers that count, with the students who gave none."""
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

    log, wide = _log_of(table.without(options.ignore_columns), options, pool)
    if pool is not None and without_ids:
        pool = named_after(pool, log.items, without_ids, options.first_id, wide)
    if not isinstance(qmatrix, ItemPool) or pool is None:
        pool = _without_ignored(pool, log, options) if pool else log.qmatrix
        pool = described_pool(log.scoring(pool or one_concept(log.items)), options)
    if options.pass_mark and not pool.polytomous:
        _check_cut(log, options)
    log = log.reversing(options.reverse, pool) if options.reverse else log
    dataset = log.dataset(pool, options.attempts)
    if log.owners is not None:
        others = table.only(_no_items(table, log))
        dataset = replace(dataset, covariates=covariates_in(others, log.owners, log.students))
    if log.in_file_order and len(dataset.answers.item) < len(log.item):
        note(
            f"{log.source}: the order of the rows decides which of a student's attempts at an item "
            f"is the {options.attempts}. If a column tells, set `columns: {{order: HEADER}}`."
        )
    return log, described_dataset(dataset, options)


def _log_of(table: Table, options: ReadOptions, pool: ItemPool | None) -> tuple[Log, bool]:
    """The log, and whether each item had a column."""
    layout = layout_of(table.header, RESPONSES)
    named = options.named("student", "item", "correct", "seconds", "order", "concept")
    # The items' ids and concepts may have been named for the Q-matrix or the bank.
    for_others = ("item", "concept") if pool else ()
    table = table.choosing(named, for_others)
    usual = {role: header.split(" + ") for role, header in layout.columns.items()}
    table = table.choosing(usual, optional=usual)

    graded = options.item_model in ("graded", "gpcm", "rasch") and options.pass_mark is None
    scoring = Scoring(options, graded or bool(pool and pool.polytomous), layout.codes)
    if layout.question and options.layout != "long":
        return export_log(table, scoring, layout), True
    if not is_long(table, scoring):
        return wide_log(table, scoring, pool), True
    if table.find(names.ITEM) is None:
        table = table.choosing(options.named("item"))
    return long_log(table, scoring, with_concepts=pool is None), False


def _no_items(table: Table, log: Log) -> list[int]:
    """The columns that were not read. Beside Q1 and Q2, a Q7 that was left out is still an item."""
    stems = {item.rstrip(digits) for item in log.items if item[-1].isdigit()}
    unread = [(at, name) for at, name in enumerate(table.header) if name not in log.read]
    return [at for at, name in unread if name.rstrip(digits) not in stems]


def _check_cut(log: Log, options: ReadOptions) -> None:
    if options.reverse:
        raise InputError(
            f"{log.source}: `reverse` cannot go with `pass_mark`, which has already cut the scores "
            "in two. Reverse these items in the file, or keep the scores with "
            "`item_model: graded`.",
            option="reverse",
        )
    asked, right = np.bincount(log.item), np.bincount(log.item, log.correct)
    if len(unreached := np.flatnonzero((asked > A_CLASS) & (right == 0))):
        note(
            f"{log.source}: no one reaches the `pass_mark` of {options.pass_mark:g} on these "
            f"items, so all their answers count as wrong: {listing(log.items[unreached])}. If "
            "they have fewer marks, lower it, or keep the scores with `item_model: gpcm`."
        )


def _without_ignored(qmatrix: ItemPool, log: Log, options: ReadOptions) -> ItemPool:
    """An item whose column is left out must not come back, uncalibrated, on a worksheet."""
    ignored = {name.strip().casefold() for name in options.ignore_columns}
    ignored -= {item.casefold() for item in log.items}
    return qmatrix.take(np.flatnonzero([item.casefold() not in ignored for item in qmatrix.items]))
