"""Wald's sequential probability ratio test, for a pass-or-fail exam."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.arrays import NO_ITEM, Floats, Mask
from cat_sim.data.bank import Bank
from cat_sim.errors import InputError
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.stopping import VariableLength
from cat_sim.tracking import IRT

_Risk = Annotated[float, Field(gt=0, lt=1)]


@register("stop", "sprt")
class SPRT(VariableLength):
    """The sequential probability ratio test: once the answers favour one side of a cut enough.

    A test that reaches its greatest length is decided by the bound that its ratio is nearer to.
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
    def _better_than_a_coin(self) -> Self:
        if self.alpha + self.beta >= 1:
            raise ValueError("alpha and beta are risks, and must sum to less than 1. Try 0.05.")
        return self

    def check(self, bank: Bank) -> None:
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
        """(B,) the decision, were the test to end here."""
        return self._log_ratio(view) >= sum(self._bounds) / 2

    @property
    def _bounds(self) -> tuple[float, float]:
        return np.log(self.beta / (1 - self.alpha)), np.log((1 - self.beta) / self.alpha)

    def _log_ratio(self, view: View) -> Floats:
        edges = np.array([[self.cut - self.delta], [self.cut + self.delta]])
        below, above = np.log(view.bank.probabilities(edges).clip(min=np.finfo(float).tiny))
        evidence = (above - below)[view.items, view.correct]
        return evidence.sum(axis=1, where=view.items != NO_ITEM)
