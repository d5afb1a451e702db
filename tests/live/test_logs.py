import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import cat_sim
from benchmarks.made_up_logs import SHORT_TEST, one_queue
from cat_sim.config.loading import Document
from cat_sim.metrics.verdicts import agrees
from tests.cli.harness import cat
from tests.live.examples import comparison
from tests.live.test_visits import PAGES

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
    assert "no quiet" not in said
    assert means(scenario) == pytest.approx(MEANS, rel=0.1)
    assert scenario.think_time.median == pytest.approx(10, rel=0.05)
    timer = scenario.platform.every["autosave"]
    assert (timer.interval, timer.share) == pytest.approx((20, 1), rel=0.1)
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
    scenario, said = written("--log", as_nginx(rush))
    assert "no quiet periods" in said and "How many requests can your system serve" in said
    assert set(means(scenario)) == set(MEANS)
    assert "Warning: the log has almost no quiet periods" in Path("made.yaml").read_text("utf-8")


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
    assert "did not hold: the real system did better" in said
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
    cat("compare", "made.yaml", "--log", "log.jsonl", *reading, "--out", "out", status=3)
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
    assert table["measured"].dropna().to_dict() == {"requests": 210}
    assert table.loc["requests", "predicted"] == 210


def with_uploads():
    rng = np.random.default_rng(1)
    log = one_queue(rng.uniform(0, 7200, 200), SHORT_TEST, 8, rng)
    uploads = log.query("path == '/next'").sample(25, random_state=1)
    uploads = uploads.assign(time=uploads["time"] + 1, path="/upload", latency=3.0)
    log.to_csv("plain.csv", index=False)
    pd.concat([log, uploads]).to_csv("rare.csv", index=False)


def test_rare_requests_keep_their_number_and_a_scenario_without_them_does_not_agree():
    with_uploads()
    ended = cat("init", "made.yaml", "--log", "rare.csv")
    assert "each figure agrees" in ended.stdout and "cat-sim plan made.yaml" in ended.stdout
    assert "How many requests can your system serve at once?" in ended.stderr
    said = cat("compare", "made.yaml", "--log", "rare.csv", "--out", "out").stdout
    assert "The real system did as the simulation predicted." in said
    uploads = comparison(Path("out")).loc[["requests.upload", "latency_mean.upload"]]
    assert uploads["predicted"].tolist() == pytest.approx([25, 3], rel=0.1)

    assert "How many" not in cat("init", "plain.yaml", "--log=plain.csv", "--set=workers=8").stderr
    said = cat("compare", "plain.yaml", "--log", "rare.csv", "--out", "other").stdout
    assert "did not hold" in said and "the number was 25, against a predicted 0" in said


@pytest.mark.parametrize(
    ("measured", "predicted", "agreed"),
    [(0.73, 0.14, False), (0.3, 0.25, True), (0.95, 1.0, False), (0.995, 1.0, True)],
)
def test_two_collapses_agree_only_if_about_as_many_get_through(measured, predicted, agreed):
    low, high = (0, 0.8) if predicted < 0.2 else (predicted, predicted)
    assert agrees("completion_rate", measured, predicted, low, high) == agreed


def test_pages_are_waited_for_so_that_a_lost_answer_harms_and_a_plan_follows():
    rng = np.random.default_rng(1)
    one_queue(rng.uniform(0, 3600, 100), PAGES, 8, rng).to_csv("pages.csv", index=False)
    scenario, _ = written("--log", "pages.csv")
    assert not scenario.platform.every
    assert scenario.platform.visit.kinds == ["dashboard", "instructions", "answer", "results"]
    lost = {"platform.timeout": 5, "platform.routes.answer": [{"delay": 6}], "replications": 1}
    summary = cat_sim.run("made.yaml", changes=lost).summary.set_index("metric")["mean"]
    assert summary["completion_rate"] == 0
    rush = "arrivals={use: burst, students: 300, spread: 1min}"
    cat("plan", "made.yaml", "--set", rush, "--set=plan.replications=5", "--set=replications=5")
    # Five students a second each start with 0.94 s of work.
    assert 5 <= json.loads(Path("runs/made-plan/plan.json").read_text())["value"] <= 7


def test_times_that_no_formula_fits_are_kept_as_samples_and_a_misfit_is_told():
    rng = np.random.default_rng(1)
    log = one_queue(rng.uniform(0, 7200, 200), SHORT_TEST, 8, rng)
    log.loc[rng.random(len(log)) < 0.03, "latency"] = 1.5  # As when a cache misses.
    leavers = log["student"].isin(log["student"].unique()[::2])
    log[~leavers | (log.groupby("student").cumcount() < 4)].to_csv("log.csv", index=False)
    said = cat("init", "made.yaml", "--log", "log.csv", "--set", "workers=8").stdout
    assert "made-times.csv" in said and "does not give back the number of all requests" in said
    [step] = Document.open("made.yaml").cells()[0].scenario.platform.network.routes["next_item"]
    assert step.service.quantile(np.array([0.5, 0.99])) == pytest.approx([0.08, 1.5], rel=0.05)


def test_check_takes_a_log_that_ends_in_json_and_a_format_of_ones_own():
    rows = [{"time": n, "user": n % 3, "path": "/next", "latency": 0.12} for n in range(12)]
    Path("log.json").write_text("\n".join(map(json.dumps, rows)))
    assert "requests 12, students 3" in cat("check", "log.json").stdout
    Path("own.log").write_text('[14/Apr/2026:10:00:00 +0200] "GET / HTTP/1.1" 120000000\n')
    assert "--set log_format=" in cat("check", "own.log", status=2).stderr
    own = '--set=log_format=[$time] "$request" $latency', "--set=time_unit=ns"
    assert "120.0 ms" in cat("check", "own.log", *own).stdout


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
