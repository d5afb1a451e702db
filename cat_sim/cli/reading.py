"""`--set` for the commands that have no scenario: the keys of `data:`, and the model's options."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError

from cat_sim.cli.arguments import parse_changes
from cat_sim.config.dotted import with_value
from cat_sim.config.validation_errors import problems_in
from cat_sim.data.options import Options
from cat_sim.data.read_options import LogOptions, ReadOptions, option_hints
from cat_sim.data.request_logs.requests import read_requests
from cat_sim.errors import InputError
from cat_sim.live.logs.visits import LoggedVisits
from cat_sim.plugins import component
from cat_sim.protocols import Model


class Settings(Options):
    data: ReadOptions
    model: Annotated[Model, component("diagnoser", "fit")]

    @classmethod
    def of(cls, assignments: list[str] | None, model: str | None = None) -> "Settings":
        values: dict[str, dict[str, Any]] = {"data": {}, "model": {"use": model or "gdm"}}
        for key, value in parse_changes(assignments).items():
            block = "model" if model and key.startswith("model.") else "data"
            values[block] = with_value(values[block], key.removeprefix(f"{block}."), value)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            place, problem = next(iter(problems_in(error, values).items()))
            key = ".".join(place).removeprefix("data.")
            flag = {"model": "--model", "data": "--set"}.get(key, f"--set {key}")
            raise InputError(f"{flag}: {problem}") from None

    @contextmanager
    def reading(self) -> Iterator[ReadOptions]:
        """The reading options. A message that names one also says how to give it here."""
        with option_hints("Give an option as --set {}=VALUE."):
            yield self.data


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
    with log_options(changes) as options:
        return LoggedVisits.of(read_requests(log, options), chosen, expected)


def is_about_a_log(changes: list[str] | None) -> bool:
    """Whether a `--set` has no use for any other file."""
    roles = {*LogOptions.roles, "path"} - {*ReadOptions.roles}
    keys = [*LogOptions.model_fields.keys() - ReadOptions.model_fields.keys()]
    keys += [f"columns.{role}" for role in roles]
    return any(f"{key}.".startswith(f"{own}.") for key in parse_changes(changes) for own in keys)


@contextmanager
def log_options(changes: list[str] | None) -> Iterator[LogOptions]:
    """The reading options. A message that names one also says how to give it here."""
    values: dict[str, Any] = {}
    for key, value in parse_changes(changes).items():
        values = with_value(values, key, value)
    try:
        options = LogOptions.model_validate(values)
    except ValidationError as error:
        place, problem = next(iter(problems_in(error, values).items()))
        raise InputError(f"--set {'.'.join(place)}: {problem}") from None
    with option_hints("Give an option as --set {}=VALUE."):
        yield options
