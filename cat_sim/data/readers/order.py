"""Which of a student's attempts came first."""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.readers import names
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.table import Table
from cat_sim.errors import InputError, note


def oldest_first(table: Table, options: ReadOptions, subject: Ints) -> Ints | slice:
    """An order of the rows that is right among those with the same `subject`.

    Only their times are read, so a file without repeats may write its dates in any way.
    """
    column = table.find(names.ORDER, options.order_column, "order_column")
    clock = "time" in table.keys and not options.order_column
    if (column is None and not clock) or not (repeated := _repeated(subject)).any():
        return slice(None)
    if clock and (column is None or table.keys[column] == "date"):
        # It may as well hold the time taken.
        note(
            f"{table.source}: the column 'time' is not used to tell which attempt came first. If "
            "it should be, give it the date and the time, and name it in `order_column`."
        )
    if column is None:
        return slice(None)
    times = np.zeros(len(table))
    times[repeated] = _times(table.where(repeated), column)
    return np.argsort(times, kind="stable")


def _repeated(values: Ints) -> Mask:
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    same = ordered[1:] == ordered[:-1]
    repeated = np.zeros(len(values), bool)
    repeated[order[1:][same]] = repeated[order[:-1][same]] = True
    return repeated


def _times(table: Table, column: int) -> Floats:
    with suppress(InputError):
        return table.numbers(column, "")
    which, texts = table.distinct(column)
    dates = pd.Series(texts).mask(lambda text: text.str.lower().isin([*names.MISSING, "-"]))
    readings = _readings(dates, "ISO8601") or _readings(dates, None) or _readings(dates, "mixed")
    if readings and readings[0].equals(readings[-1]):
        return readings[0].to_numpy()[which]
    problem = "may have the day or the month first" if readings else "cannot all be read as dates"
    raise table.error(
        0,
        column,
        f"times such as {table.quoted(0, column)} {problem}, and they decide which attempt "
        "counts. Write them as 2025-01-31 14:05, name another `order_column`, or put this one "
        "under `ignore_columns` to follow the order of the rows.",
    )


def _readings(dates: pd.Series, form: str | None) -> list[pd.Series]:
    """The ranks of the dates, with the month first and with the day first, where that works."""
    readings = []
    for day_first in (False,) if form == "ISO8601" else (False, True):
        with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
            readings.append(pd.to_datetime(dates, format=form, dayfirst=day_first, utc=True).rank())
    return readings
