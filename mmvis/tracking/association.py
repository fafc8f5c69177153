"""Joins a whole video's tracklets into a known number of identities, and says how surely.

A *sweep* goes along the video, and shares the free identities out among the tracklets that begin
together. A tracklet's appearance counts with that of its likely successors, so that a long one
decides the short ones before it. Each sweep knows the identities by the one before. Sweeps with
noise give other likely answers, and how far these agree with the best is the estimate.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mmvis.base.assignment import best_pairs
from mmvis.base.groups import Flags, Floats, Ints
from mmvis.tracking.costs import Appearance, MotionModel
from mmvis.tracking.doubts import DOUBTFUL, DoubtfulJoin, Doubts, margins_of
from mmvis.tracking.tracklets import NONE, Poll, Tracklets

_NEWCOMER = 4.0  # the cost of an identity's first tracklet
_LEFT_OUT = 2.0  # the cost of a frame of score 1 without an identity, on top of a newcomer's
_SUCCESSORS = 3  # of a tracklet, that count for it
_STARTS, _ROUNDS, _SAMPLES = 3, 5, 32  # The first two multiply to the most sweeps without noise.
_NOISE = 0.7  # A swap changes four noisy gains, whose sum then scatters as log odds should.
_BUDGET = 20_000  # tracklets in all the noisy sweeps. A long video needs only a few.
_SURE_HEADING = 0.7  # A tracklet with less passes on the heading of the one before it.
_LEAST_NOISE = 0.1  # of an identity's mean appearance, as a share of one frame's variance


class Association(NamedTuple):
    """Holds the identities of a video's tracklets."""

    identities: Ints  # from 0 in the order of appearance, or NONE
    accuracy: float  # the share of the identified detections that is expected to be right
    joins: list[DoubtfulJoin]


