import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from cat_sim.data.safe_csv import read_own_csv, write_csv


def written(frame):
    stream = io.StringIO(newline="")
    write_csv(frame, stream)
    stream.seek(0)
    return stream


def test_formulas_are_guarded_and_numbers_are_not():
    labels = pd.Categorical(["=1+1", "+a", "-a", "@a", " =a", "\ta", "a=b", "-1"])
    rows = list(csv.reader(written(pd.DataFrame({"name": labels, "=x": -0.5}))))
    assert rows[0] == ["name", "'=x"]
    guarded = ["'=1+1", "'+a", "'-a", "'@a", "' =a", "'\ta", "a=b", "-1"]
    assert rows[1:] == [[label, "-0.5"] for label in guarded]


def test_ids_stay_text_and_numbers_stay_exact(tmp_path):
    frame = pd.DataFrame({"student": ["007", "7"], "metric": ["NA", "é"], "mean": [1 / 3, np.nan]})
    write_csv(frame, tmp_path / "table.csv")
    pd.testing.assert_frame_equal(read_own_csv(tmp_path / "table.csv"), frame, check_exact=True)


@settings(max_examples=200)
@given(st.lists(st.text("=+-@'\" \t\r\n,1a", min_size=1, max_size=4), min_size=1, max_size=4))
def test_any_text_comes_back(texts):
    frame = pd.DataFrame({texts[0]: texts, "n": 1})
    assert len(list(csv.reader(written(frame)))) == len(texts) + 1
    assert read_own_csv(written(frame), text=texts[:1]).to_dict() == frame.to_dict()
