"""The search that `cat-sim plan` made."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import GREEN, Canvas
from cat_sim.report.parts import Chart, Entry, Table, left_out, sentences
from cat_sim.report.platform.cases import bound
from cat_sim.report.plots import MOST_PANELS, Panel
from cat_sim.report.results import value_of
from cat_sim.report.tables import MOST_COLUMNS, bounded, entry
from cat_sim.report.vocabulary import counted, key_axis, metric, plain, short_key

Plan = dict[str, Any]


def answer(plan: Plan) -> Iterator[str]:
    parameter, value, least = short_key(plan["parameter"]), plan["value"], plan["find"] == "least"
    low, high = plan["between"]
    if value is None:
        yield f"No value of {parameter} between {plain(low)} and {plain(high)} meets the targets."
        yield f"The results here are for {parameter} = {plain(high if least else low)}."
        return
    if parameter == "workers" and least:
        yield f"It takes {counted(value, 'worker')} to meet the targets."
    else:
        yield f"The {plan['find']} {parameter} that meets the targets is {plain(value)}."
    beyond = [p["value"] for p in plan["points"] if not p["met"] and (p["value"] < value) == least]
    edge = "That is the end of the range searched, so a wider one may do better."
    if beyond:
        edge = f"At {plain(max(beyond) if least else min(beyond))} a target is missed."
    yield f"{edge} The results here are for {plain(value)}."


def chart(plan: Plan) -> Iterator[Chart]:
    groups = [rows for _, rows in _tried(plan).groupby(["metric", "bound"], sort=False)]
    panels = [
        Panel("", metric(first["metric"]), known.assign(series=""), (("target", first["limit"]),))
        for rows in groups[:MOST_PANELS]
        if len(known := rows.dropna(subset="mean"))
        for first in [known.iloc[0]]
    ]
    if panels:
        caption = sentences(
            "Each value that the search tried, with 95% intervals where there are replications.",
            "A target is met only if the whole interval keeps it.",
            "The upright rule is the answer." if plan["value"] is not None else "",
            _nearest(plan),
            left_out(MOST_PANELS, len(groups), "targets", "plan.json"),
        )
        title = f"The search over {plan['parameter']}"
        yield Chart("plan", title, caption, partial(_draw, plan, panels))


def table(plan: Plan) -> Iterator[Table]:
    tried = _tried(plan)
    kinds = list(tried.drop_duplicates(["metric", "bound"]).itertuples())[:MOST_COLUMNS]
    found = {(row.x, row.metric, row.bound): value_of(row) for row in tried.itertuples()}
    rows = [
        [
            Entry(plain(point["value"])),
            Entry("met", tone="good") if point["met"] else Entry("missed", tone="bad"),
            *(
                entry(metric(k.metric), found.get((point["value"], k.metric, k.bound)))
                for k in kinds
            ),
        ]
        for point in plan["points"]
    ]
    header = [
        plan["parameter"],
        "Targets",
        *(f"{metric(k.metric).heading}, {bound(k)}" for k in kinds),
    ]
    yield bounded("The values tried", _nearest(plan), header, rows, 2, "plan.json")


def _nearest(plan: Plan) -> str:
    targets = plan["points"][0]["targets"]
    several = len({(target["metric"], target["bound"]) for target in targets}) < len(targets)
    return "Of the strategies and settings, the one that does worst is shown." if several else ""


def _tried(plan: Plan) -> pd.DataFrame:
    """For each value and target, the row of the case that does worst."""
    rows = pd.DataFrame([{**t, "x": p["value"]} for p in plan["points"] for t in p["targets"]])
    rows = rows.astype(dict.fromkeys(["mean", "low", "high"], float))
    above = rows[["mean", "high"]].max(axis=1) - rows["limit"]
    below = rows["limit"] - rows[["mean", "low"]].min(axis=1)
    rows = rows.assign(excess=above.where(rows["bound"] == "max", below))
    worst = rows.sort_values("excess", kind="stable")
    return worst.drop_duplicates(["x", "metric", "bound"], keep="last").sort_index()


def _draw(plan: Plan, panels: list[Panel], canvas: Canvas) -> None:
    for axes in plots.lines(panels, key_axis(plan["parameter"]), canvas):
        if plan["value"] is not None:
            axes.axvline(plan["value"], color=GREEN, lw=1.5, zorder=1)
            place = axes.get_xaxis_transform()
            axes.text(plan["value"], 1.01, plain(plan["value"], 4), transform=place, ha="center")
