"""Weighs what speaks for joining tracklets, by motion and by appearance, as log odds in nats."""

from functools import partial
from typing import Any

import numpy as np

from mmvis.base.groups import Floats, Ints, rows_by
from mmvis.tracking.tracklets import NONE, Tracklets

_JUMP = 7.0  # what motion costs at the most, since a detection may have been false
_PERSISTENCE = 4.0  # frames for which an object keeps its speed
_WOBBLE = 0.35  # of a mask's centre at a cut, in sizes
_LINKED = 0.5  # the gain of a join that the online tracker has made
_STEADINESS, _HEADING_FRAMES = 4.0, 10.0  # A heading's concentration halves in so many frames.
_ABRUPT = 0.02  # the share of the turns that may go any way

HUE = slice(-2, None)  # of a descriptor. The columns before these hold the embedding.
_HUE_NOISE = 0.01  # the least, as a share of a colour
_DIRECTIONS = 12  # of the embedding, along which tracklets differ most
# A tracklet's mean varies by DRIFT + ALIKE / frames times as much as one of its frames, because
# these are much alike. That guess is worth so many long tracklets, beside those of the video.
_DRIFT, _ALIKE, _PRIOR = 0.3, 3.0, 12.0
# A cue can cost so much, and one more for each frame, since a short tracklet may be of two bodies.
_LEAST_LIMIT, _MOST_LIMIT = 8.0, 40.0
_BLOCKS = 3  # into which a video without jumps is divided
# An area is odd if its logarithm is this far from the median, and so many median deviations. The
# first is halfway to that of two bodies.
_ODD, _SPREADS = 0.35, 5.0


class MotionModel:
    """Expects an object to go on as it went, less and less surely, at this video's usual pace."""

    def __init__(self, tracklets: Tracklets) -> None:
        self.tracklets = tracklets
        speeds = abs(tracklets.start_speeds) ** 2 + abs(tracklets.end_speeds) ** 2
        self.pace = np.average(speeds / 2, weights=tracklets.lengths.clip(max=10) - 0.99)
        # An object of which nothing is known has this variance: that of the floor, and of a body.
        places = np.concatenate([tracklets.starts, tracklets.ends])
        self.anywhere = 2 * places.var() + 4 * np.median(tracklets.areas)

    def gain(self, earlier: Any, later: Any) -> Floats:
        """Compares a join with the later tracklet's turning up anywhere. Both may be arrays.

        Across a jump of the footage, motion says nothing.
        """
        tracklets = self.tracklets
        gap = np.maximum(tracklets.first[later] - tracklets.last[earlier], 1) / _PERSISTENCE
        coasted = -np.expm1(-gap)
        speed = (tracklets.end_speeds[earlier] + tracklets.start_speeds[later]) / 2
        miss = tracklets.starts[later] - tracklets.ends[earlier] - speed * _PERSISTENCE * coasted
        wobble = _WOBBLE**2 * (tracklets.areas[earlier] + tracklets.areas[later]) / 2
        variance = wobble + self.pace * _PERSISTENCE**2 * (gap - coasted) / 2
        variance = np.minimum(variance, self.anywhere)
        misfit = 4 * np.log1p(abs(miss) ** 2 / variance / 6)  # by Student's t
        gain = np.maximum(np.log(self.anywhere / variance) - misfit, -_JUMP)
        gain += _LINKED * (tracklets.tracks[earlier] == tracklets.tracks[later])
        return gain * (tracklets.shots[earlier] == tracklets.shots[later])

    def heading_gain(self, earlier: Any, later: Any) -> Floats:
        """Compares the turn between two tracklets with one at random, by a von Mises density."""
        tracklets = self.tracklets
        gap = np.maximum(tracklets.first[later] - tracklets.last[earlier], 1)
        turn = tracklets.start_headings[later] * tracklets.end_headings[earlier].conj()
        turn = turn * _STEADINESS / (1 + gap / _HEADING_FRAMES)
        gain = np.log(_ABRUPT + (1 - _ABRUPT) * np.exp(turn.real) / np.i0(abs(turn)))
        return gain * (tracklets.shots[earlier] == tracklets.shots[later])


