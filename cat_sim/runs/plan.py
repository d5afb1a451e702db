"""plan.json: a plan's answer, its alternatives and the values that it tried."""

import json
from pathlib import Path
from typing import Any

from cat_sim.errors import InputError
from cat_sim.runs.folder import run_outputs
from cat_sim.runs.manifest import PLAN
from cat_sim.runs.migration import upgrade_plan

FORMAT_VERSION = 3
_KEYS = (
    *("parameter", "find", "between", "minimize", "value", "chosen", "run", "confirmation"),
    *("replications", "points", "alternatives"),
)


def check_plan_file(folder: Path) -> None:
    """Refuse, before the search, a folder whose plan.json is the user's own."""
    run_outputs(folder).check([PLAN])


def write_plan(folder: Path, plan: dict[str, Any]) -> None:
    stored = {"format_version": FORMAT_VERSION, **{key: plan[key] for key in _KEYS}}
    # JSON has no NaN or infinity, so they are read back as null.
    stored = json.loads(json.dumps(stored, default=str), parse_constant=lambda name: None)
    with run_outputs(folder).updating() as update:
        update.draft(PLAN).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def read_plan(folder: Path) -> dict[str, Any] | None:
    """Read a folder's plan in today's format, or return None if it has none."""
    path = folder / PLAN
    if PLAN not in run_outputs(folder).own_files():  # A file of that name may be the user's.
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] < FORMAT_VERSION:
            stored = upgrade_plan(stored)
        if stored["format_version"] <= FORMAT_VERSION:
            return {key: stored[key] for key in _KEYS}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cut off or damaged. Run `cat-sim plan` again.") from error
    raise InputError(f"{path}: written by a newer cat-sim. Upgrade cat-sim.")
