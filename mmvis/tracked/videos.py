"""Each video of a folder of tracks, with its boxes and, where they were saved, its masks."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from mmvis.base.paths import RESULTS, TABLE, VIDEO_LIST
from mmvis.tracked.masks import SavedMasks, TrackMasks
from mmvis.tracked.recordings import Recording, Recordings
from mmvis.tracked.table import Rows, find_table, read_table

log = logging.getLogger(__name__)

BOX, CENTROID, SCORE = slice(0, 4), slice(4, 6), 6  # among the values of a video's rows
_COLUMNS = ("x1", "y1", "x2", "y2", "centroid_x", "centroid_y", "score")


class TrackedVideo(NamedTuple):
    recording: Recording
    rows: Rows
    masks: dict[int, TrackMasks] | None  # by track

    @property
    def title(self) -> str:
        return self.rows.video

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each track, with its rows."""
        tracks = sorted(self.rows.classes)
        starts, stops = (self.rows.tracks.searchsorted(tracks, x) for x in ("left", "right"))
        return zip(tracks, map(slice, starts, stops), strict=True)


def tracks_folder(path: Path) -> Path | None:
    """The folder of tracks that the path is, or whose results it names."""
    if path.name == RESULTS and path.with_name(VIDEO_LIST).is_file():
        path = path.parent
    return path if (path / TABLE).is_file() else None


def results_file(recordings: Recordings, folder: Path) -> Path | None:
    return folder / RESULTS if (folder / RESULTS).is_file() and recordings.has_list else None


def tracked_videos(
    recordings: Recordings,
    folder: Path,
    more: Sequence[str] = (),
    saved: SavedMasks | None = None,
    dtype: DTypeLike = float,
) -> Iterator[TrackedVideo]:
    """Those without tracks come last. The values of `more` columns follow the score.

    `saved` spares reading the folder's masks again.
    """
    if saved is None and (results := results_file(recordings, folder)):
        saved = SavedMasks(results)
    columns, empty = (*_COLUMNS, *more), dict.fromkeys(recordings.titles)
    for rows in read_table(find_table(folder), columns, dtype):
        empty.pop(rows.video, None)
        video = TrackedVideo(recordings[rows.video], rows, None)
        yield _with_masks(video, saved) if saved else video
    for title in empty:
        yield TrackedVideo(recordings[title], Rows.none(title, len(columns)), {})


def _with_masks(video: TrackedVideo, saved: SavedMasks) -> TrackedVideo:
    """Results do not name their tracks, but come in the order of their numbers."""
    if not (tracks := saved.tracks(video.recording.id)):
        return video
    frames = {track: video.rows.frames[rows] for track, rows in video.spans()}
    theirs = (masks.frames for masks in tracks)
    if len(frames) != len(tracks) or not all(map(np.array_equal, frames.values(), theirs)):
        message = "%s differs from the table in %s, so its masks are not used."
        log.warning(message, saved.path, video.title)
        return video
    return video._replace(masks=dict(zip(frames, tracks, strict=True)))
