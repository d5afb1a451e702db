"""From tallies to the summary, the paired differences and the items saved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise, permutations
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from cat_sim.metrics.tally import Tally

_Key = TypeVar("_Key")

INTERVAL = ["mean", "low", "high", "n"]


class Row(NamedTuple):
    """Which row of a summary."""

    name: str
    k: int | None
    metric: str


def add_tallies(total: dict[_Key, Tally], more: Mapping[_Key, Tally]) -> None:
    for key, tally in more.items():
        total[key] = total[key] + tally if key in total else tally


def frame(rows: Iterable[Iterable[Any]], columns: list[str]) -> pd.DataFrame:
    """A table whose `k` holds whole numbers even where some are empty."""
    table = pd.DataFrame([tuple(row) for row in rows], columns=columns)
    return table.astype({"k": "Int64"}) if "k" in columns else table


def summary_table(
    tallies: Mapping[Any, Tally], repeats: float = 1.0, keys: Iterable[str] = Row._fields
) -> pd.DataFrame:
    """`repeats` is how often a student was tested, on average, so that `n` counts each once."""
    rows = [
        (*key, *tally.estimate(), round(tally.sessions / repeats))
        for key, tally in tallies.items()
        if tally.sessions
    ]
    return frame(rows, [*keys, *INTERVAL])


def differences_table(tallies: Mapping[Row, Tally], repeats: float = 1.0) -> pd.DataFrame:
    """`name` minus `versus`, on the same students, for every ordered pair."""
    rivals: dict[tuple[int | None, str], dict[str, Tally]] = defaultdict(dict)
    for (name, k, metric), tally in tallies.items():
        if tally.sessions:
            rivals[k, metric][name] = tally
    rows = [
        (name, versus, k, metric, *ours.minus(theirs), round(ours.sessions / repeats))
        for (k, metric), by_name in rivals.items()
        for (name, ours), (versus, theirs) in permutations(by_name.items(), 2)
    ]
    return frame(rows, ["name", "versus", "k", "metric", *INTERVAL])


def savings_table(tallies: Mapping[Row, Tally], metrics: Iterable[str]) -> pd.DataFrame:
    """How many items fewer `name` needs to match the error that `versus` has at `k`.

    Between two scored lengths the error is taken to fall in a straight line. A figure is empty
    where the match lies outside the lengths scored.
    """
    rows = []
    for metric in metrics:
        curves: dict[str, dict[int, Tally]] = defaultdict(dict)
        for row, tally in tallies.items():
            if row.metric == metric and row.k is not None and tally.sessions:
                curves[row.name][row.k] = tally
        for (name, ours), (versus, theirs) in permutations(curves.items(), 2):
            lengths = sorted(ours)
            for k, target in theirs.items():
                mean, low, high = np.transpose([ours[n].minus(target) for n in lengths])
                saved = [k - _first_zero(lengths, gap) for gap in (mean, high, low)]
                if not np.isnan(saved[0]):
                    rows.append((name, versus, k, metric, *saved))
    return frame(rows, ["name", "versus", "k", "metric", "mean", "low", "high"])


def _first_zero(lengths: list[int], gaps: Any) -> float:
    if gaps[0] <= 0:
        return lengths[0] if gaps[0] == 0 else np.nan
    for (shorter, above), (longer, below) in pairwise(zip(lengths, gaps, strict=True)):
        if below <= 0:
            return shorter + (longer - shorter) * above / (above - below)
    return np.nan
