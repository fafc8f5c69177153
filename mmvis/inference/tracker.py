"""The online tracker, which links one video's detections into tracks."""

import numpy as np
from numpy.typing import NDArray

from mmvis.config.schema import TrackHeadConfig

Floats = NDArray[np.floating]
Ints = NDArray[np.int64]

DROPPED = -1


class Tracker:
    """Remembers each track's latest embedding and box, and its first label. Tracks never expire."""

    def __init__(self, config: TrackHeadConfig) -> None:
        weights = config.match_coeff or (0.0, 0.0, 0.0)
        self.score_weight, self.iou_weight, self.label_weight = weights
        self.new_iou = config.bbox_dummy_iou
        self.embeddings: Floats = np.empty((0, config.fc_out_channels), np.float32)
        self.boxes: Floats = np.empty((0, 4), np.float32)
        self.labels: Ints = np.empty(0, np.int64)

    def update(self, boxes: Floats, scores: Floats, labels: Ints, embeddings: Floats) -> Ints:
        """Take the next frame's detections, and return their tracks, counted from 0.

        Each detection chooses a track, or a new one. Of those that choose the same track the best
        gets it, and the others are DROPPED.
        """
        affinity = self._affinity(boxes, scores, labels, embeddings)
        choices, best = affinity.argmax(1) - 1, affinity.max(1)

        tracks = np.full(len(boxes), DROPPED)
        ranked = np.argsort(-best, kind="stable")
        ranked = ranked[choices[ranked] >= 0]
        continued, first = np.unique(choices[ranked], return_index=True)
        winners = ranked[first]
        tracks[winners] = continued
        self.embeddings[continued], self.boxes[continued] = embeddings[winners], boxes[winners]

        if len(new := np.flatnonzero(choices < 0)):
            tracks[new] = len(self.labels) + np.arange(len(new))
            self.embeddings = np.concatenate([self.embeddings, embeddings[new]])
            self.boxes = np.concatenate([self.boxes, boxes[new]])
            self.labels = np.concatenate([self.labels, labels[new]])
        return tracks

    def _affinity(self, boxes: Floats, scores: Floats, labels: Ints, embeddings: Floats) -> Floats:
        """[detections, 1 + tracks], where column 0 stands for a new track."""

        def with_new(value: float, matrix: NDArray[np.generic]) -> Floats:
            return np.hstack([np.full((len(matrix), 1), float(value)), matrix])

        logits = with_new(0, embeddings @ self.embeddings.T)
        return (
            logits
            - np.logaddexp.reduce(logits, axis=1, keepdims=True)
            + self.score_weight * np.log(scores)[:, None]
            + self.iou_weight * with_new(self.new_iou, _iou(boxes[:, None], self.boxes))
            + self.label_weight * with_new(1, labels[:, None] == self.labels)
        )


def _iou(a: Floats, b: Floats) -> Floats:
    overlap = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = np.maximum(overlap, 0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / (areas - shared)
