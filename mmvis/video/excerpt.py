"""Selects a part of a video: from when, until when, and every how many frames."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import dropwhile, takewhile
from typing import NamedTuple, Self, TypeVar

from mmvis.base.errors import MmvisError
from mmvis.video.frames import Bookmark, LazyFrame

F = TypeVar("F", LazyFrame, Bookmark)

_ROUNDING = 1e-6  # seconds


class Moment(NamedTuple):
    """Names a point in a video, by a time or by a frame's number."""

    value: float
    in_frames: bool  # and else in seconds

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads a time such as 90, 1:30 or 0:01:30.5, or a frame's number such as 2250f."""
        if re.fullmatch(r"[0-9]{1,12}f", text):
            return cls(int(text[:-1]), True)
        if not re.fullmatch(r"[0-9]{1,9}(:[0-5][0-9]){0,2}(\.[0-9]{1,9})?", text):
            raise ValueError(f"{text!r} is no time such as 90 or 1:30, and no frame such as 2250f")
        return cls(sum(float(x) * 60**n for n, x in enumerate(reversed(text.split(":")))), False)

    def __str__(self) -> str:
        return f"{self.value}f" if self.in_frames else f"{self.value:f}".rstrip("0").rstrip(".")

    def is_after(self, frame: LazyFrame | Bookmark) -> bool:
        """Tells whether this moment is later than the frame."""
        if self.in_frames:
            return frame.number < self.value
        if frame.time is None:
            raise MmvisError(
                "Its frames have no times. Add --fps, or give --start and --end as frames, as in "
                "100f."
            )
        return frame.time < self.value - _ROUNDING


@dataclass(frozen=True)
class Excerpt:
    """Describes the part of a video that --start, --end and --stride select."""

    start: Moment | None = None
    end: Moment | None = None  # It is left out.
    stride: int = 1

    def __post_init__(self) -> None:
        start, end = self.start, self.end
        if end and end.value <= (start.value if start and start.in_frames == end.in_frames else 0):
            raise MmvisError(f"--end {end} leaves no frame. Give a later one.")

    def count(self, frames: int | None, rate: Fraction | None) -> int | None:
        """Estimates how many frames the excerpt has, of a video with that many and that rate."""
        start, end = (
            math.ceil(x.value * (1 if x.in_frames else rate or 0)) if x else 0
            for x in (self.start, self.end)
        )
        last = min(filter(None, (frames, end)), default=None)
        return last and len(range(start, last, self.stride))

    def of(self, frames: Iterable[F], after: int | None = None) -> Iterator[F]:
        """Yields the excerpt's frames, which keep their numbers and times.

        `after` is the number of the last one that an earlier run took. The stride counts from it.
        """
        if self.end:
            frames = takewhile(self.end.is_after, frames)
        if self.start:
            frames = dropwhile(self.start.is_after, frames)
        for frame in frames:
            after = frame.number if after is None else after
            if (frame.number - after) % self.stride == 0:
                yield frame


WHOLE = Excerpt()
