"""The check that a user's own component keeps the promises on which the engine relies.

Each kind of component has a function here that tries it on one bank, and returns the first promise
that it breaks, or None.
"""

import copy
import pickle
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from cat_sim.arrays import NO_ITEM, Floats, Ints
from cat_sim.behaviors import BehavingStudents, needs_time
from cat_sim.config.populations import OwnStudents
from cat_sim.data.answers import Answers
from cat_sim.data.availability import Availability
from cat_sim.data.bank import Bank
from cat_sim.data.populations import SyntheticStudents
from cat_sim.data.synthetic import synthetic_bank, synthetic_dataset
from cat_sim.draws import Draws, StudentDraws
from cat_sim.engine import Strategy, picking, prepare_release, run_sessions
from cat_sim.errors import InputError, listing, note
from cat_sim.metrics import Metric
from cat_sim.metrics.tested import CohortScorer, Tested
from cat_sim.models.gdm import FittedGDM
from cat_sim.plugins import built_ins
from cat_sim.protocols import FirstStage, ItemRule, Population, StopRule, View, traits
from cat_sim.serving.workload.think_times import ThinkTimeModel
from cat_sim.tracking import IRT, Tracker, as_tracker

_T = TypeVar("_T")

_STUDENTS = np.arange(12)
_OTHER_BATCHES = (slice(None, None, -1), slice(-1, None), slice(None, None, 2))
"""Some of the students, in another order or in other company."""

_DEPENDS_ON_BATCH = "let a student's result depend on who else is in the batch. Work row by row."
_CHANGES_IN_TRANSIT = "changes when it is sent to another process. Keep its options in attributes."


class ConformanceError(AssertionError):
    """A component broke a promise. The message says which, and in what situation."""


def check_component(component: object, bank: Bank | None = None) -> None:
    """Test that a component of your own is safe to run.

    It must repeat its results, leave its input unchanged, treat each student on their own and
    survive being sent to another process. One that works with one concept, and raises an error
    with several, passes with a note.

    Args:
        component: An instance of a first stage, an item rule, a stop rule, a tracker or its model,
            a metric, a population or a behaviour.
        bank: The items to try it on, if it is made for your own. By default it is tried on made-up
            banks of one to four concepts, apart from those that its own `check` refuses.

    Raises:
        ConformanceError: With the first promise that it breaks.

    Example:
        >>> class Easiest:
        ...     def scores(self, view, draws):
        ...         return view.chance()
        >>> cat_sim.check_component(Easiest())
    """
    name = type(component).__name__
    checks, banks = _checks_for(component), _banks_for(component, bank)
    for one in banks:
        where = f"On {one.dimensions} concept{'s' * (one.dimensions > 1)}"
        for check in checks:
            try:
                problem = check(component, one)
            except Exception as error:
                problem = f"failed: {error if isinstance(error, InputError) else repr(error)}"
                if one is not banks[0] and banks[0].dimensions == 1:
                    note(f"{name} works with one concept only. With {one.dimensions} it {problem}")
                    return
                advice = " If it is made for your own items, pass their `bank`." * (bank is None)
                raise ConformanceError(f"{where}: {name} {problem}{advice}") from error
            if problem:
                raise ConformanceError(f"{where}: {name} {problem}")


def _checks_for(component: object) -> list[Callable[[Any, Bank], str | None]]:
    """Tell from a component's methods what kinds it is of."""
    by_method: dict[str, Callable[[Any, Bank], str | None]] = {
        **dict.fromkeys(("choose", "scores", "done"), _rule_fault),
        **dict.fromkeys(("fit", "prior"), _tracker_fault),
        "measure": _metric_fault,
        **dict.fromkeys(("draw", "cohort"), _population_fault),
        "respond": _behavior_fault,
    }
    checks = {one: None for key, one in by_method.items() if callable(getattr(component, key, 0))}
    if _population_fault in checks:  # It may be its own cohort, whose `respond` is no behaviour's.
        checks.pop(_behavior_fault, None)
    if isinstance(component, type) or not checks:
        raise ConformanceError(
            f"{component!r} is no first stage, item rule or stop rule, nor a tracker, a metric, a "
            "population or a behaviour. Pass an instance with one of the methods "
            f"{', '.join(by_method)}."
        )
    return list(checks)


