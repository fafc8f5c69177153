"""Reads the file of arenas, zones, lines, periods and calibration.

docs/measuring.md describes it. Points are (x, y) in the frame's pixels, as in tracks.csv.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from msgspec import Meta

from mmvis.base.errors import MmvisError, require_version
from mmvis.base.files import Versioned, read_utf8
from mmvis.video.excerpt import Moment

VERSION = 1
ZONES_FILE = "zones.json"  # in a folder of tracks
_NAMED, _MOST_ARENAS = ("zones", "lines", "periods"), 4096

Coordinate = Annotated[float, Meta(ge=-1e6, le=1e6)]
Positive = Annotated[float, Meta(gt=0, le=1e12)]
Name = Annotated[str, Meta(min_length=1)]
Point = tuple[Coordinate, Coordinate]


class _Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, frozen=True):
    pass


class Region(_Part, frozen=True):
    """Describes a named part of the frame, as a polygon or a circle."""

    name: str = ""
    polygon: Annotated[list[Point], Meta(min_length=3, max_length=1000)] | None = None
    centre: Point | None = None
    radius: Positive | None = None  # along the y axis, which matters if pixels are not square

    def __post_init__(self) -> None:
        given = self.polygon is not None, self.centre is not None, self.radius is not None
        if given not in ((True, False, False), (False, True, True)):
            raise ValueError(f"{self.name!r} needs a polygon, or a centre and a radius")
        if self.polygon and _crosses_itself(self.polygon):
            raise ValueError(f"the outline of {self.name!r} crosses itself; list corners in turn")


class Zone(Region, frozen=True):
    """Describes a region in which time and entries are measured, or all that others leave."""

    outside: Annotated[list[Name], Meta(min_length=1)] | None = None  # names of other zones
    in_each_arena: bool = False  # It is drawn in the first arena, and repeated in the others.

    def __post_init__(self) -> None:
        if not self.name:
            raise ValueError("a zone needs a name")
        if self.outside is None:
            super().__post_init__()
        elif self.polygon or self.centre or self.radius:
            raise ValueError(f"the zone {self.name!r} is all outside others, and has no outline")


class Grid(_Part, frozen=True):
    """Repeats an arena in rows and columns. The points are the middles of two of its copies."""

    rows: Annotated[int, Meta(ge=1, le=52)]
    columns: Annotated[int, Meta(ge=1, le=52)]
    end_of_row: Point | None = None  # of the first row, as A12 is
    end_of_column: Point | None = None  # of the first column, as H1 is

    def __post_init__(self) -> None:
        if (self.columns > 1 and not self.end_of_row) or (self.rows > 1 and not self.end_of_column):
            raise ValueError(
                "a grid needs end_of_row and end_of_column: the middles of those wells"
            )


class Arena(Region, frozen=True):
    """Describes a region that its animals cannot leave, or the first one of a grid of such."""

    grid: Grid | None = None

    def __post_init__(self) -> None:
        if not (self.name or self.grid):
            raise ValueError("an arena needs a name, or a grid")
        super().__post_init__()

    def names(self) -> list[str]:
        """Returns its name, or those of its grid by rows, as A1 or, after a name, `left A1`."""
        if self.grid is None:
            return [self.name]
        rows = [*ascii_uppercase, *(f"A{letter}" for letter in ascii_uppercase)][: self.grid.rows]
        columns = range(1, self.grid.columns + 1)
        return [f"{self.name} {row}{column}".strip() for row in rows for column in columns]


class Period(_Part, frozen=True):
    """Describes a named stretch of time. Its ends are seconds, or text as in 1:30 or 2250f."""

    name: Name
    start: Annotated[float, Meta(ge=0, le=1e9)] | str = 0
    end: Annotated[float, Meta(ge=0, le=1e9)] | str | None = None

    def __post_init__(self) -> None:
        start, end = moment_of(self.start), moment_of(self.end)
        if start and end and start.in_frames == end.in_frames and start.value >= end.value:
            raise ValueError(f"the period {self.name!r} does not end after its start")


def moment_of(value: object) -> Moment | None:
    """Reads a number of seconds, or text as in 1:30 or 2250f. It raises a ValueError."""
    if value is None or isinstance(value, Moment):
        return value
    return Moment.parse(f"{value:.9f}" if isinstance(value, Real) else str(value))


class Line(_Part, frozen=True):
    """Describes a named line between two points, whose crossings are counted."""

    name: Name
    points: tuple[Point, Point]
    in_each_arena: bool = False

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


class Layout(_Part, frozen=True):
    """Holds one video's regions, periods and calibration. None stands for what is not stated."""

    size: tuple[int, int] | None = None  # of the frames that they were drawn on
    pixel_aspect: Annotated[float, Meta(ge=0.01, le=100)] | None = None
    scale: Calibration | None = None
    zones: list[Zone] | None = None
    lines: list[Line] | None = None
    arenas: list[Arena] | None = None
    periods: list[Period] | None = None

    def __post_init__(self) -> None:
        zones = self.zones or []
        names = {x: [part.name for part in getattr(self, x) or []] for x in _NAMED}
        names["arenas"] = [name for arena in self.arenas or [] for name in arena.names()]
        for kind, some in names.items():
            for name, uses in Counter(some).items():
                if uses > 1:
                    raise ValueError(f"two {kind} are named {name!r}")
        if len(names["arenas"]) > _MOST_ARENAS:
            raise ValueError(f"there are over {_MOST_ARENAS} arenas")
        drawn = {zone.name for zone in zones if not zone.outside}
        for zone in zones:
            for name in sorted(set(zone.outside or ()) - drawn):
                raise ValueError(f"{zone.name!r} lies outside {name!r}, which is no drawn zone")


class ZonesFile(Layout, frozen=True, kw_only=True):
    """Holds the file: a layout for all videos, and what differs from it in single ones."""

    version: int
    videos: dict[str, Layout] = {}

    def of(self, video: str) -> Layout:
        """Returns a video's layout, with the file's values for all that it does not state."""
        stated = msgspec.structs.asdict(self.videos.get(video, Layout()))
        return Layout(**{k: getattr(self, k) if x is None else x for k, x in stated.items()})


def read_zones(given: str | PathLike[str] | Mapping[str, Any]) -> ZonesFile:
    """Reads and checks a file of zones, or a dict of what it would hold."""
    where = "zones" if isinstance(given, Mapping) else given
    try:
        if isinstance(given, Mapping):
            content = msgspec.to_builtins({"version": VERSION, **given}, enc_hook=_from_numpy)
        else:
            content = json.loads(read_utf8(Path(given)), object_pairs_hook=_without_repeats)
        require_version(where, msgspec.convert(content, Versioned).version, VERSION)
        return msgspec.convert(content, ZonesFile, strict=False)
    except (msgspec.DecodeError, ValueError, RecursionError, TypeError) as error:
        raise MmvisError(f"{where}: {error}. docs/measuring.md describes the file.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Makes a JSON object's dict, and refuses a key whose second value would hide its first."""
    for key, uses in Counter(key for key, _ in pairs).items():
        if uses > 1:
            raise ValueError(f"the key {key!r} is there twice; put its entries into one list")
    return dict(pairs)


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
