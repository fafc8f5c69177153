"""Makes masks for all the boxes and points of one frame, no two of which share a pixel."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.formats.prompts import Box, Point, Prompt, box_around
from mmvis.masks import rle
from mmvis.prompts.protocol import Answer, Bitmap, Hint, Promptable
from mmvis.video.frames import Frame

SMALL = 1 / 16  # of the frame's long side. A crop is chosen to make an object at least so long.
THIN = 1 / 12  # of that side. A thinner box has few of the model's pixels across it.
LEAST_CROP = 256  # pixels, at which the model's masks are as fine as the frame
UNSURE = 0.5  # A click that the model is less sure of may be on something too small for it to see.
MOST_OFF = 3  # negative clicks. With 13, the masks of 14 fish fell apart.
SPECK = 0.05  # of a mask's largest part
_FAVOUR = 0.25  # the power of its area by which a mask's claim to a pixel is divided
_AT_ONCE = 16  # masks of a whole frame


class Outline(NamedTuple):
    """Holds an object's mask, and the model's confidence in it."""

    mask: rle.Boundaries
    confidence: float


class _Window(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def pixels(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def holds(self, box: Box) -> bool:
        x1, y1, x2, y2 = box
        return self.left <= x1 and self.top <= y1 and x2 <= self.right and y2 <= self.bottom


class _Patch(NamedTuple):
    """Holds a mask within its tight box."""

    window: _Window
    mask: Bitmap
    confidence: float
    strength: NDArray[np.uint8]

    def covers(self, point: Point) -> bool:
        x, y = math.floor(point[0]) - self.window.left, math.floor(point[1]) - self.window.top
        return 0 <= y < self.mask.shape[0] and 0 <= x < self.mask.shape[1] and self.mask[y, x]


def outline(
    model: Promptable[Any], frame: Frame, prompts: Mapping[int, Prompt], taken: Bitmap
) -> dict[int, Outline]:
    """Returns an outline for each prompt of a frame.

    The pixels that are `taken` go to no object. One that gets no pixel has no outline.
    """
    whole = _Window(0, 0, frame.shape[1], frame.shape[0])
    # A click does not tell its object's size, so it is first tried on the whole frame.
    small = {key: box for key, (box, _) in prompts.items() if box and _is_thin(box, whole)}
    patches = _ask(model, frame, whole, prompts, [key for key in prompts if key not in small])
    for key, (box, points) in prompts.items():
        if not box:
            patch, around = patches.get(key), box_around(points)
            if not patch or patch.confidence < UNSURE or not patch.covers(points[0]):
                small |= {key: around} if _is_small(around, whole) else {}
            elif _is_small(both := _union(patch.window, around), whole):
                small[key] = both
    for window, keys in _crops(small, whole):
        for key, patch in _ask(model, frame, window, prompts, keys).items():
            if prompts[key].box or _is_better(patch, patches.get(key), window, whole):
                patches[key] = patch
    owners, keys = _share_out(patches, prompts, taken)
    return {
        keys[id_ - 1]: Outline(mask, patches[keys[id_ - 1]].confidence)
        for id_, mask in rle.from_ids(owners).items()
    }


def _union(first: Box, second: Box) -> Box:
    return box_around([first[:2], first[2:], second[:2], second[2:]])


def _sides(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def _is_small(box: Box, whole: _Window) -> bool:
    """Tells whether a box needs a crop. In a small frame none does, as it would gain little."""
    return max(whole) >= 2 * LEAST_CROP and max(_sides(box)) < SMALL * max(whole)


def _is_thin(box: Box, whole: _Window) -> bool:
    """Tells whether a box is thin, and short enough for the largest crop: half of the frame."""
    (thickness, length), longest = sorted(_sides(box)), max(whole)
    return longest >= 2 * LEAST_CROP and thickness < THIN * longest and length < longest / 3


def _crop_side(box: Box, whole: _Window) -> int:
    return round(min(max(max(_sides(box)) / SMALL, LEAST_CROP), max(whole) / 2))


def _crops(boxes: Mapping[int, Box], whole: _Window) -> Iterator[tuple[_Window, list[int]]]:
    """Yields crops, each with the objects that it holds.

    Each crop costs as much as a frame, so it is placed to hold many objects.
    """
    sides = {key: _crop_side(box, whole) for key, box in boxes.items()}
    pending = sorted(boxes, key=sides.__getitem__)
    while pending:
        side, (x1, y1, x2, y2) = sides[pending[0]], boxes[pending[0]]
        width, height = min(side, whole.right), min(side, whole.bottom)
        choices = []
        for across, down in product((0.5, 0.2, 0.8), repeat=2):
            left = round(min(max((x1 + x2) / 2 - across * width, 0), whole.right - width))
            top = round(min(max((y1 + y2) / 2 - down * height, 0), whole.bottom - height))
            window = _Window(left, top, left + width, top + height)
            inner = _inner(window, whole, side // 8)
            choices.append((window, [key for key in pending if inner.holds(boxes[key])]))
        window, keys = max(choices, key=lambda choice: (pending[0] in choice[1], len(choice[1])))
        keys = [*{pending[0]: None} | dict.fromkeys(keys)]
        yield window, keys
        pending = [key for key in pending if key not in keys]


def _inner(window: _Window, whole: _Window, margin: int) -> _Window:
    """Returns a window less a margin at each edge that is not the frame's."""
    moves = margin, margin, -margin, -margin
    sides = zip(window, whole, moves, strict=True)
    return _Window(*(side + move * (side != limit) for side, limit, move in sides))


