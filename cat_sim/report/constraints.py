"""The audit of a run's tests: how each constraint and cap was kept."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd

from cat_sim.report import tables
from cat_sim.report.parts import Entry, Part
from cat_sim.report.results import Results, of_longest_tests, where
from cat_sim.report.section import Section
from cat_sim.report.vocabulary import Metric

_SHARE = Metric("share of tests", "%")
_MAX_UNFOLDED = 12


class Constraints(Section):
    heading, template, needs = "Constraints", "constraints", ("constraints",)

    def findings(self) -> Iterator[str]:
        is_cap = self._rows["kind"] == "cap"
        if len(rows := self._rows[~is_cap]):
            names = list(rows["name"].unique())
            late = where(self.results.summary, metric="out_of_time", name=names)["mean"].any()
            yield self.say("finding", self.results, _SHARE, names, _broken(rows), late)
        # A cold start tells of every cap under its item pool.
        if self.results.manifest.study != "cold_start":
            yield self.say("caps", self.results, _SHARE, _broken(self._rows[is_cap]))

    def parts(self) -> Iterator[Part]:
        results = self.results
        for (cell, name), own in self._rows.groupby(["cell", "name"], sort=False):
            # The broken ones come first, so that a long blueprint cannot push them off the page.
            ordered = own.sort_values("met", kind="stable")
            rows = [self._row(row) for row in ordered.itertuples()]
            header = ["Constraint", "Meaning", "Allowed", "Seen", "Mean", "Kept"]
            title = self.say(
                "title", name, results.setting(cell), len(own), (own["met"] == 1).sum()
            )
            long = len(own) > _MAX_UNFOLDED or len(results.cells) > 1
            folded = long and bool((own["met"] == 1).all())
            yield tables.bounded(
                title,
                self.say("caption", (own["kind"] == "cap").any()),
                header,
                rows,
                2,
                "constraints.csv",
                folded,
            )

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return audited(self.results)

    def _row(self, row: Any) -> list[Entry]:
        return [
            Entry(str(row.constraint)),
            Entry(str(row.description) if row.description != row.constraint else ""),
            Entry(self.say("between", _bound(row.min), _bound(row.max))),
            Entry(self.say("between", _bound(row.lowest), _bound(row.highest))),
            Entry(self.say("between", *[_bound(row.mean)] * 2)),
            Entry(self.say("kept", row, _SHARE), tone="good" if row.met == 1 else "bad"),
        ]


def audited(results: Results) -> pd.DataFrame:
    """The rows of constraints.csv for each strategy's longest test."""
    rows = of_longest_tests(results.table("constraints").fillna({"description": ""}))
    return rows if "kind" in rows else rows.assign(kind="constraint")


def _broken(rows: pd.DataFrame) -> list[Any]:
    return list(rows[rows["met"] < 1].sort_values("met", kind="stable").itertuples())


def _bound(number: float) -> float | None:
    return number if math.isfinite(number) else None
