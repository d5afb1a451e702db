"""How text becomes numbers, by the same rules in every file. A comma is a decimal mark."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.arrays import Floats, Labels, Mask
from cat_sim.errors import InputError

Cells: TypeAlias = pa.ChunkedArray | Labels

_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_FULL_WIDTH = r"^[0-9\x{ff0b}-\x{ff19}.,+-]+$"
_THOUSANDS = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_GROUPED = r"^-?[1-9][0-9]{0,2}([., '][0-9]{3})+([.,][0-9]+)?$"


def code_of(text: str) -> str:
    """Spell an answer's code in one way, so that `1,0` is `1` and `True` is `true`."""
    code = text.strip().casefold()
    if "_" in code:  # Only Python reads 0_1 as a number.
        return code
    try:
        return repr(float(code.replace(",", ".")) + 0.0).removesuffix(".0")
    except ValueError:
        return code


def number_in(text: str) -> float | None:
    """Read one cell as a finite number, or return None."""
    try:
        number = math.nan if "_" in text else float(code_of(text))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def numbers_in(cells: Cells) -> Floats:
    """Read each cell as a number, with NaN where there is none."""
    dotted = pc.replace_substring(_ascii_digits(cells), ",", ".")
    readable = pc.match_substring_regex(dotted, _NUMBER)
    numbers = pc.if_else(readable, dotted, "nan").cast(pa.float64()).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def checked_numbers(texts: Labels, name: str, place: str) -> Floats:
    """Read a user's column `name` as `numbers_in` does, for the scenario key `place`.

    A column that is mostly numbers is refused if one of them could be misread.
    """
    numbers = numbers_in(texts)
    words = np.count_nonzero([any(map(str.isalpha, text)) for text in texts[np.isnan(numbers)]])
    mostly_numbers = 2 * words < np.count_nonzero(texts != "")
    if mostly_numbers and (cell := find_ambiguous(texts, numbers, any_size=True)):
        raise InputError(f"in the column '{name}', {texts[cell.row]!r} {cell.problem}", key=place)
    return numbers


class Ambiguous(NamedTuple):
    """A cell that could be read as the wrong number."""

    row: int
    problem: str
    """The rest of a sentence that starts with the cell's text, and what to do about it."""


def find_ambiguous(cells: Cells, numbers: Floats, any_size: bool = False) -> Ambiguous | None:
    """Find the first cell of a column whose comma or point may separate thousands.

    Among small numbers such as slopes, 1,250 is plainly 1.25. With `any_size`, the column may as
    well count words or dollars.
    """
    cells, unread = _ascii_digits(cells), np.isnan(numbers)
    if unread.any() and (rows := _matches(cells, _GROUPED) & unread).any():
        return Ambiguous(int(rows.argmax()), "has a separator for thousands. Remove it.")
    commas, points = (pc.match_substring(cells, mark).to_numpy() & ~unread for mark in ",.")
    if commas.any() and points.any():
        return Ambiguous(
            int(min(commas, points, key=np.count_nonzero).argmax()),
            "is unclear, as the column has both commas and points. "
            "Use one decimal mark, and no separator for thousands.",
        )
    marked = commas | points
    large = (np.abs(numbers[~marked]) >= 10).any() or (any_size and commas.any())
    if not (marked.any() and large and may_have_thousands(texts := cells.filter(marked)).all()):
        return None
    # A program that writes 80 for 80.0 does not write 1.250 for 1.25.
    if commas.any() or pc.any(pc.ends_with(texts, "0")).as_py():
        return Ambiguous(
            int(marked.argmax()),
            "may have decimals or thousands. Remove the separator for thousands, or give each "
            "number in the column a decimal point.",
        )
    return None


def may_have_thousands(cells: Cells) -> Mask:
    """Mark the cells that are written like 1,250 or 1.250."""
    return _matches(_ascii_digits(cells), _THOUSANDS)


def _ascii_digits(cells: Cells) -> pa.ChunkedArray:
    """Replace typographic minus signs and full-width digits with those of ASCII."""
    if isinstance(cells, np.ndarray):
        cells = pa.chunked_array([pa.array(map(str, cells), pa.string())])
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    # Other cells are not normalised, since NFKC would turn 10 with a superscript 2 into 102.
    wide = pc.match_substring_regex(cells, _FULL_WIDTH)
    return pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)


def _matches(cells: pa.ChunkedArray, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern).to_numpy()
