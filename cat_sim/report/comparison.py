"""Rivals compared on the same students: on which metric, at which length, and in what order."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from cat_sim.report.plots import Marks, Subplot
from cat_sim.report.ranking import rankings
from cat_sim.report.results import END, Results, evenly_spaced, where
from cat_sim.report.wording import Quantity, count, left_out, paragraph, sentence

ERRORS = ("rmse", "log_loss", "pattern_accuracy", "distance")
"""What a cold start is judged by, with the most telling first."""
_PREDICTIONS = ("log_loss", "accuracy", "auc", "doa")
_MAX_CELLS = 6


class RivalComparison:
    """The choices that every chapter of a cold start, a diagnosis or a study of new items shares.

    Attributes:
        metrics: All the run's metrics. Those that best tell the rivals apart come first.
        main: The metric that ranks the rivals.
        rankings: The ranking on it, for each cell and k.
        lengths: The values of k that were scored, without `END`.
        k: The one of them that the findings are about, or `END`.
        at_k: Each cell's ranking at that k.
        shown: The cells that get a panel each.
        cell: The first cell with the most metrics, for a figure that has room for one.
    """

    def __init__(self, results: Results) -> None:
        self.results, summary = results, results.summary
        preferred: Sequence[str] = _PREDICTIONS
        if results.study == "cold_start":
            # A diagnoser shows only in the log-loss.
            preferred = ("log_loss", *ERRORS) if results.has_diagnoser else ERRORS
        order = results.having([*results.listed_metrics, *preferred, *results.metrics])
        self.metrics = sorted(order, key=lambda name: name not in preferred)
        # A strategy with a tracker of its own may lack a metric, which then gives way to another.
        cases = summary.drop_duplicates(["metric", "cell", "name"])["metric"].value_counts()
        self.main = max(self.metrics, key=lambda m: (bool(results.metric(m).better), cases[m]))
        self.rankings = rankings(results, self.main)
        self.lengths = sorted({k for _, k in self.rankings} - {END})
        self.k = END if results.study == "diagnosis" else self._main_length()
        self.at_k = [one for one in self.rankings.values() if one.k == self.k]
        self.shown = evenly_spaced([one.cell for one in self.at_k], _MAX_CELLS)
        measured = summary.groupby("cell")["metric"].nunique()
        self.cell = max((one.cell for one in self.at_k), key=measured.__getitem__)

    @cached_property
    def order(self) -> list[str]:
        """The names, sorted by their mean place over the cells."""
        places = [(name, place) for one in self.at_k for place, name in enumerate(one.values)]
        means = pd.DataFrame(places).groupby(0, sort=False)[1].mean().sort_values(kind="stable")
        return list(dict.fromkeys([*means.index, *self.results.names]))

    def when(self, k: int) -> str:
        """Put a k in words, such as `after 8 items`."""
        if self.results.study == "diagnosis":
            return "from all answers" if k == END else f"from {count(k, 'answer')}"
        if self.results.study == "new_items":
            answers = f"after {count(k, 'answer')} to each new item"
            return "once the new items are well known" if k == END else answers
        if k == END:
            return "at the end of the test"
        return f"after {'at most ' if self._stops_before(k) else ''}{count(k, 'item')}"

    def opening(self, k: int) -> str:
        """Return `when` for a sentence, or nothing where the end is all that was scored."""
        return self.when(k) if self.lengths or k != END else ""

    def rows(self, most: int, table: str = "summary", **wanted: object) -> pd.DataFrame:
        """Select a table's rows for the `most` leading names, with each name as a series."""
        rows = where(self.results.table(table), **wanted)
        rows = rows.dropna(subset="mean") if "mean" in rows else rows
        present = set(rows["name"])
        rows = where(rows, name=[name for name in self.order if name in present][:most])
        return rows.assign(series=rows["name"])

    def panels_by_cell(
        self, metric: Quantity, rows: pd.DataFrame, marks: Marks = ()
    ) -> list[Subplot]:
        parts = ((cell, where(rows, cell=cell)) for cell in self.shown)
        return [
            Subplot(self.results.label(c), metric, part, marks) for c, part in parts if len(part)
        ]

    def omitted(self, most: int, file: str = "summary.csv", cells: int | None = None) -> str:
        """Say what a figure of `most` names and of `cells` cells, or else those shown, omits."""
        results = self.results
        return paragraph(
            left_out(cells or len(self.shown), len(results.cells), "settings", file),
            left_out(most, len(self.order), results.terms.rivals, file, "the leading "),
        )

    def one_cell_caption(self, k: int, most: int, file: str) -> str:
        """Say which students a figure of `cell` shows, and what it omits."""
        students = sentence(self.when(k), self.results.setting(self.cell))
        return paragraph(students, self.omitted(most, file, cells=1))

    def _main_length(self) -> int:
        """Pick the middle length, since strategies are alike at the shortest and the longest.

        Lengths with a published value go first.
        """
        published = sorted({*self.results.table("published")["k"]} & {*self.lengths})
        lengths = published or [k for k in self.lengths if k] or self.lengths
        has_blueprint = any(self.results.strategy_option(0, "constraints").values())
        if has_blueprint and self.results.study == "cold_start":
            lengths = lengths[-1:]  # A blueprint holds for the whole test only.
        return lengths[len(lengths) // 2] if lengths else END

    def _stops_before(self, k: int) -> bool:
        """Whether some tests end before k: by their lengths, or else by their stop rules."""
        results = self.results
        if "test_length" in results.metrics:
            return bool(
                (where(results.summary, metric="test_length", k=k)["mean"] < k - 1e-6).any()
            )
        stops = (
            s for cell in results.cells for s in results.strategy_option(cell, "stop").values()
        )
        return any(stop.get("length", 0) < k for stop in stops if isinstance(stop, dict))


def intervals_caption(rows: pd.DataFrame) -> str:
    if rows["low"].isna().all():
        return "There are too few students for intervals."
    return "95% intervals are shown."
