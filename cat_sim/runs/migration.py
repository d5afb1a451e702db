"""What earlier releases wrote into a run folder, brought up to date as it is read.

The files themselves never change. No other module knows of these older forms.
"""

import base64
import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from cat_sim.metrics.verdicts import TargetResult
from cat_sim.runs.manifest import MANIFEST, PLAN, REPORT, SCENARIO, Manifest

_BAND_CENTRES = {
    "below -2": -2.5,
    "from -2 to -1": -1.5,
    "from -1 to 0": -0.5,
    "from 0 to 1": 0.5,
    "from 1 to 2": 1.5,
    "above 2": 2.5,
}


def is_first_release(manifest: Manifest) -> bool:
    """Whether a finished run is of the first release, which alone did not record its device."""
    return manifest.device is None


def upgrade_manifest(manifest: Manifest, folder: Path) -> Manifest:
    """Keep a report from ranking decisions that the first release scored at different cuts.

    It had no cut for the whole study, and scored each strategy at its stop rule's, or else at 0.
    """
    if not (is_first_release(manifest) and manifest.study == "cold_start"):
        return manifest
    with suppress(OSError, yaml.YAMLError):  # A damaged scenario is reported where it is needed.
        strategies = yaml.safe_load((folder / SCENARIO).read_bytes())["strategies"].values()
        cuts = sorted({(strategy.get("stop") or {}).get("cut") or 0 for strategy in strategies})
        if len(cuts) > 1:
            manifest.metrics["classification_accuracy"] = {"better": None}
            manifest.notes.append(
                "These strategies' decisions cannot be compared, since they were scored at "
                f"different cuts: {', '.join(f'{cut:g}' for cut in cuts)}. Write one `cut` in the "
                "scenario, and run it again."
            )
    return manifest


def upgrade_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Add the columns that a table has gained since it was written."""
    added: dict[str, Any] = {}
    if name == "targets":
        return _with_verdicts(table)
    if name in ("examples", "visits"):
        added = {"score": table["correct"]}  # Every item was right or wrong.
    elif name in ("timeline", "incident"):
        added = {"errors": 0}
    elif name == "events":
        added = {"pool": ""}
    elif name == "constraints":
        added = {"kind": "constraint"}
    return table.assign(**{column: added[column] for column in added if column not in table})


def conditional_from_bands(by_ability: pd.DataFrame) -> pd.DataFrame:
    """Stand in for conditional.csv, which the first release lacked, with each band's centre."""
    return by_ability.assign(ability=by_ability["ability"].map(_BAND_CENTRES))


def upgrade_plan(stored: dict[str, Any]) -> dict[str, Any]:
    """Upgrade formats 1 and 2, which had one alternative. Format 1 also confirmed nothing."""
    points = []
    for point in stored["points"]:
        rows = _with_verdicts(pd.DataFrame(point["targets"])).to_json(orient="records")
        unknown = {"replications": 0, "missed": 0, "refused": None}
        points.append(unknown | point | {"targets": json.loads(rows)})
    plan: dict[str, Any] = {"confirmation": None, **stored, "chosen": {}, "points": points}
    only = {key: plan[key] for key in ("chosen", "value", "confirmation", "points")}
    return plan | {
        "minimize": plan["parameter"],
        "replications": sum(point["replications"] for point in points),
        "alternatives": [only | {"cost": plan["value"], "nearest": plan["run"]}],
    }


def files_without_record(folder: Path) -> frozenset[str]:
    """List cat-sim's files in a folder of the first release, which kept no run-files.json.

    They are the manifest, the files that it lists, a plan in that release's format, a report that
    bears the run's fingerprint, and the figures that are embedded in that report.
    """
    if (folder / "run-files.json").exists() or not (folder / MANIFEST).exists():
        return frozenset()
    manifest = Manifest.read(folder)
    names = {MANIFEST, SCENARIO, *manifest.files}
    with suppress(OSError):
        page = (folder / REPORT).read_bytes()
        if f"fingerprint {manifest.fingerprint[:12]}. Its folder".encode() in page:
            names.add(REPORT)
            for png in folder.glob("figures/*.png"):
                if b'base64,%s"' % base64.b64encode(png.read_bytes()) in page:
                    names |= {f"figures/{png.stem}.png", f"figures/{png.stem}.pdf"}
    with suppress(OSError, ValueError, KeyError, TypeError):
        plan = json.loads((folder / PLAN).read_bytes())
        if plan["format_version"] == 1 and upgrade_plan(plan):
            names.add(PLAN)
    return frozenset(names)


def _with_verdicts(targets: pd.DataFrame) -> pd.DataFrame:
    """Give rows of targets.csv that have only `met` their verdict, and the columns behind it."""
    if "verdict" not in targets:
        lacking = [name for name in ("n", "missed", "risk", "risk_high") if name not in targets]
        targets = targets.assign(**{name: 0 if name == "n" else math.nan for name in lacking})
        numbers = targets.astype(dict.fromkeys(["mean", "low", "high", "missed", "risk"], float))
        rows = numbers[[*TargetResult._fields]].itertuples(index=False)
        found = [TargetResult(*row) for row in rows]
        unmet = ["undecided" if one.verdict == "undecided" else "missed" for one in found]
        targets["verdict"] = pd.Series(unmet, targets.index).mask(targets["met"], "met")
        targets["needed"] = [one.needed for one in found]
    return targets.astype({"needed": "Int64"})
