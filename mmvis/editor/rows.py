"""An object is an array of rows, one for each frame in which anything is known of it."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmvis.masks import rle
from mmvis.masks.volumes import Volume
from mmvis.video.frames import Size

Rows = NDArray[Any]
Row = np.void

ROW = np.dtype(
    [
        ("frame", "<i4"),
        ("origin", "u1"),
        # The mask's id in the store, or -(1 + its row in the source's tracks), or 0 for a box.
        ("shape", "<i8"),
        ("box", "<f4", 4),  # x1, y1, x2, y2; all 0 where the object is absent
        ("centre", "<f4", 2),
        ("area", "<i4"),
        ("orientation", "<f4"),
        ("score", "<f4"),
    ]
)
NO_ROWS = np.zeros(0, ROW)


class Origin(IntEnum):
    DRAWN = 0  # with the brush alone, or in a label file
    CLICKED = 1
    CARRIED = 2
    TRACKED = 3
    JOINED = 4  # tracked, at a join that `track --count` is in doubt of
    ADOPTED = 5  # a model's, and then gone over with the brush, or kept in a label file


def as_bytes(rows: Rows) -> Rows:
    """A view for copying them. NumPy copies rows with fields one field at a time."""
    return rows.view(f"V{ROW.itemsize}")


def by_hand(rows: Rows | Row) -> NDArray[np.bool_]:
    return (rows["origin"] <= Origin.CLICKED) | (rows["origin"] == Origin.ADOPTED)


def by_tracking(rows: Rows) -> NDArray[np.bool_]:
    return (rows["origin"] == Origin.TRACKED) | (rows["origin"] == Origin.JOINED)


def model_labelled(rows: Rows | Row) -> NDArray[np.bool_]:
    """Whether a model has had any part in the mask."""
    return (rows["origin"] != Origin.DRAWN) & (rows["shape"] != 0) & (rows["area"] > 0)


def present(rows: Rows | Row) -> NDArray[np.bool_]:
    box = rows["box"]
    return (box[..., 0] != 0) | (box[..., 1] != 0) | (box[..., 2] != 0) | (box[..., 3] != 0)


def measured(
    frame: int, origin: Origin, edges: rle.Boundaries, size: Size, score: float = 1
) -> Rows:
    """One row, which has no shape yet."""
    (width, height), rows = size, np.zeros(1, ROW)
    rows["frame"], rows["origin"], rows["score"] = frame, origin, score
    if area := rle.area(edges):
        x, y, w, h = rle.bounding_box(edges, height)
        (pose,) = Volume.join([edges], height, width).centroids_and_orientations()
        rows["box"], rows["area"] = (x, y, x + w, y + h), area
        rows["centre"], rows["orientation"] = pose[:2], pose[2]
    return rows
