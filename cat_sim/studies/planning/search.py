"""The search for one alternative's answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from cat_sim.metrics.verdicts import misses_allowed, risk_upper_bound
from cat_sim.studies.planning.bisection import CLEARLY_NEARER, find_boundary, find_feasible
from cat_sim.studies.planning.progress import PlanProgress
from cat_sim.studies.planning.search_space import Alternative, SearchSpace
from cat_sim.studies.planning.trials import Seed, TargetKey, Trial, Trials
from cat_sim.studies.targets import target_row

_CAREFUL_ATTEMPTS = 2
"""After so many failed confirmations, each further one moves twice as far as the last."""


class AlternativeSearch:
    """The boundary is found on one seed, and retreats to the safe side for each that misses.

    A seed that passed a value is taken to pass every safer one, so it is not run again. Only the
    *critical* seeds are, which are those that missed last. The confirmation checks the result on
    other seeds.
    """

    def __init__(
        self, space: SearchSpace, alternative: Alternative, trials: Trials, progress: PlanProgress
    ) -> None:
        self.alternative, self._space, self._range = alternative, space, space.range
        self._trials, self._progress = trials, progress
        self.value: float | None = None
        """The answer so far."""
        self.confirmation: dict[str, Any] | None = None
        self.critical: list[Seed] = []
        self._tried: dict[float, dict[Seed, Trial]] = defaultdict(dict)
        self._rejected: dict[float, set[TargetKey]] = {}
        self._failed_confirmations = 0

    def start(self, find: str) -> bool:
        """Aim at the `least` or the `most`, and say whether the safe end meets the targets."""
        self._safe, self._risky = self._range.ends(find)
        self._feasible = self._safe
        """The value towards which the answer retreats when a seed misses."""
        if not self.critical:
            self._set_budget(self._safe)
            self._targets = [target for target, _ in self._first_trial().results]
            allowed = max(map(self._allowed, self._targets), default=0)
            self.critical = self._budget.screening[: allowed + 1]
        return not self._missed(self._safe)

    def run(self, find: str) -> None:
        """Find the value that passes the screening, if there is one."""
        if self.start(find):
            guess = self._trials.guess(self._first_trial(), self._safe, find)
            self.value = self._boundary(self._risky, guess)
        else:
            self.value = self._look_inside(self._risky)
        if self.value is not None:
            self._first_boundary = self.value
            self._set_budget(self.value)
            self._screen(self._budget.screening[len(self.critical) :])
            self._add_margin(len(self._budget.screening))

    def confirm(self, trials: Iterable[tuple[Seed, Trial]]) -> bool:
        """Take in a confirmation, and say whether it stands. If not, the answer retreats."""
        value, self.confirmation = self.nearest, None
        assert value is not None
        found: dict[Seed, Trial] = {}
        failed, counts = set[TargetKey](), Counter[TargetKey]()
        self._set_budget(value, screening=False)
        for seed, trial in trials:
            found[seed] = self._tried[value][seed] = trial
            counts.update(trial.misses)
            if self.value is not None and (failed := self._missed_too_often(counts)):
                break
        if self.value is None:
            return not trial.refused
        combined = self._trials.combine([*found.values()])
        missing = [seed for seed, trial in found.items() if trial.misses]
        if failed := failed or {target for target, result in combined if result.verdict != "met"}:
            self._rejected[value], self.critical = failed, missing or self.critical
            self._failed_confirmations += 1
            self._retreat()
            self._add_margin(len(self._budget.screening) + len(found))
            if (doublings := self._failed_confirmations - _CAREFUL_ATTEMPTS) > 0:
                self._try_safer(2**doublings * self._range.tolerance * abs(value))
            return False
        self.confirmation = {
            "replications": sum(trial.replications for trial in found.values()),
            "missed": len(missing),
            "risk": None if self.alternative.name else risk_upper_bound(len(missing), len(found)),
            "attempts": self._failed_confirmations + 1,
        }
        return True

    @property
    def nearest(self) -> float | None:
        """The answer, or else the value that came nearest. None if no value could be built."""
        if self.value is not None:
            return self.value
        built = [
            value
            for value in self._rejected
            if self.critical[0] in self._tried[value]
            and not any(trial.refused for trial in self._tried[value].values())
        ]
        least = max(min(map(self.shortfall, built), default=math.inf), 0)
        near = [value for value in built if CLEARLY_NEARER * self.shortfall(value) <= least]
        return min(near, key=lambda value: abs(value - self._safe), default=None)

    def shortfall(self, value: float) -> float:
        """Find how far a value fell short of a target: on the critical seeds, if it met any."""
        tried = self._tried[value]
        trials = [tried[seed] for seed in self.critical if seed in tried] or tried.values()
        return max(trial.shortfall for trial in trials)

    def cost(self) -> float | None:
        """Measure what the plan minimises, at the answer, on seeds that all alternatives share."""
        minimize = self._space.minimize
        if self.value is None or minimize == self._space.options.parameter:
            return self.value
        trials = self._run(self.value, self._budget.typical)
        return float(np.mean([trial.figures.get(minimize, math.inf) for trial in trials]))

    def points(self) -> list[dict[str, Any]]:
        """Describe each value tried, as plan.json gives it."""
        cells = [cell.swept for cell in self._space.document.cells()]
        return [self._point(value, cells) for value in sorted(self._tried)]

    def _screen(self, seeds: list[Seed]) -> None:
        """Try the answer on each of these seeds, and retreat whenever too many miss."""
        while seeds and (value := self.value) is not None:
            for trial in self._run(value, [*seeds]):
                seed = seeds.pop(0)
                if trial.misses:
                    tried = self._tried[value]
                    self.critical = [seed, *(one for one in self.critical if tried[one].misses)]
                    if self._missed(value):
                        self._retreat()
                        break

    def _retreat(self) -> None:
        """Move from a failed value to the nearest safer one that the critical seeds pass."""
        failed = self.value
        assert failed is not None
        self.value = None if failed == self._feasible else self._boundary(failed, guess=failed)
        if self.value is None or self._missed(self.value):
            self._feasible = self._safe
            passes = failed != self._safe and not self._missed(self._safe)
            self.value = self._boundary(failed, None) if passes else self._look_inside(failed)

    def _add_margin(self, seen: int) -> None:
        """Retreat in advance, since a confirmation with more seeds than were `seen` has worse ones.

        How far the answer has come from the first boundary shows how much seeds differ, and normal
        quantiles say how much further the worst of a larger sample lies.
        """
        count, value = self._budget.confirming, self.value
        has_slack = self._budget.has_worst_cases or any(map(self._allowed, self._targets))
        if value is not None and 2 < seen < count and not has_slack:
            further = ndtri(1 / (2 * count)) / ndtri(1 / (seen + 1)) - 1
            self._try_safer(further * max(abs(value - self._first_boundary) - self._range.whole, 0))

    def _try_safer(self, distance: float) -> None:
        if self.value is not None:
            room = self._feasible - self.value
            distance = min(math.floor(distance) if self._range.whole else distance, abs(room))
            safer = self._range.nearest(self.value + math.copysign(distance, room))
            self.value = self.value if self._missed(safer) else safer

    def _look_inside(self, risky: float) -> float | None:
        """Search where the safe end fails too."""
        found = find_feasible(self._missed, self.shortfall, self._range, self._safe, risky)
        if found is None:
            return None
        self._feasible = found
        beyond = [value for value in self._rejected if (value - found) * (risky - found) > 0]
        return self._boundary(min(beyond, key=lambda v: abs(v - found), default=risky), None)

    def _boundary(self, risky: float, guess: float | None) -> float:
        def fails(value: float) -> bool:
            return bool(self._missed(value))

        return find_boundary(fails, self._range, self._feasible, risky, guess)

    def _missed(self, value: float) -> set[TargetKey]:
        """Find the targets that a value fails on the critical seeds. A rejection is final."""
        counts = Counter[TargetKey]()
        for trial in () if value in self._rejected else self._run(value, self.critical):
            counts.update(trial.misses)
            if failed := self._missed_too_often(counts):
                self._rejected[value] = failed
                break
        return self._rejected.get(value, set())

    def _missed_too_often(self, counts: Counter[TargetKey]) -> set[TargetKey]:
        return {target for target, count in counts.items() if count > self._allowed(target)}

    def _allowed(self, target: TargetKey) -> int:
        """Count the seeds that may miss a target. A short screening allows fewer."""
        return math.ceil(self._share * misses_allowed(target.risk, self._budget.confirming))

    def _set_budget(self, value: float, screening: bool = True) -> None:
        self._budget = budget = self._trials.budget(self.alternative.at(value))
        self._share = min(len(budget.screening) / budget.confirming, 1) if screening else 1

    def _first_trial(self) -> Trial:
        return next(self._run(self._safe, self._budget.screening[:1]))

    def _run(self, value: float, seeds: Sequence[Seed]) -> Iterator[Trial]:
        self._progress.doing = f"Trying {self.alternative.label(value)}"
        trials = self._trials.run(self.alternative.at(value), self.alternative.name, seeds)
        for seed, trial in zip(seeds, trials, strict=True):
            self._tried[value][seed] = trial
            yield trial

    def _point(self, value: float, cells: list[dict[str, Any]]) -> dict[str, Any]:
        trials, failed = [*self._tried[value].values()], self._rejected.get(value, set())
        rows = []
        for target, result in self._trials.combine(trials):
            row = target_row(target.name, target.metric, result) | {"cell": cells[target.cell]}
            if self.alternative.name is None:  # A platform is judged by its single replications.
                met = target not in failed
                row |= {"met": met, "verdict": "met" if met else "missed", "needed": None}
            rows.append(row)
        names = dict.fromkeys(name for trial in trials for name in trial.figures)
        return {
            "value": value,
            "met": not failed,
            "replications": sum(trial.replications for trial in trials),
            "missed": sum(bool(trial.misses) for trial in trials),
            "refused": trials[-1].refused,
            **{
                name: float(np.mean([trial.figures.get(name, math.nan) for trial in trials]))
                for name in names
                if not name.startswith("peak_load")
            },
            "targets": rows,
        }
