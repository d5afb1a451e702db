"""The report of a study of new items: how many answers they need, and who should give them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd

from cat_sim.metrics.new_items import PARAMETER_METRICS
from cat_sim.report import plots, tables
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.constraints import Constraints
from cat_sim.report.parts import Chart, Entry, Part, Table
from cat_sim.report.plots import Panel
from cat_sim.report.prose import Prose
from cat_sim.report.published import Published
from cat_sim.report.ranking import MAX_TOLD, opening
from cat_sim.report.results import END, spaced, value_of, where
from cat_sim.report.rivals import Differences, EveryMetric, Standings
from cat_sim.report.vocabulary import Value

CLOSE = 0.01
"""An item whose log-loss is within this of a well-known one's has had enough answers."""

_say = Prose("new_items")


class Enough(NamedTuple):
    """The least k from which on one strategy's new items are close to well known."""

    name: str
    k: int
    """The largest that was scored, if none is `reached`."""
    reached: bool
    gap: Value
    students: Value | None


class AnswersNeeded(Standings):
    def findings(self) -> Iterator[str]:
        results, comparison = self.results, self.comparison
        cells = [cell for cell in spaced(results.cells, MAX_TOLD) if self._enough(cell)]
        for cell in cells:
            groups: dict[tuple[int, bool], list[Enough]] = {}
            for one in self._enough(cell):
                groups.setdefault((one.k, one.reached), []).append(one)
            yield _say("needed", results.setting(cell), [*groups.values()])
        for cell in cells[:1]:
            first, metric = self._enough(cell)[0], results.metric("log_loss")
            known = results.value(cell, first.name, "log_loss")
            gaps = self._gaps(cell, first.name)
            blank = next(map(value_of, where(gaps, k=0).itertuples()), None)
            yield _say("meaning", results, cell, metric, CLOSE, known, first, blank)
        if results.metric(comparison.main).better and (results.names[1:] or not cells):
            yield from opening(results, comparison.at_k, comparison.when(comparison.k))

    def parts(self) -> Iterator[Part]:
        results, comparison = self.results, self.comparison
        yield from self._curve() if comparison.main == "log_loss" else ()
        yield from self._table()
        yield from self.table_by_k()
        for name in results.having([comparison.main, "students_needed"]):
            yield from self.against_k(name) if name != "log_loss" else ()
        yield from self.sweeps(results.having([comparison.main, "students_needed"]))

    def _curve(self) -> Iterator[Chart]:
        """Items differ far more than calibrations do, so the bands are those of the gaps."""
        results, comparison, metric = self.results, self.comparison, self.results.metric("log_loss")
        rows = comparison.rows(MAX_SERIES, "gaps", metric="log_loss")
        known = where(results.summary, metric="log_loss", k=END).set_index(["cell", "name"])["mean"]
        level = known[pd.MultiIndex.from_frame(rows[["cell", "name"]])].to_numpy()
        rows = rows.assign(
            x=rows["k"], **{end: rows[end] + level for end in ("mean", "low", "high")}
        )
        panels = [
            Panel(results.label(one.cell), metric, part, (("well known", known[one.cell].min()),))
            for one in comparison.shown
            if len(part := where(rows, cell=one.cell))
        ]
        caption = _say("caption", rows, comparison.omitted(MAX_SERIES))
        draw = partial(plots.lines, panels, results.words.k_axis)
        yield Chart("log_loss_by_k", _say("title"), caption, draw)

    def _table(self) -> Iterator[Table]:
        results = self.results
        students, gap = results.metric("students_needed"), results.metric("log_loss").gap
        rows = [
            [
                Entry(results.label(cell)),
                Entry(one.name),
                Entry(f"{'' if one.reached else 'over '}{one.k:,}"),
                tables.entry(students, one.students),
                tables.entry(gap, one.gap),
            ]
            for cell in results.cells
            for one in self._enough(cell)
        ]
        if rows:
            header = ["", results.words.who, "Answers", "Students", "Log-loss above well known"]
            caption = _say("table_caption", CLOSE)
            yield tables.bounded(_say("table_title"), caption, header, rows, 2, "gaps.csv")

    def _gaps(self, cell: int, name: str) -> pd.DataFrame:
        return where(self.results.table("gaps"), cell=cell, name=name, metric="log_loss")

    def _enough(self, cell: int) -> list[Enough]:
        """Of each strategy, the one that needs the fewest answers first."""
        found = []
        for name in self.comparison.standing:
            if len(gaps := self._gaps(cell, name).sort_values("k")):
                close = gaps[gaps["mean"][::-1].cummax()[::-1] <= CLOSE]
                row = next((close if len(close) else gaps[-1:]).itertuples())
                k = int(str(row.k))
                students = self.results.value(cell, name, "students_needed", k)
                found.append(Enough(name, k, len(close) > 0, value_of(row), students))
        return sorted(found, key=lambda one: (not one.reached, one.k))


class Parameters(Standings):
    heading = "The new items' parameters"

    def applies(self) -> bool:
        return bool(self.results.having(PARAMETER_METRICS))

    def parts(self) -> Iterator[Part]:
        for name in self.results.having(PARAMETER_METRICS):
            yield from self.against_k(name) if name != self.comparison.main else ()


SECTIONS = (AnswersNeeded, Published, Differences, Parameters, Constraints, EveryMetric)
