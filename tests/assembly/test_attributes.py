"""A design reads the user's own columns as they were meant, or refuses them."""

import numpy as np
import pandas as pd
import pytest

import cat_sim
from cat_sim.errors import InputError

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def asked(tmp_path):
    """Run a design on items with these columns, and give each answer with its item's row."""

    def run(columns, length, *constraints):
        items = pd.DataFrame(columns)
        items.index = pd.Index((items.index + 1).astype(str), name="item")
        items.to_csv(tmp_path / "items.csv")
        strategy = {"then": "max_info", "stop": {"length": length}}
        scenario = {
            "study": "cold_start",
            "data": {"bank": {"items": len(items)}, "attributes": str(tmp_path / "items.csv")},
            "population": {"use": "synthetic", "students": 12},
            "strategies": {"x": strategy | ({"constraints": constraints} if constraints else {})},
        }
        answers = cat_sim.run(scenario, out=tmp_path / "run", overwrite=True).table("answers")
        return answers.astype({"item": str}).join(items, on="item")

    return run


@pytest.mark.parametrize(
    "words",
    [
        ["1,250", "1,400", "250", "300"],
        ["1,250", "1,400", "1,100", "2,000"],
        ["1,000", "2,000", "250", "300"],
        ["1.250", "1.400", "250", "300"],
        ["1,250,000", "90", "250", "300"],
        ["1 250", "90", "250", "300"],
    ],
)
@pytest.mark.parametrize("constraint", [{"sum": "WORDS"}, {"where": "WORDS > 100"}])
def test_a_separator_for_thousands_is_refused_where_the_number_counts(asked, words, constraint):
    with pytest.raises(InputError, match=f"'WORDS', '{words[0]}' .*thousands"):
        asked({"WORDS": words}, 2, constraint | {"max": 1000})
    assert len(asked({"WORDS": words}, 2, {"per": "WORDS", "max": 1}))


@pytest.mark.parametrize("large", ["1250", "1250,5", "\uff11\uff12\uff15\uff10", "1.25e3"])
def test_a_sum_is_kept_however_its_numbers_are_written(asked, large):
    answers = asked({"WORDS": [large] * 6 + ["250"] * 6}, 4, {"sum": "WORDS", "max": 1000})
    assert set(answers.WORDS) == {"250"}


def test_the_codes_1_1_and_1_10_are_two_groups_in_their_natural_order(asked):
    codes = {"STANDARD": ["1.2", "1.10", "1.1"] * 10}
    answers = asked(codes, 6, {"per": "STANDARD", "min": 2}, {"order": "STANDARD"})
    tests = answers.groupby("student", observed=True).STANDARD.agg(tuple)
    assert set(tests) == {("1.1", "1.1", "1.2", "1.2", "1.10", "1.10")}


def test_a_condition_names_columns_and_treats_na_as_testdesign_does(asked):
    columns = {"TYPE": ["MC", "NA", "CR", "NA"] * 3, "word count": [5] * 8 + [50] * 4}
    only = {"where": 'TYPE != "MC" & WORD.COUNT < 10 | INDEX == 12', "min": 3}
    assert set(asked(columns, 3, only)["item"]) == {"3", "7", "12"}


@pytest.mark.parametrize("alone", ["none", "None", "-", "NA", "stand-alone"])
def test_a_word_for_no_passage_gives_the_tests_of_an_empty_cell(asked, alone):
    marked, empty = (asked({"passage": ["P1"] * 3 + [word] * 40}, 5) for word in (alone, ""))
    assert list(marked["item"]) == list(empty["item"])
    assert empty["item"].nunique() > 5, "The test adapts."


def test_a_code_that_holds_far_more_items_than_any_passage_is_questioned(asked):
    with pytest.raises(InputError, match=r"40 items have the passage '0'.*empty those cells"):
        asked({"passage": [1, 1, 1, 2, 2] + [0] * 40}, 5)


@pytest.mark.parametrize("kind", ["sum", "average"])
def test_a_huge_bound_is_impossible_or_no_limit(asked, kind):
    columns = {"WORDS": np.arange(10)}
    with pytest.raises(InputError, match="no test from this pool can keep"):
        asked(columns, 3, {kind: "WORDS", "min": 1e30})
    assert list(asked(columns, 3, {kind: "WORDS", "max": 1e30})["item"]) == list(
        asked(columns, 3)["item"]
    )


def with_incomes(tmp_path, spelt):
    """Diagnose with a covariate that tells much of ability."""
    rng = np.random.default_rng(0)
    ability = rng.normal(size=150)
    answers = pd.DataFrame((rng.logistic(size=(150, 6)) < ability[:, None]) * 1).add_prefix("q")
    answers.insert(0, "student", [f"s{number}" for number in range(150)])
    incomes = [spelt(int(1500 + 400 * value)) for value in ability]
    scenario = {
        "study": "cold_start",
        "data": {"responses": answers, "students": answers[["student"]].assign(income=incomes)},
        "model": {"use": "gdm", "covariates": ["income"]},
        "k": [0],
        "metrics": ["log_loss"],
        "strategies": {"x": {"then": "max_info", "stop": {"length": 1}}},
    }
    return cat_sim.run(scenario, out=tmp_path / "run", overwrite=True).summary["mean"].tolist()


def test_covariates_become_numbers_by_the_same_rules(tmp_path):
    with pytest.raises(
        InputError, match=r"model.covariates: in the column 'income', '1,.*thousand"
    ):
        with_incomes(tmp_path, "{:,}".format)
    wide = {ord(digit): 0xFF10 + int(digit) for digit in "0123456789"}
    assert with_incomes(tmp_path, lambda n: str(n).translate(wide)) == with_incomes(tmp_path, str)
