"""Cuts tracks into pieces, each of which is surely of one object.

A needless cut costs little, as the pieces are joined again. A swap within a piece stays for good.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmvis.tracking.boxes import Floats
from mmvis.tracking.looks import CENTRE, HUE, LOG_AREA, LOOK, WIDTH

Ints = NDArray[np.int64]
Points = NDArray[np.complex128]  # as x + iy

# Of the area's logarithm in a frame. More, and masks have merged or parted, if a track ends or
# begins within so many sizes. If none does, the object is only hiding or coming out.
_MOST_GROWTH, _REACH = 0.3, 3.0
_MOST_TINT = 0.04  # of the hue in a frame. More, and the mask has slid onto another body.
_LONGEST_STEP = 1.5  # from where it was heading, in sizes. A size is the root of an area.
_NEAR = 1.0  # in sizes. A track that begins or ends this near may be of the same body.
_LEAD = 2.0  # A rival must be this many times as far away.


class Seen(NamedTuple):
    """The objects of one frame."""

    tracks: list[int]
    labels: list[int]
    scores: list[float]
    described: Floats  # by `describe`


class Pieces(NamedTuple):
    """In the order in which they begin. Frames are counted as they come, whatever their numbers."""

    tracks: Ints
    labels: Ints
    first: Ints
    last: Ints
    scores: Floats  # summed over the frames
    starts: Points
    ends: Points
    start_speeds: Points  # in pixels a frame
    end_speeds: Points
    looks: Floats  # [pieces, features], the mean

    @property
    def lengths(self) -> Ints:
        return self.last - self.first + 1

    def select(self, rows: Ints) -> "Pieces":
        return Pieces._make(column[rows] for column in self)


@dataclass(slots=True)
class _Piece:
    track: int
    label: int
    first: int
    last: int
    score: float
    start: complex
    end: complex
    start_speed: complex
    end_speed: complex
    look: Floats
    latest: Floats  # look

    def extend(self, score: float, place: complex, look: Floats) -> None:
        self.last += 1
        steps, step = self.last - self.first, place - self.end
        self.end_speed = step if steps == 1 else (self.end_speed + step) / 2
        if steps <= 3:
            self.start_speed = (place - self.start) / steps
        self.score, self.end, self.latest = self.score + score, place, look


def cut(frames: Iterable[Seen]) -> tuple[Pieces, Floats]:
    """The pieces, and the covariance of a look within a piece. Empty masks are in no piece."""
    pieces, live = list[_Piece](), dict[int, _Piece]()
    scatter, steps = np.zeros((WIDTH - LOOK.start,) * 2), 0
    for frame, seen in enumerate(frames):
        rows = np.flatnonzero(~np.isnan(seen.described[:, LOG_AREA])).tolist()
        described, tracks = seen.described[rows].astype(float), [seen.tracks[row] for row in rows]
        places, looks = described[:, CENTRE] @ np.array([1, 1j]), described[:, LOOK]
        sure, live, changes = _sure(live, tracks, places, looks), {}, []
        for row, track, place, look in zip(rows, tracks, places.tolist(), looks, strict=True):
            label, score = seen.labels[row], seen.scores[row]
            if piece := sure.get(track):
                piece.extend(score, place, look)
                change, length = look - piece.look, frame - piece.first + 1
                piece.look = piece.look + change / length
                changes.append(change * (1 - 1 / length) ** 0.5)  # Welford's method
            else:
                ends = place, place, 0j, 0j
                piece = _Piece(track, label, frame, frame, score, *ends, look.copy(), look.copy())
                pieces.append(piece)
            live[track] = piece
        if changes:
            stacked = np.array(changes)
            scatter, steps = scatter + stacked.T @ stacked, steps + len(changes)
    names = _Piece.__slots__[: len(Pieces._fields)]
    table = Pieces._make(np.array([getattr(piece, name) for piece in pieces]) for name in names)
    return table, scatter / max(steps, 1)


def _sure(
    live: dict[int, _Piece], tracks: list[int], places: Points, looks: Floats
) -> dict[int, _Piece]:
    """The pieces of the last frame that go on in this one beyond doubt, by their tracks."""
    if not (pairs := [(i, tracks.index(track)) for i, track in enumerate(live) if track in tracks]):
        return {}
    pieces, (rows, columns) = list(live.values()), np.array(pairs).T
    apart = abs(np.array([piece.end + piece.end_speed for piece in pieces])[:, None] - places)
    own, before = apart[rows, columns], np.array([piece.latest for piece in pieces])[rows]
    apart[rows, columns] = np.inf
    rival = np.minimum(apart.min(1)[rows], apart.min(0)[columns])
    begun, ended = np.delete(apart, columns, 1)[rows], np.delete(apart, rows, 0).T[columns]
    stray, sizes = np.hstack([begun, ended]).min(1, initial=np.inf), np.exp(before[:, 0] / 2)
    sure = (_LEAD * own < rival) & (own < _LONGEST_STEP * sizes) & (stray > _NEAR * sizes)
    change = abs(looks[columns] - before)
    sure &= (change[:, 0] < _MOST_GROWTH) | (stray > _REACH * sizes)
    sure &= change[:, HUE].max(1) < _MOST_TINT
    return {pieces[row].track: pieces[row] for row in rows[sure].tolist()}
