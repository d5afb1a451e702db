"""Each behaviour, and the clock, against a few lines of NumPy."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import ks_2samp

import cat_sim
from cat_sim import ConformanceError, Draws, InputError, check_component
from cat_sim.data.bank import Bank
from cat_sim.plugins import built_ins
from tests.examples import figure

STUDENTS, LENGTH = 4000, 8
SLOPES, INTERCEPTS = np.linspace(0.8, 2, 12), np.linspace(-1.5, 1.5, 12)
FORM = {"first": {"use": "fixed", "items": list("abcdefgh"), "order": "listed"}}


@pytest.fixture(params=[1, 3], ids=["right or wrong", "graded"])
def sit(request, tmp_path, no_report):
    """Gives a fixed form's tables, and the expected scores at any abilities."""
    top = request.param
    steps = INTERCEPTS[:, None] - np.arange(top) + (top - 1) / 2
    header = "item,a1," + ("d" if top == 1 else "d1,d2,d3")
    rows = zip("abcdefghijkl", SLOPES, *steps.T, strict=True)
    bank = tmp_path / "bank.csv"
    bank.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))

    def run(*behaviors, strategy=FORM | {"stop": {"length": LENGTH}}, **keys):
        population = {"use": "synthetic", "students": STUDENTS, "behaviors": list(behaviors)}
        scenario = {"study": "cold_start", "data": {"bank": str(bank)}, "population": population}
        return Taken(cat_sim.run(scenario | {"strategies": {"x": strategy}} | keys))

    def expected(abilities):
        logits = (abilities * SLOPES[:LENGTH])[:, :, None] + steps[:LENGTH]
        return expit(logits).sum(axis=2)

    run.top, run.expected = top, expected
    return run


class Taken:
    def __init__(self, result):
        self.result, self.sessions = result, result.table("sessions")
        self.ability = self.sessions["ability.concept1"].to_numpy()[:, None]
        self._answers = result.table("answers").astype({"student": str, "item": str})

    def __getitem__(self, column):
        table = self._answers.pivot(index="student", columns="step", values=column)
        return table.reindex(self.sessions["student"]).to_numpy()

    def has(self, behavior):
        return self.sessions[f"behavior.{behavior}"].to_numpy()


def test_slips_and_known_items_change_those_scores_of_those_students_and_no_other(sit):
    plain = sit()
    taken = sit(
        {"use": "early_slips", "items": 2, "share": 0.3},
        {"use": "preknowledge", "items": ["b", "f", "l"], "share": 0.5},
    )
    slips, knows, due = taken.has("early_slips"), taken.has("preknowledge"), plain["score"].copy()
    due[slips, :2] = 0
    due[np.ix_(knows, [1, 5])] = sit.top
    assert (taken["score"] == due).all()
    shares = slips.mean(), knows.mean(), (slips & knows).mean()
    assert shares == pytest.approx((0.3, 0.5, 0.15), abs=0.025)
    errors = taken.sessions["estimate.concept1"] - taken.ability[:, 0]
    groups = taken.result.table("by_group").query("group == 'early_slips'")
    for value, who in (("with", slips), ("without", ~slips)):
        rows = groups[groups["value"] == value]
        assert figure(rows, "x", "bias") == pytest.approx(errors[who].mean())
        assert figure(rows, "x", "rmse", column="n") == who.sum()


def test_fatigue_takes_ability_with_each_item_answered(sit):
    plain, taken = sit(), sit({"use": "fatigue", "drop": 0.25})
    due = sit.expected(taken.ability - 0.25 * np.arange(LENGTH))
    assert taken["score"].mean(axis=0) == pytest.approx(due.mean(axis=0), abs=0.025 * sit.top)
    assert (taken["score"][:, 0] == plain["score"][:, 0]).all()
    assert (taken["score"] <= plain["score"]).all()


def test_guesses_begin_at_a_time_and_a_test_ends_at_its_limit(sit):
    think = {"use": "lognormal", "median": 50, "sigma": 0.5, "student_sigma": 0.3}
    plain = sit(think_time=think)
    rng = np.random.default_rng(0)
    logs = 0.5 * rng.normal(size=(STUDENTS, LENGTH)) + 0.3 * rng.normal(size=(STUDENTS, 1))
    assert ks_2samp(plain["elapsed"][:, -1], (50 * np.exp(logs)).sum(axis=1)).pvalue > 0.01

    guessing = {"use": "rapid_guessing", "after": "4min", "chance": 0.2, "share": 0.5}
    whole = sit(guessing, think_time=think)
    began = np.pad(plain["elapsed"], ((0, 0), (1, 0)))
    guessed = whole.has("rapid_guessing")[:, None] & (began[:, :-1] >= 240)
    seconds, scores = np.diff(whole["elapsed"], prepend=0), whole["score"]
    assert seconds[~guessed] == pytest.approx(np.diff(began)[~guessed])
    assert (scores[~guessed] == plain["score"][~guessed]).all()
    assert ((seconds[guessed] >= 1) & (seconds[guessed] <= 2)).all()
    assert set(scores[guessed]) == {0, sit.top}
    assert scores[guessed].mean() / sit.top == pytest.approx(0.2, abs=0.015)

    cut = sit(guessing, think_time=think, time_limit="5min", k=[3, LENGTH])
    in_time = whole["elapsed"] <= 300
    assert np.array_equal(cut["score"], np.where(in_time, scores, np.nan), equal_nan=True)
    assert ((cut.sessions["stopped_by"] == "time_limit") == ~in_time[:, -1]).all()
    for k in (3, LENGTH):
        found = [figure(cut.result.summary, "x", name, k) for name in ("out_of_time", "test_time")]
        due = 1 - in_time[:, k - 1].mean(), np.minimum(whole["elapsed"][:, k - 1], 300).mean()
        assert found == pytest.approx(due)
    three = sit(guessing, think_time=think, strategy=FORM | {"stop": {"length": 3}})
    ours, theirs = (one.sessions["estimate.concept1"] for one in (cut, three))
    assert (short := cut.sessions["length"] == 3).any()
    assert ours[short].to_numpy() == pytest.approx(theirs[short].to_numpy(), abs=1e-5)


