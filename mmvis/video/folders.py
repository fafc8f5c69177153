"""Reads folders of frames, and decides which of their pictures are the frames, in what order."""

import logging
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

from mmvis.base import limits
from mmvis.base.errors import MmvisError, counted, listing
from mmvis.base.names import frame_numbers, in_frame_order
from mmvis.video.depth import spread
from mmvis.video.frames import (
    Bookmark,
    DepthScales,
    LazyFrame,
    Size,
    peek_size,
    read_frame,
    require_plausible,
    single_frame_size,
)

log = logging.getLogger(__name__)

# Of two files for one frame, the earlier kind is taken. A PNG beside another is often its mask.
IMAGE_SUFFIXES = (".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".jpg", ".jpeg", ".webp", ".png", ".gif")
_VOTERS = 9  # frames that decide a folder's size


@dataclass
class FrameFolder:
    """Reads a folder of pictures as the frames of one video."""

    path: Path
    files: Sequence[Path]
    rate: Fraction | None = None  # frames a second, if the user has told
    stated_size: Size | None = None
    scales: DepthScales = field(default_factory=DepthScales, compare=False, repr=False)
    keeps_gaps: bool = False  # A number that the files' names skip counts as a missing frame.

    pixel_aspect = Fraction(1)

    @property
    def name(self) -> str:
        """Returns the folder's name."""
        return self.path.absolute().name

    @property
    def count(self) -> int:
        """Returns how many frames the video has, with any that the files' names skip."""
        return self.numbers[-1] + 1 if self.files else 0

    @cached_property
    def size(self) -> Size:
        """Returns the width and the height that most frames have."""
        if self.stated_size:
            return self.stated_size
        size = _commonest(list(map(single_frame_size, _voters(self.files))))
        if (size := size or next(filter(None, map(peek_size, self.files)), None)) is None:
            raise MmvisError(f"No frame in {self.path} can be read. Restore the files.")
        require_plausible(self.path, size)
        return size

    @cached_property
    def numbers(self) -> Sequence[int]:
        """Returns the frame number of each file, from 0."""
        return (self.keeps_gaps and _numbers_with_gaps(self.files)) or range(len(self.files))

    def frame_name(self, number: int) -> str:
        """Returns the name of the frame's file, without its suffix."""
        return self.files[bisect_left(self.numbers, number)].stem

    def frames(self) -> Generator[LazyFrame, None, None]:
        """Yields the frames in their order."""
        if missing := self.count - len(self.files):
            log.warning(
                "The names in %s skip %s, first after %s. What is missing counts as a gap.",
                self.path,
                counted(missing, "frame"),
                next(self.files[at - 1].name for at, n in enumerate(self.numbers) if n != at),
            )
        for number, file in zip(self.numbers, self.files, strict=True):
            time = float(number / self.rate) if self.rate else None
            load = partial(read_frame, file, self.size, self.scales)
            yield LazyFrame(number, time, load, bookmark=Bookmark(number, time), file=file)


def _numbers_with_gaps(files: Sequence[Path]) -> list[int] | None:
    """Numbers the files from 0 by their names, if those count in even steps and skip some."""
    numbers = frame_numbers([file.stem for file in files]) or []
    if not (steps := [later - earlier for earlier, later in pairwise(numbers)]):
        return None
    step = min(steps)
    is_even = step > 0 and 2 * steps.count(step) > len(steps) and not any(x % step for x in steps)
    # A clock or a date, as in 120059 and 120100, skips numbers and no frames.
    is_clock = numbers[0] // 100 < numbers[-1] // 100 and all(x % 100 < 60 for x in numbers)
    if not is_even or is_clock or (numbers[-1] - numbers[0]) // step >= limits.FRAMES:
        return None
    return [(number - numbers[0]) // step for number in numbers]


def frames_among(pictures: Sequence[Path]) -> list[Path]:
    """Returns the frames among one folder's pictures in order, and warns of unclear cases."""
    return _without_strays(in_frame_order(_without_twins(pictures), lambda file: file.stem))


def _without_twins(pictures: Sequence[Path]) -> list[Path]:
    """Keeps one file of each name, by the order of IMAGE_SUFFIXES."""
    chosen: dict[str, Path] = {}
    for file in sorted(pictures, key=lambda file: IMAGE_SUFFIXES.index(file.suffix.lower())):
        chosen.setdefault(file.stem, file)
    if twins := [file for file in pictures if chosen[file.stem] != file]:
        log.warning(
            "%s has several files for one frame, so these are left out: %s. To use them as the "
            "frames, give them a folder of their own.",
            twins[0].parent,
            listing((file.name for file in twins), 3),
        )
    return list(chosen.values())


def _without_strays(files: list[Path]) -> list[Path]:
    """Leaves out pictures such as Folder.jpg, which differ from the frames in name and in size."""
    patterns = {file: re.sub(r"[0-9]+(\.[0-9]+)?", "0", file.stem.casefold()) for file in files}
    ((usual, count),) = Counter(patterns.values()).most_common(1)
    odd = [file for file in files if patterns[file] != usual]
    if not odd or count < max(len(odd), 2):
        return files
    regular = [file for file in files if patterns[file] == usual]
    size = _commonest(list(map(peek_size, _voters(regular))))
    strays = {file for file in odd if peek_size(file) not in (size, None)}
    if strays:
        log.warning(
            "%s: these pictures differ from the frames in name and size, and are left out: %s.",
            files[0].parent,
            listing((file.name for file in odd if file in strays), 3),
        )
    if len(strays) < len(odd):
        log.warning(
            "%s: these pictures count as frames, though they are not named like %s: %s. Move them "
            "away if they are no part of the video.",
            files[0].parent,
            regular[0].name,
            listing((file.name for file in odd if file not in strays), 3),
        )
    return [file for file in files if file not in strays]


def _voters(files: Sequence[Path]) -> list[Path]:
    return [files[position] for position in spread(len(files), _VOTERS)]


def _commonest(sizes: list[Size | None]) -> Size | None:
    """Returns the commonest size, and of equally common ones the largest."""
    votes = Counter(filter(None, sizes))
    return max(votes, key=lambda size: (votes[size], size), default=None)
