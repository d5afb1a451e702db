"""The inductive cognitive diagnosis model, as a scenario names it. Only a fit imports torch."""

from typing import ClassVar

from cat_sim.data.dataset import Dataset
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.errors import InputError
from cat_sim.models.data_checks import note_problem_items, require_right_or_wrong
from cat_sim.models.icdm.options import ICDMOptions
from cat_sim.models.icdm.tracker import FittedICDM
from cat_sim.models.neural.options import note_rank_scale
from cat_sim.plugins import register
from cat_sim.protocols import Diagnoser


@register("model", "icdm")
@register("diagnoser", "icdm")
class ICDM(ICDMOptions):
    """Inductive cognitive diagnosis: a graph model that takes a new student without retraining.

    Example:
        >>> import pandas as pd
        >>> marks = pd.DataFrame(np.tri(40, 8, dtype=int), columns=list("abcdefgh"))
        >>> data = cat_sim.read_dataset(marks)
        >>> model = cat_sim.ICDM(epochs=2).fit(data)
        >>> mastery = model.mastery(data.answers)
        >>> mastery.shape, bool(mastery[0, 0] < mastery[7, 0])
        ((40, 1), True)
    """

    offers: ClassVar[frozenset[str]] = FittedICDM.offers

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> Diagnoser:
        """Train a model that can diagnose any student from their answers.

        Args:
            data: The training students' right-or-wrong answers.
            draws: The seed of the starting weights and of the batches.

        Returns:
            The fitted model. Except in the paper's variant it is a `FittedICDM`, which can also
            steer a test.
        """
        require_right_or_wrong("icdm", data.pool)
        if self.variant == "paper":
            from cat_sim.models.icdm.paper_network import fit_paper

            note_rank_scale()
            return fit_paper(data, self, draws)
        from cat_sim.models.icdm.monotone_network import fit_monotone

        note_problem_items(data)
        return FittedICDM(fit_monotone(data, self, draws), data.pool)

    def fit_known(self, data: Dataset, draws: Draws) -> Diagnoser:
        """Train a model for the students of `data`. Only the paper's variant remembers them."""
        if self.variant != "paper":
            return self.fit(data, draws)
        from cat_sim.models.icdm.paper_network import fit_paper_known

        require_right_or_wrong("icdm", data.pool)
        note_rank_scale()
        return fit_paper_known(data, self, draws)

    def check_steering(self, key: str) -> None:
        """Refuse the paper's variant as the tracker under the scenario's `key`."""
        if self.variant == "paper":
            raise InputError(
                "the paper's ICDM cannot steer a test. Remove `variant: paper`, or name "
                "this model under `diagnoser`.",
                key=key,
            )
