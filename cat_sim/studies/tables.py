"""The tables that several studies write: the summary, paired differences and constraints."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise, permutations, zip_longest
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from cat_sim.config.loading import Cell
from cat_sim.engine.audit import AuditResult
from cat_sim.engine.exposure import ExposureCounts
from cat_sim.errors import note
from cat_sim.metrics.tally import Tally, TallyStack, means_and_intervals
from cat_sim.metrics.tested import Tested

INTERVAL = ["mean", "low", "high"]
PAIR = ["name", "versus", "k", "metric"]
TIMINGS = ["name", "replication", "stage", "seconds"]
_FIGURES = ["min", "max", "mean", "lowest", "highest", "met"]

_Key = TypeVar("_Key")
_Sum = TypeVar("_Sum", bound=Any)


class Row(NamedTuple):
    """The key of a summary's row."""

    name: str
    k: int | None
    metric: str


class Totals(dict[_Key, _Sum]):
    """A running sum for each key."""

    def add(self, key: _Key, value: _Sum) -> None:
        self[key] = self[key] + value if key in self else value

    def add_all(self, more: Mapping[_Key, _Sum]) -> None:
        for key, value in more.items():
            self.add(key, value)


NamedTable = tuple[str, pd.DataFrame]
StrategyAtK = tuple[str, int | None]
Audits = Totals[StrategyAtK, AuditResult]


def frame(rows: Iterable[Iterable[Any]], columns: Sequence[str], **more: Any) -> pd.DataFrame:
    """Make a table from rows and `more` columns. Its `k` is whole even where some are empty."""
    values: Any = list(zip(*rows, strict=True)) or [()] * len(columns)
    table: dict[str, Any] = dict(zip(columns, map(list, values), strict=True))
    if "k" in table:
        table["k"] = pd.array(table["k"], "Int64")
    return pd.DataFrame(table | more)


def summary_table(
    tallies: Mapping[Any, Tally], repeats: float = 1.0, keys: Sequence[str] = Row._fields
) -> pd.DataFrame:
    """Make a row for each tally.

    `repeats` is how often a student was tested, on average, so that `n` counts each student once.
    """
    counted = {key: tally for key, tally in tallies.items() if tally.count}
    mean, low, high = means_and_intervals([*counted.values()], repeats)
    n = [round(tally.count / repeats) for tally in counted.values()]
    return frame(counted, keys, mean=mean, low=low, high=high, n=n)


def differences_table(tallies: Mapping[Row, Tally], repeats: float = 1.0) -> pd.DataFrame:
    """Subtract `versus` from `name`, on the same students, for every ordered pair."""
    comparable: dict[tuple[int | None, str], dict[str, Tally]] = defaultdict(dict)
    for (name, k, metric), tally in tallies.items():
        if tally.count and tally.can_pair:
            comparable[k, metric][name] = tally
    keys: list[tuple[Any, ...]] = []
    found = [np.empty((4, 0))]
    for (k, metric), by_name in comparable.items():
        if len(by_name) > 1:
            stack, others = TallyStack.of([*by_name.values()]), ~np.eye(len(by_name), dtype=bool)
            n = np.repeat([tally.count / repeats for tally in by_name.values()], len(others) - 1)
            found.append(np.vstack([stack.minus(stack)[:, others], np.rint(n)]))
            keys += [(*pair, k, metric) for pair in permutations(by_name, 2)]
    mean, low, high, n = np.hstack(found)
    return frame(keys, PAIR, mean=mean, low=low, high=high, n=n.astype(int))


def published_table(cell: Cell, summary: pd.DataFrame) -> pd.DataFrame:
    """Set the published figures that the scenario lists for this cell beside the run's own."""
    rows = [
        (row.name, k, row.metric, value)
        for row in (cell.scenario.published.values if cell.scenario.published else [])
        if all(cell.swept.get(key, wanted) == wanted for key, wanted in row.where.items())
        for k, value in zip_longest(row.k, row.value)
    ]
    published = frame(rows, [*Row._fields, "published"])
    return published.merge(summary, on=[*Row._fields]) if rows else published


