"""A release: all that a test depends on, besides the student and the seed."""

from dataclasses import dataclass, replace
from functools import cached_property

from cat_sim.data.answers import Answers
from cat_sim.engine.design import Design
from cat_sim.engine.panel_selector import PanelSelector
from cat_sim.engine.passage_selector import keep_passages_together
from cat_sim.engine.pretest import Pretester
from cat_sim.engine.selectors import FirstThen, RuleSelector, Selector, StageSelector
from cat_sim.engine.shadow_selectors import ShadowRuleSelector, ShadowStageSelector
from cat_sim.protocols import FirstStage, ItemRule


@dataclass(frozen=True, eq=False)
class Release(Design):
    """A strategy that is ready to give tests with one fitted tracker. It never changes.

    `prepare_release` and `load_release` make one, and `Session`, `administer` and `save_release`
    take it. Threads may share it. Its other members are the engine's own.

    Attributes:
        tracker: The fitted model that steers the tests.
        strategy: The `Strategy` that the tests follow.
        length: The most scored items that a test can have.
    """

    pretester: Pretester | None = None

    @property
    def most_shown(self) -> int:
        """The most items that a student can be shown, new ones included."""
        return self.length + (self.pretester.pretest.slots if self.pretester else 0)

    def refreshed(self, served: Answers) -> "Release":
        """Return the release whose exposure table has also learnt from these finished tests."""
        if self.exposure is None:
            return self
        abilities = self.tracker.posterior(served).mean if len(self.exposure.cuts) else None
        return replace(self, exposure=self.exposure.learn(served, abilities))

    @cached_property
    def selector(self) -> Selector:
        """What chooses each student's next items."""
        first, then, panel = self.strategy.first, self.strategy.then, self.strategy.panel
        if self.routes is not None and panel is not None:
            return PanelSelector(self.routes, panel.route)
        if then is None:
            assert first is not None, "a strategy has a panel, a first stage or a rule"
            return self._stage_selector(first, self.bundle)
        if isinstance(then, ItemRule):
            later = self._rule_selector(then)
        else:
            later = self._stage_selector(then, self.strategy.stage or 1)
        if first is None or not self.bundle:
            return later
        return FirstThen(self._stage_selector(first, self.bundle), later)

    def _rule_selector(self, rule: ItemRule) -> Selector:
        if self.shadow_tests is not None:
            return ShadowRuleSelector(self.shadow_tests, rule)
        return keep_passages_together(RuleSelector(rule), self.tracker.pool.passages)

    def _stage_selector(self, stage: FirstStage, size: int) -> Selector:
        if self.shadow_tests is not None:
            return ShadowStageSelector(self.shadow_tests, stage, size)
        return keep_passages_together(StageSelector(stage, size), self.tracker.pool.passages)
