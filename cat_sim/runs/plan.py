"""plan.json and targets.csv: a plan's answer, and the verdicts of the run beside it."""

import json
import math
from pathlib import Path
from typing import Any

import pandas as pd

from cat_sim.errors import InputError
from cat_sim.metrics.verdicts import TargetResult
from cat_sim.runs.ownership import run_outputs

FORMAT_VERSION = 3
_FILE = "plan.json"
_KEYS = (
    *("parameter", "find", "between", "minimize", "value", "chosen", "run", "confirmation"),
    *("replications", "points", "alternatives"),
)


def check_plan_file(folder: Path) -> None:
    """Refuse, before the search, a folder whose plan.json is the user's own."""
    run_outputs(folder).check([_FILE])


def write_plan(folder: Path, plan: dict[str, Any]) -> None:
    stored = {"format_version": FORMAT_VERSION, **{key: plan[key] for key in _KEYS}}
    # JSON has no NaN or infinity, so reading them back as null makes it valid.
    stored = json.loads(json.dumps(stored, default=str), parse_constant=lambda name: None)
    with run_outputs(folder).updating() as update:
        update.draft(_FILE).write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


def read_plan(folder: Path) -> dict[str, Any] | None:
    """In today's format, whichever release wrote it. None where the folder has no plan."""
    path = folder / _FILE
    if _FILE not in run_outputs(folder).own_files():  # A file of that name may be the user's.
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] < FORMAT_VERSION:
            stored = _migrated(stored)
        if stored["format_version"] <= FORMAT_VERSION:
            return {key: stored[key] for key in _KEYS}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cut off or damaged. Run `cat-sim plan` again.") from error
    raise InputError(f"{path}: written by a newer cat-sim. Upgrade cat-sim.")


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had one alternative. Format 1 confirmed nothing, and counted nothing."""
    points = []
    for point in stored["points"]:
        rows = with_verdicts(pd.DataFrame(point["targets"])).to_json(orient="records")
        unknown = {"replications": 0, "missed": 0, "refused": None}
        points.append(unknown | point | {"targets": json.loads(rows)})
    plan: dict[str, Any] = {"confirmation": None, **stored, "chosen": {}, "points": points}
    only = {key: plan[key] for key in ("chosen", "value", "confirmation", "points")}
    return plan | {
        "minimize": plan["parameter"],
        "replications": sum(point["replications"] for point in points),
        "alternatives": [only | {"cost": plan["value"], "nearest": plan["run"]}],
    }


def with_verdicts(targets: pd.DataFrame) -> pd.DataFrame:
    """Rows of targets.csv with every column, also if a release wrote them that had only `met`."""
    if "verdict" not in targets:
        lacking = [name for name in ("n", "missed", "risk", "risk_high") if name not in targets]
        targets = targets.assign(**{name: 0 if name == "n" else math.nan for name in lacking})
        numbers = targets.astype(dict.fromkeys(["mean", "low", "high", "missed", "risk"], float))
        found = [
            TargetResult(*row) for row in numbers[[*TargetResult._fields]].itertuples(index=False)
        ]
        unmet = ["undecided" if one.verdict == "undecided" else "missed" for one in found]
        targets["verdict"] = pd.Series(unmet, targets.index).mask(targets["met"], "met")
        targets["needed"] = [one.needed for one in found]
    return targets.astype({"needed": "Int64"})
