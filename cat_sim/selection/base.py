"""The base classes of the built-in rules, stages and stops, and two helpers that they share."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import Field

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.data.options import Options
from cat_sim.draws import StudentDraws
from cat_sim.protocols import View

Sharpness = Annotated[float, Field(ge=0, le=1000)]


class Rule(Options):
    """Picks one item at a time."""

    @abstractmethod
    def scores(self, view: View, draws: StudentDraws) -> Floats:
        """Score every item for each student. The available item with the highest score is asked.

        Args:
            view: What is known of B students, and the bank of J items.
            draws: The students' random numbers for this step.

        Returns:
            (B, J) scores. Those of the items that are not available mean nothing.
        """


class Stage(Options):
    """Picks several items at once."""

    @abstractmethod
    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        """Choose a set of items for each student.

        Args:
            view: What is known of B students, and the bank.
            k: How many items each student is to get.
            draws: The students' random numbers for this stage.

        Returns:
            (B, k) numbers of distinct available items, padded with -1 where too few are left.
        """


class Bundle(Stage):
    """A stage that starts a test."""

    k: Annotated[int, Field(ge=0)] | None = None
    """The bundle's size, needed before a `then`. Without it, the bundle is the whole test."""


class Stop(Options):
    """Decides when a test ends."""

    @abstractmethod
    def done(self, view: View) -> Mask:
        """Decide whose tests end here.

        Args:
            view: What is known of B students, who have each answered `view.step` items.

        Returns:
            (B,) whether each test ends.
        """


def top_items(scores: Floats, available: Mask, k: int, draws: StudentDraws | None = None) -> Ints:
    """List each row's k best available items, padded with -1. `draws` breaks ties."""
    cost = np.where(available, -scores, np.inf)
    size = min(k, cost.shape[1])
    if draws is not None:
        # Only a tie for the last place matters. Those items get random costs from 0 to 1, the
        # better ones get -1, the worse ones 2, and the unavailable ones 3.
        last = np.partition(cost, size - 1, axis=1)[:, size - 1, None]
        drawn = draws.uniform(cost.shape[1])
        cost = np.where(available, np.where(cost == last, drawn, np.where(cost < last, -1, 2)), 3)
    best = np.argpartition(cost, size - 1, axis=1)[:, :size]
    best = np.sort(np.where(np.take_along_axis(available, best, axis=1), best, NO_ITEM), axis=1)
    return np.pad(best, ((0, 0), (0, k - size)), constant_values=NO_ITEM)


def tempered_scores(gains: Floats, sharpness: float, draws: StudentDraws) -> Floats:
    """Make scores under which an item wins with a chance in proportion to gain ** sharpness.

    This is the Gumbel-max trick.
    """
    gumbel = -np.log(-np.log(draws.uniform(gains.shape[1])))
    return sharpness * np.log(np.maximum(gains, np.finfo(float).tiny)) + gumbel
