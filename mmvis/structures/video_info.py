"""Describes a tracked video: what its footage is, and how far tracking has come."""

from pathlib import Path
from typing import Literal

import msgspec

from mmvis.base.names import as_text, path_of


class Join(msgspec.Struct, array_like=True):
    """Marks a place where `--count` joined two tracklets, and may have been wrong."""

    frame: int  # the first one after the join
    track: int
    previous_frame: int  # the track's last frame before the join
    other_track: int | None  # that it may have been swapped with; None if it may be a newcomer
    margin: float  # roughly the natural logarithm of the odds for the join


class VideoInfo(msgspec.Struct, omit_defaults=True):
    """Holds all that is known of a tracked video beside its rows. None stands for unknown."""

    title: str  # its name in the tables
    id: int | str = 1  # its id in results.json
    classes: list[str] = []  # by label

    source: str = ""  # the footage's path, as text
    uri: str | None = None  # the same as a URI, if the path is not UTF-8
    joined: list[str] = []  # the URIs of its files, if it is a recording of several
    fingerprint: str | None = None  # of the footage's content
    size: tuple[int, int] | None = None  # (width, height)
    pixel_aspect: float | None = None  # a pixel's width over its height
    rate: float | None = None  # frames a second
    is_retimed: bool = False  # The user's rate replaced the times in the file.
    keeps_gaps: bool = True  # Missing and damaged frames kept their numbers.
    stride: int | None = None

    status: Literal["waiting", "stopped", "failed", "done"] = "done"
    is_linked: bool = True  # The network and the online tracker have seen every frame.
    parts: int = 0  # how many the store had by then, so that the loss of one is noticed
    left_out: int | None = None  # detections that --count gave no identity; None without --count
    accuracy: float | None = None  # the share of the rows that --count expects to be right
    joins: list[Join] = []
    warnings: list[str] = []
    error: str | None = None
    device: str | None = None
    exports: dict[str, str] = {}  # the style of each export of this video, by its kind

    @property
    def path(self) -> Path | None:
        """Returns where the footage lay when it was last seen."""
        return path_of(self.uri, self.source) if self.source else None

    def move_to(self, path: Path) -> None:
        """Notes the footage's new place."""
        self.source = as_text(path.as_posix())  # Other systems can read its parts too.
        self.uri = None if self.source == path.as_posix() else path.as_uri()
