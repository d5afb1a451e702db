"""Single students: their tests step by step, and their mastery."""

from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from cat_sim.report import plots, tables
from cat_sim.report.canvas import INK, Canvas, pen, whole_steps
from cat_sim.report.parts import Chart, Entry, Table, left_out, sentences
from cat_sim.report.plots import Panel
from cat_sim.report.results import Results, where
from cat_sim.report.vocabulary import Metric, mark, quoted

_MOST_NAMES = 5
_MOST_CONCEPTS = 13
_MOST_STEPS_LISTED = 20


def step_by_step(results: Results, cell: int, names: Sequence[str]) -> Iterator[Chart | Table]:
    """The first of `names` is drawn, and the first few are listed."""
    examples = where(results.table("examples"), cell=cell)
    names = [name for name in names if name in set(examples["name"])]
    if not names:
        return
    setting = f"With {results.label(cell)}." if results.keys else ""
    drawn = where(examples, name=names[0])
    caption = sentences(
        "The estimate after each answer, give or take one standard error, on the concepts that",
        "the student met most. Along the bottom, ✓ is a right answer and ✗ a wrong one.",
        "An arrow on the right marks the true ability." if drawn["ability"].notna().any() else "",
        setting,
    )
    title = f"Estimates under {quoted(names[0])}"
    yield Chart("students", title, caption, partial(_draw_paths, drawn))

    answers = where(examples, name=names[:_MOST_NAMES]).drop_duplicates(["student", "name", "step"])
    rows = [
        [Entry(f"Student {student}"), Entry(str(name)), Entry(_listed(steps))]
        for student, own in answers.groupby("student", sort=False)
        for name, steps in own.groupby("name", sort=False)
    ]
    caption = sentences(setting, left_out(_MOST_NAMES, len(names), "strategies", "examples.csv"))
    header = ["", "Strategy", "Items, in order"]
    yield tables.bounded("What each student was asked", caption, header, rows, 3, "examples.csv")


def mastery(results: Results, cell: int, names: Sequence[str]) -> Iterator[Chart]:
    table = where(results.table("mastery"), cell=cell, name=list(names[:_MOST_NAMES]))
    if table.empty:
        return
    student = table["student"].iloc[0]
    rows = where(table, student=student)
    answered = rows.groupby("concept", sort=False)["answered"].max()
    rows = where(rows, concept=list(answered.nlargest(_MOST_CONCEPTS).index))
    places = [f"{r.concept} ({r.right}/{r.answered})" for r in rows.itertuples()]
    rows = rows.assign(series=rows["name"], x=places, mean=rows["mastery"])
    rows = rows.assign(low=float("nan"), high=float("nan"))
    caption = sentences(
        "A middling student. Beside each concept are their right answers, out of those that the",
        "models saw. Each model has its own scale, so compare the shapes, not the levels.",
        f"With {results.label(cell)}." if results.keys else "",
        left_out(_MOST_CONCEPTS, len(answered), "concepts", "mastery.csv"),
        left_out(_MOST_NAMES, len(names), "diagnosers", "mastery.csv"),
    )

    def draw(canvas: Canvas) -> None:
        [axes] = plots.dots([Panel("", Metric("mastery", "0 to 1"), rows)], canvas)
        axes.update_datalim([(0, 0), (1, 0)])
        axes.autoscale(axis="x")

    yield Chart("mastery", f"The mastery of student {student}", caption, draw)


def _listed(steps: pd.DataFrame) -> str:
    marked = [f"{row.item}\N{NO-BREAK SPACE}{mark(row.correct)}" for row in steps.itertuples()]
    return ", ".join(marked[:_MOST_STEPS_LISTED]) + (", …" * (len(marked) > _MOST_STEPS_LISTED))


def _draw_paths(examples: pd.DataFrame, canvas: Canvas) -> None:
    students = list(examples.groupby("student", sort=False))
    concepts = list(examples["concept"].unique())
    grid = canvas.grid(len(students), 1, 1.65, sharex=True, sharey=True)
    for axes, (student, own) in zip(grid, students, strict=True):
        for concept, path in own.groupby("concept", sort=False):
            one, step, mean = pen(concepts.index(concept)), path["step"], path["estimate"]
            axes.plot(step, mean, ms=3.5, **one._asdict())
            band = mean - path["error"], mean + path["error"]
            axes.fill_between(step, *band, color=one.color, alpha=0.08, lw=0)
            axes.plot(step.max() * 1.03, path["ability"].iloc[0], "<", color=one.color, ms=7)
        for correct, steps in own.drop_duplicates("step").groupby("correct"):
            for step_number in steps["step"]:
                place = axes.get_xaxis_transform()
                axes.text(step_number, 0.02, mark(correct), transform=place, ha="center", c=INK)
        axes.set_title(canvas.text(f"Student {student}", 70, 1))
        axes.set_ylabel("Ability (SDs)")
        axes.margins(y=0.16)
        axes.grid(axis="y")
    grid[-1].set_xlabel("Items answered")
    whole_steps(grid[-1].xaxis)
    entries: dict[str, Artist] = {
        concept: Line2D([], [], **pen(number)._asdict()) for number, concept in enumerate(concepts)
    }
    canvas.legend(entries)
