"""Durations and rates, as numbers or as text such as `80ms` and `120/min`."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_UNIT = f"({'|'.join(_SECONDS)})"
_DURATION = re.compile(rf"\s*{_NUMBER}\s*{_UNIT}?\s*")
_RATE = re.compile(rf"\s*{_NUMBER}\s*(?:/\s*{_UNIT})?\s*")

LONGEST = 366 * _SECONDS["d"]


def seconds(value: Any) -> Any:
    """Convert text to seconds. A number is in seconds already."""
    if not isinstance(value, str | bool):
        return value
    if match := _DURATION.fullmatch(str(value)):
        return float(match[1]) * _SECONDS[match[2] or "s"]
    raise ValueError(
        f"'{value}' is not a duration. Give seconds, or a number with one of the units "
        f"{', '.join(_SECONDS)}, such as 80ms or 10min."
    )


def per_second(value: Any) -> Any:
    """Convert text to a rate per second. A number is one already."""
    if not isinstance(value, str | bool):
        return value
    if match := _RATE.fullmatch(str(value)):
        return float(match[1]) / _SECONDS[match[2] or "s"]
    raise ValueError(
        f"'{value}' is not a rate. Give a number per second, or text such as 120/min or 500/h."
    )


_TIME = Field(le=LONGEST, json_schema_extra={"unit": "s"})

Duration = Annotated[float, Field(ge=0), _TIME, BeforeValidator(seconds)]
Period = Annotated[float, Field(gt=0), _TIME, BeforeValidator(seconds)]
"""A duration above zero."""
Interval = Annotated[float, Field(ge=1), _TIME, BeforeValidator(seconds)]
"""The time between things that recur: a second at least."""
Rate = Annotated[float, Field(ge=0, json_schema_extra={"unit": "/s"}), BeforeValidator(per_second)]
