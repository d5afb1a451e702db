"""A user's own columns about items, passages or students, such as a content area or a class."""

import re
from dataclasses import dataclass, replace

from cat_sim.arrays import Labels, Rows
from cat_sim.errors import InputError, suggestion


@dataclass(frozen=True, eq=False)
class Attributes:
    """A table of text with a row for each item, passage or student.

    Attributes:
        names: (columns,) The headers.
        values: (rows, columns) The cells. Empty text is a missing value. A column of words about
            items or passages may also hold `NA`, which a blueprint's conditions tell from empty.
    """

    names: Labels
    values: Labels

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Rows) -> "Attributes":
        """Select rows by their numbers or a slice, in that order."""
        return replace(self, values=self.values[rows])

    def column(self, name: str, place: str) -> Labels:
        """Return the (rows,) cells of a column, or raise an `InputError` about the key `place`."""
        if (number := self.position(name)) is None:
            advice = suggestion(name, self.names)
            raise InputError(f"there is no column '{name}'. {advice}", key=place)
        return self.values[:, number]

    def position(self, name: str) -> int | None:
        """Find a column's number by its name, in any letter case or as R would rename it."""
        for spell in (str, str.casefold, _name_in_r):
            if spell(name) in (names := [*map(spell, self.names)]):
                return names.index(spell(name))
        return None


def _name_in_r(name: str) -> str:
    """Spell a header as R does: `word count` as `word.count`, and `2nd key` as `x2nd.key`."""
    dotted = re.sub(r"[^\w.]", ".", name.casefold())
    return dotted if name[:1].isalpha() else f"x{dotted}"
