"""The default ICDM as it is fitted: a diagnoser that can also steer a test."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import expit

from cat_sim.arrays import Floats, Ints, Rows
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.new_items import with_items_of
from cat_sim.data.pool import ItemPool
from cat_sim.models.data_checks import require_right_or_wrong
from cat_sim.models.icdm.monotone import MonotoneICDM
from cat_sim.models.icdm.new_items import with_new_items
from cat_sim.models.icdm.signed import SignedICDM
from cat_sim.models.icdm.uncertainty import mastery_errors
from cat_sim.tracking import Tracker


@dataclass(frozen=True, eq=False)
class Sums:
    """ICDM's posterior: a row of sums over each student's answers."""

    model: MonotoneICDM | SignedICDM
    rows: Floats

    @cached_property
    def mean(self) -> Floats:
        """The mastery of each concept."""
        model, sums = self._monotone
        return model.mastery(sums)

    @cached_property
    def error(self) -> Floats:
        return mastery_errors(*self._monotone)

    def take(self, rows: Rows) -> "Sums":
        return Sums(self.model, self.rows[rows])

    @property
    def _monotone(self) -> tuple[MonotoneICDM, Floats]:
        if isinstance(self.model, SignedICDM):
            return self.model.monotone, self.model.monotone_sums(self.rows)
        return self.model, self.rows


@dataclass(frozen=True, eq=False)
class FittedICDM(Tracker):
    name: ClassVar[str] = "icdm"

    model: MonotoneICDM | SignedICDM
    pool: ItemPool

    def prior(self, students: int, covariates: Attributes | None = None) -> Sums:
        return Sums(self.model, self.model.sums(Answers.none(students)))

    def update(self, posterior: Sums, answers: Answers) -> Sums:
        return Sums(self.model, posterior.rows + self.model.sums(answers))

    def probabilities(self, posterior: Sums, wanted: Answers) -> Floats:
        logits = self.model.logits(posterior.rows, wanted)
        return expit(np.column_stack([-logits, logits]))

    def mastery_from(self, posterior: Sums) -> Floats:
        return posterior.mean

    def mastery(self, answers: Answers) -> Floats:
        """The signed factors have no part in it, so their sums are spared."""
        return self._monotone.mastery(self._monotone.sums(answers))

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return expit(self.model.logits(self.model.sums(answers), wanted))

    def extended(self, data: Dataset) -> "FittedICDM":
        """The model with the items of `data` that it lacks, which come after its own.

        Each is learned from its concepts and from the students who answered it, who are known by
        their answers to the old items. Nothing is trained again, so no old prediction changes.
        """
        require_right_or_wrong("icdm", data.qmatrix)
        pool = with_items_of(self.pool, data.qmatrix)
        needs, answers = pool.needs[len(self.pool) :], data.on_items(pool).answers
        return FittedICDM(with_new_items(self.model, needs, answers), pool)

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> "FittedICDM":
        """For a `pool` that has these of the model's items and concepts, in this order."""
        return FittedICDM(self.model.take(items, concepts), pool)

    @cached_property
    def bank(self) -> Bank:
        """Item vectors for InitialD. They are no parameters of an IRT model."""
        model = self._monotone
        return replace(
            Bank.from_pool(self.pool),
            slopes=model.item_vectors(),
            intercepts=model.intercepts.astype(float),
        )

    @property
    def _monotone(self) -> MonotoneICDM:
        return self.model.monotone if isinstance(self.model, SignedICDM) else self.model
