"""manifest.json: what a run folder holds, and what it was made from."""

import json
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from cat_sim.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
SCENARIO = "scenario.yaml"
PLAN = "plan.json"
REPORT = "report.html"
PARQUET_TABLES = ("answers", "sessions", "requests")
"""The other tables are CSV files."""

_PACKAGES = ("cat-sim", "numpy", "scipy", "numba", "pandas", "simpy", "torch")


@dataclass(frozen=True)
class Identity:
    """What a run is made from. Two runs with one fingerprint give the same tables."""

    name: str
    title: str
    study: str
    cells: list[dict[str, Any]]
    scenario: str
    data: dict[str, str]
    fingerprint: str
    inputs: tuple[Path, ...] = ()
    """The files that the run reads, which none of its outputs may replace."""


class Failure(BaseModel):
    """A cell of the sweep that failed, by its swept values."""

    cell: dict[str, Any]
    error: str

    def __str__(self) -> str:
        what = f"cell with {cell_name(self.cell)}" if self.cell else "run"
        return f"The {what} failed: {self.error}"


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    title: str
    study: str
    status: Literal["running", "complete", "failed"] = "running"
    fingerprint: str
    packages: dict[str, str]
    device: str | None = None
    """The GPUs that models were trained on, or `cpu`."""
    data_hashes: dict[str, str]
    cells: list[dict[str, Any]]
    """The swept values of each cell."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each table, and of the scenario."""
    metrics: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Each metric's label, unit, direction and limits."""
    notes: list[str] = Field(default_factory=list)
    failures: list[Failure] = Field(default_factory=list)

    @classmethod
    def of(cls, identity: Identity) -> "Manifest":
        return cls(
            name=identity.name,
            title=identity.title,
            study=identity.study,
            fingerprint=identity.fingerprint,
            packages={"python": platform.python_version(), **{p: version(p) for p in _PACKAGES}},
            data_hashes=identity.data,
            cells=identity.cells,
        )

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(
                f"{folder}: no {MANIFEST} here. Name a folder that `cat-sim run` wrote."
            )
        try:
            stored = json.loads(path.read_bytes())
            found = stored["format_version"]
            if not found > FORMAT_VERSION:
                return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{path}: this file is cut off or damaged. Restore it, or run the scenario again "
                "into another folder."
            ) from error
        raise InputError(
            f"{path}: written by a newer cat-sim, in format {found}; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade cat-sim."
        )

    def difference(self, earlier: "Manifest") -> str | None:
        """Say why an earlier run's results cannot be mixed with this one's, or return None."""
        if earlier.packages.get("cat-sim") != self.packages["cat-sim"]:
            return "another version of cat-sim"
        if earlier.fingerprint == self.fingerprint:
            return None
        same_files = sorted(earlier.data_hashes.values()) == sorted(self.data_hashes.values())
        return "a different scenario" if same_files else "other data or code"

    @property
    def swept(self) -> list[str]:
        """The swept keys."""
        return list(self.cells[0])


def cell_name(swept: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {value}" for key, value in swept.items())


def file_name(table: str) -> str:
    return f"{table}.parquet" if table in PARQUET_TABLES else f"{table}.csv"
