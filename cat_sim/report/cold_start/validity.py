"""Findings on how far a run's other figures can be believed."""

from collections.abc import Iterator

import pandas as pd

from cat_sim.metrics.tally import wilson
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.results import of_longest_tests, value_of, where

_USUAL_COVERAGE = (0.93, 0.975)
_NEAR_NOMINAL = (0.94, 0.96)
"""Coverage is clearly off if it is not the usual, and its interval does not reach this range."""


class NoGain(ComparisonSection):
    """Says so if no strategy's test is clearly better than asking nothing."""

    template, needs = "cold_start/validity", ("gains",)

    def findings(self) -> Iterator[str]:
        results, gains = self.results, self.results.table("gains")
        helps = gains["low"].fillna(gains["mean"]) > 0
        useless = gains[~helps.groupby(gains["cell"]).transform("any")]
        if len(useless):
            best = next(useless.sort_values("mean", ascending=False).itertuples())
            among = results.among(list(useless["cell"].unique())) if results.keys else ""
            gap = results.metric(best.metric).gap
            yield self.say("no_gain", among, best.name, gap, value_of(best))


class Replay(ComparisonSection):
    """Says how little of the bank the students of a sparse log could be asked."""

    template, needs = NoGain.template, ("replay",)

    def findings(self) -> Iterator[str]:
        results, replays = self.results, self.results.table("replay")
        if len(sparse := replays[replays["sparse"]]):
            has_synthetic = len(replays) < len(results.cells)
            least = next(sparse.sort_values("share").itertuples())
            setting = results.setting(least.cell) if sparse["share"].nunique() > 1 else ""
            share = results.metric("max_exposure").text(least.share)
            yield self.say("sparse", setting, least, share, has_synthetic)


class Coverage(ComparisonSection):
    """Says so if the students' 95% intervals hold their true abilities too seldom or too often."""

    template = NoGain.template

    def findings(self) -> Iterator[str]:
        results, comparison = self.results, self.comparison
        rows = where(results.summary, metric="coverage")
        rows = pd.concat([of_longest_tests(rows), where(rows, k=comparison.k)]).drop_duplicates()
        low, high = wilson(rows["mean"], rows["n"])
        narrow = (rows["mean"] < _USUAL_COVERAGE[0]) & (rows["high"].fillna(0) < _NEAR_NOMINAL[0])
        wide = (rows["mean"] > _USUAL_COVERAGE[1]) & (rows["low"].fillna(1) > _NEAR_NOMINAL[1])
        for off, too_narrow in (
            (rows[narrow & (high < _NEAR_NOMINAL[0])], True),
            (rows[wide & (low > _NEAR_NOMINAL[1])], False),
        ):
            for worst in off.sort_values("mean", ascending=too_narrow)[:1].itertuples():
                openings = comparison.opening(worst.k), results.setting(worst.cell)
                others = len(off[["cell", "name"]].drop_duplicates()) - 1
                told = results.metric("coverage").told(value_of(worst))
                yield self.say("coverage", openings, worst.name, told, too_narrow, others)
