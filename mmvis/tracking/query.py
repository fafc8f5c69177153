"""Links the detections of a network that follows each object with one of its queries."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mmvis.base.assignment import best_pairs
from mmvis.config.tracker import QueryTrackerConfig
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.boxes import Floats, iou
from mmvis.tracking.online import DROPPED, Ints

_LEAST_HANDOVER_IOU = 0.3


class _LastSeen(NamedTuple):
    frame: int
    query: int
    label: int
    box: list[float]


class QueryTracker:
    """Turns query ids into tracks, for footage on which a query serves many objects in turn.

    A track ends when its query stays empty, or turns to something elsewhere. Any detection that is
    left over may then go on with a track whose last box it overlaps.
    """

    def __init__(self, config: QueryTrackerConfig) -> None:
        self.config, self.frame = config, 0
        self.live: dict[int, _LastSeen] = {}  # by track
        self.opened = 0

    def update(self, detections: FrameDetections) -> Ints:
        """Gives each detection a track from 0, or DROPPED."""
        queries, boxes = detections.slots, detections.boxes
        assert queries is not None
        if self.config.whole_video:
            return queries
        self.frame += 1
        tracks = np.full(len(queries), DROPPED)
        shown = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(1)).tolist()
        labels = detections.labels.tolist()
        now = {
            row: _LastSeen(self.frame, int(queries[row]), labels[row], boxes[row].tolist())
            for row in shown
        }

        latest = {seen.query: track for track, seen in self.live.items()}
        for row, seen in now.items():
            if seen.query in latest and self._follows(self.live[latest[seen.query]], seen):
                tracks[row] = latest[seen.query]
        for row, track in self._handovers([x for x in shown if tracks[x] < 0], tracks, boxes):
            tracks[row] = track
        for row, seen in now.items():
            if tracks[row] < 0 and detections.scores[row] >= self.config.open_thr:
                tracks[row], self.opened = self.opened, self.opened + 1
            if tracks[row] >= 0:
                self.live.pop(tracks[row], None)  # so that a query's latest track comes last
                self.live[int(tracks[row])] = seen
        if (most := self.config.max_age) is not None:
            self.live = {k: x for k, x in self.live.items() if self.frame - x.frame <= most}
        return tracks

    def _follows(self, last: _LastSeen, seen: _LastSeen) -> bool:
        """Tells whether a query still has the same object, which may stray as in a random walk."""
        if seen.label != last.label:
            return bool(iou(np.array([last.box]), np.array([seen.box])) >= _LEAST_HANDOVER_IOU)
        size = max(max(x2 - x1, y2 - y1) for x1, y1, x2, y2 in (last.box, seen.box))
        way = math.dist(
            *(((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in (last.box, seen.box))
        )
        return way <= self.config.max_jump * size * math.sqrt(seen.frame - last.frame)

    def _handovers(self, rows: list[int], tracks: Ints, boxes: Floats) -> Iterator[tuple[int, int]]:
        """Pairs these detections with the tracks that none has continued."""
        if rows and (free := sorted(self.live.keys() - tracks.tolist())):
            overlaps = iou(boxes[rows], np.array([self.live[track].box for track in free]))
            for row, column in zip(*best_pairs(overlaps), strict=True):
                if overlaps[row, column] >= _LEAST_HANDOVER_IOU:
                    yield rows[row], free[column]
