"""A latent regression: each student's prior, from what is known of them before the test."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Labels, Mask
from cat_sim.data.attributes import Attributes
from cat_sim.data.numerals import may_have_thousands, numbers_in
from cat_sim.errors import InputError, note

_DECIMAL_COMMA = re.compile(r"^(-?[0-9]+),([0-9]+)$")


@dataclass(frozen=True, eq=False)
class Covariate:
    """One column's effects on C directions of ability. An unknown value has no effect."""

    name: str
    levels: Labels
    """The values that have an effect of their own."""
    effects: Floats
    """(levels, C)"""
    span: Floats | None = None
    """If it is a number, its lowest, mean and highest value in training."""
    slopes: Floats | None = None
    """If it is a number, the (C,) effects of one unit."""

    def shifts(self, values: Labels) -> tuple[Floats, Mask]:
        """Return the (students, C) effects, and whether each student's value is known."""
        level = pd.Index(self.levels).get_indexer(normalize_labels(values))
        shifts = np.vstack([self.effects, np.zeros(self.effects.shape[1])])[level]
        if self.span is None or self.slopes is None:
            return shifts, level >= 0
        lowest, mean, highest = self.span
        numbers = numbers_in(values)
        # A live student comes alone, so each value is judged against the training mean.
        unclear = may_have_thousands(values) & (abs(1000 * numbers - mean) < abs(numbers - mean))
        if unclear.any():
            raise InputError(
                f"in the column '{self.name}', {values[unclear.argmax()]!r} seems to have a "
                "separator for thousands. Remove it.",
                key="model.covariates",
            )
        offsets = numbers.clip(lowest, highest) - mean
        return shifts + np.outer(np.nan_to_num(offsets), self.slopes), ~np.isnan(offsets)


@dataclass(frozen=True, eq=False)
class Regression:
    """Abilities are normal about the population's mean plus the covariates' effects."""

    covariates: tuple[Covariate, ...]
    directions: Floats
    """(C, D), on the bank's scale. Under the population's prior each has the variance 1."""
    spread: Floats
    """(covariates, C, covariates, C): the covariance of the effects among training students."""

    def shifts(self, students: Attributes) -> tuple[Floats, Mask]:
        """Return each student's (D,) shift from the population, and which covariates they have."""
        found = [one.shifts(_column(students, one.name)) for one in self.covariates]
        total = sum(shifts for shifts, _ in found)
        # einsum, unlike a BLAS product, rounds a row the same way in every batch.
        shifts = np.einsum("bc,cd->bd", total, self.directions)
        return shifts, np.column_stack([known for _, known in found])

    def explained(self, known: Mask) -> Floats:
        """Return the (D, D) part of the population's covariance that these covariates explain."""
        missed = self.spread[~known][:, :, ~known].sum(axis=(0, 2))
        return self.directions.T @ (self.spread.sum(axis=(0, 2)) - missed) @ self.directions

    def summary(self) -> dict[str, dict[str, Any]]:
        """Say how each covariate was read, and its share of the first direction's variance."""
        return {
            one.name: {
                "read_as": "category" if one.span is None else "number",
                "values": len(one.levels) or None,
                "share": float(self.spread[at, 0, at, 0]),
            }
            for at, one in enumerate(self.covariates)
        }


def normalize_labels(values: Labels) -> Labels:
    """Spell values alike in every file, so that the class 7.0 is 7 and the mark 2,5 is 2.5."""
    texts = (_DECIMAL_COMMA.sub(r"\1.\2", str(value).strip()) for value in values)
    return np.array([text.removesuffix(".0") for text in texts], object)


def _column(students: Attributes, name: str) -> Labels:
    if (column := students.position(name)) is not None:
        return students.values[:, column]
    note(f"The model uses the covariate '{name}', which these students lack. It counts as missing.")
    return np.full(len(students), "", object)