def test_a_student_knows_the_items_of_sources_of_their_own(sit):
    # These students know nothing else, and each source saw 3 random items of the 12.
    strategy = {"then": "random", "stop": {"length": 3}}
    population = {"use": "synthetic", "students": STUDENTS, "grid": [-30]}
    population["behaviors"] = [{"use": "preknowledge", "sources": 2}]
    taken = sit(strategy=strategy, population=population)
    assert set(taken["score"].flat) == {0, sit.top}
    for item in "al":
        known = taken["correct"][taken["item"] == item].mean()
        assert known == pytest.approx(1 - 0.75**2, abs=0.07)


class Careless:
    def __init__(self, chance=0.5):
        self.chance = chance

    def respond(self, response, draws):
        slips = (draws.uniform(1)[:, 0] < self.chance) & (response.score > 0)
        return response.scoring(response.score - 1, slips).lasting(response.seconds / 2)


def test_a_users_behaviour_gets_a_share_that_it_never_asked_for(sit):
    plain = sit(think_time=10)
    taken = sit({"use": f"{__name__}:Careless", "chance": 1, "share": 0.4}, think_time=10)
    has = taken.has("Careless")
    assert has.mean() == pytest.approx(0.4, abs=0.03)
    assert (taken["score"] == np.maximum(plain["score"] - has[:, None], 0)).all()
    assert (taken.sessions["seconds"] == np.where(has, 40, 80)).all()


OPTIONS = {"rapid_guessing": {"after": 600}, "preknowledge": {"items": ["1", "2"]}}


def test_sound_behaviours_conform():
    ours = [cls(**OPTIONS.get(name, {})) for name, cls in built_ins()["behavior"].items()]
    graded = Bank.of(np.ones((5, 1)), np.zeros(5))
    for behavior in (*ours, Careless()):
        assert check_component(behavior) is check_component(behavior, graded) is None


class Faulty:
    timed = False

    def __init__(self, change):
        self.change, self.calls = change, 0

    def respond(self, response, draws):
        self.calls += 1
        return self.change(response, self.calls)


@pytest.mark.parametrize(
    "change, fault",
    [
        (lambda one, _: one.scoring(0, np.random.default_rng().random(len(one)) < 0.5), "second"),
        (lambda one, calls: one.weakened(0.1 * calls), "keep no state"),
        (lambda one, _: one.scoring(0, one.step > one.step.mean()), "who else"),
        (lambda one, _: one.scoring(0, one.elapsed > 60), "timed = False"),
        (lambda one, _: one.scoring(one.top + 1), "whole scores"),
        (lambda one, _: one.scoring(0, one.step[:, None] > 3), "flat array"),
        (lambda one, _: one.lasting(-1), "0 seconds or more"),
        (lambda one, _: one.seconds.fill(0), "read-only"),
        (lambda one, _: one.score, "must return the response"),
    ],
)
def test_the_check_names_a_behaviours_fault(change, fault):
    with pytest.raises(ConformanceError, match=fault):
        check_component(Faulty(change))


class Plain:
    """Right on the even items, whoever they are."""

    students = np.arange(30)

    def cohort(self, students):
        return self

    def answer(self, rows, items):
        return 1 - items % 2


class Slowing(Plain):
    def respond(self, rows, items, step, elapsed):
        return (elapsed < 5).astype(int), step + 1.0


class Drawn:
    def draw(self, bank, draws):
        return cat_sim.SyntheticStudents.of(bank, np.full(30, 30.0), Draws())


@pytest.mark.parametrize(
    "use, behaviors, scores, seconds",
    [
        ("Plain", ["early_slips"], [0, 0, 1, 0, 1], 50),
        ("Slowing", [], [1, 1, 1, 0, 0], 15),
        ("Slowing", [{"use": "early_slips", "items": 1}], [0, 1, 1, 0, 0], 15),
        ("Drawn", [{"use": "fatigue", "drop": 20}], [1, 1, 0, 0, 0], 50),
    ],
)
def test_a_users_population_responds_and_behaves(use, behaviors, scores, seconds):
    result = cat_sim.run(_own(use, behaviors))
    assert (result.table("answers")["score"] == scores * 30).all()
    assert (result.table("sessions")["seconds"] == seconds).all()
    assert cat_sim.run(result.folder / "scenario.yaml").summary.equals(result.summary)
    assert check_component(globals()[use]()) is None


def test_students_without_an_ability_to_lose_refuse_fatigue():
    with pytest.raises(InputError, match=r"population\.behaviors: .*answer_weakened"):
        cat_sim.run(_own("Plain", ["fatigue"]))


def _own(use, behaviors):
    form = {"use": "fixed", "items": [1, 2, 3, 4, 5], "order": "listed"}
    return {
        "study": "cold_start",
        "data": {"bank": {"items": 10}},
        "population": {"use": f"{__name__}:{use}", "behaviors": behaviors},
        "think_time": 10,
        "strategies": {"x": {"first": form, "stop": {"length": 5}}},
    }
