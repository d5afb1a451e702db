"""When a test ends."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from cat_sim.arrays import Mask
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count, Options
from cat_sim.errors import listing, note
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.tracking import IRT


@register("stop", "length")
class Length(Options):
    """After a fixed number of items."""

    length: Annotated[int, Field(ge=0)]
    """The number of items."""

    @property
    def min_length(self) -> int:
        return self.length

    @property
    def max_length(self) -> int:
        return self.length

    def done(self, view: View) -> Mask:
        return np.full(len(view), view.step >= self.length)


class VariableLength(Options):
    min_length: Count = 1
    """The least number of items."""
    max_length: Count | None = None
    """The greatest number of items."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max_length is not None and self.max_length < self.min_length:
            raise ValueError(f"max_length is below min_length. Raise it to {self.min_length}.")
        return self


class _WhenSettled(VariableLength):
    concepts: tuple[str, ...] = ()
    """The concepts that must be settled; all by default."""

    def check(self, bank: Bank) -> None:
        for concept in self.concepts:
            bank.concept_number(concept, "stop.concepts")
        if not self.concepts and len(idle := bank.concepts[~bank.pool.needs.any(axis=0)]):
            note(
                f"No item needs {listing(idle)}, so a stop rule may wait for it in vain. "
                "List the other concepts under `stop.concepts`."
            )

    def _when(self, settled: Mask, view: View) -> Mask:
        """Whether every watched concept is settled, once the test is long enough."""
        watched = np.isin(view.bank.concepts, self.concepts) if self.concepts else slice(None)
        return np.logical_and(settled[:, watched].all(axis=1), view.step >= self.min_length)


@register("stop", "standard_error")
class StandardError(_WhenSettled):
    """Once every ability is known well enough."""

    error: Annotated[float, Field(gt=0)]
    """The standard error to reach."""

    def done(self, view: View) -> Mask:
        return self._when(view.belief.error <= self.error, view)


@register("stop", "classification")
class Classification(_WhenSettled):
    """Once every ability is clearly above or below a cut."""

    needs: ClassVar[frozenset[str]] = IRT

    cut: float | None = None
    """The cut, on the ability scale. By default the study's, or else the population's mean."""
    confidence: Annotated[float, Field(gt=0, lt=1)] = 0.95
    """The level of the two-sided interval that must exclude the cut."""

    def done(self, view: View) -> Mask:
        margin = ndtri((1 + self.confidence) / 2) * view.belief.error
        cut = view.bank.mean if self.cut is None else self.cut
        return self._when(np.abs(view.belief.mean - cut) > margin, view)
