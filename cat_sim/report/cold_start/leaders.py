"""Which strategy makes the best pass-or-fail decisions, and which measures best."""

from collections.abc import Iterator

from cat_sim.report import rivals
from cat_sim.report.cold_start.costs import metric_range, unequal_lengths
from cat_sim.report.comparison import ERRORS, RivalComparison
from cat_sim.report.page import Caveat, Headline, Part, headlines
from cat_sim.report.ranking import Ranking, describe_leaders, describe_lengths, rankings
from cat_sim.report.results import END, Results, judges_estimates, where
from cat_sim.report.wording import SHARE, and_list, commas, number, paragraph, quote

ACCURACY = "classification_accuracy"
_WRONG_DECISIONS = ("false_pass", "false_fail")
_USAGE = ("test_length", "max_exposure", "pool_utilization")


def makes_decisions(results: Results) -> bool:
    """Whether the study has a cut, and can rank its strategies by their decisions at it."""
    can_rank = ACCURACY in results.metrics and bool(results.metric(ACCURACY).better)
    return can_rank and any(map(results.cuts, results.cells))


def decisions(comparison: RivalComparison) -> Iterator[Part]:
    """Rank the strategies by their decisions, which are made where the tests end."""
    results = comparison.results
    if ACCURACY in results.metrics and not results.metric(ACCURACY).better:
        yield Caveat("the decisions cannot be compared, since they were scored at different cuts")
    if not makes_decisions(results):
        return
    every = rankings(results, ACCURACY).values()
    k = max(every, key=lambda one: (len(one.values), one.k == END, one.k)).k
    ranked = [one for one in every if one.k == k]
    cut, *others = {cut for cell in results.cells for cut in results.cuts(cell)}
    when = commas("" if others else f"at the cut of {number(cut)}", _opening(comparison, k))
    yield from headlines(describe_leaders(results, ranked, when))
    if len(ranked) == 1:
        yield from _wrong_decisions(results, ranked[0])
    if k == END or len(comparison.lengths) < 2:
        shown = [ACCURACY, *_WRONG_DECISIONS, "test_length"]
        yield from rivals.chart_side_by_side(comparison, "decisions", k, shown)
    elif comparison.main != ACCURACY:
        yield from rivals.chart_by_k(comparison, ACCURACY)
    yield from unequal_lengths(comparison, k)
    shown = [ACCURACY, *_WRONG_DECISIONS, "decision_consistency", "pass_rate", "test_length"]
    yield from rivals.main_table(comparison, k, shown, "Decisions")


def leaders(comparison: RivalComparison) -> Iterator[Part]:
    """Rank the strategies on the main metric, and show the other metrics of error."""
    results, main, k = comparison.results, comparison.main, comparison.k
    decides, own = makes_decisions(results), results.own_metrics
    having = results.summary.groupby("metric")["name"].nunique()
    like_main = (m for m in comparison.metrics if m in ERRORS and having[m] >= having[main])
    errors = list(dict.fromkeys([main, *like_main]))

    if not results.metric(main).better:
        yield Headline(metric_range(comparison, main, k))
    elif not (decides and main == ACCURACY):
        yield from headlines(describe_leaders(results, comparison.at_k, _opening(comparison, k)))
        if len(comparison.at_k) == 1 and len(comparison.lengths) > 1 and not decides:
            of_cell = [one for one in comparison.rankings.values() if one.cell == comparison.cell]
            told, leader = describe_lengths(of_cell), comparison.at_k[0].leader
            # An answer about one length must not hide that another strategy wins at another.
            rivals_win = [one for one in of_cell if one.is_clear and one.leader != leader]
            yield from headlines(told, 1 if any(one.k != END for one in rivals_win) else 0)
    if not decides and main != "test_length":
        yield from unequal_lengths(comparison, k)
    yield from rivals.chart_by_k(comparison, main)
    yield from rivals.table_by_k(comparison)
    if len(comparison.lengths) < 2:
        ends = where(results.summary, metric="test_length", k=END)["mean"]
        lengths = ["test_length"] if ends.nunique() > 1 and not decides else []
        shown = results.having([*errors, *own, *lengths, "max_exposure"])
        shown = [name for name in shown if name != "distance"] or errors
        yield from rivals.chart_side_by_side(comparison, "scores", k, shown)

    others = [name for name in errors[1:] if name != "distance"]
    for second in others[:1] if len(comparison.at_k) == 1 and not decides else ():
        if ranking := rankings(results, second).get((comparison.cell, k)):
            yield paragraph(ranking.verdict(comparison.opening(k)), ranking.margins())
    for name in dict.fromkeys([*errors, *own]):
        if name != main:
            yield from rivals.chart_by_k(comparison, name)
    listed = comparison.metrics if results.listed_metrics else []
    yield from rivals.charts_by_sweep(comparison, results.having([main, "max_exposure", *listed]))
    yield _whose_metrics(comparison)
    yield from rivals.main_table(
        comparison, k, [*errors[:2], *own, *results.listed_metrics, *_USAGE]
    )


def _opening(comparison: RivalComparison, k: int) -> str:
    """Open a ranking. In a study with targets, its leader may well be one that misses them."""
    results = comparison.results
    has_targets = len(results.names) > 1 and len(results.table("targets")) > 0
    return commas("targets aside" if has_targets else "", comparison.opening(k))


def _wrong_decisions(results: Results, ranking: Ranking) -> Iterator[str]:
    false_pass, false_fail, consistency = (
        results.value(ranking.cell, ranking.leader, name, ranking.k)
        for name in (*_WRONG_DECISIONS, "decision_consistency")
    )
    if false_pass and false_fail:
        yield Headline(
            f"Under {quote(ranking.leader)}, {SHARE.text(false_pass.mean)} of all students pass "
            f"although their ability is below the cut, and {SHARE.text(false_fail.mean)} fail "
            "although theirs reaches it."
        )
    if consistency:
        yield (
            f"A second test under {quote(ranking.leader)} gives {SHARE.text(consistency.mean)} of "
            "the students the same decision."
        )


def _whose_metrics(comparison: RivalComparison) -> str:
    """Say which metrics no diagnoser changes, in a study that has one."""
    results = comparison.results
    names = filter(judges_estimates, results.having([ACCURACY, *comparison.metrics]))
    labels = [results.metric(name).label.removeprefix("tracker's ") for name in names]
    if not (labels and results.has_diagnoser):
        return ""
    listed = and_list([*labels[:3], *["their like"] * (len(labels) > 3)])
    return (
        f"The {listed} {'are' if labels[1:] else 'is'} the tracker's, the model that steers the "
        "test, whichever diagnoser is used. Only the predictions of answers are the diagnoser's."
    )
