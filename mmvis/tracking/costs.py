"""Costs a join of tracklets by motion and by appearance, as a negative log-likelihood in nats."""

from functools import partial
from typing import Any

import numpy as np

from mmvis.tracking.boxes import Floats
from mmvis.tracking.reid import HUE
from mmvis.tracking.tracklets import Ints, Tracklets

_JUMP = 14.0  # the most that motion can cost, since a detection may have been false
_PERSISTENCE = 6.0  # frames for which an object keeps its speed
_WOBBLE = 0.35  # of a mask's centre at a cut, in sizes
_UNLINKED = 0.5  # the cost of a join that the online tracker did not make

_DIRECTIONS = 8  # of appearance
_PARTNERS = 16  # later tracklets with which each is compared
_LEAST_VARIANCE = 1e-4  # of a feature. They are logarithms, so this is 1%.
# A tracklet's mean features vary by DRIFT + ALIKE / frames times as much as one frame's, because
# its frames are much alike.
_DRIFT, _ALIKE = 0.5, 3.0
# An area is odd if its logarithm is this far from the median, and so many median deviations. The
# first is halfway to that of two bodies.
_ODD, _SPREADS = 0.35, 3.0


class MotionModel:
    """Expects an object to go on as it went, less and less surely, at this video's usual pace."""

    def __init__(self, tracklets: Tracklets) -> None:
        self.tracklets, self.areas = tracklets, np.exp(tracklets.features[:, 0])
        speeds = abs(tracklets.start_speeds) ** 2 + abs(tracklets.end_speeds) ** 2
        self.pace = np.average(speeds / 2, weights=tracklets.lengths.clip(max=10) - 0.99)

    def cost(self, earlier: Any, later: Any) -> Floats:
        """Costs the later tracklet following the earlier one. Either may be an array of them."""
        tracklets = self.tracklets
        gap = np.maximum(tracklets.first[later] - tracklets.last[earlier], 1) / _PERSISTENCE
        coasted = -np.expm1(-gap)
        speed = (tracklets.end_speeds[earlier] + tracklets.start_speeds[later]) / 2
        miss = abs(
            tracklets.starts[later] - tracklets.ends[earlier] - speed * _PERSISTENCE * coasted
        )
        wobble = _WOBBLE**2 * (self.areas[earlier] + self.areas[later]) / 2
        variance = wobble + self.pace * _PERSISTENCE**2 * (gap - coasted) / 2
        cost = np.log(variance / wobble) + 4 * np.log1p(miss**2 / variance / 6)  # Student's t
        unlinked = tracklets.tracks[earlier] != tracklets.tracks[later]
        return np.minimum(cost, _JUMP) + _UNLINKED * unlinked


class Appearance:
    """Compares tracklets along the directions in which this video's objects differ most.

    Build and hue are two separate cues, since a half-hidden body misleads only the first.
    """

    def __init__(self, tracklets: Tracklets, within: Floats) -> None:
        whole, features = tracklets.lengths * _trust(tracklets), np.arange(len(within))
        build = _directions(tracklets, within, np.delete(features, HUE), whole)
        hue = _directions(tracklets, within, features[HUE], tracklets.lengths.astype(float))
        self.features, self.weights, self.spread = map(np.hstack, zip(build, hue, strict=True))
        self.cues = 0, build[0].shape[1]  # the first direction of each
        # What each can cost at most. A short tracklet may well be of a merged body.
        self.limits = np.column_stack([1 + whole / 2, 6 + tracklets.lengths / 2]).clip(max=20)

    def cost(self, tracklet: Any, sums: Floats, weights: Floats) -> Floats:
        """Costs the tracklet belonging to each of these identities, against an unknown one.

        An identity is given as the weighted sum of its tracklets' features, and their weights' sum.
        """
        mean, noise = self.features[tracklet], 1 / self.weights[tracklet]
        doubt = 1 / (1 / self.spread + weights)
        known, unknown = doubt + noise, self.spread + noise
        misfit = (mean - sums * doubt) ** 2 / known - mean**2 / unknown + np.log(known / unknown)
        costs = np.add.reduceat(misfit, self.cues, -1) / 2
        return -np.logaddexp(-costs, -self.limits[tracklet]).sum(-1)

    def totals(self, identities: Ints) -> tuple[Floats, Floats]:
        """Returns each identity's sums and weights. A last row has the tracklets without one."""
        sums, weights = np.zeros((2, identities.max() + 2, self.features.shape[1]))
        np.add.at(sums, identities, self.features * self.weights)
        np.add.at(weights, identities, self.weights)
        return sums, weights


def _directions(
    tracklets: Tracklets, within: Floats, columns: Ints, frames: Floats
) -> tuple[Floats, Floats, Floats]:
    """Finds the directions, and returns the tracklets' features, weights and spread along them.

    No labels are needed: a tracklet shows one object, and two that share a frame show two. This is
    linear discriminant analysis, with `within` as the covariance of one object's features. `frames`
    are those of each tracklet that count.
    """
    block, features = np.ix_(columns, columns), tracklets.features[:, columns]
    within = within + np.diag(0.02 * within.diagonal() + _LEAST_VARIANCE)
    whiten = np.linalg.inv(np.linalg.cholesky(within[block]))
    spread, directions = np.linalg.eigh(whiten @ _between(tracklets, frames)[block] @ whiten.T)
    features = (
        (features - np.average(features, 0, frames)) @ whiten.T @ directions[:, -_DIRECTIONS:]
    )
    weights = np.broadcast_to(1 / (_DRIFT + _ALIKE / frames[:, None]), features.shape)
    return features, weights, np.maximum(spread[-_DIRECTIONS:] - _DRIFT, 1e-3)


def _trust(tracklets: Tracklets) -> Floats:
    """Rates tracklets from 1 down to 0 for an odd size, as that of two bodies or of half of one."""
    sizes = tracklets.features[:, 0]
    median = partial(np.quantile, q=0.5, weights=tracklets.lengths, method="inverted_cdf")
    off = abs(sizes - median(sizes))
    return 1 / (1 + (off / max(_ODD, _SPREADS * median(off))) ** 8)


def _between(tracklets: Tracklets, frames: Floats) -> Floats:
    """Estimates the covariance of the features between objects that are seen at the same time."""
    rows = np.flatnonzero(frames >= np.minimum(4, np.median(frames)))
    long, frames = tracklets.select(rows), frames[rows]
    scatter, total = np.zeros((long.features.shape[1],) * 2), 1e-9
    for shift in range(1, _PARTNERS + 1):
        together = long.first[shift:] <= long.last[:-shift]
        weights = np.minimum(frames[shift:], frames[:-shift]) * together
        differences = long.features[shift:] - long.features[:-shift]
        scatter, total = scatter + differences.T * weights @ differences, total + weights.sum()
    return scatter / (2 * total)
