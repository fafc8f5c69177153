"""Joins a whole video's tracklets into a known number of identities, and lists doubtful joins."""

from typing import NamedTuple

import numpy as np

from mmvis.tracking.boxes import Floats
from mmvis.tracking.costs import Appearance, MotionModel
from mmvis.tracking.tracklets import Ints, Tracklets

NOBODY = -1

_BEAM = 128  # hypotheses of the video so far that are followed at once
_HOPELESS = 25.0  # A hypothesis that costs this much more than the best is given up.
_NEWCOMER = 10.0  # the cost of an identity's first tracklet
_LEFT_OUT = 2.0  # the cost of a frame of score 1 without an identity, on top of a newcomer's
_DOUBTFUL = 5.0  # Joins of a smaller margin are listed.


class DoubtfulJoin(NamedTuple):
    """Describes a join of two tracklets that another hypothesis nearly beats."""

    margin: float  # by which the next best hypothesis costs more
    tracklet: int
    previous: int  # the identity's tracklet before it
    rival: int  # the tracklet's identity in that hypothesis, or NOBODY for a newcomer


def identify(tracklets: Tracklets, within: Floats, count: int) -> tuple[Ints, list[DoubtfulJoin]]:
    """Gives each tracklet an identity, and lists the doubtful joins.

    Args:
        tracklets: one at least.
        within: the covariance of the appearance features within a tracklet.
        count: the most identities.

    Returns:
        The identities, from 0 in their order of appearance or NOBODY, and the doubtful joins.
    """
    motion, appearance = MotionModel(tracklets), Appearance(tracklets, within)
    identities = _search(tracklets, motion, appearance, min(count, len(tracklets.first)))
    return identities, _doubts(tracklets, motion, appearance, identities)


def _search(tracklets: Tracklets, motion: MotionModel, appearance: Appearance, count: int) -> Ints:
    """Runs a beam search along the video, so that a long tracklet decides the short ones before it.

    In each hypothesis, an identity has its latest tracklet, and the features of all of them so far.
    """
    costs, latest = np.zeros(1), np.full((1, count), NOBODY)
    sums, weights = np.zeros((2, 1, count, appearance.features.shape[1]))
    salts, steps = np.random.default_rng(0).integers(2**62, size=count), []
    for tracklet, first in enumerate(tracklets.first.tolist()):
        options, used = np.full((len(costs), count + 1), np.inf), latest != NOBODY
        rows, free = np.nonzero(used & (tracklets.last[latest] < first))
        options[rows, free] = motion.cost(latest[rows, free], tracklet)
        options[rows, free] += appearance.cost(tracklet, sums[rows, free], weights[rows, free])
        options[np.arange(len(costs)), used.sum(1)] = _NEWCOMER
        options[:, NOBODY] = _NEWCOMER + _LEFT_OUT * tracklets.scores[tracklet]

        totals = (options + costs[:, None]).ravel()
        best = np.flatnonzero(totals < totals.min() + _HOPELESS)
        best = best[totals[best].argsort(kind="stable")[: 4 * _BEAM]]
        parents, choices = np.divmod(best, count + 1)
        latest = np.where(choices[:, None] == np.arange(count), tracklet, latest[parents])
        # Of hypotheses that end in the same tracklets, only the best can win.
        kept = np.sort(np.unique(latest @ salts, return_index=True)[1])[:_BEAM]
        parents, choices, latest = parents[kept], choices[kept], latest[kept]
        costs, sums, weights = totals[best[kept]], sums[parents], weights[parents]
        taken = latest == tracklet
        sums[taken] += appearance.weights[tracklet] * appearance.features[tracklet]
        weights[taken] += appearance.weights[tracklet]
        steps.append(best[kept].astype(np.int32))

    identities, hypothesis = np.empty(len(steps), np.int64), 0
    for tracklet in reversed(range(len(steps))):
        hypothesis, identities[tracklet] = divmod(int(steps[tracklet][hypothesis]), count + 1)
    return np.where(identities == count, NOBODY, identities)


def _doubts(
    tracklets: Tracklets, motion: MotionModel, appearance: Appearance, identities: Ints
) -> list[DoubtfulJoin]:
    """Compares each join with a newcomer, and with a swap with every other identity."""
    chains = [np.flatnonzero(identities == identity) for identity in range(identities.max() + 1)]
    if not chains:
        return []
    previous = np.concatenate([chain[:-1] for chain in chains])
    joined = np.concatenate([chain[1:] for chain in chains])
    own, (sums, weights) = identities[joined], appearance.totals(identities)

    def cost(earlier: Ints, later: Ints) -> Floats:
        """Costs joins. A tracklet is no evidence for itself, so its own features are taken out."""
        identity = identities[earlier]
        share = appearance.weights[later] * (identities[later] == identity)[:, None]
        others = sums[identity] - share * appearance.features[later]
        by_appearance = appearance.cost(later, others, weights[identity] - share)
        return motion.cost(earlier, later) + by_appearance

    paid = cost(previous, joined)
    margins, rivals = _NEWCOMER - paid, np.full(len(joined), NOBODY)
    for rival, chain in enumerate(chains):
        at = tracklets.last[chain].searchsorted(tracklets.first[joined])
        before, after = chain[np.maximum(at - 1, 0)], chain[np.minimum(at, len(chain) - 1)]
        goes_on = at < len(chain)
        can_swap = (own != rival) & (at > 0)
        can_swap &= ~goes_on | (tracklets.first[after] > tracklets.last[previous])
        margin = cost(before, joined) - paid
        margin += goes_on * (cost(previous, after) - cost(before, after))
        closer = can_swap & (margin < margins)
        margins[closer], rivals[closer] = margin[closer], rival
    columns = (x[margins < _DOUBTFUL].tolist() for x in (margins, joined, previous, rivals))
    return sorted(map(DoubtfulJoin, *columns))
