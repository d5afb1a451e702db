"""A user's own columns about items, passages or students, such as a content area or a class."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Labels, Rows
from cat_sim.errors import InputError, suggestion


@dataclass(frozen=True, eq=False)
class Attributes:
    """`values[i, c]` is the text of column `names[c]` in row i. Empty text is a missing value."""

    names: Labels
    values: Labels

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> "Attributes":
        return replace(self, values=self.values[rows])

    def column(self, name: str, place: str) -> Labels:
        """The column that the user named at `place`, in any case."""
        matches = np.flatnonzero(self.names == name).tolist() or [
            number for number, own in enumerate(self.names) if own.casefold() == name.casefold()
        ]
        if not matches:
            cure = suggestion(name, self.names)
            raise InputError(f"there is no column '{name}'. {cure}", key=place)
        return self.values[:, matches[0]]
