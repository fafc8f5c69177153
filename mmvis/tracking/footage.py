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
        self.max_age = math.inf if max_age is None or max_tracks else max_age
        self.clock, self.motion, self.appearance = Clock(), Motion(), Appearance()
        self.table, self.opened = np.zeros((len(_Tracks._fields), 0), np.int64), 0
        self.last_masks = list[Rle]()

    def update(self, detections: FrameDetections) -> Ints:
        """Gives each detection a track, or DROPPED if it neither continues one nor opens one."""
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
        if len(new):
            answer[new] = self._open(frame, new)
        if len(rows) < len(live.ids):
            self._expire()
        self.last_masks = detections.masks
        return answer

    def _describe(self, found: FrameDetections) -> _Frame:
        shapes, known = shapes_of(found.boxes), self.appearance.embeddings
        shown = np.minimum(shapes[2], shapes[3]) > 0
        noise = self.motion.jitter * (1 + _FAINT_NOISE * np.square(1 - found.scores))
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
            for pair, old, new in zip(pairs.tolist(), before, after, strict=True):
                overlap = coco.iou([self.last_masks[old]], [masks[new]], [0])[0, 0]
                gains[pair] += _MASK * max(overlap, 0)  # It is -1 for frames of two sizes.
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
        x, y = motion.shapes[0], motion.shapes[1]
        reach = _LEAST_REACH + 4 * np.sqrt(motion.variances[0] + motion.variances[1])
        reach = np.maximum(np.minimum(reach, _MOST_REACH), self.max_jump) * motion.sizes
        order = xs.argsort()
        order = order[frame.shown[order]]
        ends = xs[order].searchsorted(x + reach)
        counts = ends - xs[order].searchsorted(x - reach)
        tracks = np.arange(len(x)).repeat(counts)
        places = np.arange(len(tracks)) + (ends - counts.cumsum()).repeat(counts)
        near = (np.abs(ys[order][places] - y.repeat(counts)) < reach.repeat(counts)).nonzero()[0]
        return tracks[near], order[places[near]]

    def _gains(self, frame: _Frame, live: _Tracks, tracks: Ints, rows: Ints) -> Floats:
        """Returns the gains [P] of these pairs, by all cues but the masks."""
        motion, found = self.motion, frame.found
        sizes, recent = motion.sizes[tracks], live.ages[tracks] == 0
        errors = (frame.shapes.take(rows, 1) - motion.shapes.take(tracks, 1)) / sizes
        variances = motion.variances.take(tracks, 1) + frame.noise.take(rows, 1)
        variances[2:] += _SIDE_NOISE
        places, sides = _surprises(errors, variances)
        likeness = _SIDES * _log_density(sides, variances[2:], _SIDE_TAILS)
        seen = np.count_nonzero(live.ages == 0)
        if seen > 2 and np.count_nonzero(recent & (places < _CLOSE_FIT)) < seen * 2 / 3:
            pairs = (recent & (likeness > 0)).nonzero()[0]
            pairs = pairs[(-likeness[pairs]).argsort(kind="stable")]
            in_pixels = errors[:2, pairs] * sizes[pairs], variances[:2, pairs] * sizes[pairs] ** 2
            if (shifts := camera_shifts(tracks[pairs], *in_pixels, len(live.ids))) is not None:
                motion.jolt(shifts)
                errors[:2] -= shifts[:, tracks] / sizes
                places, _ = _surprises(errors, variances)

        unseen = _UNSEEN * np.log1p(np.minimum(live.ages, _LONGEST))
        agile = _AGILE * math.log(max(min(motion.agility[:2, 0].tolist()) / _CALM, 1))
        gains = _log_density(places, variances[:2], _PLACE_TAILS) + likeness
        gains += (_BASE - unseen - _YOUNG / live.hits)[tracks] + _SCORE * frame.log_scores[rows]
        gains += np.where(frame.sure[rows], agile, -_FAINT_UNSEEN * ~recent)
        gains[live.labels[tracks] != found.labels[rows]] -= _OTHER_LABEL
        if frame.embeddings.size:
            pairs = (gains > -MOST_ODDS).nonzero()[0]
            near, embeddings = tracks[pairs], frame.embeddings[rows[pairs]]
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
            shown = 2 * shapes[2] * shapes[3] / np.square(self.motion.sizes[tracks])
            self.appearance.correct(tracks, frame.embeddings[rows], shown)
        self.motion.correct(tracks, shapes, frame.noise.take(rows, 1), typical)
        live.ages[:] += 1
        live.gaps[:] += 1
        live.ages[tracks] = live.gaps[tracks] = 0
        live.hits[tracks] += 1
        live.labels[tracks], live.rows[tracks] = found.labels[rows], rows
        if found.slots is not None:
            live.queries[tracks] = found.slots[rows]

    def _open(self, frame: _Frame, rows: Ints) -> Ints:
        ids, zeros, found = self.opened + np.arange(len(rows)), np.zeros_like(rows), frame.found
        queries = zeros if found.slots is None else found.slots[rows]
        new = _Tracks(ids, zeros, zeros, zeros + 1, found.labels[rows], queries, rows)
        self.table, self.opened = np.concatenate([self.table, new], 1), self.opened + len(rows)
        self.motion.add(frame.shapes[:, rows])
        self.appearance.add(frame.embeddings[rows])
        return ids

    def _expire(self) -> None:
        live = _Tracks(*self.table)
        is_glimpse = (live.hits < _SETTLED) & (live.ages > _GLIMPSE_AGE) & (not self.max_tracks)
        kept = ((live.ages <= self.max_age) & ~is_glimpse).nonzero()[0]
        if len(kept) < self.table.shape[1]:
            self.table = self.table.take(kept, 1)
            self.appearance.embeddings = self.appearance.embeddings[kept]
            self.motion.keep(kept)


def _surprises(errors: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Returns the squared Mahalanobis distances [P] of the centres, and those of the sides."""
    parts = errors * errors / variances
    return parts[0] + parts[1], parts[2] + parts[3]


def _log_density(surprises: Floats, variances: Floats, tails: float) -> Floats:
    """Returns Student's log density [P] in two dimensions, less a constant."""
    spread = np.log(variances[0] * variances[1]) / 2
    return (-tails / 2 - 1) * np.log1p(surprises / tails) - spread


def _in_doubt(tracks: Ints, rows: Ints, gains: Floats, chosen: Ints, live: _Tracks) -> Ints:
    """Returns the pairs between which masks may decide, among the last frame's tracks."""
    if np.count_nonzero(gains > -_MASK) == len(chosen):
        return chosen[:0]
    best = np.zeros(len(live.ids))
    best[tracks[chosen]] = gains[chosen]
    close = (gains > best[tracks] - _MASK) & (live.ages[tracks] == 0)
    rivals = close.copy()
    rivals[chosen] = False
    if not np.count_nonzero(rivals):
        return chosen[:0]
    disputed = np.bincount(rows, rivals)[rows] > 0
    return (close & (np.bincount(tracks, close & disputed)[tracks] > 0)).nonzero()[0]
