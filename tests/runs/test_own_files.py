"""No command removes or replaces an input, or a file that cat-sim did not write."""

import errno
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import cat_sim
from cat_sim.data.readers import write_bank
from cat_sim.outputs import OutputFolder
from cat_sim.report.page import Page
from cat_sim.runs import read_plan
from tests.cli.harness import cat
from tests.examples import bank_of, known_bank_scenario

STORED = Path(__file__).parents[1] / "stored/1"
MINE = ("figures/poster.png", "published.csv", "plan.json", "cells/notes.txt", "cells/00001/my.txt")
ANSWERS = "student,q1,q2,q3\n" + "".join(f"s{n},{n % 2},{n // 2 % 2},{n // 4}\n" for n in range(8))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("exam.yaml").write_text(yaml.dump(known_bank_scenario()))
    Path("answers.csv").write_text(ANSWERS)
    # Drawing takes seconds. What matters here is which files are written.
    monkeypatch.setattr(Page, "files", lambda page: {"figures/a.png": b"a", "report.html": b"new"})


def put(folder, names):
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text("mine")


def contents(folder):
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def mine(folder):
    return {name for name, content in contents(folder).items() if content == b"mine"}


def hold(monkeypatch, name):
    """As Windows does while Excel has the file open: it can be neither moved nor replaced."""
    move = Path.replace

    def replace(source, target):
        if name in (source.name, Path(target).name):
            raise PermissionError(errno.EACCES, "Access is denied", str(source))
        return move(source, target)

    monkeypatch.setattr(Path, "replace", replace)


def test_overwriting_removes_only_the_files_of_the_earlier_run():
    cat("run", "exam.yaml", "--out", "out", "--set", "keep=[answers]")
    with cat_sim.Result("out")._run.outputs().updating() as update:
        update.draft("figures/old.png").touch()
    put("out", MINE)
    cat("run", "exam.yaml", "--out", "out", "--set", "keep=[]", "--overwrite")
    assert mine("out") == set(MINE)
    assert not {"answers.parquet", "figures/old.png"} & set(contents("out"))


