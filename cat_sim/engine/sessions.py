"""The session loop: a whole cohort advances one item at a time, over arrays."""

from dataclasses import dataclass, replace

import numpy as np

from cat_sim.arrays import NO_ITEM, Ints, Labels, Mask
from cat_sim.data.answers import Answers
from cat_sim.data.bank import Bank
from cat_sim.draws import StudentDraws
from cat_sim.engine import picking
from cat_sim.engine.paths import Paths
from cat_sim.engine.release import Release
from cat_sim.protocols import Cohort, FirstStage, ItemRule, View

_COHORT_CELLS = 1 << 22
_LARGEST_COHORT = 50_000
_ELIGIBILITY, _STEPS, _REPAIRS = range(3)


@dataclass(frozen=True, eq=False)
class Sessions:
    """What a cohort was asked and answered, a row for each student and a column for each step."""

    items: Ints
    """-1 once a student's test has ended."""
    correct: Ints
    exhausted: Mask
    """The test ended because no item was left to ask."""
    bundle: int
    """How many steps the first stage planned, or 0."""
    opens: Mask
    """For each step: a request is made for it, since it is not part of an earlier one's bundle."""
    distinct_steps: int
    """Steps that were worked out; students with the same history share one."""

    @property
    def length(self) -> Ints:
        return (self.items != NO_ITEM).sum(axis=1)

    @property
    def outcome(self) -> Labels:
        return np.array(["completed", "bank_exhausted"], object)[self.exhausted.astype(int)]

    def answers(self, steps: int | None = None) -> Answers:
        """The answers of the first `steps` steps, or of all."""
        return Answers.from_table(self.items[:, :steps], self.correct[:, :steps])


