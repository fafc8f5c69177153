"""Links one video's detections into tracks as they come, as MaskTrack R-CNN does."""

from typing import NamedTuple, Self

import numpy as np

from mmvis.base.assignment import best_pairs
from mmvis.config.tracker import TrackerConfig
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.boxes import Floats, Ints, centres, iou

DROPPED = -1
_NEW, _NONE = -1, -2  # as a detection's choice
# Cosines become logits on this scale, with 0 where a new track is as likely as the old one.
_COSINE_SCALE, _NEUTRAL_COSINE = 10.0, 0.3


class _Tracks(NamedTuple):
    """Holds the live tracks, in the order in which they opened."""

    ids: Ints
    labels: Ints  # of the first detection
    ages: Ints  # frames since the latest detection
    boxes: Floats  # of the latest detection
    speeds: Floats  # of the box's centre, in pixels a frame
    embeddings: Floats

    @classmethod
    def fresh(cls, ids: Ints, labels: Ints, boxes: Floats, embeddings: Floats) -> Self:
        return cls(ids, labels, np.zeros_like(ids), boxes, np.zeros_like(boxes[:, :2]), embeddings)


class OnlineTracker:
    """Gives each detection the track that it is most like, by appearance, place and class."""

    live: _Tracks

    def __init__(self, config: TrackerConfig) -> None:
        self.config, self.new_iou = config, config.bbox_dummy_iou
        weights = config.match_coeff or (0.0, 0.0, 0.0)
        self.score_weight, self.iou_weight, self.label_weight = weights
        self.opened = 0

    def update(self, detections: FrameDetections) -> Ints:
        """Gives each detection a track, or DROPPED if it neither continues one nor opens one."""
        boxes, scores, labels = detections.boxes, detections.scores, detections.labels
        embeddings = detections.embeddings
        if not self.opened:  # The embeddings' width is known only now.
            self.live = _Tracks.fresh(np.arange(0), labels[:0], boxes[:0], embeddings[:0])
        choices = self._choose(self._affinity(boxes, scores, labels, embeddings), scores)
        known, new = (choices >= 0).nonzero()[0], (choices == _NEW).nonzero()[0]
        tracks = np.full(len(boxes), DROPPED)
        tracks[known] = self._continue(choices[known], boxes[known], embeddings[known])
        if len(new):
            tracks[new] = self._open(labels[new], boxes[new], embeddings[new])
        self._expire()
        return tracks

    def _choose(self, affinity: Floats, scores: Floats) -> Ints:
        """Chooses for each detection a row of the live tracks, _NEW or _NONE."""
        most = self.config.max_tracks
        if self.config.conflicts == "drop" and most is None:
            choices = _winners_take_all(affinity)
        else:
            choices = _one_to_one(affinity, scores)
        if self.config.open_thr:
            choices[(choices == _NEW) & (scores < self.config.open_thr)] = _NONE
        if most is not None:
            _limit_openings(choices, affinity, scores, most - len(self.live.ids))
        return choices

    def _continue(self, rows: Ints, boxes: Floats, embeddings: Floats) -> Ints:
        """Gives these tracks their detections, and ages all the others."""
        live = self.live
        if momentum := self.config.momentum:
            embeddings = momentum * live.embeddings[rows] + (1 - momentum) * embeddings
        if self.config.motion_weight:
            live.speeds[rows] = centres(boxes - live.boxes[rows]) / (1 + live.ages[rows])[:, None]
        live.boxes[rows], live.embeddings[rows] = boxes, embeddings
        live.ages[:] += 1
        live.ages[rows] = 0
        return live.ids[rows]

    def _open(self, labels: Ints, boxes: Floats, embeddings: Floats) -> Ints:
        new = _Tracks.fresh(self.opened + np.arange(len(boxes)), labels, boxes, embeddings)
        self.live = _Tracks._make(map(np.concatenate, zip(self.live, new, strict=True)))
        self.opened += len(boxes)
        return new.ids

    def _expire(self) -> None:
        if self.config.max_age is None or self.config.max_tracks:  # Known objects always return.
            return
        if (expired := self.live.ages > self.config.max_age).any():
            self.live = _Tracks._make(column[~expired] for column in self.live)

    def _affinity(self, boxes: Floats, scores: Floats, labels: Ints, embeddings: Floats) -> Floats:
        """Returns [detections, 1 + tracks], where column 0 stands for a new track.

        It adds the log-softmax of the embeddings' similarities to the weighted cues.
        """
        logits = np.zeros((len(boxes), 1 + len(self.live.labels)))
        logits[:, 1:] = self._similarity(embeddings)
        logits -= logits.max(1, keepdims=True)
        offsets = self.score_weight * np.log(scores) - np.log(np.exp(logits).sum(1))
        cues = float(self.label_weight) * (labels[:, None] == self.live.labels)
        if self.iou_weight:
            cues += self.iou_weight * iou(boxes, self.live.boxes)
        if self.config.motion_weight:
            cues += self.config.motion_weight * self._nearness(boxes)
        logits[:, 0] += self.iou_weight * self.new_iou + self.label_weight
        logits[:, 1:] += cues
        return logits + offsets[:, None]

    def _similarity(self, embeddings: Floats) -> Floats:
        known = self.live.embeddings
        products = embeddings @ known.T
        if self.config.similarity == "product":
            return products
        lengths = _lengths(embeddings)[:, None] * _lengths(known)
        return _COSINE_SCALE * (products / np.maximum(lengths, 1e-12) - _NEUTRAL_COSINE)

    def _nearness(self, boxes: Floats) -> Floats:
        """Scores boxes by a bell around where each track was heading, as wide as its box.

        The bell is 1 at the top. While a track is unseen it widens and sinks, as for a random walk.
        """
        live = self.live
        offsets = centres(boxes)[:, None] - centres(live.boxes) - live.speeds
        areas, frames = np.maximum(live.boxes[:, 2:] - live.boxes[:, :2], 1).prod(1), 1 + live.ages
        return np.exp(-(offsets**2).sum(2) / (areas * frames)) / np.sqrt(frames)


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.vecdot(rows, rows))


