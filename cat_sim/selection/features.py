"""Items as vectors, for the first stages that prefer sets of a large volume."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, model_validator

from cat_sim.arrays import Floats, Labels
from cat_sim.data.bank import Bank
from cat_sim.data.options import InputPath
from cat_sim.errors import InputError, listing
from cat_sim.selection.bundle import Bundle

_MAX_ITEMS_FOR_RBF = 5000


@dataclass(frozen=True, eq=False)
class _FeatureTable:
    items: Labels
    values: Floats

    @classmethod
    def read(cls, path: Path) -> "_FeatureTable":
        from cat_sim.data.readers import (
            ReadOptions,
            qmatrix,  # These bring in pandas.
        )
        from cat_sim.data.tables import files

        try:
            table = files.read_table(path, "qmatrix", ReadOptions())
        except InputError as error:  # Its cure may be a reading option, which features lack.
            raise InputError(f"{error} For features, save the one table as CSV.") from None
        ids = qmatrix.item_column(table, ReadOptions()) or 0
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
        return cls(qmatrix.distinct_items(table, ids), np.column_stack(columns))


class VolumeBundle(Bundle):
    features: Annotated[
        Literal["slopes", "slopes_and_easiness"] | InputPath, Field(union_mode="left_to_right")
    ] = "slopes"
    """`slopes` as in the paper's text, `slopes_and_easiness` as in its program, or a file."""
    kernel: Literal["linear", "rbf"] = "linear"
    """How alike two items are: the product of their features, or a bell curve of their distance."""
    bandwidth: Annotated[float, Field(gt=0)] | None = None
    """The width of the RBF kernel; the median distance between items by default."""

    # Read at once, since the file may not exist on the machine that does the work.
    _table: _FeatureTable | None = PrivateAttr(None)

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
        self._features(bank)
        if self.kernel == "rbf" and len(bank) > _MAX_ITEMS_FOR_RBF:
            raise InputError(
                "rbf compares every pair of items, and takes at most "
                f"{_MAX_ITEMS_FOR_RBF:,}. Use the linear kernel.",
                key="first.kernel",
            )

    def vectors(self, bank: Bank) -> Floats:
        """A row for each item, such that the products of rows are the kernel."""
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
