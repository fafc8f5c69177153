"""Measures each track's duration, distance and speed."""

import numpy as np

from mmvis.base.groups import Ints
from mmvis.measures.paths import Paths
from mmvis.measures.timeline import Cells, Columns, ratio


def track_columns(paths: Paths, cells: Cells, pixel: float, video_frames: Ints) -> Columns:
    """Returns the columns of per_track.csv that need no masks.

    `pixel` is the length of a pixel's height, and `video_frames` are those tracked in each cell.
    """
    seconds, lengths, durations = paths.seconds, paths.lengths, paths.durations
    is_found = paths.sources >= 0
    found, frames = cells.count(np.flatnonzero(is_found)), np.where(is_found, paths.frames, np.nan)
    first_frames, last_frames = (cells.extreme(x, frames) for x in (np.fmin, np.fmax))
    first, last = paths.time_at(cells.starts), paths.time_at(cells.ends)
    time, distance = seconds(cells.time()), cells.total(lengths) * pixel
    speeds = ratio(lengths, durations * paths.counted)
    return {
        "first_frame": first_frames,
        "last_frame": last_frames,
        "first_time": seconds(first),
        "last_time": seconds(last),
        "duration": seconds(last - first),
        "frames_found": found,
        "share_found": found / ((last_frames - first_frames) // paths.stride + 1),
        "share_of_video": ratio(found, video_frames),
        "measured_time": time,
        "distance": distance,
        "mean_speed": ratio(distance, time),
        "top_speed": seconds(cells.extreme(np.fmax, speeds, of_steps=True)) * pixel,
        "gaps": cells.count(np.flatnonzero(paths.gaps)),
        "gap_time": seconds(cells.total(durations * paths.gaps)),
        "bridged_gaps": cells.count(np.flatnonzero(paths.bridged & is_found)),
        "bridged_time": seconds(cells.total(durations * paths.bridged)),
        "bridged_distance": cells.total(lengths * paths.bridged) * pixel,
    }
