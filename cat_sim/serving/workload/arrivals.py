"""When students arrive."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, log
from typing import Annotated, Any, Protocol, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.arrays import Floats, Ints
from cat_sim.data.options import Count, Options
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from cat_sim.plugins import component, register
from cat_sim.serving.units import LONGEST, Duration, Period, Rate

MAX_ARRIVALS = 10_000_000


class Arrivals(Protocol):
    def times(self, draws: Draws) -> Floats:
        """When each student arrives, in seconds from the start."""


def _list_is_a_sum(value: Any) -> Any:
    return {"use": "sum", "of": value} if isinstance(value, list | tuple) else value


AnyArrivals = Annotated[
    Arrivals, component("arrivals", "times", default="poisson", shorthand=_list_is_a_sum)
]


class KnownRate(Options):
    """Arrivals whose expected number by any time is known beforehand."""

    @abstractmethod
    def curve(self) -> tuple[Floats, Floats]:
        """Times, and the arrivals expected by each. The rate is constant between them."""

    @model_validator(mode="after")
    def _refuse_too_many(self) -> Self:
        times, expected = self.curve()
        if expected[-1] > MAX_ARRIVALS:
            raise ValueError(
                f"about {expected[-1]:,.0f} students would arrive, and a run holds at most "
                f"{MAX_ARRIVALS:,}. Lower the rate, which is per second, or shorten the time."
            )
        if expected[-1] == 0:
            raise ValueError("nobody would arrive. Give a rate above 0.")
        if times[-1] > LONGEST:
            raise ValueError("the arrivals would last more than a year. Shorten them.")
        return self

    def times(self, draws: Draws) -> Floats:
        """A Poisson process of rate 1, with its clock bent to follow the curve."""
        times, expected = self.curve()
        enough = int(expected[-1] + 10 * np.sqrt(expected[-1])) + 50
        unit = np.cumsum(-np.log(draws.of("arrival gap", np.arange(enough)).uniform(1)[:, 0]))
        return np.interp(unit[unit < expected[-1]], expected, times)


def _curve(durations: Sequence[float], counts: Sequence[float]) -> tuple[Floats, Floats]:
    return np.cumsum([0.0, *durations]), np.cumsum([0.0, *counts])


class Step(Options):
    """A stretch of time with one rate of arrival."""

    rate: Rate
    """Students a second, or text such as `120/min`."""
    duration: Period
    """How long the rate lasts."""


@register("arrivals", "poisson")
class Poisson(Step, KnownRate):
    """Students arrive independently, at a steady rate."""

    def curve(self) -> tuple[Floats, Floats]:
        return _curve([self.duration], [self.rate * self.duration])


@register("arrivals", "piecewise")
class Piecewise(KnownRate):
    """Poisson arrivals whose rate changes in steps."""

    steps: Annotated[tuple[Step, ...], Field(min_length=1)]
    """Each `{rate, duration}` in turn."""

    def curve(self) -> tuple[Floats, Floats]:
        counts = [step.rate * step.duration for step in self.steps]
        return _curve([step.duration for step in self.steps], counts)


@register("arrivals", "daily")
class Daily(KnownRate):
    """Poisson arrivals that follow the same profile each day."""

    students: Count
    """The students expected in a day."""
    profile: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Field(min_length=1)]
    """How busy each equal part of the day is, relative to the others: 24 numbers give hours."""
    day: Period = 86400.0
    """The length of the day that the profile covers."""
    days: Annotated[int, Field(ge=1, le=366)] = 1
    """How many days follow one another."""

    def curve(self) -> tuple[Floats, Floats]:
        total = sum(self.profile) or 1.0
        counts = [self.students * weight / total for weight in self.profile] * self.days
        return _curve([self.day / len(self.profile)] * len(counts), counts)


@register("arrivals", "burst")
class Burst(KnownRate):
    """An exact number of students, at random times within a short spread."""

    students: Count
    """How many arrive."""
    at: Duration = 0.0
    """When the burst starts."""
    spread: Duration = 0.0
    """How long it lasts. With 0, everyone arrives at the same instant."""

    def curve(self) -> tuple[Floats, Floats]:
        return _curve([self.at, self.spread], [0, self.students])

    def times(self, draws: Draws) -> Floats:
        uniforms = draws.of("burst", np.arange(self.students)).uniform(1)[:, 0]
        return self.at + self.spread * uniforms


@register("arrivals", "sum")
class Sum(Options):
    """Several kinds of arrivals at once. A list of arrivals means this."""

    of: Annotated[tuple[AnyArrivals, ...], Field(min_length=1)]
    """The arrivals to add up."""

    @model_validator(mode="after")
    def _refuse_too_many(self) -> Self:
        known = [part for part in parts_of(self) if isinstance(part, KnownRate)]
        if sum(part.curve()[1][-1] for part in known) > MAX_ARRIVALS:
            raise ValueError(f"a run holds at most {MAX_ARRIVALS:,} arrivals. Ask for fewer.")
        return self

    def times(self, draws: Draws) -> Floats:
        return arrival_times(self, draws)


def parts_of(arrivals: Arrivals) -> list[Arrivals]:
    if isinstance(arrivals, Sum):
        return [inner for part in arrivals.of for inner in parts_of(part)]
    return [arrivals]


def drawn_times(part: Arrivals, draws: Draws, number: int) -> Floats:
    """The first part keeps the draws it would have alone, so adding a burst moves nobody."""
    own = draws.aside(f"arrivals {number}") if number else draws
    times = np.asarray(part.times(own), float)
    if times.ndim != 1 or not ((times >= 0) & (times <= LONGEST)).all():
        raise InputError(
            f"{type(part).__name__}.times must return a flat array of seconds, "
            "each between 0 and a year.",
            key="arrivals",
        )
    return times


def arrival_times(arrivals: Arrivals, draws: Draws) -> Floats:
    """The times in order. A student's place in it is their arrival number."""
    parts = parts_of(arrivals)
    return np.sort(np.concatenate([drawn_times(part, draws, n) for n, part in enumerate(parts)]))


