"""Writing a run folder, so that nothing is lost and no two runs are mixed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cat_sim.data.digests import sha256
from cat_sim.errors import InputError, listing, merge_notes
from cat_sim.outputs import Update, is_input
from cat_sim.runs import cells
from cat_sim.runs.folder import RunFolder, run_outputs
from cat_sim.runs.joining import Pieces, join_csv, join_parquet, with_one_type_per_key
from cat_sim.runs.journal import remove_journal
from cat_sim.runs.manifest import (
    MANIFEST,
    PARQUET_TABLES,
    REPORT,
    SCENARIO,
    Failure,
    Identity,
    Manifest,
    cell_name,
    file_name,
)

_ALWAYS_WRITTEN = (MANIFEST, SCENARIO, REPORT, "summary.csv", "timings.csv")
_LOCK = ".lock"


class RunWriter:
    """Writes one run into a folder.

    It is made before any work, so as to refuse a folder early, and touches nothing until `writing`.
    """

    def __init__(self, path: Path, identity: Identity, overwrite: bool = False) -> None:
        self.path, self._scenario, self._overwrite = path, identity.scenario.encode(), overwrite
        self._manifest = Manifest.of(identity)
        self._outputs = run_outputs(path, identity.inputs)
        self._saved: dict[int, cells.CellIndex] = {}
        self._must_start_over()

    @contextmanager
    def writing(self) -> Iterator[list[int]]:
        """Lock the folder, and yield the numbers of the cells that are still to be run."""
        try:
            (self.path / cells.CELLS).mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / cells.CELLS / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{self.path}: another run is writing here. Wait, or give --out another folder."
            ) from None
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(
                f"{error.filename}: {error.strerror}. Give --out another folder."
            ) from error
        with lock:
            self._outputs.clear_drafts()
            cells.remove_drafts(self.path)
            # A run that resumes leaves the folder as it is until the new tables are ready.
            if self._must_start_over():
                with self._outputs.updating() as update:
                    update.remove(self._outputs.own_files())
                    update.draft(SCENARIO).write_bytes(self._scenario)
                    self._draft_manifest(update)
                for folder in cells.cell_folders(self.path):
                    cells.remove_cell(folder)
                remove_journal(self.path)
            numbers = range(len(self._manifest.cells))
            for number in numbers:
                folder = cells.cell_folder(self.path, number)
                if index := cells.intact_cell(folder, self._manifest.fingerprint):
                    self._saved[number] = index
            yield [number for number in numbers if number not in self._saved]

    @contextmanager
    def cell(self, number: int) -> Iterator[cells.CellWriter]:
        """Yield a writer for one cell's tables, which are saved all together or not at all."""
        folder = cells.cell_folder(self.path, number)
        with cells.writing_cell(folder, self._manifest.fingerprint) as cell:
            yield cell
        self._saved[number] = cell.index

    def set_scenario(self, scenario: str) -> None:
        """Set the scenario that the tables are of, which a plan knows only at its end."""
        self._scenario = scenario.encode()

    def check_tables(self, planned: Iterable[str] = ()) -> None:
        """Refuse now, and not after the last cell, if a table has the name of a user's file."""
        tables = {table for index in self._saved.values() for table, _ in index.pieces}
        self._outputs.check(map(file_name, {*tables, *planned}))

    def finish(self, notes: list[str], failures: dict[int, str]) -> RunFolder:
        """Join the saved cells into the run's tables."""
        manifest = self._manifest
        pieces: dict[str, Pieces] = defaultdict(list)
        noted: dict[str, list[dict[str, Any]]] = defaultdict(list)
        swept = with_one_type_per_key(manifest.cells)
        for number, index in sorted(self._saved.items()):
            manifest.metrics |= index.metrics
            for text in index.notes:
                noted[text].append(manifest.cells[number])
            for table, name in index.pieces:
                pieces[table].append((swept[number], cells.cell_folder(self.path, number) / name))
        gpus = sorted({gpu for index in self._saved.values() for gpu in index.gpus})
        manifest.device = ", ".join(gpus) or "cpu"
        manifest.notes = merge_notes(
            [*notes, *(_with_cell_names(*one, manifest) for one in noted.items())]
        )
        manifest.failures = [Failure(cell=manifest.cells[n], error=e) for n, e in failures.items()]
        manifest.status = "failed" if failures else "complete"
        with self._outputs.updating() as update:
            update.draft(SCENARIO).write_bytes(self._scenario)
            for table in sorted(pieces):
                join = join_parquet if table in PARQUET_TABLES else join_csv
                join(pieces[table], update.draft(file_name(table)))
            manifest.files = {name: sha256(draft) for name, draft in update.written.items()}
            self._draft_manifest(update)
        return RunFolder(self.path, manifest)

    def _must_start_over(self) -> bool:
        """Whether what an earlier run left must go. Raise where that would lose something."""
        scenario = self.path / SCENARIO
        rerun = is_input(scenario, self._outputs.inputs) and scenario.read_bytes() == self._scenario
        replaced = {*_ALWAYS_WRITTEN, *self._outputs.own_files()}
        self._outputs.check(sorted(replaced - {SCENARIO} if rerun else replaced))
        changed: str | None = "an unknown scenario"
        has_results = bool(self._outputs.own_files() - {SCENARIO})
        if (self.path / MANIFEST).exists():
            earlier = Manifest.read(self.path)
            changed, has_results = self._manifest.difference(earlier), earlier.status == "complete"
        if changed and not self._overwrite and (has_results or cells.cell_folders(self.path)):
            raise InputError(
                f"{self.path}: this folder holds results from {changed}. Give --out another "
                "folder, or add --overwrite to replace them."
            )
        return bool(changed or self._overwrite)

    def _draft_manifest(self, update: Update) -> None:
        text = self._manifest.model_dump_json(indent=2) + "\n"
        update.draft(MANIFEST).write_text(text, encoding="utf-8")


def _with_cell_names(text: str, cells: list[dict[str, Any]], manifest: Manifest) -> str:
    """Add to a note which cells of a sweep made it, unless all did."""
    places = list(dict.fromkeys(map(cell_name, cells)))
    if len(places) == len(manifest.cells):
        return text
    return f"{text} (With {listing((f'[{place}]' for place in places), most=3)}.)"
