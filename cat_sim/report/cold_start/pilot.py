"""What it costs to know the bank only from a pilot: the real error, beside the stated one."""

from collections.abc import Iterator
from functools import partial

from cat_sim.report import plots
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.page import Chart, Headline, Part
from cat_sim.report.plots import MAX_PANELS, Subplot
from cat_sim.report.results import evenly_spaced, longest_tests, where
from cat_sim.report.wording import Quantity, commas, count, left_out, paragraph, quote, sentence

_SERIES = {"rmse": "real error (RMSE)", "standard_error": "stated error (standard error)"}
_SIZES = {"students": "Students in the pilot", "answers": "Answers of each student in the pilot"}
_MAX_TOLD = 3


def pilot(comparison: RivalComparison) -> Iterator[Part]:
    results, error = comparison.results, comparison.results.metric("rmse")
    pilots = {c: size for c in results.cells if (size := results.option(c, "data.calibration"))}
    rows = longest_tests(where(results.summary, cell=[*pilots], metric=[*_SERIES]))
    if rows["metric"].nunique() < len(_SERIES):
        return
    sizes = {size: [pilots[cell][size] for cell in rows["cell"]] for size in _SIZES}
    rows = rows.assign(**sizes, place=rows["name"].map(comparison.order.index))
    rows = rows.sort_values(["place", "metric"], kind="stable")

    leader = rows["name"].iloc[0]
    errors = where(rows, name=leader).pivot(
        index=[*_SIZES, "cell"], columns="metric", values="mean"
    )
    told: list[str] = []
    for one in evenly_spaced(list(errors.reset_index().itertuples()), _MAX_TOLD):
        setting = results.setting(one.cell) or f"after a pilot of {count(one.students, 'student')}"
        real, stated = error.text(one.rmse), error.text(one.standard_error)
        first = (
            f"the real error of {quote(leader)} is {real}, and the error that it states is {stated}"
        )
        told.append(f"{setting}, {f'they are {real} and {stated}' if told else first}")
    yield Headline(sentence("; ".join(told)))

    size = "answers" if rows["students"].nunique() == 1 < rows["answers"].nunique() else "students"
    other_keys = [key for key in results.keys if not f"data.calibration.{size}".startswith(key)]
    settings = rows["cell"].map(partial(results.label, keys=other_keys))
    rows = rows.assign(x=rows[size], series=rows["metric"].map(_SERIES), setting=settings)
    panels = [
        Subplot(commas(*title), Quantity("error", error.unit), part)
        for title, part in rows.groupby(["name", "setting"], sort=False)
    ]
    caption = paragraph(
        "At the end of each strategy's longest test. Where the stated error lies below the real "
        "one, scores look more exact than they are.",
        "The 95% intervals cover the variation between calibrations."
        if rows["low"].notna().any()
        else "",
        left_out(MAX_PANELS, len(panels), "strategies and settings"),
    )
    draw = partial(plots.lines, panels[:MAX_PANELS], _SIZES[size])
    yield Chart("pilot", "The real and the stated error against the pilot's size", caption, draw)
