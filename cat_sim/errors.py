"""What the user is told: errors they can mend, and notes on a result that still stands."""

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cure."""


class CellError(Exception):
    """A cell of a sweep cannot go on. The message is ready to be shown."""


class Note(UserWarning):
    """Something to know about a result. A run prints its notes and keeps them in the report."""


def note(text: str) -> None:
    warnings.warn(text, Note, stacklevel=2)


@contextmanager
def collected_notes(tell: Callable[[str], None] = lambda text: None) -> Iterator[list[str]]:
    """Each new note goes into the list and to `tell`. Other warnings are shown as ever."""
    notes: list[str] = []
    show = warnings.showwarning

    def keep(message: Any, category: type[Warning], *where: Any) -> None:
        if category is not Note:
            show(message, category, *where)
        elif str(message) not in notes:
            notes.append(str(message))
            tell(str(message))

    with warnings.catch_warnings(action="always", category=Note):
        warnings.showwarning = keep  # type: ignore[assignment]
        yield notes


def condensed(notes: Iterable[str]) -> list[str]:
    """Without repeats. Where fits list different items under one finding, the first list stands."""
    findings: dict[str, dict[str, None]] = {}
    for text in notes:
        finding = text.partition(": ")[0] if text.startswith("These items") else text
        findings.setdefault(finding, {})[text] = None
    others = " The list differs between fits."
    return [next(iter(texts)) + others * (len(texts) > 1) for texts in findings.values()]


def listing(names: Iterable[object], most: int = 10) -> str:
    """Names joined by commas, cut short if there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(wrong: object, valid: Iterable[str]) -> str:
    """The cure for an unknown name: the nearest valid one, or else the choices."""
    names = sorted(valid)
    nearest = difflib.get_close_matches(str(wrong), names, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {listing(names, most=40)}." if names else "Remove it."
