"""`--set` where there is no scenario: how to read a file, and the options of a model to fit."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import ValidationError

from cat_sim.cli.arguments import parse_changes
from cat_sim.config.dotted import with_value
from cat_sim.config.validation_errors import first_problem
from cat_sim.data.options import Options
from cat_sim.data.read_options import LogOptions, ReadOptions, option_hints
from cat_sim.errors import InputError
from cat_sim.plugins import component
from cat_sim.protocols import Model

_Options = TypeVar("_Options", bound=Options)


class _ModelChoice(Options):
    model: Annotated[Model, component("diagnoser", "fit")]


@contextmanager
def reading(kind: type[_Options], changes: list[str] | None) -> Iterator[_Options]:
    """Give the options for reading a file. An error that names one also says how to set it."""
    values = {key.removeprefix("data."): value for key, value in parse_changes(changes).items()}
    options = _validate(kind, values)
    with option_hints("Give an option as --set {}=VALUE."):
        yield options


def choose_model(name: str, changes: list[str] | None) -> tuple[Model, list[str]]:
    """Build the model that `--model` and `--set model.KEY` give. Return the other changes too."""
    own = [one for one in changes or () if one.strip().startswith("model.")]
    choice = _validate(_ModelChoice, {"model.use": name} | parse_changes(own))
    return choice.model, [one for one in changes or () if one not in own]


def split_log_changes(changes: list[str] | None) -> tuple[list[str], list[str]]:
    """Split the changes into those that say how to read a request log, and the others."""
    given = changes or []
    own = [one for one in given if re.split("[.=]", one)[0].strip() in LogOptions.model_fields]
    return own, [one for one in given if one not in own]


def is_about_a_log(changes: list[str] | None) -> bool:
    """Tell whether one of the changes makes sense only for a request log."""
    roles = {*LogOptions.roles, "path"} - {*ReadOptions.roles}
    keys = [*LogOptions.model_fields.keys() - ReadOptions.model_fields.keys()]
    keys += [f"columns.{role}" for role in roles]
    return any(f"{key}.".startswith(f"{own}.") for key in parse_changes(changes) for own in keys)


def _validate(kind: type[_Options], changes: dict[str, Any]) -> _Options:
    values: dict[str, Any] = {}
    for key, value in changes.items():
        values = with_value(values, key, value)
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = first_problem(error, values)
        names_model = kind is _ModelChoice and fault.key == "model"
        flag = "--model" if names_model else f"--set {fault.key}".strip()
        raise InputError(f"{flag}: {fault.problem}") from None
