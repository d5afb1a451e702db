"""Run folders with chosen numbers, so that a test knows what the finding must be."""

import math

import pandas as pd
import yaml

from cat_sim.runs import Identity, RunWriter

COLUMNS = {
    "summary": ["name", "k", "metric", "mean", "low", "high"],
    "differences": ["name", "versus", "k", "metric", "mean", "low", "high"],
    "targets": ["name", "metric", "bound", "limit", "mean", "low", "high", "met"],
    "constraints": [
        *("name", "k", "constraint", "description", "min", "max"),
        *("mean", "lowest", "highest", "met", "kind"),
    ],
    "gains": ["name", "k", "metric", "mean", "low", "high"],
    "by_group": ["name", "k", "metric", "group", "value", "against", "mean", "low", "high", "n"],
}


def around(mean, margin=math.nan):
    return mean, mean - margin, mean + margin


def rivals(means, margin, k=8, metric="log_loss"):
    """Means whose own intervals are wide, and whose paired differences have this margin."""
    return {
        "summary": [(name, k, metric, *around(mean, 0.3)) for name, mean in means.items()],
        "differences": [
            (a, b, k, metric, *around(means[a] - means[b], margin))
            for a in means
            for b in means
            if a != b
        ],
    }


def served(targets=(), **metrics):
    return {
        "summary": [("test", None, name, *around(mean, 0)) for name, mean in metrics.items()],
        "targets": [("test", *target) for target in targets],
    }


def made_up(
    folder, study, *cells, key="p_n", values=(0.2, 0.4, 0.6, 0.8), scenario=None, swept=None
):
    """Each cell is its tables, or the text of its failure."""
    swept = swept or ([{key: value} for value in values[: len(cells)]] if cells[1:] else [{}])
    scenario = yaml.safe_dump({"study": study, **(scenario or {})}, sort_keys=False)
    writer = RunWriter(folder, Identity("made_up", "Made up", study, swept, scenario, {}, "0"))
    failures = {number: cell for number, cell in enumerate(cells) if isinstance(cell, str)}
    with writer.writing():
        for number in set(range(len(cells))) - set(failures):
            with writer.cell(number) as cell:
                for name, rows in cells[number].items():
                    table = pd.DataFrame(rows, columns=COLUMNS[name])
                    table = table.assign(n=100) if name == "summary" else table
                    cell.add(name, table.astype({"k": "Int64"}) if "k" in table else table)
        return writer.finish([], failures)
