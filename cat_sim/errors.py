"""What the user is told: errors that they can mend, and notes on a result that still stands."""

import difflib
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any


class InputError(ValueError):
    """Bad input. Its message names the file and the place, and says how to mend it.

    Attributes:
        problem: What is wrong, and how to mend it.
        key: The dotted scenario key at fault, such as `strategies.cat.stop`, or "".
        option: The reading option that mends it, such as `lowest_score`, or None.
        where: The scenario's file and line, once they are known, or "".
    """

    def __init__(
        self, problem: str, *, key: str = "", option: str | None = None, where: str = ""
    ) -> None:
        super().__init__(problem)
        self.problem, self.key, self.option, self.where = problem, key, option, where

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.where, self.key, self.problem)))

    def under(self, key: str) -> "InputError":
        """Return the same error, for a part of a scenario that stands under `key`."""
        inner = f"{key}.{self.key}" if self.key else key
        return InputError(self.problem, key=inner, option=self.option, where=self.where)

    def with_advice(self, advice: str) -> "InputError":
        """Return the same error, with one more sentence at its end."""
        problem = f"{self.problem} {advice}"
        return InputError(problem, key=self.key, option=self.option, where=self.where)


class CellError(Exception):
    """A cell of a sweep cannot go on. The message is ready to be shown."""


class Note(UserWarning):
    """Something to know about a result. A run prints its notes and keeps them in the report."""


_COLLECTOR: ContextVar[Callable[[str], None] | None] = ContextVar("collector", default=None)
_ABOUT_ITEMS = "These items "
"""How a note of `note_items` begins. Notes are stored as plain text, so only this marks it."""


def note(text: str) -> None:
    """Tell the user something: through `collect_notes` where that is active, else as a warning."""
    if keep := _COLLECTOR.get():
        keep(text)
    else:
        warnings.warn(text, Note, stacklevel=2)


def note_items(finding: str, items: Iterable[object]) -> None:
    """Note what a fit found of some items. A run shows it once, whichever items other fits list."""
    note(f"{_ABOUT_ITEMS}{finding}: {listing(items)}.")


@contextmanager
def collect_notes(tell: Callable[[str], None] = lambda text: None) -> Iterator[list[str]]:
    """Gather this thread's notes in a list, once each, and pass each new one to `tell`."""
    notes: list[str] = []

    def keep(text: str) -> None:
        if text not in notes:
            notes.append(text)
            tell(text)

    token = _COLLECTOR.set(keep)
    try:
        with _WARNED_NOTES:
            yield notes
    finally:
        _COLLECTOR.reset(token)


class _WarnedNotes:
    """Hands a plug-in's `warnings.warn(text, Note)` to the collector of its thread.

    All threads share the settings of `warnings`. So the first thread to enter changes them, and the
    last one to leave restores them.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._changes = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._changes.enter_context(warnings.catch_warnings(action="always", category=Note))
                warnings.showwarning = partial(self._show, warnings.showwarning)

    def __exit__(self, *raised: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._changes.close()

    @staticmethod
    def _show(show: Any, message: Any, category: type[Warning], *where: Any) -> None:
        if category is Note and (keep := _COLLECTOR.get()):
            keep(str(message))
        else:
            show(message, category, *where)


_WARNED_NOTES = _WarnedNotes()


def merge_notes(notes: Iterable[str]) -> list[str]:
    """Drop repeated notes. Of those that `note_items` made for one finding, keep the first."""
    findings: dict[str, dict[str, None]] = {}
    for text in notes:
        finding = text.partition(": ")[0] if text.startswith(_ABOUT_ITEMS) else text
        findings.setdefault(finding, {})[text] = None
    others = " The list differs between fits."
    return [next(iter(texts)) + others * (len(texts) > 1) for texts in findings.values()]


def listing(names: Iterable[object], most: int = 10) -> str:
    """Join names by commas, and cut the list short if there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    """Advise on an unknown name, with the nearest valid one or else with the choices."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(wrong), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listing(names, most=40)}." if names else "Remove it."
