"""Reads several video files as one recording, as a camera that starts new files leaves it."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

from mmvis.base.errors import MmvisError
from mmvis.base.groups import grouped
from mmvis.base.names import in_frame_order
from mmvis.video.files import VideoFile
from mmvis.video.folders import FrameFolder
from mmvis.video.frames import BEGINNING, Bookmark, LazyFrame, Size
from mmvis.video.stretches import Accelerator


@dataclass
class JoinedFiles:
    """Reads the videos one after another. Frame numbers and times run on from file to file."""

    path: Path  # of their folder
    videos: Sequence[VideoFile]

    @property
    def name(self) -> str:
        """Returns the folder's name."""
        return self.path.absolute().name

    @property
    def files(self) -> list[Path]:
        """Returns the videos' paths, in their order."""
        return [video.path for video in self.videos]

    @cached_property
    def size(self) -> Size:
        """Returns the size of the frames, which must be the same in every file."""
        first = self.videos[0]
        for video in self.videos:
            if (video.size, bool(video.rate)) != (first.size, bool(first.rate)):
                raise MmvisError(
                    f"{video.path} and {first.path} differ in their frames' size or timing, so "
                    "they are not one recording. Move one away, or leave out --join."
                )
        return first.size

    @property
    def rate(self) -> Fraction | None:
        """Returns the first file's frames a second."""
        return self.videos[0].rate

    @property
    def count(self) -> int | None:
        """Returns how many frames the files state, if all of them do."""
        counts = [video.count or 0 for video in self.videos]
        return sum(counts) if all(counts) else None

    @property
    def pixel_aspect(self) -> Fraction:
        """Returns a pixel's width over its height."""
        return self.videos[0].pixel_aspect

    def frame_name(self, number: int) -> str:
        """Returns the name under which a frame is saved."""
        return self.videos[0].frame_name(number)

    def frames(
        self, start: Bookmark = BEGINNING, accelerator: Accelerator | None = None
    ) -> Generator[LazyFrame, None, None]:
        """Yields the frames from a bookmark on, as `VideoFile.frames` does."""
        for video in self.videos[start.file :]:
            frame = None
            with closing(video.frames(start, accelerator)) as frames:
                for frame in frames:
                    yield frame
            if frame is None:
                return
            time = frame.time + 1 / video.rate if frame.time is not None and video.rate else None
            start = Bookmark(frame.number + 1, time, file=start.file + 1)


Footage = FrameFolder | VideoFile | JoinedFiles


def join_by_folder(found: Collection[Footage]) -> list[Footage]:
    """Joins the video files of each folder in the order of their names, and keeps the rest."""
    folders = grouped((x for x in found if isinstance(x, VideoFile)), lambda x: x.path.parent)
    joined = [JoinedFiles(k, in_frame_order(xs, lambda x: x.name)) for k, xs in folders.items()]
    return [*(x for x in found if not isinstance(x, VideoFile)), *joined]
