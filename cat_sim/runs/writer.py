"""Writing a run folder, so that nothing is lost and no two runs are mixed."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from cat_sim.data.csv_out import write_csv
from cat_sim.data.digests import sha256
from cat_sim.errors import InputError, condensed, listing
from cat_sim.runs.cells import CellWriter, contents, is_whole, writing_cell
from cat_sim.runs.folder import RunFolder
from cat_sim.runs.manifest import (
    DETAILS,
    MANIFEST,
    SCENARIO,
    TABLES,
    Failure,
    Identity,
    Manifest,
    cell_name,
    file_name,
)

_DRAWN = ("report.html", "figures", "plan.json")
_CELLS = "cells"
_LOCK = ".lock"

_Pieces = list[tuple[dict[str, Any], Path]]


@contextmanager
def replaced(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".draft.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class RunWriter:
    """Made before any work, to refuse a folder early. Nothing is touched until `writing`."""

    def __init__(self, path: Path, identity: Identity, overwrite: bool = False) -> None:
        self.path, self._scenario, self._overwrite = path, identity.scenario, overwrite
        self._manifest = Manifest.of(identity)
        self._outdated()

    @contextmanager
    def writing(self) -> Iterator[list[int]]:
        """Hold the folder, and give the numbers of the cells that are still to be run."""
        try:
            (self.path / _CELLS).mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / _CELLS / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is writing here. Wait, or give --out another folder."
            ) from None
        except (PermissionError, NotADirectoryError) as error:
            raise InputError(
                f"{self.path}: {error.strerror}. Give --out another folder."
            ) from error
        with lock:
            for stale in [*self._outdated(), *(self.path / _CELLS).glob(".[0-9]*")]:
                shutil.rmtree(stale, ignore_errors=True)
                stale.unlink(missing_ok=True)
            self._write_manifest()
            with replaced(self.path / SCENARIO) as draft:
                draft.write_text(self._scenario, encoding="utf-8")
            numbers, fingerprint = range(len(self._manifest.cells)), self._manifest.fingerprint
            yield [number for number in numbers if not is_whole(self._cell(number), fingerprint)]

    def cell(self, number: int) -> AbstractContextManager[CellWriter]:
        return writing_cell(self._cell(number), self._manifest.fingerprint)

    def finish(self, notes: list[str], failures: dict[int, str]) -> RunFolder:
        """Join the cells' tables, each row under its cell's swept values."""
        manifest = self._manifest
        pieces: dict[str, _Pieces] = defaultdict(list)
        noted: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for number, swept in enumerate(_one_type_a_column(manifest.cells)):
            if number not in failures:
                files, said = contents(self._cell(number))
                for text in said:
                    noted[text].append(manifest.cells[number])
                for table, file in files:
                    pieces[table].append((swept, file))
        for table in pieces:
            with replaced(self.path / file_name(table)) as draft:
                (_join_parquet if table in DETAILS else _join_csv)(pieces[table], draft)
        names = [SCENARIO, *map(file_name, sorted(pieces))]
        manifest.files = {name: sha256(self.path / name) for name in names}
        manifest.notes = condensed([*notes, *(_placed(*one, manifest) for one in noted.items())])
        manifest.failures = [Failure(cell=manifest.cells[n], error=e) for n, e in failures.items()]
        manifest.status = "failed" if failures else "complete"
        self._write_manifest()
        return RunFolder(self.path, manifest)

    def _outdated(self) -> list[Path]:
        """What an earlier run left that must go. Raises where that would lose something."""
        if self.path.is_file():
            raise InputError(f"{self.path}: this is a file. Give --out a folder.")
        ours = [SCENARIO, *_DRAWN, *map(file_name, TABLES)]
        cells = [*(self.path / _CELLS).glob("[!.]*")]
        found = [self.path / name for name in ours if (self.path / name).exists()] + cells
        if not (self.path / MANIFEST).exists():
            if found:
                raise InputError(
                    f"{self.path}: this is no run folder, and a run would replace its "
                    f"{listing(path.name for path in found)}. Give --out another folder."
                )
            return []
        earlier = Manifest.read(self.path)
        changed = self._manifest.difference(earlier)
        if changed and not self._overwrite and (cells or earlier.status == "complete"):
            raise InputError(
                f"{self.path}: this folder holds results from {changed}. Give --out another "
                "folder, or add --overwrite to replace them."
            )
        return (
            [path for path in found if path.name != SCENARIO] if changed or self._overwrite else []
        )

    def _cell(self, number: int) -> Path:
        return self.path / _CELLS / f"{number + 1:05}"

    def _write_manifest(self) -> None:
        with replaced(self.path / MANIFEST) as draft:
            draft.write_text(self._manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _placed(text: str, cells: list[dict[str, Any]], manifest: Manifest) -> str:
    """A note that only some cells of a sweep made says which."""
    places = list(dict.fromkeys(map(cell_name, cells)))
    if len(places) == len(manifest.cells):
        return text
    return f"{text} (With {listing((f'[{place}]' for place in places), most=3)}.)"


def _one_type_a_column(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    columns = pd.DataFrame(cells, index=range(len(cells)))
    mixed = [key for key in columns if columns[key].dtype == object]
    return list(columns.astype(dict.fromkeys(mixed, str)).to_dict("index").values())


def _join_csv(pieces: _Pieces, target: Path) -> None:
    table = pd.concat([pd.read_parquet(file).assign(**swept) for swept, file in pieces])
    first = list(pieces[0][0])
    write_csv(table[[*first, *table.columns.drop(first)]], target)


def _join_parquet(pieces: _Pieces, target: Path) -> None:
    own = [_decoded(pq.read_schema(file)) for _, file in pieces]
    swept = pa.Table.from_pylist([pieces[0][0]]).schema
    schema = pa.unify_schemas([swept, *own], promote_options="permissive")
    with pq.ParquetWriter(target, schema) as writer:
        for values, file in pieces:
            for batch in pq.ParquetFile(file).iter_batches(500_000):
                columns = [
                    batch[column.name].cast(column.type)
                    if column.name in batch.schema.names
                    else pa.repeat(pa.scalar(values.get(column.name), column.type), len(batch))
                    for column in schema
                ]
                writer.write_batch(pa.record_batch(columns, schema=schema))


def _decoded(schema: pa.Schema) -> pa.Schema:
    """Categories become plain text, since each piece numbers its own."""
    return pa.schema(
        (column.name, pa.large_string() if pa.types.is_dictionary(column.type) else column.type)
        for column in schema
    )
