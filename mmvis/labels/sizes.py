"""Measures how large labelled objects are to a network, and finds an input size that suits them.

An object's *side* is the root of its area. *Bounds* limit a frame's long side and its short side.
"""

import logging
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mmvis.base.errors import MmvisError, counted, listing
from mmvis.labels.annotations import Annotations, Track, Video

log = logging.getLogger(__name__)

Bounds = tuple[int, int]

USUAL_BOUNDS = 640, 360  # of finetune's recipes
GOOD_SIDE = 32  # input pixels: the smallest anchor, and two of a ViT's patches
LEAST_SIDE = 8  # two cells of either's finest map
MOST_ZOOM = 2  # Enlarging a frame adds no detail, but it gives an object more cells.
MOST_PIXELS = 1920 * 1080
_WORTH_GROWING = 1.15
_MOST_SIZE = 8192
_SMALL_MODEL_SIDE, _LEAST_LONG_SIDE = 14, 384  # input pixels of an object, and of a frame


def bounds_of(size: object) -> Bounds:
    """Returns the bounds for a long side, or for both sides as numbers or as in "1280x720"."""
    sides = [*map(str, size)] if isinstance(size, tuple | list) else str(size).lower().split("x")
    if len(sides) in (1, 2) and all(x.isdecimal() and 32 <= int(x) <= _MOST_SIZE for x in sides):
        return max(map(int, sides)), min(map(int, sides))
    raise MmvisError(
        f"Cannot use the size {size!r}. Give a long side, as 1280, or both sides, as 1280x720, "
        f"each from 32 to {_MOST_SIZE}."
    )


def zoom_of(video: Video, bounds: Bounds) -> float:
    """Returns the factor by which a video's frames are scaled to fit the bounds."""
    sides = video.width, video.height
    return min(bounds[0] / max(sides), bounds[1] / min(sides))


def largest_input(labels: Annotations, bounds: Bounds) -> tuple[int, int]:
    """Returns the width and height of the largest frame, once scaled to the bounds."""
    sizes = {
        (round(video.width * zoom), round(video.height * zoom))
        for video in labels.videos
        for zoom in [zoom_of(video, bounds)]
    }
    return max(sizes, key=lambda size: (size[0] * size[1], size), default=bounds)


def small_side(labels: Annotations, bounds: Bounds, share: float = 0.25) -> float:
    """Returns the side, in input pixels, that this share of the masks fall below."""
    sides = [sides * zoom_of(video, bounds) for video, _, sides in _objects(labels)]
    return float(np.quantile(np.concatenate(sides), share)) if sides else np.inf


def fitted_bounds(labels: Annotations, bounds: Bounds) -> Bounds:
    """Returns these bounds, or larger ones if the objects need them."""
    if (wanted := GOOD_SIDE / small_side(labels, bounds)) < _WORTH_GROWING:
        return bounds
    zoom = np.median([zoom_of(video, bounds) for video, *_ in _objects(labels)])
    room = np.sqrt(MOST_PIXELS / np.prod(largest_input(labels, bounds)))
    growth = float(min(wanted, MOST_ZOOM / zoom, room))
    return scaled(bounds, growth) if growth >= _WORTH_GROWING else bounds


def least_bounds(labels: Annotations) -> Bounds:
    """Returns the smallest bounds at which the small model still makes the objects out."""
    frame = max(((x.width, x.height) for x in labels.videos), key=math.prod)
    bounds = max(frame), min(frame)
    smallest = min(small_side(labels, bounds), 1.5 * small_side(labels, bounds, 0.05))
    wanted = max(_SMALL_MODEL_SIDE / smallest, min(_LEAST_LONG_SIDE / bounds[0], 1))
    room = max(math.sqrt(MOST_PIXELS / math.prod(bounds)), 1)
    return scaled(bounds, min(wanted, MOST_ZOOM, room))


def longest_side(labels: Annotations, bounds: Bounds) -> float:
    """Returns the length, in input pixels, that nine in ten of the objects' boxes stay within."""
    sides = [x.visible_boxes[:, 2:].max(1) * zoom_of(y, bounds) for y, x, _ in _objects(labels)]
    return float(np.quantile(np.concatenate(sides), 0.9)) if sides else 0.0


def scaled(bounds: Bounds, factor: float) -> Bounds:
    """Returns the bounds times a factor, in whole pixels."""
    return max(round(bounds[0] * factor), 1), max(round(bounds[1] * factor), 1)


def warn_of_small_objects(labels: Annotations, bounds: Bounds) -> None:
    """Warns of objects that are too small to be seen in every frame."""
    objects = [*_objects(labels)]
    names = [
        f"{track.shown_id} of {video.name}"
        for video, track, sides in objects
        if sides.max() * zoom_of(video, bounds) < LEAST_SIDE
    ]
    if names:
        log.warning(
            "%d of %s too small to be seen: %s. In finetune's input of up to %dx%d, "
            "each covers less than %dx%d pixels. Give finetune a larger --size, or film closer.",
            *(len(names), counted(len(objects), "object is", "objects are"), listing(names)),
            *(*largest_input(labels, bounds), LEAST_SIDE, LEAST_SIDE),
        )


def _objects(labels: Annotations) -> Iterator[tuple[Video, Track, NDArray[np.float64]]]:
    """Yields each object with its video, and with its sides in the frames that show it."""
    for video in labels.videos:
        for track in video.tracks:
            if not track.crowd and (track.areas > 0).any():
                yield video, track, np.sqrt(track.areas[track.areas > 0])
