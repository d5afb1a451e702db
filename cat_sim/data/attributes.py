"""A user's own columns about items, passages or students, such as a content area or a class."""

import re
from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import Floats, Labels, Rows
from cat_sim.data.numerals import numbers_in, unclear_in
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


def checked_numbers(texts: Labels, name: str, place: str) -> Floats:
    """The numbers of the whole column `name`, with NaN for any other cell.

    A column that is mostly numbers is refused if one of them could be misread.
    """
    numbers = numbers_in(texts)
    words = np.count_nonzero([any(map(str.isalpha, text)) for text in texts[np.isnan(numbers)]])
    mostly_numbers = 2 * words < np.count_nonzero(texts != "")
    if mostly_numbers and (unclear := unclear_in(texts, numbers, any_size=True)):
        problem = f"in the column '{name}', {texts[unclear.row]!r} {unclear.problem}"
        raise InputError(problem, key=place)
    return numbers


def _as_in_r(name: str) -> str:
    """R reads the header `word count` as `word.count`, and `2nd key` as `X2nd.key`."""
    dotted = re.sub(r"[^\w.]", ".", name.casefold())
    return dotted if name[:1].isalpha() else f"x{dotted}"
