"""Findings on how far a run's other figures can be believed."""

from collections.abc import Iterator

from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.results import value_of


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
