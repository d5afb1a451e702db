"""`cat-sim plan`: the least capacity, or the most load, that meets a scenario's targets."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cat_sim.config.loading import Document
from cat_sim.config.platform.scenario import PlatformScenario
from cat_sim.config.targets import Search
from cat_sim.errors import InputError, collected_notes
from cat_sim.metrics.verdicts import needed_for, risk_ruled_out
from cat_sim.runs import RunFolder, RunWriter, read_plan, write_plan
from cat_sim.serving.options import DIAGNOSIS_POOL
from cat_sim.studies.identity import identify, user_modules
from cat_sim.studies.platform.bisection import Scale, boundary
from cat_sim.studies.platform.study import PlatformStudy
from cat_sim.studies.platform.trials import Miss, Trial
from cat_sim.studies.runner import Progress, Session, open_studies, run_cells
from cat_sim.studies.workers import open_workers

_LOADS = frozenset(["arrivals", "population", "service", "routes", "outages", "stalls"])
_LIKELY_LOAD = 0.9
"""The search starts where demand would take this share of the workers."""

_USUAL_REPLICATIONS, _MIN_REPLICATIONS = 60, 5
_REQUESTS_TO_CONFIRM, _REQUESTS_TO_SCREEN = 12_000_000, 1_000_000
_FRESH = 100_000
"""Each confirmation numbers its replications from a new multiple of this, beyond any run's."""
_MAX_STRIDE, _GROWTH = 4, 1.12
"""A step is up to so many tolerances, and steps grow, so that a hopeless range is soon crossed."""


@dataclass(frozen=True)
class Plan:
    parameter: str
    find: str
    """`least` or `most`."""
    between: tuple[float, float]
    value: float | None
    """The answer, or None where nothing in the range meets the targets."""
    points: list[dict[str, Any]]
    """Each `value` tried, in order of size, whether it `met` them all, and its `targets`."""
    run: RunFolder
    """The whole run at the answer or, without one, at the safer end of the range."""
    confirmation: dict[str, Any] | None = None
    """The fresh `replications` at the answer, how many `missed`, and the `risk` ruled out."""

    def __str__(self) -> str:
        (low, high), fresh = self.between, self.confirmation
        if self.value is None or fresh is None:
            return f"No {self.parameter} between {low:g} and {high:g} meets the targets."
        edge = self.value == (low if self.find == "least" else high)
        beyond = " That is the end of the range, so a wider one may do better." if edge else ""
        return (
            f"The {self.find} {self.parameter} that meets the targets is {self.value:g}.{beyond} "
            f"A target was missed in {fresh['missed']} of {fresh['replications']} fresh "
            f"replications, which rules out a risk above {fresh['risk']:.1%}."
        )


@dataclass(frozen=True)
class _Range:
    search: Search
    scale: Scale
    requests: float
    """Of one replication of every cell and strategy, at the end where they are more."""


def check_plan(document: Document) -> None:
    """Refuse a `plan` that cannot be searched, without fitting. A scenario need not have one."""
    if document.values.get("plan") is not None:
        _range(document)


def plan_capacity(
    document: Document,
    out: Path,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = lambda doing, share: None,
) -> Plan:
    """Search, confirm on fresh seeds, and write the run at the answer and plan.json into `out`.

    Every strategy in every cell of a sweep must meet the targets. A trial that fails raises
    `CellError`.
    """
    span = _range(document)
    parameter, document = span.search.parameter, _enough_for_risks(document, span)

    def writer_at(value: float) -> RunWriter:
        changed = document.changing({parameter: value})
        return RunWriter(out, identify(changed, changed.cells()), overwrite)

    writer_at(_earlier_run(out, span.scale))  # Refuses a folder of other results before the search.
    with open_workers(jobs, scheduler, user_modules(document.cells())) as (workers, count):
        session = Session(workers, count)
        search = _Search(document, span, session, progress)
        value, confirmation = search.answer()

        shown = search.safe if value is None else value
        final = document.changing({parameter: shown})
        session.progress = progress
        with collected_notes() as notes:
            cells = final.cells()
            studies = open_studies(final, cells)
        run = run_cells(cells, studies, writer_at(shown), session, notes)
    between = span.scale.low, span.scale.high
    plan = Plan(parameter, search.find, between, value, search.points(), run, confirmation)
    write_plan(out, {**vars(plan), "run": shown})
    return plan


