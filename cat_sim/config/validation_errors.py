"""Turning pydantic's errors into the place of each problem and a sentence on how to mend it."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from cat_sim.config.yaml_file import Place
from cat_sim.errors import InputError


def problems_in(error: ValidationError, values: Any) -> dict[Place, str]:
    """Return one message for each key at fault. Those of a union's branches are joined."""
    found: dict[Place, dict[str, None]] = {}
    for details in error.errors():
        found.setdefault(_place(details, values), {})[_problem(details)] = None
    return {place: " Or: ".join(problems) for place, problems in found.items()}


def first_problem(error: ValidationError, values: Any) -> InputError:
    place, problem = next(iter(problems_in(error, values).items()))
    return InputError(problem, key=".".join(place))


def place_of(error: InputError) -> Place:
    return tuple(error.key.split(".")) if error.key else ()


def _own_error(details: ErrorDetails) -> InputError | None:
    """Return the error that a check of ours raised, where pydantic only passes it on."""
    raised = details.get("ctx", {}).get("error")
    return raised if isinstance(raised, InputError) else None


def _place(details: ErrorDetails, values: Any) -> Place:
    """Find the keys that lead to a problem, without pydantic's names for a union's branches."""
    place = []
    for step in details["loc"]:
        if isinstance(values, list | tuple):
            values = dict(enumerate(values))
        if isinstance(values, Mapping) and step in values:
            values = values[step]
        elif not (details["type"] == "missing" and step == details["loc"][-1]):
            continue
        place.append(str(step))
    if details["type"] == "unknown_key":
        place.append(str(details["ctx"]["key"]))
    if own := _own_error(details):
        place += place_of(own)
    return tuple(place)


def _problem(details: ErrorDetails) -> str:
    if own := _own_error(details):
        return own.problem
    if details["type"] == "missing":
        return "missing. Add this key."
    if details["type"] in ("value_error", "unknown_key"):
        return details["msg"].removeprefix("Value error, ")
    given = f"{details['input']!r:.60}"
    if details["type"] in ("model_type", "dict_type"):
        return f"{given} cannot stand here. Give keys and values, as {{key: value}}."
    return f"{given} will not do. {re.sub('^(Input|Value)', 'It', details['msg'])}."
