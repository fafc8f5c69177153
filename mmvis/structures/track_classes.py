"""Decides a track's class and score from those of its detections. Nothing else does."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmvis.structures.detections import FrameDetections

_LEAST_SCORE = 1e-7  # about the rounding of a sum of scores


def label_and_score(labels: NDArray[Any], scores: NDArray[Any]) -> tuple[int, float]:
    """Returns the commonest label of a track's detections, and their mean score."""
    votes = dict(enumerate(np.bincount(labels).tolist()))
    return _commonest(votes), float(scores.sum(dtype=np.float64)) / len(scores)


def ranked_labels(
    class_scores: NDArray[np.float32], count: int, by_logits: bool
) -> list[tuple[int, float]]:
    """Returns a track's `count` best labels with their scores, as benchmarks let results list them.

    Args:
        class_scores: [detections, classes], without the background.
        by_logits: take the softmax of the mean logits, and not the mean of the scores.
    """
    if by_logits:
        whole = np.concatenate([class_scores, 1 - class_scores.sum(1, keepdims=True)], 1)
        means = np.exp(np.log(np.maximum(whole, _LEAST_SCORE)).sum(0, np.float64) / len(whole))
        means = means[:-1] / means.sum()
    else:
        means = class_scores.sum(0) / len(class_scores)
    best = np.argsort(-means, kind="stable")[:count]
    return [pair for pair in zip(best.tolist(), means[best].tolist(), strict=True) if pair[1] > 0]


class RunningLabels:
    """Gives each track its commonest label so far, for frames that cannot wait for the end."""

    def __init__(self) -> None:
        self._votes = defaultdict[int, Counter[int]](Counter)

    def update(self, frame: FrameDetections) -> list[int]:
        """Takes the next linked frame, and returns the label of each object's track."""
        votes = [self._votes[track] for track in frame.track_ids()]
        for counter, label in zip(votes, frame.labels.tolist(), strict=True):
            counter[label] += 1
        return list(map(_commonest, votes))


def _commonest(votes: Mapping[int, int]) -> int:
    """Picks the label with the most votes. A tie goes to the lowest, as in the original."""
    return max(sorted(votes), key=votes.__getitem__)
