"""The first stages that need no volumes: random, uncertain, tempered and fixed ones."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from cat_sim.arrays import NO_ITEM, Ints
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.base import Bundle, Sharpness, tempered_scores, top_items
from cat_sim.selection.rules import RandomRule, UncertaintyRule
from cat_sim.tracking import IRT


@register("first", "random")
class RandomBundle(Bundle):
    """Any k items, each as likely as the next."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        return top_items(RandomRule().scores(view, draws), view.available, k)


@register("first", "uncertainty")
class UncertaintyBundle(Bundle):
    """The k items whose chance of a right answer is nearest to one half."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        return top_items(UncertaintyRule().scores(view, draws), view.available, k, draws)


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
            scores = tempered_scores(gains, self.sharpness, draws.fork(column))
            items = bundles[:, column] = top_items(scores, available, 1)[:, 0]
            available[rows, items] = False
            # Shrink the covariance as the answer is expected to (the Sherman-Morrison formula).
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
    def _default_to_whole_form(cls, values: Any) -> Any:
        listed = values.get("items") if isinstance(values, dict) else None
        if isinstance(listed, list | tuple) and values.get("k") is None:
            return {**values, "k": len(set(map(str, listed)))}
        return values

    @property
    def form_order(self) -> str:
        """The `order`, under the name by which the engine knows a fixed form."""
        return self.order

    def check(self, bank: Bank) -> None:
        """Raise `InputError` if `bank` lacks an item of the form."""
        bank.pool.numbers(list(self.items), "first.items")

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        form = view.bank.pool.numbers(list(dict.fromkeys(self.items)), "first.items")
        if self.order == "listed":
            places = top_items(-np.arange(len(form), dtype=float), view.available[:, form], k)
        else:
            form = np.sort(form)
            places = top_items(draws.uniform(len(form)), view.available[:, form], k)
        return np.where(places == NO_ITEM, NO_ITEM, form[places])
