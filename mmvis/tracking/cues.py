"""Weighs the evidence beside a track's own motion: the camera and the appearance.

Shapes: T tracks, N detections, P pairs of a track and a detection, W an embedding's width.
"""

import math

import numpy as np

from mmvis.tracking.boxes import Floats, Ints

_TRIED_SHIFTS = 32
# A shift must fit about this many tracks, and this many times as well as no shift does.
_LEAST_SUPPORT, _LEAST_ADVANTAGE = 2.0, 1.5

# The limits of the log odds. A change of posture spoils a likeness more easily than it feigns one.
_LEAST_ODDS, MOST_ODDS = -4.0, 8.0
_WEIGHT = 1.5  # of those odds, beside the other cues
_FADING = 0.3  # the share of a track's lead in likeness that it loses while it is unseen
_FRESH = 0.35  # the weight of a whole body's embedding, where that of the mean so far is 1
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


class Appearance:
    """Holds each track's mean embedding, and learns from the video how far to trust a cosine.

    It compares the cosines within tracks with those between them, so embeddings that do not tell
    these objects apart count for nothing.
    """

    def __init__(self) -> None:
        # Each track has a row of length 1 here. The rows stay in place while tracks come and go.
        self.embeddings, self.rows, self.used = np.zeros((0, 0), np.float32), np.arange(0), 0
        # The mean cosine and the mean of its square, within a track and between two.
        self.moments, self.weight = [[0.85, 0.74], [0.3, 0.19]], _FIRST_WEIGHT

    def log_odds(self, tracks: Ints, embeddings: Floats, ages: Ints) -> Floats:
        """Returns the evidence [P] that these unit `embeddings` [P, W] belong to these tracks.

        `ages` [P] are the frames for which the tracks have gone unseen.
        """
        (same, same_square), (other, other_square) = self.moments
        variance = (same_square - same**2 + other_square - other**2) / 2 + 5e-4
        cosines = np.vecdot(self.embeddings.take(self.rows[tracks], 0), embeddings)
        lead = max(same - other, 0)
        middle = (same + other) / 2 - _FADING * lead * ages / (ages + 2.0)
        odds = (cosines - middle) * (_WEIGHT * lead / variance)
        return np.minimum(np.maximum(odds, _LEAST_ODDS), MOST_ODDS)

    def correct(self, tracks: Ints, embeddings: Floats, shown: Floats) -> None:
        """Gives these tracks their detections' unit embeddings.

        `shown` is each box's area over that of a square of its track's size. So the last slivers
        of an object that hides count for little, and its track still knows it when it comes out.
        """
        rows, self.weight = self.rows[tracks], min(self.weight + 1, _MEMORY)
        known = self.embeddings.take(rows, 0)
        same, other = np.vecdot(known, embeddings), np.vecdot(known[1:], embeddings[:-1])
        for moments, cosines in zip(self.moments, (same.tolist(), other.tolist()), strict=True):
            if cosines:
                moments[0] += (sum(cosines) / len(cosines) - moments[0]) / self.weight
                moments[1] += (math.hypot(*cosines) ** 2 / len(cosines) - moments[1]) / self.weight
        weights = _FRESH * np.square(np.minimum(shown, 1.5), dtype=np.float32)
        known += weights[:, None] * embeddings
        self.embeddings[rows] = unit(known)

    def add(self, embeddings: Floats) -> None:
        """Opens a track with each of these unit embeddings."""
        count, width = embeddings.shape
        if self.used + count > len(self.embeddings):  # The rows of ended tracks are given up.
            self.used = len(self.rows)
            room = np.zeros((count + self.used // 2, width), np.float32)
            self.embeddings = np.concatenate([self.embeddings[self.rows], room])
            self.rows = np.arange(self.used)
        start, self.used = self.used, self.used + count
        self.embeddings[start : self.used] = embeddings
        self.rows = np.concatenate([self.rows, np.arange(start, self.used)])

    def keep(self, tracks: Ints) -> None:
        """Forgets all other tracks."""
        self.rows = self.rows[tracks]


def unit(rows: Floats) -> Floats:
    """Scales each row to a length of 1, unless it is zero."""
    return rows * ((np.vecdot(rows, rows) + 1e-24) ** -0.5)[:, None]