def estimate_columns(tested: Tested, **first: np.ndarray) -> dict[str, np.ndarray]:
    """Make the columns `NAME.CONCEPT` of a session log: those of `first`, then the estimates."""
    tables = {**first, "estimate": tested.estimate, "standard_error": tested.standard_error}
    if "ability" not in tested.lacking:
        tables["ability"] = tested.ability
    return {
        f"{name}.{concept}": table[:, at]
        for name, table in tables.items()
        for at, concept in enumerate(tested.pool.concepts)
    }


def passed_column(tested: Tested, has_cut: bool) -> dict[str, Any]:
    """Make the column `passed` of a session log, if there is a cut on the tracker's scale."""
    decides = has_cut and "scale" not in tested.lacking
    return {"passed": tested.passed.all(axis=1)} if decides else {}


def constraints_table(audits: Audits, repeats: float = 1.0) -> pd.DataFrame:
    """Make a row for each constraint and cap, and for a form or a length that some test breaks.

    Whatever is broken gets a note too.
    """
    rows: list[tuple[object, ...]] = []
    for (name, k), audit in audits.items():
        rows += [(name, k, *row) for row in _constraint_rows(name, audit, repeats)]
        if audit.exposed is not None:
            rows += [(name, k, *row) for row in _cap_rows(name, audit.exposed, repeats)]
    table = frame(rows, ["name", "k", "constraint", "description", *_FIGURES, "n", "kind"])
    return table.astype(dict.fromkeys(_FIGURES, float) | {"n": int}) if rows else table


def _constraint_rows(name: str, audit: AuditResult, repeats: float) -> Iterator[tuple[object, ...]]:
    for one in audit.promises:
        if one.kind == "constraint" or one.kept < one.tests:
            bounds = one.low, one.high if np.isfinite(one.high) else None
            seen = one.total / one.tests, one.lowest, one.highest, one.kept / one.tests
            yield one.label, one.description, *bounds, *seen, round(one.tests / repeats), one.kind
    if broken := audit.broken:
        worst = min(broken, key=lambda one: one.kept / one.tests)
        others = f", and some break {len(broken) - 1:,} more" if len(broken) > 1 else ""
        note(
            f"{name} breaks a constraint in {1 - worst.kept / worst.tests:.1%} of its tests: "
            f"{worst.description}{others}."
        )


def _cap_rows(name: str, counts: ExposureCounts, repeats: float) -> Iterator[tuple[object, ...]]:
    """Describe the items' exposure rates. `met` is 1 or 0, for all the tests together."""
    cap, cuts = counts.exposure.max, counts.exposure.bands
    shares, within = counts.shares, counts.within_cap(repeats)
    items = np.ones(len(counts.included), bool)
    scopes = [("", 0, items)]
    # Items that a constraint includes break any cap, and must not hide how the others fare.
    if counts.included.any() and not counts.included.all():
        items = ~counts.included
        scopes.append((", items that are not included", 0, items))
    for band, (low, high) in enumerate(pairwise([None, *cuts, None]) if cuts else (), 1):
        edges = {"from": low, "below": high}
        words = " and ".join(f"{word} {cut:g}" for word, cut in edges.items() if cut is not None)
        scopes.append((f", ability {words}", band, items))
    for scope, band, items in scopes:
        if students := counts.students[band]:
            seen, met = shares[band, items], within[band, items].all()
            about = f"exposure{scope}", f"no item for more than {100 * cap:g}% of students{scope}"
            n = round(students / repeats)
            yield *about, 0, cap, seen.mean(), seen.min(), seen.max(), met, n, "cap"
    if not within.all():
        among = "all students" if not within[0].all() else "the students in one band of ability"
        peak = shares[0].max() if not within[0].all() else shares[~within].max()
        note(f"The exposure cap of {name} does not hold: an item reaches {peak:.0%} of {among}.")
