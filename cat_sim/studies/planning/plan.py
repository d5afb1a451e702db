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
from cat_sim.studies.planning.pace import Pace
from cat_sim.studies.planning.platform_trials import PlatformTrials, SavedLogs
from cat_sim.studies.planning.question import Question
from cat_sim.studies.planning.search import Search
from cat_sim.studies.planning.trials import DesignTrials, FolderRun, Miss, Reading, Trial, Trials
from cat_sim.studies.platform.task import Result
from cat_sim.studies.runner import Progress, Runner
from cat_sim.studies.workers import open_workers

_JOURNALLED = (
    *(Trial, Reading, Miss, TargetResult),
    *(Result, SavedLogs, AuditResult, Promise, ExposureCounts, Exposure),
)
_TRIALS_TO_THE_BOUNDARY = 10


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
    """All that the plan ran."""
    points: list[dict[str, Any]]
    """Each `value` tried, in order of size, whether it `met` them all, and its `targets`."""
    alternatives: list[dict[str, Any]]
    """The best first, each with its own `chosen`, `value`, `cost` and `points`."""

    @classmethod
    def open(cls, folder: Path) -> "Plan":
        run = RunFolder.open(folder)
        if (stored := read_plan(folder)) is None:
            raise InputError(f"{folder}: no plan.json here. Name a folder that a plan wrote.")
        stored.update(run=run, between=tuple(stored["between"]))
        return cls(**stored)

    def __str__(self) -> str:
        (low, high), fresh = self.between, self.confirmation
        if self.value is None or fresh is None:
            return f"No {self.parameter} between {low:g} and {high:g} meets the targets."
        chosen = ", ".join(
            f"the strategy {value}" if key == "name" else f"{key} = {value}"
            for key, value in self.chosen.items()
        )
        told = f"The {self.find} {self.parameter} that meets the targets is {self.value:g}"
        told += f", with {chosen}." if chosen else "."
        if self.value == (low if self.find == "least" else high):
            told += " That is the end of the range, so a wider one may do better."
        if fresh["risk"] is None:
            return told
        return (
            f"{told} A target was missed in {fresh['missed']} of {fresh['replications']} fresh "
            f"replications, which rules out a risk above {fresh['risk']:.1%}."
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
    """Search, confirm on fresh draws, and write that confirmation and plan.json into `out`.

    The same call goes on with a plan that was interrupted. A trial that fails raises `CellError`.
    """
    with collect_notes() as notes:
        question = Question.of(document)
    identity, cells = _identity(question)
    writer = RunWriter(out, identity, overwrite)
    writer.check_tables(["targets", "replications", "differences"])
    check_plan_file(out)
    if not overwrite and (finished := _finished(out, identity)):
        return finished
    with (
        writer.writing(),
        open_workers(jobs, scheduler, user_modules(cells)) as (workers, count),
        collect_notes(),  # Those of the search are about values that were only tried.
    ):
        kind = PlatformTrials if identity.study == "platform" else DesignTrials
        journal, pace = Journal(out, identity.fingerprint, _JOURNALLED), Pace(progress)
        trials = kind(question, Runner(workers, count), journal, pace)
        searches = [Search(question, one, trials, pace) for one in question.alternatives]
        find = _search_all(question, searches, trials, pace)
        ranked, run, notes_of_run = _confirm_best(question, searches, trials, pace, find)
        progress("Writing the tables", 1.0)
        writer.set_scenario(identify(run.document, run.document.cells()).scenario)
        run.save(writer)
        write_plan(out, _described(question, ranked, find, trials))
        writer.finish([*notes, *notes_of_run], {})
        remove_journal(out)
    return Plan.open(out)


def _search_all(question: Question, searches: list[Search], trials: Trials, pace: Pace) -> str:
    """Returns the direction, which turns if only the other end of the range meets the targets."""
    usual, scale, first = question.directions[0], question.scale, searches[0].alternative
    safe = scale.high if usual == "least" else scale.low
    effort = trials.effort(first.at(safe))
    each = _TRIALS_TO_THE_BOUNDARY + len(effort.screening)
    pace.expect(each * len(searches), effort.confirming)
    trials.prepare(first.at, safe, usual)

    def has_a_safe_end(find: str) -> bool:
        return any(search.meets_at_safe_end(find) for search in searches)

    find = next(filter(has_a_safe_end, question.directions), usual)
    for done, search in enumerate(searches):
        pace.expect(each * (len(searches) - done), effort.confirming)
        search.run(find)
    return find


def _confirm_best(
    question: Question, searches: list[Search], trials: Trials, pace: Pace, find: str
) -> tuple[list[Search], FolderRun, list[str]]:
    """Run the best alternative in full, until it holds. Returns all of them, the best first."""

    def standing(search: Search) -> tuple[float, ...]:
        if (cost := search.cost()) is None or search.value is None:
            return 1, math.inf if search.shown is None else search.shortfall(search.shown)
        value = search.value if find == "least" else -search.value
        cost = value if question.minimize == question.search.parameter else cost
        # Of designs that cost the same, the best has the most room. Platforms keep their order.
        room = search.shortfall(search.value) if search.alternative.name else 0
        return 0, math.inf if math.isnan(cost) else float(f"{cost:.9g}"), value, room

    while True:
        best, *others = ranked = sorted(searches, key=standing)
        if best.shown is None:
            refused = best.points()[-1]["refused"]
            raise question.document.error(("plan",), f"no value can be built: {refused}")
        # Each other strategy joins the run at its own best, if that changes nothing for the rest.
        shown, changes = {best.alternative.name: best}, best.alternative.at(best.shown)
        for search in (one for one in others if one.shown is not None):
            its = search.alternative.at(search.shown or 0)
            if search.alternative.name not in shown and its | changes == changes | its:
                shown[search.alternative.name], changes = search, changes | its
        pace.doing = f"Confirming {best.alternative.label(best.shown)}"
        with collect_notes() as notes:
            run = trials.for_folder(changes, [*shown], best.value is not None, best.suspects)
        stand = [search.confirm(run.trials(name)) for name, search in shown.items()]
        if all(stand):
            return ranked, run, notes


def _described(
    question: Question, ranked: list[Search], find: str, trials: Trials
) -> dict[str, Any]:
    alternatives = [
        {
            "chosen": search.alternative.chosen,
            "value": search.value,
            "cost": search.cost(),
            "nearest": search.shown,
            "confirmation": search.confirmation,
            "points": search.points(),
        }
        for search in ranked
    ]
    return alternatives[0] | {
        "parameter": question.search.parameter,
        "find": find,
        "between": (question.scale.low, question.scale.high),
        "minimize": question.minimize,
        "chosen": {} if ranked[0].value is None else ranked[0].alternative.chosen,
        "run": ranked[0].shown,
        "replications": trials.replications,
        "alternatives": alternatives,
    }


def _identity(question: Question) -> tuple[Identity, list[Cell]]:
    """A plan's folder is known by the question, since the answer is not there at the start."""
    document = question.document
    cells = own = document.cells()
    for choices in {repr(one.choices): one.choices for one in question.alternatives}.values():
        with suppress(InputError):  # It may be valid only beside a value of the parameter.
            cells = cells + document.with_changes(choices).cells()
    whole = identify(document, cells)
    fingerprint = hashlib.sha256(f"plan {whole.fingerprint}".encode()).hexdigest()
    return replace(whole, cells=whole.cells[: len(own)], fingerprint=fingerprint), cells


def _finished(out: Path, identity: Identity) -> Plan | None:
    """The same plan, if the folder holds all of it."""
    with suppress(InputError):
        plan = Plan.open(out)
        if plan.run.manifest.fingerprint == identity.fingerprint:
            plan.run.check()
            return plan
    return None
