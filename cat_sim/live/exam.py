"""A test as a function: from a student and all their answers to what comes next."""

import copy
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cat_sim.config.loading import Document
from cat_sim.config.new_items import NewItemsScenario
from cat_sim.config.platform import PlatformScenario
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.draws import StudentDraws
from cat_sim.engine import Release, Session, prepare_release
from cat_sim.errors import InputError
from cat_sim.live.scenario import first_task, single_test
from cat_sim.live.students import Students, covariate_names
from cat_sim.metrics.model_output import checked_mastery
from cat_sim.protocols import Diagnoser

Answer = tuple[str, int]
"""An item's id and its score."""
_Known = tuple[tuple[str, str], ...]
"""A student's covariates, as names and texts."""

_CACHE_BYTES = 200_000_000
_BYTES_A_SESSION = 4000


class _BehavingSession(Session):
    """With the draws that a platform's `Planner` gives to students with behaviours."""

    def _draws(self) -> StudentDraws:
        return super()._draws().fork(0)


class Exam:
    """A reply depends on its request alone. Recent sessions are kept only to save a replay."""

    def __init__(
        self,
        release: Release,
        seed: int = 0,
        diagnoser: Diagnoser | None = None,
        numbers: Mapping[str, int] | None = None,
        behaving: bool = False,
    ) -> None:
        """`numbers` gives a scenario's own students the draws that they have in its simulation."""
        self.release, self._seed, self._diagnoser = release, seed, diagnoser
        self._numbers, self._begin = numbers or {}, _BehavingSession if behaving else Session
        self._recent: OrderedDict[tuple[str, _Known, tuple[Answer, ...]], Session] = OrderedDict()
        self.covariates = covariate_names(release.tracker, diagnoser)
        """The names of those that the models use."""
        pool = release.tracker.pool
        self._room = _CACHE_BYTES // (_BYTES_A_SESSION + 8 * len(pool.concepts) ** 2)

    def reply(
        self, student: str, answers: Sequence[Answer], covariates: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The body of the reply to `/next`. A covariate of None is missing."""
        given = tuple(dict.fromkeys(answers))  # The same answer again changes nothing.
        values = sorted((covariates or {}).items())
        known = tuple((name, "" if value is None else str(value)) for name, value in values)
        session = self._session(student, known, given)
        if items := session.next_items():
            return {"done": False, "items": items}
        pool, mastery = self.release.tracker.pool, self._mastery(session, known, given).tolist()
        concepts = map(str, pool.concepts)
        return {"done": True, "items": [], "mastery": dict(zip(concepts, mastery, strict=True))}

    def warm_up(self) -> None:
        """Take one test, so that the first student does not wait for the compiler."""
        answers: list[Answer] = []
        while items := self.reply("", answers, dict.fromkeys(self.covariates))["items"]:
            answers += [(item, 0) for item in items]

    def _session(self, student: str, known: _Known, answers: tuple[Answer, ...]) -> Session:
        if len(answers) > (most := self.release.most_shown):
            raise InputError(f"this test has at most {most} items.", key="answers")
        seen = len(answers)
        while (session := self._recent.get((student, known, answers[:seen]))) is None and seen:
            seen -= 1
        if session is None:
            number = self._numbers.get(student, student)
            session = self._begin(self.release, number, self._seed, covariates=dict(known))
        elif seen < len(answers):
            session = copy.copy(session)
        for place in range(seen, len(answers)):
            try:
                session.answer(*answers[place])
            except InputError as error:
                raise error.under(f"answers.{place}") from None
        self._recent[student, known, answers] = session
        self._recent.move_to_end((student, known, answers))
        if len(self._recent) > self._room:
            self._recent.popitem(last=False)
        return session

    def _mastery(self, session: Session, known: _Known, answers: Sequence[Answer]) -> Any:
        if self._diagnoser is None:
            return session.mastery
        pool = self.release.tracker.pool
        answers = [answer for answer in answers if answer[0] in pool.position]  # No new item.
        items = pool.numbers([item for item, _ in answers], "item")
        scores = np.array([[score for _, score in answers]], np.int8)
        pairs = np.array(known, object)
        covariates = Attributes(pairs[:, 0], pairs[None, :, 1]) if known else None
        given = Answers.from_table(items[None, :], scores)
        return checked_mastery(self._diagnoser, given, len(pool.concepts), covariates)[0]


def open_exam(document: Document) -> Exam:
    """The first strategy's test. Where a study scores it at several lengths, it is the longest."""
    document = single_test(document)
    seed = document.cells()[0].scenario.seed
    if document.schema is NewItemsScenario:
        document = document.with_changes({"study": "cold_start", "k": [], "metrics": None})
    if document.schema is not PlatformScenario:
        task = first_task(document.with_changes({"folds": None}))
        return Exam(task.tests[-1][1], seed, task.scoring.diagnoser)
    task = first_task(document.with_changes({"keep": ["sessions"]}))  # Which needs the diagnoser.
    strategy, pilot = task.scenario.strategies[task.name], task.replication.pilot(task.truth)
    release = prepare_release(
        task.tracker, task.scenario.with_cut(strategy), draws=task.draws, pilot=pilot
    )
    numbers = {student: arrival for arrival, student in enumerate(Students.of(task).ids)}
    return Exam(release, seed, task.diagnoser, numbers, bool(task.scenario.students.behaviors))