def cohort_size(bank: Bank, by_item: bool) -> int:
    """How many students fit a cohort. `by_item`: it holds a value for each student and item."""
    width = bank.dimensions**2 + (len(bank) if by_item else 0)
    return min(max(_COHORT_CELLS // width, 16), _LARGEST_COHORT)


def run_sessions(release: Release, cohort: Cohort, draws: StudentDraws) -> Sessions:
    """Test a cohort. A student's session does not depend on who else is in it.

    A cohort is all newcomers or all returning students, who skip the first stage.
    """
    return _Loop(release, cohort, draws).run()


class _Loop:
    def __init__(self, release: Release, cohort: Cohort, draws: StudentDraws) -> None:
        self.release, self.strategy = release, release.strategy
        self.cohort, self.draws = cohort, draws
        self.eligible = None
        if release.exposure is not None:
            eligibility = release.exposure.eligibility
            self.eligible = draws.fork(_ELIGIBILITY).uniform(len(eligibility)) < eligibility
        past, correct = cohort.past.table()
        self.past_width = past.shape[1]
        self.bundle = 0 if self.past_width and self.strategy.then else release.bundle
        students = np.arange(len(cohort))
        if self.past_width or cohort.askable is not None or self.eligible is not None:
            self.paths = Paths(students, students, past, correct)
        else:
            self.paths = Paths(students, np.zeros_like(students), past[:1], correct[:1])
        self.asked: list[Ints] = []
        self.answered: list[Ints] = []
        self.opens: list[bool] = []
        self.exhausted = np.zeros(len(cohort), bool)
        self.distinct_steps = 0

    @property
    def step(self) -> int:
        return len(self.asked)

    def run(self) -> Sessions:
        while len(self.paths) and self.step < self.release.length:
            view = self._stop_those_done(self._view())
            if not len(view):
                break
            stage = self.strategy.first if self.step < self.bundle else self.strategy.then
            if self.step >= self.bundle and isinstance(stage, ItemRule):
                self._ask_by_rule(stage, view)
            elif isinstance(stage, FirstStage):
                self._ask_bundle(stage, view)
        shape = self.step, len(self.cohort)
        return Sessions(
            np.array(self.asked, np.int32).reshape(shape).T.copy(),
            np.array(self.answered, np.int8).reshape(shape).T.copy(),
            self.exhausted,
            self.bundle,
            np.array(self.opens, bool),
            self.distinct_steps,
        )

    def _view(self) -> View:
        paths, tracker = self.paths, self.release.tracker
        belief = tracker.belief(Answers.from_table(paths.items, paths.correct), paths.estimate)
        self.paths = replace(paths, estimate=belief.mean)
        return View(tracker.bank, belief, paths.items, paths.correct, self.step)

    def _stop_those_done(self, view: View) -> View:
        if self.strategy.stop is None:
            return view
        done = picking.finished(self.strategy.stop, view)
        if self.release.blueprint is not None:
            done = done & ~self.release.blueprint.owed(view.items[:, self.past_width :]).any(axis=1)
        return self._keep(~done, view)

    def _ask_by_rule(self, rule: ItemRule, view: View) -> None:
        if not getattr(rule, "deterministic", False):
            view = self._separate(view)
        items, any_tie = picking.best_items(rule, self._constrained(view), self._draws(_STEPS))
        if any_tie and self.paths.shared:
            view = self._separate(view)
            items, _ = picking.best_items(rule, self._constrained(view), self._draws(_STEPS))
        self._ask(self._past_eligibility(items, view), opens=True)

    def _ask_bundle(self, stage: FirstStage, view: View) -> None:
        size = self.bundle if self.step < self.bundle else self.strategy.stage or 1
        size = min(size, self.release.length - self.step)
        view = self._separate(view)
        # A bundle is drawn whole, so minimums must not narrow it; `_repaired` sees to them.
        unbounded = replace(view, allowed=self._allowed())
        plan = picking.bundles(stage, unbounded, size, self._draws(_STEPS))
        for column in range(size):
            items = plan[:, column]
            if self.release.blueprint is not None or self.eligible is not None:
                items = self._repaired(items, stage, view)
            going_on = self._ask(items, opens=column == 0)
            if not going_on.all():
                plan, view = plan[going_on], view.take(np.flatnonzero(going_on))
            if not len(view):
                break

    def _repaired(self, planned: Ints, stage: FirstStage, at_start: View) -> Ints:
        """A bundle's next items, with the stage's own pick in place of any that breaks a bound."""
        view = replace(at_start, items=self.paths.items, correct=self.paths.correct, step=self.step)
        constrained, items = self._constrained(view), planned.copy()
        fits = (items != NO_ITEM) & constrained.available[np.arange(len(items)), items]
        rows = np.flatnonzero(~fits)
        draws = self._draws(_REPAIRS).take(rows)
        items[rows] = picking.bundles(stage, constrained.take(rows), 1, draws)[:, 0]
        return self._past_eligibility(items, view)

    def _past_eligibility(self, items: Ints, view: View) -> Ints:
        """Where exposure control left nothing, any item will do: at random spreads the excess."""
        rows = np.flatnonzero(items == NO_ITEM)
        if self.eligible is not None and len(rows):
            available = self._constrained(view, eligible_only=False).available[rows]
            items[rows] = picking.any_item(available, self._draws(_REPAIRS).take(rows))
        return items

    def _ask(self, items: Ints, opens: bool) -> Mask:
        """Ask each path its item, and say which paths had one."""
        going_on = items != NO_ITEM
        if not going_on.all():
            self.exhausted[self.paths.students[~going_on[self.paths.path]]] = True
            self.paths, items = self.paths.keeping(going_on), items[going_on]
        paths = self.paths
        if len(paths):
            asked = np.full(len(self.cohort), NO_ITEM, np.int32)
            answered = np.zeros(len(self.cohort), np.int8)
            asked[paths.students] = theirs = items[paths.path]
            answered[paths.students] = correct = self.cohort.answer(paths.students, theirs)
            self.asked.append(asked)
            self.answered.append(answered)
            self.opens.append(opens)
            self.distinct_steps += len(paths)
            self.paths = paths.extended(items, correct)
        return going_on

    def _allowed(self, eligible_only: bool = True) -> Mask | None:
        masks = [self.cohort.askable, self.eligible if eligible_only else None]
        rows = [mask[self.paths.leaders()] for mask in masks if mask is not None]
        return np.logical_and.reduce(rows) if rows else None

    def _constrained(self, view: View, eligible_only: bool = True) -> View:
        view = replace(view, allowed=self._allowed(eligible_only))
        if self.release.blueprint is None:
            return view
        asked = view.items[:, self.past_width :]
        return replace(view, allowed=self.release.blueprint.narrow(view.available, asked))

    def _draws(self, purpose: int) -> StudentDraws:
        return self.draws.take(self.paths.leaders()).fork(purpose).fork(self.step)

    def _keep(self, keep: Mask, view: View) -> View:
        if keep.all():
            return view
        self.paths = self.paths.keeping(keep)
        return view.take(np.flatnonzero(keep))

    def _separate(self, view: View) -> View:
        if not self.paths.shared:
            return view
        view = view.take(self.paths.path)
        self.paths = self.paths.separated()
        return view
