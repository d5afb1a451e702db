"""Any file's cells as text, under a header, with the row numbers that the user sees."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.data.readers import names
from cat_sim.data.readers.ids import as_seen, look_alikes, merged
from cat_sim.errors import InputError, listing, note, suggestion

HEAD_ROWS = 200
"""How many rows are looked at to find the header."""

_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_THOUSANDS = r"^[0-9]{1,3}[.,][0-9]{3}$"
_LOST_ID = r"^([0-9][.,][0-9]{1,9}E\+[0-9]{2}|#N/A|#REF!|#VALUE!|#NAME\?)$"


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    header: list[str]
    columns: list[pa.ChunkedArray]
    """Text without the spaces around it. An empty cell is ''."""
    rows: Ints
    header_row: int

    @classmethod
    def of(
        cls,
        source: str,
        header: Sequence[str],
        columns: Iterable[pa.ChunkedArray],
        rows: Ints,
        header_row: int,
    ) -> "Table":
        """Without empty rows, or columns that have neither a name nor a value."""
        used = np.zeros(len(rows), bool)
        kept_names, kept = [], []
        for name, column in zip(header, columns, strict=True):
            cells = pa.chunked_array(map(_trimmed, column.chunks), column.type)
            filled = _filled(cells)
            used |= filled
            if name.strip() or filled.any():
                kept_names.append(name.strip())
                kept.append(cells)
        if not used.any():
            raise InputError(f"{source} has no rows of data. It needs a header, and rows below it.")
        return cls(source, kept_names, kept, rows, header_row).where(used)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def keys(self) -> list[str]:
        return [names.key_of(name) for name in self.header]

    def where(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        mask = pa.array(keep)
        return replace(self, columns=[c.filter(mask) for c in self.columns], rows=self.rows[keep])

    def without(self, unwanted: Iterable[str]) -> "Table":
        folded = {name.strip().casefold() for name in unwanted}
        kept = [at for at, name in enumerate(self.header) if name.casefold() not in folded]
        if not kept:
            raise InputError(f"{self.source}: `ignore_columns` leaves no column. Name fewer.")
        return replace(
            self, header=[self.header[at] for at in kept], columns=[self.columns[at] for at in kept]
        )

    def find(self, keys: Iterable[str], chosen: str | None = None, option: str = "") -> int | None:
        """The column that the user chose with `option`, or else the first with a usual name."""
        if chosen in self.header and self.header.count(chosen) == 1:
            return self.header.index(chosen)
        for key in keys if chosen is None else [names.key_of(chosen)]:
            if self.keys.count(key) > 1:
                twins = (name for name in self.header if names.key_of(name) == key)
                raise InputError(
                    f"{self.source}: the columns {listing(map(repr, twins))} have the same name. "
                    "Rename or remove all but one."
                )
            if key in self.keys:
                return self.keys.index(key)
        if chosen is not None:
            raise InputError(
                f"{self.source} has no column '{chosen}', which `{option}` names. "
                f"{suggestion(chosen, self.header)}"
            )
        return None

    def labels(self, columns: Sequence[int], what: str) -> Labels:
        """The names of columns that each stand for an item or a concept."""
        labels = [self.header[at] for at in columns]
        place = f"{self.source}, row {self.header_row}"
        if "" in labels:
            raise InputError(
                f"{place}: column {columns[labels.index('')] + 1} has values but no name. "
                f"Put its {what}'s name in the header, or remove it."
            )
        if twice := [label for label, count in Counter(labels).items() if count > 1]:
            headless = "This row looks like data, so add a header above it. "
            raise InputError(
                f"{place}: more than one column is called {listing(map(repr, twice))}. "
                f"{headless if set(twice) <= {'0', '1', 'NA'} else ''}"
                f"The header must give each {what} a name of its own."
            )
        return np.array(labels, object)

    def filled(self, column: int) -> Mask:
        return _filled(self.columns[column])

    def valued(self, column: int) -> Mask:
        """Which cells are neither empty nor NA."""
        lower = pc.ascii_lower(self.columns[column])
        return ~pc.is_in(lower, pa.array(names.MISSING)).to_numpy()

    def distinct(self, *columns: int) -> tuple[Ints, Labels]:
        """The distinct texts, and which of them is in each cell, one column after another."""
        chunks = [chunk for at in columns for chunk in self.columns[at].chunks]
        cells = pa.chunked_array(chunks, pa.string()).dictionary_encode()
        which = np.concatenate([chunk.indices.to_numpy() for chunk in cells.chunks])
        return which, cells.chunks[-1].dictionary.to_numpy(zero_copy_only=False)

    def ids(self, column: int, what: str) -> tuple[Ints, Labels]:
        """`distinct`, for a column that may have no gap."""
        if not (filled := self.filled(column)).all():
            raise self.error(
                int(filled.argmin()), column, f"the {what} has no id. Give one, or remove the row."
            )
        which, texts = self.distinct(column)
        if (lost := pc.match_substring_regex(texts, _LOST_ID).to_numpy(False)).any():
            row = int(lost[which].argmax())
            raise self.error(
                row,
                column,
                f"{self.quoted(row, column)} is what a spreadsheet leaves of an id that it has "
                "lost. Restore the ids, in a column that is formatted as text.",
            )
        place, ids = merged(texts, as_seen)
        if twins := look_alikes(ids):
            note(
                f"{self.source}: {twins[0]!r} and {twins[1]!r} are read as two {what}s. "
                "If they are one, spell them alike."
            )
        return (which if len(ids) == len(texts) else place[which]), ids

    def numbers(self, column: int, cure: str) -> Floats:
        """With NaN for an empty cell. A comma is a decimal mark."""
        cells = self.columns[column]
        dotted = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\N{MINUS SIGN}", "-")
        readable = pc.match_substring_regex(dotted, _NUMBER)
        numbers = pc.if_else(readable, dotted, "nan").cast(pa.float64()).to_numpy()
        if (bad := ~np.isfinite(numbers) & self.valued(column)).any():
            row = int(bad.argmax())
            raise self.error(row, column, f"{self.quoted(row, column)} is not a number. {cure}")
        self._check_marks(column, numbers)
        return numbers

    def _check_marks(self, column: int, numbers: Floats) -> None:
        cells = self.columns[column]
        commas, points = (pc.match_substring(cells, mark).to_numpy() for mark in ",.")
        if commas.any() and points.any():
            row = int(min(commas, points, key=np.count_nonzero).argmax())
            raise self.error(
                row,
                column,
                f"{self.quoted(row, column)} is unclear, as the column has both commas and points. "
                "Use one decimal mark, and no separator for thousands.",
            )
        marked = commas | points
        if marked.any() and (numbers[~marked] >= 10).any() and (numbers[marked] >= 1).all():
            texts = cells.filter(marked)
            # What writes 80 for 80.0 does not write 1.250 for 1.25.
            doubtful = commas.any() or pc.any(pc.ends_with(texts, "0")).as_py()
            if doubtful and pc.all(pc.match_substring_regex(texts, _THOUSANDS)).as_py():
                row = int(marked.argmax())
                raise self.error(
                    row,
                    column,
                    f"{self.quoted(row, column)} may have decimals or thousands. Remove the "
                    "separator for thousands, or give each number in the column a decimal mark.",
                )

    def quoted(self, row: int, column: int) -> str:
        text = self.columns[column][row].as_py()
        return repr(text if len(text) <= 60 else f"{text[:60]}...")

    def error(self, row: int, column: int, problem: str) -> InputError:
        name = repr(self.header[column]) if self.header[column] else column + 1
        return InputError(f"{self.source}, row {self.rows[row]}, column {name}: {problem}")


def header_position(head: Sequence[Sequence[str]]) -> int:
    """Which of a file's first rows is its header: a title fills few of the table's columns."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in head]
    first_column = min((cells[0] for cells in filled if cells), default=0)
    # Row names have an empty cell above them.
    reach = [len(cells) + (cells[0] == first_column + 1) if cells else 0 for cells in filled]
    most = max(reach, default=0)
    full = [at for at, count in enumerate(reach) if count > 2 / 3 * most]
    for at in full[:10]:
        if len(names.KNOWN.intersection(map(names.key_of, head[at][:100]))) >= 2:
            return at
    for at in full[:10]:
        if names.key_of(head[at][filled[at][0]]) in names.LEADING:
            return at
        if any(cell.strip() in ("0", "1") for cell in head[at]):
            break
    return full[0] if full else 0


def _trimmed(cells: pa.Array) -> pa.Array:
    """Clean cells are kept as they are, so that a large table is never held twice."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return cells if trimmed.equals(cells) else trimmed


def _filled(cells: pa.ChunkedArray) -> Mask:
    return pc.binary_length(cells).to_numpy() > 0
