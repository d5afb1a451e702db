"""Which of a cold start's designs meet the targets, and the one that a plan recommends."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from cat_sim.report import plots
from cat_sim.report.cold_start.leaders import ACCURACY, makes_decisions
from cat_sim.report.comparison import RivalComparison
from cat_sim.report.page import Chart, Headline, Part, headlines
from cat_sim.report.plan import PlanReport
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Subplot
from cat_sim.report.results import Results, longest_tests, where
from cat_sim.report.targets import (
    JudgedTarget,
    only_undecided,
    sampling_unit,
    shortfalls,
    target_labels,
    target_marks,
    targets_by_case,
    targets_table,
    what_would_decide,
)
from cat_sim.report.wording import (
    LOWER,
    and_list,
    commas,
    count,
    left_out,
    paragraph,
    quote,
    sentence,
)

_MAX_TOLD = 6


class _Design(NamedTuple):
    """One strategy in one cell."""

    cell: int
    name: str
    label: str
    phrase: str
    targets: list[JudgedTarget]

    @property
    def unmet(self) -> list[JudgedTarget]:
        return [target for target in self.targets if not target.is_met]


def plan(results: Results) -> Iterator[Part]:
    if results.plan is None:
        return
    report = PlanReport(results, results.plan)
    yield from report.findings("", _confirmation(report) if report.confirmation else "")
    yield from report.alternatives_parts()
    yield from report.search_parts()


def targets(comparison: RivalComparison) -> Iterator[Part]:
    results = comparison.results
    designs = [
        _Design(
            cell,
            name,
            commas(name, results.label(cell)),
            f"{quote(name)} {results.setting(cell)}".strip(),
            own,
        )
        for (cell, name), own in targets_by_case(results).items()
    ]
    if not designs:
        return
    if not results.plan:
        yield from _verdicts(comparison, designs)
        yield from _chart(results, designs)
    yield targets_table(results, [(one.label, target) for one in designs for target in one.targets])


def _confirmation(report: PlanReport) -> str:
    """Say what the folder's own run shows of a plan's answer."""
    results, (first, *others) = report.results, report.confirmation
    students = count(first[0].n, f"fresh {sampling_unit(results)}")
    if results.population(0) == "replay":
        students = "a fresh draw from the recorded students"
    found = {t.name: f"the {t.metric.label} is {t.metric.with_interval(t.value)}" for t in first}
    detail = f": {and_list([*found.values()][:3])}"
    detail = f", in each of the {len(others) + 1} settings" if others else detail
    return f"The answer was confirmed on {students}{detail}."


def _verdicts(comparison: RivalComparison, designs: list[_Design]) -> Iterator[str]:
    others = [design for design in designs if design.unmet]
    others.sort(key=lambda design: max(target.shortfall for target in design.unmet))
    if meeting := [design for design in designs if not design.unmet]:
        yield from headlines(_best(comparison, meeting, len(designs)))
    else:
        yield Headline(_none_meets(others))
    told = []
    for design in others[:_MAX_TOLD]:
        is_undecided = only_undecided(design.unmet)
        verdict = "is undecided" if is_undecided else "misses"
        told.append(f"{design.phrase} {verdict}: {shortfalls(design.unmet)}.")
        told.append(what_would_decide(comparison.results, design.unmet) if is_undecided else "")
    if (more := len(others) - _MAX_TOLD) > 0:
        told.append(f"The table of targets has {more:,} more.")
    yield from headlines([*filter(None, told)])


def _best(comparison: RivalComparison, meeting: list[_Design], total: int) -> list[str]:
    """Name the best design, by what a plan would minimise or else by the report's main metric."""
    results = comparison.results
    minimize = (results.scenario.get("plan") or {}).get("minimize", "")
    name = results.having([minimize, ACCURACY if makes_decisions(results) else comparison.main])[0]
    metric, rows = results.metric(name), longest_tests(where(results.summary, metric=name))
    means = {(row.cell, row.name): row.mean for row in rows.itertuples()}
    sign = 1 if name == minimize else -(metric.better or LOWER)
    known = [design for design in meeting if design[:2] in means]
    best = min(known, key=lambda design: sign * means[design[:2]], default=meeting[0])
    figure = f"and its {metric.label} is {metric.text(means[best[:2]])}" if known else ""
    if not (rest := [design.phrase for design in meeting if design is not best]):
        return [sentence(f"{'only' if total > 1 else ''} {best.phrase} meets the targets", figure)]
    among = "all" if len(meeting) == total else f"the {len(meeting):,} of"
    return [
        sentence(f"{best.phrase} is the best of {among} {total:,} that meet the targets", figure),
        f"{and_list(rest, 4)} {'meet' if rest[1:] else 'meets'} them too.",
    ]


def _none_meets(designs: list[_Design]) -> str:
    """Say that no design meets the targets, and which target is the obstacle."""
    in_doubt = any(only_undecided(design.unmet) for design in designs)
    if len(designs) == 1:
        return (
            "It is undecided whether the targets are met."
            if in_doubt
            else "The targets are not met."
        )
    unmet = [target for design in designs for target in design.unmet]
    always = set.intersection(*({target.name for target in design.unmet} for design in designs))
    meets, keeps = ("is shown to meet", "is shown to keep") if in_doubt else ("meets", "keeps")
    why = f"those on {target_labels(unmet)} conflict, as each can be met but not all at once"
    if always:
        why = f"none {keeps} the limit on {target_labels(t for t in unmet if t.name in always)}"
    return f"No strategy {meets} all the targets: {why}, and {designs[0].phrase} comes nearest."


def _chart(results: Results, designs: list[_Design]) -> Iterator[Chart]:
    """Draw each design against each target."""
    rows: dict[str, list[tuple[object, ...]]] = {}
    for design in designs[:MAX_DOTS]:
        for name, value in {target.name: target.value for target in design.targets}.items():
            rows.setdefault(name, []).append((design.label, design.label, *value))
    panels = [
        Subplot("", results.metric(name), points, target_marks(results, name))
        for name, its in rows.items()
        if len(points := plots.points(its).dropna(subset="mean"))
    ]
    if panels:
        caption = paragraph(
            "A target is met if the whole 95% interval keeps it.",
            left_out(MAX_DOTS, len(designs), "designs", "targets.csv"),
            left_out(MAX_PANELS, len(panels), "targets", "targets.csv"),
        )
        yield Chart("targets", "The targets", caption, partial(plots.dots, panels[:MAX_PANELS]))
