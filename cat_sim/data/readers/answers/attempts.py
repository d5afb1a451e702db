"""Answers as a file lists them, and how they become a dataset."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool
from cat_sim.data.tables import names
from cat_sim.data.tables.ids import natural_order, positions
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import parse_dates
from cat_sim.errors import InputError, listing, note, suggestion


@dataclass(frozen=True, eq=False)
class Attempts:
    """Every attempt, oldest first. `student` and `item` point into the distinct ids."""

    source: str
    students: Labels
    items: Labels
    student: Ints
    item: Ints
    correct: Ints
    seconds: Floats | None = None
    qmatrix: ItemPool | None = None
    """The concepts, where the file itself gives them."""
    in_file_order: bool = False
    """A row for each attempt, and no column that tells their order."""
    owners: Ints | None = None
    """The student of each of the file's rows, unless some rows were left out."""
    read: frozenset[str] = frozenset()
    """The headers of the columns that hold ids, answers and times."""
    key: dict[str, tuple[str, ...]] | None = None
    """Item -> its right options, where the file held the options that students chose."""
    times: Callable[[], Floats | None] = lambda: None
    """Reads the column that puts all the attempts in order. That is slow, and seldom needed."""

    def dataset(self, qmatrix: ItemPool, attempts: str = "first", ordered: bool = False) -> Dataset:
        """One answer for each student and item. If `ordered`, with any order that the file has."""
        place = positions(self.items, qmatrix.items)
        answered = np.bincount(self.item, minlength=len(self.items)) > 0
        if len(unknown := self.items[answered & (place == NO_ITEM)]):
            cure, option = self._cure(set(unknown), qmatrix)
            raise InputError(
                f"{self.source}: no concepts are known for item "
                f"{listing(unknown[natural_order(unknown)])}. The Q-matrix, bank or model has the "
                f"items {listing(qmatrix.items, 3)}. {cure}",
                option=option,
            )
        self._check_scores(qmatrix.top_scores[place])
        order = natural_order(self.students)
        width = len(qmatrix.items)
        cells = np.argsort(order)[self.student] * width + place[self.item]
        kept = _one_attempt_each(cells, attempts)
        cells = cells[kept]
        starts = np.searchsorted(cells, np.arange(len(order) + 1) * width)
        answers = Answers(starts, cells % width, self.correct[kept])
        seconds = None if self.seconds is None else self.seconds[kept]
        times = self.times() if ordered else None
        times = None if times is None else times[kept]
        return Dataset(self.students[order], qmatrix, answers, seconds, order=times)

    def answered(self, dataset: Dataset) -> Dataset:
        """The students of this log's `dataset` who answered anything."""
        if not len(self.item):
            raise InputError(
                f"{self.source} holds no answers: every cell is empty or has a `missing` code.",
                option="missing",
            )
        counts = dataset.answers.counts
        return dataset if counts.all() else dataset.take(np.flatnonzero(counts))

    def scoring(self, qmatrix: ItemPool, least_top: int = 1) -> ItemPool:
        """The pool, with as many categories for each item as its highest score here needs."""
        if self.correct.max(initial=least_top) <= 1:
            return qmatrix
        place = positions(self.items, qmatrix.items)[self.item]
        tops = np.full(len(qmatrix), least_top, np.int64)
        np.maximum.at(tops, place[place != NO_ITEM], self.correct[place != NO_ITEM])
        return replace(qmatrix, categories=tops + 1)

    def reversing(self, items: tuple[str, ...], qmatrix: ItemPool) -> "Attempts":
        """With the scores of these items counted from the other end of their scale."""
        listed = np.array([*dict.fromkeys(items)], object)
        chosen = positions(listed, self.items)
        if len(unknown := listed[(chosen == NO_ITEM) & (positions(listed, qmatrix.items) < 0)]):
            raise InputError(
                f"{self.source} has no item '{unknown[0]}', which `reverse` names. "
                f"{suggestion(unknown[0], self.items)}",
                option="reverse",
            )
        place = positions(self.items, qmatrix.items)[self.item]
        mirrored = qmatrix.top_scores[place].astype(np.int16) - self.correct
        # A score above the top stays, to be refused as the file has it.
        turned = np.isin(self.item, chosen) & (mirrored >= 0)
        return replace(self, correct=np.where(turned, mirrored, self.correct).astype(np.int8))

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

    def _cure(self, unknown: set[str], qmatrix: ItemPool) -> tuple[str, str | None]:
        """A sentence, and the option that it advises."""
        known, concepts = set(qmatrix.items), set(qmatrix.concepts)
        if {text.lstrip("0") for text in unknown} <= {text.lstrip("0") for text in known}:
            cure = "Ids are text, so 007 is not 7: restore the zeros that a spreadsheet dropped."
            return cure, None
        if unknown in ({"0"}, {str(len(known))}) and "1" in known:
            cure = "If those are numbered by their rows, set `first_id` to the first row's id."
            return cure, "first_id"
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


