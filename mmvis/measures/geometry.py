"""Has the geometry of zones, arenas and lines. Both axes are in heights of a pixel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmvis.base.groups import Flags, Floats, Ints
from mmvis.measures.zones_file import Region

_ROUNDING = 1e-9  # pixels, or shares of a line


@dataclass(frozen=True)
class Polygon:
    """Holds the geometry of a region with corners."""

    corners: Floats  # [corners, 2]

    @property
    def outline(self) -> Floats:
        """Returns the corners, with the first one again at the end."""
        return np.vstack([self.corners, self.corners[:1]])

    def moved(self, shift: Floats) -> Self:
        """Returns the same shape in another place."""
        return type(self)(self.corners + shift)

    def holds(self, points: Floats) -> Flags:
        """Tells which points are inside. Top and left borders are, so neighbours share none."""
        inside, y = np.zeros(len(points), bool), points[:, 1].copy()
        for a, b in zip(self.corners, self.outline[1:], strict=True):
            (level,) = np.nonzero((a[1] > y) != (b[1] > y))
            upper, lower = sorted((a, b), key=lambda corner: corner[1])
            inside[level] ^= side_of(upper, lower, points[level]) > 0
        return inside

    def clearance(self, points: Floats) -> Floats:
        """Returns the points' distances from the border."""
        least = np.full(len(points), np.inf)
        for a, b in zip(self.corners, self.outline[1:], strict=True):
            shares = ((points - a) @ (b - a) / ((b - a) @ (b - a) or 1)).clip(0, 1)
            least = np.minimum(least, np.hypot(*(points - a - shares[:, None] * (b - a)).T))
        return least

    def cuts(self, points: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Yields for each side the steps that cross it, and the share of each before that."""
        for a, b in zip(self.corners, self.outline[1:], strict=True):
            sides = side_of(a, b, points)
            yield meetings(a, b, points, sides, np.flatnonzero(sides[:-1] * sides[1:] < 0))


@dataclass(frozen=True)
class Circle:
    """Holds the geometry of a round region."""

    centre: Floats
    radius: float

    @property
    def outline(self) -> Floats:
        """Returns a closed line of points along the border."""
        angles = np.linspace(0, 2 * np.pi, 129)
        return self.centre + self.radius * np.column_stack([np.cos(angles), np.sin(angles)])

    def moved(self, shift: Floats) -> Self:
        """Returns the same shape in another place."""
        return type(self)(self.centre + shift, self.radius)

    def holds(self, points: Floats) -> Flags:
        """Tells which points are inside."""
        return np.hypot(*(points - self.centre).T) < self.radius

    def clearance(self, points: Floats) -> Floats:
        """Returns the points' distances from the border."""
        return abs(np.hypot(*(points - self.centre).T) - self.radius)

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


Shape = Polygon | Circle


def shape_of(region: Region, pixel_aspect: float) -> Shape:
    """Returns the geometry of a region that was drawn on pixels of this aspect."""
    points = np.array(region.polygon or region.centre) * (pixel_aspect, 1)
    return Circle(points, region.radius) if region.radius else Polygon(points)


def bounds_of(shape: Shape) -> Floats:
    """Returns the top left and the bottom right corner [2, 2] of a shape's box."""
    return np.array([shape.outline.min(0), shape.outline.max(0)])


def encloses_nothing(shape: Shape) -> bool:
    """Tells whether a polygon's corners lie on one line, or its outline is traced twice."""
    if isinstance(shape, Circle):
        return False
    (x, y), (next_x, next_y) = shape.corners.T, shape.outline[1:].T
    sides = np.column_stack([x, y, next_x, next_y])[(x != next_x) | (y != next_y)]
    return abs(x @ next_y - y @ next_x) < _ROUNDING or len(np.unique(sides, axis=0)) < len(sides)


def side_of(a: Floats, b: Floats, points: Floats) -> Floats:
    """Returns the points' distances from the line ab, positive to the right on the way to b."""
    x, y = (b - a) / (np.hypot(*(b - a)) or 1)
    sides = x * (points[:, 1] - a[1]) - y * (points[:, 0] - a[0])
    sides[abs(sides) < _ROUNDING] = 0
    return sides


def meetings(
    a: Floats, b: Floats, points: Floats, sides: Floats, steps: Ints
) -> tuple[Ints, Floats]:
    """Finds those of the steps across the line ab that meet it between a and b.

    Returns them, and the share of each that lies before the line.
    """
    shares = sides[steps] / (sides[steps] - sides[steps + 1])
    met = points[steps] + shares[:, None] * (points[steps + 1] - points[steps])
    between = abs((met - a) @ (b - a) / ((b - a) @ (b - a) or 1) - 0.5) <= 0.5 + _ROUNDING
    return steps[between], shares[between]
