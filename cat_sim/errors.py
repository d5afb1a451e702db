"""What the user is told: errors they can mend, and notes on a result that still stands."""

import difflib
import warnings
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cure."""


class Note(UserWarning):
    """Something to know about a result. A run prints its notes and keeps them in the report."""


def note(text: str) -> None:
    warnings.warn(text, Note, stacklevel=2)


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
