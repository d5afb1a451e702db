"""When the models are retrained, and who waits for it."""

from collections.abc import Callable, Iterator
from math import inf

from cat_sim.arrays import Ints
from cat_sim.serving.kernel import actions
from cat_sim.serving.kernel.driver import Kernel, Process, ticks
from cat_sim.serving.options import Retraining
from cat_sim.serving.records import LogEntry


class Retrainer:
    """Runs one retraining at a time, on the tests that had ended when it started.

    `publish` refits the models on the given arrivals, and returns the new release's number.
    """

    def __init__(
        self,
        kernel: Kernel,
        options: Retraining,
        events: list[LogEntry],
        publish: Callable[[Ints], int],
    ) -> None:
        self._kernel, self._options, self._events, self._publish = kernel, options, events, publish
        self._progress, self._visits = kernel.state.progress, kernel.state.visits
        self._learnt = 0
        """How many tests had ended when the last retraining began."""
        self._is_scheduled = False

    def processes(self) -> Iterator[Process]:
        yield self._retrain()
        if self._options.every:
            yield self._follow_schedule(self._options.every)

    def _retrain(self) -> Process:
        kernel, options, visits = self._kernel, self._options, self._visits
        status = kernel.state.retraining
        while True:
            status.after = options.after or inf
            yield kernel.when(self._is_due)
            recent, everyone = self._training_tests(self._learnt), self._training_tests(0)
            self._learnt, self._is_scheduled = self._progress.ended, False
            status.newcomers, status.after, status.jobs_left = 0, inf, options.workers
            self._events.append((kernel.now, "retraining", ""))
            for worker in range(options.workers):
                kernel.do(actions.RETRAIN, worker)
            if options.workers:
                yield kernel.when(lambda: not status.jobs_left)
            else:
                yield kernel.env.timeout(options.duration)
            status.release = self._publish(everyone)
            self._events.append((kernel.now, "release", ""))
            for arrival in recent[visits["awaits_release"][recent]].tolist():
                visits["diagnosed_by"][arrival] = status.release
                kernel.do(actions.PROCEED, arrival)

    def _follow_schedule(self, every: float) -> Process:
        for tick in ticks(self._kernel.env, every, "retraining"):
            yield tick
            self._is_scheduled = len(self._training_tests(self._learnt)) > 0
            self._kernel.check_conditions()

    def _is_due(self) -> bool:
        if self._options.after is None:
            return self._is_scheduled
        if self._kernel.state.retraining.newcomers >= self._options.after:
            return True
        # Once no more tests will end, those who wait for more newcomers would wait for ever.
        return not self._progress.untested and bool(
            self._visits["awaits_release"][self._training_tests(self._learnt)].any()
        )

    def _training_tests(self, first: int) -> Ints:
        """Return the ended tests, from the `first` on, that have answers or wait for a release."""
        ended, visits = self._kernel.state.ended[first : self._progress.ended], self._visits
        return ended[(visits["answered"][ended] > 0) | visits["awaits_release"][ended]]
