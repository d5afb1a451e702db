"""How large an input may be. Each limit is far above real use, and is checked before the work."""

from collections.abc import Iterator
from io import BufferedIOBase
from typing import IO

from cat_sim.errors import InputError

MAX_BYTES = 4_000_000_000
MAX_ROWS = 100_000_000
MAX_COLUMNS = 250_000
MAX_CELLS = 500_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_CONCEPTS = 2_000
MAX_VALUES = 200_000_000
"""The most values in one dense array, such as items by concepts."""

ALWAYS_UNPACKED = 250_000_000
MAX_COMPRESSION = 200
"""The highest ratio beyond `ALWAYS_UNPACKED` bytes. Real answers shrink about tenfold."""


def check(source: str, count: int, most: int, what: str, advice: str) -> None:
    if count > most:
        raise InputError(f"{source} has {count:,} {what}, above the limit of {most:,}. {advice}")


def check_shape(source: str, rows: int, columns: int) -> None:
    check(source, columns, MAX_COLUMNS, "columns", "Save it with a row for each answer.")
    check(source, rows, MAX_ROWS, "rows", "Use a sample of the students.")
    check(source, rows * columns, MAX_CELLS, "cells", "Keep only student, item and answer.")


def check_concepts(source: str, items: int, concepts: int) -> None:
    advice = "Merge some of the concepts."
    check(source, concepts, MAX_CONCEPTS, "concepts", advice)
    check(source, items * concepts, MAX_VALUES, "pairs of an item and a concept", advice)


class Unpacking:
    """Reads the members of one compressed file in pieces, and stops when they grow too large."""

    def __init__(self, source: str, packed: IO[bytes]) -> None:
        self._source, self._packed, self._read = source, packed, 0

    def pieces(self, member: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
        while piece := member.read(1 << 24):
            self._read += len(piece)
            most = min(MAX_BYTES, max(ALWAYS_UNPACKED, MAX_COMPRESSION * self._packed.tell()))
            if self._read > most:
                raise InputError(
                    f"{self._source} unpacks to more than {most:,} bytes, the limit for a file so "
                    f"tightly packed. Save it as plain CSV, of up to {MAX_BYTES:,} bytes."
                )
            yield piece