def _banks_for(component: object, bank: Bank | None) -> list[Bank]:
    """Of the banks that the component's `check` accepts, take the fewest and most concepts."""
    made_up = (synthetic_bank(30, concepts, Draws(), 0.3) for concepts in (1, 2, 3, 4))
    accepted, check, refusal = [], traits(component).check, None
    for one in made_up if bank is None else [bank]:
        try:
            if callable(check):
                check(one)
            accepted.append(one)
        except ValueError as error:
            refusal = error
    if not accepted:
        raise ConformanceError(
            f"{type(component).__name__} refuses every bank that was tried ({refusal}). "
            "Pass one that it is made for as `bank`."
        )
    return accepted if len(accepted) == 1 else [accepted[0], accepted[-1]]


def _copy_by_pickle(value: _T) -> _T:
    """Copy a value as the runner does to send it to a worker."""
    return pickle.loads(cloudpickle.dumps(value))


# First stages, item rules and stop rules

_Call = Callable[[Any, View, StudentDraws], np.ndarray]


def _rule_fault(component: Any, bank: Bank) -> str | None:
    for situation, view in _situations(_tracker_for(component, bank)):
        for call in _calls(component):
            try:
                problem = _call_fault(component, call, view)
            except picking.BadResult as error:
                problem = error.problem
            if problem:
                return f"{problem} This was {situation}."
    return None


def _tracker_for(component: object, bank: Bank) -> Tracker:
    """Fit a built-in tracker that offers what the component needs."""
    needs = set(traits(component).needs)
    if needs <= IRT:
        return FittedGDM(bank)
    for model in built_ins()["model"].values():
        if needs <= getattr(model, "offers", set()):
            return _fit_tracker(model(), bank)
    raise InputError(f"no built-in tracker offers {listing(needs)}. Try it in a run.")


def _situations(tracker: Tracker) -> Iterator[tuple[str, View]]:
    generator, bank = Draws().generator("conformance"), tracker.bank
    order = generator.random((len(_STUDENTS), len(bank))).argsort(axis=1).astype(np.int32)
    asked = min(5, len(bank) - 1)
    ragged = np.where(np.tri(len(order), asked, dtype=bool), order[:, :asked], NO_ITEM)
    some = generator.random(order.shape) < 0.6
    for situation, items, allowed in (
        ("at the start of a test", order[:, :0], None),
        ("with some items closed to each student", order[:, :0], some),
        ("partway through a test", order[:, :asked], some),
        ("with pasts of different lengths", ragged, None),
        ("with one item left", order[:, :-1], None),
    ):
        correct = (generator.random(items.shape) < 0.5).astype(np.int8)
        belief, step = tracker.posterior(Answers.from_table(items, correct)), items.shape[1]
        yield (
            situation,
            View(bank, belief, items.copy(), correct, step, allowed, tracker, len(bank)),
        )


def _calls(component: object) -> Iterator[_Call]:
    """Yield each way in which the engine may call the component."""

    def available_scores(rule: ItemRule, view: View, draws: StudentDraws) -> Floats:
        return np.where(view.available, picking.checked_scores(rule, view, draws), 0)

    def bundles(k: int, stage: FirstStage, view: View, draws: StudentDraws) -> Ints:
        return picking.bundles(stage, view, k, draws)

    if isinstance(component, ItemRule):
        yield available_scores
    if isinstance(component, FirstStage):
        yield from (partial(bundles, k) for k in (1, 3, 7))
    if isinstance(component, StopRule):
        yield lambda stop, view, draws: picking.finished(stop, view)


