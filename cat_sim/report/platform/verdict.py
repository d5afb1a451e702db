"""Whether the platform holds, and at what cost, in words."""

import math
from collections.abc import Iterator, Sequence

from cat_sim.report.platform.cases import (
    ENOUGH_COMPLETE,
    OUTCOMES,
    Case,
    bound,
    only_by_its_interval,
)
from cat_sim.report.ranking import opened
from cat_sim.report.results import value_of
from cat_sim.report.vocabulary import capital, counted, joined, metric, plain

WITHOUT_TARGETS = (
    "With no targets set, a platform holds if it is never overloaded and at least "
    f"{ENOUGH_COMPLETE:.0%} of students complete their test."
)
_MOST_NAMED = 3


def verdict(cases: Sequence[Case]) -> Iterator[str]:
    holding = [case for case in cases if case.holds]
    failing = [case for case in cases if case.holds is False]
    count = "both" if len(cases) == 2 else f"all {len(cases):,}"
    if not holding and not failing:
        yield "This run has no targets, and too few metrics to say whether the platform holds."
    elif len(cases) == 1:
        yield f"The platform {'holds' if holding else 'does not hold'}: {_reason(cases[0])}."
    elif len(holding) == len(cases):
        yield f"The platform holds in {count} cases: {_why_all_hold(cases)}."
    elif len(failing) == len(cases):
        yield f"The platform fails in {count} cases."
    elif not holding:
        yield f"The platform fails in {len(failing):,} of the {len(cases):,} cases."
    elif len(cases) == 2 and failing:
        yield f"The platform holds {holding[0].phrase}, but not {failing[0].phrase}."
    else:
        yield f"The platform holds in {len(holding):,} of the {len(cases):,} cases."
        if failing:
            yield f"It fails {_where(failing, cases)}."


def account(case: Case, opening: str, alone: bool) -> str:
    """What the students of one case met."""
    told = []
    if not alone and case.holds is False:
        told.append(_reason(case))
    targets = case.missed or (case.targets if alone else [])
    for target in targets[:_MOST_NAMED]:
        measure = metric(target.metric)
        doubt = not target.met and only_by_its_interval(target)
        told.append(
            f"the {measure.label} is {measure.told(value_of(target))}, against a target of "
            f"{bound(target)}{', which its interval crosses' if doubt else ''}"
        )
    told += filter(None, [_outcomes(case), _speed(case, {target.metric for target in targets})])
    if not told:
        told = [_first_metric(case)]
    return " ".join([opened(opening, text=told[0]) + ".", *(capital(t) + "." for t in told[1:])])


def harm(case: Case, just_told: Case) -> Iterator[str]:
    lost, costs = case.value("items_lost"), []
    changes = {name: case.value(name) for name in ("log_loss_change", "rmse_change")}
    if lost and abs(lost.mean) > 1e-9:
        verb, size = ("lose", lost) if lost.mean > 0 else ("gain", -lost)
        costs.append(
            f"students {verb} {metric('items_lost').text(size.mean)} items each on average"
        )
    for name, change in changes.items():
        if change and abs(change.mean) > 1e-9:
            measure = metric(name.removesuffix("_change"))
            verb, size = ("rises", change) if change.mean > 0 else ("falls", -change)
            noise = ", which is within noise" * (change.has_interval and not change.excludes_zero)
            costs.append(f"{measure.label} {verb} by {measure.told(size)}{noise}")
    if costs:
        against = "against the same students on an unloaded platform"
        yield opened("" if case is just_told else case.phrase, against, text=f"{joined(costs)}.")
    elif lost:
        yield "No student loses an item to the load, so the measurement is unharmed."


def _reason(case: Case) -> str:
    overload = "it is overloaded"
    if 0 < case.mean("overload") < 1:
        overload += f" in {metric('overload').text(case.mean('overload'))} of replications"
    if case.missed:
        whole = len(case.targets)
        share = f"{len(case.missed)} of its {whole} targets"
        if len(case.missed) == whole:
            share = {1: "its target", 2: "both its targets"}.get(whole, f"all {whole} targets")
        return f"it misses {share}" + (f", and {overload}" if case.overloaded else "")
    if case.targets:
        return "it meets every target" + (f", though for a time {overload}" * case.overloaded)
    complete = metric("completion_rate").text(case.mean("completion_rate"))
    if case.holds:
        return f"it is never overloaded, and {complete} of students complete their test"
    return overload if case.overloaded else f"only {complete} of students complete their test"


def _why_all_hold(cases: Sequence[Case]) -> str:
    if overloaded := sum(case.overloaded for case in cases):
        return f"it meets every target, though in {overloaded:,} it is overloaded for a time"
    if all(case.targets for case in cases):
        return "it meets every target"
    least = min(case.mean("completion_rate", ENOUGH_COMPLETE) for case in cases)
    who = "every student completes" if least == 1 else f"at least {ENOUGH_COMPLETE:.0%} complete"
    return f"it is never overloaded, and {who} the test"


def _where(failing: Sequence[Case], cases: Sequence[Case]) -> str:
    """By one swept key where that alone decides it, and else case by case."""
    results = cases[0].results
    for key in results.keys:
        bad = dict.fromkeys(results.label(case.cell, [key]) for case in failing)
        if len(failing) == sum(results.label(case.cell, [key]) in bad for case in cases):
            values = (label.removeprefix(f"{key} = ") for label in bad)
            return f"wherever {key} = {joined(values, last='or')}"
    named = "; ".join(case.phrase for case in failing[:_MOST_NAMED])
    rest = len(failing) - _MOST_NAMED
    return named + (f"; and in {counted(rest, 'other case')}" if rest > 0 else "")


def _outcomes(case: Case) -> str:
    arrivals = case.mean("arrivals")
    if arrivals == 0:
        return "nobody arrives"
    verbs = ("complete", "abandon the test", "are rejected", "do not finish")
    counts = [case.mean(outcome) for outcome in OUTCOMES]
    if math.isnan(arrivals + sum(counts)) or not any(counts[1:]):
        return ""
    parts = [f"{_about(n)} {verb}" for n, verb in zip(counts, verbs, strict=True) if n]
    return f"of {_about(arrivals)} students, on average {joined(parts)}"


def _speed(case: Case, told: set[str]) -> str:
    parts = []
    if (latency := case.value("latency_p95")) and "latency_p95" not in told:
        parts.append(f"95% of requests end within {metric('latency_p95').told(latency)}")
    if busy := case.value("utilization"):
        parts.append(f"the workers are busy {metric('utilization').text(busy.mean)} of the time")
    return ", and ".join(parts)


def _first_metric(case: Case) -> str:
    name, value = next((m, value) for m in case.results.metrics if (value := case.value(m)))
    return f"the value of {metric(name).label} is {metric(name).told(value)}"


def _about(count: float) -> str:
    return plain(count, 2)
