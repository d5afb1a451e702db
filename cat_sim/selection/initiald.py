"""InitialD, and the other stages that prefer diverse items.

Each item is a vector, and a set of items is as diverse as the volume that its vectors span.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from cat_sim.arrays import NO_ITEM, Floats, Ints, Labels, cached_per_object
from cat_sim.data.bank import Bank
from cat_sim.data.options import Count, InputPath
from cat_sim.data.read_options import DEFAULTS
from cat_sim.data.readers.qmatrix import distinct_items, item_column
from cat_sim.data.tables.files import read_table
from cat_sim.draws import StudentDraws
from cat_sim.errors import InputError, listing
from cat_sim.plugins import register
from cat_sim.protocols import View
from cat_sim.selection.base import Bundle, Stage
from cat_sim.selection.kdpp import KDPP, Features, sample_each
from cat_sim.tracking import IRT

_MAX_ITEMS_FOR_RBF = 5000
_SPANNED = 1e-12
"""An item adds no volume once only this share of its squared length is left unexplained."""
_FEW_FEATURES = 32
"""`sample_each` decomposes a matrix of features by features, which is slow beyond so many."""


class _VolumeBundle(Bundle):
    features: Annotated[
        Literal["slopes", "slopes_and_easiness"] | InputPath, Field(union_mode="left_to_right")
    ] = "slopes"
    """`slopes` as in the paper's text, `slopes_and_easiness` as in its program, or a file."""
    kernel: Literal["linear", "rbf"] = "linear"
    """How alike two items are: the product of their features, or a bell curve of their distance."""
    bandwidth: Annotated[float, Field(gt=0)] | None = None
    """The width of the RBF kernel; the median distance between items by default."""

    # The file is read at once, since it may not exist on the machine that does the work.
    _table: "_FeatureTable | None" = PrivateAttr(None)

    @model_validator(mode="after")
    def _read_features(self) -> Self:
        if self.bandwidth is not None and self.kernel != "rbf":
            raise ValueError(
                "`bandwidth` has no use without `kernel: rbf`. Add that, or remove it."
            )
        if isinstance(self.features, Path) and self._table is None:
            if not self.features.exists():
                raise ValueError(
                    f"there is no file {self.features}. Make `features` slopes, "
                    "slopes_and_easiness or a table with a row for each item."
                )
            self._table = _FeatureTable.read(self.features)
        return self

    def check(self, bank: Bank) -> None:
        """Raise `InputError` if the features lack an item of `bank`, or it is too large for rbf."""
        self._features(bank)
        if self.kernel == "rbf" and len(bank) > _MAX_ITEMS_FOR_RBF:
            raise InputError(
                "rbf compares every pair of items, and takes at most "
                f"{_MAX_ITEMS_FOR_RBF:,}. Use the linear kernel.",
                key="first.kernel",
            )

    def _vectors(self, bank: Bank) -> Floats:
        """Make a vector for each item, such that their inner products are the kernel."""
        features = self._features(bank)
        if self.kernel == "linear":
            return features
        from scipy.spatial.distance import pdist, squareform

        distances = pdist(features)
        apart = distances[distances > 0]
        bandwidth = self.bandwidth or (np.median(apart) if len(apart) else 1.0)
        values, vectors = np.linalg.eigh(np.exp(-0.5 * (squareform(distances) / bandwidth) ** 2))
        kept = values > 1e-12 * values[-1]
        return vectors[:, kept] * np.sqrt(values[kept])

    def _features(self, bank: Bank) -> Floats:
        if self._table is None:
            easiness = [bank.intercepts] if self.features == "slopes_and_easiness" else []
            return np.column_stack([bank.slopes, *easiness])
        row = {item: number for number, item in enumerate(self._table.items)}
        if missing := [item for item in bank.items if item not in row]:
            raise InputError(
                f"{self.features} lacks the items {listing(missing)}. Add a row for each.",
                key="first.features",
            )
        return self._table.values[[row[item] for item in bank.items]]