def _call_fault(component: Any, call: _Call, view: View) -> str | None:
    same = partial(np.allclose, rtol=1e-9, atol=1e-12)

    def result(rows: slice = slice(None), of: Any = component, seed: int = 0) -> np.ndarray:
        return call(of, view.take(_STUDENTS[rows]), Draws(seed).of("selection", _STUDENTS[rows]))

    def arrays(view: View) -> list[np.ndarray]:
        parameters = [view.bank.slopes, view.bank.intercepts, view.belief.mean, view.belief.error]
        return [*parameters, view.items, view.correct, view.available]

    lent, draws = copy.deepcopy(view), Draws().of("selection", _STUDENTS)
    first = call(component, lent, draws)
    if not all(map(np.array_equal, arrays(view), arrays(lent))):
        return "changed the view that it was given. Work on a copy."
    if not same(first, result()):
        return "gave two results for one input. Keep no state, and take randomness from `draws`."
    if not all(same(first[rows], result(rows)) for rows in _OTHER_BATCHES):
        return _DEPENDS_ON_BATCH
    if not same(first, result(of=_copy_by_pickle(component))):
        return _CHANGES_IN_TRANSIT
    if not isinstance(component, ItemRule) or first.dtype != float:
        return None
    if traits(component).deterministic and not same(first, result(seed=1)):
        return "says that it is `deterministic`, and uses `draws`. Remove that attribute."
    if traits(component).search:
        allowed = Availability() if view.allowed is None else Availability(view.allowed, _STUDENTS)
        searched, scored = (
            picking.best_items(rule, view, allowed, draws)[0]
            for rule in (component, SimpleNamespace(scores=component.scores))
        )
        if not np.array_equal(searched, scored):
            return "picks another item than its highest score. Make `search` agree with `scores`."
    return None


# Trackers


def _fit_tracker(model: Any, bank: Bank) -> Tracker:
    """Fit a model to made-up answers, unless it is fitted already."""
    if isinstance(model, Tracker) and not hasattr(model, "fit"):
        return model
    return as_tracker(model.fit(synthetic_dataset(bank, 100, min(len(bank), 30), Draws()), Draws()))


def _tracker_fault(model: Any, bank: Bank) -> str | None:
    """Try a tracker on students who have given from none to five answers."""
    same = partial(np.allclose, rtol=1e-5, atol=1e-5)
    tracker, generator = _fit_tracker(model, bank), Draws().generator("conformance")
    pool = tracker.pool
    some = generator.random((len(_STUDENTS), len(pool))).argsort(axis=1)[:, :5]
    scores = generator.integers(pool.top_scores[some] + 1)
    items = np.where(np.tri(len(some), some.shape[1], -1, bool), some, NO_ITEM)
    answers, wanted = Answers.from_table(items, scores), Answers.from_table(some, 0 * scores)

    def outputs(posterior: Any, rows: Ints = _STUDENTS, of: Tracker = tracker) -> Floats:
        predicted = of.probabilities(posterior, wanted.take(rows)).reshape(len(rows), -1)
        return np.column_stack([posterior.mean, posterior.error, predicted])

    prior = tracker.prior(len(_STUDENTS))
    if not prior.mean.shape == prior.error.shape == (len(_STUDENTS), len(pool.concepts)):
        return (
            "gave a posterior of the wrong shape. Its `mean` and `error` are (students, concepts)."
        )
    before, posterior = outputs(prior), tracker.update(prior, answers)
    predicted = tracker.probabilities(posterior, wanted)
    if predicted.shape != (some.size, pool.top_scores.max() + 1):
        return "gave probabilities of the wrong shape. They have a column for each score, from 0."
    if not (predicted.min() >= 0 and np.allclose(predicted.sum(axis=1), 1)):
        return "gave probabilities that are negative or do not add up to 1. Correct them."
    if not np.isfinite(after := outputs(posterior)).all():
        return "gave an estimate or an error that is not finite. Correct it."
    if not same(before, outputs(prior)):
        return "changed the posterior that it was given. Return a new one from `update`."
    for rows in (_STUDENTS[::-1], _STUDENTS[3:4], np.array([5, 7, 5])):
        if not same(after[rows], outputs(posterior.take(rows), rows)):
            return "lost something in `take`. It must keep all that is known of those rows."
        if not same(after[rows], outputs(tracker.posterior(answers.take(rows)), rows)):
            return _DEPENDS_ON_BATCH
    stepped = prior
    for step in range(items.shape[1]):
        stepped = tracker.update(stepped, Answers.from_table(items[:, [step]], scores[:, [step]]))
    if not same(after, outputs(stepped)):
        return "gave another result for answers one by one than at once. Take them in order."
    copied = _copy_by_pickle(tracker)
    if not same(after, outputs(copied.posterior(answers), of=copied)):
        return "changes when it is sent to another process. Keep its parameters in attributes."
    return None


