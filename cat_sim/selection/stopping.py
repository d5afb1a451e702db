"""The stop rules, which decide when a test ends."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import ndtri

from cat_sim.arrays import NO_ITEM, Floats, Mask
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count
from cat_sim.errors import InputError, listing, note
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.base import Stop
from cat_sim.tracking import IRT

_Risk = Annotated[float, Field(gt=0, lt=1)]


@register("stop", "length")
class Length(Stop):
    """After a fixed number of items."""

    length: Annotated[int, Field(ge=0)]
    """The number of items."""

    @property
    def min_length(self) -> int:
        """The least number of items, which is `length`."""
        return self.length

    @property
    def max_length(self) -> int:
        """The greatest number of items, which is `length`."""
        return self.length

    def done(self, view: View) -> Mask:
        return np.full(len(view), view.step >= self.length)


class _VariableLength(Stop):
    min_length: Count = 1
    """The least number of items."""
    max_length: Count | None = None
    """The greatest number of items."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.max_length is not None and self.max_length < self.min_length:
            raise ValueError(f"max_length is below min_length. Raise it to {self.min_length}.")
        return self


class _WhenSettled(_VariableLength):
    concepts: tuple[str, ...] = ()
    """The concepts that must be settled; all by default."""

    def check(self, bank: Bank) -> None:
        """Raise `InputError` if `bank` lacks one of `concepts`."""
        for concept in self.concepts:
            bank.pool.concept_number(concept, "stop.concepts")
        if not self.concepts and len(unused := bank.concepts[~bank.pool.needs.any(axis=0)]):
            note(
                f"No item needs {listing(unused)}, so a stop rule may wait for it in vain. "
                "List the other concepts under `stop.concepts`."
            )

    def _all_settled(self, settled: Mask, view: View) -> Mask:
        """Mark the tests that are long enough, and in which every watched concept is `settled`."""
        watched = np.isin(view.bank.concepts, self.concepts) if self.concepts else slice(None)
        return np.logical_and(settled[:, watched].all(axis=1), view.step >= self.min_length)


@register("stop", "standard_error")
class StandardError(_WhenSettled):
    """Once every ability is known well enough."""

    error: Annotated[float, Field(gt=0)]
    """The standard error to reach."""

    def done(self, view: View) -> Mask:
        return self._all_settled(view.belief.error <= self.error, view)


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
        return self._all_settled(np.abs(view.belief.mean - cut) > margin, view)


@register("stop", "posterior")
class PosteriorStop(_WhenSettled):
    """Once one profile of mastery is probable enough."""

    needs: ClassVar[frozenset[str]] = frozenset({"profiles"})

    probability: Annotated[float, Field(gt=0, lt=1)] = 0.8
    """The posterior probability that the most probable profile must reach."""

    def done(self, view: View) -> Mask:
        watched = np.isin(view.bank.concepts, self.concepts or view.bank.concepts)
        certain = view.posterior.certainty(watched) >= self.probability
        return certain & (view.step >= self.min_length)


@register("stop", "sprt")
class SPRT(_VariableLength):
    """The sequential probability ratio test: once the answers favour one side of a cut enough.

    This is Wald's test. One that reaches its greatest length is decided by the nearer bound.
    """

    needs: ClassVar[frozenset[str]] = IRT

    cut: float
    """The cut, on the ability scale."""
    delta: Annotated[float, Field(gt=0)] = 0.3
    """Half the width of the indifference region, within which either decision will do."""
    alpha: _Risk = 0.05
    """The risk of passing a student whose ability is `cut - delta`."""
    beta: _Risk = 0.05
    """The risk of failing a student whose ability is `cut + delta`."""

    @model_validator(mode="after")
    def _check_risks(self) -> Self:
        if self.alpha + self.beta >= 1:
            raise ValueError("alpha and beta are risks, and must sum to less than 1. Try 0.05.")
        return self

    def check(self, bank: Bank) -> None:
        """Raise `InputError` if `bank` has more than one concept."""
        if bank.dimensions > 1:
            raise InputError(
                f"sprt decides about one ability, and the bank has {bank.dimensions} "
                "concepts. Use `classification`, or a bank with one concept.",
                key="stop",
            )

    def done(self, view: View) -> Mask:
        (low, high), ratio = self._bounds, self._log_ratio(view)
        return ((ratio <= low) | (ratio >= high)) & (view.step >= self.min_length)

    def passed(self, view: View) -> Mask:
        """Decide pass or fail, as if the test ended here.

        Args:
            view: What is known of B students.

        Returns:
            (B,) whether each student passes.
        """
        return self._log_ratio(view) >= sum(self._bounds) / 2

    @property
    def _bounds(self) -> tuple[float, float]:
        return np.log(self.beta / (1 - self.alpha)), np.log((1 - self.beta) / self.alpha)

    def _log_ratio(self, view: View) -> Floats:
        edges = np.array([[self.cut - self.delta], [self.cut + self.delta]])
        below, above = np.log(view.bank.probabilities(edges).clip(min=np.finfo(float).tiny))
        evidence = (above - below)[view.items, view.correct]
        return evidence.sum(axis=1, where=view.items != NO_ITEM)
