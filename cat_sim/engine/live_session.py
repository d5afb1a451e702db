"""The test of one real student, which can be saved and resumed."""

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
from cat_sim.engine.pretest import Slots
from cat_sim.engine.records import stop_names
from cat_sim.engine.release import Release
from cat_sim.engine.state import State
from cat_sim.engine.transitions import record, select, start
from cat_sim.errors import InputError, listing

FORMAT_VERSION = 1


class _Progress(NamedTuple):
    """All of a session that changes. It is replaced as a whole, so readers need no lock."""

    state: State
    scores: dict[int, int]
    """Item -> score, in the order given. An answer enters `state` only when its turn comes."""
    slots: Slots | None

    def pending_slots(self) -> list[tuple[int, int, bool]]:
        """List the place, the item and `alone` of each slot that is filled and not yet answered."""
        slots = zip(*(table[0].tolist() for table in self.slots or ()), strict=True)
        return [slot for slot in slots if slot[1] >= 0 and slot[1] not in self.scores]

    def on_offer(self) -> list[int]:
        pending = self.pending_slots()
        if alone := [item for _, item, is_alone in pending if is_alone]:
            return alone[:1]
        stage = [*takewhile(lambda item: item >= 0, self.state.offered[0].tolist())]
        for place, item, _ in reversed(pending):
            stage.insert(place - self.state.step, item)
        return [item for item in stage if item not in self.scores]


