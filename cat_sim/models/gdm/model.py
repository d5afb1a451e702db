"""The GDM's options, and the calls that calibrate it."""

from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.options import Options
from cat_sim.data.read_options import Texts
from cat_sim.draws import SEED_ZERO, Draws
from cat_sim.errors import InputError, listing, note_items
from cat_sim.models.data_checks import note_problem_items, require_scales
from cat_sim.models.gdm.calibration.anchors import Anchors
from cat_sim.models.gdm.calibration.covariates import covariate_columns, fit_regression
from cat_sim.models.gdm.calibration.estimation import estimate_items
from cat_sim.models.gdm.calibration.priors import FLAT, PriorSettings
from cat_sim.models.gdm.calibration.specification import Specification
from cat_sim.models.gdm.calibration.variational import Estimate
from cat_sim.models.gdm.evidence.tables import Evidence, gather_evidence
from cat_sim.models.gdm.fitted import FittedGDM, Prediction
from cat_sim.models.gdm.scoring.posteriors import Estimator, check_estimator
from cat_sim.plugins import register
from cat_sim.tracking import IRT

_EXTREME_SLOPE = 6.0

_SLOPE_SD, _INTERCEPT_SD = 1.0, 3.0
_PriorSD = Annotated[float, Field(ge=0.01, le=1000)]


