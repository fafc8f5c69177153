"""Exports one video of a folder of tracks from its store, in any of the `FORMATS`.

`VideoInfo.exports` lists the exports that a video has, each with the flags of its style. One that
is still being written is listed as unfinished, and a later run goes on with it.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import TypeVar

import numpy as np

from mmvis.base.logs import progress_bar
from mmvis.base.names import frame_numbers
from mmvis.base.processes import SideProcesses
from mmvis.drawing.overlay import Style
from mmvis.formats import mots, png
from mmvis.formats.clips import TrackMask
from mmvis.formats.store import VideoStore
from mmvis.pipelines.overlay import marked_frames, with_trails, write_overlay
from mmvis.structures.detections import FrameDetections
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.footage import DEFAULT_RATE, Footage, FrameFolder
from mmvis.video.movie import Movie

log = logging.getLogger(__name__)

T = TypeVar("T")

_UNFINISHED = "unfinished "


@dataclass(frozen=True)
class Exports:
    """Names the exports that a command asks for, and writes those that a video lacks."""

    kinds: list[str]  # of those in FORMATS
    style: Style  # of the overlay

    def needs_masks(self) -> bool:
        """Tells whether any of these exports cannot be made from boxes alone."""
        return any(FORMATS[kind].needs_masks for kind in self.kinds)

    def are_finished(self, store: VideoStore) -> bool:
        """Tells whether a video is tracked to its end, and has all of these exports."""
        return store.info.status == "done" and not (store.parts() and self.missing(store))

    def missing(self, store: VideoStore) -> list[str]:
        """Lists the kinds that the video does not have in full, and in this style."""
        return [
            kind
            for kind in self.kinds
            if store.info.exports.get(kind) != self._style_flags(kind)
            or not path_of(store, kind).exists()
        ]

    def in_the_way(self, store: VideoStore) -> list[Path]:
        """Lists what lies in the place of a missing export, and is not its unfinished start."""
        return [
            path_of(store, kind)
            for kind in self.missing(store)
            if store.info.exports.get(kind) != _UNFINISHED + self._style_flags(kind)
            and path_of(store, kind).exists()
        ]

    def mark(self, store: VideoStore, kind: str, is_finished: bool) -> None:
        """Notes in the store that an export has begun, or that it is whole."""
        store.info.exports[kind] = (
            self._style_flags(kind) if is_finished else _UNFINISHED + self._style_flags(kind)
        )
        store.save_info()

    def write(
        self,
        store: VideoStore,
        footage: Footage,
        processes: SideProcesses,
        stopping: Callable[[], bool],
    ) -> bool:
        """Writes the missing exports of a tracked video, until the run is `stopping`.

        It returns whether anything was written, since a job that makes no progress ends its chain.
        """
        has_grown = False
        for kind in takewhile(lambda _: not stopping(), self.missing(store)):
            self.mark(store, kind, is_finished=False)
            task = ExportTask(store.read(), footage, self.style, processes, stopping)
            before = _size(path := path_of(store, kind))
            log.info("Exporting %s", path)
            FORMATS[kind].write(task, path)
            self.mark(store, kind, is_finished=not stopping())
            has_grown |= not stopping() or _size(path) > before
        return has_grown

    def _style_flags(self, kind: str) -> str:
        style = self.style._asdict() if kind == "overlay" else {}
        return " ".join(f"--{name}={value}" for name, value in style.items() if value)


@dataclass(frozen=True)
class ExportTask:
    """Holds what the writer of an export gets. It ends early once it is `stopping`."""

    video: VideoTracks
    footage: Footage
    style: Style
    processes: SideProcesses
    stopping: Callable[[], bool]

    def frames(self, what: str) -> Iterator[tuple[int, FrameDetections]]:
        """Yields each tracked frame's number and objects, under a progress bar titled `what`."""
        numbers = self.video.frames
        assert numbers is not None
        return self.watched(
            zip(numbers.tolist(), self.video.detections(numbers), strict=True), what
        )

    def masks_by_frame(self, what: str) -> Iterator[tuple[int, list[TrackMask]]]:
        """Yields the same as `frames`, in the form that the writers of masks take."""
        video = self.video
        video.require_masks()
        for number, found in self.frames(what):
            names = (video.info.classes[label] for label in found.labels.tolist())
            yield (
                number,
                list(map(TrackMask, found.track_ids(), names, found.masks, found.scores.tolist())),
            )

    def watched(self, items: Iterator[T], what: str, done: int = 0) -> Iterator[T]:
        """Yields an item for each frame under a progress bar, until the run is stopping."""
        title = f"{self.video.info.title}, {what}"
        with progress_bar(title, self.video.frame_count, "frame", done) as bar:
            for item in takewhile(lambda _: not self.stopping(), items):
                yield item
                bar.update()


