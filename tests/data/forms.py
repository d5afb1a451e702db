"""Tables written in every form that the readers take, and datasets as plain values."""

import csv
import gzip
import io
import re

import openpyxl
import pandas as pd
import pyreadstat
import pytest

from cat_sim.config.yaml_file import parse_yaml
from cat_sim.data.readers import ReadOptions, read_dataset


def as_text(rows, separator=",", line_end="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows(rows)
    return text.getvalue()


def as_frame(rows):
    return pd.DataFrame(rows[1:], columns=rows[0])


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(path)
    return path


def titled(rows):
    return [["Results, spring term"], [], *rows]


def padded(rows):
    """As a spreadsheet saves a table with a title, that starts in column B and has a gap."""
    gap = [None] * len(rows[0])
    table = [["Results", *gap[1:]], gap, *rows[:2], gap, *rows[2:], gap]
    return [[None, *row, None] for row in table]


def cells(rows, change):
    return [[change(cell) for cell in row] for row in rows]


def spaced(cell):
    return f" {'' if cell is None else cell}\N{NO-BREAK SPACE}"


def truth(cell):
    return str(bool(cell)).upper() if isinstance(cell, int) else cell


def decimal_comma(cell):
    return repr(float(cell)).replace(".", ",") if isinstance(cell, int | float) else cell


_BYTES = {
    "csv": lambda rows: as_text(rows).encode(),
    "tsv": lambda rows: as_text(rows, "\t").encode(),
    "bars": lambda rows: as_text(rows, "|").encode(),
    "gzip": lambda rows: gzip.compress(as_text(rows).encode()),
    "quoted": lambda rows: as_text(rows, quoting=csv.QUOTE_ALL).encode(),
    "byte-order mark": lambda rows: as_text(rows, line_end="\r\n").encode("utf-8-sig"),
    "windows-1252": lambda rows: as_text(rows, ";", "\r\n").encode("cp1252"),
    "utf-16": lambda rows: as_text(rows, "\t", "\r\n").encode("utf-16"),
    "decimal commas": lambda rows: as_text(cells(rows, decimal_comma), ";").encode(),
    "stray spaces": lambda rows: as_text(cells(rows, spaced)).encode(),
    "true and false": lambda rows: as_text(cells(rows, truth)).encode(),
    "title": lambda rows: as_text(titled(rows), ";").encode(),
    "padded": lambda rows: as_text(padded(rows)).encode(),
}
FORMS = [*_BYTES, "xlsx", "padded xlsx", "parquet", "spss", "frame"]


def in_form(form, rows, path):
    """A source that holds `rows`, the first of which is the header. None is an empty cell."""
    if form == "frame":
        return as_frame(rows)
    if form in _BYTES:
        path.write_bytes(_BYTES[form](rows))
    elif form == "parquet":
        as_frame(rows).to_parquet(path)
    elif form == "spss":
        pyreadstat.write_sav(as_frame(rows), path)
    else:
        write_workbook(path, Sheet1=rows if form == "xlsx" else padded(rows))
    return path


def read(source, qmatrix=None, **options):
    return read_dataset(source, qmatrix, ReadOptions(**options))


def answers_of(dataset):
    """(student, item) -> 0 or 1, in the dataset's order."""
    answers = dataset.answers
    pairs = zip(dataset.students[answers.student], dataset.pool.items[answers.item], strict=True)
    return dict(zip(pairs, answers.correct.tolist(), strict=True))


def concepts_of(dataset):
    """Item -> the set of its concepts, in the dataset's order."""
    pool = dataset.pool
    return {
        item: set(pool.concepts[needs]) for item, needs in zip(pool.items, pool.needs, strict=True)
    }


def everything_in(dataset):
    """Equal only for datasets with the same values in the same order."""
    ids = list(dataset.students), list(dataset.pool.concepts)
    return ids, list(answers_of(dataset).items()), list(concepts_of(dataset).items())


def advice(message, key, **placeholders):
    """The first option `key: value` that a message offers, with its placeholders filled in."""
    text = re.search(rf"`({key}: .*?)`", str(message))[1]
    for role, header in placeholders.items():
        text = re.sub(rf"\b{role}: \[?(HEADER|VALUE)\]?", f"{role}: {header}", text)
    return parse_yaml(text, "advice").values


def refusal(read, *arguments, **options):
    with pytest.raises(ValueError) as raised:
        read(*arguments, **options)
    return str(raised.value)
