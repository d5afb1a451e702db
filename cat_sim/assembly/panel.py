"""A panel: the fixed modules of a multistage test, and the routes between them."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from cat_sim.arrays import Floats, Ints
from cat_sim.data.options import Count, FileOrList, Options
from cat_sim.data.pool import ItemPool
from cat_sim.data.read_options import DEFAULTS
from cat_sim.data.tables.files import read_table
from cat_sim.data.tables.names import ITEM, slugify
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, suggestion

_CUTS = {"ability": "theta_cut", "score": "score_cut"}


class Module(Options):
    """A fixed set of items that are asked together."""

    module: str
    """Its name."""
    stage: Count
    """The stage at which it may be given, from 1."""
    items: Annotated[list[str], Field(min_length=1)]
    """Its item ids, in the order in which they are asked."""


class Route(Options):
    """A choice between two modules. Several rows from one module give more choices."""

    after: str = Field(alias="from")
    """The module that was just answered."""
    lower_module: str
    """Where a student goes below the cut."""
    upper_module: str | None = None
    """Where a student goes at or above the cut. Without it, everyone goes to the lower one."""
    theta_cut: float | None = None
    """The cut on the ability scale, for `route: ability`."""
    score_cut: float | None = None
    """The cut on the total score over all stages so far, for `route: score`."""


class Panel(Options):
    """A multistage test of fixed modules."""

    modules: FileOrList[Module]
    """A table with the columns `module`, `stage` and `item`, or a list."""
    routing: FileOrList[Route] | None = None
    """A table of the routes, or a list. Without it, a module leads to all of the next stage."""
    route: Literal["information", "ability", "score"] = "information"
    """Go to the module with the most information at the estimate, or by one of the two cuts."""

    @model_validator(mode="after")
    def _has_cuts(self) -> Self:
        if self.routing is None and self.route != "information":
            raise ValueError(f"routing by {self.route} needs cuts. Give them in `routing`.")
        return self


class Fork(NamedTuple):
    """The modules that may come next, from the easiest up, and the cuts between them."""

    modules: Ints
    cuts: Floats


@dataclass(frozen=True, eq=False)
class Routes:
    """A panel that has been checked against a pool. Its modules are numbered as they are listed."""

    items: list[Ints]
    """The items of each module."""
    first: Ints
    """The modules of the first stage."""
    forks: list[Fork]
    """What follows each module. The fork after a module of the last stage is empty."""
    shortest: int
    """The number of items on the shortest route."""
    longest: int

    @classmethod
    def of(cls, panel: Panel, pool: ItemPool) -> "Routes":
        """Read the panel's files, if it has any, and refuse faulty modules and routes."""
        modules, modules_source = panel.modules, "modules"
        if isinstance(modules, Path):
            modules, modules_source = _read_modules(modules), str(modules)
        routing, routing_source = panel.routing, "routing"
        if isinstance(routing, Path):
            routing, routing_source = _read_routing(routing), str(routing)
        items = [_module_items(module, modules, pool, modules_source) for module in modules]
        stages = np.unique([module.stage for module in modules], return_inverse=True)[1]
        if routing is None:
            forks = [Fork(np.flatnonzero(stages == stage + 1), np.empty(0)) for stage in stages]
        else:
            forks = _forks(modules, routing, _CUTS.get(panel.route), routing_source)

        # Work back from the last stage, since a route leads only to a later one.
        shortest, longest = np.zeros((2, len(items)), int)
        for module in np.argsort(-stages):
            size, onward = len(items[module]), forks[module].modules
            shortest[module] = size + min(shortest[onward], default=0)
            longest[module] = size + max(longest[onward], default=0)
        first = np.flatnonzero(stages == 0)
        return cls(items, first, forks, int(shortest[first].min()), int(longest[first].max()))


def _module_items(module: Module, modules: list[Module], pool: ItemPool, place: str) -> Ints:
    if sum(other.module == module.module for other in modules) > 1:
        raise InputError(f"{place}: two modules are called {module.module}. Rename one.")
    if twice := {item for item, count in Counter(module.items).items() if count > 1}:
        raise InputError(
            f"{place}: module {module.module} has {listing(sorted(twice))} twice. Remove one."
        )
    return pool.numbers(module.items, f"{place}, module {module.module}")


