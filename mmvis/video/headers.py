"""Reads what an image file says of itself, without decoding it."""

import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

Size = tuple[int, int]  # (width, height)

_SIDEWAYS = (5, 6, 7, 8)  # of EXIF's orientations
_WHITE_IS_ZERO, _PLANES, _SIGNED = 0, 2, 2  # values of TIFF's tags
_IMAGEJ_STACK = re.compile(r"ImageJ=.*\nimages=(?!1\n)")
_PNG, _PNG_BITS_AT = b"\x89PNG", 24

# JPEG's markers.
_START, _END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _EXIF, _SCAN = 0xFFC0, 0xFFE1, 0xFFDA


class Header(NamedTuple):
    """Holds an image file's size, and what kind of image it is."""

    size: Size  # once it is turned as its EXIF tag says
    high_bit_depth: bool  # Its values are not those of 0 to 255.
    several: bool  # It is a stack or an animation.
    unusual: bool = False  # It is a high-bit-depth TIFF of a layout that OpenCV misreads.


def read_header(path: Path) -> Header | None:
    """Returns a file's header, or None if it is unreadable. Pillow raises for a huge image."""
    with suppress(OSError, ValueError, SyntaxError, KeyError, struct.error):
        with path.open("rb") as file:
            start = file.read(32)
        return _tiff(path, start) if is_tiff(start) else _other(path, start)
    return None


def is_tiff(start: bytes) -> bool:
    """Tells by its first bytes whether a file is a TIFF."""
    return start[:4] in TiffImagePlugin.PREFIXES


def _tiff(path: Path, start: bytes) -> Header:
    """Reads a TIFF's tags, since Pillow does not open all the kinds that OpenCV decodes."""
    tags = TiffImagePlugin.ImageFileDirectory_v2(start[: 16 if start[2:3] == b"+" else 8])
    with path.open("rb") as file:

        def next_page() -> Size:
            file.seek(tags.next)
            tags.load(file)
            return tags[Tag.ImageWidth], tags[Tag.ImageLength]

        size = next_page()
        turned = tags.get(Tag.Orientation) in _SIDEWAYS
        bits, channels = max(tags.get(Tag.BitsPerSample, [1])), tags.get(Tag.SamplesPerPixel, 1)
        high_bit_depth = bits > 8 or _SIGNED in tags.get(Tag.SampleFormat, [])
        unusual = high_bit_depth and (
            channels == 2
            or (channels > 2 and tags.get(Tag.PlanarConfiguration) == _PLANES)
            or tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO
        )
        if tags.next:
            several = next_page() == size  # A smaller page is a thumbnail.
        else:  # ImageJ gives a large stack the tags of its first page alone.
            roomy = path.stat().st_size >= 2 * size[0] * size[1] * channels * bits // 8
            several = roomy and bool(_IMAGEJ_STACK.match(str(tags.get(Tag.ImageDescription))))
    return Header(size[::-1] if turned else size, high_bit_depth, several, unusual)


def _other(path: Path, start: bytes) -> Header:
    with Image.open(path) as image:
        # Pillow would decode a PNG to look for a tag behind the pixels, where none belongs.
        turned = Image.Image.getexif(image).get(Tag.Orientation) in _SIDEWAYS
        # Pillow's modes do not tell the depth of colour.
        if image.format == "PPM":
            values = image.width * image.height * len(image.getbands())
            high_bit_depth = path.stat().st_size > 2 * values
        else:
            high_bit_depth = start.startswith(_PNG) and start[_PNG_BITS_AT] > 8
        # A camera's JPEG may hold a preview or a depth map.
        several = not start.startswith(_START) and getattr(image, "is_animated", False)
        return Header(image.size[::-1] if turned else image.size, high_bit_depth, several)


def plain_jpeg_size(content: NDArray[np.uint8]) -> Size | None:
    """Returns the size of a whole baseline colour JPEG without EXIF data, and otherwise None.

    Pillow can tell too, but holds the interpreter lock for longer than a GPU takes to decode.
    """
    if content[:2].tobytes() + content[-2:].tobytes() != _START + _END:
        return None
    data, at = content.data, 2
    with suppress(struct.error):
        while True:
            marker, length, _, height, width, colours = struct.unpack_from(">HHBHHB", data, at)
            if marker == _BASELINE_FRAME:
                return (width, height) if colours == 3 else None
            if marker in (_EXIF, _SCAN) or marker < 0xFF00:
                break
            at += 2 + length
    return None
