"""What `init --log` makes of visits whose shape is known."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.made_up_logs import SHORT_TEST, Step, as_ingress, one_queue
from cat_sim.data.request_logs.requests import read_requests
from cat_sim.errors import collect_notes
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.live.logs.workload import LoggedWorkload

ROUND = [Step("/next", 0.02, 40), Step("/answer", 0.03)]
PAGES = [
    *[Step("/login", 0.2), Step("/dashboard", 0.4), Step("/instructions", 0.3, 60)],
    *ROUND * 6,
    *[Step("/finish", 0.1), Step("/results", 0.5)],
]
STEPS = {"start": ["dashboard", "instructions"], "answer": ["answer"], "end": ["results"]}


def quiet_day(visit, students=60):
    rng = np.random.default_rng(1)
    return one_queue(rng.uniform(0, 3600, students), visit, 8, rng)


def with_timer(log, path, interval):
    spans = log.groupby("student")["time"].agg(["min", "max"]).itertuples()
    rows = [(t, who, path, 0.01) for who, a, b in spans for t in np.arange(a + 1, b, interval)]
    return pd.concat([log, pd.DataFrame(rows, columns=log.columns)]).sort_values("time")


@pytest.fixture
def read(tmp_path):
    """The visits of a log, exact or as ingress-nginx rounds it. `read.notes` is what was said."""

    def read(log, rounded=False, **chosen):
        (file := tmp_path / "log").write_text(
            as_ingress(log) if rounded else log.to_csv(index=False)
        )
        with collect_notes() as notes:
            visits = LoggedVisits.of(read_requests(file), chosen)
            visits.sessions  # noqa: B018
        read.notes = " ".join(notes)
        return visits

    return read


@pytest.mark.parametrize("rounded", [False, True])
def test_what_always_follows_is_a_step_and_a_timer_is_not(read, rounded):
    visits = read(with_timer(quiet_day(PAGES), "/sync", 15), rounded)
    assert visits.shape.steps == STEPS
    kinds = visits.shape.kinds
    assert [kinds[path] for path in ("/login", "/next", "/finish", "/sync")] == [
        *["login", "next_item", "diagnosis", "sync"]
    ]
    workload = LoggedWorkload.of(visits)
    assert (workload.length, workload.stage, list(workload.pauses)) == (6, 0, ["instructions"])
    assert np.median(workload.think) == pytest.approx(40, rel=0.1)
    assert np.median(workload.pauses["instructions"]) == pytest.approx(60, rel=0.15)


def test_the_order_decides_where_the_names_say_nothing_or_mislead(read):
    names = {"/login": "/a", "/next": "/b", "/answer": "/submit", "/finish": "/d", "/results": "/e"}
    shape = read(quiet_day(PAGES).replace({"path": names})).shape
    assert [shape.kinds[path] for path in names.values()] == [
        *["login", "next_item", "submit", "diagnosis", "e"]
    ]
    assert shape.steps == STEPS | {"answer": ["submit"], "end": ["e"]}


def test_one_path_with_two_methods_is_two_kinds(read):
    log = quiet_day(PAGES)
    log["method"] = np.where(log["path"] == "/next", "GET", "POST")
    log["path"] = log["path"].replace({"/next": "/item", "/answer": "/item"})
    shape = read(log).shape
    assert (shape.kinds["GET /item"], shape.steps["answer"]) == ("next_item", ["item"])


def test_a_start_that_gives_the_first_item_keeps_every_answer(read):
    visit = [Step("/start", 0.1, 40), ROUND[1], *ROUND * 4, Step("/finish", 0.1)]
    workload = LoggedWorkload.of(visits := read(quiet_day(visit)))
    assert visits.shape.kinds["/start"] == "first_stage"
    assert (workload.stage, workload.length) == (1, 5)


@pytest.mark.parametrize("form", ["adaptive", "fixed", "named after the student"])
def test_names_in_paths_are_folded_like_ids(read, form):
    log, words = quiet_day(SHORT_TEST), [a + b for a in "abcdefgh" for b in "klmnopqr"]
    items, rng = log["path"] == "/next", np.random.default_rng(1)
    log.loc[items, "path"] = {
        "adaptive": [f"/items/{word}" for word in rng.choice(words, items.sum())],
        "fixed": [f"/items/{words[n]}" for n in log[items].groupby("student").cumcount()],
        "named after the student": [f"/items/{words[int(s[1:])]}" for s in log["student"][items]],
    }[form]
    kinds = {"/items/*": "next_item", "/login": "login", "/submit": "diagnosis"}
    assert read(log).shape.kinds == kinds


def test_every_request_is_kept_or_spoken_of(read):
    log = quiet_day(SHORT_TEST)
    extra = log.iloc[:45].assign(time=lambda rows: rows["time"] + 0.001)
    extra["path"] = [*(f"/{letter}/x" for letter in "abcdefg" * 2), *["/app.js"] * 30, "/late"]
    extra.iloc[-1, :2] = 9000, "teacher"
    visits = read(pd.concat([log, extra]))
    assert len(visits.rows) == len(log) + 14
    assert "30 requests are left out" in read.notes and "/app.js (30)" in read.notes
    assert "no part of any student's test: /late (1)" in read.notes


def test_a_login_before_the_student_is_known_is_theirs(read):
    log = quiet_day(SHORT_TEST)
    logins = log["path"] == "/login"
    visits = read(log.assign(student=log["student"].mask(logins, "-")), rounded=True)
    assert (visits.rows["kind"] == "login").sum() == len(visits.sessions) == 60
    arrivals = log.loc[logins, "time"].to_numpy() - log["time"].min()
    assert LoggedWorkload.of(visits).arrivals == pytest.approx(arrivals, abs=1.5)


@pytest.mark.parametrize("told_by", ["addresses", "the id in their paths", "does not tell"])
def test_students_without_names_are_told_apart_only_by_what_each_has_alone(read, told_by):
    log = quiet_day(SHORT_TEST)
    number = log["student"].str[1:].astype(int)
    log["address"] = "192.0.2." + (number if told_by == "addresses" else number % 3).astype(str)
    if "paths" in told_by:
        log["path"] = ("/exam/" + log["student"] + log["path"]).mask(
            log["path"] == "/login", "/login"
        )
    visits = read(log.assign(student="-"), rounded=True)
    assert visits.has_students == (told_by in read.notes) == (told_by != "does not tell")
    workload = LoggedWorkload.of(visits)
    assert (len(workload.arrivals), workload.length) == (60, 8)


def test_without_students_the_numbers_show_the_steps(read):
    steps = read(quiet_day(PAGES).drop(columns="student")).shape.steps
    assert {place: sorted(kinds) for place, kinds in steps.items()} == STEPS


def test_students_in_mid_test_at_the_start_are_no_burst_of_arrivals(read):
    rng = np.random.default_rng(1)
    log = one_queue(rng.uniform(0, 200, 200), SHORT_TEST, 8, rng).query("time > 100")
    workload = LoggedWorkload.of(read(log))
    assert (len(workload.arrivals), workload.length) == ((log["path"] == "/login").sum(), 8)
    assert "were in mid-test when the log began" in read.notes


def test_pages_at_the_end_stay_with_their_visit_when_a_student_comes_again(read):
    visits = read(quiet_day(PAGES * 3, students=10))
    assert visits.shape.steps == STEPS
    assert visits.rows.groupby("student").size().tolist() == [len(PAGES)] * 30
