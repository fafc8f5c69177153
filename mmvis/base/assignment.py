"""Solves one-to-one assignment problems. SciPy is slow to import, so it is imported on use."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MOST_DENSE = 200**2  # cells. Up to here, the solver of whole tables is the quicker.


def best_pairs(gains: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Returns the rows and columns of the one-to-one pairs whose gains have the largest sum.

    There are as many pairs as the table's shorter side is long.
    """
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(gains, maximize=True)


def best_cells(
    rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[Any]
) -> NDArray[np.int64]:
    """Returns the positions of the one-to-one cells with the largest sum, among these of a table.

    No cell is chosen without a gain. The cost follows the number of cells, not the table's area.
    """
    cells = (gains > 0).nonzero()[0]
    rows, columns, gains = rows[cells], columns[cells], gains[cells]
    used_rows, used_columns = set(rows.tolist()), set(columns.tolist())
    if len(used_rows) == len(used_columns) == len(cells):  # No two of them compete.
        return cells
    height, width = max(used_rows) + 1, max(used_columns) + 1
    if height * width <= _MOST_DENSE:
        table = np.zeros((height, width))
        table[rows, columns] = gains
        paired, partners = best_pairs(table)
    else:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        # The solver pairs everything, takes no zeros, and is quickest on a square. So each row and
        # column gets a spare partner, and each cell a mirror image that pairs those two spares.
        # The gains become whole numbers, so that no rounding can keep the solver going.
        down, across = np.arange(height), np.arange(width)
        ys = np.concatenate([rows, down, height + across, height + columns], dtype=np.int32)
        xs = np.concatenate([columns, width + down, across, width + rows], dtype=np.int32)
        whole = np.ceil(1000 * gains) + 1
        values = np.concatenate([whole, np.ones(height + width), whole])
        sparse = coo_array((values, (ys, xs))).tocsr()
        paired, partners = min_weight_full_bipartite_matching(sparse, maximize=True)
    choices = np.full(height + width, -1)
    choices[paired] = partners
    return cells[choices[rows] == columns]


def best_sum(rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[np.int64]) -> int:
    """Returns the largest sum of one-to-one pairs in a table that is zero but for these cells."""
    return int(gains[best_cells(rows, columns, gains)].sum())
