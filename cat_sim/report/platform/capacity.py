"""What a platform costs, how likely it is to miss, and how much room each pool has."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from cat_sim.metrics.verdicts import risk_upper_bound
from cat_sim.report.page import Caveat, Chart, Part, headlines
from cat_sim.report.plan import PlanReport
from cat_sim.report.platform import risk
from cat_sim.report.platform.cases import Case, Cases, of_pool
from cat_sim.report.tables import Entry, ReportTable, Row
from cat_sim.report.wording import and_list, count, left_out, number, paragraph, percent, sentence

_OF_POOLS = ("peak_load", "worst_utilization", "queue_max", "wasted_share", "worker_hours", "cost")
_FULL = 0.995
"""A peak load that prints as 100%."""
_ALIKE = 0.1
"""Costs that differ by less than this share do not tell a plan's values apart."""
_RISK_BARS = (
    "The bar above it reaches the risk that its replications rule out, with 95% confidence."
)


def plan(cases: Cases) -> Iterator[Part]:
    """Give a platform's plan, with the price and the risk of its answer."""
    if cases.results.plan is None:
        return
    report = PlanReport(cases.results, cases.results.plan)
    dearest = max(cases.all, key=lambda case: case.mean(report.cost_metric, 0))
    price = confirmation = ""
    if dearest.value("cost"):
        price = f"at a cost of {dearest.text('cost')} for the whole run"
    elif dearest.value("worker_hours"):
        price = f"with {dearest.text('worker_hours')} hours of workers' time for the whole run"
    if fresh := report.plan["confirmation"]:
        confirmation = (
            f"A target was missed in {fresh['missed'] or 'none'} of "
            f"{count(fresh['replications'], 'fresh replication')}, so the risk of a miss is at "
            f"most {percent(fresh['risk'])}, with 95% confidence."
        )
    yield from report.findings(price, confirmation)
    yield from report.alternatives_parts()
    if fresh and report.best.value is not None:
        yield _what_a_risk_covers(cases)
    if report.plan["replications"]:
        yield _plan_risks(report)
    yield from report.search_parts()


def capacity(cases: Cases) -> Iterator[Part]:
    """Give the cost, risk and headroom of the cheapest case that holds, or else of the hardest."""
    case = cases.cheapest or cases.hardest
    yield from _near_saturation(cases)
    if case.loads:
        yield from headlines(_headroom(case), 1 if len(cases.all) == 1 else 0)
    if not cases.results.plan:
        yield paragraph(*_cost_and_risk(cases, case))
        yield from _risks(cases)
    if any(len(case.pools) > 1 for case in cases.shown):
        yield from _pools_table(cases)


def _near_saturation(cases: Cases) -> Iterator[Caveat]:
    """Warn where a platform that does not fail would be full with a few more students."""
    if not (near := [case for case in cases.all if case.is_near_saturation]):
        return
    case = min(near, key=lambda case: case.headroom)
    pool, load = case.loads[0]
    subject = "the workers are" if len(case.pools) == 1 else f"the {pool or 'main'} pool is"
    if any(other.loads[0][0] != pool for other in near):
        subject = "a pool is"
    utilization = of_pool("worst_utilization", pool)
    busy = f"{case.text(utilization)} busy in the worst window" if case.value(utilization) else ""
    room = f"room for only about {percent(case.headroom)} more students"
    room = room if load < _FULL else "no room for more students"
    unless = " unless autoscaling keeps up" if case.pools[pool].get("autoscale") else ""
    where = f"{subject} near saturation {cases.among(near)}".strip()
    yield Caveat(f"{where} ({', with '.join(filter(None, [busy, room]))}{unless})")


def _headroom(case: Case) -> list[str]:
    """Say how loaded the pools are, and how many more students the busiest can take."""
    (pool, load), alone = case.loads[0], len(case.pools) == 1
    busiest = "the workers" if alone else f"the {pool or 'main'} pool"
    share = f"{number(load, 2)} times" if load >= 2 else f"{percent(load)} of"
    asked = [f"{busiest} for {share} what {'they' if alone else 'it'} can serve"]
    asked += [f"the {other or 'main'} pool for {percent(its)}" for other, its in case.loads[1:3]]
    is_disrupted = any(one.get("outages") or one.get("stalls") for one in case.pools.values())
    aside = "outages and stalls aside" if is_disrupted else ""
    told = [sentence(case.phrase, aside, f"students at their peak ask {', and '.join(asked)}")]
    if load >= _FULL:
        first = "" if alone else f"{busiest} breaks first, and"
        told.append(sentence(f"{first} there is no headroom"))
    elif case.holds is not False:
        runs_out = "the workers run out" if alone else f"{busiest} runs out first,"
        unless = "unless autoscaling keeps up" if case.pools[pool].get("autoscale") else ""
        told.append(sentence(f"{runs_out} at about {percent(case.headroom)} more students", unless))
        told.append(
            f"{'Targets may be missed' if case.targets else 'Queues grow'} well before that."
        )
    return told


