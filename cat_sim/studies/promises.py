"""What every study does about a strategy's promises: it refuses early, and reports the audit."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cat_sim.data.splits import held_out_count
from cat_sim.engine import Strategy
from cat_sim.engine.audit import AuditResult
from cat_sim.engine.exposure import ExposureCounts
from cat_sim.engine.preparation import StrategyCheck, check_cap, check_strategy
from cat_sim.errors import InputError, collect_notes, note
from cat_sim.studies.model_checks import outline
from cat_sim.studies.replication import Replication
from cat_sim.studies.tables import frame

_FIGURES = ["min", "max", "mean", "lowest", "highest", "met"]


def checked(
    replication: Replication, place: str, strategy: Strategy, length: int | None = None
) -> StrategyCheck:
    """Refuse the strategy at the key `place`, if it cannot keep its promises in this scenario."""
    scenario, items = replication.scenario, outline(replication.inputs)
    model: Any = strategy.model or scenario.model
    try:
        offers = getattr(model, "offers", None)
        found = check_strategy(strategy, items, length, offers)
        _check_students(replication, strategy, len(items))
        # Only a pilot shows how long the tests get, and only a known bank allows one this early.
        if found.cap_in_doubt and replication.inputs.bank is not None:
            with collect_notes():
                tracker = replication.tracker(replication.fit(place, model)())
                check_cap(tracker, strategy, replication.pilot(None), replication.draws, length)
    except InputError as error:
        raise error.under(place) from error
    return found


def _check_students(replication: Replication, strategy: Strategy, items: int) -> None:
    """Refuse a test that the students cannot be asked whole."""
    scenario, listed = replication.scenario, replication.listed
    held_out = (scenario.held_out or 0) if replication.made_up else scenario.recorded_held_out
    if strategy.panel or strategy.form:
        key = "panel" if strategy.panel else "first.items"
        if scenario.students.returning and strategy.then is None:
            raise InputError(
                "a returning student is not asked the items of their past again, so they cannot "
                "take these whole. Remove `population.returning`, or this strategy.",
                key=key,
            )
        if held_out and listed is not None and listed.all():
            raise InputError(
                "the forms and panels list every item, so none is left to hold out. Set "
                "`held_out: 0` to score on all the answers, or list fewer items.",
                key=key,
            )
    most = items if replication.made_up else int(replication.data.answers.counts.max())
    spared = 0 if listed is None else min(int(listed.sum()), most)
    askable = max(most - int(held_out_count(np.array(most), held_out)), spared)
    if strategy.shortest > askable:
        cause = (
            f"the bank has only {items}" if most == items else f"no student answered over {most}"
        )
        cure = "Shorten the test"
        if strategy.shortest <= most:
            cause, cure = f"`held_out` leaves at most {askable} to ask", f"{cure}, or lower that"
        raise InputError(
            f"a test is to have {strategy.shortest} items, and {cause}. {cure}.",
            key="stop" if strategy.stop else "first.k",
        )


def constraints_table(
    findings: Mapping[tuple[str, int | None], AuditResult], repeats: float = 1.0
) -> pd.DataFrame:
    """A row for each constraint and cap, and for a form or a length if some test breaks it.

    `findings` are by strategy and k. Each student was tested `repeats` times. Whatever is broken
    is noted too.
    """
    rows: list[tuple[object, ...]] = []
    for (name, k), found in findings.items():
        own = [*_promise_rows(name, found, repeats)]
        if found.exposed is not None:
            own += _cap_rows(name, found.exposed, repeats)
        rows += [(name, k, *row) for row in own]
    table = frame(rows, ["name", "k", "constraint", "description", *_FIGURES, "n", "kind"])
    return table.astype(dict.fromkeys(_FIGURES, float) | {"n": int})


def _promise_rows(name: str, found: AuditResult, repeats: float) -> Iterator[tuple[object, ...]]:
    figures = zip(found.promises, *found.least, *found.most, *found.sums, strict=True)
    for promise, low, lowest, high, highest, total, counted, kept, tests in figures:
        if promise.kind == "constraint" or kept < tests:
            bounds = low, high if np.isfinite(high) else None
            seen = total / counted if counted else None, lowest, highest
            n = round(tests / repeats)
            yield promise.label, promise.description, *bounds, *seen, kept / tests, n, promise.kind
    if broken := found.broken:
        *_, kept, tests = found.sums
        worst = (kept / tests).argmin()
        others = f", and some break {len(broken) - 1:,} more" * (len(broken) > 1)
        note(
            f"{name} breaks a constraint in {1 - kept[worst] / tests[worst]:.1%} of its tests: "
            f"{found.promises[worst].description}{others}."
        )


def _cap_rows(name: str, exposed: ExposureCounts, repeats: float) -> list[tuple[object, ...]]:
    """Their counts are the items' exposures, and `met` is 1 or 0 for all the tests together."""
    cap, cuts = exposed.exposure.max, exposed.exposure.bands
    shares, within = exposed.shares, exposed.within_cap(repeats)
    every = np.ones(len(exposed.included), bool)
    # Items that a constraint includes break any cap, and must not hide how the others fare.
    free = ~exposed.included if 0 < exposed.included.sum() < len(every) else every
    scopes = [("", 0, every)] + [(", items that are not included", 0, free)] * (free is not every)
    for band, (low, high) in enumerate(pairwise([None, *cuts, None]) if cuts else (), 1):
        edges = {"from": low, "below": high}
        words = " and ".join(f"{word} {cut:g}" for word, cut in edges.items() if cut is not None)
        scopes += [(f", ability {words}", band, free)]
    rows: list[tuple[object, ...]] = []
    for scope, group, items in scopes:
        if students := exposed.students[group]:
            seen, held = shares[group, items], within[group, items].all()
            about = f"exposure{scope}", f"no item for more than {100 * cap:g}% of students{scope}"
            n = round(students / repeats)
            rows.append((*about, 0, cap, seen.mean(), seen.min(), seen.max(), held, n, "cap"))
    if not within.all():
        among = "all students" if not within[0].all() else "the students in one band of ability"
        peak = shares[0].max() if not within[0].all() else shares[~within].max()
        note(f"The exposure cap of {name} does not hold: an item reaches {peak:.0%} of {among}.")
    return rows
