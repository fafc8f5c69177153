"""Finds footage: video files and folders of frames, which are read alike, as streams of frames.

Every command reads frames through these, or through `read_frame`, and so sees the same pixels.
"""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path

from mmvis.base.errors import MmvisError, counted
from mmvis.base.names import entries
from mmvis.video.files import DEFAULT_RATE, VideoFile
from mmvis.video.folders import IMAGE_SUFFIXES, FrameFolder, frames_among
from mmvis.video.frames import Bookmark, LazyFrame, peek
from mmvis.video.joined import Footage
from mmvis.video.stretches import Accelerator, Unsuited

__all__ = [
    "DEFAULT_RATE", "IMAGE_SUFFIXES", "VIDEO_SUFFIXES", "Footage", "FrameFolder", "LazyFrame",
    "VideoFile", "find_footage", "walk",
]  # fmt: skip

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (
    ".3gp", ".apng", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m2v",
    ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv",
    ".ts", ".vob", ".webm", ".wmv", ".y4m",
)  # fmt: skip


def find_footage(path: Path, rate: Fraction | None = None) -> list[Footage]:
    """Returns the video file, or every video file and folder of frames at or under the folder.

    `rate` gives the frames their times, in place of any that a file states.
    """
    if path.is_file():
        if path.suffix.lower() in IMAGE_SUFFIXES and not _is_animation(path):
            return [FrameFolder(path.with_suffix(""), [path], rate)]
        return [VideoFile(path, rate)]
    if path.exists() and not path.is_dir():
        raise MmvisError(
            f"{path} is a pipe or a device, and mmvis reads files. Record it to a file, or push "
            "its frames from Python (docs/tutorials/program.md)."
        )
    if not path.is_dir():
        raise MmvisError(f"There is no file or folder {path}.")
    return [footage for folder, files in walk(path) for footage in _footage_in(folder, files, rate)]


def frames_after(
    footage: Footage, last: Bookmark | None, accelerator: Accelerator | None = None
) -> Generator[LazyFrame, None, None]:
    """Yields the frames after a bookmark. Those that an `accelerator` can decode come prepared."""
    try:
        with closing(_frames_after(footage, last, accelerator)) as frames:
            for frame in frames:
                yield frame
                last = frame.bookmark
    except Unsuited as reason:
        log.info("The CPU decodes the rest of %s, in place of the GPU: %s.", footage.path, reason)
        yield from _frames_after(footage, last, None)


def _frames_after(
    footage: Footage, last: Bookmark | None, accelerator: Accelerator | None
) -> Generator[LazyFrame, None, None]:
    """Seeks to the bookmark, or else decodes the footage from its start."""
    if isinstance(footage, FrameFolder):
        frames = footage.frames()
    else:
        if last and last.stamp is not None:
            with closing(footage.frames(last, accelerator)) as frames:
                if next(frames, None):
                    yield from frames
                    return
        frames = footage.frames(accelerator=accelerator)
    with closing(frames):
        yield from dropwhile(lambda frame: last and frame.number <= last.number, frames)


def _footage_in(folder: Path, files: list[Path], rate: Fraction | None) -> Iterator[Footage]:
    """Yields one folder's footage. Pictures beside video files are taken for thumbnails.

    Pictures beside animations count as frames.
    """
    videos = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    pictures = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    # Opening every frame would take long, so PNGs count as animations only if the first is one.
    pngs = [file for file in pictures if file.suffix.lower() == ".png"]
    to_check = (".gif", ".png") if pngs and _is_animation(pngs[0]) else (".gif",)
    animations = [f for f in pictures if f.suffix.lower() in to_check and _is_animation(f)]
    stills = [file for file in pictures if file not in animations]
    if videos and len(stills) > len(videos):
        log.warning(
            "%s has video files, so its %s left out.",
            folder,
            counted(len(stills), "picture is", "pictures are"),
        )
    if stills and not videos:
        yield FrameFolder(folder, frames_among(stills), rate, keeps_gaps=True)
    yield from (VideoFile(file, rate) for file in videos + animations)


def _is_animation(path: Path) -> bool:
    """Tells whether a file is an animated GIF or PNG, which FFmpeg decodes."""
    header = peek(path) if path.suffix.lower() in (".gif", ".png") else None
    return header is not None and header.several


def walk(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[tuple[Path, list[Path]]]:
    """Yields each folder with its files, in natural order. It follows links, but not in circles."""
    if (real := os.path.realpath(folder)) not in above:
        content = entries(folder)
        folders = [path for path in content if path.is_dir()]
        yield folder, [path for path in content if path.is_file()]
        for inner in folders:
            yield from walk(inner, above | {real})
