"""What each student will do, as flat arrays: their stages, and how long they think."""

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints
from cat_sim.draws import Draws
from cat_sim.serving.records import DIAGNOSIS, Records
from cat_sim.serving.workload.sessions import SessionStore
from cat_sim.serving.workload.think_times import ThinkTimeModel

STEP = np.dtype([("elapsed", "f8"), ("kind", "i1")])
"""An item or the diagnosis: the thinking time before it, and the request that it needs."""

_MANY_ANSWERS = 250_000
_PILOT = 16


class Scripts:
    """A script is a row of `steps` for each item of a test, and one more for its diagnosis."""

    def __init__(
        self, stores: list[SessionStore], thinking: ThinkTimeModel, draws: Draws, retrained: bool
    ) -> None:
        self.thinking, self._planners, self._draws = thinking, stores, draws
        self.first = np.zeros((len(stores), len(stores[0].length)), np.int64)
        """(strategies, arrivals) the row at which each script starts."""
        self.steps: Records = np.zeros(0, STEP)
        self.longest = 0.0
        """The most that anyone thinks in all."""
        self._used = 0
        self._common = [None if retrained else self._common_stages(one) for one in stores]

    def write(self, strategy: int, arrivals: Ints) -> None:
        """The scripts of some arrivals, under the release in force."""
        kinds, seconds = self._stages_and_times(strategy, arrivals)
        lengths = self._planners[strategy].length[arrivals]
        table = np.zeros((len(arrivals), kinds.shape[1] + 1), STEP)
        table["kind"][:, :-1] = kinds
        table["kind"][np.arange(len(arrivals)), lengths] = DIAGNOSIS
        table["elapsed"][:, 1:] = seconds.cumsum(axis=1)
        used = np.arange(table.shape[1]) <= lengths[:, None]
        rows = table.ravel() if used.all() else table[used]
        self.longest = rows["elapsed"].max(initial=self.longest)
        if self._used + len(rows) > len(self.steps):
            expected = self.first.size * table.shape[1]
            steps = np.empty(max(expected, 2 * self._used + len(rows)), STEP)
            steps[: self._used], self.steps = self.steps[: self._used], steps
        self.first[strategy, arrivals] = self._used + np.cumsum(lengths + 1) - (lengths + 1)
        self.steps[self._used : self._used + len(rows)] = rows
        self._used += len(rows)

    def of(self, arrivals: Ints) -> tuple[Ints, Ints, Records]:
        """The main scripts of some arrivals: whose each row is, its step, and the rows."""
        counts = self._planners[0].length[arrivals] + 1
        whose = np.repeat(np.arange(len(arrivals)), counts)
        step = np.arange(len(whose)) - (np.cumsum(counts) - counts)[whose]
        return whose, step, self.steps[self.first[0, arrivals][whose] + step]

    def _stages_and_times(self, strategy: int, arrivals: Ints) -> tuple[Ints, Floats]:
        """A padded row for each arrival: the request that each item needs, and its seconds."""
        store, kinds = self._planners[strategy], self._common[strategy]
        timed = []
        if kinds is None:
            timed = store.simulate(arrivals)
            items, kinds = store.stages(arrivals)
        else:
            store.postpone(arrivals, kinds.shape[1])
            items = np.arange(kinds.shape[1])[None, :].repeat(len(arrivals), axis=0)
        # Times that no behaviour changes are drawn here, all at once, which is far faster.
        seconds = self.thinking.seconds(arrivals, np.maximum(items, 0), self._draws)
        for group, theirs in timed:
            seconds[np.isin(arrivals, group), : theirs.shape[1]] = theirs
        return kinds, seconds

    def _common_stages(self, store: SessionStore) -> Ints | None:
        """One row for everyone, if the run is large and its load does not depend on the answers.

        Its tests need not be simulated then, and a think time is drawn for a place in the test.
        A small run draws it for the item, as `cat-sim drive` does.
        """
        large = len(store.length) * store.release.length > _MANY_ANSWERS
        if not (large and store.stages_are_alike) or self.thinking.item_effects.any():
            return None
        pilot = np.arange(min(_PILOT, len(store.length)))
        store.simulate(pilot)
        items, kinds = store.stages(pilot)
        return kinds[:1] if (items != NO_ITEM).all() and (kinds == kinds[0]).all() else None
