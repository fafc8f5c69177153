"""Computes the metrics that match masks frame by frame, and ask whether identities hold.

HOTA is from Luiten et al. (IJCV 2021), IDF1 from Ristani et al. (ECCV Workshops 2016), and identity
switches from Bernardin and Stiefelhagen (2008). A frame's similarity is its masks' IoU.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from mmvis.base.assignment import best_pairs, best_sum
from mmvis.base.groups import Flags, Floats, Ints, rows_by
from mmvis.evaluation.overlaps import Overlaps

ALPHAS = np.arange(1, 20) / 20  # HOTA's IoU thresholds
LEAST_IOU = 0.5  # of a match, for IDF1 and the switches
_CONTINUITY = 1000  # outweighs any IoU, so that a match lasts for as long as it may


@dataclass(frozen=True)
class Tally:
    """Holds the counts behind the identity figures, which add up over videos and classes."""

    truths: int = 0  # masks
    predictions: int = 0
    hits: Floats = field(default_factory=lambda: np.zeros(len(ALPHAS)))
    association: Floats = field(default_factory=lambda: np.zeros(len(ALPHAS)))  # sum over the hits
    identified: int = 0
    switches: int = 0

    def __add__(self, other: Self) -> "Tally":
        return Tally(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def figures(self) -> dict[str, float]:
        """Returns HOTA, DetA, AssA, IDF1 and the number of switches."""
        masks = self.truths + self.predictions
        detection = self.hits / np.maximum(masks - self.hits, 1)
        association = self.association / np.maximum(self.hits, 1)
        return {
            "HOTA": float(np.sqrt(detection * association).mean()),
            "DetA": float(detection.mean()),
            "AssA": float(association.mean()),
            "IDF1": 2 * self.identified / max(masks, 1),
            "switches": self.switches,
        }


class _Pairs(NamedTuple):
    """Lists the true and predicted masks that overlap. A link is a pair of whole tracks."""

    truths: Ints  # rows of the masks
    predictions: Ints
    ious: Floats
    links: Ints


class _Frame(NamedTuple):
    """Locates the pairs of a frame that has both true and predicted masks."""

    pairs: Ints  # rows of _Pairs
    cells: tuple[Ints, Ints]  # where those lie in a table of the frame's masks
    shape: tuple[int, int]
    earlier_pairs: Ints  # those of the last such frame before it

    def assign(self, gains: Floats) -> Flags:
        """Marks the one-to-one pairs with the most gain, given the gain of each pair."""
        table, partners = np.zeros(self.shape), np.full(self.shape[0], -1)
        table[self.cells] = gains
        rows, columns = best_pairs(table)
        partners[rows] = columns
        return (partners[self.cells[0]] == self.cells[1]) & (gains > 0)


def tally(overlaps: Overlaps, chosen: Flags) -> Tally:
    """Counts the identity matches of one video and category, among the `chosen` records."""
    truths, predictions = overlaps.truths, overlaps.predictions
    shown, found = countable(overlaps, chosen)
    pairs, true_tracks, predicted_tracks = _pairs(overlaps, shown, found)
    lengths = (
        np.bincount(truths.tracks[shown])[true_tracks]
        + np.bincount(predictions.tracks[found])[predicted_tracks]
    )
    frames = _contested_frames(overlaps, shown, found, pairs, pairs.ious > 0)
    hits = np.bincount(pairs.links[pairs.ious >= LEAST_IOU], minlength=len(lengths))
    links = pairs.links[_match(overlaps, shown, found, pairs)]
    return Tally(
        int(shown.sum()),
        int(found.sum()),
        *_hota(frames, pairs, lengths),
        identified=best_sum(true_tracks, predicted_tracks, hits),
        switches=len(switches(true_tracks[links], predicted_tracks[links])[0]),
    )


def countable(
    overlaps: Overlaps, chosen: Flags, true: Flags | None = None, wanted: Flags | None = None
) -> tuple[Flags, Flags]:
    """Tells which true and which predicted masks count, among `true` and `wanted` if given.

    `chosen` marks the records of the results that count. Crowds are left out, with the masks that
    lie mostly in one and match no object.
    """
    truths, predictions = overlaps.truths, overlaps.predictions
    t, p, shared = overlaps.shared
    is_crowd = np.array(overlaps.crowds, bool)[truths.tracks]
    true = np.ones(len(is_crowd), bool) if true is None else true
    shown, crowds = true & ~is_crowd, true & is_crowd
    matched, in_crowd = np.zeros((2, len(predictions.tracks)), bool)
    matched[p[shown[t] & (_ious(overlaps) >= LEAST_IOU)]] = True
    in_crowd[p[crowds[t] & (2 * shared > predictions.areas[p])]] = True
    found = chosen[overlaps.records[predictions.tracks]] & (matched | ~in_crowd)
    return shown, found if wanted is None else found & wanted


def matches(overlaps: Overlaps, shown: Flags, found: Flags) -> tuple[Ints, Ints]:
    """Returns the rows of the marked true and predicted masks that match, in frame order."""
    pairs, _, _ = _pairs(overlaps, shown, found)
    chosen = _match(overlaps, shown, found, pairs)
    return pairs.truths[chosen], pairs.predictions[chosen]


def switches(objects: Ints, tracks: Ints) -> tuple[Ints, Ints]:
    """Finds the switches among matches that are in frame order.

    Returns the positions of the last matches with the old tracks, and of the first with the new.
    """
    order = np.argsort(objects, kind="stable")
    changes = (np.diff(objects[order]) == 0) & (np.diff(tracks[order]) != 0)
    return order[:-1][changes], order[1:][changes]


def _ious(overlaps: Overlaps) -> Floats:
    t, p, shared = overlaps.shared
    return shared / (overlaps.truths.areas[t] + overlaps.predictions.areas[p] - shared)


def _pairs(overlaps: Overlaps, shown: Flags, found: Flags) -> tuple[_Pairs, Ints, Ints]:
    """Returns the overlapping pairs that count, and the true and predicted track of each link."""
    t, p, _ = overlaps.shared
    kept = shown[t] & found[p]
    t, p, count = t[kept], p[kept], len(overlaps.scores)
    keys = overlaps.truths.tracks[t] * count + overlaps.predictions.tracks[p]
    keys, links = np.unique(keys, return_inverse=True)
    return _Pairs(t, p, _ious(overlaps)[kept], links), *np.divmod(keys, count)


def _contested_frames(
    overlaps: Overlaps, shown: Flags, found: Flags, pairs: _Pairs, eligible: Flags
) -> Iterator[_Frame]:
    """Yields the frames in which a mask has several `eligible` pairs. No other needs an assignment.

    `shown` and `found` mark the masks that count.
    """
    t, p = pairs.truths[eligible], pairs.predictions[eligible]
    has_rival = (np.bincount(t)[t] > 1) | (np.bincount(p)[p] > 1)
    if not (contested := set(overlaps.truths.frames[t[has_rival]].tolist())):
        return
    truths = _rows_by_frame(overlaps.truths.frames, np.flatnonzero(shown))
    predictions = _rows_by_frame(overlaps.predictions.frames, np.flatnonzero(found))
    touching = rows_by(overlaps.truths.frames[pairs.truths])
    here = none = np.empty(0, np.int64)
    for frame in sorted(truths.keys() & predictions.keys()):
        earlier, here = here, touching.get(frame, none)
        if frame in contested:
            rows, columns = truths[frame], predictions[frame]
            t, p = pairs.truths[here], pairs.predictions[here]
            cells = rows.searchsorted(t), columns.searchsorted(p)
            yield _Frame(here, cells, (len(rows), len(columns)), earlier)


def _rows_by_frame(frames: Ints, rows: Ints) -> dict[int, Ints]:
    return {frame: rows[places] for frame, places in rows_by(frames[rows]).items()}


def _hota(contested: Iterator[_Frame], pairs: _Pairs, lengths: Ints) -> tuple[Floats, Floats]:
    """Returns the hits at each alpha, and the sum of their tracks' Jaccard indices.

    `lengths` counts the masks of each link's two tracks.
    """
    t, p, ious, links = pairs
    rivals = np.bincount(p, ious)[p] + np.bincount(t, ious)[t] - ious
    joint = np.bincount(links, ious / rivals)
    gains = (joint / (lengths - joint))[links] * ious

    chosen = np.ones(len(ious), bool)
    for frame in contested:
        chosen[frame.pairs] = frame.assign(gains[frame.pairs])
    hits = np.array([np.bincount(links[chosen & (ious >= a)], None, len(lengths)) for a in ALPHAS])
    return hits.sum(1, np.float64), (hits**2 / (lengths - hits)).sum(1)


def _match(overlaps: Overlaps, shown: Flags, found: Flags, pairs: _Pairs) -> Ints:
    """Returns the rows of the pairs that match, in frame order."""
    eligible = pairs.ious >= LEAST_IOU
    chosen = eligible.copy()
    for frame in _contested_frames(overlaps, shown, found, pairs, eligible):
        here, earlier = frame.pairs, frame.earlier_pairs
        previous = set(pairs.links[earlier[chosen[earlier]]].tolist())
        lasts = np.array([link in previous for link in pairs.links[here].tolist()])
        chosen[here] = frame.assign((pairs.ious[here] + _CONTINUITY * lasts) * eligible[here])
    rows = np.flatnonzero(chosen)
    return rows[overlaps.truths.frames[pairs.truths[rows]].argsort(kind="stable")]
