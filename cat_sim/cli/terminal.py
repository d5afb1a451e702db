"""Tables, text and progress on a terminal. Users' labels are never read as markup."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_UNLIMITED = 10_000
_SECONDS_BETWEEN_LINES = 30


def print_text(text: str) -> None:
    console = Console()
    console.print(Text(text), width=min(console.width, 100), soft_wrap=not console.is_terminal)


def print_table(rows: pd.DataFrame, heading: str, labels: int = 1) -> None:
    """Print a table whose first `labels` columns name a row. It is never cut to fit the screen."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(rows.columns):
        table.add_column(Text(str(name)), justify="left" if place < labels else "right")
    for row in rows.itertuples(index=False):
        table.add_row(*(Text(_cell_text(value)) for value in row))
    console = Console(width=_UNLIMITED)
    console.print(Text(f"\n{heading}", "bold"), table, sep="\n")


def _cell_text(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


class _Relay(logging.Handler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


@contextmanager
def progress_bar(
    doing: str = "Reading", logged: bool = False
) -> Iterator[Callable[[str, float], None]]:
    """Show a bar on standard error while work goes on, with the progress of a model's training.

    Where there is no terminal to draw it on, `logged` writes a line now and then.
    """
    console, log = Console(stderr=True), logging.getLogger("cat_sim.progress")
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    bar = Progress(*columns, console=console, transient=True)
    last_line = time.monotonic()

    def show(doing: str, share: float) -> None:
        nonlocal last_line
        # Rich stops the clock of a bar that is full, and a share of 1 is not always the end.
        bar.update(task, description=doing, completed=share, total=1.001, detail="")
        due = time.monotonic() > last_line + _SECONDS_BETWEEN_LINES
        if logged and due and not console.is_terminal:
            console.print(Text(f"{share:.0%}: {doing}"), soft_wrap=True)
            last_line = time.monotonic()

    with bar if console.is_terminal else nullcontext():
        task = bar.add_task(doing, total=None, detail="")
        relay = _Relay(lambda detail: bar.update(task, detail=detail))
        log.addHandler(relay)
        log.setLevel(logging.INFO)
        try:
            yield show
        finally:
            log.removeHandler(relay)
