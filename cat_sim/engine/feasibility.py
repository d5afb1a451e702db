"""Refusing, before anyone is tested, a strategy whose parts cannot keep their promises together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from cat_sim.arrays import Floats, Ints
from cat_sim.assembly.programme import Programme
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.data.populations import SyntheticStudents
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine.audit import Promise, audit
from cat_sim.engine.batch import run_sessions
from cat_sim.engine.design import Design
from cat_sim.engine.release import Release
from cat_sim.errors import InputError, listing, note
from cat_sim.protocols import View
from cat_sim.tracking import Belief, Tracker

_REHEARSED_TESTS = 50
_REHEARSED_SHADOW_TESTS = 4


def check_feasible(release: Release, limit: int | None) -> None:
    """Raise `InputError` if the form, length, constraints, balance and cap do not go together.

    `limit` is the length that the release was prepared with. Nothing here reads the item
    parameters, so the verdict is the same before and after a fit.
    """
    # With no limit at all, the release's length is merely the size of the pool.
    limited = limit is not None or release.strategy.longest is not None or bool(release.blueprint)
    _check_length(release)
    if release.balance is not None:
        longest = release.length if limited else release.shortest
        release.balance.check_length(min(longest, len(release.tracker.pool)))
    _rehearse(release, limited)
    if (exposure := release.strategy.exposure) is not None:
        least, reason = least_cap(release, release.shortest)
        if exposure.max < least - 1e-9:
            raise cap_too_low(reason, least)
        if exposure.max < 1 and (forced := release.forced_items).any():
            note(
                f"The constraints put {listing(release.tracker.pool.items[forced])} into every "
                "test, so the exposure cap cannot hold for them."
            )


def least_cap(design: Design, length: int) -> tuple[float, str]:
    """Find the exposure that some item must reach in tests of `length` or more, and say why."""
    return max(_exposure_floors(design, length), key=lambda floor: floor[0])


def cap_too_low(reason: str, least: float) -> InputError:
    least = math.ceil(least * 1000 - 1e-6) / 1000
    advice = f"Raise it to {least:g} or more, or shorten the test"
    if least >= 1:
        advice = "Remove the cap"
    problem = f"no cap below {least:g} can hold, since {reason}. {advice}."
    return InputError(problem, key="exposure.max")


def _exposure_floors(design: Design, length: int) -> Iterator[tuple[float, str]]:
    """Yield each lower bound on the highest exposure of an item, with its reason."""

    def share_of(asked: int, size: int, what: str) -> tuple[float, str]:
        share = min(asked, size) / size
        return share, f"a test takes {asked} of {what}, and {asked} / {size} = {share:.3g}"

    pool_size = len(design.tracker.pool)
    if len(design.form):
        asked = min(design.bundle, len(design.form))
        size = asked if design.strategy.form_is_in_order else len(design.form)
        yield share_of(asked, max(size, 1), f"the fixed form's {size} items")
    yield share_of(min(length, pool_size), pool_size, f"the bank's {pool_size} items")
    if (balance := design.balance) is not None:
        quotas = balance.quota(np.empty((1, 0), np.int32), length)[0, :-1]
        for label, quota, size in zip(balance.labels, quotas, balance.sizes, strict=True):
            yield share_of(quota, size, f"the {size} items with {label}")
    if (programme := _programme(design, length)) is not None:
        share = _least_peak(programme, np.flatnonzero(~design.forced_items))
        yield share - 1e-7, f"the constraints put some item into {share:.1%} of the tests"


def _programme(design: Design, length: int) -> Programme | None:
    """Write the blueprint or the content rules as rows, for tests of `length` items or more."""
    if design.blueprint is not None:
        programme = design.blueprint.programme
        return replace(programme, lower=np.append(length, programme.lower[1:]))
    if (content := design.content) is None:
        return None
    every = csr_array(np.ones((1, content.members.shape[1])))
    bounds = Programme(content.members, 1.0 * content.least, 1.0 * content.most)
    return Programme.stack([Programme.of(every, length, design.length), bounds])


def _least_peak(programme: Programme, items: Ints) -> float:
    """Bound the highest exposure of `items` from below, by the linear relaxation."""
    # One more variable is the peak, and no item's share may pass it.
    rows, width = programme.matrix.shape
    widened = replace(programme, matrix=hstack([programme.matrix, csr_array((rows, 1))]))
    below_peak = hstack([eye_array(width, format="csr")[items], -np.ones((len(items), 1))])
    with_peak = Programme.stack([widened, Programme.of(below_peak, -np.inf, 0)])
    shares = with_peak.best_relaxed(np.append(np.zeros(width), -1))
    return 0.0 if shares is None else float(shares[-1])


def _check_length(design: Design) -> None:
    strategy, routes, bundle = design.strategy, design.routes, design.strategy.bundle
    if 0 < len(design.form) < (bundle or 0):
        raise InputError(
            f"the form has only {len(design.form)} items. Lower `k`, or list more.", key="first.k"
        )
    wanted = f"a test is to have {strategy.shortest} items"
    if routes is not None and strategy.shortest > routes.shortest:
        raise InputError(
            f"{wanted}, and a route of the panel has only {routes.shortest}. Shorten the "
            "test, or leave its length to the panel.",
            key="stop",
        )
    if strategy.then is None and bundle is not None and strategy.shortest > bundle:
        raise InputError(
            f"{wanted}, and `first` has only {bundle}. Shorten the test, or go on with a "
            "rule under `then`.",
            key="stop",
        )


def _rehearse(release: Release, limited: bool) -> None:
    """Give some tests with arbitrary items, to find the dead ends that a rule could walk into.

    Shadow tests have no dead ends, and neither has a balance or a form on its own.
    """
    strategy, pool, has_form = release.strategy, release.tracker.pool, len(release.form) > 0
    balanced_passages = release.balance is not None and pool.passages is not None
    if not (release.content or balanced_passages or (has_form and release.constraints)):
        return
    length = release.length
    if not limited:
        owed = 0 if release.content is None else int(release.content.least.sum())
        length = min(length, max(release.shortest, release.bundle, owed, 10))
    numbers = np.arange(_REHEARSED_SHADOW_TESTS if release.blueprint else _REHEARSED_TESTS)
    cohort = SyntheticStudents(Bank.from_pool(pool), len(numbers), Draws()).cohort(numbers)
    tracker = UnfittedTracker(release.tracker.bank)
    bare = replace(release, tracker=tracker, length=length, exposure=None, pretester=None)
    for preference in (0.0, 1.0):
        rule = None if has_form and strategy.then is None else _Arbitrary(preference)
        changes = {"first": strategy.first if has_form else None, "then": rule, "stop": None}
        rehearsed = replace(bare, strategy=strategy.model_copy(update=changes | {"exposure": None}))
        tests = run_sessions(rehearsed, cohort, Draws().of("rehearsal", numbers)).items
        if broken := audit(release, tests)[0].broken:
            raise _conflict(release, broken)


def _conflict(release: Release, broken: list[Promise]) -> InputError:
    """Say which parts of the strategy clash, from the promises that a rehearsal broke."""
    left_form = any(promise.label == "form" for promise in broken)
    if left_form or (len(release.form) and release.strategy.then is None):
        keys = ("constraints", "content", "enemies", "balance")
        others = " and ".join(f"`{key}`" for key in keys if getattr(release.strategy, key))
        return InputError(
            f"the fixed form does not keep the strategy's {others}. List other items, or loosen "
            "what they break.",
            key="first",
        )
    missed = f"some tests would miss this bound: {broken[0].description}"
    if release.balance is not None:
        beside = "`content` and `enemies`" if release.content else "passages, which come whole"
        return InputError(
            f"beside {beside}, {missed}. Write the shares as `constraints` in place of `balance`, "
            'such as {where: "AREA == 1", min: 5, max: 7}, and shadow tests will keep them.',
            key="balance",
        )
    return InputError(
        f"counting ahead is not enough here, and {missed}. Add `constraints: "
        f"[{{max: {release.length}}}]`, so that shadow tests keep the bounds, or loosen them.",
        key="content" if release.strategy.content else "enemies",
    )


@dataclass(frozen=True)
class _Arbitrary:
    """A random rule. With a `preference` it favours items of many concepts, as real rules do."""

    preference: float

    def scores(self, view: View, draws: StudentDraws) -> Floats:
        return draws.uniform(len(view.bank)) + self.preference * view.bank.pool.needs.sum(axis=1)


class UnfittedTracker(Tracker):
    """Stands in for a model that is not fitted yet. It knows the items, and learns nothing."""

    def __init__(self, bank: Bank) -> None:
        self.bank, self.pool = bank, bank.pool

    def prior(self, students: int, covariates: Attributes | None = None) -> Belief:
        return Belief(np.zeros((students, 0)), np.zeros((students, 0, 0)))

    def update(self, posterior: Any, answers: Answers) -> Any:
        return posterior

    def probabilities(self, posterior: Any, wanted: Answers) -> Floats:
        raise TypeError("an unfitted tracker predicts nothing")
