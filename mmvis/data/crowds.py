"""Maps the regions to ignore, in which nothing is taught as background.

A sample holds each crowd as one more object, with the label CROWD. So crowds follow every crop,
flip and motion, and a user's augmentations too. Its batch holds them as a coarse map.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.data.views import View
from mmvis.masks import rle
from mmvis.video.frames import Size

CROWD = -1  # A batch's padding has this label too, so no loss takes a crowd for an object.
CELL = 4  # pixels a side, as in VidEoMT's masks


class FrameCrowds(NamedTuple):
    """Holds the masks of one frame's crowds, as stored, and the view to take of them."""

    masks: list[rle.Boundaries]
    frame_size: Size
    view: View


def ignored_cells(frames: Sequence[FrameCrowds], canvas: Size) -> NDArray[np.bool_]:
    """Returns the cells to ignore as [frames, H / CELL, W / CELL], or none if there is no crowd.

    Each connected part of a crowd is widened to its box, since that is what a detector proposes.
    A part whose box would take over half of the frame, such as an arena's outside, keeps its shape.
    """
    if not any(frame.masks for frame in frames):
        return np.zeros((len(frames), 0, 0), bool)
    maps = np.zeros((len(frames), canvas[1] // CELL, canvas[0] // CELL), bool)
    for cells, frame in zip(maps, frames, strict=True):
        if frame.masks and (covered := _covered(frame)).any():
            cells[: covered.shape[0], : covered.shape[1]] = covered
            _, _, parts, _ = cv2.connectedComponentsWithStats(covered.astype(np.uint8))
            for x, y, width, height, _ in parts[1:].tolist():
                if 2 * width * height <= covered.size:
                    cells[y : y + height, x : x + width] = True
    return maps


def _covered(frame: FrameCrowds) -> NDArray[np.bool_]:
    """Tells for each cell of the view whether its centre lies in a crowd."""
    view = frame.view
    start, across, down = view.walk(frame.frame_size[1], 1)
    x, y = (np.arange(CELL / 2, side, CELL) / side for side in view.size)
    columns = ((1 - x if view.mirrored else x) * view.extent[0]).astype(np.int64)
    rows = (y * view.extent[1]).astype(np.int64)
    places = start + columns * across + rows[:, None] * down
    return np.any([mask.searchsorted(places, "right") % 2 for mask in frame.masks], 0)
