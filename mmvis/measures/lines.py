"""Counts each track's crossings of a line, in either direction."""

import numpy as np

from mmvis.base.groups import Floats
from mmvis.measures.geometry import meetings, side_of
from mmvis.measures.paths import Paths
from mmvis.measures.timeline import Cells, Columns


def line_columns(paths: Paths, points: Floats, cells: Cells, ends: Floats) -> dict[str, Columns]:
    """Returns the columns of per_line.csv for each direction, as it is seen on the screen.

    A track crosses if it goes from further than its noise on one side to further on the other.
    """
    width, height = abs(ends[1] - ends[0])
    if height >= width:
        names, (a, b) = ("leftward", "rightward"), ends[ends[:, 1].argsort()]
    else:
        names, (a, b) = ("downward", "upward"), ends[ends[:, 0].argsort()]
    sides = side_of(a, b, points)
    (clear,) = np.nonzero(abs(sides) > paths.noise[paths.owners])
    before, after = clear[:-1], clear[1:]
    changes = (sides[before] * sides[after] < 0) & (paths.owners[before] == paths.owners[after])
    (switches,) = np.nonzero(np.diff(np.sign(sides)))
    last = switches[switches.searchsorted(after[changes]) - 1]
    steps, shares = meetings(a, b, points, sides, last)
    columns = {}
    for name, sign in zip(names, (1, -1), strict=True):
        these = sides[steps + 1] * sign > 0
        kinds = {
            "crossings": paths.counted,
            "crossings_in_gaps": paths.gaps,
            "bridged_crossings": paths.bridged,
        }
        columns[name] = {
            k: cells.count((steps + shares)[these & x[steps]]) for k, x in kinds.items()
        }
    return columns
