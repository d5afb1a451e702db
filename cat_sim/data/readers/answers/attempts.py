"""Every attempt that a file lists, which of them came first, and how they become a dataset."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.data.tables import names
from cat_sim.data.tables.ids import match_ids, natural_order
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import parse_dates
from cat_sim.errors import InputError, listing, suggestion


@dataclass(frozen=True, eq=False)
class Attempts:
    """Every attempt at an item, oldest first. `student` and `item` point into the distinct ids."""

    source: str
    students: Labels
    items: Labels
    student: Ints
    item: Ints
    correct: Ints
    seconds: Floats | None = None
    pool: ItemPool | None = None
    """The items with their concepts, if the file itself gives those."""
    in_file_order: bool = False
    """Whether each attempt has a row, and no column tells their order."""
    student_of_row: Ints | None = None
    """The student of each of the table's rows, unless some rows were left out."""
    headers: frozenset[str] = frozenset()
    """The headers of the columns that were read."""
    key: dict[str, tuple[str, ...]] | None = None
    """Each item's right options, if the file held the options that students chose."""
    read_order: Callable[[], Floats | None] = lambda: None
    """Reads the column that puts all the attempts in order, which is slow and seldom needed."""

    def dataset(self, pool: ItemPool, keep: str = "first", ordered: bool = False) -> Dataset:
        """Keep each student's first or last attempt at each item, and if `ordered` its time."""
        numbers = match_ids(self.items, pool.items)
        answered = np.bincount(self.item, minlength=len(self.items)) > 0
        if len(unknown := self.items[answered & (numbers == NO_ITEM)]):
            advice, option = self._advise_on_unknown(set(unknown), pool)
            raise InputError(
                f"{self.source}: no concepts are known for item "
                f"{listing(unknown[natural_order(unknown)])}. The Q-matrix, bank or model has the "
                f"items {listing(pool.items, 3)}. {advice}",
                option=option,
            )
        self._check_scores(pool.top_scores[numbers])
        order = natural_order(self.students)
        cells = np.argsort(order)[self.student] * len(pool) + numbers[self.item]
        kept = _one_attempt_each(cells, keep)
        cells = cells[kept]
        starts = np.searchsorted(cells, np.arange(len(order) + 1) * len(pool))
        answers = Answers(starts, cells % len(pool), self.correct[kept])
        seconds = None if self.seconds is None else self.seconds[kept]
        times = self.read_order() if ordered else None
        times = None if times is None else times[kept]
        return Dataset(self.students[order], pool, answers, seconds, order=times)

    def answered(self, dataset: Dataset) -> Dataset:
        """Keep those students of this file's `dataset` who answered anything."""
        if not len(self.item):
            raise InputError(
                f"{self.source} holds no answers: every cell is empty or has a `missing` code.",
                option="missing",
            )
        counts = dataset.answers.counts
        return dataset if counts.all() else dataset.take(np.flatnonzero(counts))

    def count_categories(self, pool: ItemPool, least_top: int) -> ItemPool:
        """Give each of a pool's items the scores up to its highest here, or up to `least_top`."""
        if self.correct.max(initial=least_top) <= 1:
            return pool
        numbers = match_ids(self.items, pool.items)[self.item]
        tops = np.full(len(pool), least_top, np.int64)
        np.maximum.at(tops, numbers[numbers != NO_ITEM], self.correct[numbers != NO_ITEM])
        return pool.with_top_scores(tops)

    def with_reversed(self, items: tuple[str, ...], pool: ItemPool) -> "Attempts":
        """Count the scores of these items from the other end of their scale."""
        named = np.array([*dict.fromkeys(items)], object)
        chosen = match_ids(named, self.items)
        if len(unknown := named[(chosen == NO_ITEM) & (match_ids(named, pool.items) == NO_ITEM)]):
            raise InputError(
                f"{self.source} has no item '{unknown[0]}', which `reverse` names. "
                f"{suggestion(unknown[0], self.items)}",
                option="reverse",
            )
        numbers = match_ids(self.items, pool.items)[self.item]
        mirrored = pool.top_scores[numbers].astype(np.int16) - self.correct
        # A score above the top stays as it is, so that its refusal can quote it.
        reverse = np.isin(self.item, chosen) & (mirrored >= 0)
        return replace(self, correct=np.where(reverse, mirrored, self.correct).astype(np.int8))

    def _check_scores(self, tops: Ints) -> None:
        if self.correct.max(initial=0) > 1 and (above := self.correct > tops[self.item]).any():
            at = above.argmax()
            item, top = self.item[at], tops[self.item[at]]
            raise InputError(
                f"{self.source}: student {self.students[self.student[at]]!r} has the score "
                f"{self.correct[at]} on item {self.items[item]!r}, whose scores in the bank or "
                f"model go from 0 to {top}. Correct it, or list the code under `missing`. "
                "If scores are coded from 1, set `lowest_score: 1`.",
                option="lowest_score",
            )

    def _advise_on_unknown(self, unknown: set[str], pool: ItemPool) -> tuple[str, str | None]:
        """Guess why the pool lacks these items. Return a sentence, and any option that it names."""
        known, concepts = set(pool.items), set(pool.concepts)
        if {text.lstrip("0") for text in unknown} <= {text.lstrip("0") for text in known}:
            advice = "Ids are text, so 007 is not 7: restore the zeros that a spreadsheet dropped."
            return advice, None
        if unknown in ({"0"}, {str(len(known))}) and "1" in known:
            advice = "If those are numbered by their rows, set `first_id` to the first row's id."
            return advice, "first_id"
        if len(unknown) == len(self.items):
            if unknown <= concepts:
                return "The Q-matrix is transposed: give it a row for each item.", None
            if set(self.students) == concepts:
                return "The responses and the Q-matrix are swapped: exchange them.", None
            if set(self.students) == known:
                return "The responses may be transposed: give them a row for each student.", None
        return (
            "Add the missing ones there, below a header, or remove their answers "
            "(`ignore_columns` in a wide file).",
            "ignore_columns",
        )


