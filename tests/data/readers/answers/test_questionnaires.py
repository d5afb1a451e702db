"""Ratings as survey programs export them, and advice that is followed to the right result."""

import json

import numpy as np
import pytest

import cat_sim
from cat_sim.data.audit import audit
from cat_sim.data.readers import ReadOptions
from cat_sim.errors import InputError
from tests.cli.harness import cat
from tests.data.forms import FORMS, advice, answers_of, as_text, concepts_of, in_form, read, refusal

_RANDOM = np.random.default_rng(3)
RATINGS = np.clip(_RANDOM.normal(3, 1, (60, 1)) + _RANDOM.normal(0, 0.8, (60, 4)), 1, 5)
RATINGS = RATINGS.round().astype(int)
ITEMS = ["Q1", "Q2", "Q3", "Q4"]
WORDS = ["Strongly disagree", "Disagree", "Don't mind", "Agree", "Strongly agree"]
GRADED = {"item_model": "graded", "lowest_score": 1}


def table_of(dataset):
    return dataset.answers.correct.reshape(len(dataset.students), -1).tolist()


def sheet(ratings=RATINGS, **others):
    rows = zip(range(len(ratings)), ratings.tolist(), *others.values(), strict=True)
    return [["id", *ITEMS, *others], *([f"s{n}", *row, *more] for n, row, *more in rows)]


def in_words(**others):
    return sheet(np.array(WORDS)[RATINGS - 1], **others)


def error_of(path, **options):
    with pytest.raises(InputError) as raised:
        read(path, **options)
    return raised.value


def qualtrics(header_rows=3, status=(0, 1, 8)):
    own = ["StartDate", "EndDate", "Status", "Progress", "Finished", "ResponseId", "RecipientEmail"]
    header = [*own, "Q1_1", "Q1_2", "Q1_3", "Q1_4", "Q2_First Click", "Q3_4_TEXT", "Q1_DO_1", "SC0"]
    texts = [*own[:5], "Response ID", "E-mail", "Item", "Student", "A\nB", "Score", *"abcd"]
    ids = [json.dumps({"ImportId": name}) for name in header]
    real, preview, spam = status
    rows = [(f"R_{n}", real, row) for n, row in enumerate(RATINGS.tolist())]
    rows = [("R_x", preview, [1] * 4), *rows, ("R_y", spam, [5] * 4)]
    day = "2025-03-03 09:00:00"
    body = [[day, day, kind, 100, 1, who, None, *row, 2, "no", 1, 7] for who, kind, row in rows]
    return [header, texts, ids][:header_rows] + body


@pytest.mark.parametrize(
    ("form", "header_rows", "status"),
    [
        ("csv", 3, (0, 1, 8)),
        ("utf-16", 3, ("IP Address", "Survey Preview", "Spam")),
        ("decimal commas", 3, (0, 2, 12)),
        ("xlsx", 2, (0, 1, 8)),
        ("frame", 1, (0, 1, 8)),
    ],
)
def test_qualtrics(tmp_path, noted, form, header_rows, status):
    source = in_form(form, qualtrics(header_rows, status), tmp_path / "survey")
    for picking in ({}, {"only_columns": "Q*"}):
        dataset = read(source, **GRADED, **picking)
        assert table_of(dataset) == (RATINGS - 1).tolist()
        assert (dataset.students[0], dataset.pool.items[-1]) == ("R_0", "Q1_4")
    assert "previews, tests or spam" in noted[0]


def test_qualtrics_needs_one_round_of_advice(write):
    path = write(as_text(qualtrics()))
    error = error_of(path)
    assert error.option == "item_model"
    dataset = read(path, **advice(error, "item_model"), **advice(error, "lowest_score"))
    assert table_of(dataset) == (RATINGS - 1).tolist()


@pytest.mark.parametrize("form", [form for form in FORMS if form != "true and false"])
def test_answers_in_words(tmp_path, form):
    rows = in_words(town=["Ulm", "Bath"] * 30, siblings=[1, 2, 0] * 20)
    rows[1][1] = rows[1][1].upper()
    dataset = read(in_form(form, rows, tmp_path / "words"), scores=WORDS)
    assert table_of(dataset) == (RATINGS - 1).tolist()
    assert (dataset.item_model, [*dataset.covariates.names]) == ("graded", ["town", "siblings"])


