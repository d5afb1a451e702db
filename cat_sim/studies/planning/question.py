"""What a scenario's `plan` asks: its alternatives, and the values to search among."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from cat_sim.config.dotted import EVERY_STRATEGY, expand_key, overlap
from cat_sim.config.loading import Document
from cat_sim.config.platform import PlatformScenario
from cat_sim.config.targets import Search, Targeted
from cat_sim.errors import InputError, collect_notes, note
from cat_sim.studies.planning.bisection import Scale
from cat_sim.studies.runner import open_studies

MAX_ALTERNATIVES = 500

_NEVER_PLANNED = {"study", "format", "title", "seed", "replications", "metrics", "keep"}
_NEVER_PLANNED |= {"targets", "plan", "sweep", "uncertain", "published"}
_LOADS = {"arrivals", "population", "service", "routes", "outages", "stalls", "slowdown"}
_MOST_WANTED = ("*.waiting_room.rate", "*.waiting_room.seats", "*.stop.error")
_LEAST_ALWAYS = ("k", "strategies.*length", "strategies.*.exposure.max", "data.*")
"""Nobody wants the longest test that meets the targets, also if only the shortest does."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """One combination of the choices and, in a cold start, one strategy."""

    chosen: dict[str, Any]
    """As plan.json gives it."""
    name: str | None
    """The strategy. On a platform it is None, since all must meet the targets together."""
    choices: dict[str, Any]
    parameter: str
    """Like the keys of `choices`, it names this strategy where the user named every one."""

    def at(self, value: float) -> dict[str, Any]:
        """The changes to the scenario that try one value."""
        return {**self.choices, self.parameter: value}

    def label(self, value: float) -> str:
        """Short enough for a progress bar, as in `workers = 32, replicas = 40`."""
        told = [f"{key.rpartition('.')[2]} = {one}" for key, one in self.at(value).items()]
        return ", ".join(filter(None, [self.name, *told]))


@dataclass(frozen=True)
class Question:
    document: Document
    """Without a sweep over what the plan sets."""
    search: Search
    scale: Scale
    alternatives: list[Alternative]
    minimize: str

    @classmethod
    def of(cls, document: Document) -> "Question":
        """Refuses a plan that cannot be searched. Nothing is fitted."""
        scenario = document.cells()[0].scenario
        if not isinstance(scenario, Targeted):
            problem = "a diagnosis study has nothing to plan. Use `cold_start` or `platform`."
            raise document.error(("study",), problem)
        is_platform = isinstance(scenario, PlatformScenario)
        if (search := scenario.plan) is None:
            key = "platform.workers" if is_platform else "strategies.*.stop.length"
            example = f"plan: {{parameter: {key}, between: [1, 64]}}"
            raise document.error(("plan",), f"missing. Add `targets`, and `{example}`.")
        document = _without_planned_keys(document, search)
        names: list[Any] = [None] if is_platform else list(scenario.strategies)
        alternatives = list(_alternatives(document, search, names))
        with collect_notes():
            scale = _scale(document, search, alternatives)
            changed = [document.with_changes(one.choices) for one in alternatives if is_platform]
            scenarios: list[Any] = [one.cells()[0].scenario for one in changed]
        priced = bool(scenarios) and all(one.has_price() for one in scenarios)
        minimize = search.minimize or ("cost" if priced else search.parameter)
        return cls(document, search, scale, alternatives, minimize)

    @property
    def directions(self) -> list[str]:
        """`least` or `most` by the parameter's name, and then the other if the search may turn."""
        parameter = self.search.parameter
        if self.search.find or any(fnmatchcase(parameter, key) for key in _LEAST_ALWAYS):
            return [self.search.find or "least"]
        keys = parameter.split(".")
        if keys[:2] == ["platform", "pools"]:
            keys = keys[3:]  # A pool may be called `service`.
        is_load = not _LOADS.isdisjoint(keys) and keys[-1] != "spread"
        wants_most = is_load or any(fnmatchcase(parameter, key) for key in _MOST_WANTED)
        return ["most", "least"] if wants_most else ["least", "most"]


def check_plan(document: Document) -> None:
    """Refuse a `plan` that cannot be searched, without fitting. A scenario need not have one."""
    if document.values.get("plan") is not None:
        Question.of(document)


