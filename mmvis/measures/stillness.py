"""Finds the bouts in which an animal is immobile, and those in which it freezes."""

import numpy as np

from mmvis.base.groups import Floats
from mmvis.measures.bodies import changes_between
from mmvis.measures.method import Method
from mmvis.measures.paths import Paths
from mmvis.measures.timeline import Spans
from mmvis.structures.video_tracks import VideoTracks

COMPARED_SECONDS = 0.2  # between the masks whose change is measured


def immobile_bouts(paths: Paths, method: Method) -> Spans:
    """Returns the bouts in which the path is slower than the method's speed."""
    limits = (method.immobile_speed * paths.body_lengths)[paths.owners] * paths.durations
    return paths.spans(paths.lengths <= limits + 1e-9, method.min_bout)


def freezing_limits(video: VideoTracks, paths: Paths, method: Method) -> Floats:
    """Returns for each track the share of its mask that may change while it freezes.

    By default that is 2%, and as many pixels as the body is long, since its outline flickers.
    """
    if method.freezing_change is not None:
        return np.full(len(paths.ids), method.freezing_change)
    areas = np.add.reduceat(paths.of_rows(video.columns["area"]), paths.bounds[:-1], dtype=float)
    return 0.02 + paths.body_lengths * np.diff(paths.bounds) / np.maximum(areas, 1)


def freezing_bouts(
    video: VideoTracks, paths: Paths, immobile: Spans, limits: Floats, method: Method
) -> Spans:
    """Returns the parts of the immobile bouts in which the mask is still too."""
    starts, ends = (x.astype(np.int64) for x in immobile)
    every = max(round(COMPARED_SECONDS / paths.step), 1)
    is_compared = paths.rows_in(immobile) & (paths.frames // paths.stride % every == 0)
    is_compared[starts] = is_compared[ends] = True
    (rows,) = np.nonzero(is_compared)
    is_inner = ~np.isin(rows[:-1], ends)
    earlier, later = rows[:-1][is_inner], rows[1:][is_inner]
    sources = (paths.sources[paths.last_found[x]] for x in (earlier, later))
    is_still = changes_between(video, *sources) <= limits[paths.owners[earlier]]
    edges = np.zeros(len(paths.owners), np.int8)
    edges[earlier[is_still]] += 1
    edges[later[is_still]] -= 1
    return paths.spans(edges.cumsum() > 0, method.min_bout)
