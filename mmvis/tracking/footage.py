"""Links the detections of any footage into tracks as they come, by motion and all other cues.

Each pair of a track and a detection near it gets a *gain*: roughly the log odds that the detection
is that track's, against its being a newcomer. The pairs with the largest sum of gains are linked,
and none without a gain. docs/performance.md has the figures, and the data used for tuning.

Distances are in sizes, as in motion.py. Shapes: T tracks, N detections, P pairs.
"""

import math
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco

from mmvis.base.assignment import best_cells, best_pairs
from mmvis.masks.rle import Rle
from mmvis.structures.detections import FrameDetections
from mmvis.tracking.boxes import Bools, Floats, Ints
from mmvis.tracking.cues import MOST_ODDS, Appearance, camera_shifts, unit
from mmvis.tracking.motion import Clock, Motion, shapes_of
from mmvis.tracking.online import DROPPED

# A track reaches this far and 4 standard deviations more, but never beyond the second.
_LEAST_REACH, _MOST_REACH = 2.5, 8.0
_SETTLED, _GLIMPSE_AGE = 3, 8  # A track of fewer detections ends after so many frames unseen.
_FAINT_NOISE = 12.0  # A score of 0 would add so many times the jitter.
_SIDE_NOISE = 0.05**2  # Sides vary with posture, which no filter predicts.
_PLACE_TAILS, _SIDE_TAILS = 10.0, 3.0  # the degrees of freedom of Student's t
_CLOSE_FIT = 3.0  # a surprise. While most tracks fit a detection so well, the camera is steady.

# The terms of a gain, beside the log density of the centre.
_BASE = -0.3
_SIDES = 0.7  # times the log density of the width and height
_SCORE = 2.0  # times the log score
_UNSEEN, _LONGEST = 1.5, 50  # against a track, times the log of the frames since it was seen
_YOUNG = 3.0  # against a track, over the number of its detections
_FAINT_UNSEEN = 2.0  # against a faint detection, for a track that the last frame lacked
_OTHER_LABEL = 1.5
_MASK = 3.0  # times the IoU
_QUERY = 3.0
# Agile objects stray further than a filter can tell, so the gate widens with the log of agility.
_AGILE, _CALM = 4.5, 1.0

# The terms for a sure detection that no track expected, since an object may dart off, or be half
# hidden at once. They compare it with the last box of a track that is left over.
_DART, _DART_WAY, _DART_GROWTH, _DART_SCORE, _DART_UNSEEN, _DART_INSIDE = 2.5, 0.5, 20, 10, 4, 3
# Beyond these, no dart has a gain.
_DART_GAP = math.expm1((_DART + _DART_INSIDE) / _DART_UNSEEN)
_DART_LOG_SCORE = -(_DART + _DART_INSIDE) / _DART_SCORE

_UNSEEN_BY_AGE = _UNSEEN * np.log1p(np.arange(_LONGEST + 1))
# Both matrices have a row for the centre and one for the sides. The first sums the squared errors,
# and the second the logarithms of the four variances and of the two surprises plus 1.
_OVER_TAILS = (np.eye(2).repeat(2, 1) / [[_PLACE_TAILS], [_SIDE_TAILS]]).astype(np.float32)
_POWERS = np.array([[1, 1, 0, 0, _PLACE_TAILS + 2, 0], [0, 0, 1, 1, 0, _SIDE_TAILS + 2]])
_LOG_WEIGHTS = (-0.5 * _POWERS * [[1], [_SIDES]]).astype(np.float32)


class _Tracks(NamedTuple):
    """Holds the whole numbers [T] that are known of the live tracks."""

    ids: Ints
    ages: Ints  # frames since the latest detection
    gaps: Ints  # the same, with the frames that were dropped
    hits: Ints  # detections so far
    labels: Ints  # of the latest detection, like the next two
    queries: Ints
    rows: Ints  # in its frame


class _Frame(NamedTuple):
    """Holds a frame's detections, with what the tracker derives from them."""

    found: FrameDetections
    shapes: Floats  # [4, N]
    noise: Floats  # [4, N] the variances of those
    embeddings: Floats  # [N, width] of length 1; the width may be 0
    log_scores: Floats  # [N]
    shown: Bools  # [N] whether the box has an area. A query whose object is away has none.
    sure: Bools  # [N] whether it may open a track