def expected_before(arrivals: Arrivals, moments: Floats, draws: Draws) -> Floats:
    """The arrivals expected before each moment. Where no rate is known, those that came."""
    total = np.zeros(len(moments))
    for number, part in enumerate(parts_of(arrivals)):
        if isinstance(part, KnownRate):
            total += np.interp(np.nextafter(moments, -1), *part.curve())
        else:
            total += np.searchsorted(np.sort(drawn_times(part, draws, number)), moments)
    return total


def expected_total(arrivals: Arrivals, until: float | None, draws: Draws) -> float:
    """The arrivals expected in a run, which a trace or a user's class could make too many."""
    in_time, total = expected_before(arrivals, np.array([until or inf, inf]), draws).tolist()
    if total > MAX_ARRIVALS:
        raise InputError(f"a run holds at most {MAX_ARRIVALS:,}. Ask for fewer.", key="arrivals")
    if total == 0:
        raise InputError("nobody would arrive. Give at least one time.", key="arrivals")
    if in_time == 0:
        raise InputError(
            "the run would end before anyone arrives. Raise it, or remove it.", key="until"
        )
    return in_time


def end_of_arrivals(arrivals: Arrivals) -> float:
    """When the stated rates end. The platform stays up until then, even if it is empty."""
    ends = [part.curve()[0][-1] for part in parts_of(arrivals) if isinstance(part, KnownRate)]
    return float(max(ends, default=0.0))


def is_steady(arrivals: Arrivals) -> bool:
    """Whether one rate holds from the first moment to the last."""
    durations = [
        part.duration if isinstance(part, Poisson) else None for part in parts_of(arrivals)
    ]
    return None not in durations and len(set(durations)) == 1


_MAX_CANDIDATES = 600
_SAME_RATE = 1e-6


@dataclass(frozen=True, eq=False)
class ArrivalCurve:
    """For each part of the arrivals: times, and the arrivals expected by each."""

    parts: list[tuple[Floats, Floats]]

    @classmethod
    def of(cls, arrivals: Arrivals, draws: Draws) -> "ArrivalCurve":
        return cls(
            [
                part.curve()
                if isinstance(part, KnownRate)
                else fit_rate_steps(drawn_times(part, draws, n))
                for n, part in enumerate(parts_of(arrivals))
            ]
        )

    def before(self, moments: Floats) -> Floats:
        """The arrivals expected before each moment."""
        just_before = np.nextafter(moments, -1)
        return np.sum([np.interp(just_before, *part) for part in self.parts], axis=0)

    def shortest_peak(self) -> float:
        """The length of the shortest stretch whose rate is above those on both sides of it."""
        if any(((np.diff(times) == 0) & (np.diff(came) > 0)).any() for times, came in self.parts):
            return 0.0
        knots = np.unique(np.concatenate([times for times, _ in self.parts]).round(6))
        if len(knots) < 2:
            return 0.0
        rates = np.pad(np.diff(self.before(knots)) / np.diff(knots), 1)
        changes = ~np.isclose(rates[1:], rates[:-1], rtol=_SAME_RATE, atol=1e-9)
        rises, edges = (rates[1:] > rates[:-1])[changes], knots[changes]
        return float(np.diff(edges)[rises[:-1] & ~rises[1:]].min(initial=inf))


def fit_rate_steps(times: Floats) -> tuple[Floats, Floats]:
    """Steps of constant rate that account for some arrivals, to the second.

    A step is made only where chance would not explain the change, so a trace of a steady load
    gets one rate, and a burst its own. The method is Bayesian blocks (Scargle et al., 2013).
    """
    if not len(times):
        return np.array([0.0, 1.0]), np.zeros(2)
    seconds = np.sort(np.floor(times))
    knots = np.union1d(seconds, seconds + 1)
    came = np.searchsorted(seconds, knots).astype(float)
    # Their penalty for a change, at a 1% chance of finding one that is not there.
    penalty = 4 - log(73.53 * 0.01 * len(times) ** -0.478)
    kept = _changes(knots, came, penalty)
    return knots[kept], came[kept]


def _changes(knots: Floats, came: Floats, penalty: float) -> Ints:
    """The best partition. A long trace is cut roughly first, and then each piece is looked into."""
    candidates = np.linspace(0, len(knots) - 1, min(len(knots), _MAX_CANDIDATES)).astype(int)
    times, counts = knots[candidates], came[candidates]
    best, previous = np.zeros(len(times)), np.zeros(len(times), int)
    for end in range(1, len(times)):
        n = counts[end] - counts[:end]
        fits = best[:end] + n * np.log(np.maximum(n, 1) / (times[end] - times[:end])) - penalty
        previous[end] = fits.argmax()
        best[end] = fits[previous[end]]
    path = [len(times) - 1]
    while path[-1]:
        path.append(previous[path[-1]])
    found = candidates[path[::-1]]
    if len(candidates) == len(knots) or len(found) == 2:
        return found
    pieces = [a + _changes(knots[a : b + 1], came[a : b + 1], penalty) for a, b in pairwise(found)]
    return np.unique(np.concatenate(pieces))
