"""Tell which layout a file of responses has, and find the concepts that go with it."""

from cat_sim.data.dataset import QMatrix
from cat_sim.data.readers.formats import Source, read_table
from cat_sim.data.readers.log import Log
from cat_sim.data.readers.long import is_long, long_log
from cat_sim.data.readers.options import ReadOptions
from cat_sim.data.readers.qmatrix import one_concept, qmatrix_of
from cat_sim.data.readers.wide import moodle_log, moodle_questions, wide_log
from cat_sim.errors import listing, note


def read_log(
    responses: Source, qmatrix: Source | QMatrix | None, options: ReadOptions
) -> tuple[Log, QMatrix]:
    ignored = options.ignore_columns
    seen: list[str] = []
    if qmatrix is not None and not isinstance(qmatrix, QMatrix):
        table = read_table(qmatrix, "qmatrix", options)
        qmatrix, seen = qmatrix_of(table.without(ignored), options), table.header
    table = read_table(responses, "responses", options)
    headers = {name.casefold() for name in seen + table.header}
    if absent := [name for name in ignored if name.strip().casefold() not in headers]:
        note(f"{table.source} has no column {listing(absent)}, which `ignore_columns` names.")

    table = table.without(ignored)
    if options.layout != "long" and moodle_questions(table):
        log = moodle_log(table, options)
    elif is_long(table, options):
        log = long_log(table, options, with_concepts=qmatrix is None)
    else:
        log = wide_log(table, options)
    return log, qmatrix or log.qmatrix or one_concept(log.items)
