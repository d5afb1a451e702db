import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from cat_sim import (
    Draws,
    InputError,
    Session,
    Strategy,
    SyntheticStudents,
    administer,
    load_release,
    prepare_release,
    save_release,
)
from cat_sim.data.attributes import Attributes
from cat_sim.data.bank import Bank
from cat_sim.models.gdm import FittedGDM
from tests.examples import bank_of
from tests.pinned import HYBRID, STRATEGIES

AREAS = Attributes(np.array(["area"], object), np.array([*"abc" * 20], object)[:, None])
BANK = replace(bank_of(60, 2), attributes=AREAS)
BALANCED = {"balance": {"by": "area", "shares": {"a": 0.5, "b": 0.25, "c": 0.25}}}
EVERY = STRATEGIES | {
    "balanced": {**HYBRID, **BALANCED},
    "banded": {"then": "t_rule", "exposure": {"max": 0.4, "bands": [0]}, **BALANCED},
}


def release_of(strategy=HYBRID, bank=BANK, estimator="map"):
    return prepare_release(FittedGDM(bank, estimator), Strategy(**strategy), length=8)


def assert_like_the_batch(release, reopened, students=3):
    bank = release.tracker.bank
    batch = administer(release, SyntheticStudents(bank, students, Draws(5)), Draws(seed=2))
    final = release.tracker.posterior(batch.answers())
    for student, (items, scores) in enumerate(zip(batch.items, batch.correct, strict=True)):
        given = dict(zip(bank.items[items[items >= 0]], scores, strict=False))
        session, asked, opens = Session(reopened, student, seed=2), [], []
        while not session.done:
            for place, item in enumerate(session.next_items()):
                session.answer(item, given[item])
                session = Session.from_json(reopened, session.to_json())
                asked.append(item)
                opens.append(place == 0)
        assert asked == list(given)
        assert opens == batch.opens[student, : len(asked)].tolist()
        assert session.stopped_by == batch.stopped_by[student]
        assert session.estimate == pytest.approx(final.mean[student], abs=1e-7)
        assert session.standard_error == pytest.approx(final.error[student], abs=1e-7)


@pytest.mark.parametrize("name", EVERY)
def test_a_session_reopened_after_every_answer_asks_what_the_batch_asks(name, tmp_path):
    release = release_of(EVERY[name])
    save_release(release, tmp_path)
    assert_like_the_batch(release, load_release(tmp_path))


@pytest.mark.parametrize("estimator", ["map", "eap", "ml", "warm"])
def test_so_does_one_on_graded_items(estimator, tmp_path):
    steps = bank_of(40, 1).intercepts[:, None] + [1, 0, -1]
    bank = Bank.of(bank_of(40, 1).slopes, steps, item_models=["graded", "gpcm"] * 20, mean=1, sd=2)
    release = release_of(HYBRID, bank, estimator)
    save_release(release, tmp_path)
    assert_like_the_batch(release, load_release(tmp_path))


def test_an_answer_is_taken_once_and_only_for_an_item_on_offer():
    session = Session(release_of(), "ann", 1)
    first, second, third = session.next_items()
    session.answer(second, 1)
    saved, estimate = session.to_json(), session.estimate
    session.answer(second, True)
    elsewhere = next(item for item in BANK.items if item not in (first, second, third))
    for item, score, message in [
        (second, 0, "already has the score 1"),
        (elsewhere, 1, f"not on offer. Answer {first}, {third}"),
        ("nothing", 1, "no item nothing"),
        (first, 2, "from 0 to 1"),
        (first, 0.5, "from 0 to 1"),
        (first, "1", "from 0 to 1"),
    ]:
        with pytest.raises(InputError, match=message):
            session.answer(item, score)
    assert session.to_json() == saved
    assert session.next_items() == [first, third]
    assert estimate.max() > 0


def test_students_and_seeds_have_draws_of_their_own():
    release = release_of()
    who = [("ann", 1), ("ann", 1), ("bo", 1), ("ann", 2)]
    starts = [tuple(Session(release, *one).next_items()) for one in who]
    assert starts[0] == starts[1]
    assert len(set(starts)) == 3


def test_a_returning_student_skips_the_first_stage_and_their_old_items():
    release, past = release_of(), dict.fromkeys(BANK.items[:58], 1)
    session = Session.from_json(release, Session(release, "ann", past=past).to_json())
    assert session.next_items() in (["59"], ["60"])
    assert session.estimate.min() > 1
    for _ in range(2):
        session.answer(*session.next_items(), 0)
    assert session.stopped_by == "bank_exhausted"


def test_threads_that_share_a_session_or_a_release_get_the_lone_result():
    release = release_of(estimator="eap", bank=bank_of(60, 1))

    def finish(session):
        while items := session.next_items():
            session.answer(items[0], int(items[0]) % 2)
        return session.to_json()

    shared = Session(release, 0)
    with ThreadPoolExecutor(8) as pool:
        ends = list(pool.map(finish, [shared] * 8 + [Session(release, n) for n in range(8)]))
    assert ends == [finish(Session(release, n)) for n in [0] * 8 + [*range(8)]]


def test_a_session_is_not_resumed_under_another_release_or_from_damaged_text():
    session = Session(release_of(), "ann")
    session.answer(session.next_items()[0], 1)
    text = session.to_json()
    for release, saved, message in [
        (release_of(bank=bank_of(60, 2, seed=2)), text, "other items or parameters"),
        (release_of({"then": "d_rule"}), text, "would not have given"),
        (release_of(), text[:-9], "cut off or damaged"),
        (release_of(), "[]", "cut off or damaged"),
        (release_of(), json.dumps({"format_version": 9}), "newer cat-sim"),
    ]:
        with pytest.raises(InputError, match=message):
            Session.from_json(release, saved)


def test_a_saved_release_carries_its_files_and_spares_the_users(tmp_path):
    features, folder = tmp_path / "features.csv", tmp_path / "release"
    features.write_text("item,x,y\n" + "".join(f"{j},{j % 7},{j % 5}\n" for j in range(1, 61)))
    release = release_of({"first": {"use": "initiald", "features": features}})
    save_release(release_of(bank=bank_of(9)), folder)
    (folder / "notes.txt").write_text("mine")
    save_release(release, folder)
    features.unlink()
    moved = shutil.move(folder, tmp_path / "moved")
    assert_like_the_batch(release, load_release(moved))
    assert (moved / "notes.txt").read_text() == "mine"
    assert len(list((moved / "tracker").iterdir())) == 2
    next((moved / "files").iterdir()).write_text("item,x\n")
    with pytest.raises(InputError, match=r"features\.csv: missing or changed"):
        load_release(moved)


def test_a_release_never_replaces_a_users_file(tmp_path):
    (tmp_path / "release.json").write_text("{}")
    with pytest.raises(InputError, match="no record of writing"):
        save_release(release_of(), tmp_path)
    with pytest.raises(InputError, match="not a cat-sim release"):
        load_release(tmp_path)


def test_a_strategy_that_cannot_be_named_is_not_saved(tmp_path):
    class Local:
        def scores(self, view, draws):
            return view.chance()

    with pytest.raises(InputError, match=r"could not be built again.*strategy\.then"):
        save_release(release_of({"then": Local()}), tmp_path)
    assert not list(tmp_path.iterdir())
