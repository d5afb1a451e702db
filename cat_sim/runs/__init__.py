"""The run folder: its format, written and read in one place."""

from cat_sim.runs.folder import RunFolder
from cat_sim.runs.manifest import Identity, Manifest
from cat_sim.runs.writer import RunWriter, replaced

__all__ = ["Identity", "Manifest", "RunFolder", "RunWriter", "replaced"]
