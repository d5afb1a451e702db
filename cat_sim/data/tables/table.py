"""Any file's cells as text, under a header, with the row numbers that the user sees."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.data.numerals import numbers_in, unclear_in
from cat_sim.data.tables import names, roles
from cat_sim.data.tables.ids import as_seen, merged, note_look_alikes
from cat_sim.errors import InputError, listing, suggestion

_LOST_ID = r"^([0-9][.,][0-9]{1,9}E\+[0-9]{2}|#N/A|#REF!|#VALUE!|#NAME\?)$"
_FROM_NUMPY = r"^[0-9]\.[0-9]{18}e\+[0-9]{2}$"


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    header: list[str]
    columns: list[pa.ChunkedArray]
    """Text without the spaces around it. An empty cell is ''."""
    rows: Ints
    header_row: int
    headed: bool = True
    """False where the file has no header, so that columns are named by position."""
    chosen: Mapping[str, int] = field(default_factory=dict)
    """Role -> the column that the user or the layout gave it. No guess overrides that."""

    @classmethod
    def of(
        cls,
        source: str,
        header: Sequence[str],
        columns: Iterable[pa.ChunkedArray],
        rows: Ints,
        header_row: int,
        headed: bool = True,
    ) -> "Table":
        """Without empty rows, or columns that have neither a name nor a value."""
        used = np.zeros(len(rows), bool)
        kept_names, kept = [], []
        for at, (name, column) in enumerate(zip(header, columns, strict=True), 1):
            cells = pa.chunked_array(map(_trimmed, column.chunks), column.type)
            filled = _filled(cells)
            used |= filled
            if (headed and name.strip()) or filled.any():
                kept_names.append(name.strip() if headed else str(at))
                kept.append(cells)
        if not used.any():
            raise InputError(f"{source} has no rows of data. It needs a header, and rows below it.")
        return cls(source, kept_names, kept, rows, header_row, headed).where(used)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def slugs(self) -> list[str]:
        keys = ["" if (key := names.slugify(name)) in self.chosen else key for name in self.header]
        for role, column in self.chosen.items():
            keys[column] = role
        return keys

    def where(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        mask = pa.array(keep)
        return replace(self, columns=[c.filter(mask) for c in self.columns], rows=self.rows[keep])

    def without(self, unwanted: Iterable[str]) -> "Table":
        folded = {name.strip().casefold() for name in unwanted}
        kept = [at for at, name in enumerate(self.header) if name.casefold() not in folded]
        if not kept:
            raise InputError(
                f"{self.source}: `ignore_columns` leaves no column. Name fewer.",
                option="ignore_columns",
            )
        return self.only(kept)

    def only(self, columns: Sequence[int]) -> "Table":
        header, cells = [self.header[at] for at in columns], [self.columns[at] for at in columns]
        return replace(self, header=header, columns=cells, chosen={})

    def with_roles(
        self, named: Mapping[str, Sequence[str]], optional: Container[str] = ()
    ) -> "Table":
        """With roles given to the columns of these names. Several for one role are joined.

        An `optional` role may be meant for another file, so its column need not be here.
        """
        table = self
        for role, headers in named.items():
            if role in optional and None in map(table.position, headers):
                continue
            if role not in table.chosen:
                first, *rest = parts = [table.named(name) for name in headers]
                table.read_as(role, *parts)
                table = table.joined(parts) if rest else table
                place = len(table.header) - 1 if rest else first
                table = replace(table, chosen={**table.chosen, role: place})
        return table

    def named(self, name: str, option: str = "columns") -> int:
        """The column that the user named, by its header or else by its position."""
        if (column := self.position(name)) is None:
            cure = suggestion(name, self.header)
            raise InputError(
                f"{self.source} has no column '{name}', which `{option}` names. {cure}",
                option=option,
            )
        return column

    def position(self, name: str) -> int | None:
        """`named`, or None where there is no such column."""
        if self.header.count(name) == 1:
            return self.header.index(name)
        column = replace(self, chosen={}).find([names.slugify(name)])
        counted = column is None and name.isdecimal() and 0 < int(name) <= len(self.header)
        return int(name) - 1 if counted else column

    def joined(self, columns: Sequence[int]) -> "Table":
        """With one more column, which holds the text of these."""
        parts = [self.columns[at] for at in columns]
        cells = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " "))
        name = " + ".join(self.header[at] for at in columns)
        return replace(self, header=[*self.header, name], columns=[*self.columns, cells])

    def column(
        self, role: str, usual: Iterable[str], agrees: Callable[[int], bool] = lambda _: True
    ) -> int | None:
        """The column chosen for a role, or the first with a usual name and content that agrees."""
        if role in self.chosen:
            return self.chosen[role]
        for key in usual:
            if (column := self.find([key])) is not None and agrees(column):
                self.read_as(role, column)
                return column
        return None

    def read_as(self, role: str, *columns: int) -> None:
        roles.record(self.source, (self.header[at] for at in columns), role)

    def find(self, keys: Iterable[str]) -> int | None:
        """The first column with one of these names."""
        for key in keys:
            if self.slugs.count(key) > 1:
                twins = (name for name in self.header if names.slugify(name) == key)
                raise InputError(
                    f"{self.source}: the columns {listing(map(repr, twins))} have the same name. "
                    "Rename or remove all but one."
                )
            if key in self.slugs:
                return self.slugs.index(key)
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
            raise InputError(
                f"{place}: more than one column is called {listing(map(repr, twice))}. "
                f"The header must give each {what} a name of its own. If the file has no header, "
                "set `header: false`.",
                option="header",
            )
        return np.array(labels, object)

    def filled(self, column: int) -> Mask:
        return _filled(self.columns[column])

    def has_value(self, column: int) -> Mask:
        """Which cells are neither empty nor NA."""
        lower = pc.ascii_lower(self.columns[column])
        return ~pc.is_in(lower, pa.array(names.MISSING)).to_numpy()

    def distinct(self, *columns: int) -> tuple[Ints, Labels]:
        """The distinct texts, and which of them is in each cell, one column after another."""
        chunks = [chunk for at in columns for chunk in self.columns[at].chunks]
        cells = pa.chunked_array(chunks, pa.string()).dictionary_encode()
        which = np.concatenate([chunk.indices.to_numpy() for chunk in cells.chunks])
        return which, cells.chunks[-1].dictionary.to_numpy(zero_copy_only=False)

    def texts(self, column: int) -> Labels:
        return self.columns[column].to_numpy()

    def all_match(self, column: int, pattern: str) -> bool:
        """Whether the column has values, and all of them fit a pattern."""
        fits = pc.match_substring_regex(self.columns[column], f"^(?:{pattern})$").to_numpy()
        return bool(fits.any() and (fits | ~self.has_value(column)).all())

    def ids(
        self, column: int, what: str, gaps: Sequence[str] = names.NOBODY
    ) -> tuple[Ints, Labels]:
        """`distinct`, for a column that may have none of the `gaps`."""
        which, texts = self.distinct(column)
        if (absent := np.isin(texts, gaps)).any():
            row = int(absent[which].argmax())
            only = f", only {self.quoted(row, column)}" if texts[which[row]] else ""
            raise self.error(
                row, column, f"the {what} has no id{only}. Give one, or remove the row."
            )
        if pc.all(pc.match_substring_regex(texts, _FROM_NUMPY)).as_py():
            texts = np.array([f"{float(text):.17g}" for text in texts], object)
        if (lost := pc.match_substring_regex(texts, _LOST_ID).to_numpy(False)).any():
            row = int(lost[which].argmax())
            raise self.error(
                row,
                column,
                f"{self.quoted(row, column)} is what a spreadsheet leaves of an id that it has "
                "lost. Restore the ids, in a column that is formatted as text.",
            )
        place, ids = merged(texts, as_seen)
        note_look_alikes(ids, self.source, what)
        return (which if len(ids) == len(texts) else place[which]), ids

    def numbers(self, column: int, cure: str) -> Floats:
        """With NaN for an empty cell. A comma is a decimal mark."""
        cells = self.columns[column]
        numbers = numbers_in(cells)
        if (bad := np.isnan(numbers) & self.has_value(column)).any():
            row = int(bad.argmax())
            raise self.error(row, column, f"{self.quoted(row, column)} is not a number. {cure}")
        if unclear := unclear_in(cells, numbers):
            row = unclear.row
            raise self.error(row, column, f"{self.quoted(row, column)} {unclear.problem}")
        return numbers

    def quoted(self, row: int, column: int) -> str:
        text = self.columns[column][row].as_py()
        return repr(text if len(text) <= 60 else f"{text[:60]}...")

    def error(self, row: int, column: int, problem: str, option: str | None = None) -> InputError:
        name = repr(self.header[column]) if self.header[column] else column + 1
        return InputError(
            f"{self.source}, row {self.rows[row]}, column {name}: {problem}", option=option
        )


def _trimmed(cells: pa.Array) -> pa.Array:
    """Clean cells are kept as they are, so that a large table is never held twice."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return cells if trimmed.equals(cells) else trimmed


def _filled(cells: pa.ChunkedArray) -> Mask:
    return pc.binary_length(cells).to_numpy() > 0
