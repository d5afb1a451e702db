"""A run folder's tables as a report reads them, with each row tied to its cell of the sweep."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from cat_sim.config.dotted import value_at, with_value
from cat_sim.metrics import BUILT_IN
from cat_sim.metrics.platform import platform_metric
from cat_sim.report.labels import Key, parse_swept
from cat_sim.report.wording import HIGHER, LOWER, Quantity, Value, and_list
from cat_sim.runs import RunFolder, read_plan

END = -1
"""Stands for an empty `k`: the end of the test, or all of a student's answers."""

_TABLES_OF_DIFFERENCES = ("differences", "gains", "gaps", "savings")
"""The intervals of these tables are not bound by their metric's limits."""
_USUAL_COLUMNS = [
    "cell",
    "name",
    "versus",
    "k",
    "metric",
    "mean",
    "low",
    "high",
    "n",
    "met",
    "kind",
]

_T = TypeVar("_T")


class Vocabulary(NamedTuple):
    """What a kind of study calls the things that it compares, and its `k`."""

    rival: str = "Strategy"
    rivals: str = "strategies"
    k_axis: str = "Test length k (items)"
    unit: str = "student"
    """What its intervals take to be independent."""


_TERMS = {
    "diagnosis": Vocabulary("Diagnoser", "diagnosers", "Answers seen, k"),
    "new_items": Vocabulary(k_axis="Answers that each new item has had, k", unit="new item"),
}


class Results:
    """The tables, metrics and cells of a finished run. A cell is known by its number."""

    def __init__(self, run: RunFolder) -> None:
        self.run, self.manifest, self.scenario = run, run.manifest, run.scenario
        self.study, swept = run.manifest.study, run.manifest.cells
        self.terms = _TERMS.get(self.study, Vocabulary())
        self.keys = _label_keys(self.scenario, swept)
        """Each swept key that takes more than one value, by its dotted name."""
        self.has_diagnoser = bool(self.scenario.get("diagnoser")) or "diagnoser" in self.keys
        self._tables: dict[str, pd.DataFrame] = {}
        self.summary = self.table("summary").dropna(subset="mean")
        self.cells: list[int] = self.summary["cell"].unique().tolist()
        """The cells that have results."""
        self.names: list[str] = self.summary["name"].unique().tolist()
        self.metrics: list[str] = self.summary["metric"].unique().tolist()
        self.own_metrics = [name for name in self.metrics if self.metric(name).own]
        listed = self.scenario.get("metrics") or ()
        self.listed_metrics = self.having(name for name in listed if isinstance(name, str))
        """The metrics that the scenario lists by name."""

    def table(self, name: str) -> pd.DataFrame:
        """Return a table with `cell` in place of the swept keys. A missing one has no rows."""
        if name not in self._tables:
            table = self.run.find_table(name)
            empty = pd.DataFrame(columns=_USUAL_COLUMNS)
            self._tables[name] = empty if table is None else self._prepare(name, table)
        return self._tables[name]

    def value(self, cell: int, name: str, metric: str, k: int = END) -> Value | None:
        """Look up one row of the summary."""
        return self._values.get((cell, name, metric, k))

    def having(self, metrics: Iterable[str]) -> list[str]:
        """Keep those of the metrics that the summary has, once each."""
        return [name for name in dict.fromkeys(metrics) if name in self.metrics]

    def metric(self, name: str) -> Quantity:
        """Describe a metric as the manifest does, or else as the built-in of that name does."""
        about: dict[str, Any] = {"label": name}
        if known := BUILT_IN.get(name) or platform_metric(name):
            about = vars(known) | dict(zip(("lowest", "highest"), known.limits, strict=True))
        about |= self.manifest.metrics.get(name, {})
        whose = "tracker's " if self.has_diagnoser and judges_estimates(name) else ""
        return Quantity(
            whose + about["label"],
            about.get("unit") or "",
            {"lower": LOWER, "higher": HIGHER}.get(about.get("better") or "", 0),
            -math.inf if about.get("lowest") is None else about["lowest"],
            math.inf if about.get("highest") is None else about["highest"],
            bool(about.get("own")),
        )

    @cached_property
    def plan(self) -> dict[str, Any] | None:
        return read_plan(self.run.path)

    def option(self, cell: int, dotted: str) -> Any:
        """Return the value of a scenario's key in one cell, or None."""
        scenario = self.scenario  # This is the first cell's.
        for key in self.keys:
            scenario = with_value(scenario, key, parse_swept(self.manifest.cells[cell][key]))
        return value_at(scenario, dotted)

    def strategy_option(self, cell: int, dotted: str) -> dict[str, Any]:
        """Map each strategy that sets a key, such as `stop.cut`, to its value in one cell."""
        strategies = self.option(cell, "strategies") or {}
        values = {name: value_at(options, dotted) for name, options in strategies.items()}
        return {name: value for name, value in values.items() if value is not None}

    def cuts(self, cell: int) -> list[float]:
        """Return the scenario's pass-or-fail cut, or else those of the stop rules."""
        if (written := self.option(cell, "cut")) is not None:
            return [written]
        cuts = set(self.strategy_option(cell, "stop.cut").values())
        if not cuts and "classification" in self.strategy_option(cell, "stop.use").values():
            cuts = {about.get("cut") for about in self.manifest.metrics.values()} - {None}
        return sorted(cuts)

    def population(self, cell: int) -> str:
        """Name the kind of student that a cell tested, such as `replay` or `synthetic`."""
        written = self.option(cell, "population.use") or self.option(cell, "population")
        sources = (
            self.option(cell, f"data.{key}") for key in ("dataset", "responses", "synthetic")
        )
        return written if isinstance(written, str) else "replay" if any(sources) else "synthetic"

    def label(self, cell: int, keys: Iterable[str] | None = None) -> str:
        """Write a cell's swept values, such as `workers = 4`. It is empty if nothing is swept."""
        return ", ".join(self._phrases(cell, self.keys if keys is None else keys))

    def setting(self, cell: int) -> str:
        """Write the same for a sentence: `with workers = 4`."""
        return f"with {and_list(self._phrases(cell, self.keys))}" if self.keys else ""

    def among(self, cells: Sequence[int]) -> str:
        """Name some cells for a sentence, by one key if that alone picks them out."""
        swept = self.manifest.cells
        if len(cells) == len(self.cells):
            return "in every setting"
        if len(cells) == len(self.cells) - 1 > 3:
            [other] = set(self.cells) - set(cells)
            return f"in every setting but that {self.setting(other)}"
        for dotted, key in self.keys.items():
            values = dict.fromkeys(swept[cell][dotted] for cell in cells)
            if len(cells) == sum(swept[cell][dotted] in values for cell in self.cells):
                return f"with {key.phrase(*values)}"
        if len(cells) == 1:
            return self.setting(cells[0])
        return f"in {len(cells):,} of the {len(self.cells):,} settings"

    def student_names(self, rows: pd.DataFrame, by: str = "student") -> "pd.Series[str]":
        """Name the student of each row by a number, since a report is made to be passed on.

        The column `by` tells students apart. With `show_ids: true` they keep their ids.
        """
        numbers = pd.Series(pd.factorize(rows[by])[0] + 1, rows.index)
        return "Student " + (rows["student"] if self.shows_ids else numbers).astype(str)

    @property
    def shows_ids(self) -> bool:
        return self.scenario.get("show_ids") is True

    def _phrases(self, cell: int, keys: Iterable[str]) -> list[str]:
        return [self.keys[key].phrase(self.manifest.cells[cell][key]) for key in keys]

    @cached_property
    def _values(self) -> dict[tuple[int, str, str, int], Value]:
        columns = self.summary[["cell", "name", "metric", "k", "mean", "low", "high"]]
        return {row[:4]: Value(*row[4:]) for row in columns.itertuples(index=False, name=None)}

    def _prepare(self, name: str, table: pd.DataFrame) -> pd.DataFrame:
        """Number each row's cell, write an empty k as `END`, and cut intervals at their limits."""
        cells = self._cells_of(table) if self.keys else 0
        table = table.drop(columns=self.manifest.swept).assign(cell=cells)
        if "k" in table:
            table["k"] = table["k"].fillna(END).astype(int)
        if name not in _TABLES_OF_DIFFERENCES and {"metric", "low", "high"} <= set(table):
            metrics = table["metric"].map({m: self.metric(m) for m in table["metric"].unique()})
            table["low"] = table["low"].clip(lower=[metric.lowest for metric in metrics])
            table["high"] = table["high"].clip(upper=[metric.highest for metric in metrics])
        return table.drop_duplicates()

    def _cells_of(self, table: pd.DataFrame) -> list[int]:
        cells = pd.DataFrame(self.manifest.cells)
        # A float may lose its last digit on the way through a CSV file, so it is rounded.
        formats = {k: "{:.13g}".format if cells[k].dtype.kind in "iuf" else str for k in self.keys}

        def as_text(rows: pd.DataFrame) -> Iterable[tuple[str, ...]]:
            return zip(*(rows[key].fillna("").map(formats[key]) for key in formats), strict=True)

        numbers = {values: number for number, values in enumerate(as_text(cells))}
        return [numbers[values] for values in as_text(table)]


