"""A user's own columns about items, passages or students, such as a content area or a class."""

import re
from dataclasses import dataclass, replace

from cat_sim.arrays import Labels, Rows
from cat_sim.errors import InputError, suggestion


@dataclass(frozen=True, eq=False)
class Attributes:
    """`values[i, c]` is the text of column `names[c]` in row i. Empty text is a missing value.

    A column of words about items or passages may also hold `NA`, which conditions tell from empty.
    """

    names: Labels
    values: Labels

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> "Attributes":
        return replace(self, values=self.values[rows])

    def column(self, name: str, place: str) -> Labels:
        """The column that the user named at `place`, in any case, or as R would rename it."""
        if (number := self.position(name)) is None:
            cure = suggestion(name, self.names)
            raise InputError(f"there is no column '{name}'. {cure}", key=place)
        return self.values[:, number]

    def position(self, name: str) -> int | None:
        for spelt in (str, str.casefold, _as_in_r):
            if spelt(name) in (names := [*map(spelt, self.names)]):
                return names.index(spelt(name))
        return None


def _as_in_r(name: str) -> str:
    """R reads the header `word count` as `word.count`, and `2nd key` as `X2nd.key`."""
    dotted = re.sub(r"[^\w.]", ".", name.casefold())
    return dotted if name[:1].isalpha() else f"x{dotted}"
