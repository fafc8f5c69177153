"""Defines an object's rows: one for each frame in which anything is known of the object."""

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
        # The mask's id in the database, or -(1 + its row in the source's tracks), or 0 for a box.
        ("shape", "<i8"),
        ("box", "<f4", 4),  # x1, y1, x2, y2; all 0 where the object is absent
        ("centre", "<f4", 2),
        ("area", "<i4"),
        ("orientation", "<f4"),
        ("score", "<f4"),
    ]
)
NO_ROWS = np.zeros(0, ROW)


class MaskOrigin(IntEnum):
    """Tells how a row's mask was made. The numbers are stored."""

    DRAWN = 0  # with the brush alone, or in a label file
    CLICKED = 1
    PROPAGATED = 2
    TRACKED = 3
    JOINED = 4  # tracked, at a join that `track --count` is in doubt of
    ADOPTED = 5  # a model's, and then gone over with the brush, or kept in a label file


def as_bytes(rows: Rows) -> Rows:
    """Returns a view for copying rows quickly. NumPy copies rows with fields field by field."""
    return rows.view(f"V{ROW.itemsize}")


def by_hand(rows: Rows | Row) -> NDArray[np.bool_]:
    """Tells which rows the user has drawn, clicked or retouched."""
    return (rows["origin"] <= MaskOrigin.CLICKED) | (rows["origin"] == MaskOrigin.ADOPTED)


def by_tracking(rows: Rows) -> NDArray[np.bool_]:
    """Tells which rows come from `mmvis track`."""
    return (rows["origin"] == MaskOrigin.TRACKED) | (rows["origin"] == MaskOrigin.JOINED)


def model_labelled(rows: Rows | Row) -> NDArray[np.bool_]:
    """Tells which rows have a mask in which a model has had any part."""
    return (rows["origin"] != MaskOrigin.DRAWN) & (rows["shape"] != 0) & (rows["area"] > 0)


def present(rows: Rows | Row) -> NDArray[np.bool_]:
    """Tells which rows show the object, rather than say that it is absent."""
    box = rows["box"]
    return (box[..., 0] != 0) | (box[..., 1] != 0) | (box[..., 2] != 0) | (box[..., 3] != 0)


def measured(
    frame: int, origin: MaskOrigin, boundaries: rle.Boundaries, size: Size, score: float = 1
) -> Rows:
    """Returns one row with a mask's box, centroid, area and orientation, and no `shape` yet."""
    (width, height), rows = size, np.zeros(1, ROW)
    rows["frame"], rows["origin"], rows["score"] = frame, origin, score
    if area := rle.area(boundaries):
        x, y, w, h = rle.bounding_box(boundaries, height)
        (moments,) = Volume.join([boundaries], height, width).centroids_and_orientations()
        rows["box"], rows["area"] = (x, y, x + w, y + h), area
        rows["centre"], rows["orientation"] = moments[:2], moments[2]
    return rows