def _one_attempt_each(cells: Ints, attempts: str) -> Ints:
    """The position of the first or last entry of each cell, in the order of the cells."""
    order = np.argsort(cells)  # A stable sort would take several times as long.
    cells = cells[order]
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1])[: len(order)])
    if len(starts) == len(order):
        return order
    return (np.minimum if attempts == "first" else np.maximum).reduceat(order, starts)


def oldest_first(table: Table, subject: Ints, column: int | None) -> Ints | slice:
    """An order of the rows, by `column`, that is right among those with the same `subject`.

    Only their times are read, so a file without repeats may write its dates in any way.
    """
    clock = "time" in table.slugs and "order" not in table.chosen
    if (column is None and not clock) or not (repeated := _repeated(subject)).any():
        return slice(None)
    if clock and (column is None or table.slugs[column] == "date"):
        # It may as well hold the time taken.
        both = "time" if column is None else f"[{table.header[column]}, time]"
        note(
            f"{table.source}: the column 'time' is not used to tell which attempt came first. If "
            f"it should be, set `columns: {{order: {both}}}`."
        )
    if column is None:
        return slice(None)
    times = np.zeros(len(table))
    times[repeated] = _times(table.where(repeated), column)
    return np.argsort(times, kind="stable")


def times_of(table: Table, column: int | None, rows: Ints) -> Floats | None:
    """Numbers that put these rows in order, where `column` has them. A gap counts as earliest."""
    if column is None:
        return None
    try:
        return np.nan_to_num(_times(table, column)[rows], nan=-np.inf)
    except InputError:
        note(
            f"{table.source}: the column {table.header[column]!r} cannot be read as times, so the "
            "answers that are held out are random ones. Write them as 2025-01-31 14:05."
        )
        return None


def _repeated(values: Ints) -> Mask:
    order = np.argsort(values)
    ordered = values[order]
    same = ordered[1:] == ordered[:-1]
    repeated = np.zeros(len(values), bool)
    repeated[order[1:][same]] = repeated[order[:-1][same]] = True
    return repeated


def _times(table: Table, column: int) -> Floats:
    with suppress(InputError):
        return table.numbers(column, "")
    which, texts = table.distinct(column)
    given = np.array([text.lower() not in (*names.MISSING, "-") for text in texts])
    read = [times for times in parse_dates(texts) if np.isfinite(times[given]).all()]
    orders = [np.argsort(times, kind="stable") for times in read]
    if read and np.array_equal(orders[0], orders[-1]):
        return read[0][which]
    problem = "may have the day or the month first" if read else "cannot all be read as dates"
    raise table.error(
        0,
        column,
        f"times such as {table.quoted(0, column)} {problem}, and they decide which attempt "
        "counts. Write them as 2025-01-31 14:05, set `columns: {order: HEADER}`, or put this "
        "one under `ignore_columns` to follow the order of the rows.",
        "columns",
    )
