"""The report of a diagnosis study."""

from collections.abc import Iterator

from cat_sim.report import students, tables
from cat_sim.report.canvas import MOST_SERIES
from cat_sim.report.comparison import Comparison
from cat_sim.report.parts import Chart, Entry, Table
from cat_sim.report.published import published_chart, published_finding, published_table
from cat_sim.report.ranking import compared, rankings
from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.vocabulary import capital, counted, duration, joined, metric, quoted

_PREFERRED = ("log_loss", "accuracy", "auc", "doa")


class Diagnosis(Comparison):
    who, plural, k_axis = "Diagnoser", "diagnosers", "Answers seen, k"

    def __init__(self, results: Results) -> None:
        super().__init__(results, _PREFERRED)

    def main_length(self) -> int:
        return END

    def when(self, k: int) -> str:
        return "from all answers" if k == END else f"from {counted(k, 'answer')}"

    def findings(self) -> Iterator[str]:
        yield from self.headline()
        yield from compared(self.results, self.at_k)
        if len(self.results.cells) == 1:
            yield from self._cost_of_being_new()
        for name in self.results.having(["accuracy", "doa"]):
            if name != self.main and len(self.results.cells) == 1:
                yield capital(rankings(self.results, name)[self.results.cells[0], END].told())
        yield from published_finding(self.results)

    def charts(self) -> Iterator[Chart]:
        if not self.results.keys or len(self.results.names) > MOST_SERIES:
            yield from self.side_by_side("scores", END, self.metrics)
        yield from self.sweeps(self.metrics)
        yield from published_chart(self.results, self.k_axis)
        yield from self.against_k(self.main)
        yield from self.differences()

    def tables(self) -> Iterator[Table]:
        yield from self.table_at(END)
        yield from self.table_of_leads()
        yield from self.table_by_k()
        yield from published_table(self.results, self.who)
        yield from self._times()

    def students(self) -> Iterator[Chart | Table]:
        return students.mastery(self.results, self.at_k[0].cell, self.standing)

    def _cost_of_being_new(self) -> Iterator[str]:
        rows = where(self.results.table("differences"), metric=self.main, k=END)
        rows = where(rows, name=self.results.scenario.get("retrained") or [])
        measure, told = metric(self.main), []
        for row in rows.itertuples():
            if row.versus == f"{row.name}_retrained":
                gap = value_of(row)
                doubt = " (within noise)" * (gap.has_interval and not gap.excludes_zero)
                told.append(f"{quoted(row.name)} by {measure.gap.text(-gap.mean)}{doubt}")
        if told:
            yield f"Retraining with the new students changes the {measure.label} of {joined(told)}."

    def _times(self) -> Iterator[Table]:
        timings = where(self.results.table("timings"), name=self.results.names)
        if timings.empty:
            return
        medians = timings.groupby(["cell", "name", "stage"], sort=False)["seconds"].median()
        cases = self.results.summary[["cell", "name"]].drop_duplicates()
        rows = [
            [
                Entry(self.results.label(cell)),
                Entry(name),
                *(
                    Entry(
                        duration(medians[cell, name, stage])
                        if (cell, name, stage) in medians
                        else ""
                    )
                    for stage in ("fit", "diagnosis")
                ),
            ]
            for cell, name in cases.itertuples(index=False)
        ]
        caption = (
            "The median over replications, on the machine that made this run. A model that an "
            "earlier row had already trained has no training time."
        )
        header = ["", self.who, "Training", "Diagnosing every tested student"]
        yield tables.bounded("Time taken", caption, header, rows, 2, "timings.csv")