class _Search:
    """Finds the boundary with one replication at each value, and makes sure of it with many."""

    def __init__(
        self, document: Document, span: _Range, session: Session, progress: Progress
    ) -> None:
        self._document, self._search, self._scale = document, span.search, span.scale
        self._session, self._progress = session, progress
        self._trials: dict[float, Trial] = {}
        self.find = span.search.find or self._direction()
        self.safe, self._bold = self._ends(self.find)

    def answer(self) -> tuple[float | None, dict[str, Any] | None]:
        """The value that holds, and its confirmation."""
        # A target that is missed even at the safe end, such as a limit on cost, can only be met
        # nearer to the bold end, so it does not steer the search. It is checked at the answer.
        regardless = self._probe(self.safe)
        if regardless and regardless & self._probe(self._bold):
            return None, None

        def fails_at_once(value: float) -> bool:
            trial = self._trial(value)
            return trial.fails(trial.own if trial.has_risk else 1, regardless)

        value = boundary(fails_at_once, self._scale, self.safe, self._bold, self._guess())
        return self._made_sure(value, regardless)

    def points(self) -> list[dict[str, Any]]:
        return [{"value": value, **trial.point()} for value, trial in sorted(self._trials.items())]

    def _made_sure(
        self, value: float, regardless: set[Miss]
    ) -> tuple[float | None, dict[str, Any] | None]:
        """Step to the safe side until a value passes a screening, and then a confirmation.

        A confirmation alone, tried often enough, would pass a risky value by luck. Each has seeds
        of its own, since those that failed one value have had a say in the next.
        """
        screening, steps = True, 0
        while True:
            trial = self._trial(value, "Confirming")
            count = self._fresh_count(trial)
            screened = min(count, int(_REQUESTS_TO_SCREEN / trial.requests)) * screening
            if not trial.fails(max(screened, trial.own)):
                screening = False
                if fresh := trial.confirm(_FRESH * (steps + 1), count):
                    risk = risk_ruled_out(fresh.missed, count)
                    return value, {"replications": count, "missed": fresh.missed, "risk": risk}
            if value == self.safe or trial.failed & regardless:
                return None, None
            # The sooner a value fails, the further off the answer is likely to be.
            stride = min(max(count / trial.replications, 1) ** 0.5, _MAX_STRIDE) * _GROWTH**steps
            value = self._scale.step(value, self.safe, self._scale.tolerance * stride)
            steps += 1

    def _fresh_count(self, trial: Trial) -> int:
        return trial.own if trial.has_risk else _confirming(self._search, trial.requests)

    def _trial(self, value: float, doing: str = "Trying") -> Trial:
        parameter = self._search.parameter
        self._progress(f"{doing} {parameter} = {value:g}", 1 - 0.85 ** len(self._trials))
        if value not in self._trials:
            self._trials[value] = Trial(self._document.changing({parameter: value}), self._session)
        return self._trials[value]

    def _probe(self, value: float) -> set[Miss]:
        return self._trial(value).probe(also=["peak_load"])

    def _ends(self, find: str) -> tuple[float, float]:
        """The safe one, and the bold one."""
        low, high = self._scale.low, self._scale.high
        return (high, low) if find == "least" else (low, high)

    def _direction(self) -> str:
        """By the parameter's name, unless only the other end of the range meets the targets."""
        keys = self._search.parameter.split(".")
        if keys[:2] == ["platform", "pools"]:
            keys = keys[3:]  # A pool may be called `service`.
        is_load = not _LOADS.isdisjoint(keys) and keys[-1] != "spread"
        usual, other = ("most", "least") if is_load else ("least", "most")
        safe, bold = self._ends(usual)
        return other if self._probe(safe) and not self._probe(bold) else usual

    def _guess(self) -> float | None:
        """From the demand at the safe end, as if load or capacity went with the value."""
        match self._search.parameter.split("."):
            case ["platform", "pools", pool, *_]:
                metric = f"peak_load.{pool}"
            case ["platform", "diagnosis_pool", *_]:
                metric = f"peak_load.{DIAGNOSIS_POOL}"
            case _:
                metric = "peak_load"
        first = self._trials[self.safe].search.runs[0]
        load = max(values.get(metric, 0) for values in first) / _LIKELY_LOAD
        if not load or self.safe <= 0:
            return None
        return self._scale.nearest(self.safe * load if self.find == "least" else self.safe / load)


def _confirming(search: Search, requests: float) -> int:
    """How many fresh replications confirm an answer."""
    affordable = max(int(_REQUESTS_TO_CONFIRM / requests), _MIN_REPLICATIONS)
    return search.replications or min(affordable, _USUAL_REPLICATIONS)


def _enough_for_risks(document: Document, span: _Range) -> Document:
    """A stated risk raises `replications`, so that the run at the answer can show it too."""
    scenarios: list[Any] = [cell.scenario for cell in document.cells()]
    risks = [one.risk for scenario in scenarios for one in scenario.targets.values() if one.risk]
    if not risks:
        return document
    own = max(scenario.replications for scenario in scenarios)
    count = max(own, needed_for(min(risks)), _confirming(span.search, span.requests))
    return document.changing({"replications": count})


def _range(document: Document) -> _Range:
    scenario = document.cells()[0].scenario
    if not isinstance(scenario, PlatformScenario):
        raise document.error(("study",), "only a platform has a capacity to plan. Use `platform`.")
    if (search := scenario.plan) is None:
        example = "plan: {parameter: platform.workers, between: [1, 64]}"
        raise document.error(("plan",), f"missing. Add `targets`, and `{example}`.")
    if search.parameter.partition(".")[0] in ("seed", "replications", "targets", "plan", "sweep"):
        problem = "this is no capacity or load. Name one, such as platform.workers."
        raise document.error(("plan", "parameter"), problem)
    low, high = (int(end) if end.is_integer() else end for end in search.between)
    requests = 0.0
    with collected_notes():
        for end in (low, high):
            try:
                changed = document.changing({search.parameter: end})
                studies = open_studies(changed, changed.cells())
            except InputError as error:
                problem = str(error).removeprefix(f"{document.origin}, as changed by --set: ")
                raise document.error(("plan",), f"at {end:g}, {problem}") from None
            own = [study for study in studies if isinstance(study, PlatformStudy)]
            requests = max(requests, sum(s.requests * len(s.scenario.strategies) for s in own))
    whole = False
    try:
        document.changing({search.parameter: low + min(0.5, (high - low) / 2)}).cells()
    except InputError:
        whole = True
    return _Range(search, Scale(low, high, search.tolerance, whole), requests)


def _earlier_run(out: Path, span: Scale) -> float:
    """The value that an earlier plan ran at, so that the same plan may be made again."""
    with suppress(InputError):
        if (earlier := read_plan(out)) and span.low <= earlier["run"] <= span.high:
            return earlier["run"]
    return span.low
