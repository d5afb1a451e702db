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
from cat_sim.data.tables.ids import match_ids, natural_order, normalize_text, note_look_alikes
from cat_sim.data.tables.table import Table
from cat_sim.errors import InputError, listing, note

ATTRIBUTE_PREFIX = "attribute."
"""In a bank file, this goes before an attribute's name that would pass for a parameter's."""

_NO_PASSAGE = (
    *(*names.MISSING, "none", "no", "no passage", "false", "nil", "-", "--", ".", "\\n"),
    *("standalone", "stand-alone", "stand alone", "discrete", "single", "independent"),
)
_LARGEST_USUAL_PASSAGE = 20


def join_item_tables(pool: ItemPool, options: ReadOptions) -> ItemPool:
    """Add the table `attributes` to a pool's own, and link its items to their passages."""
    attributes = pool.attributes
    if options.attributes is not None:
        table = read_table(options.attributes, "attributes", options)
        ids = item_column(table, options) or 0
        attributes = _join(attributes, table, ids, pool.items, "item")
    passages = _read_passages(attributes, options) or pool.passages
    return replace(pool, attributes=attributes, passages=passages)


def join_student_table(dataset: Dataset, options: ReadOptions) -> Dataset:
    """Add the table `students` to a dataset's covariates, and set its `item_model`."""
    covariates = dataset.covariates
    if options.students is not None:
        table, ids = _open(options.students, "student", names.STUDENT + names.FULL_NAME, options)
        covariates = _join(covariates, table, ids, dataset.students, "student")
    return replace(dataset, covariates=covariates, item_model=options.item_model)


def read_attributes(
    table: Table, columns: Iterable[int], role: str = "attributes"
) -> Attributes | None:
    """Read those of the columns that have a name. Of several with one name, the first is read."""
    named = {table.header[at]: at for at in reversed([*columns])}
    kept = sorted(at for name, at in named.items() if not names.is_unnamed(name))
    if not kept:
        return None
    table.read_as(role, *kept)
    headers = [unguarded(table.header[at]).removeprefix(ATTRIBUTE_PREFIX) for at in kept]
    values = [_read_values(table, at, keep_na=role != "covariates") for at in kept]
    return Attributes(np.array(headers, object), np.column_stack(values))


def read_covariates(table: Table, student: Ints, students: Labels) -> Attributes | None:
    """Read the columns of a file of responses that have one value for each student.

    `student` is each row's position among `students`. The result has them in natural order.
    """
    first = np.full(len(students), len(table))
    np.minimum.at(first, student, np.arange(len(table)))
    first_row = first[student]

    def is_constant(column: int, rows: int) -> bool:
        cells = table.columns[column]
        return bool(cells.slice(0, rows).equals(cells.take(first_row[:rows])))

    # A total holds the very answers that a study keeps back, so no prior may use it.
    columns = [at for at, slug in enumerate(table.slugs) if slug not in names.OUTCOME]
    # The first rows rule out most columns of a long log cheaply.
    columns = [at for at in columns if is_constant(at, 1_000) and is_constant(at, len(table))]
    is_first = first_row == np.arange(len(table))
    if (found := read_attributes(table.where(is_first), columns, "covariates")) is None:
        return None
    values = np.full((len(students), len(found.names)), "", object)
    values[student[is_first]] = found.values
    return Attributes(found.names, values[natural_order(students)])


def _read_values(table: Table, column: int, keep_na: bool) -> Labels:
    """Return the cells as they were typed, by undoing what programs change when they save them."""
    which, cells = table.factorize(column)
    texts = [normalize_text(unguarded(text)) for text in cells]
    numeric = table.all_match(column, r"[-+0-9.,eE]+|(?i:true|false)")
    if numeric or not keep_na:
        texts = ["" if text in names.NO_VALUE else text for text in texts]
    # pandas writes whole numbers as 7.0 once one of them is missing.
    if table.all_match(column, r"-?[0-9]+([.,]00?)?"):
        texts = [text.replace(",", ".").partition(".")[0] for text in texts]
    elif numeric and any(text.startswith("0,") for text in texts):  # These commas are decimal.
        texts = [text.replace(",", ".") for text in texts]
    elif len(texts) <= len(table) / 2:
        note_look_alikes(texts, f"{table.source}, column {table.header[column]!r}", "value")
    return np.array(texts, object)[which]


def _open(
    source: Source, what: str, usual: Iterable[str], options: ReadOptions
) -> tuple[Table, int]:
    """Read a table of students or passages, and find its column of ids."""
    table = read_table(source, f"{what}s", options)
    # A position in the responses says nothing about this table.
    named = {role: one for role, one in options.named(what).items() if not one[0].isdecimal()}
    table = table.with_roles(named, optional=named)
    return table, table.column(what, usual) or 0


def _join(own: Attributes | None, table: Table, column: int, ids: Labels, what: str) -> Attributes:
    """Add a table's columns to `own`, whose rows have these `ids`. They replace any namesakes."""
    rows = _find_rows(table, column, ids, what)
    others = (at for at in range(len(table.header)) if at != column)
    added = read_attributes(table, others, "covariates" if what == "student" else "attributes")
    if added is None:
        raise InputError(f"{table.source} has only ids. Add a column that describes the {what}s.")
    if (absent := rows == NO_ITEM).any():
        note(
            f"{table.source} has no row for these {what}s, whose values are empty: "
            f"{listing(ids[absent])}."
        )
    values = np.where(absent[:, None], "", added.values[rows])
    if own is None:
        return Attributes(added.names, values)
    kept = ~np.isin([*map(str.casefold, own.names)], [*map(str.casefold, added.names)])
    values = np.hstack([own.values[:, kept], values])
    return Attributes(np.append(own.names[kept], added.names), values)


def _find_rows(table: Table, column: int, ids: Labels, what: str) -> Ints:
    known = np.array([unguarded(one) for one in distinct_items(table, column, what)], object)
    rows = match_ids(ids, known)
    if (rows == NO_ITEM).all():
        raise InputError(
            f"{table.source}: the column {table.header[column]!r} has the ids {listing(known, 3)}, "
            f"but the {what}s are {listing(ids, 3)}. Spell them alike, or name the right column "
            f"with `columns: {{{what}: HEADER}}`.",
            option="columns",
        )
    return rows


def _read_passages(attributes: Attributes | None, options: ReadOptions) -> Passages | None:
    """Read the passages that the items' attributes name, in the order of their first items."""
    named = options.named("passage").get("passage", ())
    slugs = [] if attributes is None else [*map(names.slugify, attributes.names)]
    wanted = [*map(names.slugify, named)] or names.PASSAGE
    found = [slugs.index(slug) for slug in wanted if slug in slugs]
    cells = attributes.values[:, found[0]] if attributes and found else ()
    links = np.array([None if cell.lower() in _NO_PASSAGE else cell for cell in cells], object)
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
    table, column = _open(options.passages, "passage", (*names.PASSAGE, "id"), options)
    rows = _find_rows(table, column, ids, "passage")
    if (rows == NO_ITEM).any():
        raise InputError(
            f"{table.source} has no row for the passages {listing(ids[rows == NO_ITEM])}, which "
            "items belong to. Add them."
        )
    described = read_attributes(table, range(len(table.header)))
    table.read_as("passage", column)
    return Passages(ids, of_item, described and described.take(rows))


def _refuse_catch_all(ids: Labels, of_item: Ints) -> None:
    """Refuse one huge passage, which may be a code, such as 0, for the items that stand alone."""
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
