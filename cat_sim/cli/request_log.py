"""Reading a request log for a command, and starting a scenario from one."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from cat_sim.cli.arguments import parse_changes
from cat_sim.cli.settings import reading
from cat_sim.cli.terminal import print_table, print_text, progress_bar
from cat_sim.config.loading import Document
from cat_sim.data.read_options import LogOptions
from cat_sim.data.request_logs.requests import read_requests
from cat_sim.errors import InputError, collect_notes, listing
from cat_sim.live.comparison import Measurement, Prediction
from cat_sim.live.logs.starter import side_files, starter_scenario
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.live.scenario import open_task
from cat_sim.metrics.verdicts import agrees
from cat_sim.outputs import write_table
from cat_sim.serving.network import MAX_WORKERS

_WORKERS = ("workers", "platform.workers")
_CHECKED = {"requests": "number", "latency_mean": "mean latency", "latency_p95": "p95 latency"}
_REQUESTS_IN_ALL, _MOST_REPLICATIONS = 500_000, 12


def read_visits(
    log: Path, changes: list[str] | None, kinds: list[str] | None, expected: Collection[str] = ()
) -> LoggedVisits:
    """Read a log as `--set` and `--kind` say. `expected` has the kinds that a scenario knows."""
    chosen = {}
    for assignment in kinds or ():
        path, _, kind = assignment.rpartition("=")
        if not (path and re.fullmatch(r"[\w-]{1,60}", kind)):
            raise InputError(f"--kind {assignment}: write PATH=KIND, as in /submit=diagnosis.")
        chosen[path] = kind
    with reading(LogOptions, changes) as options:
        return LoggedVisits.of(read_requests(log, options), chosen, expected)


def start_from_log(
    file: Path,
    log: Path,
    data: list[str],
    changes: list[str] | None,
    kinds: list[str] | None,
    write: Callable[[Path, str], None],
) -> None:
    """Write a scenario that models a log, and show how well it gives that log back.

    `write` saves the scenario's text. The tables that the scenario names are written beside it.
    """
    for beside in map(file.with_name, side_files(file.stem)):
        if beside.exists():
            raise InputError(f"{beside}: this file exists. Move it away, or name another scenario.")
    own = [one for one in changes or () if one.partition("=")[0].strip() in _WORKERS]
    workers = [None, *parse_changes(own).values()][-1]
    if own and not (type(workers) is int and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"--set {own[-1]}: give a whole number from 1 to {MAX_WORKERS:,}.")
    with progress_bar("Reading the log"):
        visits = read_visits(log, [one for one in changes or () if one not in own], kinds)
        made, measured = starter_scenario(visits, file.stem, data, workers), visits.measurement()
    del visits
    for name, table in made.tables.items():
        write_table(table, file.with_name(name))
    write(file, made.text)
    print(f"Wrote {file}. Its comments say what was assumed. It needs {listing(made.tables)}.")
    with progress_bar("Checking it against the log"):
        table = _compare_with_log(file, measured)
    _show_fit(table)
    print(f"Edit its arrivals and targets, and then run: cat-sim plan {file}")


def _compare_with_log(file: Path, measured: Measurement) -> pd.DataFrame:
    count = min(max(1, _REQUESTS_IN_ALL // len(measured.requests)), _MOST_REPLICATIONS)
    with collect_notes():  # Drop them: they are about a made-up test, and not the user's.
        task = open_task(Document.open(file))
        return Prediction.of(task, count).beside(measured, task.scenario)


def _show_fit(table: pd.DataFrame) -> None:
    names = table["metric"].str.partition(".")
    table = table.assign(name=names[0], kind=names[2].replace("", "all")).dropna(subset="measured")
    table = table[table["name"].isin(_CHECKED)]
    shown: dict[str, dict[str, str]] = {}
    missed = []
    for row in table.itertuples():
        cells = shown.setdefault(row.kind, {"kind": row.kind})
        form = "{:,.0f}" if row.name == "requests" else "{:.3f} s"
        pair = (form.format(one) for one in (row.measured, row.predicted))
        cells[_CHECKED[row.name]] = " / ".join(pair)
        if not agrees(row.metric, row.measured, row.predicted, row.low, row.high):
            missed.append(f"the {_CHECKED[row.name]} of {row.kind} requests")
    print_table(pd.DataFrame(shown.values()), "In the log / in the scenario")
    print_text(
        f"\nThe scenario does not give back {listing(missed, 5)}. Check the kinds of request and "
        "the workers before you rely on it."
        if missed
        else "\nThe scenario gives back the log: each figure agrees."
    )