def test_words_are_asked_for_and_none_is_passed_over(write):
    path = write(as_text(in_words()))
    assert error_of(path).option == "scores"
    assert "'Strongly agree' is not known" in refusal(read, path, scores=WORDS[:4])
    assert "is not known" in refusal(read, path, scores=["No", "Yes"])
    dataset = read(path, scores=WORDS[:2] + WORDS[3:], missing=["Don\u2019t mind"])
    assert len(dataset.answers.item) == (RATINGS != 3).sum()
    for wrong in (["a"], ["a", "b", "A"]):
        assert "`scores`" in refusal(ReadOptions, scores=wrong)


def test_every_item_has_the_whole_scale_of_words(write):
    path = write("student,item,response", "a,x,low", "a,y,low", "b,x,high", "b,y,middle")
    dataset = read(path, scores=["low", "middle", "high"], reverse="y")
    assert (table_of(dataset), [*dataset.pool.categories]) == ([[0, 2], [2, 1]], [3, 3])


@pytest.mark.parametrize(("lowest", "mark"), [(0, 3), (1, 4)])
def test_a_pass_mark_counts_words_from_the_lowest_score(write, lowest, mark):
    dataset = read(write(as_text(in_words())), scores=WORDS, lowest_score=lowest, pass_mark=mark)
    assert table_of(dataset) == (RATINGS >= 4).tolist()


def test_one_scale_out_of_many_columns(write):
    times = {f"E{n}": _RANDOM.integers(900, 9000, 60).tolist() for n in (1, 2, 3, 4)}
    path = write(as_text([row[1:] for row in sheet(**times, urban=[1, 2, 3] * 20)]))
    for picking in (advice(error_of(path, **GRADED), "only_columns"), {"only_columns": ITEMS}):
        dataset = read(path, **GRADED, **picking)
        assert table_of(dataset) == (RATINGS - 1).tolist()
        assert "urban" in dataset.covariates.names
    error = error_of(path, only_columns=["Q*", "urbn"])
    assert (error.option, str(error)[-21:]) == ("only_columns", "Did you mean 'urban'?")


def test_a_pattern_picks_no_ids_or_totals_and_takes_brackets_as_they_are(write):
    rows = (f"{'abcdefg'[n % 7] * 2},1,0,1,1" for n in range(20))
    path = write("country,How [calm]?,How [sad]?,Height,How many", *rows)
    dataset = read(path, only_columns="how [*]?")
    assert (len(dataset.students), [*dataset.pool.items]) == (20, ["How [calm]?", "How [sad]?"])
    path = write("Student,S1,S2,Score", "a,1,0,1", "b,0,0,0")
    assert [*read(path, only_columns="S*").pool.items] == ["S1", "S2"]


def test_the_other_scales_leave_the_qmatrix(write):
    qmatrix = write("item,concept", "A1,calm", "A2,calm", "B1,sad", name="q.csv")
    dataset = read(write("id,A1,A2,B1", "x,1,0,1"), qmatrix, only_columns="A?")
    assert (concepts_of(dataset), len(dataset.pool.concepts)) == (
        {"A1": {"calm"}, "A2": {"calm"}},
        1,
    )
    long = write("student,item,correct", "x,A1,1", "x,B1,0")
    assert "a row for each answer" in refusal(read, long, only_columns="A*")


@pytest.mark.parametrize("given", [{}, GRADED, {"missing": "?", "ignore_columns": "rater"}])
def test_a_mean_is_named_and_no_item_with_it(write, given):
    ratings = RATINGS.copy()
    ratings[:, 1] = np.maximum(ratings[:, 1], 4)
    ratings[[3, 7], [1, 2]] = -1
    others = {"rater": ["?"] * 60} if "missing" in given else {}
    path = write(as_text(sheet(ratings, warmth=(RATINGS[:, :3].mean(axis=1)).round(1), **others)))
    error = error_of(path, **given)
    assert (error.option, "Q2" in str(error)) == ("ignore_columns", False)
    followed = given | advice(error, "ignore_columns") | advice(error, "missing")
    if "item_model" not in given:
        followed |= advice(error, "item_model") | advice(error, "lowest_score")
    assert followed["ignore_columns"][-1:] == ["warmth"]
    assert [*read(path, **followed).answers.correct] == [*ratings[ratings > 0] - 1]


def test_an_item_that_few_reached_is_not_to_be_ignored(write):
    rows = (f"s{n},1,0,1,{'NR' if n else 1}" for n in range(30))
    assert "ignore_columns" not in refusal(read, write("id,Q1,Q2,Q3,Q4", *rows))


