"""Any file's cells as text, under a header, with the row numbers that the user sees."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from cat_sim.arrays import Floats, Ints, Labels, Mask
from cat_sim.data.numerals import find_ambiguous, numbers_in
from cat_sim.data.tables import names, roles
from cat_sim.data.tables.ids import merge_spellings, normalize_text, note_look_alikes
from cat_sim.errors import InputError, listing, note, suggestion

_RUINED_ID = r"^([0-9][.,][0-9]{1,9}E\+[0-9]{2}|#N/A|#REF!|#VALUE!|#NAME\?)$"
_FROM_NUMPY = r"^[0-9]\.[0-9]{18}e\+[0-9]{2}$"


@dataclass(frozen=True, eq=False)
class Table:
    """A table of text. Its methods take rows and columns by their positions, from 0.

    A *role* is what a column holds for a reader, such as `student` or `correct`.

    Attributes:
        source: What messages call the file.
        header: The columns' names, as the user wrote them.
        columns: The cells, without the spaces around them. An empty cell is ''.
        rows: Each row's number in the file.
        header_row: The header's number in the file.
        headed: False if the file has no header, so that its columns are named 1, 2 and so on.
        chosen: The column that the user or the layout gave each role. No guess overrides it.
    """

    source: str
    header: list[str]
    columns: list[pa.ChunkedArray]
    rows: Ints
    header_row: int
    headed: bool = True
    chosen: Mapping[str, int] = field(default_factory=dict)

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
        """Trim the cells, and drop empty rows and columns that have neither a name nor a value."""
        used = np.zeros(len(rows), bool)
        kept_names, kept = [], []
        for at, (name, column) in enumerate(zip(header, columns, strict=True), 1):
            cells = pa.chunked_array(map(_trim, column.chunks), column.type)
            filled = _is_filled(cells)
            used |= filled
            if (headed and name.strip()) or filled.any():
                kept_names.append(name.strip() if headed else str(at))
                kept.append(cells)
        if not used.any():
            raise InputError(f"{source} has no rows of data. It needs a header, and rows below it.")
        return cls(source, kept_names, kept, rows, header_row, headed).where(used)

    def __len__(self) -> int:
        return len(self.rows)

    # Tables made from this one.

    def where(self, keep: Mask) -> "Table":
        if keep.all():
            return self
        mask = pa.array(keep)
        return replace(self, columns=[c.filter(mask) for c in self.columns], rows=self.rows[keep])

    def only(self, columns: Sequence[int]) -> "Table":
        header, cells = [self.header[at] for at in columns], [self.columns[at] for at in columns]
        return replace(self, header=header, columns=cells, chosen={})

    def without(self, ignored: Iterable[str]) -> "Table":
        """Drop the columns that `ignore_columns` names."""
        folded = {name.strip().casefold() for name in ignored}
        kept = [at for at, name in enumerate(self.header) if name.casefold() not in folded]
        if not kept:
            raise InputError(
                f"{self.source}: `ignore_columns` leaves no column. Name fewer.",
                option="ignore_columns",
            )
        return self.only(kept)

    def with_column(self, name: str, cells: pa.ChunkedArray) -> "Table":
        return replace(self, header=[*self.header, name], columns=[*self.columns, cells])

    def joined(self, columns: Sequence[int]) -> "Table":
        """Add a last column that holds the text of these, with spaces between."""
        parts = [self.columns[at] for at in columns]
        cells = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*parts, " "))
        return self.with_column(" + ".join(self.header[at] for at in columns), cells)

    def with_roles(
        self, named: Mapping[str, Sequence[str]], optional: Container[str] = ()
    ) -> "Table":
        """Give each role the column that is named for it. Several for one role are joined.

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
                column = len(table.header) - 1 if rest else first
                table = replace(table, chosen={**table.chosen, role: column})
        return table

    # Finding columns.

    @cached_property
    def slugs(self) -> list[str]:
        """The slug of each header. A chosen column goes by its role, which no other then has."""
        slugs = ["" if slug in self.chosen else slug for slug in map(names.slugify, self.header)]
        for role, column in self.chosen.items():
            slugs[column] = role
        return slugs

    def find(self, slugs: Iterable[str]) -> int | None:
        """Find the column of the first of these slugs that the table has."""
        for slug in slugs:
            if self.slugs.count(slug) > 1:
                twins = (name for name in self.header if names.slugify(name) == slug)
                raise InputError(
                    f"{self.source}: the columns {listing(map(repr, twins))} have the same name. "
                    "Rename or remove all but one."
                )
            if slug in self.slugs:
                return self.slugs.index(slug)
        return None

    def require(self, spellings: Sequence[str], header: str) -> int:
        """Find a column by one of its spellings, or else ask the user for the whole `header`."""
        if (column := self.find(map(names.slugify, spellings))) is None:
            raise InputError(
                f"{self.source} has no column {spellings[0]}. Give it the header {header}."
            )
        return column

    def column(
        self, role: str, usual: Iterable[str], fits: Callable[[int], bool] = lambda _: True
    ) -> int | None:
        """Find a role's chosen column, or else the first with a `usual` name whose content fits."""
        if role in self.chosen:
            return self.chosen[role]
        for slug in usual:
            if (column := self.find([slug])) is not None and fits(column):
                self.read_as(role, column)
                return column
        return None

    def position(self, name: str) -> int | None:
        """Find the column that a user means by a header, or else by a position from 1."""
        if self.header.count(name) == 1:
            return self.header.index(name)
        column = replace(self, chosen={}).find([names.slugify(name)])
        counted = column is None and name.isdecimal() and 0 < int(name) <= len(self.header)
        return int(name) - 1 if counted else column

    def named(self, name: str, option: str = "columns") -> int:
        """Return the `position` of a column that `option` names, and refuse if there is none."""
        if (column := self.position(name)) is None:
            advice = suggestion(name, self.header)
            raise InputError(
                f"{self.source} has no column '{name}', which `{option}` names. {advice}",
                option=option,
            )
        return column

    def read_as(self, role: str, *columns: int) -> None:
        """Record the role of these columns, for `cat-sim check` to show."""
        roles.record_role(self.source, (self.header[at] for at in columns), role)

    def labels(self, columns: Sequence[int], what: str) -> Labels:
        """Return the headers of columns that each stand for an item or a concept."""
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

    # Reading cells.

    def cell(self, row: int, column: int) -> str:
        return self.columns[column][row].as_py()

    def texts(self, column: int) -> Labels:
        return self.columns[column].to_numpy()

    def unique(self, *columns: int) -> Labels:
        """List the distinct texts of these columns, in the order of their first use."""
        return self._cells(columns).unique().to_numpy(zero_copy_only=False)

    def factorize(self, *columns: int) -> tuple[Ints, Labels]:
        """Return which of the `unique` texts each cell has, column by column, and those texts."""
        cells = self._cells(columns).dictionary_encode()
        which = np.concatenate([chunk.indices.to_numpy() for chunk in cells.chunks])
        return which, cells.chunks[-1].dictionary.to_numpy(zero_copy_only=False)

    def apply(
        self, function: Callable[[str], Any], column: int, dtype: DTypeLike | None = None
    ) -> NDArray[Any]:
        """Return a function's value for each cell. It is called once for each distinct text."""
        which, texts = self.factorize(column)
        return np.array([function(text) for text in texts], dtype)[which]

    def filled(self, column: int) -> Mask:
        return _is_filled(self.columns[column])

    def has_value(self, column: int) -> Mask:
        """Mark the cells that are neither empty nor NA."""
        lower = pc.ascii_lower(self.columns[column])
        return ~pc.is_in(lower, pa.array(names.MISSING)).to_numpy()

    def all_match(self, column: int, pattern: str) -> bool:
        """Tell whether a column has values, and all of them match a pattern in full."""
        matches = pc.match_substring_regex(self.columns[column], f"^(?:{pattern})$").to_numpy()
        return bool(matches.any() and (matches | ~self.has_value(column)).all())

    def ids(
        self, column: int, what: str, gaps: Sequence[str] = names.NOBODY
    ) -> tuple[Ints, Labels]:
        """Read a column of ids as `factorize` does, and refuse any of the `gaps` among them."""
        which, texts = self.factorize(column)
        if (absent := np.isin(texts, gaps)).any():
            row = int(absent[which].argmax())
            only = f", only {self.quoted(row, column)}" if texts[which[row]] else ""
            problem = f"the {what} has no id{only}. Give one, or remove the row."
            raise self.error(row, column, problem)
        if pc.all(pc.match_substring_regex(texts, _FROM_NUMPY)).as_py():
            texts = np.array([f"{float(text):.17g}" for text in texts], object)
        self.refuse(
            pc.match_substring_regex(texts, _RUINED_ID).to_numpy(False)[which],
            column,
            "is what a spreadsheet leaves of an id that it has lost. Restore the ids, in a column "
            "that is formatted as text.",
        )
        merged, ids = merge_spellings(texts, normalize_text)
        note_look_alikes(ids, self.source, what)
        return (which if len(ids) == len(texts) else merged[which]), ids

    def numbers(self, column: int, advice: str) -> Floats:
        """Read a column of numbers, with NaN for a cell without a value. Refuse any other text."""
        numbers = numbers_in(self.columns[column])
        unread = np.isnan(numbers) & self.has_value(column)
        self.refuse(unread, column, f"is not a number. {advice}")
        if cell := find_ambiguous(self.columns[column], numbers):
            raise self.error(cell.row, column, f"{self.quoted(cell.row, column)} {cell.problem}")
        return numbers

    def _cells(self, columns: Iterable[int]) -> pa.ChunkedArray:
        chunks = [chunk for at in columns for chunk in self.columns[at].chunks]
        return pa.chunked_array(chunks, pa.string())

    # Messages.

    def quoted(self, row: int, column: int) -> str:
        text = self.cell(row, column)
        return repr(text if len(text) <= 60 else f"{text[:60]}...")

    def listed(self, columns: Iterable[int]) -> str:
        """List columns by their headers, or by their positions if they have none."""
        return listing(self.header[at] or f"column {at + 1}" for at in columns)

    def note(self, text: str) -> None:
        note(f"{self.source}: {text}")

    def error(self, row: int, column: int, problem: str, option: str | None = None) -> InputError:
        name = repr(self.header[column]) if self.header[column] else column + 1
        place = f"{self.source}, row {self.rows[row]}, column {name}"
        return InputError(f"{place}: {problem}", option=option)

    def refuse(self, rows: Mask, column: int, problem: str) -> None:
        """Raise an error about the first marked cell, if any. `problem` follows the cell's text."""
        if rows.any():
            row = int(rows.argmax())
            raise self.error(row, column, f"{self.quoted(row, column)} {problem}")


def text_column(texts: Iterable[str]) -> pa.ChunkedArray:
    return pa.chunked_array([list(texts)], pa.string())


def _trim(cells: pa.Array) -> pa.Array:
    """Trim the cells. Clean ones are not copied, so that a large table is never held twice."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return cells if trimmed.equals(cells) else trimmed


def _is_filled(cells: pa.ChunkedArray) -> Mask:
    return pc.binary_length(cells).to_numpy() > 0
