"""A run folder's tables, with each row tied to its cell of the sweep."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from cat_sim.metrics import built_in
from cat_sim.metrics.platform import platform_metric
from cat_sim.report.keys import Key, parsed, replaced_at
from cat_sim.report.vocabulary import HIGHER, LOWER, WORDS, Metric, Value, Words, joined
from cat_sim.runs import RunFolder, read_plan

END = -1
"""Stands for an empty `k`: the end of the test, or all of a student's answers."""

_Shared = TypeVar("_Shared")

_ESTIMATES = frozenset({"scale", "profiles"})
"""A metric that needs one of these reads the tracker's estimates."""
_DIFFERENCES = ("differences", "gains", "gaps", "savings")
"""The intervals of these tables are not bound by their metric's limits."""
_NO_ROWS = ["cell", "name", "versus", "k", "metric", "mean", "low", "high", "n", "met", "verdict"]


class Results:
    def __init__(self, run: RunFolder) -> None:
        self.run, self.manifest, self.scenario = run, run.manifest, run.scenario
        cells = self.manifest.cells
        self.keys = [key for key in self.manifest.swept if len({c[key] for c in cells}) > 1]
        """The swept keys that take more than one value."""
        self._tables: dict[str, pd.DataFrame] = {}
        self.described: dict[str, dict[str, Any]] = self.manifest.metrics
        """What the folder says of each metric. One from the first release says nothing."""
        self.has_diagnoser = bool(self.scenario.get("diagnoser")) or "diagnoser" in self.keys
        self._keys: dict[str, Key] = {}
        self._shared: dict[object, Any] = {}
        self.summary = self.table("summary").dropna(subset="mean")
        self.cells: list[int] = self.summary["cell"].unique().tolist()
        """The numbers of the cells that have results."""
        self.names: list[str] = self.summary["name"].unique().tolist()
        self.metrics: list[str] = self.summary["metric"].unique().tolist()
        self.words = WORDS.get(self.manifest.study, Words())
        self.asked = self.having(
            m for m in self.scenario.get("metrics") or () if isinstance(m, str)
        )
        """The metrics that the scenario lists by name."""

    def table(self, name: str) -> pd.DataFrame:
        """With `cell` in place of the swept keys. A table that the run lacks has no rows."""
        if name not in self._tables:
            present = name in self.run.tables
            self._tables[name] = self._read(name) if present else pd.DataFrame(columns=_NO_ROWS)
        return self._tables[name]

    def shared(self, make: Callable[["Results"], _Shared]) -> _Shared:
        """`make(self)`, made once for all the sections that ask for it."""
        if make not in self._shared:
            self._shared[make] = make(self)
        return self._shared[make]

    def metric(self, name: str) -> Metric:
        """A metric's label, unit, direction and limits."""
        if not (stored := self._description(name)):
            return Metric(name)
        whose = "tracker's " * (self.has_diagnoser and self.judges_estimates(name))
        return Metric(
            whose + stored["label"],
            stored.get("unit") or "",
            {"lower": LOWER, "higher": HIGHER}.get(stored.get("better") or "", 0),
            -math.inf if stored.get("lowest") is None else stored["lowest"],
            math.inf if stored.get("highest") is None else stored["highest"],
            bool(stored.get("own")),
        )

    def plain_label(self, name: str) -> str:
        """Without saying whose the metric is."""
        return self._description(name).get("label", name)

    def judges_estimates(self, name: str) -> bool:
        """Whether a metric is about the tracker's estimates, which no diagnoser changes."""
        known = built_in(name)
        return known is not None and not _ESTIMATES.isdisjoint(known.needs)

    def scenario_of(self, cell: int) -> dict[str, Any]:
        """The stored scenario is the first cell's."""
        scenario = self.scenario
        for key in self.keys:
            scenario = replaced_at(scenario, key, parsed(self.manifest.cells[cell][key]))
        return scenario

    def strategies(self, cell: int) -> list[tuple[str, dict[str, Any]]]:
        """Each strategy's label and options."""
        listed = self.scenario_of(cell).get("strategies") or {}
        return [(name, options) for name, options in listed.items() if isinstance(options, dict)]

    def having(self, metrics: Iterable[str]) -> list[str]:
        return [name for name in dict.fromkeys(metrics) if name in self.metrics]

    def value(self, cell: int, name: str, metric: str, k: int = END) -> Value | None:
        return self._values.get((cell, name, metric, k))

    def key(self, dotted: str) -> Key:
        """A key of the scenario, in words."""
        if dotted not in self._keys:
            values = dict.fromkeys(cell[dotted] for cell in self.manifest.cells if dotted in cell)
            self._keys[dotted] = Key.of(dotted, self.scenario, list(values))
        return self._keys[dotted]

    def label(self, cell: int, keys: Sequence[str] | None = None) -> str:
        """A cell's swept values, such as `3 students a second`. Empty where nothing is swept."""
        return ", ".join(self._phrases(cell, self.keys if keys is None else keys))

    def setting(self, cell: int) -> str:
        """The same, for a sentence: `with 3 students a second`."""
        return f"with {joined(self._phrases(cell, self.keys))}" if self.keys else ""

    def among(self, cells: Sequence[int]) -> str:
        """Some cells, for a sentence: by one key where that alone picks them out."""
        swept = self.manifest.cells
        if len(cells) == len(self.cells):
            return "in every setting"
        if len(cells) == len(self.cells) - 1 > 3:
            [other] = set(self.cells) - set(cells)
            return f"in every setting but that {self.setting(other)}"
        for key in self.keys:
            values = dict.fromkeys(swept[cell][key] for cell in cells)
            if len(cells) == sum(swept[cell][key] in values for cell in self.cells):
                return f"with {self.key(key).phrase(*values)}"
        if len(cells) == 1:
            return self.setting(cells[0])
        return f"in {len(cells):,} of the {len(self.cells):,} settings"

    def _description(self, name: str) -> dict[str, Any]:
        if name in self.described or not (known := built_in(name) or platform_metric(name)):
            return self.described.get(name, {})
        lowest, highest = known.limits
        return vars(known) | {"lowest": lowest, "highest": highest}

    def _phrases(self, cell: int, keys: Sequence[str]) -> list[str]:
        return [self.key(key).phrase(self.manifest.cells[cell][key]) for key in keys]

    @cached_property
    def plan(self) -> dict[str, Any] | None:
        return read_plan(self.run.path)

    @cached_property
    def _values(self) -> dict[tuple[int, str, str, int], Value]:
        columns = self.summary[["cell", "name", "metric", "k", "mean", "low", "high"]]
        return {row[:4]: Value(*row[4:]) for row in columns.itertuples(index=False, name=None)}

    def _read(self, name: str) -> pd.DataFrame:
        table, swept = self.run.table(name), self.manifest.swept
        numbers: Any = 0
        if self.keys:
            cells = pd.DataFrame(self.manifest.cells)
            texts = {key for key in self.keys if cells[key].dtype.kind not in "iuf"}

            def comparable(rows: pd.DataFrame) -> Iterable[tuple[str, ...]]:
                # A float may lose its last digit on the way through a CSV.
                columns = (
                    rows[key].fillna("").map(str if key in texts else "{:.13g}".format)
                    for key in self.keys
                )
                return zip(*columns, strict=True)

            places = {values: number for number, values in enumerate(comparable(cells))}
            numbers = [places[values] for values in comparable(table)]
        table = table.drop(columns=swept).assign(cell=numbers)
        if "k" in table:
            table["k"] = table["k"].fillna(END).astype(int)
        if name not in _DIFFERENCES and {"metric", "low", "high"} <= set(table):
            known = {one: self.metric(one) for one in table["metric"].unique()}
            described = table["metric"].map(known)
            table["low"] = table["low"].clip(lower=[one.lowest for one in described])
            table["high"] = table["high"].clip(upper=[one.highest for one in described])
        return table.drop_duplicates()


def where(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """The rows that have each given value, or one of a list of values."""
    for column, value in wanted.items():
        table = table[table[column].isin(value if isinstance(value, list) else [value])]
    return table


def of_longest_tests(table: pd.DataFrame) -> pd.DataFrame:
    """For each cell and name, the rows at the end of the test, or else at its greatest k."""
    length = table["k"].replace(END, math.inf)
    return table[length == length.groupby([table["cell"], table["name"]]).transform("max")]


def value_of(row: Any) -> Value:
    return Value(row.mean, row.low, row.high)


def spaced(values: Sequence[Any], most: int) -> list[Any]:
    """At most `most` values, evenly spread from the first to the last."""
    if len(values) <= most:
        return list(values)
    return [values[round(place * (len(values) - 1) / (most - 1))] for place in range(most)]
