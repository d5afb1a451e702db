import pytest
import yaml

import cat_sim
from cat_sim.studies.catalogue import components
from tests.examples import known_bank_scenario

SOURCE = """
class Easiest:
    def __init__(self, sign=1):
        self.sign = sign

    def scores(self, view, draws):
        return self.sign * view.chance()
"""


def mean_score(result, name):
    return result.table("answers").query("name == @name").correct.mean()


def test_a_class_beside_the_scenario_takes_options_and_reaches_other_processes(tmp_path):
    (tmp_path / "beside.py").write_text(SOURCE)
    hard = {"use": "beside:Easiest", "sign": -1}
    strategies = {"easy": {"then": "beside:Easiest"}, "hard": {"then": hard}}
    (file := tmp_path / "own.yaml").write_text(
        yaml.dump(known_bank_scenario(strategies=strategies))
    )
    result = cat_sim.run(file, jobs=2)
    assert mean_score(result, "easy") > 0.6 > 0.4 > mean_score(result, "hard")


def test_an_entry_point_is_found_and_listed(tmp_path, monkeypatch):
    (tmp_path / "packaged.py").write_text(SOURCE)
    (info := tmp_path / "packaged-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: packaged\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[cat_sim.rule]\neasiest = packaged:Easiest\n")
    monkeypatch.syspath_prepend(tmp_path)
    result = cat_sim.run(known_bank_scenario(strategies={"easy": {"then": "easiest"}}))
    assert mean_score(result, "easy") > 0.6
    assert "easiest" in components()["Adaptive rules (then)"]


@pytest.mark.parametrize(
    "then, message",
    [
        ("drule", "Did you mean 'd_rule'"),
        ("nowhere:Rule", "cannot load nowhere:Rule"),
        ("fractions:Fraction", "no method scores or choose"),
        ({"use": "fractions:Fraction", "size": 1}, "refused its options"),
    ],
)
def test_a_wrong_component_is_explained(then, message):
    with pytest.raises(cat_sim.InputError, match=message):
        cat_sim.run(known_bank_scenario(strategies={"own": {"then": then}}))
