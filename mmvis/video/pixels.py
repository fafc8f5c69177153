"""Turns a frame as FFmpeg decodes it into pixels, the way up that a player shows them."""

import struct
from typing import Any, NamedTuple

import cv2
import numpy as np

from mmvis.video.depth import Pixels

# FFmpeg's numbers for ways of coding colour, and for the use of all 256 levels.
_CONVERTIBLE, _YCGCO, FULL_RANGE = (0, 1, 2, 4, 5, 6, 7, 9), 8, 2
_YCGCO_TO_BGR = np.array([[1, -1, -1], [1, 1, 0], [1, -1, 1]], np.float32)
_DISPLAY_BITS = 10  # Video of up to this depth is made for viewing, and fills its range.


class Orientation(NamedTuple):
    """Lists the steps that make a stored frame upright, in their order."""

    transposed: bool = False
    mirrored: bool = False  # left for right
    flipped: bool = False  # top for bottom

    @classmethod
    def of(cls, frame: Any) -> "Orientation":
        """Returns the orientation that is nearest to a frame's display matrix.

        That matrix takes (x, y) to (ax + cy, bx + dy).
        """
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def apply(self, image: Pixels) -> Pixels:
        """Returns the image turned upright."""
        image = cv2.transpose(image) if self.transposed else image
        image = cv2.flip(image, 1) if self.mirrored else image
        return np.ascontiguousarray(cv2.flip(image, 0) if self.flipped else image)


def has_known_colours(frame: Any) -> bool:
    """Tells whether a frame's colour space can be converted to BGR."""
    return frame.colorspace in (*_CONVERTIBLE, _YCGCO)


def pixels_of(frame: Any) -> Pixels:
    """Returns a frame's pixels, with 8 bits a value unless it has a high bit depth.

    Unknown colours are read as BT.601's.
    """
    layout = frame.format
    bits = layout.components[0].bits
    if bits > _DISPLAY_BITS and layout.name.startswith(("gray", "gbrpf32")):
        values = frame.to_ndarray()  # as they are: a conversion would cut floats off at 0 and 1
        return values if values.ndim == 2 else values[..., ::-1]
    if bits > _DISPLAY_BITS:
        return _converted(frame, "bgr48le")
    if frame.colorspace == _YCGCO and layout.name.startswith("yuv"):
        return _from_ycgco(frame)
    return _converted(frame, "bgr24")


def _converted(frame: Any, layout: str) -> Pixels:
    assumed = None if frame.colorspace in _CONVERTIBLE else "ITU601"
    spaces = {"src_colorspace": assumed, "dst_colorspace": assumed}
    return frame.reformat(format=layout, threads=1, **spaces).to_ndarray()


def _from_ycgco(frame: Any) -> Pixels:
    """Converts YCgCo to BGR by ITU-T H.273, since FFmpeg's scaler refuses it."""
    planes = np.dstack(list(_converted(frame, "yuv444p"))).astype(np.float32)
    colours = cv2.transform(planes - np.array([0, 128, 128], np.float32), _YCGCO_TO_BGR)
    if frame.color_range != FULL_RANGE:
        colours = (colours - 16) * (255 / 219)
    return colours.round().clip(0, 255).astype(np.uint8)
