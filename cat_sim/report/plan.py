"""What `cat-sim plan` recommends, the alternatives, and the search behind them."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import BLUE, GREEN, GREY, INK, MAX_SERIES, Canvas
from cat_sim.report.labels import Key
from cat_sim.report.page import Caveat, Chart, Part, headlines
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Subplot
from cat_sim.report.results import Results
from cat_sim.report.tables import MAX_COLUMNS, Entry, ReportTable, Row
from cat_sim.report.targets import (
    JudgedTarget,
    only_undecided,
    shortfalls,
    target_labels,
    targets_by_case,
    verdict_entry,
    what_would_decide,
)
from cat_sim.report.wording import (
    and_list,
    commas,
    count,
    left_out,
    number,
    paragraph,
    quote,
    sentence,
)

_FAR = 3
"""A value that is this many times off the answer would squeeze the others into a corner."""
_MAX_TOLD = 4


@dataclass(frozen=True)
class Point:
    """One value that the search tried."""

    stored: dict[str, Any]
    """Its entry in plan.json."""
    value: float
    is_met: bool
    targets: dict[tuple[str, bool], JudgedTarget]
    """For each bound, the strategy and cell that does worst."""

    @classmethod
    def of(cls, results: Results, stored: dict[str, Any]) -> "Point":
        rows = pd.DataFrame(stored["targets"])
        rows = rows.astype(dict.fromkeys(["mean", "low", "high"], float)) if len(rows) else rows
        worst: dict[tuple[str, bool], JudgedTarget] = {}
        for one in (JudgedTarget.of(results, row) for row in rows.itertuples()):
            both = one, worst.get((one.name, one.is_max), one)
            worst[one.name, one.is_max] = max(both, key=lambda it: (not it.is_met, it.shortfall))
        return cls(stored, stored["value"], stored["met"], worst)

    @property
    def unmet(self) -> list[JudgedTarget]:
        return [target for target in self.targets.values() if not target.is_met]


@dataclass(frozen=True)
class ReportedAlternative:
    """One combination of a plan's choices, and the search for its value."""

    name: str
    """A cold start's strategy. On a platform it is empty."""
    choices: list[str]
    value: float | None
    cost: float | None
    points: list[Point]
    nearest: Point | None
    """Where no value meets the targets, the one that comes nearest."""

    @property
    def label(self) -> str:
        return commas(self.name, *self.choices)

    @property
    def phrase(self) -> str:
        """Such as `for “capped” with first-stage length = 3`."""
        choices = f"with {and_list(self.choices)}" if self.choices else ""
        return f"for {quote(self.name)} {choices}".strip() if self.name else choices


