import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pytest

import cat_sim
from benchmarks.servers import started
from cat_sim.config.loading import Document
from cat_sim.live import drive, requirements
from cat_sim.live.exam import open_exam
from tests.cli.harness import cat
from tests.live.examples import comparison, server, serving, small_load, three_items

CLIENT = """
import time

class Own:
    def __init__(self, http, student):
        self.http, self.student = http, student

    def login(self):
        reply = self.http.post("/login", json={"user": self.student})
        self.http.headers["Authorization"] = reply.json()["token"]

    def next(self, answers):
        return self.http.post("/next", json={"answers": answers}).json()["items"]

    def autosave(self, answers):
        self.http.post("/save", json={})

class Slow(Own):
    def next(self, answers):
        until = time.perf_counter() + 0.3
        while time.perf_counter() < until:
            pass
        return []

    def login(self):
        pass
"""

BUSY_CLIENT = """
import os
import gevent

FILES = []

class Busy:
    def __init__(self, http, student, covariates):
        self.http, self.student = http, student
        FILES.extend(os.open(os.devnull, os.O_RDONLY) for _ in range(1100 - len(FILES)))

    def next(self, answers):
        body = {"student": self.student, "answers": answers}
        if self.student == "new1":  # The earlier request ends while the later one is under way.
            gevent.spawn(self.http.post, "/save", json=body)
            gevent.sleep(0.05)
        if self.student == "new2":
            self.http.post(self.http.post("/link", json=body).json(), json=body)
        if self.student == "new3":
            self.http.post("/cut", json=body)
        return self.http.post("/next", json=body).json()["items"]
"""


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def workers_joining(count):
    """Start workers as soon as the master says how, which needs `capfd`. They must end well."""

    def join():
        said, deadline = "", time.monotonic() + 200
        while "python -m" not in said:
            assert time.monotonic() < deadline
            time.sleep(0.1)
            said = os.pread(1, 10_000, 0).decode()  # With `capfd`, the output is a file.
        for _ in range(count):
            command = [sys.executable, "-m", *said.split("python -m")[1].splitlines()[0].split()]
            workers.append(stack.enter_context(subprocess.Popen(command)))
            stack.callback(workers[-1].kill)

    workers = []
    with ExitStack() as stack, ThreadPoolExecutor(1) as background:
        joining = background.submit(join if count else list)
        yield "--workers", count, "--listen", "127.0.0.1:0"
        joining.result()
        assert [worker.wait(60) for worker in workers] == [0] * count


def test_served_and_driven_students_get_the_items_of_the_batch_engine(shared, out):
    scenario = shared / "scenarios/live.yaml"
    quicker = {"arrivals.spread": 6, "think_time.median": 0.1}
    with started("cat_sim", "serve", scenario, "--port", 0) as (url, _):
        changes = (f"--set={key}={value}" for key, value in quicker.items())
        said = cat("drive", scenario, "--url", url, "--out", out, *changes).stdout
    assert url.startswith("http://127.0.0.1:")
    assert said.startswith(f"Target: {url}") and "peak rate" in said
    driven = cat_sim.Result(out)
    simulated = cat_sim.run(scenario, changes={"replications": 1, **quicker})
    columns = ["arrival", "student", "step", "item", "score"]
    ours, theirs = (
        run.table("answers")[columns].to_numpy().tolist() for run in (driven, simulated)
    )
    assert len(ours) == 60 * 8 and ours == theirs
    kinds = [Counter(run.table("requests")["kind"]) for run in (driven, simulated)]
    assert kinds[0] == kinds[1] == {"first_stage": 60, "next_item": 300, "diagnosis": 60}
    planned, came = (run.table("sessions")["arrived"] for run in (simulated, driven))
    assert (came > planned - 0.01).all()
    table = comparison(out)
    assert list(table.columns) == ["measured", "predicted", "low", "high"]
    assert table.loc["completion_rate"].tolist() == [1, 1, 1, 1]
    assert table.loc["latency_p50.next_item", "predicted"] == pytest.approx(0.005)
    assert "Latency by kind of request" in (out / "report.html").read_text("utf-8")