@register("first", "initiald")
class InitialD(_VolumeBundle):
    """A diverse bundle: an exact k-DPP over the items' vectors.

    A set of k items is drawn with a probability in proportion to the squared volume that their
    vectors span. So students get different items, and each set covers different concepts.

    Example:
        >>> bank = cat_sim.Bank.of([[1, 0], [2, 0], [0, 1]], np.zeros(3), items=["x1", "x2", "y"])
        >>> strategy = cat_sim.Strategy(first=cat_sim.selection.InitialD(k=2))
        >>> release = cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy)
        >>> all("y" in cat_sim.Session(release, student).next_items() for student in range(20))
        True
    """

    best_of: Annotated[int, Field(ge=1, le=10_000)] = 1
    """Keep the set with the largest volume among this many draws."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        width = _whole_bank_dpp(self, view.bank)[0].shape[1]
        if view.restricted and self.best_of == 1 and width <= _FEW_FEATURES:
            features, weights = _sparse_features(self, view.bank), np.ones(view.available.shape)
            roots = np.tile(np.eye(width), (len(view), 1, 1))
            return sample_each(features, view.available, weights, roots, draws.keys, k)
        bundles = np.full((len(view), k), NO_ITEM, np.int32)
        for rows, items, dpp in self._groups(view):
            sets = self._best_sets(dpp, min(k, len(items)), draws.take(rows))
            bundles[rows, : sets.shape[1]] = items[sets]
        return bundles

    def _groups(self, view: View) -> Iterator[tuple[Ints, Ints, KDPP]]:
        """Group the students who can be asked the same items, with those items and their DPP."""
        vectors, whole = _whole_bank_dpp(self, view.bank)
        if not view.restricted:
            yield np.arange(len(view)), np.arange(len(vectors)), whole
            return
        groups: dict[bytes, list[int]] = {}
        for row, available in enumerate(np.packbits(view.available, axis=1)):
            groups.setdefault(available.tobytes(), []).append(row)
        for rows in groups.values():
            items = np.flatnonzero(view.available[rows[0]])
            if len(items):
                dpp = whole if len(items) == len(vectors) else KDPP(vectors[items])
                yield np.array(rows), items, dpp

    def _best_sets(self, dpp: KDPP, k: int, draws: StudentDraws) -> Ints:
        if self.best_of == 1:
            return dpp.sample(k, draws.keys)
        best, volume = np.empty((len(draws.keys), k), np.int32), np.full(len(draws.keys), -np.inf)
        for attempt in range(self.best_of):
            sets = dpp.sample(k, draws.fork(attempt).keys)
            volumes = dpp.log_volumes(sets)
            better = volumes > volume
            best[better], volume[better] = sets[better], volumes[better]
        return best


@register("first", "greedy_volume")
class GreedyVolume(_VolumeBundle):
    """The same diverse bundle for everyone: each item adds the most volume to those before it."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        vectors = self._vectors(view.bank)
        lengths = (vectors**2).sum(axis=1)
        bundles = np.full((len(view), k), NO_ITEM, np.int32)
        for row, available in enumerate(view.available):
            if row and (available == view.available[row - 1]).all():
                bundles[row] = bundles[row - 1]
                continue
            items = np.flatnonzero(available)
            residuals = vectors[items]
            for column in range(min(k, len(items))):
                gains = (residuals**2).sum(axis=1)
                if (gains <= _SPANNED * lengths[items]).all():
                    # Every direction is covered, so start to cover them again.
                    residuals, gains = vectors[items], lengths[items]
                best = gains.argmax()
                bundles[row, column] = items[best]
                axis = residuals[best] / (np.sqrt(gains[best]) or 1)
                residuals = np.delete(residuals - np.outer(residuals @ axis, axis), best, axis=0)
                items = np.delete(items, best)
        return bundles


@register("rule", "multistage")
class Multistage(Stage):
    """Later bundles: DPP draws over what each item would still tell about this student."""

    needs: ClassVar[frozenset[str]] = IRT

    k: Count
    """The size of each bundle."""
    sharpness: Annotated[float, Field(ge=1, le=16)] = 1.0
    """The power of an item's gain in its weight: higher is more accurate, and exposes more."""

    def choose(self, view: View, k: int, draws: StudentDraws) -> Ints:
        weights = view.information()
        if self.sharpness > 1:
            gains = weights * view.variance()
            gains /= gains.max(axis=1, keepdims=True, where=view.available, initial=1e-300)
            weights *= gains.clip(max=1) ** (self.sharpness - 1)
        # The posterior's covariance has already shrunk along the items that were asked.
        roots, slopes = np.linalg.cholesky(view.belief.covariance), _slopes(view.bank)
        return sample_each(slopes, view.available, weights, roots, draws.keys, k, redraw=True)


@lru_cache(maxsize=8)
def _sparse_features(stage: InitialD, bank: Bank) -> Features:
    return Features.of(_whole_bank_dpp(stage, bank)[0])


@cached_per_object
def _slopes(bank: Bank) -> Features:
    return Features.of(bank.slopes)


@lru_cache(maxsize=8)
def _whole_bank_dpp(stage: InitialD, bank: Bank) -> tuple[Floats, KDPP]:
    vectors = stage._vectors(bank)
    return vectors, KDPP(vectors)


@dataclass(frozen=True, eq=False)
class _FeatureTable:
    items: Labels
    values: Floats

    @classmethod
    def read(cls, path: Path) -> "_FeatureTable":
        try:
            table = read_table(path, "qmatrix", DEFAULTS)
        except InputError as error:  # Its advice may name a reading option, which features lack.
            raise InputError(f"{error} For features, save the one table as CSV.") from None
        ids = item_column(table, DEFAULTS) or 0
        others = [column for column in range(len(table.header)) if column != ids]
        if not others:
            raise InputError(f"{path} has no features. Add a column of numbers beside the ids.")
        columns = [
            table.numbers(column, "Features are numbers: correct it, or remove the column.")
            for column in others
        ]
        for column, values in zip(others, columns, strict=True):
            if np.isnan(values).any():
                raise table.error(int(np.isnan(values).argmax()), column, "empty. Fill it in.")
        return cls(distinct_items(table, ids), np.column_stack(columns))
