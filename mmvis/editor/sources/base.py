"""Describes a source to the editor, whichever kind it is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from mmvis.editor.document import Document
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks
from mmvis.video.footage import Footage
from mmvis.video.frames import Size


@dataclass
class Video:
    """Describes one video of a source."""

    title: str
    key: str  # a hash of the content that its edits rest on. They are stored under it.
    find: Callable[[], Footage]  # raises if the footage has gone or changed
    fill: Callable[[Document], None] = lambda _: None  # copies its objects into a new document
    tracks: Callable[[], VideoTracks] | None = None  # if it was tracked
    info: VideoInfo | None = None  # of those tracks
    picture: bool = False

    @cached_property
    def footage(self) -> Footage:
        """Returns the video's footage."""
        return self.find()

    def size(self) -> Size:
        """Returns the size of the frames, which tracks know without their footage."""
        return (self.info and self.info.size) or self.footage.size


class Source(NamedTuple):
    """Describes what the editor has opened."""

    kind: Literal["footage", "labels", "tracks"]
    path: Path
    videos: list[Video]
    frames: Path | None = None  # the footage of tracks, if the user has given it
    warnings: Sequence[str] = ()  # of the run that made the tracks
