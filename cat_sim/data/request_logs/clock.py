"""When each row of a log happened."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from cat_sim.arrays import Floats
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import DATE, TIME_OF_DAY, durations, parse_dates
from cat_sim.errors import InputError, listing, note

ADVICE = "Give seconds, or dates as 2025-01-31 14:05:30."

_NUMBER = r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?"
_DAY = rf"{DATE}([T ]00:00:00[.0]*)?|[45][0-9]{{4}}|20[0-9]{{6}}"
_DAY_IN_WORDS = (
    r"(?i:mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|(\pL+\W+)?\d\d?\S* \pL.* 20\d\d"
)
_UNIX_SECONDS = (1e8, 1e10)
_SPREADSHEET_DAYS = (40_000, 55_000)  # The years 2009 to 2050.
_LONGEST_GAP = 16 * 3600
"""Times of day with a longer gap between them are taken to cross midnight."""


def time_column(table: Table) -> int:
    """Find the column that says when each row happened."""
    stamp = rf"({DATE}[T:, ]+)?{TIME_OF_DAY}.*"
    # A column of stamps comes first, since one that is called `time` may be the time taken.
    column = table.column("time", names.TIME, lambda at: table.all_match(at, stamp))
    if column is not None:
        return column
    stamped = [at for at in range(len(table.header)) if table.all_match(at, stamp)]
    if (column := table.column("time", names.TIME)) is None:
        column = stamped[0] if len(stamped) == 1 else only_column(table, "time")
        table.read_as("time", column)
    elif stamped and not table.all_match(column, DATE):
        note(
            f"{table.source}: the column {table.header[column]!r} is read as when each row "
            f"happened. If it is not that, set `columns: {{time: {table.header[stamped[0]]}}}`."
        )
    return column


def only_column(table: Table, role: str) -> int:
    """Return a table's one column, or refuse a table in which the column for `role` is unknown."""
    if len(table.header) == 1 and (table.header[0][:1].isalpha() or not table.headed):
        return 0
    headless = "" if table.header[0][:1].isalpha() else " If it has no header, set `header: false`."
    raise InputError(
        f"{table.source} has no column '{role}', only {listing(table.header)}. Give it that "
        f"header, or choose one with `columns: {{{role}: HEADER}}`.{headless}",
        option="columns",
    )


def holds_numbers(table: Table, column: int) -> bool:
    return table.all_match(column, _NUMBER) and not table.all_match(column, DATE)


def times_in(table: Table, column: int, unit: str | None = None) -> Floats:
    """Read a column as seconds. Dates and Unix times count from the earliest, as 0."""
    if not (has_value := table.has_value(column)).all():
        raise table.error(int(has_value.argmin()), column, "no time. Give one, or remove the row.")
    if (stamped := _from_iso(table, column)) is not None:
        return stamped
    if holds_numbers(table, column):
        return _from_numbers(table, column, unit)
    if both := _date_and_time_columns(table, column):
        table, column = table.joined(both), len(table.header)
    which, texts = table.factorize(column)
    # There is a row for each way to read the dates, such as with the day or the month first.
    readings = np.array(parse_dates(texts))
    if not (whole := np.isfinite(readings).all(axis=1)).any():
        row = int(np.isnan(readings[0])[which].argmax())
        raise table.error(row, column, f"{table.quoted(row, column)} is no date. {ADVICE}")
    seconds, *other_way = readings[whole] - readings[whole].min(axis=1, keepdims=True)
    if any((seconds != other).any() for other in other_way):
        problem = f"{table.quoted(0, column)} may have the day or the month first."
        raise table.error(0, column, f"{problem} {ADVICE}")
    longest_gap = np.diff(np.sort(seconds)).max(initial=0)
    if longest_gap > _LONGEST_GAP and table.all_match(column, TIME_OF_DAY):
        raise InputError(f"{table.source}: its times seem to cross midnight. {ADVICE}")
    return seconds.round(6)[which]


def resolution_of(times: Floats) -> float:
    """Return the seconds that times were rounded to: 60, 1, or 0 for anything finer."""
    return next((step for step in (60.0, 1.0) if not ((times - times.min()) % step).any()), 0.0)


def _from_iso(table: Table, column: int) -> Floats | None:
    """Read ISO stamps in Arrow, so that a long log needs no Python string for each row."""
    cells = table.columns[column]
    # At midnight it may be a date, whose time of day has a column of its own.
    if re.match(r"\d{4}-\d\d-\d\d[T ](?!00:00:00[.0]*$)\d\d:", cells[0].as_py()):
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                stamps = cells.cast(pa.timestamp("ns", zone)).cast(pa.int64()).to_numpy()
                return ((stamps - stamps.min()) / 1e9).round(6)
    return None


def _date_and_time_columns(table: Table, column: int) -> list[int]:
    """Return the columns of the date and the time of day, or [] unless they are separate."""
    # The nearest column is tried first, and the one on the left before the one on the right.
    others = sorted(range(len(table.header)), key=lambda at: abs(at - column + 0.1))[1:]
    if table.all_match(column, DATE):
        clocks = [at for at in others if table.all_match(at, TIME_OF_DAY)]
        if not clocks:
            raise table.error(0, column, f"the dates have no time of day. {ADVICE}")
        table.read_as("time", clocks[0])
        return [column, clocks[0]]
    if not table.all_match(column, TIME_OF_DAY):
        return []
    # A date that cannot be read must be refused: without it, all days would fold into one.
    named_as_dates = [at for at in others if re.search("(?<!candi)(date|day)$", table.slugs[at])]
    days = [at for at in others if table.all_match(at, DATE)] or named_as_dates
    days = days or [at for at in others if table.all_match(at, _DAY_IN_WORDS)]
    days = days or [at for at in others if table.all_match(at, _DAY) and _has_repeats(table, at)]
    days = [table.chosen["date"]] if "date" in table.chosen else days
    table.read_as("date", *days[:1])
    return [days[0], column] if days else []


def _has_repeats(table: Table, column: int) -> bool:
    """Return whether a column's numbers repeat as days do, and are not students' ids."""
    return len(table.factorize(column)[1]) < len(table) and table.slugs[column] not in names.VISITOR


def _from_numbers(table: Table, column: int, unit: str | None) -> Floats:
    seconds = table.numbers(column, ADVICE)
    for in_a_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS[0] < seconds.min() / in_a_second < _UNIX_SECONDS[1]:
            return (seconds - seconds.min()) / in_a_second
    if seconds.min() > _UNIX_SECONDS[1]:
        raise table.error(0, column, f"{table.quoted(0, column)} is no Unix time. {ADVICE}")
    if unit:
        return durations(table, column, unit)
    if _SPREADSHEET_DAYS[0] < seconds[0] < _SPREADSHEET_DAYS[1] and np.ptp(seconds) < 366:
        problem = f"{table.quoted(0, column)} may be a spreadsheet's number for a date."
        raise table.error(0, column, f"{problem} {ADVICE[:-1]}, or count from the first.")
    return seconds
