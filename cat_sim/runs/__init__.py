"""The run folder: its format, written and read in one place."""

from cat_sim.runs.folder import RunFolder
from cat_sim.runs.journal import Journal
from cat_sim.runs.manifest import Identity
from cat_sim.runs.plan import read_plan, write_plan
from cat_sim.runs.writer import RunWriter

__all__ = ["Identity", "Journal", "RunFolder", "RunWriter", "read_plan", "write_plan"]