def keep_strategies(document: Document, names: list[str]) -> Document:
    """With only these strategies, judged at the same cut as before."""
    values, cuts = document.values, document.cells()[0].scenario.cuts
    kept = {name: one for name, one in values["strategies"].items() if str(name) in names}
    others = [f"strategies.{name}." for name in values["strategies"] if name not in kept]
    sweep = {key: one for key, one in document.sweep.items() if not key.startswith(tuple(others))}
    narrowed = _holding(document, values | {"strategies": kept, "sweep": sweep})
    if len(cuts) == 1 and not narrowed.cells()[0].scenario.cuts:
        return narrowed.with_changes({"cut": min(cuts)})
    return narrowed


def _holding(document: Document, values: dict[str, Any]) -> Document:
    return replace(document, file=replace(document.file, values=values))


def _without_planned_keys(document: Document, search: Search) -> Document:
    planned, sweep = {search.parameter: ("plan", "parameter")}, document.sweep
    if search.parameter in search.choices:
        problem = "this is the `parameter`, which the search sets. Remove it."
        raise document.error(("plan", "choices", search.parameter), problem)
    for key, place in (planned | dict.fromkeys(search.choices, ("plan", "choices"))).items():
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
    if "strategies" in {*sweep, *search.choices} and document.schema is not PlatformScenario:
        problem = "the strategies are its alternatives. List them all under `strategies`."
        raise document.error(("plan",), problem)
    return _holding(document, document.values | {"sweep": sweep})


def _alternatives(document: Document, search: Search, names: list[Any]) -> Iterator[Alternative]:
    if (count := len(names) * math.prod(map(len, search.choices.values()))) > MAX_ALTERNATIVES:
        problem = f"{count:,} alternatives are above the limit of {MAX_ALTERNATIVES}. List fewer."
        raise document.error(("plan", "choices"), problem)

    def own(key: str, name: str | None) -> str | None:
        """The key for one strategy, or None if it is another's."""
        if name is None:
            return key
        if key.startswith(EVERY_STRATEGY):
            return expand_key(document.values, key)[names.index(name)]
        owners = [one for one in names if f"{key}.".startswith(f"strategies.{one}.")]
        return key if max(owners, key=len, default=name) == name else None

    for name in names:
        keys = {key: its for key in search.choices if (its := own(key, name))}
        listed = [{repr(one): one for one in search.choices[key]}.values() for key in keys]
        for values in itertools.product(*listed):
            chosen = dict(zip(keys, values, strict=True)) | ({} if name is None else {"name": name})
            if parameter := own(search.parameter, name):
                choices = dict(zip(keys.values(), values, strict=True))
                yield Alternative(chosen, name, choices, parameter)


def _scale(document: Document, search: Search, alternatives: list[Alternative]) -> Scale:
    """A platform must be valid at both ends. A design that cannot be built at a value misses."""
    low, high = (int(end) if end.is_integer() else end for end in search.between)
    middle = (low + high) // 2 if high - low > 2 else (low + high) / 2

    def refusal(changes: Mapping[str, Any], name: str | None, opened: bool) -> InputError | None:
        try:
            changed = (
                document if name is None else keep_strategies(document, [name])
            ).with_changes(changes)
            cells = changed.cells()
            if opened:
                open_studies(changed, cells)
        except InputError as error:
            problem = ": ".join(filter(None, [error.key, error.problem]))
            return document.error(("plan",), f"at {[*changes.values()][-1]:g}, {problem}")
        return None

    def valid_value(one: Alternative, opened: bool) -> float:
        errors = []
        for value in (high, middle, low):
            if not (error := refusal(one.at(value), one.name, opened)):
                return value
            errors.append(error)
        raise errors[0]

    first = alternatives[0]
    for one in alternatives:
        for end in (low, high) if one.name is None else ():
            if error := refusal(one.at(end), None, opened=True):
                raise error
        valid_value(one, opened=False)
    tried = ((one, value) for one in alternatives for value in (high, middle, low))
    if all(refusal(one.at(value), one.name, opened=True) for one, value in tried):
        valid_value(first, opened=True)
    valid = valid_value(first, opened=False)
    fraction = valid + min(0.5, (high - low) / 4) * (-1 if valid == high else 1)
    if valid % 1 or not refusal(first.at(fraction), first.name, opened=False):
        return Scale(low, high, search.tolerance, whole=False)
    return Scale(math.ceil(low), math.floor(high), search.tolerance, whole=True)
