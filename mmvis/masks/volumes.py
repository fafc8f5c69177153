"""Treats a sequence of masks as one mask, whose frames are laid end to end.

Work on a whole track takes a few NumPy calls this way, rather than a few for each frame.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from mmvis.base.groups import Floats
from mmvis.masks import rle


class FaultyMask(ValueError):
    """Reports a malformed mask, with the index of its frame."""

    def __init__(self, frame: int, cause: ValueError) -> None:
        super().__init__(str(cause))
        self.frame = frame


class Patch(NamedTuple):
    """Holds a mask that is not empty as its bounding box, and the runs down that box's columns."""

    x: int
    y: int
    width: int
    height: int
    values: NDArray[np.uint8]  # 0 and 1 in turn
    lengths: NDArray[np.int64]

    def columns(self, value: int = 1) -> NDArray[np.uint8]:
        """Returns the box's pixels as 0 and `value`, transposed: [width, height]."""
        return (self.values * value).repeat(self.lengths).reshape(self.width, self.height)


class Volume:
    """Holds masks of one size, such as a track's in successive frames, with each one's area."""

    def __init__(
        self, boundaries: rle.Boundaries, bounds: NDArray[np.int64], height: int, width: int
    ):
        """Takes frame t from `boundaries[bounds[t] : bounds[t + 1]]`, shifted by t frames."""
        self.boundaries, self.bounds, self.height, self.width = boundaries, bounds, height, width
        self._filled = bounds[1:] > bounds[:-1]  # the frames that have runs
        self._first_runs = bounds[:-1][self._filled] // 2
        self.areas = np.zeros(len(bounds) - 1, np.int64)
        self.areas[self._filled] = np.add.reduceat(
            boundaries[1::2] - boundaries[0::2], self._first_runs
        )
        self.area = int(self.areas.sum())

    @classmethod
    def parse(cls, masks: Sequence[bytes | msgspec.Raw], height: int, width: int) -> Self:
        """Reads JSON masks in any form. Raises FaultyMask for the first that is malformed."""
        if texts := rle.texts_of(masks, height, width):
            with suppress(ValueError):  # Parsing one by one, below, names the frame.
                return cls.decode(texts, height, width)
        frames = []
        for frame, mask in enumerate(masks):
            try:
                frames.append(rle.parse(mask, height, width))
            except ValueError as error:
                raise FaultyMask(frame, error) from None
        return cls.join(frames, height, width)

    @classmethod
    def join(cls, masks: Sequence[rle.Boundaries], height: int, width: int) -> Self:
        """Builds a volume from the boundaries of single masks."""
        boundaries, bounds = np.concatenate([rle.EMPTY, *masks]), np.cumsum([0, *map(len, masks)])
        for frame, (start, end) in enumerate(pairwise(bounds.tolist())):
            boundaries[start:end] += frame * height * width
        return cls(boundaries, bounds, height, width)

    @classmethod
    def decode(cls, texts: Sequence[str], height: int, width: int) -> Self:
        """Builds a volume from one or more of COCO's strings."""
        return cls(*rle.from_texts(texts, height, width), height, width)

    def split(self) -> list[rle.Boundaries]:
        """Returns the boundaries of the single masks, as `join` takes them."""
        starts = np.arange(len(self.areas)) * (self.height * self.width)
        boundaries = self.boundaries - starts.repeat(self.bounds[1:] - self.bounds[:-1])
        return [boundaries[start:end] for start, end in pairwise(self.bounds.tolist())]

    def patches(self) -> list[Patch | None]:
        """Returns each frame's mask as a patch, or None where the mask is empty."""
        patches: list[Patch | None] = [None] * len(self.areas)
        frames, (left, top, right, bottom) = np.flatnonzero(self._filled), self._boxes()
        widths, heights = right - left, bottom - top
        ends, firsts = (widths * heights).cumsum(), self.bounds[frames]
        counts = self.bounds[frames + 1] - firsts
        # The boundaries move to where they lie in the patches, if those are laid end to end.
        columns = self.boundaries[0::2] // self.height
        shifts = columns * (heights - self.height).repeat(counts // 2)
        shifts += (ends - right * heights - top).repeat(counts // 2)
        boundaries = np.insert(self.boundaries + shifts.repeat(2), firsts + counts, ends)
        lengths = np.diff(boundaries, prepend=0)
        values = (np.arange(counts.max(initial=0) + 1) % 2).astype(np.uint8)
        firsts, x = firsts + np.arange(len(frames)), left - frames * self.width
        rows = np.array([frames, self.areas[frames], firsts, counts + 1, x, top, widths, heights])
        for frame, area, first, runs, x, y, width, height in rows.T.tolist():
            if area:
                of_patch = lengths[first : first + runs]
                patches[frame] = Patch(x, y, width, height, values[:runs], of_patch)
        return patches

    def shared(self, other: Self) -> NDArray[np.int64]:
        """Counts, for each frame, the pixels that this volume and another both cover."""
        # Merged, the boundaries enclose the pixels that only one has. A stable sort is one merge.
        boundaries = np.concatenate([self.boundaries, other.boundaries])
        boundaries.sort(kind="stable")
        unshared = Volume(boundaries, self.bounds + other.bounds, self.height, self.width)
        return (self.areas + other.areas - unshared.areas) // 2

    def boxes(self) -> NDArray[np.int64]:
        """Returns the left, top, right and bottom [4, N] of the N masks that are not empty.

        The frames lie side by side, so x grows by the width with each frame. A run of no pixels may
        widen its mask's box.
        """
        return self._boxes()[:, self.areas[self._filled] > 0]

    def _boxes(self) -> NDArray[np.int64]:
        """Returns the same for all masks that have runs, even if those are empty."""
        starts, ends, height = self.boundaries[0::2], self.boundaries[1::2], self.height
        first, last = self._first_runs, self.bounds[1:][self._filled] // 2 - 1
        # A product is several times as fast as a division, and with the half it is as exact.
        column_tops = ((starts + 0.5) * (1 / height)).astype(np.int64) * height
        top = np.minimum.reduceat(starts - column_tops, first)
        bottom = np.maximum.reduceat(ends - column_tops, first)
        left, right = starts[first] // height, -(-ends[last] // height)
        top[bottom > height] = 0  # A run goes on in the next column.
        return np.array([left, top, right, np.minimum(bottom, height)])

    def boxes_within(self, x: int, y: int, width: int, height: int) -> NDArray[np.int64]:
        """Returns the (x, y, w, h) box [T, 4] of each mask's part in a window, or else zeros."""
        starts, ends, columns = self.column_runs()
        owners, origins = columns // self.width, columns * self.height
        xs = columns - owners * self.width
        tops, bottoms = np.maximum(starts - origins, y), np.minimum(ends - origins, y + height)
        runs = ((tops < bottoms) & (xs >= x) & (xs < x + width)).nonzero()[0]
        bounds = owners[runs].searchsorted(np.arange(len(self.areas) + 1))
        shown, boxes = bounds[1:] > bounds[:-1], np.zeros((len(self.areas), 4), np.int64)
        firsts, lasts = bounds[:-1][shown], bounds[1:][shown] - 1
        left, top = xs[runs[firsts]], np.minimum.reduceat(tops[runs], firsts)
        right, bottom = xs[runs[lasts]] + 1, np.maximum.reduceat(bottoms[runs], firsts)
        boxes.T[:, shown] = left, top, right - left, bottom - top
        return boxes

    def column_runs(self) -> tuple[rle.Boundaries, rle.Boundaries, NDArray[np.int64]]:
        """Returns the starts, the ends and the columns of runs that each lie within one column."""
        starts, ends = self.boundaries[0::2], self.boundaries[1::2]
        columns = starts // self.height
        if (ends > (columns + 1) * self.height).any():  # Cut the runs that span several columns.
            cuts = np.arange(len(self.areas) * self.width) * self.height
            cuts = cuts[self.boundaries.searchsorted(cuts, "right") % 2 == 1]
            starts, ends = (np.sort(np.concatenate([side, cuts])) for side in (starts, ends))
            columns = starts // self.height
        return starts, ends, columns

    def centroids_and_orientations(self) -> Floats:
        """Returns [T, 3]: each mask's centroid (x, y) and orientation, or zeros if it is empty.

        The orientation is that of the long axis, in degrees counter-clockwise from the x axis.
        """
        starts, ends, columns = self.column_runs()
        n, filled = (ends - starts).astype(np.float64), self.areas > 0
        x = columns - columns // self.width * self.width + 0.5
        y = starts - columns * self.height + n / 2
        firsts = columns.searchsorted(np.flatnonzero(filled) * self.width)
        moments = x, y, x * y, x * x - y * y - (n * n - 1) / 12
        sums = [np.add.reduceat(moment * n, firsts) for moment in moments]
        mx, my, mxy, squares = np.divide(sums, self.areas[filled])
        excess = squares - mx * mx + my * my  # of x's variance
        angle = np.arctan2(2 * (mx * my - mxy).round(6) + 0.0, excess) / 2
        rows = np.zeros((len(filled), 3))
        rows[filled] = np.column_stack([mx, my, np.degrees(angle)])
        return rows
