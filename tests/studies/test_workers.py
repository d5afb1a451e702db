import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pandas as pd
import pytest

import cat_sim
from cat_sim.data.synthetic import synthetic_dataset
from cat_sim.draws import Draws
from cat_sim.studies import workers
from tests.examples import bank_of, fitted_scenario
from tests.runs.plug_ins import Waiting, waiting_process


def assert_same_tables(ours, theirs):
    assert ours.tables == theirs.tables
    for name in set(ours.tables) - {"timings"}:
        pd.testing.assert_frame_equal(ours.table(name), theirs.table(name), check_exact=True)


def test_four_processes_give_the_tables_of_one():
    population = {"use": "synthetic", "students": 300}
    scenario = fitted_scenario(population=population, replications=2, sweep={"p_n": [0.2, 0.5]})
    assert_same_tables(cat_sim.run(scenario, jobs=4), cat_sim.run(scenario))


def test_a_sweep_fits_each_distinct_model_once():
    sweep = {"model.predict": ["posterior", "plug_in"], "p_n": [0.2, 0.5], "cut": [0, 1]}
    result = cat_sim.run(fitted_scenario(sweep=sweep))
    assert (result.table("timings").stage == "fit").sum() == 2
    assert result.summary.query("metric == 'log_loss'")["mean"].nunique() == 2 * 2 * 4


@pytest.fixture
def scheduler(tmp_path):
    """A scheduler and two workers on loopback, in a folder that holds none of the user's files."""
    (home := tmp_path / "cluster").mkdir()
    contact, loopback = home / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    quiet = ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *loopback, *quiet]
            process = subprocess.Popen(command, cwd=home, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        process = start("scheduler", "--port", "0", "--scheduler-file", contact)
        while not (contact.exists() and contact.read_text("utf-8").endswith("}")):
            assert process.poll() is None
            time.sleep(0.05)
        address = json.loads(contact.read_text("utf-8"))["address"]
        pids = [start("worker", address, "--nthreads", "1", "--no-nanny").pid for _ in range(2)]
        yield address, pids


def test_a_cluster_that_loses_a_worker_gives_the_tables_of_one_process(tmp_path, scheduler):
    address, pids = scheduler
    (gate := tmp_path / "gate").mkdir()
    table = synthetic_dataset(bank_of(10, 1), 120, 10, Draws()).answers.table()[1]
    pd.DataFrame(table).add_prefix("q").to_csv(file := tmp_path / "answers.csv", index=False)
    scenario = fitted_scenario(data={"responses": file}, folds=3, sweep={"seed": [1, 2]})
    scenario["strategies"] = scenario["strategies"] | {"own": {"then": Waiting(str(gate))}}
    with ThreadPoolExecutor(1) as background:
        running = background.submit(cat_sim.run, scenario, scheduler=address)
        pid = waiting_process(gate, lambda: not running.done() or running.result())
        assert pid in pids
        hidden = file.rename(tmp_path / "hidden")  # No worker may need the file.
        os.kill(pid, signal.SIGKILL)
        on_cluster = running.result(timeout=200)
    hidden.rename(file)
    assert_same_tables(on_cluster, cat_sim.run(scenario))


def test_a_scheduler_that_does_not_answer_is_bad_input(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(cat_sim.InputError, match="Check the address"):
            cat_sim.run(fitted_scenario(), scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
