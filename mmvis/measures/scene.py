"""Prepares one video for measuring: checks its layout against it, and joins its paths."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Flags, Floats, Ints
from mmvis.measures.arenas import NONE, Arenas
from mmvis.measures.geometry import encloses_nothing, shape_of
from mmvis.measures.method import Method, VideoClock
from mmvis.measures.paths import Paths, join_paths
from mmvis.measures.timeline import Cells, Windows
from mmvis.measures.zones_file import Layout
from mmvis.structures.video_info import VideoInfo
from mmvis.structures.video_tracks import CENTROID, VideoTracks

WARNINGS = {
    "untimed": "%s: there is no frame rate, so times and speeds are blank. Add --fps.",
    "retimed": "%s: --fps replaces the times that the footage states.",
    "not square": "%s: pixels are not square, which is allowed for. A px is a pixel's height.",
    "unknown aspect": "%s: pixels are taken to be square. If they are not, state pixel_aspect in "
    "the file of zones.",
    "strided": "%s: no track is in two frames in a row. If frames were skipped on purpose, add "
    "--stride.",
    "outside": "%s: this lies outside the frame. Are its points in the video's own pixels?",
    "no arena": "%s: this lies in no arena, and is left out.",
    "wall": "%s: this crosses an arena's wall, and its rows beyond are left out. Track the video "
    "with --count and --arenas.",
    "empty": "%s: no animal was found in this arena.",
    "no time": "%s: no track lies between --start and --end.",
    "no masks": "%s: there are no masks, so freezing and contacts are blank, and the head is told "
    "by motion alone.",
    "no size": "%s: there are no boxes or areas, so the body's length and immobility are blank.",
    "crowded": "%s: too many animals are together, so pairs, contacts and neighbours are left out.",
}


@dataclass
class Scene:
    """Holds a video's paths, and the places and times in which they are measured."""

    video: VideoTracks
    layout: Layout
    method: Method
    aspect: float  # a pixel's width over its height
    arenas: Arenas
    paths: Paths
    homes: Ints  # each track's arena, which is 0 if there are none
    clock: VideoClock
    windows: list[Windows]
    warnings: list[tuple[str, str]]  # a key of WARNINGS, and what it is about
    too_short: int  # tracks that `min_frames` has left out

    @property
    def title(self) -> str:
        """Returns the video's name in the tables."""
        return self.video.info.title

    @property
    def pixel(self) -> float:
        """Returns the length of a pixel's height, in the unit of the tables."""
        return self.layout.scale.of_a_pixel(self.aspect) if self.layout.scale else 1.0

    @cached_property
    def cells(self) -> Cells:
        """Returns the cells of the tracks in the windows."""
        return Cells(self.paths, self.windows)

    @cached_property
    def is_measured(self) -> Flags:
        """Tells which rows of the paths lie between --start and --end."""
        start, end = self.windows[0].edges
        return (self.paths.clock >= start) & (self.paths.clock < end)

    def points_for(self, part: Any) -> Floats:
        """Returns the paths' points, as if in the first arena if this zone or line is in each."""
        if not part.in_each_arena:
            return self.paths.points
        return self.paths.points - self.arenas.shifts[self.homes][self.paths.owners]

    def outlines(self) -> list[tuple[Any, Floats]]:
        """Returns each drawn zone and line with its points, as it is in the first arena."""
        zones = (zone for zone in self.layout.zones or [] if not zone.outside)
        lines = ((x, np.multiply(x.points, (self.aspect, 1))) for x in self.layout.lines or [])
        return [*((zone, shape_of(zone, self.aspect).outline) for zone in zones), *lines]

    def warn(self, kind: str, what: str = "") -> None:
        """Notes one of WARNINGS about the video, or about something in it."""
        self.warnings.append((kind, " in ".join(filter(None, (what, self.title))) or "The table"))


def unit_of(layout: Layout) -> str:
    """Returns the unit of a video's lengths."""
    return layout.scale.unit if layout.scale else "px"


def require_fit(layout: Layout, info: VideoInfo) -> float:
    """Refuses a layout that cannot be meant for this video, and returns its pixels' aspect."""
    aspect = layout.pixel_aspect or info.pixel_aspect or 1.0
    if layout.size and info.size and layout.size != info.size:
        raise MmvisError(
            "The zones were drawn on frames of {}x{}, and those of {} are {}x{}. Give that "
            "video its own, under videos.".format(*layout.size, info.title, *info.size)
        )
    if layout.scale and layout.scale.pixels and aspect != 1:
        raise MmvisError(
            f"The pixels of {info.title or 'the table'} are not square, so a number of them is no "
            "length. Give the scale as two points, in a file of zones (docs/measuring.md)."
        )
    parts: list[Any] = [*(layout.zones or []), *(layout.lines or []), *(layout.arenas or [])]
    for part in parts:
        points = getattr(part, "points", None) or part.polygon or part.centre
        if getattr(part, "in_each_arena", False) and not layout.arenas:
            raise MmvisError(f"{part.name!r} is in each arena, and there are none. Add arenas.")
        if points and np.abs(points).max() <= 1 and (getattr(part, "radius", 0) or 0) <= 1:
            raise MmvisError(
                f"{part.name!r} lies within one pixel. Give its points in pixels, and not as "
                "shares of the frame."
            )
        if getattr(part, "polygon", None) and encloses_nothing(shape_of(part, aspect)):
            raise MmvisError(
                f"The outline of {part.name!r} is flat, or is traced twice. List each corner once."
            )
    return aspect