def identify(
    tracklets: Tracklets, appearance: Appearance | None, count: int, seed: int, poll: Poll
) -> Association:
    """Gives at most `count` identities to the tracklets, of which there must be one at least."""
    count, rng = min(count, len(tracklets.first)), np.random.default_rng(seed)
    search = _Search(tracklets, appearance, count, poll)
    starts = _starts(tracklets, count)[: _STARTS if appearance else 1]
    tried = (pair for start in starts for pair in search.refine(start))
    known, _ = max(tried, key=lambda pair: search.total(pair[1]))
    identities, joins = search.sweep(known, with_joins=True)
    # No tracklet is left out while an identity is unused.
    left_out, spare = np.flatnonzero(identities == NONE), np.setdiff1d(range(count), identities)
    left_out = left_out[(-tracklets.scores[left_out]).argsort(kind="stable")][: len(spare)]
    identities[left_out] = spare[: len(left_out)]

    sample, shares, is_given = identities, [], identities != NONE
    for _ in range(np.clip(_BUDGET // len(identities), 3, _SAMPLES)):
        sample, together = search.sweep(sample, rng)[0], np.zeros((count, count + 1))
        np.add.at(together, (identities[is_given], sample[is_given]), tracklets.lengths[is_given])
        shares.append(together[best_pairs(together[:, :count])].sum() / max(together.sum(), 1))

    order = list(dict.fromkeys(identities[is_given].tolist()))
    numbers = np.full(count + 1, NONE)
    numbers[order] = range(len(order))
    joins = [x._replace(rival=int(numbers[x.rival])) for x in joins]
    return Association(numbers[identities], float(np.mean(shares)), joins)


def recognise(now: Floats, earlier: Floats) -> tuple[Ints, Ints, Flags]:
    """Pairs the identities of two recordings by their mean appearance, and flags doubtful pairs.

    Another day's light changes all animals alike, so only their differences are compared, if
    there are enough of them for that.
    """
    if min(len(now), len(earlier)) > 3 or len(now) == len(earlier):
        now, earlier = now - now.mean(0), earlier - earlier.mean(0)
    misses = (now**2).sum(1)[:, None] + (earlier**2).sum(1) - 2 * now @ earlier.T
    rows, columns = best_pairs(-misses)
    directions = np.clip(len(rows) - 1, 1, now.shape[1])  # in which these animals differ
    noise = max(misses[rows, columns].mean() / directions, _LEAST_NOISE)
    return rows, columns, margins_of(-misses[rows] / 2 / noise, columns).min(1) < DOUBTFUL


def _starts(tracklets: Tracklets, count: int) -> list[Ints]:
    """Finds a few moments with many long tracklets, and gives only those their identities."""
    first, last, worth = tracklets.first, tracklets.last, np.log(tracklets.lengths) + 1
    starts, by_end = [], last.argsort()
    for _ in range(_STARTS):
        begun = worth.cumsum()[first.searchsorted(first, "right") - 1]
        ended = np.append(0, worth[by_end].cumsum())[last[by_end].searchsorted(first)]
        moment = first[(begun - ended).argmax()]
        live = np.flatnonzero((first <= moment) & (last >= moment))
        live = live[(-tracklets.scores[live]).argsort(kind="stable")][:count]
        starts.append(np.full(len(first), NONE))
        starts[-1][live], worth[live] = range(len(live)), 0
    return starts


class _Search:
    """Holds what the sweeps over one video share."""

    def __init__(
        self, tracklets: Tracklets, appearance: Appearance | None, count: int, poll: Poll
    ) -> None:
        self.tracklets, self.appearance, self.count, self.poll = tracklets, appearance, count, poll
        self.motion, self.losses = MotionModel(tracklets), _NEWCOMER + _LEFT_OUT * tracklets.scores
        self.successors, self.chances = self._successors()
        self.is_headed = abs(tracklets.end_headings) > _SURE_HEADING
        # The tracklets of a group all share a frame, and so compete for the identities.
        self.groups, start, end = list[range](), 0, np.inf
        for tracklet, (first, last) in enumerate(zip(tracklets.first, tracklets.last, strict=True)):
            if first > end:
                self.groups.append(range(start, tracklet))
                start, end = tracklet, np.inf
            end = min(end, last)
        self.groups.append(range(start, len(tracklets.first)))

    def refine(self, identities: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Sweeps until few identities change, and yields those before and after each sweep."""
        for _ in range(_ROUNDS if self.appearance else 1):
            before, identities = identities, self.sweep(identities)[0]
            yield before, identities
            if np.average(before != identities, weights=self.tracklets.lengths) < 0.005:
                break

    def total(self, identities: Ints) -> float:
        """Sums all that speaks for these identities."""
        order = identities.argsort(kind="stable")
        order = order[identities[order] != NONE]
        is_join = np.diff(identities[order]) == 0
        total = self.motion.gain(order[:-1][is_join], order[1:][is_join]).sum()
        is_own = self.is_headed[order] | np.append(True, ~is_join)
        headed = order[np.maximum.accumulate(np.arange(len(order)) * is_own)]
        total += self.motion.heading_gain(headed[:-1][is_join], order[1:][is_join]).sum()
        total += self._own_gains(identities, from_afar=False)[order, identities[order]].sum()
        return float(total + self.losses[order].sum() + _NEWCOMER * (is_join.sum() - len(order)))

    def sweep(
        self, known: Ints, rng: np.random.Generator | None = None, with_joins: bool = False
    ) -> tuple[Ints, list[DoubtfulJoin]]:
        """Shares the identities out anew. With `rng`, it draws a likely answer, not the best."""
        tracklets, count = self.tracklets, self.count
        fits, reaches = self._look_ahead(self._own_gains(known, from_afar=rng is not None))
        identities, doubts = np.full(len(known), NONE), Doubts(reaches)
        # Each identity's latest tracklet, the one before that, and what the latest one has gained.
        latest, earlier, worth = np.full(count, NONE), np.full(count, NONE), np.zeros(count)
        headed = np.arange(len(known))  # of each tracklet, its identity's last with a sure heading
        for group in self.groups:
            self.poll()
            rows = np.arange(group.start, group.stop)
            is_busy = (latest != NONE) & (tracklets.last[latest] >= tracklets.first[rows, None])
            # A busy identity can still be had, at the price of leaving its latest tracklet out.
            previous = np.where(is_busy, earlier, latest)
            by_motion = self.motion.gain(previous, rows[:, None])
            by_motion += self.motion.heading_gain(headed[previous], rows[:, None])
            by_motion[previous == NONE] = -_NEWCOMER
            gains = by_motion + fits[rows] + self.losses[rows, None]
            if rng:
                gains += _NOISE * (rng.gumbel(size=gains.shape) - np.euler_gamma)
            # A neighbour may spoil a tracklet's looks, which is no reason to drop it from its path.
            gains = np.maximum(gains, 1e-3 * by_motion)
            net = (gains - is_busy * worth).clip(min=0)
            at, chosen = best_pairs(net)
            at, chosen = at[kept := net[at, chosen] > 0], chosen[kept]
            if with_joins:
                doubts.add(rows[at], chosen, net[at], by_motion[at], previous[at])
            identities[latest[chosen[is_busy[at, chosen]]]] = NONE
            identities[rows[at]], earlier[chosen] = chosen, previous[at, chosen]
            inherits = ~self.is_headed[rows[at]] & (earlier[chosen] != NONE)
            headed[rows[at[inherits]]] = headed[earlier[chosen[inherits]]]
            latest[chosen], worth[chosen] = rows[at], gains[at, chosen]
        return identities, [x for x in doubts.joins if identities[x.tracklet] != NONE]

    def _own_gains(self, known: Ints, from_afar: bool) -> Floats:
        if self.appearance:
            return self.appearance.gains(known, self.count, from_afar)
        return np.zeros((len(known), self.count))

    def _look_ahead(self, gains: Floats) -> tuple[Floats, Floats]:
        """Adds to each tracklet's gains what its successors say, and counts the frames to come."""
        reaches, ratios = self.tracklets.lengths.astype(float), np.zeros_like(gains)
        for group in reversed(self.groups):
            self.poll()
            rows = slice(group.start, group.stop)
            later, chances = self.successors[rows], self.chances[rows]
            ahead = (chances[:, None] @ ratios[later])[:, 0] / (1 - chances.sum(1, keepdims=True))
            gains[rows] += np.log1p(ahead)
            odds = np.exp(gains[rows] - gains[rows].max(1, keepdims=True))
            ratios[rows] = odds / odds.mean(1, keepdims=True)
            reaches[rows] += (chances**2 * reaches[later]).sum(1)
        return gains, reaches

    def _successors(self) -> tuple[Ints, Floats]:
        """Finds by motion alone each tracklet's likeliest successors, and their chances.

        Tracklets compete for their successors, which belief propagation settles.
        """
        tracklets, total = self.tracklets, len(self.tracklets.first)
        following = tracklets.first.searchsorted(tracklets.last, "right")
        successors, gains = np.zeros((total, _SUCCESSORS), np.int64), np.zeros((total, _SUCCESSORS))
        for rows in np.array_split(np.arange(total), total * self.count // 2**16 + 1):
            self.poll()
            later = following[rows, None] + np.arange(3 * self.count + 8)
            exists, later = later < total, later.clip(max=total - 1)
            exists &= tracklets.shots[later] == tracklets.shots[rows, None]
            gain = np.where(exists, self.motion.gain(rows[:, None], later), -np.inf)
            best = (-gain).argpartition(_SUCCESSORS, 1)[:, :_SUCCESSORS]
            successors[rows], gains[rows] = (np.take_along_axis(x, best, 1) for x in (later, gain))
        odds = offers = np.exp(gains + _NEWCOMER)
        for _ in range(20):
            self.poll()
            bids = odds / (1 + (offers.sum(1, keepdims=True) - offers))
            offers = odds / (1 + (np.bincount(successors.ravel(), bids.ravel())[successors] - bids))
        return successors, offers / (1 + offers.sum(1, keepdims=True))