@register("model", "gdm")
@register("diagnoser", "gdm")
class GDM(Options):
    """The General Diagnostic Model: logistic in the abilities that an item needs.

    Example:
        >>> bank = cat_sim.Bank.of(slopes=[1.0, 1.5], intercepts=[0.5, -0.5])
        >>> model = cat_sim.GDM(estimator="eap").using(bank)
        >>> answers = cat_sim.Answers.from_table(np.array([[0, 1]]), np.array([[1, 0]]))
        >>> model.posterior(answers).mean.round(2)
        array([[-0.13]])
    """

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
    def _check_priors(self) -> Self:
        if self.learned_priors and self.slope_prior in (None, "none"):
            raise ValueError("`learned_priors` and `slope_prior: none` conflict. Remove one.")
        return self

    def fit(
        self, data: Dataset, draws: Draws = SEED_ZERO, *, anchor: Bank | None = None
    ) -> FittedGDM:
        """Calibrate the items. `cat_sim.calibrate` also gives standard errors and item fit.

        Args:
            data: The students' answers, and the concepts that each item needs.
            draws: Unused, since nothing in a calibration is random.
            anchor: A known bank. The items that it has keep their parameters, and the others are
                put on its scale.

        Returns:
            The fitted model, whose `bank` has the items of `data`.

        Raises:
            InputError: The answers do not suit the item model, the estimator or the anchors.
        """
        return self.using(self.estimate(data, self.specify(data, anchor)).bank, data)

    def using(self, bank: Bank, training: Dataset | None = None) -> FittedGDM:
        """Make the model of a bank whose parameters are known, without calibrating.

        Args:
            bank: The items' parameters, and the population.
            training: Other students' answers to the bank, from which the effects of `covariates`
                are learned. It is not needed without covariates.

        Returns:
            A model that scores with that bank.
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
            note_items(
                f"have extreme slopes, beyond {_EXTREME_SLOPE:g}, so one answer can swing an "
                "estimate. A `slope_prior` near 1 tames them",
                bank.items[extreme],
            )
        return FittedGDM(bank, self.estimator, self.predict, regression, self.covariates_in_score)

    def adapted(self, fitted: FittedGDM) -> FittedGDM:
        """Reuse the fit of a model that differs from this one only in the options `USE_ONLY`."""
        return replace(
            fitted,
            estimator=self.estimator,
            prediction=self.predict,
            covariates_in_score=self.covariates_in_score,
        )

    def check(self, bank: Bank) -> None:
        """Raise an `InputError`, before any fit, if the estimator cannot work on these items."""
        check_estimator(self.estimator, bank.dimensions)

    def check_data(self, data: Dataset) -> None:
        """Raise an `InputError`, before any split or fit, if these answers cannot be calibrated."""
        require_scales(data, self.specify(data).anchored)

    def specify(self, data: Dataset, anchor: Bank | None = None) -> Specification:
        """Take the first step of `fit`: decide what to estimate, and check that it can be."""
        check_estimator(self.estimator, len(data.pool.concepts))
        if self.covariates:
            covariate_columns(data, self.covariates)
        anchors = None if anchor is None else Anchors.of(anchor, data)
        pool = anchors.impose_on(data.pool) if anchors else data.pool
        item_model = self.item_model or data.item_model or (anchors and anchors.item_model)
        spec = Specification(pool, item_model or "2pl", anchors)
        if spec.item_model == "2pl" and (unfit := (pool.top_scores > 1) & ~spec.anchored).any():
            raise InputError(
                f"a 2PL needs right-or-wrong answers, but {listing(pool.items[unfit])} "
                "have scores above 1. Choose `graded` or `gpcm`, or set `pass_mark` to the least "
                "score that counts as right.",
                key="item_model",
                option="pass_mark",
            )
        return spec

    def estimate(self, data: Dataset, spec: Specification) -> Estimate:
        """Take the second step of `fit`: estimate the items, and note those with problems."""
        found = estimate_items(
            spec, data.answers, self._priors(), self.correlated, self.linked_forms
        )
        note_problem_items(replace(data, pool=spec.pool), spec.anchored)
        return found

    def _priors(self) -> PriorSettings:
        if self.slope_prior is None or self.slope_prior == "none":
            priors = FLAT
        else:
            usual = (self.slope_prior, self.intercept_prior) == (_SLOPE_SD, _INTERCEPT_SD)
            learned = usual if self.learned_priors is None else self.learned_priors
            # Few students leave the correlations vague, and high ones make a test overconfident.
            weight = 3.0 if learned else 1.0
            priors = PriorSettings(self.slope_prior, self.intercept_prior, weight, learned=learned)
        return priors._replace(guessing=self.guessing_prior or priors.guessing)


@dataclass(frozen=True, eq=False)
class Calibration(Evidence):
    """A calibrated model, with the evidence on whether it can be trusted.

    Attributes:
        model: The fitted model. Its `bank` has the items' parameters.
        summary: The content of fit.json, such as `log_likelihood`, `aic`, `bic`, `converged` and
            `reliability`. Its `left_out` gives the reason for each statistic that is missing.
        items: The content of items.csv: a row for each item, with its parameters, their standard
            errors in columns that end in `_se`, and its fit.
        curves: The `observed` and the `fitted` mean scores at several levels of `ability`, for the
            six items that fit worst. The worst comes first.
        information: The test `information` of all the items on each `concept`, at each `ability`.
    """

    model: FittedGDM


def calibrate(
    data: Dataset, model: GDM | None = None, *, anchor: Bank | None = None
) -> Calibration:
    """Estimate item parameters with their standard errors and fit, as `cat-sim fit` does.

    Args:
        data: The students' answers, and the concepts that each item needs.
        model: The item model, the priors and the other options. By default it is `GDM()`.
        anchor: A known bank. The items that it has keep their parameters, and the others are put
            on its scale.

    Returns:
        The fitted model and the evidence on it.

    Raises:
        InputError: The answers do not suit the item model, the estimator or the anchors.

    Example:
        >>> import pandas as pd
        >>> rng = np.random.default_rng(0)
        >>> logits = rng.normal(size=(500, 1)) + [1, 0, -1] * 2
        >>> table = pd.DataFrame(rng.logistic(logits) > 0, columns=[*"abcdef"], dtype=int)
        >>> found = cat_sim.calibrate(cat_sim.read_dataset(table), cat_sim.GDM(item_model="rasch"))
        >>> found.items[["item", "d", "d_se"]].head(3).round(2)
          item     d  d_se
        0    a  0.93  0.12
        1    b  0.10  0.11
        2    c -1.15  0.12
    """
    model = model or GDM()
    spec = model.specify(data, anchor)
    require_scales(data, spec.anchored)
    estimate = model.estimate(data, spec)
    evidence, fitted = gather_evidence(estimate, data.answers), model.using(estimate.bank, data)
    if fitted.regression:
        evidence.summary["covariates"] = fitted.regression.summary()
    return Calibration(**vars(evidence), model=fitted)
