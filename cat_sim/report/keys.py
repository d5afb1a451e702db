"""Swept keys and their values in words: `3 students a second` for `arrivals.rate = 3`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import yaml

from cat_sim.config.dotted import expand_key
from cat_sim.report.schema import Option
from cat_sim.report.vocabulary import capital, counted, duration, joined, plain, quoted


class _Wording(NamedTuple):
    noun: str
    counted: str = ""
    """What a number of it counts. Without this, a value reads `a timeout of 5 s`."""
    share: bool = False


_SCHEDULE = _Wording("schedule")
_BEHAVIORS = _Wording("behaviours")
_WORDINGS = {
    "population.behaviors": _BEHAVIORS,
    "population.behaviors.*.share": _Wording(
        "share with the behaviour", "of students behaving so", share=True
    ),
    "population.behaviors.*.items": _Wording("number of items", "items of the behaviour"),
    "population.behaviors.*.sources": _Wording("number of sources", "sources"),
    "*.schedule": _SCHEDULE,
    "p_n": _Wording("share of students who are new", "of students new", share=True),
    "held_out": _Wording("share of items held out", "of items held out", share=True),
    "arrivals.rate": _Wording("arrival rate", "students"),
    "arrivals.students": _Wording("number of students who arrive", "students"),
    "data.calibration.students": _Wording("size of the pilot", "students in the pilot"),
    "*.waiting_room.rate": _Wording("admission rate", "admissions"),
    "arrivals.*.students": _Wording("number of students who arrive", "students"),
    "*.students": _Wording("number of students", "students"),
    "*.items": _Wording("number of items in the pool", "items in the pool"),
    "*.concepts": _Wording("number of concepts", "concepts"),
    "*.dimensions": _Wording("number of dimensions", "dimensions"),
    "*.workers": _Wording("number of workers", "workers"),
    "*.replicas": _Wording("number of replicas", "replicas"),
    "*.stop.length": _Wording("test length", "items a test"),
    "*.stop.max_length": _Wording("limit on the test length", "items at most"),
    "*.first.k": _Wording("length of the first stage", "items in the first stage"),
    "*.exposure.max": _Wording("exposure cap", share=True),
    "*.stop.error": _Wording("standard error to stop at"),
    "*.outages.*.duration": _Wording("outage"),
    "*.stalls.*.duration": _Wording("stall"),
    "*.queue": _Wording("queue limit"),
    "*.first": _Wording("first stage"),
    "*.then": _Wording("selection rule"),
    "*.stop": _Wording("stop rule"),
    "*.exposure": _Wording("exposure control"),
    "*.estimator": _Wording("estimator"),
}
"""A key that is not listed is called by its own words."""
_CONTAINERS = ("data", "platform", "then", "use")
"""Parts of a key that add nothing to its meaning."""
_QUANTITY = re.compile(r"(\d+\.?\d*)\s*(/?)\s*(us|ms|s|min|h|d)")
_PER = {"us": "microsecond", "ms": "millisecond", "s": "second", "min": "minute", "h": "hour"}
_BRIEF = 28


@dataclass(frozen=True)
class Key:
    """A dotted key of a scenario, in words."""

    wording: _Wording
    owner: str = ""
    """The label of the strategy, diagnoser or pool that the key is within."""
    unit: str = ""
    values: Sequence[Any] = ()
    """All that it takes in this run, so that each is told with only what sets it apart."""

    @classmethod
    def of(cls, dotted: str, scenario: Any, values: Sequence[Any] = ()) -> "Key":
        words: list[str] = []
        owner, option = "", Option.of_study(scenario["study"])
        keys = expand_key(scenario, dotted)
        for holder, part in _path(scenario, keys[0]):
            if option.holds_labels:
                # One strategy, or all, need no naming, and the word before a label says nothing.
                owner, words = part if len(holder or ()) != len(keys) else "", []
            elif not isinstance(holder, list):
                words.append(part)
            option = option.within(holder, part)
        listed = (found for pattern, found in _WORDINGS.items() if fnmatchcase(dotted, pattern))
        own = " ".join(word for word in words if word not in _CONTAINERS) or dotted
        return cls(next(listed, _Wording(own.replace("_", " "))), owner, option.unit, values)

    @property
    def noun(self) -> str:
        """Such as `arrival rate`."""
        return self.wording.noun + self._whose

    @property
    def axis(self) -> str:
        per, unit = self._scale(self.values[0] if self.values else 0)[1:]
        if per:
            unit = f"{self.wording.counted} {_per(unit)}".strip()
        return capital(self.noun) + (f" ({unit})" if unit else "")

    def phrase(self, *values: Any) -> str:
        """Such as `3 students a second`, or `1 or 2 workers`."""
        noun, counted, _ = self.wording
        if self.wording is _SCHEDULE:
            # A schedule has commas of its own.
            return ", or with ".join(_scheduled(value) + self._whose for value in values)
        if self.wording is _BEHAVIORS:
            return joined(map(self.text, values), last="or")
        scales = {self._scale(value)[1:] if _is_amount(value) else None for value in values}
        if len(values) > 1 and len(scales) > 1:
            return joined(map(self.phrase, values), last="or")
        told = joined(map(self.text, values), last="or")
        if all(value in (None, "null") for value in values):
            return f"no {noun}{self._whose}"
        if len(noun) == 1:  # A symbol, such as n.
            return f"{noun} = {told}{self._whose}"
        if not (scale := scales.pop()):
            return f"{noun} {told}{self._whose}"
        per = f" {_per(scale[1])}" if scale[0] else ""
        if not counted:
            return f"{'an' if noun[0] in 'aeio' else 'a'} {noun} of {told}{per}{self._whose}"
        first, space, rest = counted.partition(" ")
        things = first.removesuffix("s") if told == "1" else first
        return f"{told} {things}{space}{rest}{per}{self._whose}"

    def text(self, value: Any) -> str:
        """A value alone."""
        if self.wording is _BEHAVIORS:
            return _behaviors(self.values, value)
        if not _is_amount(value):
            return _abridged([parsed(one) for one in self.values], parsed(value))
        number, per, unit = self._scale(value)
        if self.wording.share:
            return f"{plain(100 * number)}%"
        if unit and not per:
            return f"{plain(number)} {unit}" if isinstance(value, str) else duration(number, 6)
        return plain(number, 13)

    def number(self, value: Any) -> float | None:
        """A value's place on `axis`. None unless all the key's values are numbers of one unit."""
        scales = {self._scale(one)[1:] if _is_amount(one) else None for one in self.values}
        return self._scale(value)[0] if len(scales) == 1 and None not in scales else None

    @property
    def _whose(self) -> str:
        return f" for {quoted(self.owner)}" if self.owner else ""

    def _scale(self, value: Any) -> tuple[float, bool, str]:
        """An amount's number, whether it is a rate, and its unit of time."""
        if match := _QUANTITY.fullmatch(str(value)):
            return float(match[1]), bool(match[2]), match[3]
        return value, self.unit == "/s", self.unit.lstrip("/")


