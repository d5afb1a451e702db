"""Rivals compared on the same students: on which metric, at which length, and in what order."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from cat_sim.report.plots import Panel
from cat_sim.report.prose import Prose
from cat_sim.report.ranking import Ranking, rankings
from cat_sim.report.results import END, Results, spaced, where
from cat_sim.report.section import Section
from cat_sim.report.vocabulary import Metric

ERRORS = ("rmse", "log_loss", "pattern_accuracy", "distance")
"""What a cold start is judged by, the most telling first."""
_PREDICTIONS = ("log_loss", "accuracy", "auc", "doa")
_MAX_CELLS = 6

_say = Prose("comparison")


class Comparison:
    def __init__(self, results: Results) -> None:
        self.results, self._tests = results, results.manifest.study == "cold_start"
        self._pretests = results.manifest.study == "new_items"
        preferred: Sequence[str] = _PREDICTIONS
        if self._tests:
            # A diagnoser shows only in the log-loss.
            preferred = ("log_loss", *ERRORS) if results.has_diagnoser else ERRORS
        order = results.having([*results.asked, *preferred, *results.metrics])
        self.metrics = sorted(order, key=lambda name: name not in preferred)
        """Those that best tell the rivals apart come first."""
        self.rivals = results.summary.groupby("metric")["name"].nunique()
        """How many have each metric: a strategy with a tracker of its own may lack some."""
        cases = results.summary.drop_duplicates(["metric", "cell", "name"])["metric"].value_counts()
        self.main = max(self.metrics, key=lambda m: (bool(results.metric(m).better), cases[m]))
        self.ranked = rankings(results, self.main)
        self.lengths = sorted({k for _, k in self.ranked} - {END})
        self.k = self._main_length() if self._tests or self._pretests else END
        self.at_k = [one for one in self.ranked.values() if one.k == self.k]
        self.shown: list[Ranking] = spaced(self.at_k, _MAX_CELLS)
        """The cells that get a panel each."""
        measured = results.summary.groupby("cell")["metric"].nunique()
        self.cell = max((one.cell for one in self.at_k), key=measured.__getitem__)
        """The first cell with the most metrics, for a figure that has room for one."""

    @cached_property
    def standing(self) -> list[str]:
        """The names, by their mean place over the cells."""
        places = [(name, place) for one in self.at_k for place, name in enumerate(one.values)]
        means = pd.DataFrame(places).groupby(0, sort=False)[1].mean().sort_values(kind="stable")
        return list(dict.fromkeys([*means.index, *self.results.names]))

    def when(self, k: int) -> str:
        """Such as `after 8 items`."""
        length = None if k == END else k
        if self._pretests:
            return _say("after_answers", length)
        if not self._tests:
            return _say("from_answers", length)
        asked = where(self.results.summary, metric="test_length", k=k)["mean"]
        return _say("after_items", length, (asked < k - 1e-6).any() or self._may_stop_before(k))

    def opening(self, k: int) -> str:
        """`when`, for a sentence. It is empty where the end is all that was scored."""
        return self.when(k) if self.lengths or k != END else ""

    def rows(self, most: int, table: str = "summary", **wanted: object) -> pd.DataFrame:
        """A table's rows for the `most` leading names, each name a series."""
        rows = where(self.results.table(table), **wanted)
        rows = rows.dropna(subset="mean") if "mean" in rows else rows
        present = set(rows["name"])
        rows = where(rows, name=[name for name in self.standing if name in present][:most])
        return rows.assign(series=rows["name"])

    def by_cell(self, metric: Metric, rows: pd.DataFrame, zero: bool = False) -> list[Panel]:
        parts = ((one.cell, where(rows, cell=one.cell)) for one in self.shown)
        marks = (("", 0.0),) if zero else ()
        return [Panel(self.results.label(c), metric, part, marks) for c, part in parts if len(part)]

    def omitted(self, most: int, file: str = "summary.csv") -> str:
        """What a figure with a panel for each cell has no room for."""
        return _say("omitted", self, most, file)

    def of_one_cell(self, k: int, most: int, file: str) -> str:
        """Which students a figure of `cell` shows, and what it has no room for."""
        return _say("of_one_cell", self, k, most, file)

    def _main_length(self) -> int:
        """The middle one, of those published or else of all: at the ends, strategies are alike."""
        published = sorted({*self.results.table("published")["k"]} & {*self.lengths})
        lengths = published or [k for k in self.lengths if k] or self.lengths
        if self._tests and any(one.get("constraints") for _, one in self.results.strategies(0)):
            lengths = lengths[-1:]  # A blueprint holds for the whole test only.
        return lengths[len(lengths) // 2] if lengths else END

    def _may_stop_before(self, k: int) -> bool:
        """By the stop rules, for a run that did not measure its tests' lengths."""
        if "test_length" in self.results.metrics:
            return False
        strategies = (one for cell in self.results.cells for one in self.results.strategies(cell))
        stops = (options.get("stop") for _, options in strategies)
        return any(stop.get("length", 0) < k for stop in stops if isinstance(stop, dict))


class ComparisonSection(Section):
    """A section of a cold-start or a diagnosis study."""

    @property
    def comparison(self) -> Comparison:
        return self.results.shared(Comparison)
