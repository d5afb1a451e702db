"""A finished cell's own folder, from which a run resumes and its tables are joined."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from cat_sim.data.digests import sha256

CELLS = "cells"
_INDEX = "cell.json"
_PIECE = re.compile(r"\w+\.\d{6}\.parquet")
_DRAFT = re.compile(r"\.\d{5}\.[0-9a-f]{32}")


class CellIndex(BaseModel):
    """cell.json: the files of one cell, and what it adds to the manifest."""

    fingerprint: str
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each piece of a table."""
    notes: list[str] = Field(default_factory=list)
    metrics: dict[str, dict[str, Any]] = Field(default_factory=dict)
    gpus: list[str] = Field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "CellIndex | None":
        """Read a cell's index, or return None if it is missing or damaged."""
        try:
            return cls.model_validate_json((folder / _INDEX).read_bytes())
        except (OSError, ValidationError):
            return None

    @property
    def pieces(self) -> list[tuple[str, str]]:
        """Each file's table, and its name."""
        return [(name.partition(".")[0], name) for name in self.files]


class CellWriter:
    """Writes a cell's tables as pieces, each a Parquet file."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self._folder = folder
        self.index = CellIndex(fingerprint=fingerprint)

    def add(self, table: str, rows: pd.DataFrame) -> None:
        """Add rows to a table. They go to disk at once, so a long log need not fit in memory.

        The rows of `metrics` describe a `metric` each, and go into the manifest.
        """
        if table == "metrics":
            described = rows.drop_duplicates("metric").set_index("metric")
            self.index.metrics |= json.loads(described.to_json(orient="index"))
        elif len(rows):
            path = self._folder / f"{table}.{len(self.index.files):06}.parquet"
            # Floats seldom repeat, and dictionary-encoding them would take most of the time.
            repeating = [name for name, dtype in rows.dtypes.items() if dtype.kind != "f"]
            rows.to_parquet(path, index=False, use_dictionary=repeating)
            self.index.files[path.name] = sha256(path)


def cell_folder(run: Path, number: int) -> Path:
    return run / CELLS / f"{number + 1:05}"


def cell_folders(run: Path) -> list[Path]:
    return [index.parent for index in sorted((run / CELLS).glob(f"{'[0-9]' * 5}/{_INDEX}"))]


@contextmanager
def writing_cell(folder: Path, fingerprint: str) -> Iterator[CellWriter]:
    """Write a cell into a draft folder, and then move it into place with its index last."""
    draft = folder.with_name(f".{folder.name}.{uuid4().hex}")
    draft.mkdir(parents=True)
    try:
        cell = CellWriter(draft, fingerprint)
        yield cell
        (draft / _INDEX).write_text(cell.index.model_dump_json(), encoding="utf-8")
        remove_cell(folder)
        folder.mkdir(exist_ok=True)
        for name in (*cell.index.files, _INDEX):
            (draft / name).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_cell(folder: Path) -> None:
    """Remove the index and the pieces. Anything else in the folder is the user's, and stays."""
    for file in folder.glob("*"):
        if file.name == _INDEX or _PIECE.fullmatch(file.name):
            file.unlink()
    with suppress(OSError):
        folder.rmdir()


def remove_drafts(run: Path) -> None:
    """Remove the unfinished cells that a killed run left."""
    for draft in (run / CELLS).iterdir():
        if _DRAFT.fullmatch(draft.name):
            shutil.rmtree(draft, ignore_errors=True)


def intact_cell(folder: Path, fingerprint: str) -> CellIndex | None:
    """Return the index of a cell of this run, or None if the cell is missing or damaged."""
    index = CellIndex.read(folder)
    if index is None or index.fingerprint != fingerprint:
        return None
    with suppress(OSError):
        if all(sha256(folder / name) == digest for name, digest in index.files.items()):
            return index
    return None