def spelt(value: Any) -> str:
    """A scenario's value as a user would write it."""
    if isinstance(value, bool):
        return str(value).lower()
    if value in (None, "null"):
        return "none"
    return f"{value:.13g}" if isinstance(value, float) else str(value)


def _scheduled(value: Any) -> str:
    """Such as `10 replicas from 18 min, then 1 from 25 min`."""
    told: list[str] = []
    for change in yaml.safe_load(str(value)) or ():
        count, match = change["replicas"], _QUANTITY.fullmatch(str(change["at"]))
        at = f"{match[1]} {match[3]}" if match else duration(float(change["at"]))
        replicas = str(count) if told else counted(count, "replica")
        told.append(f"{replicas} from {at if change['at'] else 'the start'}")
    return ", then ".join(told) or "no schedule"


def _behaviors(values: Sequence[Any], value: Any) -> str:
    """Such as `early slips plus fatigue`, with their options where those set them apart."""

    def blocks(written: Any) -> list[dict[str, Any]]:
        listed = yaml.safe_load(str(written)) or []
        listed = listed if isinstance(listed, list) else [listed]
        return [one if isinstance(one, dict) else {"use": one} for one in listed]

    told, swept = [], [block for one in values for block in blocks(one)]
    for block in blocks(value):
        alike = [one for one in swept if one.get("use") == block.get("use")]
        told.append(_abridged([*alike, block], block).replace("_", " "))
    return " plus ".join(told) or "no behaviour"


def _path(tree: Any, dotted: str) -> Iterator[tuple[Any, str]]:
    """Each part of a key, with what holds it."""
    while dotted:
        # A label may have dots of its own.
        labels = tree if isinstance(tree, dict) else ()
        matches = [key for key in labels if f"{dotted}.".startswith(f"{key}.")]
        part = max(matches, key=len, default=dotted.partition(".")[0])
        yield tree, part
        dotted = dotted[len(part) + 1 :]
        if isinstance(tree, list):
            tree = tree[int(part)]
        else:
            tree = tree.get(part) if isinstance(tree, dict) else None


def replaced_at(tree: Any, dotted: str, value: Any) -> Any:
    """A copy of a scenario, with a new value at a key."""
    for key in expand_key(tree, dotted):
        new = value
        for holder, part in reversed(list(_path(tree, key))):
            if isinstance(holder, list):
                new = [new if at == int(part) else one for at, one in enumerate(holder)]
            else:
                new = {**(holder if isinstance(holder, dict) else {}), part: new}
        tree = new
    return tree


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) or bool(_QUANTITY.fullmatch(str(value)))


def _per(unit: str) -> str:
    return f"{'an' if unit == 'h' else 'a'} {_PER.get(unit, 'day')}"


def parsed(value: Any) -> Any:
    """The manifest keeps a block of options as one line of YAML."""
    try:
        return yaml.safe_load(value) if value == "null" or str(value).startswith("{") else value
    except yaml.YAMLError:
        return value


def _abridged(values: Sequence[Any], value: Any) -> str:
    """A long path keeps its file's name, and a component the first options that tell it apart."""
    blocks = [one for one in values if isinstance(one, dict)]

    def cut(one: Any, most: int) -> str:
        if not isinstance(one, dict):
            long = isinstance(one, str) and len(one) > _BRIEF and one[0] != "[" and most == 1
            # A Windows path splits at either kind of slash.
            return PureWindowsPath(one).name if long else spelt(one)
        own = [
            f"{key.replace('_', ' ')} {cut(inner, len(str(inner)))}"
            for key, inner in one.items()
            if key != "use" and (len(blocks) < 2 or any(b.get(key) != inner for b in blocks))
        ]
        listed = ", ".join([*own[:most], *["…"] * (len(own) > most)])
        return f"{one.get('use', '')} ({listed})".strip() if listed else one.get("use", "(default)")

    longest = max(map(len, blocks), default=0) + 2
    distinct = len(set(map(str, values)))
    enough = (n for n in range(1, longest) if len({cut(one, n) for one in values}) == distinct)
    return cut(value, next(enough, longest))
