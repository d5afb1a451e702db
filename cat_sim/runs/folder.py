"""Reading a run folder."""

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
from cat_sim.runs.manifest import DETAILS, SCENARIO, Manifest, file_name
from cat_sim.runs.ownership import run_outputs
from cat_sim.runs.plan import with_verdicts

_TEXT = ("name", "versus", "student", "item", "concept", "pool", "constraint", "description")
_TEXT_IN = {"by_group": ("group", "value")}


@dataclass(frozen=True)
class RunFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        manifest = Manifest.read(Path(path))
        if manifest.status == "running":
            raise InputError(f"{path}: this run has not finished. Run it again, and it resumes.")
        return cls(Path(path), manifest)

    @property
    def tables(self) -> list[str]:
        return [Path(name).stem for name in self.manifest.files if name != SCENARIO]

    @cached_property
    def scenario(self) -> dict[str, Any]:
        """The resolved scenario, as plain values."""
        return yaml.safe_load(self._intact(SCENARIO).read_bytes())

    def table(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise InputError(f"{self.path}: no table '{name}'. {suggestion(name, self.tables)}")
        path = self._intact(file_name(name))
        cells = self.manifest.cells
        texts = [key for key in self.manifest.swept if any(isinstance(c[key], str) for c in cells)]
        texts += [*_TEXT, *_TEXT_IN.get(name, ())]
        table = pd.read_parquet(path) if name in DETAILS else read_own_csv(path, texts)
        table = with_verdicts(table) if name == "targets" else table
        return table.astype({"k": "Int64"}) if "k" in table else table

    def check(self) -> None:
        """Raise `InputError` unless every table is as the run wrote it."""
        for name in self.manifest.files:
            self._intact(name)

    def outputs(self) -> OutputFolder:
        """For adding files, such as the report, that a later run may replace."""
        return run_outputs(self.path)

    def _intact(self, name: str) -> Path:
        path = self.path / name
        if not path.is_file() or sha256(path) != self.manifest.files.get(name):
            raise InputError(
                f"{path}: missing, cut off or changed since the run. Run the scenario again with "
                "this folder as --out, and its saved cells restore it."
            )
        return path
