"""Weighs the evidence beside a track's own motion: the camera, the masks and the appearance.

Shapes: T tracks, N detections, P pairs of a track and a detection, W an embedding's width.
"""

from collections.abc import Sequence

import numpy as np

from mmvis.masks.rle import Rle
from mmvis.masks.volumes import Volume
from mmvis.tracking.boxes import Floats, Ints

_TRIED_SHIFTS = 32
# A shift must fit about this many tracks, and this many times as well as no shift does.
_LEAST_SUPPORT, _LEAST_ADVANTAGE = 2.0, 1.5

_MOST_ODDS = 4.0  # log odds, for or against
_MOMENTUM = 0.8
_FIRST_WEIGHT, _MEMORY = 3, 100  # in frames


def camera_shifts(tracks: Ints, errors: Floats, variances: Floats, count: int) -> Floats | None:
    """Returns how a jolt of the camera has moved each of `count` tracks [2, T], if there was one.

    A jolt is an error that several tracks share. A steady pan is none, since the tracks' speeds
    hold it, and neither is a school's steady way. Where a school turns as one, the shift is its
    own, so a track that fits better without it stays.

    Args:
        tracks: [P] the track of each pair, with the most alike pairs first.
        errors: [2, P] from the track's predicted centre to the detection's, in pixels.
        variances: [2, P] of those errors.
    """
    shifts = np.concatenate([np.zeros((2, 1)), errors[:, :_TRIED_SHIFTS]], 1)
    surprise = (np.square(errors[:, None] - shifts[:, :, None]) / variances[:, None]).sum(0)
    fits = 1 / (1 + surprise / 8)
    fits *= fits * fits
    support = fits.sum(1)
    if support[best := support.argmax()] < max(_LEAST_SUPPORT, _LEAST_ADVANTAGE * support[0]):
        return None
    weights = fits[best] / variances
    moves = np.bincount(tracks, fits[0] - fits[best], count) < 0.5
    return ((weights * errors).sum(1) / weights.sum(1))[:, None] * moves


def mask_overlaps(before: Sequence[Rle], after: Sequence[Rle], moves: Floats) -> Floats:
    """Returns the IoU [P] of each mask `after` with one `before`, moved by `moves` [2, P]."""
    height, width = after[0]["size"]
    old, new = (Volume.decode([x["counts"] for x in xs], height, width) for xs in (before, after))
    pairs = np.arange(len(after)).repeat(np.diff(old.bounds))
    x, y = moves.round().astype(np.int64)
    first = pairs * (height * width)
    moved = (old.boundaries + (x * height + y)[pairs]).clip(first, first + height * width)
    shared = Volume(moved, old.bounds, height, width).shared(new)
    return shared / np.maximum(old.areas + new.areas - shared, 1)


class Appearance:
    """Holds each track's mean embedding, and learns from the video how far to trust a cosine.

    It compares the cosines within tracks with those between them, so embeddings that do not tell
    these objects apart count for nothing.
    """

    def __init__(self) -> None:
        self.embeddings = np.zeros((0, 0), np.float32)  # [T, W], each of length 1
        # The mean cosine and the mean of its square, within a track and between two.
        self.moments, self.weight = np.array([[0.85, 0.74], [0.3, 0.19]]), _FIRST_WEIGHT

    def log_odds(self, tracks: Ints, embeddings: Floats) -> Floats:
        """Returns the evidence [P] that these unit `embeddings` [P, W] belong to these tracks."""
        (same, same_square), (other, other_square) = self.moments.tolist()
        variance = (same_square - same**2 + other_square - other**2) / 2 + 5e-4
        cosines = np.vecdot(self.embeddings[tracks], embeddings)
        odds = (cosines - (same + other) / 2) * (max(same - other, 0) / variance)
        return np.minimum(np.maximum(odds, -_MOST_ODDS), _MOST_ODDS)

    def correct(self, tracks: Ints, embeddings: Floats) -> None:
        """Gives these tracks their detections' unit embeddings."""
        known, self.weight = self.embeddings[tracks], min(self.weight + 1, _MEMORY)
        for row, pairs in enumerate([(known, embeddings), (known[1:], embeddings[:-1])]):
            if count := len(cosines := np.vecdot(*pairs)):
                moments = np.array([cosines.sum(), cosines @ cosines]) / count
                self.moments[row] += (moments - self.moments[row]) / self.weight
        self.embeddings[tracks] = unit(_MOMENTUM * known + (1 - _MOMENTUM) * embeddings)

    def add(self, embeddings: Floats) -> None:
        """Opens a track with each of these unit embeddings."""
        self.embeddings = np.concatenate([self.embeddings, embeddings], dtype=np.float32)


def unit(rows: Floats) -> Floats:
    """Scales each row to a length of 1, unless it is zero."""
    return rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-12)[:, None]
