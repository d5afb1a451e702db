import pandas as pd
import pytest

from cat_sim.data.readers import ReadOptions, read_dataset
from cat_sim.errors import InputError, Note
from tests.data.forms import answers_of, concepts_of


@pytest.fixture
def read(write):
    def read(*lines, items="a,b", **options):
        responses = write(f"student,{items}", "ann" + ",1" * len(items.split(",")))
        return concepts_of(
            read_dataset(responses, write(*lines, name="q.csv"), ReadOptions(**options))
        )

    return read


def test_items_are_joined_by_id_as_text(write):
    responses = write("student,item,correct", "ann,007,1", "ann,7,0", "Nan,A3,1")
    dataset = read_dataset(responses, write("item,x,y", "A3,1,1", "7,0,1", "007,1,0", name="q.csv"))
    assert concepts_of(dataset) == {"007": {"x"}, "7": {"y"}, "A3": {"x", "y"}}
    assert answers_of(dataset) == {("ann", "007"): 1, ("ann", "7"): 0, ("Nan", "A3"): 1}


@pytest.mark.parametrize(
    "lines",
    [
        ('"","x","y"', '"a",1,0', '"b",1,1'),
        ('"x" "y"', '"a" 1 0', '"b" 1 1'),
        ("Aufgabe,x,y", "a,X,", "b,x,TRUE"),
        (",item,x,y", "0,a,1.0,0.0", "1,b,1.0,1.0"),
        ("question,topic", "a,x", "b,y", "b,x", "b,x"),
        ("item,concept,value", "a,x,1", "a,y,0", "b,x,1", "b,y,1"),
        ("skill,comment,item", "x,easy,a", "x,,b", "y,,b"),
        ("skill,task", "x,a", "x,b", "y,b"),
        ("item,x,y", "a,\N{CHECK MARK},", "b,1,\N{CHECK MARK}"),
    ],
)
def test_layouts(read, lines):
    assert read(*lines) == {"a": {"x"}, "b": {"x", "y"}}


def test_concepts_that_look_like_something_else(read):
    assert read("item,skill", "a,0", "b,1") == {"a": {"0"}, "b": {"1"}}
    assert read("item,skill", "a,1", "b,1") == {"a": {"skill"}, "b": {"skill"}}
    assert read("item,concept,drill", "a,1,0", "b,0,1") == {"a": {"concept"}, "b": {"drill"}}
    assert read("item,concept", "a,[3]", 'b,"[3, 4]"') == {"a": {"3"}, "b": {"3", "4"}}
    assert read("item,concept", "a,Add up", "b,add  up") == {"a": {"Add up"}, "b": {"Add up"}}
    assert read("skill,item", "x,2", "Mean,1", items="1,2") == {"1": {"Mean"}, "2": {"x"}}
    with pytest.warns(Note, match="'x;y' is read as one concept"):
        read("item,concept", "a,x", "b,y", "c,x;y", "d,x", "e,x")


def test_options_name_the_columns(read):
    lines = "text,nr,thema", "2+2,a,x", "2-2,b,y"
    options = {"item_column": "nr", "concept_column": "thema"}
    assert read(*lines, **options) == {"a": {"x"}, "b": {"y"}}


def test_letter_case_is_overlooked_unless_it_tells_items_apart(read):
    assert read("item,x", "Item 1,1", items="ITEM.1") == {"Item 1": {"x"}}
    with pytest.raises(InputError, match="for item A"):
        read("item,x", "a,1", items="a,A")


def test_numbered_items_match_columns_that_r_renamed(read):
    with pytest.warns(Note, match="X2 is item 2"):
        assert read("x,y", "1,0", "0,1", items="X2,X1") == {"X1": {"x"}, "X2": {"y"}}


def test_without_ids_the_rows_follow_the_columns_of_the_responses(read):
    with pytest.warns(Note, match="taken in order as b, a"):
        assert read("x,y", "1,0", "0,1", items="b,a") == {"a": {"y"}, "b": {"x"}}
    with pytest.raises(InputError, match="no concepts are known for item a, b"):
        read("x,y", "1,0", "0,1", "1,1")


