"""The tables that only a cold start writes: what answers gain and save, and the use of the pool."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.arrays import Floats, Labels, blocks
from cat_sim.data.bank import Bank
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.exposure import ItemUsage
from cat_sim.metrics.tally import Tally, TallyStack
from cat_sim.studies.replication import Replication
from cat_sim.studies.tables import INTERVAL, PAIR, Row, StrategyAtK, frame

_ABILITIES = np.arange(-40, 41) / 10
"""Where the pool's information is tabulated, in standard deviations from the mean."""
_MAX_CONCEPTS = 16


def gains_table(tallies: Mapping[Row, Tally], untested: Mapping[Row, Tally]) -> pd.DataFrame:
    """Find how much better each length scores than k = 0, on the same students."""
    rows: list[tuple[Any, ...]] = []
    for (name, _, metric), before in untested.items():
        after = {
            row: tally
            for row, tally in tallies.items()
            if (row.name, row.metric) == (name, metric) and row.k != 0 and tally.count
        }
        if after and before.count:
            first, later = TallyStack.of([before]), TallyStack.of([*after.values()])
            falls = BUILT_IN[metric].better == "lower"
            gains = (first.minus(later) if falls else later.minus(first)).reshape(3, -1).T
            rows += [(*row, *gain) for row, gain in zip(after, gains, strict=True)]
    return frame(rows, [*Row._fields, *INTERVAL])


def savings_table(tallies: Mapping[Row, Tally], asked: Mapping[StrategyAtK, Tally]) -> pd.DataFrame:
    """Find how many items fewer `name` needs to match the error that `versus` has at `k`.

    `asked` has the items really asked by each k, which are fewer where a test ends before it.
    Between two scored lengths the error is taken to fall in a straight line. A figure is empty
    where the match lies outside the lengths scored.
    """
    keys: list[tuple[Any, ...]] = []
    found = [np.empty((3, 0))]
    for metric in ("log_loss", "rmse"):
        curves: dict[str, dict[int, Tally]] = defaultdict(dict)
        for row, tally in tallies.items():
            if row.metric == metric and row.k is not None and tally.count:
                curves[row.name][row.k] = tally
        ks = {name: sorted(curve) for name, curve in curves.items()}
        stacks = {name: TallyStack.of([curves[name][k] for k in ks[name]]) for name in curves}
        lengths = {name: np.array([asked[name, k].mean for k in ks[name]]) for name in curves}
        for name, versus in permutations(curves, 2):
            mean, low, high = stacks[name].minus(stacks[versus])
            needed = [_first_zeros(lengths[name], gaps) for gaps in (mean, high, low)]
            saved = lengths[versus] - needed
            matched = np.flatnonzero(~np.isnan(saved[0]))
            found.append(saved[:, matched])
            keys += [(name, versus, ks[versus][at], metric) for at in matched]
    mean, low, high = np.hstack(found)
    return frame(keys, PAIR, mean=mean, low=low, high=high)


def exposure_table(name: str, k: int | None, usage: ItemUsage, items: Labels) -> pd.DataFrame:
    table = pd.DataFrame({"name": name, "k": k, "item": items, "exposure": usage.shares})
    return table.astype({"k": "Int64"})


def replay_table(replication: Replication) -> pd.DataFrame:
    """Count the items that a replayed student of this replication could be asked, on average."""
    data, split = replication.data, replication.split
    tested, items = split.new | replication.scenario.students.returning, len(data.pool)
    askable = data.answers.sums(~split.held_out & ~split.past)[tested].mean()
    row = {"items": items, "askable": askable, "share": askable / items, "sparse": data.is_sparse}
    return pd.DataFrame([row])


def information_table(name: str, bank: Bank) -> pd.DataFrame:
    """Tabulate the pool's Fisher information on each concept, for a student equally able in all."""
    abilities, concepts = bank.mean + bank.sd * _ABILITIES, bank.concepts[:_MAX_CONCEPTS]
    squares, slope_sums = bank.slopes[:, : len(concepts)] ** 2, bank.slopes.sum(axis=1)
    parts = [
        bank.information_at(abilities[rows, None] * slope_sums + bank.intercepts) @ squares
        for rows in blocks(len(abilities), len(bank))
    ]
    return pd.DataFrame(
        {
            "name": name,
            "concept": concepts.repeat(len(abilities)),
            "ability": np.tile(abilities, len(concepts)),
            "information": np.concatenate(parts).T.ravel(),
        }
    )


def _first_zeros(lengths: Floats, gaps: Floats) -> Floats:
    """Find the length at which each column of (lengths, columns) gaps first falls to 0."""
    columns = np.arange(gaps.shape[1])
    longer = (gaps <= 0).argmax(axis=0)
    shorter = np.maximum(longer - 1, 0)
    above, below = gaps[shorter, columns], gaps[longer, columns]
    with np.errstate(divide="ignore", invalid="ignore"):
        between = lengths[shorter] + (lengths[longer] - lengths[shorter]) * above / (above - below)
    return np.where(longer > 0, between, np.where(below == 0, lengths[0], np.nan))
