"""A whole plan: search each alternative, confirm the best, and write the folder."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cat_sim.config.loading import Cell, Document
from cat_sim.engine.audit import AuditResult, Promise
from cat_sim.engine.exposure import Exposure, ExposureCounts
from cat_sim.errors import InputError, collect_notes
from cat_sim.metrics.verdicts import TargetResult
from cat_sim.runs import Identity, Journal, RunFolder, RunWriter, read_plan, write_plan
from cat_sim.runs.journal import remove_journal
from cat_sim.runs.plan import check_plan_file
from cat_sim.studies.identity import identify, user_modules
from cat_sim.studies.planning.platform_trials import PlatformTrials
from cat_sim.studies.planning.progress import PlanProgress
from cat_sim.studies.planning.search import AlternativeSearch
from cat_sim.studies.planning.search_space import SearchSpace
from cat_sim.studies.planning.trials import Confirmation, DesignTrials, TargetKey, Trial, Trials
from cat_sim.studies.platform.task import PlatformResult
from cat_sim.studies.runner import Progress, Runner
from cat_sim.studies.workers import open_workers

_JOURNALLED = (
    *(Trial, TargetKey, TargetResult),
    *(PlatformResult, AuditResult, Promise, ExposureCounts, Exposure),
)
_TRIALS_TO_THE_BOUNDARY = 10
"""A rough figure, used only to estimate the time left."""


@dataclass(frozen=True)
class Plan:
    """The keys of plan.json, and the run beside it."""

    parameter: str
    find: str
    """`least` or `most`."""
    between: tuple[float, float]
    minimize: str
    value: float | None
    """The answer, or None where nothing in the range meets the targets."""
    chosen: dict[str, Any]
    """The recommended value of each choice, and a cold start's strategy under `name`."""
    run: RunFolder
    """The whole run at the answer or, without one, at the value that came nearest."""
    confirmation: dict[str, Any] | None
    """The fresh `replications` at the answer, how many `missed`, and the `risk` ruled out."""
    replications: int
    """How many the plan ran in all."""
    points: list[dict[str, Any]]
    """Each `value` tried, in order of size, whether it `met` them all, and its `targets`."""
    alternatives: list[dict[str, Any]]
    """Every alternative, the best first, with its own `chosen`, `value`, `cost` and `points`."""

    @classmethod
    def open(cls, folder: Path) -> "Plan":
        run = RunFolder.open(folder)
        if (stored := read_plan(folder)) is None:
            raise InputError(f"{folder}: no plan.json here. Name a folder that a plan wrote.")
        stored.update(run=run, between=tuple(stored["between"]))
        return cls(**stored)

    def __str__(self) -> str:
        (low, high), confirmed = self.between, self.confirmation
        if self.value is None or confirmed is None:
            verdicts = self.run.table("targets")["verdict"] if "targets" in self.run.tables else ()
            meets = "is shown to meet" if "undecided" in set(verdicts) else "meets"
            return f"No {self.parameter} between {low:g} and {high:g} {meets} the targets."
        chosen = ", ".join(
            f"the strategy {value}" if key == "name" else f"{key} = {value}"
            for key, value in self.chosen.items()
        )
        text = f"The {self.find} {self.parameter} that meets the targets is {self.value:g}"
        text += f", with {chosen}." if chosen else "."
        if self.value == (low if self.find == "least" else high):
            text += " That is the end of the range, so a wider one may do better."
        if confirmed["risk"] is None:
            return text
        return (
            f"{text} A target was missed in {confirmed['missed']} of {confirmed['replications']} "
            f"fresh replications, which rules out a risk above {confirmed['risk']:.1%}."
        )


def make_plan(
    document: Document,
    out: Path,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = lambda doing, share: None,
) -> Plan:
    """Search, confirm on fresh seeds, and write that confirmation and plan.json into `out`.

    The same call goes on with a plan that was interrupted. A trial that fails raises `CellError`.
    """
    with collect_notes() as notes:
        space = SearchSpace.of(document)
    identity, cells = _identify_plan(space)
    writer = RunWriter(out, identity, overwrite)
    writer.check_tables(["targets", "replications", "differences"])
    check_plan_file(out)
    if not overwrite and (finished := _open_finished(out, identity)):
        return finished
    with (
        writer.writing(),
        open_workers(jobs, scheduler, user_modules(cells)) as workers,
        collect_notes(),  # Those of the search are about values that were only tried.
    ):
        kind = PlatformTrials if identity.study == "platform" else DesignTrials
        journal, meter = Journal(out, identity.fingerprint, _JOURNALLED), PlanProgress(progress)
        planner = _Planner(space, kind(space, Runner(workers), journal, meter), meter)
        planner.search()
        confirmation, its_notes = planner.confirm_best()
        progress("Writing the tables", 1.0)
        confirmed = confirmation.document
        writer.set_scenario(identify(confirmed, confirmed.cells()).scenario)
        confirmation.save(writer)
        write_plan(out, planner.describe())
        writer.finish([*notes, *its_notes], {})
        remove_journal(out)
    return Plan.open(out)


