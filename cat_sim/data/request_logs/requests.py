"""Logs with a time in each row: a server's or a load test's requests, or students' arrivals."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.arrays import Floats, Mask
from cat_sim.data.numerals import code_of
from cat_sim.data.read_options import LogOptions
from cat_sim.data.readers.answers.layouts import RESPONSES, layout_of, without_averages
from cat_sim.data.readers.answers.wide import questions_in
from cat_sim.data.request_logs.clock import resolution_of, time_column, times_in
from cat_sim.data.request_logs.formats import LogLayout, log_layout
from cat_sim.data.request_logs.lines import line_table
from cat_sim.data.tables import names
from cat_sim.data.tables.files import Source, read_table
from cat_sim.data.tables.table import Table
from cat_sim.data.tables.times import ODD_MEDIAN, durations, unit_of
from cat_sim.errors import InputError, listing, note

_USUAL_HEADERS = {
    "time": names.TIME,
    "student": names.VISITOR,
    "kind": names.KIND,
    "latency": names.LATENCY,
    "status": names.STATUS,
}
_ODD_LATENCY = 3
"""A server's median latency in whole numbers above this is unlikely to be seconds."""
_STATUS = r"[0-9]{3}(\.0)?"
_HOST_AND_QUERY = r"\?.*| HTTP/[0-9.]+$|^[a-z]+://[^/?]*"


@dataclass(frozen=True, eq=False)
class Requests:
    """A row for each request, in the order of time. What the log does not hold is None."""

    source: str
    layout: str
    """The program that wrote the log, if it is known."""
    time: Floats
    """In seconds from the first row."""
    student: pd.Categorical | None
    """It is '' for a request that has none."""
    client: pd.Categorical | None
    """The address that it came from."""
    kind: pd.Categorical | None
    """The path without its host and query, or the label."""
    method: pd.Categorical | None
    latency: Floats | None
    """In seconds."""
    status: pd.Categorical | None
    failed: Mask | None
    resolution: float
    """What the times were rounded to: 60, 1, or 0 for less than a second."""
    logged_at_end: bool
    """Whether `time` is known to be when a request ended."""

    def arrivals(self) -> Floats:
        """Return the time of each student's first row, or of every row if there are no students."""
        return first_times(self.time, self.student)


def read_requests(source: Source, options: LogOptions | None = None) -> Requests:
    """Read a request log in any known layout, or any table that has a time in each row."""
    options = options or LogOptions()
    table, layout = log_table(source, options)
    time = times_in(table, clock := time_column(table))
    order = slice(None) if (np.diff(time) >= 0).all() else np.argsort(time, kind="stable")
    latency, usual = None, (*names.LATENCY, "seconds")
    if (column := table.column("latency", usual, lambda at: at != clock)) is not None:
        unit = options.time_unit or layout.time_unit or unit_of(table, column)
        latency = latencies(table, layout, column, unit)
    status, students = _status_column(table), students_in(table)
    failed, name = _failures(table, status), table.source
    columns = table.find(names.CLIENT), table.find(names.METHOD), status
    client, method, statuses = (at if at is None else _labels(table.columns[at]) for at in columns)
    # Paths with ids take the most memory, so a long log's other text is given back first.
    paths = None if (column := table.column("kind", names.KIND)) is None else table.columns[column]
    del table
    pa.default_memory_pool().release_unused()
    kind = None if paths is None else _labels(paths, _HOST_AND_QUERY)

    def ordered(values: Any) -> Any:
        return None if values is None else values[order]

    return Requests(
        source=name,
        layout=layout.name,
        time=time[order] - time.min(),
        student=ordered(students),
        client=ordered(client),
        kind=ordered(kind),
        method=ordered(method),
        latency=None if latency is None or np.isnan(latency).all() else latency[order],
        status=ordered(statuses),
        failed=ordered(failed),
        resolution=resolution_of(time),
        logged_at_end=layout.logged_at_end,
    )


def latencies(
    table: Table, layout: LogLayout, column: int, unit: str | None, scale: float = 1.0
) -> Floats:
    """Read a column of latencies as seconds, with NaN where there is none."""
    of_a_server = not {*names.KIND, *names.STATUS}.isdisjoint(table.slugs)
    whole = of_a_server and table.slugs[column] != "seconds" and table.all_match(column, "[0-9]+")
    seconds = durations(table, column, unit, scale, _ODD_LATENCY if whole else ODD_MEDIAN)
    if layout.no_latency is not None:
        seconds = np.where(seconds == layout.no_latency * scale, np.nan, seconds)
    if (negative := seconds < 0).any():
        row = int(negative.argmax())
        problem = f"{table.quoted(row, column)} is below 0. Correct it, or leave the cell empty."
        raise table.error(row, column, problem)
    for other in map(table.position, layout.more_latencies):
        if other is not None:
            table.read_as("latency", other)
            seconds = seconds + np.fmax(durations(table, other, unit, scale), 0)
    return seconds


