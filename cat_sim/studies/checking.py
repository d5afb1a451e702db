"""All that can be known about a scenario or a data file without fitting anything."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from cat_sim.config.loading import Document, shipped_scenarios
from cat_sim.data.answers import Answers
from cat_sim.data.audit import audit
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import LogOptions
from cat_sim.data.readers import ReadOptions, read_bank
from cat_sim.data.readers.banks.parameters import is_bank, is_parameter, parameter_roles
from cat_sim.data.request_logs.requests import Requests, read_requests
from cat_sim.data.tables.files import read_table
from cat_sim.data.tables.roles import collect_roles
from cat_sim.draws import Draws
from cat_sim.errors import InputError, collect_notes
from cat_sim.serving.workload.recorded import Trace
from cat_sim.studies.planning.search_space import check_plan
from cat_sim.studies.replication import outline
from cat_sim.studies.runner import open_studies


def is_scenario(name: str) -> bool:
    """Say whether an argument of `cat-sim check` names a scenario, and not a file of data."""
    path = Path(name)
    shipped = name in shipped_scenarios() and not path.is_file()
    suffix = path.suffix.lower()
    return shipped or suffix in (".yaml", ".yml") or (suffix == ".json" and not _has_records(path))


def check_scenario(source: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Raise `InputError` for whatever a run would refuse. The counts are the first cell's."""
    document = Document.open(source, changes)
    with collect_notes() as notes, collect_roles() as roles:
        cells = document.cells()
        scenario = cells[0].scenario
        open_studies(document, cells)
        check_plan(document)
        inputs = scenario.inputs()
    bank = outline(inputs)
    answers = inputs.dataset.answers if inputs.dataset else Answers.none(0)
    return {
        "study": scenario.study,
        "cells": len(cells),
        "replications": scenario.replications,
        "students": len(answers),
        "items": len(bank),
        "concepts": bank.dimensions,
        "answers": len(answers.item),
        "correct": int(answers.correct.sum()),
        **_categories(bank.pool),
        "findings": notes,
        "columns": roles,
    }


def check_data(file: Path, qmatrix: Path | None, options: ReadOptions) -> dict[str, Any]:
    """Audit a file of answers, or else describe it as a request log or a bank."""
    try:
        with collect_roles() as roles:
            return audit(file, qmatrix, options) | {"columns": roles}
    except InputError as error:
        if qmatrix is not None or _has_answer_options(options):
            raise
        if log := _as_request_log(file, options):
            return log
        if not (parameter_roles(options) or _holds_bank(file, options, error)):
            raise
    with collect_notes() as notes, collect_roles() as roles:
        bank = read_bank(file, options)
    findings = ["This is a bank of item parameters, for `data.bank`.", *notes]
    counts = {"items": len(bank), "concepts": bank.dimensions}
    return counts | _categories(bank.pool) | {"findings": findings, "columns": roles}


def check_log(file: Path, options: LogOptions) -> dict[str, Any]:
    """Describe a request log, or a trace of counts."""
    with collect_notes() as notes, collect_roles() as roles:
        if "count" in options.columns:
            times = Trace(file=file, **options.model_dump(exclude_unset=True)).times(Draws())
            finding = f"This is a trace of {times.max():,.0f} seconds, for `arrivals`."
            return {"students": len(times), "findings": [finding, *notes], "columns": roles}
        return _describe_log(read_requests(file, options), notes) | {"columns": roles}


def _has_records(path: Path) -> bool:
    """Say whether a JSON file is data: a list of objects, or one on each line."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(re.match(r"\s*(\[|\{.*\}\s*\n\s*\{)", file.read(100_000)))
    return False


def _as_request_log(file: Path, options: ReadOptions) -> dict[str, Any] | None:
    """Describe the file, if it has times and what only a server's or a load test's log has."""
    same = options.model_dump(include={"header", "time_unit", "encoding", "sheet"})
    with suppress(InputError), collect_notes() as notes, collect_roles() as roles:
        log = read_requests(file, LogOptions(**same))
        if log.layout or (log.kind is not None and log.latency is not None):
            return _describe_log(log, notes) | {"columns": roles}
    return None


def _describe_log(log: Requests, notes: list[str]) -> dict[str, Any]:
    read_as = f" It is read as a log of {log.layout}." if log.layout else ""
    timed = "It has no latencies."
    if log.latency is not None:
        timed = f"Its mean latency is {1000 * np.nanmean(log.latency):,.1f} ms."
    finding = (
        f"This is a request log of {log.time[-1]:,.0f} seconds, for `cat-sim init --log`, "
        f"a trace or samples.{read_as} {timed}"
    )
    students = {} if log.student is None else {"students": len(log.arrivals())}
    return {"requests": len(log.time), **students, "findings": [finding, *notes]}


def _has_answer_options(options: ReadOptions) -> bool:
    """Say whether the user gave an option that only a file of answers has any use for."""
    coding = (options.right, options.wrong, options.missing, options.scores, options.reverse)
    shape = (options.named("student", "correct", "items"), options.only_columns, options.layout)
    return any((*coding, *shape, options.key is not None))


def _holds_bank(file: Path, options: ReadOptions, as_answers: InputError) -> bool:
    """Say whether a file that could not be read as answers is a bank.

    Times have decimals too, so a file that names no parameter keeps its error `as_answers`.
    """
    try:
        with collect_notes():
            table = read_table(file, "bank", options)
            if not is_bank(table):
                return False
    except InputError:
        return False
    with suppress(InputError), collect_notes():
        return any(map(is_parameter, table.header)) or len(read_bank(file, options)) > 0
    raise as_answers.with_advice(
        "If this is a bank of item parameters, name them, as in `columns: {a: HEADER, b: HEADER}`."
    )


def _categories(pool: ItemPool) -> dict[str, int]:
    return {"categories": int(pool.top_scores.max()) + 1} if pool.polytomous else {}
