"""Which strategies meet the targets, and the best of those."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from cat_sim.report.cold_start.decisions import DECIDING, Decisions
from cat_sim.report.comparison import ComparisonSection
from cat_sim.report.parts import Table, sentences
from cat_sim.report.results import of_longest_tests, where
from cat_sim.report.targets import Target, by_case, counted_in, targets_table
from cat_sim.report.vocabulary import LOWER, quoted

_MAX_TOLD = 6


class Design(NamedTuple):
    """One strategy in one cell."""

    cell: int
    name: str
    phrase: str
    targets: list[Target]

    @property
    def unmet(self) -> list[Target]:
        return [target for target in self.targets if not target.met]

    @property
    def is_undecided(self) -> bool:
        return {target.verdict for target in self.unmet} == {"undecided"}


class Targets(ComparisonSection):
    heading, template, needs = "The targets", "cold_start/targets", ("targets",)

    def findings(self) -> Iterator[str]:
        if self.results.plan:
            return
        meeting = [design for design in self._designs if not design.unmet]
        others = [design for design in self._designs if design.unmet]
        others.sort(key=lambda design: max(target.shortfall for target in design.unmet))
        if meeting:
            yield self._best(meeting)
        else:
            always = set.intersection(*({one.name for one in design.unmet} for design in others))
            unmet = [target for design in others for target in design.unmet]
            never = [target for target in unmet if target.name in always]
            yield self.say("none_meets", others, never, unmet)
        unit = counted_in(self.results)
        told = (self.say("falls_short", design, unit) for design in others[:_MAX_TOLD])
        yield sentences(*told, self.say("more", len(others) - _MAX_TOLD))

    def parts(self) -> Iterator[Table]:
        results = self.results
        labelled = (
            (", ".join(filter(None, [design.name, results.label(design.cell)])), target)
            for design in self._designs
            for target in design.targets
        )
        yield targets_table(results, labelled)

    @cached_property
    def _designs(self) -> list[Design]:
        return [
            Design(cell, name, f"{quoted(name)} {self.results.setting(cell)}".strip(), targets)
            for (cell, name), targets in by_case(self.results).items()
        ]

    def _best(self, meeting: list[Design]) -> str:
        """By what a plan would minimise, or else by the report's main metric."""
        results = self.results
        minimize = (results.scenario.get("plan") or {}).get("minimize", "")
        usual = DECIDING if Decisions(results).applies() else self.comparison.main
        name = results.having([minimize, usual])[0]
        metric, rows = results.metric(name), of_longest_tests(where(results.summary, metric=name))
        means = dict(zip(zip(rows["cell"], rows["name"], strict=True), rows["mean"], strict=True))
        sign = 1 if name == minimize else -(metric.better or LOWER)
        known = [design for design in meeting if design[:2] in means]
        best = min(known, key=lambda design: sign * means[design[:2]], default=meeting[0])
        rest = [design.phrase for design in meeting if design is not best]
        return self.say("best", best, rest, len(self._designs), metric, means.get(best[:2]))
