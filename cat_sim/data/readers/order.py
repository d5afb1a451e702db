"""Which of a student's attempts, or answers, came first."""

from contextlib import suppress

import numpy as np

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.readers import names
from cat_sim.data.readers.table import Table
from cat_sim.data.readers.times import readings
from cat_sim.errors import InputError, note


def oldest_first(table: Table, subject: Ints, column: int | None) -> Ints | slice:
    """An order of the rows, by `column`, that is right among those with the same `subject`.

    Only their times are read, so a file without repeats may write its dates in any way.
    """
    clock = "time" in table.keys and "order" not in table.chosen
    if (column is None and not clock) or not (repeated := _repeated(subject)).any():
        return slice(None)
    if clock and (column is None or table.keys[column] == "date"):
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
    read = [times for times in readings(texts) if np.isfinite(times[given]).all()]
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
