"""Measures how much each predicted mask overlaps each true one, which is all that metrics need.

Shapes are in G true tracks and P predicted tracks.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from mmvis.base.errors import MmvisError
from mmvis.base.groups import Floats, Ints, grouped
from mmvis.distributed.forks import forked_map
from mmvis.evaluation.progress import shared_progress
from mmvis.evaluation.results import Results
from mmvis.formats.youtube_vis.records import VideoId
from mmvis.labels.annotations import Track, Video
from mmvis.masks.columns import Masks, with_nulls
from mmvis.masks.sweep import Sweep
from mmvis.masks.volumes import FaultyMask, Volume

T = TypeVar("T")

_WINDOW = 64  # frames that are decoded at a time, so that memory is flat in a video's length
_BYTES_A_PROCESS = 2**23  # of masks; less is done before a process has started


class MaskTable(NamedTuple):
    """Lists the masks that are not empty. Those of one frame come in their tracks' order."""

    tracks: Ints
    frames: Ints
    areas: Ints

    def total_areas(self, tracks: int) -> Floats:
        """Returns the sum of the masks' areas for each of that many tracks."""
        return np.bincount(self.tracks, self.areas, tracks).astype(np.float64)

    def mean_areas(self, tracks: int) -> Floats:
        """Returns the mean of the masks' areas for each of that many tracks."""
        return self.total_areas(tracks) / np.bincount(self.tracks, minlength=tracks).clip(min=1)


class Shared(NamedTuple):
    """Lists each true and predicted mask that overlap, with the pixels that they share."""

    truths: Ints  # rows of their tables
    predictions: Ints
    pixels: Ints


@dataclass(frozen=True)
class Overlaps:
    """Holds the overlaps of one video's tracks in one category. Predictions come best first."""

    video: VideoId
    category: int
    crowds: list[bool]  # [G]
    stated_sizes: Floats  # [G], the mean of the areas that the file gives, or NaN
    records: Ints  # [P], their positions in the results
    scores: Floats  # [P]
    truths: MaskTable
    predictions: MaskTable
    shared: Shared

    def ious(self, limit: int) -> Floats:
        """Returns [P, G], the IoUs over the whole video of the first `limit` predictions."""
        true_areas = self.truths.total_areas(len(self.crowds))
        areas = self.predictions.total_areas(len(self.scores))[:limit]
        shared = self.intersections(limit)
        return shared / np.maximum(areas[:, None] + true_areas - shared, 1)

    def intersections(self, limit: int) -> Floats:
        """Returns [P, G], the pixels that the first `limit` predictions share with each truth."""
        g = self.truths.tracks[self.shared.truths]
        p = self.predictions.tracks[self.shared.predictions]
        shared, wanted = np.zeros((len(self.scores[:limit]), len(self.crowds))), p < limit
        np.add.at(shared, (p[wanted], g[wanted]), self.shared.pixels[wanted])
        return shared


def map_overlaps(digest: Callable[[Overlaps], T], results: Results, least_iou: float) -> list[T]:
    """Calls `digest` on the overlaps of each video and category, and lists the results by video.

    Pairs whose IoU over the video is under `least_iou` may be left out.
    """

    def of_video(job: tuple[Video, list[int]]) -> list[T]:
        video, rows = job
        truths = grouped(video.tracks, lambda track: track.category_id)
        predicted = grouped(rows, lambda row: results.records[row].category_id)
        found = (
            _compare(results, video, x, truths[x], predicted[x], least_iou, advance)
            for x in truths | predicted
        )
        return [digest(group) for group in found if group.category in categories]

    # Once a block this large has been freed, glibc keeps such memory rather than fault it in anew
    # for every track, which would take a fifth of the time.
    np.empty(2**24, np.uint8)
    categories = results.annotations.categories
    size = sum(sum(map(len, record.masks.values())) for record in results.records)
    masks = sum(len(record.masks) for record in results.records)
    with shared_progress("Scoring", masks, "mask") as advance:
        videos = forked_map(of_video, results.by_video(), most=size // _BYTES_A_PROCESS)
    return [group for video in videos for group in video]


class _GrowingTable:
    def __init__(self) -> None:
        self.chunks, self.length = [np.empty((3, 0), np.int64)], 0

    def add(self, track: int, volume: Volume, start: int) -> Ints:
        """Adds the masks of a volume that begins at frame `start`, and returns each one's row."""
        shown = volume.areas > 0
        rows, (frames,) = self.length + shown.cumsum() - 1, shown.nonzero()
        self.chunks.append(
            np.array([np.full_like(frames, track), start + frames, volume.areas[frames]])
        )
        self.length += len(frames)
        return rows

    def finish(self) -> MaskTable:
        return MaskTable(*np.hstack(self.chunks))


def _compare(
    results: Results,
    video: Video,
    category: int,
    truths: list[Track],
    rows: list[int],
    least_iou: float,
    advance: Callable[[int], None],
) -> Overlaps:
    records, length = [results.records[row] for row in rows], len(video.file_names)
    true_windows = _by_window(track.masks for track in truths)
    windows = _by_window(record.masks for record in records)
    least = least_iou if length <= _WINDOW else 0  # One window does not bound a longer video.
    true_table, table, shared = _GrowingTable(), _GrowingTable(), [np.empty((3, 0), np.int64)]
    for start in sorted(true_windows.keys() | windows.keys()):
        frames, present = range(start, min(start + _WINDOW, length)), true_windows[start]
        actual = [_true_volume(results, video, truths[g], frames) for g in present]
        true_rows = [true_table.add(*truth, start) for truth in zip(present, actual, strict=True)]
        sweep = Sweep(actual) if actual else None
        for p in windows[start]:
            volume = results.volume(rows[p], video, frames)
            predicted_rows = table.add(p, volume, start)
            for g, most in sweep.most_shared(volume).items() if sweep else ():
                if most / (actual[g].area + volume.area - most) >= least:
                    pixels = actual[g].shared(volume)
                    shared.append(np.array([true_rows[g], predicted_rows, pixels])[:, pixels > 0])
            advance(len(records[p].masks.keys() & frames))
    return Overlaps(
        video.id,
        category,
        [track.crowd for track in truths],
        np.array([track.areas.sum() / max(np.count_nonzero(track.areas), 1) for track in truths]),
        np.array(rows, np.int64),
        np.array([record.score for record in records]),
        true_table.finish(),
        table.finish(),
        Shared(*np.hstack(shared)),
    )


def _by_window(tracks: Iterable[Masks]) -> defaultdict[int, list[int]]:
    """Lists the tracks that have a mask in each window, by the window's first frame."""
    present = defaultdict(list)
    for position, masks in enumerate(tracks):
        for window in {frame // _WINDOW for frame in masks}:
            present[window * _WINDOW].append(position)
    return present


def _true_volume(results: Results, video: Video, track: Track, frames: range) -> Volume:
    try:
        return Volume.parse(with_nulls(track.masks, frames), video.height, video.width)
    except FaultyMask as error:
        frame = frames[error.frame]
        raise MmvisError(results.annotations.mask_fault(video, track, frame, error)) from None
