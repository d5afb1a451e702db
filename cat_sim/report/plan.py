"""What `cat-sim plan` recommends, the alternatives, and the search behind them."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any

import pandas as pd

from cat_sim.report import plots
from cat_sim.report.canvas import BLUE, GREEN, GREY, INK, MAX_SERIES, Canvas
from cat_sim.report.keys import Key
from cat_sim.report.parts import Chart, Entry, Table, sentences
from cat_sim.report.plots import MAX_DOTS, MAX_PANELS, Panel
from cat_sim.report.results import Results
from cat_sim.report.section import Section
from cat_sim.report.tables import MAX_COLUMNS, bounded
from cat_sim.report.targets import Target, by_case, counted_in, verdict_entry
from cat_sim.report.vocabulary import joined, plain, quoted

_FAR = 3
"""A value that is this many times off the answer would squeeze the others into a corner."""
_MAX_TOLD = 4


@dataclass(frozen=True)
class Point:
    """One value that the search tried."""

    stored: dict[str, Any]
    value: float
    met: bool
    targets: dict[tuple[str, bool], Target]
    """For each bound, the strategy and cell that does worst."""

    @classmethod
    def of(cls, results: Results, stored: dict[str, Any]) -> "Point":
        rows = pd.DataFrame(stored["targets"])
        rows = rows.astype(dict.fromkeys(["mean", "low", "high"], float)) if len(rows) else rows
        worst: dict[tuple[str, bool], Target] = {}
        for one in (Target.of(results, row) for row in rows.itertuples()):
            both = one, worst.get((one.name, one.is_max), one)
            worst[one.name, one.is_max] = max(both, key=lambda it: (not it.met, it.shortfall))
        return cls(stored, stored["value"], stored["met"], worst)

    @property
    def unmet(self) -> list[Target]:
        return [target for target in self.targets.values() if not target.met]


@dataclass(frozen=True)
class Alternative:
    name: str
    """A cold start's strategy."""
    choices: list[str]
    value: float | None
    cost: float | None
    points: list[Point]
    nearest: Point | None

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.name, *self.choices]))

    @property
    def phrase(self) -> str:
        """Such as `“capped” with 3 items in the first stage`."""
        choices = f"with {joined(self.choices)}" if self.choices else ""
        return f"{quoted(self.name) if self.name else ''} {choices}".strip()

    @property
    def never_met(self) -> list[Target]:
        """The targets that every rejected value misses."""
        unmet = self._unmet
        return [one for one in self._targets if all(one.name in names for names in unmet)]

    @property
    def conflicting(self) -> list[Target]:
        """The fewest targets of which every rejected value misses one."""
        sets = (some for size in (2, 3) for some in combinations(self._targets, size))
        unmet = self._unmet
        return next(([*s] for s in sets if all({t.name for t in s} & n for n in unmet)), [])

    @property
    def _targets(self) -> list[Target]:
        return [*self.nearest.targets.values()] if self.nearest else []

    @property
    def _unmet(self) -> list[set[str]]:
        return [{one.name for one in point.unmet} for point in self.points if point.unmet]