def _winners_take_all(affinity: Floats) -> Ints:
    """Lets each detection choose its best column. Of those that choose one track, the best wins."""
    choices, taken = (affinity.argmax(1) - 1).tolist(), set()
    for row in (-affinity.max(1)).argsort(kind="stable").tolist():
        if choices[row] in taken:
            choices[row] = _NONE
        elif choices[row] != _NEW:
            taken.add(choices[row])
    return np.array(choices, np.int64)


def _one_to_one(affinity: Floats, scores: Floats) -> Ints:
    """Finds the assignment with the most gain over opening tracks, with gains weighted by score."""
    tracks, rows = affinity.shape[1] - 1, (-scores).argsort(kind="stable")
    gains = np.zeros((len(rows), tracks + len(rows)))  # Each has a spare column, for a new track.
    gains[:, :tracks] = ((affinity[:, 1:] - affinity[:, :1]) * scores[:, None])[rows]
    chosen, columns = best_pairs(gains)
    choices = np.full(len(scores), _NONE)
    choices[rows[chosen]] = np.where(columns < tracks, columns, _NEW)
    return choices


def _limit_openings(choices: Ints, affinity: Floats, scores: Floats, openings: int) -> None:
    """Lets only the best `openings` open a track. The next best take the tracks that are free."""
    order = np.argsort(-scores, kind="stable")
    surplus = order[choices[order] == _NEW][openings:]
    free = np.setdiff1d(np.arange(affinity.shape[1] - 1), choices)
    choices[surplus] = _NONE
    rows, columns = best_pairs(affinity[np.ix_(surplus[: len(free)], free + 1)])
    choices[surplus[rows]] = free[columns]
