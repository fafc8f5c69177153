"""Measures one video after another into three tables, and says what it had to assume."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.measures.lines import line_columns
from mmvis.measures.paths import Method, Paths, join
from mmvis.measures.tracks import Columns, track_columns
from mmvis.measures.zones import shape_of, zone_columns
from mmvis.measures.zones_file import Places, ZonesFile
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import VideoTracks

log = logging.getLogger(__name__)

Table = dict[str, list[Any]]

_DOUBTS = {
    "untimed": "%s: there is no frame rate, so times and speeds are blank. Add --fps.",
    "retimed": "%s: --fps replaces the times that the footage states.",
    "stretched": "%s: pixels are not square, which is allowed for. A px is a pixel's height.",
    "shapeless": "%s: pixels are taken to be square. If they are not, state pixel_aspect in the "
    "file of zones.",
    "strided": "%s: no track is in two frames in a row, so every step is a gap. If frames were "
    "skipped on purpose, add --stride.",
    "astray": "%s: this lies outside the frame. Are its points in the video's own pixels?",
}


@dataclass(frozen=True)
class Measures:
    """Each table is a dict of columns, as `pandas.DataFrame` takes it. Blanks are NaN."""

    tracks: Table = field(default_factory=dict)
    zones: Table = field(default_factory=dict)
    lines: Table = field(default_factory=dict)


class Measured(NamedTuple):
    paths: Paths
    places: Places
    pixel_aspect: float


class Survey:
    def __init__(self, places: ZonesFile, method: Method) -> None:
        self.places, self.method, self.measures = places, method, Measures()
        self.unit: str | None = None
        self._doubts, self._left_out = defaultdict[str, list[str]](list), Counter[str]()

    def add(self, found: VideoTracks) -> Measured:
        """Measures one video, and adds its rows to the tables."""
        info, video, places = found.info, found.info.title, self.places.of(found.info.title)
        aspect = places.pixel_aspect or info.pixel_aspect or 1.0
        self._require_fit(video, places, info, aspect)
        stride = self.method.stride or info.stride or 1
        paths = join(found, self.method, stride, aspect)
        self._note_doubts(found, Measured(paths, places, aspect))

        pixel = places.scale.of_a_pixel(aspect) if places.scale else 1.0
        classes = [found.class_of(track) for track in paths.ids.tolist()]
        who = {"video": video, "track": paths.ids, "class": np.array(classes, object)}
        unit, frames = {"unit": self.unit}, found.frame_count
        _extend(self.measures.tracks, who, track_columns(paths, pixel, frames), unit)
        for zone in places.zones or []:
            columns = zone_columns(paths, shape_of(zone, aspect), pixel)
            _extend(self.measures.zones, who | {"zone": zone.name}, columns, unit)
        for line in places.lines or []:
            for way, columns in line_columns(paths, np.multiply(line.points, (aspect, 1))).items():
                _extend(self.measures.lines, who | {"line": line.name, "direction": way}, columns)
        return Measured(paths, places, aspect)

    def finish(self) -> Measures:
        for doubt, videos in self._doubts.items():
            log.warning(_DOUBTS[doubt], listing(video or "The table" for video in videos))
        if short := self._left_out["tracks"]:
            least = self.method.min_frames
            log.info(
                "%s left out, as found in under %s.",
                counted(short, "track is", "tracks are"),
                counted(least, "frame"),
            )
        if not self.measures.tracks:  # An empty table still has its columns.
            empty = Survey(self.places, Method())
            empty.add(VideoTracks.from_detections(VideoInfo(""), [], [], []))
            return empty.measures
        return self.measures

    def _require_fit(self, video: str, places: Places, info: VideoInfo, aspect: float) -> None:
        if places.size and info.size and places.size != info.size:
            raise MmvisError(
                "The zones were drawn on frames of {}x{}, and those of {} are {}x{}. Give that "
                "video its own, under videos.".format(*places.size, video, *info.size)
            )
        if places.scale and places.scale.pixels and aspect != 1:
            raise MmvisError(
                f"The pixels of {video} are not square, so a number of them is no length. Give "
                "the scale as two points, in a file of zones (docs/measuring.md)."
            )
        unit = places.scale.unit if places.scale else "px"
        if self.unit not in (None, unit):
            raise MmvisError(
                f"{video} would be measured in {unit}, and the videos before it in {self.unit}. "
                "Give each a scale, in the same unit."
            )
        self.unit = unit

    def _note_doubts(self, found: VideoTracks, measured: Measured) -> None:
        (paths, places, aspect), info, columns = measured, found.info, found.columns
        self._left_out["tracks"] += len(found.rows_by_track) - len(paths.ids)
        fps, is_guess = self.method.fps, not (self.method.stride or info.stride)
        doubts = {
            "untimed": not paths.is_timed,
            "retimed": fps and (abs(columns["frame"] / fps - columns["time"]) > 1e-3).any(),
            "stretched": aspect != 1,
            "shapeless": places.scale and not (places.pixel_aspect or info.pixel_aspect),
            "strided": is_guess and paths.gaps.any() and not paths.counted.any(),
        }
        for doubt in filter(doubts.get, doubts):
            self._doubts[doubt].append(info.title)
        outlines = [(zone.name, shape_of(zone, aspect).outline) for zone in places.zones or []]
        outlines += [(x.name, np.multiply(x.points, (aspect, 1))) for x in places.lines or []]
        corner = np.multiply(info.size or np.inf, (aspect, 1))
        for name, points in outlines:
            if (points.min(0) > corner).any() or (points.max(0) < 0).any():
                self._doubts["astray"].append(f"{name} in {info.title}")


def _extend(table: Table, who: dict[str, Any], *parts: Columns | dict[str, Any]) -> None:
    """Add a row for each track. A single value stands for all of them."""
    for part in (who, *parts):
        for name, values in part.items():
            cells = values.tolist() if isinstance(values, np.ndarray) else None
            table.setdefault(name, []).extend(cells or [values] * len(who["track"]))
