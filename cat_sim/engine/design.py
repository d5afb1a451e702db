"""From a strategy's `constraints` or `panel`, and a pool's passages, to a selector."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from cat_sim.arrays import Mask
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.constraint_file import read_constraints
from cat_sim.assembly.constraints import Constraint, bounds_in_words
from cat_sim.assembly.panel import Panel
from cat_sim.assembly.requirements import Requirement, Variables
from cat_sim.assembly.routes import Routes
from cat_sim.assembly.shadow import ShadowTests
from cat_sim.data.pool import ItemPool
from cat_sim.engine.panel_selector import ByPanel
from cat_sim.engine.passage_selector import by_passage
from cat_sim.engine.selector import Selector
from cat_sim.engine.selectors import FirstThen, plain_selector
from cat_sim.engine.shadow_selectors import ShadowedRule, ShadowedStage
from cat_sim.engine.strategy import Strategy
from cat_sim.errors import InputError, listing, note
from cat_sim.protocols import ItemRule, traits

# A step under a blueprint is a solve, so the exposure pilot is far smaller than a plain one.
PILOT_STUDENTS_A_BAND = 60


def selector_of(
    strategy: Strategy, pool: ItemPool, length: int, assembly: Blueprint | None
) -> Selector:
    if strategy.panel is not None:
        return ByPanel(routes_of(strategy.panel, pool), strategy.panel.route)
    if assembly is not None:
        return _shadowed(strategy, ShadowTests(assembly))
    plain = plain_selector(strategy, length)
    return plain if pool.passages is None else by_passage(plain, pool.passages)


def listed_items(strategies: Iterable[Strategy], pool: ItemPool) -> Mask:
    """The items that some fixed form, panel or `include` lists."""
    listed = np.zeros(len(pool), bool)
    for strategy in strategies:
        # The strategy's own check refuses a faulty list, under the right key.
        with suppress(InputError):
            listed[pool.numbers(strategy.form, "first.items")] = True
            if strategy.panel is not None:
                listed[np.concatenate(routes_of(strategy.panel, pool).items)] = True
            for place, one in _constraints(strategy).items():
                if one.kind == "include":
                    variables = Variables(pool)
                    matches = variables.requirement(one, "", place).weights.indices
                    listed[matches[matches < len(pool)]] = True
                    listed |= np.isin(variables.passage, matches[matches >= len(pool)] - len(pool))
    return listed


def routes_of(panel: Panel, pool: ItemPool) -> Routes:
    try:
        return Routes.of(panel, pool)
    except InputError as error:
        raise error.under("panel") from None


def assembly_of(strategy: Strategy, pool: ItemPool, length: int | None) -> Blueprint | None:
    """The strategy's constraints, if they can be kept. `length` serves where none is fixed."""
    if strategy.constraints is None:
        return None
    stop, longest = None, strategy.longest
    if longest is not None:
        stop = min(_shortest(strategy, longest), longest), longest
    if length is None and strategy.stop is not None:
        length = len(pool)
    variables = Variables(pool)
    others = _others(strategy, variables)
    try:
        assembly = Blueprint.of(variables, _constraints(strategy), others, stop, length)
    except InputError as error:
        raise InputError(str(error), key="constraints") from None
    if assembly.fixes_length and _shortest(strategy, assembly.length) < assembly.length:
        note(
            f"The constraints allow only tests of {assembly.length} items, so the stop rule never "
            "ends one sooner. Give the length a range, or leave it to `stop`."
        )
    return assembly


def _constraints(strategy: Strategy) -> dict[str, Constraint]:
    """Each under its place, for messages."""
    if isinstance(listed := strategy.constraints, Path):
        return read_constraints(listed)
    return {f"constraint {number}": one for number, one in enumerate(listed or (), 1)}


def _shortest(strategy: Strategy, longest: int) -> int:
    if strategy.stop is None or strategy.fixed_length:
        return longest
    return traits(strategy.stop).min_length or 0


def _others(strategy: Strategy, variables: Variables) -> list[Requirement]:
    """`content` and `enemies`, which the shadow test keeps too."""
    pool, others = variables.pool, []
    for concept, bound in strategy.content.items():
        items = np.flatnonzero(pool.needs[:, pool.concept_number(concept, "content")])
        text = f"{bounds_in_words(bound.min, bound.max)} items that need {concept}"
        others.append(variables.counted(f"content.{concept}", text, items, bound.min, bound.max))
    for number, group in enumerate(strategy.enemies, 1):
        items, text = np.unique(pool.numbers(group, "enemies")), f"at most one of {listing(group)}"
        others.append(variables.counted(f"enemies {number}", text, items, 0, 1))
    return others


def _shadowed(strategy: Strategy, tests: ShadowTests) -> Selector:
    length, cuts = tests.assembly.length, strategy.exposure.bands if strategy.exposure else ()
    pilot = PILOT_STUDENTS_A_BAND * (len(cuts) + 1)
    size, shortest = strategy.first_size(length), _shortest(strategy, length)
    first = None if strategy.first is None else ShadowedStage(tests, pilot, strategy.first, size)
    if strategy.then is None:
        assert first is not None, "a strategy has one or the other"
        return first
    then: Selector
    if isinstance(strategy.then, ItemRule):
        may_stop = shortest < length and not tests.assembly.fixes_length
        then = ShadowedRule(tests, pilot, strategy.then, shortest if may_stop else None)
    else:
        then = ShadowedStage(tests, pilot, strategy.then, strategy.stage or 1)
    return FirstThen(first, then) if first is not None and size else then
