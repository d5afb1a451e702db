"""The user's own columns about items, passages and students, joined by id."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cat_sim.arrays import NO_ITEM, Ints, Labels
from cat_sim.data.attributes import Attributes
from cat_sim.data.dataset import Dataset
from cat_sim.data.pool import ItemPool, Passages
from cat_sim.data.read_options import ReadOptions
from cat_sim.data.readers.qmatrix import distinct_items, item_column
from cat_sim.data.safe_csv import unguarded
from cat_sim.data.tables import names
from cat_sim.data.tables.files import Source, read_table
from cat_sim.data.tables.ids import as_seen, natural_order, note_look_alikes, positions
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

ESCAPE = "attribute."
"""Goes before an attribute's name in a bank, where it would pass for a parameter's."""

_NO_PASSAGE = (
    *(*names.MISSING, "none", "no", "no passage", "false", "nil", "-", "--", ".", "\\n"),
    *("standalone", "stand-alone", "stand alone", "discrete", "single", "independent"),
)
_LARGEST_USUAL_PASSAGE = 20


def join_item_tables(pool: ItemPool, options: ReadOptions) -> ItemPool:
    """With the table `attributes` beside any attributes that it has, and with its passages."""
    attributes = pool.attributes
    if options.attributes is not None:
        table = read_table(options.attributes, "attributes", options)
        joined = _joined(table, item_column(table, options) or 0, pool.items, "item")
        attributes = _merged(attributes, joined)
    passages = _passages(attributes, options) or pool.passages
    return replace(pool, attributes=attributes, passages=passages)


def join_student_table(dataset: Dataset, options: ReadOptions) -> Dataset:
    """With the covariates in the table `students`, and the model that is to be calibrated."""
    if options.students is not None:
        table, column = _table(
            options.students, "student", names.STUDENT + names.FULL_NAME, options
        )
        joined = _joined(table, column, dataset.students, "student")
        dataset = replace(dataset, covariates=_merged(dataset.covariates, joined))
    return replace(dataset, item_model=options.item_model)


def attributes_in(
    table: Table, columns: Iterable[int], role: str = "attributes"
) -> Attributes | None:
    """Of columns that have the same name, the first."""
    named = {table.header[at]: at for at in reversed([*columns])}
    kept = sorted(at for name, at in named.items() if not names.is_unnamed(name))
    if not kept:
        return None
    table.read_as(role, *kept)
    headers = [unguarded(table.header[at]).removeprefix(ESCAPE) for at in kept]
    values = [_values(table, at, keeps_na=role != "covariates") for at in kept]
    return Attributes(np.array(headers, object), np.column_stack(values))


def _values(table: Table, column: int, keeps_na: bool) -> Labels:
    """The cells as they were typed, but for what a program changes when it saves them."""
    which, cells = table.distinct(column)
    texts = [as_seen(unguarded(text)) for text in cells]
    numeric = table.all_match(column, r"[-+0-9.,eE]+|(?i:true|false)")
    if numeric or not keeps_na:
        texts = ["" if text in names.NO_VALUE else text for text in texts]
    # pandas writes whole numbers as 7.0 once one of them is missing.
    if table.all_match(column, r"-?[0-9]+([.,]00?)?"):
        texts = [text.replace(",", ".").partition(".")[0] for text in texts]
    elif numeric and any(text.startswith("0,") for text in texts):  # These commas are decimal.
        texts = [text.replace(",", ".") for text in texts]
    elif len(texts) <= len(table) / 2:
        note_look_alikes(texts, f"{table.source}, column {table.header[column]!r}", "value")
    return np.array(texts, object)[which]


def _table(
    source: Source, what: str, usual: Iterable[str], options: ReadOptions
) -> tuple[Table, int]:
    """A table of students or passages, and its column of ids."""
    table = read_table(source, f"{what}s", options)
    # A position in the responses says nothing about this table.
    named = {role: one for role, one in options.named(what).items() if not one[0].isdecimal()}
    table = table.with_roles(named, optional=named)
    return table, table.column(what, usual) or 0


def _joined(table: Table, column: int, ids: Labels, what: str) -> Attributes:
    """The table's other columns, with a row for each of the `ids`. One that it lacks is empty."""
    rows = _rows(table, column, ids, what)
    others = (at for at in range(len(table.header)) if at != column)
    attributes = attributes_in(table, others, "covariates" if what == "student" else "attributes")
    if attributes is None:
        raise InputError(f"{table.source} has only ids. Add a column that describes the {what}s.")
    if (absent := rows == NO_ITEM).any():
        note(
            f"{table.source} has no row for these {what}s, whose values are empty: "
            f"{listing(ids[absent])}."
        )
    return replace(attributes, values=np.where(absent[:, None], "", attributes.values[rows]))


