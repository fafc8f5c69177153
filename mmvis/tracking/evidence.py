"""What motion and appearance say of a join. A cost is a negative log-likelihood, in nats."""

from functools import partial
from typing import Any

import numpy as np

from mmvis.tracking.boxes import Floats
from mmvis.tracking.looks import HUE
from mmvis.tracking.pieces import Ints, Pieces

_JUMP = 14.0  # the most that motion can cost, since a detection may have been false
_PERSISTENCE = 6.0  # frames for which an object keeps its speed
_WOBBLE = 0.35  # of a mask's centre at a cut, in sizes
_UNLINKED = 0.5  # the cost of a join that the online tracker did not make

_DIRECTIONS = 8  # of appearance
_PARTNERS = 16  # later pieces with which each is compared
_LEAST_VARIANCE = 1e-4  # of a feature. They are logarithms, so this is 1%.
# A piece's mean look varies by DRIFT + ALIKE / frames times as much as a frame's, as its frames are
# much alike.
_DRIFT, _ALIKE = 0.5, 3.0
# An area is odd if its logarithm is this far from the median, and so many median deviations. The
# first is halfway to that of two bodies.
_ODD, _SPREADS = 0.35, 3.0


class Motion:
    """An object goes on as it went, less and less surely, at the pace of this video's objects."""

    def __init__(self, pieces: Pieces) -> None:
        self.pieces, self.areas = pieces, np.exp(pieces.looks[:, 0])
        speeds = abs(pieces.start_speeds) ** 2 + abs(pieces.end_speeds) ** 2
        self.pace = np.average(speeds / 2, weights=pieces.lengths.clip(max=10) - 0.99)

    def cost(self, earlier: Any, later: Any) -> Floats:
        """Of the one piece following the other. Either may be an array of pieces."""
        pieces = self.pieces
        gap = np.maximum(pieces.first[later] - pieces.last[earlier], 1) / _PERSISTENCE
        coasted = -np.expm1(-gap)
        speed = (pieces.end_speeds[earlier] + pieces.start_speeds[later]) / 2
        miss = abs(pieces.starts[later] - pieces.ends[earlier] - speed * _PERSISTENCE * coasted)
        wobble = _WOBBLE**2 * (self.areas[earlier] + self.areas[later]) / 2
        variance = wobble + self.pace * _PERSISTENCE**2 * (gap - coasted) / 2
        cost = np.log(variance / wobble) + 4 * np.log1p(miss**2 / variance / 6)  # Student's t
        unlinked = pieces.tracks[earlier] != pieces.tracks[later]
        return np.minimum(cost, _JUMP) + _UNLINKED * unlinked


class Appearance:
    """The directions in which this video's objects differ most, and each varies least.

    Build and hue are two witnesses, since a half-hidden body misleads only the first.
    """

    def __init__(self, pieces: Pieces, within: Floats) -> None:
        whole, features = pieces.lengths * _trust(pieces), np.arange(len(within))
        build = _directions(pieces, within, np.delete(features, HUE), whole)
        hue = _directions(pieces, within, features[HUE], pieces.lengths.astype(float))
        self.looks, self.weights, self.spread = map(np.hstack, zip(build, hue, strict=True))
        self.witnesses = 0, build[0].shape[1]  # the first direction of each
        # What each can cost at most. A short piece may well be of a merged body.
        self.limits = np.column_stack([1 + whole / 2, 6 + pieces.lengths / 2]).clip(max=20)

    def cost(self, piece: Any, sums: Floats, weights: Floats) -> Floats:
        """Of the piece having the look of these identities, against that of an unknown one.

        An identity is the weighted sum of its pieces' looks, and the sum of their weights.
        """
        look, noise = self.looks[piece], 1 / self.weights[piece]
        doubt = 1 / (1 / self.spread + weights)
        known, unknown = doubt + noise, self.spread + noise
        misfit = (look - sums * doubt) ** 2 / known - look**2 / unknown + np.log(known / unknown)
        costs = np.add.reduceat(misfit, self.witnesses, -1) / 2
        return -np.logaddexp(-costs, -self.limits[piece]).sum(-1)

    def totals(self, identities: Ints) -> tuple[Floats, Floats]:
        """The sums and weights of each identity. A last row gathers the pieces that have none."""
        sums, weights = np.zeros((2, identities.max() + 2, self.looks.shape[1]))
        np.add.at(sums, identities, self.looks * self.weights)
        np.add.at(weights, identities, self.weights)
        return sums, weights


def _directions(
    pieces: Pieces, within: Floats, features: Ints, frames: Floats
) -> tuple[Floats, Floats, Floats]:
    """Along each: the pieces' looks, their weights, and the variance of the objects' true looks.

    No labels are needed: a piece shows one object, and pieces that share a frame show two. This is
    linear discriminant analysis, with `within` as the covariance of one object's looks. `frames`
    are those of each piece that count.
    """
    block, looks = np.ix_(features, features), pieces.looks[:, features]
    within = within + np.diag(0.02 * within.diagonal() + _LEAST_VARIANCE)
    whiten = np.linalg.inv(np.linalg.cholesky(within[block]))
    spread, directions = np.linalg.eigh(whiten @ _between(pieces, frames)[block] @ whiten.T)
    looks = (looks - np.average(looks, 0, frames)) @ whiten.T @ directions[:, -_DIRECTIONS:]
    weights = np.broadcast_to(1 / (_DRIFT + _ALIKE / frames[:, None]), looks.shape)
    return looks, weights, np.maximum(spread[-_DIRECTIONS:] - _DRIFT, 1e-3)


def _trust(pieces: Pieces) -> Floats:
    """From 1 down to 0 for a piece of an odd size, which is likely of two bodies or half of one."""
    sizes = pieces.looks[:, 0]
    median = partial(np.quantile, q=0.5, weights=pieces.lengths, method="inverted_cdf")
    off = abs(sizes - median(sizes))
    return 1 / (1 + (off / max(_ODD, _SPREADS * median(off))) ** 8)


def _between(pieces: Pieces, frames: Floats) -> Floats:
    """The covariance of looks between objects that are seen at the same time."""
    rows = np.flatnonzero(frames >= np.minimum(4, np.median(frames)))
    long, frames = pieces.select(rows), frames[rows]
    scatter, total = np.zeros((long.looks.shape[1],) * 2), 1e-9
    for shift in range(1, _PARTNERS + 1):
        together = long.first[shift:] <= long.last[:-shift]
        weights = np.minimum(frames[shift:], frames[:-shift]) * together
        differences = long.looks[shift:] - long.looks[:-shift]
        scatter, total = scatter + differences.T * weights @ differences, total + weights.sum()
    return scatter / (2 * total)
