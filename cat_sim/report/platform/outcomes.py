"""How the students' visits ended."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from cat_sim.report.canvas import BLUE, ORANGE, PURPLE, VERMILION, Canvas
from cat_sim.report.parts import Chart, sentences
from cat_sim.report.platform.cases import OUTCOMES, Case
from cat_sim.report.vocabulary import metric

_FILLS = ((BLUE, ""), (VERMILION, "////"), (PURPLE, "xxxx"), (ORANGE, "...."))


def outcomes(cases: Sequence[Case], omitted: str) -> Iterator[Chart]:
    """Drawn only where someone fails to complete, since full bars tell nothing."""
    counts = np.array([[case.mean(outcome) for outcome in OUTCOMES] for case in cases])
    known = counts.sum(axis=1) > 0
    if counts[known, 1:].any():
        labels = [case.label or case.name for case, has in zip(cases, known, strict=True) if has]
        shares = counts[known] / counts[known].sum(axis=1, keepdims=True)
        caption = sentences(
            "Means over replications. On the right: the share that completes.", omitted
        )
        yield Chart("outcomes", "How visits ended", caption, partial(_draw, labels, shares))


def _draw(labels: list[str], shares: np.ndarray, canvas: Canvas) -> None:
    texts = [canvas.text(label, 34, 3) for label in labels]
    pitch = 0.18 + 0.15 * max(text.count("\n") + 1 for text in texts)
    [axes] = canvas.grid(1, 1, pitch * len(texts) + 0.25)
    places, starts = np.arange(len(texts)), (shares.cumsum(axis=1) - shares) * 100
    fills: list[dict[str, Any]] = [
        {"facecolor": c, "hatch": h, "edgecolor": "white", "lw": 0} for c, h in _FILLS
    ]
    for column, fill in enumerate(fills):
        axes.barh(places, shares[:, column] * 100, 0.7, left=starts[:, column], **fill)
    for place, share in enumerate(shares[:, 0]):
        axes.text(101, place, metric("completion_rate").text(share), va="center")
    axes.set_yticks(places, texts)
    axes.tick_params(axis="y", length=0)
    axes.set(xlim=(0, 100), ylim=(len(texts) - 0.5, -0.5), xlabel="Share of arrivals (%)")
    canvas.legend({name: Patch(**fill) for name, fill in zip(OUTCOMES, fills, strict=True)})
