"""What a scenario's `plan` searches among: its alternatives, and the range of its parameter."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from cat_sim.config.dotted import EVERY_STRATEGY, expand_key, overlap
from cat_sim.config.loading import Document
from cat_sim.config.targets import Search, TargetScenario
from cat_sim.errors import InputError, collect_notes, note
from cat_sim.studies.planning.bisection import SearchRange
from cat_sim.studies.runner import open_studies

MAX_ALTERNATIVES = 500

_NEVER_PLANNED = {"study", "format", "title", "seed", "replications", "metrics", "keep"}
_NEVER_PLANNED |= {"targets", "plan", "sweep", "uncertain", "published"}
_LOADS = {"arrivals", "population", "service", "routes", "outages", "stalls", "slowdown"}
"""A parameter within one of these blocks is a load, of which the most is wanted."""
_MOST_WANTED = ("*.waiting_room.rate", "*.waiting_room.seats", "*.stop.error")
_LEAST_ALWAYS = ("k", "strategies.*length", "strategies.*.exposure.max", "data.*")
"""The most of these is never sought: nobody wants the longest test that meets the targets."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """One combination of the choices and, in a cold start, one strategy."""

    chosen: dict[str, Any]
    """The combination as plan.json gives it."""
    name: str | None
    """The strategy. On a platform it is None, since all must meet the targets together."""
    choices: dict[str, Any]
    parameter: str
    """Like the keys of `choices`, it names this strategy where the user wrote `strategies.*`."""

    def at(self, value: float) -> dict[str, Any]:
        """Return the changes to the scenario that try one value."""
        return {**self.choices, self.parameter: value}

    def label(self, value: float) -> str:
        """Describe a value for a progress bar, as in `workers = 32, replicas = 40`."""
        settings = [f"{key.rpartition('.')[2]} = {one}" for key, one in self.at(value).items()]
        return ", ".join(filter(None, [self.name, *settings]))


@dataclass(frozen=True)
class SearchSpace:
    document: Document
    """The scenario, without a sweep over what the plan sets."""
    options: Search
    range: SearchRange
    alternatives: list[Alternative]
    minimize: str

    @classmethod
    def of(cls, document: Document) -> "SearchSpace":
        """Refuse a plan that cannot be searched. Nothing is fitted."""
        scenario = document.cells()[0].scenario
        if not isinstance(scenario, TargetScenario):
            problem = (
                f"a {scenario.study} study has nothing to plan. Use `cold_start` or `platform`."
            )
            raise document.error(("study",), problem)
        is_platform = scenario.study == "platform"
        if (options := scenario.plan) is None:
            key = "platform.workers" if is_platform else "strategies.*.stop.length"
            example = f"plan: {{parameter: {key}, between: [1, 64]}}"
            raise document.error(("plan",), f"missing. Add `targets`, and `{example}`.")
        document = _without_planned_keys(document, options)
        if "strategies" in {*document.sweep, *options.choices} and not is_platform:
            problem = "the strategies are its alternatives. List them all under `strategies`."
            raise document.error(("plan",), problem)
        names: list[Any] = [None] if is_platform else list(scenario.strategies)
        alternatives = list(_alternatives(document, options, names))
        with collect_notes():
            values = _checked_range(document, options, alternatives)
            priced = is_platform and all(_has_price(document, one) for one in alternatives)
        minimize = options.minimize or ("cost" if priced else options.parameter)
        return cls(document, options, values, alternatives, minimize)

    @property
    def directions(self) -> list[str]:
        """`least` or `most`, by the parameter's name, and then the other if that may be meant."""
        parameter = self.options.parameter
        if self.options.find or any(fnmatchcase(parameter, key) for key in _LEAST_ALWAYS):
            return [self.options.find or "least"]
        keys = parameter.split(".")
        if keys[:2] == ["platform", "pools"]:
            keys = keys[3:]  # A pool may be called `service`.
        is_load = not _LOADS.isdisjoint(keys) and keys[-1] != "spread"
        wants_most = is_load or any(fnmatchcase(parameter, key) for key in _MOST_WANTED)
        return ["most", "least"] if wants_most else ["least", "most"]


def check_plan(document: Document) -> None:
    """Refuse a `plan` that cannot be searched, without fitting. A scenario need not have one."""
    if document.values.get("plan") is not None:
        SearchSpace.of(document)


