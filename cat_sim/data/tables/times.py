"""Dates, times of day and durations, as seconds."""

import re
import warnings

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Labels
from cat_sim.data.tables.table import Table
from cat_sim.errors import note

TIME_OF_DAY = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[AaPp][Mm])?"
DATE = r"(?:\d+[-/.]\w\w?\w?[-/.]\d+|(?:\d\d? [A-Za-z]+|[A-Za-z]+ \d\d?,?) \d{4})"

_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
# These turn a lone time, 2025/3/14, Apache's stamps, two-digit years and the like into known forms.
_REWRITES = {
    rf"^(?={TIME_OF_DAY}$)": "1970-01-01 ",
    r"^(\d{4})[/.](\d\d?)[/.](\d\d?)": r"\1-\2-\3",
    r"^\[?(\d\d/[A-Za-z]{3}/\d{4}):([^\]]*)\]?": r"\1 \2",
    r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)\b": r"\g<1>20\2",
    r"[T ]00:00:00[.0]* (?=\d\d?:)": " ",
    r"(:\d\d),(\d)": r"\1.\2",
}
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_UNIT_NAMES = {
    "ms": re.compile(r"(?i:(^|[^a-z])(ms|msecs?|milli[a-z]*)($|[^a-z]))|[a-z]Ms$"),
    "us": re.compile(r"(?i:microsec|[_ (]us\)?$)"),
    "ns": re.compile(r"(?i:nanosec|[_ (]ns\)?$)"),
    "s": re.compile(r"(?i:[_ (]s\)?$)"),
}
ODD_MEDIAN, _ABSURD_MEDIAN = 240, 900
"""Durations without a unit get a note from this median in seconds on, and are then refused."""


def parse_dates(texts: Labels) -> list[Floats]:
    """Read dates as seconds since 1970, with NaN for a text that is no date.

    The list holds one array, or two if either the day or the month may come first.
    """
    dates = pd.Series(texts, dtype=object)
    if re.match(r"\d{4}-", texts[0]) and np.isfinite(seconds := _parse(dates, "ISO8601")).all():
        return [seconds]
    for pattern, replacement in _REWRITES.items():
        dates = dates.str.replace(pattern, replacement, regex=True)
    first, second, _ = dates.str.extract(_YEAR_LAST).astype(float).max()
    day_first, month_first = not second > 12, first <= 12 or second > 12
    orders = [r"\3-\2-\1"] * day_first + [r"\3-\1-\2"] * month_first
    return [_parse_any_format(dates.str.replace(_YEAR_LAST, order, regex=True)) for order in orders]


def _parse_any_format(dates: pd.Series) -> Floats:
    seconds = np.full(len(dates), np.nan)
    # The lenient forms would make up a year, or take a thirteenth month for the day.
    invalid = dates.str.match(r"\d{4}-(?:1[3-9]|[2-9]\d)|\d*[.,]?\d*$")
    dated = dates.str.contains(r"\d{4}") & ~invalid
    for form in ("ISO8601", None, "mixed"):  # Each reads more than the last, and more slowly.
        if (left := dated.to_numpy(bool) & np.isnan(seconds)).any():
            seconds[left] = _parse(dates[left], form)
    return seconds


def _parse(dates: pd.Series, form: str | None) -> Floats:
    with warnings.catch_warnings(action="ignore"):
        read = pd.to_datetime(dates, format=form, utc=True, errors="coerce")
    return (read - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def unit_of(table: Table, column: int) -> str | None:
    """Find the unit of time that a column's header names."""
    header = table.header[column]
    return next((unit for unit, name in _UNIT_NAMES.items() if name.search(header)), None)


def durations(
    table: Table, column: int, unit: str | None, scale: float = 1.0, odd: float = ODD_MEDIAN
) -> Floats:
    """Read durations as seconds. Without a `unit` they are seconds, unless that is absurd."""
    advice = "Give a number without a unit, or leave the cell empty."
    seconds = table.numbers(column, advice) * (_UNITS[unit or "s"] * scale)
    taken = seconds[seconds > 0]
    if unit is None and len(taken) and (median := np.median(taken)) >= odd:
        long = f"{median / 60:,.0f} minutes" if median >= ODD_MEDIAN else f"{median:.0f} seconds"
        problem = (
            f"read as seconds, half of the times are {long} or more. "
            "Set `time_unit: ms` for milliseconds, or `time_unit: s` if they are seconds."
        )
        if median >= _ABSURD_MEDIAN:
            raise table.error(int((seconds >= median).argmax()), column, problem, "time_unit")
        note(f"{table.source}, column {table.header[column]!r}: {problem}")
    return seconds