def test_a_run_that_was_interrupted_at_once_gives_way_and_keeps_the_users_files(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("cat_sim.studies.runner._run_wave", interrupt)
        cat("run", "exam.yaml", "--out", "out", status=130)
    put("out", MINE)
    cat("run", "exam.yaml", "--out", "out", "--set", "seed=2")
    assert mine("out") == set(MINE)


@pytest.mark.parametrize("name", ["differences.csv", "figures/a.png", "report.html"])
def test_an_output_with_the_name_of_a_users_file_is_refused_until_that_is_moved(name):
    put("out", [name])
    said = cat("run", "exam.yaml", "--out", "out", "--overwrite", status=2).stderr
    assert f"would replace its {name}" in said
    assert mine("out") == {name}
    Path("out", name).rename("out/moved")
    cat("run", "exam.yaml", "--out", "out")


@pytest.mark.parametrize("study", ["cold_start", "platform"])
def test_a_folder_of_release_1_is_overwritten_and_keeps_the_users_files(study):
    shutil.copytree(STORED / "runs" / study, "out")
    put("out", ["figures/poster.png", "figures/poster.pdf", "published.csv", "report.html"])
    before = contents("out")
    for command in (["report", "out"], ["run", "exam.yaml", "--out", "out", "--overwrite"]):
        said = " ".join(cat(*command, status=2).stderr.split())
        assert "its report.html, which cat-sim has no record of writing. Move that away" in said
        assert contents("out") == before
    Path("out/report.html").rename("earlier.html")
    cat("report", "out")
    assert (read_plan(Path("out")) is not None) == (study == "platform")
    cat("run", "exam.yaml", "--out", "out", "--overwrite")
    left = {name for name in contents("out") if not name.startswith("cells/")}
    recorded = json.loads(Path("out/run-files.json").read_bytes())["files"]
    assert mine("out") == {"figures/poster.png", "figures/poster.pdf", "published.csv"}
    assert left == {*recorded, *mine("out"), "run-files.json"}
    assert not {"plan.json", "timeline.csv"} & left


def test_the_report_of_release_1_is_drawn_again_with_the_figures_that_it_shows():
    shutil.copytree(STORED / "runs/cold_start", "out")
    fingerprint = json.loads(Path("out/manifest.json").read_bytes())["fingerprint"][:12]
    put("out", users := {"figures/timeline.png", "figures/timeline.pdf"})
    for kind in ("png", "pdf"):
        Path(f"out/figures/scores.{kind}").write_bytes(b"old")
    footer = f"Run cold_start, fingerprint {fingerprint}. Its folder has every table"
    Path("out/report.html").write_text(f'<img src="data:image/png;base64,b2xk">{footer}')
    cat("report", "out")
    assert footer not in Path("out/report.html").read_text("utf-8")
    assert b"old" not in contents("out").values()
    assert mine("out") == users


def test_a_users_own_plan_json_in_a_folder_of_release_1_stays():
    shutil.copytree(STORED / "runs/cold_start", "out")
    Path("out/plan.json").write_text(own := '{"format_version": 1, "steps": []}')
    cat("report", "out")
    cat("run", "exam.yaml", "--out", "out", "--overwrite")
    assert Path("out/plan.json").read_text("utf-8") == own


def test_a_run_never_replaces_the_answers_that_it_reads():
    cat("run", "exam.yaml", "--out", "out", "--set", "keep=[answers]")
    pd.read_csv("answers.csv").to_parquet("out/answers.parquet")
    scenario = known_bank_scenario(data={"responses": "out/answers.parquet"}, k=[1])
    Path("next.yaml").write_text(yaml.dump(scenario))
    before = contents("out")
    said = cat("run", "next.yaml", "--out", "out", "--overwrite", status=2).stderr
    assert "answers.parquet: this is one of the inputs" in said
    assert contents("out") == before


def test_a_runs_own_scenario_resumes_it_but_is_never_rewritten():
    cat("run", "exam.yaml", "--out", "out")
    cat("run", "out/scenario.yaml", "--out", "out")
    cat("run", "out/scenario.yaml", "--out", "out", "--overwrite")
    with Path("out/scenario.yaml").open("a") as file:
        file.write("# My own remark\n")
    said = cat("run", "out/scenario.yaml", "--out", "out", "--overwrite", status=2).stderr
    assert "one of the inputs" in said
    assert "My own remark" in Path("out/scenario.yaml").read_text("utf-8")


@pytest.mark.parametrize("flags", [[], ["--overwrite", "--set", "seed=2"]])
def test_a_table_that_is_open_elsewhere_is_named_and_the_run_stays_whole(monkeypatch, flags):
    cat("run", "exam.yaml", "--out", "out")
    before = contents("out")
    hold(monkeypatch, "summary.csv")
    said = cat("run", "exam.yaml", "--out", "out", *flags, status=2).stderr
    assert f"{Path('out/summary.csv')}: this file cannot be replaced" in said
    assert contents("out") == before
    assert len(cat_sim.Result("out").summary)


@pytest.mark.parametrize("text", ["[]", '{"files": 3}', "null", ""])
def test_a_cell_with_a_damaged_index_is_run_again(text):
    before = cat_sim.run("exam.yaml", out="out").summary
    Path("out/cells/00001/cell.json").write_text(text)
    pd.testing.assert_frame_equal(cat_sim.run("exam.yaml", out="out").summary, before)


def test_a_record_reaches_no_file_outside_its_folder():
    put(".", ["outside.txt", "out/inside.txt"])
    names = ["../outside.txt", str(Path("outside.txt").resolve()), "inside.txt"]
    Path("out/run-files.json").write_text(json.dumps({"format_version": 1, "files": names}))
    assert OutputFolder(Path("out"), "run").own_files() == {"inside.txt"}


@pytest.mark.parametrize("command", [["diagnose", "m", "answers.csv"], ["worksheet", "m", "-k", 2]])
def test_a_table_replaces_only_an_earlier_one_of_its_kind(command):
    cat("fit", "answers.csv", "--out", "m")
    put(".", ["notes.csv"])
    before = contents(".")
    for name in [*(f"m/{name}" for name in contents("m")), "notes.csv", "answers.csv", "exam.yaml"]:
        assert name in cat(*command, "--out", name, status=2).stderr.replace("\\", "/")
    assert contents(".") == before
    for _ in range(2):
        cat(*command, "--out", "result.csv")


def test_a_fit_keeps_its_inputs_and_the_users_files():
    for name in ("bank.csv", "model.json"):
        put(name, [name])
        assert name in cat("fit", "answers.csv", "--out", name, "--overwrite", status=2).stderr
        assert contents(name) == {name: b"mine"}
    put("m", others := {"tables-0123456789ab.safetensors", "figures/poster.png"})
    cat("fit", "answers.csv", "--out", "m")
    cat("fit", "answers.csv", "--out", "m", "--model", "item_mean", "--overwrite")
    assert mine("m") == others
    assert len([*Path("m").glob("tables-*")]) == 2

    cat("fit", "answers.csv", "--out", "m", "--overwrite")
    Path("m/bank.csv").write_text(ANSWERS)
    said = cat("fit", "m/bank.csv", "--out", "m", "--overwrite", status=2).stderr
    assert "one of the inputs" in said


def test_saving_a_model_keeps_another_programs_model_json():
    put("m", ["model.json"])
    bank = bank_of(4, 1)
    with pytest.raises(cat_sim.InputError, match="cat-sim did not write this file"):
        cat_sim.save_model(cat_sim.models.GDM().using(bank), bank.pool, "m")
    assert contents("m") == {"model.json": b"mine"}


def test_a_fit_of_release_1_is_overwritten_once_its_unrecorded_bank_is_moved():
    model = cat_sim.load_model(shutil.copytree(STORED / "models/gdm", "m")).model
    write_bank(model.bank, "m/bank.csv")
    assert (
        "Move that away" in cat("fit", "answers.csv", "--out", "m", "--overwrite", status=2).stderr
    )
    Path("m/bank.csv").rename("earlier.csv")
    cat("fit", "answers.csv", "--out", "m", "--overwrite")
    assert pd.read_csv("m/bank.csv")["item"].tolist() == ["q1", "q2", "q3"]
    assert len([*Path("m").glob("tables-*")]) == 1


def test_init_and_measure_keep_the_users_files():
    put(".", names := {"cat-sim.schema.json", "notes.csv"})
    cat("init", "platform.yaml", "--study", "platform")
    measure = "measure", "platform.yaml", "--students", 1, "--overwrite", "--out"
    assert "one of the inputs" in cat(*measure, "platform.yaml", status=2).stderr
    assert "would be lost" in cat(*measure, "notes.csv", status=2).stderr
    assert mine(".") == names


def test_the_manifest_keeps_the_descriptions_of_metrics(monkeypatch):
    from cat_sim.studies.cold_start.study import ColdStartStudy

    tables = ColdStartStudy.tables
    described = pd.DataFrame({"metric": ["mine"], "unit": ["s"], "highest": [float("nan")]})
    monkeypatch.setattr(
        ColdStartStudy, "tables", lambda *given: [*tables(*given), ("metrics", described)]
    )
    for _ in range(2):  # The second run takes them from its saved cell.
        result = cat_sim.run("exam.yaml", out="out")
        assert result._run.manifest.metrics["mine"] == {"unit": "s", "highest": None}
        assert "metrics" not in result.tables
