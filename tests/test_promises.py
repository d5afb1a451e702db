"""What a release has published must keep working: its names, and the files that it wrote."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import cat_sim
from cat_sim import models, selection
from tests.cli.harness import cat

STORED = Path(__file__).with_name("stored")
"""A folder for each format version, written by cat-sim from made-up students."""

PUBLIC = {
    cat_sim: """Answers Bank CellsFailed ConformanceError Dataset Draws GDM ICDM InputError Note
        ReadOptions ReplayedStudents Result Strategy StudentDraws SyntheticStudents View
        check_component diagnoses load_dataset load_model prepare_release read_bank read_dataset run
        run_sessions save_model worksheets write_bank""",
    models: "DINA GDM ICDM ItemMean KaNCD MIRT NCDM Saved SavedModel load_model save_model",
    selection: """ARule AmongBest Classification DRule FixedForm GreedyVolume InitialD
        KullbackLeibler Length Multistage Random RandomRule StandardError TRule TemperedBundle
        Uncertainty UncertaintyRule""",
}


def samples(kind):
    folders = sorted(STORED.glob(f"*/{kind}/*"))
    return [pytest.param(one, id=one.relative_to(STORED).as_posix()) for one in folders]


@pytest.mark.parametrize("module", PUBLIC, ids=lambda module: module.__name__)
def test_no_public_name_is_lost_or_added_by_accident(module):
    offered = [name for name in module.__all__ if hasattr(module, name)]
    assert sorted(offered) == PUBLIC[module].split()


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
