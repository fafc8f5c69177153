"""Draws tracked objects over frames. Images are BGR uint8."""

import colorsys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.files import write_bytes

Image = NDArray[np.uint8]

_GOLDEN_RATIO = 0.618034  # Stepping the hue by this keeps any few tracks far apart.
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Mark(NamedTuple):
    track: int
    text: str
    box: Sequence[float]
    mask: NDArray[np.bool_]


def track_colour(track: int) -> tuple[int, ...]:
    return tuple(int(255 * x) for x in colorsys.hsv_to_rgb(track * _GOLDEN_RATIO % 1, 0.85, 1))


def draw(frame: Image, marks: Sequence[Mark]) -> Image:
    image = frame.copy()
    size = max(0.3, min(image.shape[:2]) / 900)
    line = max(1, round(2 * size))
    for mark in marks:
        image[mark.mask] = 0.4 * image[mark.mask] + 0.6 * np.array(track_colour(mark.track))
    for mark in marks:
        x1, y1, x2, y2 = (round(value) for value in mark.box)
        colour = track_colour(mark.track)
        cv2.rectangle(image, (x1, y1), (x2 - 1, y2 - 1), colour, line)
        (width, height), below = cv2.getTextSize(mark.text, _FONT, size, line)
        x, y = max(min(x1, image.shape[1] - width), 0), max(y1 - below, height)
        cv2.rectangle(image, (x, y - height), (x + width, y + below), (0, 0, 0), cv2.FILLED)
        cv2.putText(image, mark.text, (x, y), _FONT, size, colour, line, cv2.LINE_AA)
    return image


def contact_sheet(rows: Iterable[Sequence[Image]], height: int = 192) -> Image:
    """Each row's images side by side, scaled to one height."""

    def cell(image: Image) -> NDArray[np.generic]:
        width = max(round(image.shape[1] * height / image.shape[0]), 1)
        return np.pad(cv2.resize(image, (width, height)), ((1, 1), (1, 1), (0, 0)))

    strips = [np.hstack([cell(image) for image in row]) for row in rows]
    widest = max(strip.shape[1] for strip in strips)
    padded = [np.pad(strip, ((0, 0), (0, widest - strip.shape[1]), (0, 0))) for strip in strips]
    return np.vstack(padded).astype(np.uint8)


def save_image(path: Path, image: Image) -> None:
    write_bytes(path, cv2.imencode(path.suffix, image)[1].tobytes())
