"""How far a plan has come, and how long the rest will take."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from cat_sim.studies.runner import Progress

_CONFIRMING_COST = 2
"""Until one has run, a replication with all its tables is taken to cost so many of the search's."""


@dataclass
class _Phase:
    left: float = 0.0
    done: int = 0
    seconds: float = 0.0

    @property
    def seconds_each(self) -> float:
        return self.seconds / self.done if self.done else math.nan


class Pace:
    def __init__(self, progress: Progress) -> None:
        self.doing = "Preparing"
        self._progress, self._search, self._confirmation = progress, _Phase(), _Phase()

    def expect(self, trials: int, confirming: int) -> None:
        """About how many trials the search has yet to run, and the confirmation after it."""
        self._search.left, self._confirmation.left = trials, confirming

    def searching(self, count: int) -> AbstractContextManager[None]:
        """Times `count` trials."""
        self._search.left = max(self._search.left, count)
        return self._timing(self._search, count)

    def confirming(self, count: int, left: int = 1) -> AbstractContextManager[None]:
        """Times `count` replications of the confirmation, of which `left` are still to run."""
        self.expect(0, left)
        return self._timing(self._confirmation, count)

    @contextmanager
    def _timing(self, phase: _Phase, count: int) -> Iterator[None]:
        self._tell()
        started = time.monotonic()
        yield
        phase.seconds += time.monotonic() - started
        phase.done, phase.left = phase.done + count, phase.left - count

    def _tell(self) -> None:
        search, confirmation = self._search, self._confirmation
        each = search.seconds_each * _CONFIRMING_COST
        left = confirmation.left * (confirmation.seconds_each if confirmation.done else each)
        left += search.left and search.left * search.seconds_each
        if math.isnan(left):
            self._progress(self.doing, 0.0)
            return
        spent = search.seconds + confirmation.seconds
        told = f"{left / 60:.0f} min" if left > 90 else f"{10 * math.ceil(left / 10)} s"
        self._progress(f"{self.doing}, about {told} left", spent / ((spent + left) or 1))
