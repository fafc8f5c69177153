"""The online tracker, which links one video's detections into tracks."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mmvis.assignment import best_pairs
from mmvis.config.schema import Config, TrackerConfig, TrackHeadConfig

Floats = NDArray[np.floating]
Ints = NDArray[np.int64]

DROPPED = -1
_NEW, _NONE = -1, -2  # as a detection's choice
# Cosines become logits on this scale, with 0 where a new track is as likely as the old one.
_COSINE_SCALE, _NEUTRAL_COSINE = 10.0, 0.3


class Tracker:
    """Remembers each live track's embedding, its latest box and speed, and its first label."""

    def __init__(self, head: TrackHeadConfig, config: TrackerConfig) -> None:
        self.config, self.new_iou = config, head.bbox_dummy_iou
        self.score_weight, self.iou_weight, self.label_weight = head.match_coeff or (0.0, 0.0, 0.0)
        self.embeddings: Floats = np.empty((0, head.fc_out_channels), np.float32)
        self.boxes: Floats = np.empty((0, 4), np.float32)
        self.speeds: Floats = np.empty((0, 2), np.float32)  # of the centres, in pixels a frame
        self.ids, self.labels, self.ages = np.empty((3, 0), np.int64)  # Ages count frames unseen.
        self.opened = 0

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.model.track_head, config.test_cfg.tracker)

    def label_of(self, track: int) -> int:
        return int(self.labels[self.ids.searchsorted(track)])

    def update(self, boxes: Floats, scores: Floats, labels: Ints, embeddings: Floats) -> Ints:
        """Take the next frame's detections, and return their tracks, counted from 0.

        A detection that neither continues a track nor opens one is DROPPED.
        """
        affinity = self._affinity(boxes, scores, labels, embeddings)
        most = self.config.max_tracks
        if self.config.conflicts == "drop" and most is None:
            choices = _winners_take_all(affinity)
        else:
            choices = _one_to_one(affinity, scores)
        choices[(choices == _NEW) & (scores < self.config.open_thr)] = _NONE
        if most is not None:
            _limit_openings(choices, affinity, scores, most - len(self.ids))

        winners = np.flatnonzero(choices >= 0)
        continued, tracks = choices[winners], np.full(len(boxes), DROPPED)
        tracks[winners] = self.ids[continued]
        latest = embeddings[winners]
        if momentum := self.config.momentum:
            latest = momentum * self.embeddings[continued] + (1 - momentum) * latest
        moves = _centres(boxes[winners] - self.boxes[continued])
        self.speeds[continued] = moves / (1 + self.ages[continued, None])
        self.embeddings[continued], self.boxes[continued] = latest, boxes[winners]
        self.ages += 1
        self.ages[continued] = 0

        if len(new := np.flatnonzero(choices == _NEW)):
            tracks[new] = self.opened + np.arange(len(new))
            self.opened += len(new)
            ages, speeds = np.zeros_like(new), np.zeros((len(new), 2), np.float32)
            added: list[NDArray[Any]] = [
                tracks[new],
                labels[new],
                ages,
                boxes[new],
                speeds,
                embeddings[new],
            ]
            self._columns = [np.concatenate(x) for x in zip(self._columns, added, strict=True)]
        max_age = self.config.max_age if most is None else None  # Known objects always return.
        if max_age is not None and (expired := self.ages > max_age).any():
            self._columns = [column[~expired] for column in self._columns]
        return tracks

    @property
    def _columns(self) -> list[NDArray[Any]]:
        return [self.ids, self.labels, self.ages, self.boxes, self.speeds, self.embeddings]

    @_columns.setter
    def _columns(self, columns: list[NDArray[Any]]) -> None:
        self.ids, self.labels, self.ages, self.boxes, self.speeds, self.embeddings = columns

    def _affinity(self, boxes: Floats, scores: Floats, labels: Ints, embeddings: Floats) -> Floats:
        """[detections, 1 + tracks], where column 0 stands for a new track.

        It adds the log-softmax of the embeddings' similarities to the weighted cues.
        """
        logits, cues = np.zeros((2, len(boxes), 1 + len(self.labels)))
        logits[:, 1:] = self._similarity(embeddings)
        logits -= logits.max(1, keepdims=True)
        cues[:, 0] = self.iou_weight * self.new_iou + self.label_weight
        cues[:, 1:] = self.iou_weight * _iou(boxes, self.boxes)
        cues[:, 1:] += self.label_weight * (labels[:, None] == self.labels)
        if self.config.motion_weight:
            cues[:, 1:] += self.config.motion_weight * self._nearness(boxes)
        own = self.score_weight * np.log(scores) - np.log(np.exp(logits).sum(1))
        return logits + cues + own[:, None]

    def _similarity(self, embeddings: Floats) -> Floats:
        products = embeddings @ self.embeddings.T
        if self.config.similarity == "product":
            return products
        lengths = np.outer(*(np.linalg.norm(own, axis=1) for own in (embeddings, self.embeddings)))
        return _COSINE_SCALE * (products / np.maximum(lengths, 1e-12) - _NEUTRAL_COSINE)

    def _nearness(self, boxes: Floats) -> Floats:
        """A bell around where each track was heading, as wide as its box and 1 at the top.

        While a track is unseen the bell widens and sinks, as for a random walk.
        """
        offsets = _centres(boxes)[:, None] - _centres(self.boxes) - self.speeds
        areas, frames = (self.boxes[:, 2:] - self.boxes[:, :2]).clip(min=1).prod(1), 1 + self.ages
        return np.exp(-(offsets**2).sum(2) / (areas * frames)) / np.sqrt(frames)


def _winners_take_all(affinity: Floats) -> Ints:
    """Each detection chooses its best column. Of those that choose one track, the best gets it."""
    choices, taken = (affinity.argmax(1) - 1).tolist(), set()
    for row in np.argsort(-affinity.max(1), kind="stable").tolist():
        if choices[row] in taken:
            choices[row] = _NONE
        elif choices[row] != _NEW:
            taken.add(choices[row])
    return np.array(choices, np.int64)


def _one_to_one(affinity: Floats, scores: Floats) -> Ints:
    """The assignment with the most gain over opening a track, each gain weighted by its score."""
    tracks = affinity.shape[1] - 1
    rows = np.argsort(-scores, kind="stable")
    gains = (affinity[rows, 1:] - affinity[rows, :1]) * scores[rows, None]
    chosen, columns = best_pairs(np.pad(gains, ((0, 0), (0, len(rows)))))
    choices = np.full(len(scores), _NONE)
    choices[rows[chosen]] = np.where(columns < tracks, columns, _NEW)
    return choices


def _limit_openings(choices: Ints, affinity: Floats, scores: Floats, openings: int) -> None:
    """Only the best `openings` open a track. The next best take the tracks that are left free."""
    order = np.argsort(-scores, kind="stable")
    surplus = order[choices[order] == _NEW][openings:]
    free = np.setdiff1d(np.arange(affinity.shape[1] - 1), choices)
    choices[surplus] = _NONE
    rows, columns = best_pairs(affinity[np.ix_(surplus[: len(free)], free + 1)])
    choices[surplus[rows]] = free[columns]


def _centres(boxes: Floats) -> Floats:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _iou(a: Floats, b: Floats) -> Floats:
    """[len(a), len(b)]"""
    (ax1, ay1, ax2, ay2), (bx1, by1, bx2, by2) = a.T[..., None], b.T
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1), 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1), 0)
    shared = width * height
    return shared / np.maximum(
        (ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - shared, 1e-12
    )