# Metrics


def _metric_fault(plugin: Any, bank: Bank) -> str | None:
    for length in (0, min(5, len(bank))):
        if problem := _metric_fault_after(length, plugin, bank):
            return f"{problem} This was after {length} items."
    return None


def _metric_fault_after(length: int, plugin: Any, bank: Bank) -> str | None:
    same = partial(np.allclose, rtol=1e-6, atol=1e-9, equal_nan=True)
    take_test = partial(_take_random_test, bank, length)

    def values(tested: Tested, of: Any = plugin) -> Floats:
        terms = tested.terms(Metric.of(of))
        assert terms is not None, "these students have all that a metric can need"
        sums, counts, *_ = terms.by_student()
        return sums / np.where(counts, counts, np.nan)

    def arrays(tested: Tested) -> list[np.ndarray]:
        return [tested.estimate, tested.standard_error, tested.ability, tested.asked.correct]

    first = values(lent := take_test())
    if not all(map(np.array_equal, arrays(lent), arrays(take_test()))):
        return "changed the arrays that it was given. Work on a copy."
    if not same(first, values(take_test())):
        return "gave two results for one input. Keep no state, and use no randomness."
    if not all(same(first[rows], values(take_test(rows))) for rows in _OTHER_BATCHES):
        return _DEPENDS_ON_BATCH
    if not same(first, values(take_test(), of=_copy_by_pickle(plugin))):
        return _CHANGES_IN_TRANSIT
    metric = Metric.of(plugin)
    shown, (least, most) = np.sqrt(first) if metric.root else first, metric.limits
    if (outside := (shown < least) | (shown > most)).any():
        return f"gave {shown[outside][0]:g}, which is outside its `limits`. Correct them."
    return None


def _take_random_test(bank: Bank, length: int, rows: slice = slice(None)) -> Tested:
    tracker, students = FittedGDM(bank), _STUDENTS[rows]
    population = SyntheticStudents(bank, len(_STUDENTS), Draws(), held_out=None, covariate=0.5)
    release = prepare_release(tracker, Strategy.model_validate({"then": "random"}), length=length)
    cohort = population.cohort(students)
    asked = run_sessions(release, cohort, Draws().of("selection", students)).answers()
    everyone = np.ones((len(students), bank.dimensions), bool)
    scorer = CohortScorer(cohort, students, bank, tracker, tracker)
    return Tested(scorer, asked, within_constraints=everyone[:, 0], passed_again=everyone)


# Populations


