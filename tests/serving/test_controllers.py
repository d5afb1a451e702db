"""A user's own SimPy process, and stopping a run."""

import signal
import threading

import pytest
from pydantic import ValidationError

from cat_sim.errors import InputError
from tests.serving.harness import (
    ONE_ITEM,
    burst,
    exponential,
    outcomes,
    plain_queue,
    simulate,
    total,
)


class Script:
    """Does one thing to the main pool at each of some times."""

    def __init__(self, **deeds):
        self.deeds = {float(at.removeprefix("at_")): deed for at, deed in deeds.items()}

    def run(self, env, platform):
        for at, deed in self.deeds.items():
            yield env.timeout(at - env.now)
            deed(platform.pools["main"])


def test_it_reads_the_queue_and_the_load_of_that_instant():
    seen = []
    look = Script(
        at_15=lambda p: seen.append((p.queue, p.busy, p.load, p.busy_seconds, p.cpu_seconds))
    )
    plain_queue(burst(7), 5, workers=2, cores=1, controllers=[look])
    assert seen == [(3, 2, 2.5, 30, 15)]


def test_more_workers_serve_the_queue_at_once_and_are_paid_for():
    grow = Script(at_4=lambda pool: pool.resize(workers=3))
    history, requests = plain_queue(burst(3), 10, controllers=[grow])
    assert requests["ended"].tolist() == [10, 14, 14]
    assert total(history, "paid") == 4 + 3 * 20


@pytest.mark.parametrize(
    ("controller", "keys"),
    [
        (
            Script(at_20=lambda pool: pool.resize(4), at_50=lambda pool: pool.resize(2)),
            {"schedule": [{"at": 20, "replicas": 4}, {"at": 50, "replicas": 2}]},
        ),
        (
            Script(at_20=lambda pool: pool.take_down(0.5), at_50=lambda pool: pool.bring_up()),
            {"outages": [{"at": 20, "duration": 30, "share": 0.5}]},
        ),
    ],
)
def test_it_can_do_what_a_schedule_or_an_outage_does(controller, keys):
    def requests(**own):
        load = burst(300, spread=90), exponential(1)
        return plain_queue(*load, workers=2, replicas=2, retry={}, **own)[1].tolist()

    assert requests(controllers=[controller]) == requests(**keys) != requests()


def test_it_can_crash_a_batch():
    class Crash:
        def run(self, env, platform):
            yield env.timeout(13)
            platform.pools["diagnosis"].take_down()
            platform.pools["diagnosis"].bring_up()

    batches = {"workers": 1, "batch": 3, "linger": 1}
    service = {"first_stage": 1, "diagnosis": 5}
    history = simulate(
        burst(4),
        ONE_ITEM,
        workers=4,
        service=service,
        diagnosis_pool=batches,
        controllers=[Crash()],
    )
    assert outcomes(history) == [*["abandoned"] * 3, "completed"]


def test_no_run_sees_what_a_controller_remembered_of_another():
    class Once:
        done = False

        def run(self, env, platform):
            yield env.timeout(0)
            if not self.done:
                platform.pools["main"].resize(workers=2)
            self.done = True

    once = Once()
    for _ in range(2):
        assert plain_queue(burst(2, at=1), 1, controllers=[once])[1]["wait"].max() == 0


@pytest.mark.parametrize(
    ("deed", "message"),
    [
        (lambda pool: pool.resize(0), "cannot have 0 replicas"),
        (lambda pool: pool.resize(workers=2.5), "cannot have 2.5 workers"),
        (lambda pool: pool.take_down(50), "a share from 0 to 1"),
        (lambda pool: pool.take_down(), "would never end"),
    ],
)
def test_an_order_that_cannot_work_stops_the_run(deed, message):
    with pytest.raises(InputError, match=rf"platform\.controllers: .*{message}"):
        plain_queue(burst(2, at=5), 1, controllers=[Script(at_1=deed)])


def test_a_run_method_that_is_no_process_is_refused_before_the_run():
    class Plain:
        def run(self, env, platform):
            pass

    with pytest.raises(ValidationError, match="must be a generator"):
        plain_queue(burst(1), 1, controllers=[Plain()])


def test_an_interrupt_gets_through_while_the_kernel_runs():
    """Millions of attempts fail within one instant, so SimPy has no event of its own meanwhile."""

    class Interrupt:
        def run(self, env, platform):
            yield env.timeout(0.5)
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            yield env.timeout(0.1)
            raise AssertionError("the kernel went on to the end")

    storm = {"retry": {"attempts": 200, "backoff": 0}, "reconnect": {"after": 0, "attempts": 200}}
    with pytest.raises(KeyboardInterrupt):
        plain_queue(burst(2000, at=0.55), 1, queue=0, controllers=[Interrupt()], **storm)
