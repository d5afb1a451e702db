"""How the report writes numbers, intervals and lists."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

LOWER, HIGHER = -1, 1


class Value(NamedTuple):
    """A mean and its 95% interval, whose ends are NaN where there is none."""

    mean: float
    low: float = math.nan
    high: float = math.nan

    @property
    def has_interval(self) -> bool:
        return not (math.isnan(self.low) or math.isnan(self.high))

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def __neg__(self) -> "Value":
        return Value(-self.mean, -self.high, -self.low)


class Words(NamedTuple):
    """What a kind of study calls its rivals, and its `k`."""

    who: str = "Strategy"
    plural: str = "strategies"
    k_axis: str = "Test length k (items)"
    unit: str = "student"
    """What its intervals take to be independent."""


WORDS = {
    "diagnosis": Words("Diagnoser", "diagnosers", "Answers seen, k"),
    "new_items": Words(k_axis="Answers that each new item has had, k", unit="new item"),
}


@dataclass(frozen=True)
class Metric:
    label: str
    unit: str = ""
    better: int = 0
    """`LOWER`, `HIGHER`, or 0 where neither is."""
    lowest: float = -math.inf
    highest: float = math.inf
    own: bool = False
    """Whether it is a user's, and not built in."""

    @property
    def heading(self) -> str:
        return capital(self.label)

    @property
    def axis(self) -> str:
        unnamed = self.unit in ("", "count", "money")
        return self.heading if unnamed else f"{self.heading} ({self.unit})"

    @property
    def scale(self) -> int:
        return 100 if self.unit in ("%", "points") else 1

    @property
    def best(self) -> str:
        return "highest" if self.better == HIGHER else "lowest"

    @property
    def hint(self) -> str:
        return {LOWER: "Lower is better.", HIGHER: "Higher is better."}.get(self.better, "")

    @property
    def gap(self) -> "Metric":
        """A difference in this metric."""
        return Metric(self.label, "points" if self.unit == "%" else self.unit, self.better)

    def limit(self, number: float) -> str:
        """A user's own number, such as a target, with the digits that they gave it."""
        if self.unit == "s":
            return duration(number, 6)
        return plain(number * self.scale) + "%" * (self.unit == "%")

    def text(self, number: float) -> str:
        if math.isnan(number):
            return "unknown"
        if math.isinf(number):
            return "infinite"
        if self.unit == "money":
            return _fixed(number, _decimals(number, 2, least=2))
        if self.unit == "s":
            return duration(number)
        if self.unit == "%":
            # 99.97% must not read as everyone, nor 0.03% as nobody.
            margin = min(abs(number), abs(1 - number)) * 100
            return _fixed(number * 100, _decimals(margin, 1, least=1) if margin > 1e-7 else 0) + "%"
        if self.unit == "points":
            return _fixed(number * 100, _decimals(number * 100, 2)) + " points"
        if self.unit in _COUNTS:
            whole = abs(number - round(number)) < 1e-9
            return _fixed(number, 0 if whole else _decimals(number, 3 if abs(number) > 1 else 2))
        return _fixed(number, _decimals(number, 2, least=3))

    def span(self, value: Value) -> str:
        """The interval alone, or nothing where there is none."""
        if not value.has_interval:
            return ""
        low, high = self.text(value.low), self.text(value.high)
        number, _, unit = low.partition(" ")
        return f"{number if high.endswith(f' {unit}') else low} to {high}"

    def told(self, value: Value) -> str:
        """The mean and its interval, for a sentence."""
        certain = not value.has_interval or self.text(value.low) == self.text(value.high)
        return self.text(value.mean) + ("" if certain else f" (95% interval {self.span(value)})")


_COUNTS = ("items", "students", "requests", "attempts", "workers", "hours", "count")


def duration(seconds: float, digits: int = 3) -> str:
    size = abs(seconds)
    if size < 1e-9:
        return "0 s"
    for limit, factor, unit in ((0.9995, 1e3, "ms"), (120, 1, "s"), (7200, 1 / 60, "min")):
        if size < limit:
            return f"{plain(seconds * factor, digits)} {unit}"
    return f"{plain(seconds / 3600, digits)} h"


def plain(number: float, digits: int = 6) -> str:
    """With no exponent and no trailing zeros."""
    text = _fixed(number, _decimals(number, digits))
    return text.rstrip("0").rstrip(".") if "." in text else text


def counted(count: float, one: str) -> str:
    return f"{plain(count)} {one if count == 1 else one + 's'}"


def capital(text: str) -> str:
    return text if text.startswith(("p9", "p_n")) else text[:1].upper() + text[1:]


def quoted(label: str) -> str:
    return f"“{label}”"


def joined(parts: Iterable[str], most: int = 6, last: str = "and") -> str:
    texts = list(parts)
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} more"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def _decimals(number: float, digits: int, least: int = 0) -> int:
    """How many decimals show `digits` significant ones."""
    if not 1e-9 < abs(number) < math.inf:
        return least
    return max(least, digits - 1 - math.floor(math.log10(abs(number))))


def _fixed(number: float, decimals: int) -> str:
    return f"{number:z,.{decimals}f}"


def mark(correct: object) -> str:
    return "✓" if correct else "✗"