class Recommendation(Section):
    heading, template = "The plan", "plan"

    def applies(self) -> bool:
        return self.results.plan is not None

    @cached_property
    def plan(self) -> dict[str, Any]:
        return self.results.plan or {}

    @cached_property
    def key(self) -> Key:
        return self.results.key(self.plan["parameter"])

    @cached_property
    def alternatives(self) -> list[Alternative]:
        """The best first."""
        return [self._alternative(stored) for stored in self.plan["alternatives"]]

    def findings(self) -> Iterator[str]:
        best, *others = self.alternatives
        if best.value is None:
            yield self.say("no_answer", self.plan, self.key, bool(others))
            yield sentences(self._why_not(best), self.say("shown_instead"))
        else:
            yield self.say("answer", self.plan, self.key, best, bool(others))
            failed = [point for point in best.points if not point.met]
            beyond = [p for p in failed if (p.value < best.value) == (self.plan["find"] == "least")]
            nearest = min(beyond, key=lambda p: abs(p.value - self.plan["value"]), default=None)
            yield sentences(self.confirmed(), self.say("beyond", self.plan, self.key, nearest))
        told = (
            self._why_not(one)
            if one.value is None
            else self.say("other", self.key, one, self._minimized, self._cost_text(one))
            for one in others[:_MAX_TOLD]
        )
        yield sentences(*told, self.say("more", len(others) - _MAX_TOLD))

    def confirmed(self) -> str:
        """What the run in the folder shows of the answer."""
        cases = by_case(self.results)
        own = [targets for (_, name), targets in cases.items() if name == self.alternatives[0].name]
        return self.say("confirmed", own, counted_in(self.results), self._replays)

    def parts(self) -> Iterator[Chart | Table]:
        yield from self._alternatives()
        yield from self._search()
        yield self._points()

    def near(self, points: list[Point]) -> list[Point]:
        """Those that a figure shows."""
        values = [one.value for one in self.alternatives[:MAX_SERIES] if one.value]
        least, most = min(values, default=math.inf) / _FAR, max(values, default=0) * _FAR
        everyone = {point.value for one in self.alternatives for point in one.points}
        if sum(least < value < most for value in everyone) < 3:
            return points
        return [point for point in points if least < point.value < most]

    @property
    def _replays(self) -> bool:
        data, population = (self.results.scenario.get(key) or {} for key in ("data", "population"))
        recorded = bool({"responses", "dataset", "synthetic"} & data.keys())
        return population.get("use", "replay" if recorded else "") == "replay"

    @property
    def _minimized(self) -> str:
        """The label of the metric that decides, or nothing if the parameter itself does."""
        minimize = self.plan["minimize"]
        return "" if minimize == self.plan["parameter"] else self.results.metric(minimize).label

    def _cost_text(self, one: Alternative) -> str:
        metric = self.results.metric(self.plan["minimize"])
        return metric.text(one.cost) if self._minimized and one.cost is not None else ""

    def _alternative(self, stored: dict[str, Any]) -> Alternative:
        name, choices = stored["chosen"].get("name", ""), []
        for dotted in (key for key in stored["chosen"] if key != "name"):
            taken = (one["chosen"] for one in self.plan["alternatives"])
            listed = [_as_swept(chosen[dotted]) for chosen in taken if dotted in chosen]
            key = Key.of(dotted, self.results.scenario, listed)
            key = replace(key, owner="") if key.owner == name else key
            choices.append(key.phrase(_as_swept(stored["chosen"][dotted])))
        points = [Point.of(self.results, point) for point in stored["points"]]
        nearest = next((point for point in points if point.value == stored["nearest"]), None)
        return Alternative(name, choices, stored["value"], stored["cost"], points, nearest)

    def _why_not(self, one: Alternative) -> str:
        return self.say("why_not", self.key, one, counted_in(self.results))

    def _alternatives(self) -> Iterator[Chart | Table]:
        everyone, metric = self.alternatives, self.results.metric(self.plan["minimize"])
        if len(everyone) < 2:
            return
        if everyone[0].cost is not None:
            caption = self.say("alternatives", self.key, self._minimized, MAX_DOTS, len(everyone))
            yield Chart("alternatives", "The alternatives", caption, self._draw_alternatives)
        rows = [
            [
                Entry(one.label),
                Entry("none", tone="bad") if one.value is None else Entry(self.key.text(one.value)),
                Entry(self._cost_text(one)),
            ]
            for one in everyone
        ]
        header = ["Alternative", self.key.axis, metric.axis]
        yield bounded("Each alternative's answer", "", header, rows, 1, "plan.json", folded=True)

    def _draw_alternatives(self, canvas: Canvas) -> None:
        shown, metric = self.alternatives[:MAX_DOTS], self.results.metric(self.plan["minimize"])
        labels = [canvas.text(one.label, 30, 3) for one in shown]
        [axes] = canvas.grid(1, 1, sum(0.22 + 0.17 * len(one.splitlines()) for one in labels) + 0.4)
        scale = metric.scale if self._minimized else 100 if self.key.wording.share else 1
        for place, one in enumerate(shown):
            length, text = (one.cost or 0) * scale, self.say("none_in_range")
            if one.value is not None:
                axes.barh(place, length, 0.6, color=BLUE if place else GREEN)
                text = self.say("bar", self.key, one, self._cost_text(one))
            colour = GREY if one.value is None else INK
            where: Any = {"xytext": (5, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(canvas.text(text, 30, 2), (length, place), c=colour, size=9, **where)
        axes.set_yticks(range(len(shown)), labels)
        axes.tick_params(axis="y", length=0)
        axes.margins(x=0.6)
        share = " (%)" * self.key.wording.share
        label = metric.axis if self._minimized else self.key.axis + share
        axes.set(xlabel=label, ylim=(len(shown) - 0.5, -0.5))

    def _search(self) -> Iterator[Chart]:
        shown = self.alternatives[:MAX_SERIES]
        rows = [
            (bound, one.label * (len(shown) > 1), point.value, *target.value, target)
            for one in shown
            for point in self.near(one.points)
            for bound, target in point.targets.items()
        ]
        table = pd.DataFrame(
            rows, columns=["bound", "series", "x", "mean", "low", "high", "target"]
        )
        table = table[table["mean"].abs() < math.inf]
        groups = [its for _, its in table.groupby("bound", sort=False)]
        panels = [
            Panel("", target.metric, its, (("target", target.limit),))
            for its in groups[:MAX_PANELS]
            for target in [its["target"].iloc[0]]
        ]
        if panels:
            caption = self.say("search", self.plan, self._several, MAX_PANELS, len(groups))
            yield Chart("plan", self.say("title", self.key), caption, partial(self._draw, panels))

    def _draw(self, panels: list[Panel], canvas: Canvas) -> None:
        for axes, panel in zip(plots.lines(panels, self.key.axis, canvas), panels, strict=True):
            bottom, top = axes.get_ylim()
            if top > (highest := panel.metric.highest * panel.metric.scale) > bottom:
                axes.set_ylim(top=highest + 0.04 * (highest - bottom))
            if (value := self.plan["value"]) is not None:
                axes.axvline(value, color=GREEN, lw=1.5, zorder=1)
                place = axes.get_xaxis_transform()
                axes.text(value, 1.01, plain(value, 4), transform=place, ha="center")

    @property
    def _several(self) -> bool:
        """Whether a point stands for several strategies or cells."""
        names = 1 if self.alternatives[0].name else len(self.results.names)
        return names * len(self.results.cells) > 1

    def _verdict(self, one: Alternative, point: Point) -> Entry:
        if point.stored["refused"]:
            return Entry("cannot be built", tone="bad")
        if not point.met:
            undecided = {target.verdict for target in point.unmet} == {"undecided"}
            return verdict_entry("undecided" if undecided else "missed")
        tried = point.stored["replications"]
        # Of a design, only a value on the safe side of the answer can be trusted to meet them.
        safer = one.value is not None and (point.value > one.value) == (
            self.plan["find"] == "least"
        )
        if tried and point.value != one.value and not (one.name and safer):
            return Entry(self.say("tentative", tried))
        return verdict_entry("met")

    def _points(self) -> Table:
        everyone = [(one, point) for one in self.alternatives for point in one.points]
        bounds = {key: one for _, point in everyone for key, one in point.targets.items()}
        bounds = dict([*bounds.items()][: MAX_COLUMNS - 2])
        cost = cost_metric(self.plan)
        metric = self.results.metric(cost)
        rows = [
            [
                *(Entry(one.label), Entry(self.key.text(point.value)), self._verdict(one, point)),
                Entry("" if one.name else self.say("misses", point.stored)),
                Entry(metric.text(point.stored[cost]) if point.stored.get(cost) else ""),
                *(
                    point.targets[key].entry if key in point.targets else Entry("")
                    for key in bounds
                ),
            ]
            for one, point in everyone
        ]
        header = ["", self.key.axis, "Targets", "Replications that miss"]
        header += [metric.axis, *(one.heading for one in bounds.values())]
        caption = self.say("tried", self.plan, self._several)
        return bounded("The values tried", caption, header, rows, 3, "plan.json", folded=True)


def _as_swept(value: Any) -> Any:
    """A list or a block of options as one line of text, which is how `Key` takes it."""
    return value if isinstance(value, str | int | float) else json.dumps(value)


def cost_metric(plan: dict[str, Any]) -> str:
    """What the points of a platform's plan cost: money if it has prices, or else workers' time."""
    return next((name for name in ("cost", "worker_hours") if name in plan["points"][0]), "")
