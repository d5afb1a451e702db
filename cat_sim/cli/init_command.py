"""`cat-sim init`: write a scenario to start from."""

import json
import os
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated, Any, Literal

from typer import Argument, Option

from cat_sim.cli import arguments
from cat_sim.errors import InputError, note

_SCHEMA_FILE = "cat-sim.schema.json"
_MADE_UP = (
    "synthetic: {students: 500, items: 60, concepts: 3, answers: 30}",
    "# Or your own files, relative to this one:",
    "# responses: answers.csv",
    "# qmatrix: concepts.csv",
)


def init(
    file: Annotated[Path, Argument(metavar="[FILE]", help="The file to write.")] = Path(
        "scenario.yaml"
    ),
    study: Annotated[
        Literal["cold_start", "diagnosis", "platform"] | None,
        Option(help="The kind of study; cold_start by default."),
    ] = None,
    responses: Annotated[
        Path | None, Option(metavar="FILE", help="Your answers; made-up ones by default.")
    ] = None,
    qmatrix: arguments.QMatrix = None,
    changes: arguments.Reading = None,
    log: Annotated[
        Path | None, Option("--log", metavar="LOG", help="A request log to model a platform on.")
    ] = None,
    kind: arguments.Kinds = None,
) -> None:
    """Write a starter scenario, and beside it the schema that editors complete from."""
    file = file / "scenario.yaml" if file.is_dir() else file
    if file.exists():
        raise InputError(f"{file}: this file exists. Name another, as in `cat-sim init exam.yaml`.")
    if (qmatrix or (changes and not log)) and not responses:
        flag = "--qmatrix" if qmatrix else "--set"
        raise InputError(f"{flag}: it has no use without --responses. Add that.")
    if kind and not log:
        raise InputError("--kind: it has no use without --log. Add that.")
    if log and study not in (None, "platform"):
        raise InputError("--log: a log makes a platform scenario. Remove --study.")
    data, sparse = _data_lines(file, responses, qmatrix, None if log else changes)
    if log:
        from cat_sim.cli.request_log import start_from_log

        start_from_log(file, log, data, changes, kind, _write)
        return
    name: str = study or "cold_start"
    name = "sparse_cold_start" if sparse and name == "cold_start" else name
    starter = files(__package__) / "starters" / f"{name}.yaml"
    _write(
        file, Template(starter.read_text("utf-8")).substitute(data="\n  ".join(data or _MADE_UP))
    )
    print(f"Wrote {file}. Run it with: cat-sim run {file}")


def _data_lines(
    file: Path, responses: Path | None, qmatrix: Path | None, changes: list[str] | None
) -> tuple[list[str], bool]:
    """Write the keys under `data` for the user's files, and say whether the answers are sparse."""
    from cat_sim.cli.settings import reading
    from cat_sim.data.readers import ReadOptions, read_dataset

    def in_yaml(value: Any) -> str:
        """Spell a value, and make a path relative to the scenario where it can be."""
        if isinstance(value, Path):
            same_drive = value.absolute().drive == file.absolute().drive
            path = Path(os.path.relpath(value, file.parent)) if same_drive else value.absolute()
            value = path.as_posix()
        return json.dumps(value, ensure_ascii=False)

    if responses is None:
        return [], False
    given = {key: path for key, path in (("responses", responses), ("qmatrix", qmatrix)) if path}
    for key, path in given.items():
        if not path.is_file():
            raise InputError(f"--{key} {path}: there is no such file. Check the path.")
    with reading(ReadOptions, changes) as options:
        data = read_dataset(responses, qmatrix, options)  # Refuse now what the scenario would.
    values = given | options.model_dump(exclude_unset=True)
    return [f"{key}: {in_yaml(value)}" for key, value in values.items()], data.is_sparse


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    _write_schema(file.with_name(_SCHEMA_FILE))
    file.write_text(f"# yaml-language-server: $schema={_SCHEMA_FILE}\n{text}", "utf-8")


def _write_schema(path: Path) -> None:
    from cat_sim.config.json_schema import scenario_schema
    from cat_sim.outputs import atomic_write

    current = scenario_schema()
    if path.exists() and f'"title": "{current["title"]}"'.encode() not in path.read_bytes():
        note(f"{path} is not cat-sim's schema, and was left as it is.")
        return
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(current, indent=1), "utf-8")
