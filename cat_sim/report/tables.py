"""A report's tables, cut to a size that a page can hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cat_sim.report.wording import Quantity, Value, left_out, paragraph

MAX_ROWS = 60
MAX_COLUMNS = 6


class Entry(NamedTuple):
    """One cell of a table."""

    text: str
    detail: str = ""
    """Small print under the text, such as its interval."""
    tone: str = ""
    """`good` or `bad`, for a verdict."""

    @classmethod
    def of(cls, metric: Quantity, value: Value | None) -> "Entry":
        return cls("") if value is None else cls(metric.text(value.mean), metric.interval(value))


Row = Sequence[Entry | str]


@dataclass(frozen=True)
class ReportTable:
    title: str
    caption: str
    header: list[str]
    rows: list[list[Entry]]
    labels: int
    """How many columns on the left hold words, and not numbers."""
    groups: list[str]
    """The heading that each row stands under."""
    folded: bool
    """Whether the page shows only its title, until the reader opens it."""

    @classmethod
    def of(
        cls,
        title: str,
        header: Sequence[str],
        rows: Sequence[Row],
        labels: int,
        caption: str = "",
        file: str = "summary.csv",
        folded: bool = False,
    ) -> "ReportTable":
        """Make a table without its empty columns, and with at most `MAX_ROWS` rows.

        If the first column has no heading, it holds the headings of groups of rows. `file` is where
        the caption sends a reader for the rows that were left out.
        """
        shown = [[Entry(e) if isinstance(e, str) else e for e in row] for row in rows[:MAX_ROWS]]
        grouped = not header[0]
        kept = [at for at in range(grouped, len(header)) if any(row[at].text for row in shown)]
        if any(" to " in entry.detail for row in shown for entry in row):
            caption = paragraph(caption, "Under each value is its 95% interval.")
        return cls(
            title,
            paragraph(caption, left_out(len(shown), len(rows), "rows", file)),
            [header[at] for at in kept],
            [[row[at] for at in kept] for row in shown],
            sum(at < labels for at in kept),
            [row[0].text if grouped else "" for row in shown],
            folded,
        )
