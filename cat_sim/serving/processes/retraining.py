"""When the models are retrained, and who waits for it."""

from collections.abc import Callable
from math import inf

from cat_sim.arrays import Ints
from cat_sim.serving.kernel.driver import Kernel, Process, ticks
from cat_sim.serving.kernel.state import GO_ON, RETRAIN
from cat_sim.serving.options import Retraining
from cat_sim.serving.records import LogEntry


class Retrainer:
    """Runs one retraining at a time, on the tests that had ended when it was started."""

    def __init__(
        self,
        kernel: Kernel,
        options: Retraining,
        events: list[LogEntry],
        publish: Callable[[Ints], int],
    ) -> None:
        """`publish` refits on the given arrivals, and returns the number of the new release."""
        self._kernel, self._options, self._events, self._publish = kernel, options, events, publish
        self._crowd, self._visits = kernel.state.crowd, kernel.state.visits
        self._learnt = 0
        """How many tests had ended when the last retraining began."""
        self._due = False
        kernel.env.process(self._retrain())
        if options.every:
            kernel.env.process(self._schedule(options.every))

    def _retrain(self) -> Process:
        kernel, options, crowd = self._kernel, self._options, self._crowd
        while True:
            crowd.retrain_after = options.after or inf
            yield kernel.when(self._is_wanted)
            fresh, lessons = self._lessons(self._learnt), self._lessons(0)
            self._learnt, self._due = crowd.ended, False
            crowd.newcomers, crowd.retrain_after, crowd.retraining = 0, inf, options.workers
            self._events.append((kernel.now, "retraining", ""))
            for worker in range(options.workers):
                kernel.do(RETRAIN, worker)
            if options.workers:
                yield kernel.when(lambda: not crowd.retraining)
            else:
                yield kernel.env.timeout(options.duration)
            crowd.release = self._publish(lessons)
            self._events.append((kernel.now, "release", ""))
            for arrival in fresh[self._visits["parks"][fresh]].tolist():
                self._visits["diagnosed_by"][arrival] = crowd.release
                kernel.do(GO_ON, arrival)

    def _schedule(self, every: float) -> Process:
        for tick in ticks(self._kernel.env, every, "retraining"):
            yield tick
            self._due = len(self._lessons(self._learnt)) > 0
            self._kernel.look()

    def _is_wanted(self) -> bool:
        after, crowd = self._options.after, self._crowd
        if after is None:
            return self._due
        # Once no more tests will end, those who wait for more newcomers would wait for ever.
        stranded = not crowd.untested and self._visits["parks"][self._lessons(self._learnt)].any()
        return bool(crowd.newcomers >= after or stranded)

    def _lessons(self, first: int) -> Ints:
        """The ended tests, from this one on, that have answers or wait for a release."""
        ended = self._kernel.state.ended[first : self._crowd.ended]
        return ended[(self._visits["answered"][ended] > 0) | self._visits["parks"][ended]]