class FootageTracker:
    """Follows people in a street and animals that dart, under a fixed camera or a moving one.

    Args:
        open_thr: the least score that opens a track. A fainter detection may continue one.
        max_age: the frames that a track may go unseen, or None for any number.
        max_tracks: the number of objects, if it is known. No more tracks open, and none ends.
        max_jump: a query that moves further in a frame has turned to another object.
    """

    def __init__(
        self,
        open_thr: float,
        max_age: int | None,
        max_tracks: int | None = None,
        max_jump: float = 1.5,
    ) -> None:
        self.open_thr, self.max_tracks, self.max_jump = open_thr, max_tracks, max_jump
        most = math.inf if max_age is None or max_tracks else max_age
        of_glimpse = most if max_tracks else min(most, _GLIMPSE_AGE)
        self.max_ages = np.array([of_glimpse] * _SETTLED + [most])  # by the detections so far
        self.clock, self.motion, self.appearance = Clock(), Motion(), Appearance()
        self.table, self.opened = np.zeros((len(_Tracks._fields), 0), np.int64), 0
        self.last_masks = list[Rle]()

    def update(self, detections: FrameDetections) -> Ints:
        """Gives each detection a track from 0, or -1 if it neither continues one nor opens one."""
        frame, live = self._describe(detections), _Tracks(*self.table)
        seconds, dropped = self.clock.step(detections.time)
        self.motion.predict(seconds)
        if dropped:
            live.gaps[:] += dropped
        tracks, rows = self._match(frame, live)
        answer = np.full(len(frame.sure), DROPPED)
        answer[rows] = live.ids[tracks]
        new = (frame.sure & (answer == DROPPED)).nonzero()[0]
        if self.max_tracks and len(new) > (room := self.max_tracks - len(live.ids)):
            new = new[(-detections.scores[new]).argsort(kind="stable")]
            tracks, rows = self._fill(frame, tracks, rows, new[room:])
            answer[rows], new = live.ids[tracks], new[:room]
        self._continue(frame, live, tracks, rows)
        if len(rows) < len(live.ids):
            self._expire(live)
        if len(new):
            answer[new] = self._open(frame, new)
        self.last_masks = detections.masks
        return answer

    def _describe(self, found: FrameDetections) -> _Frame:
        shapes, known = shapes_of(found.boxes), self.appearance.embeddings
        shown = np.minimum(shapes[2], shapes[3]) > 0.0
        faintness = 1.0 + _FAINT_NOISE * np.square(1.0 - found.scores)
        noise = np.multiply.outer(self.motion.jitter, faintness)
        embeddings = np.asarray(found.embeddings, np.float32)
        if not 0 < np.vdot(embeddings, embeddings) < math.inf:  # Without a match head they are 0.
            embeddings = np.zeros((len(shown), known.shape[1]), np.float32)
        else:
            embeddings = unit(embeddings)
            if not known.shape[1]:  # The width is known only now.
                self.appearance.embeddings = np.zeros((len(known), embeddings.shape[1]), "f4")
        sure = shown & (found.scores >= self.open_thr)
        log_scores = np.log(np.maximum(found.scores, 1e-3))
        return _Frame(found, shapes, noise, embeddings, log_scores, shown, sure)

    def _match(self, frame: _Frame, live: _Tracks) -> tuple[Ints, Ints]:
        """Returns the tracks that go on, and the rows of their detections."""
        tracks, rows = self._near(frame)
        gains = self._gains(frame, live, tracks, rows)
        chosen, masks = best_cells(tracks, rows, gains), frame.found.masks
        if masks and self.last_masks and len(pairs := _in_doubt(tracks, rows, gains, chosen, live)):
            before, after = live.rows[tracks[pairs]].tolist(), rows[pairs].tolist()
            gains[pairs] += _MASK * _overlaps(self.last_masks, before, masks, after)
            chosen = best_cells(tracks, rows, gains)
        if len(chosen) < min(len(live.ids), len(frame.sure)):
            free_tracks = live.gaps <= _DART_GAP
            free_rows = frame.sure & (frame.log_scores > _DART_LOG_SCORE)
            free_tracks[tracks[chosen]] = free_rows[rows[chosen]] = False
            if len(pairs := (free_tracks[tracks] & free_rows[rows]).nonzero()[0]):
                left = tracks[pairs], rows[pairs]
                darts = best_cells(*left, self._dart_gains(frame, live, *left))
                chosen = np.append(chosen, pairs[darts])
        return tracks[chosen], rows[chosen]

    def _near(self, frame: _Frame) -> tuple[Ints, Ints]:
        """Pairs each track with the detections within its reach, by a sweep along x."""
        motion, xs, ys = self.motion, frame.shapes[0], frame.shapes[1]
        shapes, variances = motion.shapes, motion.variances
        reach = _LEAST_REACH + 4.0 * np.sqrt(variances[0] + variances[1])
        reach = np.maximum(np.minimum(reach, _MOST_REACH), self.max_jump) * motion.sizes
        order = xs.argsort()
        order = order[frame.shown[order]]
        x, xs = shapes[0], xs[order]
        ends = xs.searchsorted(x + reach)
        counts = ends - xs.searchsorted(x - reach)
        tracks = np.arange(len(x)).repeat(counts)
        rows = order[np.arange(len(tracks)) + (ends - counts.cumsum())[tracks]]
        near = np.abs(ys[rows] - shapes[1][tracks]) < reach[tracks]
        return tracks[near], rows[near]

    def _gains(self, frame: _Frame, live: _Tracks, tracks: Ints, rows: Ints) -> Floats:
        """Returns the gains [P] of these pairs, by all cues but the masks."""
        motion, found = self.motion, frame.found
        unseen = _UNSEEN_BY_AGE.take(live.ages, mode="clip")
        priors = _BASE - unseen - _YOUNG / live.hits
        merits = _SCORE * frame.log_scores
        if (agility := min(motion.agility[:2])) > _CALM:
            merits += _AGILE * math.log(agility / _CALM) * frame.sure
        # A crowd has thousands of pairs, for which single precision is much faster.
        known = _columns(tracks, motion.shapes, motion.variances, priors[None], motion.sizes[None])
        given = _columns(rows, frame.shapes, frame.noise, merits[None])
        (prior, sizes), merit, was_seen = known[8:], given[8], live.ages == 0
        errors, variances = (given[:4] - known[:4]) / sizes, given[4:8] + known[4:8]
        variances[2:] += _SIDE_NOISE
        surprises, fits = _fits(errors, variances)

        seen, recent = np.count_nonzero(was_seen), was_seen[tracks]
        close = _CLOSE_FIT / _PLACE_TAILS
        if seen > 2 and np.count_nonzero(recent & (surprises[0] < close)) < seen * 2 / 3:
            pairs = (recent & (fits[1] > 0)).nonzero()[0]
            pairs = pairs[(-fits[1][pairs]).argsort(kind="stable")]
            scale = sizes[pairs]
            in_pixels = errors[:2].take(pairs, 1) * scale, variances[:2].take(pairs, 1) * scale**2
            if (shifts := camera_shifts(tracks[pairs], *in_pixels, len(live.ids))) is not None:
                motion.jolt(shifts)
                errors[:2] -= shifts.take(tracks, 1) / sizes
                _, fits = _fits(errors, variances)

        gains = fits[0] + fits[1] + prior + merit
        gains -= np.float32(_OTHER_LABEL) * (live.labels[tracks] != found.labels[rows])
        if np.count_nonzero(frame.sure) < len(frame.sure):
            gains -= np.float32(_FAINT_UNSEEN) * ~(frame.sure[rows] | recent)
        if frame.embeddings.size:
            pairs = (gains > -MOST_ODDS).nonzero()[0]
            near, embeddings = tracks[pairs], frame.embeddings.take(rows[pairs], 0)
            gains[pairs] += self.appearance.log_odds(near, embeddings, live.ages[near])
        if found.slots is not None:  # A query that stays near its object opens the gate by itself.
            same = live.queries[tracks] == found.slots[rows]
            same &= np.hypot(errors[0], errors[1]) <= self.max_jump * np.sqrt(1 + live.gaps)[tracks]
            gains = np.where(same, np.maximum(gains, -unseen[tracks]) + _QUERY, gains)
        return gains

    def _dart_gains(self, frame: _Frame, live: _Tracks, tracks: Ints, rows: Ints) -> Floats:
        now, last = frame.shapes[:, rows], self.motion.last_seen[:, tracks]
        sizes, diagonals = self.motion.sizes[tracks], np.hypot(*now[2:])
        moves, least = np.abs(now[:2] - last[:2]), np.minimum(now[2:], last[2:])
        inside = (((now[2:] + last[2:]) / 2 - moves) / least).clip(0, 1).prod(0)
        gains = _DART + _DART_INSIDE * inside + _DART_SCORE * frame.log_scores[rows]
        gains -= _DART_WAY * np.square(np.hypot(*moves) / np.maximum(sizes, diagonals))
        gains -= _DART_GROWTH * np.square(np.log(diagonals / sizes) * (1 - inside))
        gains -= _DART_UNSEEN * np.log1p(live.gaps[tracks])
        return gains * (live.labels[tracks] == frame.found.labels[rows])

    def _fill(self, frame: _Frame, tracks: Ints, rows: Ints, surplus: Ints) -> tuple[Ints, Ints]:
        """Adds pairs that give the free tracks to the first of the `surplus` detections."""
        free = np.setdiff1d(np.arange(self.table.shape[1]), tracks)
        offsets = self.motion.shapes[:2, free, None] - frame.shapes[:2, None, surplus[: len(free)]]
        taken, takers = best_pairs(-np.hypot(*offsets))
        return np.append(tracks, free[taken]), np.append(rows, surplus[takers])

    def _continue(self, frame: _Frame, live: _Tracks, tracks: Ints, rows: Ints) -> None:
        """Gives these tracks their detections, and ages all the others."""
        typical, found = (live.ages[tracks] == 0) & frame.sure[rows], frame.found
        shapes = frame.shapes.take(rows, 1)
        if frame.embeddings.size:
            shown = 2.0 * shapes[2] * shapes[3] / np.square(self.motion.sizes[tracks])
            self.appearance.correct(tracks, frame.embeddings.take(rows, 0), shown)
        self.motion.correct(tracks, shapes, frame.noise.take(rows, 1), typical)
        self.table[1:3] += 1  # the ages and the gaps
        live.ages[tracks] = live.gaps[tracks] = 0
        live.hits[tracks] += 1
        live.labels[tracks], live.rows[tracks] = found.labels[rows], rows
        if found.slots is not None:
            live.queries[tracks] = found.slots[rows]

    def _open(self, frame: _Frame, rows: Ints) -> Ints:
        start, found = self.table.shape[1], frame.found
        blank = np.zeros((len(self.table), len(rows)), np.int64)
        self.table = np.concatenate([self.table, blank], 1)
        new = _Tracks(*self.table[:, start:])
        new.ids[:] = np.arange(self.opened, self.opened + len(rows))
        new.hits[:], new.labels[:], new.rows[:] = 1, found.labels[rows], rows
        if found.slots is not None:
            new.queries[:] = found.slots[rows]
        self.opened += len(rows)
        self.motion.add(frame.shapes.take(rows, 1))
        self.appearance.add(frame.embeddings.take(rows, 0))
        return new.ids

    def _expire(self, live: _Tracks) -> None:
        kept = (live.ages <= self.max_ages.take(live.hits, mode="clip")).nonzero()[0]
        if len(kept) < len(live.ids):
            self.table = self.table.take(kept, 1)
            self.appearance.keep(kept)
            self.motion.keep(kept)


