"""Solves one-to-one assignment problems. SciPy is slow to import, so it is imported on use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def best_pairs(gains: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the rows and columns of the one-to-one pairs whose gains have the largest sum.

    There are as many pairs as the table's shorter side is long.
    """
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(gains, maximize=True)


def best_sum(rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[np.int64]) -> int:
    """Returns the largest sum of one-to-one pairs in a table that is zero but for these cells."""
    from scipy.sparse import coo_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(gains):
        return 0
    # The solver pairs every row and takes no zeros: each row gets a spare column, and 1 on top.
    cells = coo_array((gains + 1, (rows.astype(np.int32), columns.astype(np.int32))))
    table = hstack([cells, eye_array(cells.shape[0])], "csr")
    return int((table[min_weight_full_bipartite_matching(table, maximize=True)] - 1).sum())
