"""Reading a request log, for `init --log`, `compare` and `check`."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cat_sim.cli.arguments import parsed
from cat_sim.config.dotted import with_value
from cat_sim.config.problems import problems_in
from cat_sim.data.readers.options import LogOptions, ReadOptions, placing_options
from cat_sim.data.readers.requests import read_requests
from cat_sim.errors import InputError
from cat_sim.live.logs.visits import LoggedVisits


def split_changes(changes: list[str] | None) -> tuple[list[str], list[str]]:
    """The `--set` that say how to read a log, and the others."""
    given = changes or []
    own = [one for one in given if re.split("[.=]", one)[0].strip() in LogOptions.model_fields]
    return own, [one for one in given if one not in own]


def read_visits(
    log: Path, changes: list[str] | None, kinds: list[str] | None, expected: Collection[str] = ()
) -> LoggedVisits:
    chosen = {}
    for assignment in kinds or ():
        path, _, kind = assignment.rpartition("=")
        if not (path and re.fullmatch(r"[\w-]{1,60}", kind)):
            raise InputError(f"--kind {assignment}: write PATH=KIND, as in /submit=diagnosis.")
        chosen[path] = kind
    with reading(changes) as options:
        return LoggedVisits.of(read_requests(log, options), chosen, expected)


def is_about_a_log(changes: list[str] | None) -> bool:
    """Whether a `--set` has no use for any other file."""
    roles = {*LogOptions.roles, "path"} - {*ReadOptions.roles}
    keys = [*LogOptions.model_fields.keys() - ReadOptions.model_fields.keys()]
    keys += [f"columns.{role}" for role in roles]
    return any(f"{key}.".startswith(f"{own}.") for key in parsed(changes) for own in keys)


@contextmanager
def reading(changes: list[str] | None) -> Iterator[LogOptions]:
    """The reading options. A message that names one also says how to give it here."""
    values: dict[str, Any] = {}
    for key, value in parsed(changes).items():
        values = with_value(values, key, value)
    try:
        options = LogOptions.model_validate(values)
    except ValidationError as error:
        place, problem = next(iter(problems_in(error, values).items()))
        raise InputError(f"--set {'.'.join(place)}: {problem}") from None
    with placing_options("Give an option as --set {}=VALUE."):
        yield options
