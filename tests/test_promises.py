"""What a release has published must keep working: its names, and the files that it wrote."""

import json
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pytest
import typer

import cat_sim
from cat_sim import models, selection
from cat_sim.cli import app
from cat_sim.config.catalogue import component_classes, scenario_classes
from cat_sim.config.json_schema import scenario_schema
from tests.cli.harness import cat
from tests.interface import LINES, PYTHON_NAMES, parameters, resolve

STORED = Path(__file__).with_name("stored")
"""A folder for each release, written by cat-sim from made-up students."""


def samples(kind):
    folders = sorted(STORED.glob(f"*/{kind}/*"))
    return [pytest.param(one, id=one.relative_to(STORED).as_posix()) for one in folders]


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"cat-sim {name}", [flag for one in command.params for flag in one.opts]


def scenario_blocks():
    """Yield each block of keys once, under the path by which a scenario first reaches it."""
    definitions, seen = scenario_schema()["$defs"], set()

    def visit(path, properties):
        yield path, sorted(properties)
        for key, field in sorted(properties.items()):
            for name in re.findall(r'"#/\$defs/(\w+)"', json.dumps(field)):
                if name not in seen:
                    seen.add(name)
                    yield from visit(f"{path}.{key}", definitions[name].get("properties", {}))

    studies = {name: definitions[cls.__name__] for name, cls in scenario_classes().items()}
    common = set.intersection(*(set(one["properties"]) for one in studies.values()))
    for study, schema in {"scenario": studies["cold_start"], **studies}.items():
        keys = schema["properties"].items()
        yield from visit(study, {k: v for k, v in keys if (k in common) == (study == "scenario")})
    names = defaultdict(list)
    for kind, classes in sorted(component_classes().items()):
        for name, cls in classes.items():
            names[cls].append(f"{kind}:{name}")
    for cls, aliases in names.items():
        yield from visit(", ".join(aliases), definitions[cls.__name__]["properties"])


def test_the_commands_and_the_scenario_keys_are_the_promised_ones():
    offered = [
        f"{name} = {' '.join(keys)}".strip() for name, keys in (*commands(), *scenario_blocks())
    ]
    promised = [line for line in LINES if not line.startswith("cat_sim.")]
    assert sorted(offered) == sorted(promised), "Keep what was released, and list what is new."


def test_every_exported_name_is_promised():
    listed = {id(resolve(name)) for name in PYTHON_NAMES}
    for module in (cat_sim, models, selection):
        assert not [name for name in module.__all__ if id(getattr(module, name)) not in listed]


def test_the_promised_python_names_take_the_promised_arguments():
    for name, arguments in PYTHON_NAMES.items():
        found = resolve(name)
        if arguments is not None:
            positional, _, keywords = (part.replace(",", " ").split() for part in arguments)
            taken = parameters(found)
            in_order = [one.name for one in taken if one.kind is not one.KEYWORD_ONLY]
            assert in_order[: len(positional)] == positional, name
            assert set(keywords) <= {one.name for one in taken}, name


@pytest.mark.parametrize("folder", samples("models"))
def test_a_stored_model_diagnoses_as_it_did_when_it_was_saved(folder):
    release = folder.parents[1]
    then = pd.read_csv(release / "mastery.csv").query("model == @folder.name")
    now = cat_sim.diagnoses(cat_sim.load_model(folder), release / "answers.csv")
    concepts = ["concept1", "concept2"]
    assert now[concepts].to_numpy() == pytest.approx(then[concepts].to_numpy(), abs=1e-5)


@pytest.mark.parametrize("folder", samples("runs"))
def test_a_stored_run_opens_whole_and_its_scenario_is_valid(folder, tmp_path):
    result = cat_sim.Result(shutil.copytree(folder, tmp_path / "run"))
    written = {path.stem for path in folder.iterdir() if path.suffix in (".csv", ".parquet")}
    assert {name for name in result.tables if len(result.table(name))} == written
    assert "<figure" in result.report.read_text(encoding="utf-8")
    cat("check", result.folder / "scenario.yaml")


@pytest.mark.parametrize("folder", samples("releases"))
def test_a_stored_session_goes_on_where_it_was_with_its_stored_release(folder):
    release = cat_sim.load_release(folder / "release")
    session = cat_sim.Session.from_json(release, (folder / "session.json").read_text("utf-8"))
    then = json.loads((folder / "then.json").read_bytes())
    assert session.next_items() == then["next_items"]
    assert session.estimate == pytest.approx(then["estimate"])
