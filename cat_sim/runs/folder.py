"""Reading a run folder, and adding files to it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cat_sim.data.digests import sha256
from cat_sim.data.safe_csv import read_own_csv
from cat_sim.errors import InputError, suggestion
from cat_sim.outputs import OutputFolder
from cat_sim.runs import migration
from cat_sim.runs.manifest import PARQUET_TABLES, SCENARIO, Manifest, file_name

_TEXT = ("name", "versus", "student", "item", "concept", "pool", "constraint", "description")
"""These columns stay text even where they look like numbers."""


@dataclass(frozen=True)
class RunFolder:
    """A finished run. Each of its files is checked against the manifest as it is read."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        manifest = Manifest.read(Path(path))
        if manifest.status == "running":
            raise InputError(f"{path}: this run has not finished. Run it again, and it resumes.")
        return cls(Path(path), migration.upgrade_manifest(manifest, Path(path)))

    @property
    def tables(self) -> list[str]:
        return [Path(name).stem for name in self.manifest.files if name != SCENARIO]

    @cached_property
    def scenario(self) -> dict[str, Any]:
        """The resolved scenario, as plain values."""
        return yaml.safe_load(self._checked_path(SCENARIO).read_bytes())

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise InputError(f"{self.path}: no table '{name}'. {suggestion(name, self.tables)}")
        path, cells = self._checked_path(file_name(name)), self.manifest.cells
        texts = [key for key in self.manifest.swept if any(isinstance(c[key], str) for c in cells)]
        texts += [*_TEXT, *(("group", "value") if name == "by_group" else ())]
        table = pd.read_parquet(path) if name in PARQUET_TABLES else read_own_csv(path, texts)
        table = migration.upgrade_table(name, table)
        return table.astype({"k": "Int64"}) if "k" in table else table

    def find_table(self, name: str) -> pd.DataFrame | None:
        """Return a table, or what stands in for it in an older run, or else None."""
        if name == "conditional" and migration.is_first_release(self.manifest):
            bands = self.find_table("by_ability")
            return None if bands is None else migration.conditional_from_bands(bands)
        return self.table(name) if name in self.tables else None

    def check(self) -> None:
        """Raise `InputError` unless every table is as the run wrote it."""
        for name in self.manifest.files:
            self._checked_path(name)

    def outputs(self) -> OutputFolder:
        """Open the folder for files, such as the report, that a later run may replace."""
        return run_outputs(self.path)

    def _checked_path(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or sha256(path) != self.manifest.files.get(name):
            raise InputError(
                f"{path}: missing, cut off or changed since the run. Run the scenario again with "
                "this folder as --out, and its saved cells restore it."
            )
        return path


def run_outputs(folder: Path, inputs: tuple[Path, ...] = ()) -> OutputFolder:
    """Open a run folder for writing. It knows which files are cat-sim's, and may be replaced."""
    return OutputFolder(folder, "run", inputs, migration.files_without_record(folder))
