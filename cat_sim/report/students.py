"""Single students: their tests step by step, and their mastery."""

import math
from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.lines import Line2D

from cat_sim.report import plots
from cat_sim.report.canvas import INK, Canvas, whole_number_ticks
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.page import Chart, Part
from cat_sim.report.plots import Subplot
from cat_sim.report.results import where
from cat_sim.report.tables import ReportTable
from cat_sim.report.wording import Quantity, check_mark, left_out, paragraph, quote, sentence

_MAX_NAMES = 5
_MAX_CONCEPTS = 13
_MAX_STEPS_LISTED = 20


def step_by_step(comparison: RivalComparison) -> Iterator[Part]:
    """Draw the leader's tests of a few students, and list the items of the first few strategies."""
    results, setting = comparison.results, sentence(comparison.results.setting(comparison.cell))
    examples = where(results.table("examples"), cell=comparison.cell)
    if not (names := [name for name in comparison.order if name in set(examples["name"])]):
        return
    scores = examples["score"].astype(int)
    marks = scores.map(str if scores.max() > 1 else check_mark)
    examples = examples.assign(mark=marks, student=results.student_names(examples))
    drawn = where(examples, name=names[0])
    caption = paragraph(
        "The estimate after each answer, give or take one standard error, on the concepts that the "
        "student met most. Along the bottom is each answer: ✓ if right, ✗ if wrong, or else its "
        "score.",
        "An arrow on the right marks the true ability." if drawn["ability"].notna().any() else "",
        setting,
    )
    yield Chart("students", f"Estimates under {quote(names[0])}", caption, partial(_draw, drawn))

    answers = where(examples, name=names[:_MAX_NAMES]).drop_duplicates(["student", "name", "step"])
    rows = [
        [str(student), str(name), _item_list(steps)]
        for student, own in answers.groupby("student", sort=False)
        for name, steps in own.groupby("name", sort=False)
    ]
    title, header = "What each student was asked", ["", "Strategy", "Items, in order"]
    caption = paragraph(setting, left_out(_MAX_NAMES, len(names), "strategies", "examples.csv"))
    yield ReportTable.of(title, header, rows, 3, caption, "examples.csv", folded=True)


def mastery(comparison: RivalComparison) -> Iterator[Chart]:
    """Draw what the leading diagnosers make of one student."""
    results, cell, names = comparison.results, comparison.cell, comparison.order
    if (table := where(results.table("mastery"), cell=cell, name=names[:_MAX_NAMES])).empty:
        return
    student = table["student"].iloc[0]
    rows = where(table, student=student)
    answered = rows.groupby("concept", sort=False)["answered"].max()
    rows = where(rows, concept=list(answered.nlargest(_MAX_CONCEPTS).index))
    labels = [f"{row.concept} ({row.right}/{row.answered})" for row in rows.itertuples()]
    rows = rows.assign(series=rows["name"], x=labels, mean=rows["mastery"])
    panel = Subplot("", Quantity("mastery", "0 to 1"), rows.assign(low=math.nan, high=math.nan))

    def draw(canvas: Canvas) -> None:
        [axes] = plots.dots([panel], canvas)
        axes.update_datalim([(0, 0), (1, 0)])
        axes.autoscale(axis="x")

    caption = paragraph(
        "A middling student. Beside each concept are their right answers, out of those that the "
        "models saw. Each model has its own scale, so compare the shapes, not the levels.",
        sentence(results.setting(cell)),
        left_out(_MAX_CONCEPTS, len(answered), "concepts", "mastery.csv"),
        left_out(_MAX_NAMES, len(names), "diagnosers", "mastery.csv"),
    )
    whose = f"student {student}" if results.shows_ids else "one student"
    yield Chart("mastery", f"The mastery of {whose}", caption, draw)


def _item_list(steps: pd.DataFrame) -> str:
    marked = [f"{row.item}\N{NO-BREAK SPACE}{row.mark}" for row in steps.itertuples()]
    return ", ".join(marked[:_MAX_STEPS_LISTED]) + (
        ", …" if len(marked) > _MAX_STEPS_LISTED else ""
    )


def _draw(examples: pd.DataFrame, canvas: Canvas) -> None:
    students = list(examples.groupby("student", sort=False))
    pens = canvas.other_pens(examples["concept"])
    grid = canvas.grid(len(students), 1, 1.65, sharex=True, sharey=True)
    for axes, (student, own) in zip(grid, students, strict=True):
        for concept, path in own.groupby("concept", sort=False):
            pen, step, mean = pens[str(concept)], path["step"], path["estimate"]
            axes.plot(step, mean, ms=3.5, **pen._asdict())
            band = mean - path["error"], mean + path["error"]
            axes.fill_between(step, *band, color=pen.color, alpha=0.08, lw=0)
            axes.plot(step.max() * 1.03, path["ability"].iloc[0], "<", color=pen.color, ms=7)
        for row in own.drop_duplicates("step").itertuples():
            axes.text(
                row.step, 0.02, row.mark, transform=axes.get_xaxis_transform(), ha="center", c=INK
            )
        axes.set(title=canvas.text(str(student), 70, 1), ylabel="Estimate")
        axes.margins(y=0.16)
        axes.grid(axis="y")
    grid[-1].set_xlabel("Items answered")
    whole_number_ticks(grid[-1].xaxis)
    if len(pens) > 1:
        canvas.legend({concept: Line2D([], [], **pen._asdict()) for concept, pen in pens.items()})
