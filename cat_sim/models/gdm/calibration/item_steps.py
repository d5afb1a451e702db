"""The M step of variational EM: a Newton step on every item's parameters."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints
from cat_sim.models.gdm.calibration.curves import GRADED
from cat_sim.models.gdm.calibration.design import Design
from cat_sim.models.gdm.calibration.priors import Features, ItemPrior
from cat_sim.models.gdm.calibration.sites import Sums


class ItemSteps:
    """Items of one width are solved together, so memory follows each item's own width."""

    def __init__(self, design: Design, features: Features) -> None:
        self.design = design
        is_slope = np.arange(len(design.free)) < design.slopes.stop
        self.order = np.lexsort((is_slope, design.item))
        """The position in the design's vector of each entry of `Sums.gradient`."""
        sums, self.groups = Sums.empty(design.layout), []
        widths = np.diff(sums.gradient_starts)
        for width in np.unique(widths):
            alike = np.flatnonzero(widths == width)
            at = self.order[sums.gradient_starts[alike, None] + np.arange(width)]
            cells = np.arange(width**2).reshape(width, width)
            mirrored = is_slope[at][:, :, None] & ~is_slope[at][:, None, :]
            first = sums.curvature_starts[alike, None, None]
            self.groups.append((at, first + np.where(mirrored, cells.T, cells)))
        self._to_features = [_blocks_of(features.matrix, at) for at, _ in self.groups]

    def stepped(self, values: Floats, sums: Sums, prior: ItemPrior) -> Floats:
        """After one Newton step on every item's free parameters, and one on the population's."""
        design, pull = self.design, prior.log_density(values)[1]
        pull[self.order] += sums.gradient
        step, largest = np.zeros(len(values)), np.ones(len(design.pool))
        for at, curvature in self._with_prior(sums.curvature, prior):
            step[at] = np.linalg.solve(curvature, (design.free[at] * pull[at])[:, :, None])[:, :, 0]
        np.maximum.at(largest, design.item, np.abs(step))
        # No gap between the steps of a graded item closes by more than half.
        below, above = self._neighbours, self._neighbours + 1
        closing = (step[above] - step[below]) / (values[below] - values[above])
        np.maximum.at(largest, design.item[below], 2 * closing)
        moved = values + step / largest[design.item]
        # A full step down from 1 lands on 0, which would cut the item off its concept for good.
        moved[design.slopes] = np.where(moved[design.slopes] == 0, 1e-9, moved[design.slopes])
        return moved if design.free.all() else moved + self._population_step(sums, pull)

    def covariances(self, cells: Floats, prior: ItemPrior) -> Iterator[tuple[Ints, Floats]]:
        """Of each item's features under its posterior, from the curvatures or the information."""
        blocks = zip(self._with_prior(cells, prior), self._to_features, strict=True)
        for (at, curvature), matrix in blocks:
            matrix = matrix * self.design.free[at][:, :, None]
            yield at, matrix @ np.linalg.solve(curvature, matrix.transpose(0, 2, 1))

    def _with_prior(self, cells: Floats, prior: ItemPrior) -> Iterator[tuple[Ints, Floats]]:
        """As `_by_width`, but each tied parameter is cut off from the others."""
        for (at, curvature), matrix in zip(self._by_width(cells), self._to_features, strict=True):
            free = self.design.free[at]
            precisions = prior.precisions[at] + prior.tethers[at]
            curvature += (matrix.transpose(0, 2, 1) * precisions[:, None, :]) @ matrix
            yield at, np.where(free[:, :, None] & free[:, None, :], curvature, np.eye(at.shape[1]))

    def _population_step(self, sums: Sums, pull: Floats) -> Floats:
        """How the tied parameters move, as the students' mean and SD do."""
        ties = self.design.ties
        normal = 1e-6 * np.eye(ties.shape[1])
        for at, curvature in self._by_width(sums.curvature):
            rows, columns = np.broadcast_arrays(at[:, :, None], at[:, None, :])
            cells = curvature.ravel(), (rows.ravel(), columns.ravel())
            normal += (ties.T @ csr_array(cells, shape=(len(pull), len(pull))) @ ties).toarray()
        step = np.linalg.solve(normal, ties.T @ pull)
        return ties @ step / max(1, 2 * np.abs(step).max())

    def _by_width(self, cells: Floats) -> Iterator[tuple[Ints, Floats]]:
        """For the items of each width, the positions of their parameters, and their curvatures."""
        return ((at, cells[own]) for at, own in self.groups)

    @cached_property
    def _neighbours(self) -> Ints:
        """The positions of the graded items' steps, but for each item's last."""
        steps, item = self.design.steps, self.design.item[self.design.steps]
        return steps[:-1][(np.diff(item) == 0) & (self.design.layout.family[item[:-1]] == GRADED)]


def _blocks_of(matrix: csr_array, at: Ints) -> Floats:
    """The dense square block of `matrix` for each row of positions."""
    rows, columns = np.broadcast_arrays(at[:, :, None], at[:, None, :])
    return np.reshape(matrix[rows.ravel(), columns.ravel()], rows.shape)
