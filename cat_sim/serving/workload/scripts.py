"""What each student will do, as flat arrays: their requests, and how long they think."""

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints
from cat_sim.draws import Draws
from cat_sim.serving.records import DIAGNOSIS, Records
from cat_sim.serving.workload.sessions import SessionStore
from cat_sim.serving.workload.think_times import ThinkTimeModel

SCRIPT_ROW = np.dtype((np.record, np.dtype([("elapsed", "f8"), ("kind", "i1")])))
"""An item or the diagnosis: all the thinking time before it, and the request that it needs."""

_MANY_ANSWERS = 250_000
_PILOT_STUDENTS = 16


class Scripts:
    """The students' scripts. Each has a row for each item of a test, and one for its diagnosis."""

    def __init__(
        self, stores: list[SessionStore], thinking: ThinkTimeModel, draws: Draws, retrains: bool
    ) -> None:
        self.thinking, self._stores, self._draws = thinking, stores, draws
        self.starts = np.zeros((len(stores), len(stores[0].length)), np.int64)
        """(strategies, arrivals) the row at which each script starts."""
        self.rows: Records = np.zeros(0, SCRIPT_ROW)
        self.longest = 0.0
        """The longest that anyone thinks in their whole test."""
        self._used = 0
        self._common_kinds = [None if retrains else self._find_common_kinds(s) for s in stores]

    def write(self, strategy: int, arrivals: Ints) -> None:
        """Write the scripts that some arrivals get under the release in force."""
        kinds, seconds = self._kinds_and_times(strategy, arrivals)
        lengths = self._stores[strategy].length[arrivals]
        table = np.zeros((len(arrivals), kinds.shape[1] + 1), SCRIPT_ROW)
        table["kind"][:, :-1] = kinds
        table["kind"][np.arange(len(arrivals)), lengths] = DIAGNOSIS
        table["elapsed"][:, 1:] = seconds.cumsum(axis=1)
        is_used = np.arange(table.shape[1]) <= lengths[:, None]
        new = table.ravel() if is_used.all() else table[is_used]
        self.longest = new["elapsed"].max(initial=self.longest)
        if self._used + len(new) > len(self.rows):
            for_everyone = self.starts.size * table.shape[1]
            longer = np.empty(max(for_everyone, 2 * self._used + len(new)), SCRIPT_ROW)
            longer[: self._used] = self.rows[: self._used]
            self.rows = longer
        self.starts[strategy, arrivals] = self._used + np.cumsum(lengths + 1) - (lengths + 1)
        self.rows[self._used : self._used + len(new)] = new
        self._used += len(new)

    def of_first(self, count: int) -> tuple[Ints, Ints, Records]:
        """Return the first arrivals' main scripts: each row's arrival and step, and the rows."""
        lengths = self._stores[0].length[:count] + 1
        arrival = np.repeat(np.arange(count), lengths)
        step = np.arange(len(arrival)) - (np.cumsum(lengths) - lengths)[arrival]
        return arrival, step, self.rows[self.starts[0, arrival] + step]

    def _kinds_and_times(self, strategy: int, arrivals: Ints) -> tuple[Ints, Floats]:
        """Return a padded row for each arrival: the request that each item needs, and its time."""
        store, kinds, timed = self._stores[strategy], self._common_kinds[strategy], []
        if kinds is None:
            timed = store.simulate(arrivals)
            items, kinds = store.items_and_kinds(arrivals)
        else:
            store.postpone(arrivals, kinds.shape[1])
            items = np.arange(kinds.shape[1])[None, :].repeat(len(arrivals), axis=0)
        # Times that no behaviour changes are drawn here, all at once, which is far faster.
        seconds = self.thinking.seconds(arrivals, np.maximum(items, 0), self._draws)
        for group, theirs in timed:
            seconds[np.isin(arrivals, group), : theirs.shape[1]] = theirs
        return kinds, seconds

    def _find_common_kinds(self, store: SessionStore) -> Ints | None:
        """Return one row of requests for everyone, if the run is large and no answer changes it.

        The tests need not be simulated then, and a think time is drawn for a place in the test.
        A small run draws it for the item, as `cat-sim drive` does.
        """
        is_large = len(store.length) * store.release.length > _MANY_ANSWERS
        if not (is_large and store.stages_are_alike) or self.thinking.item_effects.any():
            return None
        pilot = np.arange(min(_PILOT_STUDENTS, len(store.length)))
        store.simulate(pilot)
        items, kinds = store.items_and_kinds(pilot)
        return kinds[:1] if (items != NO_ITEM).all() and (kinds == kinds[0]).all() else None
