"""Single students: their tests step by step, and their mastery."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from cat_sim.report import plots, tables
from cat_sim.report.anonymity import shows_ids, student_names
from cat_sim.report.canvas import INK, Canvas, whole_steps
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.parts import Chart, Entry, Part
from cat_sim.report.plots import Panel
from cat_sim.report.results import where
from cat_sim.report.vocabulary import Metric, mark

_MAX_NAMES = 5
_MAX_CONCEPTS = 13
_MAX_STEPS_LISTED = 20


class StepByStep(ComparisonSection):
    """The leader's tests are drawn, and those of the first few are listed."""

    heading, template, needs = "Students, one by one", "students", ("examples",)

    def parts(self) -> Iterator[Part]:
        cell = self.comparison.cell
        examples, setting = (
            where(self.results.table("examples"), cell=cell),
            self.results.setting(cell),
        )
        names = [name for name in self.comparison.standing if name in set(examples["name"])]
        if not names:
            return
        scores = examples["score" if "score" in examples else "correct"].astype(int)
        examples = examples.assign(mark=scores.map(str if scores.max() > 1 else mark))
        examples["student"] = examples["student"].map(student_names(self.results, examples))
        drawn = where(examples, name=names[0])
        caption = self.say("paths_caption", setting, drawn["ability"].notna().any())
        yield Chart(
            "students", self.say("paths_title", names[0]), caption, partial(_draw_paths, drawn)
        )

        answers = where(examples, name=names[:_MAX_NAMES]).drop_duplicates(
            ["student", "name", "step"]
        )
        rows = [
            [Entry(str(student)), Entry(str(name)), Entry(_listed(steps))]
            for student, own in answers.groupby("student", sort=False)
            for name, steps in own.groupby("name", sort=False)
        ]
        title, header = "What each student was asked", ["", "Strategy", "Items, in order"]
        caption = self.say("asked_caption", setting, _MAX_NAMES, names)
        yield tables.bounded(title, caption, header, rows, 3, "examples.csv", folded=True)


class Mastery(ComparisonSection):
    heading, template, needs = StepByStep.heading, "students", ("mastery",)

    def parts(self) -> Iterator[Part]:
        cell, names = self.comparison.cell, self.comparison.standing
        table = where(self.results.table("mastery"), cell=cell, name=names[:_MAX_NAMES])
        if table.empty:
            return
        student = table["student"].iloc[0]
        rows = where(table, student=student)
        answered = rows.groupby("concept", sort=False)["answered"].max()
        rows = where(rows, concept=list(answered.nlargest(_MAX_CONCEPTS).index))
        places = [f"{r.concept} ({r.right}/{r.answered})" for r in rows.itertuples()]
        rows = rows.assign(series=rows["name"], x=places, mean=rows["mastery"])
        rows = rows.assign(low=float("nan"), high=float("nan"))
        setting = self.results.setting(cell)
        caption = self.say("mastery_caption", setting, _MAX_CONCEPTS, answered, _MAX_NAMES, names)

        def draw(canvas: Canvas) -> None:
            [axes] = plots.dots([Panel("", Metric("mastery", "0 to 1"), rows)], canvas)
            axes.update_datalim([(0, 0), (1, 0)])
            axes.autoscale(axis="x")

        title = self.say("mastery_title", student if shows_ids(self.results) else None)
        yield Chart("mastery", title, caption, draw)


def _listed(steps: pd.DataFrame) -> str:
    marked = [f"{row.item}\N{NO-BREAK SPACE}{row.mark}" for row in steps.itertuples()]
    return ", ".join(marked[:_MAX_STEPS_LISTED]) + (", …" * (len(marked) > _MAX_STEPS_LISTED))


def _draw_paths(examples: pd.DataFrame, canvas: Canvas) -> None:
    students = list(examples.groupby("student", sort=False))
    pens = canvas.other_pens(examples["concept"])
    grid = canvas.grid(len(students), 1, 1.65, sharex=True, sharey=True)
    for axes, (student, own) in zip(grid, students, strict=True):
        for concept, path in own.groupby("concept", sort=False):
            one, step, mean = pens[str(concept)], path["step"], path["estimate"]
            axes.plot(step, mean, ms=3.5, **one._asdict())
            band = mean - path["error"], mean + path["error"]
            axes.fill_between(step, *band, color=one.color, alpha=0.08, lw=0)
            axes.plot(step.max() * 1.03, path["ability"].iloc[0], "<", color=one.color, ms=7)
        for row in own.drop_duplicates("step").itertuples():
            place = axes.get_xaxis_transform()
            axes.text(row.step, 0.02, row.mark, transform=place, ha="center", c=INK)
        axes.set_title(canvas.text(str(student), 70, 1))
        axes.set_ylabel("Estimate")
        axes.margins(y=0.16)
        axes.grid(axis="y")
    grid[-1].set_xlabel("Items answered")
    whole_steps(grid[-1].xaxis)
    entries: dict[str, Artist] = {
        concept: Line2D([], [], **pen._asdict()) for concept, pen in pens.items()
    }
    if len(entries) > 1:
        canvas.legend(entries)
