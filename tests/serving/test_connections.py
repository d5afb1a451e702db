"""Logins, background requests and reconnections, and the accounts with everything switched on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cat_sim.serving.records import COMPLETED, KINDS
from tests.serving.harness import ONE_ITEM, burst, exponential, outcomes, simulate, step, total

WITH_LOGIN = dict.fromkeys([*KINDS, "login"], 1)
OUTAGE = [{"at": 32.5, "duration": 10}]


def story(history):
    return history.request_table()[["kind", "outcome", "sent"]].to_numpy().tolist()


def test_a_dropped_student_logs_in_again_and_resumes_the_same_test():
    history = simulate(burst(1), service=WITH_LOGIN, outages=OUTAGE, reconnect={"after": 20})
    assert story(history) == [
        ["login", "completed", 0],
        ["first_stage", "completed", 1],
        ["next_item", "abandoned", 32],
        ["login", "completed", 52.5],
        ["next_item", "completed", 53.5],
        ["next_item", "completed", 64.5],
        ["diagnosis", "completed", 75.5],
    ]
    assert history.visits[["answered", "reconnects"]].tolist() == [(5, 1)]
    first, calm = np.array([0]), simulate(burst(1))
    assert history.releases.served(first).item.tolist() == calm.releases.served(first).item.tolist()


def test_a_failed_diagnosis_is_asked_for_again():
    outage = [{"at": 11.5, "duration": 1}]
    history = simulate(burst(1), ONE_ITEM, outages=outage, reconnect={"after": 5})
    assert history.visits[["finished", "left", "outcome"]].tolist() == [(11, 17.5, COMPLETED)]


def test_a_share_comes_back_and_only_so_often():
    down = {"workers": 2000, "outages": [{"at": 0, "duration": 1000}], "timeout": 1}
    history = simulate(burst(2000), reconnect={"share": 0.3, "attempts": 4}, **down)
    assert set(history.visits["reconnects"]) == {0, 4}
    assert (history.visits["reconnects"] > 0).mean() == pytest.approx(0.3, abs=0.035)
    assert set(outcomes(history)) == {"abandoned"}


def test_the_time_limit_runs_on_while_a_student_is_away():
    history = simulate(
        burst(1), service=WITH_LOGIN, outages=OUTAGE, reconnect={"after": 20}, time_limit=45
    )
    assert story(history)[-1] == ["diagnosis", "completed", 45]
    assert history.visits[["left", "answered", "reconnects"]].tolist() == [(46, 3, 0)]


PAGES = {kind: step("main", 1) for kind in (*WITH_LOGIN, "rules", "save", "survey")}
VISIT = {"start": [{"pause": 5}, "rules"], "answer": ["save"], "end": ["survey"]}
TWO_AT_ONCE = {"first": {"use": "random", "k": 2}}


def with_pages(**platform):
    return simulate(burst(1), TWO_AT_ONCE, service=None, routes=PAGES, visit=VISIT, **platform)


def test_further_requests_follow_the_login_each_answer_and_the_diagnosis():
    history = with_pages()
    assert history.request_table()[["kind", "step", "sent"]].to_numpy().tolist() == [
        ["login", 1, 0],
        ["rules", 1, 6],
        ["first_stage", 1, 7],
        ["save", 1, 18],
        ["save", 2, 29],
        ["diagnosis", 3, 30],
        ["survey", 3, 31],
    ]
    assert (history.visits["left"][0], history.metrics()["time_to_diagnosis_mean"]) == (32, 1)


def test_an_answer_that_is_never_saved_is_lost_and_a_reconnection_saves_it():
    outage = [{"at": 29.5, "duration": 1}]
    assert with_pages(outages=outage).visits["answered"].tolist() == [1]
    history = with_pages(outages=outage, reconnect={"after": 5})
    assert [row[0] for row in story(history)[5:8]] == ["login", "rules", "save"]
    assert history.visits[["answered", "outcome"]].tolist() == [(2, COMPLETED)]


def test_a_failure_after_the_diagnosis_leaves_the_test_completed():
    history = with_pages(outages=[{"at": 31.5, "duration": 1}])
    assert (story(history)[-1][1], outcomes(history)) == ("abandoned", ["completed"])


@pytest.mark.parametrize(("limit", "answered"), [(3, 0), (18.5, 1), (28.5, 1), (29.5, 2)])
def test_a_deadline_ends_a_visit_with_further_requests_at_any_point(limit, answered):
    history = with_pages(time_limit=limit, workers=2)
    assert story(history)[-2:] == [
        ["diagnosis", "completed", limit],
        ["survey", "completed", limit + 1],
    ]
    assert history.visits["answered"].tolist() == history.unloaded_length.tolist() == [answered]


def test_only_a_share_of_the_students_make_a_background_request():
    service, every = {**WITH_LOGIN, "autosave": 1}, {"autosave": {"interval": 4, "share": 0.3}}
    history = simulate(burst(2000), ONE_ITEM, workers=9000, service=service, every=every)
    saves = history.request_table().query("kind == 'autosave'")["arrival"].value_counts()
    assert set(saves) == {2}
    assert len(saves) / 2000 == pytest.approx(0.3, abs=0.035)


def test_autosaves_go_out_while_a_student_thinks_and_hold_nobody_up():
    service = {**dict.fromkeys(KINDS, 1), "autosave": 40}
    history = simulate(burst(1), workers=9, service=service, every={"autosave": 12})
    saves = history.request_table().query("kind == 'autosave'")
    assert saves["sent"].tolist() == [13, 25, 38, 51]
    assert history.visits["left"].tolist() == simulate(burst(1)).visits["left"].tolist()
    assert history.readings["time"][-1] == 91


def test_a_failed_autosave_is_tried_again_and_drops_nobody():
    service = {**dict.fromkeys(KINDS, 1), "autosave": 40}
    failing = {"timeout": 2, "retry": {"attempts": 3, "backoff": 1, "jitter": False}}
    history = simulate(burst(1), workers=99, service=service, every={"autosave": 12}, **failing)
    saves = history.request_table().query("kind == 'autosave'")
    assert saves["attempts"].tolist() == [3, 3, 3, 1]  # The student leaves during the last.
    assert outcomes(history) == ["completed"]


def optional(strategy):
    return st.none() | strategy


TROUBLE = st.sampled_from([[], [{"at": 20, "duration": 9}], [{"at": 31, "duration": 5}]])
POOLS = st.fixed_dictionaries(
    {
        "workers": st.integers(1, 3),
        "cores": optional(st.sampled_from([0.7, 2])),
        "replicas": st.integers(1, 3),
        "balance": st.sampled_from(["round_robin", "random", "least_busy", "sticky"]),
        "queue": optional(st.integers(0, 5)),
        "outages": TROUBLE | st.just([{"at": 15, "duration": 30, "share": 0.5}]),
        "stalls": TROUBLE,
        "schedule": st.sampled_from([[], [{"at": 10, "replicas": 4}, {"at": 30, "replicas": 1}]]),
        "autoscale": optional(
            st.fixed_dictionaries({"use": optional(st.just("hpa"))}).map(
                lambda use: use | {"max_replicas": 5, "every": 3, "start_up": 7, "cool_down": 4}
            )
        ),
    }
)
WORK = exponential(0.3)
ROUTES = {
    "login": [step("app", WORK, step("db", WORK, step("disk", WORK))), step("db", WORK)],
    "first_stage": [{"delay": WORK}, step("app", WORK)],
    "save": [step("app", WORK, {"delay": WORK}, {**step("db", WORK), "chance": 0.5})],
    "next_item": [step("app", WORK, step("db", WORK), step("disk", WORK))],
    "autosave": [step("app", WORK, step("db", WORK))],
    "diagnosis": [step("db", WORK), step("app", WORK)],
}


@settings(max_examples=40)
@given(
    st.fixed_dictionaries(
        {
            "pools": st.fixed_dictionaries(dict.fromkeys(["app", "db", "disk"], POOLS)),
            "timeout": optional(st.just(2)),
            "cancel": st.sampled_from(["never", "queued", "running"]),
            "retry": optional(st.just({"backoff": 0}) | st.just({})),
            "reconnect": optional(st.just({"share": 0.8, "after": exponential(3)})),
            "patience": optional(st.just(exponential(6))),
            "time_limit": optional(st.just(40)),
            "closes": optional(st.just(45)),
            "until": optional(st.just(50)),
            "waiting_room": optional(st.just({"seats": 15, "patience": 20})),
            "retraining": optional(st.just({"after": 9, "duration": 8, "wait": True})),
        }
    )
)
def test_every_arrival_request_and_worker_is_accounted_for(options):
    arrivals = [burst(40, spread=40), {"rate": 1e-9, "duration": 900}]
    every = {"autosave": 7}
    history = simulate(
        arrivals,
        think=exponential(4),
        routes=ROUTES,
        every=every,
        visit={"answer": "save"},
        **options,
    )
    visits, counts, last = history.visits, history.metrics(), history.readings[-1]
    requests = history.request_table()
    assert (visits["left"] >= history.times).all()
    for counter in ("timeouts", "refusals", "retries", "reconnects"):
        assert counts[counter] == last[counter]
    assert (requests["wait"] <= requests["latency"] + 1e-9).all()

    served = requests[requests["outcome"] == "completed"]
    steps = served[served["kind"].isin(KINDS)].groupby("arrival")["step"].agg(list)
    for arrival, visit in enumerate(visits, 1):
        own, whole = steps.get(arrival, []), [1, 4, 5, 6]
        completed = visit["outcome"] == COMPLETED
        assert own[: len(own) - completed] == whole[: len(own) - completed]
        assert not completed or (
            own[-1] == visit["answered"] + 1 and (own[-1] < 6) == visit["timed_out"]
        )
    logins = np.bincount(requests.query("kind == 'login'")["arrival"] - 1, minlength=len(visits))
    assert (logins == ~np.isnan(visits["admitted"]) + visits["reconnects"]).all()

    for pool in range(3):
        wasted, worked, ready, paid = (
            total(history, name, pool) for name in ("wasted", "worked", "ready", "paid")
        )
        assert wasted - 1e-9 <= worked <= ready + 1e-9 <= paid + 2e-9
    if options["until"] is None:
        # Long after the last student, no worker is still held and no job still waits.
        for name in ("worked", "waited"):
            assert np.diff(history.readings["pools"][name][-2:], axis=0) == pytest.approx(0)
    waited = last["pools"]["waited"].sum()
    assert requests["wait"].sum() <= waited + 1e-6
    if options["cancel"] == "running" and options["retraining"] is None:
        assert requests["wait"].sum() == pytest.approx(waited)
