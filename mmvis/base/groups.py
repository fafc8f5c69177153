"""Groups items and rows by a key, and names the commonest kinds of array."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
T = TypeVar("T")

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    """Lists the items that have each key. Both the keys and the items keep their order."""
    groups = defaultdict[K, list[T]](list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def rows_by(keys: Ints) -> dict[int, Ints]:
    """Groups row numbers by their keys, which come in ascending order. Rows keep their order."""
    if not len(keys):
        return {}
    # NumPy sorts integers of 16 bits by radix, which is ten times as fast.
    is_small = keys.min() >= 0 and keys.max() < 2**16
    order = (keys.astype(np.uint16) if is_small else keys).argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(keys[rows[0]]): rows for rows in groups}