def prepare(video: VideoTracks, layout: Layout, method: Method) -> Scene:
    """Joins a video's paths within its arenas. An empty mask counts as not found."""
    info, aspect = video.info, require_fit(layout, video.info)
    arenas, notes = Arenas(layout, aspect), []
    is_found = ~np.isnan(sum(video.columns[name] for name in CENTROID))
    if video.read_masks:
        is_found &= video.columns["area"] > 0
    numbers = arenas.of_rows(video) if arenas else None
    tracks, homes, too_short = {}, [], 0
    for track, rows in video.rows_by_track.items():
        rows, home = rows[is_found[rows]], 0
        if len(rows) < method.min_frames:
            too_short += 1
            continue
        if numbers is not None:
            if (own := numbers[rows]).max() == NONE or (own == NONE).mean() > 0.5:
                notes.append(("no arena", f"track {track}"))
                continue
            home = int(np.bincount(own[own != NONE]).argmax())
            if (is_beyond := (own != home) & (own != NONE)).any():
                notes.append(("wall", f"track {track}"))
            rows = rows[~is_beyond]
        tracks[track] = rows
        homes.append(home)
    paths = join_paths(video, tracks, method, method.stride or info.stride or 1, aspect)
    clock = _clock_of(video, method, paths.is_timed)
    windows = clock.windows(method, layout.periods or [])
    placed = arenas, paths, np.array(homes, np.int64), clock, windows
    scene = Scene(video, layout, method, aspect, *placed, [], too_short)
    for kind, what in notes:
        scene.warn(kind, what)
    _note_assumptions(scene)
    return scene


def _clock_of(video: VideoTracks, method: Method, is_timed: bool) -> VideoClock:
    """Times the video's frames as its rows are timed, since a table may have been edited."""
    is_new = np.diff(video.columns["frame"], prepend=video.columns["frame"][:1] - 1) > 0
    seen, seconds = video.columns["frame"][is_new], video.columns["time"][is_new]
    frames = seen if video.frames is None else np.union1d(video.frames, seen)
    if method.fps or not is_timed or np.isnan(seconds).any():
        times = frames / (method.fps or 1)
    elif not len(seen):
        times = np.nan_to_num(frames * 0.0 if video.times is None else video.times)
    else:  # Before the first row and after the last, the frames go on at their mean rate.
        pace = (seconds[-1] - seconds[0]) / max(seen[-1] - seen[0], 1)
        times = np.interp(frames, seen, seconds) + pace * (frames - frames.clip(seen[0], seen[-1]))
        stored = np.full(len(frames), np.nan)
        if video.times is not None and len(video.times) == len(frames):
            stored = video.times
        if (stored[frames.searchsorted(seen)] == seconds).all() and not np.isnan(stored).any():
            times = stored
    origin = times[0] if video.frames is not None and len(times) else times.min(initial=0)
    return VideoClock(video.info.title, frames, times, is_timed, float(origin))


def _note_assumptions(scene: Scene) -> None:
    info, columns, paths, layout = scene.video.info, scene.video.columns, scene.paths, scene.layout
    fps, is_guess = scene.method.fps, not (scene.method.stride or info.stride)
    has_steps = paths.gaps.any() or paths.counted.any()
    applies = {
        "untimed": not paths.is_timed,
        "retimed": fps and (abs(columns["frame"] / fps - columns["time"]) > 1e-3).any(),
        "not square": scene.aspect != 1,
        "unknown aspect": layout.scale and not (layout.pixel_aspect or info.pixel_aspect),
        "strided": is_guess and has_steps and not (paths.counted & ~paths.bridged).any(),
        "no time": len(paths.ids) and not scene.is_measured.any(),
    }
    for kind in filter(applies.get, applies):
        scene.warn(kind)
    corner = np.multiply(info.size or np.inf, (scene.aspect, 1))
    outlines = [(part.name, points) for part, points in scene.outlines()]
    for name, points in [*outlines, *zip(scene.arenas.names, scene.arenas.bounds, strict=True)]:
        if (points.min(0) > corner).any() or (points.max(0) < 0).any():
            scene.warn("outside", name)
    for arena in np.setdiff1d(np.arange(len(scene.arenas)), scene.homes).tolist():
        scene.warn("empty", scene.arenas.names[arena])
