"""Measures each track's time in a zone, and counts its entries.

Steps are cut where they meet the zone's border, so each segment lies wholly inside or outside.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmvis.base.groups import Flags, Floats, Ints
from mmvis.measures.lines import meetings, side_of
from mmvis.measures.paths import Paths
from mmvis.measures.tracks import Columns
from mmvis.measures.zones_file import Zone

_TOUCH = 1e-7  # A segment that is a smaller share of its step only touches.


@dataclass(frozen=True)
class Polygon:
    """Holds the geometry of a zone with corners."""

    corners: Floats  # [corners, 2]

    @property
    def outline(self) -> Floats:
        """Returns the corners, with the first one again at the end."""
        return np.vstack([self.corners, self.corners[:1]])

    def holds(self, points: Floats) -> Flags:
        """Tells which points are inside. Top and left borders are, so neighbours share none."""
        inside, y = np.zeros(len(points), bool), points[:, 1].copy()
        for a, b in zip(self.corners, self.outline[1:], strict=True):
            (level,) = np.nonzero((a[1] > y) != (b[1] > y))
            upper, lower = sorted((a, b), key=lambda corner: corner[1])
            inside[level] ^= side_of(upper, lower, points[level]) > 0
        return inside

    def cuts(self, points: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yields for each side the steps that cross it, and the share of each before that."""
        for a, b in zip(self.corners, self.outline[1:], strict=True):
            sides = side_of(a, b, points)
            yield meetings(a, b, points, sides, np.flatnonzero(sides[:-1] * sides[1:] < 0))


@dataclass(frozen=True)
class Circle:
    """Holds the geometry of a round zone."""

    centre: Floats
    radius: float

    @property
    def outline(self) -> Floats:
        """Returns a closed line of points along the border."""
        angles = np.linspace(0, 2 * np.pi, 129)
        return self.centre + self.radius * np.column_stack([np.cos(angles), np.sin(angles)])

    def holds(self, points: Floats) -> Flags:
        """Tells which points are inside."""
        return np.hypot(*(points - self.centre).T) < self.radius

    def cuts(self, points: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yields the steps that enter and then those that leave, with the shares before that."""
        starts, moves = points[:-1] - self.centre, np.diff(points, axis=0)
        a, b = np.vecdot(moves, moves), np.vecdot(starts, moves)
        discriminants = b**2 - a * (np.vecdot(starts, starts) - self.radius**2)
        (steps,) = np.nonzero((discriminants >= 0) & (a > 0))
        for sign in (-1, 1):
            shares = (sign * np.sqrt(discriminants[steps]) - b[steps]) / a[steps]
            within = (shares > 0) & (shares < 1)
            yield steps[within], shares[within]


def shape_of(zone: Zone, pixel_aspect: float) -> Polygon | Circle:
    """Returns a zone's geometry in the coordinates of `Paths`."""
    points = np.array(zone.polygon or zone.centre) * (pixel_aspect, 1)
    return Circle(points, zone.radius) if zone.radius else Polygon(points)


def zone_columns(paths: Paths, shape: Polygon | Circle, pixel: float) -> Columns:
    """Returns the columns of per_zone.csv. `pixel` is the length of a pixel's height."""
    rows, starts, shares = _segments(paths, shape)
    moves = np.diff(paths.points, axis=0, append=paths.points[-1:])
    inside = shape.holds(paths.points[rows] + moves[rows] * (starts + shares / 2)[:, None])
    del moves

    stretches = np.r_[0, np.cumsum(~paths.counted)]  # of each row; a gap or a new track begins one
    (arrivals,) = np.nonzero(inside[1:] & ~inside[:-1])
    before, after = rows[arrivals], rows[arrivals + 1]
    is_seen = stretches[before] == stretches[after]
    is_unseen = ~is_seen & (paths.owners[before] == paths.owners[after])

    rows, starts, shares = rows[inside], starts[inside], shares[inside]
    first = np.full(len(paths.ids), np.nan)
    moments = paths.clock[rows] + starts * np.r_[paths.durations, 0][rows]
    np.fmin.at(first, paths.owners[rows], moments)
    steps, shares = rows[shares > 0], shares[shares > 0]
    times = shares * paths.durations[steps]
    whole = paths.total(paths.counted, paths.durations[paths.counted])
    return {
        "time": paths.seconds(paths.total(steps, times)),
        "share": paths.total(steps, times) / np.where(whole > 0, whole, np.nan),
        "distance": paths.total(steps, shares * paths.lengths[steps]) * pixel,
        "first_time": paths.seconds(first),
        "entries": paths.total(before[is_seen]),
        "entries_in_gaps": paths.total(before[is_unseen]),
        "bridged_time": paths.seconds(paths.total(steps, times * paths.bridged[steps])),
    }


def _segments(paths: Paths, shape: Polygon | Circle) -> tuple[Ints, Floats, Floats]:
    """Cuts the steps at the border, and returns each segment's first row, start and length.

    Starts and lengths are shares of the step. A row between two gaps is a segment of no length.
    """
    steps, cut_at = map(np.concatenate, zip(*shape.cuts(paths.points), strict=True))
    order = np.lexsort((cut_at, steps))
    order = order[paths.counted[steps[order]]]
    goes_on = np.r_[paths.counted, False][: len(paths.owners)]
    (whole,) = np.nonzero(goes_on | ~np.roll(goes_on, 1))
    insert_at = whole.searchsorted(steps[order], "right")
    rows = np.insert(whole, insert_at, steps[order])
    starts = np.insert(np.zeros(len(whole)), insert_at, cut_at[order])
    ends = np.where(np.diff(rows, append=-1) == 0, np.roll(starts, -1), goes_on[rows])
    kept = (ends - starts > _TOUCH) | ~goes_on[rows]
    return rows[kept], starts[kept], (ends - starts)[kept]
