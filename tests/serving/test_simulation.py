"""Pools, admission, failures, scaling and releases, in whole runs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cat_sim.errors import InputError
from cat_sim.serving.kernel import driver
from cat_sim.serving.records import COMPLETED, DIAGNOSIS, KINDS
from tests.serving.harness import (
    BANK,
    HYBRID,
    ONE_ITEM,
    burst,
    exponential,
    outcomes,
    plain_queue,
    simulate,
    total,
    version,
)

RANDOM_SERVICE = dict.fromkeys(KINDS, exponential(1))


def when(history, event):
    return [time for time, name, _ in history.events if name == event]


def test_a_waiting_room_limits_seats_and_rate():
    seats = simulate(burst(5), ONE_ITEM, workers=9, waiting_room={"seats": 2})
    assert seats.visits["admitted"].tolist() == [0, 0, 11, 11, 22]
    rate = simulate([burst(3), burst(1, at=50)], ONE_ITEM, waiting_room={"rate": "30/min"})
    assert rate.visits["admitted"].tolist() == [0, 2, 4, 50]


def test_students_abandon_a_waiting_room_and_the_time_limit_starts_after_it():
    room = {"seats": 1, "patience": 15}
    history = simulate(burst(3), ONE_ITEM, waiting_room=room, time_limit=13)
    assert outcomes(history) == ["completed", "completed", "abandoned"]
    assert history.visits["left"][2] == 15


def test_diagnoses_go_in_batches_when_full_or_after_lingering():
    own = {"workers": 2, "batch": 3, "linger": 5, "per_student": 0.25}
    history = simulate(burst(5), ONE_ITEM, workers=5, diagnosis_pool=own)
    diagnoses = history.requests[history.requests["kind"] == DIAGNOSIS]
    assert diagnoses["latency"].tolist() == [1.5] * 3 + [6.25] * 2
    assert (total(history, "worked"), total(history, "worked", pool=1)) == (5, 2.75)


def test_an_outage_crashes_work_in_hand_and_keeps_the_queue():
    outage = {"outages": [{"at": 0.5, "duration": 10}]}
    history = simulate(burst(2), ONE_ITEM, **outage)
    assert outcomes(history) == ["abandoned", "completed"]
    assert history.requests["ended"].tolist() == [0.5, 11.5, 22.5]
    assert (total(history, "supplied"), total(history, "paid")) == (12.5, 22.5)
    assert when(history, "outage_end") == [10.5]
    assert outcomes(simulate(burst(2), ONE_ITEM, retry={}, **outage)) == ["completed"] * 2


def test_a_partial_outage_crashes_its_share():
    history = simulate(
        burst(8), ONE_ITEM, workers=8, outages=[{"at": 0.5, "duration": 1, "share": 0.25}]
    )
    assert outcomes(history).count("abandoned") == 2


def test_a_stall_freezes_work_and_overlapping_stalls_count_once():
    stalls = [{"at": 0.5, "duration": 4}, {"at": 2, "duration": 4}, {"at": 7, "duration": 1}]
    _, requests = plain_queue(burst(2), 1, stalls=stalls)
    assert requests["ended"].tolist() == [6.5, 8.5]


def test_autoscaling_is_late_and_then_lets_go():
    steps = [{"rate": 5, "duration": 600}, {"rate": 0.1, "duration": 600}]
    scale = {"max_workers": 12, "every": 10, "start_up": 45, "cool_down": 100, "utilization": 0.7}
    history, requests = plain_queue({"use": "piecewise", "steps": steps}, 1, autoscale=scale)
    up, paid = (np.diff(history.readings["pools"][name][:, 0]) for name in ("supplied", "paid"))
    assert when(history, "first_scale_up") == [10]
    assert (up[:55] == 1).all()
    assert up[55] == paid[10] > 1
    assert paid.max() == 12
    assert 7 <= up[400:600].mean() <= 11
    assert (up[720:-1] == 1).all()
    assert requests["wait"].max() > 40
    assert requests["wait"][1500:].max() < 3


def test_a_run_that_would_tick_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(driver, "MAX_TICKS", 1000)
    with pytest.raises(InputError, match=r"autoscale\.every: .* check the units"):
        plain_queue(burst(2), "300d", autoscale={"max_workers": 2})


def test_a_long_queue_sends_newcomers_to_the_fallback():
    cheap = {"strategy": {"first": {"use": "random", "k": 4}}, "when_queue": 2, "first_stage": 0.25}
    history = simulate([burst(5), burst(1, at=500)], fallback=cheap)
    assert history.visits["fallback"].tolist() == [False, False, False, True, True, False]
    assert history.requests["ended"][:5].tolist() == [1, 2, 3, 3.25, 3.5]
    arrivals = np.array([4, 0, 3, 5])
    assert history.releases.served(arrivals).counts.tolist() == [4, 5, 4, 5]
    unloaded = simulate([burst(5), burst(1, at=500)], workers=9).releases.served(arrivals)
    assert history.unloaded(arrivals).item.tolist() == unloaded.item.tolist()


def test_retraining_takes_workers_and_learns_only_from_what_was_answered():
    lessons = []

    def retrain(in_force, arrivals, answers):
        lessons.append((arrivals.tolist(), answers.counts.tolist()))
        return in_force

    arrivals = [burst(1, at=at) for at in (0, 100, 130, 400)]
    retraining = {"after": 2, "duration": 60}
    history = simulate(arrivals, time_limit=25, retraining=retraining, retrain=retrain)
    assert lessons == [([0, 1], [2, 2])]
    assert (when(history, "retraining"), when(history, "release")) == ([125], [185])
    assert history.visits["seen"].tolist() == [3, 3, 0, 3]
    assert history.visits["release"].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("trigger", "left"), [({"every": 100}, [131, 132, 331]), ({"after": 2}, [92, 93, 242])]
)
def test_newcomers_can_wait_for_a_release_that_knows_them(trigger, left):
    arrivals = [burst(1, at=at) for at in (0, 50, 200)]
    retraining = {**trigger, "duration": 30, "workers": 0, "wait": True}
    history = simulate(arrivals, ONE_ITEM, retraining=retraining, patience=5)
    assert history.visits["left"].tolist() == left
    assert history.visits["diagnosed_by"].tolist() == [1, 1, 2]


def test_every_block_size_gives_the_same_history():
    def retrain(in_force, arrivals, answers):
        right = np.bincount(answers.item, answers.correct - 0.5, len(BANK))
        bank = replace(BANK, intercepts=BANK.intercepts + right / 20)
        return version([release.strategy for release in in_force.releases], bank)

    def run(block):
        history = simulate(
            {"rate": 0.5, "duration": 500},
            {**HYBRID, "exposure": {"max": 0.3, "refresh": 40}},
            exponential(5),
            block=block,
            retrain=retrain,
            workers=2,
            service=RANDOM_SERVICE,
            timeout=5,
            retry={"attempts": 2},
            until=480,
            cancel="queued",
            time_limit=60,
            waiting_room={"seats": 18, "patience": exponential(20)},
            fallback={"strategy": {"first": {"use": "initiald", "k": 4}}, "when_queue": 3},
            retraining={"after": 90, "duration": 20},
        )
        assert history.visits["fallback"].any()
        assert history.visits["release"].max() == 2
        assert len(set(outcomes(history))) == 3
        everyone = np.arange(len(history.times))
        logs = history.releases.served(everyone), history.unloaded(everyone)
        arrays = [history.visits, history.requests, history.readings]
        return [a.tobytes() for a in arrays + [a for log in logs for a in (log.item, log.correct)]]

    assert run(1) == run(7) == run(2048)


def test_the_exposure_table_is_refreshed_from_ended_tests():
    strategy = {**HYBRID, "exposure": {"max": 0.3, "refresh": 10}}
    history = simulate([burst(10), burst(10, at=30), burst(5, at=999)], strategy, workers=10)
    tables = history.releases.versions[0].releases[0], history.releases.stores[0].release
    assert (tables[1].exposure.served - tables[0].exposure.served).sum() == pytest.approx(20 * 5)


def optional(strategy):
    return st.none() | strategy


@given(
    st.fixed_dictionaries(
        {
            "workers": st.integers(1, 3),
            "queue": optional(st.integers(0, 5)),
            "timeout": optional(st.just(2)),
            "cancel": st.sampled_from(["never", "queued", "running"]),
            "retry": optional(st.just({"backoff": 0}) | st.just({})),
            "patience": optional(st.just(exponential(6))),
            "time_limit": optional(st.just(30)),
            "until": optional(st.just(70)),
            "diagnosis_pool": optional(st.just({"workers": 1, "batch": 3, "linger": 1})),
            "waiting_room": optional(st.just({"seats": 5, "rate": 1, "patience": 20})),
            "outages": st.sampled_from([[], [{"at": 20, "duration": 9}]]),
            "stalls": st.sampled_from([[], [{"at": 25, "duration": 9}]]),
            "autoscale": optional(st.just({"max_workers": 5, "every": 3, "start_up": 4})),
            "retraining": optional(st.just({"after": 4, "duration": 8, "wait": True})),
        }
    ).map(lambda options: {**options, "service": RANDOM_SERVICE})
)
def test_every_arrival_is_accounted_for_whatever_goes_wrong(options):
    history = simulate(burst(60, spread=60), think=exponential(4), **options)
    visits, requests = history.visits, history.requests
    assert (visits["left"] >= history.times).all()
    assert (visits["answered"] <= visits["seen"]).all()
    assert (requests["wait"] <= requests["latency"] + 1e-9).all()
    assert (np.diff(requests["ended"]) >= 0).all()
    diagnosed = requests[(requests["kind"] == DIAGNOSIS) & (requests["outcome"] == COMPLETED)]
    assert sorted(diagnosed["arrival"]) == np.flatnonzero(visits["outcome"] == COMPLETED).tolist()
    assert ((visits["answered"] == 5) != visits["timed_out"])[diagnosed["arrival"]].all()
    assert total(history, "wasted") <= total(history, "worked") + 1e-9
    assert total(history, "worked") <= total(history, "supplied") + 1e-9
