"""How far a plan has come, and how long the rest will take."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from cat_sim.studies.runner import Progress

_CONFIRMING_COST = 2
"""Until it is measured, a whole replication is taken to cost so many of the search's."""


@dataclass
class _Phase:
    left: float = 0.0
    waves: list[tuple[int, float]] = field(default_factory=list)
    """How many ran together, and the seconds that they took."""

    @property
    def seconds_each(self) -> float:
        """The first wave also starts the workers and compiles, so it does not count."""
        done = sum(count for count, _ in self.waves[1:])
        return sum(seconds for _, seconds in self.waves[1:]) / done if done else math.nan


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
        phase.waves += [(count, time.monotonic() - started)] if count else []
        phase.left -= count

    def _tell(self) -> None:
        search, confirmation = self._search, self._confirmation
        if math.isnan(each := confirmation.seconds_each):
            each = search.seconds_each * _CONFIRMING_COST
        left = confirmation.left * each + (search.left * search.seconds_each if search.left else 0)
        if math.isnan(left):
            self._progress(self.doing, 0.0)
            return
        spent = sum(seconds for _, seconds in (*search.waves, *confirmation.waves))
        told = f"{left / 60:.0f} min" if left > 90 else f"{10 * math.ceil(left / 10)} s"
        self._progress(f"{self.doing}, about {told} left", spent / ((spent + left) or 1))
