import itertools
from types import SimpleNamespace

import pandas as pd
import pytest

from cat_sim.errors import InputError
from cat_sim.serving.records import KINDS
from cat_sim.studies.platform import service_times
from cat_sim.studies.platform.service_times import measure_service
from tests.serving.harness import ONE_ITEM, burst
from tests.studies.platform.examples import document, run


def test_each_request_is_timed_and_a_scenario_can_use_the_times(tmp_path):
    file = tmp_path / "times.csv"
    service = {kind: {"use": "samples", "file": str(file), "column": kind} for kind in KINDS}
    changes = {"platform.service": service, "arrivals": burst(50, spread=1e5)}
    described = measure_service(document(changes), file, students=10)
    assert described.set_index("kind")["samples"].to_dict() == dict(
        zip(KINDS, (10, 20, 10), strict=True)
    )
    times = pd.read_csv(file)
    for kind, latencies in run(changes).table("requests").groupby("kind")["latency"]:
        gaps = abs(latencies.to_numpy()[:, None] - times[kind].dropna().to_numpy())
        assert gaps.min(axis=1).max() < 1e-9 < latencies.min()


def test_a_bundle_takes_the_time_of_all_its_items(tmp_path, monkeypatch):
    monkeypatch.setattr(
        service_times, "time", SimpleNamespace(perf_counter=itertools.count().__next__)
    )
    described = measure_service(document(), tmp_path / "times.csv", students=2)
    assert described["mean"].tolist() == [3, 1, 1]


def test_a_strategy_is_chosen_by_its_label(tmp_path):
    opened, file = document({"strategies.one": ONE_ITEM}), tmp_path / "times.csv"
    measure_service(opened, file, strategy="one", students=1)
    assert list(pd.read_csv(file)) == ["first_stage", "diagnosis"]
    with pytest.raises(InputError, match="Did you mean 'hybrid'"):
        measure_service(opened, file, strategy="hybird")


@pytest.mark.parametrize(
    ("changes", "file", "students", "message"),
    [
        ({}, "times.csv", 0, "--students"),
        ({}, "times.csv", 10**12, "--students"),
        ({}, "missing/times.csv", 1, "no file can be written"),
        ({"study": "cold_start"}, "times.csv", 1, "study: only a platform"),
    ],
)
def test_what_cannot_be_measured_is_refused(tmp_path, changes, file, students, message):
    with pytest.raises(InputError, match=message):
        measure_service(document(changes), tmp_path / file, students=students)
