"""Hands frames on as most decoders leave them: 8-bit Y'CbCr, with a colour for every 2x2 pixels.

That is half the bytes of BGR, and a GPU converts a whole batch of them at once.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from mmvis.video.pixels import FULL_RANGE

# The shares of red and blue in Y', by FFmpeg's number for the standard. 2 means that none is named.
_BT601, _BT709 = (0.299, 0.114), (0.2126, 0.0722)
_SHARES = {1: _BT709, 2: _BT601, 5: _BT601, 6: _BT601}


class Colours(NamedTuple):
    """Holds the coefficients that convert Y'CbCr to BGR, with Cb and Cr counted from 128."""

    black: float  # as a value of Y'
    gain: float  # of Y' above that
    cb_to_blue: float
    cb_to_green: float
    cr_to_green: float
    cr_to_red: float


class Coding(NamedTuple):
    """Describes how a frame's three planes make its picture."""

    size: tuple[int, int]  # the width and the height
    colours: Colours

    def holds_for(self, frame: Any) -> bool:
        """Tells whether a frame that was decoded on any device has this size and these colours."""
        return (frame.width, frame.height) == self.size and _colours_of(frame) == self.colours


class Planes(NamedTuple):
    """Holds a frame's three planes."""

    arrays: list[NDArray[np.uint8]]  # Y', Cb and Cr, in the decoder's own memory
    coding: Coding


def planes_of(frame: Any) -> Planes | None:
    """Returns a decoded frame's planes, or None if it is coded otherwise or has an odd side."""
    size, colours = (frame.width, frame.height), _colours_of(frame)
    if frame.format.name not in ("yuv420p", "yuvj420p") or not colours or any(x % 2 for x in size):
        return None
    planes = frame.planes
    if any(plane.line_size < 0 for plane in planes):  # It is stored from the bottom up.
        return None
    arrays = [np.ndarray((x.height, x.width), np.uint8, x, 0, (x.line_size, 1)) for x in planes]
    return Planes(arrays, Coding(size, colours))


def pack(frames: Sequence[Planes], out: NDArray[np.uint8]) -> None:
    """Fills a flat array with every frame's Y', then every Cb, and then every Cr."""
    start = 0
    for arrays in zip(*(frame.arrays for frame in frames), strict=True):
        end = start + len(arrays) * arrays[0].size
        cv2.vconcat(arrays, out[start:end].reshape(-1, arrays[0].shape[1]))
        start = end


def _colours_of(frame: Any) -> Colours | None:
    is_full = frame.color_range == FULL_RANGE or frame.format.name == "yuvj420p"
    return _colours(*shares, is_full) if (shares := _SHARES.get(frame.colorspace)) else None


@cache
def _colours(red: float, blue: float, is_full: bool) -> Colours:
    black, gain, spread = (0.0, 1.0, 2.0) if is_full else (16.0, 255 / 219, 2 * 255 / 224)
    to_blue, to_red, green = spread * (1 - blue), spread * (1 - red), 1 - red - blue
    return Colours(black, gain, to_blue, -to_blue * blue / green, -to_red * red / green, to_red)
