"""Fitting a latent regression to students' answers, given the items.

Each round takes the gradient and the curvature of every student's marginal likelihood in their
prior's mean, and fits a mixed model to those (Fisher scoring). Every effect is shrunken, by a
variance that is itself estimated, so a covariate that tells nothing costs almost nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from cat_sim.arrays import Floats, Ints, Labels
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.data.dataset import Dataset
from cat_sim.data.numerals import checked_numbers, numbers_in
from cat_sim.errors import InputError, note
from cat_sim.models.gdm.calibration.anchors import Anchors
from cat_sim.models.gdm.calibration.e_step import StudentPosteriors
from cat_sim.models.gdm.calibration.specification import Specification
from cat_sim.models.gdm.regression import Covariate, Regression, normalize_labels

_MAX_DIRECTIONS = 8
"""Effects are fitted on at most so many combinations C of the D abilities."""
_ROUNDS = 4
_MAX_SWEEPS = 40
_TOLERANCE = 1e-3
_MAX_EXPLAINED = 0.95
"""The covariates may explain at most this share of an ability's variance."""
_VARIANCES = np.concatenate([[0], np.geomspace(1e-4, 1, 40)])
"""The variances that a set of effects may have, as shares of the variance of ability."""

_MIN_SHARE_OF_NUMBERS = 0.8
_MIN_TREND = 10.0
"""The chi-square of a line through whole numbers, below which they may be mere labels."""


def covariate_columns(data: Dataset, names: Sequence[str]) -> list[Labels]:
    """Return each named covariate's values, or raise an `InputError` that says what is wrong."""
    if data.covariates is None:
        raise InputError(
            "nothing is known of the students. Give a table with their ids and "
            f"the column '{names[0]}' as `students`.",
            key="model.covariates",
            option="students",
        )
    columns = [data.covariates.column(name, "model.covariates") for name in names]
    for name, texts in zip(names, columns, strict=True):
        checked_numbers(texts, name, "model.covariates")
    return columns


def fit_regression(bank: Bank, data: Dataset, names: Sequence[str]) -> Regression:
    """Estimate the effects of the named covariates on ability, from answers to a known bank."""
    data = data.take(np.flatnonzero(data.answers.counts))
    values, students = covariate_columns(data, names), _Students(bank, data.answers)
    directions = len(students.directions)
    shifts, explained = np.zeros((len(data.answers), directions)), np.zeros((directions,) * 2)
    gradients, weights = students.derivatives(shifts, explained)
    columns = [
        _Column.of(name, own, gradients[:, 0], weights[:, 0])
        for name, own in zip(names, values, strict=True)
    ]
    for round_ in range(_ROUNDS):
        if round_:
            gradients, weights = students.derivatives(shifts, explained)
        covariates = _mixed_model(columns, gradients + weights * shifts, weights)
        parts = np.hstack([one.shifts(own)[0] for one, own in zip(covariates, values, strict=True)])
        spread = (parts.T @ parts / len(parts)).reshape(2 * (len(names), directions))
        spread /= max(1, np.linalg.eigvalsh(spread.sum(axis=(0, 2)))[-1] / _MAX_EXPLAINED)
        shifts = parts.reshape(len(parts), len(names), -1).sum(axis=1)
        explained = spread.sum(axis=(0, 2))
    return Regression(covariates, bank.sd * students.directions, spread)


class _Students:
    """The training students' posteriors under a known bank, on its standard scale.

    They are variational, because modes lie too near the prior, and would shrink every effect.
    """

    def __init__(self, bank: Bank, answers: Answers) -> None:
        spec = Specification(bank.pool, "2pl", Anchors(np.arange(len(bank)), bank))
        self.values, self.correlation = spec.tie(spec.fixed), bank.correlation
        self.posteriors = StudentPosteriors(spec, answers)
        blocks = self.posteriors.converge(self.values, np.zeros(bank.dimensions), self.correlation)
        left = sum(block.posterior.covariance.sum(axis=0) for block in blocks)
        best_measured = eigh(left, self.correlation)[1][:, :_MAX_DIRECTIONS]
        self.directions = (self.correlation @ best_measured).T.copy()
        """(C, D) the best measured directions, independent before and after a typical test."""

    def derivatives(self, shifts: Floats, explained: Floats) -> tuple[Floats, Floats]:
        """Return the (students, C) gradients and curvatures of the likelihood in the `shifts`."""
        covariance = self.correlation - self.directions.T @ explained @ self.directions
        centres, along = shifts @ self.directions, np.linalg.solve(covariance, self.directions.T)
        gradients, weights = np.empty((2, *shifts.shape))
        for rows, _, posterior, *_ in self.posteriors.converge(self.values, centres, covariance):
            gradients[rows] = (posterior.mean - centres[rows]) @ along
            weights[rows] = (((covariance - posterior.covariance) @ along) * along).sum(axis=1)
        return gradients, np.maximum(weights, 1e-9)


