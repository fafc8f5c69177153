"""Finds the frames in which a model's mask has probably gone wrong.

Arrays are [objects, frames], or [objects, frames - 1] for changes from one frame to the next.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmvis.base.groups import Flags
from mmvis.editor.rows import MaskOrigin, Rows, by_hand, by_tracking, present

CONTEXT = 32  # frames on each side that a flag may depend on
_SIZE_STEP = 1.5  # times the area in the neighbouring frame
_SIZE_DRIFT = 1.8  # times the usual area
_JUMP = 0.5  # of the box's diagonal, beyond where its earlier motion led
_MERGED = 0.5  # of the smaller box, inside the other


def find_flags(rows: Rows, known: Flags) -> dict[str, Flags]:
    """Returns the flagged rows of each kind. `known` marks the rows that exist; others are 0."""
    seen = present(rows) & known
    by_model = known & ~by_hand(rows)
    return {kind: find(rows, known, seen) & by_model for kind, find in _FINDERS.items()}


def _vanishing(rows: Rows, known: Flags, seen: Flags) -> Flags:
    """Flags the frames on both sides of an object's vanishing or appearing.

    A missing row means "not found" after tracking, but only "not visited" after propagation.
    """
    tracked = known & by_tracking(rows)
    missed = known & ~seen & ~by_hand(rows)
    ends = (tracked[:, 1:] & ~known[:, :-1]) | (tracked[:, :-1] & ~known[:, 1:])
    return _on_both(ends | (seen[:, 1:] & missed[:, :-1]) | (seen[:, :-1] & missed[:, 1:]))


def _merging(rows: Rows, _: Flags, seen: Flags) -> Flags:
    """Flags the objects whose boxes lie largely in one another."""
    x1, y1, x2, y2 = np.ascontiguousarray(np.moveaxis(rows["box"], -1, 0))
    areas, marks = (x2 - x1) * (y2 - y1), np.zeros_like(seen)
    for one in range(len(rows) - 1):
        rest = slice(one + 1, None)
        width = np.minimum(x2[one], x2[rest]) - np.maximum(x1[one], x1[rest])
        height = np.minimum(y2[one], y2[rest]) - np.maximum(y1[one], y1[rest])
        merged = (width > 0) & (width * height > _MERGED * np.minimum(areas[one], areas[rest]))
        marks[one] |= merged.any(0)
        marks[rest] |= merged
    return marks & seen


def _jumping(rows: Rows, _: Flags, seen: Flags) -> Flags:
    """Flags the long moves that the moves before and after them do not explain."""
    both = seen[:, 1:] & seen[:, :-1]
    x, y = np.moveaxis(rows["centre"], -1, 0)
    moves = np.where(both, np.diff(x + 1j * y), 0)
    before, after = (np.pad(moves, ((0, 0), (1, 1)))[:, part] for part in np.s_[:-2, 2:])
    surprise = np.minimum.reduce([abs(moves), abs(moves - before), abs(moves - after)])
    x1, y1, x2, y2 = np.moveaxis(rows["box"], -1, 0)
    lengths = np.hypot(x2 - x1, y2 - y1)
    return _after(both & (surprise > _JUMP * np.minimum(lengths[:, 1:], lengths[:, :-1])), rows)


def _resizing(rows: Rows, _: Flags, seen: Flags) -> Flags:
    """Flags the areas that change at once, or drift from the median of the frames around."""
    sizes = np.where(seen, np.log(np.maximum(rows["area"], 1), dtype=np.float32), np.nan)
    padded = np.pad(sizes, ((0, 0), (CONTEXT, CONTEXT)), constant_values=np.nan)
    around = np.sort(sliding_window_view(padded, 2 * CONTEXT + 1, 1)[..., :: CONTEXT // 4])
    middle = (~np.isnan(around)).sum(-1, keepdims=True) // 2  # NaN is sorted last.
    usual = np.take_along_axis(around, middle, -1)[..., 0]
    sudden = _after(abs(np.diff(sizes)) > np.log(_SIZE_STEP), rows)
    return sudden | (abs(sizes - usual) > np.log(_SIZE_DRIFT))


def _joining(rows: Rows, known: Flags, _: Flags) -> Flags:
    """Flags the joins that `track --count` was in doubt of."""
    return known & (rows["origin"] == MaskOrigin.JOINED)


def _after(changes: Flags, rows: Rows) -> Flags:
    """Flags the frame after each change, from which a swap would correct it.

    If the user has set that frame by hand, the frame before it is flagged too.
    """
    is_by_hand = by_hand(rows)[:, 1:]
    return np.pad(changes, ((0, 0), (1, 0))) | np.pad(changes & is_by_hand, ((0, 0), (0, 1)))


def _on_both(changes: Flags) -> Flags:
    return np.pad(changes, ((0, 0), (1, 0))) | np.pad(changes, ((0, 0), (0, 1)))


# page/words.js says what each kind means to the user.
_FINDERS: dict[str, Callable[[Rows, Flags, Flags], Flags]] = {
    "join": _joining,
    "vanish": _vanishing,
    "merge": _merging,
    "jump": _jumping,
    "size": _resizing,
}
KINDS = frozenset(_FINDERS)
