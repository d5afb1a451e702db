"""A panel, worked out for one pool."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import Floats, Ints
from cat_sim.assembly.panel import Module, Panel, Route
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, listing, suggestion

_CUTS = {"ability": "theta_cut", "score": "score_cut"}


class Fork(NamedTuple):
    """The modules that may come next, from the easiest up, and the cuts between them."""

    modules: Ints
    cuts: Floats


@dataclass(frozen=True, eq=False)
class Routes:
    items: list[Ints]
    """Of each module."""
    first: Ints
    """The modules of the first stage."""
    forks: list[Fork]
    """After each module. One of the last stage has no modules."""
    shortest: int
    """The items of the shortest route, as `longest` has those of the longest."""
    longest: int

    @classmethod
    def of(cls, panel: Panel, pool: ItemPool) -> "Routes":
        listed = panel.inlined()
        assert isinstance(listed.modules, list) and not isinstance(listed.routing, Path)
        places = [
            str(source) if isinstance(source, Path) else key
            for key, source in (("modules", panel.modules), ("routing", panel.routing))
        ]
        items = [_items(module, listed.modules, pool, places[0]) for module in listed.modules]
        stages = np.unique([module.stage for module in listed.modules], return_inverse=True)[1]
        if listed.routing is None:
            forks = [Fork(np.flatnonzero(stages == stage + 1), np.empty(0)) for stage in stages]
        else:
            forks = _forks(listed.modules, listed.routing, _CUTS.get(panel.route), places[1])

        # From the last stage back, since a route leads only to a later one.
        shortest, longest = np.zeros((2, len(items)), int)
        for module in np.argsort(-stages):
            size, onward = len(items[module]), forks[module].modules
            shortest[module] = size + min(shortest[onward], default=0)
            longest[module] = size + max(longest[onward], default=0)
        first = np.flatnonzero(stages == 0)
        return cls(items, first, forks, int(shortest[first].min()), int(longest[first].max()))


def _items(module: Module, modules: list[Module], pool: ItemPool, place: str) -> Ints:
    if sum(other.module == module.module for other in modules) > 1:
        raise InputError(f"{place}: two modules are called {module.module}. Rename one.")
    if twice := {item for item, count in Counter(module.items).items() if count > 1}:
        raise InputError(
            f"{place}: module {module.module} has {listing(sorted(twice))} twice. Remove one."
        )
    return pool.numbers(module.items, f"{place}, module {module.module}")


def _forks(modules: list[Module], routing: list[Route], key: str | None, place: str) -> list[Fork]:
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