def test_a_users_client_logs_in_retries_reconnects_and_is_not_redirected(tmp_path, out, no_report):
    (tmp_path / "own_client.py").write_text(CLIENT)
    tries = Counter()

    def reply(request):
        if request.path == "/login":
            return 200, {"token": request.body["user"]}
        if request.path == "/save":
            return 200, {}
        student, step = request.headers["Authorization"], len(request.body["answers"])
        tries[student, step] += 1
        match student, step, tries[student, step], request.path:
            case "new1", 1, 1, _:
                return 503, {}
            case "new2", 1, 1, _:
                time.sleep(3)
            case "new3", 2, 1 | 2, _:
                return 500, {}
            case "new4", _, _, _:
                return 307, {}, ("Location", f"{elsewhere.url}/next")
            case "new5", _, _, "/next":
                return 307, {}, ("Location", "/moved")
        return three_items(request)

    times = dict.fromkeys(["login", "next_item", "diagnosis", "autosave"], 0.005)
    platform = {
        "service": times,
        "every": {"autosave": 1},
        "timeout": 2,
        "retry": {"attempts": 2, "backoff": 0.01},
        "reconnect": {"after": 0.01, "attempts": 1},
    }
    file = small_load(tmp_path, platform=platform, think_time=0.4)
    with server(three_items) as elsewhere, server(reply) as target:
        cat("drive", file, "--url", target.url, "--client", "own_client:Own", "--out", out)
    assert not elsewhere.seen
    run = cat_sim.Result(out)
    sessions = run.table("sessions").set_index("student")
    assert sessions.query("outcome != 'completed'").index.tolist() == ["new4"]
    assert sessions["reconnects"].tolist() == [0, 0, 1, 1, 0, 0]
    requests = run.table("requests")
    retried = requests.query("attempts > 1 and arrival < 4").sort_values("arrival")
    assert retried[["refused", "timeouts", "outcome"]].to_numpy().tolist() == [
        [1, 0, "completed"],
        [0, 1, "completed"],
        [0, 0, "abandoned"],
    ]
    assert retried["latency"].iloc[1] >= 2
    assert Counter(requests["kind"])["login"] == 6 + 2
    assert Counter(requests["kind"])["autosave"] == 5
    assert any("answered as to another item" in text for text in run.notes)
    assert any("a redirect to another server" in text for text in run.notes)


def test_overlapping_requests_cut_replies_and_many_sockets(tmp_path, out, no_report):
    (tmp_path / "busy_client.py").write_text(BUSY_CLIENT)

    def reply(request):
        match request.path, request.body["student"]:
            case "/save", _:
                time.sleep(0.3)
                return 200, {}
            case "/next", "new1":
                time.sleep(0.6)
                return 307, {}, ("Location", f"{elsewhere.url}/next")
            case "/link", _:
                return 200, f"{elsewhere.url}/next"
            case "/cut", _:
                return 200, {}, ("Content-Length", 100)
        return three_items(request)

    with server(three_items) as elsewhere, server(reply) as target:
        flags = "--url", target.url, "--client", "busy_client:Busy", "--out", out
        said = cat("drive", small_load(tmp_path), *flags).stdout
    assert not elsewhere.seen
    assert "A call that makes several HTTP requests counts once" in said
    run = cat_sim.Result(out)
    assert (run.table("sessions")["outcome"] == "completed").tolist() == [False] * 3 + [True] * 3
    for cause in "a redirect to another server", "another server than --url", "cut off":
        assert any(cause in text for text in run.notes)
    connections = Counter((one.body["student"], one.client_address) for one in target.seen)
    assert [count for (student, _), count in connections.items() if student > "new3"] == [4] * 3


def test_a_reply_that_is_broken_ends_no_test(tmp_path, out, no_report):
    def reply(request):
        return {
            "new1": (200, {"done": False, "items": []}),
            "new2": (200, {"done": True}, ("Content-Length", 100)),
            "new3": (200, {"done": True}, ("Content-Encoding", "gzip")),
            "new4": (200, "<html>Sign in</html>"),
        }.get(request.body["student"]) or three_items(request)

    with server(reply) as target:
        cat("drive", small_load(tmp_path), "--url", target.url, "--out", out)
    outcomes = cat_sim.Result(out).table("sessions")["outcome"]
    assert (outcomes == "completed").tolist() == [False] * 4 + [True] * 2
    assert all(set(request.body) == {"student", "answers"} for request in target.seen)


def test_workers_share_the_students_who_bring_covariates_and_get_the_simulated_tests(
    tmp_path, out, capfd, no_report
):
    stop = {"use": "standard_error", "error": 0.5, "max_length": 30}
    file = small_load(
        tmp_path,
        replications=1,
        data={"synthetic": {"students": 300, "items": 40, "answers": 30, "covariate": 0.85}},
        population={"use": "synthetic"},
        model={"use": "gdm", "covariates": ["covariate"]},
        strategies={"cat": {"then": "max_info", "stop": stop}},
        think_time=0.01,
    )
    with serving(open_exam(Document.open(file))) as url, workers_joining(2) as flags:
        cat("drive", file, "--url", url, "--out", out, *flags)
    ours, theirs = (
        run.table("answers")[["student", "item", "score"]].to_numpy().tolist()
        for run in (cat_sim.Result(out), cat_sim.run(file))
    )
    assert ours == theirs
    assert pd.read_parquet(out / "sessions.parquet")["outcome"].tolist() == ["completed"] * 6


def test_a_server_that_goes_away_ends_the_drive_and_the_measurements_are_kept(
    tmp_path, out, monkeypatch, no_report
):
    monkeypatch.setattr(drive, "UNREACHABLE_SECONDS", 0.5)
    file = small_load(tmp_path, arrivals={"use": "burst", "students": 600, "spread": 120})
    with ThreadPoolExecutor(1) as background:
        with server(three_items) as target:
            running = background.submit(
                cat, "drive", file, "--url", target.url, "--out", out, status=1
            )
            wait_for(lambda: len(target.seen) > 10 or running.done())
        ended = running.result()
    assert "became unreachable" in ended.stderr and "incomplete" in ended.stdout
    outcomes = cat_sim.Result(out).table("requests")["outcome"]
    assert (outcomes == "completed").sum() >= 10 and len(outcomes) < 600


