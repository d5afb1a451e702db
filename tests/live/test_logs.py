import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import cat_sim
from cat_sim.config.loading import Document
from tests.cli.harness import cat
from tests.live.examples import comparison

pytestmark = pytest.mark.usefixtures("no_report")

SERVICE = {
    "login": {"use": "lognormal", "median": 0.3, "sigma": 0.3},
    "first_stage": {"use": "constant", "value": 0.15},
    "next_item": {"use": "lognormal", "median": 0.08, "sigma": 0.5},
    "diagnosis": {"use": "exponential", "mean": 0.25},
    "autosave": {"use": "lognormal", "median": 0.02, "sigma": 0.3},
}
MEANS = {
    "login": 0.3 * np.exp(0.3**2 / 2),
    "first_stage": 0.15,
    "next_item": 0.08 * np.exp(0.5**2 / 2),
    "diagnosis": 0.25,
    "autosave": 0.02 * np.exp(0.3**2 / 2),
}
PATHS = {
    "login": "/auth/token",
    "first_stage": "/exam/{}/open",
    "next_item": "/exam/{}/answer",
    "diagnosis": "/exam/{}/hand-in",
    "autosave": "/autosave",
}
WORK_A_STUDENT = 1.55


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def simulated(load, workers=4, students=1000, out=None):
    rate = load * workers / WORK_A_STUDENT
    test = {"first": {"use": "initiald", "k": 3}, "then": "d_rule", "stop": {"length": 11}}
    scenario = {
        "study": "platform",
        "seed": 5,
        "data": {"bank": {"items": 30, "concepts": 1}},
        "strategies": {"test": test},
        "arrivals": {"rate": rate, "duration": students / rate},
        "think_time": {"use": "lognormal", "median": 10, "sigma": 0.5},
        "platform": {"workers": workers, "service": SERVICE, "every": {"autosave": 20}},
        "metrics": ["latency_p95", "arrivals"],
        "keep": ["requests"],
        "replications": 6,
    }
    Path("true.yaml").write_text(yaml.dump(scenario))
    return cat_sim.run(scenario, changes={"replications": 1}, out=out)


def as_nginx(requests):
    """Whole seconds, at the end of each request, with ids in the paths and some noise."""
    lines = [(0, '10.9.9.9 - - [{}] "GET /health HTTP/1.1" 200 2 "-" "probe" 0.001')]
    for row in requests.itertuples():
        path = PATHS[row.kind].format(1000 + row.arrival)
        line = f'10.0.0.1 - u{row.arrival} [{{}}] "POST {path}?t=1 HTTP/1.1" 200 9 "-" "Firefox"'
        lines.append((row.sent + row.latency, f"{line} {row.latency:.3f}"))
    seconds, lines = zip(*sorted(lines), strict=True)
    stamps = pd.to_datetime(np.add(seconds, 1.7e9), unit="s").strftime("%d/%b/%Y:%H:%M:%S +0000")
    Path("access.log").write_text("\n".join(map(str.format, lines, stamps)))
    return "access.log"


def written(*flags):
    said = cat("init", "made.yaml", *flags).stderr
    return Document.open("made.yaml").cells()[0].scenario, said


def mean(distribution):
    return distribution.quantile((np.arange(10_000) + 0.5) / 10_000).mean()


def means(scenario):
    return {kind: mean(hops[0].service) for kind, hops in scenario.platform.network.routes.items()}


@pytest.mark.parametrize("name", ["access.log", "requests.csv"])
def test_a_log_of_100_students_gives_100_arrivals_and_its_own_requests(shared, name):
    log = shared / "cases/logs" / name
    written("--log", log)
    cat("compare", "made.yaml", "--log", log, "--out", "out", "--set", "replications=6")
    table = comparison(Path("out"))
    assert table.loc["arrivals"].tolist() == [100] * 4
    assert table.loc["requests"].tolist() == [1200] * 4
    for kind in ("login", "next_item", "diagnosis"):
        measured, predicted = table.loc[f"latency_mean.{kind}", ["measured", "predicted"]]
        assert predicted == pytest.approx(measured, rel=0.15)


@pytest.mark.parametrize("form", ["own", "nginx"])
def test_a_simulated_runs_log_gives_its_scenario_back(form):
    run = simulated(0.2)
    log = run.folder / "requests.parquet" if form == "own" else as_nginx(run.table("requests"))
    scenario, said = written("--log", log)
    assert "quiet" not in said
    assert means(scenario) == pytest.approx(MEANS, rel=0.1)
    assert scenario.think_time.median == pytest.approx(10, rel=0.05)
    assert scenario.platform.every == pytest.approx({"autosave": 20}, rel=0.1)
    [test] = scenario.strategies.values()
    assert (test.first.k, test.longest) == (3, 11)
    assert len(pd.read_csv("made-arrivals.csv")) == run.table("requests")["arrival"].nunique()


