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
from cat_sim.engine import Release, Session
from cat_sim.errors import InputError
from cat_sim.live.scenario import covariate_names, first_task, release_of, single_test, students_of
from cat_sim.metrics.model_output import checked_mastery
from cat_sim.protocols import Diagnoser

Answer = tuple[str, int]
"""An item's id and its score."""
_Covariates = tuple[tuple[str, str], ...]
"""A student's covariates, as names and texts."""

_CACHE_BYTES = 200_000_000
_BYTES_A_SESSION = 4000


class _BehavingSession(Session):
    """A session with the draws that a simulated platform gives to students with behaviours."""

    def _draws(self) -> StudentDraws:
        return super()._draws().fork(0)


class Exam:
    """Answers the requests of `cat-sim serve`.

    A reply depends on its request alone. Recent sessions are cached only to save replaying their
    answers. `numbers` maps a scenario's own students to their arrival numbers, which give them the
    draws that they have in its simulation.
    """

    def __init__(
        self,
        release: Release,
        seed: int = 0,
        diagnoser: Diagnoser | None = None,
        numbers: Mapping[str, int] | None = None,
        behaving: bool = False,
    ) -> None:
        self.release, self._seed, self._diagnoser = release, seed, diagnoser
        self._numbers, self._session_class = (
            numbers or {},
            _BehavingSession if behaving else Session,
        )
        self._cache: OrderedDict[tuple[str, _Covariates, tuple[Answer, ...]], Session] = (
            OrderedDict()
        )
        self.covariates = covariate_names(release.tracker, diagnoser)
        """The names of the covariates that the models use."""
        pool = release.tracker.pool
        self._cache_size = _CACHE_BYTES // (_BYTES_A_SESSION + 8 * len(pool.concepts) ** 2)

    def reply(
        self, student: str, answers: Sequence[Answer], covariates: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return the body of the reply to `/next`. A covariate of None is missing."""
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

    def _session(self, student: str, known: _Covariates, answers: tuple[Answer, ...]) -> Session:
        """Replay the answers, from the longest beginning of them that is in the cache."""
        if len(answers) > (most := self.release.most_shown):
            raise InputError(f"this test has at most {most} items.", key="answers")
        seen = len(answers)
        while (session := self._cache.get((student, known, answers[:seen]))) is None and seen:
            seen -= 1
        if session is None:
            number = self._numbers.get(student, student)
            session = self._session_class(self.release, number, self._seed, covariates=dict(known))
        elif seen < len(answers):
            session = copy.copy(session)
        for place in range(seen, len(answers)):
            try:
                session.answer(*answers[place])
            except InputError as error:
                raise error.under(f"answers.{place}") from None
        self._cache[student, known, answers] = session
        self._cache.move_to_end((student, known, answers))
        if len(self._cache) > self._cache_size:
            self._cache.popitem(last=False)
        return session

    def _mastery(self, session: Session, known: _Covariates, answers: Sequence[Answer]) -> Any:
        if self._diagnoser is None:
            return session.mastery
        pool = self.release.tracker.pool
        answers = [answer for answer in answers if answer[0] in pool.position]  # No pretest item.
        items = pool.numbers([item for item, _ in answers], "item")
        scores = np.array([[score for _, score in answers]], np.int8)
        pairs = np.array(known, object)
        covariates = Attributes(pairs[:, 0], pairs[None, :, 1]) if known else None
        given = Answers.from_table(items[None, :], scores)
        return checked_mastery(self._diagnoser, given, len(pool.concepts), covariates)[0]


def open_exam(document: Document) -> Exam:
    """Open a scenario's first test, at the longest of the lengths at which it is scored."""
    document = single_test(document)
    seed = document.cells()[0].scenario.seed
    if document.schema is NewItemsScenario:
        document = document.with_changes({"study": "cold_start", "k": [], "metrics": None})
    if document.schema is not PlatformScenario:
        task = first_task(document.with_changes({"folds": None}))
        return Exam(task.tests[-1][1], seed, task.scoring.diagnoser)
    task = first_task(document.with_changes({"keep": ["sessions"]}))  # So its diagnoser is fitted.
    numbers = {student: arrival for arrival, student in enumerate(students_of(task).ids)}
    behaving = bool(task.scenario.students.behaviors)
    return Exam(release_of(task), seed, task.diagnoser, numbers, behaving)
