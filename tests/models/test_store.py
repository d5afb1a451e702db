import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cat_sim.data.answers import Answers
from cat_sim.data.pool import ItemPool
from cat_sim.errors import InputError, Note
from cat_sim.models import load_model, save_model
from cat_sim.models.saved import Saved, SavedTracker
from cat_sim.models.store import FORMAT_VERSION, PARTS, stored_fields
from tests.models.examples import DRAWS, MODELS, NEW, OLD, every_item, first, fitted

SHOWN = first(NEW.take(np.arange(20)), 6)

DIAGNOSE = """
import sys
from pathlib import Path
import numpy as np
from cat_sim.data.answers import Answers
from cat_sim.models import load_model

root = Path(sys.argv[1])
answers = Answers.from_table(*np.load(root / "answers.npy"))
for folder in (root / "models").iterdir():
    model = load_model(folder).model
    np.savez(root / folder.name, model.mastery(answers), model.predict(answers, answers))
assert "torch" not in sys.modules
"""


@pytest.fixture
def folder(tmp_path):
    save_model(fitted("icdm"), OLD.pool, tmp_path / "model")
    return tmp_path / "model"


def test_every_loaded_model_gives_the_same_diagnoses_without_torch(tmp_path):
    np.save(tmp_path / "answers.npy", SHOWN.table())
    for name in MODELS:
        save_model(fitted(name), OLD.pool, tmp_path / "models" / name)
    subprocess.run([sys.executable, "-c", DIAGNOSE, tmp_path], check=True)
    for name in MODELS:
        mastery, chances = np.load(tmp_path / f"{name}.npz").values()
        assert np.array_equal(mastery, fitted(name).mastery(SHOWN)), name
        assert np.array_equal(chances, fitted(name).predict(SHOWN, SHOWN)), name


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("icdm", "icdm"),
        ("icdm_signed", "icdm"),
        ("paper_glif", "icdm"),
        ("kancd_mean", "kancd"),
        ("imcgae", "imcgae"),
        ("random", "random"),
    ],
)
def test_the_name_and_the_ids_come_back(tmp_path, label, name):
    qmatrix = replace(OLD.pool, concepts=np.array(["007", "7", "Brüche", "分数"], object))
    save_model(fitted(label), qmatrix, tmp_path)
    saved = load_model(tmp_path)
    assert saved.name == name
    assert list(saved.pool.concepts) == ["007", "7", "Brüche", "分数"]
    assert np.array_equal(saved.pool.needs, qmatrix.needs)


def test_stored_fields_change_only_with_the_format_version():
    stored = {name: " ".join(stored_fields(name)) for name in PARTS}
    assert (FORMAT_VERSION, stored) == (
        3,
        {
            "gdm": "bank estimator prediction regression covariates_in_score",
            "regression": "covariates directions spread",
            "covariate": "name levels effects span slopes",
            "gdina": "pool right proportions likelihood",
            "gdina_likelihood": "log_likelihood parameters students converged method",
            "icdm": "needs intercepts evidence loadings links spill doubt",
            "fitted_icdm": "model pool",
            "signed_icdm": "monotone factors slopes",
            "factors": "shares loadings",
            "random": "seed concepts",
            "item_mean": "means concepts",
            "encoded": "name encoder head",
            "graph_encoder": (
                "needs right wrong concepts fusion smoothing transformation aggregator"
            ),
            "aggregator": "name weights attention",
            "convolved_student": "start sent",
            "concept_head": "needs concepts weights difficulties",
            "mean_student": "row",
            "closest_student": "old rows items",
            "estimated_student": "slopes intercepts",
            "neural_head": "needs difficulty discrimination layers kappa",
            "dina_head": "needs guess slip",
            "mirt_head": "needs slopes intercepts",
            "answers": "starts item correct",
            "bank": "items concepts slopes intercepts lower upper correlation "
            "models step_offsets attributes passages mean sd coding new_items",
            "qmatrix": "items concepts needs categories attributes passages coding new_items",
            "attributes": "names values",
            "passages": "ids of_item attributes",
            "coding": "lowest_score reverse pass_mark right wrong missing scores key",
        },
    )


def test_saving_again_replaces_the_model_and_keeps_other_files(folder):
    (folder / "bank.csv").touch()
    save_model(fitted("gdm"), OLD.pool, folder)
    assert load_model(folder).name == "gdm"
    assert sorted(file.suffix for file in folder.iterdir()) == [".csv", ".json", ".safetensors"]


def test_a_save_that_fails_halfway_leaves_the_old_model(folder, monkeypatch):
    write = Path.write_bytes

    def fill_the_disk(path, data):
        if path.suffix == ".json":
            raise OSError(28, "No space left on device")
        write(path, data)

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        save_model(fitted("gdm"), OLD.pool, folder)
    assert load_model(folder).name == "icdm"


@pytest.mark.parametrize(
    ("pattern", "harm", "message"),
    [
        ("*.json", None, "no saved model"),
        ("*.json", lambda data: data[:200], "cut off"),
        ("*.json", lambda data: b"[1, 2]", "not a cat-sim model"),
        ("*.json", lambda data: data.replace(b"concept1", b"concept9"), "checksum"),
        ("*.safetensors", None, "missing"),
        ("*.safetensors", lambda data: data[:-9], "cut off"),
        ("*.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
    ],
)
def test_a_harmed_model_is_refused(folder, pattern, harm, message):
    (file,) = folder.glob(pattern)
    if harm:
        file.write_bytes(harm(file.read_bytes()))
    else:
        file.unlink()
    with pytest.raises(InputError, match=message):
        load_model(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "model.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=r"newer cat-sim.*Upgrade"):
        load_model(folder)


def test_a_foreign_model_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="built-in"):
        save_model(object(), OLD.pool, tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(("component", "name"), [(Saved, "icdm"), (SavedTracker, "gdm")])
def test_a_saved_model_is_matched_to_the_data_by_id(tmp_path, component, name):
    save_model(fitted(name), OLD.pool, tmp_path)
    items, concepts = np.arange(24)[::-1], np.array([2, 0, 3, 1])
    qmatrix = OLD.pool
    shuffled = ItemPool(
        qmatrix.items[items], qmatrix.concepts[concepts], qmatrix.needs[items][:, concepts]
    )
    with pytest.warns(Note, match="not trained again"):
        model = component(path=tmp_path).fit(replace(OLD, pool=shuffled), DRAWS)
    shown = Answers(SHOWN.starts, 23 - SHOWN.item, SHOWN.correct)
    assert np.allclose(model.mastery(shown), fitted(name).mastery(SHOWN)[:, concepts])
    expected = fitted(name).predict(SHOWN, every_item(20)).reshape(20, 24)[:, items]
    assert np.allclose(model.predict(shown, every_item(20)), expected.ravel())


def test_a_saved_model_refuses_what_it_cannot_do(folder):
    items = np.array(["A3", *OLD.pool.items[1:]], object)
    with pytest.raises(InputError, match="no item A3"):
        Saved(path=folder).fit(replace(OLD, pool=replace(OLD.pool, items=items)), DRAWS)
    save_model(fitted("paper_glif"), OLD.pool, folder)
    with pytest.raises(InputError, match="icdm cannot steer a test"):
        SavedTracker(path=folder).fit(OLD, DRAWS)
    save_model(fitted("gdm"), OLD.pool, folder)
    fewer = ItemPool(OLD.pool.items, OLD.pool.concepts[:3], OLD.pool.needs[:, :3])
    with pytest.raises(InputError, match="need concept4"):
        SavedTracker(path=folder).fit(replace(OLD, pool=fewer), DRAWS)
