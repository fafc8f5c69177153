"""Finds the choices of identity that another choice nearly beats."""

import math
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Floats, Ints
from mmvis.tracking.tracklets import NONE

DOUBTFUL = 5.0  # Choices of a smaller margin are listed.


class DoubtfulJoin(NamedTuple):
    """Describes a join of two tracklets at which a swap may begin or end."""

    tracklet: int
    previous: int  # the identity's tracklet before it
    rival: int  # the identity that it may have been swapped with, or NONE for a newcomer
    margin: float  # by which that swap is worse
    stake: float  # the frames that the swap would last, times its chance


class Doubts:
    """Collects the doubtful joins of a sweep along the video.

    Appearance often undoes a swap at the next meeting of the two animals. That join is sure of
    who comes after it, but is wrong if the earlier one is, so it is listed as well.
    """

    def __init__(self, reaches: Floats) -> None:
        self.reaches = reaches  # for how many frames each tracklet's identity is likely to hold
        self.joins, self._open = list[DoubtfulJoin](), dict[int, DoubtfulJoin]()  # by identity

    def add(
        self, rows: Ints, chosen: Ints, gains: Floats, by_motion: Floats, previous: Ints
    ) -> None:
        """Notes that these tracklets have taken the `chosen` identities.

        The other arguments are [rows, identities]. An identity that was not free has no gain.
        """
        margins = margins_of(gains, chosen)
        moves = margins_of(np.where(gains > 0, by_motion, -10 * DOUBTFUL), chosen)
        pairs = set[frozenset[int]]()  # A swap of two identities is listed once.
        for at, (row, own) in enumerate(zip(rows.tolist(), chosen.tolist(), strict=True)):
            if (before := int(previous[at, own])) == NONE:
                continue
            found, rival = [], int(margins[at].argmin())
            if own in self._open and moves[at, self._open[own].rival] < DOUBTFUL:
                found.append(self._open.pop(own)._replace(tracklet=row, previous=before))
            if (margin := float(margins[at, rival])) < DOUBTFUL:
                stake = self.reaches[row] / (1 + math.exp(margin))
                rival = NONE if previous[at, rival] == NONE else rival
                found.append(join := DoubtfulJoin(row, before, rival, margin, stake))
                if rival != NONE and stake > self._open.get(own, join._replace(stake=0)).stake:
                    self._open[own] = join
            if found:
                join = max(found, key=lambda x: x.stake)
                if (pair := frozenset((own, join.rival))) not in pairs:
                    pairs.add(pair)
                    self.joins.append(join)


def margins_of(gains: Floats, chosen: Ints) -> Floats:
    """Says what each row would lose by taking another column, or by swapping for it."""
    own = gains[range(len(chosen)), chosen]
    margins = own[:, None] - gains
    margins[:, chosen] += own - gains[:, chosen].T
    margins[range(len(chosen)), chosen] = np.inf
    return margins
