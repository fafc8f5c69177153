"""A video together with tracks to draw over it, be they labels or results."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

import msgspec
import numpy as np

from mmvis import rle
from mmvis.data.annotations import Annotations, Video
from mmvis.data.footage import Footage, Shot
from mmvis.data.frames import FrameError, require_size
from mmvis.drawing.overlay import SHEET_HEIGHT, Image, Mark, draw, stack, strip

_SHEET_VIDEOS, _SHEET_FRAMES = 24, 6


class Figure(NamedTuple):
    track: int  # decides the colour
    text: str
    masks: list[msgspec.Raw]


class Scene(NamedTuple):
    video: Video
    footage: Footage
    figures: list[Figure]

    def picture(self, shot: Shot, height: int | None = None) -> Image:
        """With a `height`, the text stays legible at that height."""
        frame, video, marks = shot.load(), self.video, []
        require_size(self.footage.path, frame.shape[1::-1], (video.width, video.height))
        for track, text, masks in self.figures:
            edges = video.edges(masks[shot.number])
            x, y, w, h = rle.bounding_box(edges, video.height)
            marks += [Mark(track, text, (x, y, x + w, y + h), edges)] if w else []
        return draw(frame, marks, height)


def labelled(video: Video, annotations: Annotations) -> list[Figure]:
    names = annotations.categories
    return [
        Figure(track, f"{'crowd of ' * own.crowd}{names[own.category_id]} {own.id}", own.masks)
        for track, own in enumerate(video.tracks, 1)
    ]


def sheet(scenes: Sequence[Scene]) -> Image | None:
    """A row for each of some videos, with frames from its start to its end."""
    rows = []
    for index in sorted(_spread(len(scenes), _SHEET_VIDEOS)):
        scene, row = scenes[index], []
        wanted = _spread(len(scene.video.file_names), _SHEET_FRAMES)
        with closing(scene.footage.shots()) as shots:
            for _, shot in zip(scene.video.file_names, shots, strict=False):
                with suppress(FrameError):
                    row += [scene.picture(shot, SHEET_HEIGHT)] if shot.number in wanted else []
        rows += [strip(row, scene.video.name)] if row else []
    return stack(rows) if rows else None


def _spread(count: int, most: int) -> set[int]:
    return set(np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist())