class Appearance:
    """Compares tracklets with identities, by their mean descriptors.

    The embedding and the hue are two cues, since a half-hidden body misleads only the first.
    `within` is the covariance of the descriptors within a tracklet.
    """

    def __init__(self, tracklets: Tracklets, means: Floats, within: Floats) -> None:
        learnt, frames = slice(HUE.start), tracklets.lengths.astype(float)
        self.cues = (
            _Cue(means[:, learnt], within[learnt, learnt], frames * _trust(tracklets)),
            _Cue(means[:, HUE], within[HUE, HUE] + _HUE_NOISE**2 * np.eye(2), frames),
        )
        order = (tracklets.first + tracklets.last).argsort(kind="stable")
        self.blocks, count = np.zeros(len(order), np.int64), 0  # Each is a shot, or a part of one.
        for rows in rows_by(tracklets.shots[order]).values():
            parts = max(round(_BLOCKS * len(rows) / len(order)), 1)
            self.blocks[order[rows]] = count + np.arange(len(rows)) * parts // len(rows)
            count += parts

    def gains(self, identities: Ints, count: int, from_afar: bool) -> Floats:
        """Returns [tracklets, count]: how much better each identity fits than an unknown one.

        An identity is known by the tracklets that have it now. None is evidence for itself. Its
        neighbours share its place and posture, and so flatter it; `from_afar` leaves them out too.
        """
        blocks = self.blocks if from_afar else None
        return np.sum([cue.gains(identities, count, blocks) for cue in self.cues], 0)

    def features(self, descriptors: Floats) -> Floats:
        """Maps descriptors into a space in which the frames of a tracklet have a variance of 1."""
        parts = zip(np.split(descriptors, [HUE.start], 1), self.cues, strict=True)
        return np.hstack([part @ cue.projection for part, cue in parts])


class _Cue:
    """Applies probabilistic linear discriminant analysis to the tracklets' means.

    Identities scatter about the mean of all, and an identity's tracklets about it. `frames` are
    those of each tracklet that count.
    """

    def __init__(self, means: Floats, within: Floats, frames: Floats) -> None:
        weights = 1 / (_DRIFT + _ALIKE / np.maximum(frames, 1e-3))
        centred = means - np.average(means, 0, weights)
        total = centred.T * weights @ centred / weights.sum()
        floor = (0.02 * within.trace() + 1e-3 * total.trace()) / len(total) + 1e-9
        whiten = np.linalg.inv(np.linalg.cholesky(within + floor * np.eye(len(within))))
        variances, directions = np.linalg.eigh(whiten @ total @ whiten.T)
        self.projection = whiten.T @ directions[:, -_DIRECTIONS:]
        self.features, self.variances = centred @ self.projection, variances[-_DIRECTIONS:]
        self.weights = weights[:, None]
        self.limits = np.minimum(_LEAST_LIMIT + frames, _MOST_LIMIT)[:, None]

    def gains(self, identities: Ints, count: int, blocks: Ints | None) -> Floats:
        # An identity is a row: the weighted sum of its tracklets' features, and then their weight.
        features, weights = self.features, self.weights
        shares = np.hstack([features * weights, weights])
        at: Any = 0 if blocks is None else blocks
        sums = np.zeros((count + 1, np.max(at) + 1, shares.shape[1]))  # The last is for NONE.
        np.add.at(sums, (identities, at), shares)
        if blocks is None:
            own = sums[identities, 0] - shares
        else:
            sums = sums.sum(1, keepdims=True) - sums
            own = sums[identities, at]

        # The tracklets that share an identity show how much an animal really varies.
        known = (identities != NONE) & (own[:, -1] > 1e-6)
        others, trusted = own[known, -1:], _DRIFT * weights[known]
        misses = features[known] - own[known, :-1] / others
        misses = misses**2 / (1 / weights[known] + 1 / others)
        noise = (_PRIOR + (trusted * misses).sum(0)) / (_PRIOR + trusted.sum())
        spread = np.maximum(self.variances - noise / weights.mean(), 1e-3)

        def cost(identity: Floats) -> Floats:
            doubt = 1 / (1 / spread + identity[..., -1:] / noise)
            misses, variance = (
                features - identity[..., :-1] / noise * doubt,
                doubt + noise / weights,
            )
            return (misses**2 / variance + np.log(variance)).sum(1) / 2

        costs = np.column_stack([cost(identity[at]) for identity in sums])
        costs[np.arange(len(costs)), identities] = cost(own)
        gains = cost(np.zeros(shares.shape[1]))[:, None] - costs[:, :count]
        best = np.maximum(gains.max(1, keepdims=True), 0)
        return np.logaddexp(gains - best, -self.limits) + np.minimum(best, self.limits)


def _trust(tracklets: Tracklets) -> Floats:
    """Rates tracklets from 1 down to 0 for an odd size, as that of two bodies or of half of one."""
    sizes = np.log(tracklets.areas)
    median = partial(np.quantile, q=0.5, weights=tracklets.lengths, method="inverted_cdf")
    off = abs(sizes - median(sizes))
    return 1 / (1 + (off / max(_ODD, _SPREADS * median(off))) ** 8)
