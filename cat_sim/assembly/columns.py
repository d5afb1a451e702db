"""The columns that a constraint can name, of items or of passages."""

import re
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.data.attributes import Attributes
from cat_sim.data.numerals import checked_numbers, numbers_in
from cat_sim.data.pool import ItemPool, Passages
from cat_sim.data.tables.ids import natural_order
from cat_sim.data.tables.names import NO_VALUE

_CODE = re.compile(r"[1-9][0-9]*\.[1-9][0-9]*")


@dataclass(frozen=True, eq=False)
class Column:
    """A column's cells as they were typed. It is numeric if every cell with a value is a number."""

    texts: Labels
    name: str = ""
    place: str = ""
    """Where the user named it, for messages."""

    @classmethod
    def of(cls, table: Attributes, name: str, place: str) -> "Column":
        return cls(table.column(name, place), name, place)

    @cached_property
    def missing(self) -> Mask:
        return np.isin(self.texts, NO_VALUE)

    @cached_property
    def numeric(self) -> bool:
        return bool((np.isfinite(numbers_in(self.texts)) | self.missing).all())

    @cached_property
    def not_available(self) -> Mask:
        """The cells that R reads as NA. Among words, an empty cell is only empty text."""
        logical = set(self.texts[~self.missing]) <= {"TRUE", "FALSE", "T", "F"}
        words = not (self.name and (self.numeric or logical))
        return self.missing & (self.texts != "") if words else self.missing

    @cached_property
    def numbers(self) -> Floats | None:
        """The cells as numbers, with NaN for missing ones, or None for a column of text.

        A number that could be misread, such as 1,250, is refused.
        """
        numbers = checked_numbers(np.where(self.missing, "", self.texts), self.name, self.place)
        return numbers if self.numeric else None

    @cached_property
    def has_codes(self) -> bool:
        """Whether it has a pair such as 1.1 and 1.10, which are labels and not amounts."""
        codes = {text for text in self.texts if _CODE.fullmatch(text)}
        return len({text.rstrip("0") for text in codes}) < len(codes)

    @cached_property
    def groups(self) -> Ints:
        """Each cell's rank among the distinct texts. Missing values come last."""
        which, texts = pd.factorize(self.texts[~self.missing], sort=True)
        order: Ints = np.arange(len(texts))
        if self.has_codes:
            order = natural_order(texts)
        elif self.numeric:
            order = np.argsort(numbers_in(texts), kind="stable")
        return self._missing_last(np.argsort(order)[which])

    @cached_property
    def ranks(self) -> Ints:
        """Like `groups`, except that equal numbers share a rank however they are spelt."""
        if self.has_codes or self.numbers is None:
            return self.groups
        return self._missing_last(np.unique(self.numbers[~self.missing], return_inverse=True)[1])

    def _missing_last(self, ranks: Ints) -> Ints:
        every = np.full(len(self.texts), len(self.texts))
        every[~self.missing] = ranks
        return every


def item_columns(pool: ItemPool) -> Attributes:
    """Collect the items' attributes, `ID`, `INDEX`, `STID`, and a 0/1 column for each concept."""
    implied = dict(zip(pool.concepts, np.where(pool.needs.T, "1", "0"), strict=True))
    implied["ID"] = pool.items
    if pool.attributes is None or pool.attributes.position("INDEX") is None:
        implied["INDEX"] = np.arange(1, len(pool) + 1).astype(str)
    if pool.passages is not None:
        implied["STID"] = np.append(pool.passages.ids, "")[pool.passages.of_item]
    return _with_implied(pool.attributes, implied)


def passage_columns(passages: Passages) -> Attributes:
    return _with_implied(passages.attributes, {"STID": passages.ids, "ID": passages.ids})


def _with_implied(own: Attributes | None, implied: dict[str, Labels]) -> Attributes:
    columns = {} if own is None else dict(zip(own.names, own.values.T, strict=True))
    columns |= {name: cells for name, cells in implied.items() if name not in columns}
    # Conditions are normalised too, so an accent matches however a file stores it.
    cells = [
        [normalize("NFC", str(text)) for text in (name, *texts)] for name, texts in columns.items()
    ]
    table = np.array(cells, object).T
    return Attributes(table[0], table[1:])
