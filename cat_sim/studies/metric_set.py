"""Which metrics a study computes, which it leaves out, and why."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import pandas as pd

from cat_sim.arrays import Ints
from cat_sim.config.scenario import Scenario
from cat_sim.data.bank import Bank
from cat_sim.errors import InputError, listing, note
from cat_sim.metrics import BUILT_IN, Metric
from cat_sim.metrics.metric import ABILITY_SDS, NEEDS, describe_metrics
from cat_sim.metrics.platform import CHANGE_METRICS
from cat_sim.metrics.tested import CohortScorer, needs_lacked_by
from cat_sim.protocols import Cohort, Diagnoser
from cat_sim.studies.replication import FittedModels, Replication, outline
from cat_sim.tracking import IRT, Tracker

# Beyond these, scoring a made-up student's answers to the whole bank costs more than their test.
_FEW_ITEMS = 300
_FEW_CONCEPTS = 30

_SURPRISING_NEEDS = ("cut", "right_or_wrong")
"""A note says when a metric lacks one of these, even if the user did not list that metric."""


@dataclass(frozen=True, eq=False)
class MetricSet:
    """The metrics of one study, and the scale and the cut on which they are measured."""

    metrics: dict[str, Metric]
    left_out: dict[Metric, str]
    """Each wanted metric that cannot be had, with the need that it lacks."""
    lacking: frozenset[str]
    """The needs that the study does not meet."""
    bank: Bank
    cut: float
    has_cut: bool

    @classmethod
    def of(
        cls, replication: Replication, lacks: Iterable[str], extra: Collection[str] = ()
    ) -> "MetricSet":
        """Choose the metrics, given the needs that this study `lacks` and any `extra` names.

        Names that the study computes by itself, such as a platform's latencies, are passed over.
        """
        scenario, inputs = replication.scenario, replication.inputs
        bank = inputs.generating or outline(inputs)
        for plugin in scenario.metrics or ():
            if hasattr(plugin, "check"):
                plugin.check(bank)
        lacking = frozenset(lacks) | _needs_not_met(replication, bank)
        known = BUILT_IN | {one.name: one for one in scenario.own_metrics}
        unmet = {
            name: next(need for need in one.needs if need in lacking)
            for name, one in known.items()
            if not lacking.isdisjoint(one.needs)
        }
        _check_wanted(scenario, unmet, has_others=bool(extra))
        required, wanted = {*scenario.judged_metrics, *extra}, scenario.wanted_metrics
        if scenario.metrics is None:
            conditions = _conditions(replication, bank)
            usual = {name for name, one in known.items() if one.default_when in conditions}
            usual |= {"standard_error"} if scenario.data.calibration else set()
            wanted = tuple(usual.intersection(wanted))
        chosen = {name: one for name, one in known.items() if name in required or name in wanted}
        left_out = {one: unmet[name] for name, one in chosen.items() if name in unmet}
        _note_left_out(left_out, listed=scenario.metrics is not None)
        metrics = {name: one for name, one in chosen.items() if name not in unmet}
        has_cut = scenario.classifies and len(scenario.cuts) <= 1
        return cls(metrics, left_out, lacking, bank, min(scenario.cuts, default=bank.mean), has_cut)

    @property
    def has_diagnoser(self) -> bool:
        return "diagnoser" not in self.lacking

    def on_scale_of(self, replication: Replication, fitted: FittedModels) -> "MetricSet":
        """Take the scale from a fit, where no bank is known. A Rasch model has one of its own."""
        trackers = [one for one in (fitted.truth, *fitted.trackers.values()) if one is not None]
        scale = next((one.bank for one in trackers if one.offers >= IRT), None)
        if scale is None or replication.inputs.generating is not None:
            return self
        bank = replace(self.bank, mean=scale.mean, sd=scale.sd)
        return replace(self, bank=bank, cut=min(replication.scenario.cuts, default=bank.mean))

    def needs(self, need: str) -> bool:
        return any(need in one.needs for one in self.metrics.values())

    def may_predict(self) -> bool:
        """Say whether a metric may ask for predictions, as any of a user's own could."""
        return any(one.own or "predictions" in one.needs for one in self.metrics.values())

    def possible(self, names: Iterable[str], given: Iterable[str] = ()) -> list[Metric]:
        """Pick the built-in metrics that could be had, wanted or not, if `given` needs were met."""
        lacking = self.lacking.difference(given)
        return [BUILT_IN[name] for name in names if lacking.isdisjoint(BUILT_IN[name].needs)]

    def scorer(
        self,
        cohort: Cohort,
        students: Ints,
        tracker: Tracker | None,
        diagnoser: Diagnoser | None,
        release: int = 0,
    ) -> CohortScorer:
        return CohortScorer(cohort, students, self.bank, tracker, diagnoser, self.cut, release)

    def descriptions(self, more: Iterable[Metric] = ()) -> pd.DataFrame:
        """Make the table that the run folder stores of each wanted metric, and of `more`."""
        metrics = list(dict.fromkeys([*self.metrics.values(), *more, *self.left_out]))
        table = describe_metrics(metrics)
        if self.bank.sd != 1:
            table["unit"] = table["unit"].replace(ABILITY_SDS, "ability units")
        return table.assign(
            of=[self._subject(one) for one in metrics],
            cut=[self.cut if "cut" in one.needs else None for one in metrics],
            left_out=[NEEDS.get(self.left_out.get(one, "")) for one in metrics],
        )

    def _subject(self, metric: Metric) -> str:
        """Say what a metric judges: the tracker, the diagnoser or the test."""
        if {"scale", "profiles", "diagnoser"}.intersection(metric.needs):
            return "tracker"
        if "test" in metric.needs or metric.own:
            return "test"
        return "diagnoser" if self.has_diagnoser else "tracker"


