"""The response of a simulated student, which a behaviour may change."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cat_sim.arrays import Floats, Ints, Mask
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.errors import InputError

UNSET = -1
"""Stands for a score that no behaviour has set."""


@dataclass(frozen=True, eq=False)
class Response:
    """The responses of B students, to one item each, as a behaviour sees and changes them.

    A behaviour is a class with a method `respond(response, draws)`. It returns the response as it
    is, or changed by `scoring`, `lasting` and `weakened`. Its `draws` are a `StudentDraws` that is
    new for each student and item, and it must take all its randomness from them. It may declare
    `timed = False` if it has no use for times, and `check(bank)` to refuse a bank.

    Attributes:
        bank: The items' ids and attributes.
        items: (B,) each student's item, as its number in `bank`.
        top: (B,) each item's highest score.
        step: (B,) how many items of this test the student has answered before.
        elapsed: (B,) how many seconds the student has thought about those.
        seconds: (B,) how many seconds they think about this item.
        student_draws: Random numbers that stay the same for a student throughout.

    Example:
        >>> class Careless:
        ...     def respond(self, response, draws):
        ...         return response.scoring(0, where=draws.uniform(1)[:, 0] < 0.1)
        >>> cat_sim.check_component(Careless())
    """

    bank: Bank
    items: Ints
    top: Ints
    step: Ints
    elapsed: Floats
    seconds: Floats
    student_draws: StudentDraws
    _set_score: Ints
    _loss: Floats | None
    _answer: Callable[[Floats | None], Ints]
    """Gives the students' own scores, after a loss of ability."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def score(self) -> Ints:
        """(B,) the scores, as the students and the earlier behaviours leave them."""
        return np.where(self._set_score == UNSET, self._answer(self._loss), self._set_score)

    def scoring(self, score: ArrayLike, where: ArrayLike = True) -> "Response":
        """Set the score of some students, whatever their ability.

        Args:
            score: One whole number from 0 to `top`, or (B,) of them.
            where: (B,) which students get it. By default all do.

        Returns:
            The changed response.
        """
        score = self._merge("scoring", score, where, self._set_score)
        if (((score < 0) | (score > self.top) | (score % 1 != 0)) & np.asarray(where)).any():
            raise InputError("`scoring` takes whole scores, from 0 to `response.top`.")
        return replace(self, _set_score=score.astype(np.int8))

    def lasting(self, seconds: ArrayLike, where: ArrayLike = True) -> "Response":
        """Set the thinking time of some students.

        Args:
            seconds: One time of 0 seconds or more, or (B,) of them.
            where: (B,) which students get it. By default all do.

        Returns:
            The changed response.
        """
        seconds = self._merge("lasting", seconds, where, self.seconds)
        if (seconds < 0).any():
            raise InputError("`lasting` takes times of 0 seconds or more.")
        return replace(self, seconds=seconds)

    def weakened(self, by: ArrayLike) -> "Response":
        """Lower the students' abilities for this item alone. A score that is set stays so.

        Args:
            by: What every ability loses, on the ability scale: one number, or (B,) of them.

        Returns:
            The changed response.
        """
        loss = self._merge("weakened", by, True, 0.0)
        return replace(self, _loss=loss if self._loss is None else self._loss + loss)

    def only_for(self, students: Mask, others: "Response") -> "Response":
        """Keep the changes for some students only. This is how `share` takes effect.

        Args:
            students: (B,) which students keep this response.
            others: The response before the changes, which the rest get.

        Returns:
            The mixed response.
        """
        changed: dict[str, Any] = {}
        for name in ("seconds", "_set_score", "_loss"):
            if (new := getattr(self, name)) is not (old := getattr(others, name)):
                changed[name] = np.where(students, new, 0.0 if old is None else old)
        return replace(others, **changed)

    def _merge(self, method: str, new: ArrayLike, where: ArrayLike, old: ArrayLike) -> Any:
        """Check the arguments of `method`, and put the `new` values among the `old` ones."""
        if {np.shape(new), np.shape(where)} - {(), self.items.shape}:
            raise InputError(f"`{method}` takes one value, or a flat array with one a response.")
        if not np.isfinite(merged := np.where(where, new, old)).all():
            raise InputError(f"`{method}` takes finite numbers.")
        return np.broadcast_to(merged, self.items.shape)
