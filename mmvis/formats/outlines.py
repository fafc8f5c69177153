"""Draws the masks of shapes that several formats have."""

import numpy as np
from numpy.typing import NDArray

from mmvis.formats.prompts import Point
from mmvis.masks import rle
from mmvis.video.frames import Size

_ELLIPSE_POINTS = 64


def ellipse(centre: Point, radii: Point, degrees: float, size: Size) -> rle.Boundaries:
    """Returns the mask of an ellipse that is turned clockwise by `degrees`."""
    around = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS, endpoint=False)
    upright = radii[0] * np.cos(around) + 1j * radii[1] * np.sin(around)
    outline = upright * np.exp(1j * np.radians(degrees)) + complex(*centre)
    return rle.from_polygons([outline.view(np.float64).tolist()], *size[::-1])


def placed(bitmap: NDArray[np.bool_], left: int, top: int, size: Size) -> rle.Boundaries:
    """Returns the mask of a bitmap whose corner is at (left, top).

    It may stick out of the frame.
    """
    x, y = (min(max(start, 0), side) for start, side in zip((left, top), size, strict=True))
    inside = bitmap[max(-top, 0) :, max(-left, 0) :][: size[1] - y, : size[0] - x]
    columns = np.zeros((size[1], inside.shape[1]), bool, order="F")
    columns[y : y + len(inside)] = inside
    return rle.from_bitmap(columns) + x * size[1]
