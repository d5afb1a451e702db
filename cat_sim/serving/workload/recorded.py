"""Times from the user's own files: measured durations, and a trace of arrivals."""

import re
from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from cat_sim.arrays import Floats
from cat_sim.data.options import InputPath
from cat_sim.data.read_options import LogOptions
from cat_sim.data.request_logs import clock, requests
from cat_sim.data.request_logs.formats import LogLayout
from cat_sim.data.tables import names
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import unit_of
from cat_sim.draws import Draws
from cat_sim.errors import InputError, note
from cat_sim.plugins import register
from cat_sim.serving.units import LONGEST, Duration
from cat_sim.serving.workload.arrivals import MAX_ARRIVALS

_CONVERTING_SCALE = 0.01
"""A `scale` this small is taken to convert milliseconds to seconds, so no unit is guessed."""
_HEADER_OF_A_RATE = re.compile(
    r"(?i)(per|/)[ _]?(s|sec|second|min|minute|h|hour)\b|(?<![a-z])count\b|^(rate|increase|sum)\b"
)


class _Recorded(LogOptions):
    role: ClassVar[str]
    """The role of the column that is read."""

    file: InputPath
    """A table in any format that responses can have, or a request log."""
    column: str | None = None
    """The column to read, where the file has several."""

    # Read once, so that a bad file is found early and a worker needs no copy of it.
    _sorted: bytes = PrivateAttr(b"")

    @model_validator(mode="after")
    def _load(self) -> Self:
        columns = ({self.role: (self.column,)} if self.column else {}) | self.columns
        table, layout = requests.log_table(self.file, self.model_copy(update={"columns": columns}))
        self._sorted = np.sort(self._read(table, layout)).astype(float).tobytes()
        return self

    @abstractmethod
    def _read(self, table: Table, layout: LogLayout) -> Floats: ...


@register("distribution", "samples")
@register("think_time", "samples")
class Samples(_Recorded):
    """Times drawn from measured ones: a file's column `seconds`. Empty cells are skipped."""

    role = "latency"

    scale: float = Field(1.0, gt=0, le=1e6)
    """Multiplies every time: 2 for a machine half as fast."""
    plus: Duration = 0.0
    """Added to every time, for work that was not measured."""

    def _read(self, table: Table, layout: LogLayout) -> Floats:
        column = table.column("latency", ("seconds", *names.LATENCY))
        column = clock.only_column(table, "seconds") if column is None else column
        table.read_as("seconds", column)
        unit = self.time_unit or layout.time_unit or unit_of(table, column)
        if unit and not self.time_unit:
            unit = "s" if self.scale <= _CONVERTING_SCALE else unit
            if unit != "s":
                note(f"{table.source}: {table.header[column]!r} is read as {unit} (`time_unit`).")
        seconds = requests.latencies(table, layout, column, unit, self.scale)
        _check_range(table, column, seconds, "Correct it, or remove the row.")
        if np.isnan(seconds).all():
            raise table.error(0, column, "the column has no times. Choose another with `column`.")
        return seconds[~np.isnan(seconds)]

    @property
    def seconds(self) -> Floats:
        """All the times that can be drawn, in order."""
        return self.plus + np.frombuffer(self._sorted)

    def quantile(self, uniforms: Floats) -> Floats:
        seconds = np.frombuffer(self._sorted)
        return self.plus + seconds[(uniforms * len(seconds)).astype(int)]


