"""Measures boxes [N, 4], which are given as (x1, y1, x2, y2)."""

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.floating]
Ints = NDArray[np.int64]


def centres(boxes: Floats) -> Floats:
    """Returns the boxes' centres [N, 2]."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def iou(a: Floats, b: Floats) -> Floats:
    """Returns the intersection over union of every pair, as [len(a), len(b)]."""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.T[..., None], b.T
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    shared, both = width * height, (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1)
    return shared / np.maximum(both - shared, 1e-12)
