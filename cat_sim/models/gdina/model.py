"""The options of DINA and G-DINA."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.errors import InputError, note
from cat_sim.models.data_checks import require_right_or_wrong
from cat_sim.models.gdina.em import fit_by_em
from cat_sim.models.gdina.fitted import FittedGDINA
from cat_sim.models.gdina.profiles import PROFILES
from cat_sim.plugins import register

MAX_CONCEPTS = 13
_MAX_CELLS = 1 << 25
"""The largest table of items by profiles, which takes 256 MB."""


@register("model", "gdina")
@register("diagnoser", "gdina")
class GDINA(Options):
    """G-DINA or DINA, calibrated by EM: a posterior over profiles of mastered concepts.

    Example:
        >>> import pandas as pd
        >>> table = pd.DataFrame([[1, 1, 1], [0, 0, 0]] * 20, columns=["a", "b", "c"])
        >>> data = cat_sim.read_dataset(table)
        >>> model = cat_sim.models.GDINA(form="dina").fit(data)
        >>> model.mastery(data.answers)[:2].round(2)
        array([[1.],
               [0.]])
    """

    offers: ClassVar[frozenset[str]] = PROFILES

    form: Literal["gdina", "dina"] = "gdina"
    """In `gdina` each set of an item's concepts has its own probability. `dina` needs them all."""
    shrinkage: Annotated[float, Field(ge=0, le=1000)] = 1.0
    """Scales the priors that steady a small sample. With 0, it is marginal maximum likelihood."""

    def check(self, bank: Bank) -> None:
        """Raise an `InputError` if there are too many concepts, since each doubles the work."""
        items, concepts = len(bank), bank.dimensions
        most = min(MAX_CONCEPTS, (_MAX_CELLS // items).bit_length() - 1)
        if concepts > most:
            size = f" with {items:,} items" if most < MAX_CONCEPTS else ""
            raise InputError(
                f"gdina weighs every profile of mastery, so{size} it takes at most {most} "
                f"concepts, and the Q-matrix has {concepts:,}. Merge concepts, or use `gdm` or "
                "`icdm`."
            )

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> FittedGDINA:
        """Calibrate the items, and the share of the population that has each profile.

        Args:
            data: Right-or-wrong answers, and the concepts that each item needs.
            draws: Unused, since nothing in the fit is random.

        Returns:
            The fitted model, which can steer a test and diagnose a student.

        Raises:
            InputError: An item has scores above 1, or there are too many concepts.
        """
        require_right_or_wrong("gdina", data.pool)
        self.check(Bank.from_pool(data.pool))
        fitted = fit_by_em(data, self.form == "dina", self.shrinkage)
        if not fitted.fit_summary()["converged"]:
            note("gdina: EM had not converged when it was stopped. More `shrinkage` helps it to.")
        return fitted