@pytest.mark.parametrize("count", [0, 1])
def test_ctrl_c_stops_the_load_and_keeps_what_was_measured(tmp_path, out, count, capfd, request):
    def reply(asked):
        if len(target.seen) > 10 and not_yet.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return three_items(asked)

    if count:
        request.getfixturevalue("no_report")
    file = small_load(tmp_path, arrivals={"use": "burst", "students": 600, "spread": 120})
    not_yet = threading.Lock()
    with server(reply) as target, workers_joining(count) as flags:
        said = cat("drive", file, "--url", target.url, "--out", out, *flags, status=130)
    assert "Traceback" not in capfd.readouterr().err
    assert len(cat_sim.Result(out).table("requests")) >= len(target.seen) > 10
    assert "The load was interrupted" in said.stdout
    assert count or "The load was interrupted" in (out / "report.html").read_text("utf-8")


def test_a_generator_that_fails_partway_is_no_success(tmp_path, out, no_report):
    picky = """
class Picky(Own):
    def __init__(self, http, student):
        self.http, self.student = http, {"new1": 1, "new2": 2}[student]
"""
    (tmp_path / "picky_client.py").write_text(CLIENT + picky)
    with server(lambda request: (200, {"token": "t", "items": []})) as target:
        flags = "--url", target.url, "--client", "picky_client:Picky", "--out", out
        said = cat("drive", small_load(tmp_path), *flags, status=1).stderr
    assert "failed partway" in said and "KeyError" in said


def test_a_generator_that_cannot_keep_up_is_unsound(tmp_path, out, no_report):
    (tmp_path / "slow_client.py").write_text(CLIENT)
    file = small_load(tmp_path, targets={"latency_p95": {"max": 60}})
    with server(three_items) as target:
        flags = "--url", target.url, "--client", "slow_client:Slow", "--out", out
        assert "unsound" in cat("drive", file, *flags, status=1).stdout
        assert "--overwrite" in cat("drive", file, *flags, status=2).stderr
    summary = cat_sim.Result(out).summary.set_index("metric")["mean"]
    assert summary["lag_p95"] > 0.5 and not summary["sound"]


def test_nothing_is_sent_without_a_whole_address_that_answers(tmp_path, out):
    file = small_load(tmp_path)
    with server(three_items) as stopped:
        pass
    assert "--url" in cat("drive", file, status=2).stderr
    for url, message in (
        (stopped.url.removeprefix("http://"), "whole address"),
        (stopped.url.replace("//", "//ann:secret@"), "unreachable"),
    ):
        said = cat("drive", file, "--url", url, "--out", out, status=2).stderr
        assert message in said and "secret" not in said
    assert not out.exists()


@pytest.mark.parametrize("arguments", [["serve"], ["drive", "--url", "unused"]])
def test_the_live_commands_name_their_extra(monkeypatch, arguments):
    monkeypatch.setattr(requirements, "find_spec", lambda package: None)
    assert ".[live]" in cat(*arguments, Path("exam.yaml"), status=2).stderr


def test_a_visits_further_requests_are_made_and_a_late_student_hands_in(tmp_path, out, no_report):
    kinds = ["rules", "save", "survey", "upload", "hand_in"]
    methods = [
        f"\n    def {k}(self, answers):\n        self.http.post('/{k}', json=answers)\n"
        for k in kinds
    ]
    (tmp_path / "paged.py").write_text(f"{CLIENT}\nclass Paged(Own):{''.join(methods)}")
    step = {"pool": "main", "service": 0.005}
    platform = {
        "service": None,
        "routes": dict.fromkeys(["next_item", "diagnosis", *kinds[:4]], step),
        "visit": {"start": [{"pause": 0.2}, "rules"], "answer": ["save"], "end": ["survey"]},
        "every": {"upload": {"interval": 1, "share": 0.5}},
        "time_limit": 4,
    }
    file = small_load(tmp_path, platform=platform, think_time=1.5)

    def reply(request):
        return three_items(request) if request.path == "/next" else (200, {"token": "t"})

    with server(reply) as target:
        cat("drive", file, "--url", target.url, "--client", "paged:Paged", "--out", out)
    assert [len(one.body) for one in target.seen if one.path == "/hand_in"] == [2] * 6
    assert set(cat_sim.Result(out).table("sessions")["outcome"]) == {"completed"}

    def made(run):
        requests = run.table("requests").query("kind != 'login'").sort_values(["arrival", "sent"])
        awaited, uploads = requests.query("kind != 'upload'"), requests.query("kind == 'upload'")
        return awaited[["arrival", "kind", "step"]].to_numpy().tolist(), set(uploads["arrival"])

    driven = made(cat_sim.Result(out))
    assert driven == made(cat_sim.run(file, changes={"replications": 1}))
    assert 0 < len(driven[1]) < 6
