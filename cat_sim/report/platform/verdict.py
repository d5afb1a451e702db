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
from cat_sim.report.tables import heading
from cat_sim.report.vocabulary import capital, joined, metric, plain, quoted

WITHOUT_TARGETS = (
    "With no targets set, a platform holds if it is never overloaded and at least "
    f"{ENOUGH_COMPLETE:.0%} of students complete their test."
)
_MOST_NAMED = 3
_NO_WAIT = 0.001
_CHANGES = ("log_loss", "rmse")
_FEW_ITEMS, _SLIGHT_CHANGE = 0.005, 0.0005
"""Harm below these is too small to quote."""


def verdict(cases: Sequence[Case]) -> Iterator[str]:
    holding = [case for case in cases if case.holds]
    failing = [case for case in cases if case.holds is False]
    if not holding and not failing:
        yield "This run has no targets, and too few metrics to say whether the platform holds."
    elif len(cases) == 1:
        yield f"The platform {'holds' if holding else 'does not hold'}: {_reason(cases[0])}."
    elif len(holding) == len(cases):
        count = "both" if len(cases) == 2 else f"all {len(cases):,}"
        yield f"The platform holds in {count} cases: {_why_all_hold(cases)}."
    elif len(cases) == len(holding) + len(failing) == 2:
        subjects = zip((*holding, *failing), ("the platform", "it"), strict=True)
        yield " ".join(opened(c.phrase, text=f"{_reason(c, subject)}.") for c, subject in subjects)
    elif len(holding) + len(failing) < len(cases):
        yield (
            f"The platform holds in {len(holding):,} of the {len(cases):,} cases and fails in "
            f"{len(failing):,}. The others have too few metrics to say."
        )
    elif holding:
        yield _where(holding, cases)
    else:
        yield f"The platform does not hold in any of the {len(cases):,} cases."
        best = min(failing, key=lambda case: case.strain)
        yield opened(f"it comes closest {best.phrase}", text=f"where {_reason(best)}.")


def account(case: Case, all_alike: bool) -> str:
    """What the students of one case met, which is the hardest if there are several."""
    told, targets = [], case.missed or case.targets
    for target in targets[:_MOST_NAMED]:
        measure = metric(target.metric)
        doubt = not target.met and only_by_its_interval(target)
        told.append(
            f"the {measure.label} is {measure.told(value_of(target))}, against a target of "
            f"{bound(target)}{', which its interval crosses' if doubt else ''}"
        )
    named = {target.metric for target in targets}
    told += filter(None, [_outcomes(case), _speed(case, named), _admission(case)])
    slow = any(target.metric.startswith("latency") for target in case.missed)
    if slow and case.mean("wait_mean") < _NO_WAIT:
        told.append("requests hardly queue, so it takes faster service and not more workers")
    if not told:
        told = [_first_metric(case)]
    if case.phrase:
        overload = ", where the platform is overloaded" * case.overloaded
        which = "take the case" if all_alike else "the strain is greatest"
        told.insert(0, f"{which} {case.phrase}{overload}")
    return " ".join(f"{capital(text)}." for text in told)


def harm(case: Case, just_told: Case) -> Iterator[str]:
    lost, costs = case.value("items_lost"), []
    changes = {name: value for name in _CHANGES if (value := case.value(f"{name}_change"))}
    if lost and abs(lost.mean) >= _FEW_ITEMS:
        verb, items = "lose" if lost.mean > 0 else "gain", metric("items_lost").text(abs(lost.mean))
        costs.append(f"students {verb} {items} items each on average")
    for name, change in changes.items():
        if abs(change.mean) >= _SLIGHT_CHANGE:
            verb, size = ("rises", change) if change.mean > 0 else ("falls", -change)
            told = metric(name).told(size)
            if change.has_interval and not change.excludes_zero:
                told = f"{metric(name).text(size.mean)} (within noise)"
            costs.append(f"{metric(name).label} {verb} by {told}")
    if costs:
        against = "against the same students on an unloaded platform"
        yield opened("" if case is just_told else case.phrase, against, text=f"{joined(costs)}.")
    elif lost:
        almost = "" if lost.mean == 0 and not any(c.mean for c in changes.values()) else "almost "
        unharmed = f", and the measurement is {almost}unchanged" * bool(changes)
        yield f"Students lose {almost}no items to the load{unharmed}."


