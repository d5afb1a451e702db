"""A release: all that a session depends on, besides the student and the seed."""

from dataclasses import dataclass, replace

from cat_sim.data.answers import Answers
from cat_sim.engine.content import Blueprint
from cat_sim.engine.exposure import ExposureTable
from cat_sim.engine.strategy import Strategy
from cat_sim.protocols import Tracker


@dataclass(frozen=True, eq=False)
class Release:
    """Made by `prepare_release`."""

    tracker: Tracker
    strategy: Strategy
    length: int
    """The most items that a test can have."""
    blueprint: Blueprint | None = None
    exposure: ExposureTable | None = None

    @property
    def bundle(self) -> int:
        """The size of a newcomer's first bundle, or 0."""
        if self.strategy.first is None:
            return 0
        return (
            self.length if self.strategy.bundle is None else min(self.strategy.bundle, self.length)
        )

    def refreshed(self, served: Answers) -> "Release":
        """The release whose exposure table has also learnt from these ended sessions."""
        if self.exposure is None:
            return self
        return replace(self, exposure=self.exposure.learn(served.item, len(served)))