def test_queueing_is_kept_out_of_the_service_times_and_shows_the_workers():
    run = simulated(0.85)
    waiting = run.table("requests").query("kind == 'next_item'")["latency"].mean()
    assert waiting > 1.5 * MEANS["next_item"]
    scenario, _ = written("--log", run.folder / "requests.parquet")
    assert means(scenario) == pytest.approx(MEANS, rel=0.15)
    assert scenario.platform.workers == 4


def test_a_log_without_quiet_periods_is_warned_of():
    requests = simulated(1.3, students=600).table("requests")
    rush = requests[requests["sent"].between(100, 170)]
    assert "no quiet periods" in written("--log", as_nginx(rush))[1]
    assert "Warning: the log has no quiet periods" in Path("made.yaml").read_text("utf-8")


def test_a_runs_own_log_measures_what_the_run_reported():
    run = simulated(0.85, students=300)
    log = run.folder / "requests.parquet"
    said = cat("compare", "true.yaml", "--log", log, "--out", "out").stdout
    assert "The real system did as the simulation predicted." in said
    reported = run.summary.set_index("metric")["mean"]
    measured = comparison(Path("out"))["measured"][reported.index]
    assert measured.tolist() == pytest.approx(reported.tolist())

    flags = "--set", "platform.workers=2", "--set", "targets.latency_p95.max=0.1"
    said = cat("compare", "true.yaml", "--log", log, "--out", "other", *flags, status=3).stdout
    assert "did not hold. The real system did better" in said
    flags = "--set", "arrivals.duration=20"
    said = cat("compare", "true.yaml", "--log", log, "--out", "third", *flags).stdout
    assert "did not meet the scenario's load" in said


def test_retries_are_one_request_and_a_last_failure_ends_a_visit():
    rows = [
        *[(0, "a", 200), (5, "a", 503), (7, "a", 200), (12, "a", 200)],
        *[(1, "b", 200), (6, "b", 500), (8, "b", 500)],
    ]
    lines = [{"t": 1.01 * t, "user": u, "path": "/x", "status": s, "d": 0.25} for t, u, s in rows]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, lines)))
    reading = [f"--set={one}" for one in ("columns.time=t", "columns.latency=d")]
    written("--log", "log.jsonl", *reading)
    cat("compare", "made.yaml", "--log", "log.jsonl", *reading, "--out", "out")
    measured = comparison(Path("out"))["measured"]
    expected = {"requests": 5, "retries": 2, "completion_rate": 0.5, "error_rate": 0.2}
    assert measured[list(expected)].to_dict() == expected
    assert measured["latency_p99"] == pytest.approx(2.27)


def test_what_a_log_lacks_is_assumed_aloud_and_is_not_compared():
    rows = "".join(f"{second / 2},/next\n" for second in range(210))
    Path("bare.csv").write_text(f"time,path\n{rows}")
    _, said = written("--log", "bare.csv")
    assert "whose each request is" in said and "has no latencies" in said
    cat("compare", "made.yaml", "--log", "bare.csv", "--out", "out")
    table = comparison(Path("out"))
    assert table["measured"].dropna().filter(regex=r"^[^.]*$").to_dict() == {"requests": 210}
    assert table.loc["requests", "predicted"] == 210


def test_a_kind_can_be_chosen_and_no_file_is_replaced():
    log = as_nginx(simulated(0.2, students=30).table("requests"))
    assert "/autosave" in cat("init", "--log", log, "--kind", "/autosav=ignore", status=2).stderr
    scenario, _ = written("--log", log, "--kind", "/autosave=ignore", "--kind", "/auth/token=ping")
    assert set(means(scenario)) == {"first_stage", "next_item", "diagnosis", "ping"}
    Path("made.yaml").unlink()
    assert "exists" in cat("init", "made.yaml", "--log", log, status=2).stderr


def test_a_load_tests_thread_that_takes_the_test_again_is_another_arrival():
    steps = ["Sign in", "Answer", "Answer", "Answer", "Submit"] * 3
    rows = [
        f"{1_700_000_000_000 + 1500 * place + 310 * thread},20,{label},T 1-{thread},true\n"
        for thread in range(4)
        for place, label in enumerate(steps)
    ]
    Path("run.jtl").write_text("timeStamp,elapsed,label,threadName,success\n" + "".join(rows))
    scenario, _ = written("--log", "run.jtl")
    assert len(pd.read_csv("made-arrivals.csv")) == 12
    assert scenario.strategies["logged"].longest == 3
    assert means(scenario) == pytest.approx({"login": 0.02, "next_item": 0.02, "diagnosis": 0.02})
    assert scenario.think_time.value == pytest.approx(1.48)
