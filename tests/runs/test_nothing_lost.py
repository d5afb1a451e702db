import errno
import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import cat_sim
from cat_sim.data.readers import write_bank
from tests.cli.harness import cat
from tests.examples import bank_of, known_bank_scenario
from tests.runs.plug_ins import waiting_process

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("no_report")


def repeatable_files(folder):
    files = [*folder.glob("*.csv"), *folder.glob("*.parquet")]
    return {file.name: file.read_bytes() for file in files if file.stem != "timings"}


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_tables(tmp_path, sent):
    (gate := tmp_path / "gate").mkdir()
    scenario = known_bank_scenario(
        strategies={"own": {"then": "tests.runs.plug_ins:Waiting"}},
        sweep={"strategies.own.then.gate": ["open", str(gate), "also open"]},
    )
    (file := tmp_path / "exam.yaml").write_text(yaml.dump(scenario))
    command = [sys.executable, "-m", "cat_sim", "run", file, "--out", out := tmp_path / "out"]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs ignore Ctrl-C, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            waiting_process(gate, lambda: process.poll() is None)
            with pytest.raises(cat_sim.InputError, match="another run is writing here"):
                cat_sim.run(file, out=out)
        finally:
            process.send_signal(sent)
        said = process.communicate()[1]
    if sent == signal.SIGINT:
        assert (process.returncode, said.split(".")[0]) == (130, "Interrupted")
    with pytest.raises(cat_sim.InputError, match="has not finished"):
        cat_sim.Result(out)
    saved = (out / "cells/00001/cell.json").stat().st_mtime_ns

    cat_sim.run(file, out=out)
    assert (out / "cells/00001/cell.json").stat().st_mtime_ns == saved
    unbroken = cat_sim.run(file)
    assert repeatable_files(out) == repeatable_files(unbroken.folder)
    assert unbroken.summary["strategies.own.then.gate"].nunique() == 3


def test_one_failed_cell_is_reported_and_the_others_are_kept(tmp_path):
    scenario = known_bank_scenario(
        strategies={"own": {"then": "tests.runs.plug_ins:Failing"}},
        sweep={"strategies.own.then.fails": [0, 1, ""]},
    )
    (file := tmp_path / "exam.yaml").write_text(yaml.dump(scenario))
    ended = cat("run", file, "--out", tmp_path / "out", status=1)
    assert "fails = 1 failed: ZeroDivisionError" in ended.stderr
    kept = pd.read_csv(tmp_path / "out/summary.csv", keep_default_na=False, dtype=str)
    assert set(kept.iloc[:, 0]) == {"0", ""}


def test_a_full_disk_ends_cleanly_and_the_run_resumes(tmp_path, monkeypatch):
    (file := tmp_path / "a.yaml").write_text(yaml.dump(known_bank_scenario(sweep={"seed": [1, 2]})))
    write, out = pd.DataFrame.to_parquet, tmp_path / "out"

    def filling(table, path, **options):
        write(table, path, **options)
        if "00002" in path.parent.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "to_parquet", filling)
        assert "no room on the disk" in cat("run", file, "--out", out, status=1).stderr
    assert [path.name for path in (out / "cells").iterdir() if path.is_dir()] == ["00001"]
    assert set(cat_sim.run(file, out=out).summary.seed) == {1, 2}


def test_a_changed_scenario_or_data_file_is_never_mixed_in(tmp_path):
    write_bank(bank_of(seed=1), bank := tmp_path / "bank.csv")
    scenario, out = known_bank_scenario(data={"bank": bank}), tmp_path / "out"
    cat_sim.run(scenario, out=out)
    before = repeatable_files(out)
    with pytest.raises(cat_sim.InputError, match="a different scenario"):
        cat_sim.run(scenario | {"seed": 2}, out=out)
    write_bank(bank_of(seed=2), bank)
    with pytest.raises(cat_sim.InputError, match="other data"):
        cat_sim.run(scenario, out=out)
    assert repeatable_files(out) == before

    (out / "mine.txt").write_text("kept")
    cat_sim.run(scenario | {"keep": []}, out=out, overwrite=True)
    assert repeatable_files(out)["summary.csv"] != before["summary.csv"]
    assert not (out / "answers.parquet").exists()
    assert (out / "mine.txt").exists()


def test_a_folder_of_the_users_own_files_is_not_written_over(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(cat_sim.InputError, match=r"would replace its summary\.csv"):
        cat_sim.run(known_bank_scenario(), out=tmp_path, overwrite=True)
    assert (tmp_path / "summary.csv").read_text("utf-8") == "mine"


def test_damage_is_named_and_a_second_run_mends_it(tmp_path):
    cat_sim.run(known_bank_scenario(), out=tmp_path)
    before = repeatable_files(tmp_path)
    for file in (tmp_path / "summary.csv", next(tmp_path.glob("cells/*/summary*"))):
        file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(cat_sim.InputError, match=r"summary\.csv: missing, cut off"):
        cat_sim.Result(tmp_path).table("summary")
    cat_sim.run(known_bank_scenario(), out=tmp_path)
    assert repeatable_files(tmp_path) == before

    for text, message in (
        ('{"format_ver', "cut off"),
        (json.dumps({"format_version": 2}), "newer"),
    ):
        (tmp_path / "manifest.json").write_text(text)
        assert message in cat("report", tmp_path, status=2).stderr


def test_the_resolved_scenario_runs_to_the_same_tables():
    first = cat_sim.run(known_bank_scenario(sweep={"strategies.cat.then": ["d_rule", "kl"]}))
    again = cat_sim.run(first.folder / "scenario.yaml")
    assert repeatable_files(again.folder) == repeatable_files(first.folder)


def test_a_label_that_looks_like_a_formula_stays_text():
    result = cat_sim.run(known_bank_scenario(strategies={"=1+1": {"then": "d_rule"}}))
    assert set(pd.read_csv(result.folder / "summary.csv").name) == {"'=1+1"}
    assert set(result.summary.name) == {"=1+1"}


def test_a_dead_worker_fails_the_cells_under_way_and_saves_none_empty(tmp_path):
    (switch := tmp_path / "switch").touch()
    scenario = known_bank_scenario(
        strategies={"own": {"then": "tests.runs.plug_ins:Dying"}},
        sweep={"strategies.own.then.switch": [str(switch), "off", "also off"]},
    )
    with pytest.raises(cat_sim.CellsFailed, match="a worker process died"):
        cat_sim.run(scenario, out=tmp_path / "out", jobs=2)
    switch.unlink()
    resumed = cat_sim.run(scenario, out=tmp_path / "out", jobs=2)
    assert repeatable_files(resumed.folder) == repeatable_files(cat_sim.run(scenario).folder)
