"""Joining the cells' pieces into one table, each row under its cell's swept values."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cat_sim.data.safe_csv import write_csv

Pieces = list[tuple[dict[str, Any], Path]]
"""Each Parquet file of a table, with the swept values of its cell."""


def with_one_type_per_key(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Turn a key's swept values into text if their types differ, since a column has one type."""
    columns = pd.DataFrame(cells, index=range(len(cells)))
    mixed = [key for key in columns if columns[key].dtype == object]
    return list(columns.astype(dict.fromkeys(mixed, str)).to_dict("index").values())


def join_csv(pieces: Pieces, target: Path) -> None:
    table = pd.concat([_read_piece(file).assign(**swept) for swept, file in pieces])
    first = list(pieces[0][0])
    write_csv(table[[*first, *table.columns.drop(first)]], target)


def join_parquet(pieces: Pieces, target: Path) -> None:
    """Join the pieces batch by batch, so that a long log need not fit in memory."""
    own = _compatible_schemas([pq.read_schema(file) for _, file in pieces])
    swept = pa.Table.from_pylist([pieces[0][0]]).schema
    schema = pa.unify_schemas([swept, *own], promote_options="permissive")
    repeating = [column.name for column in schema if not pa.types.is_floating(column.type)]
    # Without Arrow's own schema in the file, categories are read back as plain text.
    with pq.ParquetWriter(target, schema, use_dictionary=repeating, store_schema=False) as writer:
        for values, file in pieces:
            for batch in pq.ParquetFile(file).iter_batches(500_000):
                columns = [
                    batch[column.name].cast(column.type)
                    if column.name in batch.schema.names
                    else pa.repeat(pa.scalar(values.get(column.name), column.type), len(batch))
                    for column in schema
                ]
                writer.write_batch(pa.record_batch(columns, schema=schema))


def _read_piece(file: Path) -> pd.DataFrame:
    """Read a small Parquet file, in half the time that `pd.read_parquet` takes."""
    with pq.ParquetFile(file) as piece:
        return piece.read(use_threads=False).to_pandas(use_threads=False)


def _compatible_schemas(schemas: list[pa.Schema]) -> list[pa.Schema]:
    """Keep a column dictionary-encoded if it is so in every piece, and else make it plain text."""
    plain = {
        one.name for schema in schemas for one in schema if not pa.types.is_dictionary(one.type)
    }

    def common(column: pa.Field) -> pa.DataType:
        if not pa.types.is_dictionary(column.type):
            return column.type
        return pa.large_string() if column.name in plain else pa.dictionary(pa.int32(), pa.string())

    return [pa.schema((column.name, common(column)) for column in schema) for schema in schemas]
