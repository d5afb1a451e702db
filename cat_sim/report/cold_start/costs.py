"""What accuracy costs, in items asked and in items exposed."""

from collections.abc import Iterator
from functools import partial

from cat_sim.report import plots
from cat_sim.report.canvas import MAX_SERIES
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.page import Caveat, Chart, Headline, Part
from cat_sim.report.plots import MAX_DOTS, ZERO, Subplot
from cat_sim.report.results import END, where
from cat_sim.report.wording import Quantity, and_list, paragraph, quote, quote_list, sentence

_UNEQUAL = 1.02
"""Tests whose mean lengths differ by more than this factor are not like for like."""
_MAX_LENGTHS = 4


def length_costs(comparison: RivalComparison) -> Iterator[Part]:
    """Draw the error against the test's length, and say how many items the leader saves."""
    yield from trade_off(comparison, "test_length", END, "test_length")
    results, leader = comparison.results, comparison.order[0]
    rows = where(results.table("savings"), name=leader, metric=comparison.main, k=comparison.k)
    rows = where(rows, versus=comparison.order[:MAX_DOTS])
    error = f"the {results.metric(comparison.main).label}"
    when = comparison.when(comparison.k)
    saved = list(rows[rows["low"] > 0].sort_values("mean", kind="stable").itertuples())
    if saved and len(comparison.at_k) == 1:
        ends = saved[:1] + saved[1:][-1:]
        fewer = " and ".join(f"{row.mean:.1f} items fewer than {quote(row.versus)}" for row in ends)
        yield Headline(
            f"To match {error} that a rival has {when}, {quote(leader)} needs about {fewer}."
        )
    rows = rows.assign(x=rows["versus"], series=rows["versus"]).dropna(subset=["low", "high"])
    if panels := comparison.panels_by_cell(Quantity("items saved"), rows, ZERO):
        caption = paragraph(
            f"How many items fewer {quote(leader)} needs to match {error} that each rival has "
            f"{when}, with 95% intervals. A rival is left out where the interval reaches past the "
            "lengths scored.",
            comparison.omitted(MAX_DOTS, "savings.csv"),
        )
        title = f"Items that {quote(leader)} saves"
        yield Chart("savings", title, caption, partial(plots.dots, panels))


def unequal_lengths(comparison: RivalComparison, k: int) -> Iterator[str]:
    """Say how long the tests are where they end, and warn if that tilts a comparison at `k`."""
    results = comparison.results
    rows = where(results.summary, metric="test_length", k=k)
    means = rows.groupby("cell")["mean"]
    if not (means.max() > _UNEQUAL * means.min()).any():
        told = metric_range(comparison, "test_length", END)
        ends = where(results.summary, metric="test_length", k=END)["mean"]
        yield Headline(told) if ends.max() > _UNEQUAL * ends.min() else told
        return
    unfair = "the tests differ in length, so this is not like for like"
    if results.plan:  # Its answer ranks no strategies by their error, and needs no such warning.
        yield sentence(unfair)
    elif len(means) == 1 and len(rows) <= _MAX_LENGTHS:
        text, in_order = results.metric("test_length").text, rows.sort_values("mean", kind="stable")
        lengths = (f"{text(row.mean)} for {quote(row.name)}" for row in in_order.itertuples())
        yield Caveat(f"{unfair} (the mean number of items is {and_list(lengths)})")
    else:
        yield Caveat(unfair)
    yield metric_range(comparison, "test_length", k)


def metric_range(comparison: RivalComparison, name: str, k: int) -> str:
    """Give the least and the greatest value of a metric, without calling either the better."""
    results, metric = comparison.results, comparison.results.metric(name)
    rows = where(results.summary, metric=name, k=k).sort_values("mean", kind="stable")
    if rows.empty:
        return ""
    texts, varies = rows["mean"].map(metric.text), rows.groupby("name")["mean"].nunique() > 1
    is_length, ends, setting = metric.unit == "items", [], ""
    for end in rows.iloc[[0, -1]].itertuples():
        text, setting = metric.text(end.mean), results.setting(end.cell) if varies[end.name] else ""
        unit = "" if not is_length else "item" if end.mean == 1 else "items"
        names = [end.name] if results.keys else rows["name"][texts == text]
        ends.append((f"{text} {unit}", f"for {quote_list(names, 3)} {setting}"))
    (least, at_least), (most, at_most) = ends
    found = f"runs from {least} {at_least} to {most} {at_most}"
    if least == most:
        found = f"is {most} for {quote_list(rows['name'].unique())}"
    cells = list(rows["cell"].unique())
    among = results.among(cells) if len(cells) < len(results.cells) and not setting else ""
    label = f"mean {metric.label}" if is_length else metric.label
    return sentence(comparison.opening(k), among, f"the {label} {found}")


def trade_off(comparison: RivalComparison, cost: str, k: int, stem: str) -> Iterator[Chart]:
    """Draw the main metric against a cost.

    A sweep over a strategy's own option traces a curve. Other sweeps get a panel for each cell.
    """
    results, most = comparison.results, 2 * MAX_SERIES
    metric, price = results.metric(comparison.main), results.metric(cost)
    errors, costs = (comparison.rows(most, k=k, metric=name) for name in (comparison.main, cost))
    points = errors.merge(costs, on=["cell", "name"], suffixes=("", "_x"))
    dotted, *other_keys = [*results.keys] or [""]
    traces = (
        dotted and not other_keys and (dotted.startswith("strategies.") or not results.names[1:])
    )
    panels = [Subplot("", metric, points)] if traces else comparison.panels_by_cell(metric, points)
    if comparison.main != cost and any(panel.rows["mean_x"].nunique() > 1 for panel in panels):
        caption = paragraph(
            sentence(comparison.when(k), "with 95% intervals"),
            f"Lines join the values of {results.keys[dotted].label}." if traces else "",
            comparison.omitted(most, cells=len(results.cells) if traces else None),
        )
        title = f"{metric.heading} against {price.label}"
        yield Chart(stem, title, caption, partial(plots.trade_off, panels, price))
