"""The GDM's options, and its calibration."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.errors import listing, note
from cat_sim.models.doubtful import note_doubtful_items
from cat_sim.models.gdm.fitted import Estimator, FittedGDM, Prediction, check_estimator
from cat_sim.models.gdm.nodes import MOST_CONCEPTS_ON_A_GRID
from cat_sim.models.gdm.priors import FLAT, Priors
from cat_sim.models.gdm.variational import fit_variational
from cat_sim.plugins import register

_EXTREME_SLOPE = 6.0
_PriorSD = Annotated[float, Field(ge=0.01, le=1000)]


@register("model", "gdm")
@register("diagnoser", "gdm")
class GDM(Options):
    """The General Diagnostic Model: logistic in the abilities that an item needs."""

    correlated: bool = True
    """Learn the correlations between abilities."""
    slope_prior: _PriorSD | Literal["none"] | None = 1.0
    """SD of the normal prior on slopes, whose mean is 1. `none` turns every prior off."""
    intercept_prior: _PriorSD = 3.0
    """SD of the normal prior on intercepts, whose mean is 0."""
    estimator: Estimator = "map"
    """The ability estimate. `ml` and `warm` need one concept, and `eap` at most 16."""
    predict: Prediction = "posterior"
    """`posterior` allows for the uncertainty of the estimate, and `plug_in` ignores it."""

    def fit(self, data: Dataset, draws: Draws = SEED_ZERO) -> FittedGDM:
        """Calibrate by marginal likelihood. Nothing in it is random."""
        check_estimator(self.estimator, len(data.qmatrix.concepts))
        bank = fit_variational(data, self._priors(), self.correlated)
        if _nodes_suffice(data):
            from cat_sim.models.gdm.marginal import maximise_marginal  # SciPy's optimisers are big.

            bank = maximise_marginal(bank, data.answers, self._priors(), self.correlated)
        note_doubtful_items(data)
        return self.using(bank)

    def using(self, bank: Bank) -> FittedGDM:
        """The model of a bank whose parameters are known."""
        if (extreme := np.abs(bank.slopes).max(axis=1) > _EXTREME_SLOPE).any():
            note(
                f"These items have extreme slopes, beyond {_EXTREME_SLOPE:g}, so one answer can "
                "swing an estimate. A `slope_prior` near 1 tames them: "
                f"{listing(bank.items[extreme])}."
            )
        return FittedGDM(bank, self.estimator, self.predict)

    def _priors(self) -> Priors:
        if self.slope_prior is None or self.slope_prior == "none":
            return FLAT
        return Priors(self.slope_prior, self.intercept_prior, 1.0)


def _nodes_suffice(data: Dataset) -> bool:
    """Whether posteriors are wide enough, and few enough, for nodes that all students share."""
    concepts, answers = len(data.qmatrix.concepts), data.answers
    if concepts <= MOST_CONCEPTS_ON_A_GRID:
        work = len(answers.item) * (1 if concepts == 1 else 10)
        return answers.counts.mean() <= 60 * (4 if concepts == 1 else 1) and work <= 3e6
    return concepts <= 16 and answers.counts.mean() <= 40 and len(answers.item) <= 25_000
