"""Random data, written in every form, is read back equal."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cat_sim.data.readers import read_bank, read_dataset
from tests.data.forms import FORMS, answers_of, concepts_of, everything_in, in_form

STUDENTS = ["007", "7", "Na", "Zoë", "O'Neil, Pat", 'Jo "J" Li', "=1+1", "a;b", "1e3", "1.50", "id"]
ITEMS = ["Item1", "Item2", "Item10", "A3", "a_b", "Übung", "x007", "x7"]
CONCEPTS = ["add", "subtract", "größe"]


@st.composite
def studies(draw):
    items = draw(st.lists(st.sampled_from(ITEMS), min_size=1, unique=True))
    pairs = st.tuples(st.sampled_from(STUDENTS), st.sampled_from(items))
    answers = draw(st.dictionaries(pairs, st.integers(0, 1), min_size=1, max_size=40))
    needs = {item: draw(st.sets(st.sampled_from(CONCEPTS), min_size=1)) for item in items}
    return answers, needs


def long_rows(answers, needs):
    return (
        [["student", "item", "correct"], *([*pair, right] for pair, right in answers.items())],
        [["item", "concept"], *([item, need] for item in needs for need in sorted(needs[item]))],
    )


def wide_rows(answers, needs):
    students = dict.fromkeys(student for student, _ in answers)
    return (
        [["student", *needs], *([s, *(answers.get((s, i)) for i in needs)] for s in students)],
        [["item", *CONCEPTS], *([i, *(int(c in needs[i]) for c in CONCEPTS)] for i in needs)],
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("forms")


@pytest.mark.parametrize("layout", [long_rows, wide_rows])
@settings(max_examples=12)
@given(studies())
def test_responses_and_qmatrices(folder, layout, study):
    responses, qmatrix = layout(*study)
    for form in FORMS:
        files = in_form(form, responses, folder / "answers"), in_form(form, qmatrix, folder / "q")
        dataset = read_dataset(*files)
        assert (answers_of(dataset), concepts_of(dataset)) == study, form


@given(studies(), st.randoms())
def test_the_order_of_rows_changes_nothing(folder, study, random):
    def read(tables):
        return everything_in(read_dataset(*(in_form("frame", rows, None) for rows in tables)))

    tables = long_rows(*study)
    shuffled = [[header, *random.sample(rows, len(rows))] for header, *rows in tables]
    assert read(shuffled) == read(tables)


@pytest.mark.parametrize("form", FORMS)
def test_banks(folder, form):
    values = np.random.default_rng(3).normal(size=(len(STUDENTS), 3)) * [1, 1e-6, 3]
    rows = [[item, *row] for item, row in zip(STUDENTS, values.tolist(), strict=True)]
    bank = read_bank(in_form(form, [["item", "a1", "a2", "d"], *rows], folder / "bank"))
    assert list(bank.items) == STUDENTS
    np.testing.assert_allclose(np.column_stack([bank.slopes, bank.intercepts]), values, rtol=1e-14)
