"""Whether the platform holds, and the figure and tables that show it."""

from collections.abc import Iterator
from functools import partial

from cat_sim.report.page import Caveat, Headline, Part, headlines
from cat_sim.report.platform.cases import ENOUGH_COMPLETE, Case, Cases
from cat_sim.report.ranking import describe_leaders, rankings
from cat_sim.report.sweeps import sweep_charts
from cat_sim.report.tables import MAX_COLUMNS, Entry, ReportTable, Row
from cat_sim.report.targets import target_labels, targets_table, what_would_decide
from cat_sim.report.wording import commas, count, percent, quote, quote_list, sentence

_MAIN = ("completion_rate", "latency_p95", "cost", "worst_utilization", "items_lost", "log_loss")


def verdict(cases: Cases) -> Iterator[Part]:
    results = cases.results
    all_hold = cases.holding == cases.all
    if not (results.plan and all_hold):
        yield from headlines(_verdict(cases), 0 if results.plan else 2)
    yield from _overload(cases)
    if not cases.has_intervals:
        yield Caveat("one replication gives no intervals, so each figure may be off by chance")
    if len(cases.holding) > 1 and (cheapest := cases.cheapest):
        yield Headline(
            f"The cheapest way to hold is {cheapest.phrase}, which costs {cheapest.text('cost')} "
            "for the whole run at the prices given."
        )
    # A lone strategy's scores give way to the strain, if it fails or the sweep is about load.
    about_learning = cases.retraining_waits or all(map(_is_about_learning, results.keys))
    is_the_question = len(results.names) > 1 or (all_hold and about_learning)
    for place, name in enumerate(_compared_metrics(cases)):
        leaders = describe_leaders(results, [*rankings(results, name).values()])
        # What retraining costs is half an answer without what it gains.
        is_offered = is_the_question and place <= len(cases.retraining_waits)
        yield from headlines(leaders, 1 if is_offered else 0)
    metrics_for = partial(_metrics_moved_by, cases)
    yield from sweep_charts(results, cases.summary, metrics_for, cases.intervals_caption)
    if len(cases.all) > 1 and not results.keys:
        yield from cases.chart("targets", "The targets", cases.targeted)
    yield overview_table(cases)
    if labelled := [(case.label, target) for case in cases.all for target in case.targets]:
        yield targets_table(results, labelled)


def overview_table(cases: Cases) -> ReportTable:
    results, several = cases.results, len(cases.results.names) > 1
    wanted = [*cases.targeted, *results.own_metrics, *cases.retraining_waits, *_MAIN, "rmse"]
    metrics = (results.having(wanted) or results.metrics)[: MAX_COLUMNS - 1]
    rows: list[Row] = [
        [
            *((results.label(case.cell), case.name) if several else ("", case.label or case.name)),
            _verdict_entry(case),
            *(Entry.of(results.metric(name), case.value(name)) for name in metrics),
        ]
        for case in cases.all
    ]
    who = "Strategy" if several or not results.keys else "Setting"
    header = ["", who, "Verdict", *(results.metric(name).column for name in metrics)]
    caption = "A platform holds if it meets every target."
    if not cases.targeted:
        caption = (
            "With no targets set, a platform holds if it is never overloaded and at least "
            f"{percent(ENOUGH_COMPLETE)} of students complete their test."
        )
    return ReportTable.of("At a glance", header, rows, 3, caption)


def _verdict(cases: Cases) -> list[str]:
    """Say in one sentence where the platform holds, and in another what would decide the rest."""
    results, every, holding, failing = cases.results, cases.all, cases.holding, cases.failing
    tally = (
        f"the platform holds in {len(holding):,} of the {len(every):,} cases and fails in "
        f"{len(failing):,}"
    )
    if unsettled := [target for case in every if case.holds is None for target in case.undecided]:
        n = max(target.n for target in unsettled)
        opening = "it is undecided whether the platform holds"
        opening = f"{tally}, and the rest is undecided" if holding or failing else opening
        few = f"{count(n, 'replication')} {'is' if n == 1 else 'are'}" if n else "the runs are"
        hope = "though none missed so far" if n and not any(t.missed for t in unsettled) else ""
        told = sentence(f"{opening}: {few} too few to judge the {target_labels(unsettled)}", hope)
        return [told, what_would_decide(results, unsettled)]
    if not holding and not failing:
        text = "this run has no targets, and too few metrics to say whether the platform holds"
    elif len(every) == 1:
        text = f"the platform {'holds' if holding else 'does not hold'}: {_reason(every[0])}"
    elif len(holding) == len(every):
        least = min(case.mean("completion_rate", 0) for case in every)
        most = f"at least {percent(ENOUGH_COMPLETE)} complete"
        complete = "every student completes" if least == 1 else most
        why = f"it is never overloaded, and {complete} the test"
        why = "it meets every target" if all(case.targets for case in every) else why
        text = (
            f"the platform holds in {f'all {len(every):,}' if every[2:] else 'both'} cases: {why}"
        )
    elif len(holding) + len(failing) < len(every):
        text = f"{tally}, and the others have too few metrics to say"
    elif holding:
        text = f"the platform holds {_where_it_holds(cases)}"
    else:
        any_case = f"any of the {len(every):,} cases" if every[2:] else "either case"
        closest = f"{cases.easiest.phrase}, where {_reason(cases.easiest)}"
        text = f"the platform does not hold in {any_case}, and comes closest {closest}"
    return [sentence(text)]


