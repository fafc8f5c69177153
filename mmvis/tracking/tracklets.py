"""Cuts tracks into tracklets, each of which surely shows one object.

A needless cut costs little, as tracklets are joined again. A swap within one stays for good.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.tracking.boxes import Floats
from mmvis.tracking.reid import APPEARANCE, CENTRE, HUE, LOG_AREA, WIDTH

Ints = NDArray[np.int64]
Points = NDArray[np.complex128]  # as x + iy

# Of the area's logarithm in a frame. More, and masks have merged or parted, if a track ends or
# begins within so many sizes. If none does, the object is only hiding or coming out.
_MOST_GROWTH, _REACH = 0.3, 3.0
_MOST_TINT = 0.04  # of the hue in a frame. More, and the mask has slid onto another body.
_LONGEST_STEP = 1.5  # from where it was heading, in sizes. A size is the root of an area.
_NEAR = 1.0  # in sizes. A track that begins or ends this near may be of the same body.
_LEAD = 2.0  # A rival must be this many times as far away.


class FrameFeatures(NamedTuple):
    """Holds the objects of one frame, as the second pass needs them."""

    tracks: list[int]
    labels: list[int]
    scores: list[float]
    descriptors: Floats  # by `describe`


class Tracklets(NamedTuple):
    """Holds a video's tracklets in the order in which they begin.

    Frames are counted as they come, whatever their numbers.
    """

    tracks: Ints
    labels: Ints
    first: Ints
    last: Ints
    scores: Floats  # summed over the frames
    starts: Points
    ends: Points
    start_speeds: Points  # in pixels a frame
    end_speeds: Points
    features: Floats  # [tracklets, features], the mean

    @property
    def lengths(self) -> Ints:
        """Returns each tracklet's number of frames."""
        return self.last - self.first + 1

    def select(self, rows: Ints) -> "Tracklets":
        """Returns the tracklets at these positions."""
        return Tracklets._make(column[rows] for column in self)


@dataclass(slots=True)
class _Tracklet:
    track: int
    label: int
    first: int
    last: int
    score: float
    start: complex
    end: complex
    start_speed: complex
    end_speed: complex
    mean: Floats
    latest: Floats  # the features in its last frame
    number: int  # its position among the tracklets

    def extend(self, score: float, centre: complex, features: Floats) -> None:
        self.last += 1
        steps, step = self.last - self.first, centre - self.end
        self.end_speed = step if steps == 1 else (self.end_speed + step) / 2
        if steps <= 3:
            self.start_speed = (centre - self.start) / steps
        self.score, self.end, self.latest = self.score + score, centre, features


def cut(frames: Iterable[FrameFeatures]) -> tuple[Tracklets, Floats, Ints]:
    """Cuts a video's tracks into tracklets.

    Returns:
        The tracklets, the covariance of the features within one, and each detection's tracklet.
        An empty mask is in none, and gets -1.
    """
    members = array("q")
    tracklets, live = list[_Tracklet](), dict[int, _Tracklet]()
    scatter, steps = np.zeros((WIDTH - APPEARANCE.start,) * 2), 0
    for frame, objects in enumerate(frames):
        rows = np.flatnonzero(~np.isnan(objects.descriptors[:, LOG_AREA])).tolist()
        descriptors, tracks = (
            objects.descriptors[rows].astype(float),
            [objects.tracks[row] for row in rows],
        )
        centres, features = descriptors[:, CENTRE] @ np.array([1, 1j]), descriptors[:, APPEARANCE]
        owners = [-1] * len(objects.tracks)
        sure, live, changes = _sure(live, tracks, centres, features), {}, []
        for row, track, centre, current in zip(
            rows, tracks, centres.tolist(), features, strict=True
        ):
            label, score = objects.labels[row], objects.scores[row]
            if tracklet := sure.get(track):
                tracklet.extend(score, centre, current)
                change, length = current - tracklet.mean, frame - tracklet.first + 1
                tracklet.mean = tracklet.mean + change / length
                changes.append(change * (1 - 1 / length) ** 0.5)  # Welford's method
            else:
                ends = centre, centre, 0j, 0j
                tracklet = _Tracklet(
                    track,
                    label,
                    frame,
                    frame,
                    score,
                    *ends,
                    current.copy(),
                    current.copy(),
                    len(tracklets),
                )
                tracklets.append(tracklet)
            live[track], owners[row] = tracklet, tracklet.number
        members.extend(owners)
        if changes:
            stacked = np.array(changes)
            scatter, steps = scatter + stacked.T @ stacked, steps + len(changes)
    names = _Tracklet.__slots__[: len(Tracklets._fields)]
    table = Tracklets._make(
        np.array([getattr(tracklet, name) for tracklet in tracklets]) for name in names
    )
    return table, scatter / max(steps, 1), np.array(members, np.int64)


def _sure(
    live: dict[int, _Tracklet], tracks: list[int], centres: Points, features: Floats
) -> dict[int, _Tracklet]:
    """Finds the last frame's tracklets that go on in this one beyond doubt, by their tracks."""
    if not (pairs := [(i, tracks.index(track)) for i, track in enumerate(live) if track in tracks]):
        return {}
    tracklets, (rows, columns) = list(live.values()), np.array(pairs).T
    apart = abs(
        np.array([tracklet.end + tracklet.end_speed for tracklet in tracklets])[:, None] - centres
    )
    own, before = apart[rows, columns], np.array([tracklet.latest for tracklet in tracklets])[rows]
    apart[rows, columns] = np.inf
    rival = np.minimum(apart.min(1)[rows], apart.min(0)[columns])
    begun, ended = np.delete(apart, columns, 1)[rows], np.delete(apart, rows, 0).T[columns]
    stray, sizes = np.hstack([begun, ended]).min(1, initial=np.inf), np.exp(before[:, 0] / 2)
    sure = (_LEAD * own < rival) & (own < _LONGEST_STEP * sizes) & (stray > _NEAR * sizes)
    change = abs(features[columns] - before)
    sure &= (change[:, 0] < _MOST_GROWTH) | (stray > _REACH * sizes)
    sure &= change[:, HUE].max(1) < _MOST_TINT
    return {tracklets[row].track: tracklets[row] for row in rows[sure].tolist()}
