"""Joins each track's centroids into a path, bridges its short gaps, and leaves out its noise."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Flags, Floats, Ints, Places, quantiles, ranges
from mmvis.measures.method import Method
from mmvis.measures.noise import estimate_noise, fit_path, slack_of
from mmvis.measures.timeline import Timeline
from mmvis.structures.video_tracks import BOX, CENTROID, VideoTracks

log = logging.getLogger(__name__)

BRIDGED_SECONDS, BRIDGED_FRAMES = 0.5, 3  # By default, the longer of these is bridged.

_PAUSE_SECONDS, _PAUSE_STEPS = 1, 10  # A step that outlasts both is a pause in the recording.
_USUAL_STEP = 0.04  # seconds, for a video without times
_USUAL_LENGTH = 30  # pixels, for a table without boxes and areas
_MOST_BRIDGED = 10**8  # frames


@dataclass(frozen=True)
class Paths(Timeline):
    """Holds the paths of a video's tracks end to end, with a row for each frame, bridged or found.

    Lengths are in heights of a pixel, along both axes.
    """

    ids: Ints  # [tracks]
    body_lengths: Floats  # [tracks], NaN if unknown
    noise: Floats  # [tracks]
    places: Places  # [N]
    sources: Ints  # [N], the row in the video's table, or -1 in a bridged frame
    bridged: Flags  # [N], among the counted steps
    stride: int
    max_gap: int
    step: float  # the usual time from a row to the next
    second: float  # on the clock; a guess if the video has no times

    @property
    def points(self) -> Floats:
        """Returns the places as [N, 2]."""
        return self.places.view(np.float64).reshape(-1, 2)

    @cached_property
    def lengths(self) -> Floats:
        """Returns how long each step is. One that is not counted has no length."""
        return np.abs(np.diff(self.places, append=self.places[-1:])) * self.counted

    @cached_property
    def gaps(self) -> Flags:
        """Tells which steps lie within a track, and are not counted."""
        gaps = ~self.counted
        gaps[self.bounds[1:] - 1] = False
        return gaps

    def velocities(self) -> Places:
        """Returns the velocity at each row, by central differences, or NaN if it stands alone."""
        after = np.where(self.counted & (self.durations > 0), self.durations, np.nan)
        moves = np.diff(self.places, append=self.places[-1:]) * (1 / after)
        before, earlier = np.roll(after, 1), np.roll(moves, 1)
        between = earlier + (moves - earlier) * (before / (before + after))
        return np.where(np.isnan(before), moves, np.where(np.isnan(after), earlier, between))

    def of_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Takes a value of each row of the video's table. A bridged frame has the one before."""
        return values[self.sources[self.last_found]]

    @cached_property
    def last_found(self) -> Ints:
        """Returns for each row the last one up to it that is not bridged."""
        return np.maximum.accumulate(np.arange(len(self.sources)) * (self.sources >= 0))


