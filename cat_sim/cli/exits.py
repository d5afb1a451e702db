"""How a command ends: with a status and a sentence, and never with a traceback."""

import errno
import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from cat_sim.errors import CellError, InputError, collect_notes

FAILED, BAD_INPUT, TARGET_MISSED, INTERRUPTED = 1, 2, 3, 130

_RESUMES = "What was finished is kept, and the same command goes on from there."


def without_traceback(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command, so that it prints its notes and reports any failure in a sentence."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        kept = f" {_RESUMES}" if command.__name__ in ("run", "plan") else ""
        try:
            with collect_notes(lambda text: say(f"Note: {text}")):
                command(**arguments)
        except InputError as error:
            end(BAD_INPUT, f"Error: {error}")
        except CellError as error:
            end(FAILED, f"Error: {error}")
        except KeyboardInterrupt:
            end(INTERRUPTED, f"Interrupted.{kept}")
        except MemoryError:
            end(FAILED, f"Error: out of memory. Ask for less, or use fewer --jobs.{kept}")
        except BrokenPipeError:
            raise  # Typer ends quietly when a reader such as `head` has had enough.
        except OSError as error:
            place = error.filename or arguments.get("out") or "the output"
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                end(FAILED, f"Error: no room on the disk for {place}. Free some space.{kept}")
            end(BAD_INPUT, f"Error: {place}: {error.strerror or error}. Name another place.")

    return guarded


def say(text: str) -> None:
    """Print to standard error, which leaves standard output to the results."""
    print(text, file=sys.stderr)


def end(status: int, text: str) -> NoReturn:
    say(text)
    raise typer.Exit(status)
