import pytest

import cat_sim
from cat_sim.config.loading import Document, shipped_scenarios
from cat_sim.studies.checking import check_scenario

GOOD = """\
study: cold_start
data:
  synthetic: {students: 50, items: 12, concepts: 2, answers: 8}
k: [2, 4]
strategies:
  cat: {then: d_rule}
"""
LAUGHS = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)
MANY = list(range(1, 200))

REFUSALS = {
    "misspelt key": (GOOD + "replicatons: 2", r"line 7: replicatons: .*mean 'replications'"),
    "misspelt inner key": (
        GOOD + "  two: {frist: random}",
        r"line 7: strategies.two.frist: .*'first'",
    ),
    "misspelt option": (
        GOOD + "model: {corelated: false}",
        r"line 7: model.corelated: .*'correlated'",
    ),
    "misspelt swept key": (GOOD + "sweep:\n  pn: [0.1]", r"line 8: pn: .*mean 'p_n'"),
    "misspelt study": (GOOD.replace("cold_start", "coldstart"), r"line 1: .*mean 'cold_start'"),
    "misspelt metric": (GOOD + "metrics: [logloss]", r"line 7: metrics: .*mean 'log_loss'"),
    "no metric left": (GOOD + "metrics: [tracker_auc]", r"line 7: metrics: .*needs a `diagnoser`"),
    "repeated key": (GOOD + "k: [3]", r"line 7: 'k' is given twice"),
    "no data": ("study: cold_start\nk: 2\nstrategies: {a: {then: kl}}", "data: give one of"),
    "no end": (GOOD.replace("k: [2, 4]\n", ""), r"line 5: strategies.cat: nothing ends"),
    "bad syntax": (GOOD + "seed: [1", r"line 7: this is not valid YAML"),
    "a tab": (GOOD + "\tseed: 1", r"line 7: .*indent with spaces"),
    "python tag": (GOOD + "seed: !!python/name:os.getcwd", "line 7: this is not valid YAML"),
    "empty": ("", "a scenario is a set of keys"),
    "NaN": (GOOD + "held_out: .nan", r"line 7: held_out: nan"),
    "nobody to train on": (GOOD + "p_n: 1", r"line 7: p_n: 1 leaves none .* to train on"),
    "nobody to test": (GOOD + "p_n: 0", r"line 7: p_n: 0 leaves none .* to test"),
    "a bad later cell": (GOOD + "sweep:\n  p_n: [0.2, 1]", r"line 8: p_n: 1 leaves none"),
    "too many folds": (GOOD + "folds: 51", r"line 7: folds: 50 students"),
    "no such estimator": (GOOD + "model: {estimator: ml}", r"line 7: model.estimator: 'ml'"),
    "impossible cap": (GOOD + "  b: {then: kl, exposure: {max: 0.1}}", r"line 7: .*no cap below"),
    "newer format": (GOOD + "format: 2", r"line 7: format: .*Upgrade"),
    "too large": (GOOD + "#" * 1_000_000, "above the limit of 1,000,000 bytes"),
    "too deep": (GOOD + "seed: " + "[" * 5000, "line 7: nested deeper"),
    "too many aliases": (LAUGHS, "aliases expand past the limit"),
    "an endless alias": (GOOD + "seed: &a [*a]", "aliases expand past the limit"),
    "too many cells": (GOOD + f"sweep: {{seed: {MANY}, replications: {MANY}}}", "39,601 cells"),
}


@pytest.mark.parametrize("text, message", REFUSALS.values(), ids=REFUSALS)
def test_a_bad_scenario_is_refused_before_anything_is_written(tmp_path, text, message):
    (file := tmp_path / "exam.yaml").write_text(text)
    with pytest.raises(cat_sim.InputError, match=message) as raised:
        cat_sim.run(file, out=tmp_path / "out")
    assert str(raised.value).startswith(str(file))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        GOOD.replace("\n", "\r\n").encode(),
        GOOD.replace(": ", ":\xa0").encode(),
        f"# Élèves\n{GOOD}".encode("cp1252"),
    ],
)
def test_a_scenario_as_editors_save_it_is_the_same(tmp_path, saved):
    (tmp_path / "clean.yaml").write_text(GOOD)
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert (
        Document.open(tmp_path / "saved.yaml").values
        == Document.open(tmp_path / "clean.yaml").values
    )


def test_ids_and_labels_stay_text(tmp_path):
    (file := tmp_path / "a.yaml").write_text(
        GOOD + "  no: {first: {use: fixed, items: [007, 1:30]}}"
    )
    assert Document.open(file).cells()[0].scenario.strategies["no"].first.items == ("007", "1:30")


def test_a_sweep_is_every_combination_and_a_change_narrows_it(tmp_path):
    sweep = "sweep: {p_n: [0.2, 0.5], strategies.cat.then.sharpness: [1, 2, 3]}"
    (file := tmp_path / "a.yaml").write_text(GOOD + sweep)

    def swept(changes):
        scenarios = [cell.scenario for cell in Document.open(file, changes).cells()]
        return [(one.p_n, one.strategies["cat"].then.sharpness) for one in scenarios]

    assert swept({}) == [(p_n, sharpness) for p_n in (0.2, 0.5) for sharpness in (1, 2, 3)]
    assert swept({"p_n": 0.3}) == [(0.3, 1), (0.3, 2), (0.3, 3)]
    assert swept({"sweep": {}}) == [(0.2, None)]


@pytest.mark.parametrize("name", shipped_scenarios())
def test_every_shipped_scenario_is_valid(shared, name):
    assert check_scenario(name, {})["items"] > 0
