"""CSV files in which no id or label runs as a formula when a spreadsheet opens them."""

import csv
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import pandas as pd

# Text that starts with apostrophes is guarded too, so that every guard can be undone.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def write_csv(frame: pd.DataFrame, target: str | Path | IO[str]) -> None:
    """Write UTF-8 without the index. Text that looks like a formula gets an apostrophe in front."""
    texts = [*frame.columns, *(cell for _, cells in _text_columns(frame) for cell in cells)]
    # Unquoted, a carriage return would start a new row, and with it a new cell.
    has_return = any("\r" in text for text in texts if isinstance(text, str))
    quoting = csv.QUOTE_NONNUMERIC if has_return else csv.QUOTE_MINIMAL
    guarded = _map_text(frame, _guard)
    guarded.to_csv(target, index=False, lineterminator="\n", quoting=quoting)


def read_own_csv(
    source: str | Path | IO[str], text: Iterable[str] = ("name", "student", "item")
) -> pd.DataFrame:
    """Read what `write_csv` wrote. The columns `text` stay text even if they hold numbers."""
    frame = pd.read_csv(
        source,
        dtype={_guard(name): str for name in text},
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,
    )
    return _map_text(frame, unguarded)


def unguarded(cell: Any) -> Any:
    """Remove the apostrophe that `write_csv` puts before text that looks like a formula."""
    is_guarded = isinstance(cell, str) and cell[:1] == "'" and _looks_like_formula(cell[1:])
    return cell[1:] if is_guarded else cell


def _guard(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _looks_like_formula(cell) else cell


def _looks_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def _map_text(frame: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    changed = frame.rename(columns=change)
    for at, cells in _text_columns(frame):
        if any(change(cell) is not cell for cell in cells):
            changed.isetitem(at, [change(cell) for cell in frame.iloc[:, at].tolist()])
    return changed


def _text_columns(frame: pd.DataFrame) -> list[tuple[int, list[Any]]]:
    """List the position and the distinct cells of each column that holds text."""
    kinds = enumerate(dtype.kind for dtype in frame.dtypes)
    return [(at, frame.iloc[:, at].unique().tolist()) for at, kind in kinds if kind in "OU"]