@register("arrivals", "trace")
class Trace(_Recorded):
    """Arrivals as a log recorded them: one for each student or row, or a `count` for each row."""

    role = "time"

    speed: float = Field(1.0, ge=0.01, le=1e6)
    """How many times faster than recorded the students come."""

    # How long after its time each arrival may come: one number for all, or one for each.
    _within: bytes = PrivateAttr(bytes(8))

    def _read(self, table: Table, layout: LogLayout) -> Floats:
        column = clock.time_column(table)
        seconds = clock.times_in(table, column, self.time_unit or unit_of(table, column))
        _check_range(table, column, seconds / self.speed, clock.ADVICE)
        if "count" in table.chosen:
            return self._from_counts(table, seconds)
        students = requests.students_in(table)
        if students is None:
            self._check_rows_are_students(table, layout)
            _check_rows_are_no_counts(table, layout, column, seconds)
        elif len(seconds := requests.first_times(seconds, students)) < len(table):
            unnamed = " Rows without a student are left out." * ("" in students.categories)
            note(
                f"{table.source} has {len(table):,} rows of {len(seconds):,} students. Each "
                f"student arrives once, at their first row.{unnamed}"
            )
        _check_arrivals(table, len(seconds))
        dated = not clock.holds_numbers(table, column)
        if dated and clock.resolution_of(seconds) == 60 and len(set(seconds)) < len(seconds):
            self._within = np.float64(60).tobytes()
            note(f"{table.source} gives whole minutes, so arrivals are spread within each.")
        return seconds

    def _from_counts(self, table: Table, seconds: Floats) -> Floats:
        """Return each arrival's row time, and set how far it may be spread beyond that.

        Rows of one time are added up. The last row lasts as long as the one before it.
        """
        column = table.chosen["count"]
        counts = table.numbers(column, "Give a number of arrivals.")
        if empty := np.isnan(counts).sum():
            note(f"{table.source}: a count is missing in {empty:,} of its rows, and is taken as 0.")
        counts = np.nan_to_num(counts)
        if (counts < 0).any():
            row = int(counts.argmin())
            raise table.error(row, column, f"{table.quoted(row, column)} is below 0. Correct it.")
        starts, row_of = np.unique(seconds, return_inverse=True)
        if len(starts) < 2:
            raise InputError(
                f"{table.source}: a count lasts from its row's time to the next, and there is no "
                "next. Add a row with the time at which it ends, and a count of 0."
            )
        # A monitor's counts have fractions, which must add up and not be rounded away.
        so_far = np.bincount(row_of, counts).cumsum().round()
        _check_arrivals(table, so_far[-1])
        each, widths = np.diff(so_far, prepend=0).astype(int), np.diff(starts)
        widths = np.append(widths, widths[-1])
        if (longest := widths[each > 0].max()) > 1.5 * np.median(widths):
            note(
                f"{table.source}: its rows are unevenly far apart, and one count is spread over "
                f"{longest:,g} s. If times without arrivals were left out, add them with a 0."
            )
        self._within = widths.repeat(each).tobytes()
        return starts.repeat(each)

    def _check_rows_are_students(self, table: Table, layout: LogLayout) -> None:
        """Refuse a log of requests that names no students, unless `where` keeps one for each."""
        kind = table.column("kind", names.KIND)
        several = kind is not None and len(table.factorize(kind)[1]) > 1
        if (layout.name or several) and not self.where:
            example = "COLUMN" if kind is None else table.header[kind]
            raise InputError(
                f"{table.source} has a row for each request, and no column tells whose it is. Name "
                "one with `columns: {student: HEADER}`, or keep a request that each student makes "
                f"once, such as the login, with `where: {{{example}: VALUE}}`."
            )
        of_requests = table.find((*names.LATENCY, *names.KIND))
        if of_requests is not None and not self.where:
            note(
                f"{table.source}: each row is read as one student's arrival, whatever the column "
                f"{table.header[of_requests]!r} says. Rows that are requests are no arrivals."
            )

    def times(self, draws: Draws) -> Floats:
        seconds = np.frombuffer(self._sorted)
        within = np.frombuffer(self._within) * draws.generator("trace").random(len(seconds))
        return (seconds + within) / self.speed


def _check_range(table: Table, column: int, seconds: Floats, advice: str) -> None:
    if (bad := (seconds < 0) | (seconds > LONGEST)).any():
        row = int(bad.argmax())
        problem = f"{table.quoted(row, column)} is not between 0 and a year. {advice}"
        raise table.error(row, column, problem)


def _check_arrivals(table: Table, arrivals: float) -> None:
    if not 0 < arrivals <= MAX_ARRIVALS:
        raise InputError(
            f"{table.source} has {arrivals:,.0f} arrivals. Give it 1 to {MAX_ARRIVALS:,}."
        )


def _check_rows_are_no_counts(table: Table, layout: LogLayout, time: int, seconds: Floats) -> None:
    """Refuse a monitor's export of a number for each minute, whose rows are not students."""
    gaps = np.diff(np.unique(seconds)).round(3)
    usual = np.median(gaps) if len(gaps) > 1 else 0
    regular = usual and (gaps == usual).mean() > 0.6 and clock.resolution_of(seconds) > 0
    # Many students can fill every second or minute too, but then they share their times.
    regular = regular and len(gaps) + 1 == len(seconds)
    others = (*names.LATENCY, *names.STATUS, *names.STUDENT, *names.ROW_NUMBER, *names.TIME, "")
    for at, (header, key) in enumerate(zip(table.header, table.slugs, strict=True)):
        counted = key in names.COUNT or _HEADER_OF_A_RATE.search(header)
        suspect = (counted or (regular and key not in others)) and at != time and not layout.name
        if suspect and table.all_match(at, r"[0-9][0-9.,e+]*( ?[A-Za-z/]+)*"):
            raise InputError(
                f"{table.source}: is the column {header!r} the number of students who arrive from "
                f"each row's time to the next? Then set `columns: {{count: {header!r}}}`. If each "
                "row is one student, remove that column.",
                option="columns",
            )
