"""How a report writes numbers, intervals, lists and sentences."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

LOWER, HIGHER = -1, 1

_COUNTS = ("items", "students", "requests", "attempts", "workers", "hours", "count")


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

    def __abs__(self) -> "Value":
        return self if self.mean > 0 else -self


@dataclass(frozen=True)
class Quantity:
    """A metric, or anything else on an axis or in a column, and how its numbers are written."""

    label: str
    unit: str = ""
    better: int = 0
    """`LOWER`, `HIGHER`, or 0 where neither is better."""
    lowest: float = -math.inf
    highest: float = math.inf
    own: bool = False
    """Whether it is a user's metric, and not built in."""

    @property
    def heading(self) -> str:
        return capitalize(self.label)

    @property
    def axis(self) -> str:
        unnamed = self.unit in ("", "count", "money")
        return self.heading if unnamed else f"{self.heading} ({self.unit})"

    @property
    def column(self) -> str:
        """Its heading in a table. Times and shares carry their unit in each entry instead."""
        return self.heading if self.unit in ("s", "%") else self.axis

    @property
    def scale(self) -> int:
        """The factor from a stored number to a shown one."""
        return 100 if self.unit in ("%", "points") else 1

    @property
    def best(self) -> str:
        """Such as `lowest RMSE`."""
        return f"{'highest' if self.better == HIGHER else 'lowest'} {self.label}"

    @property
    def hint(self) -> str:
        return {LOWER: "Lower is better.", HIGHER: "Higher is better."}.get(self.better, "")

    @property
    def difference(self) -> "Quantity":
        """A difference in this quantity. That of two shares is in percentage points."""
        return Quantity(self.label, "points" if self.unit == "%" else self.unit, self.better)

    @property
    def change(self) -> "Quantity":
        """The same, labelled for an axis."""
        return Quantity(f"change in {self.label}", self.difference.unit, self.better)

    def limit(self, amount: float) -> str:
        """Write a user's own number, such as a target, with the digits that they gave it."""
        if self.unit == "s":
            return duration(amount, 6)
        return number(amount * self.scale) + ("%" if self.unit == "%" else "")

    def text(self, amount: float) -> str:
        """Write a result, with as many digits as its unit deserves."""
        if math.isnan(amount):
            return "unknown"
        if math.isinf(amount):
            return "infinite"
        if self.unit == "money":
            return _fixed(amount, _decimals(amount, 2, least=2))
        if self.unit == "s":
            return duration(amount)
        if self.unit == "%":
            # 99.97% must not read as everyone, nor 0.03% as nobody.
            margin = min(abs(amount), abs(1 - amount)) * 100
            return _fixed(amount * 100, _decimals(margin, 1, least=1) if margin > 1e-7 else 0) + "%"
        if self.unit == "points":
            return _fixed(amount * 100, _decimals(amount * 100, 2)) + " points"
        if self.unit in _COUNTS:
            whole = abs(amount - round(amount)) < 1e-9
            return _fixed(amount, 0 if whole else _decimals(amount, 3 if abs(amount) > 1 else 2))
        return _fixed(amount, _decimals(amount, 2, least=3))

    def interval(self, value: Value) -> str:
        """Write `low to high`, or nothing if the ends are unknown or would read alike."""
        low, high = self.text(value.low), self.text(value.high)
        if not value.has_interval or low == high:
            return ""
        digits, _, unit = low.partition(" ")
        return f"{digits if high.endswith(f' {unit}') else low} to {high}"

    def with_interval(self, value: Value) -> str:
        interval = self.interval(value)
        return self.text(value.mean) + (f" (95% interval {interval})" if interval else "")


SHARE = Quantity("share", "%")


def number(amount: float, digits: int = 6) -> str:
    """Write `digits` significant digits, with no exponent and no trailing zeros."""
    text = _fixed(amount, _decimals(amount, digits))
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float, digits: int = 2) -> str:
    return f"{number(100 * share, digits)}%"


def duration(seconds: float, digits: int = 3) -> str:
    if abs(seconds) < 1e-9:
        return "0 s"
    for limit, factor, unit in ((0.9995, 1e3, "ms"), (120, 1, "s"), (7200, 1 / 60, "min")):
        if abs(seconds) < limit:
            return f"{number(seconds * factor, digits)} {unit}"
    return f"{number(seconds / 3600, digits)} h"


def count(amount: float, noun: str) -> str:
    """Such as `1 item` or `1,200 items`."""
    return f"{number(amount)} {noun if amount == 1 else noun + 's'}"


def check_mark(correct: object) -> str:
    return "✓" if correct else "✗"


def capitalize(text: str) -> str:
    return text if text.startswith(("p9", "p_n")) else text[:1].upper() + text[1:]


def quote(label: object) -> str:
    return f"“{label}”"


def and_list(parts: Iterable[str], most: int = 6, last: str = "and") -> str:
    """Such as `a, b and c`. A list of more than `most` parts ends in `and 3 more`."""
    texts = list(parts)
    if len(texts) > most:
        texts = [*texts[: most - 1], f"{len(texts) - most + 1:,} more"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def quote_list(labels: Iterable[str], most: int = 6, last: str = "and") -> str:
    return and_list(map(quote, labels), most, last)


def commas(*phrases: str) -> str:
    """Join the phrases that are not empty with commas."""
    return ", ".join(filter(None, phrases))


def sentence(*phrases: str) -> str:
    """Join phrases with commas into one sentence, or into nothing if all are empty.

    A piece inside a phrase may be empty too, since the space that it leaves is closed.
    """
    text = re.sub(r" +(?=[ ,;:])", "", commas(*phrases)).strip()
    return text and f"{capitalize(text)}."


def paragraph(*sentences: str) -> str:
    """Join the sentences that are not empty."""
    return " ".join(filter(None, sentences))


def left_out(
    shown: int, total: int, things: str, file: str = "summary.csv", which: str = ""
) -> str:
    """Say what a figure or table had no room for, if anything. `which` is such as `the first `."""
    if shown >= total:
        return ""
    return f"Of the {total:,} {things}, this shows {which}{shown:,}; {file} has them all."


def _decimals(amount: float, digits: int, least: int = 0) -> int:
    """Count the decimals that show `digits` significant digits."""
    if not 1e-9 < abs(amount) < math.inf:
        return least
    exponent = int(f"{amount:.{digits - 1}e}".partition("e")[2])  # Of the rounded amount.
    return max(least, digits - 1 - exponent)


def _fixed(amount: float, decimals: int) -> str:
    return f"{amount:z,.{decimals}f}"
