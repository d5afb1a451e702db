"""The GDM's posteriors, and their update by each estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from cat_sim.arrays import Floats, Ints, Rows
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.errors import InputError
from cat_sim.models.gdm.quadrature import even_nodes, integrate_adaptively
from cat_sim.models.gdm.scoring.grid import grid_for
from cat_sim.models.gdm.scoring.max_likelihood import maximum_likelihood
from cat_sim.models.gdm.scoring.modes import ModeFinder
from cat_sim.tracking import Belief

Estimator = Literal["map", "eap", "ml", "warm"]

_MAX_CONCEPTS_FOR_EAP = 16


def check_estimator(estimator: Estimator, concepts: int) -> None:
    most = {"map": concepts, "eap": _MAX_CONCEPTS_FOR_EAP}.get(estimator, 1)
    if concepts > most:
        raise InputError(
            f"'{estimator}' works with at most {most} of these {concepts} "
            "concepts. Use 'map', which exists for any number.",
            key="model.estimator",
        )


@dataclass(frozen=True, eq=False)
class AbilityPosterior(Belief):
    """Students' estimates and covariances, with what their next update needs.

    Student i is row `rows[i]` of `history`, `centres` and `density`, so that `take` copies little.
    """

    scorer: "Scorer"
    rows: Ints
    history: Answers
    centres: Floats | None
    """The means of the priors, unless they are all 0."""
    density: Floats | None = None
    """The weights on the nodes of a grid, for the EAP of one ability."""

    @property
    def answers(self) -> Answers:
        return self.history.take(self.rows)

    def take(self, rows: Rows) -> "AbilityPosterior":
        at = np.arange(len(self.rows))[rows] if isinstance(rows, slice) else rows
        mean, covariance = self.mean.take(at, axis=0), self.covariance.take(at, axis=0)
        return replace(self, mean=mean, covariance=covariance, rows=self.rows[at])

    def after(self, answers: Answers) -> "AbilityPosterior":
        return self.scorer.update(self, answers)


@dataclass(frozen=True, eq=False)
class Scorer:
    """An estimator on one bank, under normal priors that share one covariance."""

    bank: Bank
    estimator: Estimator
    covariance: Floats

    def prior(self, students: int, centres: Floats | None = None) -> AbilityPosterior:
        """Start students at the (students, D) `centres`, or else at the population's mean."""
        rows = np.zeros(students, np.int64) if centres is None else np.arange(students)
        if centres is None:
            centres = np.full((1, self.bank.dimensions), self.bank.mean)
        centres = np.array(centres, float, order="C")
        covariance = np.empty((students, *self.covariance.shape))
        covariance[:] = self.covariance
        density = None
        if self.estimator == "eap" and self.bank.dimensions == 1:
            density = grid_for(self.bank).prior(centres[:, 0], self.covariance[0, 0])
        history, nonzero = Answers.none(len(centres)), centres if centres.any() else None
        return AbilityPosterior(centres[rows], covariance, self, rows, history, nonzero, density)

    def update(self, posterior: AbilityPosterior, answers: Answers) -> AbilityPosterior:
        rows, density = posterior.rows, None
        history = posterior.history.followed_by(answers, rows)
        centres = None if posterior.centres is None else posterior.centres[rows]
        if posterior.density is not None:
            grid = grid_for(self.bank)
            density, found = grid.update(posterior.density, rows, answers)
            if len(some := grid.unresolved(found)):
                finer = self._eap(history.take(some), None if centres is None else centres[some])
                found.mean[some], found.covariance[some] = finer.mean, finer.covariance
        elif self.estimator == "map":
            found = self._modes.find(history, centres, self._modes.guess(posterior, answers))
        elif self.estimator == "eap":
            found = self._eap(history, centres)
        else:
            found = maximum_likelihood(self.bank, history, posterior, self.estimator == "warm")
        rows = np.arange(len(rows))
        return AbilityPosterior(found.mean, found.covariance, self, rows, history, centres, density)

    def _eap(self, answers: Answers, centres: Floats | None) -> Belief:
        """Integrate each student's posterior on nodes round its mode."""
        modes, nodes = self._modes.find(answers, centres), even_nodes(self.bank.dimensions)
        prior = np.zeros_like(modes.mean) if centres is None else centres, self._modes.precision
        return integrate_adaptively(self.bank, answers, *prior, modes, nodes, widening=1.2)[0]

    @cached_property
    def _modes(self) -> ModeFinder:
        return ModeFinder(self.bank, self.covariance)


@dataclass(frozen=True, eq=False)
class GroupedPosterior(Belief):
    """The posteriors of students whose priors differ in covariance, as when some lack a covariate.

    Student i is row `place[i]` of `parts[group[i]]`.
    """

    group: Ints
    place: Ints
    parts: Sequence[AbilityPosterior]

    @classmethod
    def of(cls, group: Ints, parts: Sequence[AbilityPosterior]) -> "GroupedPosterior":
        """Join parts that each have the students of one group, in order."""
        stacked = _stacked_order(group)
        sizes = np.array([len(part.mean) for part in parts])
        mean = np.concatenate([part.mean for part in parts])[stacked]
        covariance = np.concatenate([part.covariance for part in parts])[stacked]
        return cls(mean, covariance, group, stacked - (np.cumsum(sizes) - sizes)[group], parts)

    @property
    def answers(self) -> Answers:
        group, parts = self._split()
        batches = [Answers.none(0), *(part.answers for part in parts)]
        return Answers.stack(batches).take(_stacked_order(group))

    def take(self, rows: Rows) -> "GroupedPosterior":
        taken = self.mean[rows], self.covariance[rows], self.group[rows], self.place[rows]
        return GroupedPosterior(*taken, self.parts)

    def after(self, answers: Answers) -> "GroupedPosterior":
        group, parts = self._split()
        updated = [
            part.after(answers.take(np.flatnonzero(group == number)))
            for number, part in enumerate(parts)
        ]
        return GroupedPosterior.of(group, updated) if updated else self

    def _split(self) -> tuple[Ints, list[AbilityPosterior]]:
        """Renumber the groups that still have students, and return the posterior of each."""
        used, group = np.unique(self.group, return_inverse=True)
        return group, [self.parts[one].take(self.place[self.group == one]) for one in used]


def _stacked_order(group: Ints) -> Ints:
    """Return where each student stands when the groups come one after another."""
    return np.argsort(np.argsort(group, kind="stable"))
