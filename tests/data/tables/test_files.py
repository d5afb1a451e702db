import gzip
import sys
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest

from cat_sim.data.readers import ReadOptions, read_dataset
from cat_sim.data.tables import limits
from cat_sim.data.tables.files import read_table
from cat_sim.errors import InputError, Note
from tests.data.forms import answers_of, as_frame, concepts_of, in_form, write_workbook

ROWS = [["student", "item", "correct"], ["ann", "a", 1], ["bo", "a", 0]]
ANSWERS = {("ann", "a"): 1, ("bo", "a"): 0}


@pytest.mark.parametrize("form", ["xlsx", "parquet", "spss", "frame"])
def test_whole_numbers_are_ids_without_a_point(tmp_path, form):
    rows = [ROWS[0], [10040000000001.0, 7.0, 1.0], [2.5, 7.0, 0.0]]
    dataset = read_dataset(in_form(form, rows, tmp_path / "answers"))
    assert answers_of(dataset) == {("10040000000001", "7"): 1, ("2.5", "7"): 0}


@pytest.mark.parametrize("dtype", [object, "category", "Int8", "boolean", "float32", "string"])
def test_frames_of_any_type(dtype):
    frame = as_frame([*ROWS, ["cy", "a", None]]).astype({"correct": dtype, "student": "category"})
    assert answers_of(read_dataset(frame)) == ANSWERS
    assert answers_of(read_dataset(frame.set_index(["student", "item"]))) == ANSWERS


def test_a_frame_of_mixed_cells():
    frame = pd.DataFrame({"student": [7.0, "007", 2**70], "a": [True, "0", 1.0]})
    assert answers_of(read_dataset(frame)) == {("007", "a"): 0, ("7", "a"): 1, (str(2**70), "a"): 1}


def test_spss_missing_values_are_no_answers(tmp_path):
    frame = as_frame([*ROWS, ["cy", "a", 9]])
    pyreadstat.write_sav(frame, tmp_path / "a.sav", missing_ranges={"correct": [9]})
    assert answers_of(read_dataset(tmp_path / "a.sav")) == ANSWERS


def test_spss_names_its_extra(tmp_path, monkeypatch):
    path = in_form("spss", ROWS, tmp_path / "a.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"\.\[spss\]"):
        read_dataset(path)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\nstudent;a\nann;1\nbo;0",
        ",Algebra\nstudent,a\nann,1\nbo,0",
        "student,a,\nann,1,\nbo,0,\n",
        "student,a\nann,1,\nbo,0,\n",
        "student,a\rann,1\rbo,0\r",
        '"Term 1\nClass 5"\nExported, by, Li\nstudent,item,correct\nann,a,1\nbo,a,0\n',
        'student,item,correct,remark\nann,a,1,"two\nlines; or more"\nbo,a,0,\n',
    ],
)
def test_untidy_text(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert answers_of(read_dataset(tmp_path / "a.csv")) == ANSWERS


def test_the_encoding_option(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("student,a\nŁucja,1\n".encode("cp1250"))
    assert list(read_dataset(path, None, ReadOptions(encoding="cp1250")).students) == ["Łucja"]
    with pytest.raises(InputError, match=r"not in utf-8.*`encoding`"):
        read_dataset(path, None, ReadOptions(encoding="utf-8"))


@pytest.mark.parametrize("row", ["cy,1", "cy,1,0,1", 'cy,"1,0'])
def test_a_row_of_another_length_is_never_padded_or_cut(write, row):
    with pytest.raises(InputError, match=r"answers.csv, row 4: .* but the header in row 1 has 3"):
        read_dataset(write("student,a,b", "ann,1,0", "bo,0,0", row, "di,1,1"))


def test_sheets(tmp_path):
    qmatrix = [["item", "x"], ["a", 1]]
    path = write_workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Spring=ROWS, Skills=qmatrix)
    with pytest.raises(InputError, match=r"'Spring', 'Skills'. Choose one with `sheet`"):
        read_dataset(path)
    with pytest.raises(InputError, match="Did you mean 'Spring'"):
        read_dataset(path, None, ReadOptions(sheet="Sprint"))
    chosen = read_dataset(path, path, ReadOptions(sheet="spring", qmatrix_sheet="Skills"))
    write_workbook(path, **{"Q-matrix": qmatrix, "Responses": ROWS})
    for dataset in (chosen, read_dataset(path, path)):
        assert (answers_of(dataset), concepts_of(dataset)) == (ANSWERS, {"a": {"x"}})


def test_cells_that_show_an_error_are_counted(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", Sheet1=[*ROWS, ["cy", "a", "#DIV/0!"]])
    with pytest.warns(Note, match="read as empty: 1"):
        assert answers_of(read_dataset(path)) == ANSWERS


@pytest.mark.parametrize("above", [["Spring term", ""], ["# From the log", "# 3 May"], ["sep=,"]])
def test_a_title_above_a_single_column(write, above):
    table = read_table(write(*above, "seconds", "1.5", "2"), "responses", ReadOptions())
    assert (table.header, list(table.numbers(0, ""))) == (["seconds"], [1.5, 2])


def test_an_error_in_a_workbook_names_the_sheet_and_its_row(tmp_path):
    path = in_form("padded xlsx", [*ROWS, ["cy", "a", 9]], tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="sheet 'Sheet1', row 7, column 'correct': '9'"):
        read_dataset(path)


@pytest.mark.parametrize("form", ["gzip", "xlsx", "parquet", "spss"])
def test_a_file_that_was_cut_off(tmp_path, form):
    path = in_form(form, ROWS, tmp_path / "answers")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"answers cannot be read as .*cut off"):
        read_dataset(path)


def test_what_is_no_table(tmp_path):
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    for name, message in [("a.png", "is not CSV"), ("", "not a file"), ("b", "Check the path")]:
        with pytest.raises(InputError, match=message):
            read_dataset(tmp_path / name)


def test_a_file_above_the_size_limit(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="has 16 bytes, above the limit of 10"):
        read_dataset(write("student,a", "ann,1"))


def test_a_gzip_bomb(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"0" * 10_000_000) * 1_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_dataset(tmp_path / "a.gz")


def test_a_workbook_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1_000_000)
    path = write_workbook(tmp_path / "a.xlsx", Sheet1=ROWS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 10_000_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        read_dataset(path)


def test_a_cell_in_the_far_corner_of_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "student", 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="17,179,869,184 cells, above the limit"):
        read_dataset(tmp_path / "a.xlsx")


def test_empty_rows_under_a_wide_header_count_as_cells(write):
    header = ",".join(f"item{number}" for number in range(1_000))
    with pytest.raises(InputError, match="cells, above the limit"):
        read_dataset(write(header, "\n" * 1_000_000))
