"""Checks that an exported model finds the same objects as its checkpoint."""

from collections.abc import Iterator

import cv2
import numpy as np
from pycocotools import mask as coco

from mmvis.inference.predictor import Predictor
from mmvis.structures.detections import FrameDetections
from mmvis.video.frames import Frame, Size

SCORES_WITHIN, LEAST_IOU = 2e-3, 0.98
_PIXELS_WITHIN, _EMBEDDINGS_WITHIN = 0.5, 2e-3  # The second is a share of the largest value.
_FRAMES = 2  # of each video, so that queries pass from one frame to the next


def disagreement(reference: Predictor, other: Predictor) -> str | None:
    """Says how two predictors differ on a wide and an upright video, or returns None.

    Rounding decides between near ties, so one detection in ten may lack its match.
    """
    long, short = reference.split.scales[0]
    total = unmatched = 0
    for size in ((2 * long, 2 * short), (short * 3 // 4 + 1, long)):
        for ours, theirs in zip(_detect(reference, size), _detect(other, size), strict=True):
            count = max(len(ours.scores), len(theirs.scores))
            total, unmatched = total + count, unmatched + count - _count_matches(ours, theirs)
    if not total:
        return "neither finds anything to compare"
    return f"{unmatched} of {total} detections differ" if unmatched > max(total // 10, 1) else None


def _detect(predictor: Predictor, size: Size) -> Iterator[FrameDetections]:
    return predictor.detect(predictor.prepare([frame], size) for frame in _noise_frames(size))


def _noise_frames(size: Size) -> Iterator[Frame]:
    """Yields frames with detail at every scale. A flat area would give exact ties."""
    rng = np.random.default_rng(0)
    for _ in range(_FRAMES):
        layers = (rng.uniform(0, 85, (side, side, 3)).astype(np.float32) for side in (4, 16, 128))
        yield np.asarray(sum(cv2.resize(layer, size) for layer in layers), np.uint8)


def _count_matches(ours: FrameDetections, theirs: FrameDetections) -> int:
    """Counts our detections that have one like them among theirs."""
    if not ours.masks or not theirs.masks:
        return 0
    alike = np.asarray(coco.iou(ours.masks, theirs.masks, [0] * len(theirs.masks))) >= LEAST_IOU
    alike |= (coco.area(ours.masks)[:, None] == 0) & (coco.area(theirs.masks) == 0)
    limits = {
        "boxes": _PIXELS_WITHIN,
        "embeddings": _EMBEDDINGS_WITHIN * np.abs(ours.embeddings).max(),
        "scores": SCORES_WITHIN,
        "class_scores": SCORES_WITHIN,
    }
    for name, values in ours.arrays().items():
        gaps = np.abs(values[:, None] - getattr(theirs, name)).reshape(*alike.shape, -1)
        alike &= gaps.max(2) <= limits.get(name, 0)
    return int(alike.any(1).sum())
