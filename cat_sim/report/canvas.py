"""The look of every figure, and users' text made fit to be drawn."""

import io
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import (
    FixedFormatter,
    FixedLocator,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullLocator,
)

from cat_sim.report.fonts import can_draw, font_families
from cat_sim.report.wording import number

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, INK, GREY = "#E69F00", "#56B4E9", "#222222", "#777777"
# Past the eighth series, the darker of Paul Tol's muted colours follow.
_MORE = ("#332288", "#999933", "#882255", "#44AA99", "#117733", "#AA4499", "#8C510A", "#CC6677")
_COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK, GREY, *_MORE)
_MARKERS = "osD^vPX<>"
_DASHES: tuple[Any, ...] = ("-", (0, (5, 1.5)), (0, (4, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (8, 2)))

MAX_SERIES = 8
_WIDTH, _DPI = 6.8, 220
_KEPT_ON_ONE_LINE = re.compile(r"[^,\s][^,]* = \S+|\([^()]*\)")
"""A setting such as `db workers = 4`, or a bracket."""
_NO_BREAK = "\N{NO-BREAK SPACE}"
_STYLE = {
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.titlesize": 10,  # Not bold: each further font takes long to embed in a PDF.
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-7, 9),
    "grid.color": "#e6e6e6",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "ytick.left": False,  # The grid lines mark the levels.
    "ytick.major.pad": 1,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
_SAVE_OPTIONS: dict[str, Any] = {
    "png": {"pil_kwargs": {"compress_level": 3}},  # Half the time of the default, at 15% more size.
    "pdf": {"metadata": {"CreationDate": None}},
}


class Pen(NamedTuple):
    """How one series is told from the others, also in black and white."""

    color: str
    marker: str
    linestyle: Any


def pen(place: int) -> Pen:
    """Return the pen of the series in this place."""
    return Pen(*(options[place % len(options)] for options in (_COLOURS, _MARKERS, _DASHES)))


class Canvas:
    """One figure in the making."""

    def __init__(self, names: Sequence[str]) -> None:
        self.figure = Figure(dpi=_DPI)
        self.stand_ins: dict[str, str] = {}
        """Each stand-in that was drawn, with the text that was too long or had no font."""
        self._names = names
        FigureCanvasAgg(self.figure)

    def grid(self, count: int, columns: int, height: float, **shared: Any) -> list[Axes]:
        """Add `count` panels, each `height` inches tall."""
        columns = min(columns, count)
        rows = -(-count // columns)
        self.figure.set_size_inches(_WIDTH, rows * height + 0.45)
        panels = list(self.figure.subplots(rows, columns, squeeze=False, **shared).flat)
        for spare in panels[count:]:
            spare.remove()
        return panels[:count]

    def pens(self, series: Iterable[str], owners: Mapping[str, str] = {}) -> dict[str, Pen]:
        """Choose a pen for each series, so that a strategy keeps its own from figure to figure.

        `owners` gives the strategy of each series that shows one in one of several settings.
        """
        labels, names = list(dict.fromkeys(series)), self._names
        if set(labels) <= set(names):
            return {name: pen(place) for place, name in enumerate(names) if name in labels}
        if not owners:
            return self.other_pens(labels)
        pens = {}
        for label in labels:
            siblings = [other for other in labels if owners[other] == owners[label]]
            colour = pen(names.index(owners[label])).color
            pens[label] = pen(siblings.index(label))._replace(color=colour)
        return pens

    def other_pens(self, series: Iterable[str]) -> dict[str, Pen]:
        """Choose pens for series that are not strategies, in colours that no strategy has."""
        labels, taken = list(dict.fromkeys(series)), len(self._names) * (len(self._names) > 1)
        if len(labels) == 1 and taken:
            return {labels[0]: pen(0)._replace(color=INK)}
        return {one: pen(at)._replace(color=pen(taken + at).color) for at, one in enumerate(labels)}

    def text(self, text: str, width: int = 30, lines: int = 2) -> str:
        """Wrap a user's text. If it is too long or has no font, return a numbered stand-in."""
        words = " ".join(text.split())
        tied = _KEPT_ON_ONE_LINE.sub(lambda match: match[0].replace(" ", _NO_BREAK), words)
        wrapped = textwrap.wrap(tied, width, break_long_words=False, break_on_hyphens=False)
        wrapped = [line.replace(_NO_BREAK, " ") for line in wrapped]
        if any(len(line) > width for line in wrapped):
            wrapped = textwrap.wrap(words, width)
        if len(wrapped) <= lines and can_draw("".join(wrapped)):
            return "\n".join(wrapped)
        known = {full: short for short, full in self.stand_ins.items()}
        start = "".join(filter(can_draw, text[: width - 6])).strip()
        short = known.get(text) or f"[{len(known) + 1}] {start}{'…' if start else ''}".strip()
        self.stand_ins[short] = text
        return short

    def legend(self, entries: Mapping[str, Artist]) -> None:
        """Put a legend under the panels."""
        labels = [self.text(label, 42, 3) for label in entries]
        longest = max(len(line) for label in labels for line in label.split("\n"))
        rows = -(-len(labels) // max(1, 90 // (longest + 8)))
        legend = self.figure.legend(
            entries.values(),
            ["-"] * len(labels),
            loc="lower center",
            ncols=-(-len(labels) // rows),
            handlelength=2.6,
            columnspacing=1.4,
        )
        # The labels are set afterwards, since matplotlib would hide those like `_a`.
        for drawn, label in zip(legend.get_texts(), labels, strict=True):
            drawn.set_text(label)


def log_ticks(axis: Axis) -> None:
    """Put plain numbers on an axis that is already logarithmic."""
    low, high = sorted(axis.get_view_interval())
    steps = (1,) if high / low > 1000 else (1, 3) if high / low > 30 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=steps, numticks=8))
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_locator(NullLocator())


def whole_number_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


class Picture(NamedTuple):
    files: dict[str, bytes]
    """The content of its file in each format, `png` or `pdf`."""
    stand_ins: dict[str, str]


def render(
    draw: Callable[[Canvas], object], names: Sequence[str], formats: Sequence[str]
) -> Picture:
    """Draw a figure to the same bytes every time, whatever the user's matplotlib settings."""
    with matplotlib.style.context(["default", {**_STYLE, "font.family": list(font_families())}]):
        canvas, files = Canvas(names), {}
        draw(canvas)
        _lay_out(canvas.figure)
        for kind in formats:
            file = io.BytesIO()
            canvas.figure.savefig(file, format=kind, **_SAVE_OPTIONS[kind])
            files[kind] = file.getvalue()
    return Picture(files, canvas.stand_ins)


def _lay_out(figure: Figure) -> None:
    """Fix the ticks and the panels' places once. matplotlib would redo both for each format."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        ticks, slack = axis.get_majorticklocs(), 1e-9 * (high - low)
        labels = axis.get_major_formatter().format_ticks(list(ticks))
        shown = [at for at, tick in enumerate(ticks) if low - slack <= tick <= high + slack]
        axis.set_major_locator(FixedLocator([ticks[at] for at in shown]))
        axis.set_major_formatter(FixedFormatter([labels[at] for at in shown]))
    TightLayoutEngine(pad=0.5, h_pad=1, w_pad=1.2).execute(figure)
    for legend in figure.legends:  # The figure grows downward, to make room for it.
        height, margins = figure.get_figheight(), figure.subplotpars
        room = legend.get_window_extent().y1 / figure.dpi
        shrink = height / (height + room)
        figure.set_figheight(height + room)
        figure.subplots_adjust(
            bottom=1 - (1 - margins.bottom) * shrink, top=1 - (1 - margins.top) * shrink
        )
