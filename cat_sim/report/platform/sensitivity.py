"""Which of the uncertain assumptions matter most."""

from collections.abc import Iterator
from functools import partial

from cat_sim.report import plots
from cat_sim.report.page import Chart, Headline, Part
from cat_sim.report.platform.cases import Cases
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, ZERO, Subplot
from cat_sim.report.results import value_of, where
from cat_sim.report.wording import number, paragraph, sentence

_ALSO_SHOWN = ("peak_load", "latency_p95", "completion_rate")


def sensitivity(cases: Cases) -> Iterator[Part]:
    results, case = cases.results, cases.hardest
    if (rows := case.rows("sensitivity")).empty:
        return
    uncertain = results.option(case.cell, "uncertain")
    ranges = {key: " to ".join(map(number, uncertain[key])) for key in rows["key"].unique()}
    # The figure has the targets' metrics that move at all, and then the load.
    moved = set(rows["metric"][rows["effect"].abs() > 1e-9])
    metrics = [name for name in dict.fromkeys([*cases.targeted, *_ALSO_SHOWN]) if name in moved]
    metrics = metrics[: min(max(len(cases.targeted) + 1, 2), MAX_PANELS)]
    # A key's weight is its share of each metric's greatest effect, added up.
    rows = where(rows, metric=metrics)
    shares = rows["effect"].abs() / rows["effect"].abs().groupby(rows["metric"]).transform("max")
    rows = rows.assign(mean=rows["effect"], weight=shares.groupby(rows["key"]).transform("sum"))
    rows = rows.sort_values("weight", ascending=False, kind="stable")

    if (clear := rows[(rows["low"] > 0) | (rows["high"] < 0)]).empty:
        yield "No uncertain input has an effect on the main results that stands out from the noise."
    else:
        first = where(clear, metric=min(clear["metric"], key=metrics.index))
        row = next(first.sort_values("mean", key=abs, ascending=False).itertuples())
        metric, verb = results.metric(row.metric), "raises" if row.mean > 0 else "lowers"
        which = f"the uncertain input {row.key} moves the {metric.label}"
        if len(uncertain) > 1:
            which = f"the uncertain input that matters most for the {metric.label} is {row.key}"
        size = metric.difference.with_interval(abs(value_of(row)))
        effect = f"going from {ranges[row.key]} {verb} that by {size}"
        yield Headline(sentence(case.phrase, f"{which}: {effect}"))

    rows = where(rows, key=list(rows["key"].unique())[:MAX_DOTS])
    labels = [f"{key.removeprefix('platform.')} ({ranges[key]})" for key in rows["key"]]
    rows = rows.assign(x=labels, series="")
    if panels := [
        Subplot("", results.metric(m).change, where(rows, metric=m), ZERO) for m in metrics
    ]:
        dots = "each dot is the change from the low end of a range to its high end"
        caption = paragraph(
            sentence(case.phrase, dots, "with its 95% interval"),
            "The weightiest input is at the top, and is the one most worth measuring. The changes "
            "come from a straight line through the replications, so they understate a sudden "
            "collapse near one end.",
        )
        title = "What each assumption does to the results"
        yield Chart("sensitivity", title, caption, partial(plots.dots, panels))
