"""Lays out a video's arenas, such as the wells of a plate, and finds the arena of each point."""

from functools import cached_property

import cv2
import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Floats, Ints
from mmvis.measures.geometry import Shape, bounds_of, shape_of
from mmvis.measures.zones_file import Layout
from mmvis.structures.video_tracks import CENTROID, VideoTracks

NONE = -1  # the number of no arena

_MAP_SIDE = 2048  # cells
_REACH = 0.1  # of the narrowest arena's width: how far outside an outline its animal may be
_MOST_SHARED = 0.1  # of an arena's area


class Arenas:
    """Holds the names and shapes of a layout's arenas, in which grids are spelt out."""

    def __init__(self, layout: Layout, pixel_aspect: float) -> None:
        self.names, self.shapes, self.aspect = list[str](), list[Shape](), pixel_aspect
        for arena in layout.arenas or []:
            first, shifts = shape_of(arena, pixel_aspect), np.zeros((1, 2))
            if grid := arena.grid:
                middle = bounds_of(first).mean(0)
                down, across = (
                    np.linspace(0, np.multiply(end or 0, (pixel_aspect, 1)) - middle, count)
                    for end, count in (
                        (grid.end_of_column, grid.rows),
                        (grid.end_of_row, grid.columns),
                    )
                )
                shifts = (down[:, None] + across).reshape(-1, 2)
            self.names += arena.names()
            self.shapes += map(first.moved, shifts)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def bounds(self) -> Floats:
        """Returns the two corners of each arena's box: [arenas, 2, 2]."""
        return np.reshape([*map(bounds_of, self.shapes)], (-1, 2, 2))

    @property
    def shifts(self) -> Floats:
        """Returns the way from the first arena's middle to each one's: [arenas, 2]."""
        return self.bounds.mean(1) - self.bounds[:1].mean(1)

    def of_rows(self, video: VideoTracks) -> Ints:
        """Returns the number of the arena that holds each row's centroid, or NONE."""
        cells, origin, side = self.map
        x, y = (video.columns[name] for name in CENTROID)
        column, row = (
            np.nan_to_num((values - start) / side).clip(0, size - 1).astype(np.int32)
            for values, start, size in zip(
                (x * self.aspect, y), origin, cells.shape[::-1], strict=True
            )
        )
        return cells[row, column].astype(np.int64)

    @cached_property
    def map(self) -> tuple[Ints, Floats, float]:
        """Returns a grid of arena numbers, its origin and a cell's side. It refuses overlaps."""
        reach = _REACH * np.diff(self.bounds, axis=1).min()
        origin, end = self.bounds[:, 0].min(0) - reach, self.bounds[:, 1].max(0) + reach
        side = max(float((end - origin).max()), 1) / _MAP_SIDE
        origin -= 2 * side  # The outermost cells are in no arena.
        cells = np.full(np.ceil((end - origin) / side).astype(int)[::-1] + 2, NONE)
        for number, shape in enumerate(self.shapes):
            (left, top), (right, bottom) = ((self.bounds[number] - origin) / side).astype(int)
            y, x = np.mgrid[top : bottom + 1, left : right + 1].reshape(2, -1)
            inside = shape.holds(origin + side * (np.column_stack([x, y]) + 0.5))
            taken = cells[y[inside], x[inside]]
            if not len(taken):
                raise MmvisError(f"The arena {self.names[number]} is empty. Check its outline.")
            if (taken != NONE).mean() > _MOST_SHARED:
                raise MmvisError(
                    f"The arenas {self.names[taken.max()]} and {self.names[number]} overlap. Check "
                    "their sizes, and the rows, columns and ends of a grid."
                )
            cells[y[inside], x[inside]] = number
        distances, nearest = cv2.distanceTransformWithLabels(
            (cells == NONE).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        numbers = np.full(nearest.max() + 1, NONE)
        numbers[nearest[cells != NONE]] = cells[cells != NONE]
        return np.where(distances * side <= reach, numbers[nearest], NONE), origin, side
