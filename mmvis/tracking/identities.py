"""Joins the pieces of a whole video into a known number of identities, and says where in doubt."""

from typing import NamedTuple

import numpy as np

from mmvis.tracking.boxes import Floats
from mmvis.tracking.evidence import Appearance, Motion
from mmvis.tracking.pieces import Ints, Pieces

NOBODY = -1

_BEAM = 128  # accounts of the video so far that are followed at once
_HOPELESS = 25.0  # An account that costs this much more than the best is given up.
_NEWCOMER = 10.0  # the cost of an identity's first piece
_LEFT_OUT = 2.0  # the cost of a frame of score 1 without an identity, on top of a newcomer's
_DOUBTFUL = 5.0  # Joins of a smaller margin are listed.


class Join(NamedTuple):
    margin: float  # by which the next best account costs more
    piece: int
    previous: int  # the identity's piece before it
    rival: int  # the identity that the piece has in that account. NOBODY stands for a newcomer.


def identify(pieces: Pieces, within: Floats, count: int) -> tuple[Ints, list[Join]]:
    """Each piece's identity, from 0 in the order of appearance, or NOBODY; and the doubtful joins.

    Args:
        pieces: one at least.
        within: the covariance of a look within a piece.
        count: the most identities.
    """
    motion, appearance = Motion(pieces), Appearance(pieces, within)
    identities = _search(pieces, motion, appearance, min(count, len(pieces.first)))
    return identities, _doubts(pieces, motion, appearance, identities)


def _search(pieces: Pieces, motion: Motion, appearance: Appearance, count: int) -> Ints:
    """A beam search along the video, so that a long, clear piece settles the short ones before it.

    In each account, an identity has its latest piece, and the looks of all of its pieces so far.
    """
    costs, latest = np.zeros(1), np.full((1, count), NOBODY)
    sums, weights = np.zeros((2, 1, count, appearance.looks.shape[1]))
    salts, steps = np.random.default_rng(0).integers(2**62, size=count), []
    for piece, first in enumerate(pieces.first.tolist()):
        options, used = np.full((len(costs), count + 1), np.inf), latest != NOBODY
        rows, free = np.nonzero(used & (pieces.last[latest] < first))
        options[rows, free] = motion.cost(latest[rows, free], piece)
        options[rows, free] += appearance.cost(piece, sums[rows, free], weights[rows, free])
        options[np.arange(len(costs)), used.sum(1)] = _NEWCOMER
        options[:, NOBODY] = _NEWCOMER + _LEFT_OUT * pieces.scores[piece]

        totals = (options + costs[:, None]).ravel()
        best = np.flatnonzero(totals < totals.min() + _HOPELESS)
        best = best[totals[best].argsort(kind="stable")[: 4 * _BEAM]]
        parents, choices = np.divmod(best, count + 1)
        latest = np.where(choices[:, None] == np.arange(count), piece, latest[parents])
        # Of accounts that end in the same pieces, only the best can win.
        kept = np.sort(np.unique(latest @ salts, return_index=True)[1])[:_BEAM]
        parents, choices, latest = parents[kept], choices[kept], latest[kept]
        costs, sums, weights = totals[best[kept]], sums[parents], weights[parents]
        taken = latest == piece
        sums[taken] += appearance.weights[piece] * appearance.looks[piece]
        weights[taken] += appearance.weights[piece]
        steps.append(best[kept].astype(np.int32))

    identities, account = np.empty(len(steps), np.int64), 0
    for piece in reversed(range(len(steps))):
        account, identities[piece] = divmod(int(steps[piece][account]), count + 1)
    return np.where(identities == count, NOBODY, identities)


def _doubts(pieces: Pieces, motion: Motion, appearance: Appearance, identities: Ints) -> list[Join]:
    """Each join is held against a newcomer, and against a swap with every other identity."""
    chains = [np.flatnonzero(identities == identity) for identity in range(identities.max() + 1)]
    if not chains:
        return []
    previous = np.concatenate([chain[:-1] for chain in chains])
    joined = np.concatenate([chain[1:] for chain in chains])
    own, (sums, weights) = identities[joined], appearance.totals(identities)

    def cost(earlier: Ints, later: Ints) -> Floats:
        """A piece is no evidence for itself, so its look is taken out of its own identity's."""
        identity = identities[earlier]
        share = appearance.weights[later] * (identities[later] == identity)[:, None]
        others = sums[identity] - share * appearance.looks[later]
        look = appearance.cost(later, others, weights[identity] - share)
        return motion.cost(earlier, later) + look

    paid = cost(previous, joined)
    margins, rivals = _NEWCOMER - paid, np.full(len(joined), NOBODY)
    for rival, chain in enumerate(chains):
        at = pieces.last[chain].searchsorted(pieces.first[joined])
        before, after = chain[np.maximum(at - 1, 0)], chain[np.minimum(at, len(chain) - 1)]
        goes_on = at < len(chain)
        can_swap = (own != rival) & (at > 0)
        can_swap &= ~goes_on | (pieces.first[after] > pieces.last[previous])
        margin = cost(before, joined) - paid
        margin += goes_on * (cost(previous, after) - cost(before, after))
        closer = can_swap & (margin < margins)
        margins[closer], rivals[closer] = margin[closer], rival
    columns = (x[margins < _DOUBTFUL].tolist() for x in (margins, joined, previous, rivals))
    return sorted(map(Join, *columns))