def test_ids_that_gained_a_decimal_point_still_match(read):
    assert read("item,x,y", "7,1,0", "8,0,1", items="8.0,7.0") == {"7": {"x"}, "8": {"y"}}
    with pytest.raises(InputError, match="007 is not 7"):
        read("item,x", "7,1", items="007")


def test_remarks_and_totals_are_no_concepts(read):
    with pytest.warns(Note) as notes:
        concepts = read("item,text,x,y,Total", "a,2+2,1,0,1", "b,,0,1,1", "Total,,1,1,2")
    assert concepts == {"a": {"x"}, "b": {"y"}}
    assert "row 4, 'Total', is left out" in str(notes[0].message)
    assert str(notes[1].message).endswith("not read as concepts: text, Total.")


@pytest.mark.parametrize(
    ("responses", "qmatrix", "message"),
    [
        (("student,a,b", "ann,1,0"), ("concept,a,b", "x,1,1"), "Q-matrix is transposed"),
        ((",ann,bo", "a,1,0"), ("item,x", "a,1"), "responses may be transposed"),
        (("item,ann,bo", "a,1,0"), ("item,x", "a,1"), "a column for each student, transpose"),
        (("item,x", "a,1"), ("student,item,correct", "ann,a,1"), "if they are swapped"),
        (("item,x", "a,1"), ("name,a", "ann,1"), "If it is a Q-matrix"),
        ((",x,y", "a,1,0", "b,0,1"), (",a,b", "ann,1,0"), "are swapped"),
    ],
)
def test_files_the_wrong_way_round(write, responses, qmatrix, message):
    with pytest.raises(InputError, match=message):
        read_dataset(write(*responses), write(*qmatrix, name="q.csv"))


def test_an_item_may_have_no_answers(read):
    assert list(read("item,x", "c,1", "b,1", "a,1")) == ["a", "b", "c"]


def test_a_frame_may_hold_its_ids_in_the_index():
    responses = pd.DataFrame({7: [1, None], 8: [False, True]}, index=[101, 102])
    dataset = read_dataset(responses, pd.DataFrame({"x": [1, 1]}, index=[8.0, 7.0]))
    assert answers_of(dataset) == {("101", "7"): 1, ("101", "8"): 0, ("102", "8"): 1}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("item,x", "c,1"), "answers.csv: no concepts are known for item a, b"),
        (("item,x,y", "a,0,0", "b,1,0", "c,,"), "q.csv: no concept is marked for item a, c"),
        (("item,concept", "a,x", "b,"), "q.csv: no concept is marked for item b"),
        (("item,x,y", "a,1,0", "b,0,2"), "q.csv, row 3, column 'y': '2' is not 0 or 1"),
        (("item,x,y", "a,1,0", "b,0,1", "a,0,1"), "row 4, .*'a' is also in row 2"),
        (("item,x,x", "a,1,0", "b,0,1"), "more than one column is called 'x'"),
        (("item,topic,marks", "a,add,1", "b,sub,1"), "'add' is not 0 or 1.*`columns: {concept"),
        (("item", "a", "b"), "names no concept"),
    ],
)
def test_bad_qmatrices(read, lines, message):
    with pytest.raises(InputError, match=message):
        read(*lines)


def test_an_ignored_item_leaves_the_qmatrix_but_not_a_model():
    marks = pd.DataFrame({"Q1": [1, 0], "Q2": [0, 1], "Q3": [1, 1]})
    skills = pd.DataFrame({"item": ["Q1", "Q2", "Q3", "Q4"], "add": 1})
    options = ReadOptions(ignore_columns="q2")
    assert list(read_dataset(marks, skills, options).pool.items) == ["Q1", "Q3", "Q4"]
    of_a_model = read_dataset(marks, skills).pool
    assert [*read_dataset(marks, of_a_model, options).pool.items] == [*of_a_model.items]


def test_an_empty_column_is_no_concept():
    skills = pd.DataFrame({"item": ["Q1"], "add": [1], "Notes": [None], "halve": [0]})
    with pytest.warns(Note, match="not read as concepts: Notes"):
        data = read_dataset(pd.DataFrame({"Q1": [1, 0]}), skills)
    assert list(data.pool.concepts) == ["add", "halve"]
