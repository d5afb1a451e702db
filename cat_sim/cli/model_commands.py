"""The commands that fit a model to answers, and those that use a saved one."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cat_sim.cli import arguments
from cat_sim.cli.exits import say

if TYPE_CHECKING:
    import pandas as pd

    from cat_sim.data.readers import ReadOptions


def fit(
    responses: arguments.Responses,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to save the model in.")],
    qmatrix: arguments.QMatrix = None,
    model: Annotated[str, Option(metavar="NAME", help="A diagnoser from `cat-sim list`.")] = "gdm",
    changes: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="How to read the files (missing=9), or a model's option (model.depth=2).",
        ),
    ] = None,
    seed: arguments.Seed = 0,
    overwrite: arguments.Overwrite = False,
    anchor: Annotated[
        Path | None,
        Option(
            metavar="BANK", help="Hold this bank's items fixed, and put the others on its scale."
        ),
    ] = None,
    report: Annotated[bool, Option("--report/--no-report", help="Draw report.html.")] = True,
) -> None:
    """Fit a model to answers, and save it.

    A GDM also writes bank.csv, and the evidence for it: fit.json, items.csv and report.html.
    """
    from cat_sim.cli.fitting import FitCommand
    from cat_sim.cli.settings import choose_model, reading
    from cat_sim.data.readers import ReadOptions

    chosen, others = choose_model(model, changes)
    with reading(ReadOptions, others) as options:
        FitCommand(responses, qmatrix, anchor, options, model, chosen, seed, out).run(
            overwrite=overwrite, report=report
        )


def diagnose(
    model: arguments.Model,
    responses: arguments.Responses,
    out: arguments.CsvFile = None,
    changes: arguments.Reading = None,
    ability: Annotated[
        bool, Option("--ability", help="Add a GDM's ability estimates and their standard errors.")
    ] = False,
) -> None:
    """Write each student's mastery of each concept, without retraining.

    For gdm and icdm, mastery is the share of the marks on a concept's items that the student is
    expected to get.
    """
    from cat_sim.api.classroom import ability_columns, diagnoses, open_model
    from cat_sim.cli.settings import reading
    from cat_sim.data.readers import ReadOptions

    with reading(ReadOptions, changes) as options:
        _check_output(out, model, responses, options)
        saved = open_model(model, options)
        table = diagnoses(saved, responses, options=options, ability=ability)
        _write_output(table.round(6), out, optional=tuple(ability_columns(saved.pool.concepts)))


def worksheet(
    model: arguments.Model,
    k: Annotated[int, Option("-k", metavar="N", min=1, help="The items on a worksheet.")],
    responses: Annotated[
        Path | None,
        Option(metavar="FILE", help="Answers so far: each student gets items they have not seen."),
    ] = None,
    student: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this student of --responses.")
    ] = None,
    count: Annotated[
        int, Option(metavar="N", min=1, max=100_000, help="Worksheets, in all or for each student.")
    ] = 1,
    seed: arguments.Seed = 0,
    out: arguments.CsvFile = None,
    changes: arguments.Reading = None,
) -> None:
    """Draw diverse worksheets, leaving out what a student has seen."""
    from cat_sim.api.classroom import open_model, worksheets
    from cat_sim.cli.settings import reading
    from cat_sim.data.readers import ReadOptions

    with reading(ReadOptions, changes) as options:
        _check_output(out, model, responses, options)
        saved = open_model(model, options)
        sheets = worksheets(
            saved, k, responses=responses, students=student, count=count, seed=seed, options=options
        )
        _write_output(sheets, out, optional=("student",))


def _check_output(
    out: Path | None, model: Path, responses: Path | None, options: "ReadOptions"
) -> None:
    """Refuse an output file that is one of the inputs, or that cat-sim did not write."""
    from cat_sim.outputs import check_table

    if out is not None:
        folder = model.parent if model.name == "model.json" else model
        beside = [folder / "model.json", *folder.glob("*.safetensors")]
        tables = [value for _, value in options if isinstance(value, Path)]
        check_table(out, [model, responses, *beside, *tables])


def _write_output(table: "pd.DataFrame", out: Path | None, optional: tuple[str, ...] = ()) -> None:
    from cat_sim.data.safe_csv import write_csv
    from cat_sim.outputs import write_table

    if out is None:
        write_csv(table, sys.stdout)
        return
    write_table(table, out, optional=optional)
    say(f"Wrote {len(table):,} rows to {out}")