def _reason(case: Case, subject: str = "it") -> str:
    overload = "is overloaded"
    if 0 < case.mean("overload") < 1:
        overload += f" in {metric('overload').text(case.mean('overload'))} of replications"
    if case.missed:
        whole = len(case.targets)
        share = f"{len(case.missed)} of its {whole} targets"
        if len(case.missed) == whole:
            share = {1: "its target", 2: "both its targets"}.get(whole, f"all {whole} targets")
        return f"{subject} misses {share}" + f" and {overload}" * case.overloaded
    if case.targets:
        return (
            f"{subject} meets every target" + f", though for a time it {overload}" * case.overloaded
        )
    state = f"{subject} {overload if case.overloaded else 'is never overloaded'}"
    if not (rate := case.value("completion_rate")):
        return state
    complete = f"{metric('completion_rate').text(rate.mean)} of students complete their test"
    if not case.value("overload"):
        return f"{subject} lets only {complete}"
    if rate.mean < ENOUGH_COMPLETE:
        return f"{state}, {'and' if case.overloaded else 'but'} only {complete}"
    return f"{state}, {'though' if case.overloaded else 'and'} {complete}"


def _why_all_hold(cases: Sequence[Case]) -> str:
    if overloaded := sum(case.overloaded for case in cases):
        return f"it meets every target, though in {overloaded:,} it is overloaded for a time"
    if all(case.targets for case in cases):
        return "it meets every target"
    least = min(case.mean("completion_rate", ENOUGH_COMPLETE) for case in cases)
    who = "every student completes" if least == 1 else f"at least {ENOUGH_COMPLETE:.0%} complete"
    return f"it is never overloaded, and {who} the test"


def _where(holding: Sequence[Case], cases: Sequence[Case]) -> str:
    """Where each strategy holds."""
    results, places = cases[0].results, {}
    for name in results.names:
        cells = [case.cell for case in holding if case.name == name]
        places[name] = results.among(cells) if cells else "in no setting"
    if len(set(places.values())) == 1:
        failing = dict.fromkeys(case.cell for case in cases if not case.holds)
        held, failed = places[results.names[0]], results.among([*failing])
        named = failed.startswith("with") and not held.startswith("in every")
        return f"The platform holds {held}{f', but not {failed}' * named}."
    if not results.keys:
        return f"The platform holds only for {joined(quoted(case.name) for case in holding)}."
    told = [f"for {quoted(name)} {place}" for name, place in places.items()]
    rest = "; the first table has the rest" * (len(told) > _MOST_NAMED)
    return f"The platform holds {'; '.join(told[:_MOST_NAMED])}{rest}."


def _outcomes(case: Case) -> str:
    arrivals = case.mean("arrivals")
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
    if busy := case.value("worst_utilization"):
        share = metric("worst_utilization").text(busy.mean)
        parts.append(f"at the peak the workers are busy {share} of the time")
    return ", and ".join(parts)


def _admission(case: Case) -> str:
    if not (wait := case.value("admission_wait_p95")) or not wait.mean:
        return ""
    within = metric("admission_wait_p95").told(wait)
    return f"the waiting room holds students back, and 95% leave it within {within}"


def _first_metric(case: Case) -> str:
    name, value = next((m, value) for m in case.results.metrics if (value := case.value(m)))
    return f"{heading(metric(name))}: {metric(name).told(value)}"


def _about(count: float) -> str:
    return plain(count, 2)
