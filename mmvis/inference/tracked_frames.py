"""Presents a linked frame to programs: its objects one by one, its picture, and its rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmvis.drawing.overlay import Style, caption_of, draw, encode_image, marks_of
from mmvis.masks import rle
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks, measure_masks
from mmvis.video.frames import Frame


@dataclass(frozen=True)
class TrackedObject:
    """Describes one object in one frame.

    Attributes:
        track: the number of its track, from 1 within its video.
        name: the name of the track's commonest class so far.
        score: the model's confidence, from 0 to 1.
        box: its box as (x1, y1, x2, y2), in the frame's pixels.
        rle: its mask in COCO's run-length form.
    """

    track: int
    name: str
    score: float
    box: tuple[float, ...]
    rle: rle.Rle

    @property
    def mask(self) -> NDArray[np.bool_]:
        """Returns the mask as [height, width]."""
        return rle.to_bitmap(rle.decode(self.rle), *self.rle["size"])

    @property
    def area(self) -> int:
        """Returns the mask's area in pixels."""
        return int(self._shape[2])

    @property
    def centroid(self) -> tuple[float, float]:
        """Returns the mask's centroid as (x, y), or NaN if the mask is empty."""
        return self._shape[0], self._shape[1]

    @property
    def orientation(self) -> float:
        """Returns the long axis's angle in degrees, counter-clockwise from the x axis, or NaN."""
        return self._shape[3]

    @cached_property
    def _shape(self) -> list[float]:
        return measure_masks([self.rle["counts"]], self.rle["size"])[0].tolist()


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """Holds one frame with the objects that were tracked in it.

    A notebook shows a frame as the picture that `draw` returns.

    Attributes:
        index: the frame's number, from 0.
        time: the seconds since the first frame, or None if the source does not tell.
        image: the frame as uint8 BGR, [height, width, 3].
        detections: the same objects as arrays.
    """

    index: int
    time: float | None
    image: Frame
    detections: FrameDetections
    _classes: Sequence[str]
    _labels: Sequence[int]  # of each object's track
    _pixel_aspect: float = 1

    def __repr__(self) -> str:
        return f"TrackedFrame(index={self.index}, time={self.time}, objects={self.objects})"

    @cached_property
    def objects(self) -> list[TrackedObject]:
        """Returns the frame's objects one by one."""
        found, names = self.detections, (self._classes[label] for label in self._labels)
        values = found.scores.tolist(), map(tuple, found.boxes.tolist()), found.masks
        return list(map(TrackedObject, found.track_ids(), names, *values))

    @property
    def full(self) -> bool:
        """Tells whether the detections reached their limit, so that objects may be missing."""
        return self.detections.full

    def draw(self, *, outlines: bool = False, ids: bool = False) -> Frame:
        """Draws the objects, the frame's number and its time over the image, and returns it as BGR.

        Args:
            outlines: draw the masks' outlines, and no tints or boxes.
            ids: tag the objects with their numbers alone.
        """
        marks = marks_of(self.detections, [found.name for found in self.objects])
        return draw(
            self.image, marks, None, Style(outlines, ids), caption_of(self.index, self.time)
        )

    def _repr_png_(self) -> bytes:
        """Gives the picture that a notebook shows."""
        return encode_image(".png", self.draw())


def columns(frames: Iterable[TrackedFrame]) -> dict[str, list[Any]]:
    """Builds the columns of tracks.csv for one video.

    Args:
        frames: what `Model.track` or `Stream.push` has given, in their order.

    Returns:
        A list for each column's name, as `pandas.DataFrame` takes them. Blanks are NaN.
    """
    info, numbers, times, detections = VideoInfo(""), [], [], []
    for frame in frames:  # The images are let go.
        info.classes, info.pixel_aspect = list(frame._classes), frame._pixel_aspect
        numbers.append(frame.index)
        times.append(frame.time)
        detections.append(frame.detections)
    table = VideoTracks.from_detections(info, numbers, times, detections).table
    return {name: table[name].tolist() for name in table}