def _is_better(patch: _Patch, earlier: _Patch | None, window: _Window, whole: _Window) -> bool:
    """Tells whether to take a click's mask from its crop. One at the edge may be cut off."""
    if not _inner(window, whole, 2).holds(patch.window):
        return False
    return not earlier or patch.confidence >= min(earlier.confidence, UNSURE)


def _ask(
    model: Promptable[Any],
    frame: Frame,
    window: _Window,
    prompts: Mapping[int, Prompt],
    keys: list[int],
) -> dict[int, _Patch]:
    """Returns the masks of these objects within a window.

    A mask that covers another object's point is asked for again, with more negative clicks.
    """
    encoded = model.encode(frame[window.pixels]) if keys else None
    others = {key: _others(key, prompts, window) for key in keys}

    def answers(keys: list[int], count: int) -> Iterator[tuple[int, _Patch]]:
        for batch in (keys[at : at + _AT_ONCE] for at in range(0, len(keys), _AT_ONCE)):
            hints = [_hint(prompts[key], others[key][:count], window) for key in batch]
            for key, hint, answer in zip(
                batch, hints, _segment(model, encoded, hints), strict=True
            ):
                if patch := _tidied(answer, hint, window):
                    yield key, patch

    patches = dict(answers(keys, 1))
    merged = [key for key, patch in patches.items() if any(map(patch.covers, others[key]))]
    return patches | dict(answers([key for key in merged if len(others[key]) > 1], MOST_OFF))


def _segment(model: Promptable[Any], encoded: object, hints: list[Hint]) -> list[Answer]:
    """Returns the model's answer to each hint.

    A box's mask gets a little better when the model is shown it, cut to the box.
    """
    answers = model.segment(encoded, hints)
    again = {
        at: hint._replace(mask=_cut(answers[at].mask, hint.box))
        for at, hint in enumerate(hints)
        if hint.box
    }
    for at, answer in zip(again, model.segment(encoded, [*again.values()]), strict=True):
        answers[at] = answer
    return answers


def _cut(mask: Bitmap, box: Box) -> Bitmap:
    pixels = _Window(*map(math.floor, box[:2]), *map(math.ceil, box[2:])).pixels
    inside = np.zeros_like(mask)
    inside[pixels] = mask[pixels]
    return inside


def _others(key: int, prompts: Mapping[int, Prompt], window: _Window) -> list[Point]:
    """Returns the nearest points of other objects, but none outside the object's box."""
    box, clicks = prompts[key]
    x1, y1, x2, y2 = box or window
    points = [point for other in prompts if other != key for point in prompts[other].points]
    points = [(x, y) for x, y in points if x1 <= x <= x2 and y1 <= y <= y2]
    middle = np.mean(clicks or [(x1, y1), (x2, y2)], axis=0).tolist()
    return sorted(points, key=lambda point: math.dist(point, middle))[:MOST_OFF]


def _hint(prompt: Prompt, off: list[Point], window: _Window) -> Hint:
    def moved(*points: Point) -> tuple[Point, ...]:
        return tuple((x - window.left, y - window.top) for x, y in points)

    box = prompt.box and box_around(moved(prompt.box[:2], prompt.box[2:]))
    return Hint(box, moved(*prompt.points), moved(*off))


def _tidied(answer: Answer, hint: Hint, window: _Window) -> _Patch | None:
    """Returns an answer's mask, cut to its box and rid of specks, or None if it is empty."""
    mask = _cut(answer.mask, hint.box) if hint.box else answer.mask
    count, parts, measures, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if count == 1:
        return None
    areas = measures[:, cv2.CC_STAT_AREA] * (np.arange(count) > 0)
    kept = areas >= SPECK * areas.max()
    corners, sizes = measures[kept, :2], measures[kept, 2:4]
    tight = _Window(*corners.min(axis=0).tolist(), *(corners + sizes).max(axis=0).tolist())
    placed = _Window(*np.add(tight, window[:2] * 2).tolist())
    strength = mask.view(np.uint8) if answer.strength is None else answer.strength
    return _Patch(
        placed, kept[parts[tight.pixels]], answer.confidence, strength[tight.pixels].copy()
    )


def _share_out(
    patches: Mapping[int, _Patch], prompts: Mapping[int, Prompt], taken: Bitmap
) -> tuple[NDArray[np.int32], list[int]]:
    """Returns each pixel's owner, as a place from 1 in the list of objects, and that list.

    Of two objects with points, the nearer wins. Of two with only boxes, the stronger claim does,
    and the smaller is favoured, as a rider on a horse. Otherwise the smaller wins.
    """
    keys = sorted(patches, key=lambda key: np.count_nonzero(patches[key].mask))
    owners = np.zeros(taken.shape, np.int32)
    nearest = np.where(taken, np.float32(-np.inf), np.float32(np.inf))  # A box's claim is negative.
    for id_, key in enumerate(keys, 1):
        (window, mask, _, strength), points = patches[key], prompts[key].points
        owner, best = owners[window.pixels], nearest[window.pixels]
        rows, columns = (axis + 0.5 for axis in np.ogrid[window.pixels])
        claim = strength / np.float32(-(np.count_nonzero(mask) ** _FAVOUR))
        distance = np.full(mask.shape, np.inf, np.float32) if points else claim
        for x, y in points:
            np.minimum(distance, np.hypot(columns - x, rows - y), out=distance)
        won = mask & (distance < best) & (bool(points) | (best < 0) | np.isinf(best))
        owner[won], best[won] = id_, distance[won]
    return owners, keys
