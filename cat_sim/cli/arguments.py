"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cat_sim.errors import InputError

Scenario = Annotated[
    str, Argument(metavar="SCENARIO", help="A YAML file, or a name from `cat-sim list`.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a dotted key, as in model.predict=plug_in."),
]
Reading = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How to read the files, as in missing=9."),
]
OutFolder = Annotated[
    Path | None, Option("--out", metavar="DIR", help="The run folder; runs/<name> by default.")
]
CsvFile = Annotated[
    Path | None, Option("--out", metavar="FILE", help="A CSV file; standard output by default.")
]
Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind",
        metavar="PATH=KIND",
        help="What a path of the log is: login, first_stage, next_item, diagnosis, ignore, or a "
        "name of your own for any other request.",
    ),
]
Jobs = Annotated[int, Option("--jobs", "-j", metavar="N", min=1, help="Processes to work in.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers do the work.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]
Seed = Annotated[int, Option(metavar="N", help="Decides every random draw.")]
Responses = Annotated[Path, Argument(metavar="RESPONSES", help="Answers, wide or long.")]
QMatrix = Annotated[
    Path | None, Option(metavar="FILE", help="The concepts of each item. Without it there is one.")
]
Model = Annotated[
    Path, Argument(metavar="MODEL", help="A folder from `cat-sim fit`, or a bank of parameters.")
]


def parse_changes(assignments: list[str] | None) -> dict[str, Any]:
    """Read each `--set KEY=VALUE`, with the value as YAML."""
    from cat_sim.config.yaml_file import parse_yaml

    changes = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not (key.strip() and equals):
            raise InputError(f"--set {assignment}: write KEY=VALUE, as in --set seed=2.")
        if key.strip().rpartition(".")[2] == "log_format":  # It has a syntax of its own.
            changes[key.strip()] = value
            continue
        changes[key.strip()] = parse_yaml(value, f"--set {key}").values
    return changes
