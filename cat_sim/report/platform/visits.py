"""Single visits, step by step."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.patches import Patch

from cat_sim.report.canvas import BLUE, INK, VERMILION, Canvas, whole_steps
from cat_sim.report.parts import Chart, sentences
from cat_sim.report.platform.cases import Case
from cat_sim.report.results import where
from cat_sim.report.vocabulary import capital, duration, mark

_MOST_MARKS = 40
_ENDINGS = {
    "completed": "completes",
    "abandoned": "abandons",
    "rejected": "is rejected",
    "unfinished": "runs out of time",
}
_BARS: dict[str, dict[str, Any]] = {
    "served": {"facecolor": BLUE},
    "failed": {"facecolor": VERMILION, "hatch": "////", "edgecolor": "white", "lw": 0},
}


def visits(case: Case) -> Iterator[Chart]:
    steps = where(case.results.table("visits"), cell=case.cell, name=case.name)
    if steps.empty:
        return
    caption = sentences(
        "The students who waited least, typically and most in the first replication. A bar is one",
        "request: a step without one is part of a bundle, and the bar after a whole test is the",
        "diagnosis. ✓ is a right answer and ✗ a wrong one. Each panel has its own scale.",
        f"{capital(case.phrase)}." if case.phrase else "",
    )
    yield Chart("students", "What single students met", caption, partial(_draw, steps))


def _draw(steps: pd.DataFrame, canvas: Canvas) -> None:
    students = [own for _, own in steps.groupby("arrival", sort=False)]
    grid = canvas.grid(len(students), 1, 1.45, sharex=True)
    for axes, own in zip(grid, students, strict=True):
        first, requests = own.iloc[0], own.dropna(subset="latency")
        failed = requests["request_outcome"] != "completed"
        for rows, look in zip((requests[~failed], requests[failed]), _BARS.values(), strict=True):
            axes.bar(rows["step"], rows["latency"], 0.6, **look)
        if steps["step"].max() <= _MOST_MARKS:
            place = axes.get_xaxis_transform()
            for answer in own.dropna(subset="correct").itertuples():
                axes.text(
                    answer.step, 0.87, mark(answer.correct), transform=place, ha="center", c=INK
                )
        came, spent = duration(first["arrived"]), duration(requests["latency"].sum())
        told = f"arrives at {came}, waits {spent} for requests, {_ENDINGS[first['outcome']]}"
        axes.set_title(f"{canvas.text('Student ' + first['student'], 24, 1)} {told}", size=9)
        axes.set(ylabel="Latency (s)", ylim=(0, 1.25 * (requests["latency"].max() or 1)))
        axes.grid(axis="y")
    grid[-1].set_xlabel("Step")
    whole_steps(grid[-1].xaxis)
    if (steps["request_outcome"].dropna() != "completed").any():
        entries: dict[str, Artist] = {name: Patch(**look) for name, look in _BARS.items()}
        canvas.legend(entries)
