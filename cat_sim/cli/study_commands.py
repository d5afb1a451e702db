"""The commands that take a scenario or a run folder."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cat_sim.cli import arguments
from cat_sim.cli.exits import FAILED, TARGET_MISSED, end, say
from cat_sim.errors import InputError

if TYPE_CHECKING:
    from cat_sim.runs import RunFolder


def run(
    scenario: arguments.Scenario,
    out: arguments.OutFolder = None,
    changes: arguments.Changes = None,
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Run a scenario, or resume it, and draw its report."""
    from cat_sim.cli.terminal import progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.studies.runner import run_document

    document = Document.open(scenario, arguments.parse_changes(changes))
    folder = out or Path("runs", document.name)
    with progress_bar() as progress:
        finished = run_document(
            document, folder, jobs=jobs, scheduler=scheduler, overwrite=overwrite, progress=progress
        )
    _present(finished)
    if "targets" in finished.tables:
        _judge(finished)


def plan(
    scenario: arguments.Scenario,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder; runs/<name>-plan by default.")
    ] = None,
    changes: arguments.Changes = None,
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Find the cheapest platform or test design that meets the targets."""
    from cat_sim.cli.terminal import progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.studies.planning.plan import make_plan

    document = Document.open(scenario, arguments.parse_changes(changes))
    folder = out or Path("runs", f"{document.name}-plan")
    with progress_bar(logged=True) as progress:
        found = make_plan(
            document, folder, jobs=jobs, scheduler=scheduler, overwrite=overwrite, progress=progress
        )
    _present(found.run)
    if found.value is None:
        end(TARGET_MISSED, str(found))
    print(f"\n{found}")


def report(folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Draw the report again from a run folder."""
    from cat_sim.report import write_report
    from cat_sim.runs import RunFolder

    print(f"Report: {write_report(RunFolder.open(folder))}")


def measure(
    scenario: arguments.Scenario,
    out: Annotated[Path, Option(metavar="FILE", help="The CSV file to write.")] = Path(
        "service_times.csv"
    ),
    strategy: Annotated[
        str | None, Option(metavar="LABEL", help="The strategy; the first by default.")
    ] = None,
    students: Annotated[int, Option(metavar="N", help="How many students to serve.")] = 200,
    changes: arguments.Changes = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Time each kind of request on this machine, for a scenario to use."""
    import json

    from cat_sim.cli.terminal import print_table, progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.studies.platform.service_times import measure_service

    document = Document.open(scenario, arguments.parse_changes(changes))
    if out.is_file() and not overwrite:
        raise InputError(f"{out}: this file exists. Give --out another, or add --overwrite.")
    with progress_bar("Measuring"):
        times = measure_service(document, out, strategy=strategy, students=students)
    print_table(times, "Seconds a request")
    print("\nTo use them, put this under `platform:`\n  service:")
    for kind in times["kind"]:
        print(
            f"    {kind}: {{use: samples, file: {json.dumps(str(out.resolve()))}, column: {kind}}}"
        )


def _judge(finished: "RunFolder") -> None:
    """A platform must meet every target. In a cold start, one strategy that does is enough."""
    rows = finished.table("targets")
    apart = finished.manifest.study == "cold_start"
    verdicts = [set(its["verdict"]) for _, its in (rows.groupby("name") if apart else [("", rows)])]
    if {"met"} in verdicts:
        return
    if all("missed" in its for its in verdicts):
        end(TARGET_MISSED, "A target was missed.")
    end(TARGET_MISSED, "A target is undecided. `needed` in targets.csv says what would decide it.")


def _present(finished: "RunFolder") -> None:
    from cat_sim.cli.main_table import print_results
    from cat_sim.cli.terminal import print_text, progress_bar
    from cat_sim.report import findings, write_report

    for text in finished.manifest.notes:
        say(f"Note: {text}")
    if "summary" in finished.tables:
        print_results(finished)
        print_text("\n".join(["", *findings(finished)]))
        with progress_bar("Drawing the report"):
            page = write_report(finished)
        print(f"\nTables: {finished.path}\nReport: {page}")
    if failures := finished.manifest.failures:
        end(FAILED, "\n".join(f"Error: {failure}" for failure in failures))


def list_names() -> None:
    """Show what can be run, and what can be named in a scenario."""
    from cat_sim.cli.terminal import print_text
    from cat_sim.config.catalogue import components, scenario_classes
    from cat_sim.config.loading import shipped_scenarios
    from cat_sim.data.public_datasets import DATASETS

    sections = {
        "Shipped scenarios": {
            name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
            for name, path in shipped_scenarios().items()
        },
        **components(),
    }
    for heading, entries in sections.items():
        width = max(map(len, entries), default=0)
        print(
            heading, *(f"  {name:{width}}  {text}" for name, text in entries.items()), "", sep="\n"
        )
    print_text(f"Datasets (data.dataset): {', '.join(DATASETS)}")
    for study, scenario in scenario_classes().items():
        print_text(f"\nMetrics of a {study} study: {', '.join(scenario.METRICS)}")


def schema() -> None:
    """Print the JSON Schema of scenarios."""
    from cat_sim.config.json_schema import scenario_schema

    print(json.dumps(scenario_schema(), indent=1))
