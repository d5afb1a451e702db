"""How finished tests kept each constraint of a blueprint."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints, Mask
from cat_sim.assembly.blueprint import Blueprint
from cat_sim.assembly.programme import SLACK
from cat_sim.assembly.requirements import Requirement


class Figure(NamedTuple):
    """A value for each test, which keeps the constraint if it lies from `low` to `high`."""

    label: str
    description: str
    values: Floats | Ints
    low: float = 0
    high: float = 0


def figures(assembly: Blueprint, items: Ints) -> Iterator[Figure]:
    """Of (B, n) tests, padded with -1. A constraint with several groups has one for each."""
    chosen = assembly.variables.chosen(items)
    for one in assembly.requirements:
        if one.ranks is not None:
            breaches = _out_of_order(assembly, items, one.of_passages)
            yield Figure(one.name, f"{one.text} (times out of order)", breaches)
        elif one.bounds is None:
            broken = ~one.rows.kept(chosen).all(axis=1)
            yield Figure(one.name, f"{one.text} (1 if broken)", broken.astype(int))
        else:
            yield from _bounded(one, chosen, *one.bounds)


def _bounded(one: Requirement, chosen: Mask, low: float, high: float) -> Iterator[Figure]:
    values = one.weights @ chosen.T.astype(float)
    if one.over is not None:
        over = one.over @ chosen.T.astype(float)
        values = np.divide(values, over, out=np.full(over.shape, np.nan), where=over > 0)
    groups = one.groups
    if groups is None:
        groups, values = (
            ["least", "most"],
            np.array([np.fmin.reduce(values), np.fmax.reduce(values)]),
        )
    # A figure that is only a rounding error out, or that does not apply, is put within the bounds.
    nearest = np.nan_to_num(values).clip(low, high)
    values = np.where(np.abs(values - nearest) > SLACK, values, nearest)
    for group, its_values in zip(groups, values, strict=True):
        yield Figure(f"{one.name}, {group}" if group else one.name, one.text, its_values, low, high)


def _out_of_order(assembly: Blueprint, items: Ints, of_passages: bool) -> Ints:
    """How often an item comes straight after a later one. Items are ordered within a passage."""
    asked, variables = items != NO_ITEM, assembly.variables
    ranks = assembly.ranks[0 if of_passages else 1][items]
    if not of_passages:
        groups = np.where(asked, variables.passage[items], variables.width)
        together = np.argsort(groups, axis=1, kind="stable")
        ranks, groups = (np.take_along_axis(one, together, axis=1) for one in (ranks, groups))
        asked = asked & (np.diff(groups, axis=1, prepend=0) == 0)
    return ((np.diff(ranks, axis=1) < 0) & asked[:, 1:]).sum(axis=1)
