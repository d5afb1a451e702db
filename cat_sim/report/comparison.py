"""What the two clock-free studies share: rivals, compared on the same students."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import pandas as pd

from cat_sim.report import plots, tables
from cat_sim.report.canvas import MOST_SERIES
from cat_sim.report.parts import Chart, Entry, Table, left_out, sentences
from cat_sim.report.plots import MOST_DOTS, MOST_PANELS, Panel
from cat_sim.report.ranking import MOST_TOLD, Ranking, opened, overall, rankings
from cat_sim.report.results import END, Results, spaced, where
from cat_sim.report.sweeps import MOST_KEYS, against_key
from cat_sim.report.vocabulary import Metric, capital, joined, metric, quoted

_MOST_CELLS = 6


class Comparison:
    """A subclass names its rivals, and says at which `k` they are mainly compared."""

    who: str
    plural: str
    k_axis: str

    def __init__(self, results: Results, preferred: Sequence[str]) -> None:
        self.results = results
        asked = results.having(results.scenario.get("metrics") or [])
        order = results.having([*asked, *preferred, *results.metrics])
        self.metrics = sorted(order, key=lambda name: name not in preferred)
        """Those that best tell the rivals apart come first."""
        self.main = next((name for name in self.metrics if metric(name).better), self.metrics[0])
        self.ranked = rankings(results, self.main)
        self.lengths = sorted({k for _, k in self.ranked} - {END})
        self.k = self.main_length()
        self.at_k = [one for one in self.ranked.values() if one.k == self.k]
        self.shown: list[Ranking] = spaced(self.at_k, _MOST_CELLS)
        """The cells that get a panel each."""

    def main_length(self) -> int:
        raise NotImplementedError

    def when(self, k: int) -> str:
        """Such as `after 8 items`."""
        raise NotImplementedError

    @cached_property
    def standing(self) -> list[str]:
        """The names, by their mean place over the cells."""
        places = [(name, place) for one in self.at_k for place, name in enumerate(one.values)]
        means = pd.DataFrame(places).groupby(0, sort=False)[1].mean().sort_values(kind="stable")
        return list(dict.fromkeys([*means.index, *self.results.names]))

    def rows(self, most: int, table: str = "summary", **wanted: object) -> pd.DataFrame:
        """A table's rows for the `most` leading names, each name a series."""
        rows = where(self.results.table(table), **wanted).dropna(subset="mean")
        present = set(rows["name"])
        rows = where(rows, name=[name for name in self.standing if name in present][:most])
        return rows.assign(series=rows["name"])

    def omitted(self, most: int, file: str = "summary.csv") -> str:
        return sentences(
            left_out(len(self.shown), len(self.results.cells), "settings", file),
            left_out(most, len(self.standing), self.plural, file, "the leading "),
        )

    def headline(self) -> Iterator[str]:
        """Where the finding tells a few cells one by one, what they add up to."""
        if 1 < len(self.at_k) <= MOST_TOLD and all(one.leads for one in self.at_k):
            yield opened(self.when(self.k) if self.k != END else "", text=overall(self.at_k))

    def by_cell(self, measure: Metric, rows: pd.DataFrame, zero: bool = False) -> list[Panel]:
        parts = ((one.cell, where(rows, cell=one.cell)) for one in self.shown)
        marks = (("", 0.0),) if zero else ()
        return [
            Panel(self.results.label(c), measure, part, marks) for c, part in parts if len(part)
        ]

    def against_k(self, name: str) -> Iterator[Chart]:
        rows, measure = self.rows(MOST_SERIES, metric=name, k=self.lengths), metric(name)
        if rows["k"].nunique() > 1 and (panels := self.by_cell(measure, rows.assign(x=rows["k"]))):
            yield Chart(
                f"{name}_by_k",
                f"{measure.heading} against k",
                sentences(measure.hint, _spread(rows), self.omitted(MOST_SERIES)),
                partial(plots.lines, panels, self.k_axis),
            )

    def side_by_side(self, stem: str, k: int, metrics: Sequence[str]) -> Iterator[Chart]:
        """A panel for each metric, a row for each name, and a dot for each cell."""
        most = MOST_DOTS // len(self.shown)
        rows = self.rows(most, k=k, cell=[one.cell for one in self.shown])
        rows = rows.assign(x=rows["name"])
        if self.results.keys:
            rows = rows.assign(series=rows["cell"].map(self.results.label))
        parts = [(name, part) for name in metrics if len(part := where(rows, metric=name))]
        if panels := [Panel("", metric(name), part) for name, part in parts[:MOST_PANELS]]:
            title = f"{capital(joined(panel.metric.label for panel in panels))} {self.when(k)}"
            caption = sentences(_spread(rows), self.omitted(most))
            yield Chart(stem, title, caption, partial(plots.dots, panels))

    def differences(self) -> Iterator[Chart]:
        """Each rival minus the overall leader."""
        measure, leader = metric(self.main), self.standing[0]
        along = self.k != END and len(self.lengths) > 1
        most = MOST_SERIES if along else MOST_DOTS
        ks = self.lengths if along else self.k
        rows = self.rows(most, "differences", metric=self.main, versus=leader, k=ks)
        gap = Metric(f"difference in {measure.label}", measure.gap.unit)
        if panels := self.by_cell(gap, rows.assign(x=rows["k" if along else "name"]), zero=True):
            side = "Below" if measure.better > 0 else "Above"
            caption = sentences(
                f"Each of the others minus {quoted(leader)}, on the same students.",
                f"{side} zero, {quoted(leader)} is better." if measure.better else "",
                "Where a 95% interval covers zero, the difference is within noise.",
                self.omitted(most, "differences.csv"),
            )
            title = f"Paired differences in {measure.label} {'' if along else self.when(self.k)}"
            draw = partial(plots.lines, panels, self.k_axis) if along else None
            yield Chart("differences", title.strip(), caption, draw or partial(plots.dots, panels))

    def sweeps(self, metrics: Sequence[str]) -> Iterator[Chart]:
        rows = self.rows(len(self.standing), k=self.k)
        if len(self.standing) > MOST_SERIES:
            rows = rows.sort_values("name", key=lambda n: n.map(self.standing.index), kind="stable")
        caption = sentences(f"{capital(self.when(self.k))}.", _spread(rows))
        for key in self.results.keys[:MOST_KEYS]:
            yield against_key(self.results, key, rows, metrics, caption)

    def table_at(self, k: int) -> Iterator[Table]:
        rows, title = where(self.results.summary, k=k), f"Every metric {self.when(k)}"
        return tables.by_metric(self.results, title, self.who, rows, self.metrics)

    def table_by_k(self) -> Iterator[Table]:
        if len(self.lengths) < 2:
            return
        measure, results = metric(self.main), self.results
        ks = spaced(self.lengths, tables.MOST_COLUMNS + 1)
        cases = where(results.summary, metric=self.main, k=ks)[["cell", "name"]].drop_duplicates()
        rows = [
            [
                Entry(results.label(cell)),
                Entry(name),
                *(tables.entry(measure, results.value(cell, name, self.main, k)) for k in ks),
            ]
            for cell, name in cases.itertuples(index=False)
        ]
        caption = sentences(measure.hint, left_out(len(ks), len(self.lengths), "lengths"))
        header = ["", self.who, *(f"k = {k}" for k in ks)]
        yield tables.bounded(f"{tables.heading(measure)} against k", caption, header, rows, 2)

    def table_of_leads(self) -> Iterator[Table]:
        measure = metric(self.main)
        rows = [
            [
                Entry(self.results.label(one.cell)),
                Entry(one.leader),
                Entry(rival),
                tables.entry(measure.gap, lead),
                Entry(one.verdict(rival)),
            ]
            for one in self.at_k
            for rival, lead in one.leads.items()
        ]
        if rows:
            title = f"The lead in {measure.label} {self.when(self.k)}"
            header = ["", "Leader", "Rival", "Lead", "Verdict"]
            yield tables.bounded(title, "Paired by student.", header, rows, 3, "differences.csv")


def _spread(rows: pd.DataFrame) -> str:
    if rows["low"].isna().all():
        return "There are too few students for intervals."
    return "95% intervals are shown."
