"""Times from the user's own files: measured durations, and a trace of arrivals."""

import re
from abc import abstractmethod
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, PrivateAttr, model_validator

from cat_sim.arrays import Floats
from cat_sim.data.options import InputPath, Options
from cat_sim.data.readers.formats import read_table
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.table import Table
from cat_sim.draws import Draws
from cat_sim.errors import InputError, listing, note
from cat_sim.plugins import register
from cat_sim.serving.arrivals import MOST_ARRIVALS
from cat_sim.serving.units import LONGEST, Duration

_ARRIVAL_COLUMNS = ("time", "arrival", "arrived", "timestamp", "starttime", "startedon", "seconds")
_UNIX_SECONDS = (1e8, 1e10)
_SPREADSHEET_DAYS = (40_000, 55_000)  # The years 2009 to 2050.
_MILLISECONDS = re.compile(r"(?i:(^|[^a-z])(ms|msecs?|milli[a-z]*)($|[^a-z]))|[a-z]Ms$")
_LONGEST_LULL = 16 * 3600
_CURE = "Give seconds, or dates as 2025-01-31 14:05:30."
_ANY_DAY = "1900-01-01"
_DATE = r"\d{4}-\d\d-\d\d"
_TIME_OF_DAY = r"\d\d?:\d\d(:\d\d(\.\d+)?)?$"


class _Recorded(Options):
    file: InputPath
    """A table with a header, in any format that responses can have."""
    column: str | None = None
    """The column to read, where the file has several."""
    sheet: str | None = None
    """The sheet of a workbook."""

    # Read once, so that a bad file is found early and a worker needs no copy of it.
    _sorted: bytes = PrivateAttr(b"")

    @model_validator(mode="after")
    def _load(self) -> Self:
        table = read_table(self.file, "responses", ReadOptions(sheet=self.sheet))
        self._sorted = np.sort(self._read(table)).astype(float).tobytes()
        return self

    @abstractmethod
    def _read(self, table: Table) -> Floats: ...

    def _find(self, table: Table, usual: tuple[str, ...]) -> int:
        column = table.find(usual, self.column, "column")
        if column is None and len(table.header) == 1 and table.header[0][:1].isalpha():
            return 0
        if column is None:
            raise InputError(
                f"{table.source} has no column '{usual[0]}', only {listing(table.header)}. "
                "Give it that header, or choose one with `column`."
            )
        return column


def _check_range(table: Table, column: int, seconds: Floats, cure: str) -> None:
    if (bad := (seconds < 0) | (seconds > LONGEST)).any():
        row = int(bad.argmax())
        problem = f"{table.quoted(row, column)} is not between 0 and a year. {cure}"
        raise table.error(row, column, problem)


@register("distribution", "samples")
@register("think_time", "samples")
class Samples(_Recorded):
    """Times drawn from measured ones: a file's column `seconds`. Empty cells are skipped."""

    scale: float = Field(1.0, gt=0, le=1e6)
    """Multiplies every time: 0.001 for a file in milliseconds, 2 for a machine half as fast."""
    plus: Duration = 0.0
    """Added to every time, for work that was not measured."""

    def _read(self, table: Table) -> Floats:
        column = self._find(table, ("seconds",))
        if "scale" not in self.model_fields_set and _MILLISECONDS.search(table.header[column]):
            raise InputError(
                f"{table.source}: the column {table.header[column]!r} seems to hold milliseconds. "
                "Add `scale: 0.001`, or `scale: 1` if they are seconds."
            )
        seconds = self.scale * table.numbers(column, "Give seconds, without a unit.")
        _check_range(table, column, seconds, "Correct it, or remove the row.")
        if np.isnan(seconds).all():
            raise table.error(0, column, "the column has no times. Choose another with `column`.")
        return seconds[~np.isnan(seconds)]

    def quantile(self, uniforms: Floats) -> Floats:
        seconds = np.frombuffer(self._sorted)
        return self.plus + seconds[(uniforms * len(seconds)).astype(int)]


@register("arrivals", "trace")
class Trace(_Recorded):
    """A row for each arrival. Its `time` is seconds, Unix time, an ISO date or a time of day."""

    speed: float = Field(1.0, ge=0.01, le=1e6)
    """How many times faster than recorded the students come."""

    _rounded_to: float = PrivateAttr(0.0)

    def _read(self, table: Table) -> Floats:
        column = self._find(table, _ARRIVAL_COLUMNS)
        if len(table) > MOST_ARRIVALS:
            raise InputError(f"{table.source} has over {MOST_ARRIVALS:,} arrivals. Keep fewer.")
        if not (valued := table.valued(column)).all():
            raise table.error(int(valued.argmin()), column, "no time. Give one, or remove the row.")
        stamps = _stamps(table, column)
        if (dated := stamps.str.match(_DATE)).all():
            seconds = _seconds_from_dates(table, column, stamps)
            if not (seconds % 60).any() and len(np.unique(seconds)) < len(seconds):
                self._rounded_to = 60.0
                note(f"{table.source} gives whole minutes, so arrivals are spread within each.")
        elif stamps.str.contains(":").all():
            row = int((~dated).argmax())
            raise table.error(row, column, f"{stamps[row]!r} does not start with the year. {_CURE}")
        else:
            seconds = _seconds_from_numbers(table, column)
        _check_range(table, column, seconds / self.speed, _CURE)
        return seconds

    def times(self, draws: Draws) -> Floats:
        seconds = np.frombuffer(self._sorted)
        within = self._rounded_to * draws.generator("trace").random(len(seconds))
        return (seconds + within) / self.speed


def _stamps(table: Table, column: int) -> pd.Series:
    """A column's text. Times of day get their date from a column `date`, or else share one."""
    stamps = table.columns[column].to_pandas()
    if not stamps.str.match(_TIME_OF_DAY).all():
        return stamps
    # A file of one column is cut at the space in its dates, which leaves them without a header.
    dated = table.find(("date", ""))
    return (_ANY_DAY if dated is None else table.columns[dated].to_pandas()) + " " + stamps


def _seconds_from_dates(table: Table, column: int, stamps: pd.Series) -> Floats:
    dates = pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce")
    seconds = (dates - dates.min()).dt.total_seconds().to_numpy()
    if np.isnan(seconds).any():
        row = int(np.isnan(seconds).argmax())
        raise table.error(row, column, f"{stamps[row]!r} is no date. {_CURE}")
    if stamps[0].startswith(_ANY_DAY) and np.diff(np.sort(seconds)).max(initial=0) > _LONGEST_LULL:
        raise InputError(f"{table.source}: its times seem to cross midnight. {_CURE}")
    return seconds


def _seconds_from_numbers(table: Table, column: int) -> Floats:
    seconds = table.numbers(column, _CURE)
    if _UNIX_SECONDS[0] < seconds.min() / 1000 < _UNIX_SECONDS[1]:
        seconds = seconds / 1000
    if _UNIX_SECONDS[0] < seconds.min() < _UNIX_SECONDS[1]:
        return seconds - seconds.min()
    if _SPREADSHEET_DAYS[0] < seconds[0] < _SPREADSHEET_DAYS[1] and np.ptp(seconds) < 366:
        problem = f"{table.quoted(0, column)} may be a spreadsheet's number for a date."
        raise table.error(0, column, f"{problem} {_CURE[:-1]}, or count from the first.")
    return seconds
