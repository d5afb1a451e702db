import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cat_sim.assembly.conditions import matching
from cat_sim.errors import InputError, Note
from tests.assembly.pools import table

ITEMS = table(
    LEVEL=[3, 4, 5, "", 3],
    TYPE=["MC", "CR", "", "MC", "mc"],
    CODE=["1.1", "1.10", "2", "02", "3"],
    KIND=["MC", "CR", "NA", "", "N/A"],
    ANCHOR=["TRUE", "FALSE", "", "TRUE", "FALSE"],
    **{"p value": ["0,5", "0,25", "-1", "NA", "1e-3"]},
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("LEVEL == 3", [0, 4]),
        ("level==3L", [0, 4]),
        ("4 <= LEVEL", [1, 2]),
        ("LEVEL != 3", [1, 2]),
        ("!(LEVEL == 3)", [1, 2]),
        ("!LEVEL %in% c(3, 4)", [2, 3]),
        ("LEVEL %in% 4:6", [1, 2]),
        ("LEVEL %in% c(3, 5:9)", [0, 2, 4]),
        ('LEVEL == 4 | TYPE == "MC"', [0, 1, 3]),
        ('!(LEVEL == 3 & TYPE == "CR")', [0, 1, 2, 3, 4]),
        ('LEVEL == 5 | LEVEL == 3 & TYPE == "MC"', [0, 2]),
        ("(LEVEL == 5 || LEVEL == 3) && TYPE == 'MC'", [0]),
        ("not LEVEL in [3] and TYPE != 'CR'", [2, 3]),
        ('TYPE != "MC"', [1, 2, 4]),
        ("TYPE == \u201cCR\u201d", [1]),
        ('TYPE == ""', [2]),
        ("!is.na(LEVEL)", [0, 1, 2, 4]),
        ("is.na(TYPE)", [2]),
        ('LEVEL != "3"', [1, 2]),
        ('CODE == "1.10"', [1]),
        ('CODE %in% c("02", "3")', [3, 4]),
        ("CODE == 2", [2, 3]),
        ("`p value` > 0.1", [0, 1]),
        ("`p value` <= -1", [2]),
        ("CODE < LEVEL", [0, 1, 2]),
        ("ANCHOR", [0, 3]),
        ("!ANCHOR", [1, 4]),
        ("ANCHOR == TRUE", [0, 3]),
        ("ANCHOR == F", [1, 4]),
        ("ANCHOR %in% c(T, NA)", [0, 2, 3]),
        ('KIND != "MC"', [1, 3]),
        ('!(KIND == "MC")', [1, 3]),
        ('!KIND %in% c("MC")', [1, 2, 3, 4]),
        ('KIND %in% c("CR", NA)', [1, 2, 4]),
        ("LEVEL %in% c(4, NA)", [1, 3]),
        ("LEVEL == NA", []),
        ("P.VALUE > 0.1", [0, 1]),
        ("CODE == 1.1", [0]),
        ("CODE %in% c(1.10, 3)", [1, 4]),
        pytest.param("LEVEL == 5" + " " * 200_000, [2], id="trailing spaces"),
    ],
)
def test_a_condition_has_the_meaning_that_it_has_in_r(condition, rows):
    assert np.flatnonzero(matching(condition, ITEMS, "here")).tolist() == rows


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("LEVLE == 3", "Did you mean 'LEVEL'"),
        ("TYPE == MC", 'Text goes in quotes, as in "MC"'),
        ("LEVEL = 3", "has '=' where a comparison such as == should come"),
        ("LEVEL == 3 &", "ends where a column"),
        ("(LEVEL == 3", r"ends where '\)' should come"),
        ("3 < LEVEL < 5", "has '<' where &"),
        ("TYPE > 2", "It holds 'MC', which is no number"),
        ('TYPE == "MC', "has '\"'"),
        ("nchar(TYPE) == 2", r"calls nchar\(\), and conditions run no code"),
        ("(" * 2000, "nested more than 50 deep"),
    ],
)
def test_a_faulty_condition_is_refused_with_its_place_and_a_cure(condition, message):
    with pytest.raises(InputError, match=f"^here: .*{message}"):
        matching(condition, ITEMS, "here")


def test_a_listed_value_that_nothing_has_is_noted():
    with pytest.warns(Note, match="here: nothing has the value 'RC'"):
        matching('TYPE %in% c("MC", "RC")', ITEMS, "here")


WORDS = "LEVEL TYPE ANCHOR 3 -1 'MC' '' TRUE == != < %in% c ( ) , : [ ] & | ! is.na ` $"


@settings(max_examples=300)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=7))
def test_any_text_is_either_a_condition_or_a_clear_error(words):
    try:
        assert matching(" ".join(words), ITEMS, "here").shape == (5,)
    except InputError as error:
        assert str(error).startswith("here: ")
