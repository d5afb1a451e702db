"""The sections that set rivals side by side, in a cold-start or a diagnosis study."""

from collections.abc import Iterator, Sequence
from functools import partial

from cat_sim.report import plots, tables
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.parts import Chart, Entry, Part, Table
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Panel
from cat_sim.report.results import END, spaced, where
from cat_sim.report.sweeps import MAX_KEYS, against_key
from cat_sim.report.vocabulary import Metric


class Standings(ComparisonSection):
    """The figures and tables of a study's first section, which a subclass chooses among."""

    template = "rivals"

    def against_k(self, name: str) -> Iterator[Chart]:
        comparison, metric = self.comparison, self.results.metric(name)
        rows = comparison.rows(MAX_SERIES, metric=name, k=comparison.lengths)
        panels = comparison.by_cell(metric, rows.assign(x=rows["k"]))
        if rows["k"].nunique() > 1 and panels:
            # A user's own metric may have any name, and this becomes a file's.
            stem = f"metric_{self.results.metrics.index(name) + 1}" if metric.own else name
            yield Chart(
                f"{stem}_by_k",
                self.say("curve_title", metric.heading),
                self.say("caption", metric.hint, rows, comparison.omitted(MAX_SERIES)),
                partial(plots.lines, panels, self.results.words.k_axis),
            )

    def side_by_side(self, stem: str, k: int, metrics: Sequence[str]) -> Iterator[Chart]:
        """A panel for each metric, a row for each name, and a dot for each cell."""
        comparison, results = self.comparison, self.results
        most = MAX_DOTS // len(comparison.shown)
        rows = comparison.rows(most, k=k, cell=[one.cell for one in comparison.shown])
        rows = rows.assign(x=rows["name"])
        if results.keys:
            rows = rows.assign(series=rows["cell"].map(results.label))
        parts = [(name, where(rows, metric=name)) for name in self._telling(k, metrics)]
        parts = [(name, part) for name, part in parts if len(part)]
        if panels := [Panel("", results.metric(name), part) for name, part in parts[:MAX_PANELS]]:
            title = self.say(
                "scores_title", [one.metric.label for one in panels], comparison.when(k)
            )
            caption = self.say("caption", "", rows, comparison.omitted(most))
            yield Chart(stem, title, caption, partial(plots.dots, panels))

    def sweeps(self, metrics: Sequence[str]) -> Iterator[Chart]:
        comparison, standing = self.comparison, self.comparison.standing
        rows = comparison.rows(len(standing), k=comparison.k)
        if len(standing) > MAX_SERIES:
            rows = rows.sort_values("name", key=lambda n: n.map(standing.index), kind="stable")
        caption = self.say("sweep_caption", comparison.when(comparison.k), rows)
        metrics = self._telling(comparison.k, metrics)
        for key in self.results.keys[:MAX_KEYS]:
            yield against_key(self.results, key, rows, metrics, caption)

    def at_a_glance(self, k: int, metrics: Sequence[str], title: str = "") -> Iterator[Table]:
        results, title = self.results, title or self.say("glance_title", self.comparison.when(k))
        rows = where(results.summary, k=k)
        shown = [name for name in dict.fromkeys(metrics) if name in set(rows["metric"])]
        return tables.by_metric(results, title, rows, self._telling(k, shown)[: tables.MAX_COLUMNS])

    def _telling(self, k: int, metrics: Sequence[str]) -> Sequence[str]:
        """Without the test length, where that is k for everyone."""
        if (where(self.results.summary, metric="test_length", k=k)["mean"] == k).all():
            return [name for name in metrics if name != "test_length"] or metrics
        return metrics

    def table_by_k(self) -> Iterator[Table]:
        results, main, lengths = self.results, self.comparison.main, self.comparison.lengths
        if len(lengths) < 2:
            return
        metric, ks = results.metric(main), spaced(lengths, tables.MAX_COLUMNS + 1)
        cases = where(results.summary, metric=main, k=ks)[["cell", "name"]].drop_duplicates()
        rows = [
            [
                Entry(results.label(cell)),
                Entry(name),
                *(tables.entry(metric, results.value(cell, name, main, k)) for k in ks),
            ]
            for cell, name in cases.itertuples(index=False)
        ]
        title = self.say("curve_title", tables.heading(metric))
        header = ["", results.words.who, *(f"k = {k}" for k in ks)]
        yield tables.bounded(
            title, self.say("lengths_caption", metric, ks, lengths), header, rows, 2
        )


class Differences(ComparisonSection):
    """Each rival minus the overall leader."""

    heading, template, needs = "How sure the lead is", "rivals", ("differences",)

    def parts(self) -> Iterator[Part]:
        yield from self._chart()
        yield from self._table()

    def _chart(self) -> Iterator[Chart]:
        comparison, metric = self.comparison, self.results.metric(self.comparison.main)
        along = comparison.k != END and len(comparison.lengths) > 1
        most, ks = (MAX_SERIES, comparison.lengths) if along else (MAX_DOTS, comparison.k)
        leader = comparison.standing[0]
        rows = comparison.rows(most, "differences", metric=comparison.main, versus=leader, k=ks)
        gap = Metric(f"difference in {metric.label}", metric.gap.unit)
        if panels := comparison.by_cell(gap, rows.assign(x=rows["k" if along else "name"]), True):
            when = "" if along else comparison.when(comparison.k)
            omitted = comparison.omitted(most, "differences.csv")
            draw = partial(plots.lines, panels, self.results.words.k_axis) if along else None
            yield Chart(
                "differences",
                self.say("differences_title", metric, when),
                self.say("differences_caption", metric, leader, omitted),
                draw or partial(plots.dots, panels),
            )

    def _table(self) -> Iterator[Table]:
        comparison, metric = self.comparison, self.results.metric(self.comparison.main)
        rows = [
            [
                Entry(self.results.label(one.cell)),
                Entry(one.leader),
                Entry(rival),
                tables.entry(metric.gap, lead),
                Entry(self.say("verdict", one, rival)),
            ]
            for one in comparison.at_k
            for rival, lead in one.leads.items()
        ]
        if rows:
            title = self.say("leads_title", metric, comparison.when(comparison.k))
            header = ["", "Leader", "Rival", "Lead", "Verdict"]
            caption = self.say("leads_caption", self.results.words.unit)
            yield tables.bounded(title, caption, header, rows, 3, "differences.csv", folded=True)


class EveryMetric(ComparisonSection):
    heading, template = "In detail", "rivals"

    def parts(self) -> Iterator[Part]:
        comparison, results = self.comparison, self.results
        for k in dict.fromkeys([comparison.k, END]):
            title, rows = self.say("every_title", comparison.when(k)), where(results.summary, k=k)
            cases = list(dict.fromkeys(zip(rows["cell"], rows["name"], strict=True)))
            if len(cases) > tables.MAX_COLUMNS:
                yield from tables.by_metric(results, title, rows, comparison.metrics, folded=True)
            elif cases:
                yield self._metrics_in_rows(title, k, cases)

    def _metrics_in_rows(self, title: str, k: int, cases: list[tuple[int, str]]) -> Table:
        results = self.results
        rows = [
            [Entry(tables.heading(metric)), *(tables.entry(metric, value) for value in values)]
            for one in self.comparison.metrics
            for metric in [results.metric(one)]
            if any(values := [results.value(cell, name, one, k) for cell, name in cases])
        ]
        header = [", ".join(filter(None, [name, results.label(cell)])) for cell, name in cases]
        return tables.bounded(title, "", ["Metric", *header], rows, 1, folded=True)
