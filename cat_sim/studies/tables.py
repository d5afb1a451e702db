"""From tallies to the summary, the paired differences and the items saved."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import permutations
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.tally import Stack, Tally, estimates

_Key = TypeVar("_Key")
_Sum = TypeVar("_Sum", bound=Any)

INTERVAL = ["mean", "low", "high", "n"]


class Row(NamedTuple):
    """Which row of a summary."""

    name: str
    k: int | None
    metric: str


def add_tallies(total: dict[_Key, _Sum], more: Mapping[_Key, _Sum]) -> None:
    for key, tally in more.items():
        total[key] = total[key] + tally if key in total else tally


def as_replication(
    tallies: Mapping[_Key, Tally], number: int, replications: int
) -> dict[_Key, Tally]:
    """For a study whose replications each have a calibration that all their students share."""
    return {key: tally.as_replication(number, replications) for key, tally in tallies.items()}


def frame(rows: Iterable[Iterable[Any]], columns: list[str]) -> pd.DataFrame:
    """A table whose `k` holds whole numbers even where some are empty."""
    table = pd.DataFrame([tuple(row) for row in rows], columns=columns)
    return table.astype({"k": "Int64"}) if "k" in columns else table


def summary_table(
    tallies: Mapping[Any, Tally], repeats: float = 1.0, keys: Iterable[str] = Row._fields
) -> pd.DataFrame:
    """`repeats` is how often a student was tested, on average, so that `n` counts each once."""
    counted = {key: tally for key, tally in tallies.items() if tally.sessions}
    mean, low, high = estimates([*counted.values()], repeats)
    n = [round(tally.sessions / repeats) for tally in counted.values()]
    return frame(counted, [*keys]).assign(mean=mean, low=low, high=high, n=n)


def differences_table(tallies: Mapping[Row, Tally], repeats: float = 1.0) -> pd.DataFrame:
    """`name` minus `versus`, on the same students, for every ordered pair."""
    rivals: dict[tuple[int | None, str], dict[str, Tally]] = defaultdict(dict)
    for (name, k, metric), tally in tallies.items():
        if tally.sessions and tally.pairs:
            rivals[k, metric][name] = tally
    keys: list[tuple[Any, ...]] = []
    found = [np.empty((4, 0))]
    for (k, metric), by_name in rivals.items():
        if len(by_name) > 1:
            stack, others = Stack.of([*by_name.values()]), ~np.eye(len(by_name), dtype=bool)
            n = np.repeat([tally.sessions / repeats for tally in by_name.values()], len(others) - 1)
            found.append(np.vstack([stack.minus(stack)[:, others], np.rint(n)]))
            keys += [(*pair, k, metric) for pair in permutations(by_name, 2)]
    mean, low, high, n = np.hstack(found)
    table = frame(keys, ["name", "versus", "k", "metric"])
    return table.assign(mean=mean, low=low, high=high, n=n.astype(int))


def gains_table(tallies: Mapping[Row, Tally], untested: Mapping[Row, Tally]) -> pd.DataFrame:
    """How much better each length scores than k = 0, on the same students."""
    rows: list[tuple[Any, ...]] = []
    for (name, _, metric), before in untested.items():
        after = {
            row: tally
            for row, tally in tallies.items()
            if (row.name, row.metric) == (name, metric) and row.k != 0 and tally.sessions
        }
        if after and before.sessions:
            first, later = Stack.of([before]), Stack.of([*after.values()])
            falls = BUILT_IN[metric].better == "lower"
            gains = (first.minus(later) if falls else later.minus(first)).reshape(3, -1).T
            rows += [(*row, *gain) for row, gain in zip(after, gains, strict=True)]
    return frame(rows, [*Row._fields, *INTERVAL[:3]])


def savings_table(
    tallies: Mapping[Row, Tally], metrics: Iterable[str], asked: Mapping[tuple[str, Any], Tally]
) -> pd.DataFrame:
    """How many items fewer `name` needs to match the error that `versus` has at `k`.

    `asked` has the items really asked by each k, which are fewer where a test ends before it.
    Between two scored lengths the error is taken to fall in a straight line. A figure is empty
    where the match lies outside the lengths scored.
    """
    keys: list[tuple[Any, ...]] = []
    found = [np.empty((3, 0))]
    for metric in metrics:
        curves: dict[str, dict[int, Tally]] = defaultdict(dict)
        for row, tally in tallies.items():
            if row.metric == metric and row.k is not None and tally.sessions:
                curves[row.name][row.k] = tally
        ks = {name: sorted(curve) for name, curve in curves.items()}
        stacks = {name: Stack.of([curves[name][k] for k in ks[name]]) for name in curves}
        lengths = {name: np.array([asked[name, k].mean for k in ks[name]]) for name in curves}
        for name, versus in permutations(curves, 2):
            mean, low, high = stacks[name].minus(stacks[versus])
            saved = lengths[versus] - [
                _first_zeros(lengths[name], gap) for gap in (mean, high, low)
            ]
            matched = np.flatnonzero(~np.isnan(saved[0]))
            found.append(saved[:, matched])
            keys += [(name, versus, ks[versus][at], metric) for at in matched]
    mean, low, high = np.hstack(found)
    return frame(keys, ["name", "versus", "k", "metric"]).assign(mean=mean, low=low, high=high)


def _first_zeros(lengths: Floats, gaps: Floats) -> Floats:
    """For each column of (lengths, targets) gaps, the length at which it first reaches 0."""
    targets = np.arange(gaps.shape[1])
    longer = (gaps <= 0).argmax(axis=0)
    shorter = np.maximum(longer - 1, 0)
    above, below = gaps[shorter, targets], gaps[longer, targets]
    with np.errstate(divide="ignore", invalid="ignore"):
        between = lengths[shorter] + (lengths[longer] - lengths[shorter]) * above / (above - below)
    return np.where(longer > 0, between, np.where(below == 0, lengths[0], np.nan))
