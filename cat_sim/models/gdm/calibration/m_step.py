"""The M step of variational EM: a Newton step on every item's parameters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cat_sim.arrays import Floats, Ints
from cat_sim.data.response_models.packed import GRADED
from cat_sim.models.gdm.calibration.e_step import ItemSums
from cat_sim.models.gdm.calibration.priors import ItemPrior, PriorFeatures
from cat_sim.models.gdm.calibration.specification import Specification


class _Stack(NamedTuple):
    """All the items that have one width, which is their number of parameters."""

    at: Ints
    """(items, width) the positions of their parameters."""
    cells: Ints
    """(items, width, width) the positions of their curvatures in `ItemSums`."""
    to_features: Floats
    """(items, width, width) their blocks of `PriorFeatures.matrix`."""


class ItemSolver:
    """Solves the items of each width together, so that one wide item does not pad all others."""

    def __init__(self, spec: Specification, features: PriorFeatures) -> None:
        self.spec, self._stacks = spec, []
        is_slope = np.arange(len(spec.free)) < spec.slopes.stop
        self._order = np.lexsort((is_slope, spec.item))
        """The position among the parameters of each entry of `ItemSums.gradient`."""
        sums = ItemSums.zeros(spec.layout)
        widths = np.diff(sums.gradient_starts)
        for width in np.unique(widths):
            items = np.flatnonzero(widths == width)
            at = self._order[sums.gradient_starts[items, None] + np.arange(width)]
            square = np.arange(width**2).reshape(width, width)
            mirrored = is_slope[at][:, :, None] & ~is_slope[at][:, None, :]
            cells = sums.curvature_starts[items, None, None] + np.where(mirrored, square.T, square)
            to_features = np.reshape(features.matrix[_block_cells(at)], cells.shape)
            self._stacks.append(_Stack(at, cells, to_features))
        item = spec.item[spec.steps]
        before_gap = (np.diff(item) == 0) & (spec.layout.model[item[:-1]] == GRADED)
        self._gaps = spec.steps[:-1][before_gap]
        """The positions of the graded items' steps, but for each item's last."""

    def step(self, values: Floats, sums: ItemSums, prior: ItemPrior) -> Floats:
        """Take a Newton step on every item's free parameters, and one on the population's."""
        spec, gradient = self.spec, prior.log_density(values)[1]
        gradient[self._order] += sums.gradient
        step, free_gradient = np.zeros(len(values)), spec.free * gradient
        for stack in self._stacks:
            curvature = self._posterior_curvature(stack, sums.curvature, prior)
            step[stack.at] = np.linalg.solve(curvature, free_gradient[stack.at, None])[:, :, 0]

        # An item's step is shortened until no parameter moves by more than 1, and no gap between
        # the steps of a graded item closes by more than half.
        divisor, easier, harder = np.ones(len(spec.pool)), self._gaps, self._gaps + 1
        closing = (step[harder] - step[easier]) / (values[easier] - values[harder])
        np.maximum.at(divisor, spec.item, np.abs(step))
        np.maximum.at(divisor, spec.item[easier], 2 * closing)
        moved = values + step / divisor[spec.item]
        # A full step down from 1 lands on 0, which would cut the item off its concept for good.
        moved[spec.slopes] = np.where(moved[spec.slopes] == 0, 1e-9, moved[spec.slopes])
        return moved if spec.free.all() else moved + self._population_step(sums, gradient)

    def covariances(self, curvatures: Floats, prior: ItemPrior) -> Iterator[tuple[Ints, Floats]]:
        """Yield the posterior covariances of the items' features, from a field of `ItemSums`."""
        for stack in self._stacks:
            curvature = self._posterior_curvature(stack, curvatures, prior)
            matrix = stack.to_features * self.spec.free[stack.at][:, :, None]
            yield stack.at, matrix @ np.linalg.solve(curvature, matrix.transpose(0, 2, 1))

    def _posterior_curvature(self, stack: _Stack, curvatures: Floats, prior: ItemPrior) -> Floats:
        """Add the prior's curvature, and cut each tied parameter off from the others."""
        (at, cells, matrix), free = stack, self.spec.free[stack.at]
        precisions = prior.precisions[at] + prior.unit_precisions[at]
        total = curvatures[cells] + (matrix.transpose(0, 2, 1) * precisions[:, None, :]) @ matrix
        return np.where(free[:, :, None] & free[:, None, :], total, np.eye(at.shape[1]))

    def _population_step(self, sums: ItemSums, gradient: Floats) -> Floats:
        """Return how the tied parameters move in a Newton step on the population's."""
        ties, size = self.spec.ties, len(gradient)
        curvature = 1e-6 * np.eye(ties.shape[1])
        for at, cells, _ in self._stacks:
            of_items = csr_array((sums.curvature[cells].ravel(), _block_cells(at)), (size, size))
            curvature += (ties.T @ of_items @ ties).toarray()
        step = np.linalg.solve(curvature, ties.T @ gradient)
        return ties @ step / max(1, 2 * np.abs(step).max())


def _block_cells(at: Ints) -> tuple[Ints, Ints]:
    """Return the rows and columns of a square block for each row of positions."""
    rows, columns = np.broadcast_arrays(at[:, :, None], at[:, None, :])
    return rows.ravel(), columns.ravel()
