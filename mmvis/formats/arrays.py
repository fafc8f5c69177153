"""Moves arrays between NumPy and Arrow through their buffers.

Arrow's own conversions import pandas, which would add half a second to every command.
"""

from collections.abc import Sequence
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


def take_columns(tables: list[pa.Table]) -> dict[str, NDArray[Any]]:
    """Undoes `to_arrow` for the columns of tables that follow each other, and have no nulls.

    It empties the list, and frees each column once that is copied, so no row is held twice.
    """
    whole = pa.concat_tables(tables)
    left, columns = dict(zip(whole.column_names, whole.columns, strict=True)), {}
    del whole, tables[:]
    for name in [*left]:
        columns[name] = _to_numpy(left.pop(name))
        pa.default_memory_pool().release_unused()
    return columns


def _to_numpy(column: pa.ChunkedArray) -> NDArray[Any]:
    chunks = column.chunks or [pa.nulls(0, column.type)]
    if not pa.types.is_list(column.type):
        return np.concatenate([np.from_dlpack(chunk) for chunk in chunks])
    flat = np.concatenate([np.from_dlpack(chunk.flatten()) for chunk in chunks])
    return flat.reshape(len(column), len(flat) // max(len(column), 1))
