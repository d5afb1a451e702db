from cat_sim.errors import collect_notes, listing, merge_notes, note, note_items


def test_each_note_is_collected_once():
    with collect_notes() as notes:
        for text in "aba":
            note(text)
    assert notes == ["a", "b"]


def test_one_finding_of_several_fits_is_one_note():
    with collect_notes() as notes:
        for item, problem in ((1, "one"), (2, "two")):
            note_items("are odd", [item])
            note(f"a.csv: {problem}")
    assert merge_notes(notes) == [
        "These items are odd: 1. The list differs between fits.",
        "a.csv: one",
        "a.csv: two",
    ]


def test_a_long_list_says_how_much_is_left_out():
    assert listing(range(5), most=2) == "0, 1 and 3 more"