def _cost_and_risk(cases: Cases, case: Case) -> Iterator[str]:
    opening = case.phrase
    if case.value("cost"):
        yield sentence(opening, f"the whole run costs {case.text('cost')}, at the prices given")
        opening = ""
    if not (misses := _misses(case)):
        return
    missed, n = misses
    if missed == n:
        every = "both" if n == 2 else f"all {n:,}"
        yield sentence(opening, f"a target is missed in {every} replications")
        return
    bound = risk_upper_bound(missed, n)
    so = "which still leaves a risk of up to" if bound > 0.1 else "so the risk of a miss is at most"
    seen = f"a target is missed in {missed or 'none'} of the {n:,} replications"
    yield sentence(opening, seen, f"{so} {percent(bound)}", "with 95% confidence")
    yield _what_a_risk_covers(cases)


def _misses(case: Case) -> tuple[int, int] | None:
    """Count the replications that miss a target, and all the replications."""
    n = max((target.n for target in case.targets), default=0)
    return (round(case.mean("miss_rate") * n), n) if n > 1 and case.value("miss_rate") else None


def _what_a_risk_covers(cases: Cases) -> str:
    if not (keys := list(cases.results.scenario.get("uncertain") or ())):
        return (
            "The risk covers chance alone, and takes every input as exact; list those in doubt "
            "under “uncertain”."
        )
    ranges = "their ranges, drawn independently" if len(keys) > 1 else "its range"
    return (
        f"The risk covers chance, and any values of {and_list(keys)} within {ranges}. It takes "
        "every other input as exact."
    )


def _risks(cases: Cases) -> Iterator[Chart]:
    kinds = {True: risk.MEETS, False: risk.MISSES, None: risk.UNDECIDED}
    options = [
        risk.Option(case.label, case.mean("cost"), *misses, kinds[case.holds])
        for case in cases.shown
        if (misses := _misses(case)) and case.value("cost")
    ]
    if len(options) > 1 and cases.varying(["cost"]):
        caption = f"Each mark is a case. {_RISK_BARS} More replications shorten the bars."
        draw = partial(risk.draw, options, cases.results.metric("cost").axis)
        yield Chart("risk", "Cost against risk", paragraph(caption, cases.omitted()), draw)


def _plan_risks(report: PlanReport) -> Chart:
    """Draw risk against cost, unless every value costs much the same, as in a search for load."""
    best, key = report.best, report.key
    near = report.near_the_answer(best.points)
    costs = [point.stored.get(report.cost_metric) or 0 for point in near]
    by_cost = bool(np.ptp(costs) > _ALIKE * max(costs)) and report.plan["find"] == "least"
    options = []
    for point, cost in zip(near, costs, strict=True):
        is_answer = point.value == best.value
        counts = report.plan["confirmation"] if is_answer else point.stored
        label = key.text(point.value) if by_cost or is_answer else ""
        kind = risk.ANSWER if is_answer else risk.TRIED if point.is_met else risk.MISSES
        x = cost if by_cost else point.value
        options.append(risk.Option(label, x, counts["missed"], counts["replications"], kind))
    caption = paragraph(
        sentence(
            f"each mark is the mean at a value that the search tried {best.phrase}",
            f"labelled with its {key.label}" if by_cost else "",
        ),
        _RISK_BARS,
        "A value is dropped as soon as it fails, so most have few replications, and their shares "
        "are rough.",
        "The search picks bad days on purpose, which raises its shares."
        if report.results.scenario.get("uncertain")
        else "",
        left_out(len(near), len(best.points), "values tried", "plan.json"),
    )
    title = "Cost against risk" if by_cost else f"Risk against {key.label}"
    axis = report.results.metric(report.cost_metric).axis if by_cost else key.axis
    return Chart("risk", title, caption, partial(risk.draw, options, axis))


def _pools_table(cases: Cases) -> Iterator[ReportTable]:
    metrics = [cases.results.metric(name) for name in _OF_POOLS]
    rows: list[Row] = [
        [case.label, pool or "main", *map(Entry.of, metrics, values)]
        for case in cases.shown
        for pool in case.pools
        if any(values := [case.value(of_pool(name, pool)) for name in _OF_POOLS])
    ]
    caption = paragraph(
        "Peak load is what students would ask of a pool if nobody ever waited, as a share of its "
        "workers, or of its cores where those run out first. A pool can be fully busy at a low "
        "load, when its workers are held waiting for another pool.",
        cases.omitted(),
    )
    if rows:
        yield ReportTable.of(
            "The pools", ["", "Pool", *(m.column for m in metrics)], rows, 2, caption
        )