def _rows(table: Table, column: int, ids: Labels, what: str) -> Ints:
    known = np.array([unguarded(one) for one in distinct_items(table, column, what)], object)
    rows = positions(ids, known)
    if (rows == NO_ITEM).all():
        raise InputError(
            f"{table.source}: the column {table.header[column]!r} has the ids {listing(known, 3)}, "
            f"but the {what}s are {listing(ids, 3)}. Spell them alike, or name the right column "
            f"with `columns: {{{what}: HEADER}}`.",
            option="columns",
        )
    return rows


def _merged(own: Attributes | None, added: Attributes) -> Attributes:
    if own is None:
        return added
    kept = ~np.isin([*map(str.casefold, own.names)], [*map(str.casefold, added.names)])
    values = np.hstack([own.values[:, kept], added.values])
    return Attributes(np.append(own.names[kept], added.names), values)


def _passages(attributes: Attributes | None, options: ReadOptions) -> Passages | None:
    """Only those that have items, in the order of their first."""
    named = options.named("passage").get("passage", ())
    keys = [] if attributes is None else [names.slugify(name) for name in attributes.names]
    found = [
        keys.index(key) for key in [*map(names.slugify, named)] or names.PASSAGE if key in keys
    ]
    links = attributes.values[:, found[0]] if attributes and found else np.array([""], object)
    links = np.array([None if link.lower() in _NO_PASSAGE else link for link in links], object)
    if not any(links):
        if named or options.passages is not None:
            raise InputError(
                f"no item is linked to a passage, for want of a column '{(*named, 'passage')[0]}' "
                "or 'STID'. Add one to the bank or to the table `attributes`, or name it with "
                "`columns: {passage: HEADER}`.",
                option="attributes",
            )
        return None
    of_item, ids = pd.factorize(links)
    if options.passages is None:
        _refuse_catch_all(ids, of_item)
        return Passages(ids, of_item)
    table, column = _table(options.passages, "passage", (*names.PASSAGE, "id"), options)
    rows = _rows(table, column, ids, "passage")
    if (rows == NO_ITEM).any():
        raise InputError(
            f"{table.source} has no row for the passages {listing(ids[rows == NO_ITEM])}, which "
            "items belong to. Add them."
        )
    described = attributes_in(table, range(len(table.header)))
    table.read_as("passage", column)
    return Passages(ids, of_item, described and described.take(rows))


def _refuse_catch_all(ids: Labels, of_item: Ints) -> None:
    """A code such as 0 may mark the items that stand alone, which are then no passage."""
    sizes = np.bincount(of_item[of_item != NO_ITEM])
    largest = int(sizes.argmax())
    others = np.delete(sizes, largest)
    if len(others) and sizes[largest] > max(_LARGEST_USUAL_PASSAGE, 4 * others.max()):
        raise InputError(
            f"{sizes[largest]:,} items have the passage '{ids[largest]}', and no other passage has "
            f"more than {others.max()}. If they stand alone, empty those cells. If they do share a "
            "passage, list all the passages in a table `passages`.",
            option="passages",
        )


_FIRST_ROWS = 1_000


def covariates_in(table: Table, student: Ints, students: Labels) -> Attributes | None:
    """The columns that have one value for each student, with the students in natural order.

    `student` is each row's place among `students`.
    """
    first = np.full(len(students), len(table))
    np.minimum.at(first, student, np.arange(len(table)))
    own_row = first[student]

    def steady(column: int, rows: int) -> bool:
        cells = table.columns[column]
        return bool(cells.slice(0, rows).equals(cells.take(own_row[:rows])))

    # A total holds the very answers that a study keeps back, so no prior may use it.
    columns = [at for at, key in enumerate(table.slugs) if key not in names.OUTCOME]
    columns = [at for at in columns if steady(at, _FIRST_ROWS) and steady(at, len(table))]
    opens = own_row == np.arange(len(table))
    if (found := attributes_in(table.where(opens), columns, "covariates")) is None:
        return None
    values = np.full((len(students), len(found.names)), "", object)
    values[student[opens]] = found.values
    return Attributes(found.names, values[natural_order(students)])