def judges_estimates(metric: str) -> bool:
    """Whether a metric is about the tracker's estimates, which no diagnoser changes."""
    known = BUILT_IN.get(metric)
    return known is not None and not {"scale", "profiles"}.isdisjoint(known.needs)


def where(table: pd.DataFrame, **wanted: Any) -> pd.DataFrame:
    """Keep the rows that have each given value, or one of a list of values."""
    kept = np.ones(len(table), bool)
    for column, value in wanted.items():
        if kept.any():  # A table that the run lacks has only the usual columns.
            kept &= table[column].isin(value if isinstance(value, list) else [value]).to_numpy()
    return table[kept]


def longest_tests(table: pd.DataFrame) -> pd.DataFrame:
    """Keep each cell's and name's rows at the end of the test, or else at its greatest k."""
    length = table["k"].replace(END, math.inf)
    return table[length == length.groupby([table["cell"], table["name"]]).transform("max")]


def value_of(row: Any) -> Value:
    return Value(row.mean, row.low, row.high)


def evenly_spaced(values: Sequence[_T], most: int) -> list[_T]:
    """Pick at most `most` values, evenly spread from the first to the last."""
    if len(values) <= most:
        return list(values)
    return [values[round(place * (len(values) - 1) / (most - 1))] for place in range(most)]


def _label_keys(scenario: dict[str, Any], cells: list[dict[str, Any]]) -> dict[str, Key]:
    """Label the keys that vary. Two that would share a label keep their dotted names."""
    values = {dotted: [*dict.fromkeys(cell[dotted] for cell in cells)] for dotted in cells[0]}
    keys = {dotted: Key.of(dotted, scenario, its) for dotted, its in values.items() if its[1:]}
    uses = Counter(key.label for key in keys.values())
    return {
        dotted: replace(key, label=dotted) if uses[key.label] > 1 else key
        for dotted, key in keys.items()
    }
