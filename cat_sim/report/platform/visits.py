"""Single visits, step by step."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from cat_sim.report.anonymity import student_names
from cat_sim.report.canvas import BLUE, INK, VERMILION, Canvas, whole_steps
from cat_sim.report.parts import Chart
from cat_sim.report.platform.cases import PlatformSection
from cat_sim.report.prose import Prose
from cat_sim.report.vocabulary import mark

_MAX_MARKS = 40
_say = Prose("platform/students")
_BARS: dict[str, dict[str, Any]] = {
    "served": {"facecolor": BLUE},
    "failed": {"facecolor": VERMILION, "hatch": "////", "edgecolor": "white", "lw": 0},
}


class Visits(PlatformSection):
    heading = "Students, one by one"
    needs = ("visits",)

    def parts(self) -> Iterator[Chart]:
        case = self.cases.hardest
        if len(steps := case.rows("visits")):
            has_scores = "score" in steps and bool((steps["score"] > 1).any())
            names = student_names(self.results, steps, by="arrival")
            steps = steps.assign(student=steps["arrival"].map(names))
            draw = partial(_draw, steps, has_scores)
            yield Chart(
                "students", "What single students met", _say("visits", case, has_scores), draw
            )


def _draw(steps: pd.DataFrame, has_scores: bool, canvas: Canvas) -> None:
    students = [own for _, own in steps.groupby("arrival", sort=False)]
    grid = canvas.grid(len(students), 1, 1.45, sharex=True)
    for axes, own in zip(grid, students, strict=True):
        first, requests = own.iloc[0], own.dropna(subset="latency")
        failed = requests["request_outcome"] != "completed"
        # A step has several requests where the student logs in, or comes back after a failure.
        below = requests.groupby("step")["latency"].cumsum() - requests["latency"]
        for rows, look in zip((~failed, failed), _BARS.values(), strict=True):
            axes.bar(requests["step"][rows], requests["latency"][rows], 0.6, below[rows], **look)
        if steps["step"].max() <= _MAX_MARKS:
            place = axes.get_xaxis_transform()
            for answer in own.dropna(subset="correct").drop_duplicates("step").itertuples():
                text = f"{answer.score:.0f}" if has_scores else mark(answer.correct)
                axes.text(answer.step, 0.87, text, transform=place, ha="center", c=INK)
        name, waited = canvas.text(first["student"], 24, 1), requests["latency"].sum()
        axes.set_title(_say("student", name, first["arrived"], waited, first["outcome"]), size=9)
        axes.set(ylabel="Latency (s)", ylim=(0, 1.25 * ((below + requests["latency"]).max() or 1)))
        axes.grid(axis="y")
    grid[-1].set_xlabel("Step")
    whole_steps(grid[-1].xaxis)
    if (steps["request_outcome"].dropna() != "completed").any():
        entries: dict[str, Artist] = {name: Patch(**look) for name, look in _BARS.items()}
        canvas.legend(entries)