def join_paths(
    video: VideoTracks, tracks: dict[int, Ints], method: Method, stride: int, pixel_aspect: float
) -> Paths:
    """Joins the centroids in these rows of each track into a path."""
    ids, rows = np.array([*tracks], np.int64), np.concatenate([np.arange(0), *tracks.values()])
    owners = np.repeat(np.arange(len(ids)), list(map(len, tracks.values())) or 0)
    x, y = (video.columns[name][rows] for name in CENTROID)
    frames, places = video.columns["frame"][rows], x * pixel_aspect + 1j * y
    clock = frames / method.fps if method.fps else video.columns["time"][rows]
    if not (is_timed := not np.isnan(clock).any()):
        clock = frames.astype(float)
    body_lengths = _body_lengths(video, rows, owners, pixel_aspect)
    del x, y

    within = np.diff(owners, append=-1) == 0
    steps, durations = (np.diff(x, append=x[-1:]) for x in (frames, clock))
    skipped = (-(-steps // stride) - 1) * within
    paces = (durations / (skipped + 1))[within & (durations > 0)]
    usual = float(np.median(paces)) if len(paces) else 1.0
    second = 1.0 if is_timed else usual / _USUAL_STEP
    max_gap = method.max_gap
    if max_gap is None:
        max_gap = max(BRIDGED_FRAMES, int(BRIDGED_SECONDS * second / usual + 0.01))
    missed = skipped
    if is_timed:
        pauses = within & (skipped == 0) & (durations > max(_PAUSE_SECONDS, _PAUSE_STEPS * usual))
        pauses = _without_rests(pauses, frames, places, within, body_lengths[owners])
        if pauses.any():
            log.warning(
                "The recording of %s pauses, for up to %.4g s. Pauses are gaps.",
                *(video.info.title, durations[pauses].max()),
            )
            missed = np.where(pauses, (durations / usual).round().astype(np.int64) - 1, skipped)
    seen, counted = within & (missed == 0), within & (missed <= max_gap)
    del steps, durations, paces, missed, within

    noise = np.zeros(len(ids))
    if method.smooth is None and len(rows):
        firsts, window = np.flatnonzero(~np.roll(counted, 1)), round(2 * second / usual)
        sizes = np.nan_to_num(body_lengths, nan=_USUAL_LENGTH)
        slack = slack_of(video.columns["area"][rows], firsts, window) * sizes[owners]
        noise, by_row = estimate_noise(places, clock, firsts, owners, sizes, window)
        places = fit_path(places, clock, firsts, by_row, slack)
    elif method.smooth and method.smooth > 1:
        clock, places = _smoothed(clock, places, seen, method.smooth // 2)

    sizes = skipped * counted + 1
    if sizes.sum() - len(sizes) > _MOST_BRIDGED:
        raise MmvisError(f"Over {_MOST_BRIDGED:,} frames would be bridged. Lower --max-gap.")
    before, since = np.arange(len(rows)).repeat(sizes), ranges(0 * sizes, sizes)
    (new,) = np.nonzero(since)
    start = before[new]
    shares = since[new] * stride / (frames[start + 1] - frames[start])

    def filled(values: NDArray[Any]) -> NDArray[Any]:
        every = values[before]
        every[new] += shares * (values[start + 1] - values[start])
        return every

    return Paths(
        owners=owners[before],
        frames=frames[before] + since * stride,
        clock=filled(clock),
        counted=counted[before],
        is_timed=is_timed,
        ids=ids,
        body_lengths=body_lengths,
        noise=noise,
        places=filled(places),
        sources=np.where(since, -1, rows[before]),
        bridged=(counted & ~seen)[before],
        stride=stride,
        max_gap=max_gap,
        step=usual,
        second=second,
    )


def _body_lengths(video: VideoTracks, rows: Ints, owners: Ints, pixel_aspect: float) -> Floats:
    """Returns each track's median length: that of an ellipse with the mask's area and box."""
    counts = np.bincount(owners)
    some = ranges(0 * counts, counts) % (1 + counts // 1000)[owners] == 0
    x1, y1, x2, y2 = (video.columns[name][rows[some]].astype(float) for name in BOX)
    width, height = (x2 - x1) * pixel_aspect, y2 - y1
    area = np.where((area := video.columns["area"][rows[some]]) > 0, area * pixel_aspect, np.nan)
    squares, product = width**2 + height**2, 8 * area / np.pi  # of the axes: a² + b², and 2ab
    lengths = (np.sqrt(squares + product) + np.sqrt(np.maximum(squares - product, 0))) / 2
    lengths = np.where(np.isnan(area), np.maximum(width, height), lengths)
    lengths = np.where(np.isnan(squares), np.sqrt(product / 2), lengths)
    return quantiles(owners[some], np.where(lengths > 0, lengths, np.nan), 0.5, len(counts))


def _without_rests(
    pauses: Flags, frames: Ints, places: Places, within: Flags, body_lengths: Floats
) -> Flags:
    """Drops the pauses after which all animals are in place: an encoder left out equal frames."""
    (rows,) = np.nonzero(pauses)
    if not len(rows):
        return pauses
    steps = abs(np.diff(places, append=places[-1:])) * within
    beside = np.maximum(*(np.where(pauses[x], 0, steps[x]) for x in (rows - 1, rows + 1)))
    has_moved = steps[rows] > np.fmax(2 * beside, np.fmax(body_lengths[rows] / 4, 2))
    return pauses & np.isin(frames, frames[rows[has_moved]])


def _smoothed(clock: Floats, places: Places, seen: Flags, reach: int) -> tuple[Floats, Places]:
    """Averages positions in windows that narrow towards each gap and end, which so stay put.

    Times are averaged with the positions, so that an even pace stays even at any frame rate.
    """
    rows = np.arange(len(clock))
    starts = np.flatnonzero(~np.roll(seen, 1))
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

    return mean(clock), mean(places.real) + 1j * mean(places.imag)
