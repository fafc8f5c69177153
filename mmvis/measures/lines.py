"""Counts each track's crossings of a line, in either direction."""

import numpy as np

from mmvis.base.groups import Floats, Ints
from mmvis.measures.paths import Paths
from mmvis.measures.tracks import Columns

_ROUNDING = 1e-9  # pixels, or shares of a line


def line_columns(paths: Paths, ends: Floats) -> dict[str, Columns]:
    """Returns the columns of per_line.csv for each direction, as it is seen on the screen.

    To touch the line and turn back is not to cross it.
    """
    width, height = abs(ends[1] - ends[0])
    if height >= width:
        names, (a, b) = ("leftward", "rightward"), ends[ends[:, 1].argsort()]
    else:
        names, (a, b) = ("downward", "upward"), ends[ends[:, 0].argsort()]
    sides = side_of(a, b, paths.points)
    (off,) = np.nonzero(sides)
    before, after = off[:-1], off[1:]
    changes = (sides[before] * sides[after] < 0) & (paths.owners[before] == paths.owners[after])
    steps, _ = meetings(a, b, paths.points, sides, after[changes] - 1)
    columns = {}
    for name, sign in zip(names, (1, -1), strict=True):
        these = steps[sides[steps + 1] * sign > 0]
        columns[name] = {
            "crossings": paths.total(these[paths.counted[these]]),
            "crossings_in_gaps": paths.total(these[paths.gaps[these]]),
            "bridged_crossings": paths.total(these[paths.bridged[these]]),
        }
    return columns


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
