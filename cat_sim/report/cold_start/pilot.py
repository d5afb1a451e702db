"""What it costs to know the bank only from a pilot: the real error, beside the stated one."""

from collections.abc import Iterator
from functools import cached_property, partial

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.parts import Chart, Part
from cat_sim.report.plots import MAX_PANELS, Panel
from cat_sim.report.results import of_longest_tests, spaced, where
from cat_sim.report.vocabulary import Metric

_SERIES = {"rmse": "real error (RMSE)", "standard_error": "stated error (standard error)"}
_SIZES = {"students": "Students in the pilot", "answers": "Answers of each student in the pilot"}
_MAX_TOLD = 3


class Pilot(ComparisonSection):
    heading, template = "The size of the pilot", "cold_start/pilot"

    def applies(self) -> bool:
        return self._rows["metric"].nunique() == len(_SERIES)

    def findings(self) -> Iterator[str]:
        name = self._rows["name"].iloc[0]
        errors = where(self._rows, name=name).pivot(
            index=["students", "answers", "cell"], columns="metric", values="mean"
        )
        told = spaced(list(errors.reset_index().itertuples()), _MAX_TOLD)
        yield self.say("finding", self.results, name, self.results.metric("rmse"), told)

    def parts(self) -> Iterator[Part]:
        results, rows = self.results, self._rows
        size = (
            "answers" if rows["students"].nunique() == 1 < rows["answers"].nunique() else "students"
        )
        others = [key for key in results.keys if not f"data.calibration.{size}".startswith(key)]
        rows = rows.assign(
            x=rows[size],
            series=rows["metric"].map(_SERIES),
            setting=rows["cell"].map(partial(results.label, keys=others)),
        )
        error = Metric("error", results.metric("rmse").unit)
        panels = [
            Panel(", ".join(filter(None, map(str, title))), error, part)
            for title, part in rows.groupby(["name", "setting"], sort=False)
        ]
        caption = self.say("caption", rows, len(panels), MAX_PANELS)
        draw = partial(plots.lines, panels[:MAX_PANELS], _SIZES[size])
        yield Chart("pilot", self.say("title"), caption, draw)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """Of each longest test that follows a pilot, with the pilot's size. The leader is first."""
        results, standing = self.results, self.comparison.standing
        pilots = {
            cell: pilot
            for cell in results.cells
            if (pilot := (results.scenario_of(cell).get("data") or {}).get("calibration"))
        }
        rows = of_longest_tests(where(results.summary, cell=[*pilots], metric=[*_SERIES]))
        sizes = {size: [pilots[cell][size] for cell in rows["cell"]] for size in _SIZES}
        rows = rows.assign(**sizes, place=rows["name"].map(standing.index))
        return rows.sort_values(["place", "metric"], kind="stable")
