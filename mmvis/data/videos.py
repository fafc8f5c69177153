"""Arranges the labels of each video for drawing training samples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.data.crowds import CROWD
from mmvis.data.motion import Motion
from mmvis.data.views import View
from mmvis.labels.annotations import Track, Video
from mmvis.labels.dataset import Dataset
from mmvis.masks import rle
from mmvis.masks.volumes import Volume
from mmvis.video.frames import Size

_ELSEWHERE = 0.2  # the share of the crops that lie anywhere, and so teach the background
_KEPT_FRAMES = 256  # whose decoded masks are kept


class FrameToLoad(NamedTuple):
    """Names a frame's file and size, and the transforms to apply to it."""

    path: Path
    size: Size
    view: View
    motion: Motion | None  # It comes before the view.


class _VisibleBoxes(NamedTuple):
    """Holds a row for each track in each frame that shows it, ordered by track."""

    tracks: NDArray[np.int64]
    frames: NDArray[np.int64]
    boxes: NDArray[np.float64]

    @classmethod
    def of(cls, tracks: list[Track]) -> Self:
        frames = [track.visible_frames for track in tracks]
        return cls(
            np.repeat(np.arange(len(tracks)), [len(seen) for seen in frames]),
            np.concatenate([np.empty(0, np.int64), *frames]),
            np.concatenate([np.empty((0, 4)), *(track.visible_boxes for track in tracks)]),
        )


@dataclass(frozen=True)
class TrainingVideo:
    """Holds the part of a video that trains: its tracks, and the frames that show an object.

    In its `empty` frames nothing is labelled, not even a crowd.
    """

    number: int
    video: Video
    image_root: Path
    tracks: list[Track]  # as annotated, before any motion
    masks: Callable[[int], dict[int, rle.Boundaries]]  # of a frame, by the tracks that show in it
    labels: list[int]
    visible: _VisibleBoxes
    usable: NDArray[np.int64]
    empty: NDArray[np.int64]
    motions: Sequence[Motion | None] = ()  # of each frame, if they are made from a picture

    def moved(self, motions: list[Motion | None]) -> Self:
        """Returns a picture as a video, with a frame for each motion."""
        still, size = self.masks(0), (self.video.width, self.video.height)
        given = Volume.join([*still.values()], *size[::-1])
        volumes = [motion.masks(given) if motion else given for motion in motions]
        boxes = np.stack([volume.boxes_within(0, 0, *size) for volume in volumes], 1)
        shown = boxes[..., 2] > 0
        rows, frames = shown.nonzero()
        tracks = np.fromiter(still, np.int64)[rows]

        def masks(frame: int) -> dict[int, rle.Boundaries]:
            return dict(compress(zip(still, volumes[frame].split(), strict=True), shown[:, frame]))

        return replace(
            self,
            masks=cache(masks),
            visible=_VisibleBoxes(tracks, frames, boxes[shown].astype(float)),
            usable=np.arange(len(motions)),
            empty=self.empty[:0],
            motions=motions,
        )

    def frame(self, frame: int, view: View) -> FrameToLoad:
        """Returns what it takes to load that frame in that view."""
        video, motion = self.video, self.motions[frame] if self.motions else None
        name = video.file_names[0 if self.motions else frame]
        return FrameToLoad(self.image_root / name, (video.width, video.height), view, motion)

    def centres(self, frames: Sequence[int], rng: Generator) -> NDArray[np.float64]:
        """Returns the centre in each frame of one of the first frame's objects, or a random place.

        Where a frame lacks that object, it gets the centre in the first.
        """
        tracks, shown, boxes = self.visible
        here = [x for x in np.flatnonzero(shown == frames[0]) if self.labels[tracks[x]] != CROWD]
        if not here or rng.random() < _ELSEWHERE:
            place = rng.uniform(-0.1, 1.1, 2)  # Crops then cover the corners as often as the rest.
            return np.tile(place * (self.video.width, self.video.height), (len(frames), 1))
        same = tracks == tracks[first := rng.choice(here)]
        rows = [[*np.flatnonzero(same & (shown == frame)), first][0] for frame in frames]
        return boxes[rows, :2] + boxes[rows, 2:] / 2

    def boxes_of(self, tracks: Sequence[int], frame: int) -> NDArray[np.float64]:
        """Returns the (x, y, w, h) boxes of these tracks, which must all show in the frame."""
        here = np.flatnonzero(self.visible.frames == frame)
        return self.visible.boxes[here[self.visible.tracks[here].searchsorted(tracks)]]

    def seen_in(
        self, frame: int, view: View, crowds: bool = True
    ) -> tuple[list[int], NDArray[np.float64]]:
        """Returns the tracks that show in the view's window, and their (x, y, w, h) boxes there."""
        here = np.flatnonzero(self.visible.frames == frame)
        if not crowds and CROWD in self.labels:
            here = here[np.take(self.labels, self.visible.tracks[here]) != CROWD]
        tracks, boxes = self.visible.tracks[here].tolist(), self.visible.boxes[here]
        video, (x, y, width, height) = self.video, view.window
        if (width, height) == (video.width, video.height):
            return tracks, boxes
        starts, ends = boxes[:, :2] - (x, y), boxes[:, :2] + boxes[:, 2:] - (x, y)
        is_outside = ((starts >= (width, height)) | (ends <= 0)).any(1)
        is_cut = ((starts < 0) | (ends > (width, height))).any(1) & ~is_outside
        boxes[is_outside] = 0
        if cut := [tracks[row] for row in np.flatnonzero(is_cut)]:
            masks = self.masks(frame)
            volume = Volume.join([masks[track] for track in cut], video.height, video.width)
            boxes[is_cut] = volume.boxes_within(*view.window)
        left = boxes[:, 2] > 0
        return list(compress(tracks, left)), boxes[left]