def _forks(modules: list[Module], routing: list[Route], key: str | None, place: str) -> list[Fork]:
    """Find the fork after each module. `key` is the field that holds the cuts, if they count."""
    number = {module.module: at for at, module in enumerate(modules)}
    for route in routing:
        for name in filter(None, (route.after, route.lower_module, route.upper_module)):
            if name not in number:
                raise InputError(f"{place}: there is no module {name}. {suggestion(name, number)}")
        for name in filter(None, (route.lower_module, route.upper_module)):
            if modules[number[name]].stage <= modules[number[route.after]].stage:
                raise InputError(
                    f"{place}: module {route.after} leads to {name}, which is not in a later "
                    "stage. Correct the route or the stage."
                )
    forks, last = [], max(module.stage for module in modules)
    for module in modules:
        routes = [route for route in routing if route.after == module.module]
        if not routes and module.stage < last:
            raise InputError(f"{place}: no route leads on from module {module.module}. Add one.")
        names, cuts = _choices(routes, key, f"{place}, from module {module.module}")
        forks.append(Fork(np.array([number[name] for name in names], int), np.array(cuts)))
    return forks


def _choices(routes: list[Route], key: str | None, place: str) -> tuple[list[str], list[float]]:
    """Chain the routes from one module into its next modules, and the cuts between them."""
    named = (name for route in routes for name in (route.lower_module, route.upper_module))
    names = list(dict.fromkeys(filter(None, named)))
    if key is None or len(names) < 2:
        return names, []
    if any(getattr(route, key) is None or route.upper_module is None for route in routes):
        raise InputError(f"{place}: a route has no {key}, or no upper_module. Give it both.")
    routes = sorted(routes, key=lambda route: getattr(route, key))
    names = [routes[0].lower_module, *(str(route.upper_module) for route in routes)]
    if names[:-1] != [route.lower_module for route in routes]:
        raise InputError(
            f"{place}: the routes disagree on where to go between two cuts. Make the upper_module "
            f"of each the lower_module of the one with the next {key}."
        )
    return names, [getattr(route, key) for route in routes]


def _read_modules(path: Path) -> list[Module]:
    table = read_table(path, "modules", DEFAULTS)
    header = "module, stage, item"
    names = _ids(table, table.require(["module"], header), "module")
    items = _ids(table, table.require(["item", *ITEM, "id"], header), "item")
    column, advice = table.require(["stage"], header), "Number the stages from 1."
    stages = table.numbers(column, advice)
    if (odd := ~(stages >= 1) | (stages % 1 > 0)).any():
        row = int(odd.argmax())
        raise table.error(row, column, f"{table.quoted(row, column)} is no stage. {advice}")
    modules: dict[str, tuple[int, list[str]]] = {}
    for row, (name, stage, item) in enumerate(zip(names, stages, items, strict=True)):
        known_stage, members = modules.setdefault(name, (int(stage), []))
        if stage != known_stage:
            problem = f"module {name} is also in stage {known_stage}. Give each its own name."
            raise table.error(row, column, problem)
        members.append(item)
    return [Module(module=name, stage=stage, items=ids) for name, (stage, ids) in modules.items()]


def _read_routing(path: Path) -> list[Route]:
    table = read_table(path, "routing", DEFAULTS)
    header = "from, lower_module, upper_module, theta_cut, score_cut"
    cells: dict[str, list[Any]] = {
        name: _ids(table, table.require([name], header), "module")
        for name in ("from", "lower_module")
    }
    if (upper := table.find(["uppermodule"])) is not None:
        texts = table.columns[upper].to_pylist()
        cells["upper_module"] = np.where(table.has_value(upper), texts, np.array(None)).tolist()
    for name in ("theta_cut", "score_cut"):
        if (column := table.find([slugify(name)])) is not None:
            cuts = table.numbers(column, "Write a number, or leave it empty.")
            cells[name] = [None if np.isnan(cut) else cut for cut in cuts]
    rows = zip(*cells.values(), strict=True)
    return [Route.model_validate(dict(zip(cells, row, strict=True))) for row in rows]


def _ids(table: Table, column: int, what: str) -> list[str]:
    which, ids = table.ids(column, what)
    return ids[which].tolist()
