"""Defines prompts, which are boxes and points, and what `convert` asks of their segmenter."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmvis.masks import rle
from mmvis.video.frames import Size

# In pixels, from the top left corner of the frame.
Point = tuple[float, float]
Box = tuple[float, float, float, float]  # x1, y1, x2, y2


class Prompt(NamedTuple):
    """Says where one object is in one frame: in a box, under some points, or both."""

    box: Box | None = None
    points: tuple[Point, ...] = ()

    def __or__(self, other: "Prompt") -> "Prompt":
        corners = [box[at : at + 2] for box in (self.box, other.box) if box for at in (0, 2)]
        return Prompt(box_around(corners) if corners else None, self.points + other.points)

    def require_finite(self) -> None:
        """Raises a ValueError if a coordinate is NaN or infinite."""
        if not all(math.isfinite(x) for part in (self.box or (), *self.points) for x in part):
            raise ValueError("a coordinate is not a finite number")

    def within(self, size: Size) -> "Prompt | None":
        """Returns the part that lies inside the frame, or None."""
        width, height = size
        x1, y1, x2, y2 = np.clip(self.box or (0, 0, 0, 0), 0, size * 2).tolist()
        box = (x1, y1, x2, y2) if x1 < x2 and y1 < y2 else None
        points = tuple((x, y) for x, y in self.points if 0 <= x <= width and 0 <= y <= height)
        return Prompt(box, points) if box or points else None


@dataclass(frozen=True)
class PromptedFrame:
    """Holds one frame to segment. An object has the same number in all frames of its video."""

    name: str  # VIDEO/FILE, as the data set lists it
    file: Path  # an 8-bit image, for `read_frame`. It lasts only as long as the conversion.
    size: Size
    prompts: Mapping[int, Prompt]  # by object; at least one, and all inside the frame
    drawn: Mapping[int, rle.Rle]  # the other objects, which have a mask already


# Gets all prompted frames at once, video by video and in time order, and yields for each of them a
# mask by object.
Segmenter = Callable[[Sequence[PromptedFrame]], Iterable[Mapping[int, rle.Boundaries]]]


def box_around(points: Iterable[Sequence[float]]) -> Box:
    """Returns the smallest box that holds all the points."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
