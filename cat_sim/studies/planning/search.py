"""The search for one alternative's answer."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri

from cat_sim.metrics.verdicts import misses_allowed, risk_upper_bound
from cat_sim.studies import targets
from cat_sim.studies.planning.bisection import CLEARLY_NEARER, boundary, foothold
from cat_sim.studies.planning.pace import Pace
from cat_sim.studies.planning.question import Alternative, Question
from cat_sim.studies.planning.trials import Draw, Miss, Trial, Trials

_CAREFUL_ATTEMPTS = 2
"""After so many failed confirmations, each further one moves twice as far as the last."""


class Search:
    """Finds the boundary on one draw, and moves it to the safe side for each draw that misses.

    A draw that passed a value is taken to pass every safer one, so it is not run again. Only the
    *suspects* are: the draws that missed last. The confirmation checks the result on other draws.
    """

    def __init__(
        self, question: Question, alternative: Alternative, trials: Trials, pace: Pace
    ) -> None:
        self.alternative, self._question, self._trials = alternative, question, trials
        self._scale, self._pace = question.scale, pace
        self.value: float | None = None
        """The answer so far."""
        self.confirmation: dict[str, Any] | None = None
        self.suspects: list[Draw] = []
        self._tried: dict[float, dict[Draw, Trial]] = defaultdict(dict)
        self._rejected: dict[float, set[Miss]] = {}
        self._attempts = 0

    def meets_at_safe_end(self, find: str) -> bool:
        """Also sets whether the `least` or the `most` is wanted."""
        low, high = self._scale.low, self._scale.high
        self._safe, self._bold = (high, low) if find == "least" else (low, high)
        self._foothold = self._safe
        if not self.suspects:
            self._set_effort(self._safe)
            self._targets = [target for target, _ in self._first_trial().readings]
            allowed = max(map(self._allowed, self._targets), default=0)
            self.suspects = self._effort.screening[: allowed + 1]
        return not self._missed(self._safe)

    def run(self, find: str) -> None:
        """Find the value that passes the screening, if there is one."""
        if self.meets_at_safe_end(find):
            guess = self._trials.guess(self._first_trial(), self._safe, find)
            self.value = self._boundary(self._bold, guess)
        else:
            self.value = self._look_inside(self._bold)
        if self.value is not None:
            self._start = self.value
            self._set_effort(self.value)
            self._screen(self._effort.screening[len(self.suspects) :])
            self._leave_room(len(self._effort.screening))

    def confirm(self, trials: Iterable[tuple[Draw, Trial]]) -> bool:
        """Take in the folder's run, and say whether it stands. If not, the answer moves on."""
        value, self.confirmation = self.shown, None
        assert value is not None
        found: dict[Draw, Trial] = {}
        failed, counts = set[Miss](), Counter[Miss]()
        self._set_effort(value, screening=False)
        for draw, trial in trials:
            found[draw] = self._tried[value][draw] = trial
            counts.update(trial.misses)
            if self.value is not None and (failed := self._too_many(counts)):
                break
        if self.value is None:
            return not trial.refused
        pooled = self._trials.pooled([*found.values()])
        if failed := failed or {target for target, one in pooled if one.verdict != "met"}:
            self._rejected[value], self._attempts = failed, self._attempts + 1
            self.suspects = [draw for draw, trial in found.items() if trial.misses] or self.suspects
            self._move_on()
            self._leave_room(len(self._effort.screening) + len(found))
            if self._attempts > _CAREFUL_ATTEMPTS:
                growth = 2 ** (self._attempts - _CAREFUL_ATTEMPTS)
                self._try_further(growth * self._scale.tolerance * abs(value))
            return False
        missed = sum(bool(trial.misses) for trial in found.values())
        self.confirmation = {
            "replications": sum(trial.replications for trial in found.values()),
            "missed": missed,
            "risk": None if self.alternative.name else risk_upper_bound(missed, len(found)),
            "attempts": self._attempts + 1,
        }
        return True

    @property
    def shown(self) -> float | None:
        """The answer, or else the value that came nearest. None if no value could be built."""
        if self.value is not None:
            return self.value
        built = [
            value
            for value in self._rejected
            if self.suspects[0] in self._tried[value]
            and not any(trial.refused for trial in self._tried[value].values())
        ]
        least = max(min(map(self.shortfall, built), default=math.inf), 0)
        near = [value for value in built if CLEARLY_NEARER * self.shortfall(value) <= least]
        return min(near, key=lambda value: abs(value - self._safe), default=None)

    def shortfall(self, value: float) -> float:
        """How far a value fell short of a target: on the suspects, if it has met any of them."""
        tried = self._tried[value]
        trials = [tried[draw] for draw in self.suspects if draw in tried] or tried.values()
        return max(trial.shortfall for trial in trials)

    def cost(self) -> float | None:
        """What the plan minimises, at the answer and on draws that all alternatives share."""
        minimize = self._question.minimize
        if self.value is None or minimize == self._question.search.parameter:
            return self.value
        trials = self._run(self.value, self._effort.typical)
        return float(np.mean([trial.figures.get(minimize, math.inf) for trial in trials]))

    def points(self) -> list[dict[str, Any]]:
        """Each value tried, as plan.json gives it."""
        cells = [cell.swept for cell in self._question.document.cells()]
        return [self._point(value, cells) for value in sorted(self._tried)]

    def _screen(self, draws: list[Draw]) -> None:
        while draws and (value := self.value) is not None:
            for trial in self._run(value, [*draws]):
                draw = draws.pop(0)
                if trial.misses:
                    tried = self._tried[value]
                    self.suspects = [draw, *(one for one in self.suspects if tried[one].misses)]
                    if self._missed(value):
                        self._move_on()
                        break

    def _move_on(self) -> None:
        """From a value that has failed to the nearest safer one that the suspects pass."""
        failed = self.value
        assert failed is not None
        self.value = None if failed == self._foothold else self._boundary(failed, guess=failed)
        if self.value is None or self._missed(self.value):
            self._foothold = self._safe
            passes = failed != self._safe and not self._missed(self._safe)
            self.value = self._boundary(failed, None) if passes else self._look_inside(failed)

    def _leave_room(self, seen: int) -> None:
        """A confirmation with more draws than were `seen` will hold a harder one, so move ahead.

        The way that the answer has come from the first boundary shows how much draws differ.
        """
        count, value, scale = self._effort.confirming, self.value, self._scale
        allows_misses = any(map(self._allowed, self._targets))
        if value is not None and 2 < seen < count and not (self._effort.is_hard or allows_misses):
            further = ndtri(1 / (2 * count)) / ndtri(1 / (seen + 1)) - 1
            self._try_further(further * max(abs(value - self._start) - scale.whole, 0))

    def _try_further(self, distance: float) -> None:
        if self.value is not None:
            room = self._foothold - self.value
            distance = min(math.floor(distance) if self._scale.whole else distance, abs(room))
            further = self._scale.nearest(self.value + math.copysign(distance, room))
            self.value = self.value if self._missed(further) else further

    def _look_inside(self, bold: float) -> float | None:
        found = foothold(self._missed, self.shortfall, self._scale, self._safe, bold)
        if found is None:
            return None
        self._foothold = found
        beyond = [value for value in self._rejected if (value - found) * (bold - found) > 0]
        return self._boundary(min(beyond, key=lambda v: abs(v - found), default=bold), None)

    def _boundary(self, bold: float, guess: float | None) -> float:
        return boundary(lambda v: bool(self._missed(v)), self._scale, self._foothold, bold, guess)

    def _missed(self, value: float) -> set[Miss]:
        """The targets for which a value is rejected, which is for good."""
        counts = Counter[Miss]()
        for trial in () if value in self._rejected else self._run(value, self.suspects):
            counts.update(trial.misses)
            if failed := self._too_many(counts):
                self._rejected[value] = failed
                break
        return self._rejected.get(value, set())

    def _too_many(self, counts: Counter[Miss]) -> set[Miss]:
        return {target for target, count in counts.items() if count > self._allowed(target)}

    def _allowed(self, target: Miss) -> int:
        """How many draws may miss a target: in the screening, its share of the confirmation's."""
        return math.ceil(self._share * misses_allowed(target.risk, self._effort.confirming))

    def _set_effort(self, value: float, screening: bool = True) -> None:
        self._effort = effort = self._trials.effort(self.alternative.at(value))
        self._share = min(len(effort.screening) / effort.confirming, 1) if screening else 1

    def _first_trial(self) -> Trial:
        return next(self._run(self._safe, self._effort.screening[:1]))

    def _run(self, value: float, draws: Sequence[Draw]) -> Iterator[Trial]:
        self._pace.doing = f"Trying {self.alternative.label(value)}"
        trials = self._trials.run(self.alternative.at(value), self.alternative.name, draws)
        for draw, trial in zip(draws, trials, strict=True):
            self._tried[value][draw] = trial
            yield trial

    def _point(self, value: float, cells: list[dict[str, Any]]) -> dict[str, Any]:
        trials, failed = [*self._tried[value].values()], self._rejected.get(value, set())
        rows = []
        for target, evidence in self._trials.pooled(trials):
            row = targets.row(target.name, target.metric, evidence) | {"cell": cells[target.cell]}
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
