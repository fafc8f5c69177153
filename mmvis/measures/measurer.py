"""Measures one video after another into three tables, and says what it had to assume."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.measures.lines import line_columns
from mmvis.measures.paths import Method, Paths, join_paths
from mmvis.measures.tracks import Columns, track_columns
from mmvis.measures.zones import shape_of, zone_columns
from mmvis.measures.zones_file import Arena, ZonesFile
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks

log = logging.getLogger(__name__)

Table = dict[str, list[Any]]

_WARNINGS = {
    "untimed": "%s: there is no frame rate, so times and speeds are blank. Add --fps.",
    "retimed": "%s: --fps replaces the times that the footage states.",
    "not square": "%s: pixels are not square, which is allowed for. A px is a pixel's height.",
    "unknown aspect": "%s: pixels are taken to be square. If they are not, state pixel_aspect in "
    "the file of zones.",
    "strided": "%s: no track is in two frames in a row, so every step is a gap. If frames were "
    "skipped on purpose, add --stride.",
    "outside": "%s: this lies outside the frame. Are its points in the video's own pixels?",
}


@dataclass(frozen=True)
class Measures:
    """Holds the tables that `mmvis.measure` returns, which docs/measuring.md describes.

    Each is a dict of columns, as `pandas.DataFrame` takes it. Blanks are NaN.

    Attributes:
        tracks: a row for each track.
        zones: a row for each track and zone.
        lines: a row for each track, line and direction.
    """

    tracks: Table = field(default_factory=dict)
    zones: Table = field(default_factory=dict)
    lines: Table = field(default_factory=dict)


class MeasuredVideo(NamedTuple):
    """Holds what a video was measured on, which its plot shows."""

    info: VideoInfo
    paths: Paths
    arena: Arena
    pixel_aspect: float


class Measurer:
    """Gathers the measures of videos, and the warnings about them."""

    def __init__(self, zones: ZonesFile, method: Method) -> None:
        self.zones, self.method, self.measures = zones, method, Measures()
        self.unit: str | None = None
        self._warnings, self._left_out = defaultdict[str, list[str]](list), 0

    def add(self, found: VideoTracks) -> MeasuredVideo:
        """Measures one video, and adds its rows to the tables."""
        info, video, arena = found.info, found.info.title, self.zones.of(found.info.title)
        aspect = arena.pixel_aspect or info.pixel_aspect or 1.0
        self._require_fit(video, arena, info, aspect)
        stride = self.method.stride or info.stride or 1
        paths = join_paths(found, self.method, stride, aspect)
        self._note_warnings(found, measured := MeasuredVideo(info, paths, arena, aspect))

        pixel = arena.scale.of_a_pixel(aspect) if arena.scale else 1.0
        classes = [found.class_of(track) for track in paths.ids.tolist()]
        identity = {"video": video, "track": paths.ids, "class": np.array(classes, object)}
        unit, frames = {"unit": self.unit}, found.frame_count
        del found  # Its columns take more memory than the paths.
        _extend(self.measures.tracks, identity, track_columns(paths, pixel, frames), unit)
        for zone in arena.zones or []:
            columns = zone_columns(paths, shape_of(zone, aspect), pixel)
            _extend(self.measures.zones, identity | {"zone": zone.name}, columns, unit)
        for line in arena.lines or []:
            for way, columns in line_columns(paths, np.multiply(line.points, (aspect, 1))).items():
                _extend(
                    self.measures.lines, identity | {"line": line.name, "direction": way}, columns
                )
        return measured

    def finish(self) -> Measures:
        """Logs each kind of warning once, with its videos, and returns the tables."""
        for kind, videos in self._warnings.items():
            log.warning(_WARNINGS[kind], listing(video or "The table" for video in videos))
        if self._left_out:
            log.info(
                "%s left out, as found in under %s.",
                counted(self._left_out, "track is", "tracks are"),
                counted(self.method.min_frames, "frame"),
            )
        if not self.measures.tracks:  # An empty table still has its columns.
            empty = Measurer(self.zones, Method())
            empty.add(VideoTracks.from_detections(VideoInfo(""), [], [], []))
            return empty.measures
        return self.measures

    def _require_fit(self, video: str, arena: Arena, info: VideoInfo, aspect: float) -> None:
        if arena.size and info.size and arena.size != info.size:
            raise MmvisError(
                "The zones were drawn on frames of {}x{}, and those of {} are {}x{}. Give that "
                "video its own, under videos.".format(*arena.size, video, *info.size)
            )
        if arena.scale and arena.scale.pixels and aspect != 1:
            raise MmvisError(
                f"The pixels of {video} are not square, so a number of them is no length. Give "
                "the scale as two points, in a file of zones (docs/measuring.md)."
            )
        unit = arena.scale.unit if arena.scale else "px"
        if self.unit not in (None, unit):
            raise MmvisError(
                f"{video} would be measured in {unit}, and the videos before it in {self.unit}. "
                "Give each a scale, in the same unit."
            )
        self.unit = unit

    def _note_warnings(self, found: VideoTracks, measured: MeasuredVideo) -> None:
        (info, paths, arena, aspect), columns = measured, found.columns
        self._left_out += len(found.rows_by_track) - len(paths.ids)
        fps, is_guess = self.method.fps, not (self.method.stride or info.stride)
        applies = {
            "untimed": not paths.is_timed,
            "retimed": fps and (abs(columns["frame"] / fps - columns["time"]) > 1e-3).any(),
            "not square": aspect != 1,
            "unknown aspect": arena.scale and not (arena.pixel_aspect or info.pixel_aspect),
            "strided": is_guess and paths.gaps.any() and not paths.counted.any(),
        }
        for kind in filter(applies.get, applies):
            self._warnings[kind].append(info.title)
        outlines = [(zone.name, shape_of(zone, aspect).outline) for zone in arena.zones or []]
        outlines += [(x.name, np.multiply(x.points, (aspect, 1))) for x in arena.lines or []]
        corner = np.multiply(info.size or np.inf, (aspect, 1))
        for name, points in outlines:
            if (points.min(0) > corner).any() or (points.max(0) < 0).any():
                self._warnings["outside"].append(f"{name} in {info.title}")


def _extend(table: Table, identity: dict[str, Any], *parts: Columns | dict[str, Any]) -> None:
    """Adds a row for each track to a table. A single value stands for all of the rows."""
    for part in (identity, *parts):
        for name, values in part.items():
            cells = values.tolist() if isinstance(values, np.ndarray) else None
            table.setdefault(name, []).extend(cells or [values] * len(identity["track"]))