def _reason(case: Case) -> str:
    """Say why one case holds or fails."""
    total, missed = len(case.targets), len(case.missed)
    if missed:
        every = {1: "its target", 2: "both its targets"}.get(total, f"all {total} targets")
        return f"it misses {f'{missed} of its {total} targets' if missed < total else every}"
    if total:
        return "it meets every target"
    complete = f"{case.text('completion_rate')} of students complete their test"
    if not case.value("overload"):
        return f"only {complete}"
    overload = f"it is {_how_overloaded(case)}" if case.is_overloaded else "it is never overloaded"
    if case.mean("completion_rate") < ENOUGH_COMPLETE:
        return f"{overload}, {'and' if case.is_overloaded else 'but'} only {complete}"
    link = "though" if case.is_overloaded else "and"
    return commas(overload, f"{link} {complete}" if case.value("completion_rate") else "")


def _how_overloaded(case: Case) -> str:
    some = case.mean("overload") < 1
    return f"overloaded in {case.text('overload')} of replications" if some else "overloaded"


def _where_it_holds(cases: Cases) -> str:
    results = cases.results
    cells = {n: [case.cell for case in cases.holding if case.name == n] for n in results.names}
    if not results.keys:
        return f"only for {quote_list(name for name in cells if cells[name])}"
    if len({tuple(own) for own in cells.values()}) > 1:
        told = [
            f"for {quote(name)} {results.among(own) if own else 'in no setting'}"
            for name, own in cells.items()
        ]
        return "; ".join([*told[:3], *["the first table has the rest"] * (len(told) > 3)])
    held, failed = cells[results.names[0]], list(dict.fromkeys(c.cell for c in cases.failing))
    why = "where it is overloaded" if _verdict_tells_of_overload(cases) else ""
    if len(failed) == 1 and len(held) > 3:
        return commas(results.among(held), why)  # This names the one that fails.
    return commas(results.among(held), f"but not {results.among(failed)}", why)


def _verdict_tells_of_overload(cases: Cases) -> bool:
    """Whether the verdict opens the page, and can say all there is to say of overload."""
    results, overloaded = cases.results, [case for case in cases.all if case.is_overloaded]
    if results.plan:
        return False
    if len(cases.all) == 1:
        return not cases.all[0].targets
    others_hold = 0 < len(cases.holding) == len(cases.all) - len(overloaded)
    return len(results.names) == 1 and overloaded == cases.failing and others_hold


def _overload(cases: Cases) -> Iterator[Caveat]:
    """Warn of any overload, which even a platform that meets its targets may have."""
    overloaded = [case for case in cases.all if case.is_overloaded]
    if not overloaded or _verdict_tells_of_overload(cases):
        return
    how = f"overloaded {cases.among(overloaded)}" if cases.all[1:] else _how_overloaded(*overloaded)
    if all(case.holds for case in overloaded):
        yield Caveat(f"for a time the platform is {how}")
    elif any(case.holds for case in overloaded):
        yield Caveat(f"the platform is {how}, even where it meets its targets")
    else:
        yield Caveat(f"the platform is {how}")


def _compared_metrics(cases: Cases) -> list[str]:
    """Choose the metrics on which to compare the strategies, or to follow the sweep."""
    results, waits = cases.results, cases.retraining_waits
    scores = cases.varying(["log_loss", "rmse"])[:1]
    if len(results.names) > 1:
        service = cases.varying([*cases.targeted, "completion_rate", "latency_p95"])
        first = [name for name in service if results.metric(name).better][:1]
        return results.having([*first, *waits, *scores])
    learns = waits or any(map(_is_about_learning, results.keys))
    return [*cases.varying(waits), *scores] if learns else []


def _is_about_learning(key: str) -> bool:
    """Whether a swept key changes what the models learn, and not the load."""
    return key.partition(".")[0] in ("p_n", "held_out", "model", "diagnoser", "data", "population")


def _metrics_moved_by(cases: Cases, key: str) -> list[str]:
    """Choose the metrics that are worth drawing against a swept key."""
    results, waits = cases.results, cases.retraining_waits
    wanted = [
        *cases.targeted,
        "latency_p95",
        *waits,
        "completion_rate",
        "cost",
        "worst_utilization",
    ]
    if _is_about_learning(key):
        returning = results.option(0, "population.returning")
        wanted = ["log_loss", "rmse", *waits, *(["latency_p95"] if returning else [])]
    elif waits or cases.varying(["items_lost"]):
        wanted.insert(-1, "log_loss")
    return cases.varying(wanted) or results.having([*wanted, *results.metrics])[:1]


def _verdict_entry(case: Case) -> Entry:
    if case.holds is None:
        return Entry("undecided" if case.undecided else "")
    overload = "overloaded" if case.is_overloaded else ""
    if case.holds:
        return Entry("holds", overload, "good")
    if case.targets:
        return Entry("misses a target", overload, "bad")
    return Entry(overload or "loses students", tone="bad")