def class_names(datasets: Sequence[Dataset]) -> list[str]:
    """Returns the class names of the data sets, each once, in the order in which they appear."""
    names = (name for dataset in datasets for name in dataset.annotations.categories.values())
    return list(dict.fromkeys(names))


def training_videos(
    dataset: Dataset, classes: list[str], numbers: Iterator[int], crowds: bool
) -> list[TrainingVideo]:
    """Returns a data set's videos, numbered from `numbers`, or refuses if none has an object.

    With `crowds`, those are among the tracks, with the label CROWD.
    """
    annotations = dataset.annotations
    label_of = {id_: classes.index(name) for id_, name in annotations.categories.items()}
    videos = list[TrainingVideo]()

    @lru_cache(_KEPT_FRAMES)
    def masks(position: int, frame: int) -> dict[int, rle.Boundaries]:
        """Decodes a frame's masks together, which takes little longer than one of them alone."""
        source, video = videos[position], videos[position].video
        shown = source.visible.tracks[source.visible.frames == frame].tolist()
        stored = [source.tracks[track].masks[frame] for track in shown]
        decoded = Volume.parse(stored, video.height, video.width).split() if stored else []
        return dict(zip(shown, decoded, strict=True))

    for position, video in enumerate(annotations.videos):
        tracks = [x for x in video.tracks if (crowds or not x.crowd) and len(x.visible_frames)]
        labels = [CROWD if track.crowd else label_of[track.category_id] for track in tracks]
        seen = _VisibleBoxes.of(tracks)
        usable = np.unique(seen.frames[np.array(labels)[seen.tracks] != CROWD])
        empty = np.flatnonzero(~video.shows(video.tracks))
        own = tracks, partial(masks, position), labels, seen, usable, empty
        videos.append(TrainingVideo(next(numbers), video, dataset.image_root, *own))
    if any(len(video.usable) for video in videos):
        return videos
    annotations.require_objects()
    raise MmvisError(f"{annotations.path} has no labelled object. Train on a file with labels.")