def _needs_not_met(replication: Replication, bank: Bank) -> frozenset[str]:
    scenario = replication.scenario
    has = {
        "test": bool(scenario.trackers),
        "ability": replication.preview.abilities is not None,
        "diagnoser": getattr(scenario, "diagnoser", None) is not None or not scenario.trackers,
        "right_or_wrong": not bank.polytomous,
        "cut": len(scenario.cuts) <= 1,
        **_features(scenario),
    }
    by_tracker = [needs_lacked_by(model) for model in scenario.trackers.values()] or [frozenset()]
    return frozenset.intersection(*by_tracker) | {need for need, had in has.items() if not had}


def _conditions(replication: Replication, bank: Bank) -> set[str | None]:
    """Find the values of `Metric.default_when` that hold in this study.

    `open_bank` holds where the design, and not the gaps in a replay, decides which items are used.
    `few_answers` holds where it is cheap to score a student's answers to all the items. A metric
    that is only for a `breakdown` is never a default.
    """
    scenario = replication.scenario
    offered = [getattr(model, "offers", ()) for model in scenario.trackers.values()]
    small = len(bank) <= _FEW_ITEMS and bank.dimensions <= _FEW_CONCEPTS
    capped = any(one.exposure for one in scenario.strategies_by_key().values())
    holds = {
        "open_bank": bool(replication.made_up) or not replication.data.is_sparse or capped,
        "decisions": scenario.classifies,
        "profiles": scenario.students.has_profiles or any("profiles" in one for one in offered),
        "few_answers": small or not replication.made_up or scenario.held_out is not None,
        **_features(scenario),
    }
    return {None, *(condition for condition, it_holds in holds.items() if it_holds)}


def _features(scenario: Scenario) -> dict[str, bool]:
    """Find the features that both meet a need and make its metrics a default."""
    strategies = getattr(scenario, "strategies", {}).values()
    return {
        "precision": any(hasattr(one.stop, "error") for one in strategies),
        "clock": scenario.reports_time,
        "time_limit": bool(getattr(scenario, "time_limit", None)),
    }


def _check_wanted(scenario: Scenario, unmet: dict[str, str], has_others: bool) -> None:
    """Refuse a target that cannot be measured, and a study that would measure nothing."""
    problems = {
        name: f"{name} needs {NEEDS[unmet[measured]]}"
        for name in scenario.wanted_metrics
        if (measured := CHANGE_METRICS.get(name, name)) in unmet
    }
    for name, key in scenario.judged_metrics.items():
        if name in problems:
            raise InputError(f"{problems[name]}. Choose another.", key=key)
    if problems.keys() >= set(scenario.wanted_metrics) and not has_others:
        raise InputError(f"{next(iter(problems.values()))}. Add log_loss.", key="metrics")


def _note_left_out(left_out: dict[Metric, str], listed: bool) -> None:
    for need in dict.fromkeys(left_out.values()):
        if listed or need in _SURPRISING_NEEDS:
            names = [one.name for one, lacked in left_out.items() if lacked == need]
            verb, they_need = ("is", "it needs") if len(names) == 1 else ("are", "they need")
            note(f"{listing(names)} {verb} left out, since {they_need} {NEEDS[need]}.")
