"""The one test that a real system runs: a scenario's first strategy, in its first cell."""

from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from cat_sim.config.loading import Document
from cat_sim.config.platform import PlatformScenario
from cat_sim.errors import note
from cat_sim.studies.platform.task import PlatformTask
from cat_sim.studies.runner import open_studies


def single_test(document: Document) -> Document:
    """Without the sweep's other values, and without the other strategies."""
    cell = document.cells()[0]
    if "strategies" not in type(cell.scenario).model_fields:
        raise document.error(("study",), "this study has no test. Use `platform`.")
    if document.sweep:
        note("A real system has one setting, so the sweep's first is used. --set chooses another.")
        document = document.with_changes(cell.swept)
    if document.values.get("uncertain"):
        note("A real system has one setting, so each `uncertain` key keeps its stated value.")
    values = {key: one for key, one in document.values.items() if key not in ("sweep", "uncertain")}
    first, *others = values["strategies"]
    if others:
        note(f"A real system runs one strategy, so the first is used: {first}.")
    values["strategies"] = {first: values["strategies"][first]}
    return replace(document, file=replace(document.file, values=values))


def open_task(document: Document) -> PlatformTask:
    """The first replication of a narrowed platform scenario, with its tracker fitted."""
    if document.schema is not PlatformScenario:
        raise document.error(("study",), "only a platform has arrivals and requests. Use that.")
    return first_task(document.with_changes({"metrics": ["arrivals"], "keep": []}))


def first_task(document: Document) -> Any:
    document = document.with_changes({"replications": 1})
    [study] = open_studies(document, document.cells())
    with threadpool_limits(1):
        return study.tasks({key: fit() for key, fit in study.fits().items()})[0]
