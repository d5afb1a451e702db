"""Typed cells as the text that a person would read in them: 7.0 is `7`."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cat_sim.data.readers import limits
from cat_sim.data.readers.table import Table

_WHOLE_BELOW = 2.0**63


def frame_table(frame: pd.DataFrame, source: str, has_header: bool | None = None) -> Table:
    """Rows are numbered from 1. An index that does more than count them is the first column."""
    limits.check_shape(source, *frame.shape)
    index = frame.index
    header, columns = list(frame.columns), [column for _, column in frame.items()]
    if any(index.names) or not index.equals(pd.RangeIndex(len(index))):
        levels = [at for at, name in enumerate(index.names) if name not in header]
        header = [index.names[at] for at in levels] + header
        columns = [index.get_level_values(at).to_series() for at in levels] + columns
    rows = np.arange(1, len(frame) + 1, dtype=np.int32)
    headed = has_header is not False or any(isinstance(name, str) for name in header)
    return Table.of(source, [*map(text_of, header)], map(_texts, columns), rows, 0, headed)


def text_of(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    if pd.isna(cell) is True:
        return ""
    whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < _WHOLE_BELOW
    return str(int(cell) if whole else cell)


def text_column(cells: Iterable[Any]) -> pa.ChunkedArray:
    return pa.chunked_array([[text_of(cell) for cell in cells]], pa.string())


def _texts(column: pd.Series) -> pa.ChunkedArray:
    """`text_column`, at Arrow's speed where the cells are of one type."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        cells = pa.table([pa.array(column, from_pandas=True)], ["cells"])["cells"]
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        texts = cells.cast(pa.string())
        if pa.types.is_floating(cells.type):
            whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), _WHOLE_BELOW))
            texts = pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), texts)
    except (pa.ArrowException, OverflowError):
        return text_column(column)
    return texts.fill_null("")
