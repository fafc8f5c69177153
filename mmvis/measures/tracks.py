"""Measures each track's duration, distance and speed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmvis.measures.paths import Paths

Columns = dict[str, NDArray[Any]]


def track_columns(paths: Paths, pixel: float, video_frames: int | None) -> Columns:
    """Returns the columns of per_track.csv. `pixel` is the length of a pixel's height."""
    found = np.bincount(paths.owners, minlength=len(paths.ids))
    last = found.cumsum() - 1
    first = last - found + 1
    frames, clock, seconds = paths.frames, paths.clock, paths.seconds
    counted, bridged, gaps = paths.counted, paths.bridged, paths.gaps
    time = seconds(paths.total(counted, paths.durations[counted]))
    distance = paths.total(counted, paths.lengths[counted]) * pixel

    top_speed, timed = np.full(len(found), np.nan), counted & (paths.durations > 0) & paths.is_timed
    np.fmax.at(top_speed, paths.owners[:-1][timed], paths.lengths[timed] / paths.durations[timed])
    return {
        "first_frame": frames[first],
        "last_frame": frames[last],
        "first_time": seconds(clock[first]),
        "last_time": seconds(clock[last]),
        "duration": seconds(clock[last] - clock[first]),
        "frames_found": found,
        "share_found": found / ((frames[last] - frames[first]) // paths.stride + 1),
        "share_of_video": found / (video_frames or np.nan),
        "measured_time": time,
        "distance": distance,
        "mean_speed": distance / np.where(time > 0, time, np.nan),
        "top_speed": top_speed * pixel,
        "gaps": paths.total(gaps),
        "gap_time": seconds(paths.total(gaps, paths.durations[gaps])),
        "bridged_gaps": paths.total(bridged),
        "bridged_time": seconds(paths.total(bridged, paths.durations[bridged])),
        "bridged_distance": paths.total(bridged, paths.lengths[bridged]) * pixel,
    }
