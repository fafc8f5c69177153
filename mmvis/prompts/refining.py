"""Finds the part that a click adds to a mask or takes from it, so that the rest stays as it is.

Given only a mask and one click, SAM outlines what is under the click and forgets the mask. So it
is also given points within the mask, and of its answer only the change at the click is taken.
"""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from mmvis.formats.prompts import Point
from mmvis.prompts.protocol import Bitmap, Hint

Segment = Callable[[Hint], Bitmap]  # answers a hint in one frame

_HELD = 3  # points that tell the model what stays
_SPREAD = 4  # They lie so many times further from each other than from the mask's outline.
_CELLS = 256  # of the model's mask along a side. Its outlines waver by one cell.
_REST = 0.2  # of a mask: the least that counts as an object beside the one that was clicked


def part_to_add(segment: Segment, mask: Bitmap, point: Point, off: Sequence[Point] = ()) -> Bitmap:
    """Returns the pixels that a click adds to a mask, which are none if it has them all."""
    answer = segment(Hint(None, (*inner_points(mask), point), tuple(off), mask))
    if not covers(answer | mask, point):  # The model takes it for no part of this object.
        answer = segment(Hint(None, (point,), tuple(off)))
    return _change_at(point, answer & ~mask, mask)


def part_to_remove(segment: Segment, mask: Bitmap, point: Point) -> Bitmap:
    """Returns the pixels that a right click takes from a mask."""
    rest = mask & ~segment(Hint(on=(point,)))
    kept = rest if np.count_nonzero(rest) >= _REST * np.count_nonzero(mask) else mask
    answer = segment(Hint(None, inner_points(kept, point), (point,), mask))
    return _change_at(point, mask & ~answer, mask & answer)


def part_to_keep(
    segment: Segment, mask: Bitmap, points: tuple[Point, ...], other: Bitmap, at: Point
) -> Bitmap:
    """Returns what stays of a mask of two animals, once the one clicked `at` has the mask `other`.

    `points` lie on the animal that stays. It keeps all that hangs on it, such as its tail.
    """
    core = mask & segment(Hint(None, points, (at,))) & ~other
    return core | _touching(core, mask & ~_grown(other, 2 * _rim(mask)))


def covers(mask: Bitmap, point: Point) -> bool:
    """Tells whether a mask has the pixel at a point. The frame's far edges count as inside it."""
    x, y = np.clip(point, 0, np.subtract(mask.shape[::-1], 1)).astype(int)
    return bool(mask[y, x])


def inner_points(mask: Bitmap, avoided: Point | None = None) -> tuple[Point, ...]:
    """Returns a few points deep within a mask, which are far from each other and from `avoided`."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    padded = np.pad(mask[top : top + height, left : left + width], 1).view(np.uint8)
    worth = cv2.distanceTransform(padded, cv2.DIST_L2, 3)
    ys, xs = np.ogrid[top - 0.5 : top + height + 1, left - 0.5 : left + width + 1]
    points = list[Point]()
    for _ in range(_HELD):
        if avoided:
            worth = np.minimum(worth, np.hypot(xs - avoided[0], ys - avoided[1]) / _SPREAD)
        row, column = np.unravel_index(worth.argmax(), worth.shape)
        if worth[row, column] > 0:
            points.append(avoided := (float(xs[0, column]), float(ys[row, 0])))
    return tuple(points)


def _change_at(point: Point, change: Bitmap, kept: Bitmap) -> Bitmap:
    """Returns the connected part of a change that lies at a point.

    The thin rim by which two answers differ all round the kept pixels connects nothing.
    """
    rim, near = _rim(change), np.zeros(change.shape, np.uint8)
    cv2.circle(near, (int(point[0]), int(point[1])), 2 * rim, (1,), cv2.FILLED)
    if not (at_point := change & near.view(bool)).any():
        return at_point
    return at_point | (change & _grown(_touching(at_point, change & ~_grown(kept, rim)), 2 * rim))


def _touching(seed: Bitmap, mask: Bitmap) -> Bitmap:
    """Returns the connected parts of a mask that share a pixel with `seed`."""
    _, parts = cv2.connectedComponents(mask.view(np.uint8))
    return np.isin(parts, np.setdiff1d(parts[seed], [0]))


def _rim(mask: Bitmap) -> int:
    return math.ceil(max(mask.shape) / _CELLS)


def _grown(mask: Bitmap, pixels: int) -> Bitmap:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    near = np.s_[max(y - pixels, 0) : y + height + pixels, max(x - pixels, 0) : x + width + pixels]
    grown = np.zeros(mask.shape, bool)
    grown[near] = cv2.dilate(mask[near].view(np.uint8), disc)
    return grown