def new_movie(path: Path, footage: Footage, stride: int | None) -> Movie:
    """Sets up an overlay that plays at the footage's own pace."""
    return Movie(
        path, footage.size, footage.rate or DEFAULT_RATE, footage.pixel_aspect, stride or 1
    )


def _write_overlay(task: ExportTask, path: Path) -> None:
    """Draws the tracks over the video. It keeps the frames of an unfinished overlay."""
    video, style = task.video, task.style
    assert video.frames is not None and video.times is not None
    movie = new_movie(path, task.footage, video.info.stride)
    with closing(movie), closing(task.footage.frames()) as frames:
        if done := movie.keep_earlier_frames():
            movie.origin = float(
                np.nan_to_num(video.times[0], nan=video.frames[0] / float(movie.rate))
            )
        decoded = takewhile(lambda _: not task.stopping(), frames)
        numbers = video.frames[max(done - style.trails, 0) :]
        marked = with_trails(marked_frames(video, decoded, numbers, style), style.trails)
        last = video.frames[:done].max(initial=-1)
        fresh = dropwhile(lambda pair: pair[0].number <= last, marked)
        write_overlay(movie, task.watched(fresh, "overlay", done), style, task.processes)


def _write_pngs(task: ExportTask, folder: Path) -> None:
    """Writes a PNG of track numbers for each frame. It keeps those of an unfinished export."""
    video, name = task.video, task.footage.frame_name
    frames = ((name(number), objects) for number, objects in task.masks_by_frame("png"))
    fresh = (frame for frame in frames if not (folder / f"{frame[0]}.png").exists())
    png.write_pngs(folder, fresh, task.footage.size)
    png.write_meta(folder, {folder.name: {x: video.class_of(x) for x in video.rows_by_track}})


def _write_mots(task: ExportTask, path: Path) -> None:
    """Writes MOTS text. A folder's frames get the numbers in their names, if those ascend."""
    footage, numbers = task.footage, {}
    if isinstance(footage, FrameFolder):
        named = frame_numbers([file.stem for file in footage.files])
        if named and named == sorted(named):
            numbers = dict(zip(footage.numbers, named, strict=True))
    frames = ((numbers.get(x, x), objects) for x, objects in task.masks_by_frame("mots"))
    mots.write_mots(path, frames, footage.size, task.video.info.classes)


@dataclass(frozen=True)
class Format:
    """Says where a video's export of one kind lies, and what writes it."""

    folder: str
    suffix: str
    write: Callable[[ExportTask, Path], None]
    needs_masks: bool = True


# A format that is added here becomes a choice of `mmvis track --save`.
FORMATS = {
    "overlay": Format("overlays", ".mp4", _write_overlay, needs_masks=False),
    "png": Format("masks", "", _write_pngs),
    "mots": Format("mots", ".txt", _write_mots),
}


def _size(path: Path) -> int:
    return sum(x.stat().st_size for x in (path, *path.glob("*")) if x.is_file())


def path_of(store: VideoStore, kind: str) -> Path:
    """Returns where a video's export of this kind lies."""
    return store.folder.parents[1] / FORMATS[kind].folder / f"{store.name}{FORMATS[kind].suffix}"
