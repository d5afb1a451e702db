import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import cat_sim
from tests.cli.harness import cat
from tests.examples import figure


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_help_loads_no_numerical_library():
    code = "import sys, cat_sim.cli; print({'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_starter_runs_prints_its_table_and_draws_again():
    cat("init")
    said = cat("run", "scenario.yaml", "--set", "folds=2", "--set", "k=[2, 4]").stdout
    summary = pd.read_csv("runs/scenario/summary.csv")
    assert f"{figure(summary, 'hybrid', 'log_loss', 4):.3f}" in said
    page = Path("runs/scenario/report.html")
    assert str(page) in said
    drawn = page.read_bytes()
    page.unlink()
    cat("report", "runs/scenario")
    assert page.read_bytes() == drawn
    pd.testing.assert_frame_equal(
        cat_sim.Result("runs/scenario").summary, summary, check_dtype=False
    )


@pytest.mark.parametrize("study", ["cold_start", "diagnosis", "platform"])
def test_each_starter_is_valid_and_is_never_written_over(study):
    cat("init", "exam.yaml", "--study", study)
    assert json.loads(cat("check", "exam.yaml", "--json").stdout)["study"] == study
    assert json.loads(Path("cat-sim.schema.json").read_text("utf-8")) == json.loads(
        cat("schema").stdout
    )
    assert "exists" in cat("init", "exam.yaml", status=2).stderr


def test_targets_decide_the_exit_status(no_report):
    cat("init", "--study", "platform")
    small = ["scenario.yaml", "--set", "arrivals.students=200", "--set", "arrivals.spread=12s"]
    assert "MISSED" in cat("run", *small, "--set", "platform.workers=1", status=3).stdout
    cat("plan", *small, "--set", "plan.between=[1, 2]", "--out", "few", status=3)
    said = cat("plan", *small).stdout
    workers = json.loads(Path("runs/scenario-plan/plan.json").read_text("utf-8"))["value"]
    assert f"is {workers}." in said
    cat("run", *small, "--set", f"platform.workers={workers}", "--out", "enough")


def test_list_names_every_kind_of_thing():
    names = set(cat("list").stdout.replace(",", " ").split())
    assert {"demo", "initiald", "d_rule", "icdm", "burst", "fraction", "latency_p95"} <= names


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["run", "nothing.yaml"], "nothing.yaml: there is no such file"),
        (["run", "dem"], "Did you mean 'demo'"),
        (["run", "demo", "--set", "seed"], "write KEY=VALUE"),
        (["run", "demo", "--set", "platform.workers=0"], "as changed by --set: platform.workers"),
        (["plan", "exposure"], "plan: missing. Add `targets`"),
        (["report", "."], "no manifest.json"),
    ],
)
def test_bad_input_exits_with_2_and_a_cure(arguments, message):
    assert message in cat(*arguments, status=2).stderr
    assert not Path("runs").exists()


def test_the_cold_start_example_meets_its_figures(shared):
    example = shared / "examples/cold_start.yaml"
    changes = {"held_out": 0, "k": [8], "sweep.model.predict": ["posterior", "plug_in"]}
    summary = cat_sim.run(example, changes=changes).summary
    for predict, limits in (("posterior", (0.36, 0.33)), ("plug_in", (0.335, 0.31))):
        rows = summary[summary["model.predict"] == predict]
        assert figure(rows, "initiald", "log_loss", 8) <= limits[0]
        assert figure(rows, "cat", "log_loss", 8) <= limits[1]
