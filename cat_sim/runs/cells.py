"""A finished cell's own folder, from which a run resumes and its tables are joined."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pandas as pd

from cat_sim.data.digests import sha256

_INDEX = "cell.json"


class CellWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[str, str] = {}
        self.notes: list[str] = []

    def add(self, table: str, rows: pd.DataFrame) -> None:
        """Add rows to a table. They go to disk at once, so a long log need not fit in memory."""
        if len(rows):
            path = self._folder / f"{table}.{len(self.files):06}.parquet"
            rows.to_parquet(path, index=False)
            self.files[path.name] = sha256(path)


@contextmanager
def writing_cell(folder: Path, fingerprint: str) -> Iterator[CellWriter]:
    """The folder appears whole, or not at all."""
    draft = folder.with_name(f".{folder.name}.{uuid4().hex}")
    draft.mkdir(parents=True)
    try:
        cell = CellWriter(draft)
        yield cell
        index = {"fingerprint": fingerprint, "files": cell.files, "notes": cell.notes}
        (draft / _INDEX).write_text(json.dumps(index), encoding="utf-8")
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def is_whole(folder: Path, fingerprint: str) -> bool:
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        intact = all(sha256(folder / name) == digest for name, digest in index["files"].items())
        return intact and index["fingerprint"] == fingerprint
    except (OSError, ValueError, KeyError):
        return False


def contents(folder: Path) -> tuple[list[tuple[str, Path]], list[str]]:
    """A cell's pieces, each with its table's name, and its notes."""
    index = json.loads((folder / _INDEX).read_bytes())
    return [(name.partition(".")[0], folder / name) for name in index["files"]], index["notes"]
