"""One-to-one assignment."""

from functools import cache
from importlib import import_module
from importlib.machinery import ExtensionFileLoader, PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def best_pairs(gains: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows and columns of the pairs with the largest sum; as many as the shorter side has."""
    return _solver().linear_sum_assignment(gains, maximize=True)


@cache
def _solver() -> Any:
    """SciPy's own, without the rest of scipy.optimize if it can be: that takes a second to load."""
    package = find_spec("scipy.optimize")
    folders = package.submodule_search_locations if package else None
    spec = PathFinder.find_spec("scipy.optimize._lsap", folders or [])
    if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
        return import_module("scipy.optimize")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def best_sum(rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[np.int64]) -> int:
    """The largest sum of one-to-one pairs in a table that is zero but for these cells."""
    from scipy.sparse import coo_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(gains):
        return 0
    # The solver pairs every row and takes no zeros: each row gets a spare column, and 1 on top.
    cells = coo_array((gains + 1, (rows.astype(np.int32), columns.astype(np.int32))))
    table = hstack([cells, eye_array(cells.shape[0])], "csr")
    return int((table[min_weight_full_bipartite_matching(table, maximize=True)] - 1).sum())
