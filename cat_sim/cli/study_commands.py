"""The commands that run a scenario, and those that show what one can say."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cat_sim.cli import arguments
from cat_sim.cli.exits import TARGET_MISSED, end
from cat_sim.errors import InputError


def run(
    scenario: arguments.Scenario,
    out: arguments.OutFolder = None,
    changes: arguments.Changes = None,
    jobs: arguments.Jobs = 1,
    scheduler: arguments.Scheduler = None,
    overwrite: arguments.Overwrite = False,
) -> None:
    """Run a scenario, or resume it, and draw its report."""
    from cat_sim.cli.outcome import require_targets, show_run
    from cat_sim.cli.terminal import progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.studies.runner import run_document

    document = Document.open(scenario, arguments.parse_changes(changes))
    folder = out or Path("runs", document.name)
    with progress_bar() as progress:
        finished = run_document(
            document, folder, jobs=jobs, scheduler=scheduler, overwrite=overwrite, progress=progress
        )
    show_run(finished)
    require_targets(finished)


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
    from cat_sim.cli.outcome import show_run
    from cat_sim.cli.terminal import progress_bar
    from cat_sim.config.loading import Document
    from cat_sim.studies.planning.plan import make_plan

    document = Document.open(scenario, arguments.parse_changes(changes))
    folder = out or Path("runs", f"{document.name}-plan")
    with progress_bar(logged=True) as progress:
        found = make_plan(
            document, folder, jobs=jobs, scheduler=scheduler, overwrite=overwrite, progress=progress
        )
    show_run(found.run)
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
