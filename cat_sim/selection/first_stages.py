"""First stages that build a bundle item by item, or take it from a list."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from cat_sim.arrays import NO_ITEM, Ints
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.bundle import Bundle, tempered, top
from cat_sim.selection.features import VolumeBundle
from cat_sim.selection.rules import Sharpness
from cat_sim.tracking import IRT

_SPANNED = 1e-12


@register("first", "greedy_volume")
class GreedyVolume(VolumeBundle):
    """The same diverse bundle for everyone: each item adds the most volume to those before it."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        vectors = self.vectors(view.bank)
        lengths = (vectors**2).sum(axis=1)
        bundles = np.full((len(view), k), NO_ITEM, np.int32)
        for row, available in enumerate(view.available):
            if row and (available == view.available[row - 1]).all():
                bundles[row] = bundles[row - 1]
                continue
            items = np.flatnonzero(available)
            residuals = vectors[items]
            for column in range(min(k, len(items))):
                gains = (residuals**2).sum(axis=1)
                if (gains <= _SPANNED * lengths[items]).all():
                    # Every direction is covered, so start to cover them again.
                    residuals, gains = vectors[items], lengths[items]
                best = gains.argmax()
                bundles[row, column] = items[best]
                axis = residuals[best] / (np.sqrt(gains[best]) or 1)
                residuals = np.delete(residuals - np.outer(residuals @ axis, axis), best, axis=0)
                items = np.delete(items, best)
        return bundles


@register("first", "tempered")
class TemperedBundle(Bundle):
    """Draws by the D-rule's gain, allowing for what the bundle's earlier items should tell."""

    needs: ClassVar[frozenset[str]] = IRT

    sharpness: Sharpness = 2.0
    """The power of the gain: 0 is a random bundle, and a high one is the same for everyone."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        bundles = np.empty((len(view), k), np.int32)
        available, covariance = view.available.copy(), view.belief.covariance.copy()
        weights, rows = view.information(), np.arange(len(view))
        for column in range(k):
            gains = weights * view.bank.logit_variances(covariance)
            scores = tempered(gains, self.sharpness, draws.fork(column))
            items = bundles[:, column] = top(scores, available, 1)[:, 0]
            available[rows, items] = False
            along = np.einsum("bde,be->bd", covariance, view.bank.slopes[items])
            share = weights[rows, items] / (1 + gains[rows, items])
            covariance -= share[:, None, None] * along[:, :, None] * along[:, None, :]
        return bundles


@register("first", "fixed")
class FixedForm(Bundle):
    """The items that you list. With a smaller `k`, each student gets a random part of them."""

    items: Annotated[tuple[str, ...], Field(min_length=1)]
    """The form's item ids."""
    order: Literal["random", "listed"] = "random"
    """Shuffle the form for each student, or ask it as listed. A smaller `k` then asks its start."""

    @model_validator(mode="before")
    @classmethod
    def _whole_form_by_default(cls, values: Any) -> Any:
        listed = values.get("items") if isinstance(values, dict) else None
        if isinstance(listed, list | tuple) and values.get("k") is None:
            return {**values, "k": len(set(map(str, listed)))}
        return values

    @property
    def form_order(self) -> str:
        return self.order

    def check(self, bank: Bank) -> None:
        bank.numbers(list(self.items), "first.items")

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        form = view.bank.numbers(list(dict.fromkeys(self.items)), "first.items")
        if self.order == "listed":
            places = top(-np.arange(len(form), dtype=float), view.available[:, form], k)
        else:
            form = np.sort(form)
            places = top(draws.uniform(len(form)), view.available[:, form], k)
        return np.where(places == NO_ITEM, NO_ITEM, form[places])
