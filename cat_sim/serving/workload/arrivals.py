"""When students arrive, and the rate of arrival over time."""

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
_MAX_CHANGE_POINTS = 600
_SAME_RATE = 1e-6


class Arrivals(Protocol):
    """Arrivals of your own, which a platform scenario names as `arrivals: module:Class`.

    Example:
        >>> class TwoClasses:
        ...     def times(self, draws):
        ...         late = draws.generator("late").exponential(20, size=(2, 30))
        ...         return (np.array([[0], [3600]]) + late).ravel()
        >>> TwoClasses().times(cat_sim.Draws(seed=1)).shape
        (60,)
    """

    def times(self, draws: Draws) -> Floats:
        """Return when each student arrives.

        Args:
            draws: The replication's randomness. `draws.generator("any name")` gives a NumPy
                generator. The method is called several times, and must repeat its result.

        Returns:
            (students,) seconds from the start, in any order, each between 0 and a year.
        """


def _list_is_a_sum(value: Any) -> Any:
    return {"use": "sum", "of": value} if isinstance(value, list | tuple) else value


AnyArrivals = Annotated[
    Arrivals, component("arrivals", "times", default="poisson", shorthand=_list_is_a_sum)
]


class KnownRate(Options):
    """Arrivals whose expected number by any time is known beforehand."""

    @abstractmethod
    def curve(self) -> tuple[Floats, Floats]:
        """Return times, and the arrivals expected by each. The rate is constant between them."""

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
        """Draw a Poisson process of rate 1, and change its time scale to follow the curve."""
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
        known = [part for part in _parts_of(self) if isinstance(part, KnownRate)]
        if sum(part.curve()[1][-1] for part in known) > MAX_ARRIVALS:
            raise ValueError(f"a run holds at most {MAX_ARRIVALS:,} arrivals. Ask for fewer.")
        return self

    def times(self, draws: Draws) -> Floats:
        return arrival_times(self, draws)


def arrival_times(arrivals: Arrivals, draws: Draws) -> Floats:
    """Draw the times, in order. A student's place among them is their arrival number."""
    parts = _parts_of(arrivals)
    return np.sort(np.concatenate([_draw_part(part, draws, n) for n, part in enumerate(parts)]))


def expected_before(arrivals: Arrivals, moments: Floats, draws: Draws) -> Floats:
    """Count the arrivals expected before each moment, or those drawn if no rate is known."""
    total = np.zeros(len(moments))
    for number, part in enumerate(_parts_of(arrivals)):
        if isinstance(part, KnownRate):
            total += np.interp(np.nextafter(moments, -1), *part.curve())
        else:
            total += np.searchsorted(np.sort(_draw_part(part, draws, number)), moments)
    return total


def expected_total(arrivals: Arrivals, until: float | None, draws: Draws) -> float:
    """Count the arrivals expected in a run, and refuse a run with none or with too many."""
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
    """Return when the stated rates end. The platform stays up until then, even if it is empty."""
    ends = [part.curve()[0][-1] for part in _parts_of(arrivals) if isinstance(part, KnownRate)]
    return float(max(ends, default=0.0))


def is_steady(arrivals: Arrivals) -> bool:
    """Return whether one rate holds from the first moment to the last."""
    durations = [
        part.duration if isinstance(part, Poisson) else None for part in _parts_of(arrivals)
    ]
    return None not in durations and len(set(durations)) == 1


@dataclass(frozen=True, eq=False)
class ArrivalCurve:
    """The expected arrivals over time, in one form however the scenario wrote them."""

    parts: list[tuple[Floats, Floats]]
    """For each part of a sum: times, and the arrivals expected by each."""

    @classmethod
    def of(cls, arrivals: Arrivals, draws: Draws) -> "ArrivalCurve":
        parts = []
        for number, part in enumerate(_parts_of(arrivals)):
            if isinstance(part, KnownRate):
                parts.append(part.curve())
            else:
                parts.append(fit_rate_steps(_draw_part(part, draws, number)))
        return cls(parts)

    def before(self, moments: Floats) -> Floats:
        """Count the arrivals expected before each moment."""
        just_before = np.nextafter(moments, -1)
        return np.sum([np.interp(just_before, *part) for part in self.parts], axis=0)

    def shortest_peak(self) -> float:
        """Return the length of the shortest stretch whose rate is above those on both sides."""
        if any(
            ((np.diff(times) == 0) & (np.diff(arrived) > 0)).any() for times, arrived in self.parts
        ):
            return 0.0
        knots = np.unique(np.concatenate([times for times, _ in self.parts]).round(6))
        if len(knots) < 2:
            return 0.0
        rates = np.pad(np.diff(self.before(knots)) / np.diff(knots), 1)
        changes = ~np.isclose(rates[1:], rates[:-1], rtol=_SAME_RATE, atol=1e-9)
        rises, edges = (rates[1:] > rates[:-1])[changes], knots[changes]
        return float(np.diff(edges)[rises[:-1] & ~rises[1:]].min(initial=inf))


def fit_rate_steps(times: Floats) -> tuple[Floats, Floats]:
    """Fit steps of constant rate to arrival times, by Bayesian blocks (Scargle et al., 2013).

    A step is made only where chance would not explain the change, so a trace of a steady load
    gets one rate, and a burst its own. Return whole seconds, and the arrivals before each.
    """
    if not len(times):
        return np.array([0.0, 1.0]), np.zeros(2)
    seconds = np.sort(np.floor(times))
    knots = np.union1d(seconds, seconds + 1)
    arrived = np.searchsorted(seconds, knots).astype(float)
    # The paper's penalty for a change, at a 1% chance of finding one that is not there.
    penalty = 4 - log(73.53 * 0.01 * len(times) ** -0.478)
    kept = _change_points(knots, arrived, penalty)
    return knots[kept], arrived[kept]


def _parts_of(arrivals: Arrivals) -> list[Arrivals]:
    if isinstance(arrivals, Sum):
        return [inner for part in arrivals.of for inner in _parts_of(part)]
    return [arrivals]


def _draw_part(part: Arrivals, draws: Draws, number: int) -> Floats:
    """Draw one part of a sum. The first keeps its draws, so adding a burst moves nobody."""
    own = draws.aside(f"arrivals {number}") if number else draws
    times = np.asarray(part.times(own), float)
    if times.ndim != 1 or not ((times >= 0) & (times <= LONGEST)).all():
        raise InputError(
            f"{type(part).__name__}.times must return a flat array of seconds, "
            "each between 0 and a year.",
            key="arrivals",
        )
    return times


def _change_points(knots: Floats, arrived: Floats, penalty: float) -> Ints:
    """Find the best partition by dynamic programming, and return the knots that bound it.

    A long trace is cut roughly first, and then each piece is partitioned in turn.
    """
    candidates = np.linspace(0, len(knots) - 1, min(len(knots), _MAX_CHANGE_POINTS)).astype(int)
    times, counts = knots[candidates], arrived[candidates]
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
    pieces = [
        a + _change_points(knots[a : b + 1], arrived[a : b + 1], penalty)
        for a, b in pairwise(found)
    ]
    return np.unique(np.concatenate(pieces))
