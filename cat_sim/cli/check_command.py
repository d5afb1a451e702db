"""`cat-sim check`: what cat-sim makes of a scenario or a file, before anything is fitted."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cat_sim.cli import arguments
from cat_sim.errors import InputError, listing


def check(
    file: Annotated[str, Argument(metavar="FILE", help="A scenario, answers, a bank or a log.")],
    qmatrix: arguments.QMatrix = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A scenario's key, or how to read the answers."),
    ] = None,
) -> None:
    """Validate a scenario, or audit response data. Nothing is fitted."""
    from cat_sim.cli.settings import is_about_a_log, reading
    from cat_sim.data.read_options import LogOptions, ReadOptions
    from cat_sim.data.request_logs.lines import is_line_log
    from cat_sim.studies.checking import check_data, check_log, check_scenario, is_scenario

    if not is_scenario(file):
        if is_line_log(Path(file)) or is_about_a_log(changes):
            with reading(LogOptions, changes) as log_options:
                report = check_log(Path(file), log_options)
        else:
            with reading(ReadOptions, changes) as options:
                report = check_data(Path(file), qmatrix, options)
    elif qmatrix is not None:
        raise InputError(f"--qmatrix: {file} is a scenario. Name the file under `data.qmatrix`.")
    else:
        report = check_scenario(file, arguments.parse_changes(changes))
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print_report(file, report)


def _print_report(file: str, report: dict[str, Any]) -> None:
    from cat_sim.cli.terminal import print_text
    from cat_sim.data.tables.roles import UNUSED

    counted = ("cells", "requests", "students", "items", "concepts", "categories", "answers")
    words = {"correct": "total score"} if "categories" in report else {}
    counts = ", ".join(
        f"{words.get(key, key)} {report[key]:,}" for key in (*counted, "correct") if report.get(key)
    )
    verdict = f"a valid {report['study']} scenario: " if "study" in report else ""
    print(f"{file}: {verdict}{counts}")
    for finding in report["findings"]:
        print_text(f"- {finding}")
    for source, roles in report["columns"].items():
        print(f"Columns of {source}:")
        for role in sorted(dict.fromkeys(roles.values()), key=lambda role: role == UNUSED):
            headers = (header or "(no name)" for header, own in roles.items() if own == role)
            print_text(f"  {role}: {listing(headers, 6 if role in ('items', 'concepts') else 40)}")