def log_table(source: Source, options: LogOptions) -> tuple[Table, LogLayout]:
    """Read a log's requests as a table, with the roles that the user and the layout give."""
    lines = None if isinstance(source, pd.DataFrame) else line_table(Path(source), options)
    table, line_format = lines or (read_table(source, "responses", options), None)
    if (quiz := layout_of(table.header, RESPONSES)).question:
        table = without_averages(table, questions_in(table, quiz))
    layout = log_layout(table.header)
    if layout.refusal:
        raise InputError(f"{table.source} {layout.refusal}")
    if line_format:
        own = line_format.name.startswith("`")  # It is the user's or the file's, not a known one.
        layout = replace(layout, name=(layout.name or "own") if own else line_format.name)
        if not own and line_format.template.endswith("%D"):
            note(
                f"{table.source}: the last number of each line is read as Apache's %D, the "
                "latency in microseconds. If it is not that, give the format as `log_format`."
            )
    table = _with_roles(table, layout, options)
    conditions = {name: (value,) for name, value in layout.where.items()} | options.where
    for name, values in conditions.items():
        table = _where(table, name, values)
    return _without_groups_and_parts(table, layout), layout


def students_in(table: Table) -> pd.Categorical | None:
    """Return each row's student, or '' where it has none."""

    def tells_apart(column: int) -> bool:
        ids = pc.unique(table.columns[column])[: len(names.NOBODY) + 2].to_pylist()
        return len(set(ids).difference(names.NOBODY)) > (len(table) > 1)

    if (column := table.column("student", names.VISITOR, tells_apart)) is None:
        return None
    which, ids = table.ids(column, "student", gaps=())
    return pd.Categorical(np.where(np.isin(ids, names.NOBODY), "", ids))[which]


def first_times(times: Floats, students: pd.Categorical | None) -> Floats:
    """Return the time of each student's first row, in order."""
    if students is None:
        return times
    first = np.full(len(students.categories), np.inf)
    np.minimum.at(first, students.codes, times)
    return np.sort(first[np.isfinite(first) & (students.categories != "")])


def path_of(text: str) -> str:
    """Strip the host and the query from an address."""
    return re.sub(_HOST_AND_QUERY, "", text)


def _with_roles(table: Table, layout: LogLayout, options: LogOptions) -> Table:
    table = table.with_roles(options.named(*options.roles))
    usual = {}
    for role, header in layout.columns.items():
        if role in table.chosen or (column := table.position(header)) is None:
            continue
        if role in layout.extract:
            value = pc.extract_regex(table.columns[column], layout.extract[role])
            cells = [*table.columns]
            cells[column] = pc.struct_field(value, 0).fill_null("")
            table = replace(table, columns=cells)
        if table.filled(column).any():
            usual[role] = [header]
    return table.with_roles(usual)


def _without_groups_and_parts(table: Table, layout: LogLayout) -> Table:
    """Drop a load test's rows for a group of requests, and for each redirect within one."""
    rows = len(table)
    for header, start in layout.groups.items():
        if (column := table.position(header)) is not None:
            table = table.where(~pc.starts_with(table.columns[column], start).to_numpy())
    if not len(table):
        raise InputError(
            f"{table.source} has only transactions, which are groups of requests. Record it "
            "again, without 'Generate parent sample'."
        )
    if layout.part_suffix and (kind := table.column("kind", names.KIND)) is not None:
        which, kinds = table.factorize(kind)
        wholes, known = [re.sub(layout.part_suffix, "", one) for one in kinds], set(kinds)
        parts = [whole != one and whole in known for whole, one in zip(wholes, kinds, strict=True)]
        table = table.where(~np.array(parts)[which])
    if len(table) < rows:
        note(
            f"{table.source}: {rows - len(table):,} rows are left out, since they are "
            "transactions or parts of a request, and no requests of their own."
        )
    return table


def _where(table: Table, name: str, values: tuple[str, ...]) -> Table:
    """Keep the rows that have one of some values in a column, which is named by header or role."""
    role = LogOptions.aliases.get(name, name)
    column = (
        table.column(role, _USUAL_HEADERS[role])
        if role in _USUAL_HEADERS and name not in table.header
        else None
    )
    column = table.named(name, "where") if column is None else column
    which, texts = table.factorize(column)
    wanted = {*map(code_of, values)}

    def is_wanted(text: str) -> bool:
        return not wanted.isdisjoint(map(code_of, (text, text.partition("?")[0], path_of(text))))

    keep = np.array([*map(is_wanted, texts)])
    if not keep.any():
        raise InputError(
            f"{table.source}: no row has {listing(map(repr, values))} in the column "
            f"{table.header[column]!r}, as `where` asks. Choose from: {listing(texts)}."
        )
    return table.where(keep[which])


def _labels(cells: pa.ChunkedArray, unwanted: str = "") -> pd.Categorical:
    """Return a column's texts, without what fits the pattern `unwanted`."""
    chunks = cells.dictionary_encode().chunks
    texts = chunks[-1].dictionary
    texts = pc.replace_substring_regex(texts, unwanted, "") if unwanted else texts
    which = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
    return texts.dictionary_encode().to_pandas().array[which]


def _status_column(table: Table) -> int | None:
    def has_codes(column: int) -> bool:
        return any(re.fullmatch(_STATUS, text) for text in table.factorize(column)[1][:100])

    return table.column("status", names.STATUS, has_codes)


def _failures(table: Table, status: int | None) -> Mask | None:
    column = table.column("success", ["success"])
    if (column := status if column is None else column) is None:
        return None
    which, texts = table.factorize(column)
    good = r"[1-3][0-9][0-9]|ok|completed" if column == status else "true|1"
    return np.array([not re.fullmatch(good, code_of(text)) for text in texts])[which]
