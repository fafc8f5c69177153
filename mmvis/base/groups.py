"""Groups items and rows by a key, and names the commonest kinds of array."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

K = TypeVar("K")
T = TypeVar("T")

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Places = NDArray[np.complex128]  # x + iy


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


def ranges(starts: Ints, counts: Ints) -> Ints:
    """Concatenates `range(start, start + count)` for each start and count."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)


def quantiles(keys: Ints, values: Floats, share: float, groups: int) -> Floats:
    """Returns a quantile of the values of each key from 0. It is NaN for a key without any."""
    keys, values = keys[~np.isnan(values)], values[~np.isnan(values)]
    counts = np.bincount(keys, minlength=groups)
    order = values.argsort()
    order = order[keys[order].astype(np.min_scalar_type(groups)).argsort(kind="stable")]
    places = counts.cumsum() - counts + np.round((counts - 1) * share).astype(np.int64)
    found = np.full(groups, np.nan)
    found[counts > 0] = values[order[places[counts > 0]]]
    return found


def batches(sizes: Ints, most: int) -> list[slice]:
    """Splits items of these sizes into runs that pass `most` by no more than their last item."""
    firsts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // most, prepend=-1))
    return [slice(*pair) for pair in pairwise([*firsts.tolist(), len(sizes)])]