class _Planner:
    """The searches of all the alternatives."""

    def __init__(self, space: SearchSpace, trials: Trials, progress: PlanProgress) -> None:
        self._space, self._trials, self._progress = space, trials, progress
        self._searches = [
            AlternativeSearch(space, one, trials, progress) for one in space.alternatives
        ]
        self._ranked, self._find = self._searches, space.directions[0]

    def search(self) -> None:
        """Search each. The direction turns if only the other end of the range meets the targets."""
        searches, first = self._searches, self._space.alternatives[0]
        safe, _ = self._space.range.ends(self._find)
        budget = self._trials.budget(first.at(safe))
        each = _TRIALS_TO_THE_BOUNDARY + len(budget.screening)
        self._progress.expect(each * len(searches), budget.confirming)
        self._trials.prepare(first, safe, self._find)
        for find in self._space.directions:
            if any(search.start(find) for search in searches):
                self._find = find
                break
        for done, search in enumerate(searches):
            self._progress.expect(each * (len(searches) - done), budget.confirming)
            search.run(self._find)

    def confirm_best(self) -> tuple[Confirmation, list[str]]:
        """Run the best alternative in full until one holds, and return that run with its notes."""
        while True:
            best, *others = self._ranked = sorted(self._searches, key=self._rank)
            if best.nearest is None:
                problem = f"no value can be built: {best.points()[-1]['refused']}"
                raise self._space.document.error(("plan",), problem)
            # Each other strategy joins at its own best, if that changes nothing for the rest.
            joined, changes = {best.alternative.name: best}, best.alternative.at(best.nearest)
            for search in others:
                if search.alternative.name not in joined and search.nearest is not None:
                    its = search.alternative.at(search.nearest)
                    if its | changes == changes | its:
                        joined[search.alternative.name], changes = search, changes | its
            self._progress.doing = f"Confirming {best.alternative.label(best.nearest)}"
            with collect_notes() as notes:
                has_answer = best.value is not None
                run = self._trials.confirmation(changes, [*joined], has_answer, best.critical)
            stand = [search.confirm(run.trials(name)) for name, search in joined.items()]
            if all(stand):
                return run, notes

    def describe(self) -> dict[str, Any]:
        """Return the contents of plan.json."""
        space, best = self._space, self._ranked[0]
        alternatives = [
            {
                "chosen": search.alternative.chosen,
                "value": search.value,
                "cost": search.cost(),
                "nearest": search.nearest,
                "confirmation": search.confirmation,
                "points": search.points(),
            }
            for search in self._ranked
        ]
        return alternatives[0] | {
            "parameter": space.options.parameter,
            "find": self._find,
            "between": (space.range.low, space.range.high),
            "minimize": space.minimize,
            "chosen": {} if best.value is None else best.alternative.chosen,
            "run": best.nearest,
            "replications": self._trials.replications,
            "alternatives": alternatives,
        }

    def _rank(self, search: AlternativeSearch) -> tuple[float, ...]:
        """Sort those with an answer by their cost, and after them the rest by their shortfall."""
        if (cost := search.cost()) is None or search.value is None:
            return 1, math.inf if search.nearest is None else search.shortfall(search.nearest)
        value = search.value if self._find == "least" else -search.value
        cost = value if self._space.minimize == self._space.options.parameter else cost
        # Of designs that cost the same, the best has the most room. Platforms keep their order.
        room = search.shortfall(search.value) if search.alternative.name else 0
        return 0, math.inf if math.isnan(cost) else float(f"{cost:.9g}"), value, room


def _identify_plan(space: SearchSpace) -> tuple[Identity, list[Cell]]:
    """Identify a plan's folder by the question, since the answer is not there at the start."""
    document = space.document
    cells = own = document.cells()
    for choices in {repr(one.choices): one.choices for one in space.alternatives}.values():
        with suppress(InputError):  # They may be valid only beside a value of the parameter.
            cells = cells + document.with_changes(choices).cells()
    whole = identify(document, cells)
    fingerprint = hashlib.sha256(f"plan {whole.fingerprint}".encode()).hexdigest()
    return replace(whole, cells=whole.cells[: len(own)], fingerprint=fingerprint), cells


def _open_finished(out: Path, identity: Identity) -> Plan | None:
    """Open the same plan, if the folder holds all of it."""
    with suppress(InputError):
        plan = Plan.open(out)
        if plan.run.manifest.fingerprint == identity.fingerprint:
            plan.run.check()
            return plan
    return None
