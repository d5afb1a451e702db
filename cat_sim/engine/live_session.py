"""One real student, item by item."""

import hashlib
import json
import threading
from collections.abc import Mapping
from itertools import takewhile
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cat_sim.arrays import Floats, cached_per_object
from cat_sim.data.answers import Answers
from cat_sim.data.attributes import Attributes
from cat_sim.data.readers.answers.model_coding import score_of
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine.batch import ending_names
from cat_sim.engine.pretest import Slots
from cat_sim.engine.release import Release
from cat_sim.engine.state import State
from cat_sim.engine.transitions import record, select, start
from cat_sim.errors import InputError, listing

FORMAT_VERSION = 1


class _Progress(NamedTuple):
    state: State
    scores: dict[int, int]
    """Item -> score, in the order given. Those that came before their turn are not in `state`."""
    slots: Slots | None

    @property
    def new_items(self) -> list[tuple[int, int, bool]]:
        """The place, the item and `alone` of each slot that is filled and not yet answered."""
        slots = zip(*(table[0].tolist() for table in self.slots or ()), strict=True)
        return [slot for slot in slots if slot[1] >= 0 and slot[1] not in self.scores]


class Session:
    """One student's test. It asks what a simulation would ask, and threads may share it.

    `student` is an id or a number. With `seed` it keys the student's draws: number i has those of
    row i in `administer`. `past` maps items to a returning student's earlier scores, and
    `covariates` maps column names to what is known of the student. Under a strategy with
    `pretest`, new items are offered and answered like any other, and move no estimate.
    """

    def __init__(
        self,
        release: Release,
        student: str | int = 0,
        seed: int = 0,
        *,
        past: Mapping[str, int] | None = None,
        covariates: Mapping[str, Any] | None = None,
    ) -> None:
        self.release, self.seed = release, int(seed)
        self.student = int(student) if isinstance(student, int | np.integer) else str(student)
        self._past = dict(self._checked(item, score) for item, score in (past or {}).items())
        self._covariates = {
            str(name): "" if value is None or value != value else str(value)
            for name, value in (covariates or {}).items()
        }
        known = None
        if self._covariates:
            names, values = zip(*self._covariates.items(), strict=True)
            known = Attributes(np.array(names, object), np.array([values], object))
        draws = self._draws()
        scored = {
            one: score for one, score in self._past.items() if one < len(release.tracker.pool)
        }
        state = start(release, draws, _one_student(scored), known)
        slots = release.pretester.empty_slots(draws) if release.pretester else None
        self._progress = self._selected(state, {}, slots)
        self._lock = threading.Lock()

    def _draws(self) -> StudentDraws:
        return Draws(self.seed).of("selection", np.array([_number(self.student)]))

    @property
    def done(self) -> bool:
        return not _on_offer(self._progress)

    @property
    def stopped_by(self) -> str | None:
        """`length`, `bank_exhausted` or the name of the stop rule, once the test is done."""
        ending = self._progress.state.offered[0, 0]
        return ending_names(self.release)[-ending] if self.done else None

    @property
    def estimate(self) -> Floats:
        """An entry for each concept."""
        return self._posterior().mean[0].copy()

    @property
    def standard_error(self) -> Floats:
        return self._posterior().error[0].copy()

    @property
    def mastery(self) -> Floats:
        """An entry between 0 and 1 for each concept."""
        return self.release.tracker.mastery_from(self._posterior())[0]

    def next_items(self) -> list[str]:
        """The ids of the items on offer, in order. They may be answered in any order."""
        return self._ids(_on_offer(self._progress))

    def answer(self, item: str, score: int) -> None:
        """Record a score, from 0 up. Giving the same answer again changes nothing."""
        number, score = self._checked(item, score)
        with self._lock:
            _, scores, _ = progress = self._progress
            if number in scores:
                if scores[number] == score:
                    return
                raise InputError(
                    f"item {item} already has the score {scores[number]}, and it cannot become "
                    f"{score}. Go on with the items on offer."
                )
            if number not in (offered := _on_offer(progress)):
                cure = f"Answer {listing(self._ids(offered))}." if offered else "The test is over."
                raise InputError(f"item {item} is not on offer. {cure}")
            scores = {**scores, number: score}
            progress = progress._replace(scores=scores)
            # A stage is not over while a new item of it is unanswered.
            while (due := int(progress.state.offered[0, 0])) in scores and not progress.new_items:
                state = record(progress.state, np.array([scores[due]], np.int8))
                progress = self._selected(state, scores, progress.slots)
            self._progress = progress

    def respond(self, item: str, response: object) -> None:
        """Record an answer as the model's own files had it: a rating, a word or a chosen option.

        The model's coding, such as `lowest_score`, `reverse` or `key`, turns it into a score.
        """
        self.answer(item, score_of(self.release.tracker.pool.whole, str(item), response))

    def to_json(self) -> str:
        """All that `from_json` needs, besides the release."""
        answers, past = self._progress.scores, self._past
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "bank": _fingerprint(self.release),
                "student": self.student,
                "seed": self.seed,
                "covariates": self._covariates,
                "past": list(zip(self._ids([*past]), past.values(), strict=True)),
                "answers": list(zip(self._ids([*answers]), answers.values(), strict=True)),
            }
        )

    @classmethod
    def from_json(cls, release: Release, text: str | bytes) -> "Session":
        """The session that `to_json` described, under the release that it was started with."""
        try:
            saved = json.loads(text)
            if (version := int(saved["format_version"])) <= FORMAT_VERSION:
                known = {"past": dict(saved["past"]), "covariates": dict(saved["covariates"])}
                bank, answers = saved["bank"], dict(saved["answers"])
                student, seed = saved["student"], int(saved["seed"])
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise InputError(
                "the saved session is cut off or damaged. Give the whole text that `to_json` wrote."
            ) from error
        if version > FORMAT_VERSION:
            raise InputError(
                f"the session was saved by a newer cat-sim, in format {version}. Upgrade cat-sim."
            )
        cure = "Open it with the release that it was started with."
        if bank != _fingerprint(release):
            raise InputError(f"the saved session was taken on other items or parameters. {cure}")
        session = cls(release, student, seed, **known)
        try:
            for item, score in answers.items():
                session.answer(item, score)
        except InputError as error:
            raise InputError(f"this release would not have given the saved test. {cure}") from error
        return session

    def _selected(self, state: State, scores: dict[int, int], slots: Slots | None) -> _Progress:
        state, offer = select(self.release, state)
        if slots and (pretester := self.release.pretester) and offer.opens[0]:
            slots = pretester.filled(slots, state, np.zeros(1, int), state.draws, None)
        return _Progress(state, scores, slots)

    def _checked(self, item: object, score: Any) -> tuple[int, int]:
        pool = self.release.tracker.pool.whole
        number = int(pool.numbers([str(item)], "item")[0])
        top = int(pool.top_scores[number])
        if not isinstance(score, Real | np.bool_) or score not in range(top + 1):
            other = ", or give the answer itself as a response" if pool.coding else ""
            raise InputError(
                f"item {item} cannot have the score {score!r}. Give a whole number from 0 to "
                f"{top}{other}."
            )
        return number, int(float(score))

    def _ids(self, numbers: list[int]) -> list[str]:
        return [str(self.release.tracker.pool.whole.items[number]) for number in numbers]

    def _posterior(self) -> Any:
        tracker, (state, scores, _) = self.release.tracker, self._progress
        posterior = state.informed(tracker).posterior
        if early := {item: scores[item] for item in state.offered[0].tolist() if item in scores}:
            posterior = tracker.update(posterior, _one_student(early))
        return tracker.reported(posterior)


def _on_offer(progress: _Progress) -> list[int]:
    state, new = progress.state, progress.new_items
    if alone := [item for _, item, is_alone in new if is_alone]:
        return alone[:1]
    stage = [*takewhile(lambda item: item >= 0, state.offered[0].tolist())]
    for place, item, _ in reversed(new):
        stage.insert(place - state.step, item)
    return [item for item in stage if item not in progress.scores]


def _one_student(scores: dict[int, int]) -> Answers:
    return Answers(np.array([0, len(scores)]), np.array([*scores]), np.array([*scores.values()]))


def _number(student: str | int) -> int:
    if isinstance(student, int) and 0 <= student < 2**62:
        return student
    digest = hashlib.blake2b(json.dumps(student).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 2


@cached_per_object
def _fingerprint(release: Release) -> str:
    bank = release.tracker.bank
    digest = hashlib.sha256(json.dumps([str(item) for item in bank.items]).encode())
    for numbers in (bank.slopes, np.nan_to_num(bank.steps), bank.lower, bank.upper):
        digest.update(numbers.astype("<f4").tobytes())
    if release.pretester:
        digest.update(json.dumps([str(item) for item in release.pretester.bank.items]).encode())
    return digest.hexdigest()[:16]
