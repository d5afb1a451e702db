"""What a behaviour is shown, and gives back changed."""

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
"""In place of a score that no behaviour has set."""


@dataclass(frozen=True, eq=False)
class Response:
    """The responses of some students, to one item each. Every array has an entry for each.

    A behaviour's `respond(response, draws)` returns it as it is, or changed by `scoring`, `lasting`
    and `weakened`. Its `draws` are new for each student and item.

    Example:
        class Careless:
            def respond(self, response, draws):
                return response.scoring(0, where=draws.uniform(1)[:, 0] < 0.1)
    """

    bank: Bank
    """The items' ids and attributes."""
    items: Ints
    """Their numbers in the bank."""
    top: Ints
    """Each item's highest score."""
    step: Ints
    """How many items of this test the student has answered before."""
    elapsed: Floats
    """How many seconds the student has thought about those."""
    seconds: Floats
    """How long they think about this one."""
    student_draws: StudentDraws
    """Random numbers that stay the same for a student throughout."""
    _set_score: Ints
    _loss: Floats | None
    _answer: Callable[[Floats | None], Ints]
    """The students' own scores, after a loss of ability."""

    def __len__(self) -> int:
        return len(self.items)

    @property
    def score(self) -> Ints:
        """The scores, as the student and the behaviours so far leave them."""
        return np.where(self._set_score == UNSET, self._answer(self._loss), self._set_score)

    def scoring(self, score: ArrayLike, where: ArrayLike = True) -> "Response":
        """With this score, from 0 to `top`, for the students `where`, whatever their ability."""
        score = self._chosen("scoring", score, where, self._set_score)
        if (((score < 0) | (score > self.top) | (score % 1 != 0)) & np.asarray(where)).any():
            raise InputError("`scoring` takes whole scores, from 0 to `response.top`.")
        return replace(self, _set_score=score.astype(np.int8))

    def lasting(self, seconds: ArrayLike, where: ArrayLike = True) -> "Response":
        """With this thinking time for the students `where`."""
        seconds = self._chosen("lasting", seconds, where, self.seconds)
        if (seconds < 0).any():
            raise InputError("`lasting` takes times of 0 seconds or more.")
        return replace(self, seconds=seconds)

    def weakened(self, by: ArrayLike) -> "Response":
        """From students whose every ability is lower `by` so much, for this item alone."""
        loss = self._chosen("weakened", by, True, 0.0)
        return replace(self, _loss=loss if self._loss is None else self._loss + loss)

    def only_for(self, students: Mask, others: "Response") -> "Response":
        """These responses for some students, and `others` for the rest."""
        changed: dict[str, Any] = {}
        for name in ("seconds", "_set_score", "_loss"):
            if (ours := getattr(self, name)) is not (theirs := getattr(others, name)):
                changed[name] = np.where(students, ours, 0.0 if theirs is None else theirs)
        return replace(others, **changed)

    def _chosen(self, method: str, new: ArrayLike, where: ArrayLike, old: ArrayLike) -> Any:
        if {np.shape(new), np.shape(where)} - {(), self.items.shape}:
            raise InputError(f"`{method}` takes one value, or a flat array with one a response.")
        if not np.isfinite(chosen := np.where(where, new, old)).all():
            raise InputError(f"`{method}` takes finite numbers.")
        return np.broadcast_to(chosen, self.items.shape)
