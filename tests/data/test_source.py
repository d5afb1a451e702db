import hashlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from pydantic import ValidationError

from cat_sim.data.public_datasets import load_dataset
from cat_sim.data.source import DataSource
from cat_sim.draws import Draws
from cat_sim.errors import InputError
from tests.data.forms import answers_of

SIZE = {"students": 30, "items": 12, "concepts": 2, "answers": 5}


def test_synthetic_data_knows_its_truth_but_is_fitted():
    source = DataSource(synthetic=SIZE, correlation=0.4)
    material = source.load(Draws(1))
    assert material.bank is None
    assert material.generating.correlation.tolist() == [[1, 0.4], [0.4, 1]]
    assert list(material.dataset.answers.counts) == [5] * 30
    assert answers_of(material.dataset) == answers_of(source.load(Draws(1)).dataset)
    assert answers_of(material.dataset) != answers_of(source.load(Draws(2)).dataset)


def test_a_drawn_bank_is_known():
    material = DataSource(bank={"items": 9, "concepts": 3}).load(Draws())
    assert material.dataset is None
    assert material.generating is material.bank
    np.testing.assert_array_equal(material.bank.correlation, np.eye(3))


def test_responses_follow_the_order_of_a_bank_file(write, tmp_path):
    write("item,a1,a2,d", "z,1,0,0", "b,1,1,0", "a,0,1,0", name="bank.csv")
    write("student,a,z", "ann,1,2", "bo,,")
    keys = {"bank": "bank.csv", "responses": "answers.csv", "right": 2, "wrong": 1}
    keys["correlation"] = [[1, -0.2], [-0.2, 1]]
    material = DataSource.model_validate(keys, context={"folder": tmp_path}).load(Draws())
    assert list(material.dataset.students) == ["ann"]
    assert list(material.dataset.qmatrix.items) == list(material.bank.items) == ["z", "b", "a"]
    assert answers_of(material.dataset) == {("ann", "z"): 1, ("ann", "a"): 0}
    assert material.bank.correlation[0, 1] == -0.2


def test_a_named_dataset_follows_the_order_of_a_bank_file(shared, write):
    bank = write("item,b", *(f"Item{number},0" for number in range(20, 0, -1)))
    dataset = DataSource(dataset="fraction", bank=bank).load(Draws()).dataset
    assert dataset.qmatrix.items[0] == "Item20"
    assert answers_of(dataset) == answers_of(load_dataset("fraction"))


def test_hashes_follow_the_content(write):
    path = write("student,a", "ann,1")
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    assert DataSource(responses=path).hashes() == {"responses": sha256}
    assert list(DataSource(dataset="ecpe").hashes()) == ["data.ecpe.rda"]
    assert DataSource(synthetic=SIZE).hashes() == {}
    frames = [{"a": [1, 0]}, {"a": [1, 0]}, {"a": [0, 1]}, {"b": [1, 0]}]
    hashes = [DataSource(responses=pd.DataFrame(frame)).hashes()["responses"] for frame in frames]
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3
    with pytest.raises(InputError, match=r"gone.csv.*Check the path"):
        DataSource(responses=path.with_name("gone.csv")).hashes()


@pytest.mark.parametrize(
    "keys",
    [
        {"synthetic": SIZE, "correlation": np.eye(2)},
        {"bank": {"items": 100_000, "concepts": 300}},
        {"synthetic": {"students": 100_000, "items": 100_000, "concepts": 300, "answers": 100}},
        {
            "responses": "a.csv",
            "bank": "b.csv",
            "right": True,
            "missing": [9, None],
            "scaling": 1.7,
        },
    ],
)
def test_it_is_written_back_as_yaml(keys):
    source = DataSource(**keys)
    assert DataSource(**yaml.safe_load(yaml.safe_dump(source.model_dump(mode="json")))) == source


def test_a_frame_is_written_as_a_placeholder():
    source = DataSource(responses=pd.DataFrame({"a": [1, 0]}))
    assert source.model_dump()["responses"] == "<DataFrame of 2 rows and 1 columns>"
    assert answers_of(source.load(Draws()).dataset) == {("1", "a"): 1, ("2", "a"): 0}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dataset": "ecpee"}, "Did you mean 'ecpe'"),
        ({"dataset": "ecpe", "responses": "a.csv"}, "cannot go together"),
        ({"bank": "b.csv", "responses": "a.csv", "qmatrix": "q.csv"}, "cannot go together"),
        ({"dataset": "ecpe", "qmatrix": "q.csv"}, "`qmatrix` has no use without `responses`"),
        ({"dataset": "ecpe", "correlation": 0.5}, "`correlation` has no use"),
        ({"dataset": "ecpe", "scaling": 1.702}, "`scaling` has no use"),
        ({"synthetic": SIZE, "correlation": float("nan")}, "correlation"),
        ({"synthetic": SIZE, "correlation": [[1, 0], [0]]}, "square matrix"),
        ({"synthetic": SIZE, "correlation": [[1, float("inf")], [float("inf"), 1]]}, "correlation"),
        ({"bank": {"items": 9, "concepts": 3}, "correlation": -0.9}, "above -0.5"),
        ({"bank": {"itms": 9}}, "Did you mean 'items'"),
        ({"bank": {"items": 2, "concepts": 3}}, "too few"),
        ({"bank": {"items": 2_000_000, "concepts": 2_000}}, "above the limit"),
        ({"synthetic": SIZE | {"answers": 13}}, "cannot give 13 answers"),
        ({"synthetic": SIZE | {"students": 20_000_000, "answers": 12}}, "above the limit"),
    ],
)
def test_what_cannot_work(keys, message):
    with pytest.raises(ValidationError, match=message):
        DataSource(**keys)


def test_slow_imports_wait_until_they_are_needed():
    lazy = {"pooch", "rdata", "bs4", "python_calamine", "pyreadstat", "torch"}
    code = "import sys, cat_sim.data.source, cat_sim.data.audit; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not lazy & set(loaded.stdout.split())
