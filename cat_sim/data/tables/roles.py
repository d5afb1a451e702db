"""A record of the role that each column was given, for `cat-sim check` to show."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

UNUSED = "not used"

Roles = dict[str, dict[str, str]]
"""For each file, the role of each header."""

_RECORD: ContextVar[Roles | None] = ContextVar("roles", default=None)


@contextmanager
def collect_roles() -> Iterator[Roles]:
    """Record the roles of all the columns that are read within this block."""
    roles: Roles = {}
    token = _RECORD.set(roles)
    try:
        yield roles
    finally:
        _RECORD.reset(token)


def record_columns(source: str, headers: Iterable[str]) -> None:
    """Enter a file's columns as unused. A file that is read twice keeps the roles that it has."""
    if (roles := _RECORD.get()) is not None:
        roles.setdefault(source, dict.fromkeys(headers, UNUSED))


def record_role(source: str, headers: Iterable[str], role: str) -> None:
    """Give a role to these of a file's columns. One that a reader made up is not shown."""
    if known := (_RECORD.get() or {}).get(source):
        known |= {header: role for header in headers if header in known}
