"""The figure of risk against cost."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D

from cat_sim.metrics.verdicts import risk_upper_bound
from cat_sim.report.canvas import BLUE, GREEN, GREY, INK, VERMILION, Canvas, whole_number_ticks

ANSWER, MEETS, MISSES = "the answer", "meets the targets", "misses a target"
UNDECIDED, TRIED = "undecided", "passed what was tried"

_STYLES: dict[str, dict[str, Any]] = {
    ANSWER: {"color": GREEN, "marker": "*", "ms": 13},
    MEETS: {"color": BLUE, "marker": "o", "ms": 6},
    MISSES: {"color": VERMILION, "marker": "X", "ms": 7},
    UNDECIDED: {"color": GREY, "marker": "s", "ms": 6},
    TRIED: {"color": GREY, "marker": "o", "ms": 6, "mfc": "white"},
}
_LETTER_WIDTH = 0.012
"""The share of the axis that a label takes for each of its letters."""


class Option(NamedTuple):
    """Something that could be chosen."""

    label: str
    x: float
    missed: int
    replications: int
    kind: str
    """`ANSWER`, `MEETS` or another of the names above."""


def draw(options: Sequence[Option], x_label: str, canvas: Canvas) -> None:
    """Draw each option's share of misses, with a bar up to the risk that is ruled out."""
    [axes] = canvas.grid(1, 1, 3.0)
    span = np.ptp([one.x for one in options]) or 1
    taken: list[tuple[float, float]] = []
    for one in sorted(options, key=lambda one: one.kind != ANSWER):
        share = 100 * one.missed / one.replications
        bound = share if one.kind == TRIED else 100 * risk_upper_bound(one.missed, one.replications)
        axes.vlines(one.x, share, bound, color=_STYLES[one.kind]["color"], lw=1.2, alpha=0.6)
        axes.plot(one.x, share, ls="none", zorder=3, **_STYLES[one.kind])
        text = canvas.text(one.label, 26, 2)
        room = _LETTER_WIDTH * span * (len(text.partition("\n")[0]) + 1)
        if text and not any(abs(one.x - x) < room and abs(bound - y) < 6 for x, y in taken):
            taken.append((one.x, bound))
            above: Any = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
            axes.annotate(text, (one.x, bound), c=INK, size=8.5, **above)
    axes.set(xlabel=x_label, ylabel="Replications that miss\na target (%)", ylim=(-5, 116))
    axes.set_yticks(range(0, 101, 20))
    axes.margins(x=0.14)
    if all(one.x % 1 == 0 for one in options):
        whole_number_ticks(axes.xaxis)
    axes.grid(axis="y")
    entries = {
        name: Line2D([], [], ls="none", **style)
        for name, style in _STYLES.items()
        if any(one.kind == name for one in options)
    }
    canvas.legend(entries)
