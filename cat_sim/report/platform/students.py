"""What the students met: how their visits ended, how long requests took, and single visits."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from cat_sim.report import plots
from cat_sim.report.canvas import (
    BLUE,
    INK,
    ORANGE,
    PURPLE,
    VERMILION,
    Canvas,
    whole_number_ticks,
)
from cat_sim.report.page import Chart
from cat_sim.report.platform.cases import OUTCOMES, Case, Cases
from cat_sim.report.wording import SHARE, check_mark, duration, paragraph, sentence

_FILLS: list[dict[str, Any]] = [
    {"facecolor": colour, "hatch": hatch, "edgecolor": "white", "lw": 0}
    for colour, hatch in ((BLUE, ""), (VERMILION, "////"), (PURPLE, "xxxx"), (ORANGE, "...."))
]
_VERBS = dict(
    zip(OUTCOMES, ("completes", "abandons", "is rejected", "runs out of time"), strict=True)
)
_MAX_MARKS = 40


def outcomes(cases: Cases) -> Iterator[Chart]:
    """Draw how the visits ended, unless everyone completes."""
    counts = {case: np.array([case.mean(name) for name in OUTCOMES]) for case in cases.shown}
    shares = {c.label or c.name: its / its.sum() for c, its in counts.items() if its.sum() > 0}
    if any(its[1:].any() for its in shares.values()):
        caption = "Means over replications. On the right is the share that completes."
        draw = partial(_draw_outcomes, shares)
        yield Chart("outcomes", "How visits ended", paragraph(caption, cases.omitted()), draw)


def latency_by_kind(cases: Cases) -> Iterator[Chart]:
    results = cases.results
    parts = [
        rows.assign(series=name.partition(".")[2].replace("_", " "))
        for name in results.metrics
        if name.startswith("latency_p95.") and len(rows := cases.points(name))
    ]
    if not parts:
        return
    places = [case.label or case.name for case in cases.shown]
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.sort_values("x", key=lambda x: x.map(places.index), kind="stable")
    rows = rows.assign(x=rows["series"]) if len(cases.all) == 1 else rows
    caption = paragraph(
        "From a request's first attempt to its answer or final failure. A quick failure never "
        "lowers it.",
        cases.intervals_caption,
        cases.omitted(),
    )
    draw = partial(plots.dots, [plots.Subplot("", results.metric("latency_p95"), rows)])
    yield Chart("latency", "Latency by kind of request", caption, draw)


def visits(case: Case) -> Iterator[Chart]:
    """Draw the waits of a few students, step by step."""
    if (steps := case.rows("visits")).empty:
        return
    has_scores = bool((steps["score"] > 1).any())
    steps = steps.assign(student=case.results.student_names(steps, by="arrival"))
    caption = paragraph(
        "The students who waited least, typically and most in the first replication. A bar is the "
        "wait for one step, over all its requests: a step without one came in a stage, and the bar "
        "after a whole test is the diagnosis.",
        "The numbers are scores." if has_scores else "✓ is a right answer and ✗ a wrong one.",
        "Each panel has its own scale.",
        sentence(case.phrase),
    )
    draw = partial(_draw_visits, steps, has_scores)
    yield Chart("students", "What single students met", caption, draw)


def _draw_outcomes(by_label: dict[str, np.ndarray], canvas: Canvas) -> None:
    texts, shares = (
        [canvas.text(label, 34, 3) for label in by_label],
        np.array([*by_label.values()]),
    )
    pitch = 0.18 + 0.15 * max(text.count("\n") + 1 for text in texts)
    [axes] = canvas.grid(1, 1, pitch * len(texts) + 0.25)
    places, starts = np.arange(len(texts)), (shares.cumsum(axis=1) - shares) * 100
    for column, fill in enumerate(_FILLS):
        axes.barh(places, shares[:, column] * 100, 0.7, left=starts[:, column], **fill)
    for place, share in enumerate(shares[:, 0]):
        axes.text(101, place, SHARE.text(share), va="center")
    axes.set_yticks(places, texts)
    axes.set(xlim=(0, 100), ylim=(len(texts) - 0.5, -0.5), xlabel="Share of arrivals (%)")
    canvas.legend({name: Patch(**fill) for name, fill in zip(OUTCOMES, _FILLS, strict=True)})


def _draw_visits(steps: pd.DataFrame, has_scores: bool, canvas: Canvas) -> None:
    students = [own for _, own in steps.groupby("arrival", sort=False)]
    grid = canvas.grid(len(students), 1, 1.45, sharex=True)
    for axes, own in zip(grid, students, strict=True):
        first, requests = own.iloc[0], own.dropna(subset="latency")
        latency, failed = requests["latency"], requests["request_outcome"] != "completed"
        # A step has several requests where the student logs in, or comes back after a failure.
        below = latency.groupby(requests["step"]).cumsum() - latency
        for rows, fill in ((~failed, _FILLS[0]), (failed, _FILLS[1])):
            axes.bar(requests["step"][rows], latency[rows], 0.6, below[rows], **fill)
        if steps["step"].max() <= _MAX_MARKS:
            place = axes.get_xaxis_transform()
            for answer in own.dropna(subset="correct").drop_duplicates("step").itertuples():
                text = f"{answer.score:.0f}" if has_scores else check_mark(answer.correct)
                axes.text(answer.step, 0.87, text, transform=place, ha="center", c=INK)
        title = (
            f"{canvas.text(first['student'], 24, 1)} arrives at {duration(first['arrived'])}, "
            f"waits {duration(latency.sum())} for requests, {_VERBS[first['outcome']]}"
        )
        axes.set_title(title, size=9)
        axes.set(ylabel="Latency (s)", ylim=(0, 1.25 * ((below + latency).max() or 1)))
        axes.grid(axis="y")
    grid[-1].set_xlabel("Step")
    whole_number_ticks(grid[-1].xaxis)
    if (steps["request_outcome"].dropna() != "completed").any():
        canvas.legend({"served": Patch(**_FILLS[0]), "failed": Patch(**_FILLS[1])})
