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
    if not len(cells):
        return cells
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    if height * width <= _MOST_DENSE:
        table = np.zeros((height, width))
        table[rows, columns] = gains
        paired, partners = best_pairs(table)
    else:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import min_weight_full_bipartite_matching

        # The solver pairs every row and takes no zeros: each row gets a spare column, and 1 on top.
        # It may never end where rounding hides a difference, so it gets whole numbers.
        every = np.arange(height)
        values = np.append(np.ceil(1000 * gains) + 1, np.ones(height))
        places = np.array([np.append(rows, every), np.append(columns, width + every)], np.int32)
        sparse = coo_array((values, places)).tocsr()
        paired, partners = min_weight_full_bipartite_matching(sparse, maximize=True)
    choices = np.full(height, -1)
    choices[paired] = partners
    return cells[choices[rows] == columns]


def best_sum(rows: NDArray[np.int64], columns: NDArray[np.int64], gains: NDArray[np.int64]) -> int:
    """Returns the largest sum of one-to-one pairs in a table that is zero but for these cells."""
    return int(gains[best_cells(rows, columns, gains)].sum())
