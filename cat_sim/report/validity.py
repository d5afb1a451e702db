"""Findings on how far a run's other figures can be believed."""

from collections.abc import Iterator

import numpy as np

from cat_sim.metrics.tally import wilson_interval
from cat_sim.report.page import Caveat, Headline
from cat_sim.report.results import END, Results, value_of, where
from cat_sim.report.wording import SHARE, count, number, paragraph, quote, sentence

_USUAL_COVERAGE = (0.93, 0.975)
_NEAR_NOMINAL = (0.94, 0.96)
"""Coverage is clearly off if it is not the usual, and its interval does not reach this range."""


def no_gain(results: Results) -> Iterator[str]:
    """Say so if no strategy's test is clearly better than asking nothing."""
    if (gains := results.table("gains")).empty:
        return
    helps = gains["low"].fillna(gains["mean"]) > 0
    if (useless := gains[~helps.groupby(gains["cell"]).transform("any")]).empty:
        return
    among = results.among(list(useless["cell"].unique())) if results.keys else ""
    finding = "no strategy clearly beats k = 0, where nothing is asked"
    # A study with targets opens with their verdict.
    has_targets = len(results.table("targets")) > 0
    yield (
        Caveat(f"{among} {finding}".strip()) if has_targets else Headline(sentence(among, finding))
    )
    best = next(useless.sort_values("mean", ascending=False).itertuples())
    gap = results.metric(best.metric).difference
    yield (
        f"The most that a test gains in {gap.label} over asking nothing is "
        f"{gap.with_interval(value_of(best))}, under {quote(best.name)}. Either the students are "
        "too few to tell, or the model cannot use their answers. A ranking of the strategies then "
        "means little."
    )


def sparse_replay(results: Results) -> Iterator[str]:
    """Say how little of the bank the students of a sparse log could be asked."""
    replays = results.table("replay")
    if replays.empty or (sparse := replays[replays["sparse"]]).empty:
        return
    least = next(sparse.sort_values("share").itertuples())
    share = SHARE.text(least.share)
    yield Caveat(f"the log is so sparse that a replay could ask only {share} of the bank")
    yield paragraph(
        sentence(
            results.setting(least.cell) if sparse["share"].nunique() > 1 else "",
            f"a replayed student could be asked only {share} of the bank "
            f"({number(least.askable, 3)} of {least.items:,} items, on average)",
        ),
        "With so little to choose from, a replay understates the lead of an adaptive rule, and "
        "cannot show a design's exposure.",
        "The synthetic students have the whole bank open, but they follow the model exactly."
        if len(replays) < len(results.cells)
        else "Synthetic students have the whole bank open: set “population: synthetic”, and "
        "remove any “folds”.",
    )


def ability_grid(results: Results, cell: int) -> Iterator[str]:
    """Warn that averages over students who were placed on a grid describe no population."""
    if grid := results.option(cell, "population.grid"):
        yield Caveat("these are averages over a grid of abilities, and not over a population")
        on_cut = not set(results.cuts(cell)).isdisjoint(grid)
        yield paragraph(
            f"The students lie on a grid of abilities from {number(min(grid))} to "
            f"{number(max(grid))}.",
            "One of its points is the cut itself, where a decision is a toss-up." if on_cut else "",
        )


def coverage(results: Results) -> Iterator[str]:
    """Say so if students' 95% intervals hold their true abilities too seldom or too often."""
    if "coverage" not in results.metrics:
        return
    rows = where(results.summary, metric="coverage")
    rows = rows[rows["k"] != 0]
    mean, low, high = rows["mean"], rows["low"], rows["high"]
    if results.study != "platform":
        # Student's interval has no width where a few students are all covered.
        least, most = wilson_interval(mean, rows["n"])
        low, high = np.fmin(low, least), np.fmax(high, most)
    for size, off in (
        ("small", rows[(mean < _USUAL_COVERAGE[0]) & (high < _NEAR_NOMINAL[0])]),
        ("large", rows[(mean > _USUAL_COVERAGE[1]) & (low > _NEAR_NOMINAL[1])]),
    ):
        for worst in off.sort_values("mean", ascending=size == "small")[:1].itertuples():
            if size == "small":
                share = f"95% intervals cover as few as {SHARE.text(worst.mean)} of true abilities"
                yield Caveat(f"the stated standard errors can be too small ({share})")
            found = results.metric("coverage").with_interval(value_of(worst))
            others = len(off[["cell", "name"]].drop_duplicates()) - 1
            yield paragraph(
                sentence(
                    "" if worst.k == END else f"after {count(worst.k, 'item')}",
                    results.setting(worst.cell),
                    f"the coverage of the 95% intervals of {quote(worst.name)} is {found}",
                    f"so the standard errors that it states are too {size}",
                ),
                f"They are also too {size} in {count(others, 'other case')}." if others else "",
            )
