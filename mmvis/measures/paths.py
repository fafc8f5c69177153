"""Joins each track's centroids into a path, and tells the steps that count from the gaps.

A step leads from a row to the next, straight and at an even pace: N rows have N - 1 steps. Those
from one track to the next are neither counted nor gaps.
"""

import logging
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Flags, Floats, Ints
from mmvis.structures.video_tracks import CENTROID, VideoTracks

log = logging.getLogger(__name__)


_PAUSE_SECONDS, _PAUSE_STEPS = 1, 10  # A step that outlasts both is a pause in the recording.


@dataclass
class Method:
    """Holds the settings of a measurement, and refuses values that make no sense."""

    smooth: int = 1  # positions that are averaged
    max_gap: int = 0  # missed frames that are bridged
    min_frames: int = 1  # that a track must be found in
    fps: float | None = None  # replaces the table's times
    stride: int | None = None  # replaces that of videos.csv

    def __post_init__(self) -> None:
        for name, least in {"smooth": 1, "max_gap": 0, "min_frames": 1, "stride": 1}.items():
            value = getattr(self, name)
            if (name, value) == ("stride", None):
                continue
            if not isinstance(value, Integral) or not least <= int(value) < 2**31:
                raise MmvisError(f"{name} is {value!r}. Give a whole number from {least}.")
            setattr(self, name, int(value))  # It may be NumPy's, which JSON cannot hold.
        if self.smooth % 2 == 0:
            raise MmvisError(
                f"smooth is {self.smooth}. Give an odd number, so that a position has as many "
                "before it as after it."
            )
        if self.fps is not None and not (isinstance(self.fps, Real) and 0 < self.fps < 1e9):
            raise MmvisError(f"fps is {self.fps!r}. Give a number of frames a second.")
        self.fps = self.fps and float(self.fps)


@dataclass(frozen=True)
class Paths:
    """Holds the paths of a video's tracks end to end, with a row for each position."""

    ids: Ints  # [tracks]
    owners: Ints  # [N], positions in `ids`
    frames: Ints  # [N]
    clock: Floats  # [N], in seconds if `is_timed`, and else in frames
    points: Floats  # [N, 2], in heights of a pixel along both axes
    counted: Flags  # [N - 1]
    bridged: Flags  # [N - 1], among the counted
    gaps: Flags  # [N - 1]
    is_timed: bool
    stride: int

    @cached_property
    def durations(self) -> Floats:
        """Returns how long each step takes, in the unit of `clock`."""
        return np.diff(self.clock)

    @cached_property
    def lengths(self) -> Floats:
        """Returns how long each step is, in heights of a pixel."""
        return np.hypot(*np.diff(self.points, axis=0).T)

    def total(self, steps: Flags | Ints, amounts: Floats | None = None) -> Floats:
        """Returns for each track the number of these steps, or the sum of their `amounts`."""
        return np.bincount(self.owners[:-1][steps], amounts, len(self.ids))  # type: ignore[return-value]

    def seconds(self, amounts: Floats) -> Floats:
        """Returns amounts of `clock` as seconds, which are NaN if the video has no times."""
        return amounts * (1.0 if self.is_timed else np.nan)


def join_paths(video: VideoTracks, method: Method, stride: int, pixel_aspect: float) -> Paths:
    """Joins each track's centroids into a path. An empty mask has none, and counts as not found."""
    x, y = (video.columns[name] for name in CENTROID)
    is_found = ~np.isnan(x + y)
    found = {track: rows[is_found[rows]] for track, rows in video.rows_by_track.items()}
    found = {track: rows for track, rows in found.items() if len(rows) >= method.min_frames}
    ids, rows = np.array([*found], np.int64), np.concatenate([np.arange(0), *found.values()])
    owners = np.repeat(np.arange(len(ids)), list(map(len, found.values())) or 0)
    frames = video.columns["frame"][rows]
    points = np.column_stack([x[rows] * pixel_aspect, y[rows]])
    clock = frames / method.fps if method.fps else video.columns["time"][rows]
    del found, rows
    if not (is_timed := not np.isnan(clock).any()):
        clock = frames.astype(float)

    within = np.diff(owners) == 0
    missed = -(-np.diff(frames) // stride) - 1
    if is_timed and (plain := within & (missed == 0)).any():
        missed = _with_pauses(missed, np.diff(clock), plain, video.info.title)
    seen, counted = within & (missed == 0), within & (missed <= method.max_gap)
    del missed
    if method.smooth > 1:
        clock, points = _smoothed(clock, points, seen, method.smooth // 2)
    steps = counted, counted & ~seen, within & ~counted
    return Paths(ids, owners, frames, clock, points, *steps, is_timed, stride)


def _with_pauses(missed: Ints, durations: Floats, plain: Flags, video: str) -> Ints:
    """Counts a pause in the recording as missed frames, though the frames' numbers run on."""
    usual = float(np.median(durations[plain]))
    pauses = plain & (durations > max(_PAUSE_SECONDS, _PAUSE_STEPS * usual))
    if not usual or not pauses.any():
        return missed
    longest = durations[pauses].max()
    log.warning("The recording of %s pauses, for up to %.4g s. Pauses are gaps.", video, longest)
    return np.where(pauses, (durations / usual).round().astype(np.int64) - 1, missed)


def _smoothed(clock: Floats, points: Floats, seen: Flags, reach: int) -> tuple[Floats, Floats]:
    """Averages positions in windows that narrow towards each gap and end, which so stay put.

    Times are averaged with the positions, so that an even pace stays even at any frame rate.
    """
    rows = np.arange(len(clock))
    starts = np.flatnonzero(np.r_[True, ~seen])
    sizes = np.diff(starts, append=len(rows))
    position = rows - np.repeat(starts, sizes)
    reaches = np.minimum(position, np.repeat(sizes, sizes) - 1 - position).clip(max=reach)

    def mean(values: Floats) -> Floats:
        shifts = np.zeros_like(values)  # Sums of differences leave a resting point exactly alone.
        for away in range(1, int(reaches.max(initial=0)) + 1):
            inner = slice(away, -away)
            pull = values[2 * away :] + values[: -2 * away] - 2 * values[inner]
            shifts[inner] += pull * (reaches[inner] >= away)
        return values + shifts / (2 * reaches + 1)

    return mean(clock), np.column_stack([mean(axis) for axis in points.T])
