"""Gives a video's detections a known number of identities, as `mmvis track --count` does."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np

from mmvis.formats.store import APPEARANCE
from mmvis.structures.video_info import Join
from mmvis.structures.video_tracks import Ints, VideoTracks
from mmvis.tracking.association import NOBODY, identify
from mmvis.tracking.reid import WIDTH
from mmvis.tracking.tracklets import FrameFeatures, cut

# The most objects of each label, or under None of all classes together.
Counts = Mapping[int | None, int]


def assign_identities(parts: Iterable[VideoTracks], counts: Counts) -> tuple[Ints, list[Join]]:
    """Returns each detection's track from 1, or 0 if it fits no identity, and the doubtful joins.

    Args:
        parts: the video's stretches in their order, with the column of appearance features.
        counts: how many identities there may be. Other classes keep the online tracker's tracks.
    """
    numbers = list[int]()
    tracklets, within, members = cut(_frames(parts, numbers))
    tracks, joins = np.zeros(len(tracklets.first), np.int64), []  # of each tracklet
    for label, count in counts.items():
        if not len(rows := np.flatnonzero((tracklets.labels == label) | (label is None))):
            continue
        identities, doubtful = identify(tracklets.select(rows), within, count)
        first = int(tracks.max()) + 1
        tracks[rows] = np.where(identities == NOBODY, 0, first + identities)
        for margin, later, earlier, rival in doubtful:
            frames = numbers[tracklets.first[rows[later]]], numbers[tracklets.last[rows[earlier]]]
            other = None if rival == NOBODY else first + rival
            joins.append(Join(frames[0], int(tracks[rows[later]]), frames[1], other, margin))
    if None not in counts:
        others = ~np.isin(tracklets.labels, np.array([*counts]))
        order = np.unique(tracklets.tracks[others], return_inverse=True)[1]
        tracks[others] = tracks.max(initial=0) + 1 + order
    # An empty mask is in no tracklet, and so takes the 0 at the end.
    return np.append(tracks, 0)[members], sorted(joins, key=lambda join: join.margin)


def _frames(parts: Iterable[VideoTracks], numbers: list[int]) -> Iterator[FrameFeatures]:
    """Yields every frame's objects, and adds the frames' numbers to `numbers`."""
    for part in parts:
        assert part.frames is not None
        numbers += part.frames.tolist()
        lists = [part.columns[name].tolist() for name in ("track", "label", "score")]
        features = part.columns[APPEARANCE].reshape(-1, WIDTH)
        bounds = [*part.columns["frame"].searchsorted(part.frames).tolist(), len(part)]
        for start, stop in pairwise(bounds):
            tracks, labels, scores = (column[start:stop] for column in lists)
            yield FrameFeatures(tracks, labels, scores, features[start:stop])