@pytest.mark.parametrize(("code", "times"), [(9, 30), (7, 30), (7, 1), (99, 1)])
@pytest.mark.parametrize("coding", [{"pass_mark": 4}, GRADED])
def test_a_code_that_stands_apart_is_asked_about(write, code, times, coding):
    ratings = RATINGS.copy()
    ratings.flat[: 7 * times : 7] = code
    path = write(as_text(sheet(ratings)))
    error = error_of(path, **coding)
    assert (error.option, f"'{code}' stands apart" in str(error)) == ("missing", True)

    def scored(numbers):
        return [*(numbers >= 4 if "pass_mark" in coding else numbers - 1)]

    dataset = read(path, **coding, **advice(error, "missing"))
    assert [*dataset.answers.correct] == scored(ratings[ratings != code])
    dataset = read(path, **coding, **advice(error, "right" if "pass_mark" in coding else "scores"))
    assert [*dataset.answers.correct] == scored(np.where(ratings == 99, 6, ratings).ravel())


def test_one_longer_scale_does_not_hide_the_code(write):
    ratings = RATINGS.copy()
    ratings.flat[::7] = 9
    message = refusal(read, write(as_text(sheet(ratings, NPS=[*range(1, 11)] * 6))), pass_mark=4)
    assert "'9' stands apart" in message
    assert message.endswith("the longer scale of NPS.")


def test_marks_with_a_gap_are_not_asked_about(write):
    all_or_nothing = (f"s{n},{n % 3},{n % 2},{5 * (n % 2)}" for n in range(30))
    assert len(read(write("id,Q1,Q2,Q3", *all_or_nothing), item_model="gpcm").students) == 30
    thin_end = (f"s{n},{mark}" for n, mark in enumerate([0, 1, 1, 2, 2, 2, 3, 3, 4, 6]))
    assert read(write("id,Q1", *thin_end), pass_mark=3).answers.correct.sum() == 4


def test_a_scale_from_1_is_asked_about_also_where_items_are_reversed(write):
    path = write(as_text(sheet()))
    error = error_of(path, item_model="graded", reverse="Q2")
    for lowest in (1, 0):
        assert f"`lowest_score: {lowest}`" in str(error)
        dataset = read(path, item_model="graded", lowest_score=lowest)
        assert table_of(dataset) == (RATINGS - lowest).tolist()
    centred = write(as_text(sheet(RATINGS - 3)))
    dataset = read(centred, item_model="graded", **advice(error_of(centred), "lowest_score"))
    assert table_of(dataset) == (RATINGS - 1).tolist()


def test_a_few_ratings_without_a_0_get_a_note(write, noted):
    read(write(as_text(sheet(RATINGS[:3]))), item_model="graded")
    assert "no answer is a 0" in noted[0]


def test_an_item_whose_lowest_score_is_unused_is_fitted(write, tmp_path):
    ratings = RATINGS.copy()
    ratings[:, 2] = np.maximum(ratings[:, 2], 2)
    path = write(as_text(sheet(ratings)))
    report = audit(path, None, ReadOptions(**GRADED))
    assert (report["correct"], report["items_with_unused_scores"]) == ((ratings - 1).sum(), ["Q3"])
    assert "lowest_score" not in " ".join(report["findings"])
    coding = "--set", "item_model=graded", "--set", "lowest_score=1"
    cat("fit", path, *coding, "--no-report", "--out", tmp_path / "model")
    bank = cat_sim.read_bank(tmp_path / "model" / "bank.csv")
    assert 0 < bank.probabilities(np.zeros((1, 1)))[0, 2, 0] < 0.02


def test_a_count_is_no_scale(write, tmp_path):
    path = write(as_text(sheet(RATINGS - 1, income=[20, 31, 45, 52, 60] * 12)))
    coding = "--set", "item_model=graded", "--out", tmp_path / "model"
    assert "item income: nobody got 56 of" in cat("fit", path, *coding, status=2).stderr


def test_words_and_patterns_in_a_scenario_and_on_the_command_line(write):
    path = write(as_text(in_words(Other=["Agree"] * 60)))
    data = {"responses": path.name, "scores": WORDS, "only_columns": ["Q*"]}
    scenario = {
        "study": "cold_start",
        "data": data,
        "k": [2],
        "strategies": {"a": {"then": "d_rule"}},
    }
    setting = "--set", f"scores={json.dumps(WORDS)}", "--set", "only_columns=Q*"
    for arguments in ([write(json.dumps(scenario), name="words.yaml")], [path, *setting]):
        report = json.loads(cat("check", *arguments, "--json").stdout)
        assert (report["items"], report["correct"]) == (4, (RATINGS - 1).sum())
    assert len(answers_of(read(path, scores=WORDS))) == 300
