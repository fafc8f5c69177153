"""Turns the shapes of CVAT's tracks into masks and prompts."""

from xml.etree.ElementTree import Element

import numpy as np

from mmvis.base import limits
from mmvis.formats.clips import Shape, whole_number
from mmvis.formats.outlines import ellipse, placed
from mmvis.formats.prompts import Point, Prompt, box_around
from mmvis.masks import rle
from mmvis.video.frames import Size


def shapes_of(track: Element) -> list[Element]:
    """Returns a track's shapes, without its attributes."""
    return [shape for shape in track if "frame" in shape.attrib]


def is_outside(shape: Element) -> bool:
    """Tells whether a shape marks its object as absent."""
    return shape.get("outside", "0").lower() in ("1", "1.0", "true")


def shape_of(shape: Element, size: Size) -> Shape:
    """Returns the mask of a polygon, an ellipse or a painted mask, or a box's or points' prompt.

    A box may be turned about its centre. A skeleton holds a shape for each of its points.
    """
    if shape.tag == "mask":
        return _boxed_mask(shape, size)
    if shape.tag == "ellipse":
        cx, cy, rx, ry = (float(shape.get(name, "")) for name in ("cx", "cy", "rx", "ry"))
        return ellipse((cx, cy), (rx, ry), float(shape.get("rotation", 0)), size)
    if shape.tag == "polygon":
        return rle.from_polygons([_numbers(shape.get("points", "").replace(";", ","))], *size[::-1])
    if shape.tag == "box":
        x1, y1, x2, y2 = (float(shape.get(name, "")) for name in ("xtl", "ytl", "xbr", "ybr"))
        corners = np.array([x1, y1, x2, y1, x2, y2, x1, y2]).view(np.complex128)
        if degrees := float(shape.get("rotation", 0)):
            corners = (corners - corners.mean()) * np.exp(1j * np.radians(degrees)) + corners.mean()
        return Prompt(box_around(corners.view(np.float64).reshape(4, 2).tolist()))
    parts = [part for part in shape.iter("points") if not is_outside(part)]
    points = tuple(point for part in parts for point in _points(part))
    return Prompt(points=points) if points else None


def _points(shape: Element) -> list[Point]:
    numbers = _numbers(shape.get("points", "").replace(";", ","))
    if len(numbers) % 2:
        raise ValueError("its points are no pairs of x and y")
    return [*zip(numbers[::2], numbers[1::2], strict=True)]


def _boxed_mask(shape: Element, size: Size) -> rle.Boundaries:
    """Returns a painted mask.

    Its runs go row by row inside a box, which may stick out of the frame.
    """
    names = ("left", "top", "width", "height")
    left, top, width, height = (whole_number(shape.get(name), name) for name in names)
    runs = _numbers(shape.get("rle", ""))
    if sum(runs) == (width + 1) * (height + 1):  # Early versions stated each side one pixel short.
        width, height = width + 1, height + 1
    limits.require_frame_size(width, height)
    if not all(0 <= run <= width * height and run.is_integer() for run in runs):
        raise ValueError("the mask's runs are not counts of pixels")
    if sum(runs) != width * height:
        raise ValueError(f"the mask's runs do not add up to its box of {width}x{height} pixels")
    box = rle.to_bitmap(rle.from_counts([*map(int, runs)], width, height), width, height).T
    return placed(box, left, top, size)


def _numbers(text: str) -> list[float]:
    if len(text) > limits.MASK_BYTES:
        raise ValueError(f"the mask takes over {limits.MASK_BYTES >> 20} MiB")
    return [float(number) for number in text.split(",") if number.strip()]
