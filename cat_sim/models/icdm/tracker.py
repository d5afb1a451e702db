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
from cat_sim.models.icdm.monotone import MonotoneICDM, mastery_errors
from cat_sim.models.icdm.new_items import with_new_items
from cat_sim.models.icdm.signed import SignedICDM
from cat_sim.tracking import Tracker


@dataclass(frozen=True, eq=False)
class ICDMPosterior:
    """What ICDM knows of students: a row of sums over each one's answers."""

    model: MonotoneICDM | SignedICDM
    rows: Floats

    @cached_property
    def mean(self) -> Floats:
        """The mastery of each concept."""
        return self.model.monotone.mastery(self.model.monotone_sums(self.rows))

    @cached_property
    def error(self) -> Floats:
        """The standard error of each mastery."""
        return mastery_errors(self.model.monotone, self.model.monotone_sums(self.rows))

    def take(self, rows: Rows) -> "ICDMPosterior":
        return ICDMPosterior(self.model, self.rows[rows])


@dataclass(frozen=True, eq=False)
class FittedICDM(Tracker):
    """The default ICDM after a fit. Its estimate of a student is their mastery.

    Attributes:
        model: The learned tables.
        pool: The items and concepts that it knows.
    """

    name: ClassVar[str] = "icdm"

    model: MonotoneICDM | SignedICDM
    pool: ItemPool

    def prior(self, students: int, covariates: Attributes | None = None) -> ICDMPosterior:
        return ICDMPosterior(self.model, self.model.sums(Answers.none(students)))

    def update(self, posterior: ICDMPosterior, answers: Answers) -> ICDMPosterior:
        return ICDMPosterior(self.model, posterior.rows + self.model.sums(answers))

    def probabilities(self, posterior: ICDMPosterior, wanted: Answers) -> Floats:
        logits = self.model.logits(posterior.rows, wanted)
        return expit(np.column_stack([-logits, logits]))

    def mastery_from(self, posterior: ICDMPosterior) -> Floats:
        return posterior.mean

    def mastery(self, answers: Answers) -> Floats:
        monotone = self.model.monotone  # The signed factors have no part in mastery.
        return monotone.mastery(monotone.sums(answers))

    def predict(self, answers: Answers, wanted: Answers) -> Floats:
        return expit(self.model.logits(self.model.sums(answers), wanted))

    def extended(self, data: Dataset) -> "FittedICDM":
        """Learn new items, without training again.

        Each is learned from its concepts and from the students who answered it, who are known by
        their answers to the old items. No prediction of an old item changes.

        Args:
            data: Answers to old and new items, which are told apart by id.

        Returns:
            A model with the new items after its own.
        """
        require_right_or_wrong("icdm", data.pool)
        pool = with_items_of(self.pool, data.pool)
        needs, answers = pool.needs[len(self.pool) :], data.on_items(pool).answers
        return FittedICDM(with_new_items(self.model, needs, answers), pool)

    def matching(self, pool: ItemPool, items: Ints, concepts: Ints) -> "FittedICDM":
        """Return the model for a `pool` that has these of its items and concepts, in this order."""
        return FittedICDM(self.model.take(items, concepts), pool)

    @cached_property
    def bank(self) -> Bank:
        """Item vectors for InitialD. They are no parameters of an IRT model."""
        model = self.model.monotone
        return replace(
            Bank.from_pool(self.pool),
            slopes=model.item_vectors(),
            intercepts=model.intercepts.astype(float),
        )