class Session:
    """One real student's test, item by item. It asks what a simulation would ask.

    Threads may share a session. Under a strategy with `pretest`, new items are offered and answered
    like any other, and move no estimate.

    Args:
        release: What gives the test, from `prepare_release` or `load_release`.
        student: The student's id or number. With `seed`, it decides their random draws. Number i
            has the draws of row i in `administer`.
        seed: The seed of the draws.
        past: A returning student's earlier scores, by item id. Such a student skips the first
            stage, and is not asked these items again.
        covariates: What is known of the student, by column name, for a model with covariates.

    Raises:
        InputError: `past` has an item or a score that the release does not know.

    Example:
        >>> bank = cat_sim.Bank.of(np.ones(5), [2, 1, 0, -1, -2], items=list("ABCDE"))
        >>> strategy = cat_sim.Strategy(then="max_info", stop={"length": 2})
        >>> release = cat_sim.prepare_release(cat_sim.GDM().using(bank), strategy)
        >>> session = cat_sim.Session(release, student="ann")
        >>> session.next_items()
        ['C']
        >>> session.answer("C", 1)
        >>> session = cat_sim.Session.from_json(release, session.to_json())
        >>> session.next_items()
        ['D']
        >>> session.answer("D", 0)
        >>> session.done, session.stopped_by, session.estimate.round(2)
        (True, 'length', array([0.16]))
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
        self._past = dict(self._parse_answer(item, score) for item, score in (past or {}).items())
        self._covariates = {
            str(name): "" if value is None or value != value else str(value)
            for name, value in (covariates or {}).items()
        }
        known = None
        if self._covariates:
            names, values = zip(*self._covariates.items(), strict=True)
            known = Attributes(np.array(names, object), np.array([values], object))
        draws, first_new = self._draws(), len(release.tracker.pool)
        scored = {item: score for item, score in self._past.items() if item < first_new}
        state = start(release, draws, _answers_of_one(scored), known)
        slots = release.pretester.empty_slots(draws) if release.pretester else None
        self._progress = self._select(state, {}, slots)
        self._lock = threading.Lock()

    @property
    def done(self) -> bool:
        """Whether the test is over."""
        return not self._progress.on_offer()

    @property
    def stopped_by(self) -> str | None:
        """`length`, `bank_exhausted` or the name of the stop rule. None until the test is over."""
        reason = self._progress.state.offered[0, 0]
        return stop_names(self.release.strategy)[-reason] if self.done else None

    @property
    def estimate(self) -> Floats:
        """The (concepts,) estimates from the answers so far, on the tracker's scale."""
        return self._posterior().mean[0].copy()

    @property
    def standard_error(self) -> Floats:
        """The (concepts,) standard errors of `estimate`."""
        return self._posterior().error[0].copy()

    @property
    def mastery(self) -> Floats:
        """The (concepts,) mastery from the answers so far, between 0 and 1."""
        return self.release.tracker.mastery_from(self._posterior())[0]

    def next_items(self) -> list[str]:
        """List the items on offer, which may be answered in any order.

        Returns:
            Their ids, in the order in which to show them. There are several in a first stage, a
            passage or a module, and none once the test is over.
        """
        return self._ids(self._progress.on_offer())

    def answer(self, item: str, score: int) -> None:
        """Record the score on an item on offer. Giving the same answer again changes nothing.

        Args:
            item: The item's id.
            score: A whole number from 0 to the item's top score: 1 for right and 0 for wrong.

        Raises:
            InputError: The item is not on offer, already has another score, or cannot have this.
        """
        number, score = self._parse_answer(item, score)
        with self._lock:
            _, scores, _ = progress = self._progress
            if number in scores:
                if scores[number] == score:
                    return
                raise InputError(
                    f"item {item} already has the score {scores[number]}, and it cannot become "
                    f"{score}. Go on with the items on offer."
                )
            if number not in (offered := progress.on_offer()):
                advice = (
                    f"Answer {listing(self._ids(offered))}." if offered else "The test is over."
                )
                raise InputError(f"item {item} is not on offer. {advice}")
            scores = {**scores, number: score}
            progress = progress._replace(scores=scores)
            while (due := int(progress.state.offered[0, 0])) in scores:
                if progress.pending_slots():  # A stage goes on while a new item is unanswered.
                    break
                state = record(progress.state, np.array([scores[due]], np.int8))
                progress = self._select(state, scores, progress.slots)
            self._progress = progress

    def respond(self, item: str, response: object) -> None:
        """Record an answer in the form that the model's own files had, in place of a score.

        Args:
            item: The item's id.
            response: A rating, a word or a chosen option. The model's coding, such as
                `lowest_score`, `reverse` or `key`, turns it into a score.

        Raises:
            InputError: The coding does not know this response, or `answer` refuses its score.
        """
        self.answer(item, score_of(self.release.tracker.pool.including_new, str(item), response))

    def to_json(self) -> str:
        """Save the session.

        Returns:
            JSON text with all that `from_json` needs, besides the release.
        """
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
        """Resume a saved session, by replaying its answers.

        Args:
            release: The release that the session was started with.
            text: What `to_json` returned.

        Returns:
            The session as it was when it was saved.

        Raises:
            InputError: The text is damaged, or this release would not have given that test.
        """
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
        advice = "Open it with the release that it was started with."
        if bank != _fingerprint(release):
            raise InputError(f"the saved session was taken on other items or parameters. {advice}")
        session = cls(release, student, seed, **known)
        try:
            for item, score in answers.items():
                session.answer(item, score)
        except InputError as error:
            raise InputError(
                f"this release would not have given the saved test. {advice}"
            ) from error
        return session

    def _draws(self) -> StudentDraws:
        """Return the student's draws for selection. `cat-sim serve` overrides this."""
        return Draws(self.seed).of("selection", np.array([_student_number(self.student)]))

    def _select(self, state: State, scores: dict[int, int], slots: Slots | None) -> _Progress:
        state, offer = select(self.release, state)
        if slots and (pretester := self.release.pretester) and offer.opens[0]:
            slots = pretester.fill(slots, state, np.zeros(1, int), state.draws, None)
        return _Progress(state, scores, slots)

    def _parse_answer(self, item: object, score: Any) -> tuple[int, int]:
        """Turn an item's id into its number, and check its score."""
        pool = self.release.tracker.pool.including_new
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
        return [str(self.release.tracker.pool.including_new.items[number]) for number in numbers]

    def _posterior(self) -> Any:
        tracker, (state, scores, _) = self.release.tracker, self._progress
        posterior = state.update_posterior(tracker).posterior
        if early := {item: scores[item] for item in state.offered[0].tolist() if item in scores}:
            posterior = tracker.update(posterior, _answers_of_one(early))
        return tracker.reported(posterior)


def _answers_of_one(scores: dict[int, int]) -> Answers:
    return Answers(np.array([0, len(scores)]), np.array([*scores]), np.array([*scores.values()]))


def _student_number(student: str | int) -> int:
    """Turn an id into the number that keys the student's draws."""
    if isinstance(student, int) and 0 <= student < 2**62:
        return student
    digest = hashlib.blake2b(json.dumps(student).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 2


@cached_per_object
def _fingerprint(release: Release) -> str:
    """Hash the release's items and parameters, so that a session is resumed only on the same."""
    bank = release.tracker.bank
    digest = hashlib.sha256(json.dumps([str(item) for item in bank.items]).encode())
    for numbers in (bank.slopes, np.nan_to_num(bank.steps), bank.lower, bank.upper):
        digest.update(numbers.astype("<f4").tobytes())
    if release.pretester:
        digest.update(json.dumps([str(item) for item in release.pretester.bank.items]).encode())
    return digest.hexdigest()[:16]