def _population_fault(plugin: Any, bank: Bank) -> str | None:
    population = OwnStudents.of(plugin).draw(bank, Draws())
    students = population.students[: len(_STUDENTS)]
    ask = partial(_ask_every_item, len(bank))
    first = ask(population, students)
    if len(set(population.ids(population.students))) < len(population.students):
        return "gives two students the same id. Make each one's differ."
    for again in (population, OwnStudents.of(plugin).draw(bank, Draws())):
        if not np.allclose(first, ask(again, students)):
            return "gave other students or answers the second time. Take randomness from `draws`."
    for rows in _OTHER_BATCHES:
        if not np.allclose(first[students[rows]], ask(population, students[rows])):
            return "let a student depend on who else is in the cohort. Key draws by the student."
    if not np.allclose(first, ask(population, students, times=2)):
        return (
            "answers otherwise once it has been asked before, so its cohort keeps state. Let an "
            "answer depend only on the student and the item."
        )
    if not np.allclose(first, ask(population, students, backwards=True)):
        return "let an answer depend on what else is asked with it. Key draws by the item too."
    if not np.allclose(first, ask(_copy_by_pickle(population), students)):
        return _CHANGES_IN_TRANSIT
    return None


def _ask_every_item(
    items: int, population: Population, students: Ints, backwards: bool = False, times: int = 1
) -> Floats:
    """Return a row for each student, with their score on each item (or -1) and their abilities.

    A cohort that has `respond` is also asked through that, which adds its scores and its seconds.
    """
    cohort, scores = population.cohort(students), np.full((len(students), items), -1.0)
    askable = np.ones(scores.shape, bool) if cohort.askable is None else cohort.askable
    rows, asked = (one[::-1].copy() if backwards else one for one in np.nonzero(askable))
    for _ in range(times):
        scores[rows, asked] = cohort.answer(rows, asked)
    tables = [scores] if cohort.abilities is None else [scores, cohort.abilities]
    if (respond := getattr(cohort, "respond", None)) is not None:
        responses = np.zeros((2, *scores.shape))
        responses[:, rows, asked] = respond(rows, asked, asked, 60.0 * asked)
        tables += [*responses]
    return np.hstack(tables)


# Behaviours

_BEHAVING_STUDENTS, _STEPS = np.arange(40), 60


def _behavior_fault(plugin: Any, bank: Bank) -> str | None:
    respond = partial(_respond_at_every_step, bank)
    first = respond(plugin)
    if not np.allclose(first, respond(plugin)):
        return (
            "gave other responses the second time. Take randomness from `draws`, and keep no "
            "state: a response has its `step` and `elapsed`."
        )
    if not all(np.allclose(first[rows], respond(plugin, rows)) for rows in _OTHER_BATCHES):
        return "let a response depend on who else responds. Treat each entry on its own."
    if not np.allclose(first, respond(plugin, backwards=True)):
        return "remembers earlier responses. Go by `step` and `elapsed`, and keep no state."
    if not (needs_time([plugin]) or np.allclose(first[:, 0], respond(plugin, seconds=0.0)[:, 0])):
        return "says `timed = False`, and yet its scores depend on the time. Remove that line."
    if not np.allclose(first, respond(_copy_by_pickle(plugin))):
        return _CHANGES_IN_TRANSIT
    return None


def _respond_at_every_step(
    bank: Bank,
    plugin: Any,
    batch: slice = slice(None),
    backwards: bool = False,
    seconds: float = 120.0,
) -> Floats:
    """Return (students, 2, steps) scores and times, when each earlier step took `seconds`.

    In each call of the behaviour, the students are at different steps, as they are in a test.
    """
    plain = SyntheticStudents(bank, len(_BEHAVING_STUDENTS), Draws())
    students, think_times = _BEHAVING_STUDENTS[batch], ThinkTimeModel.of(None, 0, None, Draws())
    cohort = BehavingStudents(plain, bank, Draws(), think_times, (plugin,)).cohort(students)
    found, rows = np.empty((len(students), 2, _STEPS)), np.arange(len(students))
    for turn in reversed(range(_STEPS)) if backwards else range(_STEPS):
        step = (turn + students) % _STEPS
        items = ((7 * step + students) % len(bank)).astype(np.int32)
        found[:, 0, turn], found[:, 1, turn] = cohort.respond(rows, items, step, seconds * step)
    return found
