"""Finds each track's visits to a zone, and measures them.

Steps are cut where they meet a border, so each *segment* lies wholly inside or outside. A track
changes sides only if it then gets further from the border than its noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmvis.base.groups import Flags, Floats, Ints, ranges
from mmvis.measures.geometry import Shape
from mmvis.measures.paths import Paths
from mmvis.measures.timeline import Cells, Columns, Spans, ratio

_TOUCH = 1e-7  # A segment that is a smaller share of its step only touches.


class Visits(NamedTuple):
    """Holds the visits to a zone, which gaps interrupt, and the positions of the entries."""

    spans: Spans
    entries: Floats
    entries_in_gaps: Floats


def find_visits(
    paths: Paths, places: Sequence[tuple[Floats, Shape]], is_remainder: bool = False
) -> Visits:
    """Finds the visits to any of some shapes, or to all that they leave.

    Each shape comes with the paths' points in its own coordinates.
    """
    changes = [_changes(paths, points, shape) for points, shape in places]
    starts = np.unique(np.concatenate([positions for positions, _ in changes]))
    inside = np.any([held[x.searchsorted(starts, "right") - 1] for x, held in changes], 0)
    inside ^= is_remainder

    is_first = np.isin(starts, paths.stretches)
    is_new = is_first | (inside != np.roll(inside, 1))
    starts, inside, is_first = starts[is_new], inside[is_new], is_first[is_new]
    ends = np.r_[starts[1:] - is_first[1:], len(paths.owners) - 1][: len(starts)]
    arrives = inside & ~np.roll(inside, 1) & ~np.isin(starts, paths.bounds)
    spans = Spans(starts[inside], ends[inside])
    return Visits(spans, starts[arrives & ~is_first], starts[arrives & is_first])


def zone_columns(paths: Paths, cells: Cells, visits: Visits, pixel: float) -> Columns:
    """Returns the columns of per_zone.csv. `pixel` is the length of a pixel's height."""
    time = cells.time(visits.spans)
    return {
        "time": paths.seconds(time),
        "share": ratio(time, cells.time()),
        "distance": cells.total(paths.lengths, visits.spans) * pixel,
        "first_time": paths.seconds(cells.first(visits.spans)),
        "entries": cells.count(visits.entries),
        "entries_in_gaps": cells.count(visits.entries_in_gaps),
        "bridged_time": paths.seconds(cells.total(paths.durations * paths.bridged, visits.spans)),
        "latency": paths.seconds(cells.latency(visits.spans)),
    }


def _changes(paths: Paths, points: Floats, shape: Shape) -> tuple[Floats, Flags]:
    """Returns the positions at which a stretch begins or a border is met, and the side after."""
    rows, starts, shares = _segments(paths, points, shape)

    def at(segments: Ints | slice, part: float) -> Floats:
        here, there = points[rows[segments]], points.take(rows[segments] + 1, 0, mode="clip")
        return here + (there - here) * (starts[segments] + part * shares[segments])[:, None]

    inside = shape.holds(at(slice(None), 0.5))
    is_first = (np.diff(rows, prepend=-1) > 0) & ~paths.counted[rows - 1]
    (runs,) = np.nonzero(is_first | (inside != np.roll(inside, 1)))
    sizes, owners = np.diff(runs, append=len(rows)), paths.owners[rows[runs]]
    margins, sides = paths.noise[owners], inside[runs]

    # Most runs are clear of the border in their middle, which spares measuring all of their points.
    is_clear = (shape.clearance(at(runs + sizes // 2, 0.5)) > margins) | (margins == 0)
    (open_,) = np.nonzero(~is_clear)
    segments, of_run = ranges(runs[open_], sizes[open_]), open_.repeat(sizes[open_])
    for part in (0, 0.5, 1):
        is_clear[of_run[shape.clearance(at(segments, part)) > margins[of_run]]] = True

    # A run that is not clear stays on the side of its track's last clear run, or else of its first.
    (clear,), decisive = np.nonzero(is_clear), owners.searchsorted(owners)
    for shift in (0, -1) if len(clear) else ():
        nearest = clear[
            (clear.searchsorted(np.arange(len(runs)), "right") + shift).clip(0, len(clear) - 1)
        ]
        decisive = np.where(owners[nearest] == owners, nearest, decisive)
    return np.where(is_first[runs], rows[runs], rows[runs] + starts[runs]), sides[decisive]


def _segments(paths: Paths, points: Floats, shape: Shape) -> tuple[Ints, Floats, Floats]:
    """Cuts the steps at the border, and returns each segment's first row, start and length.

    Starts and lengths are shares of the step. A row between two gaps is a segment of no length.
    """
    steps, cut_at = map(np.concatenate, zip(*shape.cuts(points), strict=True))
    order = np.lexsort((cut_at, steps))
    order = order[paths.counted[steps[order]]]
    goes_on = paths.counted
    (whole,) = np.nonzero(goes_on | ~np.roll(goes_on, 1))
    insert_at = whole.searchsorted(steps[order], "right")
    rows = np.insert(whole, insert_at, steps[order])
    starts = np.insert(np.zeros(len(whole)), insert_at, cut_at[order])
    ends = np.where(np.diff(rows, append=-1) == 0, np.roll(starts, -1), goes_on[rows])
    kept = (ends - starts > _TOUCH) | ~goes_on[rows]
    return rows[kept], starts[kept], (ends - starts)[kept]
