"""The GDM's options, and its calibration."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.data.read_options import Texts
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.errors import InputError, listing, note
from cat_sim.models.data_checks import require_scales
from cat_sim.models.gdm.calibration import FLAT, Anchors, Design, Estimate, Priors, estimate_items
from cat_sim.models.gdm.calibration.covariates import columns_of, fit_regression
from cat_sim.models.gdm.evidence.tables import Evidence, gather_evidence
from cat_sim.models.gdm.fitted import Estimator, FittedGDM, Prediction, check_estimator
from cat_sim.models.problem_items import note_problem_items
from cat_sim.plugins import register
from cat_sim.tracking import IRT

_EXTREME_SLOPE = 6.0

_SLOPE_SD, _INTERCEPT_SD = 1.0, 3.0
_PriorSD = Annotated[float, Field(ge=0.01, le=1000)]


@register("model", "gdm")
@register("diagnoser", "gdm")
class GDM(Options):
    """The General Diagnostic Model: logistic in the abilities that an item needs."""

    polytomous: ClassVar[bool] = True
    offers: ClassVar[frozenset[str]] = IRT
    USE_ONLY: ClassVar[tuple[str, ...]] = ("estimator", "predict", "covariates_in_score")
    """The options that do not change what is fitted."""

    correlated: bool = True
    """Learn the correlations between abilities."""
    slope_prior: _PriorSD | Literal["none"] | None = _SLOPE_SD
    """SD of a fixed prior on slopes. `none` turns off every prior but that on guessing."""
    intercept_prior: _PriorSD = _INTERCEPT_SD
    """SD of a fixed prior on intercepts, whose mean is 0."""
    estimator: Estimator = "map"
    """The ability estimate. `ml` and `warm` need one concept, and `eap` at most 16."""
    predict: Prediction = "posterior"
    """`posterior` allows for the uncertainty of the estimate, and `plug_in` ignores it."""
    item_model: Literal["rasch", "2pl", "3pl", "graded", "gpcm"] | None = None
    """The response model to calibrate, in place of `data.item_model`."""
    guessing_prior: Annotated[float, Field(ge=0.01, le=0.6)] | None = None
    """What a 3PL item's guessing is expected to be, such as 1 / options. None is 0.2."""
    learned_priors: bool | None = None
    """Learn the priors from the items. None does so unless you change one of the fixed priors."""
    linked_forms: bool = True
    """If groups of unequal ability took different forms, give each a mean and an SD of its own."""
    covariates: Texts = ()
    """Columns of `data.students` that give each student a prior of their own."""
    covariates_in_score: bool = True
    """If false, covariates only steer the test, so the same answers always get the same score."""

    @model_validator(mode="after")
    def _priors_to_learn(self) -> Self:
        if self.learned_priors and self.slope_prior in (None, "none"):
            raise ValueError("`learned_priors` and `slope_prior: none` conflict. Remove one.")
        return self

    def fit(
        self, data: Dataset, draws: Draws = SEED_ZERO, *, anchor: Bank | None = None
    ) -> FittedGDM:
        """Calibrate by marginal likelihood. Nothing in it is random.

        The items that `anchor` has keep its parameters, and the others are put on its scale.
        """
        return self.using(self.estimate(data, self.design(data, anchor)).bank, data)

    def design(self, data: Dataset, anchor: Bank | None = None) -> Design:
        """What is to be estimated, once it is clear that it can be."""
        check_estimator(self.estimator, len(data.qmatrix.concepts))
        if self.covariates:
            columns_of(data, self.covariates)
        anchors = None if anchor is None else Anchors.of(anchor, data)
        pool = anchors.imposed_on(data.qmatrix) if anchors else data.qmatrix
        item_model = self.item_model or data.item_model or (anchors and anchors.item_model)
        design = Design(pool, item_model or "2pl", anchors)
        if design.item_model == "2pl" and (unfit := (pool.top_scores > 1) & ~design.anchored).any():
            raise InputError(
                f"a 2PL needs right-or-wrong answers, but {listing(pool.items[unfit])} "
                "have scores above 1. Choose `graded` or `gpcm`, or set `pass_mark` to the least "
                "score that counts as right.",
                key="item_model",
                option="pass_mark",
            )
        return design

    def estimate(self, data: Dataset, design: Design) -> Estimate:
        estimate = estimate_items(
            design, data.answers, self._priors(), self.correlated, self.linked_forms
        )
        note_problem_items(replace(data, qmatrix=design.pool), design.anchored)
        return estimate

    def check(self, bank: Bank) -> None:
        """Refuse, before anything is fitted, what cannot work on these items."""
        check_estimator(self.estimator, bank.dimensions)

    def check_data(self, data: Dataset) -> None:
        """The same for answers that are to be calibrated, before they are split."""
        require_scales(data, self.design(data).anchored)

    def using(self, bank: Bank, training: Dataset | None = None) -> FittedGDM:
        """The model of a bank whose parameters are known.

        The effects of covariates are learned from `training`: other students' answers to the bank.
        """
        regression = None
        if self.covariates:
            if training is None:
                raise InputError(
                    "their effects are learned from students who are not tested, "
                    "and beside `data.bank` there are none. Give responses in place of the bank, "
                    "or save a model with `cat-sim fit --anchor BANK` and name it as `saved`.",
                    key="model.covariates",
                )
            regression = fit_regression(bank, training, tuple(dict.fromkeys(self.covariates)))
        if (extreme := np.abs(bank.slopes).max(axis=1) * bank.sd > _EXTREME_SLOPE).any():
            note(
                f"These items have extreme slopes, beyond {_EXTREME_SLOPE:g}, so one answer can "
                "swing an estimate. A `slope_prior` near 1 tames them: "
                f"{listing(bank.items[extreme])}."
            )
        return FittedGDM(bank, self.estimator, self.predict, regression, self.covariates_in_score)

    def adapted(self, fitted: FittedGDM) -> FittedGDM:
        """This model, from the fit of one that differs only in the options `USE_ONLY`."""
        return replace(
            fitted,
            estimator=self.estimator,
            prediction=self.predict,
            covariates_in_score=self.covariates_in_score,
        )

    def _priors(self) -> Priors:
        if self.slope_prior is None or self.slope_prior == "none":
            priors = FLAT
        else:
            usual = (self.slope_prior, self.intercept_prior) == (_SLOPE_SD, _INTERCEPT_SD)
            learned = usual if self.learned_priors is None else self.learned_priors
            # Few students leave the correlations vague, and high ones make a test overconfident.
            weight = 3.0 if learned else 1.0
            priors = Priors(self.slope_prior, self.intercept_prior, weight, learned=learned)
        return priors._replace(guessing=self.guessing_prior or priors.guessing)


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
    evidence, fitted = gather_evidence(estimate, data.answers), model.using(estimate.bank, data)
    if fitted.regression:
        evidence.summary["covariates"] = fitted.regression.summary()
    return Calibration(**vars(evidence), model=fitted)
