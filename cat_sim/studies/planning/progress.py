"""How far a plan has come, and how long the rest will take."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cat_sim.studies.runner import Progress

_CONFIRMING_COST = 2
"""Until it is measured, a whole replication is taken to cost as much as so many trials."""


@dataclass
class Phase:
    """The search, or the confirmation."""

    left: float = 0.0
    """About how many trials it has yet to run."""
    waves: list[tuple[int, float]] = field(default_factory=list)
    """How many trials ran together, and the seconds that they took."""

    @property
    def seconds_each(self) -> float:
        """The time of a trial. The first wave also starts the workers, so it does not count."""
        done = sum(count for count, _ in self.waves[1:])
        return sum(seconds for _, seconds in self.waves[1:]) / done if done else math.nan


class PlanProgress:
    def __init__(self, tell: Progress) -> None:
        self.doing, self.search, self.confirmation = "Preparing", Phase(), Phase()
        self._tell = tell

    def expect(self, trials: int, confirming: int) -> None:
        self.search.left, self.confirmation.left = trials, confirming

    @contextmanager
    def timing(self, phase: Phase, count: int) -> Iterator[None]:
        """Tell the time left, and then time `count` trials of a phase."""
        phase.left = max(phase.left, count)
        self._tell_time_left()
        started = time.monotonic()
        yield
        if count:
            phase.waves.append((count, time.monotonic() - started))
        phase.left -= count

    def _tell_time_left(self) -> None:
        search, confirmation = self.search, self.confirmation
        if math.isnan(each := confirmation.seconds_each):
            each = search.seconds_each * _CONFIRMING_COST
        left = confirmation.left * each + (search.left * search.seconds_each if search.left else 0)
        if math.isnan(left):
            self._tell(self.doing, 0.0)
            return
        spent = sum(seconds for _, seconds in (*search.waves, *confirmation.waves))
        text = f"{left / 60:.0f} min" if left > 90 else f"{10 * math.ceil(left / 10)} s"
        self._tell(f"{self.doing}, about {text} left", spent / ((spent + left) or 1))
