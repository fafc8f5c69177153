"""Measures rows of figures beside their peers and floors, and sets them out as one table."""

import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

Figures = Mapping[str, float]  # The first is the table's, and any others are notes to it.
Measure = Callable[[], Figures]
Cells = dict[tuple[str, str], Figures | None]  # by title and column; None if it failed


class Row(NamedTuple):
    title: str
    mmvis: Measure
    peer: Measure | None = None
    floor: Measure | None = None
    profiles: bool = False  # whether the floor needs a profiler


COLUMNS = ("mmvis", "peer", "floor")


def fill(rows: Sequence[Row], runs: int) -> Cells:
    """mmvis gets the median of `runs`, and peers and floors one run each.

    A row is done as a whole, but a profiler comes last: it slows down whatever runs after it.
    """
    cells: Cells = {}
    places = sorted(product(rows, COLUMNS), key=lambda x: x[0].profiles and x[1] == "floor")
    for row, column in places:
        if measure := getattr(row, column):
            count = runs if column == "mmvis" else 1
            cells[row.title, column] = _median(measure, count, f"{row.title}, {column}")
    return cells


def render(rows: Sequence[Row], cells: Cells) -> str:
    width = max(len(row.title) for row in rows)
    lines, notes = [" " * width + "".join(f"{column:>10}" for column in COLUMNS)], []
    for row in rows:
        line = row.title.ljust(width)
        for column in COLUMNS:
            figures = cells.get((row.title, column), {})
            numbers = ["failed"] if figures is None else [*map(_number, figures.values())]
            line += "".join(numbers[:1]).rjust(10)
            if others := [*zip(figures or (), numbers, strict=False)][1:]:
                notes += ["", f"{row.title}, {column}:", *(f"{x:>10}  {of}" for of, x in others)]
        lines.append(line.rstrip())
    return "\n".join(lines + notes)


def _median(measure: Measure, runs: int, name: str) -> Figures | None:
    """Each run shows on stderr at once, so that a time limit loses none."""
    found = []
    for _ in range(runs):
        start = time.perf_counter()
        try:
            found.append(measure())
        except (Exception, SystemExit):
            print(f"{name} failed:\n{traceback.format_exc()}", file=sys.stderr)
            return None
        figures, seconds = " ".join(map(_number, found[-1].values())), time.perf_counter() - start
        print(f"{name}: {figures}, in {seconds:.0f} s", file=sys.stderr)
    # The notes are those of the middle run, so that parts add up to their whole.
    first = next(iter(found[0]), None)
    return sorted(found, key=lambda x: x[first])[runs // 2] if first else {}


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 2}f}"