@dataclass(frozen=True, eq=False)
class _Column:
    """A covariate as a category, as a number, or as both: a line, and each value's own effect."""

    name: str
    levels: Labels
    level: Ints
    """Each student's position in `levels`, or -1."""
    span: Floats | None
    offsets: Floats
    """Each student's number less the mean, or 0."""

    @classmethod
    def of(cls, name: str, values: Labels, gradients: Floats, weights: Floats) -> "_Column":
        """Read values as a category if they repeat, and as a number if most are numeric."""
        values, numbers = normalize_labels(values), numbers_in(values)
        level, levels = pd.factorize(np.where(values == "", np.nan, values))
        given, read = np.count_nonzero(level >= 0), numbers[~np.isnan(numbers)]
        repeated = 1 < len(levels) <= given / 2
        span, offsets = None, np.zeros(len(values))
        if len(read) > _MIN_SHARE_OF_NUMBERS * given and np.ptp(read):
            # A stray code such as 999 must not tilt the line.
            lowest, highest = np.quantile(read, [0.005, 0.995], method="nearest")
            span = np.array([lowest, read.clip(lowest, highest).mean(), highest])
            offsets = np.nan_to_num(numbers.clip(lowest, highest) - span[1])
            labels = repeated and not (read % 1).any()
            if lowest == highest or (labels and not _has_trend(offsets, level, gradients, weights)):
                span, offsets = None, np.zeros(len(values))
        if not repeated:
            level, levels = np.full(len(values), -1), levels[:0]
            if span is None:
                note(
                    f"The covariate '{name}' is of no use: it is no number, and the training "
                    "students do not fall into groups by it."
                )
        return cls(name, np.asarray(levels, object), level, span, offsets)

    def sums(self, values: Floats) -> Floats:
        """Sum (students, C) values over the students of each level."""
        size = len(self.levels) + 1
        return np.column_stack([np.bincount(self.level + 1, one, size)[1:] for one in values.T])


def _has_trend(offsets: Floats, level: Ints, gradients: Floats, weights: Floats) -> bool:
    """Whether a line explains most of how the values differ, as for a rating but not a class id."""
    gradients = gradients - weights * gradients.sum() / weights.sum()
    trend = (offsets @ gradients) ** 2 / (offsets**2 @ weights)
    sums, sizes = (np.bincount(level + 1, one)[1:] for one in (gradients, weights))
    # The chi-square of the line must beat what the levels explain beyond it and beyond chance.
    return bool(trend > max(_MIN_TREND, (sums**2 / sizes).sum() - len(sums) + 2 - trend))


def _mixed_model(
    columns: list[_Column], gradients: Floats, weights: Floats
) -> tuple[Covariate, ...]:
    """Regress gradients / weights in each direction, one set of effects at a time (backfitting).

    The slopes of all numbers are one set, and the effects of each column's values another.
    """
    offsets = np.column_stack([column.offsets for column in columns])
    units = np.where(offsets.any(axis=0), offsets.std(axis=0), 1)
    lines = offsets / units
    sizes, axes = np.linalg.eigh(np.stack([(lines.T * one) @ lines for one in weights.T]))
    slopes = np.zeros((len(columns), weights.shape[1]))
    effects = [np.zeros((len(column.levels) + 1, weights.shape[1])) for column in columns]
    residuals = gradients.copy()
    for _ in range(_MAX_SWEEPS):
        # Remove the mean. Then put each set back into the residuals, refit it and take it out.
        before = residuals.copy()
        residuals -= weights * residuals.sum(axis=0) / weights.sum(axis=0)
        residuals += weights * (lines @ slopes)
        rotated = _shrink(np.einsum("cka,kc->ac", axes, lines.T @ residuals), sizes.T)
        slopes = np.einsum("cka,ac->kc", axes, rotated)
        residuals -= weights * (lines @ slopes)
        for column, own in zip(columns, effects, strict=True):
            if len(column.levels):
                residuals += weights * own[column.level]
                own[:-1] = _shrink(column.sums(residuals), column.sums(weights))
                # Centred, so that a missing value, with its effect of 0, is the population's.
                own[:-1] -= own[column.level[column.level >= 0]].mean(axis=0)
                residuals -= weights * own[column.level]
        if np.abs(residuals - before).max() < _TOLERANCE:
            break
    return tuple(
        Covariate(one.name, one.levels, own[:-1], one.span, None if one.span is None else slope)
        for one, own, slope in zip(columns, effects, slopes / units[:, None], strict=True)
    )


def _shrink(gradients: Floats, sizes: Floats) -> Floats:
    """Return (effects, C) posterior means, under the likeliest variance in each direction."""
    widened = 1 + _VARIANCES[:, None, None] * sizes
    likelihood = (gradients**2 * _VARIANCES[:, None, None] / widened - np.log(widened)).sum(axis=1)
    variance = _VARIANCES[likelihood.argmax(axis=0)]
    return variance * gradients / (1 + variance * sizes)
