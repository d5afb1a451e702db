"""The hardest case: what its students met, what broke first, and its run over time."""

import math
from collections.abc import Iterator
from functools import partial

from cat_sim.metrics.verdicts import risk_upper_bound
from cat_sim.report.page import Chart, Headline
from cat_sim.report.platform import timeline
from cat_sim.report.platform.cases import OUTCOMES, Case, Cases
from cat_sim.report.platform.replication import WorstReplication
from cat_sim.report.targets import JudgedTarget
from cat_sim.report.wording import (
    and_list,
    commas,
    count,
    duration,
    number,
    paragraph,
    percent,
    sentence,
)

_VERBS = ("complete", "abandon the test", "are rejected", "do not finish")
_MAX_TARGETS = 3
_NO_WAIT = 0.001


def strain(cases: Cases) -> Iterator[str]:
    """Say what the students of the hardest case met, and what broke first."""
    case = cases.hardest
    first, *rest = _facts(case)
    fails_alone = cases.failing and 0 < len(cases.holding) == len(cases.all) - 1
    if fails_alone and len(cases.results.names) == 1:  # The verdict has named its setting.
        first = f"in the one case that fails, {first}"
    elif case.phrase:
        all_alike = case.strain == cases.easiest.strain
        opening = "take the case" if all_alike else "the strain is greatest"
        first = f"{opening} {case.phrase}, where {first}"
    yield Headline(sentence(first))
    if rest and case.phrase:
        rest[0] = f"{case.phrase}, {rest[0]}"
    yield paragraph(*map(sentence, rest))
    windows, fails = case.rows("timeline"), case.is_overloaded or case.holds is False
    if fails and len(windows) and (trouble := WorstReplication(case).trouble):
        which = "in the worst replication" if windows["replication"].nunique() > 1 else ""
        opening = commas(f"What breaks first{' in that case' if case.phrase else ''}", which)
        yield Headline(f"{opening}: {', then '.join(map(str, trouble))}.")


def timelines(cases: Cases) -> Iterator[Chart]:
    """Draw the hardest case over time, beside the easiest if they differ, and its incident."""
    contrast = cases.hardest.holds is False or len(cases.results.names) > 1
    shown = [cases.hardest, cases.easiest] if contrast and cases.all[1:] else [cases.hardest]
    if not (runs := [WorstReplication(case) for case in shown if len(case.rows("timeline"))]):
        return
    columns = [timeline.TimelineColumn(run, run.windows) for run in runs]
    caption = paragraph(
        "One replication: that with the longest queue. Demand is what the students would keep busy "
        "if nobody had to wait.",
        "Grey bands are outages and stalls." if any(run.disruptions for run in runs) else "",
        *map(_event_key, runs),
    )
    yield Chart("timeline", "The run over time", caption, partial(timeline.draw, columns))
    if len(incident := runs[0].rows("incident")):
        close_up = timeline.TimelineColumn(runs[0], incident)
        caption = paragraph(
            "The replication with the longest queue, around that queue, in windows of "
            f"{duration(incident['width'].iloc[0])}.",
            _event_key(runs[0], close_up.start, close_up.end),
        )
        title = f"A close-up of the {'incident' if runs[0].trouble else 'longest queue'}"
        yield Chart("incident", title, caption, partial(timeline.draw, [close_up]))


def _facts(case: Case) -> list[str]:
    """List what a case's students met as clauses, with the most telling first."""
    targets = (case.missed or case.undecided or case.targets)[:_MAX_TARGETS]
    facts = [_against_target(case, target) for target in targets]
    counts = [case.mean(outcome) for outcome in OUTCOMES]
    if sum(counts[1:]) and math.isfinite(sum(counts) + case.mean("arrivals")):
        ends = zip(counts, _VERBS, strict=True)
        told = and_list(f"{number(n, 2)} {verb}" for n, verb in ends if n)
        facts.append(f"on average {number(case.mean('arrivals'), 2)} students come, of whom {told}")
    if case.mean("reconnects") > 0:
        facts.append(f"students reconnect {number(case.mean('reconnects'), 2)} times in a run")
    if case.value("latency_p95") and "latency_p95" not in (target.name for target in targets):
        fail = f"and {case.text('error_rate')} fail" if case.mean("error_rate") >= 0.001 else ""
        facts.append(
            commas(f"95% of requests end within {case.with_interval('latency_p95')}", fail)
        )
    if case.value("worst_utilization") and not case.loads:
        busy = case.text("worst_utilization")
        facts.append(f"at the peak the workers are busy {busy} of the time")
    if case.mean("admission_wait_p95") > 0:
        wait = case.with_interval("admission_wait_p95")
        facts.append(f"the waiting room holds students back, and 95% leave it within {wait}")
    is_slow = any(target.name.startswith("latency") for target in case.missed)
    if is_slow and case.mean("wait_mean") < _NO_WAIT and not case.mean("refusals", 0):
        facts.append("requests hardly queue, so it takes faster service and not more workers")
    name = next(name for name in case.results.metrics if case.value(name))
    return facts or [f"the {case.results.metric(name).label} is {case.with_interval(name)}"]


def _against_target(case: Case, target: JudgedTarget) -> str:
    label = f"the {target.metric.label}"
    if target.has_too_many_failures:
        errors = ".".join(["error_rate", *target.name.split(".")[1:]])
        share = f" ({case.text(errors)} on average)" if case.value(errors) else ""
        cause = f"since too many requests are never answered{share}"
        return f"{label} misses its target of {target.bound}, {cause}"
    if target.risk:
        missed, replications = target.missed or 0, count(target.n, "replication")
        return (
            f"{label} is {target.bound} in {target.n - missed} of {replications}, "
            f"which leaves a risk of up to {percent(risk_upper_bound(missed, target.n))}, against "
            f"the {percent(target.risk, 6)} allowed"
        )
    found = f"{label} is {target.metric.with_interval(target.value)}"
    crossing = "which its interval crosses" if target.is_kept_on_average_only else ""
    return commas(found, f"against a target of {target.bound}", crossing)


def _event_key(run: WorstReplication, start: float = 0, end: float = math.inf) -> str:
    """Explain the numbers that a timeline puts on the events between two times."""
    events = [f"({n}) {one}" for n, one in enumerate(run.events, 1) if start <= one.time <= end]
    whose = f"{run.case.phrase}:" if run.case.phrase else ""
    return sentence(f"{whose} {', '.join(events)}") if events else ""
