"""The promises that a first stage, an item rule or a stop rule of your own must keep."""

import copy
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import cloudpickle
import numpy as np

from cat_sim.api.conformance.trackers import fitted_on
from cat_sim.arrays import NO_ITEM
from cat_sim.data.answers import Answers
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine import picking
from cat_sim.errors import InputError, listing
from cat_sim.models.gdm import FittedGDM
from cat_sim.plugins import built_ins
from cat_sim.protocols import FirstStage, ItemRule, StopRule, View, traits
from cat_sim.tracking import IRT, Tracker

_STUDENTS = 12
_BUNDLES = (1, 3, 7)

_Call = Callable[[Any, View, StudentDraws], np.ndarray]


def strategy_fault(component: Any, bank: Bank) -> str | None:
    """The first promise that it breaks, and in what situation."""
    for situation, view in _situations(_tracker_for(component, bank)):
        for call in _calls(component):
            try:
                problem = _broken_promise(component, call, view)
            except picking.BadResult as error:
                problem = error.problem
            if problem:
                return f"{problem} This was {situation}."
    return None


def _tracker_for(component: object, bank: Bank) -> Tracker:
    needs = set(traits(component).needs)
    if needs <= IRT:
        return FittedGDM(bank)
    for model in built_ins()["model"].values():
        if needs <= getattr(model, "offers", set()):
            return fitted_on(model(), bank)
    raise InputError(f"no built-in tracker offers {listing(needs)}. Try it in a run.")


def _calls(component: object) -> Iterator[_Call]:
    if isinstance(component, ItemRule):
        yield lambda rule, view, draws: np.where(
            view.available, picking.checked_scores(rule, view, draws), 0
        )
    if isinstance(component, FirstStage):
        yield from (partial(_bundle, k=k) for k in _BUNDLES)
    if isinstance(component, StopRule):
        yield lambda stop, view, draws: picking.finished(stop, view)


def _bundle(stage: FirstStage, view: View, draws: StudentDraws, k: int) -> np.ndarray:
    return picking.bundles(stage, view, k, draws)


def _situations(tracker: Tracker) -> Iterator[tuple[str, View]]:
    generator, bank = Draws().generator("conformance"), tracker.bank
    order = generator.random((_STUDENTS, len(bank))).argsort(axis=1).astype(np.int32)
    asked = min(5, len(bank) - 1)
    ragged = np.where(np.tri(_STUDENTS, asked, dtype=bool), order[:, :asked], NO_ITEM)
    some = generator.random(order.shape) < 0.6
    for situation, items, allowed in (
        ("at the start of a test", order[:, :0], None),
        ("with some items closed to each student", order[:, :0], some),
        ("partway through a test", order[:, :asked], some),
        ("with pasts of different lengths", ragged, None),
        ("with one item left", order[:, :-1], None),
    ):
        correct = (generator.random(items.shape) < 0.5).astype(np.int8)
        belief = tracker.posterior(Answers.from_table(items, correct))
        view = View(
            bank, belief, items.copy(), correct, items.shape[1], allowed, tracker, len(bank)
        )
        yield situation, view


def _broken_promise(component: Any, call: _Call, view: View) -> str | None:
    def result(rows: Any = slice(None), one: Any = component, seed: int = 0) -> np.ndarray:
        students = np.arange(_STUDENTS)[rows]
        return call(one, view.take(students), Draws(seed).of("selection", students))

    lent = copy.deepcopy(view)
    first = call(component, lent, Draws().of("selection", np.arange(_STUDENTS)))
    if not all(map(np.array_equal, _arrays(view), _arrays(lent))):
        return "changed the view that it was given. Work on a copy."
    if not _same(first, result()):
        return "gave two results for one input. Keep no state, and take randomness from `draws`."
    for rows in (slice(None, None, -1), slice(3, 4), slice(5, None, 2)):
        if not _same(first[rows], result(rows)):
            return "let a student's result depend on who else is in the batch. Work row by row."
    if not _same(first, result(one=pickle.loads(cloudpickle.dumps(component)))):
        return "changes when it is sent to another process. Keep its options in attributes."
    claims = isinstance(component, ItemRule) and getattr(component, "deterministic", False)
    if claims and first.dtype == float and not _same(first, result(seed=1)):
        return "says that it is `deterministic`, and uses `draws`. Remove that attribute."
    if isinstance(component, ItemRule) and traits(component).search and first.dtype == float:
        draws, unfused = (
            Draws().of("selection", np.arange(_STUDENTS)),
            SimpleNamespace(scores=component.scores),
        )
        availability = (
            Availability()
            if view.allowed is None
            else Availability(view.allowed, np.arange(len(view)))
        )
        picks = [
            picking.best_items(one, view, availability, draws)[0] for one in (component, unfused)
        ]
        if not np.array_equal(picks[0], picks[1]):
            return "picks another item than its highest score. Make `search` agree with `scores`."
    return None


def _arrays(view: View) -> list[np.ndarray]:
    parameters = [view.bank.slopes, view.bank.intercepts, view.belief.mean, view.belief.error]
    return [*parameters, view.items, view.correct, view.available]


def _same(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)