def keep_strategies(document: Document, names: list[str]) -> Document:
    """Keep only the named strategies, and the cut at which they were judged among the others."""
    values, cuts = document.values, document.cells()[0].scenario.cuts
    kept = {name: one for name, one in values["strategies"].items() if str(name) in names}
    others = tuple(f"strategies.{name}." for name in values["strategies"] if name not in kept)
    sweep = {key: one for key, one in document.sweep.items() if not key.startswith(others)}
    narrowed = document.with_values(values | {"strategies": kept, "sweep": sweep})
    if len(cuts) == 1 and not narrowed.cells()[0].scenario.cuts:
        return narrowed.with_changes({"cut": min(cuts)})
    return narrowed


def _has_price(document: Document, alternative: Alternative) -> bool:
    scenario: Any = document.with_changes(alternative.choices).cells()[0].scenario
    return scenario.has_price()


def _without_planned_keys(document: Document, options: Search) -> Document:
    planned, sweep = {options.parameter: ("plan", "parameter")}, document.sweep
    if options.parameter in options.choices:
        problem = "this is the `parameter`, which the search sets. Remove it."
        raise document.error(("plan", "choices", options.parameter), problem)
    for key, place in (planned | dict.fromkeys(options.choices, ("plan", "choices"))).items():
        if key.partition(".")[0] in _NEVER_PLANNED:
            raise document.error(
                place,
                f"{key} is no capacity or load, and no part of a test. Name one, such as "
                "platform.workers or strategies.*.stop.length.",
            )
        for swept in [one for one in sweep if overlap(one, key)]:
            if swept != key:
                raise document.error(("sweep", swept), f"the plan sets {key}. Remove this key.")
            note(f"The plan sets {key}, so it is not swept.")
            del sweep[key]
    return document.with_values(document.values | {"sweep": sweep})


def _alternatives(document: Document, options: Search, names: list[Any]) -> Iterator[Alternative]:
    if (count := len(names) * math.prod(map(len, options.choices.values()))) > MAX_ALTERNATIVES:
        problem = f"{count:,} alternatives are above the limit of {MAX_ALTERNATIVES}. List fewer."
        raise document.error(("plan", "choices"), problem)

    def own_key(key: str, name: str | None) -> str | None:
        """Return the key for one strategy, or None if it is another's."""
        if name is None:
            return key
        if key.startswith(EVERY_STRATEGY):
            return expand_key(document.values, key)[names.index(name)]
        owners = [one for one in names if f"{key}.".startswith(f"strategies.{one}.")]
        return key if max(owners, key=len, default=name) == name else None

    for name in names:
        if not (parameter := own_key(options.parameter, name)):
            continue
        keys = {key: own for key in options.choices if (own := own_key(key, name))}
        distinct = [{repr(one): one for one in options.choices[key]}.values() for key in keys]
        for values in itertools.product(*distinct):
            chosen = dict(zip(keys, values, strict=True)) | ({} if name is None else {"name": name})
            yield Alternative(
                chosen, name, dict(zip(keys.values(), values, strict=True)), parameter
            )


def _checked_range(
    document: Document, options: Search, alternatives: list[Alternative]
) -> SearchRange:
    """Check the range, and find out whether the parameter takes fractions.

    A platform must be valid at both ends. A design that cannot be built at a value only misses the
    targets there, so it is enough that some design can be built at some value.
    """
    low, high = (int(end) if end.is_integer() else end for end in options.between)
    probes = high, (low + high) // 2 if high - low > 2 else (low + high) / 2, low

    def refusal(one: Alternative, value: float, with_data: bool = False) -> InputError | None:
        try:
            own = document if one.name is None else keep_strategies(document, [one.name])
            changed = own.with_changes(one.at(value))
            cells = changed.cells()
            if with_data:
                open_studies(changed, cells)
        except InputError as error:
            problem = ": ".join(filter(None, [error.key, error.problem]))
            return document.error(("plan",), f"at {value:g}, {problem}")
        return None

    def check(one: Alternative, value: float, with_data: bool = False) -> None:
        if error := refusal(one, value, with_data):
            raise error

    first = alternatives[0]
    for one in alternatives:
        if one.name is None:
            check(one, low, with_data=True)
            check(one, high, with_data=True)
        elif all(refusal(one, value) for value in probes):
            check(one, high)
    if all(refusal(one, value, with_data=True) for one in alternatives for value in probes):
        check(first, high, with_data=True)
    valid = next(value for value in probes if not refusal(first, value))
    fraction = valid + min(0.5, (high - low) / 4) * (-1 if valid == high else 1)
    if valid % 1 or not refusal(first, fraction):
        return SearchRange(low, high, options.tolerance, whole=False)
    return SearchRange(math.ceil(low), math.floor(high), options.tolerance, whole=True)
