"""Plain labels for a scenario's keys and their values, such as `db workers = 4`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import Any

import yaml

from cat_sim.config.dotted import value_at
from cat_sim.report.wording import and_list, capitalize, duration, number

_NAMES = {
    "p_n": "share of new students",
    "held_out": "share of items held out",
    "arrivals*.rate": "arrival rate",
    "arrivals*.students": "students",
    "data.calibration.students": "pilot students",
    "population.behaviors": "behaviour",
    "*.outages.*.duration": "outage",
    "*.stalls.*.duration": "stall",
    "*.queue": "queue limit",
    "*.first": "first stage",
    "*.first.k": "first-stage length",
    "*.then": "selection rule",
    "*.stop": "stop rule",
    "*.stop.length": "test length",
    "*.exposure.max": "exposure cap",
}
"""A key that matches none of these patterns is called by its own words."""
_LABELLED_BLOCKS = ("strategies", "diagnosers", "platform.pools")
"""The keys inside these are the user's own labels."""
_FILLERS = ("data", "platform", "strategies", "then", "use", "*")
"""These parts of a key add nothing to its meaning."""
_TIMES = re.compile(
    r"(.*\.)?(duration|timeout|time_limit|think_time|closes|spread|warm_up|until|window|interval"
    r"|start_up|cool_down|linger|(max_)?backoff|median|p95|every|(outages|stalls|schedule)\.\d+\.at)"
    r"|platform\.(.*\.)?(service(\.\w+)?|mean|value)"
)
"""The keys whose bare numbers are seconds."""
_WITH_UNIT = re.compile(r"(\d+\.?\d*)\s*(/?)\s*(us|ms|s|min|h|d)")


@dataclass(frozen=True)
class Key:
    """A dotted key of a scenario, with the values that it takes in this run."""

    label: str
    unit: str = ""
    """The unit of a bare number: `s`, `/s` or nothing."""
    values: Sequence[Any] = ()

    @classmethod
    def of(cls, dotted: str, scenario: Any, values: Sequence[Any] = ()) -> "Key":
        """Label a key. The strategy, diagnoser or pool that it is in is named if it has peers."""
        owner, inner = "", dotted
        for block in _LABELLED_BLOCKS:
            labels = value_at(scenario, block) or ()
            # A label may have dots of its own, so the longest match counts.
            for label in sorted(map(str, labels), key=len):
                if f"{dotted}.".startswith(prefix := f"{block}.{label}."):
                    owner, inner = label, dotted[len(prefix) :]
                    owner = owner if len(labels) > 1 or not inner else ""
        words = [word for word in inner.split(".") if word not in _FILLERS and not word.isdigit()]
        listed = (name for pattern, name in _NAMES.items() if fnmatchcase(dotted, pattern))
        name = next(listed, " ".join(words).replace("_", " "))
        unit = "/s" if dotted.endswith(".rate") else "s" if _TIMES.fullmatch(dotted) else ""
        return cls(f"{owner} {name}".strip() or dotted, unit, values)

    @property
    def axis(self) -> str:
        unit = self._amount(self.values[0])[1] if self.is_numeric else self.unit
        return capitalize(self.label) + (f" ({unit.replace('/', 'per ')})" if unit else "")

    @property
    def is_numeric(self) -> bool:
        """Whether all its values are numbers of one unit, and so fit on an axis."""
        amounts = [self._amount(value) for value in self.values]
        return len({unit for _, unit in amounts}) == 1 and None not in dict(amounts)

    def position(self, value: Any) -> float | None:
        """Return a value's place on the axis."""
        return self._amount(value)[0]

    def phrase(self, *values: Any) -> str:
        """Such as `workers = 1 or 2`."""
        return f"{self.label} = {and_list(map(self.text, values), last='or')}"

    def text(self, value: Any) -> str:
        """Write a value alone, with only as many of its options as set it apart from the others."""
        amount, unit = self._amount(value)
        if amount is None:
            return _shortest_distinct(parse_swept(value), [*map(parse_swept, self.values)])
        if unit == "s":
            return duration(amount, 6)
        return number(amount, 13) + (f" {unit}" if unit.isalpha() else unit)

    def _amount(self, value: Any) -> tuple[float | None, str]:
        if match := _WITH_UNIT.fullmatch(str(value)):
            return float(match[1]), match[2] + match[3]
        return (value, self.unit) if type(value) in (int, float) else (None, "")


def parse_swept(value: Any) -> Any:
    """Read a swept value. The manifest keeps a list or a block of options as one line of YAML."""
    try:
        is_yaml = isinstance(value, str) and (value == "null" or value.startswith(("{", "[")))
        return yaml.safe_load(value) if is_yaml else value
    except yaml.YAMLError:
        return value


def scalar_text(value: Any) -> str:
    """Write a scenario's value as a user would. An absolute path keeps only its file's name."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.13g}"
    path = PureWindowsPath(str(value))  # It splits at either kind of slash.
    return path.name if path.root and path.name else str(value)


def _shortest_distinct(value: Any, values: list[Any]) -> str:
    """Write a value with the fewest options that tell all of `values` apart."""
    listed = (one if isinstance(one, list) else [one] for one in values)
    blocks = [block for parts in listed for block in parts if isinstance(block, dict)]

    def write(one: Any, most: int) -> str:
        if isinstance(one, list):
            parts = [write(part, most) for part in one]
            has_blocks = any(isinstance(part, dict) for part in one)
            return " + ".join(parts) if has_blocks else f"[{', '.join(parts)}]" if one else "none"
        if not isinstance(one, dict):
            return scalar_text(one)
        use = one.get("use", "")
        peers = [block for block in blocks if block.get("use", "") == use]
        options = [
            f"{key} {write(inner, len(str(inner)))}"
            for key, inner in one.items()
            if key != "use"
            if any(peer.get(key) != inner for peer in peers) or not (use or peers[1:])
        ]
        shown = options[: most if use else most + 1]
        listing = ", ".join([*shown, *["…"] * (len(options) > len(shown))])
        return f"{use} ({listing})".strip() if listing else use or "(default)"

    longest, distinct = max(map(len, blocks), default=0) + 1, len(set(map(str, values)))
    for most in range(1, longest + 1):
        if len({write(one, most) for one in values}) == distinct:
            return write(value, most)
    return str(value)
