"""Reads the file of zones, lines and calibration, which docs/measuring.md describes.

Points are (x, y) in the frame's pixels, as in tracks.csv.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec import Meta

from mmvis.base.errors import MmvisError, require_version
from mmvis.base.files import Versioned, read_utf8

VERSION = 1
ZONES_FILE = "zones.json"  # in a folder of tracks

Coordinate = Annotated[float, Meta(ge=-1e6, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Name = Annotated[str, Meta(min_length=1)]
Point = tuple[Coordinate, Coordinate]


class _Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    pass


class Zone(_Part, frozen=True):
    """Describes a named region of the frame, as a polygon or a circle."""

    name: Name
    polygon: Annotated[list[Point], Meta(min_length=3, max_length=1000)] | None = None
    centre: Point | None = None
    radius: Positive | None = None  # along the y axis, which matters if pixels are not square

    def __post_init__(self) -> None:
        given = self.polygon is not None, self.centre is not None, self.radius is not None
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError(f"the zone {self.name!r} needs a polygon, or a centre and a radius")
        if self.polygon and _crosses_itself(self.polygon):
            raise ValueError(f"the outline of {self.name!r} crosses itself; list corners in turn")


class Line(_Part, frozen=True):
    """Describes a named line between two points, whose crossings are counted."""

    name: Name
    points: tuple[Point, Point]

    def __post_init__(self) -> None:
        if self.points[0] == self.points[1]:
            raise ValueError(f"the two points of the line {self.name!r} are the same")


class Calibration(_Part, frozen=True):
    """States what a distance in the frame measures in the world. The file calls it `scale`."""

    length: Positive
    unit: Name
    points: tuple[Point, Point] | None = None
    pixels: Positive | None = None

    def __post_init__(self) -> None:
        if (self.points is None) == (self.pixels is None):
            raise ValueError("a scale needs either two points or a number of pixels")
        if self.points and self.points[0] == self.points[1]:
            raise ValueError("the two points of the scale are the same")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads a calibration such as 412px=30cm."""
        amount = r"\s*([0-9]{0,9}\.?[0-9]{1,9})\s*"
        found = re.fullmatch(rf"{amount}px\s*={amount}([^\W\d]+)\s*", str(text))
        if not found or not float(found[1]) * float(found[2]):
            raise MmvisError(f"{text!r} is no scale. Write it as in 412px=30cm.")
        return cls(float(found[2]), found[3], pixels=float(found[1]))

    def of_a_pixel(self, pixel_aspect: float) -> float:
        """Returns the length in the world of a pixel's height."""
        if self.points is None:
            return self.length / (self.pixels or 1)
        (x1, y1), (x2, y2) = self.points
        return self.length / math.hypot((x2 - x1) * pixel_aspect, y2 - y1)


class Arena(_Part, frozen=True):
    """Holds one video's zones, lines and calibration. None stands for what is not stated."""

    size: tuple[int, int] | None = None  # of the frames that they were drawn on
    pixel_aspect: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    scale: Calibration | None = None
    zones: list[Zone] | None = None
    lines: list[Line] | None = None

    def __post_init__(self) -> None:
        for kind, parts in (("zones", self.zones), ("lines", self.lines)):
            for name, uses in Counter(part.name for part in parts or []).items():
                if uses > 1:
                    raise ValueError(f"two {kind} are named {name!r}")


class ZonesFile(Arena, frozen=True, kw_only=True):
    """Holds the file: an arena for all videos, and what differs from it in single ones."""

    version: int
    videos: dict[str, Arena] = {}

    def of(self, video: str) -> Arena:
        """Returns a video's arena, with the file's values for all that the video does not state."""
        stated = msgspec.structs.asdict(self.videos.get(video, Arena()))
        return Arena(**{k: getattr(self, k) if x is None else x for k, x in stated.items()})


def read_zones(given: str | PathLike[str] | Mapping[str, Any]) -> ZonesFile:
    """Reads and checks a file of zones, or a dict of what it would hold."""
    where = "zones" if isinstance(given, Mapping) else given
    try:
        if isinstance(given, Mapping):
            content = msgspec.to_builtins({"version": VERSION, **given}, enc_hook=_from_numpy)
        else:
            content = msgspec.json.decode(read_utf8(Path(given)))
        require_version(where, msgspec.convert(content, Versioned).version, VERSION)
        return msgspec.convert(content, ZonesFile, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
        raise MmvisError(f"{where}: {error}. docs/measuring.md describes the file.") from None


def _from_numpy(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


def _crosses_itself(corners: list[Point]) -> bool:
    """Tells whether a polygon's sides cross, as when a rectangle's corners are listed by rows."""

    def parts(a: Point, b: Point, *others: Point) -> bool:
        """Tells whether the line through a and b runs between the two other points."""
        sides = ((b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0]) for x, y in others)
        return math.prod(sides) < 0

    segments = list(zip(corners, corners[1:] + corners[:1], strict=True))
    return any(
        parts(*segment, *other) and parts(*other, *segment)
        for index, segment in enumerate(segments)
        for other in segments[:index]
    )
