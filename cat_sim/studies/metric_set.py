"""Which metrics a study computes, which it leaves out, and why."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import pandas as pd

from cat_sim.arrays import Ints
from cat_sim.config.scenario import Scenario
from cat_sim.data.bank import Bank
from cat_sim.errors import InputError, listing, note
from cat_sim.metrics import BUILT_IN, Metric, describe_metrics
from cat_sim.metrics.metric import ABILITY_SDS, NEEDS
from cat_sim.metrics.tested import Scorer, lacked_by
from cat_sim.protocols import Cohort, Diagnoser, Tracker
from cat_sim.studies.model_checks import outline
from cat_sim.studies.replication import Fitted, Replication
from cat_sim.tracking import IRT

# Beyond these, scoring a made-up student's answers to the whole bank costs more than their test.
_FEW_ITEMS = 300
_FEW_CONCEPTS = 30

_ALWAYS_TOLD = ("cut", "right_or_wrong")
"""Needs that a user would not think of, so a note says when a usual metric lacks one."""


@dataclass(frozen=True, eq=False)
class MetricSet:
    metrics: dict[str, Metric]
    left_out: dict[Metric, str]
    """Each wanted metric that cannot be had, with the need that it lacks."""
    lacking: frozenset[str]
    bank: Bank
    """Its items and its scale."""
    cut: float
    has_cut: bool
    has_diagnoser: bool

    @classmethod
    def of(
        cls, replication: Replication, lacks: Iterable[str], insisted: Collection[str] = ()
    ) -> "MetricSet":
        """From the needs that this kind of study `lacks`, and names wanted beyond the usual ones.

        Names that the study computes by itself are passed over.
        """
        scenario, inputs = replication.scenario, replication.inputs
        bank = inputs.generating or outline(inputs)
        lacking, usual = _lacking(replication, bank) | set(lacks), _usual(replication, bank)
        for plugin in scenario.metrics or ():
            if hasattr(plugin, "check"):
                plugin.check(bank)
        wanted, listed = scenario.wanted_metrics, scenario.metrics is not None
        if scenario.data.calibration and not listed:
            insisted = {*insisted, *{"standard_error"}.intersection(wanted)}
        candidates = [
            one
            for one in (*BUILT_IN.values(), *scenario.own_metrics)
            if one.name in insisted or (one.name in wanted and (listed or one.usual_with in usual))
        ]
        left_out = {one: need for one in candidates for need in one.needs[::-1] if need in lacking}
        if {one.name for one in left_out} >= set(wanted) and not insisted:
            first, need = next(iter(left_out.items()))
            raise InputError(f"{first.name} needs {NEEDS[need]}. Add log_loss.", key="metrics")
        for need in dict.fromkeys(left_out.values()):
            if listed or need in _ALWAYS_TOLD:
                names = [one.name for one, lacked in left_out.items() if lacked == need]
                are = (
                    "is left out, since it needs"
                    if len(names) == 1
                    else "are left out, since they need"
                )
                note(f"{listing(names)} {are} {NEEDS[need]}.")
        return cls(
            {one.name: one for one in candidates if one not in left_out},
            left_out,
            frozenset(lacking),
            bank,
            min(scenario.cuts, default=bank.mean),
            scenario.decides and len(scenario.cuts) <= 1,
            "diagnoser" not in lacking,
        )

    def on_scale_of(self, replication: Replication, fitted: Fitted) -> "MetricSet":
        """Without a generating bank, only a fit shows the scale: a Rasch model has its own."""
        trackers = [one for one in (fitted.truth, *fitted.trackers.values()) if one is not None]
        scale = next((one.bank for one in trackers if one.offers >= IRT), None)
        if scale is None or replication.inputs.generating is not None:
            return self
        bank = replace(self.bank, mean=scale.mean, sd=scale.sd)
        return replace(self, bank=bank, cut=min(replication.scenario.cuts, default=bank.mean))

    def lack_of(self, name: str) -> str | None:
        """The first need that a metric lacks here."""
        known = BUILT_IN | {one.name: one for one in self.left_out}
        needs = known[name].needs if name in known else ()
        return next((need for need in needs if need in self.lacking), None)

    def needs(self, need: str) -> bool:
        return any(need in one.needs for one in self.metrics.values())

    def possible(self, names: Iterable[str], given: Iterable[str] = ()) -> list[Metric]:
        """Those of these built-in metrics that could be had, wanted or not."""
        lacking = self.lacking.difference(given)
        return [BUILT_IN[name] for name in names if lacking.isdisjoint(BUILT_IN[name].needs)]

    def scorer(
        self,
        cohort: Cohort,
        students: Ints,
        tracker: Tracker | None,
        diagnoser: Diagnoser | None,
        release: int = 0,
    ) -> Scorer:
        return Scorer(cohort, students, self.bank, tracker, diagnoser, self.cut, release)

    def descriptions(self, more: Iterable[Metric] = ()) -> pd.DataFrame:
        """What the run folder stores of each wanted metric, and of `more`."""
        metrics = list(dict.fromkeys([*self.metrics.values(), *more, *self.left_out]))
        table = describe_metrics(metrics)
        if self.bank.sd != 1:
            table["unit"] = table["unit"].replace(ABILITY_SDS, "ability units")
        return table.assign(
            of=[self._whose(one) for one in metrics],
            cut=[self.cut if "cut" in one.needs else None for one in metrics],
            left_out=[NEEDS.get(self.left_out.get(one, "")) for one in metrics],
        )

    def _whose(self, metric: Metric) -> str:
        if {"scale", "profiles", "diagnoser"}.intersection(metric.needs):
            return "tracker"
        if "test" in metric.needs or metric.own:
            return "test"
        return "diagnoser" if self.has_diagnoser else "tracker"


def _lacking(replication: Replication, bank: Bank) -> set[str]:
    scenario = replication.scenario
    has = {
        "test": bool(scenario.trackers),
        "ability": replication.preview.abilities is not None,
        "diagnoser": getattr(scenario, "diagnoser", None) is not None or not scenario.trackers,
        "right_or_wrong": not bank.polytomous,
        "precision": _stops_at_an_error(scenario),
        "cut": len(scenario.cuts) <= 1,
        **_of_time(scenario),
    }
    by_tracker = [lacked_by(model) for model in scenario.trackers.values()] or [frozenset()]
    return {need for need, had in has.items() if not had} | frozenset.intersection(*by_tracker)


def _usual(replication: Replication, bank: Bank) -> set[str | None]:
    """The kinds of study that this is, for `Metric.usual_with`."""
    scenario = replication.scenario
    offered = [getattr(model, "offers", ()) for model in scenario.trackers.values()]
    small = len(bank) <= _FEW_ITEMS and bank.dimensions <= _FEW_CONCEPTS
    capped = any(one.exposure for one in scenario.strategies_by_key().values())
    kinds = {
        "open_bank": bool(replication.made_up) or not replication.data.is_sparse or capped,
        "precision": _stops_at_an_error(scenario),
        "decisions": scenario.decides,
        "profiles": scenario.students.has_profiles or any("profiles" in one for one in offered),
        "few_answers": small or not replication.made_up or scenario.held_out is not None,
        **_of_time(scenario),
    }
    return {None, *(kind for kind, holds in kinds.items() if holds)}


def _of_time(scenario: Scenario) -> dict[str, bool]:
    return {"clock": scenario.keeps_time, "time_limit": bool(getattr(scenario, "time_limit", 0))}


def _stops_at_an_error(scenario: Scenario) -> bool:
    return any(hasattr(one.stop, "error") for one in getattr(scenario, "strategies", {}).values())
