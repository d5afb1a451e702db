"""What the tables of constraints, modules and routes have in common."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Discriminator, Field, Tag

from cat_sim.data.options import InputPath
from cat_sim.data.tables.names import slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError

_Row = TypeVar("_Row")


def _form(value: Any) -> str:
    return "(file)" if isinstance(value, str | Path) else "(list)"


FileOrList = Annotated[
    Annotated[InputPath, Tag("(file)")] | Annotated[list[_Row], Field(min_length=1), Tag("(list)")],
    Discriminator(_form),
]
"""A table in a file, or its rows written out."""


def required(table: Table, names: Sequence[str], header: str) -> int:
    """Find the column with the first of `names` that the table has, or ask for `header`."""
    if (column := table.find(map(slugify, names))) is None:
        raise InputError(f"{table.source} has no column {names[0]}. Give it the header {header}.")
    return column
