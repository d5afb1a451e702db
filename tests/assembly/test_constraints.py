import pytest

from cat_sim.assembly.constraints import read_constraints
from cat_sim.errors import InputError

HEADER = "CONSTRAINT_ID,TYPE,WHAT,CONDITION,LB,UB,ONOFF\n"


def read(tmp_path, text):
    (tmp_path / "rules.csv").write_text(text)
    constraints = read_constraints(tmp_path / "rules.csv").values()
    return [one.model_dump(exclude_defaults=True, exclude={"name"}) for one in constraints]


@pytest.mark.parametrize(
    ("row", "meaning"),
    [
        ("Number,Item,,30,30,", {"min": 30, "max": 30}),
        ("COUNT,testlet,Per Test,6,6,on", {"of": "passages", "min": 6, "max": 6}),
        ("Number,Item,per set,4,6,", {"per": "passage", "min": 4, "max": 6}),
        ("Number,Item,AREA,1,3,", {"per": "AREA", "min": 1, "max": 3}),
        ("Number,Item,DOK >= 2,15,NA,NA", {"where": "DOK >= 2", "min": 15}),
        ("Number,Item,!TEST,1,,", {"where": "!TEST", "min": 1}),
        ("Sum,Item,WORDS,,900,", {"sum": "WORDS", "max": 900}),
        ("Sum,Item,WORDS[DOK == 1],,90,", {"sum": "WORDS", "where": "DOK == 1", "max": 90}),
        (
            'Mean,Item,"P, DOK %in% c(1, 2)",0.4,0.6,',
            {"average": "P", "where": "DOK %in% c(1, 2)", "min": 0.4, "max": 0.6},
        ),
        ("Include,Stimulus,AREA == 1,,,", {"of": "passages", "include": "AREA == 1"}),
        ("Not Include,Item,P < 0.1,0,0,", {"exclude": "P < 0.1"}),
        ("Mutually Exclusive,Item,P < 0.1,,,", {"enemies": "P < 0.1"}),
        ("All or None,Item,P < 0.1,,,", {"all_or_none": "P < 0.1"}),
        ("Order,Passage,AREA,,,", {"of": "passages", "order": "AREA"}),
    ],
)
def test_each_form_of_a_row_is_understood(tmp_path, row, meaning):
    assert read(tmp_path, f"{HEADER}C1,{row}\nC2,Nonsense,Item,,,,Off") == [meaning]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEADER}C1,Numbr,Item,,3,3,", "row 2, column 'TYPE'.*Did you mean 'Number'"),
        (f"{HEADER}C1,Number,Form,,3,3,", "row 2, column 'WHAT'.*Item"),
        (f"{HEADER}C1,Number,Item,,3,3,no", "row 2, column 'ONOFF'.*OFF"),
        (f"{HEADER}C1,Number,Item,,three,3,", "row 2, column 'LB': 'three' is not a number"),
        (f"{HEADER}C1,Number,Item,,4,3,", "row 2: max is below min"),
        (f"{HEADER}C1,Number,Item,,,,", "row 2: nothing is bounded"),
        (f"{HEADER}C1,Number,Item,,0.2,0.4,", "row 2: the bounds of a count are whole"),
        (f"{HEADER}C1,Include,Item,,,,", "row 2, column 'CONDITION': the cell is empty"),
        (f"{HEADER}C1,Number,Item,,3,3,OFF", "every row is OFF"),
        ("ID,TYPE,CONDITION,LB,UB\nC1,Number,,3,3", "has no column WHAT"),
    ],
)
def test_a_faulty_file_is_refused_at_its_cell(tmp_path, text, message):
    with pytest.raises(InputError, match=f"rules.csv.*{message}"):
        read(tmp_path, text)
