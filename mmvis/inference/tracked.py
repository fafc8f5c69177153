"""What tracking gives for each frame. This needs no torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.base.processes import SideProcesses
from mmvis.drawing.overlay import Mark, Style, caption_of, draw
from mmvis.masks import rle
from mmvis.masks.volumes import Volume
from mmvis.video.frames import Frame

COLUMNS = (
    "frame", "time", "track", "class", "score", "x1", "y1", "x2", "y2",
    "centroid_x", "centroid_y", "area", "orientation",
)  # fmt: skip

_Shape = tuple[int, float, float, float]  # a mask's area, centroid and orientation
_EMPTY = 0, np.nan, np.nan, np.nan


@dataclass(frozen=True)
class TrackedObject:
    track: int  # from 1, within its video
    name: str  # of the class, which a track keeps for life
    score: float
    box: tuple[float, ...]  # (x1, y1, x2, y2) in the frame's pixels
    rle: rle.Rle  # the mask in COCO's form

    @property
    def mask(self) -> NDArray[np.bool_]:
        """[height, width]"""
        return rle.to_bitmap(rle.decode(self.rle), *self.rle["size"])

    @property
    def area(self) -> int:
        """Of the mask, in pixels."""
        return self._shape[0]

    @property
    def centroid(self) -> tuple[float, float]:
        """Of the mask, as (x, y). NaN if that is empty."""
        return self._shape[1:3]

    @property
    def orientation(self) -> float:
        """Of the mask's long axis, in degrees counter-clockwise from the x axis. NaN if empty."""
        return self._shape[3]

    @cached_property
    def _shape(self) -> _Shape:
        return _shapes([self.rle])[0]


def _shapes(masks: Sequence[rle.Rle]) -> list[_Shape]:
    volume = Volume.decode([mask["counts"] for mask in masks], *masks[0]["size"])
    shapes = zip(volume.areas.tolist(), volume.centroids_and_orientations().tolist(), strict=True)
    return [(area, x, y, angle) if area else _EMPTY for area, (x, y, angle) in shapes]


def measure_masks(objects: Sequence[TrackedObject], processes: SideProcesses) -> None:
    """Work out at once what these objects, of one video, would each work out when asked.

    It takes about as many NumPy calls for all of them as for one.
    """
    if objects:
        shapes = processes.call(_shapes, [found.rle for found in objects])
        for found, shape in zip(objects, shapes, strict=True):
            vars(found)["_shape"] = shape


@dataclass(frozen=True)
class TrackedFrame:
    index: int  # from 0
    time: float | None  # seconds since the first frame, if the source tells
    image: Frame  # [height, width, 3] uint8 BGR
    objects: list[TrackedObject]
    full: bool  # The detections reached their limit, so objects may be missing.

    def draw(self, *, outlines: bool = False, ids: bool = False) -> Frame:
        """The image with its objects, number and time, as BGR.

        Args:
            outlines: draw the masks' outlines, and no tints or boxes.
            ids: tag the objects with their numbers alone.
        """
        caption = caption_of(self.index, self.time)
        return draw(self.image, marks_of(self), None, Style(outlines, ids), caption)

    def _repr_png_(self) -> bytes:
        """A notebook shows this."""
        return cv2.imencode(".png", self.draw())[1].tobytes()


def marks_of(frame: TrackedFrame, with_centres: bool = False) -> list[Mark]:
    """By track, so that their tags keep their places from frame to frame."""
    marks = []
    for found in sorted(frame.objects, key=lambda found: found.track):
        centre = found.centroid if with_centres and found.area else None
        box = [round(side, 1) for side in found.box]  # as in the table, which `show` draws from
        text = f"{found.name} {found.track}"
        marks.append(Mark(found.track, text, box, found.rle, centre=centre))
    return marks


def columns(frames: Iterable[TrackedFrame]) -> dict[str, list[Any]]:
    """The columns of tracks.csv for one video, as `pandas.DataFrame` takes them. Blanks are NaN."""
    table: dict[str, list[Any]] = {name: [] for name in COLUMNS}
    for frame in frames:
        place = frame.index, np.nan if frame.time is None else frame.time
        for found in frame.objects:
            shape = *found.box, *found.centroid, found.area, found.orientation
            row = *place, found.track, found.name, found.score, *shape
            for column, value in zip(table.values(), row, strict=True):
                column.append(value)
    return table
