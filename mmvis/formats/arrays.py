"""Moves arrays between NumPy and Arrow through their buffers.

Arrow's own conversions import pandas, which would add half a second to every command.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_arrow(values: NDArray[Any], nan_is_null: bool = False) -> pa.Array:
    """Converts numbers [N], or rows of numbers [N, width] into lists."""
    if values.ndim == 2:
        starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        return pa.ListArray.from_arrays(to_arrow(starts), to_arrow(values.ravel()))
    is_valid = np.packbits(~np.isnan(values), bitorder="little") if nan_is_null else None
    buffers = [
        None if x is None else pa.py_buffer(x) for x in (is_valid, np.ascontiguousarray(values))
    ]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def texts_to_arrow(texts: Sequence[str]) -> pa.Array:
    """Converts strings."""
    encoded = list(map(str.encode, texts))
    buffers = np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded)
    return pa.LargeStringArray.from_buffers(len(texts), *map(pa.py_buffer, buffers))


def to_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    """Undoes `to_arrow`, for a column without nulls."""
    values = pa.concat_arrays(column.chunks) if column.chunks else pa.nulls(0, column.type)
    if not pa.types.is_list(values.type):
        return np.from_dlpack(values)
    flat = np.from_dlpack(values.flatten())
    return flat.reshape(len(values), len(flat) // max(len(values), 1))


def join_tables(tables: Iterable[pa.Table], rows: int) -> dict[str, NDArray[Any]]:
    """Copies tables with `rows` rows in all into one array for each column, a table at a time."""
    columns, start = dict[str, NDArray[Any]](), 0
    for table in tables:
        for name in table.column_names if len(table) or not start else ():
            values = to_numpy(table[name])
            if not start:
                columns[name] = np.empty((rows, *values.shape[1:]), values.dtype)
            columns[name][start : start + len(table)] = values
        start += len(table)
    return columns