def oldest_first(table: Table, group: Ints, column: int | None) -> Ints | slice:
    """Order the rows so that those of each `group` follow the times in `column`.

    Only the times of repeated groups are read, so a file without repeats may have any dates.
    """
    has_time = "time" in table.slugs and "order" not in table.chosen
    if (column is None and not has_time) or not (repeated := _is_repeated(group)).any():
        return slice(None)
    if has_time and (column is None or table.slugs[column] == "date"):
        # A column `time` may as well hold the time taken.
        order = "time" if column is None else f"[{table.header[column]}, time]"
        table.note(
            "the column 'time' is not used to tell which attempt came first. If it should be, "
            f"set `columns: {{order: {order}}}`."
        )
    if column is None:
        return slice(None)
    times = np.zeros(len(table))
    times[repeated] = _read_times(table.where(repeated), column)
    return np.argsort(times, kind="stable")


def read_order(table: Table, column: int | None, rows: Ints) -> Floats | None:
    """Read numbers that put these rows in order, if `column` has any. A gap counts as earliest."""
    if column is None:
        return None
    try:
        return np.nan_to_num(_read_times(table, column)[rows], nan=-np.inf)
    except InputError:
        table.note(
            f"the column {table.header[column]!r} cannot be read as times, so the answers that "
            "are held out are random ones. Write them as 2025-01-31 14:05."
        )
        return None


def _read_times(table: Table, column: int) -> Floats:
    with suppress(InputError):
        return table.numbers(column, "")
    which, texts = table.factorize(column)
    given = np.array([text.lower() not in (*names.MISSING, "-") for text in texts])
    readings = [times for times in parse_dates(texts) if np.isfinite(times[given]).all()]
    orders = [np.argsort(times, kind="stable") for times in readings]
    if readings and np.array_equal(orders[0], orders[-1]):
        return readings[0][which]
    cause = "may have the day or the month first" if readings else "cannot all be read as dates"
    problem = (
        f"times such as {table.quoted(0, column)} {cause}, and they decide which attempt "
        "counts. Write them as 2025-01-31 14:05, set `columns: {order: HEADER}`, or put this "
        "one under `ignore_columns` to follow the order of the rows."
    )
    raise table.error(0, column, problem, "columns")


def _is_repeated(values: Ints) -> Mask:
    """Mark the values that come more than once. On a sorted log, pandas is eight times slower."""
    order = np.argsort(values)
    same = np.diff(values[order]) == 0
    repeated = np.zeros(len(values), bool)
    repeated[order[1:][same]] = repeated[order[:-1][same]] = True
    return repeated


def _one_attempt_each(cells: Ints, keep: str) -> Ints:
    """Return the position of the first or last entry of each cell, in the order of the cells."""
    order = np.argsort(cells)  # A stable sort would take several times as long.
    cells = cells[order]
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1])[: len(order)])
    if len(starts) == len(order):
        return order
    return (np.minimum if keep == "first" else np.maximum).reduceat(order, starts)