def _columns(chosen: Ints, *tables: Floats) -> Floats:
    """Returns the chosen columns of these tables, one below the other and in single precision."""
    return np.concatenate(tables, dtype=np.float32).take(chosen, 1)


def _fits(errors: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Scores errors [4, P] by Student's t in two dimensions, for the centres and for the sides.

    Returns:
        The squared Mahalanobis distances [2, P] over the degrees of freedom, and the log densities
        [2, P], less a constant and weighted as terms of a gain.
    """
    surprises = _OVER_TAILS.dot(errors * errors / variances)
    return surprises, _LOG_WEIGHTS.dot(np.log(np.concatenate([variances, surprises + 1.0])))


def _overlaps(old: list[Rle], before: list[int], new: list[Rle], after: list[int]) -> Floats:
    """Returns the IoU of each pair of rows, `before` and `after`. Each mask is decoded once."""
    rows, columns = [*{*before}], [*{*after}]
    table = coco.iou([old[x] for x in rows], [new[x] for x in columns], [0] * len(columns))
    overlaps = table[[*map(rows.index, before)], [*map(columns.index, after)]]
    return np.maximum(overlaps, 0.0)  # It is -1 for frames of two sizes.


def _in_doubt(tracks: Ints, rows: Ints, gains: Floats, chosen: Ints, live: _Tracks) -> Ints:
    """Returns the pairs between which masks may decide, among the last frame's tracks."""
    pairs = (gains > -_MASK).nonzero()[0]
    if len(pairs) == len(chosen):
        return chosen[:0]
    tracks, rows, gains = tracks[pairs], rows[pairs], gains[pairs]
    chosen = pairs.searchsorted(chosen)
    best = np.zeros(len(live.ids))
    best[tracks[chosen]] = gains[chosen]
    close = (gains > best[tracks] - _MASK) & (live.ages[tracks] == 0)
    rivals = close.copy()
    rivals[chosen] = False
    if not np.count_nonzero(rivals):
        return chosen[:0]
    disputed = np.bincount(rows, rivals)[rows] > 0
    return pairs[close & (np.bincount(tracks, close & disputed)[tracks] > 0)]
