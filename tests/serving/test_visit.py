"""Small runs with constant times, whose every moment can be worked out on paper."""

import numpy as np
import pytest

from cat_sim.serving.records import KINDS
from tests.serving.harness import ONE_ITEM, burst, exponential, outcomes, simulate, total

SLOW = {"first_stage": 10, "diagnosis": 1}


def test_a_bundle_is_one_request_and_every_item_has_its_think_time():
    history = simulate(burst(1))
    requests = history.requests
    kinds = [KINDS[kind] for kind in requests["kind"]]
    assert kinds == ["first_stage", "next_item", "next_item", "diagnosis"]
    assert requests["ended"].tolist() == [1, 32, 43, 54]
    assert requests["step"].tolist() == [0, 3, 4, 5]
    assert total(history, "worked") == 4
    assert history.visits[["finished", "left", "answered"]].tolist() == [(53, 54, 5)]


def test_a_fully_adaptive_test_has_no_first_stage():
    history = simulate(burst(1), {"then": "d_rule", "stop": {"length": 2}})
    assert [KINDS[kind] for kind in history.requests["kind"]] == [*["next_item"] * 2, "diagnosis"]


def test_a_later_bundle_is_one_request():
    stages = {"use": "multistage", "k": 2}
    history = simulate(burst(1), {**ONE_ITEM, "then": stages, "stop": {"length": 5}})
    assert history.requests["step"].tolist() == [0, 1, 3, 5]


@pytest.mark.parametrize(
    ("cancel", "worked", "wasted"), [("never", 20, 20), ("queued", 10, 10), ("running", 7, 7)]
)
def test_a_worker_stays_busy_after_a_timeout_unless_it_is_cancelled(cancel, worked, wasted):
    arrivals = [burst(1), burst(1, at=3), {"rate": 1e-9, "duration": 100}]
    history = simulate(arrivals, ONE_ITEM, service=SLOW, timeout=4, cancel=cancel)
    assert outcomes(history) == ["abandoned"] * 2
    assert history.requests["latency"].tolist() == [4, 4]
    assert (total(history, "worked"), total(history, "wasted")) == (worked, wasted)


def test_retries_back_off_and_latency_covers_them_all():
    retry = {"attempts": 4, "backoff": 2, "max_backoff": 5, "jitter": False}
    history = simulate(burst(1), ONE_ITEM, service=SLOW, workers=9, timeout=1, retry=retry)
    assert history.requests[["attempts", "latency"]].tolist() == [(4, 4 + 2 + 4 + 5)]
    assert history.readings[["timeouts", "retries"]][-1].tolist() == (4, 3)
    assert outcomes(history) == ["abandoned"]


def test_jitter_spreads_retries_evenly():
    retry = {"attempts": 2, "backoff": 8}
    history = simulate(burst(2000), ONE_ITEM, service=SLOW, timeout=1, retry=retry)
    pauses = history.requests["latency"] - 2
    assert np.quantile(pauses, [0, 0.25, 0.75, 1]) == pytest.approx([0, 2, 6, 8], abs=0.3)


def test_each_attempt_has_a_service_time_of_its_own():
    service = {"first_stage": exponential(1), "diagnosis": 0}
    history = simulate(
        burst(3000), ONE_ITEM, service=service, workers=9000, timeout=1, retry={"attempts": 2}
    )
    assert outcomes(history).count("abandoned") / 3000 == pytest.approx(np.exp(-2), abs=0.02)


def test_patience_runs_over_all_attempts():
    retry = {"attempts": 100, "backoff": 5, "jitter": False}
    history = simulate(burst(1), ONE_ITEM, service=SLOW, timeout=1, retry=retry, patience=9)
    assert history.requests[["attempts", "latency"]].tolist() == [(2, 9)]
    assert outcomes(history) == ["abandoned"]


def test_an_answer_on_the_dot_of_the_timeout_counts():
    assert outcomes(simulate(burst(3), ONE_ITEM, timeout=3)) == ["completed"] * 3


def test_a_full_queue_rejects_and_a_retry_gets_in():
    assert outcomes(simulate(burst(3), ONE_ITEM, queue=1)) == [*["completed"] * 2, "rejected"]
    history = simulate(burst(3), ONE_ITEM, queue=1, retry={"backoff": 5, "jitter": False})
    assert outcomes(history) == ["completed"] * 3
    assert history.requests["refused"].sum() == 1


def test_running_out_of_retries_is_abandoning_even_if_each_was_refused():
    history = simulate(burst(2), ONE_ITEM, queue=0, retry={"backoff": 0})
    assert outcomes(history) == ["completed", "abandoned"]


@pytest.mark.parametrize("key", ["time_limit", "closes"])
@pytest.mark.parametrize(
    ("limit", "seen", "answered"), [(0.5, 0, 0), (25, 3, 2), (31.5, 3, 3), (52, 5, 4)]
)
def test_a_student_hands_in_what_was_answered_in_time(key, limit, seen, answered):
    history = simulate(burst(1, at=7), workers=2, **{key: limit + 7 * (key == "closes")})
    assert outcomes(history) == ["completed"]
    visit = history.visits[["finished", "left", "seen", "answered"]]
    assert visit.tolist() == [(7 + limit, 8 + limit, seen, answered)]
    assert history.releases.stopped_by().tolist() == ["time_limit"]
    arrival = np.array([0])
    whole = simulate(burst(1)).unloaded(arrival).item[:answered].tolist()
    assert history.releases.served(arrival).item.tolist() == whole
    assert history.unloaded(arrival).item.tolist() == whole


def test_only_the_time_spent_in_queues_counts_as_lost_to_the_load():
    history = simulate(burst(12), time_limit=43.5)
    assert set(history.unloaded_length) == {4}
    assert history.visits["answered"].tolist() == [4] * 2 + [3] * 10


def test_nobody_is_let_in_once_the_exam_has_closed():
    history = simulate([burst(2), burst(1, at=30)], closes=20, waiting_room={"seats": 1})
    assert outcomes(history) == ["completed", "unfinished", "unfinished"]
    assert history.visits["left"].tolist() == [21, 20, 30]
    assert history.unloaded_length.tolist() == [1, 1, 0]


def test_the_diagnosis_may_come_after_the_time_limit():
    assert outcomes(simulate(burst(1), time_limit=53.5)) == ["completed"]


def test_the_end_of_the_run_leaves_everyone_inside_unfinished():
    history = simulate(burst(4), until=22.5, waiting_room={"seats": 3})
    assert outcomes(history) == ["unfinished"] * 4
    assert history.visits["answered"].tolist() == [2, 2, 1, 0]
    assert history.unloaded(np.arange(4)).counts.tolist() == [5] * 4