class PlanReport:
    """The parts of a report about plan.json, which a study's chapter puts together."""

    def __init__(self, results: Results, plan: dict[str, Any]) -> None:
        self.results, self.plan = results, plan
        self.key = Key.of(plan["parameter"], results.scenario)
        self.alternatives = [self._alternative(stored) for stored in plan["alternatives"]]
        self.best = self.alternatives[0]
        by_parameter = plan["minimize"] == plan["parameter"]
        self._criterion = None if by_parameter else results.metric(plan["minimize"])
        """The metric that decides among the alternatives, unless the parameter itself does."""
        self.cost_metric = next((m for m in ("cost", "worker_hours") if m in plan["points"][0]), "")
        """What a platform's points cost: money if it has prices, or else workers' time."""
        self.confirmation = [
            targets
            for (_, name), targets in targets_by_case(results).items()
            if self.best.name in ("", name)
        ]
        """The targets of the recommendation in the folder's own run, for each case."""

    def findings(self, price: str, confirmation: str) -> Iterator[str]:
        """Give the answer, with a clause on its `price` and a sentence on its `confirmation`."""
        best, *others = self.alternatives
        if best.value is None:
            yield from self._no_answer()
            yield "The results here are for the value that comes nearest."
        else:
            yield from headlines([sentence(self._answer(), price), confirmation, self._next()], 3)
            if not all(target.is_met for targets in self.confirmation for target in targets):
                yield Caveat("the run of that setting does not meet every target")
            if (self.plan["confirmation"] or {}).get("attempts", 1) > 1:
                yield "The first answer failed its confirmation, and was moved to the safe side."
        told = [
            paragraph(*self._why_not(one)) if one.value is None else self._other(one)
            for one in others[:_MAX_TOLD]
        ]
        more = len(others) - _MAX_TOLD
        yield paragraph(
            *told, f"plan.json has {count(more, 'more alternative')}." if more > 0 else ""
        )

    def alternatives_parts(self) -> Iterator[Part]:
        """Draw and tabulate each alternative's answer, if there are several."""
        everyone, criterion = self.alternatives, self._criterion
        if len(everyone) < 2:
            return
        if self.best.cost is not None:
            caption = paragraph(
                "Each alternative at its own answer, the best first.",
                f"The {criterion.label} is taken on draws that all of them share, so it can differ "
                "a little from that of the confirmation."
                if criterion
                else "",
                left_out(MAX_DOTS, len(everyone), "alternatives", "plan.json"),
            )
            yield Chart("alternatives", "The alternatives", caption, self._draw_alternatives)
        rows: list[Row] = [
            [
                one.label,
                Entry("none", tone="bad") if one.value is None else self.key.text(one.value),
                self._cost_text(one),
            ]
            for one in everyone
        ]
        header = ["Alternative", self.key.axis, criterion.axis if criterion else "Cost"]
        yield ReportTable.of(
            "Each alternative's answer", header, rows, 1, "", "plan.json", folded=True
        )

    def search_parts(self) -> Iterator[Part]:
        """Draw each target's metric against the values tried, and tabulate them all."""
        several = len(self.results.cells) > 1 or (
            len(self.results.names) > 1 and not self.best.name
        )
        worst = (
            "Of the strategies and settings, the one that does worst is shown." if several else ""
        )
        shown = self.alternatives[:MAX_SERIES]
        series: dict[tuple[str, bool], list[tuple[Any, ...]]] = {}
        targets: dict[tuple[str, bool], JudgedTarget] = {}
        for one in shown:
            for point in self.near_the_answer(one.points):
                for bound, target in point.targets.items():
                    if math.isfinite(target.value.mean):
                        row = point.value, one.label if len(shown) > 1 else "", *target.value
                        series.setdefault(bound, []).append(row)
                        targets[bound] = target
        panels = [
            Subplot("", target.metric, plots.points(series[bound]), (("target", target.limit),))
            for bound, target in targets.items()
        ]
        if panels:
            caption = paragraph(
                "The mean at each value tried, with its 95% interval where there is one.",
                "The upright rule is the answer." if self.best.value is not None else "",
                worst,
                left_out(MAX_PANELS, len(panels), "targets", "plan.json"),
            )
            draw = partial(self._draw_search, panels[:MAX_PANELS])
            yield Chart("plan", f"The search for {self.key.label}", caption, draw)
        yield self._points_table(worst)

    def near_the_answer(self, points: list[Point]) -> list[Point]:
        """Keep the points that a figure shows."""
        values = [one.value for one in self.alternatives[:MAX_SERIES] if one.value]
        least, most = min(values, default=math.inf) / _FAR, max(values, default=0) * _FAR
        tried = {point.value for one in self.alternatives for point in one.points}
        if sum(least < value < most for value in tried) < 3:
            return points
        return [point for point in points if least < point.value < most]

    def _alternative(self, stored: dict[str, Any]) -> ReportedAlternative:
        name, choices = stored["chosen"].get("name", ""), []
        for dotted in (key for key in stored["chosen"] if key != "name"):
            every = (one["chosen"] for one in self.plan["alternatives"])
            values = [_as_swept(chosen[dotted]) for chosen in every if dotted in chosen]
            key = Key.of(dotted, self.results.scenario, values)
            key = replace(key, label=key.label.removeprefix(f"{name} "))
            choices.append(key.phrase(_as_swept(stored["chosen"][dotted])))
        points = [Point.of(self.results, point) for point in stored["points"]]
        nearest = next((point for point in points if point.value == stored["nearest"]), None)
        return ReportedAlternative(name, choices, stored["value"], stored["cost"], points, nearest)

    def _answer(self) -> str:
        best, value = self.best, self.key.phrase(self.best.value)
        if best.name and len(self.alternatives) > 1:
            options = and_list([value, *best.choices])
            return f"the best design that meets the targets is {quote(best.name)} with {options}"
        choices = f" with the best choice ({and_list(best.choices)})" if best.choices else ""
        if self.plan["find"] == "least":
            return f"it takes {value} to meet the targets{choices}"
        return f"the targets are met up to {value}{choices}"

    def _no_answer(self) -> Iterator[str]:
        """Say that no value was found, and whether too small a sample may be the only cause."""
        best, *others = self.alternatives
        low, high = map(self.key.text, self.plan["between"])
        in_doubt = any(only_undecided(p.unmet) for one in self.alternatives for p in one.points)
        none = sentence(
            f"no value of {self.key.label} from {low} to {high} "
            f"{'is shown to meet' if in_doubt else 'meets'} the targets",
            "in any of the alternatives" if others else "",
        )
        if best.nearest and only_undecided(best.nearest.unmet):
            nearest = sentence(
                best.phrase,
                f"it comes nearest with {self.key.phrase(best.nearest.value)}",
                f"where the sample is too small to judge the {target_labels(best.nearest.unmet)}",
            )
            *details, sample_needed = self._why_not(best)
            yield from headlines([none, nearest, sample_needed, *details], 3)
        else:
            yield from headlines([none, *self._why_not(best)], 3 if best.nearest else 2)

    def _next(self) -> str:
        """Say what happens at the nearest value beyond the answer."""
        answer, wants_least = self.plan["value"], self.plan["find"] == "least"
        failed = [p for p in self.best.points if not p.is_met and (p.value < answer) == wants_least]
        if not failed:
            return "The answer is the end of the range searched, so a wider one may do better."
        point = min(failed, key=lambda point: abs(point.value - answer))
        outcome = f"a target is {'undecided' if only_undecided(point.unmet) else 'missed'}"
        outcome = "the test cannot be built" if point.stored["refused"] else outcome
        return f"With {self.key.phrase(point.value)}, {outcome}."

    def _other(self, one: ReportedAlternative) -> str:
        cost = self._cost_text(one)
        criterion = f"and its {self._criterion.label} is {cost}" if self._criterion and cost else ""
        return sentence(one.phrase, f"it takes {self.key.phrase(one.value)}", criterion)

    def _why_not(self, one: ReportedAlternative) -> list[str]:
        """Say in a few sentences why no value of an alternative meets the targets."""
        if one.nearest is None:
            reason = one.points[-1].stored["refused"]
            return [sentence(one.phrase, "the test cannot be built"), sentence(reason.rstrip("."))]
        missed = [{target.name for target in point.unmet} for point in one.points if point.unmet]
        targets, no_value = list(one.nearest.targets.values()), f"no value of {self.key.label}"
        # The fewest targets of which every rejected value misses one.
        sets = (some for size in (2, 3) for some in combinations(targets, size))
        conflict = next((s for s in sets if all({t.name for t in s} & m for m in missed)), ())
        if never := [target for target in targets if all(target.name in m for m in missed)]:
            why = f"{no_value} that was tried is shown to keep the limit on {target_labels(never)}"
        elif conflict:
            limits = f"the limits on {target_labels(conflict)}"
            why = f"{limits} conflict: each can be kept, but not all at once"
        else:
            why = f"{no_value} that was tried meets all the targets at once"
        unmet, nearest = one.nearest.unmet, self.key.phrase(one.nearest.value)
        return [
            sentence(one.phrase, why),
            sentence(f"it comes nearest with {nearest}", f"where {shortfalls(unmet)}"),
            what_would_decide(self.results, unmet) if only_undecided(unmet) else "",
        ]

    def _cost_text(self, one: ReportedAlternative) -> str:
        return self._criterion.text(one.cost) if self._criterion and one.cost is not None else ""

    def _draw_alternatives(self, canvas: Canvas) -> None:
        shown, criterion = self.alternatives[:MAX_DOTS], self._criterion
        labels = [canvas.text(one.label, 30, 3) for one in shown]
        pens = canvas.pens(one.name for one in shown if one.name)
        [axes] = canvas.grid(1, 1, sum(0.22 + 0.17 * len(one.splitlines()) for one in labels) + 0.4)
        beside: Any = {"xytext": (5, 0), "textcoords": "offset points", "va": "center", "size": 9}
        for place, one in enumerate(shown):
            length = (one.cost or 0) * (criterion.scale if criterion else 1)
            text, colour = "nothing in the range meets the targets", GREY
            if one.value is not None:
                fill = pens[one.name].color if one.name else BLUE if place else GREEN
                axes.barh(place, length, 0.6, color=fill)
                parts = filter(None, [self._cost_text(one), self.key.phrase(one.value)])
                text, colour = ", with ".join(parts), INK
            axes.annotate(canvas.text(text, 30, 2), (length, place), c=colour, **beside)
        axes.set_yticks(range(len(shown)), labels)
        axes.margins(x=0.6)
        axes.set(xlabel=(criterion or self.key).axis, ylim=(len(shown) - 0.5, -0.5))

    def _draw_search(self, panels: list[Subplot], canvas: Canvas) -> None:
        for axes, panel in zip(plots.lines(panels, self.key.axis, canvas), panels, strict=True):
            bottom, top = axes.get_ylim()
            if top > (highest := panel.metric.highest * panel.metric.scale) > bottom:
                axes.set_ylim(top=highest + 0.04 * (highest - bottom))
            if (value := self.best.value) is not None:
                axes.axvline(value, color=INK, lw=1, zorder=1)
                place = axes.get_xaxis_transform()
                axes.text(value, 1.01, number(value, 4), transform=place, ha="center")

    def _points_table(self, worst: str) -> ReportTable:
        everyone = [(one, point) for one in self.alternatives for point in one.points]
        bounds = {key: target for _, point in everyone for key, target in point.targets.items()}
        bounds = dict([*bounds.items()][: MAX_COLUMNS - 2])
        cost, rows = self.results.metric(self.cost_metric), []
        for one, point in everyone:
            tried, price = point.stored["replications"], point.stored.get(self.cost_metric)
            row: Row = [
                *(one.label, self.key.text(point.value), self._verdict(one, point)),
                f"{point.stored['missed']} of {tried}" if tried and not one.name else "",
                cost.text(price) if price else "",
                *(point.targets[key].entry if key in point.targets else "" for key in bounds),
            ]
            rows.append(row)
        header = ["", self.key.axis, "Targets", "Replications that miss", cost.axis]
        header += [target.heading for target in bounds.values()]
        total = self.plan["replications"]
        caption = paragraph(
            f"The plan ran {count(total, 'replication')} in all." if total else "",
            "A result is unknown where it has no value, as when too many requests fail.",
            worst,
        )
        return ReportTable.of(
            "The values tried", header, rows, 3, caption, "plan.json", folded=True
        )

    def _verdict(self, one: ReportedAlternative, point: Point) -> Entry:
        if point.stored["refused"]:
            return Entry("cannot be built", tone="bad")
        if not point.is_met:
            return verdict_entry("undecided" if only_undecided(point.unmet) else "missed")
        # Besides the answer, only a design's values on its safe side are sure to meet the targets.
        wants_least, tried = self.plan["find"] == "least", point.stored["replications"]
        is_safer = one.value is not None and (point.value > one.value) == wants_least
        if tried and point.value != one.value and not (one.name and is_safer):
            return Entry(f"passed {count(tried, 'replication')}")
        return verdict_entry("met")


def _as_swept(value: Any) -> Any:
    """Write a list or a block of options as one line of text, which is how `Key` takes it."""
    return value if isinstance(value, str | int | float) else json.dumps(value)
