"""Calibrating a bank, with the evidence that it can be trusted."""

from dataclasses import dataclass

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.models.gdm import GDM, FittedGDM
from cat_sim.models.gdm.evidence import Evidence, evidence_of
from cat_sim.models.suitable import require_scales


@dataclass(frozen=True, eq=False)
class Calibration(Evidence):
    model: FittedGDM
    """Its `bank` has the items' parameters."""


def calibrate(
    data: Dataset, model: GDM | None = None, *, anchor: Bank | None = None
) -> Calibration:
    """What `cat-sim fit` does for a GDM. The items that `anchor` has keep its parameters."""
    model = model or GDM()
    design = model.design(data, anchor)
    require_scales(data, design.anchored)
    estimate = model.estimate(data, design)
    evidence, fitted = evidence_of(estimate, data.answers), model.using(estimate.bank, data)
    if fitted.regression:
        evidence.summary["covariates"] = fitted.regression.summary()
    return Calibration(**vars(evidence), model=fitted)
